//! Values, syntax errors, printing, and what an expression names.

use polder_classad::{Ad, Expr, Scope, Value, quote};
use proptest::prelude::*;

use crate::generator::Generator;
use crate::{NOW, ad, seeded, value_of};

const CASES: &str = r#"
    1 + 2 * 3 - 8 / 3                                => 5
    -9223372036854775808                             => -9223372036854775808
    7 / 2.0                                          => 3.5
    1 / 0                                            => error
    "abc" == "ABC"                                   => true
    "abc" is "ABC"                                   => false
    1 =?= 1.0                                        => false
    "1" == 1                                         => error
    Nothing > 1                                      => undefined
    Nothing && false                                 => false
    Fault || true                                    => error
    Nothing ? 1 : 2                                  => undefined
    Nothing ?: 4                                     => 4
    1 ?: 2 + 3                                       => 4
    Nothing ?: -Cpus                                 => -8
    {cpus, MY.CPUS, target.Cpus}                     => { 8, 8, 4 }
    {Memory, MY.Memory, TARGET.Owner}                => { 2048, undefined, undefined }
    Back                                             => 24
    Inner.b                                          => 9
    TARGET["site"]                                   => "CERN"
    Sizes[2]                                         => 8
    Sizes[3]                                         => error
    Gpus.Capability                                  => { 8.0, 7.0 }
    {time(), CurrentTime}                            => { 1700000000, 1700000000 }
    [CurrentTime = 5; x = CurrentTime].x             => 5
    {random(), random(10)}                           => { 0.5, 5 }
    noSuchFunction(1)                                => error
    countMatches(MY.Fits, TARGET.Gpus)               => 1
    evalInEachContext(Capability + Cpus, Gpus)       => { 12.0, 11.0 }
    eval(strcat("TARGET.", "Mem", "ory"))            => 2048
    string(1.5)                                      => "1.500000000000000E+00"
    substr("docker://x", -4, 2)                      => ":/"
    split("a, b,,c")                                 => { "a", "b", "", "c" }
    splitSlotName("slot1@n7")                        => { "slot1", "n7" }
    stringListIMember("cern", "RAL, CERN")           => true
    stringListMember("CERN", Nothing)                => false
    regexp("^(?!gpu)", "Node1", "i")                 => true
    replaceAll("(\\d)", "n1r2", "<\\1>")             => "n<1>r<2>"
    versionGT("8.10.0", "8.9.11")                    => true
    quantize(3000, {1024, 2048})                     => 4096
    min({2.5, 1})                                    => 1.0
    relTime("1+00:00:03")                            => 86403.0
    int(absTime("2001-09-09T03:46:40+02:00"))        => 1000000000
    formatTime(absTime(86399, 3600), "%F %H:%M")     => "1970-01-02 00:59"
"#;

#[test]
fn expressions_have_their_values() {
    for (text, value) in CASES.trim().lines().map(|line| line.split_once("=>").unwrap()) {
        assert_eq!(value_of(text), value.trim(), "{text}");
    }
}

#[test]
fn a_syntax_error_names_its_column() {
    for (text, message) in [
        ("", "expected a value at column 1"),
        ("\"é\" + )", "expected a value at column 7"),
        ("(1 + 2", "expected `)` at column 7"),
        ("2 GB", "expected an operator or the end at column 3"),
        ("1 + 010", "expected a number without a leading zero at column 5"),
        ("a == \"b", "expected a closing quote for the text that starts at column 6"),
    ] {
        assert_eq!(Expr::parse(text).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_printed_expression_parses_back_to_itself() {
    let mut generator = Generator::new(7, 0.2);
    let awkward =
        ["- 1", "1 - -1", "- 1[0]", "1 .a", "'is' + 'a b'", "1e400", "--1e400", "a ? .b : -.5"];
    for text in (0..2000).map(|_| generator.expression()).chain(awkward.map(String::from)) {
        let Ok(expr) = Expr::parse(&text) else { continue };
        let printed = expr.to_string();
        assert_eq!(Expr::parse(&printed).unwrap().to_string(), printed, "{text}");
        assert_eq!(value_of(&printed), value_of(&text), "{text}");
    }
}

#[test]
fn references_are_listed_once_with_their_scopes() {
    let text = r#"TARGET.Disk > my.Need && f(Site, {SITE, Gpu.Id}) && TARGET["X"] && eval("Y")"#;
    let found = Expr::parse(text).unwrap().references();
    let found: Vec<_> = found.iter().map(|it| (it.scope, it.name.as_str())).collect();
    let (my, target, unscoped) = (Scope::My, Scope::Target, Scope::Unscoped);
    let expected = [
        (target, "Disk"),
        (my, "Need"),
        (unscoped, "Site"),
        (unscoped, "Gpu"),
        (target, "X"),
        (unscoped, "Y"),
    ];
    assert_eq!(found, expected);
}

#[test]
fn unknown_functions_are_listed_once() {
    let ad = ad("A = userMap(size(x)); B = false && USERMAP(1); C = [ d = { siteLocal() } ]");
    assert_eq!(Vec::from_iter(ad.unknown_functions()), ["sitelocal", "usermap"]);
}

#[test]
fn changing_an_ad_leaves_its_clones_alone() {
    let original = ad("Cpus = 1; Memory = Cpus * 100; Disk = 3");
    let mut changed = original.clone();
    changed.insert_value("CPUS", 8);
    assert!(changed.remove("disk").is_some());
    assert_eq!(changed.to_string(), "[ Cpus = 8; Memory = Cpus * 100 ]");
    assert_eq!(changed.eval("memory", None, NOW), Value::Int(800));
    assert_eq!(original.eval("memory", None, NOW), Value::Int(100));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn quoted_text_stays_text(text in "[\\x01-\\x7f\\\\\"é\\u{85}]{0,20}") {
        let literal = quote(&text);
        prop_assert!(!literal.contains(['\n', '\r']));
        let value = Expr::parse(&literal).unwrap().eval(&Ad::new(), None, NOW);
        prop_assert_eq!(value.as_str(), Some(&*text));
    }

    #[test]
    fn whatever_parses_prints_and_keeps_its_value(text in r#"([-a1e.?:"'\\/*(){}\[\]=;, é]|\|\|){0,6}"#) {
        if let Ok(expr) = Expr::parse(&text) {
            prop_assert_eq!(value_of(&expr.to_string()), value_of(&text));
        }
    }
}
