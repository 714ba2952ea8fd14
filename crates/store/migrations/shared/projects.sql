-- This script runs on SQLite and on PostgreSQL.

-- A user's default project gets its row when it is first used.
CREATE TABLE projects (
    id           TEXT PRIMARY KEY,
    owner        TEXT NOT NULL,
    name         TEXT NOT NULL,
    -- A row of `threads` without events, through which the project refers to the blobs of its files.
    root         BIGINT NOT NULL REFERENCES threads (key),
    instructions TEXT NOT NULL DEFAULT '',
    settings     TEXT NOT NULL DEFAULT '{}', -- JSON
    -- The revision of the newest change to its files.
    revision     BIGINT NOT NULL DEFAULT 0,
    -- The number and the size of its current files, and the size of all the content that it has stored.
    file_count   BIGINT NOT NULL DEFAULT 0,
    file_bytes   BIGINT NOT NULL DEFAULT 0,
    stored_bytes BIGINT NOT NULL DEFAULT 0,
    created_at   BIGINT NOT NULL,
    UNIQUE (owner, name)
);

-- The users, other than its owner, with whom a project is shared.
CREATE TABLE project_members (
    project TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
    member  TEXT NOT NULL,
    role    TEXT NOT NULL,
    PRIMARY KEY (project, member)
);
CREATE INDEX project_members_by_member ON project_members (member);

-- Every change to a project's files. A deletion has no hash. A path's newest row always stays, so that a copy of any
-- age can catch up.
CREATE TABLE project_versions (
    project       TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
    revision      BIGINT NOT NULL,
    path          TEXT NOT NULL,
    hash          BLOB,
    size          BIGINT NOT NULL,
    is_executable BOOLEAN NOT NULL,
    is_new        BOOLEAN NOT NULL,
    is_newest     BOOLEAN NOT NULL,
    at            BIGINT NOT NULL,
    author        TEXT NOT NULL,
    -- If an agent made the change: its thread, and that thread's newest event at the time.
    thread        TEXT,
    seq           BIGINT,
    PRIMARY KEY (project, revision)
);
CREATE INDEX project_versions_by_path ON project_versions (project, path, revision);
CREATE UNIQUE INDEX project_files ON project_versions (project, path) WHERE is_newest;
CREATE INDEX project_versions_by_hash ON project_versions (project, hash);
CREATE INDEX project_versions_by_thread ON project_versions (author, thread, seq) WHERE thread IS NOT NULL;

-- NULL is the owner's default project, and an empty text is no project at all.
ALTER TABLE threads ADD COLUMN project TEXT;
CREATE INDEX threads_by_project ON threads (project, owner, active_at) WHERE project IS NOT NULL;

-- The caller of an MCP task gets a project only if it is granted one.
ALTER TABLE mcp_tasks ADD COLUMN project TEXT;
UPDATE threads SET project = '' WHERE key IN (SELECT root FROM mcp_tasks);
