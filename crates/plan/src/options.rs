//! What each source of capacity could do for one group of jobs, for people to compare.

use std::fmt;

use polder_model::{MachineKind, Name, Offer, Policy, Seconds, Snapshot, Timestamp, printable};
use serde::Serialize;

use crate::demand::taken_by_each;
use crate::forecast::Forecasts;
use crate::input::PlanInput;
use crate::power::Fleet;
use crate::{Memory, holds};

/// The best offer of one source, for one node of one job.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum CapacityOption {
    Hold {
        node: Name,
        ready_in_s: Seconds,
        idle_core_hours: f64,
    },
    /// Its time is unknown until it, or another, has been seen to boot.
    Wake {
        machine: Name,
        ready_in_s: Option<Seconds>,
    },
    Rent {
        template: Name,
        ready_in_s: Seconds,
    },
}

impl fmt::Display for CapacityOption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hold { node, ready_in_s, idle_core_hours } => write!(
                f,
                "a hold on {} is ready in about {ready_in_s} and idles {}{:.1} core-hours",
                printable(node),
                if *idle_core_hours < 0.1 { "under " } else { "" },
                idle_core_hours.max(0.1)
            ),
            Self::Wake { machine, ready_in_s: Some(time) } => {
                write!(f, "waking {} takes {time}", printable(machine))
            }
            Self::Wake { machine, ready_in_s: None } => {
                write!(f, "{} can be woken", printable(machine))
            }
            Self::Rent { template, ready_in_s } => {
                write!(f, "renting from the template {} takes {ready_in_s}", printable(template))
            }
        }
    }
}

/// `group` is a position in [`Snapshot::demand`]. Limits and fair share may forbid any of these.
pub fn options(
    group: usize,
    snapshot: &Snapshot,
    memory: &Memory,
    forecasts: &Forecasts,
    policy: &Policy,
    now: Timestamp,
) -> Vec<CapacityOption> {
    let Some(demand) = snapshot.demand.get(group) else { return Vec::new() };
    let input = PlanInput::new(snapshot, memory, forecasts, policy, now);
    let may_hold =
        input.is_starved[group] && policy.holds.is_enabled() && input.outlook.has_history();
    let hold = may_hold.then(|| holds::offer(&input, memory, demand)).flatten();
    let hold = hold.filter(|best| best.estimate.wait_s > 0.0).map(|best| CapacityOption::Hold {
        node: snapshot.nodes[best.node].name.clone(),
        ready_in_s: Seconds(best.estimate.wait_s as i64),
        idle_core_hours: best.estimate.idle_core_hours(),
    });

    let fleet = Fleet::new(&input, memory, &mut memory.clone());
    let wake = fleet.offer(demand).map(|sleepers| CapacityOption::Wake {
        machine: sleepers.machine.clone(),
        ready_in_s: sleepers.boot_time,
    });

    let any_fits =
        |offers: &[Offer]| offers.iter().any(|offer| taken_by_each(demand, offer).is_some());
    let templates = policy.cloud.templates.iter().zip(&snapshot.cloud.offers);
    let suited = templates.filter(|(_, offers)| !demand.wishes.avoids_rented && any_fits(offers));
    let boots = suited.map(|(template, _)| {
        let kind = MachineKind { template: template.name.clone(), ..MachineKind::default() };
        let any_shape = (template, &kind, template.market());
        (memory.cloud.learned.performance(any_shape, &forecasts.speeds).boot_time_s, &template.name)
    });
    let rent = boots
        .min_by_key(|(time, _)| *time)
        .map(|(ready_in_s, name)| CapacityOption::Rent { template: name.clone(), ready_in_s });
    [hold, wake, rent].into_iter().flatten().collect()
}
