//! Reads the end of one of a section's logs, for a page.

use std::collections::VecDeque;
use std::io::Read;

use polder_jobs::{MAX_TAIL_BYTES, plain_line};

pub const MAX_SHOWN_BYTES: usize = 256 << 10;
/// A running section sends its last lines whole, however long they are.
const MAX_READ_BYTES: u64 = 256 << 20;

pub struct Log {
    pub text: String,
    pub extent: Extent,
}

/// How much of the log is in the text.
#[derive(Debug, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// As many lines as were asked for.
    LastLines,
    /// Less than that, since the lines are long.
    LastBytes,
    /// Its end could not be reached.
    BrokenOff,
}

impl Log {
    /// `tail` should have one line more than `lines`, which shows whether the log has more.
    pub fn read(tail: impl Read, lines: usize) -> Self {
        let (mut tail, mut end) = (tail.take(MAX_READ_BYTES), VecDeque::new());
        let is_whole = loop {
            let read = std::io::copy(&mut tail.by_ref().take(1 << 20), &mut end);
            end.drain(..end.len().saturating_sub(MAX_TAIL_BYTES as usize));
            if !matches!(read, Ok(1..)) {
                break read.is_ok() && tail.limit() > 0;
            }
        };
        let is_full = end.len() as u64 >= MAX_TAIL_BYTES;
        let raw = String::from_utf8_lossy(end.make_contiguous());
        let all = Vec::from_iter(raw.lines());
        // Progress bars go first, so that they do not use up the room.
        let last = all[all.len().saturating_sub(lines)..].iter().map(|line| plain_line(line));
        let mut text = Vec::from_iter(last).join("\n");
        let excess = text.ceil_char_boundary(text.len().saturating_sub(MAX_SHOWN_BYTES));
        let extent = match all.len() > lines {
            _ if !is_whole => Extent::BrokenOff,
            _ if excess > 0 => Extent::LastBytes,
            true => Extent::LastLines,
            false if is_full => Extent::LastBytes,
            false => Extent::Whole,
        };
        Self { text: text.split_off(excess), extent }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_is_kept_and_any_cut_is_told() {
        let read = |text: &str| {
            let log = Log::read(text.as_bytes(), 2);
            (log.text, log.extent)
        };
        assert_eq!(read("a\nb\n"), ("a\nb".into(), Extent::Whole));
        assert_eq!(read("a\nb\nc"), ("b\nc".into(), Extent::LastLines));
        let bar = "\r 50%|##  |".repeat(50_000);
        assert_eq!(read(&format!("{bar}\rdone\nend")), ("done\nend".into(), Extent::Whole));
        let (text, extent) = read(&format!("{}\nends", "é".repeat(MAX_SHOWN_BYTES)));
        assert_eq!((text.len(), extent), (MAX_SHOWN_BYTES - 1, Extent::LastBytes));
        assert!(text.ends_with("é\nends"));
        // A folder opens, and cannot be read.
        let broken = Log::read(b"start".chain(std::fs::File::open("/").unwrap()), 2);
        assert_eq!((&*broken.text, broken.extent), ("start", Extent::BrokenOff));
    }
}
