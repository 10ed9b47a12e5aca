//! Whatever a cloud and a pool do, every plan keeps the promises, and nothing is left in the end.

use polder_model::{
    Action, CloudError, CloudErrorKind, InstanceState, ObservationFailure, Seconds,
};
use polder_plan::release_all;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::sky::Sky;
use crate::world::{World, cores};

const KINDS: [CloudErrorKind; 5] = [
    CloudErrorKind::NoCapacity,
    CloudErrorKind::Quota,
    CloudErrorKind::Throttled,
    CloudErrorKind::Invalid,
    CloudErrorKind::Unknown,
];
const STATES: [InstanceState; 4] = [
    InstanceState::Stopped,
    InstanceState::Stopping,
    InstanceState::Starting,
    InstanceState::Running,
];

fn happen(sky: &mut Sky, event: u8, number: usize) {
    let order = sky.orders.get(number % sky.orders.len().max(1)).cloned().unwrap_or_default();
    let name = &order.machine;
    match event {
        0..=2 => {
            _ = sky.wait(
                ["a", "b", "prod"][event as usize],
                cores(1 + u32::from(event % 2)),
                number as u64 % 9,
            )
        }
        3 | 4 if name.starts_with("polder") => sky.join(name, (event == 3).then_some("a")),
        5 => sky.leave(name),
        6 => sky.set_state(name, STATES[number % 4]),
        7 => sky.instances.retain(|instance| instance.name != *name),
        8 => sky.add(&format!("orphan-{}", number % 3), !number.is_multiple_of(5)),
        9 => sky.is_listed = !number.is_multiple_of(3),
        10 => {
            sky.snapshot.gaps = Vec::from_iter(
                number
                    .is_multiple_of(3)
                    .then_some(ObservationFailure::TooSlow { took_s: Seconds(1) }),
            )
        }
        11 => sky.now = sky.now + Seconds(number as i64 * 60 - 1200),
        12 => sky.memory.doubt_orders(),
        13 => {
            let World { memory, policy, now, .. } = &mut **sky;
            memory.record_refusal(
                &Action::Rent(order.into()),
                &CloudError::new(KINDS[number % 5], "no"),
                policy,
                *now,
            );
        }
        14 if number.is_multiple_of(4) => {
            sky.memory = release_all(&sky.snapshot, &sky.memory, &sky.policy, sky.now).memory
        }
        _ => sky.memory.paused = false,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_plan_breaks_a_promise_and_no_worker_outlasts_its_work(
        events in prop::collection::vec((0..16_u8, 0..200_usize), 0..80),
        (hour, day, is_kept, has_cache) in (1..12_u32, 12..200_u32, any::<bool>(), any::<bool>()),
    ) {
        let cloud = format!("max_cores = 9\nprimary_accounts = ['prod']\nassumed_run_time = '1h'\nbudget = {{ hour = {hour}, day = {day} }}\nproviders.p.prices.disk_gib = '$0.001/h'");
        let template = format!(
            "lifetime = '5h'\non_demand_after = 0\n{}\nshapes = [{{ cores = 1, memory = '8GiB', spot_price = '$1/h', max_machines = 2 }},\
             {{ cores = 2, memory = '8GiB', spot_price = '$1.8/h', on_demand_price = '$3/h' }}]\n{}",
            if is_kept { "keep_stopped = '1h'" } else { "" },
            if has_cache { "[[templates]]\nname = 'cache'\nprovider = 'p'\nrequired = true\nshapes = [{ cores = 1, memory = '1GiB', on_demand_price = '$0.1/h' }]" } else { "" },
        );
        let mut sky = Sky::beside(World::new(2, &[0]), &cloud, &template);
        for (event, number) in events {
            happen(&mut sky, event, number);
            let plan = sky.cycle();
            let told: u64 = plan.outcomes.iter().map(|outcome| outcome.count).sum();
            prop_assert_eq!(told, sky.snapshot.demand.iter().map(|demand| demand.count).sum::<u64>());
        }
        (sky.is_listed, sky.snapshot.gaps, sky.snapshot.demand) = (true, Vec::new(), Vec::new());
        sky.instances.retain(|instance| instance.state != InstanceState::Stopping);
        for _ in 0..26 {
            sky.cycle();
            sky.now = sky.now + Seconds::minutes(30);
        }
        let is_shared = |name: &str| sky.instances.iter().any(|instance| *instance.name == *name && !instance.is_ours);
        let left: Vec<_> = sky.instances.iter().filter(|instance| &*instance.name != "cache" && !is_shared(&instance.name)).collect();
        prop_assert!(left.is_empty(), "{left:?}");
    }
}
