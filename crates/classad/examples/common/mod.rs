//! Reads a file of ads for the examples.

use std::io::Read;

use anyhow::{Context, Result};
use flate2::read::MultiGzDecoder;
use polder_classad::{Ad, read_ads};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Reads a plain or gzipped file, and warns of its problems.
pub fn read_file(path: &str) -> Result<Vec<Ad>> {
    let cannot_read = || format!("cannot read {path}");
    let mut bytes = std::fs::read(path).with_context(cannot_read)?;
    if bytes.starts_with(&GZIP_MAGIC) {
        let packed = std::mem::take(&mut bytes);
        MultiGzDecoder::new(&packed[..]).read_to_end(&mut bytes).with_context(cannot_read)?;
    }
    let read = read_ads(&bytes).with_context(cannot_read)?;
    for problem in &read.problems {
        eprintln!("warning: {path}: {problem}");
    }
    Ok(read.ads)
}

/// Reads the ads whose `MyType` is `Machine`.
pub fn read_slots(path: &str) -> Result<Vec<Ad>> {
    let mut ads = read_file(path)?;
    ads.retain(|ad| {
        ad.eval("MyType", None, 0).as_str().is_some_and(|it| it.eq_ignore_ascii_case("Machine"))
    });
    Ok(ads)
}
