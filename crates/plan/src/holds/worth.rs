//! Whether a block is worth the cores that it would leave idle.
//!
//! Behind a backlog of small jobs a wide job never starts, so its share decides alone. Elsewhere it
//! may well start unaided, and each idle core delays the whole queue. There a job earns idle time by
//! waiting, and the longer the queue, the more slowly.

use polder_model::{Demand, NodeClasses, PendingReason, Resources};

use crate::drain::Estimate;
use crate::input::PlanInput;

/// Small jobs that wait for this part of their nodes are more than holds alone would keep waiting.
const BACKLOG: f32 = 0.25;
/// In farms' worth of waiting cores. With no bound, a flood could put off another job for ever.
const LONGEST_QUEUE: f32 = 8.0;
/// To drop a block throws away the cores gathered so far, so it may cost this many times more.
const ONCE_BEGUN: f32 = 3.0;

pub(super) struct Worth {
    with_backlog: NodeClasses,
    /// What an idle core costs, where it would cost 1 with nothing waiting.
    idle_price: f32,
}

impl Worth {
    pub fn new(input: &PlanInput) -> Self {
        let groups = input.snapshot.demand.iter().zip(&input.is_starved);
        let small = groups.filter(|(_, is_starved)| !**is_starved).map(|(demand, _)| demand);
        let queue = input.waiting()[Resources::CORES] / input.snapshot.total_cores().max(1) as f32;
        Self {
            with_backlog: input.starvation.classes_wanted_by(small, BACKLOG),
            idle_price: 1.0 + queue.min(LONGEST_QUEUE),
        }
    }

    /// `wait_price` is that of one such block. Returns why it is not worth it, if so.
    pub fn refusal(
        &self,
        input: &PlanInput,
        demand: &Demand,
        (estimate, wait_price): (Estimate, f32),
        is_begun: bool,
    ) -> Option<PendingReason> {
        if demand.fits.intersects(&self.with_backlog) || !input.outlook.has_history() {
            return None;
        }
        // All of a job's nodes stand idle until the last is free.
        let idle_core_s = match demand.has_several_nodes() {
            true => estimate.wait_s * demand.request.cores as f32,
            false => estimate.idle_core_s,
        };
        let waited = (input.now - demand.waiting_since).0.max(0) as f32;
        let earned = wait_price * waited * if is_begun { ONCE_BEGUN } else { 1.0 };
        let idle_core_hours = (idle_core_s * demand.span.nodes as f32 / 3600.0).ceil() as u64;
        (idle_core_s * self.idle_price > earned)
            .then_some(PendingReason::TooCostly { idle_core_hours })
    }
}
