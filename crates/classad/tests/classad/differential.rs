//! Compares the evaluator with HTCondor's own.

use polder_classad::{Ad, Expr, Value};
use polder_lab::live;

use crate::generator::{Generator, MY, TARGET};
use crate::oracle;

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_random_expressions_evaluate_as_in_htcondor() {
    live(|| {
        let (my, target) = (Ad::parse(MY).unwrap(), Ad::parse(TARGET).unwrap());
        for (seed, misfit_share) in [(1, 0.02), (2, 0.15), (3, 0.6)] {
            let mut generator = Generator::new(seed, misfit_share);
            let texts: Vec<_> = (0..4000).map(|_| generator.expression()).collect();
            let (mut differing, mut errors, mut crashes) = (0, 0, 0);
            for (text, theirs) in texts.iter().zip(oracle::values(&texts, MY, TARGET)) {
                let ours =
                    Expr::parse(text).map_or(Value::Error, |it| it.eval(&my, Some(&target), 0));
                let Some(theirs) = theirs else {
                    crashes += 1;
                    continue;
                };
                let parsed = Expr::parse(&theirs).ok();
                errors += usize::from(ours == Value::Error);
                if !parsed.is_some_and(|it| agree(&ours, &it.eval(&Ad::new(), None, 0))) {
                    differing += 1;
                    println!("{text}  gives {ours}, HTCondor {theirs}");
                }
            }
            let compared = texts.len() - crashes;
            println!(
                "seed {seed}: {differing} of {compared} differ; {errors} are errors; {crashes} crash HTCondor"
            );
            assert!(
                errors + crashes < texts.len() * 2 / 3,
                "agreeing on error alone proves little"
            );
            assert!(differing * 200 <= compared, "under 99.5% agree");
        }
    });
}

fn agree(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        // HTCondor prints 16 digits of a real, and whole seconds of a relative time.
        (Value::Real(a), Value::Real(b)) => {
            format!("{a:.14e}") == format!("{b:.14e}") || (a / b - 1.0).abs() < 1e-15
        }
        (Value::RelTime(_), Value::RelTime(b)) => {
            let mut ad = Ad::new();
            ad.insert_value("Span", ours.clone());
            Expr::parse("real(Span)").is_ok_and(|it| it.eval(&ad, None, 0) == Value::Real(*b))
        }
        (Value::List(a), Value::List(b)) => {
            a.len() == b.len() && a.iter().zip(&**b).all(|(a, b)| agree(a, b))
        }
        (Value::Ad(a), Value::Ad(b)) => b.eval("size", None, 0) == Value::Int(a.len() as i64),
        _ => ours == theirs,
    }
}
