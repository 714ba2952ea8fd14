//! Merging two changes to one text file, by lines.

/// Larger files are not merged, since comparing them can take quadratic time.
pub const MAX_BYTES: u64 = 1_000_000;

/// Returns None if the changes touch the same lines, or if a version is not text in an encoding that extends ASCII.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let versions = [base, ours, theirs];
    let is_text = versions.iter().all(|bytes| !bytes.contains(&0) && !bytes.starts_with(b"%PDF"));
    // A file that one side has saved in another encoding would become a mixture of both.
    let are_alike = [ours, theirs].iter().all(|it| str::from_utf8(it).is_ok() == str::from_utf8(base).is_ok());
    if !is_text || !are_alike {
        return None;
    }
    diffy::merge_bytes(base, ours, theirs).ok().or_else(|| both_appended(base, ours, theirs))
}

/// Two threads often add lines to the end of one log or table. Neither then contradicts the other.
fn both_appended(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let added = ours.strip_prefix(base).filter(|_| base.ends_with(b"\n"))?;
    (theirs.starts_with(base) && theirs.ends_with(b"\n")).then(|| [theirs, added].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(base: &str, ours: &str, theirs: &str) -> Option<String> {
        merge(base.as_bytes(), ours.as_bytes(), theirs.as_bytes()).map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn changes_to_different_lines_and_additions_at_the_end_are_both_kept() {
        assert_eq!(merged("一\r\n二\r\n三\r\n", "1\r\n二\r\n三\r\n", "一\r\n二\r\n3\r\n").unwrap(), "1\r\n二\r\n3\r\n");
        assert_eq!(merged("log\n", "log\nours\n", "log\ntheirs\n").unwrap(), "log\ntheirs\nours\n");
    }

    #[test]
    fn changes_to_one_line_and_to_files_that_are_not_text_conflict() {
        assert_eq!(merged("price 1\n", "price 2\n", "price 3\n"), None);
        assert_eq!(merged("", "{}\n", "[]\n"), None);
        assert_eq!(merged("a\0\nb\nc\n", "A\0\nb\nc\n", "a\0\nb\nC\n"), None);
    }
}
