//! The journal's files: making them, telling a lost journal from none, and who may read them.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use polder_model::Name;
use polder_process::sync_folder;
use rusqlite::Connection;

use crate::FILE_NAME;
use crate::fault::Fault;

/// It outlives the journal, and so shows that there was one, and under which name.
const OWNER_FILE: &str = "owner";
const OWNER_ONLY: u32 = 0o600;

/// The name on this installation's holds and machines, which anyone who sees those may know.
pub fn owner_in(folder: &Path) -> Option<Name> {
    let text = fs::read_to_string(folder.join(OWNER_FILE)).ok()?;
    let is_plain =
        |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    Some(text.trim()).filter(|name| !name.is_empty()).filter(is_plain).map(Into::into)
}

pub(crate) fn note_owner(folder: &Path, owner: &str) -> io::Result<()> {
    if owner_in(folder).as_deref() == Some(owner) {
        return Ok(());
    }
    let mut file = File::create(folder.join(OWNER_FILE))?;
    writeln!(file, "{owner}")?;
    file.sync_all()
}

/// Whether there is a journal. To take a lost one for none would forget every limit.
///
/// It opens nothing, since SQLite deletes the log of a database that it finds empty.
pub(crate) fn has_journal(folder: &Path) -> Result<bool, Fault> {
    match fs::metadata(folder.join(FILE_NAME)) {
        Ok(file) if file.len() == 0 => Err(Fault::Damaged("it is empty".into())),
        Ok(_) => Ok(true),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        Err(_) if folder.join(OWNER_FILE).exists() => Err(Fault::Missing),
        Err(_) => Ok(false),
    }
}

/// The database, its write-ahead log, and the index of that.
fn files(folder: &Path) -> [PathBuf; 3] {
    ["", "-wal", "-shm"].map(|suffix| folder.join(format!("{FILE_NAME}{suffix}")))
}

/// What tells a file from another that has taken its name. An emptied database has none.
pub(crate) type Identity = Option<(u64, u64)>;

pub(crate) fn identity(file: &Path) -> Identity {
    let found = fs::metadata(file).ok().filter(|it| it.len() > 0 || !file.ends_with(FILE_NAME))?;
    Some((found.dev(), found.ino()))
}

pub(crate) fn identities(folder: &Path) -> [Identity; 3] {
    files(folder).map(|file| identity(&file))
}

/// A database that is not yet the journal, so that a crash never leaves half of one.
pub(crate) struct Draft {
    pub path: PathBuf,
}

impl Draft {
    /// The file is empty, and only this account can read it.
    pub fn begin(folder: &Path) -> io::Result<Self> {
        let path = folder.join(format!("{FILE_NAME}.new"));
        unless_missing(fs::remove_file(&path))?;
        File::options().write(true).create_new(true).mode(OWNER_ONLY).open(&path)?;
        Ok(Self { path })
    }

    pub fn connect(&self) -> Result<Connection, Fault> {
        Ok(Connection::open(&self.path)?)
    }

    /// No connection to the journal that it replaces may be open.
    pub fn publish(self, folder: &Path) -> io::Result<()> {
        let [journal, logs @ ..] = files(folder);
        File::open(&self.path)?.sync_all()?;
        logs.iter().try_for_each(|log| unless_missing(fs::remove_file(log)))?;
        fs::rename(&self.path, journal)?;
        sync_folder(folder)
    }
}

/// Keeps a damaged journal for whoever can rescue it, and says where. `None` if there is none.
pub(crate) fn move_aside(folder: &Path) -> io::Result<Option<PathBuf>> {
    let numbered = (1..).map(|number| folder.join(format!("damaged-{number}")));
    let aside = numbered.into_iter().find(|it| !it.exists()).unwrap_or_default();
    let mut has_moved = false;
    for (file, moved) in files(folder).iter().zip(files(&aside)).filter(|it| it.0.exists()) {
        fs::create_dir_all(&aside)?;
        fs::rename(file, moved)?;
        has_moved = true;
    }
    if has_moved {
        set_mode(&aside, OWNER_ONLY)?;
    }
    Ok(has_moved.then_some(aside))
}

/// A public journal is as open as the owner's file, which was made under the site's umask.
pub(crate) fn set_public(folder: &Path, is_public: bool) -> io::Result<()> {
    let usual = if is_public { fs::metadata(folder.join(OWNER_FILE))?.mode() & 0o044 } else { 0 };
    set_mode(folder, OWNER_ONLY | usual)
}

fn set_mode(folder: &Path, mode: u32) -> io::Result<()> {
    let set = |file| unless_missing(fs::set_permissions(file, Permissions::from_mode(mode)));
    files(folder).into_iter().try_for_each(set)
}

fn unless_missing(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
