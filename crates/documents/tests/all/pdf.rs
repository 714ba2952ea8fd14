use chital_documents::{Error, Job};

use crate::*;

fn text(content: &str) -> String {
    Pdf { content, ..Pdf::default() }.text()
}

fn column(x: u32, top: u32, name: &str) -> String {
    (0..8).map(|line| show(x, top - 12 * line, &format!("{name} line {line} fills the width of its column"))).collect()
}

#[test]
fn prose_is_read_by_columns_and_a_table_by_rows() {
    let rows = [["Town", "People", "Change"], ["Alby", "1,200", "-3%"], ["Bro", "950", "8%"], ["Cley", "40", "0%"]];
    let cells =
        |(row, y): (&[&str; 3], u32)| [50, 250, 450].iter().zip(row).map(|(x, it)| show(*x, y, it)).collect::<String>();
    let table: String = rows.iter().zip([560, 548, 536, 524]).map(cells).collect();
    let title = show(150, 750, "A title that runs right across the gutter between the columns");
    let page = text(&[column(310, 700, "Right"), column(50, 700, "Left"), title, table].concat());
    let order = ["A title", "Left line 0", "Left line 7", "Right line 0", "Right line 7", "Town"]
        .map(|it| page.find(it).unwrap());
    assert!(order.is_sorted(), "{page}");
    let last: Vec<Vec<&str>> = page.lines().rev().take(4).map(|line| line.split_whitespace().collect()).collect();
    assert!(last.into_iter().rev().eq(rows), "{page}");
}

#[test]
fn a_table_with_two_columns_of_long_text_keeps_its_rows() {
    let row = |n: u32| {
        let y = 700 - 12 * n;
        [
            show(30, y, &format!("Supplier number {n} Trading Company")),
            show(250, y, "Warehouse at the northern harbour"),
            show(520, y, &format!("{n}00")),
        ]
        .concat()
    };
    let page = text(&(1..9).map(row).collect::<String>());
    assert!(
        page.lines()
            .zip(1..)
            .all(|(line, n)| line.contains(&format!("number {n}")) && line.ends_with(&format!("{n}00"))),
        "{page}"
    );
}

#[test]
fn padded_rows_of_two_long_cells_stay_rows() {
    let row = |n: u32| {
        show(30, 700 - 18 * n, &format!("Requirement {n} for the supplier"))
            + &show(300, 700 - 18 * n, &format!("Answer {n} of the supplier here"))
    };
    let page = text(&(1..6).map(row).collect::<String>());
    assert!(
        page.lines().filter(|line| !line.is_empty()).zip(1..).all(|(line, n)| line.contains(&format!("Answer {n}"))),
        "{page}"
    );
}

#[test]
fn a_figure_under_a_white_box_is_marked() {
    let page = text(&(show(50, 700, "Price") + &show(90, 700, "250") + "1 g 88 697 30 12 re f"));
    assert!(page.contains("<hidden>250</hidden>") && page.contains("covered by a white box"), "{page}");
}

#[test]
fn a_sideways_page_is_turned() {
    let line = |x, words| format!("BT /F 10 Tf 0 1 -1 0 {x} 100 Tm ({words}) Tj ET\n");
    assert_eq!(
        text(&(line(112, "and then the second") + &line(100, "first this line"))),
        "first this line\nand then the second"
    );
}

#[test]
fn raised_struck_and_hidden_text_is_marked() {
    for (content, expected) in [
        (
            "BT /F 10 Tf 50 700 Td (5 x 10) Tj /F 7 Tf 4 Ts (6) Tj /F 10 Tf 0 Ts ( cells) Tj ET".into(),
            "5 x 10<sup>6</sup> cells",
        ),
        ("BT /F 10 Tf 50 700 Td (H) Tj /F 7 Tf -2 Ts (2) Tj /F 10 Tf 0 Ts (O) Tj ET".into(), "H<sub>2</sub>O"),
        (show(50, 700, "was 90 now 70") + "50 703 m 82 703 l S", "<s>was 90</s> now 70"),
        (show(50, 700, "underlined") + "50 698 m 97 698 l S", "underlined"),
        (show(50, 700, "on a grid line") + "10 703 m 500 703 l S", "on a grid line"),
        (show(50, 700, "Seen") + "1 g " + &show(78, 700, "not seen"), "Seen <hidden>not seen</hidden>"),
        (format!("0 g 40 690 200 30 re f 1 g {}", show(50, 700, "White on black")), "White on black"),
    ] {
        assert_eq!(text(&content), expected);
    }
}

#[test]
fn a_sign_without_a_unicode_value_does_not_vanish() {
    let font = "<</Type /Font /Subtype /Type3 /FontBBox [0 0 700 600] /FontMatrix [.001 0 0 .001 0 0] /FirstChar 2 /LastChar 2 \
                /Widths [700] /Encoding <</Differences [2 /g2]>> /CharProcs <</g2 6 0 R>>>>";
    let (content, glyph) =
        (show(57, 700, "12") + r"BT /M 10 Tf 50 700 Td (\002) Tj ET", stream("700 0 d0 50 250 600 60 re f"));
    let page = Pdf { content: &content, fonts: "/M 5 0 R", objects: &[font, &glyph], ..Pdf::default() }.text();
    assert!(page.starts_with("\u{FFFD}12\n") && page.contains("may be a minus sign"), "{page}");
}

#[test]
fn arabic_is_in_reading_order_with_its_ligatures() {
    let font = "<</Type /Font /Subtype /Type1 /BaseFont /Helvetica /ToUnicode 6 0 R>>";
    let map = stream(
        "1 begincodespacerange <00> <FF> endcodespacerange 3 beginbfchar <61> <0645> <62> <06440627> <63> <0633> endbfchar",
    );
    let content = "BT /A 10 Tf 50 700 Td (2024 abc) Tj ET";
    assert_eq!(Pdf { content, fonts: "/A 5 0 R", objects: &[font, &map], ..Pdf::default() }.text(), "سلام 2024");
}

#[test]
fn comments_links_and_fields_are_shown() {
    let objects = [
        "<</Subtype /StrikeOut /T (Buyer) /Rect [0 0 1 1] /QuadPoints [48 710 82 710 48 696 82 696]>>",
        "<</Subtype /Text /Rect [300 700 320 720] /Contents <FEFF8BF768385BF9>>>",
        "<</Subtype /Link /Rect [84 696 140 710] /A <</S /URI /URI (https://example.com/terms)>>>>",
        "<</Subtype /Widget /FT /Btn /T (agreed) /V /Yes /Rect [50 600 60 610]>>",
        r"<</Subtype /Widget /FT /Tx /T (sum) /V (\212\240500) /Rect [50 500 60 510]>>",
    ];
    let content = show(50, 700, "No fee,") + &show(88, 700, "see terms");
    assert_eq!(
        Pdf { content: &content, page: "/Annots [5 0 R 6 0 R 7 0 R 8 0 R 9 0 R]", objects: &objects, ..Pdf::default() }
            .text(),
        "<s>No fee,</s>[^comment1] see terms <https://example.com/terms>\n\n\
         [^comment1]: (Buyer, strike-out, on “No fee,”)\n[^comment2]: 请核对\n[Field: agreed = ☑ Yes]\n[Field: sum = −€500]"
    );
}

#[test]
fn a_chinese_font_that_is_only_named_is_read_and_drawn() {
    let content = "BT /S 16 Tf 50 700 Td <5B635EA69500552E62A5544A> Tj ET";
    let pdf = Pdf { content, fonts: "/S 5 0 R", objects: &[SONG], ..Pdf::default() };
    assert_eq!(pdf.text(), "季度销售报告");
    let png = run(Job::Picture { page: 1, is_trimmed: false }, "", &pdf.bytes(), &[]).unwrap();
    assert_has(&text_of(&png).unwrap(), &["季度销售报告"]);
}

#[test]
fn a_failure_names_its_cause() {
    assert!(matches!(text_of(&fixture("locked.pdf")), Err(Error::Password)));
    assert!(matches!(text_of(b"%PDF-1.4\nnothing"), Err(Error::Damaged(_))));
    let beyond = run(Job::Picture { page: 9, is_trimmed: false }, "", &fixture("zh.pdf"), &[]);
    assert_eq!(beyond.unwrap_err().to_string(), "There is no such page: it has 2 pages.");
}
