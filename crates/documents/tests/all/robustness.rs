use std::io::Read;

use chital_documents::MAX_INPUT_BYTES;

use crate::*;

#[test]
fn limits_are_refusals() {
    let nested = |depth| "<tbl><tr><tc>".repeat(depth) + "<p><r><t>a</t></r></p>" + &"</tc></tr></tbl>".repeat(depth);
    assert!(word(&nested(40), &[]).is_ok());
    assert!(matches!(word(&nested(10_000), &[]), Err(Error::Limit(_))));

    let large = tempfile::NamedTempFile::new().unwrap();
    large.as_file().set_len(MAX_INPUT_BYTES + 1).unwrap();
    let path = large.path();
    let files = Files { document: path, name: "", rendering: path, progress: path, work: path };
    assert!(matches!(Job::Text.run(files, WORKING_TIME), Err(Error::Limit(_))));

    // The last entry of the directory is the main part's, and has its unpacked size at offset 24.
    let mut bomb = package("word", "document", "<document></document>", &[]);
    let entry = bomb.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    bomb[entry + 27] = 0x7F;
    assert!(matches!(text_of(&bomb), Err(Error::Limit(_))));
    assert!(matches!(text_named("a.zip", &bomb), Err(Error::Limit(_))));
}

/// The changes are made inside the archive, because its checksums would stop them before any reader.
#[test]
fn no_mutation_panics() {
    let mut random = fastrand::Rng::with_seed(6);
    for name in ["zh.docx", "zh.pptx", "zh.xlsx"] {
        let mut archive = zip::ZipArchive::new(Cursor::new(fixture(name))).unwrap();
        let mut members = Vec::new();
        for index in 0..archive.len() {
            let (mut member, mut text) = (archive.by_index(index).unwrap(), String::new());
            let path = String::from_utf8_lossy(member.name_raw()).into_owned();
            if !["word/styles", "theme", "slideLayouts", "Master", "docProps"].iter().any(|bulk| path.contains(bulk))
                && member.read_to_string(&mut text).is_ok()
            {
                members.push((path, text));
            }
        }
        for _ in 0..150 {
            let mut members = members.clone();
            let (_, text) = random.choice(&mut members).unwrap();
            let mut pieces: Vec<_> = text.split('"').collect();
            for _ in 0..random.usize(1..8) {
                let values = ["", "0", "9", "-1", "4294967295", "18446744073709551615", "../..", "中", "<"];
                let at = (random.usize(..pieces.len()) | 1).min(pieces.len() - 1);
                pieces[at] = random.choice(values).unwrap();
            }
            *text = pieces.join("\"");
            // This is how a caught panic reads.
            let failure = text_of(&zipped(&members)).err().map(|error| error.to_string()).unwrap_or_default();
            assert!(!failure.contains("contradict"), "{name}");
        }
    }
}

#[test]
fn no_change_to_a_pdfs_numbers_panics() {
    let mut random = fastrand::Rng::with_seed(7);
    let content =
        show(50, 700, "Some words") + "q 9 0 0 9 5 5 cm 50 703 m 82 703 l 1 2 3 4 5 6 c S 1 g 4 4 90 90 re f Q";
    let page = "/Rotate 90 /CropBox [ 0 0 500 750 ] /Annots [ <</Subtype /StrikeOut /QuadPoints [ 48 710 82 710 48 696 82 696 ] >> ]";
    for _ in 0..60 {
        let mut change = |text: &str| {
            let values = ["0", "-1", "99999999999999999999999999999999999999999", "0.0000001"];
            let is_number = |word: &str| word.parse::<u32>().is_ok();
            let word =
                |word| if is_number(word) && random.u8(..5) == 0 { random.choice(values).unwrap() } else { word };
            text.split(' ').map(word).collect::<Vec<_>>().join(" ")
        };
        // The second line is left alone, so that no page needs OCR.
        let pdf = Pdf { content: &(show(50, 600, "Kept") + &change(&content)), page: &change(page), ..Pdf::default() };
        let failure = text_of(&pdf.bytes()).err().map(|error| error.to_string()).unwrap_or_default();
        assert!(!failure.contains("contradict"), "{} {}", pdf.content, pdf.page);
    }
}
