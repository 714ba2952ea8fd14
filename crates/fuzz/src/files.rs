//! Fuzz targets for documents, web pages, other files, and paths.

use std::io::{Cursor, Write};

use chital_documents::{Files, Job, Output};
use chital_media::{Generated, Kind};
use chital_web_access::{Content, ParsedBody};
use chital_workspace::{Options, Tree, Workspace};
use tempfile::{NamedTempFile, TempDir};

use crate::lossy;

pub fn docx(input: &[u8]) {
    office(&["officeDocument", "styles", "numbering", "footnotes", "chart"], input);
}

pub fn pptx(input: &[u8]) {
    office(&["slide", "notesSlide", "chart"], input);
}

/// Each line of the input is the XML of one part. A mutated zip archive would only ever fail its checksums.
fn office(kinds: &[&str], input: &[u8]) {
    let relation = |kind| format!(r#"<Relationship Id="{kind}" Type="x/{kind}" Target="{kind}.xml"/>"#);
    let all = ["officeDocument"].iter().chain(kinds).map(relation);
    let relations = format!("<Relationships>{}</Relationships>", all.collect::<String>());
    let presentation = br#"<presentation><sldIdLst><sldId r:id="slide"/></sldIdLst></presentation>"#;

    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, content: &[u8]| {
        let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        archive.start_file(name, options).unwrap();
        archive.write_all(content).unwrap();
    };
    for list in ["_rels/.rels", "_rels/officeDocument.xml.rels", "_rels/slide.xml.rels"] {
        add(list, relations.as_bytes());
    }
    if !kinds.contains(&"officeDocument") {
        add("officeDocument.xml", presentation);
    }
    for (kind, xml) in kinds.iter().zip(input.split(|byte| *byte == b'\n')) {
        add(&format!("{kind}.xml"), xml);
    }
    read_document(archive.finish().unwrap().get_ref(), "");
}

pub fn mail(input: &[u8]) {
    read_document(input, "a.eml");
}

fn read_document(bytes: &[u8], name: &str) {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let (document, work) = (file.path(), tempfile::tempdir().unwrap());
    let progress = &work.path().join("progress");
    let files = Files { document, name, rendering: document, progress, work: work.path() };
    match Job::Text.run(files, chital_documents::WORKING_TIME) {
        Ok(Output { bytes, .. }) => assert!(bytes.ends_with(b"\n") && bytes.len() <= chital_documents::MAX_TEXT_BYTES),
        // A caught panic is reported with this message.
        Err(error) => assert!(!error.to_string().contains("its records contradict")),
    }
}

pub fn html(input: &[u8]) {
    let url = "https://example.com/a/b".parse().unwrap();
    if let Ok(
        ParsedBody::Content { title, content: Content::Text(text) } | ParsedBody::Unrendered { title, markdown: text },
    ) = chital_web_access::interpret(input.to_vec(), "text/html", &url)
    {
        assert!(title.is_none_or(|title| !title.contains('\n') && title.chars().count() <= 300));
        let page = chital_web_access::first_page(&text, 100);
        assert!(text.starts_with(page) && page.len() <= 100 && page.is_empty() == text.is_empty());
    }
}

/// Checks that fixing a header changes no sample, and that fixing it again changes nothing.
pub fn wav(input: &[u8]) {
    match Generated::new(Kind::Speech, input.to_vec()) {
        Ok(sound) => {
            assert_eq!(sound.bytes.len(), input.len());
            assert!(sound.bytes.iter().zip(input).filter(|(new, old)| new != old).count() <= 8);
            assert_eq!(Generated::new(Kind::Speech, sound.bytes.clone()), Ok(sound));
        }
        Err(bytes) => assert_eq!(bytes, input),
    }
}

pub fn memory_import(input: &[u8]) {
    if let Ok(contents) = chital_memory::import::Contents::read_from(input) {
        assert!(contents.faults.len() <= input.len());
    }
}

/// Checks that a path either fails or resolves into a mount, and that resolving the result again changes nothing.
pub fn paths(input: &[u8]) {
    thread_local! {
        static FOLDER: (Workspace, TempDir) = {
            let root = TempDir::new().unwrap();
            let workspace = Workspace::open(root.path(), &Tree::default(), Options::default()).unwrap();
            let inside = root.path().join("user-data/workspace");
            std::fs::create_dir(inside.join("folder")).unwrap();
            std::fs::write(inside.join("file"), "").unwrap();
            let links = [("up", ".."), ("loop", "loop"), ("out", "/outside"), ("scratch", "/tmp"), ("near", "folder/../file")];
            for (name, target) in links {
                std::os::unix::fs::symlink(target, inside.join(name)).unwrap();
            }
            (workspace, root)
        };
    }
    FOLDER.with(|(workspace, _)| {
        let Ok(real) = workspace.real_path(&lossy(input)) else { return };
        assert!(workspace.mounts().iter().any(|mount| chital_policy::is_within(&real, &mount.at)), "{real}");
        assert!(real.split('/').skip(1).all(|name| !["", ".", ".."].contains(&name)), "{real}");
        if let Ok(again) = workspace.real_path(&real) {
            assert_eq!(again, real);
        }
    });
}
