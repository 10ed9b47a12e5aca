//! Tests of the public API.

mod differential;
mod functional;
mod generator;
mod language;
mod limits;
mod matching;
mod oracle;
mod reading;
mod real_ads;

use polder_classad::{Ad, Expr};
use proptest::test_runner::{Config, RngSeed};

const NOW: i64 = 1_700_000_000;

#[track_caller]
fn ad(attributes: &str) -> Ad {
    Ad::parse(&format!("[ {attributes} ]")).unwrap_or_else(|error| panic!("{attributes}: {error}"))
}

/// The expression's value in the generator's two ads, as text.
#[track_caller]
fn value_of(text: &str) -> String {
    let [my, target] = [generator::MY, generator::TARGET].map(|it| Ad::parse(it).expect("an ad"));
    let expr = Expr::parse(text).unwrap_or_else(|error| panic!("{text:.200}: {error}"));
    expr.eval(&my, Some(&target), NOW).to_string()
}

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
