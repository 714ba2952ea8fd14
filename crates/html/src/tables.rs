//! Making tables fit for Markdown, which has neither merged cells nor blocks inside cells.

use dom_query::{Document, NodeRef};

use crate::{Budget, is_one_of, text_bytes};

/// The HTML standard sets this limit.
const MAX_COLUMN_SPAN: usize = 1000;
/// A table that holds one of these is there for layout, unless it has a header or is a grid of short texts.
const LAYOUT_SIGNS: [&str; 4] = ["table", "h1", "h2", "pre"];
const SHORT_CELL_BYTES: usize = 300;
const MERGED_LEFT: &str = "[merged ←]";
const MERGED_UP: &str = "[merged ↑]";

pub fn regularise(page: &Document, budget: &Budget) -> Result<(), String> {
    for table in page.select("table").nodes() {
        budget.spend(0)?;
        let groups: Vec<_> =
            table.children_it(false).filter(|it| is_one_of(it, &["thead", "tbody", "tfoot"])).collect();
        let rows: Vec<_> =
            groups.iter().flat_map(|group| group.children_it(false)).filter(|it| it.has_name("tr")).collect();
        let has_header = rows.first().is_some_and(|row| cells(row).filter(|cell| cell.has_name("th")).count() > 1);
        let is_layout = table.attr("role").as_deref() == Some("presentation")
            || rows.len() < 2 && rows.iter().all(|row| cells(row).count() < 2)
            || !has_header && table.descendants_it().any(|node| is_one_of(&node, &LAYOUT_SIGNS)) && !is_grid(&rows);
        if is_layout {
            let cells: Vec<_> = rows.iter().flat_map(cells).collect();
            [table].into_iter().chain(&groups).chain(&rows).chain(&cells).for_each(|part| part.rename("div"));
        } else {
            flatten_nested(page, table);
            unmerge(page, &rows, budget)?;
        }
    }
    Ok(())
}

fn is_grid(rows: &[NodeRef]) -> bool {
    let has_several_texts = |row: &&NodeRef| cells(row).filter(|cell| text_bytes(cell) > 0).count() > 1;
    rows.iter().flat_map(cells).all(|cell| text_bytes(&cell) <= SHORT_CELL_BYTES)
        && rows.iter().filter(has_several_texts).count() > 1
}

/// A table within a cell becomes a line for each of its rows.
fn flatten_nested(page: &Document, table: &NodeRef) {
    let inner: Vec<_> = table.descendants_it().filter(|node| node.has_name("table")).collect();
    // A table that is nested twice has been flattened with the one around it.
    for nested in inner.iter().filter(|nested| nested.has_name("table")) {
        for part in nested.descendants().iter().chain([nested]) {
            if is_one_of(part, &["td", "th"]) {
                part.append_child(&page.tree.new_text(" "));
                part.rename("span");
            } else if is_one_of(part, &["table", "thead", "tbody", "tfoot", "tr"]) {
                part.rename("div");
            }
        }
    }
}

/// Repeats a merged label in each row that it covers, so that every row reads on its own, and pads short rows.
fn unmerge(page: &Document, rows: &[NodeRef], budget: &Budget) -> Result<(), String> {
    let filler = |name: &str, text: &str| {
        budget.spend_on_node(text.len())?;
        let cell = page.tree.new_element(name);
        cell.set_text(text);
        Ok::<_, String>(cell)
    };
    // For each column: the first row that the cell above does not cover, and that cell's text.
    let mut above: Vec<(usize, String)> = Vec::new();
    let mut widths = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let mut own = cells(row).collect::<Vec<_>>().into_iter();
        let mut column = 0;
        let covered_columns = above.iter().rposition(|(end, _)| *end > index).map_or(0, |last| last + 1);
        loop {
            if let Some((_, text)) = above.get(column).filter(|(end, _)| *end > index) {
                row.append_child(&filler("td", text)?);
                column += 1;
                continue;
            }
            let cell = match own.next() {
                Some(cell) => cell,
                None if column < covered_columns => filler("td", "")?,
                None => break,
            };
            let span = |name| cell.attr(name).and_then(|span| span.trim().parse().ok()).unwrap_or(1_usize).max(1);
            let across = span("colspan").min(MAX_COLUMN_SPAN);
            let end = index.saturating_add(span("rowspan"));
            let text = if across > 1 || end > index + 1 { cell.text().to_string() } else { String::new() };
            cell.remove_attrs(&["colspan", "rowspan"]);
            row.append_child(&cell);
            above.resize(above.len().max(column + across), Default::default());
            for offset in 0..across {
                // A heading is repeated over each of its columns. A figure is never repeated, or it would count twice.
                let is_heading = cell.has_name("th");
                let beside = if is_heading { text.as_str() } else { MERGED_LEFT };
                if offset > 0 {
                    row.append_child(&filler(if is_heading { "th" } else { "td" }, beside)?);
                }
                let is_label = is_heading || offset == 0 && !text.contains(|it: char| it.is_ascii_digit());
                above[column + offset] = (end, if is_label { &text } else { MERGED_UP }.into());
            }
            column += across;
        }
        widths.push(column);
    }
    for (row, width) in rows.iter().zip(widths) {
        let name = if cells(row).all(|cell| cell.has_name("th")) { "th" } else { "td" };
        for _ in width..above.len() {
            row.append_child(&filler(name, "")?);
        }
    }
    Ok(())
}

fn cells<'a>(row: &NodeRef<'a>) -> impl Iterator<Item = NodeRef<'a>> + use<'a> {
    row.children_it(false).filter(|child| is_one_of(child, &["td", "th"]))
}
