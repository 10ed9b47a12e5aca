//! Small helpers for messages and scripts.

use std::borrow::Cow;
use std::fmt::Display;

/// `1 job`, `2 jobs`.
pub fn count<N: Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    let plural = if number == N::from(1) { "" } else { "s" };
    format!("{number} {noun}{plural}")
}

/// Escapes control characters, so that a user's text cannot drive a terminal or forge a log line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return Cow::Borrowed(text);
    }
    let escape =
        |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    Cow::Owned(text.chars().map(escape).collect())
}

/// One word of POSIX shell that stands for exactly this text.
pub fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// For people to read: only the words that need quotes have them.
pub fn command_line(words: &[String]) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:=@%+,{}".contains(c);
    let quoted = words.iter().map(|word| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.clone(),
        false => shell_word(word),
    });
    short(&Vec::from_iter(quoted).join(" "))
}

/// Takes HTCondor's `12.3`, Slurm's `12_3` and `12+1`, and PBS's `12[3]` and `12.server`, but no address.
pub fn is_job_id(subject: &str) -> bool {
    let id = subject.split('#').nth(1).unwrap_or(subject);
    let (job, after) = id.split_once('.').unwrap_or((id, "0"));
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    job.trim_end_matches("[]").trim_end_matches(']').splitn(2, ['_', '[', '+']).all(is_number)
        && (is_number(after) || after.starts_with(char::is_alphabetic))
}

/// Text from outside, made fit for one line of a message.
pub fn short(text: &str) -> String {
    const MAX_QUOTED_CHARS: usize = 160;
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}...", printable(&text[..end])),
        None => printable(text).into_owned(),
    }
}

/// `1,234,567` from `1234567`.
pub fn with_thousands(digits: &str) -> String {
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// The first few of some names, for a message.
pub fn a_few(names: &[crate::Name]) -> String {
    const NAMES_SHOWN: usize = 3;
    let shown = names.iter().take(NAMES_SHOWN).map(|name| printable(name));
    shown.chain((names.len() > NAMES_SHOWN).then_some("...".into())).collect::<Vec<_>>().join(", ")
}
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_not_sent() {
        assert_eq!(printable("run\n\u{1b}[2Jé"), "run\\n\\u{1b}[2Jé");
    }
}
