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
/// Between a quotation and a link, these say that the words are the linked file's.
const CREDITS: Phrases = Phrases(
    "says|states|stated|specifies|specified|puts it|according to|quoted from|source|sources|this is from|that is from|\
     来源|出自|引自|所述",
);
/// These mark words as proposed, looked for, absent, edited or a name, and so not as a source's own.
const NOT_QUOTING: Phrases = Phrases(
    "could|should|would|suggest|suggested|propose|proposed|recommend|add|adding|insert|replace|change|changed|reword|\
     rewrite|searched|search for|asked|question|no|not|nothing|nowhere|never|doesn't|don't|isn't|missing|titled|\
     entitled|called|named|answer|find|didn't|couldn't|cannot|can't|lacks|omits|added|inserted|removed|deleted|\
     replaced|回答|找不到|删除|删除了|添加了|建议|可以|改为|改成|添加|加入|加上|替换|搜索|问题|没有|未|缺少|题为|名为",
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
            let later = until_quotation(after_it);
            // Where the words before it name a speaker, a later link may be to another file that is compared with it.
            let is_cited_later = match is_introduced(before) {
                true => is_bare_reference(later),
                false => is_reference(later) || is_credited(before, later),
            };
            if is_attributed(before, after_it) || is_credited(before, later) {
                let follows = if is_cited_later { later } else { "" };
                let sentence = super::sentences(&without_labels(before)).last().map(String::from).unwrap_or_default();
                found.push((quoted, cited(&[follows, &sentence])));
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

/// Whether the words after a quotation say that it is from a file of the project, as `, as stated in [a.pdf](…).` does.
/// A link that is merely in the same sentence says nothing about whose words they are.
fn is_credited(before: &str, after: &str) -> bool {
    let Some((lead, rest)) = around_link(after) else { return false };
    let before = without_labels(before);
    let before = super::sentences(text::tail(&before, CONTEXT_BYTES)).last().unwrap_or_default();
    // If the clause goes on after the link, the file is credited with what follows.
    let rest = super::sentences(&rest).next().unwrap_or_default();
    let ends_clause = is_blank(rest) || Phrases(", and|, but|;|；|，但").is_prefix_of(rest);
    (CREDITS.is_prefix_of(&lead) || Phrases("as|如|正如").is_prefix_of(&lead) && CREDITS.occur_in(&lead))
        && super::sentences(&lead).count() == 1
        && ends_clause
        && !NOT_QUOTING.occur_in(&format!("{} {lead}", normalize(before)))
}

/// Whether the text after a quotation begins with a link that does no more than give a source.
fn is_bare_reference(after: &str) -> bool {
    around_link(after).is_some_and(|(lead, rest)| {
        is_blank(GIVES_SOURCE.strip_start(&lead).unwrap_or(&lead))
            && !rest.trim_start().starts_with(char::is_alphabetic)
    })
}

/// The normalised words before the first link into the project, and the text after that link.
fn around_link(text: &str) -> Option<(String, String)> {
    let text = without_labels(text);
    let (lead, link) = text::head(&text, 2 * CONTEXT_BYTES).split_once("[file](")?;
    Some((normalize(lead.trim_start_matches(|c: char| !c.is_alphanumeric())), link.split_once(')')?.1.into()))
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

fn is_attributed(before: &str, after: &str) -> bool {
    let is_linked = is_reference(after)
        && Citation::all_in(super::sentences(&without_labels(after)).take(2).join(" ").as_str()).next().is_some();
    let reference = text::head(after, CONTEXT_BYTES / 4).trim_start().strip_prefix(['(', '（', '[', '—']);
    let is_disowned = || NOT_QUOTING.is_suffix_of(&normalize(text::tail(before, CONTEXT_BYTES)));
    is_introduced(before) || (is_linked || reference.is_some_and(names_source)) && !is_disowned()
}

/// A character in a story says things too, so the speaker has to be a document or an address.
fn is_introduced(before: &str) -> bool {
    let before = without_labels(before);
    let before = super::sentences(text::tail(&before, CONTEXT_BYTES)).last().unwrap_or_default();
    let words = normalize(before);
    let is_label = Phrases("from|per|摘自|引自").is_prefix_of(&words) && words.ends_with([':', '：']);
    SAYS.occur_in(&words) && SOURCES.occur_in(&words) || (SAYS.occur_in(&words) || is_label) && names_source(before)
}

fn names_source(text: &str) -> bool {
    text.contains("://") || text.contains(PROJECT_MOUNT) || !mentions(text).is_empty()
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
            format!("\"{WORDS}\", as clause 4 puts it in {a}."),
            format!("The rule is \"{WORDS}\", according to {a}, but prices differ."),
            format!("The rule is \"{WORDS}\". Source: {a}"),
            format!("The contract says \"{WORDS}\" ({a})."),
            format!("The contract says \"{WORDS}\". See {a}."),
            format!("付款条件是“{WORDS}”，出自第四条 {a}。"),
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
            format!("I couldn't find \"{WORDS}\" in {a}."),
            format!("{a} lacks \"{WORDS}\"."),
            format!("在 {a} 中找不到“{WORDS}”。"),
            format!("I struck \"{WORDS}\" from {a}."),
            format!("I removed \"{WORDS}\" ({a})."),
            format!("To answer \"{WORDS}\", I read {a}."),
            format!("As for \"{WORDS}\", according to {a}, it is sixty."),
            format!("Their demand \"{WORDS}\" conflicts with what is stated in {a}."),
        ] {
            assert_eq!(quotations(&text), [""; 0], "{text}");
        }
        for rest in
            [format!(", which conflicts with {b}."), format!(" (clause 4), unlike {b}."), format!(". {b} differs.")]
        {
            let text = format!("The uploaded contract says \"{WORDS}\"{rest}");
            assert!(matches!(&super::quotations(&text)[..], [(_, cited)] if cited.is_empty()), "{text}");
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
