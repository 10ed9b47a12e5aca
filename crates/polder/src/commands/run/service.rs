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

/// What ends the work under way.
#[derive(Clone, Default)]
pub struct Flags {
    /// For the drivers and the clouds, and for good.
    pub stop: Arc<AtomicBool>,
    /// For the batch system's tools, which the loop waits for. A pause or a release sets it too.
    pub interrupt: Arc<AtomicBool>,
}

impl Flags {
    /// Lets tools run again, unless polder is stopping.
    pub(super) fn end_interruption(&self) {
        self.interrupt.store(false, Ordering::SeqCst);
        self.interrupt.fetch_or(self.stop.load(Ordering::SeqCst), Ordering::SeqCst);
    }
}

/// It is set when the process is told to stop.
pub fn stop_flag() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register(signal, stop.clone()).context("cannot handle signals")?;
    }
    Ok(stop)
}

pub(super) fn watch_signals(flags: Flags, events: Sender<Event>) -> Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP]).context("cannot handle signals")?;
    std::thread::spawn(move || {
        for signal in signals.forever() {
            for flag in [&flags.stop, &flags.interrupt] {
                flag.fetch_or(signal != SIGHUP, Ordering::SeqCst);
            }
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
