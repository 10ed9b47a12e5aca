//! The checker must catch a planner that has gone wrong, so here it is shown wrong plans.

use polder_model::{
    Action, CannotHold, Decision, LimitKind, ObservationFailure, Reason, Seconds, SeenHold,
};
use polder_plan::{Plan, Violation, check, keep_promises};

use crate::world::{World, cores};

/// Makes a sound plan for four blocks, changes the world or the plan, and checks it.
fn violations(spoil: impl FnOnce(&mut World, &mut Plan)) -> Vec<Violation> {
    let mut world = World::new(16, &[5, 4, 3, 2, 0]).without_limits();
    world.queue("wide", cores(8), 4);
    let mut plan = world.plan_only();
    assert_eq!(plan.decisions.len(), 4);
    spoil(&mut world, &mut plan);
    check(&world.snapshot, &world.memory, &plan, &world.policy, world.now)
}

fn add(plan: &mut Plan, action: Action) {
    plan.decisions.push(Decision { action, reason: Reason::NotNeeded });
}

#[test]
fn a_sound_plan_passes() {
    assert_eq!(violations(|_, _| {}), []);
}

#[test]
fn only_the_action_that_would_break_a_promise_is_dropped() {
    let mut world = World::new(16, &[5, 4]).without_limits();
    world.queue("wide", cores(8), 2);
    let mut plan = world.plan_only();
    world.snapshot.nodes[0].hold =
        Some(SeenHold { owner: "them".into(), until: world.now + Seconds(600) });
    let World { snapshot, memory, policy, now, .. } = &world;
    let broken = keep_promises(snapshot, memory, &mut plan, policy, *now);
    assert_eq!(broken, [Violation::TouchesWhatIsNotOurs("n0".into())]);
    assert_eq!(crate::world::actions(&plan), ["hold 8 cores on n1"]);
    assert_eq!(Vec::from_iter(plan.memory.holds().map(|(node, _)| &**node)), ["n1"]);
}

#[test]
fn acting_while_paused_is_caught() {
    assert_eq!(
        violations(|world, _| world.memory.paused = true)[0],
        Violation::ActsWhilePaused("n0".into())
    );
}

#[test]
fn vacating_needs_both_the_sites_and_the_jobs_consent() {
    for (site, job) in [(false, true), (true, false)] {
        let found = violations(|world, plan| {
            world.policy.holds.fill_with_preemptable = site;
            world.snapshot.nodes[0].running[0].preemptable = job.then(|| "7.0".into());
            add(plan, Action::Vacate { node: "n0".into(), job_ids: vec!["7.0".into()] });
        });
        assert_eq!(found, [Violation::KillsJob("n0".into())]);
    }
}

#[test]
fn a_release_on_stale_data_is_caught() {
    let found = violations(|world, plan| {
        world.snapshot.gaps.push(ObservationFailure::FarmShrank { nodes: 5, expected: 50 });
        world.snapshot.nodes[4].hold =
            Some(SeenHold { owner: "us".into(), until: world.now + Seconds(60) });
        add(plan, Action::Release { node: "n4".into() });
    });
    assert_eq!(found, [Violation::RemovesOnStaleData("n4".into())]);
}

#[test]
fn touching_what_is_not_ours_is_caught() {
    let spoilers: [fn(&mut World); 3] = [
        |it| it.snapshot.nodes[0].barrier = Some(CannotHold::Draining { reason: "admin".into() }),
        |it| {
            it.snapshot.nodes[0].hold =
                Some(SeenHold { owner: "them".into(), until: it.now + Seconds(60) })
        },
        |it| it.policy.holds.exclude = vec!["n0".to_owned()].try_into().unwrap(),
    ];
    for spoil in spoilers {
        assert_eq!(
            violations(|world, _| spoil(world)),
            [Violation::TouchesWhatIsNotOurs("n0".into())]
        );
    }
    let found = violations(|_, plan| add(plan, Action::Release { node: "n4".into() }));
    assert_eq!(found, [Violation::TouchesWhatIsNotOurs("n4".into())]);
}

#[test]
fn a_hold_that_would_outlast_polder_or_be_forgotten_is_caught() {
    assert_eq!(
        violations(|world, _| world.policy.interval = Seconds(29))[0],
        Violation::OutlivesPolder("n0".into())
    );
    assert_eq!(
        violations(|_, plan| plan.memory = Default::default())[0],
        Violation::Unrecorded("n0".into())
    );
}

#[test]
fn each_limit_is_checked() {
    let over = |limit, used, allowed| [Violation::OverLimit { limit, used, allowed }];
    assert_eq!(
        violations(|it, _| it.policy.holds.max_nodes = "3".parse().ok()),
        over(LimitKind::HeldNodes, 4, 3)
    );
    assert_eq!(
        violations(|it, _| it.policy.holds.max_idle_cores = "13".parse().ok())[..1],
        over(LimitKind::IdleCores, 14, 13)
    );
    assert_eq!(
        violations(|it, _| it.policy.holds.max_wide_share = "20%".parse().ok()),
        over(LimitKind::WideShare, 32, 24)
    );
}

#[test]
fn a_rule_that_could_empty_its_node_past_the_idle_limit_is_caught() {
    let found = violations(|world, _| world.policy.holds.max_idle_cores = "15".parse().ok());
    assert_eq!(
        found,
        [Violation::OverLimit { limit: LimitKind::IdleCores, used: 16, allowed: 15 }]
    );
}

#[test]
fn a_free_block_counts_with_all_that_its_closed_node_leaves_idle() {
    let mut world = World::new(16, &[12, 12]).without_limits();
    world.queue("wide", cores(8), 2);
    let plan = world.plan_only();
    world.policy.holds.max_idle_cores = "20".parse().ok();
    assert_eq!(
        check(&world.snapshot, &world.memory, &plan, &world.policy, world.now),
        [Violation::OverLimit { limit: LimitKind::IdleCores, used: 24, allowed: 20 }]
    );
}
