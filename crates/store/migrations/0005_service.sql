-- When the thread's status last changed. Lists are paged by it.
ALTER TABLE threads ADD COLUMN active_at BIGINT NOT NULL DEFAULT 0;
UPDATE threads SET active_at = COALESCE((SELECT at FROM events WHERE root = key ORDER BY seq DESC LIMIT 1), created_at);
CREATE INDEX threads_by_activity ON threads (owner, active_at);

-- JSON: what the thread needs from a person. NULL is nothing. An empty text is not yet known, and is read from the journal.
ALTER TABLE threads ADD COLUMN waiting TEXT;
UPDATE threads SET waiting = '' WHERE status NOT IN ('done', 'cancelled');
CREATE INDEX threads_waiting ON threads (owner) WHERE waiting IS NOT NULL;

CREATE INDEX events_rewinds ON events (root, seq) WHERE kind = 'rewound';

-- A held run waits until another run of its thread is done. A local run was queued by a process that is no server, and
-- does not by itself make a server take up the thread.
ALTER TABLE runs ADD COLUMN is_held BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE runs ADD COLUMN is_local BOOLEAN NOT NULL DEFAULT FALSE;

-- The command line used to queue messages in the inbox.
INSERT INTO runs (root, owner, id, request, about, created_at, updated_at, is_held, is_local)
    SELECT root, owner, 'queued-' || root || '-' || inbox.id, json_object('message', body ->> 'text', 'is_unattended', json('true')), 'null', active_at, active_at, TRUE, TRUE
    FROM inbox JOIN threads ON key = root WHERE body ->> 'type' = 'queue' ORDER BY root, inbox.id;
DELETE FROM inbox WHERE body ->> 'type' = 'queue';

-- A host that a command wanted to reach, and that a person has to allow. The row goes when a connection uses its answer.
CREATE TABLE host_requests (
    root       BIGINT NOT NULL REFERENCES threads (key) ON DELETE CASCADE,
    number     BIGINT NOT NULL,
    host       TEXT NOT NULL,
    rule       TEXT NOT NULL,
    -- A connection still waits for the answer.
    is_awaited BOOLEAN NOT NULL,
    -- JSON.
    answer     TEXT,
    PRIMARY KEY (root, host)
);

-- The replies to commands that came with an idempotency key. A queued run needs no row, since its key is its id.
CREATE TABLE commands (
    owner       TEXT NOT NULL,
    key         TEXT NOT NULL,
    -- A hash of the command and its thread.
    fingerprint TEXT NOT NULL,
    reply       TEXT NOT NULL,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (owner, key)
);

-- `chital mcp` used to keep its own queue, in each task's note. A task gets a run for an `order` that its journal does
-- not have yet, for an `ending` outside the journal, or to go on with work that was cut off. An order's fields are
-- named as a request's are.
INSERT INTO runs (root, owner, id, request, about, created_at, updated_at, ending, is_local)
    WITH tasks AS (
        SELECT root, notes.owner, status, active_at, body ->> 'given' AS given, body ->> 'order' AS wanted,
            body ->> 'order' ->> 'message' AS message, CAST(body ->> 'order' ->> 'after' AS BIGINT) AS wanted_after,
            CAST(body ->> 'ending' ->> 0 AS BIGINT) AS ended_after, body ->> 'ending' ->> 1 AS ending,
            (SELECT COALESCE(MAX(seq), 0) FROM events
                WHERE events.root = notes.root AND events.kind IN ('run_started', 'run_resumed')) AS began_at
        FROM notes JOIN threads ON key = root WHERE kind = 'mcp_task'
    ), judged AS (
        SELECT *, ending IS NOT NULL AND began_at <= ended_after AS has_ended,
            wanted IS NOT NULL AND CASE WHEN message IS NULL THEN began_at <= wanted_after ELSE NOT EXISTS (
                SELECT 1 FROM events WHERE events.root = tasks.root AND seq > wanted_after AND kind = 'user_message'
                    AND body ->> 'from' IS NULL AND body ->> 'text' = message) END AS is_due
        FROM tasks
    )
    SELECT root, owner, 'task-' || root,
        '{"without_memory":true,"given":' || COALESCE(given, '{}') || ',' || CASE WHEN is_due THEN substr(wanted, 2)
            ELSE '"uploads":' || COALESCE(wanted ->> 'uploads', '[]') || '}' END,
        'null', active_at, active_at,
        CASE WHEN has_ended AND NOT is_due THEN '{"spent":{},"lead_tokens":0,"subagent_tokens":0,' || substr(ending, 2) END, TRUE
    FROM judged WHERE is_due OR has_ended OR status IN ('running', 'crashed') ORDER BY root;

-- The first release told a failed command only by the last line of its result.
WITH endings AS (SELECT root, seq, substr(body ->> '$.result.text', -200) AS tail FROM events WHERE kind = 'call_finished'),
     last_lines AS (SELECT root, seq, substr(tail, length(rtrim(tail, replace(tail, char(10), ''))) + 1) AS line FROM endings)
UPDATE events SET body = replace(body, '"result":{', '"result":{"command_failed":true,') WHERE (root, seq) IN (
    SELECT root, seq FROM last_lines WHERE line GLOB 'Exit Code: [0-9]*' OR line LIKE '[The user stopped %' OR line LIKE '[Stopped after %'
);
