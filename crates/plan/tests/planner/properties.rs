//! Random farms, policies and events: whatever happens, the promises hold and every job has a fate.

use polder_model::{
    CannotHold, HoldPolicy, Limit, ObservationFailure, Resources, Seconds, SeenHold, Share,
    Strategy as HoldStrategy,
};
use polder_plan::starts;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::world::{World, cores};

const SHAPES: [(&str, Resources); 10] = [
    ("narrow", Resources::new(1, 2048)),
    ("quick", Resources::new(1, 1024)),
    ("pair", Resources::new(2, 4096)),
    ("four", Resources::new(4, 20_000)),
    ("wide", Resources::new(8, 16_384)),
    ("whole", Resources::new(16, 8192)),
    ("hungry", Resources::new(1, 20_000)),
    ("one gpu", Resources { gpus: 1, ..Resources::new(1, 2048) }),
    ("four gpus", Resources { gpus: 4, ..Resources::new(4, 8192) }),
    ("mpi", Resources::new(8, 8192)),
];

const MPI_NODES: u32 = 3;

#[derive(Clone, Debug)]
enum Event {
    DemandOrder {
        shape: usize,
        count: u64,
    },
    End {
        node: usize,
        jobs: usize,
    },
    /// The scheduler starts such a job if the node takes it.
    Start {
        node: usize,
        shape: usize,
        preemptable: bool,
    },
    Drain {
        node: usize,
    },
    ForeignHold {
        node: usize,
    },
    Stale(bool),
    Pause(bool),
    Wait(i64),
}

fn event() -> impl Strategy<Value = Event> {
    let (node, shape) = (0..6_usize, 0..SHAPES.len());
    prop_oneof![
        5 => (shape.clone(), prop_oneof![Just(0), 1..4_u64, Just(1000)]).prop_map(|(shape, count)| Event::DemandOrder { shape, count }),
        8 => (node.clone(), 1..9_usize).prop_map(|(node, jobs)| Event::End { node, jobs }),
        8 => (node.clone(), shape, any::<bool>()).prop_map(|(node, shape, preemptable)| Event::Start { node, shape, preemptable }),
        1 => node.clone().prop_map(|node| Event::Drain { node }),
        1 => node.prop_map(|node| Event::ForeignHold { node }),
        2 => prop::bool::weighted(0.4).prop_map(Event::Stale),
        1 => prop::bool::weighted(0.2).prop_map(Event::Pause),
        2 => (-100..700_i64).prop_map(Event::Wait),
    ]
}

fn policy() -> impl Strategy<Value = HoldPolicy> {
    let limit = |most| prop::option::of((0..most).prop_map(Limit::Count));
    let share = prop::option::of((0.0..=100.0).prop_map(Share::percent));
    (limit(60_u64), limit(7), share, any::<bool>(), prop::bool::weighted(0.2)).prop_map(
        |(max_idle_cores, max_nodes, max_wide_share, fill_with_preemptable, float)| HoldPolicy {
            max_idle_cores,
            max_nodes,
            max_wide_share,
            fill_with_preemptable,
            strategy: if float { HoldStrategy::Float } else { HoldStrategy::Forecast },
            ..HoldPolicy::default()
        },
    )
}

fn play(world: &mut World, event: Event) {
    match event {
        Event::DemandOrder { shape, count: 0 } => world.withdraw(SHAPES[shape].0),
        Event::DemandOrder { shape, count } => {
            let (owner, size) = SHAPES[shape];
            let demand = world.queue(owner, size, count);
            demand.whole_node = owner == "whole";
            demand.span.nodes = if owner == "mpi" { MPI_NODES } else { 1 };
            if size.gpus == 0 {
                demand.fits = [0, 1].into_iter().collect();
            }
        }
        Event::End { node, jobs } => {
            let node = &mut world.snapshot.nodes[node];
            let ended = node.running.drain(..jobs.min(node.running.len()));
            node.free += ended.map(|job| job.size).sum();
        }
        Event::Start { node, shape, preemptable } => {
            let (owner, size) = SHAPES[shape];
            if size.fits_in(world.snapshot.nodes[node].free) {
                world.start(node, owner, size);
                let id = preemptable.then(|| format!("{:?}", world.now).into());
                world.snapshot.nodes[node]
                    .running
                    .last_mut()
                    .into_iter()
                    .for_each(|job| job.preemptable.clone_from(&id));
            }
        }
        Event::Drain { node } => {
            let barrier = &mut world.snapshot.nodes[node].barrier;
            *barrier = barrier.is_none().then(|| CannotHold::Draining { reason: "admin".into() });
        }
        Event::ForeignHold { node } => {
            world.snapshot.nodes[node].hold =
                Some(SeenHold { owner: "them".into(), until: world.now + Seconds(300) });
        }
        Event::Stale(stale) => {
            world.snapshot.gaps = stale
                .then_some(ObservationFailure::TooSlow { took_s: Seconds(999) })
                .into_iter()
                .collect()
        }
        Event::Pause(paused) => world.memory.paused = paused,
        Event::Wait(seconds) => world.now = world.now + Seconds(seconds),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_plan_keeps_the_promises_and_accounts_for_every_job(
        holds in policy(),
        free in prop::collection::vec(0..=16_u32, 6),
        (has_history, closes_whole) in any::<(bool, bool)>(),
        weights in prop::option::of(prop::collection::vec(prop_oneof![Just(0.0), 0.01..100.0], SHAPES.len())),
        steps in prop::collection::vec(prop::collection::vec(event(), 0..4), 1..60),
    ) {
        let world = World::new(16, &free);
        let mut world = if closes_whole { world.closing_nodes_whole() } else { world };
        world.policy.holds = holds;
        let (with_gpus, without) = world.snapshot.nodes.split_at_mut(3);
        with_gpus.iter_mut().for_each(|node| (node.total.gpus, node.free.gpus) = (4, 4));
        without.iter_mut().for_each(|node| node.class = 1);
        if has_history {
            world.teach(&[("narrow", 1, Seconds::hours(2)), ("quick", 1, Seconds(300)), ("wide", 8, Seconds(900))]);
        }
        for events in steps {
            events.into_iter().for_each(|event| play(&mut world, event));
            if let Some(weights) = &weights {
                world.share_by_owner(&Vec::from_iter(SHAPES.iter().map(|shape| shape.0).zip(weights.iter().copied())));
            }
            let (before, again) = (world.memory.clone(), world.plan_only());
            // This also runs the checker.
            let plan = world.cycle();
            prop_assert_eq!(&plan, &again);
            for (index, demand) in world.snapshot.demand.iter().enumerate() {
                let fates = plan.outcomes.iter().filter(|outcome| outcome.demand == index);
                prop_assert_eq!(fates.map(|outcome| outcome.count).sum::<u64>(), demand.count);
            }
            for (name, hold) in plan.memory.holds() {
                prop_assert!(hold.reserve.fits_in(world.snapshot.node(name).unwrap().total), "{name}: {hold:?}");
            }
            let for_mpi = plan.memory.holds().filter(|(_, hold)| hold.wide.nodes > 1).count();
            let is_new = |name: &str| !before.holds().any(|(held, _)| **held == *name);
            if plan.memory.holds().any(|(name, hold)| hold.wide.nodes > 1 && is_new(name)) {
                prop_assert!(for_mpi >= MPI_NODES as usize, "a job has only some of its nodes");
            }
            for start in starts(&world.snapshot, &plan, &world.forecasts, &world.policy, world.now).into_iter().flatten() {
                prop_assert!(start.first.earliest_s <= start.first.latest_s && start.first.latest_s <= start.last.latest_s, "{start:?}");
            }
        }
    }

    #[test]
    fn absurd_figures_from_a_pool_cause_no_panic(
        figures in prop::collection::vec(prop_oneof![Just(0), Just(1), Just(8), Just(u32::MAX), any::<u32>()], 8),
        started in any::<i64>(),
        count in any::<u64>(),
    ) {
        let size = |at: usize| Resources::new(figures[at], figures[at + 1]);
        let mut world = World::new(16, &[0, 4]).without_limits();
        let node = &mut world.snapshot.nodes[0];
        (node.total, node.free) = (size(0), size(2).least(size(0)));
        (node.running[0].size, node.running[0].started.0) = (size(4), started);
        world.teach(&[("narrow", 1, Seconds::hours(2))]);
        world.queue("odd", size(6), count);
        world.queue("wide", cores(8), 3);
        for _ in 0..3 {
            world.forecasts.learn(&world.snapshot, Seconds(600));
            let plan = world.plan_only();
            prop_assert!(plan.decisions.len() <= 2);
            let starts = starts(&world.snapshot, &plan, &world.forecasts, &world.policy, world.now);
            prop_assert!(starts.iter().flatten().all(|start| !start.of_all().to_string().contains('-')));
            (world.memory, world.now) = (plan.memory, world.now + Seconds(30));
            world.snapshot.taken_at = world.now;
        }
    }
}
