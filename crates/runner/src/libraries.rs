//! The Python libraries of the built-in skills: installed once, in a sandbox, and mounted read-only for every run.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use chital_agent::blocking;
use chital_config::Home;
use chital_protocol::{Hash, text};
use chital_sandbox::{Bind, Exit, Launcher, Limit, Program};
use chital_skills::REQUIREMENTS;
use itertools::Itertools;

use crate::{Error, Result, Runner, confinement};

const HOOK: &str = include_str!("../python/usercustomize.py");
/// The commonly used modules that an agent can import once the libraries are installed.
pub(crate) const MODULES: [&str; 9] =
    ["numpy", "pandas", "matplotlib", "PIL", "openpyxl", "docx", "pptx", "pypdf", "yaml"];
const TIME_LIMIT: Duration = Duration::from_secs(3600);
/// Wheels belong to one version of Python, so they go in a folder named for it.
const INSTALL: &str = r#"set -e
python3 -c 'import sys; sys.exit(sys.version_info < (3, 10) and "they need Python 3.10 or later")'
python3 -m pip install --only-binary :all: --no-cache-dir --no-warn-conflicts --target /tmp/partial -r /tmp/requirements.txt
mv /tmp/partial "/tmp/$(python3 -c 'import sys; print("python%d.%d" % sys.version_info[:2])')"
"#;

#[derive(Clone)]
pub struct Libraries {
    launcher: Arc<Launcher>,
    home: Home,
    /// The folder that is mounted. It exists before the install, so that a running sandbox sees the libraries arrive.
    pub(crate) folder: PathBuf,
}

fn open_to_all(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}

/// The folder in `parent` that is named for a version of Python.
fn installed_in(parent: &Path) -> Option<fs::DirEntry> {
    let is_wanted = |entry: &fs::DirEntry| {
        entry.file_name().as_encoded_bytes().starts_with(b"python3.") && entry.file_type().is_ok_and(|it| it.is_dir())
    };
    fs::read_dir(parent).ok()?.flatten().find(is_wanted)
}

/// Each version of Python and of the list of libraries has a folder of its own.
fn folder(home: &Home, launcher: &Launcher) -> PathBuf {
    let python_in = |folder| Path::new(folder).join("python3").canonicalize().ok();
    let python = match launcher.image() {
        None => chital_sandbox::SYSTEM_PATH.split(':').find_map(python_in),
        Some(image) => Some(image.into()),
    };
    let key = Hash::of(format!("{python:?}{REQUIREMENTS}{HOOK}").as_bytes());
    home.cache().join("libraries").join(text::head(&key.to_string(), 16))
}

impl Libraries {
    /// The folder of the Chinese font that comes with the libraries. An image is expected to have fonts of its own.
    pub(crate) async fn chinese_font(runner: &Runner) -> Option<PathBuf> {
        let launcher = runner.launcher().await.ok().filter(|it| it.is_confined() && it.image().is_none())?;
        Some(installed_in(&folder(&runner.home, &launcher))?.path().join("noto_cjk_sans_jp_regular"))
    }

    pub async fn of(runner: &Runner) -> Result<Libraries> {
        let no_sandbox = |why| Error::Usage(format!("skills' scripts need a sandbox, but {why}"));
        let launcher = runner.launcher().await.map_err(no_sandbox)?;
        if !launcher.is_confined() {
            return Err(Error::Usage("skills' scripts need a sandbox, and `sandbox.backend` is `local`".into()));
        }
        let folder = folder(&runner.home, &launcher);
        let hook = folder.join("usercustomize.py");
        if !hook.exists() {
            let prepare = || {
                fs::create_dir_all(&folder)?;
                let draft = tempfile::NamedTempFile::new_in(&folder)?;
                fs::write(&draft, HOOK)?;
                open_to_all(&folder, 0o755).and_then(|()| open_to_all(draft.path(), 0o644))?;
                draft.persist(&hook).map(drop).map_err(io::Error::from)
            };
            prepare().map_err(Error::writing(&folder))?;
        }
        Ok(Libraries { launcher, home: runner.home.clone(), folder })
    }

    pub fn are_installed(&self) -> bool {
        self.launcher.installed().requirements == REQUIREMENTS || installed_in(&self.folder).is_some()
    }

    /// Installs the libraries atomically, and tells `on_status` what pip is doing. The future is safe to drop.
    pub async fn install(&self, on_status: &(dyn Fn(&str) + Sync)) -> Result<()> {
        let prepare = || {
            let scratch = tempfile::tempdir_in(self.home.cache().join("libraries"))?;
            let (files, list) = (scratch.path().join("files"), scratch.path().join("files/requirements.txt"));
            fs::create_dir(&files).and_then(|()| fs::write(&list, REQUIREMENTS))?;
            open_to_all(&files, 0o777).and_then(|()| open_to_all(&list, 0o644)).map(|()| (scratch, files))
        };
        let (scratch, files) = prepare().map_err(Error::writing(&self.folder))?;
        let binds = vec![Bind { host: files.clone(), at: "/tmp".into(), writable: true }];
        let sandbox = confinement::for_packages(self.launcher.clone(), &self.home, scratch.path(), binds)?;
        let job = sandbox.spawn(Program::bash(INSTALL)).await.map_err(|error| Error::Setup(error.to_string()))?;
        let ending = |bytes| String::from_utf8_lossy(&job.output_ending(bytes)).trim().to_owned();
        let follow = async {
            while tokio::time::timeout(Duration::from_millis(500), job.exited()).await.is_err() {
                on_status(ending(500).lines().next_back().unwrap_or_default());
            }
        };
        let in_time = tokio::time::timeout(TIME_LIMIT, follow).await.is_ok();
        sandbox.stop().await;
        let installed = installed_in(&files).filter(|_| job.exit() == Some(Exit::Code(0)));
        let Some(installed) = installed else {
            let cause = match job.hit() {
                _ if !in_time => "it took more than an hour".into(),
                Some(Limit::DiskNearlyFull) => format!("the disk of {} is nearly full", self.folder.display()),
                Some(Limit::Memory) => "pip ran out of memory; raise `sandbox.memory_mb`".into(),
                Some(limit) => format!("pip was stopped at a limit of the sandbox: {limit:?}"),
                None => ending(1500),
            };
            return Err(Error::Setup([cause].into_iter().chain(sandbox.take_network_failures()).join("\n")));
        };
        let target = self.folder.join(installed.file_name());
        blocking(move || {
            // Sync before renaming, or a reboot could leave empty files under the name that marks success.
            let synced = fs::File::open(installed.path()).and_then(sync_disk);
            let moved = synced.and_then(|()| fs::rename(installed.path(), &target));
            drop(scratch);
            // Another process may have been quicker.
            moved.or_else(|error| if target.exists() { Ok(()) } else { Err(Error::writing(target)(error)) })
        })
        .await
    }
}

#[cfg(target_os = "linux")]
fn sync_disk(folder: fs::File) -> std::io::Result<()> {
    Ok(rustix::fs::syncfs(folder)?)
}

/// Elsewhere all disks are synced. On macOS, `sync_all` then empties the drive's cache.
#[cfg(not(target_os = "linux"))]
fn sync_disk(folder: fs::File) -> std::io::Result<()> {
    rustix::fs::sync();
    folder.sync_all()
}
