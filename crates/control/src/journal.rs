//! What the loop needs from durable storage.

use polder_model::{Action, Decision, Name, Timestamp};
use polder_plan::{Energy, Forecasts, Memory};
use polder_process::CallError;
use serde::{Deserialize, Serialize};

use crate::freshness::FarmSize;
use crate::{Remembered, Report};

/// The loop's durable record. Each call either happens whole or not at all.
pub trait Journal {
    /// Reads what an earlier run left, and closes the intents that it never finished.
    fn recover(&mut self) -> Result<Saved, JournalError>;

    /// Records what is about to be done, and the state that assumes it was. Nothing may be done
    /// until this has returned.
    fn intend(
        &mut self,
        now: Timestamp,
        decisions: &[Decision],
        state: &State,
    ) -> Result<Intent, JournalError>;

    /// Records how each action of an intent went, in order.
    fn settle(
        &mut self,
        intent: Intent,
        outcomes: &[Result<(), CallError>],
        state: &State,
    ) -> Result<(), JournalError>;

    /// Records what would have been done, had polder been told to act, and the true state.
    fn note_dry_run(
        &mut self,
        now: Timestamp,
        decisions: &[Decision],
        state: &State,
    ) -> Result<(), JournalError>;

    /// Records that the latest such order, which was begun, has failed since.
    fn note_failure(&mut self, order: &Action, error: &str) -> Result<(), JournalError>;

    fn save_inventory(&mut self, news: &[Remembered]) -> Result<(), JournalError>;

    fn save_report(&mut self, report: &Report) -> Result<(), JournalError>;

    fn save_forecasts(&mut self, forecasts: &Forecasts) -> Result<(), JournalError>;
}

/// Identifies the actions of one call to [`Journal::intend`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Intent(pub i64);

/// What must survive a restart for the promises to hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub memory: Memory,
    pub(crate) farm_size: Option<FarmSize>,
    pub energy: Energy,
}

/// What a journal holds for the start of a run.
#[derive(Clone, Debug)]
pub struct Saved {
    /// The name on this installation's holds, which stays the same for the journal's life.
    pub owner: Name,
    pub state: State,
    pub forecasts: Forecasts,
    /// Oldest first.
    pub inventory: Vec<Remembered>,
    /// Actions that were intended, but whose outcome was never recorded.
    pub unfinished: Vec<Action>,
}

impl Saved {
    /// A start with no past.
    pub fn new(owner: &str) -> Self {
        Self {
            owner: owner.into(),
            state: State::default(),
            forecasts: Forecasts::default(),
            inventory: Vec::new(),
            unfinished: Vec::new(),
        }
    }
}

/// The journal cannot be read or written. The message names the cause and the next step.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct JournalError(pub String);

/// A journal that lasts only as long as the process, for dry runs and simulations. It keeps what
/// a restart needs, and no history.
#[derive(Clone, Debug)]
pub struct MemoryJournal(pub Saved);

impl Journal for MemoryJournal {
    fn recover(&mut self) -> Result<Saved, JournalError> {
        let unfinished = std::mem::take(&mut self.0.unfinished);
        Ok(Saved { unfinished, ..self.0.clone() })
    }

    fn intend(
        &mut self,
        _: Timestamp,
        decisions: &[Decision],
        state: &State,
    ) -> Result<Intent, JournalError> {
        self.0.unfinished = decisions.iter().map(|decision| decision.action.clone()).collect();
        self.0.state.clone_from(state);
        Ok(Intent(0))
    }

    fn settle(
        &mut self,
        _: Intent,
        _: &[Result<(), CallError>],
        state: &State,
    ) -> Result<(), JournalError> {
        self.0.unfinished.clear();
        self.0.state.clone_from(state);
        Ok(())
    }

    fn note_dry_run(
        &mut self,
        _: Timestamp,
        _: &[Decision],
        state: &State,
    ) -> Result<(), JournalError> {
        self.0.state.clone_from(state);
        Ok(())
    }

    fn note_failure(&mut self, _: &Action, _: &str) -> Result<(), JournalError> {
        Ok(())
    }

    fn save_inventory(&mut self, news: &[Remembered]) -> Result<(), JournalError> {
        self.0.inventory.extend_from_slice(news);
        Ok(())
    }

    fn save_report(&mut self, _: &Report) -> Result<(), JournalError> {
        Ok(())
    }

    fn save_forecasts(&mut self, forecasts: &Forecasts) -> Result<(), JournalError> {
        self.0.forecasts.clone_from(forecasts);
        Ok(())
    }
}
