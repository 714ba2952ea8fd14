//! Errors as clients get them: `{"detail", "code"}`, with a status that follows from the code.

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use chital_protocol::{ErrorCode, InvalidId, text};
use chital_service::{config, memory, models::ConfigError, store};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Json, Output};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Error {
    /// What went wrong, for a person to read. The wording may change.
    pub detail: String,
    pub code: ErrorCode,
    /// With a `conflict` over names, those that are taken.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub existing: Vec<String>,
    #[serde(skip)]
    pub(crate) status: StatusCode,
    /// For the log, if the server failed. It may name paths of the host.
    #[serde(skip)]
    pub(crate) cause: Option<String>,
}

fn status_of(code: ErrorCode) -> StatusCode {
    use ErrorCode::*;
    match code {
        BadRequest | NoModel | ModelConfig => StatusCode::BAD_REQUEST,
        Unauthenticated | WrongPassword => StatusCode::UNAUTHORIZED,
        Forbidden | AccountDisabled => StatusCode::FORBIDDEN,
        NotFound => StatusCode::NOT_FOUND,
        MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        Outdated => StatusCode::PRECONDITION_FAILED,
        Conflict | ThreadBusy | AlreadyAnswered => StatusCode::CONFLICT,
        TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Invalid | KeyReused | QuotaSpent | AgentUnknown | LibrariesMissing => StatusCode::UNPROCESSABLE_ENTITY,
        TooManyRequests => StatusCode::TOO_MANY_REQUESTS,
        UpstreamFailed | ModelAuth | ModelOutOfCredit | ModelUnknown | ModelWrongUrl | ModelUnreachable
        | ModelUnavailable | ModelError | ImageRejected | ImagesWithheld | ContextOverflow | OutputLimit
        | SafetyFilter => StatusCode::BAD_GATEWAY,
        Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        DiskFull => StatusCode::INSUFFICIENT_STORAGE,
        Internal | ChecksFailed | NoProgress | CrashLoop | Other => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

impl Error {
    pub fn new(code: ErrorCode, detail: impl ToString) -> Self {
        let detail = text::without_middle(&detail.to_string(), 4000).into();
        Self { detail, code, existing: Vec::new(), status: status_of(code), cause: None }
    }

    /// For an error that is published with another status than its code's.
    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub fn invalid(detail: impl ToString) -> Self {
        Self::new(ErrorCode::Invalid, detail)
    }

    pub fn not_found(detail: impl ToString) -> Self {
        Self::new(ErrorCode::NotFound, detail)
    }

    pub fn conflict(detail: impl ToString) -> Self {
        Self::new(ErrorCode::Conflict, detail)
    }

    pub fn taken(detail: impl ToString, existing: Vec<String>) -> Self {
        Self { existing, ..Self::conflict(detail) }
    }

    pub fn forbidden(detail: impl ToString) -> Self {
        Self::new(ErrorCode::Forbidden, detail)
    }

    pub fn too_large(what: &str, bytes: u64) -> Self {
        Self::new(ErrorCode::TooLarge, format!("{what} has at most {}", text::size(bytes)))
    }

    pub fn internal(cause: impl ToString) -> Self {
        Self { cause: Some(cause.to_string()), ..Self::new(ErrorCode::Internal, "the server failed; its log says why") }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "60")),
            _ => None,
        };
        let mut response = (self.status, Json(self)).respond();
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

/// Messages that name the host's paths, or give advice for the command line, are replaced.
impl From<chital_service::Error> for Error {
    fn from(error: chital_service::Error) -> Self {
        use chital_service::Error::{Agent, Model};
        match (error.code(), error) {
            (ErrorCode::Internal, error) => Self::internal(error),
            (code @ ErrorCode::DiskFull, _) => Self::new(code, store::Error::DiskFull),
            (ErrorCode::NotFound, Agent(_)) => Self::not_found("there is no such thread"),
            (code @ ErrorCode::ThreadBusy, Agent(_)) => {
                Self::new(code, "the thread has a run at work; wait for it, or cancel it")
            }
            (code, Model(ConfigError::NoModel(ways))) => {
                let advice = "An admin adds one in the web UI, under Settings > Models";
                Self::new(code, format!("no model is set up. {advice}. On the server itself: {ways}"))
            }
            (code, error) => Self::new(code, error),
        }
    }
}

impl From<memory::Error> for Error {
    fn from(error: memory::Error) -> Self {
        chital_service::Error::from(error).into()
    }
}

impl From<config::Error> for Error {
    fn from(error: config::Error) -> Self {
        chital_service::Error::from(error).into()
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::NoSuchThread(id) => Self::not_found(format!("there is no thread `{id}`")),
            error => chital_service::Error::from(error).into(),
        }
    }
}

impl From<InvalidId> for Error {
    fn from(error: InvalidId) -> Self {
        Self::invalid(error)
    }
}
