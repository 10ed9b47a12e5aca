//! The simulated site with no clock or workload of its own, for tests that also run on real ones.

use std::cell::RefCell;
use std::rc::Rc;

use polder_control::Batch;
use polder_model::{Resources, Seconds, Timestamp};

use super::Site;
use crate::Setup;
use crate::view::View;
use crate::workload::{Job, Request};

pub struct ManualFarm<'a>(View<'a>);

impl<'a> ManualFarm<'a> {
    /// The setup gives the nodes and the faults. Its first class is that of every job.
    pub fn new(setup: &'a Setup) -> Self {
        Self(View::new(Rc::new(RefCell::new(Site::new(setup, 1))), &setup.levers))
    }

    pub fn now(&self) -> Timestamp {
        self.0.site.borrow().now
    }

    pub fn batch(&mut self) -> &mut (dyn Batch + 'a) {
        &mut self.0
    }

    pub fn submit(&mut self, total: Resources, run_time: Seconds) {
        let (request, submitted) = (Request { total, nodes: 1 }, self.now());
        self.0.site.borrow_mut().submit(Job {
            class: 0,
            request,
            submitted,
            run_time,
            time_limit: run_time,
            has_time_limit: false,
        });
    }

    /// Lets time pass, and then starts the jobs that can start.
    pub fn wait(&mut self, time: Seconds) {
        let until = self.now() + time;
        let mut site = self.0.site.borrow_mut();
        site.advance_to(until);
        site.schedule();
    }
}
