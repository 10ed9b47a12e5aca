//! The `-xml` form. Each value is rewritten in ClassAd syntax and then parsed like any other.

use std::io::{self, Read};

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::source::read_error;
use super::{Builder, ReadError, Source, long};
use crate::syntax::{Escapes, parse};
use crate::{Ad, quote};

/// Where the reader stands between two ads.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Place {
    #[default]
    Start,
    InDocument,
    AfterDocument,
}

pub(super) fn read_ad(
    source: &mut Source<impl Read>,
    builder: &mut Builder,
    place: &mut Place,
) -> Result<Option<Ad>, ReadError> {
    loop {
        long::skip_titles(source)?;
        let mut tokens = Tokens::new(source);
        *place = match (*place, tokens.next()?) {
            (Place::AfterDocument, Token::End) => return Ok(None),
            (_, Token::End) => return Err(source.truncated()),
            (Place::InDocument, Token::Open(Tag::Ad, _)) => {
                return read_attributes(&mut tokens, builder).map(Some);
            }
            (Place::Start | Place::AfterDocument, Token::Open(Tag::Document, _)) => {
                if tokens.close_follows { Place::AfterDocument } else { Place::InDocument }
            }
            (Place::InDocument, Token::Close(Tag::Document)) => Place::AfterDocument,
            (Place::InDocument, Token::Ignored) => Place::InDocument,
            (_, Token::Ignored) => Place::Start,
            _ => return Err(tokens.misplaced()),
        };
    }
}

fn read_attributes(tokens: &mut Tokens<impl Read>, builder: &mut Builder) -> Result<Ad, ReadError> {
    builder.begin(tokens.line());
    loop {
        match tokens.next()? {
            Token::Close(Tag::Ad) => return Ok(builder.finish()),
            Token::Open(Tag::Attribute, name) => {
                let line = tokens.line();
                let text = read_value(tokens)?;
                if let Some(name) = builder.name(name.as_bytes()) {
                    builder.add(|| line, name, text.as_bytes(), |it| parse(it, Escapes::New));
                }
            }
            Token::Text(text) if text.trim().is_empty() => {}
            Token::Ignored => {}
            Token::End => return Err(tokens.reader.get_ref().truncated()),
            _ => return Err(tokens.misplaced()),
        }
    }
}

/// Reads to the end of the open attribute.
fn read_value(tokens: &mut Tokens<impl Read>) -> Result<String, ReadError> {
    let mut open = vec![Tag::Attribute];
    let (mut out, mut content) = (String::new(), String::new());
    loop {
        match tokens.next()? {
            Token::Open(tag, argument) => {
                if open.last() == Some(&Tag::List) && !out.ends_with('{') {
                    out.push(',');
                }
                match tag {
                    Tag::Ad => out.push('['),
                    Tag::List => out.push('{'),
                    Tag::Attribute => {
                        out +=
                            &format!("'{}'=", argument.replace('\\', "\\\\").replace('\'', "\\'"));
                    }
                    Tag::Bool => out += if argument.starts_with('t') { "true" } else { "false" },
                    _ => {}
                }
                open.push(tag);
                content.clear();
            }
            Token::Text(text) => content += &text,
            Token::Close(tag) if open.pop() == Some(tag) => {
                if open.is_empty() {
                    return Ok(out);
                }
                out += &ending(tag, &content);
            }
            Token::Close(_) => return Err(tokens.misplaced()),
            Token::Ignored => {}
            Token::End => return Err(tokens.reader.get_ref().truncated()),
        }
    }
}

/// The ClassAd text that is due when an element closes.
fn ending(tag: Tag, content: &str) -> String {
    match tag {
        Tag::Ad => "]".into(),
        Tag::List => "}".into(),
        Tag::Attribute => ";".into(),
        Tag::Undefined => "undefined".into(),
        Tag::Error => "error".into(),
        Tag::Bool | Tag::Document => String::new(),
        Tag::Verbatim => content.into(),
        Tag::Real => match content.trim().parse() {
            Ok(real) => crate::Value::Real(real).to_string(),
            Err(_) => content.into(),
        },
        Tag::AbsTime => format!("absTime({})", quote(content)),
        Tag::RelTime => format!("relTime({})", quote(content)),
        Tag::String => {
            // HTCondor leaves C's escapes in the text, but none before a quote.
            let mut literal = String::from('"');
            let mut escaped = false;
            for it in content.chars() {
                literal.extend((it == '"' && !escaped).then_some('\\'));
                literal.push(it);
                escaped = it == '\\' && !escaped;
            }
            literal + if escaped { "\\\"" } else { "\"" }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Tag {
    Document,
    Ad,
    Attribute,
    List,
    String,
    Bool,
    Real,
    AbsTime,
    RelTime,
    Undefined,
    Error,
    /// An integer or an expression.
    Verbatim,
}

enum Token {
    /// With an attribute's name or a boolean's value.
    Open(Tag, String),
    Close(Tag),
    Text(String),
    Ignored,
    End,
}

struct Tokens<'s, R> {
    reader: Reader<&'s mut Source<R>>,
    buffer: Vec<u8>,
    latest: Tag,
    /// The latest element was of the form `<x/>`.
    close_follows: bool,
}

impl<'s, R: Read> Tokens<'s, R> {
    fn new(source: &'s mut Source<R>) -> Self {
        let mut reader = Reader::from_reader(source);
        // This reader lives for one ad, so the callers match the tags.
        reader.config_mut().check_end_names = false;
        reader.config_mut().allow_unmatched_ends = true;
        Self { reader, buffer: Vec::new(), latest: Tag::Document, close_follows: false }
    }

    fn line(&self) -> usize {
        self.reader.get_ref().line()
    }

    fn misplaced(&self) -> ReadError {
        self.reader.get_ref().malformed("XML that is out of place")
    }

    fn next(&mut self) -> Result<Token, ReadError> {
        if std::mem::take(&mut self.close_follows) {
            return Ok(Token::Close(self.latest));
        }
        self.buffer.clear();
        let event = self.reader.read_event_into(&mut self.buffer);
        let source = self.reader.get_mut();
        let event = event.map_err(|error| match error {
            quick_xml::Error::Io(cause) => {
                read_error(io::Error::new(cause.kind(), cause), source.line())
            }
            _ if source.available().is_ok_and(<[u8]>::is_empty) => source.truncated(),
            _ => source.malformed(format!("invalid XML ({error})")),
        })?;
        self.close_follows = matches!(event, Event::Empty(_));
        let token = token(event).map_err(|cause| source.malformed(cause))?;
        if let Token::Open(tag, _) = token {
            self.latest = tag;
        }
        Ok(token)
    }
}

fn token(event: Event) -> Result<Token, String> {
    Ok(match event {
        Event::Start(start) | Event::Empty(start) => match tag(start.name().as_ref())? {
            Tag::Attribute => Token::Open(Tag::Attribute, argument(&start, "n")?),
            Tag::Bool => Token::Open(Tag::Bool, argument(&start, "v")?),
            other => Token::Open(other, String::new()),
        },
        Event::End(end) => Token::Close(tag(end.name().as_ref())?),
        Event::Text(text) => Token::Text(text.xml10_content().into()),
        Event::CData(text) => Token::Text(text.xml10_content().into()),
        Event::GeneralRef(name) => {
            let entity = format!("&{};", &*name);
            let text = quick_xml::escape::unescape(&entity);
            Token::Text(text.map_err(|error| format!("invalid XML ({error})"))?.into())
        }
        Event::Eof => Token::End,
        _ => Token::Ignored,
    })
}

fn tag(name: &str) -> Result<Tag, String> {
    Ok(match name {
        "classads" => Tag::Document,
        "c" => Tag::Ad,
        "a" => Tag::Attribute,
        "l" => Tag::List,
        "s" => Tag::String,
        "b" => Tag::Bool,
        "r" => Tag::Real,
        "at" => Tag::AbsTime,
        "rt" => Tag::RelTime,
        "un" => Tag::Undefined,
        "er" => Tag::Error,
        "i" | "e" => Tag::Verbatim,
        _ => return Err(format!("unknown XML element <{name:.40}>")),
    })
}

fn argument(element: &BytesStart, key: &str) -> Result<String, String> {
    let attribute = element.try_get_attribute(key).ok().flatten();
    let value = attribute.and_then(|it| it.normalized_value(XmlVersion::Implicit1_0).ok());
    value.map(String::from).ok_or_else(|| format!("an XML element lacks its `{key}`"))
}
