//! Reads HTCondor's config language, as far as one file can be read without its machine.

use std::collections::BTreeMap;

use super::ImportError;

/// Real macros nest a few levels and give a few kilobytes.
const MAX_MACRO_DEPTH: usize = 32;
const MAX_VALUE_BYTES: usize = 1 << 20;
/// Bounds the copying done for a whole file, however its macros multiply.
const MAX_EXPANDED_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Config {
    /// By name in upper case.
    knobs: BTreeMap<String, Knob>,
    /// The lines that bring in other files.
    pub includes: Vec<usize>,
    expanded_bytes: usize,
}

#[derive(Clone)]
pub(super) struct Knob {
    pub value: String,
    pub line: usize,
    /// The line of an `if` that this depends on and that only the machine itself can decide.
    pub guessed_at: Option<usize>,
    /// The macros in the value that this file does not define.
    pub unknown_macros: Vec<String>,
}

/// An `if` that has not reached its `endif`.
struct Branch {
    line: usize,
    is_active: bool,
    was_taken: bool,
    is_guess: bool,
}

impl Config {
    pub fn read(text: &str) -> Result<Self, ImportError> {
        let text = text.replace("\r\n", "\n");
        let mut lines = (1..).zip(text.split(['\n', '\r']).map(str::trim));
        let (mut config, mut branches) = (Self::default(), Vec::<Branch>::new());
        while let Some((line, statement)) = next_statement(&mut lines) {
            let is_name = |c: char| c.is_ascii_alphanumeric() || "_.+-".contains(c);
            let (name, rest) =
                statement.split_at(statement.find(|c| !is_name(c)).unwrap_or(statement.len()));
            let (name, rest) = (name.to_ascii_uppercase(), rest.trim_start());
            let is_active = branches.last().is_none_or(|branch| branch.is_active);
            let value = match (&*name, rest.strip_prefix("@="), rest.strip_prefix('=')) {
                ("", ..) => return Err(not_config(line, &statement)),
                (_, Some(tag), _) => block(&mut lines, tag.trim(), line)?,
                (_, _, Some(value)) => value.trim().to_owned(),
                ("IF" | "ELIF" | "ELSE" | "ENDIF", ..) => {
                    config.follow(&mut branches, &name, rest, line)?;
                    continue;
                }
                ("INCLUDE", ..) if rest.contains(':') => {
                    config.includes.extend(is_active.then_some(line));
                    continue;
                }
                ("USE" | "WARNING" | "ERROR", ..) if rest.contains(':') => continue,
                _ => return Err(not_config(line, &statement)),
            };
            if is_active {
                let guessed_at = branches.last().filter(|it| it.is_guess).map(|it| it.line);
                config.set(name, Knob { value, line, guessed_at, unknown_macros: Vec::new() })?;
            }
        }
        match branches.last() {
            Some(open) => Err(ImportError::at(open.line, "this `if` has no `endif`")),
            None => Ok(config),
        }
    }

    /// The names that are set, without any `DEFRAG.` in front.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.knobs.keys().map(|name| name.strip_prefix("DEFRAG.").unwrap_or(name))
    }

    /// The value that condor_defrag would see, unless it is empty.
    pub fn get(&mut self, name: &str) -> Result<Option<Knob>, ImportError> {
        let Some(mut knob) = self.lookup(name).cloned() else { return Ok(None) };
        let mut unknown = Vec::new();
        knob.value = self.expand(&knob.value, knob.line, 0, &mut unknown)?.trim().to_owned();
        knob.unknown_macros = unknown;
        Ok((!knob.value.is_empty() || !knob.unknown_macros.is_empty()).then_some(knob))
    }

    fn lookup(&self, name: &str) -> Option<&Knob> {
        let name = name.to_ascii_uppercase();
        self.knobs.get(&format!("DEFRAG.{name}")).or_else(|| self.knobs.get(&name))
    }

    /// A knob that names itself means its earlier value. Other macros wait until the end.
    fn set(&mut self, name: String, mut knob: Knob) -> Result<(), ImportError> {
        let plain = name.strip_prefix("DEFRAG.").unwrap_or(&name);
        knob.value = self.replace_macros(&knob.value, knob.line, |config, used, default| {
            let is_itself = [&*name, plain].iter().any(|it| it.eq_ignore_ascii_case(used));
            let earlier = config.knobs.get(&name).or_else(|| config.knobs.get(plain));
            let earlier = earlier.map(|knob| &*knob.value).or(default).unwrap_or_default();
            Ok(is_itself.then(|| earlier.to_owned()))
        })?;
        self.knobs.insert(name, knob);
        Ok(())
    }

    fn expand(
        &mut self,
        text: &str,
        line: usize,
        depth: usize,
        unknown: &mut Vec<String>,
    ) -> Result<String, ImportError> {
        if depth > MAX_MACRO_DEPTH {
            let cause = format!("its macros nest more than {MAX_MACRO_DEPTH} deep, or in a circle");
            return Err(ImportError::at(line, cause));
        }
        self.replace_macros(text, line, |config, name, default| {
            let value = config.lookup(name).map(|knob| knob.value.clone());
            let Some(value) = value
                .filter(|it| !it.is_empty() || default.is_none())
                .or(default.map(str::to_owned))
            else {
                if unknown.len() < 10 && !unknown.iter().any(|known| known == name) {
                    unknown.push(name.to_owned());
                }
                return Ok(Some(String::new()));
            };
            config.expand(&value, line, depth + 1, unknown).map(Some)
        })
    }

    /// Replaces each `$(NAME)` or `$(NAME:default)` for which `replacement` gives text.
    fn replace_macros(
        &mut self,
        text: &str,
        line: usize,
        mut replacement: impl FnMut(
            &mut Self,
            &str,
            Option<&str>,
        ) -> Result<Option<String>, ImportError>,
    ) -> Result<String, ImportError> {
        let (mut done, mut rest) = (String::new(), text);
        while let Some((before, inside, after)) = next_macro(rest) {
            let (name, default) =
                inside.split_once(':').map_or((inside, None), |it| (it.0, Some(it.1)));
            let value = replacement(self, name.trim(), default)?;
            let value = value.unwrap_or_else(|| format!("$({inside})"));
            self.expanded_bytes += value.len() + 16;
            done += before;
            done += &value;
            rest = after;
            if done.len() > MAX_VALUE_BYTES || self.expanded_bytes > MAX_EXPANDED_BYTES {
                return Err(ImportError::at(line, "its macros expand to megabytes of text"));
            }
        }
        Ok(done + rest)
    }

    fn follow(
        &mut self,
        branches: &mut Vec<Branch>,
        keyword: &str,
        condition: &str,
        line: usize,
    ) -> Result<(), ImportError> {
        let earlier = match keyword {
            "IF" => None,
            _ => Some(branches.pop().ok_or_else(|| {
                ImportError::at(line, format!("this `{}` has no `if`", keyword.to_lowercase()))
            })?),
        };
        if keyword != "ENDIF" {
            let outer = branches.last();
            let holds = if keyword == "ELSE" { Some(true) } else { self.decide(condition, line)? };
            let was_taken = earlier.as_ref().is_some_and(|branch| branch.was_taken);
            let is_active =
                !was_taken && holds != Some(false) && outer.is_none_or(|it| it.is_active);
            let is_guess = holds.is_none() || outer.is_some_and(|outer| outer.is_guess);
            branches.push(Branch { line, is_active, was_taken: was_taken || is_active, is_guess });
        }
        Ok(())
    }

    fn decide(&mut self, condition: &str, line: usize) -> Result<Option<bool>, ImportError> {
        let condition = self.expand(condition, line, 0, &mut Vec::new())?.to_ascii_lowercase();
        let negated = condition.trim().strip_prefix('!');
        let words: Vec<_> = negated.unwrap_or(&condition).split_whitespace().collect();
        let holds = match words[..] {
            ["true" | "yes" | "1"] => Some(true),
            ["false" | "no" | "0"] => Some(false),
            // Another file may define what this one does not.
            ["defined", name] => self.lookup(name).map(|knob| !knob.value.is_empty()),
            _ => None,
        };
        Ok(holds.map(|holds| holds != negated.is_some()))
    }
}

/// The next line that is no comment, joined with those that it continues into.
fn next_statement<'a>(
    lines: &mut impl Iterator<Item = (usize, &'a str)>,
) -> Option<(usize, String)> {
    let mut lines = lines.filter(|(_, text)| !text.starts_with('#'));
    let (line, mut text) = lines.find(|(_, text)| !text.is_empty())?;
    let mut statement = String::new();
    while let Some(start) = text.strip_suffix('\\') {
        statement += start;
        text = lines.next().map_or("", |(_, text)| text);
    }
    Some((line, statement + text))
}

fn block<'a>(
    lines: &mut impl Iterator<Item = (usize, &'a str)>,
    tag: &str,
    line: usize,
) -> Result<String, ImportError> {
    let mut value = String::new();
    for (_, text) in lines.filter(|(_, text)| !text.starts_with('#')) {
        if text.strip_prefix('@').is_some_and(|end| end.trim().eq_ignore_ascii_case(tag)) {
            return Ok(value);
        }
        value += text;
        value += " ";
    }
    Err(ImportError::at(line, format!("this block has no closing @{}", super::short(tag))))
}

/// The text before, inside and after the first `$(...)`.
fn next_macro(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("$(")?;
    let mut depth = 1;
    let end = rest.find(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0
    })?;
    Some((before, &rest[..end], &rest[end + 1..]))
}

fn not_config(line: usize, statement: &str) -> ImportError {
    let text = super::short(statement);
    ImportError::at(
        line,
        format!("\"{text}\" is not NAME = VALUE; if it is a comment, start it with #"),
    )
}
