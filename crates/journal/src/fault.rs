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
    #[error("{0}")]
    Damaged(String),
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
    pub fn explain(self, path: &Path) -> JournalError {
        const DAMAGED: (&str, &str) = (
            "is damaged",
            "Restore a backup, or move it aside. A new journal forgets what was spent, and leaves \
             rented machines, closed machines and PBS holds for you to end by hand",
        );
        let (state, next_step) = match &self {
            Fault::TooNew(_) => {
                ("was written by a newer polder", "Upgrade polder, or use another --state-dir")
            }
            Fault::Json(_) | Fault::Damaged(_) => DAMAGED,
            Fault::Sqlite(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => {
                    ("is on a full disk", "Free some space; polder then carries on")
                }
                Some(ErrorCode::SystemIoFailure) => {
                    ("cannot be written", "Check whether the disk is full or failing")
                }
                Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
                    (
                        "cannot be opened",
                        "Check that the disk is not full, and run as the user who owns it, or give another --state-dir",
                    )
                }
                Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                    ("is locked by another program", "Close that program")
                }
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
                | None => DAMAGED,
                Some(_) => {
                    ("cannot be used", "Check its disk and this host's memory, and try again")
                }
            },
        };
        JournalError(format!("the journal {} {state} ({self}). {next_step}", path.display()))
    }
}
