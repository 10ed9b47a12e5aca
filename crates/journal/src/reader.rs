//! The journal as other commands read it, while the loop runs or after it has stopped.

use std::path::Path;

use polder_control::{JournalError, Remembered, Report, Saved};
use polder_model::{Decision, Name, Timestamp};
use rusqlite::{Connection, OpenFlags};
use serde::Serialize;

use crate::fault::Fault;
use crate::folder::has_journal;
use crate::{Database, FILE_NAME, check_integrity, document};

pub struct JournalReader(pub(crate) Database);

/// An entry of the audit log.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LoggedAction {
    /// A later action has a greater one.
    #[serde(skip)]
    pub id: i64,
    pub at: Timestamp,
    #[serde(flatten)]
    pub decision: Decision,
    /// `intended`, `done`, `failed`, `interrupted` or `dry_run`.
    pub outcome: String,
    pub error: Option<String>,
}

/// Which entries of the audit log are wanted. By default, all.
#[derive(Clone, Copy, Default)]
pub struct ActionFilter<'a> {
    /// The names that one node goes by, such as its slot's, its host's and its rental's.
    pub names: &'a [&'a str],
    /// Only those older than the one with this id.
    pub before: Option<i64>,
    pub only_failed: bool,
}

impl JournalReader {
    /// `None` if no loop has ever run in this folder.
    pub fn open(folder: &Path) -> Result<Option<Self>, JournalError> {
        let connect = || Database::connect(folder, OpenFlags::SQLITE_OPEN_READ_ONLY).map(Self);
        let reader = has_journal(folder).and_then(|exists| exists.then(connect).transpose());
        reader.map_err(|fault| fault.explain(&folder.join(FILE_NAME)))
    }

    /// Reads the whole file for damage, and returns the name on this installation's holds.
    pub fn verify(&self) -> Result<Name, JournalError> {
        self.0.transact(|connection| {
            check_integrity(connection)?;
            Ok(saved(connection)?.owner)
        })
    }

    pub fn saved(&self) -> Result<Saved, JournalError> {
        self.0.transact(saved)
    }

    /// The last cycle, and whether polder has been paused since.
    pub fn report(&self) -> Result<Option<Report>, JournalError> {
        self.0.transact(|connection| {
            let state: polder_control::State = document(connection, "state")?.unwrap_or_default();
            let report: Option<Report> = document(connection, "report")?;
            Ok(report.map(|report| Report { paused: state.memory.paused, ..report }))
        })
    }

    /// The latest actions other than renewals, on one node or on any, the oldest first.
    pub fn recent_actions(
        &self,
        node: Option<&str>,
        most: u32,
    ) -> Result<Vec<LoggedAction>, JournalError> {
        self.find_actions(ActionFilter { names: node.as_slice(), ..ActionFilter::default() }, most)
    }

    /// The same, of those that pass a filter.
    pub fn find_actions(
        &self,
        ActionFilter { names, before, only_failed }: ActionFilter,
        most: u32,
    ) -> Result<Vec<LoggedAction>, JournalError> {
        let nodes =
            if names.is_empty() { "" } else { "node IN (SELECT value FROM json_each(?1)) AND" };
        let others = if only_failed { "" } else { "OR decision ->> '$.reason.kind' != 'renewal'" };
        let filter =
            format!("{nodes} id < ?2 AND (outcome = 'failed' {others}) ORDER BY id DESC LIMIT ?3");
        let mut actions = self.0.transact(|connection| {
            let names = serde_json::to_string(names)?;
            actions(connection, &filter, (names, before.unwrap_or(i64::MAX), most))
        })?;
        actions.reverse();
        Ok(actions)
    }
}

pub(crate) fn owner(connection: &Connection) -> Result<Name, Fault> {
    document(connection, "owner")?.ok_or_else(|| Fault::Damaged("it names no owner".into()))
}

pub(crate) fn saved(connection: &Connection) -> Result<Saved, Fault> {
    let unfinished = actions(connection, "outcome = 'intended' ORDER BY id", ())?;
    Ok(Saved {
        owner: owner(connection)?,
        state: document(connection, "state")?.unwrap_or_default(),
        forecasts: document(connection, "forecasts")?.unwrap_or_default(),
        inventory: inventory(connection)?,
        unfinished: unfinished.into_iter().map(|logged| logged.decision.action).collect(),
    })
}

fn inventory(connection: &Connection) -> Result<Vec<Remembered>, Fault> {
    let mut query =
        connection.prepare("SELECT machine, personality, record FROM inventory ORDER BY rowid")?;
    let rows = query.query_and_then([], |row| {
        Ok(Remembered {
            machine: row.get::<_, String>(0)?.into(),
            personality: row.get::<_, String>(1)?.into(),
            record: row.get(2)?,
        })
    })?;
    rows.collect()
}

fn actions(
    connection: &Connection,
    filter: &str,
    parameters: impl rusqlite::Params,
) -> Result<Vec<LoggedAction>, Fault> {
    let mut query = connection
        .prepare(&format!("SELECT at, decision, outcome, error, id FROM actions WHERE {filter}"))?;
    let rows = query.query_and_then(parameters, |row| {
        Ok(LoggedAction {
            at: Timestamp(row.get(0)?),
            decision: serde_json::from_str(&row.get::<_, String>(1)?)?,
            outcome: row.get(2)?,
            error: row.get(3)?,
            id: row.get(4)?,
        })
    })?;
    rows.collect()
}
