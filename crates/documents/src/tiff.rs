//! A TIFF, in which scanners and faxes save many pages, is read and drawn as the PDF that libtiff makes of it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    Error,
    conversion::Conversion,
    programs::{Program, TIFF2PDF, TIFF2RGBA, last_message},
};

/// A long scan goes on from its last reading only if its PDF is the same, so the PDF's date is fixed.
const DATE: &str = "20000101000000";

/// Returns the path of the PDF.
pub fn to_pdf(conversion: &Conversion, file: &Path) -> Result<PathBuf, Error> {
    let (plain, pdf) = (conversion.temporary("tif")?, conversion.temporary("pdf")?);
    // By itself, tiff2pdf leaves JPEG pages blank and scrambles transparent grey ones, and still reports success.
    run(TIFF2RGBA, &["-n", "-c", "lzw"], [file, &plain])?;
    run(TIFF2PDF, &["-n", "-z", "-e", DATE, "-o"], [&pdf, &plain])?;
    fs::remove_file(plain)?;
    Ok(pdf)
}

fn run(program: Program, options: &[&str], files: [&Path; 2]) -> Result<(), Error> {
    let output = program.run(|command| command.args(options).args(files))?;
    // The programs go on after an error, and leave out the page or the rest of the file. A fax with noise is still read.
    let printed = String::from_utf8_lossy(&output.stderr);
    let is_harmless = |line: &str| ["Warning", "Fax", "Bad value"].iter().any(|word| line.contains(word));
    let cause = match printed.lines().find(|line| !is_harmless(line)) {
        Some(error) => error.rsplit(": ").next().unwrap_or(error).trim_end_matches('.').into(),
        None if output.status.success() => return Ok(()),
        None => last_message(&output),
    };
    Err(Error::damaged(format_args!("libtiff says: {cause}")))
}
