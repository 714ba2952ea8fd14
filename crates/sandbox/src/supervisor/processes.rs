//! Which processes belong to which job.
//!
//! A process can leave its group, its session and its parent, and clear its environment, as daemons do. What it keeps
//! is its resource limits. So each job is marked by its own value of RLIMIT_LOCKS, which Linux has ignored since 2.4.25.
//! A process that rewrites its mark stays within the sandbox and its limits, and ends with it.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    fs,
    time::Duration,
};

use rustix::process::{Pid, Signal, getpid, kill_process};

use crate::wire::{Limit, WatchdogLimits};

#[derive(Clone, Copy)]
pub struct Processes {
    /// The upper half of every mark, which tells our jobs from those of other supervisors on the same host.
    supervisor_id: u32,
    /// True in a PID namespace, where every visible process is ours even if it has no mark.
    confined: bool,
}

struct Process {
    pid: Pid,
    job: Option<u32>,
    threads: u64,
    /// Pages shared since a fork count in full.
    resident_kb: u64,
}

impl Processes {
    pub fn new(confined: bool) -> Self {
        Self { supervisor_id: fastrand::u32(1..1 << 30), confined }
    }

    pub fn is_confined(self) -> bool {
        self.confined
    }

    pub fn memory_bytes(self) -> u64 {
        self.list().map(|process| proportional_kb(&process) * 1024).sum()
    }

    /// The inodes of the sockets that our processes have open.
    pub fn socket_inodes(self) -> HashSet<u64> {
        let descriptors = self.list().filter_map(|process| fs::read_dir(format!("/proc/{}/fd", process.pid)).ok());
        let targets = descriptors.flatten().filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        targets
            .filter_map(|target| target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok())
            .collect()
    }

    /// Marks what is spawned from now on.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn mark_next(self, job: u32) {
        #[cfg(target_os = "linux")]
        {
            use rustix::process::{Resource, Rlimit, setrlimit};
            let mark = u64::from(self.supervisor_id) << 32 | u64::from(job);
            let _ = setrlimit(Resource::Locks, Rlimit { current: Some(mark), maximum: None });
        }
    }

    pub fn any_of(self, job: u32) -> bool {
        // The list is read twice, since one pass can miss a daemon that forks and exits during it.
        (0..2).any(|_| self.list().any(|process| process.job == Some(job)))
    }

    /// Ends one job, or all.
    pub async fn kill(self, job: Option<u32>) {
        for _ in 0..500 {
            let targets: Vec<Pid> =
                self.list().filter(|process| job.is_none() || process.job == job).map(|p| p.pid).collect();
            if targets.is_empty() {
                return;
            }
            // All are frozen first, or a shell whose child died would go on to its next command.
            for signal in [Signal::STOP, Signal::KILL] {
                targets.iter().for_each(|pid| _ = kill_process(*pid, signal));
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    /// If the sandbox is over a limit, returns the job that uses most. If unmarked processes use most, it kills them.
    pub fn enforce(self, limits: WatchdogLimits) -> Option<(u32, Limit)> {
        let all: Vec<Process> = self.list().collect();
        let total = |measure: fn(&Process) -> u64| all.iter().map(measure).sum::<u64>();
        let memory_kb = limits.memory_bytes / 1024;
        let (limit, measure): (_, fn(&Process) -> u64) = if total(|process| process.threads) > limits.processes {
            (Limit::Processes, |process| process.threads)
        } else if total(|process| process.resident_kb) > memory_kb && total(proportional_kb) > memory_kb {
            (Limit::Memory, |process| process.resident_kb)
        } else {
            return None;
        };
        let mut by_job: HashMap<Option<u32>, u64> = HashMap::new();
        all.iter().for_each(|process| *by_job.entry(process.job).or_default() += measure(process));
        let (job, _) = by_job.into_iter().min_by_key(|(_, amount)| Reverse(*amount))?;
        if job.is_none() {
            all.iter()
                .filter(|process| process.job.is_none())
                .for_each(|process| _ = kill_process(process.pid, Signal::KILL));
        }
        Some((job?, limit))
    }

    /// Our living processes, apart from the supervisor.
    fn list(self) -> impl Iterator<Item = Process> {
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?).filter(|pid| *pid != getpid())?;
            let mark = number(&read(pid, "limits")?, "Max file locks");
            let job = mark.filter(|mark| mark >> 32 == u64::from(self.supervisor_id)).map(|mark| mark as u32);
            if job.is_none() && !self.confined {
                return None;
            }
            let status = read(pid, "status")?;
            let threads = number(&status, "Threads:")?;
            let resident_kb =
                ["RssAnon:", "RssShmem:", "VmSwap:"].iter().filter_map(|label| number(&status, label)).sum();
            let is_dead = threads <= 1 && status.contains("\nState:\tZ");
            (!is_dead).then_some(Process { pid, job, threads, resident_kb })
        })
    }
}

/// The proportional set size, in which shared pages are divided among their users. It is exact, but slow to read.
fn proportional_kb(process: &Process) -> u64 {
    let rollup = read(process.pid, "smaps_rollup").unwrap_or_default();
    let parts = ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"].map(|label| number(&rollup, label));
    parts.into_iter().sum::<Option<u64>>().unwrap_or(process.resident_kb)
}

fn read(pid: Pid, file: &str) -> Option<String> {
    // A process's name is any bytes.
    fs::read(format!("/proc/{pid}/{file}")).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn number(text: &str, label: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
}
