//! `memory`, and what is learned once a run has ended.

use std::{
    io::{BufRead, IsTerminal, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use chital_protocol::{Fact, Utterance, text};
use chital_service::{
    Error, MAX_MESSAGE_BYTES, Result, blocking,
    memory::{
        Draft, Found, Hit, OnDelta, Search,
        import::{Contents, Imported},
    },
    store::memory::{Jobs, Kind, Memories, Saved},
};
use console::Alignment::Left;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{App, text_or_stdin};
use crate::{
    Exit,
    args::{MemoryCommand, MemoryScope},
    display::{self, Live, Mode, day},
};

const LISTED_FAULTS: usize = 20;

impl App {
    pub(super) async fn memory(&self, command: MemoryCommand, scope: MemoryScope) -> anyhow::Result<Exit> {
        let live = Live::new(Mode::Lines, None);
        let exit = self.manage_memory(command, scope, &live).await;
        live.settle();
        Ok(exit?)
    }

    async fn manage_memory(&self, command: MemoryCommand, scope: MemoryScope, live: &Live) -> Result<Exit> {
        let MemoryScope { project, shared } = scope;
        let memories = self.runner.store.find_memories(&self.global.user, project.as_deref(), shared).await?;
        let on_delta = live.statuses();
        // Jobs that a killed run left are done first, so that their facts are shown and cannot return once forgotten.
        if let MemoryCommand::List { .. }
        | MemoryCommand::Search { .. }
        | MemoryCommand::Export { .. }
        | MemoryCommand::Forget { all: false, .. } = command
        {
            self.runner.catch_up(&self.global.user, Jobs::All, &on_delta).await?;
            live.settle();
        }
        match command {
            MemoryCommand::List { history } => self.list_facts(memories.facts(history).await?),
            MemoryCommand::Add { text, category, key, replaces, agent } => {
                agent.as_deref().map(|name| self.runner.config.agent_type(name)).transpose().map_err(Error::Usage)?;
                let replaces = named_facts(&memories, replaces.as_slice()).await?;
                let draft = Draft { text: text_or_stdin(text)?, category, key, agent, confidence: None, replaces };
                let saved = self.runner.memory.add(&memories, draft, "manual").await?;
                display::note(&describe(&saved));
                if self.global.json { display::json(&saved) } else { display::out(&saved.fact.id) }
            }
            MemoryCommand::Forget { all: true, .. } => {
                let words = match &project {
                    None => memories.clear_everywhere().await.map(|()| "Forgot all facts and turns.".into()),
                    Some(name) if shared => {
                        memories.clear().await.map(|()| format!("Forgot the facts shared in {name}."))
                    }
                    Some(name) => memories.clear().await.map(|()| format!("Forgot your facts and turns in {name}.")),
                };
                self.report(&words?, json!({"forgotten": "all"}));
            }
            MemoryCommand::Forget { conversation: Some(name), .. } => {
                // A thread's name is enough to find it, in whichever project it is.
                let mut was_found = false;
                for memories in if project.is_some() { vec![memories] } else { memories.with_projects().await? } {
                    self.runner.memory.store_turns(&memories).await?;
                    was_found |= memories.forget_conversation(&name).await?;
                }
                if !was_found {
                    return Err(Error::Usage(format!("memory has no conversation `{name}`")));
                }
                self.report(&format!("Forgot the turns of {name}."), json!({"forgotten": [name]}));
            }
            MemoryCommand::Forget { facts, .. } => self.forget(&memories, &facts).await?,
            MemoryCommand::Search { query, limit, facts, turns } => {
                let kind = facts.then_some(Kind::Facts).or(turns.then_some(Kind::Turns));
                self.search(&memories, Search { kind, ..Search::new(&query, limit.into()) }, live).await?;
            }
            MemoryCommand::Import { path } => {
                let is_piped = path.as_os_str() == "-";
                let contents = if is_piped { Contents::read_from(std::io::stdin()) } else { Contents::read(&path) };
                let imported = self.runner.memory.import(&memories, contents?, &on_delta).await?;
                live.settle();
                return Ok(self.report_imported(&imported));
            }
            MemoryCommand::Export { out } => self.export_memory(&memories, out.as_deref()).await?,
            MemoryCommand::On | MemoryCommand::Off if project.is_some() => {
                return Err(Error::Usage("memory is switched for all your projects; leave `--project` out".into()));
            }
            MemoryCommand::On | MemoryCommand::Off => {
                let is_on = matches!(command, MemoryCommand::On);
                memories.switch(is_on).await?;
                let words = match is_on {
                    true if self.runner.config.memory.enabled => "Memory is on.",
                    true => "Memory is on for you, but `memory.enabled` switches it off for all.",
                    false => "Memory is off. Runs recall nothing and are not remembered; what is there is kept.",
                };
                self.report(words, json!({"enabled": is_on}));
            }
        }
        Ok(Exit::Done)
    }

    /// Learns facts from the conversations that wait for that. If this is cut short, they stay queued.
    pub(super) async fn learn(&self, stop: &CancellationToken) {
        let live = Live::new(Mode::Lines, None);
        let statuses = live.statuses();
        // In a log, a status after every run would only be noise.
        let on_delta = |delta| {
            if std::io::stderr().is_terminal() || matches!(delta, chital_protocol::Delta::Warning(_)) {
                statuses(delta);
            }
        };
        let learned = stop.run_until_cancelled(self.runner.learn(&self.global.user, Jobs::All, &on_delta)).await;
        live.settle();
        match learned.unwrap_or(Ok(Vec::new())) {
            Ok(saved) => (saved.iter().filter(|it| it.is_new && it.fact.superseded_by.is_none()))
                .for_each(|saved| display::note(&describe(saved))),
            Err(error) => display::warning(&format!("memory will be updated later: {error}")),
        }
    }

    fn list_facts(&self, facts: Vec<Fact>) {
        if self.global.json {
            return display::json(&facts);
        }
        if facts.is_empty() {
            return display::note(
                "No facts yet. Runs learn them from what you say, and `chital memory add` saves one.",
            );
        }
        let rows = facts.iter().map(|fact| {
            [fact.id.clone(), day(fact.time), fact.category.clone(), fact.source.clone(), with_notes(fact)]
        });
        display::table([("ID", Left), ("DATE", Left), ("CATEGORY", Left), ("SOURCE", Left), ("FACT", Left)], rows);
    }

    async fn forget(&self, memories: &Memories, names: &[String]) -> Result<()> {
        let (facts, mut lines) = (named_facts(memories, names).await?, Vec::new());
        for fact in &facts {
            self.runner.memory.forget(memories, fact).await?;
            lines.push(format!("Forgot {}: {}", fact.id, fact.text));
        }
        self.report(&lines.join("\n"), json!({"forgotten": facts.iter().map(|fact| &fact.id).collect::<Vec<_>>()}));
        Ok(())
    }

    async fn search(&self, memories: &Memories, search: Search<'_>, live: &Live) -> Result<()> {
        let on_delta: OnDelta = &live.statuses();
        let answer = async |query: &str| {
            let hits = self.runner.memory.search(memories, Search { query, ..search }, on_delta).await?;
            live.settle();
            if self.global.json {
                display::json(&hits)
            } else {
                print_hits(&hits)
            }
            Result::<()>::Ok(())
        };
        match search.query.trim() {
            "" => return Err(Error::Usage("the query is empty; `chital memory list` shows all facts".into())),
            "-" => {}
            query => return answer(query).await,
        }
        // Each line is answered at once, so that a program can keep one process, with its embedding model loaded.
        while let Some(query) = blocking(next_line).await? {
            if !self.global.json {
                display::out(&format!("> {query}"));
            }
            answer(&query).await?;
        }
        Ok(())
    }

    fn report_imported(&self, imported: &Imported) -> Exit {
        let Imported { facts, turns, known, faults } = imported;
        faults.iter().take(LISTED_FAULTS).for_each(|fault| display::warning(&format!("left out {fault}")));
        let mut words = format!("Imported {} and {}.", text::count(*facts, "fact"), text::count(*turns, "turn"));
        if *known > 0 {
            words += &format!(" Known already: {known}.");
        }
        if !faults.is_empty() {
            words +=
                &format!(" Left out: {}. Mend the file and import it again; nothing is added twice.", faults.len());
        }
        self.report(&words, json!(imported));
        if faults.is_empty() { Exit::Done } else { Exit::Failed }
    }

    async fn export_memory(&self, memories: &Memories, out: Option<&Path>) -> Result<()> {
        let export = self.runner.memory.export(memories).await?;
        let Some(out) = out else {
            display::json(&export);
            return Ok(());
        };
        let write = || {
            let file = std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(out)?;
            let mut file = std::io::BufWriter::new(file);
            serde_json::to_writer_pretty(&mut file, &export)?;
            file.flush()
        };
        write().map_err(|source| Error::Write { path: out.into(), source })?;
        let scopes = || [&export].into_iter().chain(export.projects.values());
        let (facts, turns): (usize, usize) =
            (scopes().map(|it| it.facts.len()).sum(), scopes().map(|it| it.turns.len()).sum());
        let words =
            format!("Wrote {} and {} to {}.", text::count(facts, "fact"), text::count(turns, "turn"), out.display());
        self.report(&words, json!({"facts": facts, "turns": turns}));
        Ok(())
    }
}

/// Each name is a fact's id, or the key of one that has not been superseded.
async fn named_facts(memories: &Memories, names: &[String]) -> Result<Vec<Fact>> {
    let mut facts = Vec::new();
    for name in names {
        let mut named: Vec<Fact> = memories.fact(name).await?.into_iter().collect();
        if named.is_empty() {
            named = memories.facts(false).await?;
            named.retain(|fact| fact.key.as_ref().is_some_and(|key| key.to_lowercase() == name.to_lowercase()));
        }
        match &named[..] {
            [] => {
                return Err(Error::Usage(format!(
                    "no fact has the id or key `{name}`; `chital memory list` shows them"
                )));
            }
            [_] => facts.extend(named),
            several => {
                let ids = several.iter().map(|fact| fact.id.as_str()).collect::<Vec<_>>().join(", ");
                return Err(Error::Usage(format!(
                    "several agents have a fact with the key `{name}`; name one of {ids}"
                )));
            }
        }
    }
    Ok(facts)
}

pub(super) fn next_line() -> Result<Option<String>> {
    let mut line = Vec::new();
    let read = std::io::stdin().lock().take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line);
    match read.and_then(|_| chital_service::files::encoding::decode(&line)) {
        Ok(_) if line.is_empty() => Ok(None),
        Ok(_) if line.contains(&0) => {
            Err(Error::Usage("the queries are UTF-16, or not text; send them as UTF-8".into()))
        }
        Ok(_) if line.len() > MAX_MESSAGE_BYTES => {
            Err(Error::Usage(format!("a query has at most {}", text::size(MAX_MESSAGE_BYTES as u64))))
        }
        Ok((text, _)) => Ok(Some(text.trim().into())),
        Err(error) => Err(Error::Usage(format!("cannot read standard input: {error}"))),
    }
}

fn describe(Saved { fact, is_new, replaced }: &Saved) -> String {
    let replaced: String = replaced.iter().map(|old| format!("\n  in place of {}: {}", old.id, old.text)).collect();
    format!("{} {}: {}{replaced}", if *is_new { "Remembered" } else { "Known already as" }, fact.id, fact.text)
}

fn with_notes(Fact { text, key, agent, superseded_by, .. }: &Fact) -> String {
    let notes = [("key", key), ("agent", agent), ("superseded by", superseded_by)];
    let notes = notes.iter().filter_map(|(name, value)| Some(format!(" [{name} {}]", value.as_ref()?)));
    notes.fold(text.clone(), |text, note| text + &note)
}

fn print_hits(hits: &[Hit]) {
    if hits.is_empty() {
        return display::note("Nothing in memory matches.");
    }
    let rows = hits.iter().map(|hit| match &hit.found {
        Found::Fact(fact) => [format!("fact {}", fact.id), day(fact.time), with_notes(fact)],
        Found::Turn(Utterance { conversation, id, speaker, text, time, thread }) => {
            let id = id.as_str().map_or_else(|| id.to_string(), Into::into);
            let place =
                if thread.is_some() { format!("thread {conversation}") } else { format!("{conversation} {id}") };
            let words = if speaker.is_empty() { text.clone() } else { format!("{speaker}: {text}") };
            [text::one_line(&place, 80), day(*time), text::one_line(&words, 1200)]
        }
    });
    display::table([("FROM", Left), ("DATE", Left), ("TEXT", Left)], rows);
}
