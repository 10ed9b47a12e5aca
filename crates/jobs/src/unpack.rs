//! Turns a section's archive into a folder of plain files, whatever the archive holds.

use std::fs::{self, File};
use std::io;
use std::ops::ControlFlow;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use globset::Glob;
use serde::{Deserialize, Serialize};
use tar::EntryType;

use crate::files::{FORMAT, PARTIAL, read_record};
use crate::package::{Member, check_link, visit_archive};
use crate::{ErrorKind, OnFile, Result, archive, refuse};

const MANIFEST: &str = ".polder-section";
/// Ends the name of the file to which a merge prints when nobody watches.
pub const MERGE_LOG: &str = ".merge.log";
const LOGS: [&str; 2] = ["stdout", "stderr"];

/// What was put in a folder. Only that is ever removed from it.
#[derive(Default, Serialize, Deserialize)]
pub struct Unpacked {
    format: u32,
    mark: Option<String>,
    pub checksum: Option<u64>,
    /// The section's own, in order and relative to the folder.
    pub files: Vec<PathBuf>,
    pub logs: Vec<PathBuf>,
    /// What could have led outside the folder, or was no file.
    #[serde(skip)]
    pub skipped: Vec<PathBuf>,
}

pub(crate) fn is_unpacked(folder: &Path) -> bool {
    folder.join(MANIFEST).is_file()
}

impl Unpacked {
    /// Of a folder that holds the section with this mark.
    pub fn of(folder: &Path, mark: Option<&str>) -> Option<Self> {
        let found: Self = read_record(&folder.join(MANIFEST)).ok()??;
        (found.mark.is_none() || found.mark.as_deref() == mark).then_some(found)
    }

    /// Takes away what was unpacked, and the folder unless its user has added to it.
    pub fn remove(self, folder: &Path) {
        let is_inside = |file: &&PathBuf| {
            is_plain(file) && !file.ancestors().skip(1).any(|above| folder.join(above).is_symlink())
        };
        for file in self.files.iter().chain(&self.logs).chain([&MANIFEST.into()]).filter(is_inside)
        {
            let _ = fs::remove_file(folder.join(file));
            let _ =
                file.ancestors().skip(1).try_for_each(|above| fs::remove_dir(folder.join(above)));
        }
    }
}

fn is_plain(path: &Path) -> bool {
    path.components().all(|step| matches!(step, Component::Normal(_)))
}

/// The folder appears whole or not at all. It replaces only an earlier one of the same section.
pub fn unpack(archive: &Path, folder: &Path) -> Result<Unpacked> {
    let parent = polder_process::folder_of(folder);
    fs::create_dir_all(parent).on_file("make", parent)?;
    let draft = tempfile::TempDir::with_prefix_in(PARTIAL, parent).on_file("write to", parent)?;
    let work = draft.path().join("work");
    fs::create_dir(&work).on_file("make", &work)?;
    let space = rustix::fs::statvfs(parent).on_file("read", parent)?;
    let (mark, checksum) = (archive::mark(archive), archive::checksum(archive));
    let mut made = Unpacked { format: FORMAT, mark, checksum, ..Unpacked::default() };
    let mut links = Vec::new();
    visit_archive(archive, space.f_bavail.saturating_mul(space.f_frsize), |mut member| {
        let inner = in_folder(&member.path);
        let own = inner.as_deref().and_then(|it| it.strip_prefix("work").ok()).map(Path::to_owned);
        let own = own.filter(|it| it.to_str().is_some_and(|it| !["", MANIFEST].contains(&it)));
        let is_log = inner.as_ref().is_some_and(|it| LOGS.iter().any(|log| it == Path::new(log)));
        match (member.header.entry_type(), inner, own, member.link.clone()) {
            (EntryType::Directory, ..) => {}
            (EntryType::Symlink, _, Some(own), Some(target))
                if check_link(&own, &target).is_ok() =>
            {
                links.push((own, target));
            }
            (EntryType::Regular | EntryType::Link, Some(inner), own, _)
                if is_log || own.is_some() =>
            {
                write(&mut member, draft.path(), &inner).on_file("unpack", &member.path)?;
                made.files.extend(own);
            }
            _ => made.skipped.push(member.path),
        }
        Ok(ControlFlow::Continue(()))
    })?;
    // Links come last, so that nothing is written through one.
    for (link, target) in links {
        let place = work.join(&link);
        let is_direct = !link.ancestors().any(|above| work.join(above).is_symlink());
        let make = || {
            fs::create_dir_all(place.parent().unwrap_or(&work))
                .and_then(|()| symlink(&target, &place))
        };
        if is_direct && make().is_ok() { &mut made.files } else { &mut made.skipped }.push(link);
    }
    for log in LOGS.iter().filter(|log| draft.path().join(log).exists()) {
        let mut name = (*log).to_owned();
        while work.join(&name).symlink_metadata().is_ok() {
            name += ".log";
        }
        fs::rename(draft.path().join(log), work.join(&name)).on_file("write to", &work)?;
        made.logs.push(name.into());
    }
    made.files.sort();
    made.files.dedup();
    let manifest = serde_json::to_vec(&made).on_file("write to", &work)?;
    File::create_new(work.join(MANIFEST))
        .and_then(|mut file| io::Write::write_all(&mut file, &manifest))
        .on_file("write to", &work)?;

    if let Some(earlier) = Unpacked::of(folder, made.mark.as_deref()) {
        earlier.remove(folder);
    }
    if fs::rename(&work, folder).is_err() {
        refuse!(
            Conflict,
            "{folder:?} holds files that are not this section's; move it away, or give --to"
        );
    }
    Ok(made)
}

/// Everything in an archive is in one folder.
fn in_folder(path: &Path) -> Option<PathBuf> {
    is_plain(path).then(|| path.iter().skip(1).collect())
}

fn write(member: &mut Member, draft: &Path, inner: &Path) -> io::Result<()> {
    let path = draft.join(inner);
    fs::create_dir_all(path.parent().unwrap_or(draft))?;
    if member.header.entry_type() == EntryType::Link {
        let first = member.link.as_deref().and_then(in_folder).ok_or(io::ErrorKind::InvalidData)?;
        return fs::copy(draft.join(first), path).map(drop);
    }
    let mode = 0o666 | member.header.mode().unwrap_or(0) & 0o111;
    let mut file = File::options().write(true).create(true).truncate(true).mode(mode).open(path)?;
    io::copy(member.content, &mut file).map(drop)
}

/// Tests a file's path in its section's folder, or its name alone, against a shell pattern.
pub fn matcher(pattern: &str) -> Result<impl Fn(&Path) -> bool + use<>> {
    let glob = Glob::new(pattern).map_err(|error| ErrorKind::Invalid.saying(error.to_string()))?;
    let glob = glob.compile_matcher();
    Ok(move |path: &Path| {
        glob.is_match(path) || path.file_name().is_some_and(|it| glob.is_match(it))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::package::archive_of;

    #[test]
    fn nothing_lands_outside_the_folder_and_a_users_own_file_stays() {
        use EntryType::{Char, Link, Regular, Symlink};
        let archive = archive_of(&[
            ("s/stdout", Regular, ""),
            ("s/work/stdout", Regular, ""),
            ("s/work/a/h.root", Regular, ""),
            ("s/work/same", Link, "s/work/a/h.root"),
            ("s/work/near", Symlink, "a/h.root"),
            ("s/work/../../out", Regular, ""),
            ("/s/work/out", Regular, ""),
            ("s/work/far", Symlink, "/etc"),
            ("s/work/here", Symlink, "."),
            ("s/work/here/up", Symlink, ".."),
            ("s/work/tty", Char, ""),
        ]);
        let top = tempfile::tempdir().unwrap();
        let folder = top.path().join("s");
        let made = unpack(archive.path(), &folder).unwrap();
        assert_eq!(made.files, ["a/h.root", "here", "near", "same", "stdout"].map(PathBuf::from));
        assert_eq!((made.skipped.len(), &made.logs[..]), (5, &["stdout.log".into()][..]));
        assert_eq!(crate::files::names_in(top.path()).unwrap(), ["s"]);

        assert!(unpack(archive.path(), &folder).is_ok());
        fs::write(folder.join("notes"), "mine").unwrap();
        assert!(unpack(archive.path(), &folder).is_err());
        assert_eq!(fs::read_to_string(folder.join("notes")).unwrap(), "mine");
    }
}
