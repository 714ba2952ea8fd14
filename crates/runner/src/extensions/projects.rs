//! The thread's project: its instructions, its folder of files, and the tools for both.

use chital_agent::AgentState;
use chital_projects::checkout::Pull;
use chital_protocol::{Delta, ProjectRole, prompt, text};
use chital_store::projects::Project;

use crate::{
    AgentBuilder, DeclaredTool, Extension, Result, RunSetup,
    projects::{
        INSTRUCTIONS_TOOL, InstructionsTool, SEARCH_TOOL, SaveAfterCalls, SearchTool, ShowProjectFiles, seen_revision,
    },
};

pub struct Projects;

/// What to fetch for a lead that gets no new message. A call that has yet to run was written for the files as they were.
pub(super) fn pull_for(lead: &AgentState, project: Option<&Project>) -> Pull {
    match lead.open_calls().next() {
        Some(_) => Pull::AsSeenAt(project.and_then(|project| seen_revision(lead, project)).unwrap_or(0)),
        None => Pull::Everything,
    }
}

impl Extension for Projects {
    fn tools(&self) -> Vec<DeclaredTool> {
        let mut tools = DeclaredTool::allowed(&[SEARCH_TOOL]);
        tools.push(DeclaredTool::asked(INSTRUCTIONS_TOOL));
        tools
    }

    async fn prepare_run(&self, run: &mut RunSetup<'_>) -> Result<()> {
        let (project, environment) = (run.factory.runner.context.project.as_ref(), &run.factory.environment);
        let what = if run.message.is_none() { pull_for(run.session.state(), project) } else { Pull::Everything };
        let pushed = environment.refresh_project(project, what, run.stop).await?;
        if !pushed.conflicts.is_empty() {
            let kept_at = text::list(pushed.conflicts.into_iter().map(|(_, kept_at)| kept_at));
            run.session
                .tell(Delta::Warning(format!("this thread's conflicting changes are in the project as:\n{kept_at}")));
        }
        Ok(())
    }

    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        let Some(project) = agent.runner.context.project.clone() else { return };
        let (may_write, is_lead) = (project.role >= ProjectRole::Write, agent.spec.id.is_lead());
        let line = if may_write && is_lead { prompt!("mount_project") } else { prompt!("mount_project_to_read") };
        agent.prompt.project = format!("\n{line}");
        if !project.instructions.trim().is_empty() {
            let section = prompt!("project_instructions", instructions = project.instructions.trim());
            agent.prompt.persona += &format!("\n\n{section}");
        }
        // A search shows what the files hold, so it is only for an agent that may read them.
        if agent.may_use("read_file") && agent.has_large_window() && (is_lead || project.file_count > 0) {
            let (runner, environment) = (agent.factory.runner.clone(), agent.environment.clone());
            agent.add_tool(SearchTool { runner, environment, project: project.clone() });
        }
        if may_write {
            agent.add_hooks(SaveAfterCalls(agent.environment.project.clone()));
        }
        if is_lead {
            if may_write && agent.has_large_window() {
                agent.add_tool(InstructionsTool(project.clone()));
            }
            agent.add_hooks(ShowProjectFiles::new(agent.environment.clone(), project));
        }
    }
}
