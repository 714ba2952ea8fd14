//! Remembered facts: saving them, merging duplicates, superseding old ones and forgetting.

use chital_protocol::{Fact, Hash};
use serde::Serialize;

use super::{Kind, Memories};
use crate::Result;
use crate::search::{Entry, add_entry, index_terms};
use crate::sql::{On, Transaction, sql};

/// A fact to be saved.
#[derive(Clone, Debug)]
pub struct Claim {
    /// The fact keeps its id if that id is free.
    pub fact: Fact,
    /// The ids of the facts that it corrects.
    pub replaces: Vec<String>,
}

/// The functions with which facts are compared and indexed.
#[derive(Clone, Copy)]
pub struct Indexer {
    /// Normalises a text, so that duplicates compare equal.
    pub plain: fn(&str) -> String,
    pub entry: fn(&Fact) -> Entry,
}

impl Indexer {
    fn hash(self, fact: &Fact, text: &str) -> Vec<u8> {
        let agent = fact.agent.as_deref().unwrap_or_default();
        Hash::of(format!("{agent}\0{}", (self.plain)(text)).as_bytes()).0[..16].into()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Saved {
    /// The fact is already superseded if a newer one was known.
    #[serde(flatten)]
    pub fact: Fact,
    /// False if it merged with a duplicate.
    pub is_new: bool,
    pub replaced: Vec<Fact>,
}

fn decode(bodies: Vec<String>) -> Result<Vec<Fact>> {
    bodies.iter().map(|body| Ok(serde_json::from_str(body)?)).collect()
}

impl Memories {
    /// Saves all the claims in one transaction.
    pub async fn save_facts(&self, claims: Vec<Claim>, indexer: Indexer) -> Result<Vec<Saved>> {
        self.require_write()?;
        let mut transaction = self.begin().await?;
        let saved = self.insert_facts(&mut transaction, claims, indexer).await?;
        transaction.commit().await?;
        Ok(saved)
    }

    pub(super) async fn insert_facts(
        &self,
        transaction: &mut Transaction,
        claims: Vec<Claim>,
        indexer: Indexer,
    ) -> Result<Vec<Saved>> {
        let mut saved = Vec::new();
        if !claims.is_empty() {
            let index_key = self.revise_index(transaction, Kind::Facts).await?;
            let mut writer = FactWriter { transaction, owner: self.owner.as_str(), index_key, indexer };
            for claim in claims {
                saved.push(writer.save(claim).await?);
            }
            index_terms(transaction, index_key).await?;
        }
        Ok(saved)
    }

    /// Whether an equivalent fact was forgotten after this one was said.
    pub(super) async fn was_forgotten(
        &self,
        transaction: &mut Transaction,
        fact: &Fact,
        indexer: Indexer,
    ) -> Result<bool> {
        let query = sql("SELECT 1 FROM facts_forgotten WHERE owner = $1 AND hash IN ($2, $3) AND at >= $4");
        let key_hash = fact.key.as_deref().map(|key| indexer.hash(fact, key));
        let query = query.bind(&self.owner).bind(indexer.hash(fact, &fact.text)).bind(key_hash).bind(fact.time);
        query.exists(transaction).await
    }

    /// Returns the facts, newest first. `with_history` includes the superseded ones.
    pub async fn facts(&self, with_history: bool) -> Result<Vec<Fact>> {
        let query = sql("SELECT body FROM facts WHERE owner = $1 AND ($2 OR superseded_by IS NULL)");
        let mut facts = decode(query.bind(&self.owner).bind(with_history).all(&self.database).await?)?;
        facts.sort_by_key(|fact| std::cmp::Reverse(fact.time));
        Ok(facts)
    }

    pub async fn fact(&self, id: &str) -> Result<Option<Fact>> {
        by_id(&self.database, self.owner.as_str(), id).await
    }

    /// Returns the fact, or the one that has superseded it.
    pub async fn current_fact(&self, id: &str) -> Result<Option<Fact>> {
        current(&self.database, self.owner.as_str(), id).await
    }

    /// Returns the facts of these search entries, in the same order. Deleted ones are left out.
    pub async fn facts_at(&self, entries: &[i64]) -> Result<Vec<(i64, Fact)>> {
        let query = sql("SELECT entry, body FROM json_each($2) AS wanted CROSS JOIN facts ON entry = value
             WHERE +owner = $1 ORDER BY wanted.key")
        .on_postgres(
            "SELECT entry, body FROM json_array_elements_text($2::json) WITH ORDINALITY AS wanted (value, place)
             JOIN facts ON entry = value::bigint WHERE owner = $1 ORDER BY place",
        );
        let query = query.bind(&self.owner).bind(serde_json::to_string(entries)?);
        let rows: Vec<(i64, String)> = query.all(&self.database).await?;
        rows.into_iter().map(|(entry, body)| Ok((entry, serde_json::from_str(&body)?))).collect()
    }

    /// Removes facts as if they had never been said, so what they superseded holds again.
    pub async fn withdraw_facts(&self, facts: &[Fact], indexer: Indexer) -> Result<()> {
        if facts.is_empty() {
            return Ok(());
        }
        let (mut transaction, owner) = (self.begin().await?, self.owner.as_str());
        let index_key = self.revise_index(&mut transaction, Kind::Facts).await?;
        for Fact { id, .. } in facts {
            let Some(Fact { superseded_by, .. }) = by_id(&mut transaction, owner, id).await? else { continue };
            let remove =
                sql("DELETE FROM search_entries WHERE key = (SELECT entry FROM facts WHERE owner = $1 AND id = $2);
                 DELETE FROM facts WHERE owner = $1 AND id = $2");
            remove.bind(owner).bind(id).execute(&mut transaction).await?;
            let earlier = sql("SELECT body FROM facts WHERE owner = $1 AND superseded_by = $2").bind(owner).bind(id);
            for fact in decode(earlier.all(&mut transaction).await?)? {
                let mut writer = FactWriter { transaction: &mut transaction, owner, index_key, indexer };
                writer.write(&Fact { superseded_by: superseded_by.clone(), ..fact }).await?;
            }
        }
        transaction.commit().await
    }

    /// Removes a fact and all that it has superseded.
    pub async fn forget_fact(&self, id: &str) -> Result<()> {
        self.require_write()?;
        let mut transaction = self.begin().await?;
        self.revise_index(&mut transaction, Kind::Facts).await?;
        let forget =
            sql("DELETE FROM search_entries WHERE key = (SELECT entry FROM facts WHERE owner = $1 AND id = $2);
             WITH RECURSIVE line (id) AS (
                 SELECT $2 UNION SELECT facts.id FROM line JOIN facts ON owner = $1 AND superseded_by = line.id),
             gone AS (SELECT gist, slot FROM facts WHERE owner = $1 AND id IN (SELECT id FROM line))
             INSERT INTO facts_forgotten (owner, hash, at)
                 SELECT $1, hash, $3 FROM (SELECT gist AS hash FROM gone UNION SELECT slot FROM gone) AS hashes
                 WHERE hash IS NOT NULL
                 ON CONFLICT (owner, hash) DO UPDATE SET at = $3;
             WITH RECURSIVE line (id) AS (
                 SELECT $2 UNION SELECT facts.id FROM line JOIN facts ON owner = $1 AND superseded_by = line.id)
             DELETE FROM facts WHERE owner = $1 AND id IN (SELECT id FROM line)");
        forget.bind(&self.owner).bind(id).bind(chrono::Utc::now()).execute(&mut transaction).await?;
        transaction.commit().await
    }
}

async fn by_id(on: impl Into<On<'_>>, owner: &str, id: &str) -> Result<Option<Fact>> {
    let query = sql("SELECT body FROM facts WHERE owner = $1 AND id = $2");
    Ok(decode(query.bind(owner).bind(id).all(on).await?)?.pop())
}

async fn current(on: impl Into<On<'_>>, owner: &str, id: &str) -> Result<Option<Fact>> {
    let query = sql("WITH RECURSIVE line (id) AS (
             SELECT $2 UNION SELECT superseded_by FROM line CROSS JOIN facts ON owner = $1 AND facts.id = line.id)
         SELECT body FROM line CROSS JOIN facts ON owner = $1 AND facts.id = line.id WHERE +superseded_by IS NULL")
    .on_postgres(
        "WITH RECURSIVE line (id) AS (
             SELECT $2 UNION SELECT superseded_by FROM line JOIN facts ON owner = $1 AND facts.id = line.id)
         SELECT body FROM line JOIN facts ON owner = $1 AND facts.id = line.id WHERE superseded_by IS NULL",
    );
    Ok(decode(query.bind(owner).bind(id).all(on).await?)?.pop())
}

/// Writes one owner's facts inside a transaction.
struct FactWriter<'a> {
    transaction: &'a mut Transaction,
    owner: &'a str,
    index_key: i64,
    indexer: Indexer,
}

impl FactWriter<'_> {
    /// The fact that was said later wins, whichever is saved first, since extractions and imports can come late.
    async fn save(&mut self, Claim { mut fact, mut replaces }: Claim) -> Result<Saved> {
        let known = |fact| Ok(Saved { fact, is_new: false, replaced: Vec::new() });
        let plain = self.indexer.plain;
        // A known id means that the fact was imported before. It may have been edited at its source since.
        match by_id(&mut *self.transaction, self.owner, &fact.id).await? {
            Some(same) if plain(&same.text) == plain(&fact.text) => return known(same),
            Some(same) if same.source == fact.source => replaces.push(same.id),
            _ => {}
        }
        let query = "SELECT body FROM facts WHERE owner = $1 AND gist = $2 ORDER BY superseded_by IS NOT NULL, rowid DESC LIMIT 8";
        let (mut is_new, mut alike) = (true, Vec::new());
        if fact.superseded_by.is_none() {
            alike = self.select(query, self.indexer.hash(&fact, &fact.text)).await?;
        }
        // The same text under two different keys counts as two facts.
        alike.retain(|same| same.key.as_deref().zip(fact.key.as_deref()).is_none_or(|(a, b)| plain(a) == plain(b)));
        match alike.into_iter().next() {
            Some(same) if same.superseded_by.is_none() => {
                if same.time > fact.time && replaces.is_empty() && (fact.key.is_none() || same.key.is_some()) {
                    return known(same);
                }
                // A correction may change only the letter case, or reset the category to the default.
                let is_correction = replaces.contains(&same.id);
                let text = if is_correction { fact.text } else { same.text };
                let category = if fact.category == "context" && !is_correction { same.category } else { fact.category };
                let (key, confidence) = (fact.key.or(same.key), fact.confidence.or(same.confidence));
                fact = Fact { text, category, key, confidence, time: fact.time.max(same.time), ..same };
                is_new = false;
            }
            Some(same)
                if current(&mut *self.transaction, self.owner, &same.id)
                    .await?
                    .is_some_and(|it| it.time >= fact.time) =>
            {
                return known(same);
            }
            _ => {}
        }
        while is_new && (fact.id.is_empty() || by_id(&mut *self.transaction, self.owner, &fact.id).await?.is_some()) {
            fact.id = format!("m{:06x}", fastrand::u32(..1 << 24));
        }

        let mut rivals = Vec::new();
        if let Some(key) = fact.key.as_deref() {
            let query = "SELECT body FROM facts WHERE owner = $1 AND slot = $2 AND superseded_by IS NULL";
            rivals = self.select(query, self.indexer.hash(&fact, key)).await?;
        }
        for id in replaces {
            let named = current(&mut *self.transaction, self.owner, &id).await?;
            rivals.extend(named.filter(|named| rivals.iter().all(|rival| rival.id != named.id)));
        }
        rivals.retain(|rival| rival.id != fact.id && fact.superseded_by.is_none());
        if let Some(newer) = rivals.iter().find(|rival| rival.time > fact.time) {
            fact.superseded_by = Some(newer.id.clone());
        }
        rivals.retain(|rival| rival.time <= fact.time);
        for rival in &mut rivals {
            rival.superseded_by = Some(fact.id.clone());
            self.write(rival).await?;
        }
        self.write(&fact).await?;
        Ok(Saved { fact, is_new, replaced: rivals })
    }

    async fn select(&mut self, query: &'static str, hash: Vec<u8>) -> Result<Vec<Fact>> {
        decode(sql(query).bind(self.owner).bind(hash).all(&mut *self.transaction).await?)
    }

    async fn write(&mut self, fact: &Fact) -> Result<()> {
        let old = sql("DELETE FROM search_entries WHERE key = (SELECT entry FROM facts WHERE owner = $1 AND id = $2)");
        old.bind(self.owner).bind(&fact.id).execute(&mut *self.transaction).await?;
        let entry = match fact.superseded_by {
            None => Some(add_entry(self.transaction, self.index_key, None, &(self.indexer.entry)(fact)).await?),
            Some(_) => None,
        };
        let upsert = sql(
            "INSERT INTO facts (owner, id, entry, gist, slot, superseded_by, body) VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (owner, id) DO UPDATE SET entry = $3, slot = $5, superseded_by = $6, body = $7",
        );
        let text_hash = self.indexer.hash(fact, &fact.text);
        let key_hash = fact.key.as_deref().map(|key| self.indexer.hash(fact, key));
        let upsert = upsert.bind(self.owner).bind(&fact.id).bind(entry).bind(text_hash).bind(key_hash);
        upsert.bind(fact.superseded_by.as_ref()).bind(serde_json::to_string(fact)?).run(&mut *self.transaction).await
    }
}
