-- The script 0005 for SQLite explains these columns and tables.

ALTER TABLE threads ADD COLUMN active_at BIGINT NOT NULL DEFAULT 0, ADD COLUMN waiting TEXT;
UPDATE threads SET
    active_at = COALESCE((SELECT at FROM events WHERE root = key ORDER BY seq DESC LIMIT 1), created_at),
    waiting = CASE WHEN status NOT IN ('done', 'cancelled') THEN '' END;
CREATE INDEX threads_by_activity ON threads (owner, active_at);
CREATE INDEX threads_waiting ON threads (owner) WHERE waiting IS NOT NULL;
CREATE INDEX events_rewinds ON events (root, seq) WHERE kind = 'rewound';

-- It is called in the same statement as `append`, with an element for each commit. `null` in JSON is nothing.
CREATE FUNCTION update_listing(roots BIGINT[], active_ats BIGINT[], waitings TEXT[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..cardinality(roots) LOOP
        IF active_ats[i] IS NOT NULL OR waitings[i] IS NOT NULL THEN
            UPDATE threads SET active_at = COALESCE(active_ats[i], active_at), waiting = NULLIF(COALESCE(waitings[i], waiting), 'null')
                WHERE key = roots[i];
        END IF;
    END LOOP;
END $$;

ALTER TABLE runs ADD COLUMN is_held BOOLEAN NOT NULL DEFAULT FALSE, ADD COLUMN is_local BOOLEAN NOT NULL DEFAULT FALSE;

DROP TRIGGER runs_tell ON runs;
CREATE TRIGGER runs_tell AFTER INSERT OR UPDATE OF halt, ending, is_held ON runs FOR EACH ROW
    WHEN (NEW.ending IS NOT NULL OR NEW.halt IS NOT NULL OR NOT (NEW.is_held OR NEW.is_local))
    EXECUTE FUNCTION tell_of_run();

INSERT INTO runs (root, owner, id, request, about, created_at, updated_at, is_held, is_local)
    SELECT root, owner, 'queued-' || root || '-' || inbox.id,
        json_build_object('message', body ->> 'text', 'is_unattended', TRUE)::TEXT, 'null', active_at, active_at, TRUE, TRUE
    FROM inbox JOIN threads ON key = root WHERE body ->> 'type' = 'queue' ORDER BY root, inbox.id;
DELETE FROM inbox WHERE body ->> 'type' = 'queue';

CREATE TABLE host_requests (
    root       BIGINT NOT NULL REFERENCES threads (key) ON DELETE CASCADE,
    number     BIGINT NOT NULL,
    host       TEXT NOT NULL,
    rule       TEXT NOT NULL,
    is_awaited BOOLEAN NOT NULL,
    answer     TEXT,
    PRIMARY KEY (root, host)
);

CREATE TABLE commands (
    owner       TEXT NOT NULL,
    key         TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    reply       TEXT NOT NULL,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (owner, key)
);

INSERT INTO runs (root, owner, id, request, about, created_at, updated_at, ending, is_local)
    WITH tasks AS (
        SELECT root, notes.owner, status, active_at, body ->> 'given' AS given, body ->> 'order' AS wanted,
            body ->> 'order' ->> 'message' AS message, CAST(body ->> 'order' ->> 'after' AS BIGINT) AS wanted_after,
            CAST((body ->> 'ending')::json ->> 0 AS BIGINT) AS ended_after, (body ->> 'ending')::json ->> 1 AS ending,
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

-- The body is matched as text, since PostgreSQL's JSON refuses a NUL.
UPDATE events SET body = replace(body, '"result":{', '"result":{"command_failed":true,') WHERE kind = 'call_finished'
    AND body ~ '"result":\{"text":"(([^"\\]|\\.)*\\n)?(Exit Code: \d|\[The user stopped |\[Stopped after )[^"\\]*"';
