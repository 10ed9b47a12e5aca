//! Puts storage faults into words that name the next step.

use std::path::Path;

use polder_control::JournalError;
use rusqlite::ErrorCode;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("a record cannot be read: {0}")]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Damaged(String),
    #[error("the file `owner` beside it shows that there was one")]
    Missing,
    #[error("another file has its name")]
    Replaced,
    #[error("its format is version {0}")]
    TooNew(usize),
}

impl From<rusqlite_migration::Error> for Fault {
    fn from(error: rusqlite_migration::Error) -> Self {
        match error {
            rusqlite_migration::Error::RusqliteError { err, .. } => Fault::Sqlite(err),
            other => Fault::Damaged(other.to_string()),
        }
    }
}

impl Fault {
    /// Whether what the journal held is lost, as opposed to out of reach for now.
    pub fn is_loss(&self) -> bool {
        use ErrorCode::{DatabaseCorrupt, NotADatabase, Unknown};
        match self {
            Fault::Json(_) | Fault::Damaged(_) | Fault::Missing => true,
            Fault::Sqlite(error) => {
                matches!(
                    error.sqlite_error_code(),
                    None | Some(DatabaseCorrupt | NotADatabase | Unknown)
                )
            }
            Fault::Io(_) | Fault::Replaced | Fault::TooNew(_) => false,
        }
    }

    pub fn explain(self, path: &Path) -> JournalError {
        const START_AFRESH: &str = "Restore a backup. Or run `polder reset`, which starts an empty \
            journal that takes over the machines and holds, but has forgotten what was spent";
        const DAMAGED: (&str, &str) = ("is damaged", START_AFRESH);
        const CANNOT_OPEN: (&str, &str) = (
            "cannot be opened",
            "Check that the disk is not full, and run as the user who owns it, or give another --state-dir",
        );
        let (state, next_step) = match &self {
            Fault::TooNew(_) => {
                ("was written by a newer polder", "Upgrade polder, or use another --state-dir")
            }
            Fault::Json(_) | Fault::Damaged(_) => DAMAGED,
            Fault::Sqlite(_) if self.is_loss() => DAMAGED,
            Fault::Missing => ("has gone", START_AFRESH),
            Fault::Replaced => (
                "was replaced while polder ran",
                "Start polder again to go on from the new one; another time, stop it first",
            ),
            Fault::Io(_) => CANNOT_OPEN,
            Fault::Sqlite(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => {
                    ("is on a full disk", "Free some space; polder then carries on")
                }
                Some(ErrorCode::SystemIoFailure) => {
                    ("cannot be written", "Check whether the disk is full or failing")
                }
                Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
                    CANNOT_OPEN
                }
                Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                    ("is locked by another program", "Close that program")
                }
                _ => ("cannot be used", "Check its disk and this host's memory, and try again"),
            },
        };
        JournalError(format!("the journal {} {state} ({self}). {next_step}", path.display()))
    }
}
