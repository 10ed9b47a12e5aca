//! Random days on a campus: the promises hold, and once all is quiet every job has run.

use polder_model::{ObservationFailure, Resources, Seconds};
use polder_plan::release_all;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::campus::Campus;
use crate::world::cores;

const PCS: usize = 6;
const SHAPES: [(&str, Resources, u32); 5] = [
    ("windows", Resources::new(1, 1024), 0),
    ("linux", Resources::new(1, 1024), 1),
    ("hungry", Resources::new(1, 6000), 0),
    ("pair", Resources::new(2, 2048), 1),
    ("whole", Resources::new(4, 2048), 0),
];

#[derive(Clone, Debug)]
enum Event {
    DemandOrder { shape: usize, count: u64 },
    JobsEnd(usize),
    Person(usize, bool),
    Drain(usize),
    Crash(usize),
    Dies(usize),
    ObservationFailure(usize),
    Pause(bool),
    Release,
    Teaching(bool),
    Withdraw(usize),
    Wait(i64),
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        4 => (0..SHAPES.len(), 0..9_u64).prop_map(|(shape, count)| Event::DemandOrder { shape, count }),
        9 => (0..PCS).prop_map(Event::JobsEnd),
        3 => (0..PCS, prop::bool::weighted(0.3)).prop_map(|(pc, is_there)| Event::Person(pc, is_there)),
        1 => (0..PCS).prop_map(Event::Drain),
        1 => (0..PCS).prop_map(Event::Crash),
        1 => (0..2_usize).prop_map(Event::Dies),
        2 => (0..5_usize).prop_map(Event::ObservationFailure),
        2 => prop::bool::weighted(0.2).prop_map(Event::Pause),
        1 => Just(Event::Release),
        2 => prop::bool::weighted(0.4).prop_map(Event::Teaching),
        2 => (0..SHAPES.len()).prop_map(Event::Withdraw),
        3 => (-200..900_i64).prop_map(Event::Wait),
    ]
}

fn play(campus: &mut Campus, event: Event) {
    let (world, pcs) = (&mut campus.world, &mut campus.pcs);
    match event {
        Event::DemandOrder { shape, count } => {
            let (owner, request, class) = SHAPES[shape];
            world.queue(owner, request, count).fits = [class].into_iter().collect();
        }
        Event::JobsEnd(pc) => pcs[pc].jobs.clear(),
        Event::Person(pc, is_there) => {
            pcs[pc].has_person = is_there;
            pcs[pc].is_awake |= is_there;
        }
        Event::Drain(pc) => match pcs[pc].closed_by.as_deref() {
            None => pcs[pc].closed_by = Some("admin".into()),
            Some("admin") => pcs[pc].closed_by = None,
            Some(_) => {}
        },
        Event::Crash(pc) => (pcs[pc].is_awake, pcs[pc].jobs) = (false, Vec::new()),
        Event::Dies(pc) => pcs[pc].is_dead = true,
        Event::ObservationFailure(kind) => {
            let gaps = [
                ObservationFailure::FarmShrank { nodes: 0, expected: 9 },
                ObservationFailure::QueueMissing { source: "ce".into() },
            ];
            world.snapshot.gaps = gaps.get(kind).cloned().into_iter().collect();
        }
        Event::Pause(paused) => world.memory.paused = paused,
        Event::Release => {
            world.memory =
                release_all(&world.snapshot, &world.memory, &world.policy, world.now).memory;
        }
        Event::Teaching(is_on) => {
            world.policy.power.machines[0].personalities[0].required_during =
                is_on.then(|| "always".into()).into_iter().collect();
        }
        Event::Withdraw(shape) => world.withdraw(SHAPES[shape].0),
        Event::Wait(seconds) => world.now = world.now + Seconds(seconds),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 200, failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_day_breaks_a_promise_strands_a_job_or_leaves_a_machine_closed(
        (rate, spares, idle_minutes) in (1..4_u32, 0..3_u32, 0..6_u32),
        awake in prop::collection::vec(any::<bool>(), PCS),
        steps in prop::collection::vec(prop::collection::vec(event(), 0..3), 1..80),
    ) {
        let mut campus = Campus::new(&format!(
            "max_wakes_per_minute = {rate}\nmax_sleeps_per_minute = {rate}\nmax_switches_per_minute = {rate}
             calendars.always = {{ time_zone = 'UTC', hours = ['00:00-24:00'] }}
             [[machines]]\nnames = ['pc*']\nsleep = 'command'\nspares = {spares}
             idle_time = '{idle_minutes}m'\nmin_uptime = '{idle_minutes}m'
             personalities = [{{ name = 'windows', switch_command = ['true'] }}, {{ name = 'linux', switch_command = ['true'] }}]"
        ));
        campus.add("pc", PCS, cores(4), false);
        campus.pcs.iter_mut().zip(awake).for_each(|(pc, is_awake)| pc.is_awake = is_awake);
        for events in steps {
            events.into_iter().for_each(|event| play(&mut campus, event));
            campus.observe();
            let counts: Vec<u64> = campus.world.snapshot.demand.iter().map(|demand| demand.count).collect();
            // This also runs the checker, and fails if a machine goes down in use.
            let plan = campus.cycle();
            for (index, count) in counts.into_iter().enumerate() {
                let fates = plan.outcomes.iter().filter(|outcome| outcome.demand == index);
                prop_assert_eq!(fates.map(|outcome| outcome.count).sum::<u64>(), count);
            }
        }

        play(&mut campus, Event::ObservationFailure(9));
        play(&mut campus, Event::Teaching(false));
        play(&mut campus, Event::Pause(false));
        for pc in &mut campus.pcs {
            pc.is_awake |= pc.closed_by.take_if(|by| &**by == "admin").is_some();
            pc.has_person = false;
        }
        for _ in 0..300 {
            campus.pcs.iter_mut().for_each(|pc| pc.jobs.clear());
            campus.cycle();
        }
        prop_assert_eq!(campus.waiting(), 0);
        let awake = || campus.pcs.iter().filter(|pc| pc.is_awake);
        prop_assert!(awake().filter(|pc| !pc.is_dead).count() <= spares as usize);
        prop_assert!(awake().all(|pc| pc.closed_by.is_none()));
    }
}
