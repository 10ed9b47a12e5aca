//! What `polder advise` reads of a batch system.

use polder_model::{Name, Resources, SchedulerSettings, Seconds};

/// Reading a long history takes a daemon or its database minutes.
pub(crate) const HISTORY_TIMEOUT: Seconds = Seconds::minutes(15);

pub struct Survey {
    /// The farm's own machines, awake or not. A memory of 0 is not scheduled.
    pub nodes: Vec<(Name, Resources)>,
    /// `None` where the simulator has no model of this scheduler, or it did not tell.
    pub scheduler: Option<SchedulerSettings>,
    /// What the reader should know, as sentences.
    pub notes: Vec<String>,
}

/// Finished jobs in one of the formats of a trace.
pub struct History {
    pub source: String,
    pub text: Vec<u8>,
    /// Whether older jobs of the period are missing.
    pub is_cut: bool,
}
