//! Errors as clients get them: a status, and `{"detail": ...}`.

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use chital_runtime::queue::Refusal;
use serde_json::json;

use super::{Json, Output};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Error {
    status: StatusCode,
    pub detail: String,
    /// For the log, if the fault is the server's. It may name paths of the host.
    pub(super) cause: Option<String>,
}

impl Error {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self { status, detail: chital_protocol::text::without_middle(&detail.to_string(), 4000).into(), cause: None }
    }

    /// The request makes no sense as it stands.
    pub fn unfit(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub fn missing(detail: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub fn conflict(detail: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, detail)
    }

    pub fn forbidden(detail: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, detail)
    }

    pub fn too_large(what: &str, bytes: u64) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, format!("{what} has at most {}", chital_protocol::text::size(bytes)))
    }

    pub fn fault(cause: impl ToString) -> Self {
        Self {
            cause: Some(cause.to_string()),
            ..Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the server failed; its log says why")
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(json!({"detail": self.detail})).respond()).into_response();
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "60")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, header::HeaderValue::from_static(value))));
        response
    }
}

impl From<chital_store::Error> for Error {
    fn from(error: chital_store::Error) -> Self {
        use chital_store::Error::{DiskFull, InUse, NoSuchThread, ThreadExists};
        match error {
            NoSuchThread(id) => Self::missing(format!("there is no thread `{id}`")),
            InUse(id) => Self::conflict(format!("thread `{id}` has a run at work; wait for it, or cancel it")),
            ThreadExists(_) => Self::conflict(error),
            DiskFull => Self::new(StatusCode::INSUFFICIENT_STORAGE, error),
            error => Self::fault(error),
        }
    }
}

impl From<chital_runtime::Error> for Error {
    fn from(error: chital_runtime::Error) -> Self {
        match error {
            chital_runtime::Error::Agent(chital_agent::Error::Store(error)) => error.into(),
            chital_runtime::Error::Write { source, .. } if source.kind() == std::io::ErrorKind::StorageFull => {
                chital_store::Error::DiskFull.into()
            }
            chital_runtime::Error::Model(chital_models::ConfigError::NoModel(ways)) => Self::new(
                StatusCode::BAD_REQUEST,
                format!(
                    "no model is set up. An admin adds one in the web UI, under Settings > Models. On the server itself: {ways}"
                ),
            ),
            error @ chital_runtime::Error::Model(_) => Self::new(StatusCode::BAD_REQUEST, error),
            error if error.is_usage() => Self::unfit(error),
            error => Self::fault(error),
        }
    }
}

impl From<chital_agent::Error> for Error {
    fn from(error: chital_agent::Error) -> Self {
        chital_runtime::Error::from(error).into()
    }
}

impl From<chital_memory::Error> for Error {
    fn from(error: chital_memory::Error) -> Self {
        chital_runtime::Error::from(error).into()
    }
}

impl From<chital_protocol::InvalidId> for Error {
    fn from(error: chital_protocol::InvalidId) -> Self {
        Self::unfit(error)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Busy | Refusal::Answered => Self::conflict(refusal),
            Refusal::TooMany(_) => Self::new(StatusCode::TOO_MANY_REQUESTS, refusal),
            Refusal::OtherRequest => Self::unfit(refusal),
            Refusal::Failed(error) => error.into(),
        }
    }
}
