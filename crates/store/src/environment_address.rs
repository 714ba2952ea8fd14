//! Where other processes reach the one that holds a thread's environment.

use serde::{Deserialize, Serialize};

use crate::{
    Lease, Result, Thread,
    database::writer_of,
    sql::sql,
    tables::{self, Stored, Table},
};

#[derive(Clone, Serialize, Deserialize)]
pub struct EnvironmentAddress {
    /// A host and a port.
    pub address: String,
    /// The keys for a connection, encrypted.
    pub sealed: String,
}

impl Stored for EnvironmentAddress {
    const TABLE: Table = tables::ENVIRONMENT_ADDRESSES;
}

impl Thread {
    /// Stores the address, which counts until the lease is dropped. Returns None if another address still counts.
    pub async fn publish_environment(&self, address: &EnvironmentAddress) -> Result<Option<Lease>> {
        let Some(lease) = self.database.lease(&self.address_lease()).await? else { return Ok(None) };
        self.table().put(self.id().as_str(), address).await?;
        Ok(Some(lease))
    }

    /// Removes the address, unless another has replaced it.
    pub async fn withdraw_environment(&self, address: &EnvironmentAddress) -> Result<()> {
        self.table::<EnvironmentAddress>().matching("sealed", &address.sealed).remove_all().await
    }

    /// The address that a living process has published, if any.
    pub async fn environment_address(&self) -> Result<Option<EnvironmentAddress>> {
        let Some(address) = self.table().get(self.id().as_str()).await? else { return Ok(None) };
        let lease = self.address_lease();
        let is_held = match self.database.cluster() {
            Some(_) => sql("SELECT 1 FROM held WHERE name = $1").bind(lease).exists(&self.database).await?,
            None => self.database.has_locked_file(&lease),
        };
        Ok(is_held.then_some(address))
    }

    /// The statement that claims a cluster's turns knows this name too.
    fn address_lease(&self) -> String {
        format!("{}.live", writer_of(self.key))
    }
}
