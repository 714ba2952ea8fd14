//! One request that has been admitted: who makes it, and the thread that it names.

use std::{collections::HashMap, net::IpAddr, sync::Arc};

use axum::http::{HeaderName, request::Parts};
use chital_protocol::{ErrorCode, Owner, ThreadId};
use chital_service::{
    Caller, Command, Reply, Runner, Service, id_for,
    store::{
        Store, Thread,
        accounts::{Account, Role},
        runs::Run,
        tables::{self, Stored, Table},
    },
};
use serde::{Deserialize, Serialize};

use super::{Access, Error, Result, guard::Client};
use crate::{App, auth};

/// A thread that an admin's key made for `user`, by the thread's id.
#[derive(Serialize, Deserialize)]
struct Delegation {
    user: String,
}

impl Stored for Delegation {
    const TABLE: Table = tables::DELEGATIONS;
}

#[derive(Clone)]
pub struct Call {
    pub(crate) app: Arc<App>,
    pub head: Parts,
    pub runner: Arc<Runner>,
    /// The request came with an API key, and not with a cookie.
    pub has_key: bool,
    pub(super) is_public: bool,
    names: HashMap<String, String>,
    account: Option<Account>,
    thread: Option<Thread>,
}

impl Call {
    pub(super) async fn admit(
        app: Arc<App>,
        head: Parts,
        names: HashMap<String, String>,
        access: Access,
    ) -> Result<Self> {
        let (runner, is_public) = (app.service.runner(), access == Access::Public);
        let mut call = Self { app, head, runner, has_key: false, is_public, names, account: None, thread: None };
        if is_public {
            return Ok(call);
        }
        let (account, has_key) = auth::identify(&call).await?;
        if access == Access::Admin && account.role != Role::Admin {
            return Err(Error::forbidden("only an admin may do this"));
        }
        (call.account, call.has_key) = (Some(account), has_key);
        if let Some(id) = call.names.get("thread_id") {
            call.thread = match access {
                Access::Member | Access::Admin => Some(call.reach_thread(id).await?),
                _ => call.thread_of_another(id).await?,
            };
        }
        if let Some(name) = call.names.get("project") {
            call.store().find_project(call.owner()?, name).await?;
        }
        Ok(call)
    }

    pub fn service(&self) -> &Arc<Service> {
        &self.app.service
    }

    pub fn store(&self) -> &Store {
        &self.runner.store
    }

    pub fn account(&self) -> Result<&Account> {
        self.account.as_ref().ok_or_else(|| Error::new(ErrorCode::Unauthenticated, "sign in, or send an API key"))
    }

    pub fn is_admin(&self) -> bool {
        self.account().is_ok_and(|account| account.role == Role::Admin)
    }

    /// The owner of the thread that the path names, or else the caller.
    pub fn owner(&self) -> Result<&Owner> {
        Ok(self.thread.as_ref().map_or(&self.account()?.owner, Thread::owner))
    }

    pub fn idempotency_key(&self) -> Option<&str> {
        self.header("idempotency-key").filter(|key| !key.is_empty())
    }

    pub fn caller(&self) -> Caller {
        Caller { is_operator: self.is_admin(), stop: self.service().draining.child_token(), ..Caller::default() }
    }

    pub async fn execute(&self, thread: &Thread, command: Command) -> Result<Reply> {
        Ok(self.service().execute(thread, &self.caller(), command).await?)
    }

    /// Carries out the request's one command, unless an earlier request with the same idempotency key has done so.
    pub async fn execute_once(&self, thread: &Thread, command: Command) -> Result<Reply> {
        // The key of a queued run becomes its id, which has to fit in a path.
        let key = self.idempotency_key().map(|key| id_for(&["command", thread.owner().as_str(), key]));
        Ok(self.service().execute_once(thread, &self.caller(), command, key.as_deref()).await?)
    }

    /// The runner with the caller's own agents.
    pub async fn own_runner(&self) -> Result<Runner> {
        Ok(self.service().runner_for(self.owner()?).await?)
    }

    /// A part of the path. Empty if the route has none of this name.
    pub fn name(&self, name: &str) -> &str {
        self.names.get(name).map_or("", String::as_str)
    }

    pub fn header(&self, name: impl TryInto<HeaderName>) -> Option<&str> {
        self.head.headers.get(name.try_into().ok()?)?.to_str().ok()
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.head.extensions.get::<Client>().map(|client| client.0)
    }

    /// The thread that the path names.
    pub fn thread(&self) -> Result<&Thread> {
        self.thread.as_ref().ok_or_else(|| Error::internal("the route names no thread"))
    }

    pub async fn find_thread(&self, id: &str) -> Result<Thread> {
        let id: ThreadId = id.parse().map_err(|_| Error::not_found("there is no such thread"))?;
        Ok(self.store().find(self.owner()?, &id).await?)
    }

    /// Finds a thread of the caller's, or with an admin's key one that they [made for another user](Self::act_for).
    pub async fn reach_thread(&self, id: &str) -> Result<Thread> {
        match self.thread_of_another(id).await? {
            Some(thread) => Ok(thread),
            None => self.find_thread(id).await,
        }
    }

    async fn thread_of_another(&self, id: &str) -> Result<Option<Thread>> {
        let Some(id) = id.parse::<ThreadId>().ok().filter(|_| self.has_key && self.is_admin()) else { return Ok(None) };
        let delegation = self.store().table().of(&self.account()?.owner).get(id.as_str()).await?;
        let Some(Delegation { user }) = delegation else { return Ok(None) };
        Ok(Some(self.store().find(&user.parse()?, &id).await?))
    }

    /// Lets the caller keep reaching a thread that they have just made for another user.
    pub async fn act_for(&self, thread: &Thread) -> Result<()> {
        let own = &self.account()?.owner;
        if thread.owner() != own {
            let delegation = Delegation { user: thread.owner().as_str().into() };
            self.store().table().of(own).in_thread(thread).put(thread.id().as_str(), &delegation).await?;
        }
        Ok(())
    }

    /// An id that another user's thread has gives 404, since the caller means that thread and not a new one.
    pub async fn find_or_create_thread(&self, id: &str) -> Result<Thread> {
        let id: ThreadId = id.parse()?;
        match self.store().is_id_in_use(&id).await? {
            true => self.find_thread(id.as_str()).await,
            false => Ok(self.store().find_or_create(self.owner()?, &id).await?),
        }
    }

    /// The run that the path names, which must be in the thread that the path names.
    pub async fn run(&self) -> Result<Run> {
        let (run, thread) = (self.store().run(self.owner()?, self.name("run_id")).await?, self.thread()?.id());
        run.filter(|run| run.thread == thread.as_str()).ok_or_else(|| Error::not_found("the thread has no such run"))
    }
}
