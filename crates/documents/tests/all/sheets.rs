use chital_documents::{Grid, Job, MAX_TEXT_BYTES};

use crate::*;

fn sheet(rows: &str, parts: &[(&str, &str)]) -> String {
    text_of(&workbook(&format!("<sheetData>{rows}</sheetData>"), parts)).unwrap()
}

/// The cells of the last row, without its number.
fn last_row(text: &str) -> Vec<&str> {
    text.lines().rfind(|line| line.starts_with('|')).unwrap().trim_matches(['|', ' ']).split(" | ").skip(1).collect()
}

#[test]
fn a_number_shows_its_units_and_keeps_its_digits() {
    let cases = [
        ("0.0%", "0.075", "7.5%"),
        ("0.0%", "0.07512", "7.5% [0.07512]"),
        ("[$€-407]#,##0", "1200", "€1,200"),
        ("&quot;¥&quot;#,##0.00_);(&quot;¥&quot;#,##0.00)", "-1200.5", "(¥1,200.50)"),
        ("#,##0;[Red]#,##0", "-5", "5 [-5]"),
        ("0", "1.23456789012346E+17", "123456789012346000"),
        ("00000", "420", "00420"),
        ("#,##0,&quot;千元&quot;", "1200000", "1,200千元 [1200000]"),
        ("0.0&quot; kg&quot;", "2.5", "2.5 kg"),
        ("General&quot;万元&quot;", "134.5", "134.5万元"),
        ("_ * #,##0.00_ ;_ * \\-#,##0.00_ ;_ * &quot;-&quot;??_ ;_ @_ ", "-1340000", "-1,340,000.00"),
        ("[DBNum2][$-804]General", "1234", "1234"),
        ("aaaa", "45352", "2024-03-01"),
        ("&quot;-&quot;0", "5", "-5 [5]"),
        (";;;", "7", "<hidden>7</hidden>"),
        ("yyyy&quot;年&quot;m&quot;月&quot;", "45352.5", "2024-03-01T12:00:00"),
        ("[h]:mm", "1.5", "36:00:00"),
    ];
    let formats =
        cases.iter().zip(164..).map(|((code, ..), id)| format!(r#"<numFmt numFmtId="{id}" formatCode="{code}"/>"#));
    let styles: String = (164..).take(cases.len()).map(|id| format!(r#"<xf numFmtId="{id}"/>"#)).collect();
    let styles = format!(
        "<styleSheet><numFmts>{}</numFmts><cellXfs>{styles}</cellXfs></styleSheet>",
        formats.collect::<String>()
    );
    let cells: String =
        cases.iter().zip(0..).map(|((_, value, _), style)| format!(r#"<c s="{style}"><v>{value}</v></c>"#)).collect();
    assert_eq!(
        last_row(&sheet(&format!("<row>{cells}</row>"), &[("styles", &styles)])),
        cases.map(|(.., shown)| shown)
    );
}

#[test]
fn chinese_excel_names_its_date_formats_by_number() {
    let styles =
        r#"<styleSheet><cellXfs><xf numFmtId="31"/><xf numFmtId="57"/><xf numFmtId="58"/></cellXfs></styleSheet>"#;
    let dates: String = (0..3).map(|style| format!(r#"<c s="{style}"><v>45352</v></c>"#)).collect();
    assert_eq!(last_row(&sheet(&format!("<row>{dates}</row>"), &[("styles", styles)])), ["2024-03-01"; 3]);
}

#[test]
fn formulas_show_beside_their_results() {
    let text = sheet(
        r#"<row><c><f t="shared" si="0">LOG10($D$1)*D1&amp;"A1"</f><v>2</v></c><c><f t="shared" si="0"/><v>3</v></c><c><f>D9</f></c></row>
           <row><c><f>LOG10($D$1)*D2&amp;"A1"</f><v>4</v></c></row><row r="5"><c r="B5"><f t="shared" si="0"/><v>5</v></c></row>"#,
        &[],
    );
    let first = r#"| 1 | 2 [=LOG10($D$1)*D1&"A1"] | 3 [=←] | [=D9, no saved result] |"#;
    assert_has(&text, &[first, "| 2 | 4 [=↑] |", r#"| 5 | | 5 [=LOG10($D$1)*E5&"A1"] |"#, "repeat the formula above"]);
}

#[test]
fn whole_columns_and_rows_move_when_a_formula_is_copied() {
    let cells = ["SUM(D:D,$3:4)", "SUM(D:D,$3:4)", "SUM(E:E,$3:4)"].map(|it| format!("<c><f>{it}</f><v>1</v></c>"));
    assert_eq!(last_row(&sheet(&format!("<row>{}</row>", cells.concat()), &[]))[1..], ["1 [=SUM(D:D,$3:4)]", "1 [=←]"]);
}

#[test]
fn text_that_formulas_would_miss_is_quoted() {
    let cells = ["华东 ", "1200", "2024-03-01", "Q3"].map(|it| format!(r#"<c t="inlineStr"><is><t>{it}</t></is></c>"#));
    let text = sheet(&format!("<row>{}</row>", cells.concat()), &[]);
    assert_eq!(last_row(&text), ["\"华东 \"", "\"1200\"", "\"2024-03-01\"", "Q3"]);
    assert_has(&text, &["text with stray spaces"]);
}

#[test]
fn hidden_struck_and_annotated_cells_are_marked() {
    let content = r#"<cols><col min="2" max="2" hidden="1"/></cols><sheetData>
        <row hidden="1"><c s="1"><v>90</v></c><c t="s"><v>0</v></c><c t="inlineStr"><is><t>Offer</t></is></c></row></sheetData>
        <hyperlinks><hyperlink ref="C1" r:id="hyperlink"/></hyperlinks>"#;
    let parts = [
        (
            "styles",
            r#"<styleSheet><fonts><font/><font><strike/></font></fonts><cellXfs><xf/><xf fontId="1"/></cellXfs></styleSheet>"#,
        ),
        (
            "sharedStrings",
            r#"<sst><si><r><t>m</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>2</t></r><rPh><t>x</t></rPh></si></sst>"#,
        ),
        (
            "comments",
            r#"<comments><authors><author>财务</author></authors><commentList><comment ref="A1" authorId="0"><text><t>不含税</t></text></comment></commentList></comments>"#,
        ),
        (
            "drawing",
            "<wsDr><twoCellAnchor><from><col>4</col><row>1</row></from><sp><txBody><p><r><t>草稿</t></r></p></txBody></sp></twoCellAnchor></wsDr>",
        ),
    ];
    assert_has(
        &text_of(&workbook(content, &parts)).unwrap(),
        &[
            "| | A | <hidden>B</hidden> | C |",
            "| <hidden>1</hidden> | <s>90</s>[^comment1] | m<sup>2</sup> | [Offer](https://example.com/?a&b) |",
            "[^comment1]: (财务, on A1) 不含税",
            "At E2: [Text box: 草稿]",
        ],
    );
}

#[test]
fn scattered_cells_are_listed() {
    let rows: String = (0..100).map(|at| format!("<row>{}<c><v>{at}</v></c></row>", "<c/>".repeat(at))).collect();
    assert!(sheet(&rows, &[]).ends_with("| CU99 | 98 |\n| CV100 | 99 |\n"));
}

#[test]
fn a_text_beyond_the_limit_says_so_at_both_ends() {
    let strings = format!("<sst><si><t>{}</t></si></sst>", "长".repeat(10_000));
    let text = sheet(&r#"<row><c t="s"><v>0</v></c></row>"#.repeat(2_000), &[("sharedStrings", &strings)]);
    assert!(text.len() <= MAX_TEXT_BYTES);
    assert!(text.starts_with("[The text is cut") && text.ends_with("with a script.]\n"));
}

#[test]
fn the_grid_has_each_cell_with_its_formula_and_says_when_it_is_cut() {
    let Grid { sheets } = serde_json::from_slice(&run(Job::Grid, "", &fixture("zh.xlsx"), &[]).unwrap()).unwrap();
    let total = sheets[0].cells.iter().find(|cell| (cell.row, cell.column) == (3, 1)).unwrap();
    assert_eq!((total.formula.as_deref(), &*sheets[0].merged[0]), (Some("=SUM(B2:B3)"), "C5:D5"));
    assert_eq!(sheets.iter().map(|it| (it.is_hidden, it.is_cut)).collect::<Vec<_>>(), [(false, false), (true, true)]);
}

#[test]
fn text_in_the_colour_of_its_cell_is_hidden_unless_a_table_or_a_rule_may_fill_the_cell() {
    let styles = r#"<styleSheet><fonts><font><color rgb="FFFFFFFF"/></font><font><color indexed="8"/></font></fonts>
        <fills><fill><patternFill/></fill><fill><patternFill patternType="solid"><fgColor rgb="FF000000"/></patternFill></fill></fills>
        <cellXfs><xf/><xf fillId="1"/><xf fontId="1" fillId="1"/></cellXfs></styleSheet>"#;
    let cells: String = [0, 1, 2, 0, 0].map(|style| format!(r#"<c s="{style}"><v>7</v></c>"#)).concat();
    let content = format!(r#"<sheetData><row>{cells}</row></sheetData><conditionalFormatting sqref="H1 D1:D9"/>"#);
    let text = text_of(&workbook(&content, &[("styles", styles), ("table", r#"<table ref="E1:F5"/>"#)])).unwrap();
    assert_eq!(last_row(&text), ["<hidden>7</hidden>", "7", "<hidden>7</hidden>", "7", "7"]);
}

#[test]
fn a_run_with_a_font_of_its_own_takes_nothing_from_the_cells() {
    let styles = r#"<styleSheet><fonts><font><strike/></font><font><name val="Symbol"/></font><font><color rgb="FFFFFFFF"/></font></fonts>
        <cellXfs><xf/><xf fontId="1"/><xf fontId="2"/></cellXfs></styleSheet>"#;
    let cell = |style| format!(r#"<c s="{style}" t="inlineStr"><is><r><t>m</t></r><r><rPr/><t>g now</t></r></is></c>"#);
    let text = sheet(&format!("<row>{}</row>", [0, 1, 2].map(cell).concat()), &[("styles", styles)]);
    assert_eq!(last_row(&text), ["<s>m</s>g now", "μg now", "<hidden>m</hidden>g now"]);
}
