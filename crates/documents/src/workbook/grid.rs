//! The top left of each sheet, cell by cell, for a preview.

use chital_protocol::text::head;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Value, Workbook};
use crate::Error;

const MAX_ROWS: u32 = 1000;
const MAX_COLUMNS: u32 = 100;
const MAX_CELLS: usize = 100_000;
const MAX_CELL_BYTES: usize = 2000;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Grid {
    pub sheets: Vec<GridSheet>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct GridSheet {
    pub name: String,
    pub is_hidden: bool,
    /// Row by row, without the empty ones.
    pub cells: Vec<GridCell>,
    /// Ranges such as `A1:C1`.
    pub merged: Vec<String>,
    /// Whether the sheet has more than the 1,000 rows and 100 columns that are given, or 100,000 cells in all.
    pub is_cut: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct GridCell {
    /// Rows and columns count from 0.
    pub row: u32,
    pub column: u32,
    /// What the cell shows. Dates are ISO text.
    pub text: String,
    /// With its equals sign.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub formula: Option<String>,
    pub is_number: bool,
}

pub fn read(mut book: Workbook) -> Result<Grid, Error> {
    let (mut sheets, mut room) = (Vec::new(), MAX_CELLS);
    for sheet in book.sheets.clone() {
        let (mut cells, mut is_cut) = (Vec::new(), false);
        let parts = book.read_sheet(&sheet, |cell| {
            let (row, column) = (cell.address.row, cell.address.column);
            if row < MAX_ROWS && column < MAX_COLUMNS && cells.len() < room {
                let formula = cell.formula.as_ref().map(|formula| format!("={}", head(formula, MAX_CELL_BYTES)));
                let (text, is_number) =
                    (head(&cell.shown(), MAX_CELL_BYTES).into(), matches!(cell.value, Value::Number(_)));
                cells.push(GridCell { row, column, text, formula, is_number });
            } else {
                is_cut = true;
            }
            // The merged ranges come after the last row.
            true
        })?;
        room -= cells.len();
        let merged = parts.merged_ranges().into_iter().take(MAX_CELLS).map(Into::into).collect();
        sheets.push(GridSheet { name: sheet.name, is_hidden: sheet.is_hidden, cells, merged, is_cut });
    }
    Ok(Grid { sheets })
}
