//! Keeps a second copy of polder out of a state folder.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::folder::{Identity, identity};

const FILE_NAME: &str = "lock";

/// The right to write a state folder. The kernel takes it back however the process ends.
#[derive(Debug)]
pub struct Lock {
    _file: File,
    identity: Identity,
    folder: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum LockError {
    #[error(
        "another polder (process {process}) is already running with the state folder {}. \
         Stop it first, or use `polder status` to see what it does",
        folder.display()
    )]
    Taken { folder: PathBuf, process: String },
    #[error("cannot use the state folder {}: {cause}. Give one that you may write with --state-dir", folder.display())]
    Unusable { folder: PathBuf, cause: std::io::Error },
}

impl Lock {
    /// Takes the lock, and makes the folder if there is none.
    pub fn acquire(folder: &Path) -> Result<Self, LockError> {
        let unusable = |cause| LockError::Unusable { folder: folder.to_owned(), cause };
        fs::create_dir_all(folder).map_err(unusable)?;
        let path = folder.join(FILE_NAME);
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
            .map_err(unusable)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(cause)) => return Err(unusable(cause)),
            Err(TryLockError::WouldBlock) => {
                let process =
                    fs::read_to_string(&path).ok().and_then(|it| it.trim().parse::<u32>().ok());
                let process = process.map_or_else(|| "unknown".to_owned(), |id| id.to_string());
                return Err(LockError::Taken { folder: folder.to_owned(), process });
            }
        }
        // The id only improves a message, so a full disk must not stop us here.
        let _ = file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id()));
        Ok(Self { _file: file, identity: identity(&path), folder: folder.to_owned() })
    }

    /// A lock whose file has gone keeps nobody out.
    pub(crate) fn is_in_place(&self) -> bool {
        identity(&self.folder.join(FILE_NAME)) == self.identity
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }
}
