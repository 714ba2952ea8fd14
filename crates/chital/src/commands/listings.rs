//! `agents`, `show`, `receipt` and `usage`.

use chital_protocol::{AgentId, Record, Seq, StepId, ThreadId, text};
use chital_service::{Error, Result, history::History, store::Spent};
use console::Alignment::{Left, Right};

use super::App;
use crate::display::{self, Detail, Transcript};

/// `show` prints a long thread in parts of this many events, so that it starts at once and needs little memory.
const PAGE: usize = 1000;

impl App {
    pub(super) fn agents(&self) -> Result<()> {
        #[derive(serde::Serialize)]
        struct Named {
            name: String,
            #[serde(flatten)]
            of: chital_service::config::AgentType,
        }
        let types = self.runner.config.agent_types().into_iter().map(|(name, of)| Named { name, of });
        if self.global.json {
            display::json(&types.collect::<Vec<_>>());
            return Ok(());
        }
        let rows = types.map(|Named { name, of }| {
            let allowed = of.tools.map_or("all".into(), |tools| tools.join(", "));
            let but = of
                .disallowed_tools
                .filter(|it| !it.is_empty())
                .map_or(String::new(), |it| format!(" but {}", it.join(", ")));
            [name, text::one_line(&of.description.unwrap_or_default(), 60), allowed + &but]
        });
        display::table([("AGENT", Left), ("FOR", Left), ("TOOLS", Left)], rows);
        Ok(())
    }

    pub(super) async fn receipt(&self, id: &ThreadId) -> Result<()> {
        let view = self.service.view(&self.thread(id).await?).await?;
        let receipt = view
            .shared
            .receipt
            .as_ref()
            .ok_or_else(|| Error::Usage(format!("no run of thread `{id}` has ended, so it has no receipt")))?;
        if self.global.json {
            display::json(receipt)
        } else {
            display::out(&display::receipt(receipt, Detail::Full))
        }
        Ok(())
    }

    pub(super) async fn show(
        &self,
        id: &ThreadId,
        full: bool,
        agent: Option<AgentId>,
        request: Option<StepId>,
    ) -> Result<()> {
        let thread = self.thread(id).await?;
        if let Some(agent) = agent.filter(|agent| !agent.is_lead())
            && thread.records_back(agent, 0..=Seq::MAX, 1).await?.is_empty()
        {
            return Err(Error::Usage(format!("this thread has no sub-agent {agent}")));
        }
        if let Some(step) = request {
            display::out(&String::from_utf8_lossy(&History::new(&self.runner, &thread).request(step).await?));
            return Ok(());
        }
        let is_shown = |record: &Record| agent.is_none_or(|agent| record.agent == agent);
        if self.global.json {
            let records = thread.records_in(agent, 0..=Seq::MAX).await?;
            display::json(&records.into_iter().filter(is_shown).collect::<Vec<_>>());
            return Ok(());
        }
        let detail = if full { Detail::Full } else { Detail::History };
        let mut transcript = Transcript::new(detail, agent.unwrap_or_default(), Some(id.clone()));
        for first in (1..=thread.last_seq().await?).step_by(PAGE) {
            let page = thread.records_in(agent, first..=first + PAGE as Seq - 1).await?;
            for (style, line) in page.into_iter().filter(is_shown).flat_map(|record| transcript.lines(&record)) {
                display::out_styled(&style.apply_to(display::harmless(&line)).to_string());
            }
        }
        display::note(&format!("Status: {}", thread.status().await?.as_str()));
        Ok(())
    }

    pub(super) async fn usage(&self) -> Result<()> {
        let spent = self.runner.store.spending(&self.global.user).await?;
        if self.global.json {
            display::json(&spent);
            return Ok(());
        }
        if spent.is_empty() {
            display::note("No model has been called yet.");
            return Ok(());
        }
        let by_model = Spent::totals(spent.iter().map(|row| Spent { thread: "(all)".into(), ..row.clone() }));
        let rows = spent.iter().chain(by_model.iter().filter(|_| by_model.len() < spent.len()));
        let rows = rows.map(|Spent { thread, model, calls, usage, cost }| {
            [
                thread.clone(),
                model.clone(),
                calls.to_string(),
                format!("{}{}", if usage.estimated { "~" } else { "" }, usage.input_tokens),
                format!("{} ({}%)", usage.cached_tokens, usage.cached_percent()),
                usage.output_tokens.to_string(),
                cost.as_ref().map_or("no prices".into(), ToString::to_string),
            ]
        });
        let columns = [
            ("THREAD", Left),
            ("MODEL", Left),
            ("CALLS", Right),
            ("INPUT", Right),
            ("CACHED", Right),
            ("OUTPUT", Right),
            ("COST", Right),
        ];
        display::table(columns, rows);
        Ok(())
    }
}
