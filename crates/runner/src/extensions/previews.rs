//! Shows the model the beginning of new uploads, the lead what its mounts hold, and a reviewer the pages that it
//! is to review.

use chital_tools::{preview::UploadPreview, review_pages::DeliverablePages};

use crate::{AgentBuilder, Extension};

pub struct Previews;

impl Extension for Previews {
    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        if agent.spec.is_review {
            let converter = agent.environment.converter.clone();
            agent.add_hooks(DeliverablePages { converter, list: chital_delivery::new_documents });
        }
        let mounts = agent.environment.confinement.mounts.iter().filter(|_| agent.spec.id.is_lead());
        let mounts = mounts.map(|mount| mount.path.clone()).collect();
        agent.add_hooks(UploadPreview { converter: agent.environment.converter.clone(), mounts });
    }
}
