//! Tells whether `-long` text was cut short. The form has no closing mark that must be there.

use std::collections::HashSet;
use std::io::{self, Read};

use super::attribute;

/// Enough for the last few dozen job ads.
const KEPT_BYTES: usize = 256 << 10;
/// By how many attributes whole ads may differ: a removed job lacks a few.
const USUAL_SPREAD: usize = 5;
const IN_EVERY_JOB: [&str; 5] = ["JobStatus", "Owner", "QDate", "RequestCpus", "RequestMemory"];

/// A reader that remembers the end of what went through it.
pub struct Tail<R> {
    input: R,
    bytes: Vec<u8>,
    line_ends: usize,
    at_end: bool,
}

impl<R: Read> Tail<R> {
    pub fn new(input: R) -> Self {
        Self { input, bytes: Vec::new(), line_ends: 0, at_end: false }
    }

    /// Whether the text stops in the middle of this line.
    pub fn stops_in_line(&self, line: usize) -> bool {
        self.stops_mid_line() && line > self.line_ends
    }

    /// Whether the text lacks the empty line or banner that HTCondor puts after every ad.
    pub fn stops_inside_an_ad(&self) -> bool {
        String::from_utf8_lossy(&self.bytes).lines().next_back().is_some_and(|line| !ends_ad(line))
    }

    /// Whether an unclosed last ad lacks more than its empty line, which editors often drop.
    pub fn last_ad_is_cut(&self) -> bool {
        let text = String::from_utf8_lossy(&self.bytes);
        let lines: Vec<_> = text.lines().collect();
        let in_history_file = lines.iter().any(|line| is_banner(line));
        let mut ads = lines
            .rsplit(|line| ends_ad(line))
            .map(|ad| ad.iter().filter_map(|line| attribute(line)).collect::<Vec<_>>());
        let last = ads.next().unwrap_or_default();
        let earlier: Vec<_> = ads.filter(|ad| !ad.is_empty()).collect();
        let stops_in_value = last.last().is_some_and(|(_, value)| {
            value.is_empty() || value.replace("\\\"", "").matches('"').count() % 2 == 1
        });
        let Some(previous) = earlier.first() else { return in_history_file || stops_in_value };

        let names: HashSet<_> = last.iter().map(|&(name, _)| name).collect();
        let mut lacking = previous.iter().filter(|(name, _)| !names.contains(name));
        // Ads of one file order their attributes alike, so a whole one gets as far as some other.
        let stops_early =
            earlier.iter().filter_map(|ad| ad.last()).all(|(name, _)| !names.contains(name));
        let is_short = !text.ends_with('\n') || last.len() + USUAL_SPREAD < previous.len();
        in_history_file
            || stops_in_value
            || stops_early && is_short
            || lacking.any(|(name, _)| IN_EVERY_JOB.contains(name))
    }

    pub fn stops_mid_line(&self) -> bool {
        self.at_end && !self.bytes.ends_with(b"\n")
    }
}

impl<R: Read> Read for Tail<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        if self.bytes.len() > 8 * KEPT_BYTES {
            self.bytes.drain(..self.bytes.len() - KEPT_BYTES);
        }
        self.bytes.extend_from_slice(&buffer[..length]);
        self.line_ends += memchr::memchr_iter(b'\n', &buffer[..length]).count();
        self.at_end = length == 0;
        Ok(length)
    }
}

fn ends_ad(line: &str) -> bool {
    line.trim().is_empty() || is_banner(line)
}

fn is_banner(line: &str) -> bool {
    line.starts_with("***")
}
