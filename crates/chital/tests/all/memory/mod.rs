mod embeddings;
mod facts;
mod forgetting;
mod imports;
mod learning;
mod projects;
mod search;
mod tools;

use crate::rig::*;

fn by_keywords(rig: Rig) -> Rig {
    rig.with("memory", json!({"embeddings": {"enabled": false}}))
}

/// Its agent answers at once, and its memory model with what `extract` makes of the request.
fn extracting(extract: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Rig {
    by_keywords(Rig::new(move |seen| if seen.is_turn() { Answer::text("Finished.") } else { extract(seen) }))
}

fn quiet() -> Rig {
    extracting(|_| Answer::text("[]"))
}

fn strings(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap().into()).collect()
}

impl Rig {
    fn remember(&self, arguments: &[&str]) -> String {
        self.ok(&[&["memory", "add"], arguments].concat()).out.trim().into()
    }

    fn facts(&self) -> Vec<String> {
        strings(&self.json(&["memory", "list"]), "text")
    }

    fn found(&self, query: &str) -> Vec<String> {
        strings(&self.json(&["memory", "search", query]), "text")
    }

    /// All that the agent is sent for `task`.
    fn prompt_for(&self, task: &str, arguments: &[&str]) -> String {
        self.ok(&[&["run", task], arguments].concat());
        self.model.turns().pop().unwrap().text()
    }

    fn extractions(&self) -> Vec<Seen> {
        self.model.requests().into_iter().filter(|seen| seen.text().contains("long-term memory")).collect()
    }

    /// Each is a conversation, a speaker, a day and a text.
    fn import_turns(&self, turns: &[(&str, &str, &str, &str)]) {
        let line = |((conversation, speaker, day, text), id): (&(&str, &str, &str, &str), u32)| {
            let time = format!("{day}T12:00:00Z");
            format!(
                "{}\n",
                json!({"conversation": conversation, "id": id, "speaker": speaker, "text": text, "time": time})
            )
        };
        self.put("chat.jsonl", turns.iter().zip(1..).map(line).collect::<String>());
        self.ok(&["memory", "import", "chat.jsonl"]);
    }
}
