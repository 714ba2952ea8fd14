//! Adds the agent's persona and the user's profile to the system prompt.

use chital_protocol::prompt;

use crate::{AgentBuilder, Extension};

pub struct Persona;

impl Extension for Persona {
    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        let (context, text) = (&agent.runner.context, &mut agent.prompt.persona);
        if let Some(persona) = agent.spec.types.first().and_then(|own| own.persona.as_deref()) {
            *text += &format!("\n\n{}", prompt!("persona", persona = persona));
        }
        if agent.spec.id.is_lead() && !context.is_group_visible && !context.profile.trim().is_empty() {
            *text += &format!("\n\n{}", prompt!("profile", profile = context.profile.trim()));
        }
    }
}
