//! Cutting a long text into pages.

use chital_protocol::text;

/// One page of a text. Offsets count characters.
pub struct Excerpt<'a> {
    pub text: &'a str,
    start: usize,
    total: usize,
}

impl<'a> Excerpt<'a> {
    pub fn of(whole: &'a str, start: usize, max_bytes: usize) -> Result<Self, String> {
        let total = whole.chars().count();
        if start >= total.max(1) {
            return Err(format!("start {start} is past the end: it has {}", text::count(total, "character")));
        }
        let rest = whole.split_at(whole.char_indices().nth(start).map_or(0, |(at, _)| at)).1;
        Ok(Self { text: first_page(rest, max_bytes), start, total })
    }

    /// A line that says where the page lies in the whole, and how to go on. It is empty if the page is the whole.
    pub fn note(&self, tool: Option<&str>) -> String {
        let (Self { start, total, .. }, tool) = (self, tool.map(|name| format!("{name} and ")).unwrap_or_default());
        match start + self.text.chars().count() {
            end if end < *total => {
                format!("\n[Characters {start} to {end} of {total}. Continue with {tool}start={end}.]")
            }
            _ if *start > 0 => format!("\n[Characters {start} to {total}, the end.]"),
            _ => String::new(),
        }
    }
}

/// Returns the start of `text`, up to `max_bytes` but at least one character. The page ends after a paragraph, a line
/// or a word, if one ends in its second half.
pub fn first_page(text: &str, max_bytes: usize) -> &str {
    let capacity = text.floor_char_boundary(max_bytes).max(text.ceil_char_boundary(1));
    if capacity == text.len() {
        return text;
    }
    let window = text.split_at(capacity).0;
    let after = |mark: &str| window.rfind(mark).map(|at| at + mark.len()).filter(|end| *end > capacity / 2);
    text.split_at(["\n\n", "\n", "。", " "].into_iter().find_map(after).unwrap_or(capacity)).0
}
