//! What rented machines have shown: their boots, their speed, their preemptions, and how soon idle ones
//! were wanted again.

use std::collections::{BTreeMap, VecDeque};

use polder_model::{
    MachineKind, Market, Name, Policy, RentOrder, Seconds, Snapshot, Timestamp, WorkerTemplate,
};
use serde::{Deserialize, Serialize};

use crate::forecast::{ByKind, Ratio, Weights};
use crate::{Forecasts, Memory};

const BOOTS: Weights = Weights { config: 1.0, template: 2.0, remembered: 50.0 };
/// In machine-hours.
const PREEMPTIONS: Weights = Weights { config: 50.0, template: 500.0, remembered: 10_000.0 };
const GAPS_REMEMBERED: usize = 32;
/// A gap of this length stands for all longer ones.
const LONG_GAP: Seconds = Seconds::hours(1);
/// The next gap may be somewhat longer than the last.
const GAP_MARGIN: f64 = 1.15;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Learned {
    boots: ByKind,
    preemptions: ByKind,
    /// By template.
    idling: BTreeMap<Name, Idling>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Idling {
    /// From a worker's last job until it, or a new one in its place, was wanted. The oldest comes first.
    gaps: VecDeque<Seconds>,
    /// When each of the workers that were ended for idling had last had a job, until one is rented again.
    given_up: VecDeque<Timestamp>,
}

/// What to expect of one shape in one zone.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Performance {
    pub boot_time_s: Seconds,
    pub speed: f64,
    /// The share of machines that are taken back in an hour.
    pub preempted_per_hour: f64,
    /// How long an idle one is kept.
    pub idle_time_s: Seconds,
}

impl Performance {
    pub(super) fn preemptions_a_second(self) -> f64 {
        hazard(self.preempted_per_hour) / 3600.0
    }
}

fn hazard(share: f64) -> f64 {
    (1.0 - share.min(0.99)).ln().abs()
}

impl Learned {
    pub fn performance(
        &self,
        (template, kind, market): (&WorkerTemplate, &MachineKind, Market),
        speeds: &ByKind,
    ) -> Performance {
        let boot = self.boots.estimate(kind, template.boot_time.0 as f64, &BOOTS);
        let boot_time_s = Seconds(boot.round() as i64).min(template.boot_timeout);
        let configured = hazard(template.preempted_per_hour.fraction());
        let hazard = match market {
            Market::Spot => self.preemptions.estimate(kind, configured, &PREEMPTIONS),
            Market::OnDemand => 0.0,
        };
        Performance {
            boot_time_s,
            speed: speeds.speed(kind, template.speed),
            preempted_per_hour: 1.0 - (-hazard).exp(),
            idle_time_s: template
                .idle_time
                .unwrap_or_else(|| self.idle_time(template, boot_time_s)),
        }
    }

    pub fn of_order(
        &self,
        order: &RentOrder,
        policy: &Policy,
        speeds: &ByKind,
    ) -> Option<Performance> {
        let template = policy.cloud.template(&order.template)?;
        Some(self.performance((template, &order.kind(), order.market), speeds))
    }

    pub(super) fn kinds(&self) -> impl Iterator<Item = &MachineKind> {
        self.boots.kinds()
    }

    /// The time that would have cost least over the last gaps. A new machine costs its boot twice: once
    /// in money, and once in its jobs' wait.
    fn idle_time(&self, template: &WorkerTemplate, boot_time: Seconds) -> Seconds {
        let [least, most] = WorkerTemplate::LEARNED_IDLE_TIMES;
        let Some(Idling { gaps, .. }) = self.idling.get(&template.name) else { return least };
        let cost = |kept: &Seconds| -> i64 {
            let each =
                gaps.iter().map(|gap| if gap <= kept { gap.0 } else { kept.0 + 2 * boot_time.0 });
            each.sum()
        };
        let longer = gaps.iter().map(|gap| Seconds((gap.0 as f64 * GAP_MARGIN) as i64));
        let times = [least].into_iter().chain(longer.filter(|time| (least..=most).contains(time)));
        times.min_by_key(|time| (cost(time), *time)).unwrap_or(least)
    }

    pub(super) fn note_boot(&mut self, order: &RentOrder, now: Timestamp) {
        let took = Ratio { sum: (now - order.ordered_at).0 as f64, per: 1.0 };
        self.boots.add(order.kind(), took, &BOOTS);
    }

    pub(super) fn note_spot(&mut self, order: &RentOrder, preemptions: u8, ran_for: Seconds) {
        let news = Ratio { sum: preemptions.into(), per: ran_for.0 as f64 / 3600.0 };
        self.preemptions.add(order.kind(), news, &PREEMPTIONS);
    }

    /// A gap that any timer would have bridged says nothing.
    pub(super) fn note_gap(&mut self, template: &Name, gap: Seconds) {
        if gap > WorkerTemplate::LEARNED_IDLE_TIMES[0] {
            push(&mut self.idling.entry(template.clone()).or_default().gaps, gap.min(LONG_GAP));
        }
    }

    pub(super) fn note_given_up(&mut self, template: &Name, busy_at: Timestamp) {
        let idling = self.idling.entry(template.clone()).or_default();
        if push(&mut idling.given_up, busy_at) {
            push(&mut idling.gaps, LONG_GAP);
        }
    }

    /// Those that were given up long ago were not worth keeping, whether or not any takes their place.
    pub(super) fn note_order(&mut self, template: &Name, now: Timestamp) {
        let Some(Idling { given_up, .. }) = self.idling.get_mut(template) else { return };
        let old = given_up.iter().take_while(|at| now - **at >= LONG_GAP).count();
        let mut ended = Vec::from_iter(given_up.drain(..old));
        ended.extend(given_up.pop_back());
        ended.into_iter().for_each(|busy_at| self.note_gap(template, now - busy_at));
    }
}

/// Returns whether the oldest had to go.
fn push<T>(list: &mut VecDeque<T>, new: T) -> bool {
    list.push_back(new);
    list.len() > GAPS_REMEMBERED && list.pop_front().is_some()
}

/// Gives each rented worker its kind, and the speed that is known for that.
pub fn show_speeds(
    snapshot: &mut Snapshot,
    memory: &Memory,
    forecasts: &Forecasts,
    policy: &Policy,
) {
    for worker in &mut snapshot.cloud.workers {
        let Some(rental) = memory.cloud.rentals.get(&worker.name) else { continue };
        worker.kind = rental.order.kind();
        if let Some(template) = policy.cloud.template(&rental.order.template) {
            worker.speed = forecasts.speeds.speed(&worker.kind, template.speed);
        }
    }
}
