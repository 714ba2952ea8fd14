//! Hooks into the agent's loop. A hook acts by committing events, so a crash loses none of its work.

mod allowance;
mod budget;
mod context;
mod images;
mod inbox;
mod loops;
mod replies;

use chital_models::ModelError;
use chital_policy::Action;
use chital_protocol::{Reply, Rule, ToolCall, Verdict};
use dynosaur::dynosaur;

pub use self::{
    allowance::SkillAllowances,
    budget::Budgets,
    context::{Compactor, share_bytes},
    images::ImageLimits,
    inbox::{FinalInboxCheck, Inbox},
    loops::{LoopGuard, Repeats},
    replies::ReplyCheck,
};
use crate::{Concurrency, Halt, Result, Run, ToolOutput};

/// A hook's reason to deny a call, or to ask a person about it.
pub struct Objection {
    pub verdict: Verdict,
    pub rule: Rule,
    /// What the model is told if the call is denied.
    pub explanation: String,
}

#[dynosaur(pub DynHooks = dyn(box) Hooks, bridge(dyn))]
pub trait Hooks: Send + Sync {
    /// Called once the start or resumption of a run has been committed, with its message if it has one.
    fn on_run_start(&self, _run: &mut Run<'_>, _has_message: bool) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Called before each model request, which may be more than once for a step.
    fn before_model(&self, _run: &mut Run<'_>) -> impl Future<Output = Result<(), Halt>> + Send {
        async { Ok(()) }
    }

    /// May change a reply before it is journaled.
    fn after_model(&self, _run: &mut Run<'_>, _reply: &mut Reply) -> impl Future<Output = Result<(), Halt>> + Send {
        async { Ok(()) }
    }

    /// May add a decision to those of the policy. It is journaled with the call's start or its request for approval.
    /// A call that has not started, or that is run again after a crash, is judged again.
    fn before_call(
        &self,
        _run: &Run<'_>,
        _tool: &str,
        _actions: &[Action],
    ) -> impl Future<Output = Option<Objection>> + Send {
        async { None }
    }

    /// May change a call's output before it is journaled.
    fn after_call(
        &self,
        _run: &Run<'_>,
        _call: &ToolCall,
        _concurrency: Concurrency,
        _output: &mut ToolOutput,
    ) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Called when the model has failed after all retries. Returns true if it made a change that is worth another try.
    fn on_model_error(
        &self,
        _run: &mut Run<'_>,
        _error: &ModelError,
    ) -> impl Future<Output = Result<bool, Halt>> + Send {
        async { Ok(false) }
    }

    /// The model has replied without a call. Committing a message or a notice keeps the run going.
    fn before_finish(&self, _run: &mut Run<'_>) -> impl Future<Output = Result<(), Halt>> + Send {
        async { Ok(()) }
    }
}
