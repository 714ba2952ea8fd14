//! Limits an agent to the `allowed-tools` of its active skills.

use chital_policy::{Action, commands_in, name_matches};
use chital_protocol::{Allowance, Rule, Verdict, prompt};
use itertools::Itertools;

use super::{Hooks, Objection};
use crate::{Arguments, Run, ThreadState, Tool};

/// Without these, an agent could neither follow a skill nor finish.
const ALWAYS_ALLOWED: [&str; 7] = [
    "read_file",
    "describe_skill",
    "tool_search",
    "search_history",
    "write_todos",
    "present_files",
    "ask_clarification",
];

/// Denies a call that an active skill's `allowed-tools` leaves out, and tells the model what is allowed.
pub struct SkillAllowances;

impl Hooks for SkillAllowances {
    async fn before_call(&self, run: &Run<'_>, tool: &str, actions: &[Action]) -> Option<Objection> {
        let allowance = run.allowances().into_iter().find(|allowance| !allows(allowance, tool, actions))?;
        let commands = allowance.commands.iter().flatten().map(|command| format!("bash `{command}`"));
        let is_left = |name: &str, tool: &dyn Tool| {
            let is_scoped = name == "bash" && allowance.commands.is_some();
            !is_scoped && allows(&allowance, name, &tool.actions(&Arguments::default()))
        };
        let names = run.specs.iter().map(|spec| spec.name.clone());
        let left = names.filter(|name| run.tools.get(name).is_some_and(|(tool, _)| is_left(name, &**tool)));
        let allowed = left.chain(commands).join(", ");
        Some(Objection {
            verdict: Verdict::Deny,
            rule: Rule::Other(format!("allowed-tools of {}", allowance.skills.join(", "))),
            explanation: prompt!("call_beyond_skill", skills = allowance.skills.join(" or "), allowed = allowed),
        })
    }
}

impl Run<'_> {
    /// A call must satisfy all of these: the inherited allowances, and the union of those of the agent's own skills.
    pub(crate) fn allowances(&self) -> Vec<Allowance> {
        let state = self.session.state();
        let inherited =
            |shared: &ThreadState| Some(shared.registry.task_of(state.agent)?.assignment.allowances.clone());
        let inherited = self.session.writer().with_state(inherited);
        let own = state.run.iter().flat_map(|run| &run.skills).filter_map(|(skill, _)| skill.allowance.clone());
        inherited.into_iter().flatten().chain(own.reduce(Allowance::or)).collect()
    }
}

fn allows(Allowance { tools, commands, .. }: &Allowance, tool: &str, actions: &[Action]) -> bool {
    let is_among = |patterns: &[String], name: &str| patterns.iter().any(|pattern| name_matches(pattern, name));
    // The limits on commands apply to any tool that runs one, not only to `bash`.
    let may_run = |script: &str| {
        let are_listed = |listed| commands_in(script).is_some_and(|all| all.iter().all(|it| is_among(listed, it)));
        is_among(tools, "bash") && commands.as_deref().is_none_or(are_listed)
    };
    let is_allowed = |action: &Action| match action {
        Action::Command(script) => may_run(script),
        Action::Typed(typed) if typed.is_for_shell() && typed.is_edited => commands.is_none(),
        Action::Typed(typed) => typed.scripts().all(may_run),
        _ => true,
    };
    let is_of_server = actions.iter().any(|action| matches!(action, Action::Remote(name) if is_among(tools, name)));
    ALWAYS_ALLOWED.contains(&tool) || is_of_server || is_among(tools, tool) && actions.iter().all(is_allowed)
}

#[cfg(test)]
mod tests {
    use chital_policy::Typed;

    use super::*;

    #[test]
    fn limits_on_commands_hold_for_shell_escapes_but_not_for_answers() {
        let tools = vec!["bash".into(), "terminal".into()];
        let allowance = Allowance { skills: Vec::new(), tools, commands: Some(vec!["git *".into()]) };
        let may_type = |lines: &str| {
            let typed = Typed { lines: lines.into(), reader: vec!["less".into()], ..Typed::default() };
            allows(&allowance, "terminal", &[Action::Typed(typed)])
        };
        assert_eq!(["/curl\n", "!git log\n", "!curl x\n"].map(may_type), [true, true, false]);
    }
}
