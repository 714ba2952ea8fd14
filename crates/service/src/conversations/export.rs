//! A thread's conversation as one Markdown document.

use chital_protocol::{DEFAULT_PROJECT, Event, Outcome, Record, text};
use chital_runner::{Result, timezone::zone_named};
use chital_store::{
    Summary, Thread,
    conversations::{Speaker, said},
};
use chrono::{DateTime, Utc};
use jiff::{Timestamp, tz::TimeZone};
use pulldown_cmark::{CodeBlockKind, Event as Markup, Parser, Tag, TagEnd};

use crate::{Service, personal};

const PAGE: u32 = 500;
const CALL_CHARS: usize = 120;
const NAME_CHARS: usize = 60;
/// A message that still has HTML after this many passes is escaped throughout, its code included.
const CAREFUL_PASSES: u32 = 5;

pub struct Exported {
    /// Made from the title, and valid on any system.
    pub file_name: String,
    pub text: String,
}

impl Service {
    /// The messages and the lead's replies, with its calls and the names of the files. What was rewound is left out.
    pub async fn export_markdown(&self, thread: &Thread) -> Result<Exported> {
        let summary = thread.summary().await?;
        let zone = personal::timezone(&self.runner(), thread.owner()).await?;
        let mut document = Document::new(&summary, zone.as_deref().and_then(zone_named).unwrap_or(TimeZone::system()));
        let last = thread.last_seq().await?;
        for range in thread.lineage().await?.ranges().iter().rev() {
            let mut first = *range.start();
            while let page = thread.conversation(first..=last.min(*range.end()), PAGE).await?
                && let Some(newest) = page.last()
            {
                first = newest.seq + 1;
                page.iter().for_each(|record| document.add(record));
            }
        }
        Ok(Exported { file_name: file_name(&summary), text: document.text })
    }
}

struct Document {
    text: String,
    zone: TimeZone,
    /// The document's own words follow the language of the title.
    is_chinese: bool,
    speaker: Option<Speaker>,
    ends_with_call: bool,
}

impl Document {
    fn new(summary: &Summary, zone: TimeZone) -> Self {
        let Summary { id, title, project, .. } = summary;
        let text = format!("# {}\n", literal(if title.is_empty() { id } else { title }));
        let is_chinese = title.contains(|c| ('\u{4e00}'..='\u{9fff}').contains(&c));
        let mut document = Self { text, zone, is_chinese, speaker: None, ends_with_call: false };
        let mut about = format!("{} {}", document.word("Thread", "会话"), code(id));
        if let Some(project) = project.as_ref().filter(|project| project.name != DEFAULT_PROJECT) {
            about += &format!(" · {} {}", document.word("Project", "项目"), code(&project.name));
        }
        document.paragraph(&about);
        document
    }

    fn add(&mut self, Record { at, event, .. }: &Record) {
        if let Some((speaker, words)) = said(event) {
            self.heading(speaker, *at);
            self.paragraph(&contained(&words));
        }
        match event {
            Event::UserMessage { uploads, .. } => {
                self.files(self.word("Attached: ", "附件："), uploads.iter().map(ToString::to_string));
            }
            Event::Receipt { receipt } => {
                let paths = receipt.deliverables.iter().map(|file| file.path.to_string());
                self.files(self.word("Delivered: ", "交付："), paths);
            }
            Event::ModelReplied { reply, .. } => {
                for call in &reply.calls {
                    self.heading(Speaker::Assistant, *at);
                    let gap = if self.ends_with_call { "" } else { "\n" };
                    let about = format!("{} {}", call.name, text::gist(&call.arguments, CALL_CHARS));
                    self.text += &format!("{gap}> - {}\n", code(&about));
                    self.ends_with_call = true;
                }
            }
            Event::RunStopped { outcome } => {
                let (label, reason) = match outcome {
                    Outcome::Failed { reason, .. } => (self.word("The run failed.", "运行失败。"), &**reason),
                    Outcome::Blocked { reason } => (self.word("The run is blocked.", "运行受阻。"), &**reason),
                    Outcome::OverBudget { .. } => (self.word("The run reached its limit.", "运行已达到上限。"), ""),
                    Outcome::Interrupted | Outcome::Cancelled => {
                        (self.word("The run was stopped.", "运行已停止。"), "")
                    }
                    _ => return,
                };
                self.paragraph(format!("*{label}* {}", literal(&text::one_line(reason, 1000))).trim_end());
            }
            _ => {}
        }
    }

    /// Every message gets a heading, and the replies that follow it share one.
    fn heading(&mut self, speaker: Speaker, at: DateTime<Utc>) {
        let name = match (self.speaker.replace(speaker), speaker) {
            (Some(Speaker::Assistant), Speaker::Assistant) => return,
            (_, Speaker::Assistant) => "Chital",
            (_, Speaker::User) => self.word("User", "用户"),
        };
        let time = Timestamp::from_second(at.timestamp()).unwrap_or_default().to_zoned_datetime(self.zone.clone());
        self.paragraph(&format!("## {name} · {}", time.strftime("%Y-%m-%d %H:%M %:z")));
    }

    fn files(&mut self, label: &str, paths: impl Iterator<Item = String>) {
        let paths: Vec<String> = paths.map(|path| code(&path)).collect();
        if !paths.is_empty() {
            self.paragraph(&format!("{label}{}", paths.join(", ")));
        }
    }

    fn paragraph(&mut self, text: &str) {
        self.text += &format!("\n{text}\n");
        self.ends_with_call = false;
    }

    fn word(&self, english: &'static str, chinese: &'static str) -> &'static str {
        if self.is_chinese { chinese } else { english }
    }
}

/// Markdown that runs no HTML in a viewer, loads no picture, and leaves no code block open. All else stays as it is.
fn contained(markdown: &str) -> String {
    let mut text = markdown.to_owned();
    // What stood inside a block of HTML is read as Markdown once the block is escaped, and may be more of the same.
    for pass in 1.. {
        let Some(escaped) = without_html_and_pictures(&text) else { break };
        text = if pass < CAREFUL_PASSES { escaped } else { text.replace('<', "&lt;").replace("![", "&#33;[") };
    }
    let followed = format!("{text}\n\n# next");
    let mut fence = "";
    for (markup, range) in Parser::new(&followed).into_offset_iter() {
        match markup {
            Markup::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                let block = followed.get(range).unwrap_or_default().trim_start();
                let mark = block.chars().next();
                fence = block.split(|c| Some(c) != mark).next().unwrap_or_default();
            }
            Markup::End(TagEnd::Heading(_)) if range.start > text.len() => return text,
            _ => {}
        }
    }
    format!("{text}\n{fence}")
}

/// Returns None if the text has neither.
fn without_html_and_pictures(text: &str) -> Option<String> {
    let mut places = std::collections::BTreeSet::new();
    for (markup, range) in Parser::new(text).into_offset_iter() {
        match markup {
            Markup::Html(_) | Markup::InlineHtml(_) => {
                places.extend(range.filter(|at| text.as_bytes().get(*at) == Some(&b'<')));
            }
            Markup::Start(Tag::Image { .. }) => _ = places.insert(range.start),
            _ => {}
        }
    }
    let mut escaped = String::new();
    for (at, character) in text.char_indices() {
        match character {
            '<' if places.contains(&at) => escaped += "&lt;",
            '!' if places.contains(&at) => escaped += "&#33;",
            _ => escaped.push(character),
        }
    }
    (escaped != text).then_some(escaped)
}

/// One line of plain text, with the characters that Markdown would act on escaped.
fn literal(text: &str) -> String {
    text.chars().flat_map(|c| r"\`*_[]<>&~#".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// A code span, whatever backticks the text has.
fn code(text: &str) -> String {
    let text = text::one_line(text, 500);
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (marks, gap) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{marks}{gap}{text}{gap}{marks}")
}

fn file_name(Summary { id, title, .. }: &Summary) -> String {
    let words: Vec<&str> = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name: String = words.join("-").chars().take(NAME_CHARS).collect();
    format!("{}.md", if name.is_empty() { id } else { name.trim_end_matches('-') })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_cannot_reach_beyond_itself() {
        assert_eq!(contained("````py\nprint(1)\n```"), "````py\nprint(1)\n```\n````");
        assert_eq!(contained("<script>go()</script> `<b>` a < b"), "&lt;script>go()&lt;/script> `&lt;b>` a &lt; b");
        assert_eq!(contained("Use `<b>`, not <b>. ![x](http://a/b)"), "Use `<b>`, not &lt;b>. &#33;[x](http://a/b)");
        assert_eq!(contained("<div>\n![x](y)\n~~~\nopen"), "&lt;div>\n&#33;[x](y)\n~~~\nopen\n~~~");
        let fine = "| a | b |\n|---|---|\n\n```html\n<b>\n```\n\n- <https://example.com>\n  ```\n  ends with its list";
        assert_eq!(contained(fine), fine);
    }

    #[test]
    fn names_stay_text() {
        assert_eq!(code("echo `date`"), "`` echo `date` ``");
        assert_eq!(literal("<b> *x* 报告"), r"\<b\> \*x\* 报告");
    }
}
