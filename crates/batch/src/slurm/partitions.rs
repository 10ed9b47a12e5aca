//! Reads partitions, and what each allows.

use polder_formats::slurm::time_limit;
use polder_model::{Name, Seconds};
use polder_process::CallError;
use polder_tools::Tools;
use polder_tools::slurm::pair;

use super::rented::RENTED;

#[derive(Clone, Debug, Default)]
pub(super) struct Partition {
    pub name: Name,
    pub starts_jobs: bool,
    pub max_time: Option<Seconds>,
    /// The fewest and the most for one job.
    pub nodes: (u32, u32),
    pub max_cpus_per_node: Option<u32>,
    pub default_memory_per_cpu: Option<u32>,
    /// As in `NO`, `EXCLUSIVE` or `FORCE:4`.
    pub oversubscribe: String,
    pub is_exclusive_to_users: bool,
    pub tier: u32,
    pub qos: String,
    pub suspend_time: Option<u64>,
    pub takes_rented_nodes: bool,
    /// A setting whose effect on placement polder cannot work out.
    pub oddity: Option<&'static str>,
}

pub(super) fn list(tools: &Tools) -> Result<Vec<Partition>, CallError> {
    let text = tools.run("scontrol", &["-a", "-o", "show", "partition"])?;
    let lines = text.lines().filter(|line| line.starts_with("PartitionName="));
    let mut partitions = Vec::from_iter(lines.map(read));
    partitions.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(partitions)
}

fn read(line: &str) -> Partition {
    let number = |key| pair(line, key).parse::<u32>().ok();
    let is_set = |key, unset: &str| !["", unset].contains(&pair(line, key));
    let oddities = [
        (number("MaxCPUsPerSocket").is_some(), "its partition's MaxCPUsPerSocket"),
        (is_set("SelectTypeParameters", "NONE"), "its partition's own SelectTypeParameters"),
    ];
    Partition {
        name: pair(line, "PartitionName").into(),
        starts_jobs: ["UP", "DRAIN"].contains(&pair(line, "State")),
        max_time: time_limit(pair(line, "MaxTime")),
        nodes: (number("MinNodes").unwrap_or(0), number("MaxNodes").unwrap_or(u32::MAX)),
        max_cpus_per_node: number("MaxCPUsPerNode"),
        default_memory_per_cpu: number("DefMemPerCPU"),
        oversubscribe: pair(line, "OverSubscribe").into(),
        is_exclusive_to_users: pair(line, "ExclusiveUser") == "YES",
        tier: number("PriorityTier").unwrap_or(0),
        qos: Some(pair(line, "QoS")).filter(|qos| *qos != "N/A").unwrap_or_default().into(),
        suspend_time: pair(line, "SuspendTime").parse().ok(),
        takes_rented_nodes: pair(line, "NodeSets").split(',').any(|it| it == RENTED || it == "ALL"),
        oddity: oddities.into_iter().find_map(|(is_so, what)| is_so.then_some(what)),
    }
}

/// `partitions` are sorted by name.
pub(super) fn find<'a>(partitions: &'a [Partition], name: &str) -> Option<&'a Partition> {
    let position = partitions.binary_search_by(|partition| (*partition.name).cmp(name));
    position.ok().map(|position| &partitions[position])
}

impl Partition {
    /// Whether a core may be given to a job while another has it.
    pub fn shares_cores(&self, job_allows_it: bool) -> bool {
        match self.oversubscribe.split_once(':') {
            None | Some((_, "1")) => false,
            Some((when, _)) => when == "FORCE" || job_allows_it,
        }
    }
}
