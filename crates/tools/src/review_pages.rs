//! Shows a reviewer the pages of the documents that it is to review, so that it cannot pass them unseen.

use std::sync::Arc;

use chital_agent::{CallPermit, Halt, Hooks, Run, ThreadWriter, blocking, prompt};
use chital_protocol::Event;
use chital_store::Batch;
use chital_workspace::Files;

use crate::{
    documents::Converter,
    files::{
        document,
        view::{Pages, ViewImage},
    },
};

const MAX_DOCUMENTS: usize = 4;

pub struct DeliverablePages {
    pub converter: Arc<Converter>,
    /// Lists the documents that are to be reviewed. It may block.
    pub list: fn(&ThreadWriter, &Files<'_>) -> Vec<String>,
}

impl Hooks for DeliverablePages {
    async fn before_model(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        if run.session.state().step.is_some() || run.session.state().has_had_preview {
            return Ok(());
        }
        let permit = || CallPermit::plain(run.agent.rights.clone());
        let (list, writer, to_list) = (self.list, run.session.writer().clone(), permit());
        let paths = blocking(move || list(&writer, &writer.workspace().files(&to_list))).await;
        let viewer = ViewImage { converter: self.converter.clone(), has_vision: run.agent.model.supports_vision() };
        let (mut texts, mut images, mut batch) = (Vec::new(), Vec::new(), Batch::default());
        for path in paths.into_iter().take(MAX_DOCUMENTS) {
            let (workspace, permit) = (run.session.workspace().clone(), permit());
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
