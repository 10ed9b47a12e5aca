//! One cycle of the real loop with its writes thrown away, for the commands that only explain.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use polder_batch::Adapter;
use polder_batch::htcondor::{SavedFile, SavedPower, snapshot_from_saved};
use polder_control::{
    Batch, Controller, Cycle, MemoryJournal, Mode, Remembered, Report, Saved, Settings,
};
use polder_journal::owner_in;
use polder_model::{Action, FinishedJob, Hold, Name, Snapshot, Timestamp};
use polder_plan::Memory;
use polder_process::{CallError, Clock, SystemClock, failed};

use crate::cli::SavedOutput;
use crate::config::{BatchSystem, Config};
use crate::files::{MAX_SAVED_OUTPUT_MIB, read_bytes};
use crate::output::Output;
use crate::socket;

pub struct Observation {
    pub controller: Controller<Pool, MemoryJournal>,
    pub cycle: Cycle,
    /// What the cycle began with.
    pub memory: Memory,
}

/// What a look is taken at.
pub enum Pool {
    Live(Box<dyn Adapter>),
    Saved(Box<Snapshot>),
}

impl Observation {
    pub fn take(config: &Config, saved: &SavedOutput, output: Output) -> Result<Self> {
        Self::take_with(config, saved, &|warning| output.warn(warning))
    }

    pub fn take_with(config: &Config, saved: &SavedOutput, warn: &dyn Fn(&str)) -> Result<Self> {
        let (past, last) = read_journal(config).unwrap_or_else(|error| {
            warn(&format!(
                "this leaves out what polder remembers, such as sleeping machines: {error}"
            ));
            (None, None)
        });
        let system = match (&saved.nodes, config.batch) {
            (None, _) => config.batch_system()?,
            (Some(_), None | Some(BatchSystem::Htcondor)) => BatchSystem::Htcondor,
            (Some(_), Some(other)) => bail!(
                "saved output is read only for HTCondor, not {other}; leave out --nodes and --queue"
            ),
        };
        let mut settings: Settings = config.loop_settings(system, Mode::Observe);
        if let Some(last) = last.filter(|_| socket::is_listening(&config.state_dir)) {
            settings.interval = last.interval_s;
            settings.mode = if last.acting { Mode::Preview } else { Mode::Observe };
        }
        let owner = || owner_in(&config.state_dir).unwrap_or("polder".into());
        let journal = MemoryJournal(past.unwrap_or_else(|| Saved::new(&owner())));
        let memory = journal.0.state.memory.clone();

        let pool = match saved.nodes.as_deref().zip(saved.queue.as_deref()) {
            Some((nodes, queue)) => {
                let listed = polder_power::read_inventory(&config.power.inventory_files)?;
                let power = SavedPower::new(&config.power, listed, journal.0.inventory.clone())?;
                Pool::Saved(read_saved(nodes, Some(queue), power)?.into())
            }
            None => Pool::Live(config.pool(Default::default())?),
        };
        let saved_at =
            if let Pool::Saved(snapshot) = &pool { Some(snapshot.taken_at) } else { None };
        if saved_at.is_some() && !std::mem::take(&mut settings.cloud).templates.is_empty() {
            warn("a plan from saved output leaves the cloud out, since it asks nothing live");
        }
        let mut controller = Controller::start(pool, journal, settings)?;
        controller.set_cap_table(config.cap_table());
        if saved_at.is_none() {
            controller =
                controller.with_cloud(config.clouds(system, Default::default())?.patient());
        }
        let cycle = match saved_at {
            Some(moment) => controller.cycle(&moment),
            None => controller.cycle(&SystemClock),
        }?;
        Ok(Self { controller, cycle, memory })
    }
}

fn read_journal(config: &Config) -> Result<(Option<Saved>, Option<Report>)> {
    let Some(journal) = config.journal_if_any()? else { return Ok((None, None)) };
    // Actions that the running loop is in the middle of are not ours to doubt.
    let saved = Saved { unfinished: Vec::new(), ..journal.saved()? };
    Ok((Some(saved), journal.report()?))
}

/// Reads saved `condor_status` and `condor_q` output. Errors name the file at fault.
pub fn read_saved(nodes: &Path, queue: Option<&Path>, power: SavedPower) -> Result<Snapshot> {
    let status = read_bytes(nodes, MAX_SAVED_OUTPUT_MIB)?;
    let jobs = queue.map(|queue| read_bytes(queue, MAX_SAVED_OUTPUT_MIB)).transpose()?;
    let mut snapshot = snapshot_from_saved(&status, &jobs.unwrap_or_default(), None, power)
        .map_err(|error| {
            let file =
                if error.file() == SavedFile::Queue { queue.unwrap_or(nodes) } else { nodes };
            anyhow!("{}: {error}", file.display())
        })?;
    if snapshot.taken_at == Timestamp::default() {
        snapshot.taken_at = SystemClock.now();
    }
    Ok(snapshot)
}

impl Batch for Pool {
    fn observe(&mut self, now: Timestamp) -> Result<Snapshot, CallError> {
        match self {
            Pool::Live(pool) => pool.observe(now),
            Pool::Saved(snapshot) => Ok(Snapshot::clone(snapshot)),
        }
    }

    fn apply(&mut self, _: &str, actions: &[Action]) -> Vec<Result<(), CallError>> {
        vec![Err(failed("a look changes nothing")); actions.len()]
    }

    fn time(&mut self) -> Option<Timestamp> {
        if let Pool::Live(pool) = self { pool.time() } else { None }
    }

    fn holds_lapse(&self) -> bool {
        if let Pool::Live(pool) = self { pool.holds_lapse() } else { true }
    }

    fn restore_inventory(&mut self, records: Vec<Remembered>) {
        if let Pool::Live(pool) = self {
            pool.restore_inventory(records);
        }
    }

    fn adopt_holds(&mut self, owner: &str, holds: Vec<(Name, Hold)>) {
        if let Pool::Live(pool) = self {
            pool.adopt_holds(owner, holds);
        }
    }

    fn finished_jobs(&mut self, since: Timestamp) -> Result<Vec<FinishedJob>, CallError> {
        match self {
            Pool::Live(pool) => pool.finished_jobs(since),
            Pool::Saved(_) => Ok(Vec::new()),
        }
    }
}
