//! Removing an account with all its data.

use std::sync::Arc;

use chital_agent::blocking;
use chital_config::home::key;
use chital_protocol::{ErrorCode, Owner};
use chital_runner::{
    Error, Result,
    user_folders::{self, RemovedUser, delete_folders},
};
use chital_store::accounts::Account;

use crate::{Service, chats::senders};

impl Service {
    /// Disables the account, which is the first step of removing it. Fails if the account cannot be removed.
    pub async fn begin_removal(&self, account: &Account) -> Result<()> {
        if account.is_first {
            let why = "the first admin cannot be removed, since the command line works with their data";
            return Err(Error::Usage(why.into()));
        }
        Ok(self.store.accounts().set_disabled(account, true).await?)
    }

    /// Deletes the account's row last, so that an interrupted removal leaves it disabled and can be repeated.
    pub async fn remove_account(self: &Arc<Self>, account: &Account) -> Result<()> {
        let owner = &account.owner;
        self.begin_removal(account).await?;
        senders::unbind_user(&self.store, owner).await?;
        // A request that was admitted before the account was disabled may still add a thread.
        while let threads = self.store.threads(owner).await?
            && !threads.is_empty()
        {
            for thread in threads {
                self.stop_and_delete(owner, &thread.id).await?;
            }
        }
        for project in self.store.projects(owner).await?.iter().filter(|project| project.owner == *owner) {
            self.remove_project(project).await?;
        }
        let home = self.runner().home.clone();
        let folders = [home.user(owner), home.shared(owner)];
        for mirror in self.store.threads(&user_folders::keeper()).await? {
            if folders.contains(&home.files().join(&mirror.title)) {
                self.stop_and_delete(&user_folders::keeper(), &mirror.id).await?;
            }
        }
        self.store.purge().await?;
        self.store.table().put(&key(owner), &RemovedUser { removal: chital_config::secret(16)? }).await?;
        let user = key(owner);
        blocking(move || delete_folders(&home, &user)).await.map_err(Error::writing(self.runner().home.files()))?;
        Ok(self.store.accounts().remove(account).await?)
    }

    async fn stop_and_delete(self: &Arc<Self>, owner: &Owner, id: &str) -> Result<()> {
        let id = id.parse().map_err(|_| Error::System(format!("`{id}` is not a thread's id")))?;
        let delete = async {
            let thread = self.store.find(owner, &id).await?;
            match self.delete(&thread).await {
                Err(error) if error.code() == ErrorCode::ThreadBusy => {
                    self.cancel(&thread).await?;
                    self.delete(&thread).await
                }
                deleted => deleted,
            }
        };
        match delete.await {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(()),
            deleted => deleted,
        }
    }

    /// Whether the user has ever been removed. They may have a new account since.
    pub(crate) async fn was_removed(&self, owner: &Owner) -> Result<bool> {
        Ok(self.store.table::<RemovedUser>().get(&key(owner)).await?.is_some())
    }
}
