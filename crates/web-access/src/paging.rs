//! Cutting a long text into pages.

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
