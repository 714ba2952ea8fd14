//! Prepares a turn for storage: removes its secrets, splits it into pieces, and finds their terms.

use chital_protocol::Utterance;
pub use chital_search::pieces;
use chital_store::memory::IndexedTurn;

use crate::{index::SearchData, secrets, words};

/// A small embedding model takes about this much text at once.
const PIECE_BYTES: usize = 1000;

pub fn prepare_turn(mut turn: Utterance) -> IndexedTurn {
    turn.text = secrets::redact(&turn.text, &[]).into_owned();
    let piece = |text: &str| {
        let at = turn.time.timestamp_millis();
        let is_marked = text.trim_end().ends_with(['?', '？']);
        let words =
            SearchData { group: &turn.conversation, at, is_marked, label: &turn.speaker, terms: words::of_text(text) };
        (text.to_owned(), words.pack())
    };
    IndexedTurn { pieces: pieces(&turn.text, PIECE_BYTES).map(piece).collect(), turn }
}
