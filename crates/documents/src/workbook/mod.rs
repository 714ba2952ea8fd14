//! A workbook's sheets and cells.

pub mod grid;
mod notes;
pub mod numbers;
pub mod printing;
pub mod recalculation;
mod references;
pub mod rows;
mod strings;
mod styles;
pub mod text;

use std::collections::{BTreeSet, HashMap};

use chital_html::symbols;

use self::{
    references::{Address, Range},
    strings::{Text, unescape},
    styles::{Font, Style},
};
use crate::{
    Error,
    ooxml::{
        package::{Package, Relationships},
        paint::Theme,
        xml::{self, Node},
    },
};

const COLUMNS: u32 = 16_384;

pub struct Workbook {
    package: Package,
    /// The main part's name.
    main: String,
    rels: Relationships,
    root: Node,
    sheets: Vec<Sheet>,
    theme: Theme,
    shared_strings: Vec<Text>,
    styles: Vec<Style>,
    is_1904: bool,
}

#[derive(Clone)]
struct Sheet {
    name: String,
    path: String,
    is_hidden: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Value {
    /// The cell has no value. If it has a formula, no result was saved.
    Empty,
    Number(f64),
    Text(String),
    Boolean(bool),
    Error(String),
}

struct Cell<'a> {
    address: Address,
    value: Value,
    /// Without its equals sign.
    formula: Option<String>,
    /// The cells that hold its results, if it has an array formula.
    array: Option<Range>,
    style: &'a Style,
    /// The font of all of the value. A rich text has none, since it comes with the marks of its own.
    font: Option<&'a Font>,
    is_1904: bool,
}

/// What a sheet has besides its cells.
struct SheetParts {
    root: Node,
    hidden_rows: BTreeSet<u32>,
}

impl Workbook {
    pub fn open(mut package: Package) -> Result<Self, Error> {
        let (main, rels) = package.main()?;
        let root = package.tree(&main)?;
        let sheet = |node: &Node| Sheet {
            name: node.attribute("name").unwrap_or_default().into(),
            path: node.relation().and_then(|id| rels.target(id)).unwrap_or_default().into(),
            is_hidden: node.attribute("state").is_some_and(|state| state != "visible"),
        };
        // A module of macros is listed as a sheet with no part.
        let sheets = root.find_all("sheet").into_iter().map(sheet).filter(|sheet| !sheet.path.is_empty()).collect();
        let theme = Theme::new(&package.related_tree(&rels, "theme").ok().flatten().unwrap_or_default());
        let mut shared_strings = Vec::new();
        if let Some(path) = rels.related("sharedStrings").find(|path| package.has(path)) {
            xml::parse(&package.bytes(path)?, "sst", |item| {
                shared_strings.push(Text::new(&item, &theme));
                Ok(true)
            })?;
        }
        let styles = styles::read(&package.related_tree(&rels, "styles")?.unwrap_or_default(), &theme);
        let is_1904 = root.at("workbookPr").is_some_and(|properties| properties.flag("date1904"));
        Ok(Self { package, main, rels, root, sheets, theme, shared_strings, styles, is_1904 })
    }

    /// Gives each cell that has a value or a formula to `visit`, row by row, until that returns false.
    fn read_sheet(&mut self, sheet: &Sheet, mut visit: impl FnMut(Cell<'_>) -> bool) -> Result<SheetParts, Error> {
        let (mut hidden_rows, mut shared, plain) = (BTreeSet::new(), HashMap::new(), Style::default());
        let (mut next_row, mut is_wanted) = (0_u32, true);
        let root = xml::parse(&self.package.bytes(&sheet.path)?, "sheetData", |node| {
            let row = node.number::<u32>("r").and_then(|number| number.checked_sub(1)).unwrap_or(next_row);
            next_row = row.saturating_add(1);
            hidden_rows.extend((node.flag("hidden") || node.attribute("ht") == Some("0")).then_some(row));
            let mut next_column = 0;
            for node in node.all("c") {
                let address =
                    node.attribute("r").and_then(Address::parse).unwrap_or(Address { row, column: next_column });
                next_column = address.column + 1;
                let style = self.styles.get(node.number("s").unwrap_or(0_usize)).unwrap_or(&plain);
                let (value, font) = self.value(node, style);
                let formula = formula(node, address, &mut shared);
                if is_wanted && (value != Value::Empty || formula.is_some()) {
                    let array = node.at("f").filter(|it| it.attribute("t") == Some("array"));
                    let array = array.and_then(|it| Range::parse(it.attribute("ref")?));
                    is_wanted = visit(Cell { address, value, formula, array, style, font, is_1904: self.is_1904 });
                }
            }
            Ok(is_wanted)
        })?;
        Ok(SheetParts { root, hidden_rows })
    }

    /// Also returns the font that is still to be applied.
    fn value<'a>(&self, cell: &Node, style: &'a Style) -> (Value, Option<&'a Font>) {
        let of_text =
            |text: &Text| (Value::Text(text.in_style(style)), matches!(text, Text::Plain(_)).then_some(&style.font));
        let value = match (cell.attribute("t"), cell.at("v").map(|value| value.text.as_str())) {
            (Some("inlineStr"), _) => {
                return of_text(&Text::new(cell.at("is").unwrap_or(&Node::default()), &self.theme));
            }
            (Some("str"), Some(text)) => Value::Text(unescape(text)),
            (_, None | Some("")) => Value::Empty,
            (Some("s"), Some(index)) => {
                match index.trim().parse().ok().and_then(|it: usize| self.shared_strings.get(it)) {
                    Some(text) => return of_text(text),
                    None => Value::Error("[the text is missing from the file]".into()),
                }
            }
            (Some("b"), Some(flag)) => Value::Boolean(matches!(flag, "1" | "true")),
            // A picture in a cell is saved as an error, for the sake of older versions.
            (Some("e"), _) if cell.attribute("vm").is_some() && cell.at("f").is_none() => Value::Text("[Image]".into()),
            (Some("e"), Some(error)) => Value::Error(error.into()),
            (_, Some(text)) => match text.trim().parse::<f64>() {
                Ok(number) if number.is_finite() => Value::Number(number),
                _ => Value::Text(text.into()),
            },
        };
        (value, Some(&style.font))
    }
}

impl Value {
    fn is_error(&self, name: &str) -> bool {
        matches!(self, Self::Error(error) if error == name)
    }
}

impl Cell<'_> {
    /// What the cell shows, and no more.
    fn shown(&self) -> String {
        match &self.value {
            Value::Empty => String::new(),
            Value::Number(number) => self.style.format.shown(*number, self.is_1904),
            Value::Text(text) => {
                self.style.format.show_text(&symbols::translate(text, self.font.map_or("", |font| &font.name)))
            }
            Value::Boolean(flag) => flag.to_string().to_uppercase(),
            Value::Error(error) => error.clone(),
        }
    }
}

impl SheetParts {
    fn hidden_columns(&self) -> BTreeSet<u32> {
        let is_hidden = |columns: &&Node| columns.flag("hidden") || columns.attribute("width") == Some("0");
        let range =
            |it: &Node| it.number("min").unwrap_or(1_u32).saturating_sub(1)..it.number("max").unwrap_or(0).min(COLUMNS);
        self.root.find_all("col").into_iter().take(COLUMNS as usize).filter(is_hidden).flat_map(range).collect()
    }

    fn merged_ranges(&self) -> Vec<&str> {
        self.root.find_all("mergeCell").into_iter().filter_map(|merge| merge.attribute("ref")).collect()
    }
}

/// Only the first cell of a shared formula has its text. `shared` holds those cells, by the formula's id.
fn formula(cell: &Node, address: Address, shared: &mut HashMap<u32, (Address, String)>) -> Option<String> {
    let node = cell.at("f")?;
    match (node.number("si"), node.text.as_str()) {
        (Some(id), "") => shared.get(&id).map(|(first, text)| references::copied(text, *first, address)),
        (_, "") => None,
        (id, text) => {
            shared.extend(id.map(|id| (id, (address, text.to_owned()))));
            Some(text.into())
        }
    }
}
