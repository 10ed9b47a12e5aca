//! Reads archives that users made, without unpacking them.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::ControlFlow;
use std::path::{Component, Path, PathBuf};

use aws_lc_rs::digest::{Context, SHA256};
use flate2::read::MultiGzDecoder;
use tar::{EntryType, Header};

use super::{MAX_ENTRIES, check_link};
use crate::files::{digest_of, hex};
use crate::{Error, ErrorKind, OnFile, Result, refuse, size_in_words};

/// The tar crate reads a long name whole, so what lies between two files needs a limit.
const MAX_HEADER_BYTES: u64 = 64 << 10;

pub struct Member<'a> {
    pub path: PathBuf,
    pub link: Option<PathBuf>,
    pub header: Header,
    pub bytes: u64,
    pub content: &'a mut dyn Read,
}

pub struct Package {
    /// Of its files, unpacked.
    pub bytes: u64,
    /// Of its names, contents, links and which files can be run, but not of times or order.
    pub digest: String,
}

fn damaged(error: io::Error) -> Error {
    let cause = error.to_string();
    let cause = polder_model::printable(&cause);
    ErrorKind::Invalid.saying(format!("the archive is not a sound .tar.gz: {cause}"))
}

/// Calls `visit` on each member, until it breaks off. It refuses to read past `max_bytes` of files.
pub fn visit_archive(
    path: &Path,
    max_bytes: u64,
    mut visit: impl FnMut(Member) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let file = BufReader::new(File::open(path).on_file("read", path)?);
    let (ration, mut total) = (Cell::new(MAX_HEADER_BYTES), 0_u64);
    let mut archive = tar::Archive::new(Rationed(MultiGzDecoder::new(file), &ration));
    for (index, entry) in archive.entries().map_err(damaged)?.enumerate() {
        let mut entry = entry.map_err(damaged)?;
        total = total.saturating_add(entry.size());
        if total > max_bytes || index >= MAX_ENTRIES {
            let most = size_in_words(max_bytes);
            refuse!(TooLarge, "the archive holds over {most} or {MAX_ENTRIES} files");
        }
        ration.set(entry.size().saturating_add(MAX_HEADER_BYTES));
        let path = entry.path().map_err(damaged)?.into_owned();
        let link = entry.link_name().map_err(damaged)?.map(|it| it.into_owned());
        let (header, bytes) = (entry.header().clone(), entry.size());
        if visit(Member { path, link, header, bytes, content: &mut entry })?.is_break() {
            return Ok(());
        }
        io::copy(&mut entry, &mut io::sink()).map_err(damaged)?;
        ration.set(MAX_HEADER_BYTES);
    }
    // The checksum is at the end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop).map_err(damaged)
}

/// Refuses a package of which anything would land outside its folder.
pub fn check_package(path: &Path, max_bytes: u64) -> Result<Package> {
    let (mut total, mut members) = (0, BTreeMap::new());
    let (mut links, mut files) = (HashSet::new(), HashSet::new());
    visit_archive(path, max_bytes, |Member { path, link, header, bytes, content }| {
        total += bytes;
        let plain = |path: &Path| -> PathBuf {
            path.components().filter(|step| *step != Component::CurDir).collect()
        };
        let inner = plain(&path);
        if !inner.components().all(|step| matches!(step, Component::Normal(_)))
            || inner.ancestors().any(|above| links.contains(above))
        {
            refuse!(
                Invalid,
                "{path:?} in the package could land outside its folder; pack it again"
            );
        }
        if !inner.as_os_str().is_empty() && header.entry_type() != EntryType::XGlobalHeader {
            let can_run = header.entry_type().is_file() && header.mode().unwrap_or(0) & 0o100 != 0;
            let target = link.as_ref().map(|it| it.to_string_lossy());
            let member = (header.entry_type().as_byte(), can_run, target, sha256(content)?);
            members.insert(sha256(&mut inner.as_os_str().as_encoded_bytes())?, digest_of(&member));
        }
        match (header.entry_type(), link) {
            (EntryType::Directory | EntryType::XGlobalHeader, _) => {}
            (EntryType::Regular, _) => drop(files.insert(inner)),
            (EntryType::Link, Some(target)) if files.contains(&plain(&target)) => {}
            (EntryType::Symlink, Some(target)) if !files.contains(&inner) => {
                check_link(&inner, &target)?;
                links.insert(inner);
            }
            _ => refuse!(
                Invalid,
                "{path:?} in the package is not a file, a folder or a link within it"
            ),
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(Package { bytes: total, digest: digest_of(&members) })
}

fn sha256(content: &mut dyn Read) -> Result<String> {
    let (mut digest, mut buffer) = (Context::new(&SHA256), [0; 1 << 14]);
    loop {
        match content.read(&mut buffer).map_err(damaged)? {
            0 => return Ok(hex(digest.finish().as_ref())),
            read => digest.update(&buffer[..read]),
        }
    }
}

struct Rationed<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        let left = self.1.get().checked_sub(read as u64);
        self.1.set(left.ok_or_else(|| io::Error::other("a header is over 64 KiB"))?);
        Ok(read)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use flate2::write::GzEncoder;

    use super::*;

    /// Each member is a name and, for a link, its target.
    pub fn archive_of(members: &[(&str, EntryType, &str)]) -> tempfile::NamedTempFile {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut archive = tar::Builder::new(GzEncoder::new(&file, Default::default()));
        for (name, kind, target) in members {
            let mut header = Header::new_gnu();
            // The crate's own setters refuse such names.
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_link_name_literal(target).unwrap();
            header.set_entry_type(*kind);
            let size = if *kind == EntryType::GNULongName { 1 << 20 } else { 0 };
            header.set_size(size);
            header.set_cksum();
            archive.append(&header, io::repeat(b'a').take(size)).unwrap();
        }
        archive.into_inner().unwrap().finish().unwrap();
        file
    }

    fn verdict(members: &[(&str, EntryType, &str)]) -> Result<(), String> {
        check_package(archive_of(members).path(), 1 << 30).map(drop).map_err(|error| error.message)
    }

    #[test]
    fn nothing_may_land_outside_the_folder() {
        use EntryType::{Char, Directory, GNULongName, Link, Regular, Symlink};
        let sound = [
            ("./", Directory, ""),
            ("./a/f", Regular, ""),
            ("a/l", Symlink, "../a/f"),
            ("h", Link, "./a/f"),
        ];
        assert_eq!(verdict(&sound), Ok(()));
        for members in [
            &[("../f", Regular, "")][..],
            &[("/etc/f", Regular, "")],
            &[("l", Symlink, "/etc")],
            &[("a/l", Symlink, "../..")],
            &[("a/l", Symlink, ".."), ("m", Symlink, "a/l/..")],
            &[("l", Symlink, "."), ("l/m", Symlink, "..")],
            &[("a/l", Symlink, ".."), ("h", Link, "a/l")],
            &[("tty", Char, "")],
            &[("././@LongLink", GNULongName, ""), ("f", Regular, "")],
        ] {
            assert!(verdict(members).is_err(), "{members:?}");
        }
    }
}
