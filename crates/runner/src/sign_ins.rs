//! The sign-ins that a thread's browser may use: those that its owner has kept in its project. They are stored
//! encrypted, and what they hold is up to the browser.

use std::{collections::BTreeMap, sync::Arc};

use chital_config::sealing::Key;
use chital_protocol::text;
use chital_store::{
    Thread,
    projects::{KeptSignIn, Project},
};
use parking_lot::Mutex;

use crate::{Error, Result, Runner};

const MAX_BYTES: usize = 5_000_000;
const MAX_SITE_BYTES: usize = 300;

/// Keep one for as long as the browser lives, since it remembers which sign-ins that browser has. Clones share that.
#[derive(Clone)]
pub struct SignIns {
    runner: Arc<Runner>,
    project: Arc<Project>,
    /// The sign-ins that were read or kept through this handle, by site.
    loaded: Arc<Mutex<BTreeMap<String, KeptSignIn>>>,
}

impl SignIns {
    /// None if the thread has no project, or if a group can read it.
    pub fn new(runner: &Runner, thread: &Thread) -> Option<Self> {
        let project = runner.context.project.clone().filter(|project| project.user == *thread.owner())?;
        let new = || Self { runner: Arc::new(runner.clone()), project: Arc::new(project), loaded: Arc::default() };
        (!runner.context.is_group_visible).then(new)
    }

    /// Every site with its state. One that was encrypted under another key is left out.
    pub async fn all(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let rows = self.project.sealed_sign_ins().await?;
        let key = (!rows.is_empty()).then(|| self.key()).transpose()?;
        let mut loaded = self.loaded.lock();
        loaded.clear();
        let open = |(kept, sealed): (KeptSignIn, String)| {
            let (site, state) = (kept.site.clone(), key.as_ref()?.open_bytes(&self.purpose(&kept.site), &sealed)?);
            loaded.insert(site.clone(), kept);
            Some((site, state))
        };
        Ok(rows.into_iter().filter_map(open).collect())
    }

    /// Keeps a sign-in because the user asked for it, in place of any that they had for this site.
    pub async fn keep(&self, site: &str, state: &[u8]) -> Result<()> {
        let kept = self.project.keep_sign_in(site, self.seal(site, state)?).await?;
        self.loaded.lock().insert(site.into(), kept);
        Ok(())
    }

    /// Stores the newer state of a sign-in that was read or kept through this handle. It does nothing if that sign-in
    /// has been forgotten or replaced since, and returns whether it did anything.
    pub async fn renew(&self, site: &str, state: &[u8]) -> Result<bool> {
        let Some(kept) = self.loaded.lock().get(site).cloned() else { return Ok(false) };
        Ok(self.project.renew_sign_in(&kept, self.seal(site, state)?).await?)
    }

    /// The sites whose sign-ins have been forgotten or replaced since they were read or kept through this handle. Each
    /// is returned once. This costs one small query, and none if the handle has no sign-ins.
    pub async fn take_forgotten(&self) -> Result<Vec<String>> {
        let before: Vec<KeptSignIn> = self.loaded.lock().values().cloned().collect();
        if before.is_empty() {
            return Ok(Vec::new());
        }
        let current = self.project.sign_ins().await?;
        let mut loaded = self.loaded.lock();
        let is_gone = |_: &String, kept: &mut KeptSignIn| before.contains(kept) && !current.contains(kept);
        Ok(loaded.extract_if(.., is_gone).map(|(site, _)| site).collect())
    }

    fn seal(&self, site: &str, state: &[u8]) -> Result<String> {
        if site.is_empty() || site.len() > MAX_SITE_BYTES {
            return Err(Error::Usage(format!("a site's name has from 1 to {MAX_SITE_BYTES} bytes")));
        }
        if state.len() > MAX_BYTES {
            let limit = text::size(MAX_BYTES as u64);
            return Err(Error::Usage(format!("the sign-in at {site} is too large to keep; the limit is {limit}")));
        }
        Ok(self.key()?.seal_bytes(&self.purpose(site), state.to_vec())?)
    }

    fn key(&self) -> Result<Key> {
        Ok(Key::of(&self.runner.home, &self.runner.config)?)
    }

    /// A row that is copied to another user, project or site cannot be opened.
    fn purpose(&self, site: &str) -> String {
        format!("sign-in {} {} {site}", self.project.user.as_str(), self.project.id)
    }
}
