//! How many waiting jobs the machines that there are will start in time.

use std::collections::BTreeMap;

use polder_model::{Demand, Seconds};

use super::rentals::Rentals;
use crate::forecast::{value_at, work_done};

/// What running jobs are expected to free in time, by their node's class and their own cores.
pub(super) struct Turnover {
    freed: BTreeMap<(u32, u32), Freed>,
    within: Seconds,
}

/// Cores, memory and GPUs.
type Freed = [f64; 3];

impl Turnover {
    pub fn new(rentals: &Rentals, within: Seconds) -> Self {
        let input = rentals.input;
        let mut freed = BTreeMap::<_, Freed>::new();
        let nodes = input.snapshot.nodes.iter().zip(input.snapshot.speeds());
        for (node, speed) in nodes.filter(|(node, _)| node.is_open()) {
            // What is free beside the jobs can be used once they make room.
            let share = |amount: u32| f64::from(amount) / node.running.len() as f64;
            for job in &node.running {
                let age = work_done(input.now - job.started, speed);
                let ended_by = input.outlook.of_class(job.class).curve.ended_by(age);
                let chance = f64::from(value_at(ended_by, (within.0 as f64 * speed) as f32));
                let sum = freed.entry((node.class, job.size.cores)).or_default();
                sum[0] += chance * f64::from(job.size.cores);
                sum[1] += chance * (f64::from(job.size.memory_mib) + share(node.free.memory_mib));
                sum[2] += chance * (f64::from(job.size.gpus) + share(node.free.gpus));
            }
        }
        Self { freed, within }
    }

    /// Takes room for up to `wanted` of these jobs, and returns how many will start. `placed` more
    /// have room already, which they pass on when they end.
    pub fn take(&mut self, rentals: &Rentals, demand: &Demand, wanted: u64, placed: u64) -> u64 {
        let times = rentals.run_times(demand.class, 1.0);
        let mut starts = placed as f64 * times.turnover(self.within);
        // Room is freed halfway through, on average.
        let starts_in_a_slot = 1.0 + times.turnover(Seconds(self.within.0 / 2));
        let request = demand.request;
        let needs = [request.cores.max(1), request.memory_mib, request.gpus].map(f64::from);
        self.freed.retain(|(class, cores), freed| {
            if *cores >= request.cores && demand.fits.contains(*class) && starts < wanted as f64 {
                let room = freed.iter().zip(needs).filter(|it| it.1 > 0.0).map(|it| it.0 / it.1);
                let slots = room.fold((wanted as f64 - starts) / starts_in_a_slot, f64::min);
                freed.iter_mut().zip(needs).for_each(|(freed, need)| *freed -= slots * need);
                starts += slots * starts_in_a_slot;
            }
            freed[0] > 1e-3
        });
        // A job that is nearly sure to start counts as started.
        ((starts + 0.25) as u64).min(wanted)
    }
}
