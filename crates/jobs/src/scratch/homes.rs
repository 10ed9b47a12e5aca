//! Which volume each user is on, and moving a user to another.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use polder_process::sync_folder;
use serde_json::json;
use walkdir::WalkDir;

use super::{FILES, Home, Scratch};
use crate::files::{self, FORMAT, make_private, names_in, read_record, write_record};
use crate::{OnFile, Result, check_user, refuse};

impl Scratch {
    pub(super) fn link(&self, user: &str) -> PathBuf {
        self.root.join("users").join(user)
    }

    /// Everyone who has used it.
    pub fn users(&self) -> Result<Vec<String>> {
        let mut users = names_in(&self.root.join("users"))?;
        users.retain(|name| check_user(name).is_ok());
        users.sort();
        Ok(users)
    }

    /// Locks a user's space, which is made if it is new.
    pub(super) fn enter(&self, user: &str) -> Result<Home> {
        check_user(user)?;
        make_private(&self.root.join("locks"))?;
        let _lock = files::lock(&self.root.join("locks").join(user))?;
        let format = self.root.join("format.json");
        if read_record::<serde_json::Value>(&format)?.is_none() {
            write_record(&format, &json!({ "format": FORMAT }))?;
        }
        let link = self.link(user);
        let path = match fs::read_link(&link) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let _one_at_a_time = files::lock(&self.root.join("homes.lock"))?;
                let home = self.roomiest_volume()?.join(user);
                make_private(&home.join(FILES))?;
                self.point(user, &home).map(|()| home)?
            }
            home => home.on_file("read", &link)?,
        };
        if !path.join(FILES).is_dir() {
            refuse!(
                Unavailable,
                "the volume of {user}'s scratch space is not there; tell the administrator"
            );
        }
        Ok(Home { path, _lock })
    }

    /// The one where a newcomer would have the most, if its free space were shared out.
    fn roomiest_volume(&self) -> Result<PathBuf> {
        if self.config.volumes.is_empty() {
            return Ok(self.root.join("volume"));
        }
        let room = |volume: &PathBuf| {
            let space = rustix::fs::statvfs(volume).ok()?;
            let users = names_in(volume).ok()?.len() as u64;
            Some((space.f_bavail.saturating_mul(space.f_frsize) / (users + 1), volume.clone()))
        };
        match self.config.volumes.iter().filter_map(room).max() {
            Some((_, volume)) => Ok(volume),
            None => {
                refuse!(Unavailable, "none of scratch.volumes is there; tell the administrator")
            }
        }
    }

    fn point(&self, user: &str, home: &Path) -> Result<()> {
        let users = self.root.join("users");
        make_private(&users)?;
        let next = users.join(format!(".{user}"));
        let _ = fs::remove_file(&next);
        let replace = || {
            symlink(home, &next)?;
            fs::rename(&next, self.link(user))?;
            sync_folder(&users)
        };
        replace().on_file("write to", &users)
    }

    /// Moves a user's files while they are in use. Only the last changes are copied under the lock.
    pub fn relocate(&self, user: &str, volume: &Path) -> Result<()> {
        let is_named = |it: &&PathBuf| {
            it.canonicalize().is_ok_and(|it| volume.canonicalize().is_ok_and(|to| to == it))
        };
        let Some(volume) = self.config.volumes.iter().find(is_named) else {
            refuse!(
                Invalid,
                "{volume:?} is not a folder among scratch.volumes; add it there first"
            );
        };
        if !self.users()?.iter().any(|it| it == user) {
            refuse!(
                NotFound,
                "{user:?} has no scratch space; `polder scratch users` lists who has"
            );
        }
        files::check_owner(&self.root)?;
        let _one_at_a_time = files::lock(&self.root.join("move.lock"))?;
        let (old, new) = (self.enter(user)?.leave(), volume.join(user));
        make_private(&new.join(FILES))?;
        if new.canonicalize().on_file("read", &new)? == old.canonicalize().on_file("read", &old)? {
            return Ok(());
        }
        // Files come and go during this pass. The next one reports what really fails.
        let _ = mirror(&old.join(FILES), &new.join(FILES));
        let _ = mirror(&old.join(FILES), &new.join(FILES));
        let home = self.enter(user)?;
        mirror(&old.join(FILES), &new.join(FILES)).on_file("copy to", &new)?;
        self.point(user, &new)?;
        drop(home);
        self.enter(user)?.count()?;
        fs::remove_dir_all(&old).on_file("remove", &old)
    }
}

/// Makes `to` the same as `from`.
fn mirror(from: &Path, to: &Path) -> io::Result<()> {
    let twin = |path: &Path, here: &Path, there: &Path| {
        there.join(path.strip_prefix(here).unwrap_or(path))
    };
    for copy in WalkDir::new(to).min_depth(1).contents_first(true) {
        let copy = copy?;
        let facts = copy.metadata()?;
        let is_current = twin(copy.path(), to, from).symlink_metadata().is_ok_and(|original| {
            let stamp = |it: &fs::Metadata| it.is_file().then(|| (it.len(), it.modified().ok()));
            stamp(&original) == stamp(&facts)
        });
        if !is_current {
            if facts.is_dir() {
                fs::remove_dir(copy.path())
            } else {
                fs::remove_file(copy.path())
            }?;
        }
    }
    for original in WalkDir::new(from).min_depth(1) {
        let original = original?;
        let copy = twin(original.path(), from, to);
        if original.file_type().is_dir() {
            fs::create_dir_all(&copy)?;
        } else if original.file_type().is_file() && !copy.exists() {
            let (mut source, mut target) = (File::open(original.path())?, File::create(&copy)?);
            io::copy(&mut source, &mut target)?;
            target.set_modified(source.metadata()?.modified()?)?;
        }
    }
    Ok(rustix::fs::syncfs(File::open(to)?)?)
}
