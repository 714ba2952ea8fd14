//! The commands that the bridge answers itself.

use chital_chat_platforms::markup::literal;
use chital_protocol::{Answer, EffortSetting, Status, text};
use chital_service::{
    Caller, Command, Result, RunRequest, Stopped, ThreadDetails, blocking,
    chats::{Chat, senders},
    effort::Efforts,
    slash::{self, Slash},
    store::{Thread, projects::Project, runs::Run},
};
use futures::future::OptionFuture;

use crate::{
    inbox::{Handler, InboxMessage},
    message_queue::Queued,
    report,
    requests::Response,
};

/// The commands that `/help` lists.
const LISTED: [Slash; 9] = [
    Slash::New,
    Slash::Status,
    Slash::Stop,
    Slash::Model,
    Slash::Effort,
    Slash::Project,
    Slash::Memory,
    Slash::Search,
    Slash::Disconnect,
];
/// The bot names these at the moment when they are needed.
const UNLISTED: [Slash; 6] = [Slash::Help, Slash::Connect, Slash::Approve, Slash::Deny, Slash::Answer, Slash::Resume];
const LISTED_FACTS: usize = 50;
const LISTED_HITS: usize = 5;

/// The command that `text` gives, and what follows it. A skill's name is not a command.
pub fn parse(text: &str) -> Option<(Slash, &str)> {
    slash::parse(text, &[&LISTED[..], &UNLISTED].concat())
}

pub fn help(chat: &Chat) -> String {
    let line = |command: Slash| {
        let usage = format!("/{} {}", command.name(), command.argument());
        let (usage, (english, chinese)) = (usage.trim(), command.description());
        say!(chat, "- `{usage}`: {english}\n", "- `{usage}`：{chinese}\n")
    };
    let list = LISTED.map(line).concat();
    say!(
        chat,
        "Send me a task, with any files that it needs. I report here when it is done.\n\n\
         {list}- `/SKILL TASK`: Do a task with a skill",
        "把任务和所需的文件发给我，完成后我会在这里汇报。\n\n\
         {list}- `/状态`：同 `/status`\n- `/研究 主题`：进行深度研究\n- `/技能名 任务`：使用指定技能"
    )
}

impl Handler<'_> {
    /// Carries out a command, and returns the bot's reply.
    pub async fn command(
        &mut self,
        command: Slash,
        rest: &str,
        entries: &mut [Queued<InboxMessage>],
    ) -> Result<String> {
        let chat = self.chat.clone();
        let (id, more) = rest.split_once(char::is_whitespace).map_or((rest, ""), |(id, more)| (id, more.trim()));
        Ok(match command {
            Slash::New => {
                let earlier = self.thread(&self.conversation.thread).await?;
                let project = OptionFuture::from(earlier.as_ref().map(Thread::project)).await.transpose()?.flatten();
                self.new_thread(project.filter(|project| !project.is_default()).as_ref()).await?;
                if !rest.is_empty() || entries.iter().any(|entry| entry.body.has_files()) {
                    return self.task(rest, entries).await;
                }
                say!(chat, "A new thread begins with your next message.", "下一条消息将开始新会话。")
            }
            Slash::Status => self.status().await?,
            Slash::Stop => self.stop().await?,
            Slash::Model => self.models(rest).await?,
            Slash::Effort => self.effort(rest).await?,
            Slash::Project => self.project(rest).await?,
            Slash::Memory => self.memory().await?,
            Slash::Search => self.search(rest).await?,
            Slash::Connect => {
                say!(chat, "Connected. Send me a task, or /help.", "已连接。请发送任务，或发送 /help 查看帮助。")
            }
            Slash::Disconnect => {
                match senders::unbind(&self.bridge.store, chat.channel, &self.conversation.sender).await? {
                    true => say!(chat, "Disconnected.", "已解除连接。"),
                    false => say!(
                        chat,
                        "An admin has admitted you, and only they can undo that.",
                        "你由管理员添加，需由管理员移除。"
                    ),
                }
            }
            Slash::Approve => self.respond(id, Response::Approval(Answer::Once)).await?,
            Slash::Deny => self.respond(id, Response::Approval(Answer::Denied { reason: more.into() })).await?,
            Slash::Answer => self.respond(id, Response::Text(more.into())).await?,
            Slash::Resume => self.respond(id, Response::Continue).await?,
            _ => format!("{}\n\n{}", help(&chat), self.skills().await),
        })
    }

    /// The thread is made at once only if it is to be in a named project.
    async fn new_thread(&mut self, project: Option<&Project>) -> Result<()> {
        self.conversation.thread.clone_from(&self.id);
        if let Some((project, id)) = project.zip(self.id.parse().ok()) {
            self.bridge.store.find_or_create(&self.owner, &id).await?.move_to(Some(project)).await?;
        }
        Ok(())
    }

    async fn project(&mut self, wanted: &str) -> Result<String> {
        let chat = self.chat.clone();
        if chat.address.is_group {
            return Ok(say!(chat, "Projects are private. Write to me directly.", "项目是私有的，请直接私聊我。"));
        }
        let projects = self.bridge.store.projects(&self.owner).await?;
        // Anyone can share a project of any name, so one of another's is only ever picked together with its owner.
        let name_of = |it: &Project| match it.owner == self.owner {
            true => it.name.clone(),
            false => format!("{}/{}", it.owner.as_str(), it.name),
        };
        let names: Vec<String> = projects.iter().map(name_of).collect();
        let exact = names.iter().position(|name| name == wanted);
        if let Some(at) = exact.or_else(|| names.iter().position(|name| name.to_lowercase() == wanted.to_lowercase())) {
            self.new_thread(projects.get(at).filter(|project| !project.is_default())).await?;
            let name = literal(&names[at]);
            return Ok(say!(
                chat,
                "Your next message begins a thread in {name}.",
                "下一条消息将在项目 {name} 中开始新会话。"
            ));
        }
        let current = match self.thread(&self.conversation.thread).await? {
            Some(thread) => thread.project().await?.map(|project| project.id),
            None => projects.first().map(|default| default.id.clone()),
        };
        let line = |(it, name): (&Project, &String)| {
            format!("- {}{}\n", literal(name), if current.as_ref() == Some(&it.id) { " ✓" } else { "" })
        };
        let list: String = projects.iter().zip(&names).map(line).collect();
        Ok(say!(chat, "`/project NAME` picks one of these:\n\n{list}", "发送 `/项目 名称` 选择：\n\n{list}"))
    }

    async fn skills(&self) -> String {
        let library = self.bridge.service.runner().library(&self.owner);
        let names = blocking(move || library.load().usable().map(|it| format!("`/{}`", it.name)).collect::<Vec<_>>());
        let names = names.await.join(" ");
        say!(self.chat, "Skills: {names}", "技能：{names}")
    }

    async fn status(&self) -> Result<String> {
        let chat = &self.chat;
        let Some(thread) = self.thread(&self.conversation.thread).await? else {
            return Ok(say!(chat, "This thread has had no task yet.", "当前会话还没有任务。"));
        };
        let ThreadDetails { summary, runs: open, .. } = self.bridge.service.details(&thread).await?;
        let state = match summary.status {
            Status::Running => say!(chat, "Working", "进行中"),
            Status::Waiting => say!(chat, "Waiting for you", "等待你的回复"),
            Status::Sleeping => say!(chat, "Waiting for a time or an event", "等待时间或事件"),
            _ if !open.is_empty() => say!(chat, "Waiting for its turn", "排队中"),
            Status::Done => say!(chat, "Done", "已完成"),
            Status::Paused => say!(chat, "Paused", "已暂停"),
            Status::Failed => say!(chat, "Failed", "失败"),
            Status::Blocked => say!(chat, "Blocked", "受阻"),
            Status::Idle => say!(chat, "Idle", "空闲"),
            Status::Crashed | Status::Interrupted | Status::Cancelled => say!(chat, "Stopped", "已停止"),
        };
        let (steps, queued) = (summary.steps, open.iter().filter(|run| !run.has_begun).count());
        let counts = say!(chat, "Steps: {steps} · Queued: {queued}", "步数：{steps} · 排队：{queued}");
        let lines =
            [format!("**{state}** · {counts}"), literal(&summary.title), report::link(self.bridge, chat, &thread)];
        Ok(lines.join("\n\n"))
    }

    async fn stop(&self) -> Result<String> {
        let nothing = say!(self.chat, "Nothing is running.", "没有正在进行的任务。");
        let mut has_stopped = match self.thread(&self.conversation.thread).await? {
            Some(thread) => self.cancel(&thread).await?,
            None => false,
        };
        // If this thread has no work, the user means a task from before /new, or a schedule's.
        if !has_stopped {
            let all = self.bridge.store.threads_with_open_runs().await?;
            let sleeping = self.bridge.store.sleeping_threads(&self.owner).await?;
            for thread in all.iter().filter(|thread| *thread.owner() == self.owner).chain(&sleeping) {
                let chat = |run: &Run| RunRequest::of(run).ok()?.report_to.map(|chat| chat.id());
                let run = thread.open_runs(1).await?.pop().or(thread.last_started_run().await?);
                if run.as_ref().and_then(chat) == Some(self.chat.id()) {
                    has_stopped |= self.cancel(thread).await?;
                }
            }
        }
        Ok(if has_stopped { say!(self.chat, "Stopped.", "已停止。") } else { nothing })
    }

    /// Returns whether there was anything to cancel.
    async fn cancel(&self, thread: &Thread) -> Result<bool> {
        let reply = self.bridge.service.execute(thread, &Caller::default(), Command::Cancel).await?;
        Ok(reply.stopped != Stopped::NothingToStop)
    }

    async fn models(&mut self, wanted: &str) -> Result<String> {
        let configs = self.bridge.service.runner().model_configs().await.into_iter();
        let names: Vec<_> = configs.map(|config| config.name().to_owned()).collect();
        if let Some(name) = names.iter().find(|name| name.eq_ignore_ascii_case(wanted)) {
            self.conversation.model = Some(name.clone());
            let name = literal(name);
            return Ok(say!(self.chat, "From your next message on, I use {name}.", "从下一条消息起使用 {name}。"));
        }
        let used = self.choice().and_then(|choice| choice.model).or(names.first().cloned());
        let line =
            |name: &String| format!("- {}{}\n", literal(name), if used.as_ref() == Some(name) { " ✓" } else { "" });
        let list: String = names.iter().map(line).collect();
        Ok(match names.is_empty() {
            true => say!(self.chat, "No model is set up.", "尚未配置模型。"),
            false => {
                say!(self.chat, "`/model NAME` picks one of these:\n\n{list}", "发送 `/model 名称` 选择：\n\n{list}")
            }
        })
    }

    async fn effort(&mut self, wanted: &str) -> Result<String> {
        let (service, wanted) = (&self.bridge.service, wanted.parse::<EffortSetting>().ok());
        let kept = match self.thread(&self.conversation.thread).await? {
            Some(thread) => service.details(&thread).await?.choice,
            None => Default::default(),
        };
        let request = RunRequest { choice: self.choice(), effort: self.conversation.effort, ..RunRequest::default() };
        let runner = service.runner_for(&self.owner).await?;
        let Efforts { current, offered } = Efforts::of(&runner, &request.choice_after(kept)).await?;
        if offered.is_empty() {
            return Ok(say!(self.chat, "This model has no levels of effort.", "当前模型不支持调整推理强度。"));
        }
        if let Some(level) = wanted {
            self.conversation.effort = wanted;
            return Ok(say!(
                self.chat,
                "From your next message on, the effort is {level}.",
                "从下一条消息起，推理强度为 {level}。"
            ));
        }
        let line = |level: &EffortSetting| format!("- {level}{}\n", if *level == current { " ✓" } else { "" });
        let list: String = offered.iter().map(line).collect();
        Ok(say!(self.chat, "`/effort LEVEL` picks one of these:\n\n{list}", "发送 `/effort 强度` 选择：\n\n{list}"))
    }

    async fn search(&self, words: &str) -> Result<String> {
        let chat = &self.chat;
        if chat.address.is_group {
            return Ok(say!(
                chat,
                "Your threads are private. Ask me in a private chat.",
                "会话属于私人内容，请私聊搜索。"
            ));
        }
        if words.is_empty() {
            return Ok(say!(chat, "Send `/search` with the words to look for.", "请在 `/search` 后写上要查找的词。"));
        }
        let found = self.bridge.service.search_messages(&self.owner, words, None, LISTED_HITS).await?;
        let mut parts = Vec::new();
        for hit in &found.hits {
            let Some(thread) = self.thread(&hit.thread).await? else { continue };
            let (title, snippet) = (literal(&hit.title), literal(&hit.snippet));
            let link = report::link(self.bridge, chat, &thread);
            parts.push(format!("**{title}**\n\n{snippet}\n\n`@thread:{}` {link}", hit.thread));
        }
        parts.push(match (found.is_complete, parts.is_empty()) {
            (false, _) => say!(
                chat,
                "I am still reading older threads. Ask again for more.",
                "仍在读取较早的会话，请稍后再搜索一次。"
            ),
            (true, true) => say!(chat, "No message has these words.", "没有包含这些词的消息。"),
            (true, false) => say!(
                chat,
                "To build on a thread, copy its mention into your message.",
                "要参考某个会话，请把它的引用复制到消息中。"
            ),
        });
        Ok(parts.join("\n\n"))
    }

    async fn memory(&self) -> Result<String> {
        let chat = &self.chat;
        if chat.address.is_group {
            return Ok(say!(chat, "Memory is private. Ask me in a private chat.", "记忆属于私人内容，请私聊查看。"));
        }
        let mut facts = self.bridge.store.memories(&self.owner).facts(false).await?;
        facts.sort_by_key(|fact| std::cmp::Reverse(fact.time));
        let line = |fact: &chital_protocol::Fact| format!("- {}\n", literal(&text::one_line(&fact.text, 200)));
        let (all, list) = (facts.len(), facts.iter().take(LISTED_FACTS).map(line).collect::<String>());
        Ok(match all {
            0 => say!(chat, "I remember nothing of you yet.", "我还没有记住关于你的内容。"),
            1..=LISTED_FACTS => list,
            _ => say!(chat, "The newest of {all} facts:\n\n{list}", "共 {all} 条，最新的如下：\n\n{list}"),
        })
    }
}
