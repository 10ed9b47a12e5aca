//! Counts what a user has stored, and what is on its way.

use std::fs::{self, File};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use walkdir::WalkDir;

use super::{FILES, Home};
use crate::files::{FORMAT, make_private, names_in, read_record};
use crate::{OnFile, Result, refuse, size_in_words};

const MAX_FILES: u64 = 1_000_000;
const TALLY: &str = "used.json";
const PARTIAL: &str = "partial";

/// Saves a walk over every file at each transfer. It is counted afresh whenever it is missing.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Tally {
    format: u32,
    pub bytes: u64,
    pub files: u64,
}

impl Tally {
    fn of(path: &Path) -> Tally {
        let facts = WalkDir::new(path).into_iter().filter_map(|it| it.ok()?.metadata().ok());
        let sizes = facts.filter(|it| it.is_file()).map(|it| it.len());
        let (bytes, files) = sizes.fold((0, 0), |(bytes, files), size| (size + bytes, files + 1));
        Tally { format: FORMAT, bytes, files }
    }
}

impl Home {
    pub(super) fn count(&self) -> Result<Tally> {
        self.note(Tally::of(&self.path.join(FILES)))
    }

    fn tally(&self) -> Result<Tally> {
        read_record(&self.path.join(TALLY)).ok().flatten().map_or_else(|| self.count(), Ok)
    }

    fn note(&self, tally: Tally) -> Result<Tally> {
        let path = self.path.join(TALLY);
        // On a full volume the user must still be able to remove files.
        let _ = fs::write(&path, serde_json::to_vec(&tally).on_file("write", &path)?);
        Ok(tally)
    }

    /// Does something to `target`, and keeps the tally true even if polder dies meanwhile.
    pub(super) fn change(&self, target: &Path, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let (mut tally, before) = (self.tally()?, Tally::of(target));
        let _ = fs::remove_file(self.path.join(TALLY));
        work()?;
        let after = Tally::of(target);
        tally.bytes = (tally.bytes + after.bytes).saturating_sub(before.bytes);
        tally.files = (tally.files + after.files).saturating_sub(before.files);
        self.note(tally).map(drop)
    }

    pub(super) fn check_room(&self, target: &Path, bytes: u64, quota: u64) -> Result<()> {
        let (tally, replaced) = (self.tally()?, Tally::of(target));
        let used = tally.bytes.saturating_sub(replaced.bytes).saturating_add(self.reserved()?);
        if bytes > quota.saturating_sub(used) {
            let [bytes, used, quota] = [bytes, used, quota].map(size_in_words);
            refuse!(
                QuotaFull,
                "{bytes} does not fit in your scratch space, where {used} of {quota} is used; make \
                 room with `polder scratch rm`"
            );
        }
        if tally.files.saturating_sub(replaced.files) >= MAX_FILES {
            refuse!(QuotaFull, "your scratch space has its {MAX_FILES} files; remove some");
        }
        Ok(())
    }

    /// A file of the full length, which counts against the quota for as long as it is open.
    pub(super) fn reserve(&self, bytes: u64) -> Result<NamedTempFile> {
        let folder = self.path.join(PARTIAL);
        make_private(&folder)?;
        let file = NamedTempFile::new_in(&folder).on_file("write to", &folder)?;
        file.as_file()
            .lock()
            .and_then(|()| file.as_file().set_len(bytes))
            .on_file("write to", &folder)?;
        Ok(file)
    }

    /// It also removes what dead transfers left.
    fn reserved(&self) -> Result<u64> {
        let folder = self.path.join(PARTIAL);
        let size = |name: String| {
            let path = folder.join(name);
            let file = File::options().write(true).open(&path).ok()?;
            if file.try_lock().is_ok() {
                let _ = fs::remove_file(&path);
                return None;
            }
            Some(file.metadata().ok()?.len())
        };
        Ok(names_in(&folder)?.into_iter().filter_map(size).fold(0, u64::saturating_add))
    }
}
