-- The script 0004 for SQLite explains these tables.

CREATE TABLE thread_sizes (
    root         BIGINT PRIMARY KEY REFERENCES threads (key) ON DELETE CASCADE,
    through_seq  BIGINT NOT NULL DEFAULT 0,
    event_bytes  BIGINT NOT NULL DEFAULT 0,
    file_bytes   BIGINT NOT NULL DEFAULT 0,
    folder_bytes BIGINT NOT NULL DEFAULT 0,
    upload_bytes BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE run_attempts (
    run       BIGINT PRIMARY KEY REFERENCES runs (key) ON DELETE CASCADE,
    attempts  BIGINT NOT NULL,
    process   TEXT NOT NULL,
    after_seq BIGINT NOT NULL
);
