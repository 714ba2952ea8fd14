//! Lean mode, in which a small model works by writing blocks of code.
//!
//! Such a model writes far better code in a Markdown block than in the JSON of a call, and far worse as soon as its
//! request lists any tool.

mod blocks;
mod drafts;
mod folder;

use std::sync::Arc;

use async_trait::async_trait;
use chital_agent::{Halt, Middleware, Run, State, pattern, prompt};
use chital_delivery::Request;
use chital_protocol::Reply;
use chital_tools::preview::preview;

use crate::staff::Premises;

/// A model that has not got its code to run after so many steps in a row is not going to.
const MAX_ERRORS_IN_A_ROW: usize = 4;

pub(crate) struct Lean(pub Arc<Premises>);

#[async_trait]
impl Middleware for Lean {
    async fn before_model(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        if !run.is_lean() {
            return Ok(());
        }
        let errors = errors_in_a_row(run.session.state());
        if errors >= MAX_ERRORS_IN_A_ROW {
            return Err(Halt::failed(format!("the model's code failed {errors} times in a row; try a larger model")));
        }
        if !run.session.id().is_lead() {
            return Ok(());
        }
        let delivered = folder::update(run).await?;
        let (missing, state) = (folder::missing_names(run), run.session.state());
        let has_step = state.run.as_ref().is_some_and(|run| run.has_made_calls);
        if !has_step && let Some(path) = folder::uncopied_upload(run) {
            run.session.notify(run.notice(&prompt!("lean_not_copied", path = path))).await?;
        }
        let state = run.session.state();
        let advice = match () {
            // The checks have just said what is wrong.
            _ if state.run.as_ref().is_some_and(|run| run.checks.iter().any(|it| !it.passed))
                && !has_results(state) =>
            {
                return Ok(());
            }
            _ if errors > 0 => remedy(run),
            _ if !missing.is_empty() && has_step => prompt!("lean_missing", names = missing.join(", ")),
            // Left to itself, it splits lines at commas and takes the header for a row.
            _ if !missing.is_empty() && folder::has_csv_upload(run) => {
                format!("{} {}", prompt!("lean_begin", names = missing.join(", ")), prompt!("lean_csv"))
            }
            _ if !missing.is_empty() => prompt!("lean_begin", names = missing.join(", ")),
            _ if !delivered.is_empty() => prompt!("lean_written"),
            _ => return Ok(()),
        };
        // Its code rarely prints what it wrote.
        let shown =
            preview(run, &self.0.converter, if errors > 0 { Vec::new() } else { delivered }, "/mnt/user-data/outputs/")
                .await?;
        run.session.commit(Vec::from_iter(shown)).await?;
        Ok(run.session.notify(run.notice(&advice)).await?)
    }

    async fn after_model(&self, run: &mut Run<'_>, reply: &mut Reply) -> Result<(), Halt> {
        if run.is_lean() {
            blocks::make_call(reply, run);
            if let Some(sandboxes) = &self.0.sandboxes {
                drafts::choose(run, reply, &sandboxes.checker).await?;
            }
        }
        Ok(())
    }
}

/// The names of the files that the contract or the request asks for.
fn wanted_names(state: &State) -> Vec<String> {
    let expected = state.run.iter().flat_map(|run| &run.contract.expect).map(|file| file.path.clone());
    let requested = Request::new(state.request()).files().into_iter().map(|file| file.name);
    let mut names: Vec<String> =
        expected.chain(requested).map(|path| path.rsplit('/').next().unwrap_or_default().into()).collect();
    names.dedup();
    names
}

/// Whether the newest step made a call.
fn has_results(state: &State) -> bool {
    state.conversation.exchanges().next_back().is_some_and(|last| !last.results.is_empty())
}

/// Told only that its code failed, a small model tends to send the same code again.
fn remedy(run: &Run<'_>) -> String {
    match missing_module(run.session.state()) {
        Some(module) => prompt!("lean_no_module", module = module),
        None => prompt!("lean_error"),
    }
}

/// The module that the newest step could not import.
fn missing_module(state: &State) -> Option<String> {
    let error = pattern!(r"ModuleNotFoundError: No module named '([\w.]{1,60})'");
    let last = state.conversation.exchanges().next_back()?;
    last.results.iter().find_map(|result| Some(error.captures(&result.text)?[1].into()))
}

/// How many of the newest steps ended in one of Python's errors.
fn errors_in_a_row(state: &State) -> usize {
    let has_failed =
        |text: &str| text.contains("Traceback (most recent call last)") || text.contains("  File \"<call ");
    let is_of_this_request = |step: u32| state.said.last().is_none_or(|said| step > said.after_step);
    let steps = state.conversation.exchanges().rev().take_while(|it| is_of_this_request(it.step));
    steps.take_while(|it| it.results.iter().any(|result| has_failed(&result.text))).count()
}
