//! What a chat is told of a run that has ended.

use std::{collections::BTreeSet, sync::Arc};

use chital_chat_platforms::{Button, markup::literal};
use chital_protocol::{AgentId, Area, Effect, Entry, Event, FilePath, Outcome, Question, text, transcript::ItemBody};
use chital_service::{
    Ending, Result, ThreadView,
    chats::{Chat, Conversation},
    pending, ports, schedules,
    store::{Thread, runs::Run},
};

use crate::{Bridge, approvals, outbox::Part, receipt, requests::Request};

const MAX_FILES: usize = 10;
const STEPS_PER_PAGE: u32 = 50;
/// A run's message and what comes with it are within this many events of its start.
const OPENING_EVENTS: u32 = 50;

/// A link to the thread in the web UI. It is empty if the server has no public address.
pub fn link(bridge: &Bridge, chat: &Chat, thread: &Thread) -> String {
    let Some(url) = thread_url(bridge, thread) else { return String::new() };
    say!(chat, "[Open in Chital]({url})", "[在 Chital 中打开]({url})")
}

fn thread_url(bridge: &Bridge, thread: &Thread) -> Option<String> {
    let url = bridge.service.runner().config.server.public_url.clone()?;
    Some(format!("{}/app/threads/{}", url.trim_end_matches('/'), thread.id()))
}

/// It leads to the web UI and holds no ticket, since others may read the chat.
fn app_link(bridge: &Bridge, chat: &Chat, thread: &Thread, port: u16) -> String {
    match thread_url(bridge, thread).map(|url| format!("{url}?panel=live&live=port-{port}")) {
        Some(url) => say!(chat, "🌐 [Open the app]({url})", "🌐 [打开应用]({url})"),
        None => say!(
            chat,
            "🌐 To use the app, open this thread in Chital's web UI.",
            "🌐 请在 Chital 网页版中打开此会话以使用该应用。"
        ),
    }
}

pub async fn parts(bridge: &Bridge, chat: &Chat, thread: &Thread, run: &Run) -> Result<Vec<Part>> {
    let Some(Ending { outcome, .. }) = Ending::of(run) else { return Ok(Vec::new()) };
    // A run that was queued to continue after an approval may find the work done. Its outcome was reported before.
    if run.first_seq.is_none() && !matches!(outcome, Outcome::Failed { .. }) {
        return Ok(Vec::new());
    }
    let (store, seq, mut parts) = (&bridge.store, run.last_seq, Vec::new());
    if let Some(warning) = withheld_images(chat, thread, run).await? {
        parts.extend(bridge.parts(chat, &warning, Vec::new()));
    }
    // Nobody has just asked for a schedule's result, so it carries the schedule's title.
    let schedule = match run.about[schedules::TAG].as_str() {
        Some(id) => {
            // Reading how the firing has ended is what pauses a schedule that keeps failing.
            schedules::firings(store, thread.owner(), id, 1).await?;
            schedules::find(store, thread.owner(), id).await?
        }
        None => None,
    };
    let has_paused_itself = schedule.as_ref().is_some_and(|it| it.is_paused && it.pause_reason.is_some());
    let has_failed = matches!(outcome, Outcome::Failed { .. } | Outcome::Blocked { .. } | Outcome::OverBudget { .. });
    let title = schedule.map_or(String::new(), |it| format!("⏰ {}\n\n", literal(&it.title)));
    let mut add =
        |reply: String, buttons: Vec<Button>| parts.extend(bridge.parts(chat, &(title.clone() + &reply), buttons));
    match outcome {
        Outcome::Done { answer } => {
            let reply = if answer.trim().is_empty() { say!(chat, "Done.", "已完成。") } else { answer };
            add(reply, Vec::new());
            parts.extend(deliverables(bridge, chat, thread, &*view_after(bridge, thread, run).await?));
        }
        Outcome::Blocked { reason } => {
            add(say!(chat, "🚧 I could not do this.\n\n{reason}", "🚧 任务未能完成。\n\n{reason}"), Vec::new());
            parts.extend(deliverables(bridge, chat, thread, &*view_after(bridge, thread, run).await?));
        }
        Outcome::Asked { question } => {
            let view = view_after(bridge, thread, run).await?;
            // There the question's context begins with what the agent wrote before it asked.
            let prefaced = view.shared.waiting().questions.into_iter().find(|it| it.from == question.from);
            let Question { question, context, options, from, .. } = prefaced.unwrap_or(question);
            let list: String = (1..).zip(&options).map(|(number, it)| format!("{number}. {}\n", literal(it))).collect();
            let request = Request::Question { seq, options };
            request.save(thread).await?;
            let (id, buttons) = (request.id(thread), request.buttons(thread, chat));
            let conversation = Conversation::find(store, thread.owner(), &chat.id()).await?;
            // A plain message goes to the chat's current thread, so it cannot answer another thread's question.
            let how = match conversation.is_some_and(|it| it.thread == thread.id().as_str()) {
                true => String::new(),
                false => say!(chat, "To answer, send `/answer {id} TEXT`.", "请发送 `/answer {id} 内容` 回复。"),
            };
            // The question may be about a draft.
            let presented = presented_in(bridge, thread, run, from).await?;
            let (files, left) = attachments(bridge, chat, thread, &view, presented);
            add([context.unwrap_or_default(), left, format!("❓ {question}"), list, how].join("\n\n"), buttons);
            parts.splice(..0, files);
        }
        Outcome::NeedsApproval { approvals } => {
            // Some may have been answered in the web UI meanwhile.
            let mut quoted = BTreeSet::new();
            for waiting in pending(thread).await?.approvals.iter().filter(|it| approvals.contains(&it.approval)) {
                // In a message of their own, the model's words cannot pass for a part of the call.
                let agent = waiting.approval.agent;
                if quoted.insert(agent) {
                    for item in bridge.service.transcript(thread, agent, seq.map(|last| last + 1), 1).await?.items {
                        if let ItemBody::Reply { text, .. } = item.body
                            && !text.trim().is_empty()
                        {
                            add(text.trim().into(), Vec::new());
                        }
                    }
                }
                Request::from(waiting).save(thread).await?;
                let (markdown, buttons) = approvals::message(chat, thread, waiting);
                add(markdown, buttons);
            }
        }
        Outcome::Failed { reason, .. } if run.first_seq.is_none() => {
            add(format!("⚠️ {}", literal(&reason)), Vec::new())
        }
        Outcome::Failed { reason: ref why, .. } | Outcome::OverBudget { summary: ref why, .. } => {
            let request = Request::Pause { seq };
            request.save(thread).await?;
            let (id, buttons, why) = (request.id(thread), request.buttons(thread, chat), literal(why));
            let head = match outcome {
                Outcome::Failed { .. } => say!(chat, "⚠️ The task has failed.", "⚠️ 任务失败。"),
                _ => say!(chat, "⏸ The task has used its budget.", "⏸ 任务已用完预算。"),
            };
            add(format!("{head}\n\n{why}\n\n`/continue {id}`"), buttons);
        }
        Outcome::Sleeping { wait } => {
            let (reason, until) = (literal(&wait.reason), wait.until.format("%F %R UTC"));
            let reply = say!(
                chat,
                "💤 Waiting, at most until {until}: {reason}\n\nI will go on by myself, and report here.",
                "💤 等待中，最迟到 {until}：{reason}\n\n之后我会自动继续，并在这里汇报。"
            );
            add(reply, Vec::new());
        }
        // Whoever stopped it knows.
        Outcome::Suspended | Outcome::Interrupted | Outcome::Crashed | Outcome::Cancelled => {}
    }
    if has_paused_itself && has_failed {
        let note = say!(
            chat,
            "⏸ This schedule keeps failing, so it has paused itself. Resume it in Chital, under Schedules.",
            "⏸ 此定时任务连续失败，已自动暂停。请在 Chital 的“定时任务”中恢复。"
        );
        parts.extend(bridge.parts(chat, &(title + &note), Vec::new()));
    }
    Ok(parts)
}

/// A warning, if the run's model was not shown the user's images.
async fn withheld_images(chat: &Chat, thread: &Thread, run: &Run) -> Result<Option<String>> {
    let Some(first) = run.first_seq else { return Ok(None) };
    let opening = thread.records_after(first - 1, OPENING_EVENTS).await?;
    let mut own = opening.iter().take_while(|record| Some(record.seq) <= run.last_seq);
    Ok(own.find_map(|record| {
        let Event::ImagesWithheld { model, .. } = &record.event else { return None };
        let model = literal(model);
        Some(say!(
            chat,
            "⚠️ {model} cannot see images, so it was not shown yours, and can read only their text. `/model` picks \
             another. If this one does see, an admin can set `supports_vision: true` for it.",
            "⚠️ {model} 无法识别图像，因此没有看到你的图片，只能读取其中的文字。可用 `/model` 更换模型；如果它其实支持图像，\
             管理员可为它设置 `supports_vision: true`。"
        ))
    }))
}

/// The thread as the run left it.
async fn view_after(bridge: &Bridge, thread: &Thread, run: &Run) -> Result<Arc<ThreadView>> {
    let view = bridge.service.view(thread).await?;
    let Some(last) = run.last_seq.filter(|last| *last < view.seq) else { return Ok(view) };
    // A later run has begun and may have changed the files, so only the journal still has this run's.
    let records = thread.records().await?;
    Ok(Arc::new(ThreadView::of(&records[..records.partition_point(|record| record.seq <= last)])))
}

/// The files that the lead or `asker` presented during the run.
async fn presented_in(bridge: &Bridge, thread: &Thread, run: &Run, asker: AgentId) -> Result<Vec<FilePath>> {
    let mut paths = BTreeSet::new();
    for agent in BTreeSet::from([AgentId::LEAD, asker]) {
        let mut before = run.last_seq.map(|last| last + 1);
        while before > run.first_seq {
            let page = bridge.service.transcript(thread, agent, before, STEPS_PER_PAGE).await?;
            for item in page.items.into_iter().filter(|item| Some(item.seq) >= run.first_seq) {
                if let ItemBody::Call(call) = item.body
                    && let Some(Effect::Presented(presented)) = call.effect
                {
                    paths.extend(presented);
                }
            }
            before = page.earlier;
        }
    }
    Ok(Vec::from_iter(paths))
}

/// The files that the run presented, or else all that it made, and a note on them and on the run's checks.
fn deliverables(bridge: &Bridge, chat: &Chat, thread: &Thread, view: &ThreadView) -> Vec<Part> {
    let Some(run) = &view.lead.run else { return Vec::new() };
    let Some(receipt) = &run.receipt else { return Vec::new() };
    let mut paths: Vec<FilePath> = receipt.deliverables.iter().map(|file| file.path.clone()).collect();
    let is_presented = |path: &FilePath| run.presented.iter().any(|shown| path.is_within(shown));
    if paths.iter().any(is_presented) {
        paths.retain(is_presented);
    }
    let (parts, mut notes) = attachments(bridge, chat, thread, view, paths);
    if !receipt.unopened.is_empty() {
        let cited = text::list(receipt.unopened.iter().map(|it| literal(it)));
        notes += &say!(
            chat,
            "\n\n⚠️ Cited, but not seen to be opened:\n\n{cited}",
            "\n\n⚠️ 以下来源被引用，但没有访问记录：\n\n{cited}"
        );
    }
    if let Some(app) = ports::served_apps(&view.lead).pop().filter(|_| view.shared.has_acted) {
        notes += &format!("\n\n{}", app_link(bridge, chat, thread, app.port));
    }
    // Small talk needs no receipt.
    if !receipt.checks.is_empty() || !receipt.deliverables.is_empty() {
        notes += &format!("\n\n{}", receipt::checked(chat, receipt));
    }
    [parts, bridge.parts(chat, notes.trim_start(), Vec::new())].concat()
}

/// The files that the platform accepts, and a note that names the others.
fn attachments(
    bridge: &Bridge,
    chat: &Chat,
    thread: &Thread,
    view: &ThreadView,
    paths: Vec<FilePath>,
) -> (Vec<Part>, String) {
    let max_bytes = bridge.platforms.get(&chat.channel).map_or(0, |platform| platform.capabilities().max_file_bytes);
    let (mut parts, mut left, outputs) = (Vec::new(), Vec::new(), format!("{}/", Area::Outputs.name()));
    for path in paths {
        let short = path.short();
        let name = short.strip_prefix(&outputs).unwrap_or(&short);
        match view.shared.files.get(&path) {
            Some(Entry::File { content, .. }) if (1..=max_bytes).contains(&content.size) && parts.len() < MAX_FILES => {
                parts.push(Part::File { name: name.replace('/', "-"), content: *content });
            }
            _ => left.push(literal(name)),
        }
    }
    if left.is_empty() {
        return (parts, String::new());
    }
    let (names, size, link) = (text::list(left.into_iter()), text::size(max_bytes), link(bridge, chat, thread));
    let note = say!(
        chat,
        "I send up to {MAX_FILES} files here, of 1 byte to {size} each. These are in Chital:\n\n{names}\n\n{link}",
        "这里最多发送 {MAX_FILES} 个文件，每个不能为空且不超过 {size}。以下文件请在 Chital 中查看：\n\n{names}\n\n{link}"
    );
    (parts, note)
}
