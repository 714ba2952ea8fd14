//! Decides on each connection that a sandbox asks its proxy for, and records the decision.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use async_trait::async_trait;
use chital_agent::lock;
use chital_agent::prompt;
use chital_policy::{HostPattern, Policy};
use chital_protocol::{Answer, Approval, Decision, InboxMessage, Verdict};
use chital_sandbox::EgressFilter;
use chital_store::Thread;
use tokio::sync::{Mutex, Notify};

use super::indexes::Indexes;
use crate::client::CurrentClient;

/// A decision that repeats within this time is recorded only once. One install makes hundreds of connections.
const REPEAT_WINDOW: Duration = Duration::from_secs(10);
const ANSWER_POLL: Duration = Duration::from_millis(200);

pub struct EgressPolicy {
    policy: Arc<Policy>,
    indexes: Arc<Indexes>,
    /// Whether the public web is open without approval, as it is to `web_fetch`.
    reads_public_web: bool,
    /// What the person has approved for a call, as grants.
    approvals: std::sync::Mutex<HashSet<String>>,
    /// Where decisions are recorded. None outside a run.
    thread: Option<Thread>,
    client: Arc<CurrentClient>,
    /// Ends the wait for an answer.
    command_ended: Notify,
    /// Set if the last question went unanswered, so that the next connection does not wait for another surface.
    is_user_away: AtomicBool,
    /// The `HOST:PORT` that a person is being asked about, as the proxy gave it, and the decision that asks.
    asking: std::sync::Mutex<Option<(String, Decision)>>,
    /// The person's answers so far, and the thread's grants. The lock is held while the person is asked.
    answers: Mutex<HashMap<String, bool>>,
    recorded: Mutex<HashMap<String, Instant>>,
}

#[async_trait]
impl EgressFilter for EgressPolicy {
    async fn admit(&self, host: &str, port: u16, is_proxied: bool) -> Result<Vec<IpAddr>, String> {
        let mut indexes = self.indexes.configured();
        let mut decision = self.judge(host, port, &[], &indexes);
        if decision.verdict == Verdict::Ask && decision.rule.is_standard() {
            indexes = self.indexes.with_defaults().await;
            decision = self.judge(host, port, &[], &indexes);
        }
        let judge_by_address = async || {
            let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
            let found = found.into_iter().flatten().map(|address| address.ip()).collect();
            let addresses = self.policy.usable_addresses(host, port, found, &indexes, is_proxied);
            (self.judge(host, port, &addresses, &indexes), Some(addresses))
        };
        let (mut addresses, mut lasts, mut refusal) = (None, false, Refusal::ByRule);
        if decision.verdict == Verdict::Allow || self.policy.depends_on_address(&decision) {
            (decision, addresses) = judge_by_address().await;
        }
        if decision.verdict == Verdict::Ask {
            let answer = self.answer(format!("{host}:{port}"), &decision, &mut lasts).await;
            if answer == Some(true) && addresses.is_none() {
                (decision, addresses) = judge_by_address().await;
            }
            match answer {
                Some(true) if decision.verdict == Verdict::Ask => decision.verdict = Verdict::Approved,
                Some(true) => lasts = false,
                Some(false) => {
                    refusal = Refusal::ByUser;
                    deny(&mut decision, "and the user said no");
                }
                None if self.client.get().host_wait.is_zero() => {
                    // Outside a run, the question is not stored.
                    refusal = if self.thread.is_some() { Refusal::NobodyThere } else { Refusal::ByRule };
                    deny(&mut decision, "and nobody is there to ask");
                }
                None => {
                    refusal = Refusal::NotYetAnswered;
                    deny(&mut decision, "and nobody has answered yet");
                }
            }
        }

        tracing::debug!(host, port, verdict = %decision.verdict, rule = %decision.rule, "judged a connection");
        self.record(&decision, lasts)
            .await
            .map_err(|error| format!("the connection could not be put on record: {error}"))?;
        if matches!(decision.verdict, Verdict::Allow | Verdict::Approved) {
            return Ok(addresses.unwrap_or_default());
        }
        let (host, rule) = (&decision.subject, &decision.rule);
        Err(match refusal {
            Refusal::ByRule if !rule.is_in("network.deny") => prompt!("host_needs_rule", host = host, rule = rule),
            Refusal::ByRule | Refusal::ByUser => prompt!("host_denied", host = host, rule = rule),
            Refusal::NobodyThere => prompt!("host_not_allowed", host = host, rule = rule),
            Refusal::NotYetAnswered => prompt!("host_asked", host = host, rule = rule),
        })
    }

    fn open_question(&self) -> Option<(String, String)> {
        let (target, decision) = lock(&self.asking).take()?;
        Some((target, prompt!("host_asked", host = decision.subject, rule = decision.rule)))
    }
}

/// Why a connection is refused, which decides what the agent is told to expect.
enum Refusal {
    ByRule,
    ByUser,
    /// The question is stored, and can be answered later on any surface.
    NobodyThere,
    NotYetAnswered,
}

fn deny(decision: &mut Decision, remark: &str) {
    decision.verdict = Verdict::Deny;
    decision.rule = decision.rule.with_remark(remark);
}

impl EgressPolicy {
    pub fn new(
        policy: Arc<Policy>,
        indexes: impl Into<Arc<Indexes>>,
        thread: Option<Thread>,
        grants: HashSet<String>,
        client: Arc<CurrentClient>,
    ) -> Self {
        let answers = Mutex::new(grants.into_iter().map(|grant| (grant, true)).collect());
        Self {
            policy,
            indexes: indexes.into(),
            reads_public_web: false,
            approvals: Default::default(),
            thread,
            client,
            command_ended: Notify::new(),
            is_user_away: false.into(),
            asking: Default::default(),
            answers,
            recorded: Mutex::default(),
        }
    }

    /// The policy for the pages of the web that the thread's browser opens.
    pub fn for_public_web(&self, grants: HashSet<String>) -> Self {
        let Self { policy, indexes, thread, client, .. } = self;
        Self {
            reads_public_web: true,
            ..Self::new(policy.clone(), indexes.clone(), thread.clone(), grants, client.clone())
        }
    }

    pub fn add_approval(&self, decision: &Decision) {
        lock(&self.approvals).insert(decision.grant());
    }

    fn judge(&self, host: &str, port: u16, addresses: &[IpAddr], indexes: &[HostPattern]) -> Decision {
        match self.reads_public_web {
            true => self.policy.fetch(host, port, addresses),
            false => self.policy.connect(host, port, addresses, indexes),
        }
    }

    /// Whether the person allows the connection, or None if nobody answers. The run cannot pause, as a command waits.
    async fn answer(&self, target: String, decision: &Decision, lasts: &mut bool) -> Option<bool> {
        if lock(&self.approvals).contains(&decision.grant()) {
            return Some(true);
        }
        let mut answers = self.answers.lock().await;
        if let Some(known) = answers.get(&decision.grant()) {
            return Some(*known);
        }
        let thread = self.thread.as_ref()?;
        *lock(&self.asking) = Some((target, decision.clone()));
        let _asked = scopeguard::guard((), |()| *lock(&self.asking) = None);
        let answer = self.ask(thread, decision).await.ok()??;
        *lasts = answer == Answer::ForThread;
        Some(*answers.entry(decision.grant()).or_insert(!matches!(answer, Answer::Denied { .. })))
    }

    /// Asks the client, and stores the question for other surfaces. It stays stored if nobody answers in time.
    async fn ask(&self, thread: &Thread, decision: &Decision) -> chital_store::Result<Option<Answer>> {
        let (host, client) = (&decision.subject, self.client.get());
        let command_ended = self.command_ended.notified();
        if let Some(answer) = thread.take_host_answer(host).await? {
            self.is_user_away.store(false, Ordering::Relaxed);
            return Ok(Some(answer));
        }
        thread.request_host(decision, true).await?;
        let from_client = async {
            let answer = client.approver.admit(decision).await;
            if answer.is_none() && !self.is_user_away.load(Ordering::Relaxed) {
                tokio::time::sleep(client.host_wait).await;
            }
            answer
        };
        let from_elsewhere = async {
            let is_open =
                |requests: Vec<Approval>| requests.iter().flat_map(|it| &it.asks).any(|it| it.subject == *host);
            while thread.host_requests().await.is_ok_and(is_open) {
                tokio::time::sleep(ANSWER_POLL).await;
            }
        };
        let given = tokio::select! {
            answer = from_client => answer,
            () = from_elsewhere => None,
            () = command_ended => None,
        };
        match &given {
            Some(answer) => _ = thread.answer_host(host, answer).await?,
            None => thread.request_host(decision, false).await?,
        }
        let answer = thread.take_host_answer(host).await?.or(given);
        self.is_user_away.store(answer.is_none(), Ordering::Relaxed);
        Ok(answer)
    }

    /// Stops waiting for an answer, because the command that wanted the connection has ended.
    pub fn stop_asking(&self) {
        self.command_ended.notify_waiters();
    }

    async fn record(&self, decision: &Decision, lasts: bool) -> chital_store::Result<()> {
        let (mut recorded, key) = (self.recorded.lock().await, format!("{decision} {}", decision.verdict));
        recorded.retain(|_, at| at.elapsed() < REPEAT_WINDOW);
        if let Some(thread) = self.thread.as_ref().filter(|_| lasts || !recorded.contains_key(&key)) {
            thread.post(&InboxMessage::Judged { decision: decision.clone(), lasts }).await?;
            recorded.insert(key, Instant::now());
        }
        Ok(())
    }
}
