//! The controller's settings and its record of jobs, for `polder advise`.

use polder_formats::slurm::{SACCT_COLUMNS, time_limit};
use polder_model::{SchedulerSettings, Seconds, System, Timestamp, Weights};
use polder_process::{CallError, Clock, SystemClock, failed};
use polder_tools::Tools;
use polder_tools::slurm::{Config, date, in_utc};

use super::history::tail;
use crate::History;
use crate::survey::HISTORY_TIMEOUT;

/// Some million jobs.
const JOBCOMP_TAIL_BYTES: u64 = 480 << 20;
/// The default of `bf_window`.
const USUAL_WINDOW_MINUTES: u32 = 1440;

pub(super) fn scheduler(
    tools: &Tools,
) -> Result<(Option<SchedulerSettings>, Vec<String>), CallError> {
    let config = Config::read(tools)?;
    let partitions = tools.run("scontrol", &["-a", "-o", "show", "partitions"])?;
    let weight = |factor: &str| {
        config
            .number(&format!("PriorityWeight{factor}"))
            .unwrap_or(0)
            .try_into()
            .unwrap_or(u32::MAX)
    };
    let job_size = if config.get("PriorityFavorSmall").eq_ignore_ascii_case("yes") {
        0
    } else {
        weight("JobSize")
    };
    let weights = Weights {
        age: weight("Age"),
        fair_share: weight("FairShare").max(weight("Fairshare")),
        job_size,
    };
    let backfills = config.get("SchedulerType").ends_with("backfill");
    let settings = SchedulerSettings {
        system: Some(System::Slurm),
        spreads: config.selects("CR_LLN") || partitions.contains(" LLN=YES"),
        half_life: time_limit(config.get("PriorityDecayHalfLife"))
            .filter(|time| (Seconds(1)..=Seconds::days(3650)).contains(time)),
        weights: (weights != Weights::default()).then_some(weights),
        backfill_window: Some(Seconds::minutes(
            config.scheduler_parameter("bf_window").unwrap_or(USUAL_WINDOW_MINUTES).into(),
        )),
        backfill_jobs: if backfills {
            config.scheduler_parameter("bf_max_job_test").filter(|jobs| *jobs > 0)
        } else {
            Some(1)
        },
        ..SchedulerSettings::default()
    };
    let mut notes = Vec::new();
    if partitions.lines().filter(|line| line.starts_with("PartitionName=")).count() > 1 {
        notes.push(
            "Partitions are not modelled: any job may run on any node that is large enough."
                .to_owned(),
        );
    }
    if config.has_power_programs() {
        notes.push("Slurm already has programs to power nodes down. Sleep is measured against all nodes being on, so part of its saving may be yours already.".to_owned());
    }
    Ok((Some(settings), notes))
}

pub(super) fn history(tools: &Tools, since: Timestamp) -> Result<History, CallError> {
    let config = Config::read(tools)?;
    if config.has_database() {
        let (start, end) = (date(since), date(SystemClock.now()));
        let arguments =
            ["-a", "-X", "-P", "--noconvert", "-S", &start, "-E", &end, "-o", SACCT_COLUMNS];
        let text = in_utc(&tools.waiting(HISTORY_TIMEOUT), "sacct", &arguments)?;
        return Ok(History { source: "sacct".into(), text: text.into(), is_cut: false });
    }
    let file = config.jobcomp_file().ok_or_else(|| {
        failed(
            "this Slurm keeps no history: it has neither slurmdbd nor JobCompType=jobcomp/filetxt",
        )
    })?;
    let text = tail(file, JOBCOMP_TAIL_BYTES)
        .map_err(|error| failed(format!("cannot read {file}: {error}")))?;
    Ok(History { source: file.into(), text, is_cut: false })
}
