use chital_documents::{FindingKind, Job, Layout, PageKind};

use crate::*;

fn render(bytes: &[u8], cells: Option<&str>) -> (Layout, Vec<u8>) {
    let cells = cells.map(String::from);
    let pdf = run(Job::Pdf { cells: cells.clone() }, "", bytes, &[]).unwrap();
    (serde_json::from_slice(&run(Job::Layout { cells }, "", bytes, &pdf).unwrap()).unwrap(), pdf)
}

fn faults(layout: &Layout) -> Vec<(Option<usize>, FindingKind)> {
    layout.findings.iter().map(|finding| (finding.page, finding.kind)).collect()
}

#[test]
fn each_faulty_slide_is_found_and_the_sound_one_is_not() {
    use FindingKind::*;
    let (layout, pdf) = render(&fixture("faults.pptx"), None);
    assert_eq!(
        faults(&layout),
        [Clipped, Overflow, Overlap, EmptyPlaceholder, Clipped]
            .iter()
            .zip(2..)
            .map(|(kind, page)| (Some(page), *kind))
            .collect::<Vec<_>>()
    );
    assert_eq!(layout.findings[2].to_string(), "Slide 4: “Costs by quarter” overlaps “Revenue by region”");
    assert!(layout.pages[0].lines.iter().any(|line| line.text.contains("华东收入增长") && line.top > 100.0));

    let sheet = run(Job::ContactSheet { first: 1, last: 6, is_trimmed: false }, "", &pdf, &[]).unwrap();
    let size = imagesize::blob_size(&sheet).unwrap();
    assert!((1400..=1568).contains(&size.width) && size.height < size.width, "{size:?}");
}

#[test]
fn sound_documents_have_no_findings_and_a_hidden_slide_keeps_its_page() {
    for (name, kind, count) in
        [("zh.pptx", PageKind::Slide, 3), ("zh.docx", PageKind::Page, 2), ("zh.pdf", PageKind::Page, 2)]
    {
        let (layout, _) = render(&fixture(name), None);
        assert_eq!((layout.kind, layout.count, faults(&layout)), (kind, count, Vec::new()), "{name}");
        let shows_comment = layout.pages[0].lines.iter().any(|line| line.text.contains("请核对数字"));
        assert_eq!(shows_comment, name == "zh.docx");
    }
}

#[test]
fn a_table_that_is_wider_than_its_page_and_a_character_without_a_font_are_found() {
    let cell = |text| {
        format!(
            r#"<w:tc><w:tcPr><w:tcW w:w="7000" w:type="dxa"/></w:tcPr><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:tc>"#
        )
    };
    let document = format!(
        r#"<w:document xmlns:w="{SCHEMAS}/wordprocessingml/2006/main"><w:body><w:tbl><w:tblPr><w:tblLayout w:type="fixed"/></w:tblPr>
           <w:tblGrid>{}</w:tblGrid><w:tr>{}</w:tr></w:tbl><w:p/></w:body></w:document>"#,
        r#"<w:gridCol w:w="7000"/>"#.repeat(3),
        ["Region \u{12000}", "Revenue", "Growth over the year"].map(cell).concat()
    );
    let (layout, _) = render(&package("word", "document", &document, &[]), None);
    assert_has(&layout.findings[0].to_string(), &["“Growth over the year” is cut off in its table"]);
    // A machine with a font for cuneiform can draw that sign.
    let has_font = !std::process::Command::new("fc-list").arg(":charset=12000").output().unwrap().stdout.is_empty();
    assert_eq!(faults(&layout).contains(&(Some(1), FindingKind::MissingGlyphs)), !has_font);
}

#[test]
fn a_pdf_with_text_off_its_page_or_with_boxes_for_letters_is_found() {
    let font = "/T <</Type /Font /Subtype /TrueType /BaseFont /Arial>>";
    let content =
        show(500, 700, "This line goes on far beyond the right edge") + r"BT /T 10 Tf 50 600 Td (Total \000\000) Tj ET";
    let (layout, _) = render(&Pdf { content: &content, fonts: font, ..Pdf::default() }.bytes(), None);
    assert_eq!(faults(&layout), [(Some(1), FindingKind::MissingGlyphs), (Some(1), FindingKind::Clipped)]);
}

#[test]
fn a_sheet_is_one_page_and_a_narrow_column_is_named() {
    let rows: String = (1..=300)
        .map(|row| {
            format!(r#"<row r="{row}"><c r="A{row}"><v>{row}</v></c><c r="B{row}" s="1"><v>123456789</v></c></row>"#)
        })
        .collect();
    let styles = format!(
        r#"<styleSheet xmlns="{SCHEMAS}/spreadsheetml/2006/main"><cellXfs><xf/><xf numFmtId="4" applyNumberFormat="1"/></cellXfs></styleSheet>"#
    );
    let content =
        format!(r#"<cols><col min="2" max="2" width="5" customWidth="1"/></cols><sheetData>{rows}</sheetData>"#);
    let book = workbook(&content, &[("styles", &styles)]);
    let (layout, _) = render(&book, None);
    assert_eq!((layout.count, &*layout.pages[0].title), (1, "S!A1:C70 of A1:B300"));
    assert_has(&layout.findings[0].to_string(), &["“B” is a column too narrow"]);

    let (layout, pdf) = render(&book, Some("S!A290:A300"));
    let text = text_of(&pdf).unwrap();
    assert!(layout.findings.is_empty() && text.contains("295") && !text.contains("289"), "{text}");
    let unknown = run(Job::Pdf { cells: Some("T".into()) }, "", &book, &[]).unwrap_err();
    assert_eq!(unknown.to_string(), "There is no sheet T. The sheets are: S.");
}

#[test]
fn a_sheet_that_is_asked_for_is_the_only_page_even_if_it_is_hidden() {
    for (cells, shown, other) in [(None, "华东", "起点"), (Some("底稿"), "起点", "华东")] {
        let (layout, pdf) = render(&fixture("zh.xlsx"), cells);
        let text = text_of(&pdf).unwrap();
        assert!(layout.count == 1 && text.contains(shown) && !text.contains(other), "{text}");
    }
}
