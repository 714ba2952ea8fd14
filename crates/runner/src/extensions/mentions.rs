//! Shows an agent the conversation of each thread that its user mentions as `@thread:ID`.

use chital_agent::{CallPermit, Halt, Hooks, Run, hooks::share_bytes, pattern};
use chital_memory::tools::THREAD_FILES;
use chital_protocol::{Area, Entry, Event, FilePath, Record, Seq, ThreadId, prompt, text};
use chital_store::{Store, Thread, conversations::said};
use chital_workspace::{Access, Permit, Tree};
use itertools::Itertools;
use serde_json::json;

use crate::{AgentBuilder, Extension};

/// The event that lists the threads that were shown, and counts the agent's messages up to then.
const EVENT: &str = "threads_mentioned";
const MAX_THREADS: usize = 5;
/// The size of all the conversations that are shown at once. A small context window lowers it.
const MAX_BYTES: usize = 48_000;
const LISTED_FILES: usize = 30;
const PAGE: u32 = 100;

pub struct Mentions;

impl Extension for Mentions {
    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        let is_group_visible = agent.runner.context.is_group_visible;
        let may_copy_files = agent.spec.id.is_lead() && agent.has_large_window() && agent.may_use(THREAD_FILES);
        agent.add_hooks(MentionedThreads { store: agent.runner.store.clone(), is_group_visible, may_copy_files });
    }
}

struct MentionedThreads {
    store: Store,
    is_group_visible: bool,
    may_copy_files: bool,
}

impl Hooks for MentionedThreads {
    async fn before_model(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        let ids = new_mentions(run).await?;
        if ids.is_empty() {
            return Ok(());
        }
        let room = MAX_BYTES.min(share_bytes(&run.agent.model)) / ids.len().min(MAX_THREADS);
        let (mut shown, mut events) = (Vec::new(), Vec::new());
        for (place, id) in ids.iter().enumerate().take(MAX_THREADS + 1) {
            let why = match self.store.find(run.session.thread().owner(), id).await {
                _ if self.is_group_visible => "other threads cannot be read in a group chat".into(),
                _ if place == MAX_THREADS => format!("only the first {MAX_THREADS} threads of a message are shown"),
                Err(chital_store::Error::NoSuchThread(_)) => "they have no such thread".into(),
                found => {
                    let (thread, summary) = (found.clone()?, found?.summary().await?);
                    let title = text::one_line(&summary.title, 200);
                    let files = if self.may_copy_files { files(&thread, run).await? } else { String::new() };
                    let mut text = format!(
                        "{}\n<thread title={} status=\"{}\">\n{}\n</thread>",
                        text::as_runtime(&prompt!("mention", id = id, files = files)),
                        without_tags(&json!(title).to_string()),
                        summary.status.as_str(),
                        conversation(&thread, room).await?
                    );
                    run.agent.rights.mask(&mut text);
                    // As a preview, it counts as content from outside and as a source, and not as the user's words.
                    events.push(Event::Previewed { text, whole: Vec::new(), images: Vec::new() });
                    shown.push(json!({"id": id, "title": title}));
                    continue;
                }
            };
            events.push(Event::notice(&prompt!("mention_missing", id = id, why = why)));
        }
        let missing: Vec<_> = ids.iter().filter(|id| shown.iter().all(|it| it["id"] != id.as_str())).collect();
        let data = json!({"threads": shown, "missing": missing, "messages": run.session.state().said.len()});
        events.insert(0, Event::custom(EVENT, data));
        Ok(run.session.commit(events).await?)
    }
}

/// The other threads that a person has mentioned since the agent's last reply, unless they have been shown.
async fn new_mentions(run: &Run<'_>) -> Result<Vec<ThreadId>, Halt> {
    let (state, thread) = (run.session.state(), run.session.thread());
    let handled = state.custom.get(EVENT).and_then(|data| data["messages"].as_u64()).unwrap_or(0) as usize;
    let step = state.step.as_ref().map_or(0, |step| step.number);
    let first = state.said.iter().rposition(|said| said.after_step != step).map_or(0, |older| older + 1);
    let mut ids = Vec::new();
    for message in state.said.iter().skip(first.max(handled)) {
        let mentioned = mentions(&message.text);
        // Only a person may open another thread, and a sub-agent also gets messages from agents.
        let is_typed =
            |event: &Event| matches!(event, Event::UserMessage { text, from: None, .. } if *text == message.text);
        if !mentioned.is_empty()
            && (run.session.id().is_lead()
                || thread
                    .records_back(run.session.id(), 0..=Seq::MAX, PAGE)
                    .await?
                    .iter()
                    .any(|it| is_typed(&it.event)))
        {
            ids.extend(mentioned);
        }
    }
    Ok(ids.into_iter().filter(|id| id != thread.id()).unique().collect())
}

/// The threads that `text` mentions. An `@` that follows a letter, a digit or the like belongs to an address. Chinese
/// needs no space before it.
pub fn mentions(text: &str) -> Vec<ThreadId> {
    let found = pattern!(r"([A-Za-z0-9._%+/=-]?)[@＠]thread[:：]([A-Za-z0-9_-]+)").captures_iter(text);
    found.filter(|found| found[1].is_empty()).filter_map(|found| found[2].parse().ok()).collect()
}

/// The first message and the newest ones, in about `room` bytes.
async fn conversation(thread: &Thread, room: usize) -> chital_store::Result<String> {
    let entry = |record: &Record, bytes: usize| {
        let (speaker, words) = said(&record.event)?;
        let (speaker, words) = (speaker.as_str(), without_tags(&text::without_middle(&words, bytes)));
        Some(format!("<{speaker} date=\"{}\">\n{words}\n</{speaker}>", record.at.date_naive()))
    };
    let lineage = thread.lineage().await?;
    let mut first = None;
    for range in lineage.ranges().iter().rev() {
        let record = thread.conversation(range.clone(), 1).await?.pop();
        first = record.and_then(|record| Some((record.seq, entry(&record, room / 4)?)));
        if first.is_some() {
            break;
        }
    }
    let Some((first_seq, first)) = first else { return Ok("(Nothing has been said.)".into()) };
    let (mut entries, mut left) = (Vec::new(), room.saturating_sub(first.len()));
    'ranges: for range in lineage.ranges() {
        let (start, mut end) = ((first_seq + 1).max(*range.start()), *range.end());
        while let page = thread.conversation_back(start..=end, PAGE).await?
            && let Some(oldest) = page.last()
        {
            end = oldest.seq - 1;
            for entry in page.iter().filter_map(|record| entry(record, room / 2)) {
                let Some(rest) = left.checked_sub(entry.len()) else {
                    entries.push("[… earlier messages are left out …]".into());
                    break 'ranges;
                };
                left = rest;
                entries.push(entry);
            }
        }
    }
    Ok(std::iter::once(first).chain(entries.into_iter().rev()).join("\n"))
}

/// Quoted text can neither close the tags around it nor open one of Chital's.
fn without_tags(text: &str) -> String {
    pattern!(r"(?i)<(/?(?:runtime|thread|user|assistant)\b)").replace_all(text, r"<\$1").into()
}

/// Names the files that the agent can copy: the thread's outputs and uploads, if its own rules let it read them.
async fn files(thread: &Thread, run: &Run<'_>) -> chital_store::Result<String> {
    let mut tree = Tree::default();
    tree.apply(&thread.files(None).await?.changes);
    let rules = CallPermit::plain(run.agent.rights.clone());
    let line = |(path, entry): (&FilePath, &Entry)| match (path.area()?, entry) {
        (Area::Outputs | Area::Uploads, Entry::File { content, .. }) => {
            rules.permit(Access::Read, &path.mounted()).ok()?;
            Some(format!("- {} ({})", text::one_line(&path.short(), 200), text::size(content.size)))
        }
        _ => None,
    };
    let lines: Vec<String> = tree.iter().filter_map(line).collect();
    let list = without_tags(&text::first_few(lines.into_iter(), LISTED_FILES).join("\n"));
    Ok(if list.is_empty() { list } else { prompt!("mention_files", files = list) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_is_found_in_either_language_and_an_address_is_none() {
        let ids = |text| mentions(text).iter().map(ToString::to_string).collect::<Vec<_>>();
        assert_eq!(ids("@thread:a-1, (@thread:b_2) and @thread:c."), ["a-1", "b_2", "c"]);
        assert_eq!(ids("参考@thread:a1的结论，以及＠thread：b2"), ["a1", "b2"]);
        assert!(ids("ann@thread.example ann@thread:25 https://x.example/@thread:a @ann @thread: x").is_empty());
    }
}
