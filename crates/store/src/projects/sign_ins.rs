//! The browser's sign-ins that a user has kept in a project. Each belongs to that user alone, whatever their role.

use chrono::{DateTime, Utc};

use super::Project;
use crate::{
    Error, Result,
    sql::{spawned, sql},
};

const MAX_SIGN_INS: u64 = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct KeptSignIn {
    pub site: String,
    /// It also tells this sign-in from an earlier or a later one at the same site.
    pub kept_at: DateTime<Utc>,
}

impl Project {
    /// The user's sign-ins, in the order of their sites.
    pub async fn sign_ins(&self) -> Result<Vec<KeptSignIn>> {
        let query = sql("SELECT site, kept_at FROM kept_sign_ins WHERE project = $1 AND owner = $2 ORDER BY site");
        let rows = query.bind(&self.id).bind(&self.user).all(&self.database).await?;
        Ok(rows.into_iter().map(|(site, kept_at)| KeptSignIn { site, kept_at }).collect())
    }

    /// The same, each with its encrypted state.
    pub async fn sealed_sign_ins(&self) -> Result<Vec<(KeptSignIn, String)>> {
        let query =
            sql("SELECT site, kept_at, sealed FROM kept_sign_ins WHERE project = $1 AND owner = $2 ORDER BY site");
        let rows = query.bind(&self.id).bind(&self.user).all(&self.database).await?;
        Ok(rows.into_iter().map(|(site, kept_at, sealed)| (KeptSignIn { site, kept_at }, sealed)).collect())
    }

    /// Stores a sign-in, in place of any that the user has for this site.
    pub async fn keep_sign_in(&self, site: &str, sealed: String) -> Result<KeptSignIn> {
        let (project, site) = (self.clone(), site.to_owned());
        // The caller may be an agent, whose future must not hold a transaction.
        spawned(async move {
            let Self { database, id, user, name, .. } = &project;
            // Taking a member out of the project, and removing an account, take the same lock.
            let mut transaction = database.begin_locked(user.as_str()).await?;
            let role = sql("SELECT 1 FROM projects WHERE id = $1 AND owner = $2
                 UNION ALL SELECT 1 FROM project_members WHERE project = $1 AND member = $2");
            if !role.bind(id).bind(user).exists(&mut transaction).await? {
                return Err(Error::NoSuchProject(name.clone()));
            }
            let others = sql("SELECT COUNT(*) FROM kept_sign_ins WHERE project = $1 AND owner = $2 AND site <> $3");
            if others.bind(id).bind(user).bind(&site).one::<u64>(&mut transaction).await? >= MAX_SIGN_INS {
                return Err(Error::Unfit(format!("a user keeps at most {MAX_SIGN_INS} sign-ins in a project")));
            }
            let upsert = sql("INSERT INTO kept_sign_ins (owner, id, project, site, kept_at, sealed)
                 VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (owner, id) DO UPDATE SET sealed = $6,
                     kept_at = CASE WHEN kept_sign_ins.kept_at < $5 THEN $5 ELSE kept_sign_ins.kept_at + 1 END
                 RETURNING kept_at");
            let upsert = upsert.bind(user).bind(format!("{id} {site}")).bind(id).bind(&site).bind(Utc::now());
            let kept_at = upsert.bind(sealed).one(&mut transaction).await?;
            transaction.commit().await.map(|()| KeptSignIn { site, kept_at })
        })
        .await
    }

    /// Replaces a sign-in's state. Returns false, and stores nothing, if it has been forgotten or replaced.
    pub async fn renew_sign_in(&self, kept: &KeptSignIn, sealed: String) -> Result<bool> {
        let update = sql(
            "UPDATE kept_sign_ins SET sealed = $5 WHERE project = $1 AND owner = $2 AND site = $3 AND kept_at = $4",
        );
        let update = update.bind(&self.id).bind(&self.user).bind(&kept.site).bind(kept.kept_at).bind(sealed);
        Ok(update.execute(&self.database).await? > 0)
    }

    /// Returns whether the user had a sign-in for this site.
    pub async fn forget_sign_in(&self, site: &str) -> Result<bool> {
        let delete = sql("DELETE FROM kept_sign_ins WHERE project = $1 AND owner = $2 AND site = $3");
        Ok(delete.bind(&self.id).bind(&self.user).bind(site).execute(&self.database).await? > 0)
    }
}
