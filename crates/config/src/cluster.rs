//! `cluster`: the database, bucket and Redis that several processes share.

use std::{fmt, time::Duration};

use chital_protocol::or_empty;
use chital_redis::Redis;
use chital_store::{ClusterSettings, bucket};
use serde::Deserialize;
use smart_default::SmartDefault;

use crate::{Error, Result, ServerSettings};

/// Each string is a value, or `$VARIABLE`.
#[derive(Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterConfig {
    pub database: Option<String>,
    /// Used instead of the home's `secret.key`.
    pub secret_key: Option<String>,
    #[serde(deserialize_with = "or_empty")]
    pub s3: S3Config,
    pub redis: Option<String>,
    #[default(10)]
    pub lease_seconds: u32,
    #[default(100)]
    pub runs_per_worker: u32,
    /// The database connections of each process, besides three for commits, leases and signals.
    #[default(10)]
    pub connections: u32,
    /// The host at which servers reach this worker, to attach to its browsers, terminals and ports. By default it is
    /// the address from which the worker reaches the database.
    pub attach_host: Option<String>,
    /// The port on which it listens for that. With 0 the system picks one.
    pub attach_port: u16,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct S3Config {
    /// Where large blobs are stored. The other keys also apply to mounted buckets.
    pub url: Option<String>,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub access_key_id: Option<String>,
    pub secret_access_key: Option<String>,
}

impl fmt::Debug for ClusterConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClusterConfig").finish_non_exhaustive()
    }
}

fn resolved(written: &Option<String>) -> Result<Option<String>> {
    let value = written.as_deref().map(ServerSettings::resolve).transpose();
    Ok(value.map_err(|why| Error::Usage(format!("under `cluster`, {why}")))?.map(|value| value.trim().into()))
}

impl S3Config {
    pub fn url(&self) -> Result<Option<String>> {
        resolved(&self.url)
    }

    pub fn settings(&self) -> Result<bucket::Settings> {
        Ok(bucket::Settings {
            endpoint: resolved(&self.endpoint)?,
            region: resolved(&self.region)?,
            access_key_id: resolved(&self.access_key_id)?,
            secret_access_key: resolved(&self.secret_access_key)?,
        })
    }
}

impl ClusterConfig {
    /// How long a lease lasts. None outside a cluster.
    pub fn lease(&self) -> Option<Duration> {
        self.database.as_ref().map(|_| Duration::from_secs(self.lease_seconds.into()))
    }

    /// The settings of the cluster's store. None outside a cluster.
    pub fn store(&self) -> Result<Option<ClusterSettings>> {
        let Some((url, lease)) = resolved(&self.database)?.zip(self.lease()) else { return Ok(None) };
        let bucket = resolved(&self.s3.url)?.map(|url| self.s3.settings().map(|it| (url, it))).transpose()?;
        self.key()?;
        Ok(Some(ClusterSettings { url, bucket, lease, connections: self.connections }))
    }

    pub fn attach_host(&self) -> Result<Option<String>> {
        resolved(&self.attach_host)
    }

    pub fn redis(&self) -> Result<Option<Redis>> {
        let redis = resolved(&self.redis)?.map(|url| Redis::new(&url)).transpose();
        redis.map_err(|why| Error::Usage(format!("`cluster.redis`: {why}")))
    }

    pub fn key(&self) -> Result<Option<Vec<u8>>> {
        let unfit =
            || Error::Usage("`cluster.secret_key` is 64 hexadecimal digits, as `openssl rand -hex 32` gives".into());
        let decode = |text| hex::decode(text).ok().filter(|key| key.len() == 32).ok_or_else(unfit);
        resolved(&self.secret_key)?.map(decode).transpose()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let problem = match () {
            _ if self.database.is_some() != self.secret_key.is_some() => {
                "`database` and `secret_key` go together; `openssl rand -hex 32` makes a key"
            }
            _ if self.s3.url.is_some() && self.database.is_none() => "`s3.url` needs a `database`",
            _ if !(3..=3600).contains(&self.lease_seconds) => "`lease_seconds` is from 3 to 3600",
            _ if self.runs_per_worker == 0 || !(2..=1000).contains(&self.connections) => {
                "`runs_per_worker` is at least 1, and `connections` from 2 to 1000"
            }
            _ => return Ok(()),
        };
        Err(format!("under `cluster`, {problem}"))
    }
}
