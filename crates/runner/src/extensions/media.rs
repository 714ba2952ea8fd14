//! The tools that generate images, video and speech.

use chital_tools::media;

use crate::{AgentBuilder, DeclaredTool, Extension};

pub struct Media;

impl Extension for Media {
    fn tools(&self) -> Vec<DeclaredTool> {
        DeclaredTool::allowed(&media::NAMES)
    }

    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        agent.add_tools(media::tools(&agent.runner.media));
    }
}
