//! Downtimes and rolls under polder's real loop, also where things go wrong.

use polder_model::Seconds;
use polder_sim::{Drainer, Manager, Setup, Works, WorksOutcome, play_works};

use crate::{polder, setup};

fn farm(extra: &str) -> Setup {
    setup(&format!(
        r#"
        farm = "6x8"
        duration = "32h"
        warm_up = "8h"
        sources = [
          {{ backlog = "100%", classes = [{{ owner = "short", median = "10m", sigma = 0.4 }}] }},
          {{ backlog = "100%", classes = [{{ owner = "long", median = "2h", sigma = 0.4 }}] }},
        ]
        {extra}"#
    ))
}

fn play(setup: &Setup, manager: Manager, works: Works, seed: u64) -> WorksOutcome {
    play_works(setup, &Manager { works: Some(works), ..manager }, seed)
        .expect("no plan breaks a promise")
}

#[test]
fn a_downtime_costs_little_and_is_kept_while_polder_is_dead() {
    let works = Works::Downtimes { every: Seconds::hours(20), notice: Seconds::hours(12) };
    let drainer = Some(Drainer::FixedTime { ahead: Seconds::hours(6), nodes: 6 });
    let fixed = play(&farm(""), Manager { drainer, ..Manager::default() }, works, 1);
    for faults in ["", r#"faults = [{ kind = "polder_killed", at = "17h", lasts = "15h" }]"#] {
        let own = play(&farm(faults), polder(), works, 1);
        assert!(
            own.overruns <= 1 && own.idle_core_hours * 2.0 < fixed.idle_core_hours,
            "{own:?} {fixed:?}"
        );
    }
}

#[test]
fn a_roll_kills_no_job_and_keeps_to_its_limit_whatever_fails() {
    let kinds = [
        "polder_crashes",
        "polder_killed",
        "collector_stale",
        "collector_down",
        "commands_fail",
        "queue_down",
    ];
    for (seed, kind) in (1..).zip(kinds) {
        let system = if seed % 2 == 0 { "slurm" } else { "htcondor" };
        let faults = format!(
            "scheduler.system = '{system}'\nfaults = [{{ kind = '{kind}', at = '9h', lasts = '5h' }}]"
        );
        let outcome = play(&farm(&faults), polder(), Works::Roll { max: 2 }, seed);
        assert!(
            outcome.took.is_some() && outcome.jobs_killed == 0 && outcome.most_nodes_at_once == 2,
            "{kind}: {outcome:?}"
        );
    }
}

/// One backlog for both kinds of job, so the long ones that are refused soon fill the queue.
#[test]
fn machines_close_late_for_a_cap_where_closing_early_would_idle_them() {
    let mut setup = setup(
        r#"
        farm = "6x32"
        duration = "72h"
        warm_up = "24h"
        [[sources]]
        backlog = "50%"
        classes = [
          { owner = "short", share = "80%", median = "15m", sigma = 0.5 },
          { owner = "long", share = "20%", median = "3h", sigma = 1.1 },
        ]"#,
    );
    let power = r#"
        calendars.evening = { time_zone = "UTC", hours = ["16:00-20:00"] }
        caps = [{ max_watts = 1500, during = ["evening"] }]
        [[machines]]
        names = ["*"]
        sleep = "command"
        idle_time = "999d"
        watts = { asleep = 10, idle = 128, per_busy_core = 8 }"#;
    setup.levers.power = toml::from_str(power).unwrap();
    let own = play(&setup, Manager::polder(setup.levers.clone()), Works::Caps, 1);
    // The cap itself takes half of 192 cores for four hours, twice.
    assert!(own.idle_core_hours < 2000.0 && own.kwh_over_caps < 0.05, "{own:?}");
}
