//! Advice on histories whose right answer is known.

use polder_sim::advice::{Advice, AdviceError, Question, advise};
use polder_sim::{Levers, Manager, SimulateSettings};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::{replay, run};

const DAY: u32 = 86_400;

/// Jobs of one user that arrive at random over six days, and would fill so many cores.
fn stream(user: &str, cores: u32, mean_s: u32, busy_cores: f64) -> String {
    let mut random = ChaCha8Rng::seed_from_u64(cores.into());
    let jobs = busy_cores * f64::from(6 * DAY) / f64::from(cores * mean_s);
    let job = |_| {
        format!(
            "\n{user},{},{},{cores}",
            random.random_range(0..6 * DAY),
            random.random_range(mean_s / 2..mean_s * 3 / 2)
        )
    };
    (0..jobs as u32).map(job).collect()
}

fn table(rows: &str) -> String {
    format!("user,submit,runtime,cores{rows}\n")
}

fn ask(farm: &str, table: &str) -> Result<Advice, AdviceError> {
    let (trace, farm) = (
        polder_traces::read_trace_from(table.as_bytes()).expect("it is a trace"),
        farm.parse().expect("it is a farm"),
    );
    advise(
        Question {
            trace,
            farm,
            settings: SimulateSettings::default(),
            knows_scheduler: false,
            levers: &Levers::default(),
            replays: 4,
        },
        &|_, _| {},
    )
}

fn advised(advice: &Advice) -> Vec<&str> {
    advice.levers.iter().filter(|lever| lever.is_advised).map(|lever| lever.lever).collect()
}

#[test]
fn a_mostly_empty_farm_should_sleep_and_its_config_does_so() {
    let jobs = table(&stream("a", 1, 3600, 6.0));
    let advice = ask("4x8,2x16", &jobs).unwrap();
    assert_eq!(advised(&advice), ["sleep"], "{advice:#?}");
    assert!(
        advice.assumptions[0].contains("72 W idle") && advice.assumptions[0].contains("typical")
    );
    let setup = replay("4x8,2x16", &jobs, &advice.config);
    let [on, sleeping] = [Manager::default(), Manager::polder(setup.levers.clone())]
        .map(|manager| run(&setup, &manager).energy.total_kwh);
    assert!(setup.notes.is_empty() && sleeping < 0.6 * on, "{sleeping} {on} {:?}", setup.notes);
}

#[test]
fn a_full_farm_whose_wide_jobs_starve_should_hold_cores_and_not_sleep() {
    let advice =
        ask("4x8", &table(&(stream("a", 1, 3600, 26.0) + &stream("b", 8, 1800, 2.0)))).unwrap();
    assert_eq!(advised(&advice), ["holds"], "{advice:#?}");
    assert!(advice.config.contains("enabled = true") && !advice.config.contains("power"));
    assert!(
        advice.levers[2].reason.starts_with("Sleep would not help")
            && advice.levers[3].with.unwrap().rented_usd.mean > 0.0
    );
}

#[test]
fn a_scheduler_that_spreads_is_noticed_from_where_jobs_ran() {
    // Four jobs at a time, on a node each or all on one.
    let jobs = |node: fn(u32) -> u32| {
        (0..500)
            .map(|job| format!("a,{},0,3900,1,n{}\n", job * 1000, node(job)))
            .collect::<String>()
    };
    let packing = |node| {
        ask("8x8", &format!("user,submit,wait,runtime,cores,node\n{}", jobs(node)))
            .unwrap()
            .levers
            .remove(0)
    };
    let (spread, packed) = (packing(|job| job % 8), packing(|job| job / 100));
    assert!(spread.is_advised && spread.reason.contains("NEGOTIATOR_PRE_JOB_RANK"), "{spread:?}");
    assert!(!packed.is_advised && packed.reason.contains("already packs"), "{packed:?}");
}

#[test]
fn a_history_that_cannot_be_judged_gets_the_cause_and_no_advice() {
    let one_hour: String = (0..500).map(|job| format!("\na,{job},60,1")).collect();
    let lopsided = format!(
        "{one_hour}{}",
        (1..=15).map(|day| format!("\na,{},60,1", day * DAY)).collect::<String>()
    );
    for (rows, cause) in [
        (stream("a", 1, 36_000, 2.0), "too short to judge: it has 28 jobs"),
        (one_hour, "too short to judge"),
        (lopsided, "too uneven"),
        (stream("a", 1, 3600, 4.0) + &stream("b", 16, 3600, 4.0), "of its work cannot run there"),
        (stream("a", 8, 36_000, 100.0), "Give a farm of at least"),
    ] {
        let error = ask("2x8", &table(&rows)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
