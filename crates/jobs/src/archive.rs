//! Tells a section's archive from any other file, by its content.

use std::fs::File;
use std::io::{self, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;

use flate2::read::{GzDecoder, MultiGzDecoder};

use crate::package::visit_archive;

/// Opening a pipe would wait for ever.
fn open(path: &Path) -> Option<File> {
    path.is_file().then(|| File::open(path).ok())?
}

/// The end of a gzip file, which holds the CRC-32 and the length of its content.
pub fn checksum(path: &Path) -> Option<u64> {
    let (file, mut end) = (open(path)?, [0; 8]);
    file.read_exact_at(&mut end, file.metadata().ok()?.len().checked_sub(8)?).ok()?;
    Some(u64::from_be_bytes(end))
}

/// Whether the content still has that checksum. It reads the whole file.
pub fn is_intact(path: &Path) -> bool {
    let read = |file| io::copy(&mut MultiGzDecoder::new(BufReader::new(file)), &mut io::sink());
    open(path).is_some_and(|file| read(file).is_ok())
}

/// The comment in the gzip header, where a section's wrapper names the section.
pub fn mark(path: &Path) -> Option<String> {
    String::from_utf8(GzDecoder::new(open(path)?).header()?.comment()?.to_vec()).ok()
}

/// Whether some section made it: it begins with the logs, in a folder that ends as its own name does.
pub fn is_an_output(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let Some(stem) = name.strip_suffix(".tar.gz").filter(|_| path.is_file()) else { return false };
    let mut parts = stem.trim_end_matches(".failed").rsplit('-');
    let (Some(section), Some(job)) = (parts.next(), parts.next()) else { return false };
    let mut is_output = false;
    let _ = visit_archive(path, u64::MAX, |first| {
        is_output = first.path.to_string_lossy().ends_with(&format!("-{job}-{section}/stdout"));
        Ok(std::ops::ControlFlow::Break(()))
    });
    is_output
}
