//! Sets up a copy of a workbook to print as it looks on screen: a page for each sheet, with its row and column headings.

use std::path::Path;

use itertools::Itertools;
use quick_xml::escape::escape;

use super::{Sheet, Workbook, references::Address, text::corner};
use crate::{
    Error,
    ooxml::rewrite::{Edit, rewrite},
};

/// More cells than these would be too small to read on one picture.
const SHOWN: Address = Address { row: 69, column: 29 };
/// The most that can be asked for, which is also how far a picture extends to take in the sheet's charts.
const MOST: Address = Address { row: 199, column: 59 };
/// The height and the width of a cell that has not been resized, in the units of drawings.
const CELL_EMU: (u32, u32) = (190_500, 609_600);
const NAMESPACE: &str = r#"xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main""#;
const PAGE_SETTINGS: [&str; 7] =
    ["printOptions", "pageMargins", "pageSetup", "pageSetUpPr", "headerFooter", "rowBreaks", "colBreaks"];

/// The cells that one page shows.
pub struct Area {
    index: usize,
    sheet: Sheet,
    first: Address,
    last: Address,
    /// The last cell that the sheet uses.
    end: Address,
}

impl Area {
    /// Such as `Sales!A1:H70 of A1:H500`.
    pub fn title(&self) -> String {
        let is_whole = self.first == Address::default() && self.last.furthest(self.end) == self.last;
        let rest = if is_whole { String::new() } else { format!(" of A1:{}", self.end) };
        format!("{}!{}:{}{rest}", self.sheet.name, self.first, self.last)
    }
}

/// Returns the area that `cells` names, or without it the top left of each visible sheet.
pub fn areas(book: &mut Workbook, cells: Option<&str>) -> Result<Vec<Area>, Error> {
    let Some(cells) = cells else {
        let visible = book.sheets.iter().positions(|sheet| !sheet.is_hidden).collect_vec();
        return visible.into_iter().map(|index| top_left(book, index)).collect();
    };
    let find = |name: &str| {
        book.sheets
            .iter()
            .position(|it| [name, name.trim_matches('\'')].iter().any(|name| it.name.trim() == name.trim()))
    };
    let (name, range) = cells.rsplit_once('!').filter(|_| find(cells).is_none()).unwrap_or((cells, ""));
    let Some(index) = find(name) else {
        let names = book.sheets.iter().map(|sheet| &sheet.name).join(", ");
        return Err(Error::Request(format!("There is no sheet {name}. The sheets are: {names}.")));
    };
    let mut area = top_left(book, index)?;
    if !range.is_empty() {
        let (first, last) = range.split_once(':').unwrap_or((range, range));
        let fits = |(first, last): &(Address, Address)| {
            let span = last.row.checked_sub(first.row).zip(last.column.checked_sub(first.column));
            span.is_some_and(|(rows, columns)| rows <= MOST.row && columns <= MOST.column)
        };
        (area.first, area.last) = Address::parse(first).zip(Address::parse(last)).filter(fits).ok_or_else(|| {
            let (rows, columns) = (MOST.row + 1, MOST.column + 1);
            Error::Request(format!(
                "{range} is not a range such as A1:H60, of at most {rows} rows and {columns} columns."
            ))
        })?;
    }
    Ok(vec![area])
}

fn top_left(book: &mut Workbook, index: usize) -> Result<Area, Error> {
    let (sheet, mut end) = (book.sheets[index].clone(), Address::default());
    book.read_sheet(&sheet, |cell| {
        end = end.furthest(cell.address);
        true
    })?;
    // A spare column shows text that runs on beyond the last cell.
    let mut last = Address { row: end.row.min(SHOWN.row), column: (end.column + 1).min(SHOWN.column) };
    let rels = book.package.relationships(&sheet.path)?;
    for anchor in book.package.related_tree(&rels, "drawing")?.unwrap_or_default().children {
        let from = corner(&anchor, "from").unwrap_or_default();
        if from.furthest(MOST) == MOST {
            let span = |name, cell| anchor.at("ext").and_then(|size| size.number::<u32>(name)).unwrap_or(0) / cell + 1;
            let by_size =
                Address { row: from.row + span("cy", CELL_EMU.0), column: from.column + span("cx", CELL_EMU.1) };
            let to = corner(&anchor, "to").unwrap_or(by_size);
            last = last.furthest(Address { row: to.row.min(MOST.row), column: to.column.min(MOST.column) });
        }
    }
    Ok(Area { index, sheet, first: Address::default(), last, end })
}

pub fn save_copy(book: &mut Workbook, areas: &[Area], copy: &Path) -> Result<(), Error> {
    let print_area = |Area { index, sheet, first, last, .. }: &Area| {
        let absolute = |it: &Address| format!("${}${}", super::references::letters(it.column), it.row + 1);
        let range = format!("'{}'!{}:{}", sheet.name.replace('\'', "''"), absolute(first), absolute(last));
        format!(r#"<definedName name="_xlnm.Print_Area" localSheetId="{index}">{}</definedName>"#, escape(range))
    };
    let (names, active) = (areas.iter().map(print_area).join(""), areas.first().map_or(0, |area| area.index));
    let settings = format!(
        r#"<definedNames {NAMESPACE}>{names}</definedNames>
        <bookViews {NAMESPACE}><workbookView activeTab="{active}"/></bookViews>"#
    );
    // Paper size 8 is A3.
    let page = format!(
        r#"<sheetPr {NAMESPACE}><pageSetUpPr fitToPage="1"/></sheetPr><printOptions {NAMESPACE} headings="1" gridLines="1"/>
        <pageSetup {NAMESPACE} paperSize="8" fitToWidth="1" fitToHeight="1"/>"#
    );
    let main = book.main.clone();
    let mut is_shown = (0..).map(|index| areas.iter().any(|area| area.index == index));
    let parts = areas.iter().map(|area| area.sheet.path.as_str()).chain([main.as_str()]).collect_vec();
    book.package.save_edited(copy, &parts, |part, xml| match part == main {
        true => rewrite(xml, &settings, |tag| match tag.name() {
            "definedName" if tag.attribute("name").is_some_and(|name| name.starts_with("_xlnm.Print_")) => Edit::Remove,
            // LibreOffice prints every sheet that is not hidden, and never hides the active one.
            "sheet" => Edit::Set("state", if is_shown.next() == Some(true) { "visible" } else { "hidden" }.into()),
            "bookViews" => Edit::Remove,
            _ => Edit::Keep,
        }),
        false => rewrite(xml, &page, |tag| if PAGE_SETTINGS.contains(&tag.name()) { Edit::Remove } else { Edit::Keep }),
    })
}
