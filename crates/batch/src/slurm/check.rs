//! The tests of `polder check` that are Slurm's own.

use std::collections::BTreeSet;
use std::path::Path;

use polder_model::{PowerPolicy, Seconds, SleepDriver, short};
use polder_process::why_not_runnable;
use polder_tools::Finding;

use super::holds::everyone;
use super::rented::{self, RENTED};
use super::setup::TREE_WIDTH;
use super::{Slurm, update_node};
use crate::cluster::Listing;

const TOOLS: [&str; 3] = ["sinfo", "squeue", "scontrol"];
const SET_UP: &str = "install what `polder setup slurm` prints";
/// sinfo's `StateComplete` and `slurmd -Z` came in these.
const OLDEST: (u32, u32) = (21, 8);
const OLDEST_TO_RENT: (u32, u32) = (22, 5);
/// Before this, messages reach a dynamic node only if the controller sends each one itself.
const FORWARDS_TO_DYNAMIC_NODES: (u32, u32) = (23, 11);

pub(super) fn check(slurm: &Slurm, listing: &Listing, power: &PowerPolicy) -> Vec<Finding> {
    let has_cloud = !slurm.cloud.templates.is_empty();
    let mut findings = vec![tools(slurm, has_cloud), history(slurm)];
    findings.push(rights(slurm, slurm.holds || has_cloud || !power.machines.is_empty()));
    findings.push(holds(slurm, listing));
    findings.extend((!power.machines.is_empty()).then(|| power_saving(slurm, power)));
    findings.extend(has_cloud.then(|| renting(slurm, listing)));
    findings
}

fn tools(slurm: &Slurm, has_cloud: bool) -> Finding {
    let version = format!("Slurm {}", short(slurm.config.get("SLURM_VERSION")));
    let (year, month) = if has_cloud { OLDEST_TO_RENT } else { OLDEST };
    match TOOLS.into_iter().find(|tool| !slurm.tools.is_installed(tool)) {
        Some(tool) => Finding::fault(
            "tools",
            format!("{tool} was not found"),
            "name its folder as slurm.tools_dir",
        ),
        None if slurm.config.version() < (year, month) => Finding::fault(
            "tools",
            format!("{version} is too old"),
            &format!("upgrade to {year}.{month:02} or later"),
        ),
        None => Finding::fine("tools", version),
    }
}

/// slurmctld tests the caller before it looks for the node, and no node has this name.
fn rights(slurm: &Slurm, are_needed: bool) -> Finding {
    let mend = "run polder as SlurmUser or root, or give its user AdminLevel=Admin";
    match update_node(&slurm.tools, "polder-check.invalid", &["weight=1"]) {
        Err(error) if !error.message.contains("Invalid node name") => {
            match slurm.config.hides("jobs") {
                true => Finding::fault(
                    "rights",
                    "PrivateData may hide other users' jobs from this one",
                    mend,
                ),
                false if are_needed => {
                    Finding::fault("rights", format!("nodes cannot be changed: {error}"), mend)
                }
                false => Finding::fine("rights", "this user may only look, and no lever is on"),
            }
        }
        _ => Finding::fine("rights", "this user may change nodes and reservations"),
    }
}

fn history(slurm: &Slurm) -> Finding {
    let mend = "run polder on the controller, with JobCompType=jobcomp/filetxt; or use slurmdbd";
    match slurm.config.jobcomp_file() {
        _ if slurm.config.has_database() => {
            Finding::fine("history", "run times are learned from sacct")
        }
        Some(file) if std::fs::File::open(file).is_ok() => {
            Finding::fine("history", format!("run times are learned from {}", short(file)))
        }
        _ => Finding::warning(
            "history",
            "run times are learned only from the jobs that polder sees",
            mend,
        ),
    }
}

fn holds(slurm: &Slurm, listing: &Listing) -> Finding {
    if !slurm.holds {
        return Finding::fine(
            "holds",
            "they are off, as Slurm's backfill is usually enough; see holds.enabled",
        );
    }
    // slurmctld tests who may use a reservation before it looks for the node, and no node has this name.
    let trial = [
        "create",
        "reservation",
        "nodes=polder-check.invalid",
        "starttime=now",
        "duration=1",
        everyone(slurm),
    ];
    if let Err(error) = slurm.tools.run("scontrol", &trial)
        && !error.message.contains("Invalid node name")
    {
        let mend = "run polder as SlurmUser or root, and see that slurmdbd has the account root";
        return Finding::fault("holds", format!("no reservation can be made: {error}"), mend);
    }
    let kinds =
        BTreeSet::from_iter(listing.hosts.iter().map(|host| host.kind.cores_at_a_time.max(1)));
    match kinds.last().filter(|_| kinds.len() > 1) {
        Some(threads) => Finding::warning(
            "holds",
            format!(
                "a job of one core gets {threads} CPUs on some nodes only, and may then count as wide"
            ),
            &format!("see that holds.min_cores is over {threads}"),
        ),
        _ => Finding::fine("holds", "they are reservations, which end by themselves"),
    }
}

fn power_saving(slurm: &Slurm, power: &PowerPolicy) -> Finding {
    let of_partitions = slurm.partitions.iter().filter_map(|partition| partition.suspend_time);
    let soonest = of_partitions.chain(slurm.config.number("SuspendTime")).min();
    let is_polders_choice = power.machines.iter().any(|group| group.sleep != SleepDriver::Site);
    let programs = ["SuspendProgram", "ResumeProgram"].map(|key| slurm.config.get(key));
    let missing =
        programs.into_iter().find(|program| why_not_runnable(Path::new(program)).is_some());
    match soonest.map(|seconds| Seconds(seconds.try_into().unwrap_or(i64::MAX))) {
        _ if !slurm.config.has_power_programs() => {
            Finding::fault("power", "Slurm has no SuspendProgram or ResumeProgram", SET_UP)
        }
        None => Finding::fault(
            "power",
            "Slurm's power saving is off, since SuspendTime is INFINITE",
            SET_UP,
        ),
        Some(time) if is_polders_choice && time < Seconds::days(365) => Finding::fault(
            "power",
            format!(
                "Slurm itself powers nodes down after {time}, even those that polder keeps awake"
            ),
            "set SuspendTime as `polder setup slurm` prints it, and in no partition",
        ),
        Some(_) if missing.is_some() => Finding::warning(
            "power",
            format!(
                "{} cannot be run on this host, and without it Slurm saves no power",
                short(missing.unwrap_or_default())
            ),
            "make it on the controller's host, as `polder setup slurm` says",
        ),
        Some(_) => Finding::fine(
            "power",
            format!("Slurm runs {}", short(slurm.config.get("ResumeProgram"))),
        ),
    }
}

fn renting(slurm: &Slurm, listing: &Listing) -> Finding {
    let own = listing.hosts.iter().filter(|host| host.rented_speed.is_none()).count();
    let partitions = rented::partitions(slurm);
    if partitions.is_empty() {
        Finding::fault("cloud", format!("no partition has the node set {RENTED}"), SET_UP)
    } else if slurm.config.number("MaxNodeCount").is_none_or(|most| most <= own as u64) {
        Finding::fault("cloud", "MaxNodeCount leaves no room for a rented node", SET_UP)
    } else if slurm.config.version() < FORWARDS_TO_DYNAMIC_NODES
        && slurm.config.number("TreeWidth") < Some(TREE_WIDTH)
    {
        Finding::fault(
            "cloud",
            format!("before 23.11, dynamic nodes need TreeWidth={TREE_WIDTH}"),
            SET_UP,
        )
    } else if !slurm.config.get("SelectType").ends_with("cons_tres") {
        Finding::fault(
            "cloud",
            "dynamic nodes need SelectType=select/cons_tres",
            "set it in slurm.conf",
        )
    } else {
        Finding::fine("cloud", format!("rented nodes join {}", short(&partitions.join(", "))))
    }
}
