//! All the rows of one sheet, for work that takes them one by one.

use std::collections::BTreeMap;

use chital_protocol::text::one_line;
use serde::{Deserialize, Serialize};

use super::{Cell, Value, Workbook, references::Range};
use crate::Error;

const MAX_CELLS: usize = 5_000_000;

#[derive(Debug, Serialize, Deserialize)]
pub struct SheetRows {
    pub name: String,
    /// The names of the workbook's other sheets that are not hidden.
    pub others: Vec<String>,
    /// The rows that are not empty, each with its number from 1 and the text of its cells from the first column on.
    pub rows: Vec<(u32, Vec<String>)>,
}

/// Reads the sheet of this name, or else the first that is neither hidden nor empty.
pub fn read(mut book: Workbook, name: Option<&str>) -> Result<SheetRows, Error> {
    let sheets = book.sheets.clone();
    let visible = || sheets.iter().filter(|sheet| !sheet.is_hidden).map(|sheet| sheet.name.clone());
    let is_wanted = |sheet: &&super::Sheet| match name {
        Some(name) => sheet.name.trim().to_lowercase() == name.trim().to_lowercase(),
        None => !sheet.is_hidden,
    };
    for sheet in sheets.iter().filter(is_wanted) {
        let mut cells = Cells::default();
        let parts = book.read_sheet(sheet, |cell| cells.set(cell.address.row, cell.address.column, text_of(&cell)))?;
        // A value that is merged over several rows belongs to each of them.
        for Range { first, last } in parts.merged_ranges().into_iter().filter_map(Range::parse) {
            let Some(value) = cells.rows.get(&first.row).and_then(|row| row.get(first.column as usize)).cloned() else {
                continue;
            };
            let below = cells.rows.range(first.row..).map(|(row, _)| *row).take_while(|row| *row <= last.row);
            if !below.skip(1).collect::<Vec<_>>().into_iter().all(|row| cells.set(row, first.column, value.clone())) {
                break;
            }
        }
        if cells.count > MAX_CELLS {
            return Err(Error::Limit(format!("its sheet has more than {MAX_CELLS} cells")));
        }
        if !cells.rows.is_empty() || name.is_some() {
            let rows = cells.rows.into_iter().map(|(row, cells)| (row.saturating_add(1), cells)).collect();
            let others = visible().filter(|other| *other != sheet.name).collect();
            return Ok(SheetRows { name: sheet.name.clone(), others, rows });
        }
    }
    Err(Error::Request(match name {
        Some(name) => {
            let names = one_line(&visible().collect::<Vec<_>>().join(", "), 500);
            format!("It has no sheet `{}`, but: {names}", one_line(name, 80))
        }
        None => "All its sheets are empty.".into(),
    }))
}

fn text_of(cell: &Cell<'_>) -> String {
    match (&cell.value, &cell.formula) {
        (Value::Empty, Some(formula)) => format!("={formula}"),
        (Value::Number(number), _) => cell.style.format.exactly(*number, cell.is_1904),
        _ => cell.shown(),
    }
}

#[derive(Default)]
struct Cells {
    rows: BTreeMap<u32, Vec<String>>,
    /// How many cells have been set, with the empty ones before them.
    count: usize,
}

impl Cells {
    /// Returns whether there is room for more.
    fn set(&mut self, row: u32, column: u32, text: String) -> bool {
        let (cells, column) = (self.rows.entry(row).or_default(), column as usize);
        self.count += (column + 1).saturating_sub(cells.len()).max(1);
        if self.count <= MAX_CELLS {
            cells.resize(cells.len().max(column + 1), String::new());
            cells[column] = text;
        }
        self.count <= MAX_CELLS
    }
}
