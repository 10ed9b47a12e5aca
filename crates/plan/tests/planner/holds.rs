//! Where holds go, how long they stay, and when they end.

use polder_model::{
    CannotHold, ObservationFailure, PendingReason, Reason, Resources, Seconds, SeenHold, Strategy,
};
use polder_plan::release_all;

use crate::world::{NOTHING, World, actions, admits, cores};

#[test]
fn holes_follow_demand_none_for_no_job_and_three_for_three() {
    let mut world = World::new(16, &[0; 10]).without_limits();
    assert_eq!(world.cycles(30), NOTHING);

    world.queue("wide", cores(8), 3);
    world.cycles(5);
    let reserved: u32 = world.memory.holds().map(|(_, hold)| hold.reserve.cores).sum();
    assert_eq!(reserved, 24);
}

#[test]
fn a_free_block_is_held_against_small_jobs_and_lapses_once_its_job_is_removed() {
    let mut world = World::new(16, &[0, 8, 0]);
    world.queue("wide", cores(8), 1);
    let plan = world.cycle();
    assert_eq!(world.fates(&plan, "wide"), [(1, PendingReason::BlockReady { node: "n1".into() })]);
    let admits = |world: &World, size| admits(world.hold("n1"), cores(8), cores(0), size);
    assert!(admits(&world, cores(8)) && !admits(&world, cores(1)));

    world.withdraw("wide");
    world.cycles(9);
    assert_eq!(world.held(), ["n1:8"], "it lingers through a short gap");
    assert_eq!(world.cycles(1), ["release n1"]);
}

#[test]
fn free_room_that_no_small_job_wants_needs_no_hold() {
    let mut world = World::new(16, &[0, 8, 0]);
    world.withdraw("narrow");
    world.queue("wide", cores(8), 1);
    let plan = world.cycle();
    assert_eq!(actions(&plan), NOTHING);
    assert_eq!(world.fates(&plan, "wide"), [(1, PendingReason::FreeRoom)]);
}

#[test]
fn when_demand_falls_the_node_that_has_drained_least_is_released() {
    for node_cores in [8, 32] {
        let mut world = World::new(node_cores, &[0, 0]).without_limits();
        world.queue("wide", cores(8), 2);
        world.cycle();
        world.end(0, 1, 1);
        world.end(1, 1, 7);
        world.queue("wide", cores(8), 1);
        assert_eq!(world.cycles(1), ["release n0"]);
        assert_eq!(world.held(), ["n1:8"]);
    }
}

#[test]
fn a_job_that_has_left_the_queue_before_its_node_shows_it_costs_no_other_block() {
    let mut world = World::new(8, &[8, 7]).without_limits();
    world.queue("wide", cores(8), 2);
    world.cycle();
    world.queue("wide", cores(8), 1);
    assert_eq!(world.cycles(1), NOTHING);

    // Had the job only been removed, the second block would not be needed.
    let memory = world.memory.clone();
    assert_eq!(world.cycles(2), ["release n1"]);

    world.memory = memory;
    world.start(0, "wide", cores(8));
    let plan = world.cycle();
    assert!(
        matches!(&world.fates(&plan, "wide")[..], [(1, PendingReason::Gathering { node, .. })] if &**node == "n1")
    );
}

#[test]
fn only_our_own_hold_is_released_and_others_drains_are_left_alone() {
    let mut world = World::new(16, &[7, 7, 7, 7, 0]).without_limits();
    world.snapshot.nodes[0].barrier = Some(CannotHold::Draining { reason: "by admin".into() });
    world.snapshot.nodes[1].barrier = Some(CannotHold::Draining { reason: "Defrag".into() });
    world.snapshot.nodes[2].hold =
        Some(SeenHold { owner: "them".into(), until: world.now + Seconds::days(1) });
    world.policy.holds.exclude = vec!["n3".to_owned()].try_into().unwrap();
    world.queue("wide", cores(8), 1);
    assert_eq!(world.cycles(1), ["hold 8 cores on n4"]);

    world.memory = serde_json::from_str(&serde_json::to_string(&world.memory).unwrap()).unwrap();
    world.withdraw("wide");
    assert_eq!(world.cycles(30), ["release n4"]);
}

#[test]
fn a_hold_gives_way_to_a_drain_that_begins_later() {
    let mut world = World::new(16, &[3, 0]);
    world.queue("wide", cores(8), 1);
    world.cycle();
    world.snapshot.nodes[0].barrier = Some(CannotHold::Draining { reason: "by admin".into() });
    assert_eq!(world.cycles(1), ["release n0", "hold 8 cores on n1"]);
}

#[test]
fn blocks_come_in_any_width_and_several_to_a_node() {
    let mut world = World::new(16, &[0, 0, 0]).without_limits();
    world.policy.holds.max_nodes = "1".parse().ok();
    world.queue("four", cores(4), 3);
    world.cycle();
    assert_eq!(world.held(), ["n0:12"]);

    let mut world = World::new(32, &[0, 5]).without_limits();
    world.queue("whole", cores(1), 1).request = cores(32);
    world.snapshot.demand[1].whole_node = true;
    world.cycle();
    assert_eq!(world.held(), ["n1:32"]);
}

#[test]
fn a_single_core_job_that_needs_much_memory_gets_a_hold_on_memory() {
    let mut world = World::new(16, &[0, 0]);
    let request = Resources::new(1, 24 * 1024);
    world.queue("hungry", request, 1);
    world.cycle();
    let (_, hold) = world.memory.holds().next().unwrap();
    let admits = |free, size| admits(hold, free, cores(0), size);
    assert!(!admits(cores(11), cores(1)), "cores are free, but their memory is needed");
    assert!(admits(cores(12), request));
}

#[test]
fn the_next_wide_job_inherits_the_cores() {
    let mut world = World::new(16, &[8, 0]);
    world.queue("wide", cores(8), 2);
    world.cycle();
    world.start(0, "wide", cores(8));
    world.queue("wide", cores(8), 1);
    world.cycles(40);
    let admits_small = |free, in_blocks| admits(world.hold("n0"), free, in_blocks, cores(1));
    assert_eq!(world.hold("n0").reserve.cores, 8);
    assert!(
        admits_small(cores(1), cores(8)),
        "the rest of the node is open while the wide job runs"
    );
    assert!(!admits_small(cores(8), cores(0)), "its cores are kept the moment it ends");
}

#[test]
fn the_blocks_of_a_job_of_several_nodes_pass_on_together_or_not_at_all() {
    for (weight, kept) in [(0.2, 0), (100.0, 2)] {
        let mut world = World::new(16, &[10, 10]);
        world.queue("mpi", cores(10), 2).span.nodes = 2;
        world.cycle();
        assert_eq!(world.held(), ["n0:10", "n1:10"]);
        (0..2).for_each(|node| world.start(node, "mpi", cores(10)));
        world.queue("mpi", cores(10), 1);
        world.share_by_owner(&[("mpi", weight)]);
        world.cycles(3);
        assert_eq!(world.held().len(), kept, "{weight}");
    }
}

#[test]
fn small_jobs_are_not_taken_for_the_parts_of_a_job_of_several_nodes() {
    let mut world = World::new(16, &[0, 0]);
    let mpi = world.queue("mpi", cores(1), 1);
    (mpi.span.nodes, mpi.standing.job_priority) = (2, 1);
    world.cycles(3);
    assert_eq!(world.held(), ["n0:1", "n1:1"]);
}

#[test]
fn an_unused_block_is_released_and_its_demand_backs_off_longer_each_time() {
    let mut world = World::new(16, &[8, 8, 0]);
    world.queue("wide", cores(8), 1);
    let mut holds_at = Vec::new();
    for cycle in 0..200 {
        let plan = world.cycle();
        for decision in &plan.decisions {
            match decision.reason {
                Reason::Room(_) => holds_at.push((cycle, decision.action.node().to_string())),
                Reason::Unused { for_s } => assert_eq!(for_s, Seconds::minutes(10)),
                ref other => assert_eq!(*other, Reason::Renewal),
            }
        }
        if cycle == 30 {
            assert_eq!(world.held(), NOTHING);
            assert!(matches!(world.fates(&plan, "wide")[..], [(1, PendingReason::Unused { .. })]));
        }
    }
    let cycles: Vec<_> = holds_at.iter().map(|(cycle, _)| *cycle).collect();
    assert_eq!(cycles, [0, 60, 160]);
    assert_ne!(holds_at[0].1, holds_at[1].1, "the second try is on another node");
}

#[test]
fn jobs_whose_blocks_go_to_narrow_jobs_back_off_from_the_second_time() {
    let mut world = World::new(8, &[0]).without_limits().closing_nodes_whole();
    world.queue("wide", cores(8), 1);
    let lose_a_block = |world: &mut World| {
        world.cycle();
        assert_eq!(world.held(), ["n0:8"]);
        world.end(0, 1, 8);
        world.cycle();
        (0..8).for_each(|_| world.start(0, "narrow", cores(1)));
        world.cycle()
    };
    let plan = lose_a_block(&mut world);
    assert!(matches!(world.fates(&plan, "wide")[..], [(1, PendingReason::Gathering { .. })]));
    for minutes in [20, 40] {
        let (plan, remaining_s) = (lose_a_block(&mut world), Seconds::minutes(minutes));
        assert_eq!(actions(&plan), ["release n0"]);
        assert_eq!(plan.decisions[0].reason, Reason::Taken);
        assert_eq!(world.fates(&plan, "wide"), [(1, PendingReason::Unused { remaining_s })]);
        assert_eq!(world.cycles(minutes as usize * 2 - 1), NOTHING);
    }
}

#[test]
fn nothing_is_held_for_a_job_whose_scheduler_keeps_room_for_it() {
    let mut world = World::new(16, &[7, 0]).without_limits().closing_nodes_whole();
    world.end(1, 1, 8);
    world.start(1, "wide", cores(8));
    world.queue("wide", cores(8), 2).standing.has_room_kept = true;
    let plan = world.cycle();
    assert_eq!(world.held(), NOTHING);
    assert_eq!(world.fates(&plan, "wide"), [(2, PendingReason::LeftToBackfill)]);
    world.queue("wide", cores(8), 2).standing.has_room_kept = false;
    world.cycle();
    assert_eq!(world.held().len(), 2);
}

#[test]
fn a_node_is_blamed_when_the_same_jobs_start_elsewhere() {
    let mut world = World::new(16, &[8, 8, 0]).without_limits();
    world.queue("wide", cores(8), 2);
    world.cycle();
    world.start(1, "wide", cores(8));
    world.queue("wide", cores(8), 1);
    let done = world.cycles(21);
    assert!(done.contains(&"release n0".to_owned()), "{done:?}");
    assert!(matches!(
        world.fates(&world.plan_only(), "wide")[..],
        [(1, PendingReason::Gathering { .. })]
    ));
}

#[test]
fn stale_data_removes_nothing_and_the_hold_lapses_unrenewed() {
    let mut world = World::new(16, &[2, 0]);
    world.queue("wide", cores(8), 1);
    world.cycle();
    world.snapshot.demand.clear();
    world.snapshot.gaps.push(ObservationFailure::QueueMissing { source: "schedd".into() });
    assert_eq!(world.cycles(19), NOTHING);
    assert_eq!(world.held(), ["n0:8"]);
    assert_eq!(world.cycles(2), NOTHING);
    assert_eq!(world.held(), NOTHING);
}

#[test]
fn one_dead_schedd_does_not_starve_the_jobs_of_another() {
    let mut world = World::new(16, &[2, 0]);
    world.snapshot.gaps.push(ObservationFailure::QueueMissing { source: "schedd".into() });
    world.queue("wide", cores(8), 1);
    world.cycles(50);
    assert_eq!(world.held(), ["n0:8"]);
}

#[test]
fn a_hold_that_a_worker_forgot_or_never_got_is_sent_again() {
    let mut world = World::new(16, &[2, 0]);
    world.queue("wide", cores(8), 1);
    let first = world.cycle();
    world.memory.doubt(&first.decisions[0].action);
    assert_eq!(world.cycles(1), ["hold 8 cores on n0"]);
    world.snapshot.nodes[0].hold = None;
    assert_eq!(world.cycles(5), ["hold 8 cores on n0"]);
}

#[test]
fn a_node_that_keeps_failing_is_set_aside_for_another() {
    let mut world = World::new(16, &[2, 0]);
    world.queue("wide", cores(8), 1);
    for _ in 0..2 {
        let plan = world.cycle();
        assert_eq!(actions(&plan), ["hold 8 cores on n0"]);
        world.memory.record(&plan.decisions[0].action, false, Seconds::minutes(10), world.now);
    }
    assert_eq!(world.cycles(1), ["release n0", "hold 8 cores on n1"]);
}

#[test]
fn a_pause_lets_holds_lapse_and_a_release_ends_them_now() {
    let mut world = World::new(16, &[2, 0]);
    world.queue("wide", cores(8), 1);
    world.cycle();
    let released = release_all(&world.snapshot, &world.memory, &world.policy, world.now);
    assert_eq!(actions(&released), ["release n0"]);
    assert!(released.memory.paused);

    world.memory.paused = true;
    assert_eq!(world.cycles(25), NOTHING);
    assert_eq!(world.held(), NOTHING);
    assert_eq!(world.fates(&world.plan_only(), "wide"), [(1, PendingReason::Paused)]);
}

#[test]
fn preemptable_jobs_fill_a_hold_only_by_opt_in_and_the_newest_are_vacated() {
    let mut world = World::new(16, &[7]);
    for id in 0..7 {
        world.now = world.now + Seconds(1);
        world.start(0, "filler", cores(1));
        world.snapshot.nodes[0].running.last_mut().unwrap().preemptable =
            Some(format!("job{id}").into());
    }
    world.queue("wide", cores(8), 1);
    world.end(0, 1, 6);
    assert_eq!(actions(&world.plan_only()), ["hold 8 cores on n0"]);

    world.policy.holds.fill_with_preemptable = true;
    let plan = world.cycle();
    let jobs = vec!["job6".into(), "job5".into()];
    assert_eq!(
        plan.decisions[1].action,
        polder_model::Action::Vacate { node: "n0".into(), job_ids: jobs }
    );
    assert!(!world.hold("n0").fill_with_preemptable, "or they would start again at once");
}

#[test]
fn a_preemptable_job_with_much_to_lose_is_waited_for() {
    let mut world = World::new(8, &[7]);
    world.policy.holds.fill_with_preemptable = true;
    let job = &mut world.snapshot.nodes[0].running[0];
    (job.preemptable, job.started) = (Some("old".into()), world.now - Seconds::hours(12));
    world.queue("wide", cores(8), 1);
    assert_eq!(world.cycles(1), ["hold 8 cores on n0"]);
    world.policy.holds.urgency = 5.0;
    assert!(world.cycles(1).contains(&"vacate 1 preemptable job on n0".to_owned()));
}

#[test]
fn the_float_adds_a_node_each_period_up_to_its_soft_limit_and_ebbs_by_halves() {
    let mut world = World::new(16, &[0; 10]).without_limits();
    world.policy.holds.strategy = Strategy::Float;
    world.policy.holds.float.max_draining = 4;
    world.queue("wide", cores(8), 1);
    let pool_after_period = |world: &mut World| {
        world.cycles(20);
        world.held().len()
    };
    assert_eq!([(); 6].map(|()| pool_after_period(&mut world)), [1, 2, 3, 4, 4, 4]);

    world.withdraw("wide");
    let pool: Vec<_> =
        world.memory.holds().map(|(node, _)| world.snapshot.node_index(node).unwrap()).collect();
    pool.into_iter().for_each(|node| world.end(node, 1, 8));
    assert_eq!([(); 4].map(|()| pool_after_period(&mut world)), [4, 2, 1, 0]);
}

#[test]
fn the_float_hands_back_its_least_drained_node_above_the_hard_limit() {
    let mut world = World::new(16, &[7, 5, 0]).without_limits();
    world.policy.holds.strategy = Strategy::Float;
    world.policy.holds.float.max_unused_cores = 10;
    world.queue("wide", cores(8), 1);
    world.cycles(21);
    assert_eq!(world.held(), ["n0:16", "n1:16"]);
    world.cycles(20);
    assert_eq!(world.held(), ["n0:16"]);
}

#[test]
fn with_no_backlog_of_small_jobs_a_costly_block_waits_until_its_job_has_earned_it() {
    let mut world = World::new(16, &[0, 0]);
    world.teach(&[("narrow", 1, Seconds::hours(10))]);
    world.withdraw("narrow");
    world.queue("wide", cores(16), 1);
    let plan = world.cycle();
    assert!(matches!(world.fates(&plan, "wide")[..], [(1, PendingReason::TooCostly { .. })]));

    let since = world.now - Seconds::hours(24);
    world.queue("wide", cores(16), 1).waiting_since = since;
    assert_eq!(actions(&world.plan_only()), ["hold 16 cores on n0"]);

    let now = world.now;
    world.queue("wide", cores(16), 1).waiting_since = now;
    world.queue("narrow", cores(1), 500);
    assert_eq!(world.cycles(1), ["hold 16 cores on n0"]);
}
