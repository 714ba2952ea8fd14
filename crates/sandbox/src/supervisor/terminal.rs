//! A command's pseudo-terminal, from the supervisor's side.

use std::{
    io,
    os::{
        fd::{AsFd, FromRawFd, OwnedFd},
        unix::process::CommandExt,
    },
    process::Command,
    ptr::null_mut,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec},
    io::FdFlags,
    termios::{self, InputModes, LocalModes, OptionalActions, Winsize},
};
use tokio::{
    io::{Interest, unix::AsyncFd},
    sync::mpsc,
};

use super::job::{READ_BYTES, Request};
use crate::{Activity, TerminalSize, wire::Report};

/// Further input is dropped while the program has this much left to read.
const MAX_PENDING_BYTES: usize = 1 << 20;

pub struct Terminal {
    master: AsyncFd<OwnedFd>,
    /// The program's end. Keeping it open shows whether the program has read its input.
    slave: OwnedFd,
    /// Input for which the kernel has no room yet.
    pending: Vec<u8>,
}

impl Terminal {
    /// Opens a terminal, and sets `command` up to start a session that it controls.
    pub fn open(size: TerminalSize, command: &mut Command) -> io::Result<Self> {
        let (master, slave) = open_pair().map_err(|error| io::Error::other(format!("no terminal is free: {error}")))?;
        [master.as_fd(), slave.as_fd()]
            .into_iter()
            .try_for_each(|end| rustix::io::fcntl_setfd(end, FdFlags::CLOEXEC))?;
        rustix::io::ioctl_fionbio(&master, true)?;
        let mut modes = termios::tcgetattr(&slave)?;
        // Backspace then erases a whole character, not its last byte.
        modes.input_modes |= InputModes::IUTF8;
        termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
        command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave.try_clone()?);
        start_session(command);
        let terminal = Self { master, slave, pending: Vec::new() };
        terminal.resize(size);
        Ok(terminal)
    }

    /// Carries out requests until there is something to report. It can be cancelled without losing anything.
    pub async fn next(&mut self, job: u32, requests: &mut mpsc::UnboundedReceiver<Request>) -> (Report, Vec<u8>) {
        loop {
            let write = |master: &OwnedFd| Ok(rustix::io::write(master, &self.pending)?);
            tokio::select! {
                Some(request) = requests.recv() => match request {
                    Request::Input(text) if self.pending.len() < MAX_PENDING_BYTES => self.pending.extend(text.bytes()),
                    Request::Input(_) => {}
                    Request::Resize(size) => self.resize(size),
                    Request::Probe(number) => {
                        return (Report::Activity { job, number, activity: self.activity() }, Vec::new());
                    }
                },
                Ok(raw) = self.master.async_io(Interest::READABLE, read) => {
                    return (Report::Output { job }, raw);
                }
                written = self.master.async_io(Interest::WRITABLE, write), if !self.pending.is_empty() => {
                    self.pending.drain(..written.unwrap_or(self.pending.len()));
                }
                else => std::future::pending().await,
            }
        }
    }

    /// The output that is there now. The kernel keeps little more than one read's worth.
    pub fn drain(&self) -> Vec<u8> {
        (0..2).flat_map(|_| read(self.master.get_ref()).unwrap_or_default()).collect()
    }

    fn resize(&self, TerminalSize { rows, columns }: TerminalSize) {
        let _ =
            termios::tcsetwinsize(&self.master, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 });
    }

    fn activity(&self) -> Activity {
        // The kernel passes bytes from one end to the other in the background, and polling an end waits for that. So
        // the program has been woken by all input before it is looked at, and all of its output is seen afterwards.
        if !self.pending.is_empty() || is_readable(&self.slave) {
            return Activity::Busy;
        }
        #[cfg(target_os = "linux")]
        let mut activity = super::waiting::in_terminal(self.master.as_fd(), self.slave.as_fd());
        #[cfg(not(target_os = "linux"))]
        let mut activity = Activity::Unknown(crate::Reader::default());
        if let (Activity::Reading(reader) | Activity::Unknown(reader), Ok(modes)) =
            (&mut activity, termios::tcgetattr(&self.slave))
        {
            reader.hides_input = modes.local_modes & (LocalModes::ECHO | LocalModes::ICANON) == LocalModes::ICANON;
        }
        if is_readable(&self.master) { Activity::Busy } else { activity }
    }
}

/// Reads what is there, which a terminal gives out in small pieces.
fn read(master: &OwnedFd) -> io::Result<Vec<u8>> {
    let (mut raw, mut piece) = (Vec::new(), [0; 4096]);
    while raw.len() < READ_BYTES {
        match rustix::io::read(master, &mut piece) {
            Ok(length @ 1..) => raw.extend(&piece[..length]),
            _ if !raw.is_empty() => break,
            Ok(_) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(raw)
}

fn is_readable(end: &impl AsFd) -> bool {
    let mut polled = [PollFd::new(end, PollFlags::IN)];
    rustix::event::poll(&mut polled, Some(&Timespec::default())).is_ok() && polled[0].revents().contains(PollFlags::IN)
}

#[allow(unsafe_code)]
fn open_pair() -> io::Result<(AsyncFd<OwnedFd>, OwnedFd)> {
    let (mut master, mut slave) = (-1, -1);
    // SAFETY: the first two pointers are valid, and the others may be null. On success both descriptors are new, so
    // their owners keep them open.
    unsafe {
        match libc::openpty(&raw mut master, &raw mut slave, null_mut(), null_mut(), null_mut()) {
            0 => {
                let (master, slave) = (OwnedFd::from_raw_fd(master), OwnedFd::from_raw_fd(slave));
                Ok((AsyncFd::register(master)?, slave))
            }
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Makes the command a session's leader, with its standard input as the controlling terminal.
#[allow(unsafe_code)]
fn start_session(command: &mut Command) {
    // SAFETY: between fork and exec the closure only makes system calls, and descriptor 0 is open by then.
    unsafe {
        command.pre_exec(|| {
            // Whatever started Chital may have ignored these, and then Ctrl-C would do nothing.
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU] {
                libc::signal(signal, libc::SIG_DFL);
            }
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(std::os::fd::BorrowedFd::borrow_raw(0))?)
        });
    }
}

/// Gives up the terminal in which Chital was started. A command that read from it would be suspended until its time
/// limit, whereas one that cannot open /dev/tty says so.
#[allow(unsafe_code)]
pub fn leave_users_terminal() {
    use std::os::fd::AsRawFd;
    if let Ok(terminal) = std::fs::File::open("/dev/tty") {
        // SAFETY: this request takes no argument, and the descriptor is open.
        unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY as _) };
    }
}
