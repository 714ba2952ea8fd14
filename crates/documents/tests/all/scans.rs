use std::process::Command;

use chital_documents::{Error, Job};

use crate::*;

/// The first page as a PNG.
fn scan_of(pdf: &Pdf) -> Vec<u8> {
    run(Job::Picture { page: 1, is_trimmed: false }, "", &pdf.bytes(), &[]).unwrap()
}

/// The operators that draw a picture within a PDF's page, with the matrix `place`.
fn drawn(picture: &image::GrayImage, place: &str) -> String {
    let dots: String = picture.iter().map(|dot| format!("{dot:02x}")).collect();
    let (width, height) = picture.dimensions();
    format!("q {place} cm BI /W {width} /H {height} /CS /G /BPC 8 /F /AHx ID {dots}> EI Q\n")
}

fn tilted(degrees: f32, content: &str) -> String {
    let (sin, cos) = degrees.to_radians().sin_cos();
    format!("q {cos} {sin} {} {cos} 0 0 cm {content} Q ", -sin)
}

#[test]
fn a_scan_is_read_in_chinese_and_english_even_behind_a_stamp() {
    let png = run(Job::Picture { page: 2, is_trimmed: false }, "", &fixture("zh.pdf"), &[]).unwrap();
    let expected = ["[OCR, which may misread]", "降低物流成本", "Review in June", "[End of OCR]"];
    assert_has(&text_of(&png).unwrap(), &expected);

    let scan = image::load_from_memory(&png).unwrap().into_luma8();
    let top = image::imageops::crop_imm(&scan, 0, 0, scan.width(), 500).to_image();
    let picture = drawn(&top, "600 0 0 250 0 500");
    let page = Pdf { content: &(picture + &show(50, 20, "Scanned with a phone")), ..Pdf::default() }.text();
    assert_has(&page, &expected);
    assert!(page.starts_with("Scanned with a phone\n") && page.ends_with("[Image]"), "{page}");
}

#[test]
fn a_scanned_table_keeps_its_rows_and_loses_its_lines() {
    let rows = [["Town", "People"], ["Alby", "1200"], ["Bro", "950"]];
    let row = |(cells, y): (&[&str; 2], u32)| {
        show(54, y, cells[0]) + &show(154, y, cells[1]) + &format!("50 {} 100 16 re 150 {0} 100 16 re S ", y - 4)
    };
    let content: String = rows.iter().zip([700, 684, 668]).map(row).collect();
    for thickness in [1, 2] {
        let content = format!("{thickness} w {content}");
        let pdf = Pdf { content: &content, page: "/CropBox [0 500 400 800]", ..Pdf::default() };
        let text = text_of(&scan_of(&pdf)).unwrap();
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('['));
        assert!(lines.map(|line| line.split_whitespace().collect::<Vec<_>>()).eq(rows), "{text}");
        assert!(!text.contains("may be missing"), "{text}");
    }
    // These lines are too thick to be erased.
    let pdf = Pdf { content: &format!("3.5 w {content}"), page: "/CropBox [0 500 400 800]", ..Pdf::default() };
    assert_has(&text_of(&scan_of(&pdf)).unwrap(), &["words that touch them may be missing"]);
}

#[test]
fn short_cells_far_apart_are_read_whichever_way_up_and_what_is_not_text_is_marked() {
    let rows = [
        ["1", "Paper", "7", "5,311"],
        ["2", "Toner", "4", "53,080"],
        ["3", "Chairs", "2", "76,470"],
        ["4", "Desks", "9", "36,946"],
    ];
    let row = |(cells, y): (&[&str; 4], u32)| {
        cells.iter().zip((50..).step_by(100)).map(|(it, x)| show(x, y, it)).collect::<String>()
    };
    let mut content: String = rows.iter().cycle().zip((520..=720).rev().step_by(26)).map(row).collect();
    content +=
        &show(50, 770, "These are the goods that were bought in the third quarter of the year, with their prices.");
    content += &show(50, 756, "Each row gives the number of the order, the kind of goods, the amount and the total.");
    content += "50 470 m 110 490 l 70 440 l 120 460 l 40 495 l f";
    for turn in [0, 90] {
        let page = format!("/CropBox [0 400 500 800] /Rotate {turn}");
        let pdf = Pdf { content: &content, page: &page, ..Pdf::default() };
        let text = text_of(&scan_of(&pdf)).unwrap();
        let read = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()).filter(|it| it.len() == 4);
        assert!(read.filter(|cells| cells[0] != "[OCR,").eq(rows.repeat(2)), "{text}");
        assert_has(&text, &["[illegible]"]);
    }
}

#[test]
fn a_scan_that_takes_too_long_goes_on_with_each_reading() {
    let page = |word| {
        let pdf = Pdf { content: &show(10, 20, word), page: "/CropBox [0 0 100 50]", ..Pdf::default() };
        let png = scan_of(&pdf);
        let scan = image::load_from_memory(&png).unwrap().thumbnail(400, 200).into_luma8();
        drawn(&scan, "100 0 0 50 250 400")
    };
    let second = "<</Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Contents 6 0 R>>";
    let objects = [second, &stream(&page("Evening"))];
    let pdf = Pdf { content: &page("Morning"), more_pages: &[5], objects: &objects, ..Pdf::default() }.bytes();

    let work = tempfile::tempdir().unwrap();
    let read = || {
        let Output { bytes, is_final } = run_in(work.path(), Job::Text, "", &pdf, Duration::ZERO).unwrap();
        let text = String::from_utf8(bytes).unwrap();
        (["Morning", "Evening", "goes on when the file is read again"].map(|part| text.contains(part)), is_final)
    };
    assert_eq!(read(), ([true, false, true], false));
    assert_eq!(read(), ([true, true, false], true));
}

#[test]
fn a_table_that_was_scanned_askew_keeps_each_amount_in_its_row() {
    let goods = ["Paper", "Toner", "Chairs", "Desks", "Lamps", "Cables"];
    let rows: Vec<_> = goods.iter().zip(2..).map(|(name, n)| [name.to_string(), format!("{n},{}", 107 * n)]).collect();
    let row = |([name, amount], y): (&[String; 2], u32)| {
        show(54, y, name) + &show(354, y, amount) + &format!("50 {} 300 16 re 350 {0} 100 16 re S ", y - 4)
    };
    let table: String = rows.iter().zip((0..=130).rev().step_by(16)).map(row).collect();
    let table = table + &show(50, 160, "These are the goods that were bought in the third quarter, with their prices.");
    for (degrees, turn) in [(2.0, 0), (-1.7, 0), (3.0, 90)] {
        let page = format!("/CropBox [0 0 500 220] /Rotate {turn}");
        let text =
            text_of(&scan_of(&Pdf { content: &tilted(degrees, &table), page: &page, ..Pdf::default() })).unwrap();
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('[')).skip(1);
        assert!(lines.map(|line| line.split_whitespace().collect::<Vec<_>>()).eq(rows.clone()), "{degrees}: {text}");
    }
}

#[test]
fn a_stamp_on_a_crooked_or_sideways_scan_is_not_read_twice() {
    let line = |y| show(50, y, "The goods were delivered on time, and the buyer has paid for all of them in full.");
    let content = tilted(5.0, &[150, 135, 120, 105].map(line).concat());
    let scan = scan_of(&Pdf { content: &content, page: "/CropBox [0 0 600 300]", ..Pdf::default() });
    let scan = image::load_from_memory(&scan).unwrap().into_luma8();
    let content = drawn(&scan, "600 0 0 300 0 0") + &tilted(5.0, &show(500, 20, "Approved"));
    for turn in [0, 90] {
        let page = format!("/CropBox [0 0 600 300] /Rotate {turn}");
        let text = Pdf { content: &content, page: &page, ..Pdf::default() }.text();
        assert_eq!(["delivered on time", "Approved"].map(|it| text.matches(it).count()), [4, 1], "{text}");
    }
}

#[test]
fn each_page_of_a_tiff_is_read_and_drawn() {
    let folder = tempfile::tempdir().unwrap();
    let call = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        assert!(Command::new(words[0]).args(&words[1..]).current_dir(&folder).status().unwrap().success(), "{line}");
    };
    for word in ["Morning", "Evening"] {
        let png = scan_of(&Pdf { content: &show(10, 20, word), page: "/CropBox [0 0 300 50]", ..Pdf::default() });
        let scan = image::load_from_memory(&png).unwrap().into_rgb8();
        let header = format!("P6 {} {} 255\n", scan.width(), scan.height());
        std::fs::write(folder.path().join(format!("{word}.ppm")), [header.as_bytes(), &scan].concat()).unwrap();
        call(&format!("ppm2tiff {word}.ppm {word}.tif"));
    }
    call("tiffcp -c jpeg -r 16 Morning.tif Evening.tif both.tif");
    let tiff = std::fs::read(folder.path().join("both.tif")).unwrap();
    let text = text_of(&tiff).unwrap();
    assert!(["[Page 1]", "Morning", "[Page 2]", "Evening"].map(|it| text.find(it).expect(&text)).is_sorted(), "{text}");

    let pdf = run(Job::Pdf { cells: None }, "", &tiff, &[]).unwrap();
    let layout = run(Job::Layout { cells: None }, "", &tiff, &pdf).unwrap();
    assert_eq!(serde_json::from_slice::<chital_documents::Layout>(&layout).unwrap().count, 2);
    for length in [tiff.len() / 3, tiff.len() * 3 / 4] {
        assert!(matches!(text_of(&tiff[..length]), Err(Error::Damaged(_))), "{length}");
    }
}

#[test]
fn a_photo_is_read_in_any_format_and_refused_if_it_breaks_off() {
    let png = scan_of(&Pdf { content: &show(10, 20, "Morning"), page: "/CropBox [0 0 300 50]", ..Pdf::default() });
    for (name, format) in [("a.jpg", image::ImageFormat::Jpeg), ("a.bmp", image::ImageFormat::Bmp)] {
        let mut photo = Vec::new();
        image::load_from_memory(&png).unwrap().write_to(Cursor::new(&mut photo), format).unwrap();
        assert_has(&text_named(name, &photo).unwrap(), &["Morning"]);
        assert!(matches!(text_named(name, &photo[..photo.len() * 3 / 4]), Err(Error::Damaged(_))), "{name}");
    }
}

#[test]
fn the_strokes_of_a_large_heading_are_not_taken_for_lines() {
    let heading = "第一工业集团二三车间通知";
    let codes: String = heading.encode_utf16().map(|code| format!("{code:04X}")).collect();
    let content = format!("BT /S 34 Tf 50 40 Td <{codes}> Tj ET");
    let pdf = Pdf {
        content: &content,
        fonts: "/S 5 0 R",
        objects: &[SONG],
        page: "/CropBox [0 0 600 100]",
        ..Pdf::default()
    };
    assert_has(&text_of(&scan_of(&pdf)).unwrap(), &[heading]);
}
