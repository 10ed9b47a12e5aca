//! The `-json` and `-jsonl` forms: objects, in any number of arrays or in none.

use std::borrow::Cow;
use std::fmt;
use std::io::{BufRead, Read};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Builder, ReadError, Source, long};
use crate::name::Name;
use crate::syntax::{Escapes, MAX_EXPRESSION_BYTES, MAX_NESTING, Node, ParseError, parse};
use crate::{Ad, Expr, Value};

/// Where the reader stands between two objects.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Place {
    #[default]
    Outside,
    InArray,
}

pub(super) fn read_ad(
    source: &mut Source<impl Read>,
    builder: &mut Builder,
    place: &mut Place,
) -> Result<Option<Ad>, ReadError> {
    loop {
        *place = match (*place, long::skip_titles(source)?) {
            (_, Some(b'{')) => return read_object(source, builder).map(Some),
            (Place::Outside, None) => return Ok(None),
            (Place::InArray, None) => return Err(source.truncated()),
            (Place::Outside, Some(b'[')) | (Place::InArray, Some(b',')) => Place::InArray,
            (Place::InArray, Some(b']')) => Place::Outside,
            (_, Some(other)) => {
                let cause = format!("found `{}` in place of a JSON object", other.escape_ascii());
                return Err(source.malformed(cause));
            }
        };
        source.consume(1);
    }
}

fn read_object(source: &mut Source<impl Read>, builder: &mut Builder) -> Result<Ad, ReadError> {
    let first_line = source.line();
    // Most objects are valid and lie whole in the buffer, where they are read without a copy.
    let available = source.available()?;
    let mut objects = serde_json::Deserializer::from_slice(available).into_iter();
    if let Some(Ok(members)) = objects.next() {
        let (ad, length) = (build(builder, members, available, first_line), objects.byte_offset());
        source.consume(length);
        return Ok(ad);
    }
    let bytes = object_bytes(source)?;
    let text = String::from_utf8_lossy(&bytes);
    let members = serde_json::from_str(&text).map_err(|error| {
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        let line = first_line + error.line().saturating_sub(1);
        ReadError::Malformed { line, cause: format!("invalid JSON ({cause})") }
    })?;
    Ok(build(builder, members, text.as_bytes(), first_line))
}

/// The members borrow from `text`.
fn build(builder: &mut Builder, Members(members): Members, text: &[u8], first_line: usize) -> Ad {
    builder.begin(first_line);
    // Lines are counted only up to a problem, and from where the last count ended.
    let (mut line, mut counted) = (first_line, 0);
    let mut line_of = |part: &str| {
        let offset = part.as_ptr().addr() - text.as_ptr().addr();
        line += memchr::memchr_iter(b'\n', &text[counted..offset]).count();
        counted = offset;
        line
    };
    for (Text(name), value) in members {
        let Some(name) = builder.name(name.as_bytes()) else { continue };
        let value = value.get();
        if value.starts_with('[') && builder.add_plain_list(&name, value) {
            continue;
        }
        if value.starts_with("\"/Expr(") {
            let cause = "it is read as text, since HTCondor starts an expression with `\\/Expr(`; \
                         if another program rewrote this JSON, use HTCondor's own output";
            builder.report(line_of(value), &name, cause.into());
        }
        builder.add(|| line_of(value), name, value.as_bytes(), |it| node(it, 0));
    }
    builder.finish()
}

/// Takes one object's bytes, so that serde_json can borrow from them without holding the file.
fn object_bytes(source: &mut Source<impl Read>) -> Result<Vec<u8>, ReadError> {
    let mut bytes = Vec::new();
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    loop {
        let available = source.available()?;
        if available.is_empty() {
            return Err(source.truncated());
        }
        let end = available.iter().position(|byte| {
            match byte {
                _ if escaped => escaped = false,
                b'"' => in_string = !in_string,
                b'\\' => escaped = in_string,
                b'{' if !in_string => depth += 1,
                b'}' if !in_string => depth -= 1,
                _ => {}
            }
            depth == 0
        });
        let length = end.map_or(available.len(), |it| it + 1);
        bytes.extend_from_slice(&available[..length]);
        source.consume(length);
        if end.is_some() {
            return Ok(bytes);
        }
    }
}

fn node(json: &str, depth: usize) -> Result<Node, ParseError> {
    if depth > MAX_NESTING {
        return Err(ParseError::TooDeep);
    } else if json.len() > MAX_EXPRESSION_BYTES {
        return Err(ParseError::TooLong);
    }
    let invalid = |_| ParseError::Syntax { column: 1, expected: "valid JSON" };
    match json.as_bytes().first() {
        Some(b'"') => {
            let Text(text) = serde_json::from_str(json).map_err(invalid)?;
            match text.strip_prefix("/Expr(").and_then(|it| it.strip_suffix(")/")) {
                Some(expression) if json.starts_with("\"\\/") => parse(expression, Escapes::New),
                _ => Ok(Node::Literal(Value::from(&*text))),
            }
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(json).map_err(invalid)?;
            let items = items.iter().map(|item| node(item.get(), depth + 1));
            items.collect::<Result<_, _>>().map(Node::List)
        }
        Some(b'{') => {
            let Members(members) = serde_json::from_str(json).map_err(invalid)?;
            let attributes = members.iter().map(|(Text(name), value)| {
                Ok((Name::new(name), Expr::from_node(node(value.get(), depth + 1)?)))
            });
            let ad = Ad::from_attributes(attributes.collect::<Result<_, _>>()?);
            Ok(Node::Literal(Value::Ad(ad)))
        }
        Some(b'n') => Ok(Node::Literal(Value::Undefined)),
        _ => parse(json, Escapes::New),
    }
}

/// A string that is copied only if it has escapes.
#[derive(serde::Deserialize)]
struct Text<'j>(#[serde(borrow)] Cow<'j, str>);

/// An object's members in their order, with the values unparsed.
struct Members<'j>(Vec<(Text<'j>, &'j RawValue)>);

impl<'j> Deserialize<'j> for Members<'j> {
    fn deserialize<D: Deserializer<'j>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'j> Visitor<'j> for Members<'j> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'j>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::read::plain::PlainLists;

    const PLAIN: &str = r#"null|0|-0|-?[1-9][0-9]{0,17}|"[a-c,é\] ]{0,3}"|"/Expr\(1\)/""#;
    const OTHER: &str =
        r#"true|-?[1-9][0-9]{18,20}|1\.5|-2[eE]3|\[1\]|\[\]|\{\}|"a\\["n]"|"\\/Expr\(1\)\\/""#;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_short_cut_for_lists_agrees_or_declines(
            mut items in prop::collection::vec(PLAIN, 0..8),
            other in prop::option::of((OTHER, any::<usize>())),
            gap in "[ \t\r\n]{0,2}",
        ) {
            if let Some((item, place)) = &other {
                items.insert(place % (items.len() + 1), item.clone());
            }
            let json = format!("[{gap}{}{gap}]", items.join(&format!("{gap},{gap}")));
            let general = node(&json, 0).unwrap().to_string();
            let short = PlainLists::default().read(&json).map(|it| it.to_string());
            prop_assert_eq!(short, other.is_none().then_some(general));
        }
    }
}
