-- Memory's index becomes one that also serves documents. A collection is what one search covers.
ALTER TABLE memory_shelves RENAME TO search_collections;
ALTER TABLE memory_entries RENAME TO search_entries;
ALTER TABLE memory_vectors RENAME TO search_vectors;
ALTER TABLE search_entries RENAME COLUMN shelf TO collection;
ALTER TABLE search_entries RENAME COLUMN words TO data;

-- Entries after `indexed` are not in `search_terms` yet. The next two count those that are, and their terms.
ALTER TABLE search_collections ADD COLUMN indexed BIGINT NOT NULL DEFAULT 0;
ALTER TABLE search_collections ADD COLUMN entry_count BIGINT NOT NULL DEFAULT 0;
ALTER TABLE search_collections ADD COLUMN term_count BIGINT NOT NULL DEFAULT 0;
-- How far the collection has followed its source, such as the revision of a project.
ALTER TABLE search_collections ADD COLUMN followed BIGINT NOT NULL DEFAULT 0;

-- Four bytes for each term, with repeats.
ALTER TABLE search_entries ADD COLUMN terms BLOB NOT NULL DEFAULT x'';
-- Memory kept them after 21 bytes and a label, whose length is in bytes 18 and 19. JSON5 reads a hexadecimal number.
UPDATE search_entries SET data = substr(data, 1, head), terms = substr(data, head + 1)
    FROM (SELECT key AS entry, 21 + (('0x' || hex(substr(data, 19, 1)) || hex(substr(data, 18, 1))) ->> '$') AS head
        FROM search_entries WHERE length(data) > 21)
    WHERE key = entry;

-- The inverted index, by the keys of entries. It holds no text, and can be made again from the entries' terms.
CREATE VIRTUAL TABLE search_terms USING fts5 (
    tokens, content = '', contentless_delete = 1, detail = none, tokenize = 'ascii'
);

CREATE TRIGGER search_entry_deleted AFTER DELETE ON search_entries
WHEN OLD.key <= (SELECT indexed FROM search_collections WHERE key = OLD.collection) BEGIN
    DELETE FROM search_terms WHERE rowid = OLD.key;
    UPDATE search_collections SET entry_count = entry_count - 1, term_count = term_count - length(OLD.terms) / 4
        WHERE key = OLD.collection;
END;

CREATE TABLE search_documents (
    collection BIGINT NOT NULL REFERENCES search_collections (key) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    version    BIGINT NOT NULL,
    root       BIGINT REFERENCES threads (key) ON DELETE CASCADE,
    -- When its text is to be extracted, if that has yet to be done or is to be tried again.
    due_at     BIGINT,
    -- Why it is not indexed, or not all of it.
    problem    TEXT,
    -- Kept only if it was extracted, since another extraction could give other lines.
    text       TEXT,
    PRIMARY KEY (collection, name)
);
CREATE INDEX search_documents_by_root ON search_documents (root) WHERE root IS NOT NULL;
CREATE INDEX search_documents_due ON search_documents (collection, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX search_documents_with_problems ON search_documents (collection, name) WHERE problem IS NOT NULL;

CREATE TABLE search_passages (
    entry      INTEGER PRIMARY KEY REFERENCES search_entries (key) ON DELETE CASCADE,
    collection BIGINT NOT NULL,
    name       TEXT NOT NULL,
    version    BIGINT NOT NULL,
    first_line BIGINT NOT NULL,
    last_line  BIGINT NOT NULL,
    page       BIGINT,
    heading    TEXT,
    -- The header of the table whose rows it holds.
    columns    TEXT,
    text       TEXT NOT NULL
);
CREATE INDEX search_passages_by_name ON search_passages (collection, name);
