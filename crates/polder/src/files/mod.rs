//! Reads the files that users name, within limits, and writes them.

mod outputs;

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use polder_process::read_at_most;

pub use self::outputs::check_outputs;

pub const MAX_CONFIG_MIB: u64 = 4;
/// `condor_status -long` takes about 20 kB a slot, so this is a pool of 100,000 slots.
pub const MAX_SAVED_OUTPUT_MIB: u64 = 2048;

const GZIP_START: &[u8] = &[0x1f, 0x8b];

/// A gzipped file is unpacked.
pub fn read_bytes(path: &Path, most_mib: u64) -> Result<Vec<u8>> {
    let most = most_mib << 20;
    let too_large =
        || format!("{} is over {most_mib} MiB; check that it is the right file", path.display());
    let cannot_read = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(cannot_read)?;
    ensure!(file.metadata().with_context(cannot_read)?.len() <= most, too_large());
    // A pipe has no length to ask for.
    let bytes = read_at_most(file, most).with_context(cannot_read)?.with_context(too_large)?;
    if !bytes.starts_with(GZIP_START) {
        return Ok(bytes);
    }
    let not_whole = || format!("{} is not a whole file; copy it again", path.display());
    let unpacked = read_at_most(MultiGzDecoder::new(&bytes[..]), most).with_context(not_whole)?;
    unpacked.with_context(too_large)
}

/// Reads a small file as UTF-8, or as what its byte-order mark says.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_bytes(path, MAX_CONFIG_MIB)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub fn write_result(path: &Path, text: &str) -> Result<()> {
    std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

/// The file is for this account's eyes only.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    let write = |mut file: File| {
        if file.metadata()?.is_file() {
            file.set_permissions(Permissions::from_mode(0o600))?;
        }
        file.write_all(bytes)
    };
    file.and_then(write).with_context(|| format!("cannot write {}", path.display()))
}

/// `FILE:LINE: KEY: what is wrong`, from an error that knows only its place in the text.
pub fn explain_toml_error(path: &Path, text: &str, error: &toml::de::Error) -> String {
    explain_at(path, text, error.span().map(|span| span.start), error.message().trim())
}

pub fn explain_at(path: &Path, text: &str, offset: Option<usize>, message: &str) -> String {
    let file = path.display();
    let Some(before) = offset.and_then(|offset| text.get(..offset)) else {
        return format!("{file}: {message}");
    };
    let number = before.matches('\n').count() + 1;
    let lines: Vec<&str> = text.lines().take(number).map(str::trim).collect();
    let line = lines.get(number - 1).copied().unwrap_or_default();
    let is_header = |line: &&&str| line.starts_with('[') && !line.contains('=');
    let table = lines
        .iter()
        .rfind(is_header)
        .and_then(|header| header.trim_start_matches('[').split(']').next());
    // A value may span lines, so its key is the last since the table began.
    let mut in_table = lines
        .iter()
        .rev()
        .take_while(|line| !is_header(line))
        .filter(|line| !line.starts_with('#'));
    let key = in_table.find_map(|line| Some(line.split_once('=')?.0.trim()));
    let key: Vec<&str> = table.into_iter().chain(key).collect();
    let key = if key.is_empty() { String::new() } else { format!("{}: ", key.join(".")) };
    let excerpt: String = line.chars().take(120).collect();
    format!("{file}:{number}: {key}{message}\n  {number} | {}", polder_model::printable(&excerpt))
}
