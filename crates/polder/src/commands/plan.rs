//! `polder plan`: of the live farm, or of a cycle's inputs that were saved elsewhere.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::Compression;
use flate2::bufread::GzEncoder;
use polder_control::{Cycle, Mode, Report};
use polder_model::{Name, Policy, Seconds, Snapshot, Timestamp};
use polder_plan::{Forecasts, Memory, Violation, keep_promises, plan, review_rentals};
use serde::{Deserialize, Serialize};

use crate::cli::SavedOutput;
use crate::config::{BatchSystem, Config, LOCAL_FILE};
use crate::files::{check_outputs, read_bytes, write_private};
use crate::look::Observation;
use crate::output::Output;
use crate::show;

const FORMAT: u32 = 1;
/// Some ten times what 10,000 nodes take, unpacked.
const MAX_EXPORT_MIB: u64 = 512;

/// All that the planner is a function of. It is stored as gzipped JSON.
#[derive(Serialize, Deserialize)]
struct Export {
    format: u32,
    now: Timestamp,
    batch: BatchSystem,
    config: String,
    owner: Name,
    interval_s: Seconds,
    snapshot: Snapshot,
    memory: Memory,
    forecasts: Forecasts,
}

pub fn run(
    saved: &SavedOutput,
    export: Option<&Path>,
    config: &Config,
    output: Output,
) -> Result<()> {
    let inputs = [("--nodes", saved.nodes.as_deref()), ("--queue", saved.queue.as_deref())];
    check_outputs(&[("--export", export)], &inputs, config)?;
    let Observation { controller, cycle, memory } = Observation::take(config, saved, output)?;
    if let Some(file) = export {
        let inputs = Export {
            format: FORMAT,
            now: cycle.now,
            batch: if saved.nodes.is_some() {
                BatchSystem::Htcondor
            } else {
                config.batch_system()?
            },
            config: config.text.clone(),
            owner: controller.policy().owner.clone(),
            interval_s: controller.policy().interval,
            snapshot: cycle.snapshot,
            memory,
            forecasts: controller.forecasts().clone(),
        };
        let mut packed = Vec::new();
        GzEncoder::new(&serde_json::to_vec(&inputs)?[..], Compression::fast())
            .read_to_end(&mut packed)?;
        write_private(file, &packed)?;
    }
    output.print(controller.report(), show::plan)
}

/// It contacts nothing, and runs nothing that the config names.
pub fn replay(file: &Path, other_config: Option<Config>, output: Output) -> Result<()> {
    let Export { now, batch, config, owner, interval_s, snapshot, mut memory, forecasts, .. } =
        read(file)?;
    let config = other_config.map_or_else(|| Config::parse(Path::new(LOCAL_FILE), config), Ok)?;
    let mut settings = config.loop_settings(batch, Mode::Observe);
    // A plan from saved output leaves the cloud out.
    if snapshot.cloud.offers.is_empty() {
        settings.cloud = Default::default();
    }
    let policy = Policy {
        owner,
        interval: interval_s,
        holds: settings.holds,
        power: settings.power,
        cloud: settings.cloud,
        drains: settings.drains,
    };
    snapshot
        .check_against(&policy)
        .map_err(|cause| anyhow!("{} cannot be replayed: {cause}", file.display()))?;

    let mut plan = plan(&snapshot, &memory, &forecasts, &policy, now);
    let broken = keep_promises(&snapshot, &memory, &mut plan, &policy, now);
    let faults = broken.iter().map(Violation::as_fault).collect();
    let mut report =
        Report { at: now, interval_s, paused: memory.paused, faults, ..Report::default() };
    report.cloud = review_rentals(&snapshot, &mut memory, &policy, now);
    let cycle = Cycle::new(snapshot, plan, false, &memory, &policy, now);
    report.describe(&cycle);
    report.add_forecasts(&cycle, &forecasts, &policy);
    output.print(&report, show::plan)
}

fn read(file: &Path) -> Result<Export> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let not_one = || format!("{} is not a whole file from `polder plan --export`", file.display());
    let bytes = read_bytes(file, MAX_EXPORT_MIB)?;
    if serde_json::from_slice::<Versioned>(&bytes).with_context(not_one)?.format > FORMAT {
        bail!("{} was written by a newer polder; upgrade this one", file.display());
    }
    let export: Export = serde_json::from_slice(&bytes).with_context(not_one)?;
    ensure!((Seconds(1)..=Seconds::hours(1)).contains(&export.interval_s), not_one());
    Ok(export)
}
