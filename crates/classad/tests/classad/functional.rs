//! HTCondor's own cases for the language.

use polder_classad::{Ad, Expr, Value};
use polder_lab::corpus;

use crate::NOW;

/// HTCondor itself fails these: the `regexp` case was edited in the corpus, and the rest are outdated.
const OUTDATED: [&str; 7] = [
    "same isreltime($x.rtime), true",
    r#"same $x["c"], error"#,
    r#"same regexp("alain.*roy", "Alex Aslag Roy", "i"), true"#,
    "same splitTime($t).days, 1",
    "same splittime($t).seconds, 4.5",
    "same sum($list0), undefined",
    "same avg($list0), undefined",
];

#[test]
#[ignore = "needs POLDER_CORPUS"]
fn corpus_language_cases_hold() {
    let text = std::fs::read_to_string(corpus("ads/classad-functional-tests.txt")).unwrap();
    let mut lines = text.lines().map(str::trim);
    let (mut variables, mut checked, mut failed) = (Ad::new(), 0, Vec::new());
    while let Some(line) = lines.next() {
        let (command, rest) = line.split_once(' ').unwrap_or_default();
        // A variable becomes an attribute, under a name that the cases do not use themselves.
        let mut rest = rest.replace('$', "variable_");
        match command {
            "eval" => {
                while rest.matches(['[', '{']).count() > rest.matches([']', '}']).count() {
                    rest += lines.next().unwrap();
                }
                let (name, text) = rest.split_once(" = ").unwrap();
                let value = Expr::parse(text).unwrap().eval(&variables, None, NOW);
                variables.insert_value(&format!("variable_{name}"), value);
            }
            // `$z` comes from a file that the tester writes. The readers have their own tests.
            "same" | "diff" if !line.contains("$z") => {
                let rest = rest.trim_end_matches(';');
                let parse = |it| Expr::parse(&format!("{{ {it} }}"));
                // A few cases end in a stray parenthesis.
                let pair = parse(rest).or_else(|_| parse(&rest[..rest.len() - 1])).unwrap();
                let Value::List(pair) = pair.eval(&variables, None, NOW) else { panic!("{line}") };
                checked += 1;
                failed.extend(((pair[0] == pair[1]) != (command == "same")).then_some(line));
            }
            _ => {}
        }
    }
    assert_eq!(failed, OUTDATED);
    assert_eq!(checked, 225);
}
