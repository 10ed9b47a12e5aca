//! What Slurm itself says of a waiting job: its reason, its expected start, and the limit that binds.

use polder_formats::slurm::moment;
use polder_model::{NotDemandCause, short};
use polder_process::{CallError, failed};
use polder_tools::slurm::{Verdict, judge, pair};

use super::{Slurm, partitions};
use crate::SchedulerView;
use crate::cluster::Job;

const COLUMNS: [&str; 10] = [
    "JobID",
    "ArrayTaskID",
    "StartTime",
    "SchedNodes",
    "Partition",
    "UserName",
    "UserID",
    "QOS",
    "Account",
    "Reason",
];
/// No site's tree of accounts is deeper.
const MAX_DEPTH: usize = 32;

pub(super) fn view_of(slurm: &Slurm, job: &Job) -> Result<SchedulerView, CallError> {
    let rows = slurm.table.squeue(&slurm.tools, &["-t", "PENDING", "-j", &job.id], &COLUMNS)?;
    let is_it = |[id, tasks, ..]: &[&str; 10]| match &*job.tasks {
        "" => **id == *job.id,
        ours => tasks.split('%').next() == Some(ours),
    };
    let row = rows.each().flatten().find(is_it).ok_or_else(|| failed("it no longer waits"))?;
    let [_, _, start, nodes, partition, user, uid, qos, account, reason] = row;
    let partition =
        partition.split(',').next().and_then(|name| partitions::find(&slurm.partitions, name));
    let limit = match (reason, partition) {
        ("PartitionTimeLimit", Some(partition)) => partition
            .max_time
            .map(|most| format!("MaxTime of the partition {} is {most}", partition.name)),
        ("PartitionNodeLimit", Some(partitions::Partition { name, nodes: (fewest, most), .. })) => {
            Some(match *most {
                u32::MAX => format!("MinNodes of the partition {name} is {fewest}"),
                most => {
                    format!("the partition {name} gives a job {} to {most} nodes", fewest.max(&1))
                }
            })
        }
        _ if judge(reason) != Verdict::Not(NotDemandCause::Limit) => None,
        _ => key_of(reason).and_then(|key| {
            let flags = if reason.starts_with("Assoc") { "flags=assoc" } else { "flags=qos" };
            let text = slurm.tools.run("scontrol", &["-o", "show", "assoc_mgr", flags]).ok()?;
            let of_partition = partition.map_or("", |partition| &partition.qos);
            match reason.starts_with("Assoc") {
                true => of_association(&text, &key, user, account),
                false => of_qos(&text, &key, [of_partition, qos], uid, account),
            }
        }),
    };
    Ok(SchedulerView {
        system: "Slurm",
        reason: Some(short(reason)).filter(|reason| !["", "None"].contains(&&**reason)),
        limit,
        expected_start: moment(start),
        expected_nodes: Some(short(nodes)).filter(|nodes| !nodes.is_empty()),
        ..SchedulerView::default()
    })
}

/// The name that scontrol gives the limit, as `MaxTRESPU` for `QOSMaxCpuPerUserLimit`.
fn key_of(reason: &str) -> Option<String> {
    let first = |words: &[(&str, &'static str)]| {
        words.iter().find(|it| reason.contains(it.0)).map(|it| it.1)
    };
    let bound = first(&[("Grp", "Grp"), ("Max", "Max"), ("QOSMin", "Min")])?;
    let what = [
        ("Submit", "SubmitJobs"),
        ("Jobs", "Jobs"),
        ("Wall", "Wall"),
        ("RunMin", "TRESRunMins"),
        ("Minutes", "TRESMins"),
    ];
    let scope = [
        ("PerUser", "PU"),
        ("PerAccount", "PA"),
        ("PerJob", "PJ"),
        ("PerNode", "PN"),
        ("QOSMin", "PJ"),
    ];
    Some(format!("{bound}{}{}", first(&what).unwrap_or("TRES"), first(&scope).unwrap_or_default()))
}

/// From `cpu=8(6),mem=N(100)` or `2(1)`, where `N` is no limit and the use is in brackets.
fn in_words(value: &str) -> Option<String> {
    let entries = value.trim_end_matches('}').split(',').filter_map(|entry| {
        let (most, used) = entry.trim_end_matches(')').split_once('(').unwrap_or((entry, ""));
        let is_set = most.rsplit('=').next()?.starts_with(|first: char| first.is_ascii_digit());
        is_set.then(|| {
            if used.is_empty() { most.to_owned() } else { format!("{most} ({used} in use)") }
        })
    });
    Some(Vec::from_iter(entries).join(", ")).filter(|words| !words.is_empty())
}

/// A partition's QOS overrides the job's.
fn of_qos(text: &str, key: &str, names: [&str; 2], uid: &str, account: &str) -> Option<String> {
    names.into_iter().find_map(|name| {
        let line = text.lines().find(|line| line.starts_with(&format!("QOS={name}(")))?;
        let (line, users) = line.split_once("User Limits")?;
        let (own, accounts) = line.split_once("Account Limits")?;
        let within = |list: &'_ str, name: &str| {
            let entries = list.split('}').filter_map(|entry| entry.split_once("={"));
            // A user is `ann(1001)`, or in 22.05 only `1001`.
            let is_it =
                |label: &str| label.trim_end_matches(')').rsplit([' ', '(']).next() == Some(name);
            entries
                .filter(|(label, _)| is_it(label))
                .find_map(|(_, pairs)| in_words(pair(pairs, key)))
        };
        let value = match key {
            _ if key.ends_with("PU") => within(users, uid),
            _ if key.ends_with("PA") => within(accounts, account),
            _ => in_words(pair(own, key)),
        };
        Some(format!("{key} of the QOS {name} is {}", value?))
    })
}

/// Any of the associations from the user's up to the root may be the one that binds.
fn of_association(text: &str, key: &str, user: &str, account: &str) -> Option<String> {
    let name = |line, key| pair(line, key).split('(').next().unwrap_or_default();
    let find = |account: &str, user: &str| {
        text.lines().find(|line| pair(line, "Account") == account && name(line, "UserName") == user)
    };
    let accounts = std::iter::successors(find(account, ""), |line| {
        Some(name(line, "ParentAccount")).filter(|it| !it.is_empty()).and_then(|it| find(it, ""))
    });
    let own = find(account, user).map(|line| (format!("{user} in the account {account}"), line));
    let above = accounts.map(|line| (format!("the account {}", pair(line, "Account")), line));
    let all = own.into_iter().chain(above.take(if key.starts_with("Grp") { MAX_DEPTH } else { 0 }));
    let set = all.filter_map(|(whose, line)| {
        Some(format!("{key} of {whose} is {}", in_words(pair(line, key))?))
    });
    Some(Vec::from_iter(set).join("; ")).filter(|words| !words.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_leads_to_its_limit() {
        for (reason, key) in [
            ("QOSMaxCpuPerUserLimit", "MaxTRESPU"),
            ("QOSMaxJobsPerUserLimit", "MaxJobsPU"),
            ("MaxNodePerAccount", "MaxTRESPA"),
            ("AssocGrpCPURunMinutesLimit", "GrpTRESRunMins"),
            ("AssocMaxJobsLimit", "MaxJobs"),
            ("QOSMaxWallDurationPerJobLimit", "MaxWallPJ"),
            ("QOSMinGRES", "MinTRESPJ"),
        ] {
            assert_eq!(key_of(reason).as_deref(), Some(key));
        }
        assert_eq!(
            in_words("cpu=8(6),mem=N(100),node=2").as_deref(),
            Some("cpu=8 (6 in use), node=2")
        );
        assert_eq!(in_words("N(3)"), None);
    }
}
