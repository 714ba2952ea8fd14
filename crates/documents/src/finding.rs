//! A fault in a document's layout or formulas.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    /// Text runs out of its box.
    Overflow,
    /// Text or a figure is cut off, as by the edge of the page.
    Clipped,
    Overlap,
    MissingGlyphs,
    EmptyPlaceholder,
    /// A sheet shows #### in place of a number.
    NarrowColumn,
    /// A cell has a value such as #DIV/0!.
    ErrorValue,
    /// A formula's saved result is not what it calculates to.
    StaleResult,
    /// A formula has no saved result, so a viewer that does not calculate shows an empty cell.
    MissingResult,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "LayoutFinding")]
pub struct Finding {
    pub kind: FindingKind,
    /// The page of the rendering, counted from 1.
    pub page: Option<usize>,
    /// Where it is, such as `Slide 3` or `Sales!B7`.
    pub place: String,
    /// The text or the formula that is affected. It identifies the fault in another version of the document.
    pub subject: String,
    /// How many cells have the same fault.
    pub count: usize,
    /// What is wrong, in English.
    pub message: String,
}

impl Finding {
    /// Whether `earlier`, which is of another version of the document, already had this fault. A missing result is never
    /// such a fault, since nothing tells one from another.
    pub fn is_among(&self, earlier: &[Self]) -> bool {
        self.kind != FindingKind::MissingResult
            && earlier.iter().any(|it| it.kind == self.kind && it.subject == self.subject && it.count >= self.count)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.message)
    }
}
