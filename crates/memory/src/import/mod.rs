//! Imports memories from files, and exports them. Importing a file twice adds nothing.

mod chat;
mod deerflow;
mod times;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::File,
    io::Read,
    path::Path,
};

use chital_protocol::{Delta, Fact, Hash, Utterance, text};
use chital_store::{
    memory::{Claim, Memories, MemoryScope},
    projects::Project,
};
use serde::Serialize;
use serde_json::Value;

use crate::{Draft, Error, Memory, OnDelta, Result, facts::INDEXER, turns::prepare_turn};

pub const MAX_BYTES: u64 = 500_000_000;
const VERSION: u64 = 1;
/// Items are saved in batches, so that no transaction keeps runs from committing for long.
const BATCH: usize = 500;

#[derive(Serialize)]
pub struct Export {
    chital_memory: u64,
    pub facts: Vec<Fact>,
    pub turns: Vec<Utterance>,
    /// With personal memory, the user's own memory within each project, by the project's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub projects: BTreeMap<String, Export>,
}

/// The facts and turns that were read from a source.
#[derive(Default)]
pub struct Contents {
    facts: Vec<Claim>,
    turns: Vec<Utterance>,
    projects: Vec<(String, Contents)>,
    /// Why items were left out, each with its place.
    pub faults: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Imported {
    pub facts: usize,
    pub turns: usize,
    /// The number of facts and turns that were in memory already.
    pub known: usize,
    pub faults: Vec<String>,
}

impl Contents {
    /// Reads a file, or a DeerFlow folder.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || match path.extension().map(|it| it.to_ascii_lowercase()) {
            _ if path.is_dir() => deerflow::folder(path),
            Some(extension) if extension == "md" => deerflow::fact_file(path),
            _ => Self::parse(&text_in(path)?, Some(path)),
        };
        read().map_err(|why| Error::Refused(format!("cannot import {}: {why}", path.display())))
    }

    /// Returns a hash of each fact's agent and text, which stays the same until the source changes them.
    pub fn digests_of_facts(&self) -> Vec<String> {
        self.facts.iter().map(digest).collect()
    }

    /// Removes the facts with these digests, and returns how many there were.
    pub fn remove_facts(&mut self, digests: &HashSet<String>) -> usize {
        self.facts.extract_if(.., |claim| digests.contains(&digest(claim))).count()
    }

    pub fn read_from(source: impl Read) -> Result<Self> {
        let contents = text_of(source).and_then(|text| Self::parse(&text, None));
        contents.map_err(|why| Error::Refused(format!("cannot import it: {why}")))
    }

    fn parse(text: &str, path: Option<&Path>) -> Result<Self, String> {
        let name = path.and_then(Path::file_stem).map_or("imported".into(), |name| name.to_string_lossy());
        let contents = match serde_json::from_str::<Value>(text) {
            Ok(document) if document.get("chital_memory").is_some() => Self::of_export(document)?,
            Ok(document) if deerflow::is_document(&document) => return deerflow::document(&document, path),
            Ok(Value::Array(turns)) => chat::turns("item", turns.into_iter().map(Ok).zip(1..), &name),
            Ok(turn) => chat::turns("line", [(Ok(turn), 1)], &name),
            Err(_) if text.trim().is_empty() => return Err("it is empty".into()),
            Err(error) if text.trim_start().lines().next().is_some_and(|line| line.trim().ends_with(['{', '['])) => {
                return Err(format!("it is not valid JSON ({error})"));
            }
            Err(error) => {
                let lines = text.split(if text.contains('\n') { '\n' } else { '\r' }).zip(1..);
                let lines = lines.filter(|(line, _)| !line.trim().is_empty());
                let lines = lines.map(|(line, number)| (serde_json::from_str(line), number));
                match lines.clone().any(|(line, _)| line.is_ok_and(|line: Value| line.is_object())) {
                    true => chat::turns("line", lines, &name),
                    false => return Err(format!("it is neither JSON nor JSON Lines ({error})")),
                }
            }
        };
        match contents.faults.first().filter(|_| contents.facts.is_empty() && contents.turns.is_empty()) {
            Some(fault) => Err(format!("it is no export of Chital's or DeerFlow's, and no chat history ({fault})")),
            None => Ok(contents),
        }
    }

    fn of_export(mut document: Value) -> Result<Self, String> {
        let version = &document["chital_memory"];
        if version.to_string().trim_matches('"').parse() != Ok(VERSION as f64) {
            return Err(format!("its format is {version}, and this Chital reads {VERSION}; upgrade Chital"));
        }
        let mut list = |name: &str| match document[name].take() {
            Value::Array(items) => Ok(items),
            Value::Null => Ok(Vec::new()),
            _ => Err(format!("its `{name}` is not a list")),
        };
        let (facts, turns) = (list("facts")?, list("turns")?);
        let mut contents = chat::turns("turn", turns.into_iter().map(Ok).zip(1..), "imported");
        for (fact, number) in facts.into_iter().zip(1..) {
            let claim = serde_json::from_value(fact).map_err(|error| error.to_string()).and_then(|fact: Fact| {
                let Fact { id, text, category, key, agent, source, time, confidence, superseded_by } = fact;
                let draft = Draft { text, category: Some(category), key, agent, confidence, replaces: Vec::new() };
                let mut claim = with_id(draft.claim(&source, time)?, &id);
                claim.fact.superseded_by = superseded_by;
                Ok(vec![claim])
            });
            contents.add_claims(claim, &format!("fact {number}"));
        }
        if let Value::Object(projects) = document["projects"].take() {
            for (name, export) in projects.into_iter().filter(|(_, export)| export.is_object()) {
                contents.projects.push((name, Self::of_export(export)?));
            }
        }
        Ok(contents)
    }

    fn add_claims(&mut self, claims: Result<Vec<Claim>, String>, place: &str) {
        match claims {
            Ok(claims) => self.facts.extend(claims),
            Err(why) => self.faults.push(format!("{place}: {why}")),
        }
    }
}

/// Keeps the id that a fact had elsewhere, if the id is safe to type and to show.
fn with_id(mut claim: Claim, id: &str) -> Claim {
    if id.len() <= 64 && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-') && !id.starts_with('-') {
        claim.fact.id = id.into();
    }
    claim
}

fn text_in(path: &Path) -> Result<String, String> {
    let file = File::open(path).map_err(|error| error.to_string())?;
    if file.metadata().is_ok_and(|about| about.len() > MAX_BYTES) {
        return Err(too_large());
    }
    text_of(file)
}

fn text_of(source: impl Read) -> Result<String, String> {
    let mut bytes = Vec::new();
    if source.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())? as u64 > MAX_BYTES {
        return Err(too_large());
    }
    Ok(chital_workspace::encoding::decode(&bytes).map_err(|error| error.to_string())?.0)
}

fn digest(Claim { fact, .. }: &Claim) -> String {
    Hash::of(format!("{}\0{}", fact.agent.as_deref().unwrap_or_default(), fact.text).as_bytes()).to_string()
}

fn too_large() -> String {
    format!("it is over {}; split it", text::size(MAX_BYTES))
}

impl Memory {
    /// Saves the contents. The texts are queued for embedding, but not yet embedded. What an export has from a project
    /// goes only to the user's project of that name.
    pub async fn import(&self, memories: &Memories, mut contents: Contents, on_delta: OnDelta<'_>) -> Result<Imported> {
        let of_projects = std::mem::take(&mut contents.projects);
        let mut imported = self.import_scope(memories, contents, on_delta).await?;
        let projects = if of_projects.is_empty() { Vec::new() } else { memories.named_projects().await? };
        for (name, contents) in of_projects {
            let Some(project) = projects.iter().find(|project| name_in_export(project) == name) else {
                let name = text::one_line(&name, 100);
                let why = match memories.scope() {
                    MemoryScope::Personal => "you have no project of that name",
                    _ => "it goes only to the project of that name, when no project is given",
                };
                imported.faults.push(format!("the memory of the project `{name}`: {why}"));
                continue;
            };
            let Imported { facts, turns, known, faults } =
                self.import_scope(&project.memories(), contents, on_delta).await?;
            (imported.facts, imported.turns) = (imported.facts + facts, imported.turns + turns);
            imported.known += known;
            imported.faults.extend(faults);
        }
        Ok(imported)
    }

    async fn import_scope(&self, memories: &Memories, contents: Contents, on_delta: OnDelta<'_>) -> Result<Imported> {
        let Contents { mut facts, turns, faults, .. } = contents;
        if memories.scope() == MemoryScope::Shared && !turns.is_empty() {
            return Err(Error::Refused("a project shares only facts, and this also has turns of conversations".into()));
        }
        let mut imported = Imported { faults, ..Imported::default() };
        let total = facts.len() + turns.len();
        let report = |Imported { facts, turns, known, .. }: &Imported| {
            let (done, total) = ((facts + turns + known) as u64, total as u64);
            if total > 4 * BATCH as u64 {
                on_delta(Delta::Progress { status: format!("Importing: {done} of {total}"), done, total });
            }
        };
        // Current facts go first, then superseded ones from the newest back, so that each finds its successor's new id.
        facts.sort_by_key(|Claim { fact, .. }| match fact.superseded_by {
            None => (false, fact.time.timestamp_millis()),
            Some(_) => (true, -fact.time.timestamp_millis()),
        });
        let mut ids = HashMap::new();
        let current_count = facts.partition_point(|claim| claim.fact.superseded_by.is_none());
        for batch in facts[..current_count].chunks(BATCH).chain(facts[current_count..].chunks(BATCH)) {
            let mut claims = batch.to_vec();
            for successor in claims.iter_mut().filter_map(|claim| claim.fact.superseded_by.as_mut()) {
                *successor = ids.get(successor).unwrap_or(successor).clone();
            }
            let saved = memories.save_facts(claims, INDEXER).await?;
            let new = saved.iter().filter(|saved| saved.is_new).count();
            ids.extend(batch.iter().zip(saved).map(|(claim, saved)| (claim.fact.id.clone(), saved.fact.id)));
            (imported.facts, imported.known) = (imported.facts + new, imported.known + batch.len() - new);
            report(&imported);
        }
        for batch in turns.chunks(BATCH) {
            let new = memories.import_turns(&batch.iter().cloned().map(prepare_turn).collect::<Vec<_>>()).await?;
            (imported.turns, imported.known) = (imported.turns + new, imported.known + batch.len() - new);
            report(&imported);
        }
        Ok(imported)
    }

    /// Exports these memories, and with personal ones all that the user has within projects.
    pub async fn export(&self, memories: &Memories) -> Result<Export> {
        let mut export = self.export_scope(memories).await?;
        for project in memories.named_projects().await? {
            export.projects.insert(name_in_export(&project), self.export_scope(&project.memories()).await?);
        }
        export.projects.retain(|_, of_project| !of_project.facts.is_empty() || !of_project.turns.is_empty());
        Ok(export)
    }

    async fn export_scope(&self, memories: &Memories) -> Result<Export> {
        self.store_turns(memories).await?;
        let (facts, turns) = (memories.facts(true).await?, memories.turns().await?);
        Ok(Export { chital_memory: VERSION, facts, turns, projects: BTreeMap::new() })
    }
}

fn name_in_export(project: &Project) -> String {
    match project.owner == project.user {
        true => project.name.clone(),
        false => format!("{}/{}", project.owner.as_str(), project.name),
    }
}
