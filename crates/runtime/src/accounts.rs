//! Removing an account with all its data.

use std::{fs, io};

use chital_agent::blocking;
use chital_protocol::Owner;
use chital_store::{
    Error::{InUse, NoSuchThread},
    accounts::Account,
    notes::Note,
};
use chital_workspace::Workspace;

use crate::{
    Error, Home, Result, Runtime,
    chats::senders,
    home::{key, make_private},
    mirror,
};

/// The kind of the note that a removal leaves. Its name is a hash of the user's, and its body is the removal's id.
const REMOVED: &str = "removed_user";

impl Runtime {
    /// Disables the account, which is the first step of removing it. Fails for one that cannot be removed.
    pub async fn begin_removal(&self, account: &Account) -> Result<()> {
        if account.is_first {
            let why = "the first admin cannot be removed, since the command line works with their data";
            return Err(Error::Usage(why.into()));
        }
        Ok(self.store.accounts().set_disabled(account, true).await?)
    }

    /// The account itself goes last, so a removal that is cut off leaves it disabled, and can be repeated.
    pub async fn remove_account(&self, account: &Account) -> Result<()> {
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
        let folders = [self.home.user(owner), self.home.shared(owner)];
        for mirror in self.store.threads(&mirror::keeper()).await? {
            if folders.iter().any(|folder| *folder == self.home.files().join(&mirror.title)) {
                self.stop_and_delete(&mirror::keeper(), &mirror.id).await?;
            }
        }
        self.store.purge().await?;
        self.store.common_notes().put(&Note::new(REMOVED, &key(owner), &crate::secret(16)?)?).await?;
        let (home, user) = (self.home.clone(), key(owner));
        blocking(move || delete_folders(&home, &user)).await.map_err(Error::writing(self.home.files()))?;
        Ok(self.store.accounts().remove(account).await?)
    }

    async fn stop_and_delete(&self, owner: &Owner, id: &str) -> Result<()> {
        let id = id.parse().map_err(|_| Error::System(format!("`{id}` is not a thread's id")))?;
        let delete = async {
            let thread = self.store.find(owner, &id).await?;
            match self.delete(&thread).await {
                Err(Error::Agent(chital_agent::Error::Store(InUse(_)))) => {
                    self.cancel(&thread).await?;
                    self.delete(&thread).await
                }
                deleted => deleted,
            }
        };
        match delete.await {
            Err(Error::Agent(chital_agent::Error::Store(NoSuchThread(_)))) => Ok(()),
            deleted => deleted,
        }
    }

    /// Whether the user has ever been removed. They may have a new account since.
    pub(crate) async fn was_removed(&self, owner: &Owner) -> Result<bool> {
        Ok(self.store.common_notes().get::<String>(REMOVED, &key(owner)).await?.is_some())
    }

    /// Each machine of a cluster has copies of users' folders, and deletes them once for each removal. Else they would
    /// be stored again for the next account with that address.
    pub(crate) async fn delete_copies_of_removed_users(&self) -> Result<()> {
        if !self.store.is_shared() {
            return Ok(());
        }
        let marks = self.home.files().join("removals");
        for (user, removal) in self.store.common_notes().all::<String>(REMOVED).await? {
            let (home, folder, mark) = (self.home.clone(), marks.clone(), marks.join(removal));
            if mark.exists() {
                continue;
            }
            let delete = move || {
                let lock = make_private(&folder).and_then(|()| fs::File::open(&folder))?;
                lock.lock()?;
                if mark.exists() { Ok(()) } else { delete_folders(&home, &user).and_then(|()| fs::write(mark, "")) }
            };
            blocking(delete).await.map_err(Error::writing(&marks))?;
        }
        Ok(())
    }
}

/// Deletes the skills, the shared mount and the caches of the user whose folders have this name.
fn delete_folders(home: &Home, name: &str) -> io::Result<()> {
    let mut parents =
        mirror::PARENTS.iter().map(|parent| home.files().join(parent)).chain([home.cache().join("users")]);
    parents.try_for_each(|parent| Workspace::delete(&parent.join(name)))
}
