//! The two schedulers, against what their own rules give by hand.

use polder_model::Seconds;
use polder_sim::{Manager, Measures, Setup, compare, entrants, standard_entrants};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{replay, run, setup, watch};

const SLURM: &str = "simulate.scheduler = { system = 'slurm', lag = 0 }";
const SLEEPING: &str =
    "[[power.machines]]\nnames = ['*']\nsleep = 'command'\nwatts = { asleep = 10, idle = 100 }";

/// Rows are `user, submit time, run time, time limit, cores, nodes, GPUs`.
fn jobs(farm: &str, rows: &[&str], config: &str) -> Setup {
    replay(
        farm,
        &format!("user,submit,runtime,timelimit,cores,nodes,gpus\n{}", rows.join("\n")),
        config,
    )
}

/// In the order of the owners' names.
fn waits(measures: &Measures) -> Vec<f64> {
    measures.waits.owners.iter().map(|owner| owner.wait_mean_s).collect()
}

fn unmanaged_waits(farm: &str, rows: &[&str], config: &str) -> Vec<f64> {
    waits(&run(&jobs(farm, rows, config), &Manager::default()))
}

/// Each owner's percentage of a farm of 100 cores, on which all of them always have jobs waiting.
fn shares(scheduler: &str, owners: &[(&str, &str)]) -> Vec<f64> {
    let source = |(owner, group): &(&str, &str)| {
        format!(
            "{{ backlog = 200, classes = [{{ owner = '{owner}', group = '{group}', median = '30m', sigma = 0.5 }}] }}"
        )
    };
    let sources: Vec<_> = owners.iter().map(source).collect();
    let text = format!(
        "farm = '25x4'\nduration = '8d'\nwarm_up = '5d'\nsources = [{}]\n[scheduler]\norder = 'fair_share'\n{scheduler}",
        sources.join(",")
    );
    let measures = run(&setup(&text), &Manager::default());
    measures
        .waits
        .owners
        .iter()
        .map(|owner| owner.share_pct * (1.0 - measures.idle_pct / 100.0))
        .collect()
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64]) {
    let is_near = found.len() == expected.len()
        && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 3.0);
    assert!(is_near, "{found:?} is not near {expected:?}");
}

#[test]
fn a_users_share_settles_at_the_inverse_root_of_the_priority_factor() {
    // A share goes by 1 / (factor x usage), and usage follows the share.
    assert_near(&shares("", &[("a", ""), ("b", "")]), &[50.0, 50.0]);
    assert_near(&shares("priority_factors = { b = 9000 }", &[("a", ""), ("b", "")]), &[75.0, 25.0]);
}

#[test]
fn groups_get_their_quotas_and_share_the_surplus_only_if_they_may() {
    let owners = [("a", "Atlas.prod"), ("b", "atlas"), ("c", "cms")];
    let groups = |surplus| {
        format!(
            "groups = {{ atlas = {{ quota = '40%', surplus = {surplus} }}, cms = {{ quota = 10, surplus = true }}, idle = {{ quota = 50 }} }}"
        )
    };
    assert_near(&shares(&groups(true), &owners), &[40.0, 40.0, 20.0]);
    assert_near(&shares(&groups(false), &owners), &[20.0, 20.0, 60.0]);
    assert_near(&shares("groups = { cms = { quota = 10 } }", &owners[2..]), &[10.0]);
}

#[test]
fn wide_jobs_of_a_trace_go_first_only_if_that_is_set() {
    let rows = ["a,0,600,,1,,", "b,0,600,,4,,"];
    assert_eq!(unmanaged_waits("1x4", &rows, ""), [31.0, 691.0]);
    assert_eq!(
        unmanaged_waits("1x4", &rows, "simulate.scheduler.wide_first = true"),
        [691.0, 31.0]
    );
}

#[test]
fn a_start_takes_its_time_and_freed_cores_show_only_after_the_lag() {
    let rows = ["a,0,100,,1,,", "b,0,100,,1,,"];
    let with =
        |times: &str| unmanaged_waits("1x1", &rows, &format!("simulate.scheduler = {{ {times} }}"));
    assert_eq!(with("start_time = 10, lag = 5"), [40.0, 160.0]);
    assert_eq!(with("start_time = 10, lag = 15"), [40.0, 220.0]);
}

#[test]
fn gpus_bind_where_cores_would_not() {
    let rows = ["a,0,1000,,1,,2", "b,0,1000,,1,,1", "c,0,500,500,1,,0"];
    assert_eq!(
        unmanaged_waits("1x64:2gpu", &rows, "simulate.scheduler.system = 'slurm'"),
        [0.0, 1003.0, 30.0]
    );
}

#[test]
fn backfill_goes_by_declared_times_and_never_delays_the_first_in_line() {
    // `b` has both nodes from 3,600 s. `c` would end in time, but only `d` says so.
    let rows = ["a,0,3600,3600,8,,", "b,10,600,600,16,,", "c,20,100,7200,8,,", "d,20,100,1800,8,,"];
    assert_eq!(unmanaged_waits("2x8", &rows, SLURM), [0.0, 3590.0, 4180.0, 10.0]);
    let near_sighted =
        "simulate.scheduler = { system = 'slurm', lag = 0, backfill_window = '30m' }";
    assert_eq!(unmanaged_waits("2x8", &rows, near_sighted)[2], 10.0);
}

#[test]
fn a_job_of_several_nodes_starts_on_all_at_once_and_counts_once() {
    let rows = ["a,0,500,500,3,,", "b,10,100,100,20,3,"];
    let measures =
        run(&jobs("3x8", &rows, SLURM).counting(Seconds(0), Seconds(1000)), &Manager::default());
    assert_eq!((waits(&measures), measures.waits.jobs), (vec![0.0, 490.0], 2));
    assert!((measures.idle_pct - (100.0 - (1500.0 + 2000.0) / 240.0)).abs() < 1e-9, "{measures:?}");
}

#[test]
fn a_scheduler_that_spreads_leaves_no_node_for_a_wide_job() {
    let rows = ["a,0,5000,5000,1,,", "a,0,5000,5000,1,,", "b,100,10,10,8,,"];
    for system in ["htcondor", "slurm"] {
        let wait = |spreads| {
            unmanaged_waits(
                "2x8",
                &rows,
                &format!("simulate.scheduler = {{ system = '{system}', spreads = {spreads} }}"),
            )[1]
        };
        assert!(wait(false) < 60.0 && wait(true) >= 4900.0, "{system}");
    }
}

#[test]
fn slurms_own_size_priority_and_idle_timer_are_its_rivals() {
    let rows =
        ["a,0,1000,1000,8,,", "b,10,1000,1000,1,,", "c,20,1000,1000,8,,", "d,90000,10,10,1,,"];
    let setup = jobs("1x8", &rows, &format!("{SLURM}\n{SLEEPING}"));
    let runs = compare(&setup, &entrants(&setup), (1, 1), &|_| {}).unwrap();
    let first = |policy: &str| &runs.iter().find(|run| run.policy == policy).unwrap().measures;
    assert_eq!(waits(first("none")), [0.0, 990.0, 1980.0, 0.0]);
    assert_eq!(waits(first("job-size")), [0.0, 1990.0, 980.0, 0.0]);
    for policy in ["idle-timer", "polder"] {
        let measures = first(policy);
        assert_eq!(
            (waits(measures)[3], measures.wakes, measures.jobs_killed),
            (180.0, 1, 0),
            "{policy}"
        );
        assert!(measures.energy.total_kwh < 0.2 * first("none").energy.total_kwh, "{policy}");
    }
}

/// The wait of a job of a whole node that comes behind another user's backlog on Slurm, with no
/// manager and with polder, and whether polder held a node.
fn wide_waits_on_slurm(scheduler: &str) -> (f64, f64, bool) {
    let small = (0..600).map(|job| format!("a,0,{},7200,1,,", 300 + job * 37 % 600));
    let rows = Vec::from_iter(small.chain(["b,3000,100,200,8,,".to_owned()]));
    let config =
        format!("holds.enabled = true\n[simulate.scheduler]\nsystem = 'slurm'\n{scheduler}");
    let setup = jobs("4x8", &Vec::from_iter(rows.iter().map(String::as_str)), &config);
    let mut has_held = false;
    let managed = watch(&setup, &Manager::polder(setup.levers.clone()), |moment| {
        has_held |= moment.cycle.is_some_and(|(cycle, _)| !cycle.plan.holds.is_empty());
    });
    (waits(&run(&setup, &Manager::default()))[1], waits(&managed)[1], has_held)
}

#[test]
fn on_slurm_the_user_who_submits_last_still_has_a_share() {
    let (unmanaged, held, _) = wide_waits_on_slurm("");
    assert!(unmanaged > 7000.0 && held < 1200.0, "{unmanaged} and {held}");
}

#[test]
fn on_slurm_polder_holds_only_for_a_job_that_backfill_has_no_plan_for() {
    let by_size = "weights = { age = 1000, job_size = 100000 }";
    let (unmanaged, managed, has_held) = wide_waits_on_slurm(by_size);
    assert_eq!((managed, has_held), (unmanaged, false));
    let (unmanaged, held, _) = wide_waits_on_slurm(&format!("{by_size}\nbackfill_window = '30m'"));
    assert!(unmanaged > 7000.0 && held < 1200.0, "{unmanaged} and {held}");
}

#[test]
fn a_trace_runs_with_every_lever_of_the_config() {
    let cloud = "[cloud]\nproviders.p = {}\n[[cloud.templates]]\nname = 'w'\nprovider = 'p'\nmarket = 'on_demand'\n\
                 shapes = [{ cores = 4, memory = '8GiB', on_demand_price = '$1/h' }]";
    let rows = [&["a,0,60,,1,,"][..], &["a,40000,3600,,1,,"; 40]].concat();
    let setup = jobs("2x4", &rows, &format!("{SLEEPING}\n{cloud}"));
    let [none, polder] =
        <[_; 2]>::try_from(compare(&setup, &standard_entrants(&setup), (1, 1), &|_| {}).unwrap())
            .unwrap()
            .map(|run| run.measures);
    assert!(
        polder.wakes == 2 && polder.rented_usd > 1.0 && polder.instances_left == 0,
        "{polder:?}"
    );
    assert!(
        polder.waits.wait_mean_s < none.waits.wait_mean_s / 2.0
            && polder.energy.total_kwh < none.energy.total_kwh / 2.0
    );
}

#[test]
fn replays_give_a_mean_within_its_range_and_are_the_same_each_time() {
    let rows: Vec<String> = (0..200)
        .map(|job| {
            format!("u{},{},{},,{},,", job % 3, job * 170, 600 + job * 37 % 900, 1 + job % 4)
        })
        .collect();
    let setup = jobs("2x8", &Vec::from_iter(rows.iter().map(String::as_str)), "");
    let play = || compare(&setup, &standard_entrants(&setup), (1, 4), &|_| {}).unwrap();
    let measures = &play()[0].measures;
    let [least, most] = measures.range["wait_by_cores_s"];
    assert!(least < measures.waits.wait_by_cores_s && measures.waits.wait_by_cores_s < most);
    assert_eq!(
        (measures.range["jobs"], measures.waits.owners.len(), measures.waits.widths.len()),
        ([200.0; 2], 3, 4)
    );
    assert!(measures.waits.widths.iter().all(|width| width.range.contains_key("wait_mean_s")));
    assert_eq!(play(), play());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 48, ..Default::default() })]

    #[test]
    fn every_job_runs_once_and_whole_under_any_scheduler_and_lever(
        shapes in prop::collection::vec((0..3u32, 0..20_000u32, 1..4000u32, 1..3u32, 1..=8u32, 1..=2u32, 0..=1u32), 1..30),
        system in "htcondor|slurm",
        spreads: bool,
        sleeps: bool,
    ) {
        let row = |(user, at, time, caution, cores, nodes, gpus): &(u32, u32, u32, u32, u32, u32, u32)| format!("u{user},{at},{time},{},{},{nodes},{gpus}", time * caution, cores * nodes);
        let rows: Vec<String> = shapes.iter().map(row).collect();
        let config = format!("holds.enabled = true\nsimulate.scheduler = {{ system = '{system}', spreads = {spreads} }}\n{}", if sleeps { SLEEPING } else { "" });
        let setup = jobs("2x8:1gpu,1x4", &Vec::from_iter(rows.iter().map(String::as_str)), &config);
        let work: u32 = shapes.iter().map(|(_, _, time, _, cores, nodes, _)| time * cores * nodes).sum();
        for entrant in standard_entrants(&setup) {
            let mut most_free = 0;
            let measures = watch(&setup, &entrant.manager, |moment| most_free = moment.free_cores().max(most_free));
            prop_assert_eq!((measures.waits.jobs, measures.waits.never_started, measures.jobs_killed, most_free), (rows.len() as u64, 0, 0, 20));
            let done = (1.0 - measures.idle_pct / 100.0) * 20.0 * setup.counted().0 as f64;
            prop_assert!((done - f64::from(work)).abs() < 0.5, "{done} of {work}");
        }
    }
}
