//! Has LibreOffice calculate a workbook's formulas, and compares the results with those that the file has saved.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::Path,
};

use chital_protocol::text::{count, one_line};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    Cell, Sheet, Value, Workbook,
    references::{self, Address, Range},
};
use crate::{
    Error, Finding, FindingKind, libreoffice,
    markdown::number,
    ooxml::{
        package::Package,
        rewrite::{Edit, rewrite},
    },
};

/// These give another result each time.
const VOLATILE: [&str; 4] = ["NOW", "TODAY", "RAND", "RANDBETWEEN"];
/// These depend on the machine, or are missing from the LibreOffice that systems ship.
const ONLY_IN_EXCEL: &str = "RANDARRAY CELL INFO WEBSERVICE RTD STOCKHISTORY GETPIVOTDATA \
    XLOOKUP XMATCH LET LAMBDA FILTER SORT SORTBY UNIQUE SEQUENCE ANCHORARRAY SINGLE TEXTSPLIT TEXTBEFORE TEXTAFTER \
    VSTACK HSTACK TAKE DROP CHOOSECOLS CHOOSEROWS TOCOL TOROW WRAPROWS WRAPCOLS EXPAND GROUPBY PIVOTBY IMAGE \
    REGEXTEST REGEXEXTRACT REGEXREPLACE DISPIMG NUMBERSTRING DATESTRING";
const LOOKUPS: [&str; 5] = ["VLOOKUP", "HLOOKUP", "LOOKUP", "MATCH", "XLOOKUP"];
/// LibreOffice does not know these codes of East Asian versions, for weekdays, numerals and years.
const LOCAL_FORMATS: [&str; 4] = ["aaa", "DBNum", "dbnum", "\"e"];
/// Two programs round differently in the last digits.
const TOLERANCE: f64 = 1e-9;
const MAX_FINDINGS: usize = 2000;
const UNKNOWN_NAME: &str = "#NAME?";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Recalculation {
    /// How many formulas were calculated.
    pub calculated: usize,
    /// How many were not, since LibreOffice cannot reproduce them.
    pub skipped: usize,
    pub findings: Vec<Finding>,
}

/// A cell with a formula, with a result of an array formula, or with an error in place of a value.
struct Saved {
    address: Address,
    /// This is empty for an error that is stored as a value.
    formula: String,
    value: Value,
    /// If not, it keeps its saved result, so that the cells which depend on it can still be checked.
    is_reproducible: bool,
}

pub fn check(mut book: Workbook, work: &Path) -> Result<Recalculation, Error> {
    let mut sheets = Vec::new();
    for sheet in book.sheets.clone() {
        let cells = saved_cells(&mut book, &sheet)?;
        sheets.push((sheet, cells));
    }
    // XlsxWriter saves 0 for every formula, and asks Excel to calculate on load. Those zeros are no results to keep.
    let has_placeholders = book.root.at("calcPr").is_some_and(|settings| settings.flag("fullCalcOnLoad"))
        && sheets.iter().flat_map(|(_, cells)| cells).all(|cell| cell.value == Value::Number(0.0));
    if has_placeholders {
        sheets.iter_mut().flat_map(|(_, cells)| cells).for_each(|cell| cell.is_reproducible = true);
    }
    let has_formulas = sheets.iter().flat_map(|(_, cells)| cells).any(|cell| !cell.formula.is_empty());
    let mut fresh = has_formulas.then(|| recalculate(&mut book, &sheets, work)).transpose()?;
    let mut results = Vec::new();
    for (index, (sheet, cells)) in sheets.iter().enumerate() {
        let mut values = fresh.as_mut().map(|fresh| values(fresh, index, cells)).transpose()?.unwrap_or_default();
        results.extend(cells.iter().map(|cell| (sheet, cell, values.remove(&cell.address).unwrap_or(Value::Empty))));
    }

    let is_unknown = |(_, cell, result): &(_, &Saved, Value)| result.is_error(UNKNOWN_NAME) && cell.works_in_excel();
    let rules = Rules {
        has_placeholders,
        iterates: book.root.at("calcPr").is_some_and(|settings| settings.flag("iterate")),
        lacks_functions: results.iter().any(is_unknown),
        lacks_inputs: results.iter().any(|it| it.1.value == Value::Empty && (is_unknown(it) || it.1.needs_excel())),
        has_gaps: results.iter().any(|(_, cell, _)| cell.calls(&["NA"])),
    };
    let (mut report, mut findings) = (Recalculation::default(), BTreeMap::new());
    for (sheet, cell, result) in results {
        if !cell.formula.is_empty() {
            *(if rules.skips(cell, &result) { &mut report.skipped } else { &mut report.calculated }) += 1;
        }
        if let Some(finding) = rules.finding(sheet, cell, &result).filter(|_| findings.len() < MAX_FINDINGS) {
            let key = (finding.kind, finding.subject.clone());
            findings.entry(key).and_modify(|first: &mut Finding| first.count += 1).or_insert(finding);
        }
    }
    report.findings = findings.into_values().collect();
    for finding in report.findings.iter_mut().filter(|finding| finding.count > 1) {
        finding.message += &format!(", and likewise {}", count(finding.count - 1, "more cell"));
    }
    Ok(report)
}

/// What is known of the whole workbook, and decides how each cell is judged.
struct Rules {
    has_placeholders: bool,
    /// With iteration, a circular formula's result depends on the result before.
    iterates: bool,
    /// An unknown function spreads its error to each cell that depends on it, so those errors prove nothing.
    lacks_functions: bool,
    /// A formula that only Excel can calculate has no saved result, so neither can those that depend on it.
    lacks_inputs: bool,
    /// A chart leaves a gap for NA(), and so for the cells that depend on one.
    has_gaps: bool,
}

impl Rules {
    /// Whether LibreOffice's `result` says nothing about the cell.
    fn skips(&self, cell: &Saved, result: &Value) -> bool {
        match result {
            _ if cell.is_frozen() || self.iterates => true,
            Value::Error(_) => self.lacks_functions,
            _ => self.lacks_inputs && cell.value == Value::Empty,
        }
    }

    fn finding(&self, sheet: &Sheet, cell: &Saved, result: &Value) -> Option<Finding> {
        let is_skipped = self.skips(cell, result);
        if is_skipped && self.has_placeholders {
            return Some(cell.placeholder_finding(sheet));
        }
        let result = if is_skipped || cell.formula.is_empty() { &cell.value } else { result };
        // A failed lookup is never meant.
        let may_be_gap = cell.calls(&["NA"]) || self.has_gaps && !cell.calls(&LOOKUPS);
        cell.finding(sheet, result).filter(|_| !(may_be_gap && result.is_error("#N/A")))
    }
}

fn saved_cells(book: &mut Workbook, sheet: &Sheet) -> Result<Vec<Saved>, Error> {
    let (mut cells, mut arrays) = (Vec::new(), Vec::<(Range, String)>::new());
    book.read_sheet(sheet, |Cell { address, value, formula, array, .. }| {
        arrays.retain(|(range, _)| range.last.row >= address.row);
        arrays.extend(array.filter(|it| it.first != it.last).zip(formula.clone()));
        let of_array = || arrays.iter().find(|(range, _)| range.contains(address)).map(|(_, it)| it.clone());
        let formula = formula.or_else(of_array).or_else(|| matches!(value, Value::Error(_)).then(String::new));
        cells.extend(formula.map(|formula| Saved::new(address, formula, value)));
        true
    })?;
    Ok(cells)
}

impl Saved {
    fn new(address: Address, formula: String, value: Value) -> Self {
        let is_local = formula.contains("TEXT(") && LOCAL_FORMATS.iter().any(|code| formula.contains(code));
        let cell = Self { address, formula, value, is_reproducible: true };
        Self { is_reproducible: !is_local && !cell.calls(&VOLATILE) && !cell.needs_excel(), ..cell }
    }

    fn needs_excel(&self) -> bool {
        let is_listed = |name: String| ONLY_IN_EXCEL.split(' ').any(|listed| listed == name);
        is_linked(&self.formula) || references::functions(&self.formula).any(is_listed)
    }

    fn calls(&self, functions: &[&str]) -> bool {
        references::functions(&self.formula).any(|name| functions.contains(&&*name))
    }

    fn is_frozen(&self) -> bool {
        !self.is_reproducible && self.value != Value::Empty
    }

    /// Whether it calls one of Excel's newer functions, or has a result that a spreadsheet must have calculated.
    fn works_in_excel(&self) -> bool {
        self.formula.contains("_xl") || !matches!(self.value, Value::Empty | Value::Number(0.0) | Value::Error(_))
    }

    fn finding(&self, sheet: &Sheet, result: &Value) -> Option<Finding> {
        let formula = format!("={}", one_line(&self.formula, 200));
        // Without its row numbers, a formula is the same after rows are inserted, and all down a column.
        let shape = self.formula.replace(|c: char| c.is_ascii_digit(), "");
        let (kind, subject, message) = match (&self.value, result) {
            (_, Value::Error(error)) if self.formula.is_empty() => {
                (FindingKind::ErrorValue, error.clone(), format!("it holds {error}"))
            }
            (saved, Value::Error(error)) => {
                // The two programs have different errors for some faults.
                let error = if let Value::Error(saved) = saved { saved } else { error };
                (FindingKind::ErrorValue, format!("{error} {shape}"), format!("{formula} gives {error}"))
            }
            (saved, result) if agree(saved, result) => return None,
            (Value::Empty, _) => (FindingKind::MissingResult, String::new(), format!("{formula} has no saved result")),
            (saved, result) => {
                let (saved, result) = (describe(saved), describe(result));
                let message = format!("{formula} gives {result}, but its saved result is {saved}");
                (FindingKind::StaleResult, format!("{saved} {result} {shape}"), message)
            }
        };
        Some(self.located(sheet, kind, &subject, message))
    }

    fn placeholder_finding(&self, sheet: &Sheet) -> Finding {
        let message = format!("={} has a 0 saved in place of its result", one_line(&self.formula, 200));
        self.located(sheet, FindingKind::MissingResult, "0", message)
    }

    fn located(&self, sheet: &Sheet, kind: FindingKind, subject: &str, message: String) -> Finding {
        let (place, subject) = (format!("{}!{}", sheet.name, self.address), format!("{} {subject}", sheet.name));
        Finding { kind, page: None, place, subject, count: 1, message }
    }
}

/// A reference to another file begins with that file's number, as in `[1]Sheet1!A1`. `Sales[2024]` is a table's column.
fn is_linked(formula: &str) -> bool {
    formula.split('[').tuple_windows().any(|(before, after)| {
        let is_number = after.split(']').next().is_some_and(|it| it.parse::<u16>().is_ok());
        is_number && !before.ends_with(|it: char| it.is_alphanumeric() || it == '_' || it == '@')
    })
}

/// Returns the workbook as LibreOffice saves it, after it has calculated all but the frozen cells.
fn recalculate(book: &mut Workbook, sheets: &[(Sheet, Vec<Saved>)], work: &Path) -> Result<Workbook, Error> {
    let frozen =
        |cells: &[Saved]| cells.iter().filter(|it| it.is_frozen()).map(|it| it.address).collect::<HashSet<_>>();
    let mut frozen: HashMap<&str, _> = sheets.iter().map(|(sheet, cells)| (&*sheet.path, frozen(cells))).collect();
    frozen.retain(|_, cells| !cells.is_empty());
    let copy = work.join("recalculated.xlsx");
    book.package.save_edited(&copy, &frozen.keys().copied().collect::<Vec<_>>(), |part, xml| {
        let mut is_frozen = false;
        rewrite(xml, "", |tag| {
            if tag.name() == "c" {
                is_frozen =
                    tag.attribute("r").and_then(|it| Address::parse(&it)).is_some_and(|it| frozen[part].contains(&it));
            }
            if is_frozen && tag.name() == "f" { Edit::Remove } else { Edit::Keep }
        })
    })?;
    Workbook::open(Package::open(&libreoffice::convert(&copy, "xlsx", &libreoffice::RECALCULATE, work)?)?)
}

/// The values of `cells` on a sheet of the recalculated workbook.
fn values(fresh: &mut Workbook, index: usize, cells: &[Saved]) -> Result<HashMap<Address, Value>, Error> {
    let mut values: HashMap<_, _> = cells.iter().map(|cell| (cell.address, Value::Empty)).collect();
    if let Some(sheet) = fresh.sheets.get(index).filter(|_| !cells.is_empty()).cloned() {
        fresh.read_sheet(&sheet, |cell| {
            values.entry(cell.address).and_modify(|value| *value = cell.value);
            true
        })?;
    }
    Ok(values)
}

fn agree(saved: &Value, result: &Value) -> bool {
    let as_number = |value: &Value| match value {
        Value::Number(number) => Some(*number),
        Value::Boolean(flag) => Some(f64::from(u8::from(*flag))),
        _ => None,
    };
    match as_number(saved).zip(as_number(result)) {
        Some((saved, result)) => (saved - result).abs() <= TOLERANCE * saved.abs().max(result.abs()).max(1.0),
        None => {
            saved == result
                || matches!((saved, result), (Value::Empty, Value::Text(it)) | (Value::Text(it), Value::Empty) if it.is_empty())
        }
    }
}

fn describe(value: &Value) -> String {
    match value {
        Value::Empty => "\"\"".into(),
        Value::Number(value) => number(*value),
        Value::Text(text) => format!("\"{}\"", one_line(text, 100)),
        Value::Boolean(flag) => flag.to_string().to_uppercase(),
        Value::Error(error) => error.clone(),
    }
}
