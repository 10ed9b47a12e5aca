//! Where the loop gets the time.
//!
//! Holds lapse and jobs are dated by the batch system's clock, so polder goes by that, whatever its
//! own host says. In between it counts on with a clock that cannot be set.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use polder_model::{Seconds, Timestamp};

const ASK_EVERY_MS: i64 = 60_000;
/// An answer is in whole seconds and takes a moment, so a smaller difference is none.
const SAME_TIME_MS: i64 = 5_000;
/// A larger jump ahead would end rented machines early, with their jobs.
const LARGEST_STEP_MS: i64 = 60_000;
/// A jump is doubted for as long as it is large, and at most for this long.
const LONGEST_DOUBT_MS: i64 = 3_600_000;

pub trait Clock {
    fn now(&self) -> Timestamp;

    /// Sets the clock by the batch system's, if that is due.
    fn synchronize(&self, _ask: &mut dyn FnMut() -> Option<Timestamp>) -> ClockState {
        ClockState::default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClockState {
    /// How far polder's time is ahead of its host's.
    pub offset_s: i64,
    /// By how much the time has jumped ahead, while polder keeps its own in doubt of that.
    pub doubted_jump: Option<Seconds>,
}

/// A moment is a clock that stands still, as virtual time does during a cycle.
impl Clock for Timestamp {
    fn now(&self) -> Timestamp {
        *self
    }
}

/// The time for this whole process. Until it is synchronized, it is the host's.
#[derive(Clone, Copy, Debug)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        let reading = Reading::take();
        Timestamp(setting().map_or(reading.host_ms, |it| it.time_ms(reading)).div_euclid(1000))
    }

    fn synchronize(&self, ask: &mut dyn FnMut() -> Option<Timestamp>) -> ClockState {
        let is_due = setting().is_none_or(|it| it.is_due(Reading::take()));
        let answer = is_due.then(ask);
        let (reading, mut setting) = (Reading::take(), setting());
        if let Some(answer) = answer {
            *setting = Some(Setting::after(*setting, reading, answer));
        }
        setting.map(|it| it.state(reading)).unwrap_or_default()
    }
}

fn setting() -> MutexGuard<'static, Option<Setting>> {
    static SETTING: Mutex<Option<Setting>> = Mutex::new(None);
    SETTING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// This host's two clocks.
#[derive(Clone, Copy, Debug)]
struct Reading {
    host_ms: i64,
    monotonic_ms: i64,
}

impl Reading {
    fn take() -> Self {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        let host = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { host_ms: host.as_millis() as i64, monotonic_ms: ORIGIN.elapsed().as_millis() as i64 }
    }
}

#[derive(Clone, Copy, Debug)]
struct Setting {
    /// The time, less the monotonic clock.
    base_ms: i64,
    asked_at: Reading,
    follows_server: bool,
    /// The size of a jump, and when it was first seen by the monotonic clock.
    doubt_ms: Option<(i64, i64)>,
}

impl Setting {
    fn time_ms(self, reading: Reading) -> i64 {
        self.base_ms.saturating_add(reading.monotonic_ms)
    }

    fn is_due(self, reading: Reading) -> bool {
        let elapsed = reading.monotonic_ms - self.asked_at.monotonic_ms;
        let host_step = reading.host_ms - self.asked_at.host_ms - elapsed;
        elapsed >= ASK_EVERY_MS || host_step.abs() > SAME_TIME_MS || self.doubt_ms.is_some()
    }

    fn after(earlier: Option<Self>, reading: Reading, server: Option<Timestamp>) -> Self {
        let server_ms = server.map(|time| time.0.saturating_mul(1000));
        let claimed_ms = match (server_ms, earlier) {
            (Some(time), _) if time.abs_diff(reading.host_ms) > SAME_TIME_MS as u64 => time,
            (None, Some(earlier)) if earlier.follows_server => {
                return Self { asked_at: reading, ..earlier };
            }
            _ => reading.host_ms,
        };
        let followed = Self {
            base_ms: claimed_ms.saturating_sub(reading.monotonic_ms),
            asked_at: reading,
            follows_server: server.is_some(),
            doubt_ms: None,
        };
        // The first word from the server corrects the host's clock, and is no jump.
        let Some(earlier) = earlier.filter(|it| it.follows_server == followed.follows_server)
        else {
            return followed;
        };
        let jump = followed.base_ms.saturating_sub(earlier.base_ms);
        let since = earlier.doubt_ms.map_or(reading.monotonic_ms, |(_, since)| since);
        if jump > LARGEST_STEP_MS && reading.monotonic_ms - since < jump.min(LONGEST_DOUBT_MS) {
            return Self { base_ms: earlier.base_ms, doubt_ms: Some((jump, since)), ..followed };
        }
        followed
    }

    fn state(self, reading: Reading) -> ClockState {
        ClockState {
            offset_s: self.time_ms(reading).saturating_sub(reading.host_ms) / 1000,
            doubted_jump: self.doubt_ms.map(|(jump, _)| Seconds(jump / 1000)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: i64 = 1_800_000_000;
    const DAYS_400: i64 = 400 * 86_400;

    /// Each step is the seconds since the start, and the errors of the host's and the server's
    /// clock then. It gives polder's error after each, and whether it doubts a jump.
    fn errors(steps: &[(i64, i64, Option<i64>)]) -> Vec<(i64, bool)> {
        let mut setting: Option<Setting> = None;
        let step = |&(elapsed, host, server): &(i64, i64, Option<i64>)| {
            let truth = NOON + elapsed;
            let reading = Reading { host_ms: (truth + host) * 1000, monotonic_ms: elapsed * 1000 };
            let server = server.map(|error| Timestamp(truth + error));
            let kept = setting.filter(|it| !it.is_due(reading));
            let now = *setting.insert(kept.unwrap_or(Setting::after(setting, reading, server)));
            (now.time_ms(reading) / 1000 - truth, now.state(reading).doubted_jump.is_some())
        };
        steps.iter().map(step).collect()
    }

    #[test]
    fn the_hosts_clock_does_not_matter_once_the_server_has_answered() {
        let steps = [
            (0, -900, Some(0)),
            (30, 86_400, Some(0)),
            (60, DAYS_400, None),
            (200, -DAYS_400, None),
            (230, 0, Some(0)),
        ];
        assert_eq!(errors(&steps), [(0, false); 5]);
        assert_eq!(errors(&[(0, -900, None), (60, -900, Some(0))]), [(-900, false), (0, false)]);
    }

    #[test]
    fn a_jump_ahead_is_followed_only_once_it_has_lasted() {
        for server in [Some, |_| None] as [fn(i64) -> Option<i64>; 2] {
            let at = |elapsed, error| (elapsed, error, server(error));
            let mended = [at(0, 0), at(30, DAYS_400), at(3000, DAYS_400), at(3030, 0)];
            assert_eq!(errors(&mended), [(0, false), (0, true), (0, true), (0, false)]);
            let lasting = [at(0, 0), at(30, 120), at(160, 120), at(190, -600)];
            assert_eq!(errors(&lasting), [(0, false), (0, true), (120, false), (-600, false)]);
        }
    }
}
