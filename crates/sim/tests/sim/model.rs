//! The farm's behaviour against figures worked out by hand, and the managers against each other.

use polder_model::{HoldPolicy, Seconds};
use polder_sim::{Defrag, Levers, Manager, RalScript, Setup, compare, entrants, simulate};

use crate::{holding, polder, replay, run, setup, small_farm, watch};

/// Rows are `submit time, run time, cores, owner`.
fn trace(farm: &str, rows: &str) -> Setup {
    let at_once = "simulate.scheduler = { start_time = 0, lag = 0 }";
    replay(farm, &format!("submit,runtime,cores,user\n{rows}"), at_once)
}

#[test]
fn waits_and_idle_time_are_what_a_hand_calculation_gives() {
    // Negotiations are at 30 s past each minute. Bob's job can start only at the first after 1,030 s.
    let setup = trace("1x8", "1700000000,1000,6,alice\n1700000100,500,4,bob")
        .counting(Seconds(0), Seconds(2000));
    let measures = run(&setup, &Manager::default());
    let waits: Vec<_> =
        measures.waits.widths.iter().map(|width| (width.cores, width.wait_mean_s)).collect();
    assert_eq!(waits, [(4, 950.0), (6, 30.0)]);
    assert_eq!(measures.idle_pct, 50.0);
    assert_eq!(measures.kept_idle_pct, 0.0);
}

#[test]
fn a_claim_takes_its_owners_next_job_at_once_until_its_life_is_over() {
    let jobs = ["1700000000,700,1,alice"; 3].join("\n");
    let measures = run(&trace("1x1", &jobs), &Manager::default());
    // At 30 s; at 730 s on the same claim; and, the claim being too old at 1,430 s, at 1,470 s.
    assert_eq!(measures.waits.widths[0].wait_mean_s, (30.0 + 730.0 + 1470.0) / 3.0);
}

#[test]
fn a_job_that_never_starts_is_charged_its_wait_to_the_end() {
    let setup = trace("1x8", "1700000000,90000,1,alice\n1700000100,60,8,bob")
        .counting(Seconds(0), Seconds(3700));
    let measures = run(&setup, &Manager::default());
    assert_eq!((measures.waits.wide_never_started, measures.waits.wide_wait_mean_s), (1, 3600.0));
}

#[test]
fn memory_limits_how_many_jobs_a_node_takes() {
    let text = r#"farm = "2x8:16GiB"
        duration = "2d"
        sources = [{ backlog = "100%", classes = [{ owner = "a", memory = "4GiB", median = "5h", sigma = 0 }] }]"#;
    let idle = run(&setup(text), &Manager::default()).idle_pct;
    assert!((50.0..50.5).contains(&idle), "{idle}");
}

#[test]
fn fair_share_splits_the_farm_evenly_where_queue_order_does_not() {
    let jobs_a_day = |order: &str| {
        let text = format!(
            r#"farm = "10x8"
            duration = "6d"
            warm_up = "2d"
            scheduler = {{ order = "{order}" }}
            sources = [
              {{ backlog = "100%", classes = [{{ owner = "a", median = "1h", sigma = 0.1 }}] }},
              {{ backlog = "100%", classes = [{{ owner = "b", median = "9h", sigma = 0.1 }}] }},
            ]"#
        );
        run(&setup(&text), &Manager::default()).jobs_finished_per_day
    };
    // Equal cores give 40 x 24 + 40 x 24 / 9 jobs a day. Equal numbers of jobs give 80 x 24 / 5.
    assert!((jobs_a_day("fair_share") / 1067.0 - 1.0).abs() < 0.1);
    assert!((jobs_a_day("queue") / 384.0 - 1.0).abs() < 0.1);
}

#[test]
fn wide_jobs_starve_with_no_manager_and_start_under_each_other() {
    let setup = small_farm("");
    let none = run(&setup, &Manager::default());
    assert!(
        none.waits.wide_jobs > 50 && none.waits.wide_never_started == none.waits.wide_jobs,
        "{none:?}"
    );
    let float =
        holding(HoldPolicy { strategy: polder_model::Strategy::Float, ..HoldPolicy::default() });
    for manager in [
        polder(),
        Manager { defrag: Some(Defrag::PUBLISHED), ..Manager::default() },
        Manager { ral: Some(RalScript::PUBLISHED), ..Manager::default() },
        float,
    ] {
        let measures = run(&setup, &manager);
        assert_eq!(
            measures.waits.wide_jobs, none.waits.wide_jobs,
            "every manager meets the same arrivals"
        );
        assert!(
            measures.waits.wide_never_started * 3 < measures.waits.wide_jobs,
            "{manager:?}: {measures:?}"
        );
        assert_eq!(measures.jobs_preempted, 0);
    }
}

#[test]
fn defrag_wastes_cores_when_no_job_waits_and_polder_does_not() {
    let before_wide_jobs = small_farm("").counting(Seconds::hours(1), Seconds::hours(6));
    let none = run(&before_wide_jobs, &Manager::default());
    assert_eq!(run(&before_wide_jobs, &polder()), none);
    assert!(
        run(&before_wide_jobs, &Manager { defrag: Some(Defrag::PUBLISHED), ..Manager::default() })
            .idle_pct
            > none.idle_pct + 5.0
    );
}

#[test]
fn wide_jobs_get_their_cores_even_when_small_jobs_have_priority() {
    let setup = small_farm("scheduler = { wide_first = false, order = \"fair_share\" }");
    let measures = run(&setup, &polder());
    assert!(measures.waits.wide_never_started * 5 < measures.waits.wide_jobs, "{measures:?}");
}

#[test]
fn backfill_saves_idle_time_without_starving_wide_jobs() {
    let setup = small_farm("");
    let with = run(&setup, &polder());
    let without = run(&setup, &holding(HoldPolicy { backfill: false, ..HoldPolicy::default() }));
    assert!(with.idle_pct < without.idle_pct, "{with:?} {without:?}");
    assert!(with.waits.wide_wait_p95_s < 3.0 * 3600.0, "{with:?}");
}

#[test]
fn work_lost_to_preemption_counts_as_idle() {
    let mut mixed =
        Setup::from_scenario(polder_sim::Scenario::built_in("mixed").unwrap(), &Levers::default());
    mixed = mixed.counting(Seconds(0), Seconds::hours(12));
    assert_eq!(run(&mixed, &polder()).jobs_preempted, 0, "nothing is vacated without the opt-in");
    let filling = holding(HoldPolicy { fill_with_preemptable: true, ..HoldPolicy::default() });
    for manager in [filling, Manager { ral: Some(RalScript::PUBLISHED), ..Manager::default() }] {
        let mut free = Vec::new();
        let measures = watch(&mixed, &manager, |moment| free.push(moment.free_cores() as f64));
        let free_pct =
            100.0 * free.iter().sum::<f64>() / free.len() as f64 / mixed.farm().cores() as f64;
        assert!(measures.jobs_preempted > 0 && measures.lost_work_pct > 0.0);
        assert!(measures.idle_pct >= free_pct + measures.lost_work_pct, "{measures:?} {free_pct}");
    }
}

#[test]
fn a_seed_fixes_the_result() {
    let setup = small_farm("").counting(Seconds::hours(6), Seconds::hours(10));
    let entrants = entrants(&setup);
    let runs = compare(&setup, &entrants, (1, 1), &|_| {}).unwrap();
    assert_eq!(runs, compare(&setup, &entrants, (1, 1), &|_| {}).unwrap());
    assert_ne!(runs[0].measures, simulate(&setup, &Manager::default(), 2, &mut |_| {}).unwrap());
}
