use chital_documents::{Job, Recalculation};

use crate::*;

/// Each cell is a formula and its saved result, and they go down column A.
fn recalculate(cells: &[(&str, &str)]) -> (Vec<String>, usize, usize) {
    let row = |((formula, saved), row): (&(&str, &str), u32)| {
        let kind = if saved.starts_with('#') { "e" } else { "n" };
        format!(r#"<row r="{row}"><c r="A{row}" t="{kind}"><f>{formula}</f><v>{saved}</v></c></row>"#)
    };
    let book = workbook(&format!("<sheetData>{}</sheetData>", cells.iter().zip(1..).map(row).collect::<String>()), &[]);
    report(&book)
}

fn report(book: &[u8]) -> (Vec<String>, usize, usize) {
    let Recalculation { findings, calculated, skipped } =
        serde_json::from_slice(&run(Job::Recalculation, "", book, &[]).unwrap()).unwrap();
    (findings.iter().map(ToString::to_string).collect(), calculated, skipped)
}

#[test]
fn errors_and_stale_or_missing_results_are_found() {
    let cells = [
        ("0.1+0.2", "0.3"),
        ("A1*100", "134"),
        ("A1*2", ""),
        ("A1/B1", "5"),
        ("A1/B2", "#DIV/0!"),
        ("NA()", "#N/A"),
        ("A6*2", "#N/A"),
        (r#""2024/1/5"-"2024年1月1日"+YEAR("1/5/2024")"#, "2028"),
    ];
    let expected = [
        "S!A4: =A1/B1 gives #DIV/0!, and likewise 1 more cell",
        "S!A2: =A1*100 gives 30, but its saved result is 134",
        "S!A3: =A1*2 has no saved result",
    ];
    assert_eq!(recalculate(&cells), (expected.map(String::from).into(), 8, 0));
}

#[test]
fn what_cannot_be_reproduced_keeps_its_result_and_its_dependents_are_still_checked() {
    let cells =
        [("TODAY()", "45000"), ("A1+1", "45001"), ("IFERROR(_xlfn.XLOOKUP(1,C1:C2,D1:D2),0)", "7"), ("A3*2", "15")];
    assert_eq!(recalculate(&cells), (vec!["S!A4: =A3*2 gives 14, but its saved result is 15".into()], 2, 2));
}

#[test]
fn a_misspelled_function_is_an_error_and_a_newer_one_is_not() {
    assert_eq!(recalculate(&[("SUMM(1)", "")]).0, ["S!A1: =SUMM(1) gives #NAME?"]);
    assert_eq!(recalculate(&[("_xlfn.PERCENTOF(1,2)", "0.5"), ("A1*2", "1")]), (Vec::new(), 0, 2));
}

#[test]
fn every_cell_of_an_array_formula_is_compared() {
    let rows = r#"<row r="1"><c r="A1"><f t="array" ref="A1:A2">{1;2}*10</f><v>10</v></c></row>
                  <row r="2"><c r="A2"><v>25</v></c><c r="B2"><v>3</v></c></row>"#;
    let stale = "S!A2: ={1;2}*10 gives 20, but its saved result is 25";
    assert_eq!(report(&workbook(&format!("<sheetData>{rows}</sheetData>"), &[])), (vec![stale.into()], 2, 0));
}

#[test]
fn the_zero_that_xlsxwriter_saves_is_no_result_even_where_none_can_be_calculated() {
    let cells = r#"<sheetData><row r="1"><c r="A1"><f>_xlfn.PERCENTOF(1,2)</f><v>0</v></c></row></sheetData>"#;
    assert_eq!(report(&workbook(cells, &[])), (Vec::new(), 0, 1));
    let book = workbook_with(r#"<calcPr fullCalcOnLoad="1"/>"#, cells, &[]);
    assert_eq!(report(&book).0, ["S!A1: =_xlfn.PERCENTOF(1,2) has a 0 saved in place of its result"]);
}

#[test]
fn a_result_that_only_excel_could_give_may_be_missing_and_so_may_those_that_depend_on_it() {
    let cells = [("IFERROR(_xlfn.STOCKHISTORY(B1),0)", ""), ("A1+1", ""), ("1+1", "2")];
    assert_eq!(recalculate(&cells), (Vec::new(), 1, 2));
    assert_eq!(recalculate(&[("TODAY()", "")]).0, ["S!A1: =TODAY() has no saved result"]);
}
