//! Counts the steps that the expressions of one side take, and ends them when they have no more.

use super::{Evaluator, MAX_STEPS};

#[derive(Clone, Copy)]
pub(crate) struct Meter {
    pub side: usize,
    pub used: usize,
    /// The evaluation gave up, though it might not have with more steps.
    pub has_run_out: bool,
    left: usize,
    /// Steps that count against an evaluation's own limit, but took no time.
    waived: usize,
    is_running: bool,
}

impl Meter {
    pub fn new(side: usize, left: usize) -> Self {
        Self { side, used: 0, has_run_out: false, left, waived: 0, is_running: false }
    }
}

impl Evaluator<'_> {
    pub fn metered<T>(&mut self, part: impl FnOnce(&mut Self) -> T) -> T {
        let (began, has_given_up) = (self.steps, self.gave_up());
        match &mut self.meter {
            Some(meter) if !meter.is_running && !has_given_up => {
                (meter.is_running, meter.waived) = (true, 0);
                let left = meter.left.saturating_sub(meter.used);
                self.max_steps = began.saturating_add(left).min(MAX_STEPS);
            }
            _ => return part(self),
        }
        let result = part(self);
        let has_run_out = self.gave_up() && self.max_steps < MAX_STEPS;
        if let Some(meter) = &mut self.meter {
            meter.used += (self.steps - began).saturating_sub(meter.waived).max(1);
            (meter.has_run_out, meter.is_running) = (meter.has_run_out || has_run_out, false);
        }
        self.max_steps = MAX_STEPS;
        if has_run_out {
            self.give_up();
        }
        result
    }

    pub fn waive(&mut self, steps: usize) {
        self.meter.iter_mut().for_each(|meter| meter.waived += steps);
    }

    /// Counts work that the steps understate, and says whether it may go ahead.
    pub fn surcharge(&mut self, steps: usize) -> bool {
        if let Some(meter) = self.meter.as_mut().filter(|meter| meter.is_running) {
            meter.used += steps;
            if meter.used > meter.left {
                meter.has_run_out = true;
                self.give_up();
            }
        }
        !self.gave_up()
    }
}
