//! A thousand instances at once: the real loop, journal, scripts and GCE driver, against the fake
//! cloud with a rate limit.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use polder_batch::htcondor::Enroller;
use polder_cloud::Clouds;
use polder_control::{Batch, Controller, Mode, Settings};
use polder_journal::{Lock, SqliteJournal};
use polder_lab::{Dialect, FakeCloud};
use polder_model::{
    Action, CloudPolicy, Demand, FinishedJob, JobClass, Offer, Resources, Seconds, Snapshot,
    Timestamp,
};
use polder_process::{CallError, SystemClock};

const MACHINES: u64 = 1000;
const INTERVAL: Seconds = Seconds(2);
/// The fake allows 20 changes a second. The driver's default is half of that.
const RATE_LIMIT: (usize, Duration) = (200, Duration::from_secs(10));

/// A pool with no workers and a full queue.
struct Queue;

impl Batch for Queue {
    fn observe(&mut self, now: Timestamp) -> Result<Snapshot, CallError> {
        let request = Resources::new(1, 1024);
        let demand = Demand {
            count: MACHINES,
            request,
            fits: [0].into_iter().collect(),
            waiting_since: now,
            ..Demand::default()
        };
        let job_classes = vec![JobClass { cores: 1, ..JobClass::default() }];
        let mut snapshot =
            Snapshot { taken_at: now, demand: vec![demand], job_classes, ..Snapshot::default() };
        snapshot.cloud.offers = vec![vec![Offer { class: 0, total: request, fixed_slot: None }]];
        Ok(snapshot)
    }

    fn apply(&mut self, _: &str, actions: &[Action]) -> Vec<Result<(), CallError>> {
        vec![Ok(()); actions.len()]
    }

    fn finished_jobs(&mut self, _: Timestamp) -> Result<Vec<FinishedJob>, CallError> {
        Ok(Vec::new())
    }
}

pub fn run(root: &Path) -> Result<()> {
    burst(root, "at the default pace", "")?;
    burst(root, "with the pace set ten times too high", "max_calls_per_second = 200")
}

fn burst(root: &Path, label: &str, pace: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let fake = FakeCloud::start(Dialect::Gce, folder.path(), root);
    fake.set_faults(|faults| faults.rate_limit = Some(RATE_LIMIT));
    std::fs::write(folder.path().join("key"), [7; 64])?;
    let mut cloud: CloudPolicy = toml::from_str(&format!(
        "max_cores = {MACHINES}\njoin = {{ collector = 'cm', trust_domain = 'cm', signing_key_file = 'key' }}\n\
         templates = [{{ name = 'w', provider = 'p', image = 'w', shapes = [{{ cores = 1, memory = '1GiB' }}] }}]\n\
         [providers.p]\nzones = {:?}\n{}{pace}",
        Dialect::Gce.zones(),
        fake.provider_keys
    ))?;
    cloud.resolve_paths(folder.path());
    let enroller = Enroller { policy: cloud.clone(), interval: INTERVAL };
    let clouds = Clouds::new(&cloud, enroller, folder.path(), Default::default())
        .map_err(|cause| anyhow!(cause))?;
    let journal = SqliteJournal::open(Lock::acquire(&folder.path().join("state"))?, "polder")?;
    let settings = Settings {
        mode: Mode::Act,
        interval: INTERVAL,
        holds: Default::default(),
        power: Default::default(),
        cloud,
        drains: Default::default(),
    };
    let mut controller = Controller::start(Queue, journal, settings)?.with_cloud(clouds);

    let (began, mut cycles) = (Instant::now(), Vec::new());
    while fake.counts().0 < MACHINES {
        ensure!(began.elapsed() < Duration::from_secs(600), "only {} were made", fake.counts().0);
        let cycle_began = Instant::now();
        controller.cycle(&SystemClock)?;
        cycles.push(cycle_began.elapsed());
        std::thread::sleep(INTERVAL.to_std().saturating_sub(cycle_began.elapsed()));
    }
    cycles.sort();
    let (median, slowest) = (cycles[cycles.len() / 2], cycles[cycles.len() - 1]);
    println!(
        "{label}: {} instances in {:.0?}, with {} calls refused for their rate",
        fake.vms().len(),
        began.elapsed(),
        fake.counts().1
    );
    println!("  a cycle took {median:.0?}, and at most {slowest:.0?} (the interval is {INTERVAL})");
    Ok(())
}
