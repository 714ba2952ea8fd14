//! `storage`.

use chital_protocol::text::{self, size};
use chital_service::{Result, storage::Storage};
use console::Alignment::{Left, Right};
use serde_json::json;

use super::App;
use crate::{args::StorageCommand, display};

const LISTED_THREADS: usize = 20;

impl App {
    pub(super) async fn storage(&self, command: Option<StorageCommand>) -> Result<()> {
        let freed = match command {
            None => return self.service.storage(&self.global.user).await.map(|storage| self.show_storage(&storage)),
            Some(StorageCommand::Thin { thread, keep_steps }) => {
                self.service.thin(&self.thread(&thread).await?, keep_steps).await?
            }
            Some(StorageCommand::Free) => {
                let freed = self.service.clear_scratch(&self.global.user).await?;
                self.service.tidy().await.map(|()| freed)?
            }
        };
        let words = if freed == 0 { "There was nothing to free.".into() } else { format!("Freed {}.", size(freed)) };
        self.report(&words, json!({"freed": freed}));
        Ok(())
    }

    fn show_storage(&self, storage: &Storage) {
        if self.global.json {
            return display::json(storage);
        }
        let Storage { used, quota, disk_free, projects, threads } = storage;
        let disk = disk_free.map_or(String::new(), |free| format!(" The disk has {} free.", size(free)));
        display::out(&format!("You use {} of {}.{disk}", size(*used), size(*quota)));
        if *projects > 0 {
            display::out(&format!(
                "Your projects take {} of that, with their old versions and trash.",
                size(*projects)
            ));
        }
        let Some(largest) = threads.first() else { return };
        let rows = threads.iter().take(LISTED_THREADS).map(|it| {
            let title = text::one_line(&it.title, 50);
            [it.thread.clone(), size(it.total()), size(it.snapshots), size(it.folder), size(it.events), title]
        });
        display::out("");
        display::table(
            [
                ("THREAD", Left),
                ("TOTAL", Right),
                ("SNAPSHOTS", Right),
                ("FOLDER", Right),
                ("CONVERSATION", Right),
                ("TASK", Left),
            ],
            rows,
        );
        if threads.len() > LISTED_THREADS {
            display::out(&format!("and {} smaller ones", threads.len() - LISTED_THREADS));
        }
        display::note(&format!(
            "\nTo give up old versions of large files: {}\nTo clear finished threads' scratch space: {}\nTo delete a thread: {}",
            self.command(&["storage", "thin", &largest.thread]),
            self.command(&["storage", "free"]),
            self.command(&["delete", "THREAD"])
        ));
    }
}
