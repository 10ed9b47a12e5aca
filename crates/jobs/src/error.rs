//! What went wrong, in words for the user, and of a kind that a program can act on.

use std::io;
use std::path::Path;

use polder_model::printable;
use polder_process::CallError;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize, ToSchema)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    #[serde(rename = "error")]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    Invalid,
    SignedOut,
    Forbidden,
    /// Also what belongs to someone else.
    NotFound,
    /// It cannot be done in the present state.
    Conflict,
    TooLarge,
    TooFast,
    QuotaFull,
    /// It may work later, unchanged.
    Unavailable,
    #[serde(other)]
    Failed,
}

impl ErrorKind {
    pub fn saying(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into() }
    }
}

/// Returns an error of the named kind, with a formatted message.
#[macro_export]
macro_rules! refuse {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::ErrorKind::$kind.saying(format!($($message)+)))
    };
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        ErrorKind::Unavailable.saying(error.message)
    }
}

pub trait OnFile<T> {
    /// Words a failure as `cannot VERB PATH: CAUSE`.
    fn on_file(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> OnFile<T> for Result<T, E> {
    fn on_file(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| {
            let (path, error) = (path.to_string_lossy(), error.into());
            ErrorKind::Failed.saying(format!("cannot {verb} {}: {error}", printable(&path)))
        })
    }
}
