//! Drains, rolls and power caps.

use std::collections::BTreeSet;

use polder_model::{
    Action, CapPeriod, Decision, Downtime, DowntimeCause, DrainMethod, JobClass, Name,
    PendingReason, Reason, RunOrder, Seconds, SeenDowntimes, Timestamp,
};
use polder_plan::{
    DrainEvent, DrainRequest, Memory, Plan, RollOrder, RunState, Violation, check, drains,
    release_all, show_downtimes,
};

use crate::campus::Campus;
use crate::world::{NOTHING, World, actions, cores};

fn hosts(names: &str) -> BTreeSet<Name> {
    names.split(' ').map(Name::from).collect()
}

fn ask(world: &mut World, request: DrainRequest) {
    world.memory.take_request(request, world.now).expect("the request is valid");
}

fn drain(world: &mut World, names: &str, within: Seconds, reason: &str) {
    let by = world.now + within;
    ask(
        world,
        DrainRequest::Drain {
            hosts: hosts(names),
            by: Some(by),
            until: None,
            reason: reason.into(),
        },
    );
}

fn roll(world: &mut World, names: &str, max: u32) {
    let (command, health) = (vec!["reboot".into()], vec!["probe".into(), "-h={name}".into()]);
    let order = RollOrder {
        max,
        by: None,
        command,
        health,
        max_failures: 1,
        timeout_s: Seconds(600),
        settle_s: Seconds(300),
    };
    ask(world, DrainRequest::Roll { hosts: hosts(names), order });
}

fn takes(world: &World, node: &str, owner: &str) -> bool {
    let class = JobClass { owner: owner.into(), cores: 1, ..JobClass::default() };
    world.memory.downtimes().admits(node, DrainMethod::Forecast, (&class, None), world.now)
}

fn taught(node_cores: u32, free: &[u32]) -> World {
    let mut world = World::new(node_cores, free);
    world.teach(&[("narrow", 1, Seconds::hours(8)), ("short", 1, Seconds::minutes(10))]);
    world
}

fn events(plan: &Plan) -> Vec<&'static str> {
    plan.drain_events.iter().map(DrainEvent::kind).collect()
}

fn commands(actions: Vec<String>) -> Vec<String> {
    actions.into_iter().filter(|action| action.starts_with("run")).collect()
}

#[test]
fn a_draining_node_is_room_only_for_the_jobs_that_should_end_in_time() {
    let mut world = taught(4, &[4]);
    world.queue("short", cores(1), 3);
    drain(&mut world, "n0", Seconds::hours(2), "");
    world.cycle();
    assert!(
        takes(&world, "n0", "short")
            && !takes(&world, "n0", "narrow")
            && !takes(&world, "n0", "stranger")
    );
    let plan = world.cycle();
    assert_eq!(world.fates(&plan, "short"), [(3, PendingReason::FreeRoom)]);
    assert_eq!(
        world.fates(&plan, "narrow"),
        [(500, PendingReason::Drained { nodes: 1, cause: DowntimeCause::Drain })]
    );

    world.now = world.now + Seconds::minutes(110);
    assert!(!takes(&world, "n0", "short"));
    world.now = world.now + Seconds::minutes(10);
    assert_eq!([world.cycle(), world.cycle()].each_ref().map(events), [vec!["drain_done"], vec![]]);
}

#[test]
fn a_node_that_another_state_folder_has_closed_is_no_room() {
    let mut world = taught(4, &[4]);
    world.queue("short", cores(1), 3);
    let cause = DowntimeCause::Drain;
    let from = |day| Downtime { from: world.now + Seconds::days(day), until: None, cause };
    let downtimes = Vec::from_iter((0..7).map(from));
    world.snapshot.nodes[0].downtimes = Some(SeenDowntimes { owner: "other".into(), downtimes });
    let mut seen = world.snapshot.clone();
    show_downtimes(&mut seen, &world.memory, world.now);
    let is_named =
        |it: &String| it.starts_with("a drain that is not in this state folder closes n0 ");
    assert!(seen.notices[..5].iter().all(is_named));
    assert_eq!(seen.notices[5..], ["nodes also show 2 later downtimes of another state folder"]);
    let plan = world.cycle();
    assert_eq!(world.fates(&plan, "short"), [(3, PendingReason::Drained { nodes: 1, cause })]);
    assert_eq!(actions(&plan), NOTHING);
}

#[test]
fn no_block_is_held_where_its_job_would_be_turned_away() {
    let mut world = taught(8, &[7, 0]).without_limits();
    drain(&mut world, "n0", Seconds::hours(1), "");
    world.cycle();
    world.queue("wide", cores(8), 1);
    world.cycle();
    assert_eq!(world.held(), ["n1:8"]);
}

#[test]
fn a_job_that_will_overrun_is_reported_at_once_and_again_when_it_has() {
    let mut world = taught(2, &[1, 2]);
    world.start(1, "short", cores(1));
    drain(&mut world, "n0 n1", Seconds::hours(2), "kernel");
    let plan = world.cycle();
    let [DrainEvent::DrainLate { jobs, is_past: false, .. }] = &plan.drain_events[..] else {
        panic!("{plan:?}")
    };
    assert_eq!(
        Vec::from_iter(jobs.iter().map(|job| (&*job.node, &*job.class.owner))),
        [("n0", "narrow")]
    );
    let status =
        drains(&world.snapshot, (&plan.memory, &[]), &world.forecasts, &world.policy, world.now)
            .unwrap();
    let hours = (status.drains[0].nodes[0].empty_at.unwrap() - world.now).0 as f64 / 3600.0;
    assert!((7.0..9.0).contains(&hours), "{status:?}");
    assert_eq!(events(&world.cycle()), NOTHING);
    world.end(1, 1, 1);
    world.now = world.now + Seconds::hours(2);
    assert_eq!([world.cycle(), world.cycle()].each_ref().map(events), [vec!["drain_late"], vec![]]);
}

#[test]
fn a_drain_outlasts_a_release_a_later_downtime_and_a_lost_journal() {
    let mut world = taught(1, &[1, 1]);
    drain(&mut world, "n0", Seconds(0), "broken");
    let (by, until) = (world.now + Seconds::hours(1), Some(world.now + Seconds::hours(2)));
    ask(
        &mut world,
        DrainRequest::Drain { hosts: hosts("n0 n1"), by: Some(by), until, reason: "kernel".into() },
    );
    world.cycle();
    world.memory = release_all(&world.snapshot, &world.memory, &world.policy, world.now).memory;
    assert_eq!(world.cycles(2), NOTHING);
    world.memory = Memory::default();
    world.cycle();
    world.now = world.now + Seconds::hours(3);
    assert_eq!(actions(&world.cycle()).last().unwrap(), "undrain n1");
    assert!(!takes(&world, "n0", "short") && takes(&world, "n1", "narrow"));
    ask(&mut world, DrainRequest::Undrain { hosts: hosts("n0"), reason: None });
    assert_eq!(world.cycles(30), ["undrain n0"]);
    assert!(world.memory.downtimes().hosts.is_empty());
}

#[test]
fn a_roll_takes_the_empty_node_first_and_reopens_it_only_once_it_is_back_and_healthy() {
    let mut world = taught(2, &[0, 2, 1]);
    world.queue("short", cores(1), 1);
    roll(&mut world, "n0 n1 n2", 1);
    assert_eq!(commands(world.cycles(5)), ["run `reboot n1`"]);
    // The command has only set the reboot off.
    world.memory.follow_commands(|_| RunState::Succeeded);
    assert_eq!(world.cycles(5), NOTHING);
    world.snapshot.nodes[1].started = Some(world.now);
    for outcome in [RunState::Failed("failed".into()), RunState::Succeeded] {
        assert_eq!(world.cycles(3), ["run `probe -h=n1`"]);
        assert!(!takes(&world, "n1", "short"));
        world.memory.follow_commands(|_| outcome.clone());
    }
    world.cycles(2);
    assert!(takes(&world, "n1", "narrow"));
    let draining =
        ["n0", "n2"].map(|node| (takes(&world, node, "short"), takes(&world, node, "narrow")));
    assert!(draining.contains(&(true, false)) && draining.contains(&(true, true)), "{draining:?}");
}

#[test]
fn a_node_is_held_for_a_whole_node_job_as_it_reopens() {
    let mut world = taught(8, &[8, 0]).without_limits();
    roll(&mut world, "n0", 1);
    world.cycles(2);
    world.queue("whole", cores(8), 1).whole_node = true;
    world.snapshot.nodes[0].started = Some(world.now);
    let reopening = (0..9).map(|_| {
        world.memory.follow_commands(|_| RunState::Succeeded);
        actions(&world.cycle())
    });
    let reopening =
        reopening.into_iter().find(|actions| actions.contains(&"undrain n0".into())).unwrap();
    assert!(reopening.contains(&"hold 8 cores on n0".into()), "{reopening:?}");
}

#[test]
fn a_failure_stops_the_roll_and_keeps_its_node_closed() {
    let mut world = taught(1, &[1, 0, 0]);
    roll(&mut world, "n0 n1 n2", 2);
    world.cycles(2);
    world.memory.follow_commands(|_| RunState::Failed("failed".into()));
    assert_eq!(events(&world.cycle()), ["roll_stopped"]);
    assert_eq!(["n0", "n1", "n2"].map(|node| takes(&world, node, "narrow")), [false, true, true]);
    [1, 2].into_iter().for_each(|node| world.end(node, 1, 1));
    assert_eq!(world.cycles(3), NOTHING);
    ask(&mut world, DrainRequest::ResumeRoll);
    assert_eq!(commands(world.cycles(3)), ["run `reboot n1`", "run `reboot n2`"]);
    assert!(!takes(&world, "n0", "short"));
}

#[test]
fn the_checker_refuses_a_command_for_a_node_that_is_open_busy_or_has_had_it() {
    let mut world = taught(1, &[1]);
    roll(&mut world, "n0", 1);
    world.cycle();
    let plan = world.plan_only();
    let broken = |world: &World, plan: &Plan| {
        check(&world.snapshot, &world.memory, plan, &world.policy, world.now)
    };
    let shown = world.snapshot.nodes[0].downtimes.take();
    assert_eq!(broken(&world, &plan), [Violation::DoesNotLookAgain("n0".into())]);
    world.snapshot.nodes[0].downtimes = shown;
    world.start(0, "short", cores(1));
    assert_eq!(broken(&world, &plan), [Violation::ClosesMachineInUse("n0".into())]);
    world.memory = plan.memory.clone();
    assert_eq!(broken(&world, &plan), [Violation::RunsTwice("n0".into())]);
    let order = RunOrder {
        host: "n0".into(),
        id: "other".into(),
        command: Vec::new(),
        timeout_s: Seconds(1),
    };
    let decisions = vec![Decision { action: Action::Run(order.into()), reason: Reason::RollTurn }];
    assert_eq!(broken(&world, &Plan { decisions, ..plan }), [Violation::Unrecorded("n0".into())]);
}

/// Two machines of each kind, which would never sleep but for a cap from the 20th to the 40th minute.
fn capped(max_watts: f64) -> Campus {
    let group = |names, idle| {
        format!(
            "[[machines]]\nnames = ['{names}']\nsleep = 'command'\nidle_time = '9d'\nwatts = {{ idle = {idle}, per_busy_core = 25 }}\n"
        )
    };
    let mut campus = Campus::new(&format!(
        "caps = [{{ file = 'caps.csv' }}]\n{}{}",
        group("new*", 100),
        group("old*", 300)
    ));
    ["new", "old"].into_iter().for_each(|kind| campus.add(kind, 2, cores(4), true));
    let now: Timestamp = campus.world.now;
    let row = CapPeriod {
        from: now + Seconds::minutes(20),
        until: now + Seconds::minutes(40),
        max_watts,
        ..CapPeriod::default()
    };
    campus.world.memory.set_cap_table(&[row], now);
    campus
}

#[test]
fn the_least_efficient_machines_sleep_through_a_cap_and_are_woken_as_it_lifts() {
    let mut campus = capped(450.0);
    let awake = |campus: &Campus| {
        Vec::from_iter(campus.pcs.iter().filter(|pc| pc.is_awake).map(|pc| pc.name.to_string()))
    };
    campus.minutes(10);
    assert_eq!(awake(&campus).len(), 4);
    campus.minutes(10);
    assert_eq!(awake(&campus), ["new0", "new1"]);
    campus.queue("narrow", cores(1), 100);
    assert!(!campus.minutes(19).iter().any(|action| action.contains("wake")));
    campus.world.withdraw("narrow");
    campus.minutes(8);
    assert_eq!(awake(&campus).len(), 4);
}

#[test]
fn a_sudden_cap_closes_every_busy_machine_but_only_those_that_it_needs_go_to_sleep() {
    let mut campus = capped(450.0);
    campus.queue("narrow", cores(1), 16);
    campus.minutes(22);
    assert!(campus.pcs.iter().all(|pc| pc.jobs.len() == 4));
    assert_eq!(campus.world.plan_only().caps[0].machines, 4);
    campus.pcs.iter_mut().for_each(|pc| pc.jobs.clear());
    campus.minutes(3);
    assert_eq!(campus.pcs.iter().filter(|pc| pc.is_awake).count(), 2);
}

#[test]
fn a_cap_below_what_the_unmanaged_machines_draw_changes_nothing() {
    let mut campus = capped(450.0);
    campus.world.policy.power.unmanaged_watts = Some(500.0);
    assert_eq!(campus.minutes(30), NOTHING);
    assert!(campus.world.plan_only().caps[0].fault().unwrap().contains("alone draw 500 W"));
}
