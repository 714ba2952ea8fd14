//! Files from real writers (`fixtures/make.py` makes them), and files written here for what those cannot produce.
#![allow(clippy::unwrap_used)]

mod containers;
mod docx;
mod files;
mod layout;
mod pdf;
mod recalculation;
mod robustness;
mod scans;
mod sheets;
mod slides;

use std::{
    io::{Cursor, Write},
    path::Path,
    time::Duration,
};

use chital_documents::{Error, Files, Job, Output, WORKING_TIME};

const SCHEMAS: &str = "http://schemas.openxmlformats.org";
/// A Chinese font that a PDF names and does not embed. Its codes are those of UTF-16.
const SONG: &str = "<</Type /Font /Subtype /Type0 /BaseFont /STSong-Light /Encoding /UniGB-UCS2-H /DescendantFonts [<</Type /Font \
                    /Subtype /CIDFontType0 /BaseFont /STSong-Light /CIDSystemInfo <</Registry (Adobe) /Ordering (GB1) /Supplement 2>> \
                    /FontDescriptor <</Type /FontDescriptor /FontName /STSong-Light /Flags 6>>>>]>>";

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)).unwrap()
}

fn run(job: Job, name: &str, bytes: &[u8], rendering: &[u8]) -> Result<Vec<u8>, Error> {
    let work = tempfile::tempdir().unwrap();
    std::fs::write(work.path().join("rendering"), rendering).unwrap();
    run_in(work.path(), job, name, bytes, WORKING_TIME).map(|output| output.bytes)
}

fn run_in(work: &Path, job: Job, name: &str, bytes: &[u8], time: Duration) -> Result<Output, Error> {
    let [document, rendering, progress] = &["document", "rendering", "progress"].map(|file| work.join(file));
    std::fs::write(document, bytes).unwrap();
    job.run(Files { document, name, rendering, progress, work }, time)
}

fn text_named(name: &str, bytes: &[u8]) -> Result<String, Error> {
    run(Job::Text, name, bytes, &[]).map(|text| String::from_utf8(text).unwrap())
}

fn text_of(bytes: &[u8]) -> Result<String, Error> {
    text_named("", bytes)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

fn zipped(members: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, content) in members {
        archive.start_file(name.as_ref(), options).unwrap();
        archive.write_all(content.as_ref()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A package whose main part is `folder/name.xml`. Each other part has its kind as its name and as its id, and every
/// part is related to all others.
fn package(folder: &str, name: &str, main: &str, parts: &[(&str, &str)]) -> Vec<u8> {
    let relation = |id: &str, target: &str| {
        let kind = id.trim_end_matches('2');
        format!(
            r#"<Relationship Id="{id}" Type="{SCHEMAS}/officeDocument/2006/relationships/{kind}" Target="{target}"/>"#
        )
    };
    let list = |relations: String| {
        format!(r#"<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{relations}</Relationships>"#)
    };
    let related: String = parts.iter().map(|(kind, _)| relation(kind, &format!("{kind}.xml"))).collect();
    let related = list(related + &relation("hyperlink", "https://example.com/?a&amp;b"));
    let kind = if folder == "xl" { "spreadsheetml.sheet" } else { "wordprocessingml.document" };
    let types = format!(
        r#"<Types xmlns="{SCHEMAS}/package/2006/content-types"><Override PartName="/{folder}/{name}.xml"
           ContentType="application/vnd.openxmlformats-officedocument.{kind}.main+xml"/></Types>"#
    );
    let mut members = vec![
        ("[Content_Types].xml".into(), types),
        ("_rels/.rels".into(), list(relation("officeDocument", &format!("{folder}/{name}.xml")))),
    ];
    for (name, xml) in [(name, main)].iter().chain(parts) {
        members.push((format!("{folder}/_rels/{name}.xml.rels"), related.clone()));
        members.push((format!("{folder}/{name}.xml"), xml.to_string()));
    }
    zipped(&members)
}

fn word(body: &str, parts: &[(&str, &str)]) -> Result<String, Error> {
    text_of(&package("word", "document", &format!("<document><body>{body}</body></document>"), parts))
}

/// A workbook with the one sheet `S`. `content` is what the sheet's root element holds.
fn workbook(content: &str, parts: &[(&str, &str)]) -> Vec<u8> {
    workbook_with("", content, parts)
}

fn workbook_with(settings: &str, content: &str, parts: &[(&str, &str)]) -> Vec<u8> {
    let spaces =
        format!(r#"xmlns="{SCHEMAS}/spreadsheetml/2006/main" xmlns:r="{SCHEMAS}/officeDocument/2006/relationships""#);
    let book = format!(
        r#"<workbook {spaces}><sheets><sheet name="S" sheetId="1" r:id="worksheet"/></sheets>{settings}</workbook>"#
    );
    let sheet = format!("<worksheet {spaces}>{content}</worksheet>");
    package("xl", "workbook", &book, &[&[("worksheet", &*sheet)], parts].concat())
}

/// A PDF with one page of 600 by 800 points. Its font `/F` is Helvetica, and `objects` are numbered from 5.
#[derive(Default)]
struct Pdf<'a> {
    content: &'a str,
    fonts: &'a str,
    /// More entries of the page.
    page: &'a str,
    objects: &'a [&'a str],
    /// The numbers of those objects that are further pages.
    more_pages: &'a [u32],
}

impl Pdf<'_> {
    fn bytes(&self) -> Vec<u8> {
        let Self { content, fonts, page, objects, more_pages } = self;
        let fonts = format!("/Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>> {fonts}>>");
        let page = format!(
            "<</Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Contents 4 0 R /Resources <<{fonts}>> {page}>>"
        );
        let more: String = more_pages.iter().map(|number| format!(" {number} 0 R")).collect();
        let pages = format!("<</Type /Pages /Kids [3 0 R{more}] /Count {}>>", more_pages.len() + 1);
        let first = ["<</Type /Catalog /Pages 2 0 R>>", &pages, &page, &stream(content)];
        let (mut file, mut table) = (String::from("%PDF-1.7\n"), String::from("0000000000 65535 f \n"));
        for (object, number) in first.iter().chain(*objects).zip(1..) {
            table += &format!("{:010} 00000 n \n", file.len());
            file += &format!("{number} 0 obj\n{object}\nendobj\n");
        }
        let size = objects.len() + 5;
        format!(
            "{file}xref\n0 {size}\n{table}trailer\n<</Size {size} /Root 1 0 R>>\nstartxref\n{}\n%%EOF\n",
            file.len()
        )
        .into()
    }

    fn text(&self) -> String {
        text_of(&self.bytes()).unwrap().strip_prefix("[Page 1]\n").unwrap().trim_end().into()
    }
}

fn stream(content: &str) -> String {
    format!("<</Length {}>>\nstream\n{content}\nendstream", content.len())
}

/// The operators that draw `text` in 10 points, `y` points above the bottom of the page.
fn show(x: u32, y: u32, text: &str) -> String {
    format!("BT /F 10 Tf {x} {y} Td ({text}) Tj ET\n")
}
