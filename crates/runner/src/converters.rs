//! Sets up the converters of documents: one for each thread's agents, and one for the previews of all users.

use std::{path::PathBuf, sync::Arc};

use chital_tools::documents::{Cache, Converter, Settings};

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
        let make = async || Arc::new(self.converter(self.home.cache().join("previews"), Cache::in_memory()).await);
        match self.launcher().await {
            // This fault may pass, so it is not kept.
            Err(chital_sandbox::Error::DiskFull) => make().await,
            _ => self.previews.get_or_init(make).await.clone(),
        }
    }
}
