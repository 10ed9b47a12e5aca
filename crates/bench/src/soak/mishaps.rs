//! The kills, reloads and scrapes, each kind at random moments of its own.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::daemon::Polder;
use super::events::Kill;
use super::farm::{Farm, WORKERS};
use super::within;

#[derive(Clone, Copy)]
enum Kind {
    KillPolder,
    KillCollector,
    KillOwn,
    KillRented,
    Reload,
    Scrape,
}

/// With the most seconds between two of a kind.
const KINDS: [(Kind, &str, u64); 6] = [
    (Kind::KillPolder, "kills of polder", 90),
    (Kind::KillCollector, "kills of the collector", 240),
    (Kind::KillOwn, "kills of own workers", 180),
    (Kind::KillRented, "kills of rented workers", 150),
    (Kind::Reload, "SIGHUPs", 90),
    (Kind::Scrape, "fetches of /metrics", 20),
];

struct Series {
    kind: Kind,
    name: &'static str,
    longest_gap: u64,
    random: ChaCha8Rng,
    next: Instant,
    count: usize,
}

pub struct Mishaps {
    series: Vec<Series>,
    aftermath: Aftermath,
    log: File,
}

#[derive(Default)]
struct Aftermath {
    kills: Vec<Kill>,
    faults: Vec<String>,
    restart_at: Option<Instant>,
    reboots: Vec<(Instant, &'static str)>,
}

impl Mishaps {
    pub fn new(seed: u64, length: Duration, logs: &Path) -> Result<Self> {
        let series = KINDS.into_iter().zip(1..).map(|((kind, name, longest_gap), stream)| {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            random.set_stream(stream);
            // Even a short soak has one of each.
            let next = within(&mut random, 5, longest_gap.min(length.as_secs() / 2));
            Series { kind, name, longest_gap, random, next, count: 0 }
        });
        let log = File::create(logs.join("mishaps.log"))?;
        Ok(Self { series: series.collect(), aftermath: Aftermath::default(), log })
    }

    pub fn tick(&mut self, farm: &Farm, polder: &mut Polder) -> Result<()> {
        self.mend(farm, polder, false)?;
        for series in self.series.iter_mut().filter(|it| it.next <= Instant::now()) {
            let at = Timestamp::now();
            let victim = self.aftermath.cause(series.kind, &mut series.random, farm, polder)?;
            if let Some(victim) = &victim {
                series.count += 1;
                writeln!(self.log, "{at:.3} {} {}: {victim}", series.name, series.count)?;
            }
            let most = if victim.is_some() { series.longest_gap } else { 20 };
            series.next = within(&mut series.random, 1, most);
        }
        Ok(())
    }

    /// Starts again what has been down for long enough, or else all that is down.
    pub fn mend(&mut self, farm: &Farm, polder: &mut Polder, all: bool) -> Result<()> {
        let is_due = |at: Instant| all || at <= Instant::now();
        if self.aftermath.restart_at.take_if(|at| is_due(*at)).is_some() {
            polder.start()?;
        }
        let mut due = self.aftermath.reboots.extract_if(.., |(at, _)| is_due(*at));
        due.try_for_each(|(_, host)| farm.boot(host))
    }

    pub fn counts(&self) -> impl Iterator<Item = (&'static str, usize)> {
        self.series.iter().map(|series| (series.name, series.count))
    }

    pub fn faults(&self) -> &[String] {
        &self.aftermath.faults
    }

    pub fn worker_kills(&self) -> &[Kill] {
        &self.aftermath.kills
    }
}

impl Aftermath {
    /// Returns its victim, or `None` if there is none just now.
    fn cause(
        &mut self,
        kind: Kind,
        random: &mut ChaCha8Rng,
        farm: &Farm,
        polder: &mut Polder,
    ) -> Result<Option<String>> {
        let machine = match kind {
            Kind::KillPolder if polder.kill()? => {
                // Now and then for so long that holds lapse and rented workers end themselves.
                let (least, most) = if random.random_bool(0.1) { (40, 50) } else { (0, 6) };
                self.restart_at = Some(within(random, least, most));
                return Ok(Some("polder".into()));
            }
            Kind::KillCollector if farm.kill_collector()? => return Ok(Some("central".into())),
            Kind::Reload if polder.is_ready() => {
                return polder.signal("HUP").map(|()| Some("polder".into()));
            }
            Kind::Scrape if polder.has_metrics() => {
                self.faults.extend(polder.fetch_metrics().err().map(|it| format!("{it:#}")));
                return Ok(Some("polder".into()));
            }
            Kind::KillOwn => {
                let (host, ..) = WORKERS[random.random_range(0..WORKERS.len())];
                let from = Timestamp::now();
                farm.crash(host)?.then(|| {
                    self.reboots.push((within(random, 2, 15), host));
                    (format!("{host}.test"), from)
                })
            }
            Kind::KillRented => {
                let (mut vms, from) = (farm.cloud.vms(), Timestamp::now());
                vms.retain(|vm| !vm.is_stopped);
                let vm = vms.choose(random).filter(|vm| farm.cloud.preempt_if_there(&vm.name));
                vm.map(|vm| (vm.name.clone(), from))
            }
            _ => None,
        };
        Ok(machine.map(|(machine, from)| {
            self.kills.push(Kill { machine: machine.clone(), from, until: Timestamp::now() });
            machine
        }))
    }
}
