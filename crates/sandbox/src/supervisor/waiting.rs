//! Finds out from /proc whether a job's foreground programs wait for input.
//!
//! `/proc/PID/task/TID/syscall` has the system call in which a thread sleeps, with its arguments. Reading it takes the
//! right to trace the process, which an ancestor of the same user has unless the system forbids tracing altogether.

use std::{
    fs,
    os::{
        fd::BorrowedFd,
        unix::fs::{FileExt, FileTypeExt, MetadataExt},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::process::Pid;

use crate::{Activity, Reader};

/// No more of a `select` or `poll` is read. A terminal is nearly always among the first descriptors.
const MAX_DESCRIPTORS: u64 = 4096;
const MAX_COMMAND_LINE_BYTES: usize = 2000;
/// Parts of the names of kernel functions in which a thread waits for a child, a time, a lock or a pipe.
const OTHER_WAITS: [&str; 6] = ["do_wait", "nanosleep", "futex", "pipe_", "sigsuspend", "sigtimedwait"];

#[derive(PartialEq)]
struct Thread {
    /// Its folder in /proc.
    folder: PathBuf,
    is_running: bool,
    /// The lines of its status that count how often it has stopped running.
    switches: String,
}

enum Wait {
    /// For input, perhaps with a timeout.
    Input(Option<Duration>),
    Other,
    Unknown,
}

/// What a program would wait for.
#[derive(Clone, Copy)]
enum Input {
    /// The terminal with this device number.
    Terminal(u64),
    /// Its standard input, if that is the pipe with this inode.
    Pipe(u64),
}

pub fn in_terminal(master: BorrowedFd, slave: BorrowedFd) -> Activity {
    match (rustix::termios::tcgetpgrp(master), rustix::fs::fstat(slave)) {
        (Ok(group), Ok(device)) => activity(group, Input::Terminal(device.st_rdev)),
        // The terminal has no foreground group, since its command is just ending.
        (Err(rustix::io::Errno::OPNOTSUPP), _) => Activity::Busy,
        _ => Activity::Unknown(Reader::default()),
    }
}

/// An editor that finds its standard input empty takes its standard error for the terminal, and waits for keys from
/// there. That is the pipe to which the job writes, so none can ever come.
pub fn without_terminal(group: Pid, output: BorrowedFd) -> Activity {
    rustix::fs::fstat(output).map_or(Activity::Busy, |pipe| activity(group, Input::Pipe(pipe.st_ino)))
}

fn activity(group: Pid, input: Input) -> Activity {
    let threads = threads_of(group.as_raw_pid());
    if threads.iter().any(|thread| thread.is_running) {
        return Activity::Busy;
    }
    let mut activity = Activity::Busy;
    for Thread { folder, .. } in &threads {
        let reader = |timeout| Reader { argv: command_line(folder), timeout, hides_input: false };
        match (Sleeper { folder, input }).wait() {
            Wait::Input(timeout) => activity = Activity::Reading(reader(timeout)),
            Wait::Unknown if !matches!(activity, Activity::Reading(_)) => activity = Activity::Unknown(reader(None)),
            Wait::Unknown | Wait::Other => {}
        }
    }
    // The threads are looked at one after another, so one may have woken another in between.
    if activity != Activity::Busy && threads_of(group.as_raw_pid()) == threads { activity } else { Activity::Busy }
}

/// The threads of a process group.
fn threads_of(group: i32) -> Vec<Thread> {
    let is_member = |process: &PathBuf| {
        let stat = text(process, "stat").unwrap_or_default();
        // The process's name comes before these fields, and may have brackets of its own.
        stat.rsplit_once(')').and_then(|(_, fields)| fields.split_whitespace().nth(2)?.parse().ok()) == Some(group)
    };
    let thread = |folder: PathBuf| {
        let status = text(&folder, "status")?;
        let state = status.lines().find_map(|line| line.strip_prefix("State:")?.trim_start().chars().next())?;
        let switches = status.lines().filter(|line| line.contains("ctxt_switches")).collect();
        (state != 'Z').then_some(Thread { folder, is_running: matches!(state, 'R' | 'D'), switches })
    };
    let processes = numbered(Path::new("/proc")).filter(is_member);
    processes.flat_map(|process| numbered(&process.join("task"))).filter_map(thread).collect()
}

fn numbered(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit))
        .map(|entry| entry.path())
}

fn text(folder: &Path, name: &str) -> Option<String> {
    fs::read(folder.join(name)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn command_line(folder: &Path) -> Vec<String> {
    let mut line = text(folder, "cmdline").unwrap_or_default();
    line.truncate(line.floor_char_boundary(MAX_COMMAND_LINE_BYTES));
    line.split_terminator('\0').map(String::from).collect()
}

/// A thread that does not run.
struct Sleeper<'a> {
    folder: &'a Path,
    input: Input,
}

impl Sleeper<'_> {
    fn wait(&self) -> Wait {
        self.wait_in_system_call().unwrap_or_else(|| {
            // This file needs fewer rights, but has only the name of a function.
            let function = text(self.folder, "wchan").unwrap_or_default();
            if OTHER_WAITS.iter().any(|name| function.contains(name)) { Wait::Other } else { Wait::Unknown }
        })
    }

    /// None if the call or its arguments cannot be read.
    fn wait_in_system_call(&self) -> Option<Wait> {
        let line = text(self.folder, "syscall")?;
        let mut fields = line.split_whitespace();
        let call = fields.next()?.parse::<i64>().ok();
        let arguments: Vec<u64> = fields.map_while(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok()).collect();
        let (Some(call), &[first, second, third, fourth, fifth, ..]) = (call, &arguments[..]) else {
            return Some(Wait::Other);
        };
        let millis = |argument: u64| u64::try_from(argument as i32).ok().map(Duration::from_millis);
        let (descriptors, timeout) = match call {
            libc::SYS_read | libc::SYS_readv | libc::SYS_splice => (vec![first as i32], None),
            libc::SYS_pselect6 => (self.selected(first, second)?, self.duration(fifth, 1)),
            libc::SYS_ppoll => (self.polled(first, second)?, self.duration(third, 1)),
            libc::SYS_epoll_pwait => (vec![first as i32], millis(fourth)),
            libc::SYS_epoll_pwait2 => (vec![first as i32], self.duration(fourth, 1)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_select => (self.selected(first, second)?, self.duration(fifth, 1000)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_poll => (self.polled(first, second)?, millis(third)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_epoll_wait => (vec![first as i32], millis(fourth)),
            // A `poll` goes on as this call after its process was suspended. So do sleeps, with other arguments.
            libc::SYS_restart_syscall if text(self.folder, "wchan")?.contains("poll") => {
                (self.polled(first, second)?, None)
            }
            _ => return Some(Wait::Other),
        };
        let is_input = |descriptor: i32| self.is_input(descriptor);
        let reads = descriptors.into_iter().any(|it| is_input(it) || self.watched_by(it).into_iter().any(is_input));
        Some(if reads { Wait::Input(timeout) } else { Wait::Other })
    }

    fn is_input(&self, descriptor: i32) -> bool {
        let controlling = rustix::fs::makedev(5, 0);
        fs::metadata(self.folder.join(format!("fd/{descriptor}"))).is_ok_and(|file| match self.input {
            Input::Terminal(device) => {
                file.file_type().is_char_device() && [device, controlling].contains(&file.rdev())
            }
            Input::Pipe(inode) => descriptor == 0 && file.file_type().is_fifo() && file.ino() == inode,
        })
    }

    /// The descriptors in the read set of a `select`.
    fn selected(&self, count: u64, address: u64) -> Option<Vec<i32>> {
        let count = if address == 0 { 0 } else { u64::from(count as u32).min(MAX_DESCRIPTORS) as usize };
        let bytes = self.memory(address, count.div_ceil(64) * 8)?;
        let words = bytes.as_chunks().0;
        let is_set = |bit: &usize| u64::from_ne_bytes(words[bit / 64]) >> (bit % 64) & 1 == 1;
        Some((0..count).filter(is_set).map(|bit| bit as i32).collect())
    }

    /// The descriptors from which a `poll` wants to read.
    fn polled(&self, address: u64, count: u64) -> Option<Vec<i32>> {
        let bytes = self.memory(address, count.min(MAX_DESCRIPTORS) as usize * size_of::<libc::pollfd>())?;
        let wanted = |&[a, b, c, d, e, f, _, _]: &[u8; 8]| {
            let reads = i16::from_ne_bytes([e, f]) & (libc::POLLIN | libc::POLLRDNORM) != 0;
            reads.then_some(i32::from_ne_bytes([a, b, c, d]))
        };
        Some(bytes.as_chunks().0.iter().filter_map(wanted).collect())
    }

    /// The descriptors from which `descriptor` wants to read, if it is an epoll instance.
    fn watched_by(&self, descriptor: i32) -> Vec<i32> {
        let wanted = |line: &str| {
            let ["tfd:", target, "events:", events, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                return None;
            };
            target
                .parse()
                .ok()
                .filter(|_| u32::from_str_radix(events, 16).is_ok_and(|it| it & libc::EPOLLIN as u32 != 0))
        };
        text(self.folder, &format!("fdinfo/{descriptor}")).unwrap_or_default().lines().filter_map(wanted).collect()
    }

    /// Reads a `timespec` or a `timeval`, whose fraction counts in units of `unit_nanos`. A null address gives None.
    fn duration(&self, address: u64, unit_nanos: u64) -> Option<Duration> {
        let bytes = self.memory(address, 16).filter(|_| address != 0)?;
        let &[seconds, fraction] = bytes.as_chunks().0 else { return None };
        let fraction = Duration::from_nanos(u64::from_ne_bytes(fraction).saturating_mul(unit_nanos));
        Duration::from_secs(u64::from_ne_bytes(seconds)).checked_add(fraction)
    }

    fn memory(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        fs::File::open(self.folder.join("mem")).ok()?.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }
}
