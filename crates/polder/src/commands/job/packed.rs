//! A directory, packed for sending.

use std::fs::File;
use std::io::Seek;
use std::os::fd::AsRawFd;
use std::path::Path;

use anyhow::Result;
use polder_jobs::{Contents, Download, OnFile, check_package};
use polder_model::{count, printable};

use super::{Session, merge};
use crate::output::Output;
use crate::show::transfer_bar;

pub struct Packed(File);

/// What would be packed of `folder`, for a job whose results go to `output`.
pub fn contents(session: &Session, folder: &Path, output: Option<&Path>) -> Result<Contents> {
    let state = session.config.own_state_dir.as_deref();
    Ok(Contents::of(folder, output, state, &merge::untouched_files(session))?)
}

/// Refuses a directory in which the command could not start.
pub fn check(
    contents: &Contents,
    command: &[String],
    image: Option<&str>,
    output: Output,
) -> Result<()> {
    if let Some(first) = contents.earlier_outputs.first() {
        output.warn(format_args!(
            "the package leaves out {}, such as {}; --input job:ID sends a job's results",
            count(contents.earlier_outputs.len(), "earlier result"),
            printable(&first.to_string_lossy())
        ));
    }
    for file in &contents.earlier_merges {
        output.warn(format_args!(
            "the package leaves out {file:?}, which a merge wrote; `touch` it to have it packed"
        ));
    }
    if let Some(file) = contents.secret() {
        output.warn(format_args!(
            "{file:?} is packed, and may hold secrets; list it in .polderignore unless the job needs it"
        ));
    }
    contents.check_command(command)?;
    Ok(image.map_or(Ok(()), |image| contents.check_image(image))?)
}

impl Packed {
    pub fn of(contents: &Contents) -> Result<Self> {
        let file = tempfile::tempfile().on_file("write to", &std::env::temp_dir())?;
        let packing = transfer_bar("packing", contents.bytes());
        contents.pack(&file, &|bytes| packing.inc(bytes))?;
        Ok(Self(file))
    }

    /// From its start.
    pub fn read(&self) -> polder_jobs::Result<Download> {
        let open = || {
            let mut content = self.0.try_clone()?;
            content.rewind()?;
            let bytes = content.metadata()?.len();
            let content = Box::new(transfer_bar("sending", bytes).wrap_read(content));
            Ok::<_, std::io::Error>(Download { bytes, content })
        };
        open().on_file("read", &std::env::temp_dir())
    }

    pub fn digest(&self) -> Result<String> {
        let path = format!("/proc/self/fd/{}", self.0.as_raw_fd());
        Ok(check_package(Path::new(&path), u64::MAX)?.digest)
    }
}
