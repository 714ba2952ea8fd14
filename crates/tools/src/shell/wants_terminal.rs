//! Recognises a command that wants input or a terminal, and has neither.

use std::time::Duration;

use chital_sandbox::{Activity, Job};

/// A command that ends sooner is never probed.
const PROBE_PERIOD: Duration = Duration::from_secs(1);
/// The complaint or the prompt is among the last things printed.
pub const ENDING_BYTES: usize = 1500;

/// What programs say when they fail for that reason, in lower case.
const COMPLAINTS: [&str; 15] = [
    "eof when reading a line",
    "bdbquit",
    "not a tty",
    "no tty",
    "failed tty get",
    "non-tty",
    "not a terminal",
    "not from a terminal",
    "terminal is required",
    "requires a terminal",
    "interactive terminal",
    "/dev/tty",
    "inappropriate ioctl for device",
    "could not read username",
    "could not read password",
];
const QUESTIONS: [&str; 5] = ["[y/n", "(y/n", "[yes/no", "(yes/no", "password:"];
/// A debugger that gets no input quits, often without an error.
const DEBUGGERS: [&str; 3] = ["(pdb)", "(gdb)", "ipdb>"];

pub fn wants_terminal(ending: &str, has_failed: bool) -> bool {
    let ending = ending.to_lowercase();
    let has = |text: &str, signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
    let unfinished_line = ending.rsplit('\n').next().unwrap_or_default();
    // After a question, a command that fails has usually added a line to say that it gives up.
    let last_lines = || ending.lines().rev().take(3);
    has_failed && (has(&ending, &COMPLAINTS) || last_lines().any(|line| has(line, &QUESTIONS)))
        || has(unfinished_line, &QUESTIONS)
        || DEBUGGERS.iter().any(|prompt| ending.trim_end().ends_with(prompt))
}

/// Returns when the command has ended, or else with the name of a program of it that waits for keys that cannot come.
pub async fn exited_or_stuck(job: &Job) -> Option<String> {
    while tokio::time::timeout(PROBE_PERIOD, job.exited()).await.is_err() {
        if let Some(Activity::Reading(reader)) = job.activity().await
            && reader.timeout.is_none()
        {
            return Some(reader.argv.into_iter().next().unwrap_or_default());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prompts_and_complaints_are_told_from_text_that_mentions_them() {
        for (output, has_failed, expected) in [
            ("Name: Traceback (most recent call last):\nEOFError: EOF when reading a line\n", true, true),
            ("bash: line 1: /dev/tty: No such device or address\n", true, true),
            ("Do you want to continue? [Y/n] Abort.\n", true, true),
            ("Overwrite (y/n)? ", false, true),
            ("-> total = 0\n(Pdb) \n", false, true),
            ("setup.py:4: input('Go on? [y/N]')\n", false, false),
            ("tty.c:9: open(\"/dev/tty\")\n", false, false),
            ("1 failed\n", true, false),
        ] {
            assert_eq!(wants_terminal(output, has_failed), expected, "{output}");
        }
    }
}
