//! The simulated farm with no clock or workload of its own, for tests that also run on real ones.

use polder_control::Batch;
use polder_model::{Resources, Seconds, Timestamp};

use super::Farm;
use super::queue::Queued;
use crate::Setup;
use crate::workload::Job;

pub struct ManualFarm<'a>(Farm<'a>);

impl<'a> ManualFarm<'a> {
    /// The setup gives the nodes and the faults. Its first class is that of every job.
    pub fn new(setup: &'a Setup) -> Self {
        Self(Farm::new(setup, 1))
    }

    pub fn now(&self) -> Timestamp {
        self.0.now
    }

    pub fn batch(&mut self) -> &mut (dyn Batch + 'a) {
        &mut self.0
    }

    pub fn submit(&mut self, size: Resources, run_time: Seconds) {
        let farm = &mut self.0;
        farm.next_id += 1;
        let job = Job { class: 0, size, submitted: farm.now, run_time };
        farm.enqueue(Queued { id: farm.next_id, job, has_run: false, was_cut_off: false });
    }

    /// Lets time pass, and then starts the jobs that can start.
    pub fn wait(&mut self, time: Seconds) {
        self.0.advance_to(self.0.now + time);
        self.0.negotiate();
    }
}
