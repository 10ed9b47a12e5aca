//! What counts as demand, and how far holds may go.

use polder_model::{
    CannotHold, Charge, LimitKind, NodeClasses, ObservationFailure, PendingReason, Quota,
    QuotaKind, Resources, Seconds,
};
use polder_plan::starts;

use crate::world::{NOTHING, World, cores};

fn reserved(world: &World) -> u32 {
    world.memory.holds().map(|(_, hold)| hold.reserve.cores).sum()
}

#[test]
fn the_default_limits_allow_a_block_on_a_farm_of_one_node() {
    let mut world = World::new(8, &[0]);
    world.queue("wide", cores(8), 10);
    world.cycle();
    world.end(0, 1, 7);
    world.cycle();
    assert_eq!(world.held(), ["n0:8"]);
}

#[test]
fn limits_that_a_site_sets_are_strict() {
    let refusal = |set: fn(&mut World)| {
        let mut world = World::new(8, &[0]);
        set(&mut world);
        world.queue("wide", cores(8), 1);
        let plan = world.cycle();
        assert_eq!(world.held(), NOTHING);
        world.fates(&plan, "wide").remove(0).1
    };
    let over = |limit, allowed| PendingReason::OverLimit { limit, allowed };
    assert_eq!(
        refusal(|it| it.policy.holds.max_idle_cores = "7".parse().ok()),
        over(LimitKind::IdleCores, 7)
    );
    assert_eq!(
        refusal(|it| it.policy.holds.max_nodes = "0".parse().ok()),
        over(LimitKind::HeldNodes, 0)
    );
    assert_eq!(
        refusal(|it| it.policy.holds.max_wide_share = "50%".parse().ok()),
        over(LimitKind::WideShare, 4)
    );
}

#[test]
fn over_the_idle_limit_the_least_advanced_hold_goes() {
    let mut world = World::new(16, &[0, 0, 0]).without_limits();
    world.policy.holds.max_idle_cores = "16".parse().ok();
    world.queue("wide", cores(8), 3);
    world.cycle();
    assert_eq!(world.held().len(), 3);
    [7, 5, 6].into_iter().enumerate().for_each(|(node, jobs)| world.end(node, 1, jobs));
    assert_eq!(world.cycles(1), ["release n1"]);
}

#[test]
fn a_flood_of_wide_jobs_stops_at_the_sites_wide_share() {
    let mut world = World::new(16, &[0; 4]);
    world.policy.holds.max_wide_share = "50%".parse().ok();
    world.policy.holds.max_idle_cores = "100%".parse().ok();
    world.queue("wide", cores(8), 1000);
    world.cycles(3);
    assert_eq!(reserved(&world), 32);

    for node in 0..4 {
        world.end(node, 1, 8);
        world.start(node, "wide", cores(8));
    }
    let plan = world.cycle();
    assert_eq!(reserved(&world), 32);
    assert_eq!(
        world.fates(&plan, "wide"),
        [(1000, PendingReason::OverLimit { limit: LimitKind::WideShare, allowed: 32 })]
    );

    // Another width still gets its turn, at the flood's expense.
    world.queue("whole", cores(16), 1).standing.job_priority = 2;
    let plan = world.cycle();
    assert!(matches!(world.fates(&plan, "whole")[..], [(1, PendingReason::Gathering { .. })]));
    assert_eq!(reserved(&world), 32);
}

#[test]
fn jobs_past_a_quota_or_matching_no_node_are_not_demand() {
    let mut world = World::new(16, &[0; 4]).without_limits();
    let quota = Quota { kind: QuotaKind::GroupQuota, name: "atlas".into(), remaining: 15.0 };
    world.snapshot.allowances.push(quota);
    world.queue("wide", cores(8), 1000).charges.push(Charge { allowance: 0, amount: 8.0 });
    world.queue("picky", cores(8), 5).fits = NodeClasses::default();
    let plan = world.cycle();
    assert_eq!(reserved(&world), 8);
    let past =
        PendingReason::PastAllowance { allowance: QuotaKind::GroupQuota, name: "atlas".into() };
    assert_eq!(world.fates(&plan, "wide")[1], (999, past));
    assert_eq!(world.fates(&plan, "picky"), [(5, PendingReason::NoMatch)]);
}

#[test]
fn only_jobs_that_something_would_start_have_a_start_or_a_place_in_line() {
    let place = |change: fn(&mut World)| {
        let mut world = World::new(8, &[0, 0]).without_limits();
        world.teach(&[("narrow", 1, Seconds::hours(1)), ("wide", 8, Seconds::hours(1))]);
        world.queue("wide", cores(8), 1);
        change(&mut world);
        let plan = world.plan_only();
        let starts = starts(&world.snapshot, &plan, &world.forecasts, &world.policy, world.now);
        let own = plan.outcomes.iter().position(|outcome| outcome.demand == 1).unwrap();
        starts[own].map(|start| start.place)
    };
    assert_eq!(place(|_| {}), Some(1));
    let too_large_ahead = |world: &mut World| {
        let demand = world.queue("vast", cores(8), 1);
        (demand.span.nodes, demand.standing.job_priority) = (3, 9);
    };
    assert_eq!(place(too_large_ahead), Some(1));
    assert_eq!(place(|world| world.policy.holds.max_idle_cores = "0".parse().ok()), None);
    let unholdable = |world: &mut World| {
        world.snapshot.nodes.iter_mut().for_each(|node| node.barrier = Some(CannotHold::NotSetUp));
    };
    assert_eq!(place(unholdable), None);
    let no_licence = |world: &mut World| {
        let quota = Quota { kind: QuotaKind::ConcurrencyLimit, name: "cad".into(), remaining: 0.0 };
        world.snapshot.allowances.push(quota);
        world.snapshot.demand[1].charges.push(Charge { allowance: 0, amount: 1.0 });
    };
    assert_eq!(place(no_licence), None);
}

#[test]
fn holds_go_only_to_nodes_that_the_jobs_match() {
    let mut world = World::new(16, &[7, 0]);
    world.snapshot.nodes[1].class = 1;
    world.queue("wide", cores(8), 1).fits = [1].into_iter().collect();
    world.cycle();
    assert_eq!(world.held(), ["n1:8"]);

    world.snapshot.nodes[1].barrier = Some(CannotHold::NotSetUp);
    let plan = world.cycle();
    assert_eq!(
        world.fates(&plan, "wide"),
        [(1, PendingReason::CannotHold { barrier: CannotHold::NotSetUp })]
    );
}

#[test]
fn a_farms_smallest_jobs_are_never_wide() {
    let mut world = World::new(16, &[16, 16]);
    world.withdraw("narrow");
    (0..16).for_each(|job| world.start(job % 2, "pair", cores(2)));
    world.queue("pair", cores(2), 100);
    assert_eq!(world.cycles(3), NOTHING);
    world.queue("wide", cores(8), 2).standing.job_priority = 2;
    world.cycle();
    assert_eq!(reserved(&world), 16);
}

#[test]
fn each_width_may_pass_the_share_by_one_block() {
    let mut world = World::new(16, &[16, 16, 0, 0]);
    world.policy.holds.max_wide_share = "50%".parse().ok();
    world.policy.holds.max_idle_cores = "100%".parse().ok();
    (0..4).for_each(|job| world.start(job % 2, "wide", cores(8)));
    world.queue("pair", cores(2), 100);
    world.queue("whole", cores(16), 1);
    world.share_by_owner(&[]);
    for _ in 0..3 {
        let plan = world.cycle();
        assert!(matches!(world.fates(&plan, "whole")[..], [(1, PendingReason::Gathering { .. })]));
        assert!(matches!(
            world.fates(&plan, "pair")[..],
            [(1, PendingReason::Gathering { .. }), (99, _)]
        ));
    }
}

#[test]
fn groups_take_turns_at_a_shared_quota() {
    let mut world = World::new(16, &[0; 4]).without_limits();
    let quota = Quota { kind: QuotaKind::GroupQuota, name: "lab".into(), remaining: 24.0 };
    world.snapshot.allowances.push(quota);
    for (owner, count) in [("flood", 1000), ("single", 1)] {
        world.queue(owner, cores(8), count).charges.push(Charge { allowance: 0, amount: 8.0 });
    }
    let plan = world.cycle();
    assert!(matches!(world.fates(&plan, "single")[..], [(1, PendingReason::Gathering { .. })]));
    assert!(matches!(
        world.fates(&plan, "flood")[..],
        [.., (998, PendingReason::PastAllowance { .. })]
    ));
}

#[test]
fn a_node_that_no_ending_job_would_make_ready_is_not_held() {
    let mut world = World::new(16, &[7, 0]);
    for (node, free_disk) in world.snapshot.nodes.iter_mut().zip([10, 1000]) {
        (node.total.disk_mib, node.free.disk_mib) = (1000, free_disk);
    }
    world.queue("wide", Resources { disk_mib: 500, ..cores(8) }, 1);
    world.cycle();
    assert_eq!(world.held(), ["n1:8"]);
    assert_eq!(world.hold("n1").idle_cores(&world.snapshot.nodes[0], Resources::default()), 7);
}

#[test]
fn a_hold_for_gpus_lets_in_no_job_without_them() {
    let mut world = World::new(16, &[0]).without_limits();
    (world.snapshot.nodes[0].total.gpus, world.snapshot.nodes[0].free.gpus) = (2, 2);
    let with_gpu = |width| Resources { gpus: 1, ..cores(width) };
    world.queue("gpu", with_gpu(4), 1);
    world.cycle();
    let admitted = [with_gpu(2), with_gpu(4), cores(4), cores(16)];
    assert_eq!(admitted.map(|it| world.hold("n0").wide.is_met_by(it)), [true, true, false, false]);
}

#[test]
fn a_hold_for_cores_lets_in_no_much_wider_job() {
    let mut world = World::new(16, &[0]).without_limits();
    world.queue("wide", cores(4), 1);
    world.cycle();
    let admitted = [3, 4, 7, 8].map(|width| world.hold("n0").wide.is_met_by(cores(width)));
    assert_eq!(admitted, [false, true, true, false]);
}

#[test]
fn free_room_that_the_scheduler_never_uses_is_not_believed_for_ever() {
    let mut world = World::new(16, &[8, 0]);
    world.withdraw("narrow");
    world.queue("wide", cores(8), 1);
    assert_eq!(world.cycles(20), NOTHING);
    let actions = world.cycles(70);
    assert!(actions.contains(&"hold 8 cores on n1".to_owned()), "{actions:?}");
}

#[test]
fn on_stale_data_a_hold_that_is_partly_needed_shrinks_rather_than_lapses() {
    let mut world = World::new(16, &[0]).without_limits();
    world.queue("wide", cores(8), 2);
    world.cycle();
    world.snapshot.gaps.push(ObservationFailure::QueueMissing { source: "ce2".into() });
    world.queue("wide", cores(8), 1);
    for _ in 0..40 {
        world.cycle();
        assert!(world.hold("n0").until > world.now);
    }
    assert_eq!(world.held(), ["n0:8"]);
}
