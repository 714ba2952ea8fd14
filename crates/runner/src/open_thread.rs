//! A thread whose lock this process holds.

use std::sync::Arc;

use chital_agent::{Fold, Session, ThreadWriter};
use chital_store::{Journal, Thread};
use chital_workspace::Options;

use crate::{
    Confinement, Environment, Result, Runner, client::CurrentClient, libraries::Libraries, projects, user_folders,
    working_folders,
};

/// The working folder is measured again once the thread has stored this much.
const NOTABLE_BYTES: u64 = 500_000;

/// Return it to [`Threads`](crate::Threads). Dropping it ends its environment and journals nothing, like a crash.
pub struct OpenThread {
    /// The lead's session.
    pub session: Session,
    pub(crate) runner: Arc<Runner>,
    pub(crate) client: Arc<CurrentClient>,
    environment: ShutDownOnDrop,
}

/// None for a thread that was opened only to change its journal.
struct ShutDownOnDrop(Option<Arc<Environment>>);

impl Drop for ShutDownOnDrop {
    fn drop(&mut self) {
        if let Some((environment, executor)) = self.0.take().zip(tokio::runtime::Handle::try_current().ok()) {
            environment.client.set(Default::default());
            executor.spawn(async move { environment.shut_down().await });
        }
    }
}

impl OpenThread {
    /// Opens the thread. It gets an environment only if there is a `confinement`.
    pub(crate) async fn new(
        runner: Arc<Runner>,
        journal: Journal,
        fold: Fold,
        confinement: Option<Confinement>,
    ) -> Result<Self> {
        let options = match &confinement {
            Some(confinement) => {
                let libraries = Libraries::of(&runner).await.ok().map(|libraries| libraries.folder);
                confinement.options(&runner, journal.thread(), libraries).await?
            }
            None => Options { rules: runner.config.snapshots.clone(), ..Options::default() },
        };
        let client = Arc::<CurrentClient>::default();
        let current = client.clone();
        let observer: chital_protocol::Observer = Arc::new(move |progress| (current.get().observer)(progress));
        let folder = runner.home.working_folder(journal.thread());
        if confinement.is_some() {
            projects::adopt_spare_copy(&runner, &folder).await;
        }
        let writer = ThreadWriter::open(journal, fold.shared, folder, options.clone(), observer).await?;
        let environment = match confinement {
            Some(it) => Some(Arc::new(Environment::new(&runner, writer.clone(), it, options, client.clone()).await)),
            None => None,
        };
        if let Some(environment) = &environment {
            runner.live.register(environment);
        }
        Ok(Self { session: Session::new(writer, fold.lead), runner, client, environment: ShutDownOnDrop(environment) })
    }

    pub fn thread(&self) -> &Thread {
        self.session.thread()
    }

    pub(crate) fn environment(&self) -> Option<&Arc<Environment>> {
        self.environment.0.as_ref()
    }

    /// Stores what lies outside the journal: the user's folders in a cluster, and the working folder's size.
    pub(crate) async fn store_folders(&self) -> Result<()> {
        let writer = self.session.writer();
        if writer.with_state(|shared| shared.has_acted) || writer.stored_bytes() > NOTABLE_BYTES {
            working_folders::note_size(&self.runner.home, self.thread()).await;
        }
        user_folders::sync_all(&self.runner, self.thread().owner()).await
    }

    /// Ends the environment, and records what its processes left in the files.
    pub(crate) async fn close(mut self) -> Result<Fold> {
        let mut stored = Ok(());
        if let Some(environment) = self.environment.0.take() {
            environment.shut_down().await;
            environment.empty_memory_mounts();
            // A call that has yet to run needs the project's files as they were when the model wrote it.
            let is_amid_step = self.session.state().open_calls().next().is_some();
            stored = environment.project.close(!is_amid_step).await.and(self.store_folders().await);
        }
        let fold = self.session.close().await?;
        stored.map(|()| fold)
    }

    /// Ends the environment and journals nothing, for work that was dropped midway.
    pub async fn abandon(mut self) -> Result<()> {
        if let Some(environment) = self.environment.0.take() {
            environment.shut_down().await;
        }
        user_folders::sync_all(&self.runner, self.thread().owner()).await
    }
}
