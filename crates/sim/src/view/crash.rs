//! Kills the loop in the middle of a cycle. From the fatal step on, nothing that it does has effect.

use std::cell::Cell;
use std::rc::Rc;

use polder_control::{
    Intent, Journal, JournalError, MemoryJournal, Remembered, Report, Saved, State,
};
use polder_model::{Action, Decision, Timestamp};
use polder_plan::Forecasts;
use polder_process::CallError;

/// Counts down the steps that polder has left. A step is one write to the journal, or one call.
#[derive(Clone, Default)]
pub(crate) struct Fuse(Rc<Cell<Option<i64>>>);

impl Fuse {
    pub fn set(&self, steps: Option<i64>) {
        self.0.set(steps);
    }

    /// Returns whether polder lives to take this step.
    pub fn step(&self) -> bool {
        self.0.set(self.0.get().map(|steps| steps - 1));
        self.0.get().is_none_or(|steps| steps >= 0)
    }

    pub fn has_blown(&self) -> bool {
        self.0.get().is_some_and(|steps| steps < 0)
    }
}

pub(crate) struct MortalJournal {
    pub journal: MemoryJournal,
    /// Whether polder may be restarted in this run.
    pub will_be_read: bool,
    pub fuse: Fuse,
}

impl MortalJournal {
    /// A dead loop is told that all went well, so that it goes on as if alive and proves the most.
    fn write<T>(
        &mut self,
        dead: T,
        write: impl FnOnce(&mut MemoryJournal) -> Result<T, JournalError>,
    ) -> Result<T, JournalError> {
        if self.fuse.step() { write(&mut self.journal) } else { Ok(dead) }
    }
}

impl Journal for MortalJournal {
    fn recover(&mut self) -> Result<Saved, JournalError> {
        self.journal.recover()
    }

    fn intend(
        &mut self,
        now: Timestamp,
        decisions: &[Decision],
        state: &State,
    ) -> Result<Intent, JournalError> {
        self.write(Intent(0), |journal| journal.intend(now, decisions, state))
    }

    fn settle(
        &mut self,
        intent: Intent,
        outcomes: &[Result<(), CallError>],
        state: &State,
    ) -> Result<(), JournalError> {
        self.write((), |journal| journal.settle(intent, outcomes, state))
    }

    fn note_dry_run(
        &mut self,
        now: Timestamp,
        decisions: &[Decision],
        state: &State,
    ) -> Result<(), JournalError> {
        self.write((), |journal| journal.note_dry_run(now, decisions, state))
    }

    fn note_failure(&mut self, order: &Action, error: &str) -> Result<(), JournalError> {
        self.write((), |journal| journal.note_failure(order, error))
    }

    fn save_inventory(&mut self, news: &[Remembered]) -> Result<(), JournalError> {
        self.write((), |journal| journal.save_inventory(news))
    }

    fn save_report(&mut self, report: &Report) -> Result<(), JournalError> {
        self.write((), |journal| journal.save_report(report))
    }

    fn save_forecasts(&mut self, forecasts: &Forecasts) -> Result<(), JournalError> {
        // To copy them can take half of a run's time.
        let is_needed = self.will_be_read;
        self.write((), |journal| if is_needed { journal.save_forecasts(forecasts) } else { Ok(()) })
    }
}
