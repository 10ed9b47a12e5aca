//! A ClassAd expression: it prints as it was parsed, and evaluates within the limits.

#![no_main]

use std::sync::LazyLock;

use polder_classad::{Ad, Expr};

const NOW: i64 = 1_800_000_000;

/// Something of each type for references to find.
static TARGET: LazyLock<Ad> = LazyLock::new(|| {
    let text = r#"[Cpus = 8; R = 0.5; S = "a, b"; L = {1, "x", [a = 2]}; N = [a = Cpus]; B = A]"#;
    Ad::parse(text).expect("it is an ad")
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(expr) = Expr::parse(text) else { return };
    let printed = expr.to_string();
    assert_eq!(Expr::parse(&printed).map(|again| again.to_string()), Ok(printed));
    let _ = (expr.references(), expr.unknown_functions());
    let mut my = Ad::new();
    my.insert("A", expr);
    let _ = my.eval("A", Some(&TARGET), NOW).to_string();
});
