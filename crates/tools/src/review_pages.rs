//! Shows a reviewer the pages of the documents that it is to review, so that it cannot pass them unseen.

use std::sync::Arc;

use async_trait::async_trait;
use chital_agent::{CallPermit, Halt, Hooks, Run, blocking, prompt};
use chital_protocol::{Area, Event, FilePath};
use chital_store::Batch;

use crate::{
    documents::Converter,
    files::{
        document,
        view::{Pages, ViewImage},
    },
};

const MAX_DOCUMENTS: usize = 4;
const EXTENSIONS: [&str; 7] = [".pptx", ".docx", ".xlsx", ".pdf", ".pptm", ".docm", ".xlsm"];

pub struct DeliverablePages(pub Arc<Converter>);

#[async_trait]
impl Hooks for DeliverablePages {
    async fn before_model(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        if run.session.state().step.is_some() || run.session.state().has_had_preview {
            return Ok(());
        }
        let paths: Vec<String> = run.session.writer().with_state(|thread| {
            let made = thread.new_files(Area::Outputs).chain(thread.new_files(Area::Copies)).map(FilePath::mounted);
            made.filter(|path| EXTENSIONS.iter().any(|it| path.to_lowercase().ends_with(it)))
                .take(MAX_DOCUMENTS)
                .collect()
        });
        let viewer = ViewImage { converter: self.0.clone(), has_vision: run.agent.model.supports_vision() };
        let (mut texts, mut images, mut batch) = (Vec::new(), Vec::new(), Batch::default());
        for path in paths {
            let (workspace, permit) = (run.session.workspace().clone(), CallPermit::plain(run.agent.rights.clone()));
            let Ok(Some((path, document))) = blocking(move || document(&workspace.files(&permit), &path)).await else {
                continue;
            };
            // What cannot be drawn has been reported by the checks.
            let Ok(output) = run.unless_stopped(viewer.view(&path, &document, Pages::All(1), None)).await? else {
                continue;
            };
            texts.push(output.result.text);
            images.extend(output.result.images);
            batch.blobs.extend(output.blobs);
        }
        if !texts.is_empty() {
            let mut text =
                prompt!("deliverable_pages", documents = texts.join("\n\n").replace("<runtime>", "<\\runtime>"));
            run.agent.rights.mask(&mut text);
            batch.add(run.session.id(), [Event::Previewed { text, whole: Vec::new(), images }]);
            run.session.commit_batch(batch).await?;
        }
        Ok(())
    }
}
