//! The turns of past conversations.

use chital_protocol::{Hash, Utterance};
use chrono::{DateTime, Utc};

use super::{Kind, Memories};
use crate::Result;
use crate::search::{Entry, add_entry, index_terms};
use crate::sql::{Transaction, sql};

/// A turn to be stored, split into pieces that are searched separately.
pub struct IndexedTurn {
    pub turn: Utterance,
    /// Each piece's text and search entry.
    pub pieces: Vec<(String, Entry)>,
}

/// `entry`, `piece`, `conversation`, `id`, `speaker`, `at`, `text`, and whether it has a thread.
type Row = (i64, i64, String, String, String, DateTime<Utc>, String, bool);

fn utterance((_, _, conversation, id, speaker, time, text, has_thread): Row) -> Result<Utterance> {
    let id = serde_json::from_str(&id)?;
    Ok(Utterance { thread: has_thread.then(|| conversation.clone()), conversation, id, speaker, text, time })
}

/// Identifies a turn, so that it is stored only once.
fn digest(Utterance { conversation, id, speaker, text, .. }: &Utterance) -> Result<Hash> {
    Ok(Hash::of(&serde_json::to_vec(&(conversation, id, speaker, text))?))
}

impl Memories {
    /// Returns how many were new.
    pub async fn import_turns(&self, turns: &[IndexedTurn]) -> Result<usize> {
        let mut transaction = self.begin().await?;
        let new = self.insert_turns(&mut transaction, None, turns).await?;
        transaction.commit().await?;
        Ok(new)
    }

    pub(super) async fn insert_turns(
        &self,
        transaction: &mut Transaction,
        root: Option<i64>,
        turns: &[IndexedTurn],
    ) -> Result<usize> {
        let (index_key, mut new) = (self.revise_index(transaction, Kind::Turns).await?, 0);
        for IndexedTurn { turn: turn @ Utterance { conversation, id, speaker, time, .. }, pieces } in turns {
            let digest = digest(turn)?;
            let known = sql("SELECT 1 FROM memory_turns WHERE owner = $1 AND digest = $2 AND piece = 0");
            if known.bind(&self.owner).bind(&digest.0[..16]).exists(&mut *transaction).await? {
                continue;
            }
            new += 1;
            for (piece, (text, entry)) in (0_i64..).zip(pieces) {
                let entry = add_entry(transaction, index_key, root, entry).await?;
                let insert =
                    sql("INSERT INTO memory_turns (entry, owner, digest, piece, conversation, id, speaker, at, text)
                     VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)");
                let insert = insert.bind(entry).bind(&self.owner).bind(&digest.0[..16]).bind(piece).bind(conversation);
                insert.bind(id.to_string()).bind(speaker).bind(*time).bind(text).execute(&mut *transaction).await?;
            }
        }
        index_terms(transaction, index_key).await.map(|_| new)
    }

    /// Returns the pieces of turns for these search entries, in the same order. Deleted ones are left out.
    pub async fn turns_at(&self, entries: &[i64]) -> Result<Vec<(i64, Utterance)>> {
        let query = sql(
            "SELECT entry, piece, conversation, memory_turns.id, speaker, at, text, search_entries.root IS NOT NULL
             FROM json_each($2) AS wanted CROSS JOIN memory_turns ON entry = value
             JOIN search_entries ON search_entries.key = entry WHERE +owner = $1 ORDER BY wanted.key",
        )
        .on_postgres(
            "SELECT entry, piece, conversation, id, speaker, at, text, root IS NOT NULL
             FROM json_array_elements_text($2::json) WITH ORDINALITY AS wanted (value, place)
             JOIN memory_turns ON entry = value::bigint JOIN search_entries ON key = entry WHERE owner = $1 ORDER BY place",
        );
        let query = query.bind(&self.owner).bind(serde_json::to_string(entries)?);
        let rows: Vec<Row> = query.all(&self.database).await?;
        rows.into_iter().map(|row| Ok((row.0, utterance(row)?))).collect()
    }

    /// Returns every turn with its pieces joined, in the order in which they were stored.
    pub async fn turns(&self) -> Result<Vec<Utterance>> {
        let query = sql("SELECT entry, piece, conversation, id, speaker, at, text, search_entries.root IS NOT NULL
             FROM memory_turns JOIN search_entries ON key = entry WHERE owner = $1 ORDER BY entry");
        let rows: Vec<Row> = query.bind(&self.owner).all(&self.database).await?;
        let mut turns: Vec<Utterance> = Vec::new();
        for row in rows {
            match turns.last_mut() {
                Some(turn) if row.1 > 0 => turn.text += &row.6,
                _ => turns.push(utterance(row)?),
            }
        }
        Ok(turns)
    }

    /// Removes these turns, with all their pieces.
    pub async fn forget_turns(&self, turns: &[Utterance]) -> Result<()> {
        let mut transaction = self.begin().await?;
        self.revise_index(&mut transaction, Kind::Turns).await?;
        for turn in turns {
            let delete = sql(
                "DELETE FROM search_entries WHERE key IN (SELECT entry FROM memory_turns WHERE owner = $1 AND digest = $2)",
            );
            delete.bind(&self.owner).bind(&digest(turn)?.0[..16]).execute(&mut transaction).await?;
        }
        transaction.commit().await
    }

    /// Removes the turns of a thread or of an imported conversation, and drops its job. False if there were none.
    pub async fn forget_conversation(&self, name: &str) -> Result<bool> {
        let mut transaction = self.begin().await?;
        self.revise_index(&mut transaction, Kind::Turns).await?;
        let skip = sql("UPDATE memory_jobs SET filed = due, learned = due, failures = 0, error = NULL
             WHERE root = (SELECT key FROM threads WHERE owner = $1 AND id = $2 AND COALESCE(project, '') = $3)");
        skip.bind(&self.user).bind(name).bind(self.threads_project()).execute(&mut transaction).await?;
        let delete = sql(
            "DELETE FROM search_entries WHERE key IN (SELECT entry FROM memory_turns WHERE owner = $1 AND conversation = $2)",
        );
        let deleted = delete.bind(&self.owner).bind(name).execute(&mut transaction).await?;
        transaction.commit().await?;
        Ok(deleted > 0)
    }
}
