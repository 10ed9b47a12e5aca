//! Where the loop gets the time.

use std::time::{SystemTime, UNIX_EPOCH};

use polder_model::Timestamp;

pub trait Clock {
    fn now(&self) -> Timestamp;
}

/// This machine's clock.
#[derive(Clone, Copy, Debug)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        let seconds = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |it| it.as_secs());
        Timestamp(i64::try_from(seconds).unwrap_or(i64::MAX))
    }
}

/// A moment is a clock that stands still, as virtual time does during a cycle.
impl Clock for Timestamp {
    fn now(&self) -> Timestamp {
        *self
    }
}
