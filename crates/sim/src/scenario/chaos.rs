//! A small site at which a seed chooses what goes wrong, and when.

use polder_model::{Money, Seconds};
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::{Fault, FaultKind, Scenario};

/// Jobs arrive for six hours. By the end, all are long done and every fault is long over.
const CALM: &str = include_str!("../../scenarios/faults.toml");
const TROUBLED_FOR: Seconds = Seconds::hours(8);

/// polder crashes throughout, at any step, and up to eight other faults overlap that. The budget
/// is tight, and workers are one-shot, reused, or stopped and started again.
pub fn with_random_faults(seed: u64) -> Scenario {
    let mut scenario = Scenario::parse(CALM).expect("a test reads it");
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let of_the_pool = [
        FaultKind::CollectorDown,
        FaultKind::CollectorStale,
        FaultKind::HoldsForgotten,
        FaultKind::WideJobsRefused,
        FaultKind::NodeUnlisted,
        FaultKind::QueueDown,
        FaultKind::CommandsFail,
        FaultKind::PolderKilled,
    ];
    let kinds = [&of_the_pool[..], &[FaultKind::PolderCrashes], &FaultKind::OF_CLOUDS].concat();
    scenario.faults.push(Fault {
        kind: FaultKind::PolderCrashes,
        at: Seconds(0),
        lasts: TROUBLED_FOR,
        node: None,
        zone: None,
    });
    for _ in 0..random.random_range(0..=8) {
        let kind = *kinds.choose(&mut random).expect("there are some");
        let (at, lasts) =
            (Seconds(random.random_range(0..6 * 3600)), Seconds(random.random_range(60..2 * 3600)));
        let zone = (kind == FaultKind::StockOut && random.random()).then_some(1);
        scenario.faults.push(Fault { kind, at, lasts, node: None, zone });
    }
    if let Some(cloud) = &mut scenario.cloud {
        cloud.budget.hour = Some(Money(random.random_range(0.5..4.0)));
        cloud.budget.day = Some(Money(random.random_range(4.0..30.0)));
        let template = &mut cloud.templates[0];
        template.off_timer = random.random_ratio(1, 3).then_some(Seconds(600));
        template.keep_stopped = random.random_ratio(1, 3).then_some(Seconds::hours(1));
    }
    scenario
}
