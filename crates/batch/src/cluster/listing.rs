//! Hosts and jobs as a server lists them, in words that Slurm and PBS share.

use std::collections::{BTreeSet, HashMap, HashSet};

use polder_formats::slurm::{Gres, total_of};
use polder_formats::strip_numbering;
use polder_model::{
    CUSTOM_RESOURCES, CannotHold, JobClass, Mac, Name, NotDemandCause, Resources, Seconds,
    SeenHold, Span, Timestamp,
};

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
            let asks = |job: &Job| matches!(&job.stage, Stage::Waiting { ask, .. } if total_of(name, &ask.needs.gres) > 0);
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
            match &mut job.stage {
                Stage::Running { places, gres, .. } => {
                    places.iter_mut().for_each(|(_, size)| size.custom = custom(names, gres))
                }
                Stage::Waiting { ask, .. } => {
                    ask.needs.request.custom = custom(names, &ask.needs.gres)
                }
                _ => {}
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
}

impl Host {
    fn used(&self) -> Resources {
        self.kind.total - self.free
    }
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
}

#[derive(Clone, Debug)]
pub(crate) struct Job {
    /// For an array, that of the whole.
    pub id: Name,
    /// The indices of an array that this record stands for, as in `1-9:2,20`.
    pub tasks: Box<str>,
    pub count: u64,
    pub stage: Stage,
}

#[derive(Clone, Debug)]
pub(crate) enum Stage {
    Running {
        class: JobClass,
        started: Timestamp,
        ends_by: Option<Timestamp>,
        places: Vec<(Name, Resources)>,
        /// On each of them.
        gres: Vec<Gres>,
    },
    Waiting {
        ask: Box<Ask>,
        since: Timestamp,
        priority: i64,
    },
    NotDemand {
        cause: NotDemandCause,
        detail: Name,
    },
    /// With the cores that it had, if it is known to have run.
    Ended {
        cores: Option<u32>,
    },
}

impl Job {
    pub fn places(&self) -> &[(Name, Resources)] {
        if let Stage::Running { places, .. } = &self.stage { places } else { &[] }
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Needs {
    /// Of each of its nodes.
    pub request: Resources,
    pub span: Span,
    pub whole_node: bool,
    /// With commas between them. Any will do.
    pub queues: String,
    /// As in `el9&(avx2|avx512)`.
    pub features: String,
    pub gres: Vec<Gres>,
    pub disk_mib: u32,
    /// Host lists.
    pub only: String,
    pub not: String,
}
