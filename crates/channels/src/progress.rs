//! Follows a run, and keeps one message up to date with its progress. A failed edit is made good by the next.

use std::{sync::Arc, time::Duration};

use chital_chat_platforms::{Error, Outgoing, Platform, Purpose, markup::literal, split};
use chital_protocol::{AgentId, Outcome, Seq, Todo, TodoStatus, text, transcript::ItemBody};
use chital_service::{
    Ending, Result, Service, ThreadView,
    chats::{Chat, ProgressMessage},
    id_for,
    store::{Thread, runs::Run},
};
use itertools::Itertools;

use crate::{
    Bridge, back_off,
    message_queue::{self, Queued},
    outbox::chat_key,
};

/// A run that ends sooner gets no progress message.
const DELAY: Duration = Duration::from_secs(1);
/// How often the final edit is retried.
const LAST_TRIES: u32 = 4;
const SHOWN_TODOS: usize = 12;
const SHOWN_CALLS: usize = 5;
const DRAFT_BYTES: usize = 900;

#[derive(Default)]
struct Activity {
    /// The thread's newest event when this was read.
    seq: Seq,
    steps: u32,
    /// The event of the lead's newest item. A draft from before it is stale.
    lead_seq: Seq,
    todos: Vec<Todo>,
    /// The newest call of each agent that is at work.
    calls: Vec<String>,
}

pub async fn work(bridge: Arc<Bridge>) {
    let partition_of = |stored: &Queued<ProgressMessage>| Some(format!("{} {}", stored.owner.as_str(), stored.id));
    let follow_all = async |bridge: Arc<Bridge>, all: Vec<Queued<ProgressMessage>>| {
        for mut stored in all {
            if let Err(error) = bridge.follow(&mut stored).await
                && error.is_transient()
            {
                return Err(error);
            }
            stored.remove(&bridge.store).await?;
        }
        Ok(())
    };
    // Only the service adds these messages, so nothing notifies.
    message_queue::run(&bridge, &Default::default(), partition_of, follow_all).await;
}

impl Bridge {
    async fn follow(&self, stored: &mut Queued<ProgressMessage>) -> Result<()> {
        let chat = stored.body.chat.clone();
        let Some(platform) = self.platforms.get(&chat.channel) else { return Ok(()) };
        let Some((thread, run)) = self.find_run(&stored.owner, &stored.body.run).await? else { return Ok(()) };
        let progress = self.show_progress(&**platform, stored, &thread, &run);
        tokio::try_join!(progress, self.ask_about_hosts(&chat, &thread, &run)).map(drop)
    }

    async fn show_progress(
        &self,
        platform: &dyn Platform,
        stored: &mut Queued<ProgressMessage>,
        thread: &Thread,
        run: &Run,
    ) -> Result<()> {
        let (chat, edit_pause) = (stored.body.chat.clone(), platform.capabilities().edit_pause);
        let limit_key = chat_key(&chat);
        let mut feed = self.service.feed(thread);
        let mut activity = Activity::default();
        let mut shown = String::new();
        // The last text that the platform has refused, as its content filter may for a word in the draft or in a call.
        let mut refused = String::new();
        let mut was_just_refused = false;
        let mut failures = 0;
        let _ = tokio::time::timeout(DELAY, self.service.ended(thread, run)).await;
        loop {
            // The runs of one chat take turns.
            while self.edits.is_active(&limit_key) || self.rate_limits.is_active(&limit_key) {
                self.edits.wait(&limit_key).await;
                self.rate_limits.wait(&limit_key).await;
            }
            self.edits.start(&limit_key, Duration::from_millis(200));
            let Some(run) = thread.refresh(run).await? else { return Ok(()) };
            let (ending, is_last) = (Ending::of(&run), run.ending.is_some());
            if is_last {
                self.outbox_changed.notify_one();
            }
            if stored.body.message.as_ref().map_or(is_last, |_| edit_pause.is_none()) {
                return Ok(());
            }
            if run.first_seq.is_some() && !is_last && thread.last_seq().await? != activity.seq {
                activity = Activity::read(&self.service, thread).await?;
            }
            let markdown = match &ending {
                Some(ending) => summary(&chat, ending),
                None if edit_pause.is_none() => {
                    say!(chat, "⏳ I am on it, and will report here.", "⏳ 正在处理，完成后会在这里汇报。")
                }
                None => feed.look(|live| {
                    let is_current = run.first_seq.is_some() && live.seq >= activity.lead_seq;
                    activity.show(&chat, if is_current { text::tail(&live.text, DRAFT_BYTES) } else { "" })
                }),
            };
            let markdown = split(&markdown, |part| platform.fits(part)).next().unwrap_or_default();
            let is_suspect = std::mem::take(&mut was_just_refused) || markdown == refused;
            let markdown = if is_suspect && !is_last { activity.heading(&chat) } else { markdown };
            if markdown == shown {
                tokio::time::sleep(Duration::from_millis(500 + fastrand::u64(..200))).await;
                continue;
            }

            if self.service.has_lost_access(&stored.owner, &chat).await? {
                return Ok(());
            }
            let purpose = if is_last || edit_pause.is_none() { Purpose::Final } else { Purpose::Progress };
            let key = &id_for(&["chat_progress", stored.owner.as_str(), &run.id]);
            let (to, reply_to) = (&chat.address, chat.answers.as_deref());
            let message = Outgoing { to, reply_to, key, markdown: &markdown, buttons: &[], purpose };
            self.edits.start(&limit_key, edit_pause.unwrap_or_default());
            let sent = match &stored.body.message {
                Some(id) => platform.edit(id, message).await.map(|()| None),
                None => platform.send(message).await.map(Some),
            };
            self.edits.start(&limit_key, edit_pause.unwrap_or_default());
            match sent {
                Ok(_) if is_last => return Ok(()),
                Ok(id) => {
                    (shown, failures) = (markdown, 0);
                    if id.is_some() {
                        stored.body.message = id;
                        stored.save(&self.store).await?;
                    }
                }
                Err(Error::RateLimited(pause)) => self.rate_limits.start(&limit_key, pause),
                Err(Error::Refused(_)) if is_last || edit_pause.is_none() => return Ok(()),
                // If even the heading is refused, the message may have been deleted, so the next try waits for news.
                Err(Error::Refused(_)) if markdown == activity.heading(&chat) => shown = markdown,
                Err(Error::Refused(_)) => (refused, was_just_refused) = (markdown, true),
                Err(_) if is_last && failures >= LAST_TRIES => return Ok(()),
                Err(_) => {
                    failures += 1;
                    tokio::time::sleep(back_off(failures)).await;
                }
            }
            // The pause lets the chat's other runs edit first, and grows with the run's age.
            let age = (chrono::Utc::now() - stored.at).to_std().unwrap_or_default();
            let pause =
                edit_pause.unwrap_or_default() + Duration::from_millis(50) + (age / 60).min(Duration::from_secs(30));
            let _ = tokio::time::timeout(pause, self.service.ended(thread, &run)).await;
        }
    }
}

impl Activity {
    async fn read(service: &Service, thread: &Thread) -> Result<Self> {
        let view = service.view(thread).await?;
        let ThreadView { seq, lead, shared } = &*view;
        let mut activity = Self { seq: *seq, steps: shared.meter.total.tally.steps, ..Self::default() };
        if lead.run.as_ref().is_some_and(|run| run.wrote_todos) {
            activity.todos.clone_from(&lead.todos);
        }
        let at_work = shared.registry.active_subagents().filter(|(_, subagent)| subagent.outcome.is_none());
        let agents: Vec<_> = [AgentId::LEAD].into_iter().chain(at_work.map(|(agent, _)| agent)).collect();
        for agent in agents.into_iter().take(SHOWN_CALLS) {
            let items = service.transcript(thread, agent, None, 1).await?.items;
            if agent.is_lead() {
                activity.lead_seq = items.last().map_or(0, |item| item.seq);
            }
            activity.calls.extend(items.iter().rev().find_map(|item| match &item.body {
                ItemBody::Call(call) if let Some(batch) = &call.batch => Some(format!("{} {batch}", call.tool)),
                ItemBody::Call(call) => Some(format!("{} {}", call.tool, text::gist(&call.arguments, 70))),
                _ => None,
            }));
        }
        Ok(activity)
    }

    fn heading(&self, chat: &Chat) -> String {
        let step = self.steps.max(1);
        say!(chat, "⏳ Working · step {step}", "⏳ 进行中 · 第 {step} 步")
    }

    fn show(&self, chat: &Chat, draft: &str) -> String {
        let mut lines = vec![self.heading(chat)];
        let first_open = self.todos.iter().position(|todo| todo.status != TodoStatus::Completed).unwrap_or(0);
        let skipped = first_open.saturating_sub(2).min(self.todos.len().saturating_sub(SHOWN_TODOS));
        lines.extend(self.todos.iter().skip(skipped).take(SHOWN_TODOS).map(|Todo { content, status }| {
            let mark = match status {
                TodoStatus::Pending => "☐",
                TodoStatus::InProgress => "▶",
                TodoStatus::Completed => "✓",
            };
            format!("{mark} {}", literal(&text::one_line(content, 60)))
        }));
        lines.extend(self.calls.iter().map(|call| format!("› {}", literal(call))));
        format!("{}\n\n{draft}", lines.join("\n"))
    }
}

fn summary(chat: &Chat, Ending { outcome, spent, .. }: &Ending) -> String {
    let state = match outcome {
        Outcome::Done { .. } => say!(chat, "✅ Done", "✅ 已完成"),
        Outcome::Asked { .. } | Outcome::NeedsApproval { .. } | Outcome::OverBudget { .. } | Outcome::Suspended => {
            say!(chat, "⏸ Paused", "⏸ 已暂停")
        }
        Outcome::Sleeping { .. } => say!(chat, "💤 Waiting", "💤 等待中"),
        Outcome::Failed { .. } => say!(chat, "⚠️ Failed", "⚠️ 失败"),
        Outcome::Blocked { .. } => say!(chat, "🚧 Blocked", "🚧 受阻"),
        Outcome::Interrupted | Outcome::Crashed | Outcome::Cancelled => say!(chat, "⏹ Stopped", "⏹ 已停止"),
    };
    let (number, steps) = (spent.steps, text::count(spent.steps, "step"));
    let parts = [state, say!(chat, "{steps}", "{number} 步")].into_iter();
    parts.chain(spent.costs.iter().map(|cost| literal(&cost.to_string()))).join(" · ")
}
