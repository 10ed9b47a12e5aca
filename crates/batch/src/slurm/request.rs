//! What a waiting job asks for.

use std::collections::HashSet;

use polder_formats::slurm::{Gres, amount, gpus, gres, mib, time_limit, tres};
use polder_model::{Name, Seconds, Timestamp};
use polder_tools::slurm::Config;

use super::details::Details;
use super::partitions::{self, Partition};
use super::row::Row;
use crate::cluster::{Alike, Memory, Needs, Parts, Sharing, Threads, runs_past};

pub(super) struct Requests<'a> {
    pub partitions: &'a [Partition],
    pub partitions_used: &'a HashSet<String>,
    /// The users for whose jobs alone some node is kept.
    pub owners: &'a HashSet<Name>,
    pub node_memories: &'a HashSet<u32>,
    /// Of the site's reservations that are yet to begin, sorted.
    pub reservation_starts: Vec<Timestamp>,
    pub settings: Selection,
    pub now: Timestamp,
}

/// What slurm.conf says of how resources are given out.
#[derive(Clone, Copy)]
pub(super) struct Selection {
    pub counts_memory: bool,
    gives_whole_nodes: bool,
    gives_whole_sockets: bool,
    one_task_per_core: bool,
    default_memory_per_cpu: Option<u32>,
    /// What the column about sharing says of a job that takes whole nodes.
    exclusive: &'static str,
}

impl Selection {
    pub fn new(config: &Config, exclusive: &'static str) -> Self {
        Self {
            counts_memory: config.counts_memory(),
            gives_whole_nodes: config.gives_whole_nodes(),
            gives_whole_sockets: config.selects("CR_SOCKET"),
            one_task_per_core: config.selects("CR_ONE_TASK_PER_CORE"),
            default_memory_per_cpu: config.get("DefMemPerCPU").parse().ok(),
            exclusive,
        }
    }
}

fn number(cell: &str) -> Option<u32> {
    amount(cell).filter(|number| *number > 0)
}

impl Requests<'_> {
    /// The error names what polder does not understand.
    pub fn read(&self, row: &Row, details: Option<Details>) -> Result<Needs, &'static str> {
        let total = |name| tres(row.totals, name).and_then(number).unwrap_or(1);
        let least_time = time_limit(row.least_time).filter(|time| time.0 > 0);
        let limit = least_time.or(time_limit(row.limit));
        let (queues, partitions) = self.usable(row.partitions, limit, total("node"));
        let mut parts = self.parts(row, details, &partitions)?;
        if let [partition] = partitions[..] {
            let (fewest, most) = partition.nodes;
            parts.hosts = (parts.hosts.0.max(fewest), parts.hosts.1.min(most));
        }
        // Where Slurm does not share memory out, it still passes over a node that has too little in all.
        let is_unscheduled = !self.settings.counts_memory && row.memory_per_gres.is_empty();
        let unscheduled_memory_mib = mib(row.least_memory).filter(|_| is_unscheduled).unwrap_or(0);
        let is_spread = parts.most_hosts() > 1;
        let gpus_asked = gpus(&parts.gres_per_host).max(gpus(parts.gres_per_job.as_slice()));
        let cores_of_gpus = parts.cores_per_gpu.saturating_mul(gpus_asked);
        let (sockets_and_cores, _) = row.sockets_cores_threads.rsplit_once(':').unwrap_or_default();
        let differ = |setting: fn(&Partition) -> bool| {
            partitions.iter().any(|it| setting(it)) && !partitions.iter().all(|it| setting(it))
        };
        let oddities = [
            (!row.preferred.is_empty() && !row.features.is_empty(), "--prefer beside --constraint"),
            (row.features.contains('*'), "counts in --constraint"),
            (
                is_spread && row.features.matches('[').count() > 1,
                "several brackets in --constraint",
            ),
            (is_spread && number(row.contiguous).is_some(), "--contiguous"),
            (is_spread && number(row.switches).is_some(), "--switches"),
            (
                is_spread && (1..parts.count.min(parts.on_a_host.1)).contains(&cores_of_gpus),
                "more tasks than --cpus-per-gpu gives CPUs",
            ),
            (
                !row.named.is_empty()
                    && parts.on_a_host.1.saturating_mul(parts.hosts.0) < parts.count,
                "more tasks than --ntasks-per-node allows on its --nodelist",
            ),
            (number(row.tasks_per_socket).is_some(), "--ntasks-per-socket"),
            (!row.per_socket.is_empty(), "--gpus-per-socket"),
            (
                sockets_and_cores.contains(char::is_numeric),
                "--sockets-per-node or --cores-per-socket",
            ),
            (!row.core_spec.is_empty(), "--core-spec or --thread-spec"),
            (["MCS", "TOPO"].contains(&row.sharing), "--exclusive=mcs or --exclusive=topo"),
            (
                partitions.iter().any(|it| it.shares_cores(row.sharing == "YES")),
                "cores that OverSubscribe gives to several jobs",
            ),
            (
                self.settings.gives_whole_sockets
                    && partitions.iter().any(|it| it.max_cpus_per_node.is_some()),
                "its partition's MaxCPUsPerNode, where whole sockets are given out",
            ),
            (
                self.settings.gives_whole_sockets
                    && (parts.count > parts.hosts.0 && parts.cores == 1)
                    && matches!(parts.memory, Memory::Core(mib) if Some(mib) != self.default_memory_per_cpu(&partitions)),
                "--mem-per-cpu for several tasks, where whole sockets are given out",
            ),
            (
                is_spread
                    && parts.gres_per_job.is_some()
                    && partitions.iter().any(|it| it.max_cpus_per_node.is_some()),
                "--gpus on several nodes, under its partition's MaxCPUsPerNode",
            ),
            (
                row.sharing == self.settings.exclusive && number(row.tasks) > Some(total("cpu")),
                "--overcommit beside --exclusive",
            ),
            (
                differ(|it| it.oversubscribe == "EXCLUSIVE")
                    || differ(|it| it.is_exclusive_to_users),
                "partitions that differ in how they share nodes",
            ),
        ];
        let oddity = oddities.into_iter().find_map(|(is_so, what)| is_so.then_some(what));
        let of_site = || partitions.iter().find_map(|partition| partition.oddity);
        if let Some(oddity) = oddity.or(details.and_then(|details| details.oddity)).or_else(of_site)
        {
            return Err(oddity);
        }

        let is_per_gpu = matches!(parts.memory, Memory::Gpu(_));
        let any = |setting: fn(&Partition) -> bool| partitions.iter().any(|it| setting(it));
        let sharing = match row.sharing {
            word if word == self.settings.exclusive || self.settings.gives_whole_nodes => {
                Sharing::WholeHosts
            }
            _ if any(|it| it.oversubscribe == "EXCLUSIVE") => Sharing::WholeHosts,
            _ if self.settings.counts_memory && row.least_memory == "0" && !is_per_gpu => {
                Sharing::AllMemory
            }
            word if word == "USER" || any(|it| it.is_exclusive_to_users) => Sharing::OwnJobs,
            _ => Sharing::AsTheHostSays,
        };
        let minds_user = sharing == Sharing::OwnJobs || self.owners.contains(row.user);
        // Slurm tells a partition's cores from others only once the partition has run a job.
        let is_unused = |it: &&Partition| !self.partitions_used.contains(&*it.name);
        let counts_cores =
            self.settings.gives_whole_sockets || any(|it| it.max_cpus_per_node.is_some());
        Ok(Needs {
            counts_all_cores: counts_cores
                && row.reason == "Resources"
                && partitions.iter().all(is_unused),
            parts,
            chunks: Vec::new(),
            sharing,
            user: if minds_user { row.user.into() } else { Name::default() },
            queues,
            features: row.features.into(),
            alike: alike(row.features).filter(|_| is_spread).unwrap_or(Ok(Alike::Nothing))?,
            disk_mib: mib(row.disk).unwrap_or(0),
            unscheduled_memory_mib,
            named: row.named.into(),
            not: row.excluded.into(),
            runs_past: runs_past(&self.reservation_starts, self.now, limit),
        })
    }

    /// Slurm keeps all of a job's partitions, even those that would never start it.
    fn usable(&self, names: &str, limit: Option<Seconds>, nodes: u32) -> (String, Vec<&Partition>) {
        let all = names.split(',').filter_map(|name| partitions::find(self.partitions, name));
        let takes_it = |partition: &&Partition| {
            partition.starts_jobs
                && partition.max_time.zip(limit).is_none_or(|(most, limit)| limit <= most)
                && (partition.nodes.0..=partition.nodes.1).contains(&nodes)
        };
        match Vec::from_iter(all.clone().filter(takes_it)) {
            // With none, a QOS may lift the limits. Otherwise Slurm's reason says so.
            usable if usable.is_empty() || !names.contains(',') => (names.into(), all.collect()),
            usable => (Vec::from_iter(usable.iter().map(|it| &*it.name)).join(","), usable),
        }
    }

    fn parts(
        &self,
        row: &Row,
        details: Option<Details>,
        partitions: &[&Partition],
    ) -> Result<Parts, &'static str> {
        let total = |name| tres(row.totals, name).and_then(number).unwrap_or(1);
        let (cpus, fewest, cores) =
            (total("cpu"), total("node"), number(row.cpus_per_task).unwrap_or(1));
        let (tasks, per_node) = (number(row.tasks).unwrap_or(1), number(row.tasks_per_node));
        let mut per_job = gres(row.per_job);
        let gres_per_job = per_job.pop();
        if !per_job.is_empty() {
            return Err("several resources for the job as a whole");
        }
        // `--overcommit` has fewer CPUs than tasks. `--gpus` with no `--ntasks` may need several nodes.
        let is_overcommitted = tasks.saturating_mul(cores) > cpus;
        let likely = number(row.likely_nodes).filter(|_| gres_per_job.is_some()).unwrap_or(1);
        let count = if is_overcommitted { cpus / cores } else { tasks }.max(fewest).max(likely);
        let per_node = per_node.filter(|_| !is_overcommitted).map(|tasks| tasks.min(count));
        let count = count.max(per_node.unwrap_or(0).saturating_mul(fewest));
        let most = details.and_then(|details| details.most_nodes).unwrap_or(u32::MAX);
        let count = count.min(per_node.unwrap_or(u32::MAX).saturating_mul(most.max(fewest)));
        let (gres_per_host, of_tasks) = (gres(row.per_node), gres(row.per_task));
        let lists: [&[Gres]; 3] = [&gres_per_host, &of_tasks, gres_per_job.as_slice()];
        let kinds_of_gpu = lists.iter().filter(|list| gpus(list) > 0).count();
        if kinds_of_gpu > 1 && (gres_per_job.is_some() || per_node.is_none()) {
            return Err("GPUs that are asked for in several ways");
        }
        let for_each_gpu = |cell| Some(gpus(&gres(cell))).filter(|it| *it > 0 && kinds_of_gpu > 0);
        let threads = row.sockets_cores_threads.rsplit(':').next().and_then(number);
        Ok(Parts {
            count,
            cores,
            memory: self.memory(row, details, partitions, for_each_gpu(row.memory_per_gres))?,
            gres: of_tasks,
            gres_per_host,
            gres_per_job,
            cores_per_gpu: for_each_gpu(row.cpus_per_gres).filter(|_| cores == 1).unwrap_or(0),
            least_cores_on_a_host: number(row.least_cpus).unwrap_or(0),
            hosts: (fewest, most.max(fewest)),
            on_a_host: per_node.map_or((1, u32::MAX), |tasks| (tasks, tasks)),
            threads: match (threads, number(row.tasks_per_core)) {
                (Some(threads), _) => Threads::Uses(threads),
                (_, Some(1)) => Threads::CorePerPart,
                (_, None) if self.settings.one_task_per_core => Threads::CorePerPart,
                _ => Threads::UsesAll,
            },
            are_chunks: false,
        })
    }

    fn default_memory_per_cpu(&self, partitions: &[&Partition]) -> Option<u32> {
        let own = partitions.first().and_then(|partition| partition.default_memory_per_cpu);
        own.or(self.settings.default_memory_per_cpu)
    }

    /// squeue does not say what `MinMemory` is for, but the job's total is a multiple of it.
    fn memory(
        &self,
        row: &Row,
        details: Option<Details>,
        partitions: &[&Partition],
        per_gpu: Option<u32>,
    ) -> Result<Memory, &'static str> {
        let total = |name| tres(row.totals, name).and_then(number).unwrap_or(1);
        let (each, all) =
            (mib(row.least_memory).unwrap_or(0), tres(row.totals, "mem").and_then(mib));
        let default = self.default_memory_per_cpu(partitions);
        let is_default = Some(each) == default;
        // `DefMemPerGPU` is shown without the prefix `gres`, and hides what the job itself asks for.
        let hidden = all.zip(default).filter(|(all, default)| {
            row.memory_per_gres.starts_with("gpu") && *all != default.saturating_mul(total("cpu"))
        });
        let is_for = |name| all == Some(each.saturating_mul(total(name)));
        let is_per_cpu = details.map_or_else(
            || is_for("cpu") && (is_default || !is_for("node")),
            |details| details.is_memory_per_cpu,
        );
        Ok(match (per_gpu, hidden) {
            _ if !self.settings.counts_memory => Memory::Host(0),
            (Some(mib), Some((all, _))) if each == mib => match all / total("node") {
                own if self.node_memories.contains(&own) => {
                    return Err("--mem=0 under DefMemPerGPU");
                }
                own => Memory::Host(own),
            },
            (Some(mib), _)
                if [0, mib].contains(&each) || is_default || !(is_for("cpu") || is_for("node")) =>
            {
                Memory::Gpu(mib)
            }
            _ if is_per_cpu => Memory::Core(each),
            _ => Memory::Host(each),
        })
    }
}

/// With `[a|b]`, all of a job's nodes have the one feature or all have the other.
fn alike(features: &str) -> Option<Result<Alike, &'static str>> {
    let (inside, _) = features.split_once('[')?.1.split_once(']')?;
    Some(match inside.contains(['&', '(', ',']) {
        true => Err("what is inside the brackets of --constraint"),
        false => Ok(Alike::OneOf(inside.split('|').map(str::to_owned).collect())),
    })
}
