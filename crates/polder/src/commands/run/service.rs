//! What a service manager sends the daemon, and expects of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::{Context, Result};
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::Event;

/// It is set when the process is told to stop.
pub fn stop_flag() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register(signal, stop.clone()).context("cannot handle signals")?;
    }
    Ok(stop)
}

pub(super) fn watch_signals(stop: Arc<AtomicBool>, events: Sender<Event>) -> Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP]).context("cannot handle signals")?;
    std::thread::spawn(move || {
        for signal in signals.forever() {
            // The flag also ends any tool that the loop is waiting for.
            stop.fetch_or(signal != SIGHUP, Ordering::Relaxed);
            let _ = events.send(if signal == SIGHUP { Event::Reload } else { Event::Stop });
        }
    });
    Ok(())
}

/// Outside systemd it does nothing.
pub fn tell(states: &[NotifyState]) {
    let _ = sd_notify::notify(states);
}

/// Tells the watchdog that the loop lives, and says how soon that must be done again.
pub(super) fn feed_watchdog() -> Duration {
    tell(&[NotifyState::Watchdog]);
    sd_notify::watchdog_enabled().map_or(Duration::MAX, |limit| limit / 4)
}
