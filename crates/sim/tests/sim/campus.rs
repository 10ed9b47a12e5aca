//! The campus: its model, its baselines, and polder's real loop on it.

use std::collections::BTreeMap;

use polder_model::{Action, MachineGroup, PowerPolicy, Seconds, SleepDriver};
use polder_sim::{
    Huddersfield, Levers, Manager, Measures, Moment, Rooster, Scenario, Setup, simulate,
};

/// PCs in Linux, with no owners and no jobs but those that a test plans, each of an hour.
const QUIET: &str = r#"
farm = "20x4:8GiB"
duration = "6h"

[machines]
watts = { asleep = 3, idle = 55, per_busy_core = 15, booting = 70 }
boot_time = "3m"
switch_time = "4m"
never_wake = "0%"
linux = "100%"

[jobs]
bursts_a_day = 0
burst = { median = 10, sigma = 0 }
run_time = { median = "1h", sigma = 0 }
memory = "2GiB"
linux = "100%"
planned = []
"#;

const OWNERS: &str = r#"
[owners]
days_a_week = 5
hours = "09:00-18:00"
in_use = "40%"
mean_visit = "90m"
"#;

fn edited(text: &str, edits: &[(&str, &str)]) -> String {
    edits.iter().fold(text.to_owned(), |text, (from, to)| {
        assert!(text.contains(from), "{from}");
        text.replacen(from, to, 1)
    })
}

fn campus(text: &str, edits: &[(&str, &str)]) -> Setup {
    crate::setup(&edited(text, edits))
}

fn planned(bursts: &str, edits: &[(&str, &str)]) -> Setup {
    campus(&QUIET.replace("[]", &format!("[{bursts}]")), edits)
}

/// The built-in campus, cut to 30 PCs and a Thursday and a Friday, with smaller and more bursts.
fn small_campus(faults: &str) -> Setup {
    let edits = [
        ("500x4", "30x4"),
        ("\"16d\"", "\"2d\""),
        ("warm_up = \"2d\"", &format!("faults = [{faults}]")),
        ("\"2%\"", "\"10%\""),
        ("bursts_a_day = 4", "bursts_a_day = 8"),
        ("median = 200", "median = 15"),
        ("\"5%\"", "\"20%\""),
    ];
    campus(include_str!("../../scenarios/campus.toml"), &edits)
}

/// polder with these timings, on any campus.
fn polder_with(group: MachineGroup) -> Manager {
    let power = PowerPolicy { machines: vec![group], ..PowerPolicy::default() };
    let campus = Scenario::parse(QUIET).expect("the scenario is valid");
    Manager::polder(Setup::from_scenario(campus, &Levers { power, ..Levers::default() }).levers)
}

fn polder() -> Manager {
    polder_with(MachineGroup::default())
}

fn rooster(rooster: Rooster) -> Manager {
    Manager { rooster: Some(rooster), ..Manager::default() }
}

fn huddersfield() -> Manager {
    Manager { huddersfield: Some(Huddersfield::PUBLISHED), ..Manager::default() }
}

fn watch(campus: &Setup, manager: &Manager, mut watcher: impl FnMut(&Moment)) -> Measures {
    simulate(campus, manager, 1, &mut watcher).expect("no plan breaks a promise")
}

fn run(campus: &Setup, manager: &Manager) -> Measures {
    watch(campus, manager, |_| {})
}

#[track_caller]
fn assert_watt_minutes(kwh: f64, expected: f64) {
    assert!((kwh * 60_000.0 - expected).abs() < 1e-6, "{} is not {expected}", kwh * 60_000.0);
}

#[test]
fn energy_and_wait_are_those_worked_out_by_hand() {
    let campus = planned(r#"{ at = "61m", jobs = 2, os = "linux" }"#, &[("20x4", "1x4")]);
    let measures = run(&campus, &rooster(Rooster::PUBLISHED));
    // In minutes: idle until 15, asleep until the poll at 65, booting until 68, idle until the
    // negotiation at 68.5, two jobs until 128.5, idle until 144, and asleep until 360.
    let (idle, booting) = ((15.0 + 0.5 + 15.5) * 55.0, 3.0 * 70.0);
    let (busy, asleep) = (60.0 * (55.0 + 2.0 * 15.0), (50.0 + 216.0) * 3.0);
    assert_watt_minutes(measures.energy.wasted_kwh, idle + booting);
    assert_watt_minutes(measures.energy.total_kwh, idle + booting + busy + asleep);
    assert_eq!((measures.waits.wait_mean_s, measures.wakes, measures.sleeps), (450.0, 1, 2));
}

#[test]
fn an_owner_evicts_a_whole_machine_job_which_waits_again_and_reruns() {
    let burst = r#"{ at = "510m", jobs = 1, os = "linux", whole_machine = true }"#;
    let text = QUIET.replace("[]", &format!("[{burst}]")) + OWNERS;
    let campus = campus(&text, &[("20x4", "1x4"), ("6h", "1d"), ("40%", "100%")]);
    let measures = run(&campus, &Manager::default());
    // It runs from 08:30:30 until 09:00, and for its whole hour from 18:00:30.
    assert_eq!((measures.evictions, measures.waits.wait_mean_s), (1, 9.0 * 3600.0 + 60.0));
    assert_watt_minutes(measures.energy.wasted_kwh, (15.0 * 60.0 - 89.5) * 55.0);
    assert_watt_minutes(measures.energy.total_kwh, 1440.0 * 55.0 + 89.5 * 60.0);
}

#[test]
fn the_built_in_owners_use_the_pcs_for_their_share_of_ten_working_days() {
    let measures =
        run(&crate::setup(include_str!("../../scenarios/campus.toml")), &Manager::default());
    let share = measures.owner_hours / (500.0 * 10.0 * 9.0);
    assert!((0.39..0.41).contains(&share), "{share}");
}

#[test]
fn huddersfield_wakes_a_pc_for_each_job_less_the_idle_pcs() {
    let script = huddersfield();
    let first = r#"{ at = "1h", jobs = 8, os = "linux" }"#;
    assert_eq!(run(&planned(first, &[]), &script).wakes, 8);
    // Two of those eight run the jobs, so six are idle at the next poll.
    let both = format!(r#"{first}, {{ at = "75m", jobs = 10, os = "linux" }}"#);
    assert_eq!(run(&planned(&both, &[]), &script).wakes, 8 + (10 - 6));
}

#[test]
fn huddersfield_switches_only_with_over_twelve_idle_cores() {
    let script = huddersfield();
    let outcomes = [3, 4].map(|jobs| {
        let campus = planned(&format!(r#"{{ at = "1h", jobs = {jobs}, os = "windows" }}"#), &[]);
        let measures = run(&campus, &script);
        (measures.switches, measures.waits.never_started)
    });
    assert_eq!(outcomes, [(0, 3), (4, 0)]);
}

#[test]
fn rooster_packs_its_wakes_only_when_depth_first() {
    let campus = planned(r#"{ at = "1h", jobs = 12, os = "linux" }"#, &[]);
    let wakes = [false, true].map(|depth_first| {
        run(&campus, &rooster(Rooster { depth_first, ..Rooster::PUBLISHED })).wakes
    });
    assert_eq!(wakes, [12, 3]);
}

#[test]
fn rooster_calls_a_dead_pc_at_every_poll_and_its_job_is_charged_to_the_end() {
    let campus = planned(r#"{ at = "1h", jobs = 1, os = "linux" }"#, &[("\"0%\"", "\"100%\"")]);
    let measures = run(&campus, &rooster(Rooster::PUBLISHED));
    assert_eq!((measures.wake_calls, measures.wakes), (5 * 12 - 1, 0));
    assert_eq!((measures.waits.never_started, measures.waits.wait_mean_s), (1, 5.0 * 3600.0));
}

#[test]
fn a_seed_fixes_the_result_and_every_policy_meets_the_same_jobs_and_owners() {
    let campus = small_campus("");
    let capped = Rooster { max_wakes: Some(2), ..Rooster::PUBLISHED };
    let first = run(&campus, &Manager::default());
    for manager in [huddersfield(), rooster(capped), polder()] {
        let measures = run(&campus, &manager);
        assert_eq!(measures, run(&campus, &manager));
        assert_eq!(
            (measures.waits.jobs, measures.owner_hours),
            (first.waits.jobs, first.owner_hours)
        );
    }
    assert_ne!(
        simulate(&campus, &Manager::default(), 2, &mut |_| {}).unwrap().waits.jobs,
        first.waits.jobs
    );
}

#[test]
fn a_bad_campus_names_its_key() {
    let valid = format!("{QUIET}{OWNERS}");
    let fault = "faults = [{ kind = \"cloud_down\", at = 0, lasts = 1 }]\nfarm";
    for (from, to, expected) in [
        ("\"3m\"", "\"0s\"", "machines.boot_time"),
        ("asleep = 3", "asleep = 300", "machines.watts"),
        ("09:00-18:00", "18:00-09:00", "a part of one day"),
        ("09:00-18:00", "9-5", "a part of one day"),
        ("days_a_week = 5", "days_a_week = 8", "owners.days_a_week"),
        ("\"90m\"", "0", "owners.mean_visit"),
        ("bursts_a_day = 0", "bursts_a_day = nan", "jobs.bursts_a_day"),
        ("0\nburst = { median = 10,", "1000\nburst = { median = 99999,", "5 million jobs"),
        ("20x4:8GiB\"\nduration = \"6h", "90000x4\"\nduration = \"99d", "5 million visits"),
        ("sigma = 0", "sigma = -1", "jobs.burst"),
        ("\"2GiB\"", "\"9GiB\"", "jobs.memory"),
        ("[]", "[{ at = \"7h\", jobs = 1, os = \"linux\" }]", "burst 1"),
        ("farm", fault, "fault 1, kind"),
        ("switch_time =", "swap =", "unknown field"),
    ] {
        let error = Scenario::parse(&edited(&valid, &[(from, to)])).unwrap_err().to_string();
        assert!(error.contains(expected), "{to}: {error}");
    }
}

#[test]
fn a_pc_that_is_up_for_an_hour_sleeps_no_sooner() {
    let campus = planned(r#"{ at = "59m", jobs = 8, os = "linux" }"#, &[]);
    let patient = Rooster { min_uptime: Seconds::hours(1), ..Rooster::PUBLISHED };
    let mut powered = Vec::new();
    watch(&campus, &rooster(patient), |moment| powered.push(moment.powered()));
    assert_eq!([59, 60, 119, 120].map(|minute| powered[minute]), [0, 8, 8, 2]);
}

#[test]
fn polder_wakes_the_fewest_pcs_and_puts_them_back_to_sleep() {
    let campus = planned(r#"{ at = "1h", jobs = 12, os = "linux" }"#, &[]);
    let mut powered = Vec::new();
    let measures = watch(&campus, &polder(), |moment| powered.push(moment.powered()));
    assert_eq!([59, 90, 359].map(|minute| powered[minute]), [0, 3, 0]);
    assert_eq!((measures.wakes, measures.waits.wait_mean_s), (3, 210.0));
}

#[test]
fn polder_switches_pcs_in_both_directions() {
    let bursts = r#"{ at = "1h", jobs = 8, os = "windows" }, { at = "4h", jobs = 2, os = "linux", whole_machine = true }"#;
    let measures = run(&planned(bursts, &[("20x4", "2x4")]), &polder());
    assert_eq!((measures.switches, measures.waits.never_started), (4, 0));
}

#[test]
fn polder_sets_dead_pcs_aside_and_their_jobs_run_on_others() {
    let burst = r#"{ at = "1h", jobs = 8, os = "linux", whole_machine = true }"#;
    let edits = [("\"0%\"", "\"40%\""), ("\"1h\", sigma", "\"1d\", sigma"), ("6h", "12h")];
    let mut calls = BTreeMap::new();
    let measures = watch(&planned(burst, &edits), &polder(), |moment| {
        for decision in
            moment.decisions().iter().filter(|decision| matches!(decision.action, Action::Wake(_)))
        {
            *calls.entry(decision.action.node().clone()).or_insert(0) += 1;
        }
    });
    // No job ends within the run, so each needs a PC that does wake.
    assert_eq!((measures.wakes, measures.waits.never_started), (8, 0));
    assert!(calls.len() > 8, "no dead PC was called: {calls:?}");
    assert_eq!(calls.values().max(), Some(&PowerPolicy::default().wake.max_tries));
}

#[test]
fn polder_harms_no_job_or_owner_whatever_goes_wrong() {
    let hasty = MachineGroup {
        idle_time: Seconds(30),
        min_uptime: Seconds(0),
        keyboard_idle: Seconds(0),
        min_personality_time: Seconds(0),
        ..MachineGroup::default()
    };
    let hasty = polder_with(hasty);
    for kind in [
        "collector_down",
        "collector_stale",
        "node_unlisted",
        "queue_down",
        "commands_fail",
        "admin_drain",
        "polder_killed",
    ] {
        // Often enough, and out of step enough, to strike in the midst of every kind of order.
        let faults = (0..50).map(|n| {
            format!(r#"{{ kind = "{kind}", at = "{}m", lasts = "{}m" }},"#, 47 * n, 1 + n % 20)
        });
        let campus = small_campus(&faults.collect::<String>());
        for manager in [&polder(), &hasty] {
            let measures = run(&campus, manager);
            assert_eq!((measures.jobs_killed, measures.owners_interrupted), (0, 0), "{kind}");
            assert!(measures.sleeps > 30 && measures.wakes > 10, "{kind}: {measures:?}");
            assert!(
                measures.waits.never_started * 10 < measures.waits.jobs,
                "{kind}: {measures:?}"
            );
        }
    }
}

#[test]
fn polder_does_not_flap() {
    let group = MachineGroup::default();
    let (mut woken, mut switched) = (BTreeMap::new(), BTreeMap::new());
    let measures = watch(&small_campus(""), &polder(), |moment| {
        let now = moment.elapsed().0;
        for decision in moment.decisions() {
            let pc = decision.action.node().clone();
            let (since, least) = match decision.action {
                Action::Wake(_) => (woken.insert(pc, now), Seconds(0)),
                Action::Sleep(_) => (woken.remove(&pc), group.min_uptime),
                Action::Switch(_) => (switched.insert(pc, now), group.min_personality_time),
                _ => continue,
            };
            assert!(since.is_none_or(|since| now - since >= least.0), "at {now}s: {decision}");
        }
    });
    assert!(measures.wakes > 10 && measures.switches > 0, "{measures:?}");
}

#[test]
fn polder_only_wakes_where_the_site_does_the_sleeping() {
    let campus = planned(r#"{ at = "1h", jobs = 12, os = "linux" }"#, &[]);
    let mut manager =
        polder_with(MachineGroup { idle_time: Seconds::minutes(15), ..MachineGroup::default() });
    manager.polder.as_mut().unwrap().power.machines[0].sleep = SleepDriver::Site;
    let measures = watch(&campus, &manager, |moment| {
        assert!(
            moment.decisions().iter().all(|decision| matches!(decision.action, Action::Wake(_)))
        );
    });
    assert_eq!((measures.wakes, measures.waits.never_started), (3, 0));
}
