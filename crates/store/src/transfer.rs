//! Copying a whole store into another. Each may be SQLite or PostgreSQL.

use chital_protocol::{Blob, Hash};
use futures::TryStreamExt;

use crate::{
    Error, Result, Store,
    database::Engine,
    postgres::PACKS,
    sql::{Field, Transaction, Value, placeholders, sql},
    tables::{self, Scope, Type, for_each_table},
};

/// Each table comes after those that it refers to. A column holds integers, unless it has a mark: `'` for text, `#` for
/// bytes and `?` for booleans.
const COPIED: &[(&str, &str)] = &[
    (
        "threads",
        "key owner' id' copied_seq created_at title' status' metadata' active_at waiting' project' is_pinned? archived_through indexed_seq",
    ),
    ("events", "root seq agent at kind' body'"),
    ("blob_refs", "root hash# seq"),
    ("overviews", "root seq body'"),
    ("overview_files", "root path_hash' body'"),
    ("inbox", "root id body'"),
    // The inverted index and its counts are left out, and made again from the entries' terms.
    ("search_collections", "key owner' kind' revision model' embedded followed"),
    ("search_entries", "key collection root data# terms#"),
    ("search_vectors", "entry vector#"),
    ("search_documents", "collection name' version root due_at problem' text'"),
    ("search_passages", "entry collection name' version first_line last_line page heading' columns' text'"),
    ("memory_turns", "entry owner' digest# piece conversation' id' speaker' at text'"),
    ("facts", "owner' id' entry gist# slot# superseded_by' body'"),
    ("facts_forgotten", "owner' hash# at"),
    ("memory_jobs", "root owner' due filed learned failures retry_at error'"),
    ("memory_calls", "root at body'"),
    ("memory_off", "owner'"),
    (
        "runs",
        "key root owner' id' request' about' created_at updated_at first_seq last_seq halt' ending' is_held? is_local?",
    ),
    ("run_attempts", "run attempts process' after_seq"),
    ("host_requests", "root number host' rule' is_awaited? answer'"),
    ("commands", "owner' key' fingerprint' reply' created_at"),
    ("thread_sizes", "root through_seq event_bytes file_bytes folder_bytes upload_bytes"),
    ("accounts", "email' owner' role' is_first? disabled? password' identity' created_at"),
    ("tokens", "hash# email' kind' id' name' created_at expires_at"),
    (
        "projects",
        "id' owner' name' root instructions' settings' revision file_count file_bytes stored_bytes created_at",
    ),
    ("project_members", "project' member' role'"),
    ("project_versions", "project' revision path' hash# size is_executable? is_new? is_newest? at author' thread' seq"),
];
const ROWS_AT_ONCE: usize = 100;
const BLOBS_AT_ONCE: usize = 256;

/// Every table but `blobs`, with its marked columns.
pub fn copied_columns() -> impl Iterator<Item = (&'static str, String)> {
    let of_records = tables::ALL.into_iter().map(|table| {
        let keys = match table.scope {
            Scope::Shared => "id'",
            Scope::Owner => "id' owner'",
            Scope::Thread => "id' owner' root",
        };
        let fields = table.columns.iter().map(|(name, column)| match column {
            Type::Text | Type::Json => format!(" {name}'"),
            Type::Boolean => format!(" {name}?"),
            Type::Integer => format!(" {name}"),
        });
        let due_at = if table.has_due_time { " due_at" } else { "" };
        (table.name, format!("{keys}{due_at}{}", fields.collect::<String>()))
    });
    COPIED.iter().map(|&(table, columns)| (table, columns.into())).chain(of_records)
}

impl Store {
    /// Atomically copies a snapshot of this store into `target`, which must be new. Writers are not blocked.
    pub async fn copy_into(&self, target: &Self) -> Result<()> {
        const NO_IDLE_TIMEOUT: &str = "SET LOCAL idle_in_transaction_session_timeout = 0";
        let mut from = match &self.0.engine {
            Engine::Sqlite(pool) => Transaction::Sqlite(pool.begin().await?),
            Engine::Postgres(cluster) => {
                Transaction::Postgres(cluster.pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?)
            }
        };
        from.share(PACKS).await?;
        let mut to = target.0.begin_locked("transfer").await?;
        for transaction in [&mut from, &mut to] {
            sql("SELECT 1").on_postgres(NO_IDLE_TIMEOUT).execute(transaction).await?;
        }
        let used = sql(
            "SELECT 1 FROM threads UNION ALL SELECT 1 FROM accounts UNION ALL SELECT 1 FROM search_collections LIMIT 1",
        );
        if used.exists(&mut to).await? {
            let why = "the database is in use: it has threads, accounts or memories. Make a new one";
            return Err(Error::Unfit(why.into()));
        }
        let records = for_each_table(&[Scope::Shared, Scope::Owner], "DELETE FROM {table}", "; ");
        sql(format!("{records}; DELETE FROM memory_off")).execute(&mut to).await?;
        for (table, columns) in copied_columns() {
            copy_table(&mut from, &mut to, table, &columns.split(' ').collect::<Vec<_>>()).await?;
        }
        self.copy_blobs(&mut from, target, &mut to).await?;

        // Advance the key sequences, so that no key is reused, not even that of an embedded entry that was deleted.
        let advance_keys = sql("DELETE FROM sqlite_sequence WHERE name = 'search_entries';
             INSERT INTO sqlite_sequence SELECT 'search_entries', MAX(COALESCE(MAX(key), 0),
                 (SELECT COALESCE(MAX(embedded), 0) FROM search_collections)) FROM search_entries");
        let advance_keys = advance_keys.on_postgres(
            "SELECT setval('inbox_id_seq', (SELECT MAX(id) FROM inbox)), setval('runs_key_seq', (SELECT MAX(key) FROM runs)),
                 setval('search_collections_key_seq', (SELECT MAX(key) FROM search_collections)),
                 setval('search_entries_key_seq',
                     GREATEST((SELECT MAX(key) FROM search_entries), (SELECT MAX(embedded) FROM search_collections), 1));
             UPDATE packs SET is_used = TRUE WHERE name IN (SELECT pack FROM blobs)",
        );
        advance_keys.execute(&mut to).await?;
        to.commit().await
    }

    async fn copy_blobs(&self, from: &mut Transaction, target: &Self, to: &mut Transaction) -> Result<()> {
        let all = sql("SELECT hash, bytes, NULL, NULL, NULL FROM blobs ORDER BY rowid")
            .on_postgres("SELECT hash, bytes, pack, start, length FROM blobs ORDER BY pack, start");
        let mut groups = all.stream::<(Vec<u8>, _, _, _, _)>(from).try_chunks(BLOBS_AT_ONCE);
        while let Some(rows) = groups.try_next().await.map_err(|error| error.1)? {
            let mut blobs = Vec::new();
            for (hash, bytes, pack, start, length) in rows {
                let hash = Hash(hash.try_into().unwrap_or_default());
                blobs.push(Blob { hash, bytes: self.0.checked_blob(hash, (bytes, pack, start, length)).await? });
            }
            if let Some(cluster) = target.0.cluster() {
                for blob in cluster.pack(&mut blobs).await? {
                    let insert =
                        sql("INSERT INTO blobs (hash, bytes, pack, start, length) VALUES ($1, '', $2, $3, $4)");
                    insert.bind(blob.hash).bind(blob.pack).bind(blob.start).bind(blob.length).run(&mut *to).await?;
                }
            }
            for Blob { hash, bytes } in blobs {
                sql("INSERT INTO blobs (hash, bytes) VALUES ($1, $2)").bind(hash).bind(bytes).run(&mut *to).await?;
            }
        }
        Ok(())
    }
}

async fn copy_table(from: &mut Transaction, to: &mut Transaction, table: &str, columns: &[&str]) -> Result<()> {
    let names = format!(r#""{}""#, columns.join(r#"", ""#).replace(['\'', '#', '?'], ""));
    let order = if table == "facts" { "ORDER BY rowid" } else { "" };
    let rows = sql(format!("SELECT {names} FROM {table} {order}")).stream::<Vec<Value>>(from);
    let mut groups = rows.try_chunks(ROWS_AT_ONCE);
    while let Some(rows) = groups.try_next().await.map_err(|error| error.1)? {
        let row_list = |row| format!("({})", placeholders(row * columns.len() + 1, columns.len()));
        let lists: Vec<String> = (0..rows.len()).map(row_list).collect();
        let mut insert = sql(format!("INSERT INTO {table} ({names}) VALUES {}", lists.join(", ")));
        for (value, column) in rows.into_iter().flatten().zip(columns.iter().cycle()) {
            insert = insert.bind(match column.as_bytes().last() {
                Some(b'\'') => Value::Text(Field::read(value)),
                Some(b'#') => Value::Bytes(Field::read(value)),
                Some(b'?') => Value::Bool(Field::read(value)),
                _ => Value::Int(Field::read(value)),
            });
        }
        insert.execute(&mut *to).await?;
    }
    Ok(())
}
