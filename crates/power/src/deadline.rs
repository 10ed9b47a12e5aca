//! The time that is left for an order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use polder_model::Seconds;

pub struct Deadline {
    pub from: Instant,
    pub timeout: Seconds,
    pub stop: Arc<AtomicBool>,
}

impl Deadline {
    /// An error if nothing more may be sent.
    pub fn left(&self) -> Result<Duration, String> {
        if self.stop.load(Ordering::Relaxed) {
            return Err("not sent, since polder is stopping".into());
        }
        self.timeout.to_std().checked_sub(self.from.elapsed()).ok_or_else(|| self.missed())
    }

    pub fn missed(&self) -> String {
        format!("not sent, since its {} had run out", self.timeout)
    }
}
