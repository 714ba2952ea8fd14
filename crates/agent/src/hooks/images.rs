//! Keeps a request's images within the providers' limits, and recovers when a provider refuses one.

use chital_models::{ErrorKind, ModelError};
use chital_protocol::{Compaction, Delta, ErrorCode, Event, prompt, text};

use crate::{Halt, Hooks, Run};

/// In Base64 this is 16 MB, and Gemini accepts requests of up to 20 MB.
const MAX_BYTES: u64 = 12_000_000;
/// Claude accepts no more images than this.
const MAX_COUNT: usize = 100;

pub struct ImageLimits;

impl Hooks for ImageLimits {
    async fn before_model(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        let sizes: Vec<u64> = run.session.state().conversation.images(0).map(|image| image.content.size).collect();
        if sizes.len() <= MAX_COUNT && sizes.iter().sum::<u64>() <= MAX_BYTES {
            return Ok(());
        }
        // Dropping any image invalidates the provider's cache, so a third of the room is freed at once.
        let mut bytes = 0;
        let fits = |size: &&u64| {
            bytes += **size;
            bytes <= MAX_BYTES * 2 / 3
        };
        let kept = sizes.iter().rev().take(MAX_COUNT * 2 / 3).take_while(fits).count();
        let compaction = Compaction::DropOldestImages { count: sizes.len() - kept, stub: prompt!("image_dropped") };
        Ok(run.session.commit(vec![Event::Compacted { compaction }]).await?)
    }

    async fn on_model_error(&self, run: &mut Run<'_>, error: &ModelError) -> Result<bool, Halt> {
        let state = run.session.state();
        let has_images = |step: &u32| state.conversation.images(state.conversation.position(*step)).next().is_some();
        // First drop the images that the provider has not accepted before. If there are none, drop all.
        let from_step = [state.step.as_ref().map_or(0, |step| step.number), 0].into_iter().find(has_images);
        let Some(from_step) = from_step.filter(|_| error.kind == ErrorKind::ImageRejected) else { return Ok(false) };
        run.session
            .tell(Delta::CodedWarning(ErrorCode::ImageRejected, format!("images are left out, because {error}")));
        let stub = prompt!("image_rejected", reason = text::one_line(&error.to_string(), 200));
        run.session.commit(vec![Event::Compacted { compaction: Compaction::DropImages { from_step, stub } }]).await?;
        Ok(true)
    }
}
