//! Lean mode, in which a small model works by writing blocks of code.
//!
//! Such a model writes far better code in a Markdown block than in the JSON of a call, and far worse as soon as its
//! request lists any tool.

mod advice;
mod blocks;
mod drafts;
mod folder;
mod slips;
mod wanted;

use std::sync::Arc;

use chital_agent::{AgentState, Halt, Hooks, Run, prompt};
use chital_protocol::{ErrorCode, Reply};
use chital_tools::preview::preview;

use self::{advice::advice, wanted::Wanted};
use crate::{AgentBuilder, Environment, Extension};

/// A model whose code has failed this many times in a row is unlikely to fix it.
const MAX_ERRORS_IN_A_ROW: usize = 4;

pub struct Lean;

impl Extension for Lean {
    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        agent.add_hooks(LeanHooks(agent.environment.clone()));
    }
}

struct LeanHooks(Arc<Environment>);

impl Hooks for LeanHooks {
    async fn before_model(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        if !run.is_lean() {
            return Ok(());
        }
        let errors = errors_in_a_row(run.session.state());
        if errors >= MAX_ERRORS_IN_A_ROW {
            let reason = format!("the model's code failed {errors} times in a row; try a larger model");
            return Err(Halt::failed(ErrorCode::NoProgress, reason));
        }
        if !run.session.id().is_lead() {
            return Ok(());
        }
        let wanted = Wanted::of(run);
        let delivered = folder::update(run, &wanted.names).await?;
        if !has_made_calls(run.session.state())
            && let Some(path) = folder::uncopied_upload(run)
        {
            run.session.notify(run.notice(&prompt!("lean_not_copied", path = path))).await?;
        }
        let Some(advice) = advice(run, &wanted.missing(run), !delivered.is_empty()) else { return Ok(()) };
        // A small model's code rarely prints what it wrote, so show it a preview.
        let written = if errors > 0 { Vec::new() } else { delivered };
        let shown = preview(run, &self.0.converter, written, "/mnt/user-data/outputs/").await?;
        run.session.commit(Vec::from_iter(shown)).await?;
        Ok(run.session.notify(run.notice(&advice)).await?)
    }

    async fn after_model(&self, run: &mut Run<'_>, reply: &mut Reply) -> Result<(), Halt> {
        if run.is_lean() {
            let wanted = Wanted::of(run);
            blocks::make_call(reply, run, &wanted);
            if let Some(sandboxes) = &self.0.sandboxes {
                drafts::choose(run, reply, &wanted, &sandboxes.checker).await?;
            }
        }
        Ok(())
    }
}

fn has_made_calls(state: &AgentState) -> bool {
    state.run.as_ref().is_some_and(|run| run.has_made_calls)
}

fn has_failed_checks(state: &AgentState) -> bool {
    state.run.as_ref().is_some_and(|run| run.checks.iter().any(|check| !check.passed))
}

/// How many of the newest steps ended in one of Python's errors.
fn errors_in_a_row(state: &AgentState) -> usize {
    let has_failed =
        |text: &str| text.contains("Traceback (most recent call last)") || text.contains("  File \"<call ");
    let is_of_this_request = |step: u32| state.said.last().is_none_or(|said| step > said.after_step);
    let steps = state.conversation.exchanges().rev().take_while(|it| is_of_this_request(it.step));
    steps.take_while(|it| it.results.iter().any(|result| has_failed(&result.text))).count()
}
