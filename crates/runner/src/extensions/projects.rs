//! The thread's project: its instructions, its folder of files, and the tools for both.

use chital_projects::checkout::Pull;
use chital_protocol::{Delta, ProjectRole, prompt, text};

use crate::{
    AgentBuilder, DeclaredTool, Extension, Result, RunSetup,
    projects::{
        INSTRUCTIONS_TOOL, InstructionsTool, SEARCH_TOOL, SaveAfterCalls, SearchTool, ShowProjectFiles, seen_revision,
    },
};

pub struct Projects;

impl Extension for Projects {
    fn tools(&self) -> Vec<DeclaredTool> {
        let mut tools = DeclaredTool::allowed(&[SEARCH_TOOL]);
        tools.push(DeclaredTool::asked(INSTRUCTIONS_TOOL));
        tools
    }

    async fn prepare_run(&self, run: &mut RunSetup<'_>) -> Result<()> {
        let (project, environment) = (run.factory.runner.context.project.as_ref(), &run.factory.environment);
        // A call that is about to resume was written for the files as they were.
        let is_amid_step = run.message.is_none() && run.session.state().open_calls().next().is_some();
        let seen = project.and_then(|project| seen_revision(run.session.state(), project));
        let what = if is_amid_step { Pull::AsSeenAt(seen.unwrap_or(0)) } else { Pull::Everything };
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
