//! What is learned about run times, and what the planner does with it.

use polder_model::{JobClass, PendingReason, Seconds};
use polder_plan::{Forecasts, readiness};

use crate::world::{NOTHING, World, cores};

fn mean_minutes(forecasts: &Forecasts, owner: &str, batch: &str) -> Option<i64> {
    let class =
        JobClass { owner: owner.into(), batch: batch.into(), cores: 1, ..JobClass::default() };
    forecasts.mean_run_time(&class).map(|time| time.0 / 60)
}

/// Keeps a node full of `narrow` jobs that each run for `minutes`, while the forecasts watch.
fn watch(world: &mut World, minutes: i64, hours: i64) {
    for _ in 0..hours * 60 {
        world.now = world.now + Seconds(60);
        let now = world.now;
        let ended = world.snapshot.nodes[0]
            .running
            .iter()
            .filter(|job| now - job.started >= Seconds::minutes(minutes));
        world.end(0, 1, ended.count());
        (0..world.snapshot.nodes[0].free.cores.min(4))
            .for_each(|_| world.start(0, "narrow", cores(1)));
        world.snapshot.taken_at = now;
        world.forecasts.learn(&world.snapshot, Seconds(600));
    }
}

#[test]
fn run_times_are_learned_by_watching_and_follow_drift_both_ways() {
    let mut world = World::new(200, &[200]);
    assert_eq!(mean_minutes(&world.forecasts, "narrow", ""), None);
    for (minutes, hours) in [(10, 6), (120, 30), (20, 10)] {
        watch(&mut world, minutes, hours);
        let learned = mean_minutes(&world.forecasts, "narrow", "").unwrap();
        assert!((learned - minutes).abs() <= 1 + minutes / 6, "{learned} min for {minutes}");
    }
}

#[test]
fn forecasts_survive_being_stored_and_a_new_batch_borrows_its_owners() {
    let mut world = World::new(8, &[8]);
    world.teach(&[("alice", 1, Seconds::minutes(60))]);
    let restored: Forecasts =
        serde_json::from_str(&serde_json::to_string(&world.forecasts).unwrap()).unwrap();
    assert!((55..=65).contains(&mean_minutes(&restored, "alice", "").unwrap()));
    assert!((55..=65).contains(&mean_minutes(&restored, "alice", "new batch").unwrap()));
    assert_eq!(mean_minutes(&restored, "bob", ""), None);
    assert_eq!(restored.learned_until(), Some(world.now));
}

#[test]
fn early_failures_do_not_make_a_long_class_look_short() {
    let mut world = World::new(1000, &[0]);
    world.now = world.now + Seconds::hours(2);
    world.snapshot.taken_at = world.now;
    let class = world.snapshot.job_classes[0].clone();
    let failed =
        vec![polder_model::FinishedJob { class, ended: world.now, run_time: Seconds(30) }; 50];
    world.forecasts.learn_history(&failed, &world.snapshot);
    assert!(mean_minutes(&world.forecasts, "narrow", "").unwrap() >= 120);
}

#[test]
fn the_hold_goes_where_jobs_are_about_to_end() {
    let mut world = World::new(8, &[3, 8]);
    (0..8).for_each(|_| world.start(1, "quick", cores(1)));
    world.queue("wide", cores(8), 1);
    assert_eq!(
        world.plan_only().holds[0].node,
        "n0".into(),
        "with no history, the fewest jobs to wait for"
    );

    world.teach(&[("narrow", 1, Seconds::hours(8)), ("quick", 1, Seconds::minutes(10))]);
    world.cycle();
    assert_eq!(world.held(), ["n1:8"]);

    let nodes = readiness(8, &world.snapshot, &world.forecasts, &world.policy, world.now);
    assert_eq!(nodes[0].node, "n1".into());
    assert!((9..=16).contains(&(nodes[0].ready_in_s.0 / 60)), "{nodes:?}");
    // Three cores idle for nine hours, and the other five for the last hour or so.
    assert!((27.0..=45.0).contains(&nodes[1].idle_core_hours), "{nodes:?}");
}

fn backfill_owners(world: &World) -> Vec<&str> {
    world.hold("n0").backfill.iter().map(|rule| &*rule.class.owner).collect()
}

#[test]
fn only_jobs_known_to_end_in_time_backfill() {
    let mut world = World::new(8, &[4]);
    world.teach(&[
        ("narrow", 1, Seconds::hours(2)),
        ("quick", 1, Seconds::minutes(10)),
        ("slow", 1, Seconds::hours(9)),
    ]);
    for owner in ["quick", "slow", "stranger"] {
        world.queue(owner, cores(1), 100);
    }
    world.withdraw("narrow");
    world.queue("wide", cores(8), 1);
    world.cycle();
    assert_eq!(backfill_owners(&world), ["quick"]);

    world.policy.holds.backfill = false;
    world.cycle();
    assert_eq!(backfill_owners(&world), NOTHING);
}

#[test]
fn backfill_ends_by_a_deadline_even_if_the_forecast_keeps_sliding() {
    let mut world = World::new(8, &[4]);
    world.teach(&[("narrow", 1, Seconds::hours(2)), ("quick", 1, Seconds::minutes(10))]);
    world.queue("quick", cores(1), 100);
    world.queue("wide", cores(8), 1);
    let mut last_backfill = None;
    for cycle in 0..24 * 120 {
        // The node's jobs always look as if they had only just begun.
        let now = world.now;
        world.snapshot.nodes[0].running.iter_mut().for_each(|job| job.started = now);
        world.cycle();
        if !backfill_owners(&world).is_empty() {
            last_backfill = Some(cycle / 120);
        }
    }
    assert!(last_backfill.is_some_and(|hours| hours < 10), "{last_backfill:?}");
}

#[test]
fn no_block_is_begun_for_a_job_that_will_soon_inherit_one() {
    let mut world = World::new(16, &[8, 0]).without_limits();
    world.start(0, "wide", cores(8));
    world.teach(&[("narrow", 1, Seconds::hours(8)), ("wide", 8, Seconds::minutes(10))]);
    world.queue("wide", cores(8), 1);
    let plan = world.cycle();
    assert!(matches!(world.fates(&plan, "wide")[..], [(1, PendingReason::Inherits { .. })]));
    assert_eq!(world.held(), ["n0:8"]);

    // The wide job outlives every forecast, so the waiting one gets a block of its own after all.
    world.cycles(24 * 120);
    assert!(matches!(
        world.fates(&world.plan_only(), "wide")[..],
        [(1, PendingReason::Gathering { .. })]
    ));
}

#[test]
fn a_node_that_vanishes_does_not_hide_the_jobs_that_end_on_others() {
    let mut world = World::new(20, &[0, 0]);
    let mut forecasts = Forecasts::default();
    forecasts.learn(&world.snapshot, Seconds::minutes(10));
    world.snapshot.taken_at = world.snapshot.taken_at + Seconds::minutes(1);
    world.snapshot.nodes.remove(0);
    world.snapshot.nodes[0].running.clear();
    forecasts.learn(&world.snapshot, Seconds::minutes(10));
    assert!(mean_minutes(&forecasts, "narrow", "").is_some());
}
