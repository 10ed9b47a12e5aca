//! The idle limit, measured on a farm whose nodes apply their holds and whose scheduler fills
//! every core that it may.

use polder_model::{
    Limit, ObservationFailure, PendingReason, Resources, Seconds, Strategy as HoldStrategy,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::world::{World, admits, cores};

/// Whether the node would start such a job now.
fn takes(world: &World, index: usize, size: Resources) -> bool {
    let node = &world.snapshot.nodes[index];
    let hold =
        world.memory.holds().find(|(name, hold)| **name == node.name && hold.until > world.now);
    size.fits_in(node.free)
        && hold.is_none_or(|(_, hold)| {
            let in_blocks = hold.in_blocks(node);
            if node.closes_whole {
                hold.wide.is_met_by(size) || !hold.shuts(node.free, in_blocks)
            } else {
                admits(hold, node.free, in_blocks, size)
            }
        })
}

/// Starts narrow jobs wherever they are let in, and gives the cores that are left idle.
fn fill(world: &mut World) -> u32 {
    for index in 0..world.snapshot.nodes.len() {
        while takes(world, index, cores(1)) {
            world.start(index, "narrow", cores(1));
        }
    }
    world.snapshot.nodes.iter().map(|node| cores(1).times_in(node.free)).sum()
}

fn end_narrow(world: &mut World, index: usize, most: usize) {
    let narrow = world.snapshot.nodes[index].running.iter().filter(|job| job.size == cores(1));
    world.end(index, 1, narrow.count().min(most));
}

/// The idle cores after each cycle, while two jobs end on each node and no wide job starts.
fn idle_cores(world: &mut World, cycles: usize) -> Vec<u32> {
    let cycle = |_| {
        (0..world.snapshot.nodes.len()).for_each(|index| end_narrow(world, index, 2));
        world.cycle();
        fill(world)
    };
    (0..cycles).map(cycle).collect()
}

fn with_limit(mut world: World, limit: Option<u64>) -> World {
    world.policy.holds.max_idle_cores = limit.map(Limit::Count);
    world
}

#[test]
fn a_job_that_never_starts_does_not_empty_its_node_and_is_given_up() {
    for limit in [Some(8), None] {
        for world in [World::new(32, &[0]), World::new(32, &[0]).closing_nodes_whole()] {
            let mut world = with_limit(world, limit);
            world.queue("wide", cores(4), 1);
            let idle = idle_cores(&mut world, 30);
            assert_eq!((idle.iter().max(), idle.last()), (Some(&8), Some(&0)), "{idle:?}");
            let fates = world.fates(&world.plan_only(), "wide");
            assert!(matches!(fates[..], [(1, PendingReason::Unused { .. })]), "{fates:?}");
        }
    }
}

#[test]
fn the_rule_keeps_the_limit_while_polder_is_gone() {
    let mut world = with_limit(World::new(32, &[0]), Some(8));
    world.queue("wide", cores(4), 1);
    world.cycle();
    end_narrow(&mut world, 0, 7);
    assert_eq!(fill(&mut world), 7, "within the limit, the wide job has the node's next match");
    end_narrow(&mut world, 0, 32);
    assert_eq!(fill(&mut world), 8);
}

#[test]
fn cores_that_held_memory_strands_count_too() {
    let mut world = World::new(32, &[12]).without_limits();
    world.policy.holds.min_memory = "16GiB".parse().ok();
    world.queue("hungry", Resources::new(1, 24 * 1024), 1);
    world.cycle();
    world.withdraw("hungry");
    end_narrow(&mut world, 0, 3);
    let plan = world.cycle();
    assert_eq!((plan.holds[0].idle_cores, fill(&mut world)), (12, 12));
}

#[test]
fn a_lingering_block_does_not_empty_a_node_that_closes_whole() {
    let mut world = with_limit(World::new(32, &[4]).closing_nodes_whole(), Some(8));
    world.queue("wide", cores(4), 1);
    world.cycle();
    world.withdraw("wide");
    assert_eq!(idle_cores(&mut world, 4), [6, 8, 0, 0]);
}

#[test]
fn a_full_node_is_not_closed_whole_if_its_other_jobs_would_soon_idle_too_much() {
    for (run_time, held) in [(Seconds::hours(2), 1), (Seconds(20), 0)] {
        let mut world = with_limit(World::new(32, &[4]).closing_nodes_whole(), Some(8));
        world.policy.holds.max_wide_share = "12.5%".parse().ok();
        world.start(0, "wide", cores(4));
        world.teach(&[("narrow", 1, run_time), ("wide", 4, Seconds(60))]);
        world.queue("wide", cores(4), 1);
        world.cycle();
        assert_eq!(world.held().len(), held, "{run_time}");
    }
}

#[test]
fn blocks_pass_to_the_next_jobs_outside_the_limit_but_only_for_a_moment() {
    let mut world = World::new(16, &[8, 8, 8]).without_limits();
    world.queue("wide", cores(8), 9);
    (0..3).for_each(|node| world.start(node, "wide", cores(8)));
    world = with_limit(world, Some(7));
    world.cycle();
    (0..3).for_each(|node| world.end(node, 8, 1));
    let idle = [(); 3].map(|()| {
        world.cycle();
        fill(&mut world)
    });
    assert_eq!(idle, [24, 24, 0]);
}

#[test]
fn with_the_queue_out_of_sight_blocks_stay_and_the_rest_of_their_nodes_opens() {
    let mut world = with_limit(World::new(32, &[4, 4]), Some(10));
    world.queue("wide", cores(4), 2);
    world.cycle();
    world.snapshot.demand.clear();
    world.snapshot.gaps.push(ObservationFailure::QueueMissing { source: "schedd".into() });
    let idle = idle_cores(&mut world, 10);
    assert!(idle.iter().all(|cores| (8..=10).contains(cores)), "{idle:?}");
}

/// What happens before one cycle.
#[derive(Clone, Debug)]
struct Step {
    /// For each node.
    narrow_ends: Vec<usize>,
    waiting: u64,
    /// Whether the scheduler starts wide jobs.
    starts_wide: bool,
}

fn step() -> impl Strategy<Value = Step> {
    let waiting = prop_oneof![1 => Just(0), 4 => 1..4_u64, 2 => Just(100)];
    (prop::collection::vec(0..6_usize, 4), waiting, prop::bool::weighted(0.1))
        .prop_map(|(narrow_ends, waiting, starts_wide)| Step { narrow_ends, waiting, starts_wide })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_more_cores_stand_idle_than_the_limit_allows(
        limit in 0..40_u32,
        (width, gib) in (2..=16_u32, 1..=40_u32),
        closes_whole in any::<bool>(),
        is_float in prop::bool::weighted(0.2),
        steps in prop::collection::vec(step(), 1..70),
    ) {
        let world = World::new(32, &[0; 4]);
        let world = if closes_whole { world.closing_nodes_whole() } else { world };
        let (mut world, request) = (with_limit(world, Some(limit.into())), Resources::new(width, gib * 1024));
        if is_float {
            (world.policy.holds.strategy, world.policy.holds.float.width) = (HoldStrategy::Float, width);
        }
        for step in steps {
            for (index, ends) in step.narrow_ends.iter().enumerate() {
                end_narrow(&mut world, index, *ends);
                if step.starts_wide && takes(&world, index, request) {
                    world.start(index, "wide", request);
                }
            }
            world.queue("wide", request, step.waiting);
            world.cycle();
            let idle = fill(&mut world);
            prop_assert!(idle <= limit, "{idle} cores are idle: {:?}", world.memory);
        }
    }
}
