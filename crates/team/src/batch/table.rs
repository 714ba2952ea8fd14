//! Reads the rows of a table as people save it: in any encoding, with any separator, and perhaps below a title.

use std::collections::HashSet;

use chital_protocol::text;
use chital_workspace::encoding;
use itertools::Itertools;
use serde_json::{Map, Value};

use super::{
    MAX_ITEMS,
    items::{Item, ItemList},
    totals,
};

/// A row's number as a spreadsheet shows it, and its cells.
type Row = (u32, Vec<String>);

const SEPARATORS: [u8; 4] = [b'\t', b';', b',', b'|'];
/// The separator and the header are found from this many rows.
const SAMPLE_ROWS: usize = 100;
const MAX_COLUMNS: usize = 1000;
/// This row is appended to the text. A quote that is never closed swallows it, and is found that way.
const LAST_ROW: &str = "\u{1}";

pub fn of_text(bytes: &[u8], name: &str, header_row: Option<u32>) -> Result<ItemList, String> {
    let (text, _) = encoding::decode(bytes).map_err(|error| error.to_string())?;
    if text.contains('\0') {
        return Err("it is neither text nor a workbook".into());
    }
    let text = text.trim_end_matches('\u{1a}').replace("\r\n", "\n").replace('\r', "\n");
    // A table that was copied from a chat comes in a fence.
    let fenced = text.trim().strip_prefix("```").and_then(|it| it.strip_suffix("```")?.split_once('\n'));
    let text = fenced.map_or(&*text, |(_, inside)| inside);
    let extension = name.rsplit('.').next().unwrap_or_default().to_lowercase();
    let is_delimited = ["csv", "tsv"].contains(&&*extension);
    if ["jsonl", "ndjson", "json"].contains(&&*extension) || !is_delimited && text.trim_start().starts_with('{') {
        return of_json(text);
    }
    // Excel takes a first line such as `sep=;` as naming the separator, and does not count it as a row.
    let (first, rest) = text.split_once('\n').unwrap_or_default();
    let (text, separator) = match first.trim_matches('"').as_bytes() {
        [b's', b'e', b'p', b'=', separator] => (rest, Some(*separator)),
        _ => (text, likeliest_separator(text, &extension)),
    };
    let text = format!("{}\n{LAST_ROW}", without_padding(text, separator.unwrap_or(0).into()));
    // A table of one column has no separator, so a comma in it is text.
    let mut rows = split(&text, separator.unwrap_or(0)).take(MAX_ITEMS + SAMPLE_ROWS + 2).collect_vec();
    match rows.pop() {
        Some((number, cells)) if cells != [LAST_ROW] && cells.last().is_some_and(|it| it.ends_with(LAST_ROW)) => {
            Err(format!("a quote in row {number} is never closed"))
        }
        _ => of_rows(rows, header_row),
    }
}

/// Removes the spaces that begin a cell, as in `a, "b, c"`, since the reader would take a quote after them for text.
fn without_padding(text: &str, separator: char) -> String {
    let (mut is_cell_start, mut is_quoted_cell, mut is_in_quotes) = (true, false, false);
    let is_kept = |c: &char| {
        if is_cell_start && *c == ' ' {
            return false;
        }
        is_quoted_cell = if is_cell_start { *c == '"' } else { is_quoted_cell };
        is_in_quotes ^= is_quoted_cell && *c == '"';
        is_cell_start = !is_in_quotes && (*c == separator || *c == '\n');
        true
    };
    text.chars().filter(is_kept).collect()
}

/// The rows that are not empty.
fn split(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new();
    let records = reader.has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes());
    let mut number = 0;
    let numbered = records.into_records().map_while(Result::ok).map(move |record| {
        // The reader passes over empty lines, and counts them to the record that follows.
        let rest = record.position().and_then(|at| text.get(at.byte() as usize..)).unwrap_or_default();
        number += 1 + rest.bytes().take_while(|byte| *byte == b'\n').count() as u32;
        (number, record.iter().map(String::from).collect_vec())
    });
    numbered.filter(|(_, cells)| extent(cells) > 0)
}

/// The separator that gives the most rows the same number of cells, and after that the most cells.
fn likeliest_separator(text: &str, extension: &str) -> Option<u8> {
    let score = |separator: u8| {
        let rows = split(text, separator).take(SAMPLE_ROWS).map(|(_, cells)| cells).collect_vec();
        let widths = rows.iter().map(Vec::len).filter(|width| *width > 1).counts();
        let (count, width) = widths.into_iter().map(|(width, count)| (count, width)).max()?;
        // A first row without the separator is a title, or else the header of one column whose texts have commas.
        let below = rows.iter().skip_while(|cells| cells.len() == 1).collect_vec();
        let is_prose = |cells: &Vec<String>| cells.iter().skip(1).all(|cell| cell.starts_with(' '));
        let is_table = below.len() == rows.len() || count > 1 && 3 * count >= 2 * below.len() && !is_prose(below[0]);
        is_table.then_some((separator == b'\t' && extension == "tsv", count, width))
    };
    SEPARATORS.into_iter().rev().filter_map(|it| Some((score(it)?, it))).max_by_key(|(score, _)| *score).map(|it| it.1)
}

/// How many cells a row has up to its last that is not blank.
fn extent(cells: &[String]) -> usize {
    cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
}

pub fn of_rows(mut rows: Vec<Row>, header_row: Option<u32>) -> Result<ItemList, String> {
    rows.retain(|(_, cells)| extent(cells) > 0);
    let header_row = header_row.or_else(|| find_header(&rows)).ok_or("it is empty")?;
    let header = match rows.iter().find(|(number, _)| *number == header_row) {
        Some((_, cells)) => cells.clone(),
        None if header_row == 0 => Vec::new(),
        None => return Err(format!("its row {header_row} is empty, so it cannot be the header")),
    };
    let above = rows.extract_if(.., |(number, _)| *number <= header_row).count();
    // A table that is too long has been cut off, and must still be refused as that.
    let may_be_cut = rows.len() > MAX_ITEMS + SAMPLE_ROWS / 2;
    let mut is_total = totals::find(rows.iter().map(|(_, cells)| &cells[..])).into_iter();
    let totals = rows.extract_if(.., |_| is_total.next() == Some(true) && !may_be_cut);
    let totals = totals.map(|(number, _)| format!("row {number}")).collect_vec();
    let width = rows.iter().map(|(_, cells)| extent(cells)).fold(extent(&header), usize::max);
    if width > MAX_COLUMNS {
        return Err(format!("it has more than {MAX_COLUMNS} columns"));
    }
    let name_of = |column: usize| header.get(column).map_or("", |name| name.trim());
    let has_value = |column: &usize| rows.iter().any(|(_, it)| it.get(*column).is_some_and(|it| !it.trim().is_empty()));
    let kept = (0..width).filter(|column| !name_of(*column).is_empty() || has_value(column)).collect_vec();
    let named = |column: &usize| match name_of(*column) {
        "" => format!("column {}", column + 1),
        name => name.into(),
    };
    let item = |(number, cells): &Row| Item {
        name: format!("row {number}"),
        cells: kept.iter().map(|column| cells.get(*column).map_or("", String::as_str).into()).collect(),
        path: None,
    };
    let note =
        (above > 1).then(|| format!("Row {header_row} was taken as the header, and what is above it was left out."));
    let totals = (!totals.is_empty())
        .then(|| format!("Left out as totals of other rows: {}.", text::first_few(totals.into_iter(), 10).join(", ")));
    Ok(ItemList {
        columns: distinct(kept.iter().map(named)),
        items: rows.iter().map(item).collect(),
        notes: note.into_iter().chain(totals).collect(),
    })
}

/// The header is the first row that reaches as far as most rows do, with a name in more than half of those columns.
fn find_header(rows: &[Row]) -> Option<u32> {
    let sample = &rows[..rows.len().min(SAMPLE_ROWS)];
    let filled = |cells: &[String]| cells.iter().filter(|cell| !cell.trim().is_empty()).count();
    let extents = sample.iter().filter(|(_, cells)| filled(cells) > 1).map(|(_, cells)| extent(cells)).counts();
    let width = extents.into_iter().map(|(width, count)| (count, width)).max().map_or(1, |(_, width)| width);
    // Columns that are empty in all rows, such as a margin at the left, do not count.
    let is_used = |column: &usize| sample.iter().any(|(_, it)| it.get(*column).is_some_and(|it| !it.trim().is_empty()));
    let used = (0..width).filter(is_used).count();
    let is_header = |(_, cells): &&Row| extent(cells) >= width && 2 * filled(cells) > used;
    // Only titles can come before the header. If a row before it looks like the table, the header has gaps instead.
    let header = sample.iter().take(10).find(is_header).or(sample.first())?;
    let before = sample.iter().take_while(|row| row.0 < header.0);
    Some(before.into_iter().find(|(_, cells)| filled(cells) > 2 && 2 * filled(cells) > used).unwrap_or(header).0)
}

/// Numbers the names that are there twice, as in `amount` and `amount (2)`.
pub fn distinct(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut taken = HashSet::new();
    let free = |name: String| {
        let numbered = (2..).map(|number| format!("{name} ({number})"));
        [name.clone()].into_iter().chain(numbered).find(|it| taken.insert(it.clone())).unwrap_or_default()
    };
    names.map(free).collect()
}

/// Reads JSON Lines, or one array. The columns are all the keys, in the order in which they first occur.
fn of_json(text: &str) -> Result<ItemList, String> {
    let values = serde_json::Deserializer::from_str(text).into_iter::<Value>().take(MAX_ITEMS + 1);
    let mut values: Vec<Value> = values
        .try_collect()
        .map_err(|error| format!("it is not valid JSON ({})", text::one_line(&error.to_string(), 200)))?;
    if let [Value::Array(list)] = &mut values[..] {
        values = std::mem::take(list);
    }
    let object = |value| if let Value::Object(row) = value { row } else { Map::from_iter([("value".into(), value)]) };
    let rows = values.into_iter().take(MAX_ITEMS + 1).map(object).collect_vec();
    let columns = rows.iter().flat_map(Map::keys).unique().take(MAX_COLUMNS + 1).cloned().collect_vec();
    if columns.len() > MAX_COLUMNS {
        return Err(format!("its rows have more than {MAX_COLUMNS} different keys"));
    }
    let item = |(mut row, number): (Map<String, Value>, usize)| Item {
        name: format!("row {number}"),
        cells: columns.iter().map(|column| row.remove(column).unwrap_or_default()).collect(),
        path: None,
    };
    let items = rows.into_iter().zip(1..).map(item).collect();
    Ok(ItemList { columns, items, notes: Vec::new() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(bytes: impl AsRef<[u8]>, name: &str) -> Value {
        let list = of_text(bytes.as_ref(), name, None).unwrap();
        json!([list.columns, list.items.iter().map(|item| &item.cells).collect_vec()])
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        let expected = json!([["公司名称", "金额"], [["北京天成科技有限公司", "1,5"], ["上海华东贸易有限公司", "-2"]]]);
        let plain = "公司名称,金额\n北京天成科技有限公司,\"1,5\"\n上海华东贸易有限公司,-2\n";
        let with_semicolons = "公司名称;金额\n北京天成科技有限公司;1,5\n上海华东贸易有限公司;-2";
        let encoded = |name| encoding::Charset::named(name).unwrap().encode(plain).unwrap();
        for (bytes, name) in [
            (plain.into(), "a.csv"),
            (format!("\u{feff}{}", plain.replace('\n', "\r\n")).into(), "a.csv"),
            (plain.replace('\n', "\r").into(), "a.csv"),
            (encoded("gbk"), "a.csv"),
            (encoded("utf-16le"), "a.csv"),
            (with_semicolons.into(), "a.csv"),
            (format!("```csv\n{plain}```\n").into(), "a.txt"),
            (plain.replace("称,", "称, ").replace("司,", "司, ").into(), "a.csv"),
            (format!("sep=;\n{with_semicolons}").into(), "a.csv"),
            (with_semicolons.replace(';', "\t").into(), "a.tsv"),
            (format!("2026 年供应商\n\n{}", plain.replace('\n', "\n,\n\n")).into(), "a.csv"),
            (format!(",2026 年供应商,,\n,{}", plain.replace('\n', ",\n,")).into(), "a.csv"),
        ] {
            let bytes: Vec<u8> = bytes;
            assert_eq!(read(&bytes, name), expected, "{}", String::from_utf8_lossy(&bytes));
        }
    }

    #[test]
    fn no_row_or_cell_is_lost_to_an_odd_shape() {
        assert_eq!(
            read("name\nAcme, Inc.\nBolt\nCog\n", "a.csv"),
            json!([["name"], [["Acme, Inc."], ["Bolt"], ["Cog"]]])
        );
        assert_eq!(
            read(",a,a\n0,x,y\n1,z,w,note\n", "a.csv"),
            json!([["column 1", "a", "a (2)", "column 4"], [["0", "x", "y", ""], ["1", "z", "w", "note"]]])
        );
        assert_eq!(read("a,b\n1,\n2,\n3,x\n", "a.csv")[1], json!([["1", ""], ["2", ""], ["3", "x"]]));
        assert_eq!(read("{\"a\": 1}\n\n{\"b\": [2]}\n", "a.jsonl"), json!([["a", "b"], [[1, null], [null, [2]]]]));
    }

    #[test]
    fn a_row_of_totals_is_no_item_but_a_company_of_that_name_is() {
        let left_out = |rows: &str| {
            let list = of_text(
                format!("name;city;amount\nAcme;Oslo;1,200.50\nBolt;Rome;$300\n{rows}").as_bytes(),
                "a.csv",
                None,
            )
            .unwrap();
            (2 + rows.lines().count() - list.items.len(), list.notes.concat())
        };
        for totals in [
            "Total;;1.500,50",
            "TOTAL;2 cities;1500.5",
            "Total;;",
            "合　计：;;999",
            ";;1500.50",
            "Europe total;;1500.5",
        ] {
            assert_eq!(left_out(totals), (1, "Left out as totals of other rows: row 4.".into()), "{totals}");
        }
        assert_eq!(left_out("小计;;1500.5\nCog;Bern;7\nSwiss total;;7\nTotal;;1507.5\nChecked by Ann;;").0, 3);
        for item in ["Total;Paris;70", "TotalEnergies;;70", "Total Wine;Paris;1500.5", "合计科技;北京;5", ";;70"]
        {
            assert_eq!(left_out(item), (0, String::new()), "{item}");
        }
        assert_eq!(read("name\nShell\nTotal\n", "a.csv")[1], json!([["Shell"], ["Total"]]));
        assert_eq!(read("no,name\n1,Shell\n2,BP\n3,Total\n", "a.csv")[1].as_array().unwrap().len(), 3);
    }

    #[test]
    fn rows_have_the_numbers_that_a_spreadsheet_shows() {
        let list = of_text(b"Title\r\n\r\na,b\r\n\"1\r\n1\",2\r\n\r\n3,4\r\n", "a.csv", None).unwrap();
        assert_eq!(list.items.iter().map(|item| &item.name).collect_vec(), ["row 4", "row 6"]);
    }

    #[test]
    fn a_broken_table_is_refused_with_the_place() {
        let error = |text: &str, name| of_text(text.as_bytes(), name, None).err().unwrap();
        assert_eq!(error("a,b\n1,2\n3,\"x\n4,y\n", "a.csv"), "a quote in row 3 is never closed");
        assert!(error("{\"a\": 1}\n{\"a\": }\n", "a.jsonl").contains("line 2"));
        assert_eq!(error("\n \n", "a.csv"), "it is empty");
    }
}
