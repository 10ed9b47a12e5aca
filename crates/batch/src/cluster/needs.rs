//! What a waiting job asks for, and how much of that one host can give.

use polder_formats::slurm::{Gres, gpus};
use polder_model::{Name, Resources, Timestamp};

use super::{Exclusivity, Kind};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Needs {
    pub parts: Parts,
    /// PBS's chunks in their order, if they differ in size. `parts` then has the widest, as many
    /// times as would hold them all.
    pub chunks: Vec<Parts>,
    pub sharing: Sharing,
    /// Only where it bears on the choice of host, since it splits groups.
    pub user: Name,
    /// With commas between them. Any will do, but all of a job's hosts are of one.
    pub queues: String,
    /// As in `el9&(avx2|avx512)`. A feature that begins with `!` must be absent.
    pub features: String,
    pub alike: Alike,
    /// What each host must have in all, of what no job reserves.
    pub disk_mib: u32,
    pub unscheduled_memory_mib: u32,
    /// Host lists. The job runs on all that are `named`, and on others only if it needs more.
    pub named: String,
    pub not: String,
    /// The start of the last reservation that it would run into, were it started now.
    pub runs_past: Option<Timestamp>,
    /// Whether every core that is not free counts as its queue's: against a cap, and in a socket.
    pub counts_all_cores: bool,
}

/// Slurm's tasks or PBS's chunks: so many of one size, which the scheduler spreads over hosts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Parts {
    pub count: u32,
    pub cores: u32,
    pub memory: Memory,
    pub gres: Vec<Gres>,
    pub gres_per_host: Vec<Gres>,
    /// On its hosts together, and at least one on each.
    pub gres_per_job: Option<Gres>,
    pub cores_per_gpu: u32,
    pub least_cores_on_a_host: u32,
    /// The fewest and the most.
    pub hosts: (u32, u32),
    pub on_a_host: (u32, u32),
    pub threads: Threads,
    /// Whether each is planned for by itself. Tasks are many and small, and are planned by the host.
    pub are_chunks: bool,
}

/// In MiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Memory {
    Part(u32),
    Host(u32),
    Core(u32),
    Gpu(u32),
}

/// What a job does with a core's hyperthreads, each of which Slurm counts as a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Threads {
    UsesAll,
    /// It uses so many of each core, and keeps the rest from others.
    Uses(u32),
    /// No two of its parts share a core.
    CorePerPart,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Sharing {
    #[default]
    AsTheHostSays,
    Shares,
    /// Only with its user's other jobs.
    OwnJobs,
    /// It takes all the memory of its hosts, and so keeps other jobs off them.
    AllMemory,
    WholeHosts,
}

/// What all of a job's hosts must have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Alike {
    #[default]
    Nothing,
    OneOf(Vec<String>),
    /// The value of a resource, as in `rack`, unless no such set of hosts could ever hold the job.
    ValueOf(String),
}

/// What a host has left for one job.
#[derive(Clone, Copy)]
pub(super) struct Room<'a> {
    pub kind: &'a Kind,
    pub free: Resources,
    pub gres_used: &'a [Gres],
    /// Whether the job would be given all of the host.
    pub is_whole: bool,
    /// Whether it may have a socket of which the system or a reservation keeps a part.
    pub takes_leftovers: bool,
}

/// What a job has on one host: so many parts, and so much of its `gres_per_job`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Share {
    pub parts: u32,
    pub devices: u64,
}

impl Default for Parts {
    fn default() -> Self {
        Self {
            count: 1,
            cores: 1,
            memory: Memory::Part(0),
            gres: Vec::new(),
            gres_per_host: Vec::new(),
            gres_per_job: None,
            cores_per_gpu: 0,
            least_cores_on_a_host: 0,
            hosts: (1, u32::MAX),
            on_a_host: (1, u32::MAX),
            threads: Threads::UsesAll,
            are_chunks: false,
        }
    }
}

impl Needs {
    pub(super) fn takes_whole(&self, kind: &Kind) -> bool {
        match kind.exclusivity {
            Exclusivity::AsAsked => self.sharing == Sharing::WholeHosts,
            Exclusivity::Always => true,
            Exclusivity::UnlessShared => self.sharing != Sharing::Shares,
            Exclusivity::Never => false,
        }
    }

    /// The room of such a host when it is empty.
    pub(super) fn empty<'a>(&self, kind: &'a Kind) -> Room<'a> {
        let cores = self.cores_allowed(kind, |_| 0).min(kind.total.cores);
        let free = Resources { cores, ..kind.total };
        Room { kind, free, gres_used: &[], is_whole: self.takes_whole(kind), takes_leftovers: true }
    }

    /// The cores that the best of its queues may still take of a host, given what each has `used`.
    pub(super) fn cores_allowed(&self, kind: &Kind, used: impl Fn(&str) -> u32) -> u32 {
        if kind.queue_caps.is_empty() {
            return u32::MAX;
        }
        let left = |queue: &str| match kind.queue_caps.iter().find(|(name, _)| **name == *queue) {
            Some((_, most)) => most.saturating_sub(used(queue)),
            None => u32::MAX,
        };
        self.queues
            .split(',')
            .filter(|queue| kind.serves(queue))
            .map(left)
            .max()
            .unwrap_or(u32::MAX)
    }

    pub(super) fn asks_for(&self, name: &str) -> bool {
        self.parts.gres_of(self.parts.least()).any(|gres| *gres.name == *name)
    }
}

impl Parts {
    pub fn most_hosts(&self) -> u32 {
        let devices = self.gres_per_job.as_ref().map(|gres| gres.count.try_into());
        let most = self.hosts.1.min(self.count.div_ceil(self.on_a_host.0.max(1)));
        most.min(devices.and_then(Result::ok).unwrap_or(u32::MAX)).max(self.hosts.0)
    }

    /// The least that any of its hosts must take.
    pub(super) fn least(&self) -> Share {
        match self.most_hosts() {
            1 => self.spread_over(1),
            _ => Share { parts: self.on_a_host.0, devices: self.gres_per_job.is_some().into() },
        }
    }

    /// The most that any host gets, if so many share the job evenly.
    pub(super) fn spread_over(&self, hosts: u32) -> Share {
        Share {
            parts: self.count.div_ceil(hosts).max(self.on_a_host.0),
            devices: self.gres_per_job.as_ref().map_or(0, |gres| gres.count.div_ceil(hosts.into())),
        }
    }

    pub(super) fn gres_of(&self, share: Share) -> impl Iterator<Item = Gres> {
        let of_parts = self.gres.iter().map(move |gres| Gres {
            count: gres.count.saturating_mul(if gres.is_consumed { share.parts.into() } else { 1 }),
            ..gres.clone()
        });
        let of_job =
            self.gres_per_job.iter().map(move |gres| Gres { count: share.devices, ..gres.clone() });
        of_parts.chain(of_job).chain(self.gres_per_host.iter().cloned())
    }

    /// The cores, memory and GPUs that a share takes of a host.
    pub(super) fn size(&self, share: Share, room: &Room) -> Resources {
        let gpus = gpus(&Vec::from_iter(self.gres_of(share)));
        let threads = room.kind.threads.max(1);
        let round_up = |cores: u32, unit: u32| cores.div_ceil(unit).saturating_mul(unit);
        let each = match self.threads {
            Threads::CorePerPart => round_up(self.cores, threads),
            _ => self.cores,
        };
        let asked = each
            .saturating_mul(share.parts)
            .max(self.cores_per_gpu.saturating_mul(gpus))
            .max(self.least_cores_on_a_host);
        let used_threads = match self.threads {
            Threads::Uses(used) => used.clamp(1, threads),
            _ => threads,
        };
        let kept = match used_threads < threads {
            true => asked.div_ceil(used_threads).saturating_mul(threads),
            false => asked,
        };
        let cores = round_up(kept, room.kind.cores_at_a_time.max(1));
        let cores = if room.takes_leftovers { cores.min(room.free.cores.max(kept)) } else { cores };
        let cores = if room.is_whole { cores.max(room.kind.total.cores) } else { cores };
        let memory_mib = match self.memory {
            Memory::Part(mib) => mib.saturating_mul(share.parts),
            Memory::Host(mib) => mib,
            Memory::Core(mib) if used_threads < threads => {
                mib.saturating_mul(cores / threads * used_threads)
            }
            Memory::Core(mib) => mib.saturating_mul(cores),
            Memory::Gpu(mib) => mib.saturating_mul(gpus),
        };
        Resources { gpus, ..Resources::new(cores, memory_mib) }
    }

    pub(super) fn fits(&self, share: Share, room: &Room) -> bool {
        share.parts <= self.on_a_host.1
            && self.size(share, room).fits_in(room.free)
            && self.has_gres(share, room)
    }

    pub(super) fn has_gres(&self, share: Share, room: &Room) -> bool {
        self.gres_of(share).all(|wanted| {
            let sum = |list: &[Gres]| {
                let is_it = |gres: &&Gres| {
                    gres.name == wanted.name
                        && (wanted.model.is_empty() || gres.model == wanted.model)
                };
                list.iter().filter(is_it).fold(0, |sum, gres| gres.count.saturating_add(sum))
            };
            sum(&room.kind.gres).saturating_sub(sum(room.gres_used)) >= wanted.count
        })
    }

    /// The most parts that a host can take, and the most of `gres_per_job`.
    pub(super) fn capacity(&self, room: &Room) -> Option<Share> {
        let least = Some(self.least()).filter(|least| self.fits(*least, room))?;
        let parts = largest(least.parts.into(), self.count.into(), |parts| {
            self.fits(Share { parts: parts as u32, ..least }, room)
        });
        let all = self.gres_per_job.as_ref().map_or(0, |gres| gres.count);
        let devices =
            largest(least.devices, all, |devices| self.fits(Share { devices, ..least }, room));
        Some(Share { parts: parts as u32, devices })
    }

    /// Whether these hosts could take the whole job. It must use all `named` hosts.
    pub(super) fn can_spread(&self, offers: &mut [Capacity], named: u64) -> bool {
        let hosts = |is_counted: fn(&Capacity) -> bool| -> u64 {
            offers.iter().filter(|offer| is_counted(offer)).map(|offer| offer.hosts).sum()
        };
        if hosts(|offer| offer.is_named) < named || hosts(|_| true) < self.hosts.0.into() {
            return false;
        }
        let wanted = self.gres_per_job.as_ref().map_or(0, |gres| gres.count);
        [false, true].into_iter().take(if wanted > 0 { 2 } else { 1 }).any(|by_devices| {
            offers.sort_by_key(|Capacity { is_named, each, .. }| {
                let first = if by_devices { each.devices } else { each.parts.into() };
                std::cmp::Reverse((*is_named, first, each.parts, each.devices))
            });
            let (mut left, mut parts, mut devices) =
                (u64::from(self.most_hosts()).max(named), 0, 0);
            for offer in &*offers {
                let taken = offer.hosts.min(left);
                left -= taken;
                parts = taken.saturating_mul(offer.each.parts.into()).saturating_add(parts);
                devices = taken.saturating_mul(offer.each.devices).saturating_add(devices);
            }
            parts >= u64::from(self.count) && devices >= wanted
        })
    }
}

/// So many hosts that can each take the same.
pub(super) struct Capacity {
    pub hosts: u64,
    pub each: Share,
    pub is_named: bool,
}

/// The last number up to `most` for which `holds` is true, given that it is for `least`.
fn largest(mut least: u64, mut most: u64, holds: impl Fn(u64) -> bool) -> u64 {
    while least < most {
        let middle = most - (most - least) / 2;
        if holds(middle) { least = middle } else { most = middle - 1 }
    }
    least
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Tries every way to give each host none of the parts, or some.
    fn search(parts: &Parts, rooms: &[Room], left: u32, hosts: u32) -> bool {
        let Some((room, rest)) = rooms.split_first() else {
            return left == 0 && (parts.hosts.0..=parts.hosts.1).contains(&hosts);
        };
        let takes = |taken: u32| {
            parts.fits(Share { parts: taken, devices: 0 }, room)
                && search(parts, rest, left - taken, hosts + 1)
        };
        search(parts, rest, left, hosts) || (1..=left).any(takes)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_job_can_be_spread_just_if_a_full_search_finds_a_way(
            free in prop::collection::vec((0..9u32, 0..9u32), 1..5),
            (count, cores, least, more) in (1..12u32, 1..4u32, 1..4u32, 0..4u32),
            memory in prop::sample::select(vec![Memory::Core(1), Memory::Host(3), Memory::Part(2)]),
        ) {
            let least = least.min(count);
            let parts = Parts { count, cores, memory, hosts: (least, least + more), ..Parts::default() };
            let kind = Kind::default();
            let room = |&(cores, mib)| Room { kind: &kind, free: Resources::new(cores, mib), gres_used: &[], is_whole: false, takes_leftovers: false };
            let rooms: Vec<_> = free.iter().map(room).collect();
            let offer = |each| Capacity { hosts: 1, each, is_named: false };
            let mut offers: Vec<_> = rooms.iter().filter_map(|room| parts.capacity(room)).map(offer).collect();
            prop_assert_eq!(parts.can_spread(&mut offers, 0), search(&parts, &rooms, count, 0));
        }
    }
}
