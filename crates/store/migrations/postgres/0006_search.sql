-- Memory's index becomes one that also serves documents. ../0008_search.sql describes the columns.
ALTER TABLE memory_shelves RENAME TO search_collections;
ALTER TABLE memory_entries RENAME TO search_entries;
ALTER TABLE memory_vectors RENAME TO search_vectors;
ALTER TABLE search_entries RENAME COLUMN shelf TO collection;
ALTER TABLE search_entries RENAME COLUMN words TO data;
ALTER SEQUENCE memory_shelves_key_seq RENAME TO search_collections_key_seq;
ALTER SEQUENCE memory_entries_key_seq RENAME TO search_entries_key_seq;

ALTER TABLE search_collections
    ADD COLUMN indexed BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN entry_count BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN term_count BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN followed BIGINT NOT NULL DEFAULT 0;

ALTER TABLE search_entries ADD COLUMN terms BYTEA NOT NULL DEFAULT '';
UPDATE search_entries SET data = substring(data FOR 21 + get_byte(data, 17) + 256 * get_byte(data, 18)),
    terms = substring(data FROM 22 + get_byte(data, 17) + 256 * get_byte(data, 18)) WHERE length(data) > 21;

CREATE TABLE search_terms (
    entry  BIGINT PRIMARY KEY REFERENCES search_entries (key) ON DELETE CASCADE,
    tokens TSVECTOR NOT NULL
);
-- Every look-up reads the whole list of pending insertions, so that list is kept short.
CREATE INDEX search_terms_by_token ON search_terms USING gin (tokens) WITH (gin_pending_list_limit = 256);

CREATE FUNCTION count_deleted_entries() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE search_collections SET entry_count = entry_count - entries, term_count = term_count - bytes / 4
        FROM (SELECT collection, COUNT(*) AS entries, SUM(length(terms)) AS bytes
            FROM deleted JOIN search_collections AS own ON own.key = collection WHERE deleted.key <= indexed
            GROUP BY collection) AS totals
        WHERE key = collection;
    RETURN NULL;
END $$;
CREATE TRIGGER search_entries_deleted AFTER DELETE ON search_entries REFERENCING OLD TABLE AS deleted
    FOR EACH STATEMENT EXECUTE FUNCTION count_deleted_entries();

-- Names are found by ranges, which needs byte order.
CREATE TABLE search_documents (
    collection BIGINT NOT NULL REFERENCES search_collections (key) ON DELETE CASCADE,
    name       TEXT COLLATE "C" NOT NULL,
    version    BIGINT NOT NULL,
    root       BIGINT REFERENCES threads (key) ON DELETE CASCADE,
    due_at     BIGINT,
    problem    TEXT,
    text       TEXT,
    PRIMARY KEY (collection, name)
);
CREATE INDEX search_documents_by_root ON search_documents (root) WHERE root IS NOT NULL;
CREATE INDEX search_documents_due ON search_documents (collection, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX search_documents_with_problems ON search_documents (collection, name) WHERE problem IS NOT NULL;

CREATE TABLE search_passages (
    entry      BIGINT PRIMARY KEY REFERENCES search_entries (key) ON DELETE CASCADE,
    collection BIGINT NOT NULL,
    name       TEXT COLLATE "C" NOT NULL,
    version    BIGINT NOT NULL,
    first_line BIGINT NOT NULL,
    last_line  BIGINT NOT NULL,
    page       BIGINT,
    heading    TEXT,
    columns    TEXT,
    text       TEXT NOT NULL
);
CREATE INDEX search_passages_by_name ON search_passages (collection, name) INCLUDE (entry);
