//! Finds file names in prose, and what the sentence says about each file.

use chital_protocol::text;

use super::{CONTEXT_BYTES, Phrases, normalize, prose, sentences};
use crate::formats::{extension, file_name};

const MAX_MENTIONS: usize = 2000;
const CODE: &str = "py js mjs ts tsx jsx sh sql rs go java c h cpp rb php r css ipynb";
const OTHER: &str = "txt md markdown rst tex log html htm csv tsv json jsonl ndjson geojson xml yaml yml toml ini cfg conf \
                     pdf doc docx xls xlsx ppt pptx odt ods odp rtf epub eml ics srt png jpg jpeg gif webp svg \
                     mp3 wav mp4 zip gz tar parquet db sqlite patch diff";
/// Libraries that are named like files.
const LIBRARIES: Phrases = Phrases("node.js|vue.js|next.js|nuxt.js|react.js|express.js|d3.js|three.js|chart.js|p5.js");

/// In Chinese, these words come before the file that something is put into.
pub(super) const INTO_ZH: Phrases = Phrases(
    "保存到|保存为|保存至|保存在|保存成|另存为|存为|存到|存入|存成|存进|写入|写到|写进|写在|写成|写至|输出到|输出为|输出至|输出成|\
     导出到|导出为|导出至|导出成|放到|放在|放进|放入|合并成|合并为|合并到|转成|转为|转换成|转换为|整理成|整理到|汇总到|汇总成|做成|\
     记录到|记录在|命名为|名为|名叫",
);
/// In Chinese, these words come before a file that is made.
const MAKE_ZH: Phrases = Phrases("生成|创建|新建|制作|编写|输出|导出|保存|交付|写好|写|做");
/// A file name also begins after these Chinese words, although no space shows that.
const BEFORE_NAME_ZH: Phrases = Phrases("详见|参见|请见|请查看|见|根据|引自|出自|位于|在|和|以及");
/// Words that may stand between a verb or a preposition and the name.
const FILLERS: Phrases = Phrases(
    "a|an|the|one|new|single|short|small|final|plain|text|output|csv|json|markdown|excel|word|pdf|python|file|files|\
     these|following|two|three|me|us|'|:|：|了|一个|一份|一张|以下|文件",
);

/// A file's name in a sentence.
pub(super) struct Mention {
    pub name: String,
    /// The normalised sentence up to the name. If the name opens a list item, this is the list's introduction.
    pub before: String,
    pub after: String,
    /// Whether only a comma or an "and" separates this mention from the previous one.
    pub continues_list: bool,
}

/// A file that a request asks for, or that an answer says was made.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedFile {
    pub name: String,
    /// Whether the wording would fit an input file too, as in "write down the total in sales.csv".
    pub may_be_input: bool,
}

pub fn is_code(name: &str) -> bool {
    CODE.split(' ').any(|known| known == extension(name))
}

pub(super) fn mentions(text: &str) -> Vec<Mention> {
    let (mut found, mut introduction) = (Vec::new(), "");
    for line in prose(text).filter(|line| !line.starts_with('>')) {
        let item = item_of(line);
        let is_heading = line.starts_with('#') || line.starts_with("**") && line.trim_end().ends_with("**");
        for sentence in sentences(item.unwrap_or(line)) {
            let mut last_end = None;
            for (start, end) in names(sentence).take(MAX_MENTIONS - found.len()) {
                let ((before, name), after) = (sentence.split_at(end).0.split_at(start), sentence.split_at(end).1);
                let between = last_end.replace(end).and_then(|last| before.get(last..)).map(normalize);
                let mut before = normalize(text::tail(before, CONTEXT_BYTES));
                if before.is_empty() && item.is_some() {
                    before = normalize(text::tail(introduction, CONTEXT_BYTES));
                }
                found.push(Mention {
                    name: name.into(),
                    before,
                    after: normalize(text::head(after, CONTEXT_BYTES)),
                    continues_list: between.is_some_and(|it| [",", "and", ", and", "、", "和", "以及"].contains(&&*it)),
                });
            }
            if item.is_none() {
                let introduces = is_heading || sentence.trim_end_matches('*').ends_with([':', '：']);
                introduction = if introduces { sentence } else { "" };
            }
        }
    }
    found
}

/// Returns the text of a list item, a numbered reference or a table row.
fn item_of(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit() || c == '[');
    line.strip_prefix('|').or(after_number.strip_prefix(['-', '*', '.', '•', ']']).filter(|item| item.starts_with(' ')))
}

/// The start and the end of each name.
fn names(sentence: &str) -> impl Iterator<Item = (usize, usize)> {
    let in_name = |c: char| c.is_alphanumeric() || "_-./~".contains(c);
    let mut last_end = 0;
    sentence.match_indices('.').filter_map(move |(dot, _)| {
        let (before, rest) = (text::tail(sentence.get(last_end..dot)?, CONTEXT_BYTES), sentence.split_at(dot + 1).1);
        let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
        let extension = rest.split_at(rest.len() - after.len()).0;
        let goes_on = after.strip_prefix('.').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_alphanumeric()));
        let mut known = CODE.split(' ').chain(OTHER.split(' '));
        if goes_on || after.starts_with(['_', '(', '/']) || !known.any(|it| it.eq_ignore_ascii_case(extension)) {
            return None;
        }
        let outside = before.trim_end_matches(in_name);
        let stem = without_chinese_words(before.split_at(outside.len()).1);
        let (start, end) = (dot - stem.len(), dot + 1 + extension.len());
        let name = sentence.get(start..end)?;
        last_end = end;
        // A name in capitals, such as `VENDOR.json`, is a placeholder. `README.md` and other texts are not.
        let own_stem = file_name(stem);
        let is_capitals = own_stem.len() > 2 && own_stem.bytes().all(|byte| byte.is_ascii_uppercase());
        let is_address = stem.starts_with("//") || stem.starts_with("www.") || outside.ends_with('@');
        let is_pattern = outside.ends_with(['}', '>', '$', '%'])
            || ["YYYY", "XX", "NAME"].iter().any(|it| stem.contains(it))
            || is_capitals && !["md", "txt"].contains(&extension);
        let is_name = stem.ends_with(char::is_alphanumeric) && !LIBRARIES.is_prefix_of(&name.to_lowercase());
        let start = start - first_words(before.split_at(before.len() - stem.len()).0, after).map_or(0, str::len);
        (is_name && !is_address && !is_pattern).then_some((start, end))
    })
}

/// Returns the first words of a name with spaces, if marks enclose the name as in **Q3 Sales Summary.xlsx**.
fn first_words<'a>(before: &'a str, after: &str) -> Option<&'a str> {
    let opener = match after.chars().next()? {
        '”' => '“',
        mark @ ('*' | '`' | '"') => mark,
        _ => return None,
    };
    let (outside, words) = before.rsplit_once(opener)?;
    let is_title = |word: &str| !word.starts_with(char::is_lowercase) && word.chars().all(char::is_alphanumeric);
    let is_name =
        words.is_ascii() && words.starts_with(char::is_alphanumeric) && words.split_whitespace().all(is_title);
    (is_name && outside.contains(char::is_alphanumeric)).then_some(words)
}

/// Chinese puts no space before a name, so the words that lead up to it have to be cut off.
fn without_chinese_words(stem: &str) -> &str {
    if let Some(root) = stem.find("/mnt/") {
        return stem.split_at(root).1;
    }
    let after = |words: Phrases| words.split_last(stem).map(|(_, name)| name).filter(|name| !name.is_empty());
    let Some(mut name) = after(INTO_ZH).or_else(|| after(MAKE_ZH)).or_else(|| after(BEFORE_NAME_ZH)) else {
        return stem;
    };
    while let Some(rest) = Phrases("了|一个|一份|一张|文件").strip_start(name).filter(|rest| !rest.is_empty())
    {
        name = rest;
    }
    name
}

/// The verbs of one tense.
pub(super) struct Verbs {
    /// These verbs take the file as their object: "create a.md".
    pub make: Phrases,
    /// These verbs reach the file through a preposition: "save it as a.md".
    pub put: Phrases,
}

impl Mention {
    /// The sentence up to the name, without the articles and adjectives just before it.
    pub fn lead_in(&self) -> &str {
        std::iter::successors(Some(&*self.before), |text| FILLERS.strip_end(text)).last().unwrap_or_default()
    }

    /// Whether the name is in a list of deliverables.
    pub fn is_listed(&self) -> bool {
        let labels = Phrases(
            "deliverable|deliverables|files created|created files|generated files|output files|\
             交付文件|交付物|生成的文件|输出文件|产出文件",
        );
        labels.is_suffix_of(self.before.trim_end_matches([':', '：']))
    }

    /// Whether the file is itself what is made, as in "write report.md".
    pub fn is_made(&self, verbs: &Verbs) -> bool {
        verbs.make.is_suffix_of(self.lead_in()) || MAKE_ZH.is_suffix_of(self.lead_in())
    }

    /// Returns `None` unless the sentence makes this file or writes to it. The value is [`NamedFile::may_be_input`].
    pub fn as_target(&self, verbs: &Verbs) -> Option<bool> {
        let Verbs { make, put } = verbs;
        let lead_in = self.lead_in();
        let has_verb = make.occur_in(lead_in) || put.occur_in(lead_in);
        let is_comparison = Phrases("according to|similar to|compared to|due to|refer to|such as")
            .is_suffix_of(lead_in)
            || Phrases("look|dig").occur_in(text::tail(lead_in, 20))
            || Phrases("same").occur_in(text::tail(lead_in, 30));
        // This matches "write a report (report.md)", but not "write a report on the data (sales.csv)".
        let is_apposition = || {
            let described = Phrases("(|,|（").strip_end(lead_in).and_then(|it| make.split_last(it));
            described.is_some_and(|(_, object)| !Phrases("from|of|on|about|for|with|using|.|,").occur_in(object))
        };
        if is_comparison {
            None
        } else if INTO_ZH.is_suffix_of(lead_in)
            || Phrases("into").is_suffix_of(lead_in)
            || Phrases("called|named").is_suffix_of(lead_in) && has_verb
            || Phrases("to|as").is_suffix_of(lead_in) && put.occur_in(lead_in)
        {
            Some(false)
        } else {
            let is_place = Phrases("in|at|under").is_suffix_of(lead_in) && put.occur_in(lead_in);
            (is_place || self.is_made(verbs) || is_apposition()).then_some(true)
        }
    }
}

/// Returns the files whose mentions `judge` accepts, and those that follow them in a list, each name once. The value
/// that `judge` returns becomes [`NamedFile::may_be_input`].
pub(super) fn select(text: &str, judge: impl Fn(&Mention) -> Option<bool>) -> Vec<NamedFile> {
    let (mut named, mut last) = (Vec::<NamedFile>::new(), None);
    for mention in mentions(text) {
        last = last.filter(|_| mention.continues_list).or_else(|| judge(&mention));
        if let Some(may_be_input) = last.filter(|_| named.iter().all(|it| it.name != mention.name)) {
            named.push(NamedFile { name: mention.name, may_be_input });
        }
    }
    named
}
