//! What threads wait for from a person: approvals and questions, and the network proxy's requests to allow a host.

use chital_protocol::{ActionKind, Answer, Approval, Decision, Owner, Seq, Verdict, Waiting};

use crate::{Result, Store, Thread, sql::sql};

/// Beyond this many requests in a thread, further hosts are refused without asking.
const MAX_HOST_REQUESTS: u32 = 20;

pub(crate) fn encode(waiting: &Waiting) -> String {
    serde_json::json!(Some(waiting).filter(|it| **it != Waiting::default())).to_string()
}

impl Store {
    /// The owner's threads that may need something from them, the most recently active first.
    pub async fn waiting_threads(&self, owner: &Owner) -> Result<Vec<Thread>> {
        // `owner || ''` rules out the index on owners, so that the second query starts from the few host requests.
        let query = sql("SELECT key, id, active_at FROM threads WHERE owner = $1 AND waiting IS NOT NULL
             UNION SELECT key, id, active_at FROM threads WHERE owner || '' = $1
                 AND key IN (SELECT root FROM host_requests WHERE answer IS NULL)");
        let mut rows: Vec<(i64, String, i64)> = query.bind(owner).all(&self.0).await?;
        // With `ORDER BY`, SQLite would walk all of the owner's threads.
        rows.sort_by_key(|(_, _, active_at)| std::cmp::Reverse(*active_at));
        let thread =
            |(key, id, _): (i64, String, i64)| Some(Thread::new(self.0.clone(), key, owner.clone(), id.parse().ok()?));
        Ok(rows.into_iter().filter_map(thread).collect())
    }
}

impl Thread {
    /// Returns the newest event's `seq` and what the thread waits for. None means that the journal has to be read.
    pub async fn waiting(&self) -> Result<(Seq, Option<Waiting>)> {
        let query = sql(
            "SELECT (SELECT COALESCE(MAX(seq), 0) FROM events WHERE root = $1), waiting FROM threads WHERE key = $1",
        );
        let row: Option<(Seq, Option<String>)> = query.bind(self.key).optional(&self.database).await?;
        let (seq, stored) = row.ok_or_else(|| self.not_found())?;
        let waiting = match stored.as_deref() {
            None => Some(Waiting::default()),
            Some("") => None,
            Some(json) => Some(serde_json::from_str(json)?),
        };
        Ok((seq, waiting))
    }

    /// Stores what the journal says that the thread waits for, unless a commit has stored that meanwhile.
    pub async fn fill_in_waiting(&self, waiting: &Waiting) -> Result<()> {
        let update =
            sql("UPDATE threads SET waiting = NULLIF($2, 'null'), status = CASE WHEN $3 THEN 'waiting' ELSE status END
             WHERE key = $1 AND waiting = ''");
        update.bind(self.key).bind(encode(waiting)).bind(waiting.has_stopped_run).run(&self.database).await
    }

    /// Asks a person to allow the host in `decision`. If it was requested before, the request keeps its answer.
    pub async fn request_host(&self, decision: &Decision, is_awaited: bool) -> Result<()> {
        let insert = sql("INSERT INTO host_requests (root, number, host, rule, is_awaited)
                 SELECT $1, $2, $3, $4, $5 WHERE (SELECT COUNT(*) FROM host_requests WHERE root = $1) < $6
             ON CONFLICT (root, host) DO UPDATE SET is_awaited = $5");
        // Numbers are random, so that a late answer cannot reach a later request for another host.
        let insert = insert.bind(self.key).bind(fastrand::u32(1..1_000_000_000));
        let insert = insert.bind(&decision.subject).bind(decision.rule.to_string());
        insert.bind(is_awaited).bind(MAX_HOST_REQUESTS).run(&self.database).await?;
        // A background job may ask after its run has ended.
        self.set_archived(false).await
    }

    /// The requests for hosts that have no answer.
    pub async fn host_requests(&self) -> Result<Vec<Approval>> {
        let query =
            sql("SELECT number, host, rule FROM host_requests WHERE root = $1 AND answer IS NULL ORDER BY host");
        let approval = |(number, subject, rule): (u32, String, String)| {
            let decision = Decision { action: ActionKind::Connect, subject, verdict: Verdict::Ask, rule: rule.into() };
            Approval::of_host(number, decision)
        };
        Ok(query.bind(self.key).all(&self.database).await?.into_iter().map(approval).collect())
    }

    /// Returns whether a connection still waits for this answer, or None if there is no unanswered request.
    pub async fn answer_host(&self, host: &str, answer: &Answer) -> Result<Option<bool>> {
        let update = sql(
            "UPDATE host_requests SET answer = $3 WHERE root = $1 AND host = $2 AND answer IS NULL RETURNING is_awaited",
        );
        update.bind(self.key).bind(host).bind(serde_json::to_string(answer)?).optional(&self.database).await
    }

    /// Removes the request for `host` if it has an answer, and returns that.
    pub async fn take_host_answer(&self, host: &str) -> Result<Option<Answer>> {
        let delete =
            sql("DELETE FROM host_requests WHERE root = $1 AND host = $2 AND answer IS NOT NULL RETURNING answer");
        let answer: Option<String> = delete.bind(self.key).bind(host).optional(&self.database).await?;
        Ok(answer.as_deref().map(serde_json::from_str).transpose()?)
    }

    /// Withdraws the requests for hosts that have no answer.
    pub async fn withdraw_host_requests(&self) -> Result<()> {
        sql("DELETE FROM host_requests WHERE root = $1 AND answer IS NULL").bind(self.key).run(&self.database).await
    }
}
