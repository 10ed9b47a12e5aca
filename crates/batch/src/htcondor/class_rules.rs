//! The expression by which a worker looks up how much time a job needs.

use polder_model::{ClassRule, Seconds};

use super::rule::{CORES, literal};

/// Longer names are told apart by their length and this much of their start.
const MAX_TEXT_BYTES: usize = 64;
/// Longer than any machine lives.
const NEVER: Seconds = Seconds::days(9999);

/// That of the first rule that names the job, or else `others`.
pub(super) fn time_needed(rules: &[ClassRule], others: Option<Seconds>) -> String {
    rules.iter().rev().fold(others.unwrap_or(NEVER).0.to_string(), |rest, rule| {
        format!("ifThenElse({}, {}, {rest})", names(rule), rule.needs_s.unwrap_or(NEVER).0)
    })
}

fn names(rule: &ClassRule) -> String {
    let is = |attribute: &str, text: &str| match literal(text)
        .filter(|_| text.len() <= MAX_TEXT_BYTES)
    {
        Some(text) => format!("(TARGET.{attribute} ?: \"\") =?= {text}"),
        None => format!(
            "size(TARGET.{attribute}) =?= {} && {}",
            text.len(),
            begins_with(attribute, text)
        ),
    };
    let batch = rule.batch.as_ref().map(|batch| format!(" && {}", is("JobBatchName", batch)));
    format!(
        "{} && {CORES} =?= {}{}",
        is("Owner", &rule.owner),
        rule.cores,
        batch.unwrap_or_default()
    )
}

/// A startd expands macros in its config even inside quotes, so any character that is not known
/// to be safe is matched by a wildcard instead.
pub(super) fn begins_with(attribute: &str, text: &str) -> String {
    let stand_in = |character: char| match character.len_utf8() {
        1 if character.is_ascii_alphanumeric() || " _-:/@,=".contains(character) => {
            character.into()
        }
        1 => ".".to_owned(),
        // A wildcard is a byte to one matcher and a character to another.
        bytes => format!(".{{1,{bytes}}}"),
    };
    let start = text.char_indices().take_while(|(at, _)| *at < MAX_TEXT_BYTES);
    let pattern: String = start.map(|(_, character)| stand_in(character)).collect();
    format!("(regexp(\"^{pattern}\", TARGET.{attribute}, \"s\") =?= true)")
}
