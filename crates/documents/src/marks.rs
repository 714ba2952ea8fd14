//! The marks for formatting that changes what text means: 10² is not 102. They are the same in every format.

use chital_protocol::text::one_line;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mark {
    /// A tracked insertion, with its author.
    Inserted(String),
    Deleted(String),
    Hidden,
    Struck,
    Raised,
    Lowered,
}

impl Mark {
    fn name(&self) -> &'static str {
        match self {
            Self::Inserted(_) => "ins",
            Self::Deleted(_) => "del",
            Self::Hidden => "hidden",
            Self::Struck => "s",
            Self::Raised => "sup",
            Self::Lowered => "sub",
        }
    }

    fn opening(&self) -> String {
        match self {
            Self::Inserted(author) | Self::Deleted(author) if !author.is_empty() => {
                format!(r#"<{} by="{}">"#, self.name(), one_line(author, 100).replace(['"', '<', '>'], "'"))
            }
            _ => format!("<{}>", self.name()),
        }
    }

    /// Puts the mark around `text`, unless that is empty.
    pub fn around(&self, text: &str) -> String {
        if text.is_empty() { String::new() } else { format!("{}{text}</{}>", self.opening(), self.name()) }
    }

    fn is_tracked(&self) -> bool {
        matches!(self, Self::Inserted(_) | Self::Deleted(_))
    }
}

/// A line of text with marks. Editors split one word into many runs, so a mark stays open from one run to the next.
#[derive(Default)]
pub struct MarkedText {
    text: String,
    open: Vec<Mark>,
}

impl MarkedText {
    /// Adds a run. Its marks are given from the outermost to the innermost.
    pub fn push(&mut self, text: &str, marks: &[Mark]) {
        if text.is_empty() {
            return;
        }
        let kept = self.open.iter().zip(marks).take_while(|(open, wanted)| open == wanted).count();
        self.close(kept);
        // A raised or struck space means nothing.
        let opened = marks.iter().skip(kept).filter(|mark| mark.is_tracked() || !text.trim().is_empty());
        for mark in opened {
            self.text += &mark.opening();
            self.open.push(mark.clone());
        }
        self.text += text;
    }

    /// The text so far, in which marks may still be open.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn finish(mut self) -> String {
        self.close(0);
        self.text
    }

    fn close(&mut self, kept: usize) {
        for mark in self.open.drain(kept..).rev() {
            self.text.extend(["</", mark.name(), ">"]);
        }
    }
}
