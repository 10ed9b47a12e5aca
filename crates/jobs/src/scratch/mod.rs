//! Scratch space: a folder for each user, within a quota, on one of several volumes.
//!
//! `users/USER` is a link to the user's home on a volume, which holds `files`, `partial` for
//! transfers under way, and `used.json`. No request can make a link inside `files`.

mod homes;
mod quota;

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use polder_process::sync_folder;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use walkdir::WalkDir;

use self::quota::Tally;
use crate::files::{copy_exactly, make_private};
use crate::names::inner_path;
use crate::{Download, Error, ErrorKind, OnFile, Result, ScratchConfig, refuse};

const FILES: &str = "files";
const MAX_LISTED: usize = 200_000;

pub struct Scratch {
    root: PathBuf,
    config: ScratchConfig,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ScratchInfo {
    pub user: String,
    pub volume: String,
    pub quota_bytes: u64,
    pub used_bytes: u64,
    pub files: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Entry {
    /// From the top of the user's space.
    pub path: String,
    pub is_folder: bool,
    pub bytes: u64,
    /// In seconds since 1970.
    pub modified_at: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EntryList {
    pub entries: Vec<Entry>,
}

impl Scratch {
    /// Makes nothing until it is used.
    pub fn new(state_dir: &Path, config: ScratchConfig) -> Self {
        Self { root: state_dir.join("scratch"), config }
    }

    /// Where a file is. The path stays good when its user is moved.
    pub(crate) fn locate(&self, user: &str, path: &str) -> PathBuf {
        self.link(user).join(FILES).join(path)
    }

    pub fn info(&self, user: &str) -> Result<ScratchInfo> {
        let home = self.enter(user)?;
        let Tally { bytes, files, .. } = home.count()?;
        let volume = home.path.parent().unwrap_or(&home.path).display().to_string();
        Ok(ScratchInfo {
            user: user.into(),
            volume,
            quota_bytes: self.quota(user),
            used_bytes: bytes,
            files,
        })
    }

    pub fn entries(&self, user: &str, path: &str, is_recursive: bool) -> Result<Vec<Entry>> {
        let (path, home) = (inner_path(path)?, self.enter(user)?);
        let (start, facts) = home.existing(&path)?;
        let depth = if is_recursive { usize::MAX } else { 1 };
        let walk = WalkDir::new(&start).min_depth(facts.is_dir().into()).max_depth(depth);
        let (top, mut entries) = (home.path.join(FILES), Vec::new());
        for entry in walk.sort_by_file_name() {
            let entry = entry.on_file("list", &start)?;
            let facts = entry.metadata().on_file("list", &start)?;
            let modified = facts.modified().ok().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
            entries.push(Entry {
                path: entry
                    .path()
                    .strip_prefix(&top)
                    .unwrap_or(entry.path())
                    .to_string_lossy()
                    .into(),
                is_folder: facts.is_dir(),
                bytes: if facts.is_dir() { 0 } else { facts.len() },
                modified_at: modified.map_or(0, |it| it.as_secs().cast_signed()),
            });
            if entries.len() > MAX_LISTED {
                refuse!(
                    TooLarge,
                    "scratch:{path} has over {MAX_LISTED} entries; name a folder in it"
                );
            }
        }
        Ok(entries)
    }

    pub fn get(&self, user: &str, path: &str) -> Result<Download> {
        let (path, home) = (inner_path(path)?, self.enter(user)?);
        match home.existing(&path)? {
            (file, facts) if facts.is_file() => Download::of_file(&file),
            _ => refuse!(Invalid, "{path:?} is a folder; name a file in it"),
        }
    }

    /// Refuses what [`Self::put`] would, before any of it is sent.
    pub fn check_put(&self, user: &str, path: &str, bytes: u64) -> Result<()> {
        let home = self.enter(user)?;
        home.check_room(&home.vacancy(&inner_path(path)?)?, bytes, self.quota(user))
    }

    /// The file appears whole or not at all, and until then any that it replaces stays.
    pub fn put(&self, user: &str, path: &str, bytes: u64, content: &mut dyn Read) -> Result<()> {
        self.store(user, path, bytes, content, true)
    }

    pub(crate) fn store(
        &self,
        user: &str,
        path: &str,
        bytes: u64,
        content: &mut dyn Read,
        may_replace: bool,
    ) -> Result<()> {
        let (path, home) = (inner_path(path)?, self.enter(user)?);
        home.check_room(&home.vacancy(&path)?, bytes, self.quota(user))?;
        let mut partial = home.reserve(bytes)?;
        let first_home = home.leave();
        copy_exactly(content, bytes, partial.as_file_mut()).on_file("store", Path::new(&path))?;

        let home = self.enter(user)?;
        if home.path != first_home {
            let mut moved = home.reserve(bytes)?;
            let copy = partial
                .rewind()
                .and_then(|()| copy_exactly(&mut partial, bytes, moved.as_file_mut()));
            copy.on_file("store", Path::new(&path))?;
            partial = moved;
        }
        let target = home.vacancy(&path)?;
        let folder = target.parent().unwrap_or(&home.path);
        home.change(&target, || {
            make_private(folder)?;
            let stored = if may_replace {
                partial.persist(&target)
            } else {
                partial.persist_noclobber(&target)
            };
            stored.on_file("store", &target)?;
            sync_folder(folder).on_file("store", &target)
        })
    }

    pub fn remove(&self, user: &str, path: &str, is_recursive: bool) -> Result<()> {
        let (path, home) = (inner_path(path)?, self.enter(user)?);
        if path.is_empty() {
            refuse!(Invalid, "that is the whole of your scratch space; name what to remove in it");
        }
        let (target, facts) = home.existing(&path)?;
        let remove = match (facts.is_dir(), is_recursive) {
            (false, _) => fs::remove_file,
            (true, false) => fs::remove_dir,
            (true, true) => fs::remove_dir_all,
        };
        home.change(&target, || match remove(&target) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
                refuse!(
                    Conflict,
                    "{path:?} is a folder with files in it; give -r to remove them all"
                )
            }
            outcome => outcome.on_file("remove", &target),
        })
    }

    pub(crate) fn quota(&self, user: &str) -> u64 {
        self.config.quotas.get(user).copied().unwrap_or(self.config.quota)
    }
}

/// A user's space, locked.
struct Home {
    path: PathBuf,
    _lock: File,
}

impl Home {
    fn leave(self) -> PathBuf {
        self.path
    }

    /// The place of a path, and what is there. No link is followed.
    fn look_up(&self, path: &str) -> Result<(PathBuf, Option<fs::Metadata>)> {
        let mut place = self.path.join(FILES);
        let mut facts = Some(fs::metadata(&place).on_file("read", &place)?);
        for part in path.split('/').filter(|part| !part.is_empty()) {
            if facts.as_ref().is_some_and(|it| !it.is_dir()) {
                refuse!(
                    Conflict,
                    "a file stands where {path:?} needs a folder; choose another name"
                );
            }
            place.push(part);
            facts = match place.symlink_metadata() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                facts => Some(facts.on_file("read", &place)?),
            };
            if facts.as_ref().is_some_and(|it| !it.is_dir() && !it.is_file()) {
                refuse!(
                    Forbidden,
                    "{path:?} leads through a link; ask the administrator to remove it"
                );
            }
        }
        Ok((place, facts))
    }

    fn existing(&self, path: &str) -> Result<(PathBuf, fs::Metadata)> {
        let (place, facts) = self.look_up(path)?;
        Ok((place, facts.ok_or_else(|| not_found(path))?))
    }

    /// The place for a file, which may replace a file but not a folder.
    fn vacancy(&self, path: &str) -> Result<PathBuf> {
        match self.look_up(path)? {
            (_, Some(facts)) if facts.is_dir() => {
                refuse!(Conflict, "{path:?} is a folder; end it with / to put the file in it")
            }
            (place, _) => Ok(place),
        }
    }
}

fn not_found(path: &str) -> Error {
    let message =
        format!("{path:?} is not in your scratch space; `polder scratch ls` shows what is");
    ErrorKind::NotFound.saying(message)
}
