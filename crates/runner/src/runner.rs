//! The `Runner`: a configuration, with the services and extensions that it sets up.

use std::{path::PathBuf, sync::Arc};

use chital_config::{
    Config, Home, Integrations,
    saved::{self, Saved},
    variable,
};
use chital_media::Media;
use chital_memory::Memory;
use chital_models::Models;
use chital_protocol::{Choice, Limits};
use chital_redis::Redis;
use chital_sandbox::Launcher;
use chital_store::{Store, projects::Project};
use chital_tools::documents::Converter;
use chital_web_access::Web;
use itertools::Itertools;
use tokio::sync::OnceCell;

use crate::{
    DeclaredTool, DynExtension, Error, Extension, Result, live::LiveEnvironments, projects::ProjectSettings,
    quota::Totals, skills::Readings,
};

/// Clones share the services, so a clone can cheaply be adapted to a user or a run.
#[derive(Clone)]
pub struct Runner {
    pub home: Home,
    pub store: Store,
    pub config: Config,
    /// The configuration without the settings that admins have saved.
    pub from_file: Arc<Config>,
    pub integrations: Integrations,
    pub context: RunContext,
    pub memory: Arc<Memory>,
    pub redis: Option<Redis>,
    pub live: Arc<LiveEnvironments>,
    /// This is rebuilt whenever the settings change, so comparing pointers tells whether two runners' settings match.
    pub web: Arc<Web>,
    pub(crate) media: Arc<Media>,
    /// None if the configuration lists no model, so that one has to be discovered.
    pub(crate) models: Option<Arc<Models>>,
    pub(crate) extensions: Arc<[Box<DynExtension<'static>>]>,
    pub(crate) readings: Arc<Readings>,
    pub(crate) storage_totals: Arc<Totals>,
    pub(crate) previews: Arc<OnceCell<Arc<Converter>>>,
    launcher: Arc<OnceCell<Result<Arc<Launcher>, chital_sandbox::Error>>>,
}

/// The circumstances of a run that the service knows and the configuration does not.
#[derive(Clone, Default)]
pub struct RunContext {
    /// Whether a server is running, so that schedules fire and memory jobs run in the background.
    pub is_served: bool,
    /// Whether the run may create schedules, which it may unless a schedule started it.
    pub may_schedule: bool,
    /// What the user has written about themselves.
    pub profile: String,
    /// Whether a group can read the thread. If so, it gets neither memory nor the profile.
    pub is_group_visible: bool,
    /// The IANA name of the user's time zone, if it may differ from the host's.
    pub timezone: Option<String>,
    /// The thread's project. A thread that a group can read has none.
    pub project: Option<Project>,
    pub project_settings: ProjectSettings,
}

impl Runner {
    pub async fn open(home: Home, mut config: Config, extensions: Vec<Box<DynExtension<'static>>>) -> Result<Self> {
        // A sandbox's commands must end before another worker can take over their thread.
        config.sandbox.lease = config.cluster.lease().map(|lease| lease.mul_f32(0.8));
        let redis = config.cluster.redis()?;
        let store = home.store(&config).await?;
        let saved = saved::load(&home, &config, &store).await?;
        Self::assemble(home.for_store(&store), store, Arc::new(config), &saved, redis, extensions.into())
    }

    /// The same runner under other saved settings.
    pub fn with_settings(&self, saved: &Saved) -> Result<Self> {
        let Self { home, store, from_file, redis, extensions, memory, launcher, live, context, .. } = self.clone();
        Ok(Self {
            memory,
            launcher,
            live,
            context,
            ..Self::assemble(home, store, from_file, saved, redis, extensions)?
        })
    }

    fn assemble(
        home: Home,
        store: Store,
        from_file: Arc<Config>,
        saved: &Saved,
        redis: Option<Redis>,
        extensions: Arc<[Box<DynExtension<'static>>]>,
    ) -> Result<Self> {
        let mut config = saved::apply_saved((*from_file).clone(), saved)?;
        let models = || Models::with_redis(config.models.clone(), &home.cache(), &variable, redis.as_ref());
        let models = (!config.models.is_empty()).then(models).transpose()?.map(Arc::new);
        let invalid = |error: chital_web_access::ConfigError| Error::Usage(error.to_string());
        let web = Web::new(&config.web, &variable).map_err(invalid)?.shared(redis.as_ref(), home.cache());
        config.checks.review = config.checks.review_mode().map_err(Error::Usage)?;
        let runner = Self {
            web: Arc::new(web),
            media: Arc::new(Media::new(&config.media, &variable).map_err(invalid)?),
            memory: Arc::new(Memory::new(config.memory.clone(), &home.cache(), &variable)?),
            integrations: Integrations::gather(&config, &home)?,
            context: RunContext::default(),
            readings: Arc::default(),
            storage_totals: Arc::default(),
            previews: Arc::default(),
            launcher: Arc::default(),
            live: Arc::default(),
            home,
            store,
            config,
            from_file,
            redis,
            models,
            extensions,
        };
        runner.check_configuration().map_err(Error::Usage)?;
        Ok(runner)
    }

    /// Checks the parts of the configuration that name tools and extensions.
    fn check_configuration(&self) -> Result<(), String> {
        for (name, value) in &self.config.extensions {
            let mut all = self.extensions.iter().filter_map(|extension| extension.settings());
            let settings = all.find(|settings| settings.name == name);
            let settings = settings.ok_or_else(|| format!("under `extensions`, no extension is named `{name}`"))?;
            (settings.check)(value).map_err(|why| format!("under `extensions.{name}`, {why}"))?;
        }
        if self.integrations.servers.is_empty() && self.config.mcp_servers.is_empty() {
            self.config.check_tool_names(&self.tool_names())?;
        }
        Ok(())
    }

    pub fn extensions(&self) -> &[Box<DynExtension<'static>>] {
        &self.extensions
    }

    /// Of two that have one name, the later extension's counts.
    pub(crate) fn declared_tools(&self) -> impl Iterator<Item = DeclaredTool> {
        self.extensions.iter().rev().flat_map(|extension| extension.tools()).unique_by(|tool| tool.name.clone())
    }

    /// The names of all tools but those of MCP servers.
    pub fn tool_names(&self) -> Vec<String> {
        self.declared_tools().map(|tool| tool.name).collect()
    }

    /// The limits of a new run: those that were asked for, then the agent type's, then the configuration's.
    pub fn limits(&self, choice: &Choice, asked: Limits) -> Limits {
        let of_type = choice.agent.as_deref().and_then(|name| self.config.agent_type(name).ok());
        asked.or(of_type.map(|of| of.budget).unwrap_or_default()).or(self.config.budget)
    }

    /// The real path of the configuration file, if it is UTF-8 and so can be stored in a journal.
    pub fn configuration_file(&self) -> Option<PathBuf> {
        self.config.file.as_ref()?.canonicalize().ok().filter(|file| file.to_str().is_some())
    }

    /// The sandbox back end, or why there is none. It is tried once, unless the disk was full.
    pub async fn launcher(&self) -> Result<Arc<Launcher>, chital_sandbox::Error> {
        let choose = async || {
            let hidden = [Some(self.home.path().to_owned()), std::env::home_dir(), self.config.file.clone()];
            let hidden = hidden.into_iter().flatten().collect();
            match Launcher::choose(self.config.sandbox.clone(), &self.home.trial_sandbox(), hidden).await {
                Err(transient @ chital_sandbox::Error::DiskFull) => Err(transient),
                lasting => {
                    tracing::debug!(backend = ?lasting.as_ref().map(|launcher| launcher.describe()), "chose the sandbox");
                    Ok(lasting)
                }
            }
        };
        self.launcher.get_or_try_init(choose).await?.clone()
    }
}
