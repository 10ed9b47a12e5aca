//! Files that appear whole or not at all, and locks that end with their process.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use polder_model::Seconds;
use polder_process::{folder_of, replace_file, sync_folder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::{ErrorKind, OnFile, Result, refuse};

/// Of scratch space and tokens.
pub const FORMAT: u32 = 1;
/// Begins the name of a file that is still being written.
pub const PARTIAL: &str = ".polder-";

/// Makes a folder, and any above it, that only this account can enter.
pub fn make_private(folder: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).on_file("make", folder)
}

/// Replaces a file with one that only this account can read.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_file(path, bytes).on_file("write", path)
}

pub fn write_script(path: &Path, text: &str) -> Result<()> {
    write_atomically(path, text.as_bytes())?;
    fs::set_permissions(path, Permissions::from_mode(0o700)).on_file("write", path)
}

/// Writes `length` bytes to a file that appears only once it is whole.
pub fn save(source: &mut dyn Read, length: u64, path: &Path, may_replace: bool) -> Result<()> {
    let mut write = || {
        let mut builder = tempfile::Builder::new();
        builder.prefix(PARTIAL).permissions(Permissions::from_mode(0o666));
        let mut file = builder.tempfile_in(folder_of(path))?;
        copy_exactly(source, length, file.as_file_mut())?;
        if may_replace { file.persist(path) } else { file.persist_noclobber(path) }?;
        sync_folder(folder_of(path))
    };
    write().on_file("write", path)
}

/// Fails if the source ends early. The bytes are on the disk when it returns.
pub fn copy_exactly(source: &mut dyn Read, length: u64, target: &mut File) -> io::Result<()> {
    let copied = io::copy(&mut BufReader::with_capacity(1 << 18, source.take(length)), target)?;
    if copied < length {
        let cause = format!("the transfer ended after {copied} of {length} bytes");
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, cause));
    }
    target.sync_all()
}

/// Makes the folder if need be, and writes to it, since permissions alone do not tell.
pub fn check_writable(folder: &Path) -> Result<()> {
    let write = || {
        fs::create_dir_all(folder)?;
        NamedTempFile::with_prefix_in(PARTIAL, folder)?.write_all(b"test")
    };
    write().on_file("write to", folder).map_err(|error| {
        ErrorKind::Invalid.saying(format!("{error}; choose another folder, or mend this one"))
    })
}

/// What root or anyone else wrote in the portal's folder, the portal could not read.
pub fn check_owner(folder: &Path) -> Result<()> {
    if fs::metadata(folder).is_ok_and(|it| it.uid() != rustix::process::geteuid().as_raw()) {
        refuse!(Forbidden, "{} is another account's; run this as that account", folder.display());
    }
    Ok(())
}

pub fn have_same_content(one: &Path, other: &Path) -> bool {
    let compare = || -> io::Result<bool> {
        let (mut one, mut other) = (BufReader::new(File::open(one)?), File::open(other)?);
        if one.get_ref().metadata()?.len() != other.metadata()?.len() {
            return Ok(false);
        }
        let mut theirs = Vec::new();
        loop {
            let ours = one.fill_buf()?;
            theirs.resize(ours.len(), 0);
            other.read_exact(&mut theirs)?;
            if ours.is_empty() || ours != theirs {
                return Ok(ours.is_empty());
            }
            one.consume(theirs.len());
        }
    };
    compare().unwrap_or(false)
}

pub fn write_record(path: &Path, record: &impl Serialize) -> Result<()> {
    write_atomically(path, &serde_json::to_vec(record).on_file("write", path)?)
}

/// Reads a record that has a `format` field, if the file is there.
pub fn read_record<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    read_record_up_to(FORMAT, path)
}

pub fn read_record_up_to<T: DeserializeOwned>(newest: u32, path: &Path) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        bytes => bytes.on_file("read", path)?,
    };
    let Versioned { format } = serde_json::from_slice(&bytes).on_file("read", path)?;
    if format > newest {
        refuse!(Failed, "{} was written by a newer polder; upgrade this one", path.display());
    }
    serde_json::from_slice(&bytes).map(Some).on_file("read", path)
}

pub fn open_lock(path: &Path) -> Result<File> {
    File::options().read(true).append(true).create(true).open(path).on_file("lock", path)
}

pub fn lock(path: &Path) -> Result<File> {
    let file = open_lock(path)?;
    file.lock().on_file("lock", path).map(|()| file)
}

/// Gives nothing if another holds it.
pub fn try_lock(path: &Path) -> Result<Option<File>> {
    let file = open_lock(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        outcome => outcome.on_file("lock", path).map(|()| Some(file)),
    }
}

/// The names in a folder; none if it is not there.
pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    polder_process::names_in(folder).on_file("list", folder)
}

/// A file that is not there is older than anything.
pub fn is_older(path: &Path, age: Seconds) -> bool {
    let changed = fs::metadata(path).and_then(|it| it.modified());
    changed.map_or(true, |it| it.elapsed().unwrap_or(Duration::ZERO) >= age.to_std())
}

pub fn random_hex(bytes: usize) -> Result<String> {
    let mut random = vec![0; bytes];
    if aws_lc_rs::rand::fill(&mut random).is_err() {
        refuse!(Failed, "this machine gives no random numbers");
    }
    Ok(hex(&random))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The SHA-256 of a value's JSON.
pub fn digest_of(value: &impl Serialize) -> String {
    hex(digest(&SHA256, &serde_json::to_vec(value).unwrap_or_default()).as_ref())
}
