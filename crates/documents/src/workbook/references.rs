//! Cell addresses, and the references to them in formulas.

use std::{fmt, sync::LazyLock};

use regex::{Captures, Regex};

const LAST: Address = Address { row: 1_048_575, column: 16_383 };

/// Matches text in quotes or brackets and the names of functions and sheets, so that none is taken for a reference.
static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let (column, row) = (r"\$?\b[A-Z]{1,3}", r"\$?[0-9]{1,7}\b");
    let reference = format!(r"{column}{row}|{column}:{column}\b|{row}:{row}");
    Regex::new(&format!(r#""[^"]*"|'[^']*'|\[[^\]]*\]|[\w.]+[(!]|({reference})|[\w.]+"#)).ok()
});

/// Rows and columns count from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub row: u32,
    pub column: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub first: Address,
    pub last: Address,
}

impl Range {
    /// Reads `A1:C3`, or a single cell.
    pub fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once(':').unwrap_or((text, text));
        Some(Self { first: Address::parse(first)?, last: Address::parse(last)? })
    }

    pub fn contains(self, Address { row, column }: Address) -> bool {
        (self.first.row..=self.last.row).contains(&row) && (self.first.column..=self.last.column).contains(&column)
    }
}

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().replace('$', "");
        let (letters, digits) = text.split_at(text.find(|c: char| !c.is_ascii_alphabetic())?);
        let add =
            |sum: u32, letter: u8| sum.checked_mul(26)?.checked_add(u32::from(letter.to_ascii_uppercase() - b'A') + 1);
        let column = letters.bytes().try_fold(0, add)?.checked_sub(1)?;
        let row = digits.parse::<u32>().ok()?.checked_sub(1)?;
        (row <= LAST.row && column <= LAST.column).then_some(Self { row, column })
    }

    pub fn above(self) -> Option<Self> {
        Some(Self { row: self.row.checked_sub(1)?, ..self })
    }

    pub fn to_the_left(self) -> Option<Self> {
        Some(Self { column: self.column.checked_sub(1)?, ..self })
    }

    /// The bottom right corner of the smallest range from A1 that holds both.
    pub fn furthest(self, other: Self) -> Self {
        Self { row: self.row.max(other.row), column: self.column.max(other.column) }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", letters(self.column), u64::from(self.row) + 1)
    }
}

pub fn letters(column: u32) -> String {
    let last = char::from(b'A' + (column % 26) as u8);
    if column < 26 { last.into() } else { format!("{}{last}", letters(column / 26 - 1)) }
}

/// The formula of cell `from`, as it reads when it is copied to cell `to`.
pub fn copied(formula: &str, from: Address, to: Address) -> String {
    let moved = |token: &Captures| {
        let ends = token.get(1)?.as_str().split(':').map(|end| moved(end, from, to));
        Some(ends.collect::<Option<Vec<_>>>()?.join(":"))
    };
    let replace =
        |tokens: &Regex| tokens.replace_all(formula, |it: &Captures| moved(it).unwrap_or_else(|| it[0].into()));
    TOKEN.as_ref().map_or(formula.into(), replace).into()
}

/// Moves a cell such as `B$2`, a column or a row. A part with a dollar sign stays.
fn moved(reference: &str, from: Address, to: Address) -> Option<String> {
    let (column, row) =
        reference.split_at(reference.rfind(|it: char| it.is_ascii_alphabetic()).map_or(0, |last| last + 1));
    let is_fixed = |part: &str| part.is_empty() || part.starts_with('$');
    let column = match is_fixed(column) {
        true => column.into(),
        false => letters((Address::parse(&format!("{column}1"))?.column + to.column).checked_sub(from.column)?),
    };
    let row = match is_fixed(row) {
        true => row.into(),
        false => row.parse::<u32>().ok()?.checked_add(to.row)?.checked_sub(from.row)?.to_string(),
    };
    Some(column + &row)
}

/// The functions that a formula calls, in upper case and without a prefix such as `_xlfn.`.
pub fn functions(formula: &str) -> impl Iterator<Item = String> {
    let calls = TOKEN.iter().flat_map(move |it| it.find_iter(formula)).filter_map(|it| it.as_str().strip_suffix('('));
    calls.map(|name| name.trim_start_matches("_xlfn.").trim_start_matches("_xlws.").to_ascii_uppercase())
}
