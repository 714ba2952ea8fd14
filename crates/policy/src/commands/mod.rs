//! Rules on commands, interpreters and packages.
//!
//! These rules are not a security boundary: they see what a command says, and a script can do something else.

mod destructive;
mod findings;
mod packages;
mod python;
mod shell;
mod typed;

use std::collections::HashSet;

use chital_protocol::{ActionKind, Decision, Rule, Verdict};
use itertools::Itertools;

use self::findings::Finding;
pub use self::typed::Typed;
use crate::{Fallback, PlaceKind, Policy, Ruling, decide, rules::Name, standard, strictest};

/// Other names of interpreters.
const ALIASES: [(&str, &str); 6] =
    [("nodejs", "node"), ("pypy", "python"), ("ipython", "python"), ("sh", "bash"), ("dash", "bash"), ("zsh", "bash")];

/// Each simple command of a script. None if it has none, or a part of it cannot be read.
pub fn commands_in(script: &str) -> Option<Vec<String>> {
    let line = |finding| match finding {
        Finding::Command(words) => Some(Some(words.join(" "))),
        Finding::Danger(_) => None,
        Finding::Unreadable(_) => Some(None),
    };
    shell::findings(script).into_iter().filter_map(line).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
}

impl Policy {
    pub(crate) fn command(&self, script: &str) -> Vec<Decision> {
        let findings = shell::findings(script);
        let has_command = findings.iter().any(|finding| matches!(finding, Finding::Command(_)));
        // A script with only a redirection or an assignment is judged as a whole.
        let whole = (!has_command).then(|| Finding::Command(vec![script.trim().into()]));
        self.judge_findings(script, findings.into_iter().chain(whole))
    }

    pub(crate) fn python(&self, code: &str) -> Vec<Decision> {
        let own = self.interpreter("python").unwrap_or_else(|| self.by_default(Verdict::Allow, "code in the sandbox"));
        let mut decisions = vec![decide(ActionKind::Run, "python", own)];
        let findings = python::findings(code);
        if !findings.is_empty() {
            decisions.extend(self.judge_findings(code, findings.into_iter()));
        }
        decisions
    }

    pub(crate) fn typed(&self, typed: &Typed) -> Vec<Decision> {
        if typed.lines.trim().is_empty() && !typed.is_edited && typed.other_readings.is_empty() {
            return Vec::new();
        }
        // The shell that runs a command of `bash` does not count as an interpreter.
        let program = typed.program();
        let interpreter =
            self.interpreter(program).filter(|_| typed.is_for_shell() || !shell::SHELLS.contains(&program));
        let mut decisions = Vec::from_iter(interpreter.map(|ruling| decide(ActionKind::Run, program, ruling)));
        let findings = typed.findings();
        if !findings.is_empty() {
            decisions.extend(self.judge_findings(&typed.lines, findings.into_iter()));
        }
        // Most input is no command, so only a rule or a default that names a command applies to it, not an allow list.
        let unnamed = self.unnamed().1;
        let possible = self.judge_findings(&typed.lines, typed.possible_findings().into_iter());
        let restricted = possible.into_iter().filter(|it| it.verdict != Verdict::Allow && it.rule != unnamed);
        decisions.extend(restricted.filter(|decision| !decisions.contains(decision)).collect_vec());
        decisions
    }

    /// A decision for each finding that a rule covers or, if there is none, one for the whole source.
    fn judge_findings(&self, source: &str, findings: impl Iterator<Item = Finding>) -> Vec<Decision> {
        const MOST: usize = 50;
        let mut folder = String::new();
        let ordinary = standard(Verdict::Allow, "code in the sandbox");
        let decisions = findings.flat_map(|finding| self.finding(source, finding, &mut folder));
        let mut decisions = decisions.filter(|decision| decision.rule != ordinary.1).collect_vec();
        decisions.sort_by_key(|decision| std::cmp::Reverse(decision.verdict));
        decisions.dedup();
        // Cap the list, since the person sees the whole call. Keep every rule, since each is approved separately.
        let (mut rules, mut room) = (HashSet::new(), 0..MOST);
        decisions.retain(|decision| rules.insert(decision.rule.clone()) | room.next().is_some());
        if decisions.is_empty() { vec![decide(ActionKind::Run, source, ordinary)] } else { decisions }
    }

    /// `folder` is the argument of the last `cd`, as it was written.
    fn finding(&self, source: &str, finding: Finding, folder: &mut String) -> Vec<Decision> {
        let flagged = |why: &str| self.by_default(Verdict::Ask, &format!("looks destructive ({why})"));
        match finding {
            Finding::Command(words) => {
                if shell::program(&words) == "cd" {
                    *folder = words.get(1).cloned().unwrap_or_default();
                }
                let places = self.setting.places.iter().filter(|place| place.kind == PlaceKind::Host && place.writable);
                let danger = destructive::danger(&words, folder, &places.map(|place| &*place.path).collect_vec());
                let ruling = strictest([self.execution_rule(&words), self.interpreter(shell::program(&words))])
                    .unwrap_or_else(|| {
                        danger.map_or_else(|| self.by_default(Verdict::Allow, "code in the sandbox"), flagged)
                    });
                let installs = packages::installed_by(&words).into_iter().filter_map(|name| self.package(&name));
                std::iter::once(decide(ActionKind::Run, &words.join(" "), ruling)).chain(installs).collect()
            }
            Finding::Danger(why) => vec![decide(ActionKind::Run, source, flagged(why))],
            // A command that cannot be read matters only if there is a rule that it might evade.
            Finding::Unreadable(_) if self.fallback == Fallback::Standard && !self.restricts_commands() => Vec::new(),
            Finding::Unreadable(why) => {
                let ruling = self.by_default(Verdict::Ask, &format!("the rules cannot be checked ({why})"));
                vec![decide(ActionKind::Run, source, ruling)]
            }
        }
    }

    fn restricts_commands(&self) -> bool {
        self.execution.restrictions().chain(self.interpreters.restrictions()).next().is_some()
            || !self.packages.0.is_empty()
    }

    /// A rule that restricts also matches other spellings. One that allows matches only what it says.
    fn execution_rule(&self, words: &[String]) -> Option<Ruling> {
        let (as_typed, plain) = (words.join(" "), shell::plain_spelling(words));
        self.execution.find(|rule| {
            rule.pattern.matches(&as_typed) || rule.verdict != Verdict::Allow && rule.pattern.matches(&plain)
        })
    }

    fn interpreter(&self, program: &str) -> Option<Ruling> {
        let family = |name: &str| {
            let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').to_ascii_lowercase();
            ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, family)| family.to_string())
        };
        const KNOWN: [&str; 14] = [
            "python", "node", "bash", "deno", "bun", "perl", "ruby", "php", "lua", "rscript", "r", "java", "julia",
            "tclsh",
        ];
        let own = family(program);
        self.interpreters
            .first(|pattern: &Name| family(&pattern.text) == own || KNOWN.contains(&&*own) && pattern.matches(&own))
    }

    /// If there is an allow list, every other package is denied. If there are no package rules, there is no decision.
    fn package(&self, name: &str) -> Option<Decision> {
        let matches = |pattern: &Name| pattern.matches(name) || packages::normal(&pattern.text) == name;
        let ruling = self.packages.first(matches).or_else(|| match self.packages.allows_any() {
            true => Some((Verdict::Deny, Rule::Other("packages.allow does not list it".into()))),
            false => (name == packages::UNNAMED && !self.packages.0.is_empty())
                .then(|| standard(Verdict::Ask, "the package rules cannot be checked")),
        });
        Some(decide(ActionKind::Install, name, ruling?))
    }
}
