//! Text and commands in which `{name}` and the like stand for one machine's details.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::units::{describe_written, deserialize_written};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placeholder {
    Name,
    /// The name up to its first dot.
    Host,
    Mac,
    Address,
    Bmc,
    Personality,
}

const PLACEHOLDERS: [(&str, Placeholder); 6] = [
    ("{name}", Placeholder::Name),
    ("{host}", Placeholder::Host),
    ("{mac}", Placeholder::Mac),
    ("{address}", Placeholder::Address),
    ("{bmc}", Placeholder::Bmc),
    ("{personality}", Placeholder::Personality),
];

/// Text with placeholders. A doubled brace stands for a brace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template(Vec<Piece>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Piece {
    Literal(char),
    Placeholder(Placeholder),
}

impl Template {
    /// What is filled in is not searched for placeholders again.
    pub fn fill<E>(&self, value: impl Fn(Placeholder) -> Result<String, E>) -> Result<String, E> {
        let text = |piece: &Piece| match *piece {
            Piece::Literal(literal) => Ok(literal.to_string()),
            Piece::Placeholder(placeholder) => value(placeholder),
        };
        self.0.iter().map(text).collect()
    }

    pub fn placeholders(&self) -> impl Iterator<Item = Placeholder> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Literal(_) => None,
            Piece::Placeholder(placeholder) => Some(*placeholder),
        })
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut pieces, mut rest) = (Vec::new(), text);
        while let Some(next) = rest.chars().next() {
            let known = PLACEHOLDERS.iter().find(|(written, _)| rest.starts_with(written));
            let (piece, length) = match (known, next) {
                (Some((written, placeholder)), _) => {
                    (Piece::Placeholder(*placeholder), written.len())
                }
                (_, '{' | '}') if rest[1..].starts_with(next) => (Piece::Literal(next), 2),
                (_, '{' | '}') => {
                    return Err(format!(
                        "{:?} is not a placeholder; use {}, or double a brace to keep it",
                        rest.split_inclusive('}').next().unwrap_or(rest),
                        PLACEHOLDERS.map(|(written, _)| written).join(", ")
                    ));
                }
                (_, '\0') => return Err("a NUL character cannot be passed on; remove it".into()),
                _ => (Piece::Literal(next), next.len_utf8()),
            };
            pieces.push(piece);
            rest = &rest[length..];
        }
        Ok(Self(pieces))
    }
}

deserialize_written!(Template, "text such as \"{host}\"");
describe_written!(Template, { "title": "string", "type": ["number", "string"] });

/// A program and its arguments. No shell reads them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SiteCommand {
    /// Free of placeholders, so that no machine can choose what is run.
    pub program: PathBuf,
    pub arguments: Vec<Template>,
}

impl SiteCommand {
    /// Takes a relative path to start at `folder`. A bare name is still looked up in `PATH`.
    pub fn resolve_paths(&mut self, folder: &Path) {
        if !self.is_bare_name() {
            self.program = folder.join(&self.program);
        }
    }

    pub fn is_bare_name(&self) -> bool {
        !self.program.as_os_str().as_encoded_bytes().contains(&b'/')
    }

    pub fn placeholders(&self) -> impl Iterator<Item = Placeholder> {
        self.arguments.iter().flat_map(Template::placeholders)
    }
}

impl<'de> Deserialize<'de> for SiteCommand {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        const EXPECTED: &str =
            "a list of a program and its arguments, such as [\"wakeonlan\", \"{mac}\"]";
        struct Words;
        impl<'de> Visitor<'de> for Words {
            type Value = SiteCommand;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(EXPECTED)
            }
            fn visit_seq<A: SeqAccess<'de>>(self, mut words: A) -> Result<SiteCommand, A::Error> {
                let program = words.next_element::<Template>()?.filter(|it| !it.0.is_empty());
                let program = program
                    .ok_or_else(|| format!("this command is empty; write {EXPECTED}"))
                    .and_then(|program| {
                        program.fill(|_| Err("a placeholder can only be in an argument".into()))
                    })
                    .map_err(Error::custom)?;
                let arguments = std::iter::from_fn(|| words.next_element().transpose());
                let arguments = arguments.collect::<Result<_, _>>()?;
                Ok(SiteCommand { program: program.into(), arguments })
            }
        }
        source.deserialize_seq(Words)
    }
}

describe_written!(SiteCommand, {
    "title": "command",
    "type": "array",
    "items": { "type": ["number", "string"] },
    "minItems": 1,
});

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn command(words: &str) -> Result<SiteCommand, String> {
        let table = toml::from_str::<BTreeMap<String, SiteCommand>>(&format!("\nrun = {words}"));
        table.map(|table| table["run"].clone()).map_err(|error| error.to_string())
    }

    #[test]
    fn mistakes_name_their_line_and_cause() {
        for (words, cause) in [
            ("[]", "is empty"),
            ("['']", "is empty"),
            ("'wakeonlan {mac}'", "a list of a program"),
            ("['/opt/{name}']", "only be in an argument"),
            ("['wake', '--to={hostname}.']", "\"{hostname}\" is not a placeholder"),
            ("['wake', '{mac']", "is not a placeholder"),
        ] {
            let error = command(words).unwrap_err();
            assert!(error.contains("line 2") && error.contains(cause), "{error}");
        }
    }

    #[test]
    fn only_relative_paths_are_resolved() {
        for (written, resolved) in [("ssh", "ssh"), ("bin/w", "/etc/bin/w"), ("/bin/w", "/bin/w")] {
            let mut command = command(&format!("['{written}', 9]")).unwrap();
            command.resolve_paths(Path::new("/etc"));
            assert_eq!(command.program, Path::new(resolved));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn escaped_text_and_values_stay_as_they_are(text in "(\\{mac\\}|[{}aé ]){0,8}") {
            let escaped = text.replace('{', "{{").replace('}', "}}");
            let template: Template = format!("{escaped}{{name}}{escaped}").parse().unwrap();
            prop_assert_eq!(template.fill(|_| Ok::<_, ()>(text.clone())), Ok(text.repeat(3)));
        }
    }
}
