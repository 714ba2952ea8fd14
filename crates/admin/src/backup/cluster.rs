//! Backing up and restoring a cluster. The format is that of a single machine, so data can move either way.

use std::{fs, io::Write, os::unix::fs::OpenOptionsExt, path::Path};

use chital_agent::blocking;
use chital_config::{
    Config, Home, saved,
    sealing::{KEY_FILE, Key},
};
use chital_runner::{Error, Result, user_folders};
use chital_service::{incoming_webhooks, uploads};
use chital_store::{Store, backup::DATABASE};

use super::{Summary, manifest::Manifest, restore::stage, unusable};

/// Copies the cluster's data into a temporary home beside `to`, and backs that up.
pub async fn save(home: &Home, config: &Config, to: &Path) -> Result<Summary> {
    let (parent, to) = super::save::destination(home.path(), to)?;
    let scratch = super::save::unfinished(&parent)?;
    let (cluster, copy, copied_home) =
        (home.store(config).await?, Store::open(scratch.path()).await?, Home::at(scratch.path()));
    cluster.copy_into(&copy).await?;
    for folder in copy.threads(&user_folders::keeper()).await? {
        if user_folders::PARENTS.iter().any(|parent| Path::new(&folder.title).parent() == Some(parent.as_ref())) {
            user_folders::sync(&cluster, &copied_home, &scratch.path().join(&folder.title)).await?;
        }
        if let Ok(id) = folder.id.parse() {
            copy.find(&user_folders::keeper(), &id).await?.lock().await?.delete().await?;
        }
    }
    tokio::join!(cluster.close(), copy.close());
    let key = hex::encode(config.cluster.key()?.unwrap_or_default());
    let file = fs::File::options().write(true).create_new(true).mode(0o600).open(scratch.path().join(KEY_FILE));
    file.and_then(|mut file| file.write_all(key.as_bytes())).map_err(Error::writing(scratch.path()))?;
    super::save::save(&copied_home, &to).await
}

/// Restores a backup into a cluster, whose database must be new.
pub async fn restore(home: &Home, config: &Config, from: &Path) -> Result<Summary> {
    let (manifest, cluster) = (Manifest::read(from)?, home.store(config).await?);
    let scratch = tempfile::tempdir_in(home.path()).map_err(Error::writing(home.path()))?;
    let (summary, old) = (manifest.summary(), Home::at(&scratch.path().join("home")));
    let (from, to) = (from.to_owned(), old.path().to_owned());
    blocking(move || stage(&manifest, &from, &to)).await?;
    chital_store::backup::enable_write_ahead_log(&old.path().join(DATABASE)).await?;
    let copy = Store::open(old.path()).await?;
    let saved = saved::load(&old, &Config::default(), &copy).await?;

    copy.copy_into(&cluster).await?;
    for (section, value) in &saved.sections {
        saved::save(&cluster, &Key::of(home, config)?, *section, value).await?;
    }
    incoming_webhooks::reseal(&cluster, &Key::of(&old, &Config::default())?, &Key::of(home, config)?).await?;
    let inside = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().collect::<Vec<_>>();
    for folder in user_folders::PARENTS.iter().flat_map(|parent| inside(&old.path().join(parent))) {
        if folder.file_type().map_err(unusable(folder.path()))?.is_dir() {
            user_folders::sync(&cluster, &old, &folder.path()).await?;
        }
    }
    for folder in inside(&old.path().join("incoming")) {
        let Some(thread) = cluster.find_unique(&folder.file_name().to_string_lossy()).await? else { continue };
        for file in inside(&folder.path()).iter().flat_map(|of_run| inside(&of_run.path())) {
            let name = file.file_name().to_string_lossy().into_owned();
            if file.file_type().is_ok_and(|kind| kind.is_file()) {
                uploads::store_upload(&thread, &file.path(), &name, &Default::default()).await?;
            }
        }
    }
    tokio::join!(cluster.close(), copy.close());
    Ok(summary)
}
