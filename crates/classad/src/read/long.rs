//! The `-long` form and the history file: `Name = expression` lines, with a gap after each ad.

use std::io::Read;

use super::{Builder, ReadError, Source};
use crate::Ad;
use crate::syntax::{Escapes, parse};

pub(super) fn read_ad(
    source: &mut Source<impl Read>,
    builder: &mut Builder,
) -> Result<Option<Ad>, ReadError> {
    let mut buffer = Vec::new();
    let mut begun = false;
    loop {
        let line = source.line();
        let more = next_line(source, &mut buffer)?;
        let text = buffer.trim_ascii();
        if text.is_empty() || text.starts_with(b"***") || is_title(text) {
            if begun || !more {
                return Ok(begun.then(|| builder.finish()));
            }
        } else if let Some((name, value)) = split_attribute(text) {
            if !std::mem::replace(&mut begun, true) {
                builder.begin(line);
            }
            if let Some(name) = builder.name(name) {
                builder.add(|| line, name, value, |text| parse(text, Escapes::Old));
            }
        } else if !text.starts_with(b"#") {
            return Err(stray(line, text));
        }
    }
}

/// Skips condor_q's `-- Schedd:` lines and comments, and shows the byte after them.
pub(super) fn skip_titles(source: &mut Source<impl Read>) -> Result<Option<u8>, ReadError> {
    loop {
        match source.peek_past_blanks()? {
            Some(b'-' | b'#') => {
                let (line, mut text) = (source.line(), Vec::new());
                next_line(source, &mut text)?;
                if text.starts_with(b"-") && !is_title(&text) {
                    return Err(stray(line, &text));
                }
            }
            next => return Ok(next),
        }
    }
}

/// Refuses lines that end in a bare CR. To split at each would cut up a string that holds one.
fn next_line(source: &mut Source<impl Read>, text: &mut Vec<u8>) -> Result<bool, ReadError> {
    let line = source.line();
    let more = source.next_line(text)?;
    let inner = text.trim_ascii();
    if memchr::memchr(b'\r', inner).is_some() && (!text.ends_with(b"\n") || has_unquoted_cr(inner))
    {
        let cause = r"the lines end in CR alone, which `tr '\r' '\n'` mends";
        return Err(ReadError::Malformed { line, cause: cause.into() });
    }
    Ok(more)
}

fn has_unquoted_cr(text: &[u8]) -> bool {
    let mut in_string = false;
    text.windows(2).any(|pair| {
        in_string ^= pair[1] == b'"' && pair[0] != b'\\';
        pair[1] == b'\r' && !in_string
    })
}

/// condor_q's `-- Failed to fetch ads` is no title: it means that the list is incomplete.
fn is_title(text: &[u8]) -> bool {
    ["-- Schedd:", "-- Submitter:", "All queues are empty"]
        .iter()
        .any(|it| text.starts_with(it.as_bytes()))
}

fn stray(line: usize, text: &[u8]) -> ReadError {
    let start: String = String::from_utf8_lossy(text.trim_ascii()).chars().take(60).collect();
    ReadError::Malformed { line, cause: format!("{start:?} is not of the form `Name = value`") }
}

fn split_attribute(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let equals = memchr::memchr(b'=', text)?;
    let name = match text[..equals].trim_ascii_end() {
        [b'\'', quoted @ .., b'\''] => quoted,
        [] => return None,
        name if name.iter().all(|it| it.is_ascii_alphanumeric() || b"_.-".contains(it)) => name,
        _ => return None,
    };
    Some((name, text[equals + 1..].trim_ascii_start()))
}
