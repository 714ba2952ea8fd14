//! Accepts a reply without calls as the answer only if it is complete and not empty.

use chital_protocol::{ErrorCode, Finish, prompt};

use crate::{Halt, Hooks, Run};

const RETRIES: u32 = 2;
/// A long answer may need several replies.
const CONTINUATIONS: u32 = 8;

pub struct ReplyCheck;

impl Hooks for ReplyCheck {
    async fn before_finish(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        let state = run.session.state();
        let (Some(step), Some(current)) = (&state.step, &state.run) else { return Ok(()) };
        let is_blank = step.reply.text.trim().is_empty();
        let (notice, allowed, failure) = match step.reply.finish {
            Finish::Filtered => {
                let mut reason = "the provider's safety filter stopped the model's reply".to_owned();
                if !step.reply.filter_reason.is_empty() {
                    reason += &format!(" ({})", step.reply.filter_reason);
                }
                return Err(Halt::failed(ErrorCode::SafetyFilter, reason));
            }
            Finish::Length if is_blank => (
                prompt!("reply_all_thought"),
                RETRIES,
                "the model keeps using up its output limit before it says anything; raise its `max_tokens`",
            ),
            Finish::Length => (
                prompt!("reply_cut_off"),
                CONTINUATIONS,
                "the model's answer keeps hitting its output limit; raise its `max_tokens`",
            ),
            Finish::Complete if is_blank => (prompt!("reply_empty"), RETRIES, "the model keeps giving empty replies"),
            Finish::Complete => return Ok(()),
        };
        if current.idle_replies > allowed {
            let code = if step.reply.finish == Finish::Length { ErrorCode::OutputLimit } else { ErrorCode::ModelError };
            return Err(Halt::failed(code, failure));
        }
        Ok(run.session.notify(run.notice(&notice)).await?)
    }
}
