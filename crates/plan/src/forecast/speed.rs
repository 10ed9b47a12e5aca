//! Learns how fast rented cores are, from each class's median run time there and on the farm.
//!
//! The medians come from life tables. That is fair to a young machine, on which only the short jobs have
//! ended yet, and to one that is preempted.

use std::collections::BTreeMap;

use polder_model::{MachineKind, Seconds, Timestamp};

use super::life_table::{LifeTable, MEMORY_IN_JOBS};
use super::ratio::{ByKind, Ratio, Weights};

/// In jobs.
const WEIGHTS: Weights = Weights { config: 5.0, template: 100.0, remembered: 500.0 };
/// A median rests on at least so many ends.
const FEWEST_ENDS: f32 = 30.0;
/// In standard errors.
const SURE_FROM: f64 = 2.5;
/// As a logarithm. The two places seldom run quite the same jobs, so a smaller difference could spoil a
/// figure that is right.
const BIAS: f64 = 0.05;
/// A job that lost its machine runs again, often at home, and is longer than most. So a class teaches
/// nothing while there are more than this many such jobs for each that ends there.
const MOST_RERUNS: f32 = 0.1;
/// After this, its jobs may have changed since they ran at home.
const HOME_COUNTS_FOR: Seconds = Seconds::days(2);

/// One class's run times by the clock, on each kind of rented machine and, without a kind, on the farm.
#[derive(Clone, Debug, Default)]
pub(super) struct ByPlace {
    /// With the speed that the place is taken to have.
    pub tables: BTreeMap<Option<MachineKind>, (f64, LifeTable)>,
    /// The jobs whose rented machine has gone, and that may yet run again at home.
    pub lost: f32,
    /// The most of the ends at home that were of such jobs.
    reruns: f32,
    ended_at_home: Timestamp,
}

impl ByPlace {
    pub fn absorb(&mut self, news: ByPlace, speeds: &mut ByKind, now: Timestamp) {
        self.lost += news.lost;
        for (kind, (assumed, news)) in news.tables {
            let (table, ends) =
                (&mut self.tables.entry(kind.clone()).or_default().1, news.evidence());
            table.absorb(&news, ends as u32);
            let here = Median::of(table).filter(|_| ends > 0.0);
            match kind {
                Some(kind) => {
                    let Some((here, at_home)) = here.zip(self.median_at_home(now)) else {
                        continue;
                    };
                    let (speed, per) = ((at_home.time / here.time).clamp(0.01, 100.0), ends.into());
                    let chance = SURE_FROM * (here.error.powi(2) + at_home.error.powi(2)).sqrt();
                    if (speed / assumed).ln().abs() > chance + BIAS {
                        speeds.add(kind, Ratio { sum: speed * per, per }, &WEIGHTS);
                    }
                }
                None if ends > 0.0 => {
                    let reruns = self.lost.min(ends);
                    self.reruns = self.reruns * (-ends / MEMORY_IN_JOBS).exp() + reruns;
                    (self.lost, self.ended_at_home) = (self.lost - reruns, now);
                }
                None => {}
            }
        }
    }

    fn median_at_home(&self, now: Timestamp) -> Option<Median> {
        let (_, table) = self.tables.get(&None)?;
        let is_fair = self.lost + self.reruns <= MOST_RERUNS * table.evidence()
            && self.ended_at_home.is_within(HOME_COUNTS_FOR, now);
        Median::of(table).filter(|_| is_fair)
    }
}

struct Median {
    time: f64,
    /// The standard error of its logarithm.
    error: f64,
}

impl Median {
    fn of(table: &LifeTable) -> Option<Self> {
        let ends = Some(table.evidence()).filter(|ends| *ends >= FEWEST_ENDS)?;
        // At the greatest age that any have reached, the ends are seen before the jobs that go on.
        table.quantile(0.65)?;
        let (time, quartile) = (table.quantile(0.5)?.max(1.0), table.quantile(0.25)?.max(1.0));
        // As it would be for log-normal run times.
        let error = 1.86 * (time / quartile).ln().max(0.05) / ends.sqrt();
        Some(Self { time: time.into(), error: error.into() })
    }
}

impl ByKind {
    pub(crate) fn speed(&self, kind: &MachineKind, configured: f64) -> f64 {
        self.estimate(kind, configured, &WEIGHTS).clamp(0.01, 100.0)
    }
}
