-- This script runs on SQLite and on PostgreSQL.

-- Where the process that holds a thread's environment listens. A row counts only while the thread's lease `.live` is
-- held, since a process that crashes leaves its row behind.
CREATE TABLE environment_addresses (
    owner   TEXT NOT NULL,
    id      TEXT NOT NULL,
    root    BIGINT NOT NULL REFERENCES threads (key) ON DELETE CASCADE,
    address TEXT NOT NULL,
    sealed  TEXT NOT NULL,
    PRIMARY KEY (owner, id)
);
CREATE INDEX environment_addresses_by_root ON environment_addresses (root);

-- The browser's state for a site, which one user has kept in one project. `id` is the project's id and the site.
CREATE TABLE kept_sign_ins (
    owner   TEXT NOT NULL,
    id      TEXT NOT NULL,
    project TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
    site    TEXT NOT NULL,
    -- When the user kept it. Renewing it leaves this as it is, so it tells one sign-in at a site from the next.
    kept_at BIGINT NOT NULL,
    sealed  TEXT NOT NULL,
    PRIMARY KEY (owner, id)
);
CREATE INDEX kept_sign_ins_by_project ON kept_sign_ins (project, owner);
