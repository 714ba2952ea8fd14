-- This script runs on SQLite and on PostgreSQL.

-- What would wake a thread, by the thread's id. The row is written before the run goes to sleep, and counts only while
-- the thread's status is `sleeping`.
CREATE TABLE waits (
    owner    TEXT NOT NULL,
    id       TEXT NOT NULL,
    root     BIGINT NOT NULL REFERENCES threads (key) ON DELETE CASCADE,
    due_at   BIGINT,
    wait     TEXT NOT NULL, -- JSON
    -- The thread's newest event when the row was written.
    seq      BIGINT NOT NULL,
    -- The project or the webhook that is watched, and the revision or delivery up to which it has nothing to report.
    project  TEXT,
    webhook  TEXT,
    position BIGINT NOT NULL,
    is_local BOOLEAN NOT NULL,
    is_woken BOOLEAN NOT NULL,
    ending   TEXT, -- JSON
    PRIMARY KEY (owner, id)
);
CREATE UNIQUE INDEX waits_by_root ON waits (root);
CREATE INDEX threads_sleeping ON threads (key) WHERE status = 'sleeping';

-- An address at which signed deliveries arrive, for a thread or for a schedule.
CREATE TABLE incoming_webhooks (
    owner      TEXT NOT NULL,
    id         TEXT NOT NULL UNIQUE,
    root       BIGINT REFERENCES threads (key) ON DELETE CASCADE,
    schedule   TEXT,
    name       TEXT NOT NULL,
    sealed     TEXT NOT NULL,
    -- The numbers of the newest delivery, and of the newest that an agent has been given.
    received   BIGINT NOT NULL,
    taken      BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (owner, id)
);
CREATE UNIQUE INDEX incoming_webhooks_by_root ON incoming_webhooks (root, name);
CREATE UNIQUE INDEX incoming_webhooks_by_schedule ON incoming_webhooks (schedule);

-- An old delivery loses its body and keeps its id, so that a replay of it is still recognised.
CREATE TABLE incoming_deliveries (
    owner   TEXT NOT NULL,
    id      TEXT NOT NULL,
    webhook TEXT NOT NULL REFERENCES incoming_webhooks (id) ON DELETE CASCADE,
    number  BIGINT NOT NULL,
    at      BIGINT NOT NULL,
    body    TEXT,
    PRIMARY KEY (owner, id),
    UNIQUE (webhook, number)
);

-- `project` is NULL for the owner's default project, and an empty text for none, as in `threads`.
ALTER TABLE schedules ADD COLUMN project TEXT;
ALTER TABLE schedules ADD COLUMN files TEXT; -- JSON
ALTER TABLE schedules ADD COLUMN notes TEXT;
ALTER TABLE schedules ADD COLUMN ends_at TEXT;
ALTER TABLE schedules ADD COLUMN max_firings BIGINT;
ALTER TABLE schedules ADD COLUMN stop_when TEXT;
ALTER TABLE schedules ADD COLUMN firing_count BIGINT;
ALTER TABLE schedules ADD COLUMN end_reason TEXT;
ALTER TABLE schedules ADD COLUMN pause_reason TEXT;
ALTER TABLE schedules ADD COLUMN resumed_at TEXT;
-- The project's revision up to which firings have been told of its files.
ALTER TABLE schedules ADD COLUMN revision BIGINT;

-- Each time that a schedule fired or was skipped. A firing has the id of its run, and is due while that may go on.
CREATE TABLE firings (
    owner    TEXT NOT NULL,
    id       TEXT NOT NULL,
    due_at   BIGINT,
    schedule TEXT NOT NULL,
    at       BIGINT NOT NULL,
    cause    TEXT NOT NULL,
    thread   TEXT,
    input    TEXT, -- JSON
    status   TEXT NOT NULL,
    summary  TEXT,
    code     TEXT,
    receipt  TEXT, -- JSON
    -- The thread's newest event when `status` was worked out.
    seq      BIGINT,
    is_final BOOLEAN NOT NULL,
    PRIMARY KEY (owner, id)
);
CREATE INDEX firings_due ON firings (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX firings_by_schedule ON firings (owner, schedule, at);
CREATE INDEX firings_by_thread ON firings (owner, thread, at);

-- The runs that schedules have had so far. How each ended is read from its thread when it is first shown.
INSERT INTO firings (owner, id, schedule, at, cause, thread, status, is_final)
SELECT runs.owner, runs.id, schedules.id, runs.created_at, 'time', threads.id, 'queued', FALSE
FROM runs JOIN threads ON threads.key = runs.root
    JOIN schedules ON schedules.owner = runs.owner AND schedules.id = runs.about ->> 'schedule';
