//! Reads the ads that HTCondor's tools print with `-long`, `-json` and `-xml`.

mod builder;
mod json;
mod long;
mod plain;
mod source;
mod xml;

use std::io::{self, BufRead};

use builder::Builder;
use source::Source;

use crate::Ad;

/// The most text that one ad may take.
const MAX_AD_BYTES: usize = 64 << 20;

/// Reads every ad, in whichever form the bytes turn out to be.
pub fn read_ads(bytes: &[u8]) -> Result<Ads, ReadError> {
    let mut reader = AdReader::new(bytes);
    let ads = reader.by_ref().collect::<Result<_, _>>()?;
    Ok(Ads { ads, problems: reader.take_problems() })
}

/// The ads of a file, and what was wrong in it without making it unreadable.
#[derive(Clone, Debug, Default)]
pub struct Ads {
    pub ads: Vec<Ad>,
    pub problems: Vec<Problem>,
}

/// A flaw in one attribute. If the attribute did not parse, it evaluates to error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {attribute}: {cause}")]
pub struct Problem {
    pub line: usize,
    pub attribute: String,
    pub cause: String,
}

/// Why the input as a whole cannot be trusted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    #[error("line {line}: {cause}; expected ads as HTCondor prints them with -long, -json or -xml")]
    Malformed { line: usize, cause: String },
    #[error("line {line}: the input is cut short; save the command's whole output again")]
    Truncated { line: usize },
    #[error("line {line}: one ad is larger than {} MB; check that this is a file of ads", MAX_AD_BYTES >> 20)]
    TooLarge { line: usize },
    #[error("line {line}: {cause}")]
    Io { line: usize, cause: io::Error },
}

/// Reads ads one at a time, in bounded memory. It ends after the first error.
pub struct AdReader<R> {
    source: Source<R>,
    builder: Builder,
    form: Form,
}

enum Form {
    Unknown,
    Long,
    Json(json::Place),
    Xml(xml::Place),
    Failed,
}

impl<R: BufRead> AdReader<R> {
    pub fn new(input: R) -> Self {
        Self { source: Source::new(input), builder: Builder::default(), form: Form::Unknown }
    }

    /// Keeps only these attributes, and does not parse the others. An ad with none is still read.
    pub fn keeping<S: AsRef<str>>(mut self, names: impl IntoIterator<Item = S>) -> Self {
        self.builder.keep_only(names);
        self
    }

    /// The line on which the latest ad began.
    pub fn line(&self) -> usize {
        self.builder.first_line()
    }

    /// The problems met since the last call. At most 10,000 are held.
    pub fn take_problems(&mut self) -> Vec<Problem> {
        self.builder.take_problems()
    }

    fn read(&mut self) -> Result<Option<Ad>, ReadError> {
        let Self { source, builder, form } = self;
        if let Form::Unknown = form {
            *form = match long::skip_titles(source)? {
                Some(b'[' | b'{') => Form::Json(json::Place::default()),
                Some(b'<') => Form::Xml(xml::Place::default()),
                _ => Form::Long,
            };
        }
        source.start_ad();
        match form {
            Form::Long => long::read_ad(source, builder),
            Form::Json(place) => json::read_ad(source, builder, place),
            Form::Xml(place) => xml::read_ad(source, builder, place),
            Form::Unknown | Form::Failed => Ok(None),
        }
    }
}

impl<R: BufRead> Iterator for AdReader<R> {
    type Item = Result<Ad, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().inspect_err(|_| self.form = Form::Failed).transpose()
    }
}
