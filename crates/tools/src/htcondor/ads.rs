//! Reads ads, and gives typed access to their attributes.

use std::io::Read;

use polder_classad::{Ad, AdReader, Ads, ReadError, Value, read_ads};
use polder_model::{Name, Timestamp};

use polder_process::{in_parallel, shares};

/// How the tools print the end of one ad and the start of the next. No JSON string can hold it.
const BETWEEN_ADS: &[u8] = b"\n}\n,\n{";
const BYTES_WORTH_A_THREAD: usize = 2 << 20;

/// Reads ads in any form. A large answer in the tools' JSON is read on several cores.
pub fn read(bytes: &[u8]) -> Result<Ads, ReadError> {
    // Only a reading of the whole can name the line of an error.
    read_in_pieces(bytes, shares(bytes.len(), BYTES_WORTH_A_THREAD))
        .map_or_else(|| read_ads(bytes), Ok)
}

fn read_in_pieces(bytes: &[u8], pieces: usize) -> Option<Ads> {
    let mut rest = bytes.strip_prefix(b"[")?.trim_ascii_end().strip_suffix(b"]")?;
    let (length, mut parts) = (rest.len() / pieces + 1, Vec::new());
    while let Some(at) = rest.get(length..).and_then(|it| memchr::memmem::find(it, BETWEEN_ADS)) {
        parts.push(&rest[..length + at + "\n}".len()]);
        rest = &rest[length + at + BETWEEN_ADS.len() - "{".len()..];
    }
    parts.push(rest);
    let read_part = |part: &&[u8]| {
        let mut reader = AdReader::new(b"[".chain(*part).chain(&b"]"[..]));
        let ads = reader.by_ref().collect::<Result<Vec<_>, _>>().ok()?;
        Some((ads, reader.take_problems()))
    };
    in_parallel(&parts, read_part).into_iter().try_fold(Ads::default(), |mut all, part| {
        let (ads, problems) = part?;
        all.ads.extend(ads);
        all.problems.extend(problems);
        Some(all)
    })
}

pub trait Fields {
    /// An attribute that depends on neither a match nor the time.
    fn value(&self, name: &str) -> Value;

    fn text(&self, name: &str) -> Option<Name> {
        if let Value::Str(text) = self.value(name) { Some(text) } else { None }
    }

    fn int(&self, name: &str) -> Option<i64> {
        self.value(name).as_int()
    }

    fn time(&self, name: &str) -> Option<Timestamp> {
        self.int(name).map(Timestamp)
    }

    /// A number of things, which is zero if the attribute is missing or negative.
    fn amount(&self, name: &str) -> u64 {
        self.int(name).map_or(0, |number| number.max(0).unsigned_abs())
    }

    fn is_true(&self, name: &str) -> bool {
        self.value(name).as_bool() == Some(true)
    }

    fn text_is(&self, name: &str, expected: &str) -> bool {
        self.text(name).is_some_and(|text| text.eq_ignore_ascii_case(expected))
    }
}

impl Fields for Ad {
    fn value(&self, name: &str) -> Value {
        let Some(expr) = self.get(name) else { return Value::Undefined };
        expr.as_literal().cloned().unwrap_or_else(|| expr.eval(self, None, 0))
    }
}

/// A figure from outside, brought within the range of polder's own.
pub fn clamped(number: i64) -> u32 {
    u32::try_from(number.max(0)).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_give_the_ads_of_the_whole_or_nothing() {
        let ads: Vec<_> = (0..20).map(|it| format!("{{\n  \"A\": [{it}]\n}}\n")).collect();
        let text = format!("[\n{}]\n", ads.join(",\n"));
        let whole = read_ads(text.as_bytes()).unwrap().ads;
        for pieces in 1..30 {
            assert_eq!(read_in_pieces(text.as_bytes(), pieces).unwrap().ads, whole);
            let cut_short = &text[..text.find("[17]").unwrap() + 4];
            assert!(read_in_pieces(cut_short.as_bytes(), pieces).is_none());
        }
    }
}
