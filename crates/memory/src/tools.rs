//! The memory tools. Their names and arguments are DeerFlow's.

mod thread_files;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use chital_agent::{Arguments, Concurrency, Tool, ToolContext, ToolError, ToolOutput, blocking, prompt};
use chital_protocol::{Effect, Fact, ToolSpec, Utterance, text};
use chital_store::memory::{Kind as Entries, Memories, MemoryScope, Saved};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

pub use self::thread_files::{THREAD_FILES, ThreadFiles};
use crate::{Draft, Found, Memory, Search, consent::Consent, extraction::is_about_files, facts, words};

pub const NAMES: [&str; 4] = ["memory_search", "memory_add", "memory_update", "memory_delete"];
const MAX_HITS: usize = 50;
/// A search names the files of this many of the threads that it finds.
const THREADS_WITH_FILES: usize = 5;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Search,
    Add,
    Update,
    Delete,
}

#[derive(Clone)]
struct MemoryTool {
    kind: Kind,
    memory: Arc<Memory>,
    memories: Memories,
    /// The lead's type.
    agent: Option<String>,
}

pub fn tools(memory: &Arc<Memory>, memories: &Memories, agent: Option<&str>) -> Vec<Arc<dyn Tool>> {
    let tool = |kind| -> Arc<dyn Tool> {
        Arc::new(MemoryTool { kind, memory: memory.clone(), memories: memories.clone(), agent: agent.map(Into::into) })
    };
    [Kind::Search, Kind::Add, Kind::Update, Kind::Delete].map(tool).into()
}

#[derive(Deserialize, JsonSchema)]
struct SearchInput {
    query: String,
    category: Option<String>,
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
struct AddInput {
    content: String,
    category: Option<String>,
    key: Option<String>,
    confidence: Option<f64>,
    // This is offered only to a lead that has a type.
    #[serde(default)]
    #[schemars(skip)]
    this_agent_only: bool,
    // This is offered only in a named project.
    #[schemars(skip)]
    scope: Option<ScopeInput>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ScopeInput {
    Project,
    Personal,
    Shared,
}

#[derive(Deserialize, JsonSchema)]
struct UpdateInput {
    fact_id: String,
    content: Option<String>,
    category: Option<String>,
    confidence: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
struct DeleteInput {
    fact_id: String,
}

#[async_trait]
impl Tool for MemoryTool {
    fn spec(&self) -> ToolSpec {
        let name = NAMES[self.kind as usize];
        let mut spec = match self.kind {
            Kind::Search => ToolSpec::of::<SearchInput>(name, prompt!("memory_search")),
            Kind::Add => ToolSpec::of::<AddInput>(name, prompt!("memory_add")),
            Kind::Update => ToolSpec::of::<UpdateInput>(name, prompt!("memory_update")),
            Kind::Delete => ToolSpec::of::<DeleteInput>(name, prompt!("memory_delete")),
        };
        if self.kind == Kind::Add && self.agent.is_some() {
            spec.parameters["properties"]["this_agent_only"] = json!({"type": "boolean"});
        }
        if self.kind == Kind::Add && self.memories.scope() == MemoryScope::Project {
            spec.parameters["properties"]["scope"] =
                json!({"type": "string", "enum": ["project", "personal", "shared"], "description": prompt!("scope")});
        }
        spec
    }

    fn on_demand(&self) -> Option<&'static str> {
        match self.kind {
            Kind::Search | Kind::Add => None,
            Kind::Update => Some("correct a remembered fact"),
            Kind::Delete => Some("forget a fact"),
        }
    }

    fn concurrency(&self) -> Concurrency {
        if self.kind == Kind::Search { Concurrency::ReadOnly } else { Concurrency::Exclusive }
    }

    /// The first search may have to download a model.
    fn deadline(&self) -> Duration {
        Duration::from_secs(1800)
    }

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        crate::in_own_task(self.clone().run(arguments, context)).await
    }
}

impl MemoryTool {
    async fn run(self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let mut effect = None;
        let text = match self.kind {
            Kind::Search => {
                let input = arguments.parse()?;
                let searched = context.stop.run_until_cancelled(self.search(&input, &context)).await;
                searched.ok_or("it was stopped before it had finished")??
            }
            Kind::Add => {
                let input: AddInput = arguments.parse()?;
                let (memories, consent) = self.scope_to_add(input.scope, consent(&context).await?)?;
                self.save(&memories, input, None, consent, &context).await?
            }
            Kind::Update => {
                let UpdateInput { fact_id, content, category, confidence } = arguments.parse()?;
                let (old, memories, consent) = self.find_to_change(&fact_id, &context).await?;
                let content = content.unwrap_or_else(|| old.text.clone());
                let input = AddInput { content, category, key: None, confidence, this_agent_only: false, scope: None };
                self.save(&memories, input, Some(old), consent, &context).await?
            }
            Kind::Delete => {
                let DeleteInput { fact_id } = arguments.parse()?;
                let (fact, memories, _) = self.find_to_change(&fact_id, &context).await?;
                self.memory.forget(&memories, &fact).await?;
                effect = Some(Effect::Forgot(fact.id));
                format!("Forgotten: {}", fact.text)
            }
        };
        Ok(ToolOutput { effect, ..text.into() })
    }

    async fn search(&self, input: &SearchInput, context: &ToolContext) -> Result<String, ToolError> {
        if input.query.trim().is_empty() {
            return Err("give a `query`".into());
        }
        let category = input.category.as_deref().map(|it| it.trim().to_lowercase()).filter(|it| !it.is_empty());
        let search = Search {
            category: category.as_deref(),
            not_in: Some(context.writer.thread().id().as_str()),
            ..Search::by_agent(self.agent.as_deref(), &input.query, input.limit.unwrap_or(10).clamp(1, MAX_HITS))
        };
        let on_delta = |delta| context.writer.tell(context.agent, delta);
        let (mut facts, mut turns) = (Vec::new(), Vec::new());
        for memories in self.memories.in_view() {
            // Turns are searched only within the thread's own project.
            let kind = (memories.scope() != self.memories.scope()).then_some(Entries::Facts);
            let mut lines = Vec::new();
            for hit in self.memory.search(&memories, Search { kind, ..search }, &on_delta).await? {
                match hit.found {
                    Found::Fact(fact) => lines.push(facts::line(&fact, memories.scope())),
                    Found::Turn(turn) => turns.push(turn),
                }
            }
            facts.push(lines);
        }
        let mut facts = facts::interleave(facts);
        facts.truncate(search.limit.div_ceil(2).max(search.limit.saturating_sub(turns.len())));
        turns.truncate(search.limit - facts.len());

        let mut files = Vec::new();
        let threads = turns.iter().filter_map(|turn| turn.thread.as_ref()?.parse().ok()).unique().collect_vec();
        for id in threads.iter().take(THREADS_WITH_FILES) {
            if let Some(thread) = self.memories.remembered_thread(id).await? {
                files.extend(thread_files::summary(&thread, context).await?);
            }
        }
        let line = |Utterance { conversation, speaker, text, time, thread, .. }| {
            let (place, day) = (if thread.is_some() { "thread" } else { "imported" }, facts::day(time));
            text::one_line(&format!("- [{place} {conversation}, {day}] {speaker}: {text}"), 1500)
        };
        let turns = turns.into_iter().map(line).collect();
        let sections =
            [(prompt!("found_facts"), facts), (prompt!("found_turns"), turns), (prompt!("found_files"), files)];
        let sections = sections.iter().filter(|(_, lines)| !lines.is_empty());
        let found = sections.map(|(heading, lines)| format!("{heading}\n{}", lines.join("\n"))).collect::<Vec<_>>();
        Ok(if found.is_empty() { prompt!("found_nothing") } else { found.join("\n\n") })
    }

    /// A fact leaves the user's own memory in a project only if they have asked for that, and only in their words.
    fn scope_to_add(&self, asked: Option<ScopeInput>, consent: Consent) -> Result<(Memories, Consent), ToolError> {
        let scope = match asked {
            None | Some(ScopeInput::Project) => self.memories.scope(),
            Some(ScopeInput::Personal) => MemoryScope::Personal,
            Some(ScopeInput::Shared) => MemoryScope::Shared,
        };
        let memories = self.memories.in_view().into_iter().find(|memories| memories.scope() == scope);
        let memories = memories.ok_or("nothing was saved: only a named project has shared facts")?;
        memories.require_write()?;
        match scope == self.memories.scope() {
            true => Ok((memories, consent)),
            false if consent.allows_scope(scope) => Ok((memories, consent.strict())),
            false => Err(prompt!("scope_not_asked").into()),
        }
    }

    async fn find_to_change(&self, id: &str, context: &ToolContext) -> Result<(Fact, Memories, Consent), ToolError> {
        let found = facts::current_in_view(&self.memories, id.trim()).await?;
        let found = found.filter(|(fact, _)| fact.agent.is_none() || fact.agent == self.agent);
        let (fact, memories) = found.ok_or_else(|| prompt!("no_such_fact", id = text::one_line(id, 80)))?;
        memories.require_write()?;
        let consent = consent(context).await?;
        let consent = if memories.scope() == self.memories.scope() { consent } else { consent.strict() };
        let allowed = blocking(move || consent.allows_change(&fact).then_some((fact, memories, consent))).await;
        Ok(allowed.ok_or_else(|| prompt!("change_not_asked"))?)
    }

    async fn save(
        &self,
        memories: &Memories,
        input: AddInput,
        old: Option<Fact>,
        consent: Consent,
        context: &ToolContext,
    ) -> Result<String, ToolError> {
        let AddInput { content: text, category, key, confidence, this_agent_only, .. } = input;
        let old_text = old.as_ref().map(|old| old.text.clone());
        if is_about_files(&text) {
            return Err(prompt!("about_files").into());
        }
        // A category is shown beside its fact, so only known ones are kept. Any other could carry outside content.
        let category = category.map(|it| it.trim().to_lowercase()).filter(|it| !it.is_empty());
        let known =
            |it: String| facts::CATEGORIES.into_iter().find(|known| it.starts_with(known)).unwrap_or("other").into();
        let category = category.map(known);
        // A fact with the key of another takes its place.
        let mut rivals = if key.is_some() { memories.facts(false).await? } else { Vec::new() };
        rivals.retain(|fact| fact.key.as_deref().map(words::plain) == key.as_deref().map(words::plain));
        let (text, key) = blocking(move || {
            let may_replace = rivals.iter().all(|rival| consent.allows_change(rival));
            let key = key.filter(|key| may_replace && consent.allows_key(text::head(key, 1000)));
            (consent.wording(text::head(&text, 4 * facts::MAX_CHARS + 4), &old_text.unwrap_or_default()), key)
        })
        .await;
        let text = text.map_err(|unsaid| prompt!("not_the_users", words = text::one_line(&unsaid.join(", "), 200)))?;
        let agent = self.agent.clone().filter(|_| this_agent_only);
        let draft = Draft { text, category, key, agent, confidence, replaces: old.into_iter().collect() };
        let source = format!("thread:{}", context.writer.thread().id());
        let Saved { fact, is_new, replaced } = self.memory.add(memories, draft, &source).await?;
        let replaced: String = replaced.iter().map(|old| format!("\nIt replaces {}.", old.id)).collect();
        let line = facts::line(&fact, memories.scope());
        Ok(format!("{}\n{line}{replaced}", if is_new { "Saved:" } else { "Known already, and now:" }))
    }
}

async fn consent(context: &ToolContext) -> Result<Consent, ToolError> {
    let (records, call) = (context.writer.thread().records_of(context.agent).await?, context.call);
    Ok(blocking(move || Consent::of(&records, call)).await)
}
