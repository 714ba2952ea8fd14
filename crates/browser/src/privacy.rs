//! Keeps what the user typed, and the values of their cookies, out of the text that the model is shown.

use std::collections::VecDeque;

use aho_corasick::{AhoCorasick, MatchKind};
use itertools::Itertools;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

/// Masking anything shorter would garble pages. A field that the user edited is hidden whatever its length.
const SHORTEST_TYPED_BYTES: usize = 4;
/// A shorter cookie is a setting, and no credential.
const SHORTEST_CREDENTIAL_BYTES: usize = 12;
const LONGEST_BYTES: usize = 20_000;
const MAX_REMEMBERED: usize = 2000;

#[derive(Default)]
pub struct Privacy {
    /// Each field's id, and what it held.
    typed: VecDeque<(String, String)>,
    credentials: VecDeque<String>,
}

impl Privacy {
    /// Notes what a field holds after an edit. What it held before is kept too, unless this edit only continues it.
    pub fn add_typed(&mut self, field: &str, value: &str) {
        let value = value.trim();
        let last = self.typed.iter().rposition(|(known, _)| known == field);
        let is_continued = |index: &usize| {
            let before = &self.typed[*index].1;
            value.starts_with(before)
                || before.starts_with(value) && before.chars().count() == value.chars().count() + 1
        };
        if let Some(index) = last.filter(is_continued) {
            self.typed.remove(index);
        }
        if self.typed.len() == MAX_REMEMBERED {
            self.typed.pop_front();
        }
        self.typed.extend((value.len() <= LONGEST_BYTES).then(|| (field.into(), value.into())));
    }

    pub fn has_typed(&self) -> bool {
        !self.typed.is_empty()
    }

    /// What the user typed and a page shows, such as the name of their account. A password is never among that.
    pub fn typed_in(&self, page: &str) -> Vec<String> {
        let (page, values) = (page.to_ascii_lowercase(), self.typed.iter().map(|(_, value)| value));
        let is_shown =
            |value: &&String| value.len() >= SHORTEST_TYPED_BYTES && page.contains(&value.to_ascii_lowercase());
        values.filter(is_shown).unique().cloned().collect()
    }

    pub fn add_credential(&mut self, value: &str) {
        let is_new = !self.credentials.iter().any(|known| known == value);
        if is_new && (SHORTEST_CREDENTIAL_BYTES..=LONGEST_BYTES).contains(&value.len()) {
            if self.credentials.len() == MAX_REMEMBERED {
                self.credentials.pop_front();
            }
            self.credentials.push_back(value.into());
        }
    }

    /// Returns a function that masks a text.
    pub fn masker(&self) -> impl Fn(&str) -> String + Send + Sync + use<> {
        let typed = self.typed.iter().map(|(_, value)| value).filter(|value| value.len() >= SHORTEST_TYPED_BYTES);
        let typed = typed.map(|value| (value, "[typed by the user]"));
        let all = typed.chain(self.credentials.iter().map(|value| (value, "[cookie]")));
        let all = all.flat_map(|(value, mask)| spellings(value).map(|spelling| (spelling, mask))).unique();
        let (values, masks): (Vec<_>, Vec<_>) = all.unzip();
        let finder =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).ascii_case_insensitive(true).build(values);
        move |text| match &finder {
            Ok(finder) => finder.replace_all(text, &masks),
            Err(_) => "[hidden, since it may hold what the user typed]".into(),
        }
    }
}

/// The value as text shows it, and as URLs, Markdown and a snapshot do.
fn spellings(value: &str) -> [String; 8] {
    const IN_COMPONENT: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'_')
        .remove(b'.')
        .remove(b'!')
        .remove(b'~')
        .remove(b'*')
        .remove(b'\'')
        .remove(b'(')
        .remove(b')');
    const IN_PATH: &AsciiSet = &CONTROLS.add(b' ');
    [
        value.into(),
        url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
        utf8_percent_encode(value, IN_COMPONENT).to_string(),
        utf8_percent_encode(value, IN_PATH).to_string(),
        percent_encoding::percent_decode_str(value).decode_utf8_lossy().into(),
        value.split_whitespace().join(" "),
        if value.chars().filter(char::is_ascii_digit).count() > 6 {
            value.replace([' ', '-'], "")
        } else {
            value.into()
        },
        value.chars().map(|it| if "\\*_`[]<>|~".contains(it) { format!("\\{it}") } else { it.into() }).collect(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_typed_is_masked_as_it_was_last_and_not_as_it_grew() {
        let mut privacy = Privacy::default();
        for value in ["a", "ad", "ada@", "ada@x", "ada@", "ada@例子.cn"] {
            privacy.add_typed("name", value);
        }
        ["wrong one", "r", "right_one"].iter().for_each(|value| privacy.add_typed("password", value));
        privacy.add_typed("pin", "12");
        let mask = privacy.masker();
        for text in ["ADA@例子.cn", "ada%40%E4%BE%8B%E5%AD%90.cn", "wrong+one", "wrong%20one", r"right\_one"] {
            assert_eq!(mask(text), "[typed by the user]");
        }
        assert_eq!(mask("ada@x, 12"), "ada@x, 12");
    }

    #[test]
    fn a_cookie_is_masked_unless_it_is_only_a_setting() {
        let mut privacy = Privacy::default();
        ["zh-CN", "s%3A0123456789abcdef"].iter().for_each(|value| privacy.add_credential(value));
        assert_eq!(privacy.masker()("zh-CN; s:0123456789abcdef"), "zh-CN; [cookie]");
    }
}
