//! The journal as the loop writes it.

use std::path::{Path, PathBuf};

use polder_control::{Intent, Journal, JournalError, Remembered, Report, Saved, State};
use polder_model::{Action, Decision, Timestamp};
use polder_plan::Forecasts;
use polder_process::CallError;
use rusqlite::{Connection, params};
use serde::Serialize;

use crate::fault::Fault;
use crate::folder::Identity;
use crate::reader::saved;
use crate::{Database, Lock, document};

pub struct SqliteJournal {
    pub(crate) database: Database,
    pub(crate) lock: Lock,
    /// Those of its files, as they were when it was opened.
    pub(crate) identities: [Identity; 3],
}

impl SqliteJournal {
    /// The config file of the last run, if it had one.
    pub fn config_file(&self) -> Result<Option<PathBuf>, JournalError> {
        self.database.transact(|connection| document(connection, "config_file"))
    }

    pub fn save_config_file(&mut self, file: &Path) -> Result<(), JournalError> {
        self.database.transact(|connection| put(connection, "config_file", &file.to_string_lossy()))
    }
}

impl Journal for SqliteJournal {
    fn recover(&mut self) -> Result<Saved, JournalError> {
        self.database.transact(|connection| {
            let mut saved = saved(connection)?;
            saved.unfinished.iter().for_each(|action| saved.state.memory.doubt(action));
            // The doubt is stored as the intents are closed, so that a second crash cannot lose it.
            put(connection, "state", &saved.state)?;
            connection.execute(
                "UPDATE actions SET outcome = 'interrupted' WHERE outcome = 'intended'",
                [],
            )?;
            Ok(saved)
        })
    }

    fn intend(
        &mut self,
        now: Timestamp,
        decisions: &[Decision],
        state: &State,
    ) -> Result<Intent, JournalError> {
        self.database.transact(|connection| {
            put(connection, "state", state)?;
            log(connection, now, decisions, "intended")
        })
    }

    fn settle(
        &mut self,
        intent: Intent,
        outcomes: &[Result<(), CallError>],
        state: &State,
    ) -> Result<(), JournalError> {
        self.database.transact(|connection| {
            let mut update = connection
                .prepare_cached("UPDATE actions SET outcome = ?, error = ? WHERE id = ?")?;
            for (id, outcome) in (intent.0..).zip(outcomes) {
                let error = outcome.as_ref().err().map(ToString::to_string);
                update.execute(params![
                    if error.is_some() { "failed" } else { "done" },
                    error,
                    id
                ])?;
            }
            // On a large farm they would be most of the journal, and nothing shows them.
            connection.execute(
                "DELETE FROM actions WHERE id >= ? AND outcome = 'done' AND decision ->> '$.reason.kind' = 'renewal'",
                [intent.0],
            )?;
            put(connection, "state", state)
        })
    }

    fn note_dry_run(
        &mut self,
        now: Timestamp,
        decisions: &[Decision],
        state: &State,
    ) -> Result<(), JournalError> {
        self.database.transact(|connection| {
            put(connection, "state", state)?;
            log(connection, now, decisions, "dry_run").map(|_| ())
        })
    }

    fn note_failure(&mut self, order: &Action, error: &str) -> Result<(), JournalError> {
        self.database.transact(|connection| {
            connection.execute(
                "UPDATE actions SET outcome = 'failed', error = ?1 WHERE id = (
                    SELECT max(id) FROM actions WHERE node = ?2 AND outcome = 'done'
                    AND decision ->> '$.action' = ?3 ->> '$.action')",
                [error, order.node(), &serde_json::to_string(order)?],
            )?;
            Ok(())
        })
    }

    fn save_inventory(&mut self, news: &[Remembered]) -> Result<(), JournalError> {
        self.database.transact(|connection| {
            // A replaced row gets a new rowid, so rowids give the order in which they were learned.
            let mut insert =
                connection.prepare_cached("INSERT OR REPLACE INTO inventory VALUES (?, ?, ?)")?;
            for Remembered { machine, personality, record } in news {
                insert.execute([&**machine, personality, record])?;
            }
            Ok(())
        })
    }

    fn save_report(&mut self, report: &Report) -> Result<(), JournalError> {
        self.database.transact(|connection| put(connection, "report", report))
    }

    fn save_forecasts(&mut self, forecasts: &Forecasts) -> Result<(), JournalError> {
        self.database.transact(|connection| put(connection, "forecasts", forecasts))
    }
}

pub(crate) fn put(
    connection: &Connection,
    name: &str,
    value: &impl Serialize,
) -> Result<(), Fault> {
    let json = serde_json::to_string(value)?;
    connection.execute("INSERT OR REPLACE INTO documents VALUES (?, ?)", [name, &json])?;
    Ok(())
}

/// Appends decisions to the audit log. Their ids are consecutive, and the first is returned.
fn log(
    connection: &Connection,
    now: Timestamp,
    decisions: &[Decision],
    outcome: &str,
) -> Result<Intent, Fault> {
    let mut insert = connection
        .prepare_cached("INSERT INTO actions (at, node, decision, outcome) VALUES (?, ?, ?, ?)")?;
    let mut first = None;
    for decision in decisions {
        let json = serde_json::to_string(decision)?;
        first.get_or_insert(insert.insert(params![
            now.0,
            &**decision.action.node(),
            json,
            outcome
        ])?);
    }
    Ok(Intent(first.unwrap_or_default()))
}
