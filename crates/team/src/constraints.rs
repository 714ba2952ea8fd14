//! Chooses what a sub-agent is told of the user's own words, so that no constraint depends on the lead passing it on.

use chital_agent::{AgentState, pattern, prompt};
use chital_protocol::text;
use itertools::Itertools;

/// A request of up to this size is given nearly whole, since no rule finds every constraint.
const REQUEST_BYTES: usize = 2500;
const EARLIER_BYTES: usize = 1000;
const FACTS_BYTES: usize = 1500;
const SENTENCE_BYTES: usize = 500;
const EARLIER_MESSAGES: usize = 50;

/// What the user has said to the lead.
#[derive(Default)]
pub struct Constraints {
    /// The messages of the newest run.
    request: Vec<String>,
    /// The newest of the messages before those, the oldest first.
    earlier: Vec<String>,
}

impl Constraints {
    pub fn of(lead: &AgentState) -> Self {
        let earlier = lead.said.iter().take(lead.run.as_ref().map_or(0, |run| run.first_said));
        Self {
            request: lead.request().map(String::from).collect(),
            earlier: earlier.rev().take(EARLIER_MESSAGES).rev().map(|said| said.text.clone()).collect(),
        }
    }

    /// The section of a sub-agent's system prompt, of at most about 5 KB. It is empty if there is nothing to say.
    pub fn section(&self, profile: &str, facts: &[String]) -> String {
        let whole = self.request.join("\n");
        let request = match whole.len() <= REQUEST_BYTES {
            true => without_opening(&whole).into(),
            false => {
                // A long request is mostly pasted material, with the user's own words at its start or its end.
                let newest_first = demands(self.request.iter().map(String::as_str)).into_iter().rev().collect_vec();
                let from_both_ends = newest_first.iter().interleave(newest_first.iter().rev()).copied().unique();
                let kept = within(from_both_ends, REQUEST_BYTES);
                newest_first.into_iter().rev().filter(|sentence| kept.contains(sentence)).join("\n")
            }
        };
        let earlier = demands([profile].into_iter().chain(self.earlier.iter().map(String::as_str)));
        let earlier = within(earlier.into_iter().rev(), EARLIER_BYTES).into_iter().rev().join("\n");
        let facts = within(facts.iter().map(String::as_str), FACTS_BYTES).into_iter().join("\n");

        let parts = [("remembered", facts), ("said_earlier", earlier), ("request", request)];
        let quote = |(tag, words): &(&str, String)| {
            format!("<{tag}>\n{}\n</{tag}>", words.trim().replace(&format!("</{tag}"), &format!("<\\/{tag}")))
        };
        match parts.iter().filter(|(_, words)| !words.trim().is_empty()).map(quote).join("\n") {
            words if words.is_empty() => words,
            words => format!("\n\n{}", prompt!("constraints", words = words)),
        }
    }
}

/// A plain first sentence only names the whole job, which a sub-agent could take for its own task.
fn without_opening(request: &str) -> &str {
    let opening = sentences(request).next().unwrap_or_default();
    let is_plain = !opening.contains([',', '，', ';', '；']) && demands([opening].into_iter()).is_empty();
    request.strip_prefix(opening).filter(|_| is_plain).unwrap_or(request)
}

fn sentences(message: &str) -> impl Iterator<Item = &str> {
    message.split_inclusive(['\n', '。', '！', '？']).flat_map(|line| line.split_inclusive(". "))
}

/// The sentences that demand or forbid something, or say what form the work should take.
fn demands<'a>(messages: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let is_demand = pattern!(
        r"(?i)\b(must|should|never|always|only|not|no|avoid|without|except|exclude|ignore|skip|keep|use|prefer\w*|make sure|at (most|least)|from now on|format\w*|round\w*|confidential|in (english|chinese|euros|dollars))\b|n['’]t\b|必须|务必|一定|一律|不要|不得|不能|不用|不许|不准|禁止|别|勿|只|仅|除了|避免|保持|保留|统一|始终|总是|以后|格式|单位|至少|最多|不超过|使用|用.{1,3}文|保密"
    );
    let sentences = messages.flat_map(sentences).map(str::trim);
    sentences.filter(|it| is_demand.is_match(it)).map(|it| text::head(it, SENTENCE_BYTES)).unique().collect()
}

/// Those of the lines, in order, that fit in `bytes`.
fn within<'a>(lines: impl Iterator<Item = &'a str>, mut bytes: usize) -> Vec<&'a str> {
    lines.filter(|line| bytes.checked_sub(line.len() + 1).map(|left| bytes = left).is_some()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_request_gives_the_demands_at_both_its_ends_within_a_bound() {
        let pasted: String = (0..5000).map(|n| format!("Clause {n} must hold. The weather was fine. ")).collect();
        let constraints = Constraints {
            request: vec![format!("Never contact a supplier.\n{pasted}\n金额一律用人民币。")],
            earlier: vec!["Hello. Always write dates as ISO.".into()],
        };
        let section = constraints.section("", &["Wants short replies".into()]);
        for kept in
            ["Never contact a supplier.", "金额一律用人民币。", "Always write dates as ISO.", "Wants short replies"]
        {
            assert!(section.contains(kept), "{kept}");
        }
        assert!(section.len() < 5000 && !section.contains("weather") && !section.contains("Hello"));
        assert_eq!(Constraints::default().section("", &[]), "");
    }
}
