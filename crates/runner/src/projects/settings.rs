//! A project's settings, and how they change the runner for a thread in that project.

use std::path::PathBuf;

use chital_policy::{Fallback, Lists, Permissions};
use chital_protocol::{Choice, Effort, MountMode, MountSpec, ProjectRole};
use chital_store::projects::Project;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Result, Runner, confinement::mounts};

/// This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectSettings {
    /// The model that new threads start with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    /// The type of agent that leads new threads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The only skills that agents are offered. Without it, they are offered all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skills: Option<Vec<String>>,
    /// Further folders for all its threads. Only an admin may add one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<MountSpec>,
    /// Rules that are added to the configuration's, in the same form. Only an admin may add one that permits anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Value>")]
    pub permissions: Option<Permissions>,
    /// A folder of the host, whose files the project takes over as they change. Only an admin may set it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follow: Option<PathBuf>,
}

impl ProjectSettings {
    pub fn of(project: &Project) -> Result<Self> {
        Ok(Self::deserialize(&project.settings)?)
    }

    /// Whether these settings give access to something of the host's that `old` does not.
    pub fn widens(&self, old: &Self) -> bool {
        // While something that an admin has granted stays, any rule may be what limits it.
        self.grants_more_than(old) || self.grants_more_than(&Self::default()) && self.lifts_a_rule_of(old)
    }

    fn grants_more_than(&self, old: &Self) -> bool {
        let (mut new_rules, mut old_rules) = (self.rules(), old.rules());
        // Asking before a tool is used restricts. Asking about a host or a path could open what is otherwise closed.
        new_rules.tools.ask.clear();
        let mut pairs = sections(&mut new_rules).into_iter().zip(sections(&mut old_rules));
        pairs.any(|(new, old)| has_others(&new.allow, &old.allow) || has_others(&new.ask, &old.ask))
            || has_others(&self.mounts, &old.mounts)
            || self.follow.is_some() && self.follow != old.follow
    }

    fn lifts_a_rule_of(&self, old: &Self) -> bool {
        let (mut new_rules, mut old_rules) = (self.rules(), old.rules());
        let lifts_default = old_rules.default == Fallback::Deny && new_rules.default != Fallback::Deny;
        let mut pairs = sections(&mut new_rules).into_iter().zip(sections(&mut old_rules));
        lifts_default || pairs.any(|(new, old)| has_others(&old.deny, &new.deny) || has_others(&old.ask, &new.ask))
    }

    /// Fills in what a new thread's user has not chosen. A profile or an agent of their choice brings its own model.
    pub fn complete(&self, choice: Choice) -> Choice {
        let has_model = choice.model.is_some() || choice.profile.is_some() || choice.agent.is_some();
        Choice {
            model: if has_model { choice.model } else { self.model.clone() },
            effort: choice.effort.or(self.effort.filter(|_| !has_model && choice.thinking.is_none())),
            agent: choice.agent.or_else(|| self.agent.clone()),
            ..choice
        }
    }

    fn rules(&self) -> Permissions {
        self.permissions.clone().unwrap_or_default()
    }

    /// The configuration's rules with the project's added. Nothing that the configuration denies or asks about is
    /// opened, since those lists come before the lists that allow.
    fn added_to(&self, configured: &Permissions) -> Permissions {
        let (mut all, mut own) = (configured.clone(), self.rules());
        if configured.default == Fallback::Deny {
            // Here a question would open a tool that no rule allows.
            let is_listed =
                |tool: &String| configured.tools.allow.contains(tool) || configured.tools.ask.contains(tool);
            let (asked, denied): (Vec<_>, Vec<_>) = own.tools.ask.drain(..).partition(is_listed);
            own.tools.ask = asked;
            own.tools.deny.extend(denied);
        }
        let add = |all: &mut Vec<String>, own: &mut Vec<String>| {
            own.retain(|rule| !all.contains(rule));
            all.append(own);
        };
        for (all, own) in sections(&mut all).into_iter().zip(sections(&mut own)) {
            add(&mut all.deny, &mut own.deny);
            add(&mut all.ask, &mut own.ask);
            add(&mut all.allow, &mut own.allow);
        }
        Permissions { default: if own.default == Fallback::Deny { Fallback::Deny } else { all.default }, ..all }
    }
}

fn has_others<T: PartialEq>(list: &[T], than: &[T]) -> bool {
    list.iter().any(|item| !than.contains(item))
}

fn sections(permissions: &mut Permissions) -> [&mut Lists; 9] {
    let Permissions { default: _, filesystem, execution, interpreters, packages, tools, secrets, network } =
        permissions;
    let (read, write, delete) = (&mut filesystem.read, &mut filesystem.write, &mut filesystem.delete);
    [read, write, delete, execution, interpreters, packages, tools, secrets, network]
}

impl Runner {
    /// Adapts the runner to a thread in `project`.
    pub fn enter_project(&mut self, project: Project, settings: ProjectSettings) {
        let for_role = |mount: &MountSpec| match mount.mode {
            MountMode::Rw if project.role == ProjectRole::Read => MountSpec { mode: MountMode::Ro, ..mount.clone() },
            _ => mount.clone(),
        };
        let present = settings.mounts.iter().filter(|mount| mounts::missing_folder(mount).is_none());
        self.config.mounts = mounts::merged(&self.config.mounts, &present.map(for_role).collect::<Vec<_>>());
        if settings.permissions.is_some() {
            self.config.permissions = settings.added_to(&self.config.permissions);
        }
        self.context.project = Some(project);
        self.context.project_settings = settings;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn settings(value: Value) -> ProjectSettings {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn only_what_could_open_something_needs_an_admin() {
        let none = ProjectSettings::default();
        let restricted = json!({"permissions": {"network": {"deny": ["*"]}, "tools": {"ask": ["bash"]}}, "model": "m"});
        assert!(!settings(restricted).widens(&none));
        for wider in [
            json!({"permissions": {"network": {"ask": ["10.0.0.0/8"]}}}),
            json!({"permissions": {"secrets": {"allow": ["TOKEN"]}}}),
            json!({"mounts": [{"path": "/mnt/x", "host": "/etc"}]}),
            json!({"follow": "/etc"}),
        ] {
            let wider = settings(wider);
            assert!(wider.widens(&none) && !wider.widens(&wider) && !none.widens(&wider), "{wider:?}");
        }
    }

    #[test]
    fn a_rule_that_may_limit_an_admins_mount_goes_only_with_it() {
        let (mounts, rules) = (json!([{"path": "/mnt/x", "host": "/srv"}]), json!({"network": {"deny": ["*"]}}));
        let limited = settings(json!({"mounts": mounts, "permissions": rules}));
        assert!(settings(json!({"mounts": mounts})).widens(&limited));
        assert!(!ProjectSettings::default().widens(&limited));
    }

    #[test]
    fn a_question_opens_no_tool_that_the_configuration_keeps_closed() {
        let configured = serde_json::from_value(json!({"default": "deny", "tools": {"allow": ["read_file"]}})).unwrap();
        let all = settings(json!({"permissions": {"tools": {"ask": ["bash", "read_file"]}}})).added_to(&configured);
        assert_eq!((all.tools.deny, all.tools.ask), (vec!["bash".into()], vec!["read_file".into()]));
    }
}
