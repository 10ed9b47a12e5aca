//! Hosts and jobs as a server lists them, in words that Slurm and PBS share.

use std::collections::{BTreeSet, HashMap, HashSet};

use polder_formats::slurm::{Gres, total_of};
use polder_formats::strip_numbering;
use polder_model::{
    CUSTOM_RESOURCES, CannotHold, Downtime, JobClass, Mac, Name, NotDemandCause, Resources,
    Seconds, SeenDowntimes, SeenHold, Timestamp,
};

use super::Needs;
use crate::custom::most_wanted;
use crate::notices::Notices;

/// Classes are stored with the forecasts, and users choose their names.
const MAX_BATCH_BYTES: usize = 128;

#[derive(Default)]
pub(crate) struct Listing {
    pub taken_at: Timestamp,
    /// Sorted by name.
    pub hosts: Vec<Host>,
    pub jobs: Vec<Job>,
    /// Whether `jobs` is all of them.
    pub is_whole: bool,
    pub custom_resources: Vec<Name>,
}

impl Listing {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.hosts.binary_search_by(|host| (*host.name).cmp(name)).ok()
    }

    pub fn host(&self, name: &str) -> Option<&Host> {
        self.position(name).map(|position| &self.hosts[position])
    }

    /// For each host, what the listed jobs have of it. `None` if it has no job.
    fn used_by_jobs(&self) -> Vec<Option<Resources>> {
        let mut used = vec![None; self.hosts.len()];
        for (host, size) in self.jobs.iter().flat_map(Job::places) {
            if let Some(position) = self.position(host) {
                *used[position].get_or_insert_default() += *size;
            }
        }
        used
    }

    /// The hosts that are busier than their listed jobs explain, and by how much. Either a job
    /// ended after the hosts were listed, or something else has that room.
    pub fn unexplained(&self) -> HashMap<Name, Resources> {
        let excess = |(host, used): (&Host, Option<Resources>)| {
            let excess = Resources { custom: [0; _], ..host.used() - used.unwrap_or_default() };
            (excess != Resources::default() || (host.is_busy && used.is_none()))
                .then(|| (host.name.clone(), excess))
        };
        self.hosts.iter().zip(self.used_by_jobs()).filter_map(excess).collect()
    }

    /// Gives each job whose shares of its hosts are not listed what the other jobs leave of the
    /// hosts' use. Several such jobs on one host divide that in proportion to their mean shares.
    pub fn divide_uneven_jobs(&mut self) {
        if !self.jobs.iter().filter_map(Job::run).any(|run| run.is_uneven) {
            return;
        }
        let mut sums = vec![[Resources::default(); 2]; self.hosts.len()];
        for run in self.jobs.iter().filter_map(Job::run) {
            for (host, size) in &run.places {
                if let Some(position) = self.position(host) {
                    sums[position][usize::from(run.is_uneven)] += *size;
                }
            }
        }
        let mut jobs = std::mem::take(&mut self.jobs);
        let runs = jobs.iter_mut().filter_map(|job| match &mut job.stage {
            Stage::Running(run) if run.is_uneven => Some(run),
            _ => None,
        });
        let mut rests =
            Vec::from_iter(self.hosts.iter().zip(&sums).map(|(host, sums)| host.used() - sums[0]));
        for (host, size) in runs.flat_map(|run| &mut run.places) {
            // With nothing left, the job started after the hosts were listed.
            let Some(at) = self.position(host).filter(|at| rests[*at].cores > 0) else { continue };
            let (mean, rest, all) = (size.amounts(), rests[at].amounts(), sums[at][1].amounts());
            sums[at][1] -= *size;
            *size = Resources::from_amounts(std::array::from_fn(|resource| {
                let part = u64::from(rest[resource]) * u64::from(mean[resource]);
                part.checked_div(all[resource].into()).unwrap_or(0) as u32
            }));
            size.cores = size.cores.max(1);
            rests[at] -= *size;
        }
        self.jobs = jobs;
    }

    /// Takes out of the free room what reservations keep and their jobs do not use.
    pub fn withhold(&mut self) {
        let mut used = HashMap::<(&Name, &Name), Resources>::new();
        for run in self.jobs.iter().filter_map(Job::run).filter(|run| !run.reservation.is_empty()) {
            for (host, size) in &run.places {
                *used.entry((host, &run.reservation)).or_default() += *size;
            }
        }
        for host in &mut self.hosts {
            let begun = host.reservations.iter().filter(|it| it.start <= self.taken_at);
            let unused = begun
                .map(|it| it.size - used.get(&(&host.name, &it.name)).copied().unwrap_or_default());
            host.withheld = unused.sum::<Resources>().least(host.free);
            host.free -= host.withheld;
        }
    }

    /// Brings the hosts to the moment at which the jobs were listed. Room that no job explains
    /// stays taken only if it is still taken in `later`, a listing made after that of the jobs.
    pub fn reconcile(&mut self, later: &[Host]) {
        let later: HashMap<_, _> = later.iter().map(|host| (&host.name, host)).collect();
        let used_by_jobs = self.used_by_jobs();
        for (host, used) in self.hosts.iter_mut().zip(used_by_jobs) {
            if let Some(later) = later.get(&host.name) {
                host.free = host.kind.total - host.used().least(later.used());
                host.is_busy &= later.is_busy;
            }
            host.free = host.free.least(host.kind.total - used.unwrap_or_default());
            host.is_busy |= used.is_some();
        }
    }

    /// Counts generic resources other than GPUs in every host's and job's size.
    pub fn count_custom_resources(&mut self, notices: &mut Notices) {
        let offered =
            self.hosts.iter().flat_map(|host| &host.kind.gres).filter(|gres| gres.is_consumed);
        let names: BTreeSet<_> =
            offered.map(|gres| gres.name.clone()).filter(|name| &**name != "gpu").collect();
        let is_wanted = |name: &str| {
            let asks = |job: &Job| matches!(&job.stage, Stage::Waiting { ask, .. } if ask.needs.asks_for(name));
            self.jobs.iter().any(asks)
        };
        self.custom_resources = most_wanted(Vec::from_iter(names), is_wanted, notices);
        let names = &self.custom_resources;
        for host in self.hosts.iter_mut().filter(|_| !names.is_empty()) {
            host.kind.total.custom = custom(names, &host.kind.gres);
            host.free.custom = (host.kind.total
                - Resources { custom: custom(names, &host.gres_used), ..host.free })
            .custom;
        }
        for job in self.jobs.iter_mut().filter(|_| !names.is_empty()) {
            if let Stage::Running(run) = &mut job.stage {
                let amounts = custom(names, &run.gres);
                run.places.iter_mut().for_each(|(_, size)| size.custom = amounts);
            }
        }
    }

    /// A server that keeps jobs private shows a short queue, and no error.
    pub fn hides_jobs(&self) -> bool {
        let explained: HashSet<_> =
            self.jobs.iter().flat_map(Job::places).map(|it| &it.0).collect();
        let busy = self.hosts.iter().filter(|host| host.is_busy);
        busy.clone().filter(|host| !explained.contains(&host.name)).count() * 2 > busy.count()
    }
}

pub(super) fn custom(names: &[Name], list: &[Gres]) -> [u32; CUSTOM_RESOURCES] {
    std::array::from_fn(|at| names.get(at).map_or(0, |name| total_of(name, list)))
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Host {
    pub name: Name,
    pub kind: Kind,
    pub free: Resources,
    pub gres_used: Vec<Gres>,
    /// Those that have begun and keep only part of it, and those that are yet to begin.
    pub reservations: Vec<Reserved>,
    /// What is neither free nor in use, since a reservation keeps it.
    pub withheld: Resources,
    /// The user for whose jobs alone it is kept, if any.
    pub owner: Name,
    /// Its turn among the hosts, where the scheduler tries them in a fixed order.
    pub rank: usize,
    pub is_busy: bool,
    pub state: HostState,
    /// Whether someone has stopped it taking jobs.
    pub is_drained: bool,
    pub note: Name,
    /// Why it cannot be held, although it takes jobs.
    pub barrier: Option<CannotHold>,
    pub hold: Option<SeenHold>,
    /// When it last reported, where the server tells.
    pub heard_at: Option<Timestamp>,
    pub mac: Option<Mac>,
    /// Its template's speed, if polder rents it.
    pub rented_speed: Option<f64>,
    /// Whether it shares its machine with other hosts, whose jobs a power-off would end.
    pub is_part: bool,
    pub downtimes: Option<SeenDowntimes>,
    /// Whether one of those keeps all jobs off it now. Its `state` does not show that.
    pub is_in_downtime: bool,
    /// When its daemon started, where the server tells.
    pub started: Option<Timestamp>,
}

impl Host {
    pub fn used(&self) -> Resources {
        self.kind.total - self.free - self.withheld
    }

    pub fn is_on_call(&self) -> bool {
        !self.is_drained
            && !self.is_in_downtime
            && self.state == HostState::Asleep { is_on_call: true }
    }

    /// Notes a reservation of polder's, which begins at `start` by the server's account.
    pub fn add_downtime(
        &mut self,
        (owner, downtime): (&str, Downtime),
        (start, end): (Timestamp, Timestamp),
        now: Timestamp,
    ) {
        let blank = || SeenDowntimes { owner: owner.into(), downtimes: Vec::new() };
        let seen = self.downtimes.get_or_insert_with(blank);
        seen.downtimes.extend((*seen.owner == *owner).then_some(downtime));
        if start <= now {
            self.is_in_downtime = true;
        } else {
            let name = format!("{owner}_{}", downtime.label()).into();
            self.reservations.push(Reserved {
                name,
                size: self.kind.total,
                start,
                end,
                is_downtime: true,
            });
        }
    }
}

/// One host's part in a reservation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reserved {
    pub name: Name,
    pub size: Resources,
    pub start: Timestamp,
    pub end: Timestamp,
    /// Whether it is polder's, in which no job will run.
    pub is_downtime: bool,
}

/// The start of the last of these reservations that a job would run into. `starts` are sorted.
pub(crate) fn runs_past(
    starts: &[Timestamp],
    now: Timestamp,
    limit: Option<Seconds>,
) -> Option<Timestamp> {
    let met = starts.partition_point(|start| limit.is_none_or(|limit| *start < now + limit));
    starts[..met].last().copied()
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum HostState {
    #[default]
    Up,
    /// It is on, and takes none of the jobs that polder counts. The server's word for that.
    Unusable(Name),
    /// The server has lost it, and would not start it again.
    Silent,
    /// The server has powered it off, or is about to.
    Asleep {
        /// Whether the server would start it again for a job.
        is_on_call: bool,
    },
    Booting,
    /// A rented host that is not ready for jobs.
    Joining,
}

/// All that decides which jobs a host could take.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    pub total: Resources,
    /// The partitions or queues that it serves. `None` means all.
    pub queues: Option<Vec<Name>>,
    pub features: Vec<Name>,
    pub gres: Vec<Gres>,
    /// Jobs can ask for a least size, but reserve none of it.
    pub disk_mib: u32,
    /// The same goes for its memory, where the server does not share that out.
    pub unscheduled_memory_mib: u32,
    /// How many of what is counted as cores are threads of one real core. 0 stands for 1.
    pub threads: u32,
    /// Jobs are given a multiple of this many. 0 stands for 1.
    pub cores_at_a_time: u32,
    /// The most cores that the jobs of a queue may have together.
    pub queue_caps: Vec<(Name, u32)>,
    /// Those that the system keeps, which are not in `total`.
    pub system_cores: u32,
    pub exclusivity: Exclusivity,
}

impl Kind {
    pub fn serves(&self, queue: &str) -> bool {
        self.queues.as_ref().is_none_or(|queues| queues.iter().any(|it| **it == *queue))
    }
}

/// When a job is given all of a host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Exclusivity {
    #[default]
    AsAsked,
    Always,
    UnlessShared,
    Never,
}

#[derive(Clone, Debug)]
pub(crate) struct Job {
    /// For an array, that of the whole.
    pub id: Name,
    /// The indices of an array that this record stands for, as in `1-9:2,20`.
    pub tasks: Box<str>,
    pub count: u64,
    /// The heterogeneous job that it is part of, and which part. All parts start together.
    pub component: Option<(u32, u32)>,
    pub stage: Stage,
}

#[derive(Clone, Debug)]
pub(crate) enum Stage {
    Running(Box<Run>),
    Waiting {
        ask: Box<Ask>,
        since: Timestamp,
        priority: i64,
        name: Name,
        /// Whether its scheduler has set room aside for it, or may yet as the job is new.
        is_planned: bool,
    },
    NotDemand {
        cause: NotDemandCause,
        detail: Name,
        /// With the job's whole name, by which its user would seek it.
        whose: JobClass,
    },
    /// With the cores that it had, if it is known to have run.
    Ended {
        cores: Option<u32>,
    },
}

impl Stage {
    /// That of a waiting job once its array's throttle keeps it back.
    pub fn throttled(&self, detail: &str) -> Self {
        let whose = match self {
            Self::Waiting { ask, name, .. } => {
                JobClass { batch: name.clone(), ..ask.class.clone() }
            }
            _ => JobClass::default(),
        };
        Self::NotDemand { cause: NotDemandCause::Limit, detail: detail.into(), whose }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Run {
    pub class: JobClass,
    pub started: Timestamp,
    pub ends_by: Option<Timestamp>,
    pub places: Vec<(Name, Resources)>,
    /// Whether `places` has only the mean, since the server does not list each host's share.
    pub is_uneven: bool,
    /// On each of them.
    pub gres: Vec<Gres>,
    pub queue: Name,
    /// As it was when the job started.
    pub priority: i64,
    /// Empty if it is in none of the site's.
    pub reservation: Name,
}

impl Job {
    /// The lowest index of an array's tasks. Users count on that one to start first.
    pub fn first_task(&self) -> Option<u32> {
        super::hostlist::Tasks::parse(&self.tasks)?.each().next()
    }

    /// As its owner knows it.
    pub fn name(&self) -> Name {
        if self.tasks.is_empty() {
            self.id.clone()
        } else {
            format!("{}_{}", self.id, self.tasks).into()
        }
    }

    pub fn run(&self) -> Option<&Run> {
        if let Stage::Running(run) = &self.stage { Some(run) } else { None }
    }

    pub fn places(&self) -> &[(Name, Resources)] {
        self.run().map_or(&[], |run| &run.places)
    }
}

/// Gives jobs their classes, and shares the names that many of them have.
#[derive(Default)]
pub(crate) struct Classifier {
    names: HashSet<Name>,
    stripped: String,
}

impl Classifier {
    pub fn name(&mut self, text: &str) -> Name {
        self.names.get(text).cloned().unwrap_or_else(|| {
            let name = Name::from(text);
            self.names.insert(name.clone());
            name
        })
    }

    pub fn class(&mut self, owner: &str, group: &str, job_name: &str, cores: u32) -> JobClass {
        let mut stripped = std::mem::take(&mut self.stripped);
        strip_numbering(job_name, &mut stripped);
        stripped.truncate(stripped.floor_char_boundary(MAX_BATCH_BYTES));
        let [owner, group, batch] = [owner, group, &stripped].map(|it| self.name(it));
        self.stripped = stripped;
        JobClass { owner, group, batch, cores }
    }
}

/// What waiting jobs must have in common to be one group of demand.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Ask {
    pub class: JobClass,
    pub needs: Needs,
    /// Only where machines are rented, since it splits groups.
    pub time_limit: Option<Seconds>,
}
