//! The tools that search the web and fetch pages.

use std::sync::Arc;

use chital_policy::Policy;
use chital_protocol::{Owner, Verdict, text};
use chital_tools::web::{self, GivenUrls, ModelSearch, WebContext};
use chital_web_access::{SearchConfig, Trial, WebConfig};
use itertools::Itertools;

use super::browser::ThreadBrowser;
use crate::{
    AgentBuilder, DeclaredTool, Environment, Error, Extension, Finding, Health, Resource, Result, Runner, finding,
};

pub struct Web;

impl Extension for Web {
    fn tools(&self) -> Vec<DeclaredTool> {
        DeclaredTool::allowed(&web::NAMES)
    }

    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        let (runner, environment) = (agent.runner, agent.environment);
        let given_urls = given_urls(environment);
        let browser = ThreadBrowser::of(runner, environment).await.map(|shared| shared.browser.clone());
        agent.runner.context.project.iter().for_each(|project| given_urls.add_users_words(&project.instructions));
        agent.add_tools(web::tools(&WebContext {
            web: runner.web.clone(),
            cache: runner.home.cache_of(environment.writer.thread().owner()).join("web"),
            converter: environment.converter.clone(),
            has_vision: agent.spec.model.supports_vision(),
            given_urls,
            browser,
            model_search: ModelSearch::new(&agent.spec.model).map(Into::into),
        }));
    }

    async fn diagnose(&self, runner: &Runner, _: &Owner) -> Vec<Finding> {
        // An invalid rule is reported under `permissions`.
        try_providers(runner, &runner.web).await.iter().map(|trials| summary(trials)).collect()
    }
}

impl Resource for GivenUrls {}

pub(super) fn given_urls(environment: &Environment) -> Arc<GivenUrls> {
    environment.resource(|| GivenUrls::new(!environment.confinement.mounts.is_empty()))
}

/// Makes a test search at each provider that this value of `web.search` would give, and returns a finding for each.
pub async fn try_search(runner: &Runner, search: Option<Vec<SearchConfig>>) -> Result<Vec<Finding>> {
    let config = WebConfig { search, ..runner.config.web.clone() };
    let web = chital_web_access::Web::new(&config, &chital_config::variable);
    let web = web.map_err(|error| Error::Usage(error.to_string()))?.shared(None, runner.home.cache());
    let report = |Trial { provider, outcome, .. }| match outcome {
        Ok(count) => finding(&provider, Health::Ok, text::count(count, "hit")),
        Err(cause) => finding(&provider, Health::Failed, cause),
    };
    Ok(try_providers(runner, &web).await?.into_iter().map(report).collect())
}

async fn try_providers(runner: &Runner, web: &chital_web_access::Web) -> Result<Vec<Trial>> {
    let policy = Policy::new(&runner.config.permissions, Default::default()).map_err(Error::Usage)?;
    let check_host = |host: &str, port| {
        let decision = policy.provider(host, port);
        (decision.verdict != Verdict::Allow).then(|| format!("{} is not allowed ({})", decision.subject, decision.rule))
    };
    Ok(web.try_providers(&check_host).await)
}

/// Engines without a key come and go, so their failures matter only if none answers.
fn summary(trials: &[Trial]) -> Finding {
    if trials.is_empty() {
        return finding("search", Health::Ok, "off, since `web.search` is empty");
    }
    let answered = trials.iter().filter(|trial| trial.outcome.is_ok()).map(|trial| &trial.provider).join(", ");
    let has_chosen_failed = trials.iter().any(|trial| !trial.is_fallback && trial.outcome.is_err());
    let (health, headline) = match (answered.is_empty(), has_chosen_failed) {
        (false, false) => (Health::Ok, format!("{answered} answered")),
        (false, true) => (Health::Warning, format!("{answered} answered")),
        (true, true) => (Health::Failed, "no provider answered".into()),
        (true, false) => {
            (Health::Warning, "no engine answered; check the network, or add a provider under `web.search`".into())
        }
    };
    let causes = trials.iter().filter_map(|it| Some(format!("{}: {}", it.provider, it.outcome.as_ref().err()?)));
    finding("search", health, [headline].into_iter().chain(causes).join("\n"))
}
