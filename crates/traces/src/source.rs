//! From bytes to lines of text: gzip, byte-order marks, line ends and the limits on size.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Chain, Cursor, ErrorKind, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::{Problem, TraceError};

/// A Torque record names every core, so a job of 100,000 cores takes some 2 MiB.
pub const MAX_LINE_BYTES: usize = 16 << 20;
/// Five million whole HTCondor job ads take some 25 GB.
pub const MAX_TEXT_BYTES: u64 = 64 << 30;
/// How much text the format is recognised from.
const HEAD_BYTES: u64 = 1 << 20;

type Rewound<R> = Chain<Cursor<Vec<u8>>, R>;

/// The text of a trace as UTF-8, whose start can be looked at before it is read.
///
/// Its read errors go through [`problem_of`].
pub struct Source<'a>(Rewound<Box<dyn Read + 'a>>);

impl<'a> Source<'a> {
    pub fn open(input: impl Read + 'a) -> Result<Self, Problem> {
        let input = peek(input, 2)?;
        let bytes: Box<dyn Read + 'a> = if input.get_ref().0.get_ref() == b"\x1f\x8b" {
            Box::new(Gzip(MultiGzDecoder::new(input)))
        } else {
            Box::new(input)
        };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let limited: Box<dyn Read + 'a> = Box::new(Limited { text, room: MAX_TEXT_BYTES });
        peek(limited, HEAD_BYTES).map(Self)
    }

    pub fn head(&self) -> &[u8] {
        self.0.get_ref().0.get_ref()
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

/// Recovers the problem that a layer of [`Source`] sent through `io::Error`.
pub fn problem_of(error: io::Error) -> Problem {
    error.downcast().unwrap_or_else(Problem::Io)
}

fn peek<R: Read>(mut input: R, bytes: u64) -> Result<Rewound<R>, Problem> {
    let mut head = Vec::new();
    input.by_ref().take(bytes).read_to_end(&mut head).map_err(problem_of)?;
    Ok(Cursor::new(head).chain(input))
}

struct Gzip<R>(MultiGzDecoder<R>);

impl<R: Read> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => io::Error::other(Problem::CutGzip),
            ErrorKind::InvalidInput | ErrorKind::InvalidData => {
                io::Error::other(Problem::DamagedGzip(error))
            }
            _ => error,
        })
    }
}

struct Limited<R> {
    text: R,
    room: u64,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        let room = self.room.checked_sub(length as u64);
        self.room = room.ok_or_else(|| io::Error::other(Problem::TooLarge))?;
        Ok(length)
    }
}

/// Splits text at LF, CRLF or CR.
pub struct Lines<'a> {
    input: BufReader<Box<dyn Read + 'a>>,
    bytes: Vec<u8>,
    number: u64,
    after_cr: bool,
    ended_mid_line: bool,
}

pub struct Line<'a> {
    pub number: u64,
    pub text: Cow<'a, str>,
    /// False only if the file stops in this line.
    pub has_end: bool,
}

impl<'a> Lines<'a> {
    pub fn new(text: impl Read + 'a) -> Self {
        Self {
            input: BufReader::with_capacity(1 << 16, Box::new(text)),
            bytes: Vec::new(),
            number: 0,
            after_cr: false,
            ended_mid_line: false,
        }
    }

    /// The next line that is neither blank nor the fence of a pasted code block.
    pub fn next(&mut self) -> Result<Option<Line<'_>>, TraceError> {
        loop {
            self.number += 1;
            let has_end = self.fill().map_err(|problem| problem.at(self.number))?;
            let content = self.bytes.trim_ascii();
            if !content.is_empty() && !content.starts_with(b"```") {
                self.ended_mid_line = !has_end;
                // The strict check is several times faster than the lossy one.
                let text = str::from_utf8(&self.bytes)
                    .map_or_else(|_| String::from_utf8_lossy(&self.bytes), Cow::Borrowed);
                return Ok(Some(Line { number: self.number, text, has_end }));
            }
            if !has_end {
                return Ok(None);
            }
        }
    }

    pub fn ended_mid_line(&self) -> bool {
        self.ended_mid_line
    }

    /// Reads one line into `bytes`, and tells whether it had an end.
    fn fill(&mut self) -> Result<bool, Problem> {
        self.bytes.clear();
        loop {
            let chunk = match self.input.fill_buf() {
                Ok([]) => return Ok(false),
                Ok(chunk) => chunk,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(problem_of(error)),
            };
            if std::mem::take(&mut self.after_cr) && chunk[0] == b'\n' {
                self.input.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', chunk);
            let length = end.unwrap_or(chunk.len());
            if self.bytes.len() + length > MAX_LINE_BYTES {
                return Err(Problem::LongLine);
            }
            self.bytes.extend_from_slice(&chunk[..length]);
            self.after_cr = chunk.get(length) == Some(&b'\r');
            self.input.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_refused_just_past_its_limit() {
        let read = |room| Limited { text: &b"12345"[..], room }.read_to_end(&mut Vec::new());
        assert_eq!(read(5).unwrap(), 5);
        assert!(matches!(problem_of(read(4).unwrap_err()), Problem::TooLarge));
    }
}
