//! What one sandbox is given, whichever back end builds it.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

/// The agent's user and group id. It lies in a range that neither distributions nor systemd give out.
pub const AGENT_ID: u32 = 60900;
pub(crate) const LOCK: &str = "lock";
const VACATE_TIMEOUT: Duration = Duration::from_secs(30);

/// A user id and a group id.
pub type User = (u32, u32);

#[derive(Clone, Debug)]
pub struct Bind {
    pub host: PathBuf,
    pub at: String,
    pub writable: bool,
}

/// Folders that together may take up only so much.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quota {
    pub folders: Vec<PathBuf>,
    pub megabytes: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// A folder for the sandbox's own files, which the agent cannot see.
    pub private: PathBuf,
    /// The same on every machine. A sandbox's pod takes the place of any other with this identity.
    pub identity: Option<String>,
    /// Mounted in this order.
    pub binds: Vec<Bind>,
    /// Where commands start: one of the binds, by its place in the sandbox.
    pub workdir: String,
    /// From [`Launcher::user`](crate::Launcher::user).
    pub user: Option<User>,
    pub env: BTreeMap<String, String>,
    /// If present, files can be deleted only within these.
    pub removable: Option<Vec<String>>,
    /// A folder of the host is writable, where a set-user-id program would be a way out.
    pub forbids_setuid: bool,
    pub quotas: Vec<Quota>,
    /// The sandbox ends if one of these is replaced, since that takes away the mount which holds commands to its rule.
    pub protected: Vec<Protected>,
}

/// A path of the host that a rule restricts, with what was there when the sandbox started.
#[derive(Clone, Debug)]
pub struct Protected {
    path: PathBuf,
    /// An inode's number is soon used again, so its time of birth goes with it.
    found: Option<(u64, Option<SystemTime>)>,
}

impl Protected {
    pub fn new(path: PathBuf) -> Self {
        let found = path.symlink_metadata().ok().map(|about| (about.ino(), about.created().ok()));
        Self { path, found }
    }

    pub(crate) fn is_replaced(&self) -> bool {
        Self::new(self.path.clone()).found != self.found
    }
}

impl Layout {
    /// With no files of any thread.
    pub fn bare(private: &Path) -> Self {
        Self { private: private.into(), workdir: "/".into(), ..Self::default() }
    }

    pub(crate) fn shared_memory(&self) -> PathBuf {
        self.private.join("shm")
    }

    /// The files that describe the sandbox to programs in it, and its `/dev/shm`.
    pub(crate) fn furniture(&self, user: User) -> io::Result<Vec<Bind>> {
        let mut binds = Vec::new();
        for (name, text) in descriptions(user) {
            let host = self.private.join(name);
            if fs::read(&host).ok().as_deref() != Some(text.as_bytes()) {
                fs::write(&host, text)?;
                fs::set_permissions(&host, fs::Permissions::from_mode(0o644))?;
            }
            binds.push(Bind { host, at: format!("/etc/{name}"), writable: false });
        }
        binds.push(self.bind_shared_memory()?);
        Ok(binds)
    }

    /// It is on disk, since the pages of a tmpfs would be memory that no process owns and no watchdog counts.
    pub(crate) fn bind_shared_memory(&self) -> io::Result<Bind> {
        let host = self.shared_memory();
        fs::create_dir_all(&host)?;
        fs::set_permissions(&host, fs::Permissions::from_mode(0o1777))?;
        Ok(Bind { host, at: "/dev/shm".into(), writable: true })
    }

    /// Marks the layout as occupied for as long as the file stays open, in whichever process.
    pub(crate) fn occupy(&self) -> io::Result<File> {
        let lock = File::create(self.private.join(LOCK))?;
        lock.lock_shared()?;
        Ok(lock)
    }
}

/// Files of `/etc`, by name.
pub(crate) fn descriptions((uid, gid): User) -> [(&'static str, String); 3] {
    [
        ("passwd", format!("root:x:0:0::/:/bin/false\nagent:x:{uid}:{gid}:Chital:/tmp:/bin/bash\n")),
        ("group", format!("root:x:0:\nagent:x:{gid}:\n")),
        ("hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n".into()),
    ]
}

pub(crate) fn is_occupied(private: &Path) -> bool {
    File::open(private.join(LOCK)).is_ok_and(|lock| matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)))
}

/// Waits until the last sandbox with this [`Layout::private`] has ended. Its host may have been killed a moment ago.
pub async fn wait_until_vacant(private: &Path) -> io::Result<()> {
    let vacant = async {
        while is_occupied(private) {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        crate::docker::remove_leftover(private).await;
    };
    let late = |_| io::Error::other("processes of the thread's last sandbox have not ended; try again later");
    tokio::time::timeout(VACATE_TIMEOUT, vacant).await.map_err(late)
}
