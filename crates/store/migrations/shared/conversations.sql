-- This script runs on SQLite and on PostgreSQL.

ALTER TABLE threads ADD COLUMN is_pinned BOOLEAN NOT NULL DEFAULT FALSE;
-- A thread is archived while this equals `active_at`. So any change of its status brings it back.
ALTER TABLE threads ADD COLUMN archived_through BIGINT NOT NULL DEFAULT -1;
CREATE INDEX threads_pinned ON threads (owner, active_at) WHERE is_pinned;
CREATE INDEX threads_archived ON threads (owner, active_at) WHERE archived_through = active_at;
CREATE INDEX threads_unarchived ON threads (owner, active_at) WHERE archived_through <> active_at;

-- The newest event that the index of conversations has seen.
ALTER TABLE threads ADD COLUMN indexed_seq BIGINT NOT NULL DEFAULT 0;

CREATE INDEX runs_by_end ON runs (owner, updated_at) WHERE ending IS NOT NULL;
