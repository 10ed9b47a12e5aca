//! The server's accounting logs, for `polder advise`.

use std::io;
use std::path::{Path, PathBuf};

use polder_model::Timestamp;
use polder_process::{CallError, failed};

use crate::History;

/// Where OpenPBS and Torque are installed by default.
const HOMES: [&str; 2] = ["/var/spool/pbs", "/var/spool/torque"];
const MOST_BYTES: usize = 1 << 30;

/// Only root on the server's own host can read them.
pub(super) fn history(since: Timestamp) -> Result<History, CallError> {
    let mut homes =
        std::env::var_os("PBS_HOME").map(PathBuf::from).into_iter().chain(HOMES.map(PathBuf::from));
    let folder =
        homes.find(|home| home.exists()).unwrap_or(HOMES[0].into()).join("server_priv/accounting");
    let source = folder.display().to_string();
    let (text, is_cut) = ends_since(&folder, since)
        .map_err(|error| failed(format!("cannot read {source}: {error}")))?;
    Ok(History { source, text, is_cut })
}

/// The records of jobs' ends, from the newest file back, and whether files are left out.
fn ends_since(folder: &Path, since: Timestamp) -> io::Result<(Vec<u8>, bool)> {
    let first_day =
        jiff::Timestamp::from_second(since.0).unwrap_or_default().strftime("%Y%m%d").to_string();
    let names = std::fs::read_dir(folder)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut days = names.collect::<io::Result<Vec<String>>>()?;
    days.retain(|name| {
        name.len() == first_day.len()
            && name.bytes().all(|byte| byte.is_ascii_digit())
            && *name >= first_day
    });
    days.sort();
    let mut text = Vec::new();
    while text.len() < MOST_BYTES
        && let Some(day) = days.pop()
    {
        let log = std::fs::read(folder.join(day))?;
        let is_end = |line: &&[u8]| {
            line.ends_with(b"\n") && line.split(|byte| *byte == b';').nth(1) == Some(b"E")
        };
        text.extend(log.split_inclusive(|byte| *byte == b'\n').filter(is_end).flatten());
    }
    Ok((text, !days.is_empty()))
}
