//! Sets up the converters of documents: one for each thread's agents, and one for the previews of all users.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use chital_agent::blocking;
use chital_tools::documents::{Cache, Converter, Settings, TIME_LIMIT};
use chital_workspace::Workspace;

use crate::{Runner, libraries::Libraries};

impl Runner {
    pub(crate) async fn converter(&self, scratch: PathBuf, cache: Cache) -> Converter {
        let fonts = Libraries::chinese_font(self).await;
        Converter::new(
            Settings { launcher: self.launcher().await, sandbox: self.config.sandbox.clone(), scratch, fonts },
            cache,
        )
    }

    /// The converter for what users look at, which needs neither a thread's lock nor its working folder.
    pub async fn previews(&self) -> Arc<Converter> {
        let make = async || {
            let scratch = self.home.cache().join("previews");
            let folder = scratch.clone();
            blocking(move || remove_abandoned(&folder)).await;
            Arc::new(self.converter(scratch, Cache::in_memory()).await)
        };
        match self.launcher().await {
            // This fault may pass, so it is not kept.
            Err(chital_sandbox::Error::DiskFull) => make().await,
            _ => self.previews.get_or_init(make).await.clone(),
        }
    }
}

/// A crash leaves a conversion's folder behind, with its copy of the document. Another process may be using the newer ones.
fn remove_abandoned(scratch: &Path) {
    for entry in fs::read_dir(scratch).into_iter().flatten().flatten() {
        let age = entry.metadata().ok().and_then(|about| about.modified().ok()?.elapsed().ok());
        if age.is_some_and(|age| age > 2 * TIME_LIMIT) {
            let _ = Workspace::delete(&entry.path());
        }
    }
}
