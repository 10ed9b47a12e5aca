//! The input as UTF-8, with a count of lines and a limit on the size of one ad.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::{MAX_AD_BYTES, ReadError};

/// Room for many ads, since one that lies across the end is slower to read.
const BUFFER_BYTES: usize = 256 << 10;

pub(super) struct Source<R> {
    input: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    line: usize,
    ad_bytes: usize,
}

impl<R: Read> Source<R> {
    pub fn new(input: R) -> Self {
        let decoded =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        Self { input: BufReader::with_capacity(BUFFER_BYTES, decoded), line: 1, ad_bytes: 0 }
    }

    /// The line of the next byte.
    pub fn line(&self) -> usize {
        self.line
    }

    pub fn start_ad(&mut self) {
        self.ad_bytes = 0;
    }

    /// The bytes at hand, which are none only at the end.
    pub fn available(&mut self) -> Result<&[u8], ReadError> {
        let line = self.line;
        self.fill_buf().map_err(|cause| read_error(cause, line))
    }

    /// Skips white space, and shows the byte after it.
    pub fn peek_past_blanks(&mut self) -> Result<Option<u8>, ReadError> {
        loop {
            let bytes = self.available()?;
            let blanks = bytes.len() - bytes.trim_ascii_start().len();
            if blanks == 0 {
                return Ok(bytes.first().copied());
            }
            self.consume(blanks);
        }
    }

    /// Replaces `text` with the next line, and says whether there was one.
    pub fn next_line(&mut self, text: &mut Vec<u8>) -> Result<bool, ReadError> {
        text.clear();
        loop {
            let bytes = self.available()?;
            let end = memchr::memchr(b'\n', bytes);
            let length = end.map_or(bytes.len(), |it| it + 1);
            text.extend_from_slice(&bytes[..length]);
            self.input.consume(length);
            self.ad_bytes += length;
            if end.is_some() || length == 0 {
                self.line += usize::from(end.is_some());
                return Ok(!text.is_empty());
            }
        }
    }

    pub fn malformed(&self, cause: impl Into<String>) -> ReadError {
        ReadError::Malformed { line: self.line, cause: cause.into() }
    }

    pub fn truncated(&self) -> ReadError {
        ReadError::Truncated { line: self.line }
    }
}

pub(super) fn read_error(cause: io::Error, line: usize) -> ReadError {
    match cause.kind() {
        ErrorKind::FileTooLarge => ReadError::TooLarge { line },
        ErrorKind::UnexpectedEof => ReadError::Truncated { line },
        _ => ReadError::Io { line, cause },
    }
}

impl<R: Read> Read for Source<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl<R: Read> BufRead for Source<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.ad_bytes > MAX_AD_BYTES {
            return Err(ErrorKind::FileTooLarge.into());
        }
        self.input.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.input.buffer()[..length]).count();
        self.ad_bytes += length;
        self.input.consume(length);
    }
}
