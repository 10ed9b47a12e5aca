//! The placeholders in a command's arguments and in the values of its variables.

use polder_model::shell_word;

use crate::{Result, refuse};

const BUILT_IN: [&str; 3] = ["section", "files", "list"];
/// Whole actions of awk, which nobody means for a column.
const AWK_ACTIONS: [&str; 4] = ["print", "next", "exit", "getline"];

#[derive(Debug, PartialEq)]
enum Piece<'a> {
    Text(&'a str),
    /// What stands between a pair of braces that has no other inside.
    Braced(&'a str),
    /// The same in doubled braces.
    Doubled(&'a str),
}

fn pieces(mut rest: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((start, after)) = rest.split_once('}') {
        let (before, inner) = start.rsplit_once('{').unwrap_or_default();
        if !start.contains('{') || before.ends_with('$') {
            // `${section}` belongs to a shell.
            pieces.push(Piece::Text(&rest[..=start.len()]));
        } else if let Some((before, after)) = before.strip_suffix('{').zip(after.strip_prefix('}'))
        {
            pieces.extend([Piece::Text(before), Piece::Doubled(inner)]);
            rest = after;
            continue;
        } else {
            pieces.extend([Piece::Text(before), Piece::Braced(inner)]);
        }
        rest = after;
    }
    pieces.push(Piece::Text(rest));
    pieces
}

/// The form in which columns are compared.
pub fn column_key(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}

fn position_of(name: &str, columns: &[String]) -> Option<usize> {
    let key = column_key(name);
    columns.iter().position(|column| !key.is_empty() && column_key(column) == key)
}

/// All that stands in single braces, whether or not it is a placeholder.
pub fn braced(word: &str) -> impl Iterator<Item = &str> {
    pieces(word).into_iter().filter_map(|piece| match piece {
        Piece::Braced(name) => Some(name),
        _ => None,
    })
}

fn is_like_a_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
}

/// Refuses what looks like a placeholder and names no column.
pub fn check_columns<'a>(
    words: impl Iterator<Item = &'a String>,
    columns: &[String],
) -> Result<()> {
    let all = || columns.iter().map(|it| format!("{{{it}}}")).collect::<Vec<_>>().join(", ");
    let mut is_any_used = false;
    for name in words.flat_map(|word| braced(word)) {
        match (position_of(name, columns), BUILT_IN.contains(&name)) {
            (Some(_), true) => refuse!(
                Invalid,
                "{{{name}}} could be polder's or the table's; give that column another name"
            ),
            (Some(_), false) => is_any_used = true,
            (None, true) => {}
            (None, false) => {
                // Python's `{mass:.2f}` is not filled in either.
                let key = column_key(name.split(':').next().unwrap_or(name));
                let is_near = |column: &String| {
                    strsim::osa_distance(&key, &column_key(column)) <= key.len().min(8) / 4
                };
                if (is_like_a_name(name) && !AWK_ACTIONS.contains(&name))
                    || columns.iter().any(is_near)
                {
                    refuse!(
                        Invalid,
                        "{:?} names no column; the table has {}. If the braces belong to the command, double them",
                        format!("{{{name}}}"),
                        polder_model::short(&all())
                    );
                }
            }
        }
    }
    if !is_any_used {
        let all = polder_model::short(&all());
        refuse!(Invalid, "neither the command nor --env uses the table; write one of {all} there");
    }
    Ok(())
}

/// The variable in which a section's script has its cell of this column.
pub fn cell_variable(column: usize) -> String {
    format!("polder_cell_{column}")
}

/// One word of shell, which reads each placeholder from a variable.
pub fn filled_in(word: &str, columns: &[String]) -> String {
    let fill = |name: &str| match (position_of(name, columns), name) {
        (Some(column), _) => format!("\"${}\"", cell_variable(column)),
        (None, "section" | "list") => format!("\"${name}\""),
        (None, _) => shell_word(&format!("{{{name}}}")),
    };
    let piece = |piece| match piece {
        Piece::Text(text) => shell_word(text),
        Piece::Braced(name) => fill(name),
        Piece::Doubled(name) if columns.is_empty() => format!("'{{'{}'}}'", fill(name)),
        Piece::Doubled(name) => shell_word(&format!("{{{name}}}")),
    };
    pieces(word).into_iter().map(piece).collect()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn columns() -> Vec<String> {
        vec!["Mass".into(), "learning rate".into()]
    }

    fn printed(word: &str, columns: &[String]) -> String {
        let cells = "polder_cell_0='$(id) {section}' polder_cell_1=0.1";
        let script = format!("section=7 {cells}; printf %s {}", filled_in(word, columns));
        String::from_utf8(Command::new("sh").args(["-c", &script]).output().unwrap().stdout)
            .unwrap()
    }

    #[test]
    fn a_cell_stays_text_and_other_braces_stay_the_commands() {
        for (word, expected) in [
            ("m={mass}", "m=$(id) {section}"),
            (r#"{"lr":{Learning_Rate}}"#, r#"{"lr":0.1}"#),
            ("{{mass}} ${mass} {print $1} {} {1..3}", "{mass} ${mass} {print $1} {} {1..3}"),
        ] {
            assert_eq!(printed(word, &columns()), expected);
        }
    }

    #[test]
    fn what_looks_like_a_column_must_be_one() {
        let check = |word: &str| check_columns(["{mass}".into(), word.into()].iter(), &columns());
        for word in ["{mas}", "{energy}", "{learnig rate}", "{mass:.2f}", "{Section}"] {
            assert!(check(word).unwrap_err().message.contains("names no column"), "{word}");
        }
        for word in ["{print}", "{print $1}", "{{x}}", "${x}", "{a,b}", "{3}", "{}", "{section}"] {
            assert!(check(word).is_ok(), "{word}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..Default::default() })]

        #[test]
        fn only_the_placeholders_of_an_argument_change(word in r#"(\{section\}|\$\(id\)|[ '"\\\n`*;${}é-]){0,12}"#) {
            let expected = word.replace("${", "\0").replace("{section}", "7").replace('\0', "${");
            prop_assert_eq!(printed(&word, &[]), expected);
        }
    }
}
