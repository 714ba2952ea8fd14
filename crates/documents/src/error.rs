//! Why a document could not be converted. Each message says what to do about it.

use chital_protocol::text::{one_line, size};
use serde::{Deserialize, Serialize};

use crate::MAX_UNPACKED_BYTES;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("The file cannot be read: {0}")]
    Io(#[from] std::io::Error),
    #[error("The file is encrypted. Ask for a copy that opens without a password.")]
    Password,
    #[error("The file is {0}. Ask for a copy saved as DOCX, PPTX, XLSX or PDF.")]
    Unsupported(&'static str),
    #[error("The file is damaged or incomplete ({0}). Ask for another copy.")]
    Damaged(String),
    #[error("The file is beyond a limit: {0}. Split it, or read the part that you need with a script.")]
    Limit(String),
    #[error(
        "This needs {program}, which is not installed. The user can run `scripts/start setup`, or install {packages}."
    )]
    NotInstalled { program: &'static str, packages: &'static str },
    /// The request is at fault, as when it names a page that is not there.
    #[error("{0}")]
    Request(String),
}

/// What a failure is due to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// The file does not open.
    Damage,
    MissingProgram,
    /// A password, a limit, or anything else that says nothing against the file.
    Other,
}

impl Error {
    /// Shortens `cause`, since a parser's message may quote the file at any length.
    pub(crate) fn damaged(cause: impl std::fmt::Display) -> Self {
        Self::Damaged(one_line(&cause.to_string(), 200))
    }

    pub(crate) fn unpacks_too_large() -> Self {
        Self::Limit(format!("it unpacks to more than {}", size(MAX_UNPACKED_BYTES)))
    }

    pub fn fault(&self) -> Fault {
        match self {
            Self::Damaged(_) => Fault::Damage,
            Self::NotInstalled { .. } => Fault::MissingProgram,
            _ => Fault::Other,
        }
    }
}

impl From<zip::result::ZipError> for Error {
    fn from(error: zip::result::ZipError) -> Self {
        if error.to_string().to_lowercase().contains("password") { Self::Password } else { Self::damaged(error) }
    }
}
