//! Skipping the cycles in which polder is at rest changes nothing that it decides.

use polder_sim::{Manager, Setup};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{replay, watch};

const POWER: &str =
    "[[power.machines]]\nnames = ['*']\nsleep = 'command'\nwatts = { idle = 100 }\n";
const CALENDAR: &str =
    "stay_awake = ['day']\n[power.calendars.day]\ntime_zone = 'UTC'\nhours = ['08:00-10:00']\n";
const CLOUD: &str = "[cloud]\nproviders.p = {}\n[[cloud.templates]]\nname = 'w'\nprovider = 'p'\n\
                     shapes = [{ cores = 4, memory = '8GiB', spot_price = '$1/h' }]\n";

/// What was decided and when, the measures, and how many cycles were played.
fn story(setup: &Setup, plays_every_cycle: bool) -> (Vec<String>, String, usize) {
    let (mut setup, mut decisions, mut played) = (setup.clone(), Vec::new(), 0);
    setup.plays_every_cycle = plays_every_cycle;
    let measures = watch(&setup, &Manager::polder(setup.levers.clone()), |moment| {
        played += usize::from(moment.cycle.is_some());
        decisions.extend(
            moment
                .decisions()
                .iter()
                .map(|decision| format!("{}: {decision:?}", moment.elapsed().0)),
        );
    });
    (decisions, format!("{measures:?}"), played)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..Default::default() })]

    #[test]
    fn the_same_is_decided_at_the_same_times(
        bursts in prop::collection::vec((0..3u32, 0..150_000u32, 1..20u32, 60..20_000u32, prop::sample::select(&[1, 1, 2, 4, 8])), 1..12),
        system in "htcondor|slurm",
        holds in "enabled = true|enabled = false|strategy = 'float'",
        levers in prop::sample::select(vec![String::new(), POWER.into(), POWER.to_owned() + CALENDAR, CLOUD.into(), POWER.to_owned() + CLOUD]),
    ) {
        let rows = bursts.iter().flat_map(|&(user, at, jobs, time, cores)| (1..=jobs).map(move |job| format!("\nu{user},{at},{},{cores}", time / job + 30)));
        let config = format!("simulate.scheduler.system = '{system}'\nholds.{holds}\n{levers}");
        let setup = replay("3x8", &format!("user,submit,runtime,cores{}", String::from_iter(rows)), &config);
        let ((decisions, measures, played), (all_decisions, all_measures, cycles)) = (story(&setup, false), story(&setup, true));
        prop_assert_eq!(decisions, all_decisions);
        prop_assert_eq!(measures, all_measures);
        prop_assert!(played < cycles || levers.contains("calendars") || holds.contains("float"));
    }
}
