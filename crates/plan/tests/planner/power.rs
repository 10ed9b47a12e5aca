//! Waking, sleeping and switching, as short stories.

use polder_model::{
    Action, Decision, MachineState, ObservationFailure, PendingReason, PowerOrder, Priorities,
    Reason, Resources, Seconds, StaysAsleep, StaysAwake,
};
use polder_plan::{Energy, Violation, check, release_all};

use crate::campus::Campus;
use crate::world::{NOTHING, cores};

const PCS: &str = "[[machines]]\nnames = ['pc*']\nsleep = 'command'\n";
const DUAL_BOOT: &str = "
    [[machines.personalities]]
    name = 'windows'
    switch_command = ['true']
    reserve = 1
    [[machines.personalities]]
    name = 'linux'
    switch_command = ['true']
";
const ALWAYS: &str = "[calendars.always]\ntime_zone = 'UTC'\nhours = ['00:00-24:00']\n";

fn campus(config: &str, count: usize, is_awake: bool) -> Campus {
    let mut campus = Campus::new(config);
    campus.add("pc", count, cores(4), is_awake);
    campus
}

fn not_woken(count: u64, why: StaysAsleep) -> [(u64, PendingReason); 1] {
    [(count, PendingReason::NotWoken { why })]
}

#[test]
fn forty_jobs_wake_ten_of_a_thousand_at_the_rate_and_no_more_while_they_boot() {
    let mut campus = campus(&format!("max_wakes_per_minute = 6\n{PCS}"), 1000, false);
    campus.queue("alice", cores(1), 40);
    let minutes: Vec<_> = campus.minutes(12).iter().map(|it| it[..7].to_owned()).collect();
    assert_eq!(minutes, [["0: wake"; 6].as_slice(), &["1: wake"; 4]].concat());
    assert_eq!(campus.waiting(), 0);
}

#[test]
fn jobs_are_packed_by_memory_and_gpus_too() {
    let mut campus = campus(PCS, 9, false);
    campus.pcs[7].size.gpus = 1;
    campus.pcs[8].size.gpus = 2;
    campus.queue("gpu", Resources { gpus: 1, ..cores(1) }, 2);
    campus.queue("hungry", Resources::new(1, 4096), 3);
    assert_eq!(campus.minutes(1), ["0: wake pc8", "0: wake pc0"]);
}

#[test]
fn the_machine_that_does_most_for_its_power_is_woken() {
    let config = "[[machines]]\nnames = ['pc*']\nwatts = { idle = 55 }\n\
                  [[machines]]\nnames = ['server*']\nwatts = { idle = 300 }";
    for (jobs, woken) in [(3, ["0: wake pc0"]), (40, ["0: wake server0"])] {
        let mut campus = campus(config, 10, false);
        campus.add("server", 1, cores(64), false);
        campus.queue("alice", cores(1), jobs);
        assert_eq!(campus.minutes(1), woken);
    }
}

#[test]
fn a_dead_machine_is_called_three_times_then_set_aside_and_another_runs_the_job() {
    let mut campus = campus(PCS, 2, false);
    campus.pcs[0].is_dead = true;
    campus.queue("alice", cores(1), 1);
    let calls = ["0: wake pc0", "10: wake pc0", "20: wake pc0", "30: wake pc1"];
    assert_eq!(campus.minutes(35), calls);
    assert_eq!(campus.waiting(), 0);
    let state = campus.state(0);
    assert!(matches!(state, MachineState::Asleep { why: Some(StaysAsleep::SetAside { .. }) }));

    // Long after, it is still the last choice.
    campus.pcs[1].jobs.clear();
    campus.minutes(600);
    campus.queue("alice", cores(1), 1);
    assert_eq!(campus.minutes(5), ["0: wake pc1", "4: reopen pc1"]);
}

#[test]
fn a_wake_that_the_driver_reports_as_failed_is_not_waited_for() {
    let mut campus = campus(PCS, 2, false);
    campus.pcs[0].is_dead = true;
    campus.queue("alice", cores(1), 1);
    for _ in 0..3 {
        let action = campus.cycle().decisions.remove(0).action;
        campus.world.memory.record(&action, false, Seconds(600), campus.world.now);
    }
    assert_eq!(campus.minutes(1), ["0: wake pc1"]);
}

#[test]
fn a_desktop_that_looks_in_use_after_booting_does_not_wake_the_whole_room() {
    let mut campus = campus(PCS, 5, false);
    campus.pcs[0].has_person = true;
    campus.queue("alice", cores(1), 1);
    assert_eq!(campus.minutes(15), ["0: wake pc0"]);
    assert_eq!(campus.minutes(10), ["5: wake pc1"], "the person is real after all");
}

#[test]
fn an_ad_left_over_from_before_the_sleep_is_no_proof_of_waking() {
    let mut campus = campus(PCS, 1, true);
    campus.minutes(15);
    campus.observe();
    let (mut node, mut presence) = (
        campus.world.snapshot.nodes[0].clone(),
        campus.world.snapshot.machines[0].presence.clone(),
    );
    assert_eq!(campus.minutes(4), ["0: put pc0 to sleep"]);
    node.barrier = Some(polder_model::CannotHold::Draining { reason: "us".into() });
    presence.iter_mut().for_each(|it| it.closed_by = Some("us".into()));
    campus.world.snapshot.nodes.push(node);
    campus.world.snapshot.machines[0].presence = presence;
    campus.queue("alice", cores(1), 1);
    assert_eq!(campus.world.cycles(5), ["wake pc0"]);
}

#[test]
fn a_block_is_begun_where_it_costs_less_than_waking_a_machine() {
    for (run_time, expected) in [(Seconds(30), "hold"), (Seconds::hours(8), "wake")] {
        let mut campus = campus(PCS, 2, false);
        campus.add("unmanaged", 1, cores(4), true);
        campus.pcs[2].personality = 1;
        // From this job's machine it learns how long a boot takes.
        campus.queue("first", cores(4), 1);
        campus.minutes(6);
        campus.pcs[0].has_person = true;
        campus.world.teach(&[("narrow", 1, run_time)]);
        campus.queue("narrow", cores(1), 100).fits = [1].into_iter().collect();
        campus.cycle();
        campus.queue("wide", cores(4), 1).fits = [0, 1].into_iter().collect();
        let actions = campus.minutes(1);
        assert!(matches!(&actions[..], [only] if only.contains(expected)), "{actions:?}");
    }
}

#[test]
fn a_job_that_wakes_a_machine_causes_no_hold() {
    let mut campus = campus(PCS, 1, false);
    campus.add("unmanaged", 1, cores(4), true);
    campus.pcs[1].personality = 1;
    campus.queue("narrow", cores(1), 100).fits = [1].into_iter().collect();
    campus.cycle();
    campus.queue("wide", cores(4), 1).fits = [0, 1].into_iter().collect();
    assert_eq!(campus.minutes(10), ["0: wake pc0"]);

    campus.queue("wide", cores(4), 1).fits = [0, 1].into_iter().collect();
    let actions = campus.minutes(1);
    assert!(
        actions.iter().all(|action| action.contains("hold")) && !actions.is_empty(),
        "{actions:?}"
    );
}

#[test]
fn priority_waiting_time_and_flocking_decide_whether_jobs_are_worth_a_machine() {
    let policy = "[wake]\nafter = '2m'\nmin_job_priority = 0\nmax_user_priority = 1000\n";
    let standing = |job_priority, user: f64, can_flock| Priorities {
        job_priority,
        user_priority: Some(user),
        can_flock,
        ..Priorities::default()
    };
    for (standing, woken) in [
        (standing(0, 500.0, false), &["2: wake pc0"][..]),
        (standing(0, 500.0, true), &["10: wake pc0"]),
        (standing(-1, 500.0, false), &[]),
        (standing(0, 2000.0, false), &[]),
    ] {
        let mut campus = campus(&format!("{policy}{PCS}"), 1, false);
        campus.queue("alice", cores(1), 1).standing = standing;
        assert!(matches!(campus.fates("alice")[..], [(1, PendingReason::NotWoken { .. })]));
        assert_eq!(campus.minutes(12), woken);
    }
}

#[test]
fn the_rate_limit_cuts_the_user_with_the_worse_priority() {
    let mut campus = campus(&format!("max_wakes_per_minute = 1\n{PCS}"), 2, false);
    campus.queue("heavy", cores(1), 4);
    campus.queue("light", cores(1), 4);
    campus.world.share_by_owner(&[("heavy", 1.0 / 9000.0), ("light", 1.0 / 500.0)]);
    assert_eq!(campus.fates("heavy"), not_woken(4, StaysAsleep::RateLimit));
}

#[test]
fn jobs_that_the_scheduler_never_starts_wake_less_and_less() {
    let mut campus = campus(PCS, 9, false);
    campus.schedules = false;
    campus.queue("alice", cores(1), 1);
    let wakes = campus.minutes(24 * 60).iter().filter(|it| it.contains("wake")).count();
    assert!((3..=12).contains(&wakes), "{wakes} wakes in a day");
    assert!(campus.pcs.iter().filter(|pc| pc.is_awake).count() <= 1);
}

#[test]
fn only_a_machine_with_no_job_person_or_drain_sleeps_and_only_after_its_times() {
    let mut campus = campus(PCS, 5, true);
    campus.add("unmanaged", 1, cores(4), true);
    campus.pcs[0].size = cores(32);
    campus.pcs[1].has_person = true;
    campus.pcs[2].closed_by = Some("admin".into());
    campus.pcs[3].mac = None;
    campus.queue("alice", cores(1), 1);
    assert_eq!(campus.minutes(60), ["15: put pc4 to sleep"]);
    let why = StaysAwake::CannotWake { why: StaysAsleep::NoMac };
    assert_eq!(campus.state(3), MachineState::Idle { why });

    campus.pcs[0].jobs.clear();
    assert_eq!(campus.minutes(60), ["5: put pc0 to sleep"]);
}

#[test]
fn idle_time_runs_from_the_last_key() {
    let mut campus = campus(&format!("{PCS}idle_time = '20m'"), 1, true);
    campus.pcs[0].has_person = true;
    campus.minutes(60);
    campus.pcs[0].has_person = false;
    assert_eq!(campus.minutes(10), ["5: put pc0 to sleep"]);
}

#[test]
fn sleepers_wake_no_faster_than_they_can_be_switched() {
    let mut campus = campus(&format!("max_switches_per_minute = 1\n{PCS}{DUAL_BOOT}"), 9, false);
    campus.queue("linux", cores(1), 8).fits = [1].into_iter().collect();
    let actions =
        ["0: wake pc0", "1: wake pc1", "4: switch pc0 to linux", "5: switch pc1 to linux"];
    assert_eq!(campus.minutes(9), actions);
}

#[test]
fn a_machine_that_was_being_drained_is_not_woken() {
    let mut campus = campus(PCS, 1, true);
    campus.pcs[0].closed_by = Some("admin".into());
    campus.cycle();
    campus.pcs[0].is_awake = false;
    campus.queue("alice", cores(1), 1);
    assert_eq!(campus.minutes(5), NOTHING);
    assert_eq!(campus.fates("alice"), not_woken(1, StaysAsleep::WasDrained));
}

#[test]
fn spares_stay_awake_and_are_replaced_when_used() {
    let mut campus = campus(&format!("{PCS}spares = 2"), 4, true);
    assert_eq!(campus.minutes(30), ["15: put pc2 to sleep", "15: put pc3 to sleep"]);
    campus.queue("alice", cores(1), 4);
    assert_eq!(campus.minutes(60), ["0: wake pc2", "4: reopen pc2"]);
}

#[test]
fn where_the_site_sleeps_polder_only_wakes() {
    let mut campus = campus("[[machines]]\nnames = ['pc*']", 1, true);
    assert_eq!(campus.minutes(60), NOTHING);
    campus.pcs[0].is_awake = false;
    campus.queue("alice", cores(1), 1);
    assert_eq!(campus.minutes(60), ["0: wake pc0"]);
}

#[test]
fn calendars_keep_machines_awake_or_asleep() {
    let with =
        |key: &str, is_awake| campus(&format!("{ALWAYS}{PCS}{key} = ['always']"), 1, is_awake);
    assert_eq!(with("no_sleep", true).minutes(60), NOTHING);
    assert_eq!(with("no_sleep", false).minutes(60), NOTHING);
    assert_eq!(with("stay_awake", false).minutes(60), ["0: wake pc0"]);
    let mut closed = with("no_wake", false);
    closed.queue("alice", cores(1), 1);
    assert_eq!(
        closed.fates("alice"),
        not_woken(1, StaysAsleep::Calendar { name: "always".into() })
    );
}

#[test]
fn stale_data_and_a_pause_put_nothing_to_sleep() {
    let mut campus = campus(PCS, 1, true);
    campus.world.snapshot.gaps.push(ObservationFailure::QueueMissing { source: "ce1".into() });
    assert_eq!(campus.minutes(30), NOTHING);
    campus.world.snapshot.gaps.clear();
    campus.world.memory.paused = true;
    assert_eq!(campus.minutes(30), NOTHING);
    campus.world.memory.paused = false;
    assert_eq!(campus.minutes(1), ["0: put pc0 to sleep"]);
}

#[test]
fn a_machine_that_does_not_go_down_is_reopened_only_once_the_order_cannot_strike() {
    let mut campus = campus(PCS, 1, true);
    campus.minutes(16);
    campus.pcs[0].is_awake = true;
    assert_eq!(campus.minutes(30), ["1: reopen pc0"]);
    assert!(matches!(
        campus.state(0),
        MachineState::Idle { why: StaysAwake::FailedToSleep { .. } }
    ));
    assert_eq!(campus.minutes(5), ["1: put pc0 to sleep"]);
}

#[test]
fn a_machine_that_might_hide_a_person_or_could_not_be_woken_stays_awake() {
    let idle = |why| MachineState::Idle { why };
    let mut blind = campus(&format!("{PCS}{DUAL_BOOT}"), 2, true);
    blind.pcs[0].may_hide_person = true;
    blind.pcs[1].closed_by = Some("earlier".into());
    blind.queue("linux", cores(1), 1).fits = [1].into_iter().collect();
    assert_eq!(blind.minutes(60), NOTHING);
    assert_eq!(blind.state(0), idle(StaysAwake::MayHidePerson));
    assert_eq!(blind.state(1), idle(StaysAwake::ClosedByAnother { owner: "earlier".into() }));

    let off = StaysAsleep::TurnedOff { key: "power.max_wakes_per_minute".into() };
    for (config, cause) in [
        (format!("{PCS}wake = 'ipmi'"), StaysAsleep::NoBmc),
        (format!("max_wakes_per_minute = 0\n{PCS}"), off),
    ] {
        let mut campus = campus(&config, 1, true);
        assert_eq!(campus.minutes(60), NOTHING);
        assert_eq!(campus.state(0), idle(StaysAwake::CannotWake { why: cause }));
    }
}

#[test]
fn a_machine_that_had_to_be_started_by_hand_stays_up_for_a_day() {
    let mut campus = campus(PCS, 1, false);
    campus.pcs[0].is_dead = true;
    campus.queue("alice", cores(1), 1);
    campus.minutes(35);
    campus.world.withdraw("alice");
    campus.pcs[0].is_awake = true;
    assert_eq!(campus.minutes(1500), ["1440: put pc0 to sleep"]);
}

#[test]
fn each_release_tries_again_what_the_last_one_could_not_wake() {
    let mut campus = campus(PCS, 1, true);
    campus.minutes(30);
    for (is_dead, undoing) in [
        (true, &["0: wake pc0", "10: wake pc0", "20: wake pc0"][..]),
        (false, &["0: wake pc0", "4: reopen pc0"]),
    ] {
        campus.pcs[0].is_dead = is_dead;
        let world = &mut campus.world;
        world.memory = release_all(&world.snapshot, &world.memory, &world.policy, world.now).memory;
        assert_eq!(campus.minutes(40), undoing);
        assert!(!campus.world.memory.is_restoring());
    }
}

#[test]
fn no_machine_is_woken_for_a_personality_that_it_may_not_have() {
    let required = DUAL_BOOT.replace("reserve = 1", "required_during = ['always']");
    for (config, personality) in [
        (format!("{ALWAYS}{PCS}{required}"), 1),
        (format!("max_switches_per_minute = 0\n{PCS}{DUAL_BOOT}"), 0),
    ] {
        let mut campus = campus(&config, 3, false);
        campus.pcs.iter_mut().for_each(|pc| pc.personality = personality);
        campus.queue("linux", cores(1), 1).fits = [1].into_iter().collect();
        assert_eq!(campus.minutes(30), NOTHING);
        assert!(matches!(campus.fates("linux")[..], [(1, PendingReason::NotWoken { .. })]));
    }
}

#[test]
fn a_calendar_takes_over_a_switch_whose_job_has_left() {
    let required = DUAL_BOOT.replace("reserve = 1", "required_during = ['always']");
    let mut campus = campus(&format!("{ALWAYS}{PCS}{required}"), 1, false);
    campus.pcs[0].personality = 1;
    campus.queue("windows", cores(1), 1);
    assert_eq!(campus.minutes(2), ["0: wake pc0"]);
    campus.world.withdraw("windows");
    assert_eq!(campus.minutes(5), ["2: switch pc0 to windows"]);
}

#[test]
fn release_wakes_and_reopens_only_what_polder_put_to_sleep() {
    let mut campus = campus(&format!("max_wakes_per_minute = 1\n{PCS}"), 3, true);
    campus.pcs[2].is_awake = false;
    campus.minutes(30);
    let world = &mut campus.world;
    world.memory = release_all(&world.snapshot, &world.memory, &world.policy, world.now).memory;
    let undoing = ["0: wake pc0", "1: wake pc1", "4: reopen pc0", "5: reopen pc1"];
    assert_eq!(campus.minutes(60), undoing);
    assert!(!campus.world.memory.is_restoring());
}

#[test]
fn idle_machines_move_towards_demand_both_ways_but_keep_a_reserve_and_do_not_flap() {
    let mut campus = campus(&format!("{PCS}idle_time = '9h'\n{DUAL_BOOT}"), 3, true);
    campus.queue("linux", cores(1), 12).fits = [1].into_iter().collect();
    assert_eq!(campus.minutes(10), ["0: switch pc0 to linux", "0: switch pc1 to linux"]);
    let reserve = StaysAsleep::Reserve { personality: "windows".into() };
    assert_eq!(campus.fates("linux"), not_woken(4, reserve));

    campus.world.withdraw("linux");
    campus.pcs.iter_mut().for_each(|pc| pc.jobs.clear());
    campus.queue("windows", cores(1), 8);
    assert_eq!(campus.minutes(60), ["20: switch pc0 to windows"]);
}

#[test]
fn a_sleeper_in_the_wrong_personality_is_woken_then_switched_and_is_the_last_resort() {
    let mut campus = campus(&format!("{PCS}{DUAL_BOOT}"), 4, false);
    campus.pcs[3].personality = 1;
    let whole = campus.queue("linux", cores(4), 2);
    (whole.fits, whole.whole_node) = ([1].into_iter().collect(), true);
    assert_eq!(campus.minutes(12), ["0: wake pc3", "0: wake pc0", "4: switch pc0 to linux"]);
    assert_eq!(campus.waiting(), 0);
}

#[test]
fn a_calendar_brings_machines_back_to_the_personality_for_teaching() {
    let required = DUAL_BOOT.replace("reserve = 1", "required_during = ['always']");
    let mut campus = campus(&format!("{ALWAYS}{PCS}idle_time = '9h'\n{required}"), 1, true);
    campus.pcs[0].personality = 1;
    assert_eq!(campus.minutes(5), ["0: switch pc0 to windows"]);
    campus.queue("linux", cores(1), 1).fits = [1].into_iter().collect();
    assert_eq!(campus.minutes(60), NOTHING);
}

#[test]
fn energy_is_counted_against_always_on_and_not_while_polder_is_away() {
    let tariff = "[[tariffs]]\nprice_per_kwh = 0.5\nco2_kg_per_kwh = 0.2\n";
    let watts = "watts = { asleep = 5, idle = 100, per_busy_core = 25 }";
    let mut campus = campus(&format!("{tariff}{PCS}{watts}"), 3, true);
    // Someone else has switched this one off, so it saves nothing.
    campus.pcs[2].is_awake = false;
    campus.queue("alice", cores(1), 4);
    campus.minutes(30);
    let mut energy = Energy::default();
    for minute in 0..=61 {
        campus.world.now = campus.world.now + Seconds::hours(i64::from(minute == 30));
        let (now, plan) = (campus.world.now, campus.cycle());
        energy.advance(&campus.world.snapshot, Some(&plan), &campus.world.policy, now);
    }
    let saved = energy.saved();
    let figures = [energy.used.kwh, saved.kwh, saved.cost, saved.co2_kg];
    assert_eq!(figures.map(|it| format!("{it:.4}")), ["0.2100", "0.0950", "0.0475", "0.0190"]);
    assert_eq!(energy.counted_s, Seconds::hours(1));
}

#[test]
fn a_wake_that_is_only_supposed_draws_no_power() {
    let mut campus = campus(&format!("{PCS}watts = {{ asleep = 5, idle = 100 }}"), 1, false);
    campus.queue("alice", cores(1), 1);
    let plan = campus.cycle();
    let draws = [Some(&plan), None].map(|plan| {
        let (mut energy, world) = (Energy::default(), &campus.world);
        energy.advance(&world.snapshot, plan, &world.policy, world.now);
        energy.watts
    });
    assert_eq!(draws, [100.0, 5.0]);
}

#[test]
fn the_checker_catches_each_unsafe_order() {
    let mut campus = campus(&format!("max_wakes_per_minute = 0\n{PCS}"), 4, true);
    campus.pcs[1].has_person = true;
    campus.pcs[2].closed_by = Some("admin".into());
    campus.queue("alice", cores(1), 1);
    campus.minutes(2);
    campus.observe();
    let violations = |campus: &Campus, action: Action| {
        let (world, mut plan) = (&campus.world, campus.world.plan_only());
        plan.decisions = vec![Decision { action, reason: Reason::Spare }];
        check(&world.snapshot, &world.memory, &plan, &world.policy, world.now)
    };
    let close = |name: &str| Action::CloseMachine { machine: name.into() };
    let order = PowerOrder { machine: "pc3".into(), ..PowerOrder::default() };
    for (action, violation) in [
        (close("pc0"), Violation::ClosesMachineInUse("pc0".into())),
        (close("pc1"), Violation::ClosesMachineInUse("pc1".into())),
        (close("pc2"), Violation::TouchesWhatIsNotOurs("pc2".into())),
        (close("other"), Violation::TouchesWhatIsNotOurs("other".into())),
        (Action::Reopen { machine: "pc2".into() }, Violation::TouchesWhatIsNotOurs("pc2".into())),
        (Action::Sleep(order.clone()), Violation::DoesNotLookAgain("pc3".into())),
        (Action::Switch(order.clone()), Violation::DoesNotLookAgain("pc3".into())),
        (Action::Wake(order), Violation::TooFast { used: 1, allowed: 0 }),
    ] {
        assert!(violations(&campus, action).contains(&violation), "{violation}");
    }
    assert_eq!(violations(&campus, close("pc3")), []);
    campus.world.snapshot.gaps.push(ObservationFailure::QueueMissing { source: "ce1".into() });
    assert_eq!(violations(&campus, close("pc3")), [Violation::RemovesOnStaleData("pc3".into())]);
}
