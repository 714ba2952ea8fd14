//! The host's handle on a command and on every process that it started.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader},
    sync::{mpsc, watch},
};
use tokio_util::io::StreamReader;

use crate::{
    Activity, TerminalSize,
    mirror::{Direction, Mirror},
    wire::{Limit, SupervisorCommand},
};

/// Unread output is cut to this many bytes from its start, and as many from its end.
const KEPT_BYTES: usize = 2 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    pub argv: Vec<String>,
    /// Variables added to the sandbox's own environment.
    pub env: BTreeMap<String, String>,
    /// Whether the program has a standard input.
    pub interactive: bool,
    /// Sends all of the standard output to [`Job::pipes`]. The job's output is then only its standard error.
    pub piped: bool,
    /// Gives the program a pseudo-terminal as its standard input, output and error.
    pub terminal: Option<TerminalSize>,
    /// `argv` are arguments for Chital's own binary.
    pub is_own: bool,
    /// If present, the program and its children can write only within these paths, which must exist and contain no
    /// link.
    pub writable: Option<Vec<String>>,
}

impl Program {
    pub fn new(argv: &[&str]) -> Self {
        Self { argv: argv.iter().map(ToString::to_string).collect(), ..Self::default() }
    }

    pub fn bash(script: &str) -> Self {
        // `--` keeps a command that begins with a dash from being read as options.
        Self::new(&["bash", "-c", "--", script])
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    NotStarted(String),
    /// The sandbox itself ended.
    Lost,
}

/// Standard output and standard error, interleaved as they were written.
#[derive(Debug, Default)]
pub struct Output {
    pub head: Vec<u8>,
    /// How many bytes between the head and the tail were not kept.
    pub dropped: u64,
    pub tail: Vec<u8>,
}

impl Output {
    pub fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        if self.tail.len() > 2 * KEPT_BYTES {
            self.dropped += self.tail.drain(..self.tail.len() - KEPT_BYTES).len() as u64;
        }
    }

    pub fn total(&self) -> u64 {
        self.dropped + (self.head.len() + self.tail.len()) as u64
    }

    /// Removes the last occurrence of `mark`.
    pub fn remove(&mut self, mark: &str) {
        if self.dropped == 0 {
            self.head.append(&mut self.tail);
        }
        for part in [&mut self.tail, &mut self.head] {
            if let Some(at) = memchr::memmem::rfind(part, mark.as_bytes()) {
                part.drain(at..at + mark.len());
                return;
            }
        }
    }

    /// The last `length` bytes, or all if there are fewer.
    pub fn ending(&self, length: usize) -> Vec<u8> {
        let from_tail = length.min(self.tail.len());
        let from_head = (length - from_tail).min(self.head.len());
        [&self.head[self.head.len() - from_head..], &self.tail[self.tail.len() - from_tail..]].concat()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub output: Output,
    pub exit: Option<Exit>,
    pub hit: Option<Limit>,
    pub gone: bool,
    /// The standard output of a piped job, until [`Job::pipes`] takes it.
    pub stdout: Option<mpsc::UnboundedReceiver<Bytes>>,
    /// How many probes of the terminal have been sent.
    pub probes: u64,
    /// The newest answer to one, with that probe's number.
    pub activity: Option<(u64, Activity)>,
}

impl Progress {
    /// Appends warnings about files that were not copied. A job that was killed at its disk limit does not need them.
    pub fn append_warnings(&mut self, mirror: Option<&Mirror>) {
        let warnings = mirror.map(Mirror::take_warnings).unwrap_or_default();
        for warning in warnings.iter().filter(|_| !matches!(self.hit, Some(Limit::Disk { .. }))) {
            let gap = if matches!(self.output.ending(1)[..], [] | [b'\n']) { "" } else { "\n" };
            self.output.push(format!("{gap}[{warning}]\n").as_bytes());
        }
    }
}

#[derive(Clone)]
pub struct Job {
    pub(crate) number: u32,
    pub(crate) progress: Arc<watch::Sender<Progress>>,
    pub(crate) commands: mpsc::UnboundedSender<SupervisorCommand>,
    pub(crate) mirror: Option<Arc<Mirror>>,
}

impl Job {
    /// How the first process ended, if it has.
    pub fn exit(&self) -> Option<Exit> {
        self.progress.borrow().exit.clone()
    }

    pub fn hit(&self) -> Option<Limit> {
        self.progress.borrow().hit
    }

    /// True while any of its processes lives.
    pub fn is_alive(&self) -> bool {
        !self.progress.borrow().gone
    }

    /// The output since the last call.
    pub fn take_output(&self) -> Output {
        let mut taken = Output::default();
        self.progress.send_modify(|progress| taken = std::mem::take(&mut progress.output));
        taken
    }

    pub async fn exited(&self) {
        self.until(|progress| progress.exit.is_some()).await;
    }

    pub async fn gone(&self) {
        self.until(|progress| progress.gone).await;
    }

    /// Waits until there is output to take, or the job is gone.
    pub async fn has_output(&self) {
        self.until(|progress| progress.gone || progress.output.total() > 0).await;
    }

    /// What the job's foreground programs are doing, given all input so far. None if its first process has ended. An
    /// interactive job does not answer.
    pub async fn activity(&self) -> Option<Activity> {
        let mut number = 0;
        self.progress.send_if_modified(|progress| {
            progress.probes += 1;
            number = progress.probes;
            false
        });
        let _ = self.commands.send(SupervisorCommand::Probe { job: self.number, number });
        self.until(|it| it.exit.is_some() || it.activity.as_ref().is_some_and(|(answered, _)| *answered >= number))
            .await;
        let progress = self.progress.borrow();
        progress.activity.clone().filter(|_| progress.exit.is_none()).map(|(_, activity)| activity)
    }

    pub fn resize(&self, size: TerminalSize) {
        let _ = self.commands.send(SupervisorCommand::Resize { job: self.number, size });
    }

    /// Waits until `mark` appears in the output, or the first process ends.
    pub async fn printed(&self, mark: &str) {
        let mut searched = 0;
        self.until(|Progress { output, exit, .. }| {
            let new = output.total().saturating_sub(std::mem::replace(&mut searched, output.total()));
            exit.is_some() || memchr::memmem::find(&output.ending(new as usize + mark.len()), mark.as_bytes()).is_some()
        })
        .await;
        self.fetch_files().await;
    }

    /// Copies to the host what the job has written so far. That is already done once it has exited or printed a mark.
    pub async fn fetch_files(&self) {
        if let Some(mirror) = self.mirror.as_ref().filter(|_| self.is_alive()) {
            mirror.copy(Direction::Out).await;
            self.progress.send_modify(|progress| progress.append_warnings(Some(mirror)));
        }
    }

    /// Writes to the standard input of an interactive job, or types into its terminal.
    pub fn write(&self, text: String) {
        let _ = self.commands.send(SupervisorCommand::Input { job: self.number, text });
    }

    /// The standard input and output of an interactive, piped job. The input is passed on in lines of text.
    pub fn pipes(&self) -> (impl AsyncWrite + Send + Unpin + use<>, impl AsyncRead + Send + Unpin + use<>) {
        let ((stdin, typed), job, mut stdout) = (tokio::io::duplex(64 << 10), self.clone(), None);
        tokio::spawn(async move {
            let mut lines = BufReader::new(typed).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                job.write(line + "\n");
            }
        });
        self.progress.send_modify(|progress| stdout = progress.stdout.take());
        let pieces = futures::stream::poll_fn(move |context| match &mut stdout {
            Some(stdout) => stdout.poll_recv(context).map(|piece| piece.map(std::io::Result::Ok)),
            None => std::task::Poll::Ready(None),
        });
        (stdin, StreamReader::new(pieces))
    }

    /// The last `length` bytes of the output that has not been taken.
    pub fn output_ending(&self, length: usize) -> Vec<u8> {
        self.progress.borrow().output.ending(length)
    }

    /// Sends SIGINT, as Ctrl-C would.
    pub fn interrupt(&self) {
        let _ = self.commands.send(SupervisorCommand::Interrupt { job: self.number });
    }

    /// Ends every process of the job, also those that left its session.
    pub async fn kill(&self) {
        let _ = self.commands.send(SupervisorCommand::Kill { job: self.number });
        // The wait is bounded, since a process that is stuck in the kernel cannot be killed.
        let _ = tokio::time::timeout(std::time::Duration::from_secs(10), self.gone()).await;
    }

    /// Begins to end the job, because it has passed a limit that its caller keeps.
    pub fn stop_at(&self, limit: Limit) {
        self.progress.send_modify(|progress| progress.hit = progress.hit.or(Some(limit)));
        let _ = self.commands.send(SupervisorCommand::Kill { job: self.number });
    }

    async fn until(&self, test: impl FnMut(&Progress) -> bool) {
        let _ = self.progress.subscribe().wait_for(test).await;
    }
}
