//! What a wrapper sent on its standard output, which is all that is left of a section that was stopped.
//!
//! Each record is a result and an archive, followed by a line that gives their lengths.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

const TRAILER: &[u8] = b"\npolder-record ";
/// Twice the largest record, since the last may be cut short.
const MAX_END_BYTES: u64 = 33 << 20;

#[derive(Debug, Default, PartialEq)]
pub struct LastRecord {
    pub result: Vec<u8>,
    pub archive: Vec<u8>,
    /// Whether the wrapper will send no other.
    pub is_final: bool,
}

impl LastRecord {
    pub fn read(path: &Path) -> Option<Self> {
        let length = path.symlink_metadata().ok().filter(|it| it.is_file())?.len();
        let (mut file, mut end) = (File::open(path).ok()?, Vec::new());
        file.seek(SeekFrom::Start(length.saturating_sub(MAX_END_BYTES))).ok()?;
        file.take(MAX_END_BYTES).read_to_end(&mut end).ok()?;
        Self::parse(&end)
    }

    fn parse(stream: &[u8]) -> Option<Self> {
        memchr::memmem::rfind_iter(stream, TRAILER).find_map(|at| {
            let (before, after) = (&stream[..at], &stream[at + TRAILER.len()..]);
            let line = str::from_utf8(&after[..after.iter().take(80).position(|it| *it == b'\n')?]);
            let mut words = line.ok()?.split_whitespace();
            let mut length = || words.next()?.parse::<usize>().ok();
            let (result, archive) = (length()?, length()?);
            let (before, archive) = before.split_at(before.len().checked_sub(archive)?);
            Some(Self {
                result: before[before.len().checked_sub(result)?..].to_vec(),
                archive: archive.to_vec(),
                is_final: words.next()? == "last",
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_record_that_is_cut_short_leaves_the_one_before(cut in 0..36usize, noise in "[a-z\n ]{0,9}") {
            let next = &"wall=9\nlonger\npolder-record 7 6 last\n"[..cut];
            let stream = format!("{noise}wall=1\ngz\npolder-record 7 2 so-far\n{next}");
            let first = LastRecord { result: "wall=1\n".into(), archive: "gz".into(), is_final: false };
            prop_assert_eq!(LastRecord::parse(stream.as_bytes()), Some(first));
        }
    }
}
