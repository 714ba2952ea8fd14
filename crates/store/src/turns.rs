//! A cluster's queue of threads with open runs. A turn is the lease that lets one worker do a thread's next run. On one
//! machine, the server keeps this queue in memory instead.

use futures::Stream;
use sqlx::postgres::PgListener;

use crate::{
    Lease, Result, Store, Thread,
    database::writer_of,
    postgres::Cluster,
    sql::{RETRY_PAUSE, retrying, sql, with_timeout},
};

pub struct Turns {
    pub(crate) store: Store,
    pub(crate) cluster: std::sync::Arc<Cluster>,
}

/// How many threads may have their turn at once, in all the cluster.
#[derive(Clone, Copy)]
pub struct RunLimits {
    pub most: u32,
    pub most_per_user: u32,
    /// If there are several accounts, one user has no more than this for each worker.
    pub most_per_user_and_worker: u32,
}

/// A notification from PostgreSQL. It may be lost, so listeners poll as well.
pub enum Signal {
    /// A thread may be waiting for a turn.
    Turn,
    /// A run has been asked to stop.
    Halt,
    /// A run has ended in the thread of this [unique name](Thread::unique_name).
    Ended(String),
}

pub struct ClusterLoad {
    pub running: u32,
    pub waiting: u32,
    pub workers: u32,
}

impl Turns {
    /// Claims the turns of up to `count` threads, preferring the users who have the fewest running. Threads that need a
    /// turn only to stop ignore the limits, and with `is_full` only those are claimed.
    pub async fn claim(&self, count: usize, is_full: bool, limits: RunLimits) -> Result<Vec<(Thread, Lease)>> {
        // Each attempt has its own leases, so that any it took before timing out are released.
        retrying(|| with_timeout(self.cluster.leases.length, self.try_claim(count, is_full, limits))).await
    }

    async fn try_claim(&self, count: usize, is_full: bool, limits: RunLimits) -> Result<Vec<(Thread, Lease)>> {
        let mut grants = self.cluster.leases.reserve(count).await?;
        let epochs: Vec<i64> = grants.iter().map(|grant| grant.fence.epoch).collect();
        let node = grants.first().map(|grant| grant.fence.node());
        let claim = sqlx::query_as::<_, (i64, String, String, i64)>(
            "WITH enlisted AS (UPDATE nodes SET is_worker = TRUE WHERE id = $1 AND NOT is_worker),
             line AS (SELECT turns.*, held.name IS NOT NULL AS is_taken FROM turns LEFT JOIN held ON name = turn_of(root)
                 WHERE held.name IS NOT NULL OR due_at <= statement_timestamp()),
             by_user AS (SELECT *, row_number() OVER (PARTITION BY owner ORDER BY NOT is_taken, due_at) AS rank FROM line),
             by_all AS (SELECT *, row_number() OVER (ORDER BY NOT is_taken, NOT is_hurried, rank, due_at) AS place
                 FROM by_user WHERE is_taken OR is_hurried OR rank <= LEAST($4, (
                     SELECT $6 * GREATEST(1, (SELECT COUNT(*) FROM live WHERE is_worker)) FROM accounts OFFSET 1 LIMIT 1))),
             picked AS (SELECT turns.root FROM turns JOIN by_all USING (root)
                 WHERE NOT is_taken AND (by_all.is_hurried OR place <= $3 AND NOT $5)
                     -- The worker that keeps the thread's environment has the first claim on it.
                     AND (turns.due_at < statement_timestamp() - interval '2 seconds'
                         OR NOT EXISTS (SELECT FROM held WHERE name = writer_of(turns.root) AND node <> $1))
                     -- It has longer if a browser, a terminal or a port would be lost with that environment.
                     AND (turns.due_at < statement_timestamp() - interval '30 seconds'
                         OR NOT EXISTS (SELECT FROM held JOIN live ON id = node
                             WHERE name = writer_of(turns.root) || '.live' AND node <> $1 AND is_worker))
                 ORDER BY place LIMIT cardinality($2) FOR UPDATE OF turns SKIP LOCKED),
             taken AS (INSERT INTO leases (name, node, epoch) SELECT turn_of(root), $1, $2[row_number() OVER ()] FROM picked
                 ON CONFLICT (name) DO UPDATE SET node = $1, epoch = EXCLUDED.epoch
                 WHERE NOT EXISTS (SELECT FROM live WHERE id = leases.node) RETURNING name, epoch)
             UPDATE turns SET is_offered = FALSE, is_hurried = FALSE FROM picked, taken, threads
             WHERE turns.root = picked.root AND name = turn_of(picked.root) AND key = picked.root
             RETURNING key, threads.owner, id, epoch",
            );
        let claim = claim.bind(node).bind(&epochs).bind(i64::from(limits.most)).bind(i64::from(limits.most_per_user));
        let claimed =
            claim.bind(is_full).bind(i64::from(limits.most_per_user_and_worker)).fetch_all(&self.cluster.pool).await?;
        if !claimed.is_empty() {
            // Wait for any commit of the previous worker that is still in flight, before anything reads the thread.
            let writers: Vec<String> = claimed.iter().map(|turn| writer_of(turn.0)).collect();
            let wait = sqlx::query("SELECT FROM leases WHERE name = ANY ($1) FOR SHARE");
            wait.bind(writers).execute(&self.cluster.pool).await?;
        }
        let turn = |(key, owner, id, epoch): (i64, String, String, i64)| {
            let grant = grants.swap_remove(grants.iter().position(|grant| grant.fence.epoch == epoch)?);
            // The claim may have waited for PostgreSQL for longer than the lease lasts.
            let grant = Some(grant).filter(|grant| !grant.fence.is_lost())?;
            Some((self.store.thread_of((key, owner, id))?, Lease::of_row(grant)))
        };
        Ok(claimed.into_iter().filter_map(turn).collect())
    }

    /// Ends a turn, before its lease is dropped. If the thread's open runs could not begin, it is due in five seconds.
    pub async fn finish(&self, thread: &Thread, has_more: bool) -> Result<()> {
        let finish = sql(
            "DELETE FROM turns WHERE root = $1 AND NOT is_offered
                 AND NOT EXISTS (SELECT FROM runs WHERE root = $1 AND ending IS NULL AND NOT is_held);
             UPDATE turns SET due_at = now() + CASE WHEN is_offered OR $2 THEN interval '0' ELSE interval '5 seconds' END
             WHERE root = $1",
        );
        finish.bind(thread.key).bind(has_more).run(&self.store.0).await
    }

    /// Whether a worker has the thread's turn.
    pub async fn is_taken(&self, thread: &Thread) -> Result<bool> {
        sql("SELECT 1 FROM held WHERE name = turn_of($1)").bind(thread.key).exists(&self.store.0).await
    }

    /// Returns the keys among `runs` of the runs that have been asked to stop.
    pub async fn halted(&self, runs: &[i64]) -> Result<Vec<i64>> {
        let halted = sqlx::query_scalar("SELECT key FROM runs WHERE key = ANY ($1) AND halt IS NOT NULL");
        with_timeout(self.cluster.leases.length, halted.bind(runs).fetch_all(&self.cluster.pool)).await
    }

    pub async fn load(&self) -> Result<ClusterLoad> {
        let count = sql("SELECT COUNT(name), COUNT(*) FILTER (WHERE name IS NULL AND due_at <= now()),
                 (SELECT COUNT(*) FROM live WHERE is_worker)
             FROM turns LEFT JOIN held ON name = turn_of(root)");
        let (running, waiting, workers) = count.one(&self.store.0).await?;
        Ok(ClusterLoad { running, waiting, workers })
    }

    /// An endless stream of signals, which reconnects after errors.
    pub fn signals(&self) -> impl Stream<Item = Signal> + Send + use<> {
        futures::stream::unfold((self.cluster.listening.clone(), None), async |(pool, mut listener)| {
            loop {
                match next_signal(&pool, &mut listener).await {
                    Ok(signal) => return Some((signal, (pool, listener))),
                    Err(_) => listener = None,
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        })
    }
}

async fn next_signal(pool: &sqlx::PgPool, listener: &mut Option<PgListener>) -> sqlx::Result<Signal> {
    let Some(listener) = listener else {
        return listener.insert(PgListener::connect_with(pool).await?).listen("chital").await.map(|()| Signal::Halt);
    };
    Ok(match listener.recv().await?.payload() {
        "halt" => Signal::Halt,
        said => said.strip_prefix("ended ").map_or(Signal::Turn, |name| Signal::Ended(name.into())),
    })
}
