//! Reads recently finished jobs, from which run times are learned.

use polder_classad::Ad;
use polder_model::{FinishedJob, Seconds, Timestamp, printable};
use polder_process::{CallError, in_parallel};
use polder_tools::htcondor::{Daemon, Fields, Tools, clamped};

use super::{HtCondor, class, jobs, request, schedds};

/// For each schedd. A history file holds millions, and reading it takes the schedd's disk.
const MAX_JOBS: &str = "10000";
const MAX_SCANNED: &str = "30000";

const ATTRIBUTES: [&str; 11] = [
    "Owner",
    "AccountingGroup",
    "JobBatchName",
    "RequestCpus",
    "CpusProvisioned",
    "JobStatus",
    "JobUniverse",
    "JobCurrentStartDate",
    "CompletionDate",
    "EnteredCurrentStatus",
    "LastRemoteWallClockTime",
];

/// Fails only if no schedd answers, so that one that keeps no history does not stop all learning.
pub(super) fn finished_jobs(
    pool: &mut HtCondor,
    since: Timestamp,
) -> Result<Vec<FinishedJob>, CallError> {
    let mut schedds = schedds::list(&pool.tools)?;
    schedds.retain(|schedd| schedd.guests.is_none());
    let answers = in_parallel(&schedds, |schedd| {
        // A long history takes its time, so a schedd that hangs is found out by a quick question.
        pool.tools.queue(&schedd.daemon)?.args(["-limit", "1"]).only(["ClusterId"]).ads()?;
        left_since(&pool.tools.patient(), &schedd.daemon, since, "JobStatus == 4", &ATTRIBUTES)
    });
    if let Some(Err(error)) = answers.first().filter(|_| answers.iter().all(Result::is_err)) {
        return Err(error.clone());
    }
    let mut finished = Vec::new();
    for (schedd, answer) in schedds.iter().zip(answers) {
        match answer {
            Ok(answer) => finished.extend(answer.iter().filter_map(last_run)),
            Err(error) => pool.pending_notices.add(format!(
                "run times are not learned from the history of schedd {}: {error}",
                printable(&schedd.daemon.name)
            )),
        }
    }
    finished.retain(|job| job.ended > since);
    Ok(finished)
}

/// The jobs that meet the constraint, among those that have left a schedd's queue lately.
pub(super) fn left_since(
    tools: &Tools,
    schedd: &Daemon,
    since: Timestamp,
    constraint: &str,
    attributes: &[&str],
) -> Result<Vec<Ad>, CallError> {
    // The file is in the order in which jobs left the queue, which can be long after they ended.
    let is_older = format!("(JobFinishedHookDone ?: EnteredCurrentStatus) < {}", since.0);
    let bounds = ["-match", MAX_JOBS, "-scanlimit", MAX_SCANNED, "-since", &is_older];
    let call = tools.at(schedd, "condor_history")?.args(bounds).args(["-constraint", constraint]);
    Ok(call.only(attributes.iter().copied()).ads()?.ads)
}

pub(super) fn cores_of(job: &Ad, now: Timestamp) -> Option<u32> {
    let is_constant = job.get("RequestCpus").is_none_or(|cores| cores.as_literal().is_some());
    match job.int("CpusProvisioned") {
        Some(cores) if !is_constant => Some(clamped(cores)),
        _ => Some(request::of(job, None, now.0).ok()?.cores),
    }
}

/// The run that ended by itself, with whatever exit code. A removed job's says nothing of its kind.
fn last_run(job: &Ad) -> Option<FinishedJob> {
    if job.int("JobStatus") != Some(jobs::COMPLETED) || !jobs::runs_on_a_worker(job) {
        return None;
    }
    let time = |name| job.time(name).filter(|time| time.0 > 0);
    let started = time("JobCurrentStartDate")?;
    let ended = time("CompletionDate").or_else(|| time("EnteredCurrentStatus"))?;
    let run_time = job.int("LastRemoteWallClockTime").map_or(ended - started, Seconds);
    let cores = cores_of(job, ended)?;
    (run_time.0 >= 0).then(|| FinishedJob { class: class::of_job(job, cores), ended, run_time })
}
