//! The system's programs that conversions start.

use std::{
    io,
    process::{Child, Command, Output, Stdio},
    sync::atomic::{AtomicUsize, Ordering},
};

use chital_protocol::text::one_line;

use crate::Error;

#[derive(Clone, Copy)]
pub struct Program {
    pub command: &'static str,
    name: &'static str,
    /// What to install, in Debian's names.
    packages: &'static str,
}

pub const PDFTOTEXT: Program =
    Program { command: "pdftotext", name: "Poppler", packages: "poppler-utils and poppler-data" };
pub const PDFTOPPM: Program = Program { command: "pdftoppm", ..PDFTOTEXT };
pub const TESSERACT: Program =
    Program { command: "tesseract", name: "Tesseract", packages: "tesseract-ocr and tesseract-ocr-chi-sim" };
pub const LIBREOFFICE: Program = Program {
    command: "soffice",
    name: "LibreOffice",
    packages: "libreoffice-writer, libreoffice-calc and libreoffice-impress",
};
pub const FC_LIST: Program = Program { command: "fc-list", name: "Fontconfig", packages: "fontconfig" };
pub const BSDTAR: Program = Program { command: "bsdtar", name: "libarchive", packages: "libarchive-tools" };
pub const TIFF2PDF: Program = Program { command: "tiff2pdf", name: "libtiff", packages: "libtiff-tools" };
pub const TIFF2RGBA: Program = Program { command: "tiff2rgba", ..TIFF2PDF };

/// No more than this many programs run at once, however many cores there are.
const MAX_PARALLEL: usize = 4;

impl Program {
    pub fn start(self, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Result<Child, Error> {
        let mut command = Command::new(self.command);
        prepare(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()));
        command.spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => self.not_installed(),
            _ => error.into(),
        })
    }

    /// Runs it to its end, whatever its exit code.
    pub fn run(self, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Result<Output, Error> {
        Ok(self.start(prepare)?.wait_with_output()?)
    }

    pub fn not_installed(self) -> Error {
        Error::NotInstalled { program: self.name, packages: self.packages }
    }
}

/// The last line of a program's standard error, or else its exit status.
pub fn last_message(output: &Output) -> String {
    let printed = String::from_utf8_lossy(&output.stderr);
    printed.trim_end().lines().next_back().map_or_else(|| output.status.to_string(), |line| one_line(line, 200))
}

pub fn parallelism() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(MAX_PARALLEL)
}

/// Applies `work` to each item on a few threads, and returns the results in the items' order.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take = || {
        let index = next.fetch_add(1, Ordering::Relaxed);
        Some((index, work(items.get(index)?)))
    };
    let mut results: Vec<(usize, R)> = std::thread::scope(|scope| {
        let spawn = |_| scope.spawn(|| std::iter::from_fn(take).collect::<Vec<_>>());
        let threads: Vec<_> = (0..parallelism().min(items.len())).map(spawn).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results.flat_map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
