//! What the formats of Word, PowerPoint and Excel have in common.

pub mod drawing;
pub mod math;
pub mod numerals;
pub mod package;
pub mod paint;
pub mod rewrite;
pub mod xml;
