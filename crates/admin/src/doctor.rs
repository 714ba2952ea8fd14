//! `chital doctor`, which tries out everything that a run needs. A failure's detail says how to fix it.

use std::time::Instant;

use chital_config::{Config, Home};
use chital_models::Model;
use chital_protocol::{Delta, MountSpec, Owner, Part, Request, ToolChoice, ToolSpec, Turn, text};
pub use chital_runner::extensions::mcp::try_servers;
use chital_runner::{Confinement, Error, Extension, Finding, Health, Result, Runner, confinement::buckets, finding};
use chital_service::{Service, webhooks};
use serde_json::json;

/// Runs every check, and reports each finding as soon as it is made.
pub async fn examine(
    home: Home,
    config: Result<Config>,
    owner: &Owner,
    on_delta: &(dyn Fn(Delta) + Send + Sync),
    report: &mut dyn FnMut(Finding),
) {
    let is_configured = config.is_ok();
    report(match &config {
        Ok(Config { file: Some(file), .. }) => finding("configuration", Health::Ok, file.display()),
        Ok(_) => finding("configuration", Health::Ok, "no file; the environment and the defaults apply"),
        Err(error) => finding("configuration", Health::Failed, error),
    });
    let runner = match Service::foreground(home, config.unwrap_or_default(), Vec::new()).await {
        Ok(service) => service.runner(),
        Err(error @ Error::Model(_)) => return report(finding("model", Health::Failed, error)),
        Err(error) => return report(finding("state", Health::Failed, error)),
    };
    report(finding("state", Health::Ok, runner.home.path().display()));
    cluster(&runner, report).await;
    for extension in runner.extensions() {
        extension.diagnose(&runner, owner).await.into_iter().for_each(&mut *report);
    }
    let confinement = Confinement::new(&runner, Default::default()).await;
    services(&runner, &confinement.map(|it| it.mounts).unwrap_or_default(), report).await;
    // If the configuration did not load, the environment might select a model that the user never intended.
    if is_configured {
        for model in runner.each_model().await.unwrap_or_else(|error| vec![Err(error)]) {
            report(match model {
                Ok(model) => call(&model, on_delta).await,
                Err(error) => finding("model", Health::Failed, error),
            });
        }
    }
    runner.store.close().await;
}

async fn cluster(runner: &Runner, report: &mut dyn FnMut(Finding)) {
    let Some(turns) = runner.store.turns() else { return };
    report(match turns.load().await.map(|all| all.workers) {
        Ok(0) => finding("database", Health::Warning, "it answers, but no worker is alive; start `chital worker`"),
        Ok(workers) => {
            finding("database", Health::Ok, format!("it answers, and has {}", text::count(workers, "worker")))
        }
        Err(error) => finding("database", Health::Failed, error),
    });
    if runner.config.cluster.s3.url.is_some() {
        let tried = runner.store.try_bucket().await;
        report(pass_or_fail("bucket", tried.map(|()| "an object was written, read and removed")));
    }
}

fn pass_or_fail(check: &str, outcome: Result<impl ToString, impl ToString>) -> Finding {
    match outcome {
        Ok(detail) => finding(check, Health::Ok, detail),
        Err(error) => finding(check, Health::Failed, error),
    }
}

async fn services(runner: &Runner, mounts: &[MountSpec], report: &mut dyn FnMut(Finding)) {
    if let Err(why) = webhooks::check(&runner.config.server) {
        report(finding("webhooks", Health::Failed, why));
    }
    if let Some(redis) = &runner.redis {
        report(match redis.check().await {
            Ok(()) => finding("redis", Health::Ok, redis.address()),
            Err(why) => {
                let effect =
                    "each process has its own cache and request limits, and replies from other processes arrive whole";
                let detail = format!("{} cannot be used: {why}.\nWithout it, {effect}", redis.address());
                finding("redis", Health::Warning, detail)
            }
        });
    }
    for (path, url) in mounts.iter().filter_map(|mount| Some((&mount.path, mount.bucket()?))) {
        report(pass_or_fail(&format!("mount {path}"), buckets::try_bucket(runner, url).await));
    }
}

pub async fn try_model(runner: &Runner, config: &chital_models::ModelConfig) -> Finding {
    match runner.model_alone(config) {
        Ok(model) => call(&model, &|_| {}).await,
        Err(error) => Finding { code: Some(error.code()), ..finding("model", Health::Failed, error) },
    }
}

/// Asks the model to call a tool, since an agent needs more than a model that answers.
async fn call(model: &Model, on_delta: &(dyn Fn(Delta) + Send + Sync)) -> Finding {
    let parameters = json!({"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]});
    let tools = [ToolSpec { name: "echo".into(), description: "Repeats a word.".into(), parameters }];
    let turns = [Turn::User(vec![Part::Text(chital_protocol::prompt!("doctor"))])];
    let plain = Request::plain("This is a connection test.", &turns);
    let request = Request { tools: &tools, tool_choice: ToolChoice::Auto, ..plain };
    let (check, started) = (format!("model {}", model.name()), Instant::now());
    match model.complete(request, on_delta).await {
        Ok(reply) if reply.calls.is_empty() => finding(
            &check,
            Health::Warning,
            "it answers, but did not call a tool when asked; turn on tool calling in its server, or pick a model that has it",
        ),
        Ok(_) => {
            let seconds = started.elapsed().as_secs_f64();
            model.probe().await;
            let facts = model.facts();
            let detail = format!("called a tool in {seconds:.1} s; {facts}");
            match facts.retirement() {
                Some(retirement) => finding(&check, Health::Warning, format!("{detail}; {retirement}")),
                None => finding(&check, Health::Ok, detail),
            }
        }
        Err(error) => Finding { code: Some(error.kind.code()), ..finding(&check, Health::Failed, error) },
    }
}
