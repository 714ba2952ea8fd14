-- From this format on, a thread whose `owner` is empty has been deleted, and its rows are still being removed.

-- What a thread takes up. The first two sizes count what came with the events up to `through_seq`, so that measuring again
-- reads only what is new. Content that several threads share counts for each.
CREATE TABLE thread_sizes (
    root         BIGINT PRIMARY KEY REFERENCES threads (key) ON DELETE CASCADE,
    through_seq  BIGINT NOT NULL DEFAULT 0,
    event_bytes  BIGINT NOT NULL DEFAULT 0,
    file_bytes   BIGINT NOT NULL DEFAULT 0,
    folder_bytes BIGINT NOT NULL DEFAULT 0,
    upload_bytes BIGINT NOT NULL DEFAULT 0
);

-- How many processes in a row have taken up an open run that has finished no call since the event `after_seq`.
CREATE TABLE run_attempts (
    run       BIGINT PRIMARY KEY REFERENCES runs (key) ON DELETE CASCADE,
    attempts  BIGINT NOT NULL,
    process   TEXT NOT NULL,
    after_seq BIGINT NOT NULL
);
