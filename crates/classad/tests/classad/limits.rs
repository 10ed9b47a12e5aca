//! Deep, long and self-referring input ends quickly, on a small stack.

use polder_classad::{
    Expr, MAX_EXPRESSION_BYTES, MAX_NESTING, MatchTable, ParseError, Value, matches, read_ads,
};

use crate::{NOW, ad, value_of};

fn on_small_stack(test: impl FnOnce() + Send + 'static) {
    let thread = std::thread::Builder::new().stack_size(2 << 20).spawn(test);
    thread.expect("a thread").join().expect("the test passes");
}

/// What comes before and after the operand in each way to nest.
const WRAPPERS: [(&str, &str); 12] = [
    ("(", ")"),
    ("!", ""),
    ("{", "}"),
    ("[a = ", "].a"),
    ("x[", "]"),
    ("x ?: ", ""),
    ("false ? 1 : ", ""),
    ("strcat(", ")"),
    ("join({", "})"),
    ("member(1, {", "})"),
    ("countMatches(", ", {[]})"),
    ("(", " .a ?: 1 * 1 + 1 << 1 < 1 == 1 & 1 ^ 1 | 1 && 1 || 1 ? 1 : 1)"),
];

fn nest((before, after): (&str, &str), depth: usize, operand: &str) -> String {
    format!("{}{operand}{}", before.repeat(depth), after.repeat(depth))
}

fn deepest(wrapper: (&str, &str), operand: &str) -> String {
    let mut texts = (0..=MAX_NESTING).rev().map(|depth| nest(wrapper, depth, operand));
    texts.find(|it| Expr::parse(it).is_ok()).expect("some depth parses")
}

#[test]
fn nesting_is_refused_past_the_limit() {
    on_small_stack(|| {
        assert_eq!(value_of(&nest(WRAPPERS[0], MAX_NESTING, "1")), "1");
        for wrapper in WRAPPERS {
            for depth in [MAX_NESTING + 1, 20_000] {
                assert_eq!(Expr::parse(&nest(wrapper, depth, "1")), Err(ParseError::TooDeep));
            }
            let expr = Expr::parse(&deepest(wrapper, "Cpus")).unwrap();
            assert_eq!(Expr::parse(&expr.to_string()).unwrap(), expr);
            assert!(expr.references().iter().any(|reference| reference.name == "Cpus"));
        }
        let long = "1".repeat(MAX_EXPRESSION_BYTES + 1);
        assert_eq!(Expr::parse(&long), Err(ParseError::TooLong));
    });
}

#[test]
fn cycles_are_errors_through_every_way_to_nest() {
    on_small_stack(|| {
        let pattern = nest(("(", ")"), 60, "a");
        let parsed = deepest(WRAPPERS[3], "1");
        for wrapper in WRAPPERS {
            let mut ad =
                ad(&format!(r#"B = strcat(regexp("{pattern}", "a"), A[0]); Text = "{parsed}""#));
            for text in
                [deepest(wrapper, "A"), nest(wrapper, 1, "B"), nest(wrapper, 1, "eval(Text) + A")]
            {
                ad.insert("A", Expr::parse(&text).unwrap());
                assert!(ad.eval("A", None, NOW).to_string().contains("error"), "{wrapper:?}");
            }
        }
        for cycle in ["A = isError(A)", r#"A = eval("A")"#, "A = {A, A}.x", r#"A = MY["A"]"#] {
            assert_eq!(ad(cycle).eval("A", None, NOW), Value::Error, "{cycle}");
        }
        let (job, slot) = (ad("Requirements = TARGET.A; A = TARGET.A"), ad("A = TARGET.A"));
        assert!(!matches(&job, &slot, NOW));
    });
}

#[test]
fn long_flat_chains_work() {
    on_small_stack(|| {
        let hosts: Vec<_> = (0..30_000).map(|it| format!("(Machine == \"n{it}\")")).collect();
        let job = ad(&format!("Requirements = {}", hosts.join(" || ")));
        let slots =
            ["n29999", "n30000"].map(|it| ad(&format!("Machine = {it:?}; Requirements = 1")));
        assert!(matches(&job, &slots[0], NOW) && !matches(&job, &slots[1], NOW));
        assert_eq!(MatchTable::new(&[job], &slots, NOW).count(0), 1);
        assert_eq!(value_of(&format!("0{}", " + 2 - 1".repeat(30_000))), "30000");
        assert_eq!(value_of(&format!("MY{}.Cpus", ".MY".repeat(30_000))), "8");
    });
}

#[test]
fn doubling_references_end_quickly() {
    let doubling = |last: &str, step: &str| {
        let steps =
            (0..60).map(|it| format!("A{it} = {};", step.replace('#', &format!("A{}", it + 1))));
        ad(&format!("{} A60 = {last}; Requirements = A0", steps.collect::<String>()))
    };
    assert_eq!(doubling("1", "# + #").eval("A0", None, NOW), Value::Int(1 << 60));
    for step in ["strcat(#, #)", "{#, #}", "join(#, {#, #})", "[x = #].x is [x = #].x ? {#, #} : 1"]
    {
        let value = doubling("\"x\"", step).eval("A0", None, NOW);
        assert!(value == Value::Error || value == Value::Int(1), "{step}");
    }
    let both = [doubling("true", "# && #")];
    assert!(MatchTable::new(&both, &both, NOW).matches(0, 0));
    assert_eq!(value_of(&format!(r#"regexp("^(a|a)*\\1(?=b)", "{}")"#, "a".repeat(60))), "error");
}

fn regexp(pattern: &str, text: &str) -> String {
    format!("regexp({pattern:?}, {text:?})")
}

#[test]
fn patterns_that_are_huge_when_written_out_are_errors() {
    let many: Vec<_> = (0..150).map(|it| regexp(&format!(r"\w{{60}}{it}"), "a")).collect();
    for call in [
        regexp(r"(((\b){9999}){9999}){9999}", "a"),
        regexp(&format!("(?i){}", r"[\x00-\x{10FFFF}]".repeat(2000)), "a"),
        regexp(&r"(?=\w{60})".repeat(100), "a"),
        regexp(r"(\B){2000}x", &"a".repeat(50_000)),
        many.join(" || "),
    ] {
        assert_eq!(value_of(&call), "error", "{call:.60}");
    }
    let hosts: Vec<_> = (0..500).map(|it| format!("node{it}")).collect();
    for pattern in [r"^\w{1,32}@[a-z0-9.]{1,255}$", &format!(r"\b({})\b", hosts.join("|"))] {
        assert_eq!(value_of(&regexp(pattern, "slot1@node499.example.org")), "true");
    }
}

#[test]
fn a_reference_inside_its_own_group_is_an_error() {
    for pattern in [r"(?:(\1?a)x)*", r"(a)(?:x((?:\2|a)))*", r"(?:(?<n>\k<n>?a)x)*"] {
        assert_eq!(value_of(&regexp(pattern, "axaxa")), "error", "{pattern}");
    }
    assert_eq!(value_of(&regexp(r"^((a)x\2)x", "axaxa")), "true");
}

#[test]
fn a_time_parses_only_with_a_zone_that_prints() {
    let time = |zone: &str| Expr::parse(&format!(r#"absTime("2003-01-25T09:00:00{zone}")"#));
    let widest = time("+99:59").unwrap();
    assert_eq!(Expr::parse(&widest.to_string()), Ok(widest));
    assert!(time("+99:60").is_err());
}

#[test]
fn a_deep_attribute_in_a_file_is_only_a_problem() {
    on_small_stack(|| {
        for text in [
            format!("A = {}\nB = 2\n", nest(("{", "}"), 5000, "1")),
            format!(r#"[{{"A": {}, "B": 2}}]"#, nest(("[", "]"), 5000, "1")),
            format!(r#"{{"A": {}, "B": 2}}"#, nest((r#"{"a":"#, "}"), 5000, "1")),
            format!(
                r#"<classads><c><a n="A">{}</a><a n="B"><i>2</i></a></c></classads>"#,
                nest(("<l>", "</l>"), 5000, "<i>1</i>")
            ),
        ] {
            let read = read_ads(text.as_bytes()).unwrap();
            assert_eq!(read.ads, [ad("A = error; B = 2")]);
            assert!(read.problems[0].cause.contains("nested more than 200"));
        }
    });
}
