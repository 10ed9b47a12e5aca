//! The farm changes between two calls of one observation, at each such point in turn. The real
//! loop must still see one moment of it, and keep its hold.

use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use polder_control::{Batch, Controller, Cycle, MemoryJournal, Mode, Saved, Settings};
use polder_lab::{output_of, wait_for};
use polder_model::{Action, HoldPolicy, Resources, Seconds};
use polder_process::SystemClock;

use crate::OWNER;

/// More than any observation makes calls, so that the block is never complete.
pub const CORES: u32 = 24;

/// A farm of one node with [`CORES`] cores. Each change returns once the server shows it.
pub trait Site: Sync {
    /// Starts so many jobs of one core.
    fn start(&self, count: u32);
    fn end_one(&self);
    /// Queues a job for the whole node.
    fn queue_wide(&self);
}

/// Stands before the real tools, and makes each call wait for leave to go on.
pub struct Turnstile {
    listener: TcpListener,
    folder: tempfile::TempDir,
}

impl Turnstile {
    pub fn new(real: &Path, tools: &[&str]) -> Self {
        let (listener, folder) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        listener.set_nonblocking(true).unwrap();
        let (port, real) = (listener.local_addr().unwrap().port(), real.display());
        let script = format!(
            "#!/bin/bash\nread -r </dev/tcp/127.0.0.1/{port}\nexec '{real}'/\"${{0##*/}}\" \"$@\"\n"
        );
        // A child writes them, as a file that this process held open could not be run.
        let write = r#"for it; do printf %s "$0" >"$it"; chmod +x "$it"; done"#;
        output_of(
            Command::new("sh").args(["-ec", write, &script]).args(tools).current_dir(&folder),
        );
        Self { listener, folder }
    }

    pub fn folder(&self) -> PathBuf {
        self.folder.path().into()
    }

    /// Does `work`, and gives `before` the number of each call that it makes.
    fn during<T>(&self, before: impl Fn(usize) + Sync, work: impl FnOnce() -> T) -> (T, usize) {
        let is_done = AtomicBool::new(false);
        scope(|scope| {
            let keeper = scope.spawn(|| {
                let mut calls = 0;
                while !is_done.load(Ordering::Relaxed) {
                    let Ok((mut call, _)) = self.listener.accept() else {
                        sleep(Duration::from_millis(2));
                        continue;
                    };
                    before(calls);
                    call.write_all(b"\n").unwrap();
                    calls += 1;
                }
                calls
            });
            let done = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            is_done.store(true, Ordering::Relaxed);
            (done.unwrap(), keeper.join().unwrap())
        })
    }
}

/// The free cores, if the cycle's node and jobs agree with each other.
#[track_caller]
fn free_cores(cycle: &Cycle, what: &str) -> u32 {
    assert_eq!(cycle.snapshot.gaps, [], "{what}");
    let node = &cycle.snapshot.nodes[0];
    let used: Resources = node.running.iter().map(|job| job.size).sum();
    let all = node.free + used;
    assert_eq!((all.cores, all.memory_mib), (CORES, node.total.memory_mib), "{what}: {node:?}");
    assert!(node.running.iter().all(|job| job.size.cores == 1), "{what}: {node:?}");
    node.free.cores
}

pub fn sees_one_moment(mut batch: impl Batch, site: &dyn Site, turnstile: &Turnstile) {
    // The first observations also learn which tools these are, and what to ask them.
    let mut observe = || drop(batch.observe(polder_process::Clock::now(&SystemClock)).unwrap());
    turnstile.during(drop, &mut observe);
    let calls = turnstile.during(drop, &mut observe).1;

    let holds = HoldPolicy { enabled: Some(true), ..HoldPolicy::default() };
    let (mode, interval) = (Mode::Act, Seconds(30));
    let settings = Settings {
        mode,
        interval,
        holds,
        power: Default::default(),
        cloud: Default::default(),
        drains: Default::default(),
    };
    let journal = MemoryJournal(Saved::new(OWNER));
    let mut controller =
        turnstile.during(drop, || Controller::start(batch, journal, settings).unwrap()).0;
    let mut cycle = |change: &(dyn Fn(usize) + Sync)| {
        turnstile.during(change, || controller.cycle(&SystemClock).unwrap())
    };
    cycle(&drop);

    // A job ends on an otherwise empty node; and after that the next starts.
    for gap in 1..calls {
        site.start(1);
        let change = |call| match call {
            _ if call == gap => site.end_one(),
            _ if call == gap + 1 => site.start(1),
            _ => {}
        };
        let (seen, made) = cycle(&change);
        assert_eq!(seen.snapshot.gaps, [], "a change before call {gap}");
        if made <= gap || made > gap + 1 {
            site.end_one();
        }
    }

    let mut running = CORES - 1 - calls as u32;
    site.start(running);
    for gap in 1..calls {
        let what = format!("a start before call {gap}");
        let (seen, made) =
            cycle(&|call| if call == gap { site.start(1) } else { Default::default() });
        assert!((running..=running + 1).contains(&(CORES - free_cores(&seen, &what))), "{what}");
        running += u32::from(made > gap);
    }

    site.queue_wide();
    wait_for("the hold", 60, || cycle(&drop).0.snapshot.nodes[0].hold.is_some());
    for gap in 1..calls {
        let what = format!("an end before call {gap}");
        let (seen, made) =
            cycle(&|call| if call == gap { site.end_one() } else { Default::default() });
        assert!((running - 1..=running).contains(&(CORES - free_cores(&seen, &what))), "{what}");
        let releases = seen
            .plan
            .decisions
            .iter()
            .any(|decision| matches!(decision.action, Action::Release { .. }));
        assert!(!releases && seen.plan.holds.len() == 1, "{what}: {:?}", seen.plan);
        running -= u32::from(made > gap);
    }
}
