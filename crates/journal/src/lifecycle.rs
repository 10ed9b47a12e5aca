//! Making, opening and replacing the journal.

use std::path::{Path, PathBuf};

use polder_control::{JournalError, State};
use rusqlite::{Connection, OpenFlags};
use rusqlite_migration::Migrations;

use crate::fault::Fault;
use crate::folder::{self, Draft, has_journal, identities, owner_in};
use crate::reader::saved;
use crate::writer::put;
use crate::{Database, FILE_NAME, Lock, MIGRATIONS, SqliteJournal, check_integrity};

impl SqliteJournal {
    /// Opens the journal in the locked folder, and upgrades it as needed. Where there has never been
    /// one, it makes one for the installation `new_owner`.
    pub fn open(lock: Lock, new_owner: &str) -> Result<Self, JournalError> {
        let folder = lock.folder();
        in_folder(folder, || match has_journal(folder)? {
            true => Ok(()),
            false => create(folder, new_owner, &State::default()),
        })?;
        let database = connect(folder)?;
        Ok(Self { identities: identities(folder), database, lock })
    }

    /// Replaces a journal that is damaged or gone with an empty and paused one of the same owner.
    /// Says where the damaged one is kept.
    pub fn reset(lock: &Lock, new_owner: &str) -> Result<Option<PathBuf>, JournalError> {
        let folder = lock.folder();
        let read = || {
            if !has_journal(folder)? {
                return Ok(());
            }
            let database = Database::connect(folder, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            check_integrity(&database.connection)?;
            saved(&database.connection).map(drop)
        };
        match read() {
            Err(fault) if fault.is_loss() => {}
            Err(fault) => return in_folder(folder, || Err(fault)),
            Ok(()) => {
                let folder = folder.display();
                return Err(JournalError(format!("no journal is damaged or lost in {folder}")));
            }
        }
        let mut state = State::default();
        state.memory.set_paused(true);
        in_folder(folder, || {
            let aside = folder::move_aside(folder)?;
            create(folder, owner_in(folder).as_deref().unwrap_or(new_owner), &state)?;
            Ok(aside)
        })
    }

    /// For a simulated farm, whose journal need not survive a power cut.
    pub fn without_syncing(self) -> Result<Self, JournalError> {
        let pragma = || self.database.connection.pragma_update(None, "synchronous", "OFF");
        in_folder(self.lock.folder(), || Ok(pragma()?)).map(|()| self)
    }

    /// Opens or closes it to other accounts. A new one is closed.
    pub fn set_public(&self, is_public: bool) -> Result<(), JournalError> {
        let folder = self.lock.folder();
        in_folder(folder, || Ok(folder::set_public(folder, is_public)?))
    }

    /// Writes it again if its files were deleted, moved or emptied, since an open database can still
    /// be read. Says whether that was needed. After an error it must not be used.
    pub fn put_back(&mut self) -> Result<bool, JournalError> {
        let folder = &self.lock.folder().to_owned();
        let has_lost_lock = !self.lock.is_in_place();
        if has_lost_lock {
            self.lock = Lock::acquire(folder).map_err(|error| {
                JournalError(format!("the state folder was deleted while polder ran, and {error}"))
            })?;
        }
        let found = identities(folder);
        if found == self.identities {
            return Ok(has_lost_lock);
        }
        in_folder(folder, || {
            if found[0].is_some() && found[0] != self.identities[0] {
                return Err(Fault::Replaced);
            }
            let draft = Draft::begin(folder)?;
            self.database.connection.execute("VACUUM INTO ?", [draft.path.to_string_lossy()])?;
            self.database.connection = Connection::open_in_memory()?;
            Ok(draft.publish(folder)?)
        })?;
        self.database = connect(folder)?;
        self.identities = identities(folder);
        Ok(true)
    }
}

fn in_folder<T>(folder: &Path, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, JournalError> {
    work().map_err(|fault| fault.explain(&folder.join(FILE_NAME)))
}

fn create(folder: &Path, owner: &str, state: &State) -> Result<(), Fault> {
    let draft = Draft::begin(folder)?;
    let mut connection = draft.connect()?;
    Migrations::from_slice(MIGRATIONS).to_latest(&mut connection)?;
    put(&connection, "owner", &owner)?;
    put(&connection, "state", state)?;
    drop(connection);
    Ok(draft.publish(folder)?)
}

fn connect(folder: &Path) -> Result<Database, JournalError> {
    in_folder(folder, || {
        let mut database = Database::connect(folder, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        let connection = &mut database.connection;
        check_integrity(connection)?;
        // With a write-ahead log, a slow `polder status` cannot hold up the loop. An intent must be
        // on the disk before its action begins, so every commit is synced.
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        Migrations::from_slice(MIGRATIONS).to_latest(connection)?;
        folder::note_owner(folder, &crate::reader::owner(connection)?)?;
        Ok(database)
    })
}
