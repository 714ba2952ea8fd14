//! Warns an agent whose budget runs low. Once it is spent, the run pauses or the sub-agent ends.

use chital_protocol::{Event, Outcome, prompt, text};

use crate::{Halt, Hooks, Meter, Run, Session};

pub struct Budgets;

impl Hooks for Budgets {
    async fn before_model(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        match run.session.over_budget() {
            Some(outcome) => Err(Halt::Stop(outcome)),
            None if run.session.writer().with_state(|shared| shared.is_out_of_budget(run.session.id())) => {
                Err(Halt::Stop(Outcome::Suspended))
            }
            None => warn_if_low(run).await,
        }
    }
}

/// The warning comes once for each budget, early enough for the agent to deliver what it has.
async fn warn_if_low(run: &mut Run<'_>) -> Result<(), Halt> {
    if run.session.state().run.as_ref().is_none_or(|run| run.was_warned_of_budget) {
        return Ok(());
    }
    let low = run.session.writer().with_state(|shared| shared.meters_of(run.session.id()).find_map(Meter::running_low));
    if let Some(left) = low {
        run.session.commit(vec![Event::BudgetWarned, run.notice(&prompt!("budget_low", left = left))]).await?;
    }
    Ok(())
}

impl Session {
    /// The outcome to stop with, if the agent has reached its own limits. The lead's limits cover the whole run.
    pub fn over_budget(&self) -> Option<Outcome> {
        let (budget, amount) = self.writer().with_state(|shared| {
            shared.registry.member(self.id()).map_or(&shared.meter, |member| &member.meter).exhausted()
        })?;
        Some(Outcome::OverBudget { budget, summary: self.account(&format!("Paused at its budget, after {amount}.")) })
    }

    /// Summarises the agent's progress from the journal, because asking the model would cost more and could fail.
    pub fn account(&self, opening: &str) -> String {
        let (state, mut summary) = (self.state(), opening.to_owned());
        let last_words =
            state.conversation.exchanges().rev().map(|exchange| &exchange.reply.text).find(|text| !text.is_empty());
        if let Some(words) = last_words {
            summary += &format!("\n\nThe agent last said: {}", text::one_line(words, 600));
        }
        if !state.todos.is_empty() {
            summary += "\n\nPlan:";
            summary.extend(state.todos.iter().map(|todo| format!("\n  {todo}")));
        }
        // A sub-agent's files are in its result.
        let made: String = self.writer().with_state(|shared| {
            let newest = shared.made_by(self.id()).into_iter().take(if self.id().is_lead() { 10 } else { 0 });
            newest.map(|path| format!("\n  {}", path.short())).collect()
        });
        if !made.is_empty() {
            summary += &format!("\n\nNewest files:{made}");
        }
        summary
    }
}
