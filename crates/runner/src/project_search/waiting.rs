//! Waiting for a project's index. The work is a task of its own, which a search that runs out of patience leaves
//! behind, and progress is read from the store, so it also shows the work of another process.

use std::time::{Duration, Instant};

use chital_protocol::{Delta, text};
use chital_search::OnDelta;
use chital_store::projects::Project;
use tokio::{sync::mpsc, task::JoinHandle};

use super::{IndexState, IndexStep, IndexWork, ProjectSearch};
use crate::{Error, Result, Runner};

const POLL_PERIOD: Duration = Duration::from_millis(200);
/// A shorter wait is not worth a progress bar.
const PROGRESS_DELAY: Duration = Duration::from_millis(700);

/// What a wait is for.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    /// Each new file has been read once.
    Keywords,
    /// No file is due to be read again either.
    Retries,
    Vectors,
}

impl Runner {
    /// Does all the work that the project's index has, however long that takes.
    pub async fn complete_index(&self, project: &Project, on_delta: OnDelta<'_>) -> Result<IndexState> {
        self.wait_for(project, Goal::Retries, Duration::MAX, false, on_delta).await?;
        let (patience, keeps_indexing) = (Duration::MAX, false);
        self.wait_for_vectors(
            project,
            ProjectSearch { patience, keeps_indexing, ..ProjectSearch::new("", 0) },
            on_delta,
        )
        .await?;
        self.index_state(project).await
    }

    /// Waits until each new file has been read, but at most for `patience`.
    pub async fn wait_for_keywords(&self, project: &Project, patience: Duration, on_delta: OnDelta<'_>) -> Result<()> {
        self.wait_for(project, Goal::Keywords, patience, true, on_delta).await
    }

    pub(super) async fn wait_for_vectors(
        &self,
        project: &Project,
        search: ProjectSearch<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<()> {
        let embeddings = &self.memory.models.embeddings;
        let collection = project.documents().collection().await?.filter(|_| embeddings.may_work());
        let Some(mut collection) = collection else { return Ok(()) };
        // If another model made the vectors, this queues them all again.
        if collection.embedded > 0 && !embeddings.adopt(&mut collection, on_delta).await? {
            return Ok(());
        }
        let goes_on = search.keeps_indexing && !self.context.is_served;
        self.wait_for(project, Goal::Vectors, search.patience, goes_on, on_delta).await
    }

    /// With `goes_on`, the work continues after the wait has been given up.
    async fn wait_for(
        &self,
        project: &Project,
        goal: Goal,
        patience: Duration,
        goes_on: bool,
        on_delta: OnDelta<'_>,
    ) -> Result<()> {
        let (began, (sender, mut deltas)) = (Instant::now(), mpsc::unbounded_channel());
        let mut task = scopeguard::guard(None::<JoinHandle<Result<IndexStep>>>, |task| {
            task.iter().filter(|_| !goes_on).for_each(JoinHandle::abort);
        });
        let mut total = 0;
        loop {
            let left = self.left_until(project, goal).await?;
            let needed =
                if goal == Goal::Vectors { self.memory.models.embeddings.time_for(left) } else { Duration::ZERO };
            let gives_up = began.elapsed().saturating_add(needed) > patience;
            if task.is_none() && left > 0 && (goes_on || !gives_up) {
                *task = Some(tokio::spawn(self.clone().work_towards(project.clone(), goal, sender.clone())));
            }
            let Some(running) = task.as_mut().filter(|_| left > 0 && !gives_up) else { return Ok(()) };
            total = total.max(left);
            if began.elapsed() > PROGRESS_DELAY {
                let (done, what) = (total - left, if goal == Goal::Vectors { "passage" } else { "file" });
                let status = format!("Indexing {}: {done} of {}", project.name, text::count(total, what));
                on_delta(Delta::Progress { status, done, total });
            }
            let ended = tokio::time::timeout(POLL_PERIOD, running).await;
            std::iter::from_fn(|| deltas.try_recv().ok()).for_each(on_delta);
            let Ok(ended) = ended else { continue };
            *task = None;
            match ended.map_err(|error| Error::System(format!("indexing failed: {error}")))?? {
                // What is left cannot be embedded now, and the user has been warned.
                IndexStep::Idle if goal == Goal::Vectors => return Ok(()),
                _ if self.left_until(project, goal).await? == 0 => return Ok(()),
                _ => tokio::time::sleep(POLL_PERIOD).await,
            }
        }
    }

    /// How many files or passages stand between the index and the goal.
    async fn left_until(&self, project: &Project, goal: Goal) -> Result<u64> {
        match goal {
            Goal::Keywords => self.waiting_files(project).await,
            Goal::Retries => {
                let is_due = project.documents().next_due().await?.is_some();
                Ok(self.waiting_files(project).await?.max(is_due.into()))
            }
            Goal::Vectors => match project.documents().collection().await? {
                Some(collection) => Ok(collection.queued_count().await?),
                None => Ok(0),
            },
        }
    }

    /// Works until nothing is left, or until it finds the work taken.
    async fn work_towards(
        self,
        project: Project,
        goal: Goal,
        deltas: mpsc::UnboundedSender<Delta>,
    ) -> Result<IndexStep> {
        let on_delta = |delta| drop(deltas.send(delta));
        loop {
            let work = if goal == Goal::Vectors { IndexWork::Vectors } else { IndexWork::Changes };
            let mut step = self.index_step(&project, work, &on_delta).await?;
            // A server converts in the background, and in a cluster only its workers can.
            let converts = match goal {
                _ if step != IndexStep::Idle || self.context.is_served => false,
                Goal::Keywords => project.documents().backlog().await?.waiting > 0,
                Goal::Retries => true,
                Goal::Vectors => false,
            };
            if converts {
                step = self.index_step(&project, IndexWork::Documents, &on_delta).await?;
            }
            if step != IndexStep::Progressed {
                return Ok(step);
            }
        }
    }
}
