//! The files and the quotations that a text attributes to its sources.

use std::borrow::Cow;

use chital_agent::pattern;
use chital_projects::citation::Citation;
use chital_protocol::{Area, PROJECT_MOUNT, text};
use itertools::Itertools;

use super::{
    CONTEXT_BYTES, Phrases,
    mentions::{Mention, mentions, select},
    normalize, prose,
};

/// A shorter text in quotation marks is taken for a term or a title.
const SHORTEST_QUOTATION_WORDS: usize = 5;
const SHORTEST_QUOTATION_HAN: usize = 8;

const DOCUMENTS: Phrases = Phrases("pdf|doc|docx|xls|xlsx|ppt|pptx|csv|tsv|txt|md|eml|log");
const CITES: Phrases =
    Phrases("according to|as stated in|cited in|quoted from|source:|sources:|根据|引自|出自|来源：|来源:");
const SAYS: Phrases = Phrases(
    "says|said|states|stated|reads|notes|writes|wrote|concludes|specifies|provides|reports|shows|according to|quote|\
     写道|写着|写明|指出|提到|规定|表示|称|显示|原文|载明|约定",
);
const SOURCES: Phrases = Phrases(
    "document|contract|agreement|clause|section|report|memo|article|paper|page|source|file|policy|notes|minutes|\
     文档|文件|合同|协议|条款|报告|纪要|文章|论文|原文|来源|通知",
);
const GIVES_SOURCE: Phrases = Phrases("see|source|sources|this is from|that is from|见|参见|详见|来源|出自|引自");
/// These begin another statement within a sentence, and a link beyond them may be there for that one.
const JOINS_STATEMENTS: Phrases = Phrases(", and|;|but|while|whereas|although|unlike|；|但|而|另外|此外");
/// These mark words as proposed, looked for, absent or a name, and so not as a source's own.
const NOT_QUOTING: Phrases = Phrases(
    "could|should|would|suggest|suggested|propose|proposed|recommend|add|adding|insert|replace|change|changed|reword|\
     rewrite|searched|search for|asked|question|no|not|nothing|nowhere|never|doesn't|don't|isn't|missing|titled|\
     entitled|called|named|建议|可以|改为|改成|添加|加入|加上|替换|搜索|问题|没有|未|缺少|题为|名为",
);

/// The files that the text gives as its sources.
pub fn cited_files(text: &str) -> Vec<String> {
    let is_cited = |it: &Mention| {
        let is_upload =
            it.name.starts_with(&Area::Uploads.path().mounted()) && Phrases("in|from|see|见").is_suffix_of(&it.before);
        let is_reference =
            ["sources", "references", "参考资料", "资料来源"].contains(&it.before.trim_end_matches([':', '：']));
        DOCUMENTS.is_prefix_of(&crate::formats::extension(&it.name))
            && (is_upload
                || is_reference
                || CITES.is_suffix_of(&it.before)
                || CITES.is_suffix_of(it.lead_in())
                || SAYS.is_prefix_of(&it.after))
    };
    select(text, |mention| is_cited(mention).then_some(true)).into_iter().map(|file| file.name).collect()
}

/// The passages that the text presents as a source's own words, each with the project's files that it cites for them.
pub fn quotations(text: &str) -> Vec<(String, Vec<Citation>)> {
    let lines: Vec<&str> = prose(text).collect();
    let mut found = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let introduction = at.checked_sub(1).map_or("", |at| lines[at]);
        // A source is often given on a line of its own, below the quotation.
        let credit = lines.get(at + 1).map_or("", |next| next.trim_start_matches(['>', ' ']));
        let credit = if credit.starts_with(['—', '–']) || credit.starts_with("--") { credit } else { "" };
        let cited = |places: &[&str]| {
            let mut lists = places.iter().map(|place| Citation::all_in(place).collect::<Vec<_>>());
            lists.find(|citations| !citations.is_empty()).unwrap_or_default()
        };
        if let Some(quoted) = line.strip_prefix('>').filter(|_| !line.contains(['"', '“', '「'])) {
            let (quoted, after) = split_at_citation(quoted);
            let citations = cited(&[after, credit, if is_attributed(introduction, "") { introduction } else { "" }]);
            found
                .extend((is_attributed(introduction, "") || !citations.is_empty()).then(|| (quoted.trim(), citations)));
            continue;
        }
        let mut rest = *line;
        while let Some((before, quoted, after)) = next_quoted(rest) {
            let is_alone = !before.contains(char::is_alphanumeric) && rest.len() == line.len();
            let (before, after_it) =
                (if is_alone { introduction } else { before }, if is_blank(after) { credit } else { after });
            let linked = links_in_statement(before, quoted, after_it);
            if is_attributed(before, after_it) || !linked.is_empty() {
                let follows = if is_reference(after_it) { until_quotation(after_it) } else { "" };
                let sentence = super::sentences(&without_labels(before)).last().map(String::from).unwrap_or_default();
                found.push((quoted, cited(&[follows, &linked, &sentence])));
            }
            rest = after;
        }
    }
    found.into_iter().filter(|(quoted, _)| is_passage(quoted)).map(|(quoted, cited)| (quoted.into(), cited)).collect()
}

/// The links by which the text cites the project's files.
pub fn citations(text: &str) -> impl Iterator<Item = Citation> {
    prose(text).flat_map(Citation::all_in)
}

/// The words around a quotation, if they are one statement with it that links into the project, and else nothing. An
/// example is `Payment is due "…" under clause 4 of [a.pdf](…)`.
fn links_in_statement(before: &str, quoted: &str, after: &str) -> String {
    let (before, after) = (without_labels(before), without_labels(until_quotation(after)));
    let (before, after) = (text::tail(&before, CONTEXT_BYTES), text::head(&after, CONTEXT_BYTES));
    let ends_sentence = |text: &str| text.trim_end().ends_with(['.', '!', '?', '。', '！', '？']);
    let before = super::sentences(before).last().filter(|last| !ends_sentence(last)).unwrap_or_default();
    let before = JOINS_STATEMENTS.split_last(before).map_or(before, |(_, own)| own);
    // The next sentence belongs to the quotation only if it does no more than give the source.
    let mut following = super::sentences(after);
    let is_last = ends_sentence(quoted) && !after.trim_start().starts_with(char::is_lowercase);
    let rest = if is_last { "" } else { following.next().unwrap_or_default() };
    let source = following.next().filter(|next| GIVES_SOURCE.is_prefix_of(&normalize(next))).unwrap_or_default();
    let after = format!("{rest} {source}");
    let own_parts = JOINS_STATEMENTS.matches(&after).map(|(own, _)| own);
    let statement = format!("{before} {}", own_parts.min_by_key(|own| own.len()).unwrap_or(&after));
    // A file's name is not part of what the statement says.
    let words = normalize(&pattern!(r"\]\([^)]*\)").replace_all(&statement, "]"));
    let is_quoting = Citation::all_in(&statement).next().is_some() && !NOT_QUOTING.occur_in(&words);
    if is_quoting { statement } else { String::new() }
}

fn until_quotation(text: &str) -> &str {
    text.split(['"', '“', '「']).next().unwrap_or_default()
}

/// Splits a line of a block quotation before the link that ends it, if there is one.
fn split_at_citation(line: &str) -> (&str, &str) {
    let link = line.find(&format!("]({PROJECT_MOUNT}/")).and_then(|end| line.split_at(end).0.rfind('['));
    link.map_or((line, ""), |at| line.split_at(at))
}

/// Drops the labels of links into the project. One such as `a.pdf, p. 3` would seem to end a sentence.
fn without_labels(text: &str) -> Cow<'_, str> {
    pattern!(r"\[[^\[\]]*\]\((<?/mnt/user-data/project/)").replace_all(text, "[file]($1")
}

fn is_blank(text: &str) -> bool {
    !text.contains(char::is_alphanumeric)
}

/// Whether the text after a quotation begins as a reference does, with a bracket or a dash.
fn is_reference(after: &str) -> bool {
    after.trim_start_matches([' ', '.', ',', '。', '，', '|', '*']).starts_with(['(', '（', '[', '—', '–'])
}

fn next_quoted(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once(['"', '“', '「'])?;
    let (quoted, after) = rest.split_once(['"', '”', '」'])?;
    Some((before, quoted, after))
}

/// A character in a story says things too, so the speaker has to be a document or an address.
fn is_attributed(before: &str, after: &str) -> bool {
    let is_linked = is_reference(after)
        && Citation::all_in(super::sentences(&without_labels(after)).take(2).join(" ").as_str()).next().is_some();
    let before = without_labels(before);
    let (before, after) = (text::tail(&before, CONTEXT_BYTES), text::head(after, CONTEXT_BYTES / 4));
    let before = super::sentences(before).last().unwrap_or_default();
    let names_source = |text: &str| text.contains("://") || text.contains(PROJECT_MOUNT) || !mentions(text).is_empty();
    let words = normalize(before);
    let is_label = Phrases("from|per|摘自|引自").is_prefix_of(&words) && words.ends_with([':', '：']);
    let is_introduced = SAYS.occur_in(&words) && SOURCES.occur_in(&words)
        || (SAYS.occur_in(&words) || is_label) && names_source(before);
    let reference = after.trim_start().strip_prefix(['(', '（', '[', '—']);
    is_linked || is_introduced || reference.is_some_and(names_source)
}

fn is_passage(quoted: &str) -> bool {
    let han = quoted.chars().filter(|c| !c.is_ascii() && c.is_alphabetic()).count();
    quoted.split_whitespace().count() >= SHORTEST_QUOTATION_WORDS || han >= SHORTEST_QUOTATION_HAN
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quotations(text: &str) -> Vec<String> {
        super::quotations(text).into_iter().map(|(quoted, _)| quoted).collect()
    }

    #[test]
    fn a_quotation_has_the_files_that_are_cited_beside_it() {
        const WORDS: &str = "payment is due within thirty days";
        let [a, b] = ["a", "b"].map(|name| format!("[{name}.pdf, p. 3]({PROJECT_MOUNT}/{name}.pdf#r1-L2-3)"));
        for text in [
            format!("It is late {b}. It says \"{WORDS}\" ({a})."),
            format!("See {b}. {a} says: \"{WORDS}\". Prices differ {b}."),
            format!("“{WORDS}”。{a}"),
            format!("| Acme | \"{WORDS}\" | {a} |"),
            format!("> {WORDS}\n> — {a}"),
            format!("> {WORDS} {a}"),
            format!("{a} states:\n\n> {WORDS}"),
            format!("Under the terms, \"{WORDS}\" of the invoice date ({a})."),
            format!("\"{WORDS}\", as clause 4 puts it in {a}, but prices differ {b}."),
            format!("In {a}, the rule is \"{WORDS}\"."),
            format!("The rule is \"{WORDS}\". See {a}."),
            format!("| Acme | \"{WORDS}\" | high risk | {a} |"),
            format!("付款条件是“{WORDS}”，详见第四条 {a}。"),
        ] {
            let found = super::quotations(&text);
            let found: Vec<_> =
                found.iter().map(|(quoted, cited)| (&**quoted, cited.iter().map(|it| &*it.path).join(" "))).collect();
            assert_eq!(found, [(WORDS, "a.pdf".into())], "{text}");
        }
        for text in [
            format!("You could add \"{WORDS}\" to {a}."),
            format!("I found no \"{WORDS}\" in {a}."),
            format!("Her motto is \"{WORDS}\", and prices differ {b}."),
            format!("Prices differ {b}. Her motto is \"{WORDS}\". Costs rose {a}."),
            format!("Her motto is \"{WORDS}.\" Costs rose {a}."),
            format!("建议在 {a} 中加上“{WORDS}”。"),
        ] {
            assert_eq!(quotations(&text), [""; 0], "{text}");
        }
    }

    #[test]
    fn only_words_that_are_attributed_to_a_source_are_quotations() {
        const WORDS: &str = "payment is due within thirty days";
        for text in [
            format!("The contract says \"{WORDS}\"."),
            format!("According to terms.pdf, “{WORDS}”."),
            format!("\"{WORDS}\" (terms.pdf, page 2)"),
            format!("From `terms.md`:\n\n> {WORDS}"),
            format!("Clause 4 reads:\n\n> {WORDS}"),
        ] {
            assert_eq!(quotations(&text), [WORDS], "{text}");
        }
        assert_eq!(quotations("合同第四条规定：“货款应于三十日内付清”。"), ["货款应于三十日内付清"]);
        for text in [
            format!("\"{WORDS},\" she said."),
            format!("You could add \"{WORDS}\" to the contract."),
            "The contract says \"net 30\".".into(),
            format!("> {WORDS}"),
        ] {
            assert_eq!(quotations(&text), [""; 0], "{text}");
        }
    }

    #[test]
    fn a_file_is_cited_when_it_is_given_as_a_source() {
        let text =
            "According to a.pdf, sales rose. b.csv shows more (source: c.xlsx). 根据年报.pdf，利润下降。Try d.md.";
        assert_eq!(cited_files(text), ["a.pdf", "b.csv", "c.xlsx", "年报.pdf"]);
        assert_eq!(cited_files("It is 25 days [1].\n\n**Sources**\n[1] handbook.pdf, p. 12"), ["handbook.pdf"]);
    }
}
