//! Says how a page's lines have changed.

use std::time::{Duration, Instant};

use chital_protocol::text;
use similar::{Algorithm, DiffTag};

const DIFF_TIME: Duration = Duration::from_millis(200);
/// What has gone matters less than what is new, so it is cut short.
const MAX_REMOVED_LINES: usize = 8;
const MAX_REMOVED_CHARACTERS: usize = 80;

/// The lines that are new, marked `+`, and those that are gone, marked `-`. None if most of the page is new.
pub fn between(old: &[String], new: &[String]) -> Option<Vec<String>> {
    let operations =
        similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + DIFF_TIME));
    let (mut changes, mut removed, mut kept) = (Vec::new(), 0, 0);
    for (tag, old_range, new_range) in operations.iter().map(|operation| operation.as_tag_tuple()) {
        let (gone, added) = (&old[old_range], &new[new_range]);
        if tag == DiffTag::Equal {
            kept += added.len();
            continue;
        }
        // The new line says all about a control that is still there.
        let is_replaced =
            |line: &str| first_control(line).is_some_and(|it| added.iter().any(|new| first_control(new) == Some(it)));
        for line in gone.iter().filter(|line| !is_replaced(line)) {
            removed += 1;
            changes.extend(
                (removed <= MAX_REMOVED_LINES).then(|| format!("- {}", text::one_line(line, MAX_REMOVED_CHARACTERS))),
            );
        }
        changes.extend(added.iter().map(|line| format!("+ {line}")));
    }
    let more = removed.saturating_sub(MAX_REMOVED_LINES);
    changes.extend((more > 0).then(|| format!("- ({} more)", text::count(more, "line"))));
    (2 * kept >= new.len() || 2 * kept >= old.len() && kept > 0).then_some(changes)
}

/// The reference in the first `[role 12…` of a line.
fn first_control(line: &str) -> Option<u32> {
    line.split('[').skip(1).find_map(|control| control.split([' ', ':', ']']).nth(1)?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(old: &str, new: &str) -> Option<String> {
        let [old, new] = [old, new].map(|text| text.split('|').map(String::from).collect::<Vec<_>>());
        between(&old, &new).map(|lines| lines.join("|"))
    }

    #[test]
    fn only_what_changed_is_listed() {
        assert_eq!(changes("a|b|c", "a|b|c").as_deref(), Some(""));
        assert_eq!(changes("a|Total: 1|c", "a|Total: 2|c").as_deref(), Some("- Total: 1|+ Total: 2"));
        assert_eq!(
            changes("a|[checkbox 3: x]|c", "a|[checkbox 3: x (checked)]|c").as_deref(),
            Some("+ [checkbox 3: x (checked)]")
        );
        assert_eq!(changes("a", "a|b|c|d").as_deref(), Some("+ b|+ c|+ d"));
        assert_eq!(changes("a|b|c|d", "a|x|y|z"), None);
    }

    #[test]
    fn many_lines_that_are_gone_are_counted() {
        let changes = changes(&format!("a|{}b", "row|".repeat(100)), "a|b").unwrap_or_default();
        assert_eq!(changes, "- row|".repeat(8) + "- (92 lines more)");
    }
}
