//! polder's journal: one SQLite file in the state folder, with a lock beside it.
//!
//! The schema's version is SQLite's `user_version`. A released migration is never edited; a change
//! to a table, or to the JSON inside it, is a new migration.

mod fault;
mod folder;
mod history;
mod lifecycle;
mod lock;
mod reader;
mod writer;

use std::path::{Path, PathBuf};

use polder_control::JournalError;
use rusqlite::{Connection, OpenFlags, OptionalExtension};
use rusqlite_migration::M;
use serde::de::DeserializeOwned;

use fault::Fault;
pub use folder::owner_in;
pub use history::History;
pub use lock::{Lock, LockError};
pub use reader::{ActionFilter, JournalReader, LoggedAction};
pub use writer::SqliteJournal;

pub const FILE_NAME: &str = "journal.sqlite";
const MIGRATIONS: &[M<'static>] = &[M::up(include_str!("migrations/1_start.sql"))];

/// An open journal, for reading or for writing.
struct Database {
    connection: Connection,
    path: PathBuf,
}

impl Database {
    fn connect(folder: &Path, flags: OpenFlags) -> Result<Self, Fault> {
        let path = folder.join(FILE_NAME);
        let connection =
            Connection::open_with_flags(&path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(std::time::Duration::from_secs(5))?;
        match version(&connection)? {
            0 => Err(Fault::Damaged("it has no tables".into())),
            version if version > MIGRATIONS.len() => Err(Fault::TooNew(version)),
            _ => Ok(Self { connection, path }),
        }
    }

    /// Runs `work` as one transaction, and puts any fault into words.
    fn transact<T>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, JournalError> {
        let attempt = || {
            let transaction = self.connection.unchecked_transaction()?;
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        };
        attempt().map_err(|fault: Fault| fault.explain(&self.path))
    }
}

fn check_integrity(connection: &Connection) -> Result<(), Fault> {
    let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        return Err(Fault::Damaged(verdict.replace('\n', " ")));
    }
    Ok(())
}

fn version(connection: &Connection) -> Result<usize, Fault> {
    let version: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    Ok(usize::try_from(version).unwrap_or(usize::MAX))
}

fn document<T: DeserializeOwned>(connection: &Connection, name: &str) -> Result<Option<T>, Fault> {
    let query = "SELECT json FROM documents WHERE name = ?";
    let json: Option<String> = connection.query_row(query, [name], |row| row.get(0)).optional()?;
    Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
}
