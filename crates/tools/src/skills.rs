//! Skills from an agent's side: the list in its prompt, loading one, finding one among many, and saving its own.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use chital_agent::{Arguments, Concurrency, Rights, Tool, ToolContext, ToolError, ToolOutput, blocking, prompt};
use chital_policy::{Action, name_matches};
use chital_protocol::{ActiveSkill, Allowance, Effect, ToolSpec, Verdict, text};
use chital_skills::{Catalog, Library, Skill, SkillChange};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

pub const DESCRIBE: &str = "describe_skill";
pub const MANAGE: &str = "skill_manage";
/// If the list of skills is longer than this, the agent gets `describe_skill` to search it instead.
const LISTED_BYTES: usize = 6000;

/// The skills that are available to one agent during a run.
pub struct AgentSkills {
    pub library: Library,
    pub catalog: Arc<Catalog>,
    /// The host folder that is mounted in the sandbox.
    pub view: PathBuf,
    /// A skill is offered only if its name matches a pattern in each of these lists.
    pub filters: Vec<Vec<String>>,
    pub rights: Arc<Rights>,
    pub has_large_context: bool,
}

impl AgentSkills {
    pub fn offered(&self) -> impl Iterator<Item = &Skill> {
        self.catalog
            .usable()
            .filter(|skill| self.may_read(skill))
            .filter(|skill| self.filters.iter().all(|filter| filter.iter().any(|it| name_matches(it, &skill.name))))
    }

    fn may_read(&self, skill: &Skill) -> bool {
        self.rights.policy.read(&skill.location()).verdict != Verdict::Deny
    }

    /// The system prompt's section on skills. It is empty if there are none.
    pub fn section(&self) -> String {
        match self.listing() {
            Some(listing) if listing.is_empty() => listing,
            Some(listing) => format!("\n\n{}", prompt!("skills", listing = listing)),
            None => format!("\n\n{}", prompt!("skills_many", count = self.offered().count())),
        }
    }

    /// Returns None if the list is too long. Skills are grouped by folder, so that the path is not repeated.
    fn listing(&self) -> Option<String> {
        let mut groups: BTreeMap<String, String> = BTreeMap::new();
        for Skill { name, folder, description, .. } in self.offered() {
            let folder = folder.strip_suffix(name.as_str()).map_or(folder.clone(), |above| format!("{above}NAME"));
            *groups.entry(folder).or_default() += &format!("\n- {name}: {}", text::one_line(description, 1024));
        }
        let listing = groups.iter().map(|(folder, lines)| format!("In {folder}/SKILL.md:{lines}")).join("\n");
        (listing.is_empty() || self.has_large_context && listing.len() <= LISTED_BYTES).then_some(listing)
    }

    /// Makes `read_file` load skills, and adds the skills' own tools.
    pub fn add_tools(self: Arc<Self>, tools: &mut Vec<Arc<dyn Tool>>, may_save: bool) {
        if let Some(read) = tools.iter_mut().find(|tool| tool.spec().name == "read_file") {
            *read = Arc::new(SkillLoader(read.clone(), self.clone()));
        }
        if self.listing().is_none() {
            tools.push(Arc::new(DescribeSkill(self.clone())));
        }
        if may_save && self.has_large_context {
            tools.push(Arc::new(ManageSkill(self)));
        }
    }

    /// Returns what is journaled when `skill` is loaded, and the notes that the model gets with its text.
    fn activate(&self, skill: &Skill) -> (ActiveSkill, String) {
        let (all, rights) = (self.catalog.with_dependencies(skill), &*self.rights);
        let allowance = |skill: &Skill| {
            let commands = skill.allowed_commands.as_ref();
            let commands = commands.map(|all| all.iter().map(|it| skill.with_folder(it)).collect());
            Some(Allowance { skills: vec![skill.name.clone()], tools: skill.allowed_tools.clone()?, commands })
        };
        let allowance =
            allowance(skill).map(|own| all.iter().skip(1).filter_map(|it| allowance(it)).fold(own, Allowance::or));
        let needed: Vec<String> = all.iter().skip(1).map(|skill| skill.location()).collect();
        let set = skill.secrets.iter().map(|it| &it.name).filter(|name| rights.secrets.contains_key(*name)).join(", ");
        let missing = missing_secrets(skill, rights);
        let notes = [
            Some(prompt!("skill_folder", folder = skill.folder)),
            (!needed.is_empty()).then(|| prompt!("skill_builds_on", locations = needed.join(", "))),
            (!set.is_empty()).then(|| prompt!("skill_secrets", names = set)),
            (!missing.is_empty()).then(|| prompt!("skill_lacks_secrets", names = missing)),
            allowance.is_some().then(|| prompt!("skill_narrows")),
        ];
        let active = ActiveSkill { name: skill.name.clone(), location: skill.location(), allowance };
        (active, format!("[{}]", notes.into_iter().flatten().join(" ")))
    }

    /// Loads the skill that a message names with a leading `/name`. Returns None if no skill has that name.
    pub fn invoke(&self, message: &str) -> Option<Result<(ActiveSkill, String), String>> {
        let typed = message.trim_start().strip_prefix('/')?;
        let is_separator = |c: char| c.is_whitespace() || ",:，：、。；".contains(c);
        let (name, arguments) = typed.split_once(is_separator).unwrap_or((typed, ""));
        let Some(skill) = self.catalog.get(name) else {
            let fault = self.catalog.faults.iter().find(|it| it.path.file_name().is_some_and(|last| last == name))?;
            return Some(Err(format!("the skill `{name}` could not be loaded: {}", fault.reason)));
        };
        let missing = missing_secrets(skill, &self.rights);
        let reason = match &skill.unusable {
            _ if !skill.enabled => format!("is disabled; `chital skills enable {name}` turns it on"),
            Some(why) => format!("cannot be used: {why}"),
            None if !self.may_read(skill) => "lies where the permissions deny reading".into(),
            None if self.offered().all(|offered| offered.name != skill.name) => {
                "is not among this agent's `skills`".into()
            }
            None if !missing.is_empty() => format!("needs {missing} under `secrets` in the configuration"),
            None => {
                let (active, notes) = self.activate(skill);
                let text = |body| (active, prompt!("skill_invoked", name = skill.name, body = body, notes = notes));
                return Some(skill.invoke(arguments.trim()).map(text).map_err(|error| error.to_string()));
            }
        };
        Some(Err(format!("the skill `{name}` {reason}")))
    }
}

/// Lists the secrets that `skill` requires and the configuration lacks.
fn missing_secrets(skill: &Skill, rights: &Rights) -> String {
    let missing = skill.secrets.iter().filter(|it| !it.optional && !rights.secrets.contains_key(&it.name));
    missing.map(|secret| &secret.name).join(", ")
}

/// Wraps `read_file`, so that reading a SKILL.md loads that skill.
struct SkillLoader(Arc<dyn Tool>, Arc<AgentSkills>);

/// At least this much of a skill's text is read, even if its notes use up the result's size limit.
const MIN_TEXT_BYTES: usize = 500;

#[async_trait]
impl Tool for SkillLoader {
    fn spec(&self) -> ToolSpec {
        self.0.spec()
    }

    fn concurrency(&self) -> Concurrency {
        self.0.concurrency()
    }

    fn actions(&self, arguments: &Arguments) -> Vec<Action> {
        self.0.actions(arguments)
    }

    fn max_result_bytes(&self) -> usize {
        self.0.max_result_bytes()
    }

    async fn call(&self, arguments: Arguments, mut context: ToolContext) -> Result<ToolOutput, ToolError> {
        let path = context.pass.subject().filter(|path| path.ends_with("/SKILL.md"));
        let Some(skill) = path.and_then(|path| self.1.catalog.usable().find(|skill| skill.location() == path)) else {
            return self.0.call(arguments, context).await;
        };
        let (active, notes) = self.1.activate(skill);
        context.max_bytes = context.max_bytes.saturating_sub(notes.len() + 1).max(MIN_TEXT_BYTES);
        let mut output = self.0.call(arguments, context).await?;
        output.result.text = format!("{}\n{notes}", skill.with_folder(&output.result.text));
        Ok(ToolOutput { effect: Some(Effect::Skill(active)), ..output })
    }
}

struct DescribeSkill(Arc<AgentSkills>);

#[derive(Deserialize, JsonSchema)]
struct DescribeInput {
    name: String,
}

#[async_trait]
impl Tool for DescribeSkill {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<DescribeInput>(DESCRIBE, prompt!("describe_skill"))
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency::ReadOnly
    }

    async fn call(&self, arguments: Arguments, _: ToolContext) -> Result<ToolOutput, ToolError> {
        let found = chital_skills::search(self.0.offered(), &arguments.parse::<DescribeInput>()?.name);
        let line = |skill: &&Skill| {
            format!("- {} ({}): {}", skill.name, skill.location(), text::one_line(&skill.description, 1024))
        };
        Ok(if found.is_empty() { prompt!("no_skills") } else { found.iter().map(line).join("\n") }.into())
    }
}

struct ManageSkill(Arc<AgentSkills>);

#[async_trait]
impl Tool for ManageSkill {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<SkillChange>(MANAGE, prompt!("skill_manage"))
    }

    fn on_demand(&self) -> Option<&'static str> {
        Some("save or change a skill")
    }

    async fn call(&self, arguments: Arguments, _: ToolContext) -> Result<ToolOutput, ToolError> {
        let (change, skills): (SkillChange, _) = (arguments.parse()?, self.0.clone());
        blocking(move || {
            let message = skills.library.manage(change)?;
            skills.library.mirror(&skills.library.load(), &skills.view)?;
            Ok(message.into())
        })
        .await
    }
}
