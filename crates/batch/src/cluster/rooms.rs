//! The room that hosts have for one job now, which may be less than their free resources.

use std::collections::HashMap;

use polder_model::{Name, NotDemandCause, Resources, Timestamp, short};

use super::needs::Room;
use super::{Host, HostState, Listing, Needs, Sharing, Stage};

/// Hosts that are alike in all that bears on starting a job there.
pub(super) struct Alikes<'a> {
    pub class: u32,
    /// Positions in the listing.
    pub hosts: Vec<usize>,
    pub is_open: bool,
    pub host: &'a Host,
    uses: Uses,
}

/// What a host's jobs mean for the next one.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Uses {
    /// Only where some waiting job would share with its user's jobs alone.
    users: Vec<Name>,
    /// The cores that each of its capped queues has.
    queues: Vec<(Name, u32)>,
    /// For each of its reservations, the jobs that may still run when that begins.
    lasting: Vec<Resources>,
}

/// Why a job cannot have what a host has free.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    Reservation(Name),
    OtherUser,
    QueueCap,
    /// Which model of GPU is free, say, or how cores are rounded.
    Detail,
}

impl Obstacle {
    /// To follow "ruled out by".
    pub fn describe(&self) -> String {
        match self {
            Self::Reservation(name) => format!("the reservation {}", short(name)),
            Self::OtherUser => "other users' jobs, with which a node is not shared".into(),
            Self::QueueCap => "its partition's MaxCPUsPerNode".into(),
            Self::Detail => "the kind of cores or devices that are free".into(),
        }
    }

    pub fn cause(&self) -> NotDemandCause {
        match self {
            Self::Reservation(_) => NotDemandCause::Reservation,
            Self::QueueCap => NotDemandCause::Limit,
            Self::OtherUser | Self::Detail => NotDemandCause::Other,
        }
    }
}

/// The hosts that have free cores, or a reservation.
pub(super) fn survey<'a>(listing: &'a Listing, classes: &[u32]) -> Vec<Alikes<'a>> {
    let minds_users = listing.jobs.iter().any(
        |job| matches!(&job.stage, Stage::Waiting { ask, .. } if ask.needs.sharing == Sharing::OwnJobs),
    );
    let mut uses = vec![Uses::default(); listing.hosts.len()];
    let is_special =
        |host: &Host| !host.reservations.is_empty() || !host.kind.queue_caps.is_empty();
    let are_needed = minds_users || listing.hosts.iter().any(is_special);
    for job in listing.jobs.iter().filter(|_| are_needed) {
        let Stage::Running(run) = &job.stage else { continue };
        for (host, size) in &run.places {
            let Some(position) = listing.position(host) else { continue };
            let (host, uses) = (&listing.hosts[position], &mut uses[position]);
            if minds_users && !uses.users.contains(&run.class.owner) {
                uses.users.push(run.class.owner.clone());
            }
            if host.kind.queue_caps.iter().any(|(queue, _)| *queue == run.queue) {
                uses.queues.push((run.queue.clone(), size.cores));
            }
            uses.lasting.resize(host.reservations.len(), Resources::default());
            for (reserved, lasting) in host.reservations.iter().zip(&mut uses.lasting) {
                if run.reservation.is_empty() && run.ends_by.is_none_or(|end| end > reserved.start)
                {
                    *lasting += *size;
                }
            }
        }
    }
    let (mut all, mut positions) = (Vec::<Alikes>::new(), HashMap::new());
    for (position, (host, uses)) in listing.hosts.iter().zip(uses).enumerate() {
        let is_open = host.state == HostState::Up && !host.is_drained && !host.is_in_downtime;
        if (is_open && host.free.cores > 0) || !host.reservations.is_empty() {
            let class = classes[position];
            let sizes = (host.free, host.withheld, &host.gres_used);
            let key = (class, is_open, sizes, &host.owner, &host.reservations, uses.clone());
            let found = *positions.entry(key).or_insert_with(|| {
                all.push(Alikes { class, hosts: Vec::new(), is_open, host, uses });
                all.len() - 1
            });
            all[found].hosts.push(position);
        }
    }
    all
}

impl<'a> Alikes<'a> {
    /// What the job could have of each at this moment, and what has made that less than is free.
    pub fn now(&self, needs: &Needs, now: Timestamp) -> (Room<'a>, Obstacle) {
        let (host, Uses { users, queues, lasting }) = (self.host, &self.uses);
        let (free, gres_used, takes_leftovers) =
            (host.free, &*host.gres_used, !needs.counts_all_cores);
        let mut room = Room { free, gres_used, takes_leftovers, ..needs.empty(&host.kind) };
        let mut obstacle = Obstacle::Detail;
        let mut limit = |most: Resources, by: Obstacle| {
            if !room.free.fits_in(most) {
                (room.free, obstacle) = (room.free.least(most), by);
            }
        };
        let used = |queue: &str| {
            if needs.counts_all_cores {
                return (host.kind.total - free).cores.saturating_add(host.kind.system_cores);
            }
            let theirs = queues.iter().filter(|(name, _)| **name == *queue);
            theirs.map(|(_, cores)| *cores).fold(0, u32::saturating_add)
        };
        let cores = needs.cores_allowed(&host.kind, used);
        limit(Resources { cores, ..Resources::MOST }, Obstacle::QueueCap);
        for (position, left, name) in self.left_by_reservations(needs, now) {
            let lasting = lasting.get(position).copied().unwrap_or_default();
            limit(left - lasting, Obstacle::Reservation(name.clone()));
        }
        let is_anothers = !host.owner.is_empty() && host.owner != needs.user;
        let would_share =
            needs.sharing == Sharing::OwnJobs && users.iter().any(|user| *user != needs.user);
        if is_anothers || would_share {
            limit(Resources::default(), Obstacle::OtherUser);
        }
        if !self.is_open || (needs.sharing == Sharing::AllMemory && host.used().cores > 0) {
            room.free = Resources::default();
        }
        (room, obstacle)
    }

    /// What it could have once their jobs had ended, if a reservation makes that less than all.
    pub fn once_empty(&self, needs: &Needs, now: Timestamp) -> Option<(Room<'a>, Obstacle)> {
        let (_, left, name) =
            self.left_by_reservations(needs, now).min_by_key(|(_, left, _)| *left)?;
        let empty = needs.empty(&self.host.kind);
        Some((Room { free: empty.free.least(left), ..empty }, Obstacle::Reservation(name.clone())))
    }

    /// For each reservation that the job would meet: its position, what is not reserved at its
    /// start, and its name.
    fn left_by_reservations(
        &self,
        needs: &Needs,
        now: Timestamp,
    ) -> impl Iterator<Item = (usize, Resources, &'a Name)> {
        let (host, until) = (self.host, needs.runs_past.unwrap_or(now).max(now));
        let met = host.reservations.iter().enumerate().filter(move |(_, it)| it.start <= until);
        met.map(move |(position, reserved)| {
            let moment = reserved.start.max(now);
            let then = host.reservations.iter().filter(|it| (it.start..it.end).contains(&moment));
            (position, host.kind.total - then.map(|it| it.size).sum(), &reserved.name)
        })
    }
}
