//! Keeps calls to a cloud within its rate limits.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use polder_model::{CloudError, CloudErrorKind};

const FIRST_HOLD: Duration = Duration::from_secs(1);
/// Google counts by the minute, so this outlasts one of its windows in two tries.
const LONGEST_HOLD: Duration = Duration::from_secs(32);
const STOP_POLL: Duration = Duration::from_millis(100);

pub struct RateLimiter {
    gap: Duration,
    state: Mutex<State>,
    stop: Arc<AtomicBool>,
    withdrawals: Withdrawals,
}

/// Counts the times that waiting orders were withdrawn. An order that sees it change gives up.
#[derive(Clone, Default)]
pub struct Withdrawals(Arc<AtomicU64>);

impl Withdrawals {
    pub fn count(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn add(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    pub fn error() -> CloudError {
        CloudError::new(CloudErrorKind::Throttled, "polder was paused or reloaded before its turn")
    }
}

struct State {
    next_turn: Instant,
    held_until: Instant,
    next_hold: Duration,
}

impl RateLimiter {
    fn new(calls_per_second: f64, stop: Arc<AtomicBool>, withdrawals: Withdrawals) -> Self {
        let now = Instant::now();
        let state = Mutex::new(State { next_turn: now, held_until: now, next_hold: FIRST_HOLD });
        Self {
            gap: Duration::from_secs_f64(1.0 / calls_per_second.clamp(0.01, 1e4)),
            state,
            stop,
            withdrawals,
        }
    }

    /// Makes a call when its turn comes. If the cloud asks for fewer, every caller is held back.
    pub fn call<T>(&self, call: impl FnOnce() -> Result<T, CloudError>) -> Result<T, CloudError> {
        let lock = || self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let withdrawals = self.withdrawals.count();
        loop {
            if self.withdrawals.count() != withdrawals {
                return Err(Withdrawals::error());
            }
            if self.stop.load(Ordering::Relaxed) {
                return Err(CloudError::new(CloudErrorKind::Throttled, "polder is stopping"));
            }
            let (mut state, now) = (lock(), Instant::now());
            let wait = state.next_turn.max(state.held_until).saturating_duration_since(now);
            if wait.is_zero() {
                state.next_turn = now + self.gap;
                break;
            }
            drop(state);
            thread::sleep(wait.min(STOP_POLL));
        }
        let outcome = call();
        let (mut state, now) = (lock(), Instant::now());
        // Calls that were under way together are refused together, and count as one.
        if now >= state.held_until {
            if outcome.as_ref().is_err_and(|error| error.kind == CloudErrorKind::Throttled) {
                state.held_until = now + state.next_hold;
                state.next_hold = (state.next_hold * 2).min(LONGEST_HOLD);
            } else {
                state.next_hold = FIRST_HOLD;
            }
        }
        outcome
    }
}

/// Clouds count reads apart from writes, and a listing must not wait behind a burst of orders.
pub struct Paces {
    pub reads: RateLimiter,
    pub writes: RateLimiter,
}

impl Paces {
    pub fn new(calls_per_second: f64, stop: &Arc<AtomicBool>, withdrawals: Withdrawals) -> Self {
        let [reads, writes] = [Withdrawals::default(), withdrawals]
            .map(|withdrawals| RateLimiter::new(calls_per_second, stop.clone(), withdrawals));
        Self { reads, writes }
    }
}
