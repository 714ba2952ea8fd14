//! Detects an agent that repeats the same calls with the same results. It is warned first, and then stopped.

use std::{collections::VecDeque, time::Duration};

use chital_protocol::{ErrorCode, Event, Hash, Reply, ToolChoice, prompt};

use crate::{Halt, Hooks, Run};

/// The longest cycle of steps that is noticed.
const LONGEST_CYCLE: usize = 4;
/// After how many rounds of a cycle the model is warned, and after how many the run ends.
const ROUNDS: (usize, usize) = (4, 8);
/// The same for a cycle that waits or changes files, which may be polling or working through a queue.
const POLLING_ROUNDS: (usize, usize) = (20, 200);
const WAITING: Duration = Duration::from_secs(1);

/// Fingerprints of a run's newest steps, newest first, as many as it takes to detect a cycle.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Repeats(VecDeque<Fingerprint>);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Fingerprint {
    /// The sum of the hashes of the calls and results, since results arrive in any order.
    sum: u64,
    may_be_polling: bool,
}

impl Repeats {
    pub(crate) fn apply(&mut self, event: &Event, since_last: Duration) {
        let digest = |parts: &[&[u8]]| u64::from_le_bytes(Hash::of(&parts.concat()).0.as_chunks().0[0]);
        match event {
            Event::ModelReplied { reply, .. } => {
                let said = if reply.calls.is_empty() { digest(&[reply.text.as_bytes()]) } else { 0 };
                let calls = reply.calls.iter().map(|call| digest(&[call.name.as_bytes(), call.arguments.as_bytes()]));
                self.0.push_front(Fingerprint { sum: calls.fold(said, u64::wrapping_add), may_be_polling: false });
                self.0.truncate(LONGEST_CYCLE * POLLING_ROUNDS.1);
            }
            Event::CallFinished { result, changes, .. } => {
                let Some(step) = self.0.front_mut() else { return };
                let images = result.images.iter().map(|image| digest(&[&image.content.hash.0]));
                step.sum = images.fold(step.sum.wrapping_add(digest(&[result.text.as_bytes()])), u64::wrapping_add);
                step.may_be_polling |= since_last >= WAITING || !changes.is_empty();
            }
            _ => {}
        }
    }

    /// For each cycle length: the length, how many steps the current cycle has lasted, and its thresholds in steps.
    fn cycles(&self) -> impl Iterator<Item = (usize, usize, (usize, usize))> {
        (1..=LONGEST_CYCLE).map(|length| {
            let repeats =
                self.0.iter().zip(self.0.iter().skip(length)).take_while(|(new, old)| new.sum == old.sum).count();
            let may_be_polling = self.0.iter().take(length).any(|step| step.may_be_polling);
            let (warn, stop) = if may_be_polling { POLLING_ROUNDS } else { ROUNDS };
            (length, repeats + length, (warn * length, stop * length))
        })
    }
}

pub struct LoopGuard;

impl Hooks for LoopGuard {
    async fn before_model(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        let Some(current) = &run.session.state().run else { return Ok(()) };
        let long_cycle = current.repeats.cycles().find(|(_, steps, (warn, _))| steps >= warn);
        let Some((length, steps, (warn, stop))) = long_cycle else { return Ok(()) };
        let times = steps / length;
        if steps == warn {
            run.session.notify(run.notice(&prompt!("loop_warning", times = times))).await?;
        }
        if steps < stop {
            return Ok(());
        }

        run.session.notify(run.notice(&prompt!("loop_stop", times = times))).await?;
        let mut reason = format!("stopped in a loop: the same calls gave the same results {times} times");
        // This reply is not journaled as a step, or after a crash it would be taken for the run's answer.
        if let Ok(Reply { model, text, usage, cost, .. }) = run.ask(Some(ToolChoice::None)).await? {
            run.session.commit(vec![Event::ModelUsed { model, usage, cost }]).await?;
            if !text.trim().is_empty() {
                reason += &format!(". The agent's account:\n\n{text}");
            }
        }
        Err(Halt::failed(ErrorCode::NoProgress, reason))
    }
}
