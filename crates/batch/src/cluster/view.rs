//! Turns a listing into the planner's snapshot.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use polder_model::{
    CannotHold, Demand, JobClass, JobHints, Machine, Name, Node, NodeClasses, NotDemand,
    NotDemandCause, Offer, Personality, Presence, Priorities, RentedWorker, Resources, RunningJob,
    Shares, Snapshot,
};

use super::fit::HostClasses;
use super::listing::custom;
use super::machines::Machines;
use super::{Ask, Host, HostState, Kind, Listing, Notices, Stage, own_note};
use crate::job_classes::JobClasses;

/// What ties a snapshot to the listing that it was made from.
#[derive(Default)]
pub(super) struct Evidence {
    pub classes: HostClasses,
    pub groups: Vec<Group>,
    /// For each job of the listing that waits.
    pub group_of_job: Vec<Option<usize>>,
    /// For each host of the listing, whether it is a node of the snapshot.
    pub is_node: Vec<bool>,
}

pub(super) struct Group {
    /// What each of its jobs would take, and of which hosts.
    pub request: Resources,
    pub whole_node: bool,
    pub fits: NodeClasses,
    /// A position in the snapshot's demand, unless the server is left to serve them all.
    pub demand: Option<usize>,
}

pub(super) fn build(
    listing: &Listing,
    shapes: &[Vec<Kind>],
    machines: &Machines,
    notices: &mut Notices,
) -> (Snapshot, Evidence) {
    let mut snapshot = Snapshot {
        taken_at: listing.taken_at,
        custom_resources: listing.custom_resources.clone(),
        ..Snapshot::default()
    };
    let (mut evidence, mut job_classes) = (Evidence::default(), JobClasses::default());
    let mut not_demand = BTreeMap::<NotDemandCause, u64>::new();
    let mut running = vec![Vec::new(); listing.hosts.len()];
    let (mut asks, mut positions) = (Vec::<(&Ask, Demand)>::new(), HashMap::new());
    evidence.group_of_job = vec![None; listing.jobs.len()];
    for (job, group) in listing.jobs.iter().zip(&mut evidence.group_of_job) {
        match &job.stage {
            Stage::Running { class, started, ends_by, places, .. } => {
                let (class, started) = (Some(job_classes.position(class)), *started);
                for (host, size) in
                    places.iter().filter_map(|place| Some((listing.position(&place.0)?, place.1)))
                {
                    running[host].push(RunningJob {
                        class,
                        size,
                        started,
                        ends_by: *ends_by,
                        preemptable: None,
                    });
                }
            }
            Stage::Waiting { ask, since, priority, .. } => {
                let position = *positions.entry(&**ask).or_insert_with(|| {
                    let standing = Priorities { job_priority: *priority, ..Priorities::default() };
                    let (jobs, waiting_since) = (job.id.clone(), *since);
                    asks.push((ask, Demand { jobs, waiting_since, standing, ..Demand::default() }));
                    asks.len() - 1
                });
                let demand = &mut asks[position].1;
                if demand.count > 0 && !demand.jobs.ends_with("...") {
                    demand.jobs = format!("{},...", demand.jobs).into();
                }
                demand.count = demand.count.saturating_add(job.count);
                demand.waiting_since = demand.waiting_since.min(*since);
                demand.standing.job_priority = demand.standing.job_priority.max(*priority);
                *group = Some(position);
            }
            Stage::NotDemand { cause, .. } => {
                let count = not_demand.entry(*cause).or_default();
                *count = count.saturating_add(job.count);
            }
            Stage::Ended { .. } => {}
        }
    }

    evidence.classes = HostClasses::new(listing, asks.iter().map(|ask| &ask.0.needs), notices);
    let mut offer = |kind: &Kind| {
        let total =
            Resources { custom: custom(&listing.custom_resources, &kind.gres), ..kind.total };
        Offer { class: evidence.classes.add(kind, Vec::new()), total, fixed_slot: None }
    };
    snapshot.cloud.offers =
        shapes.iter().map(|shape| shape.iter().map(&mut offer).collect()).collect();
    let mut known = HashMap::new();
    for (ask, demand) in &mut asks {
        let needs = &ask.needs;
        let (fits, least) = known.entry(needs).or_insert_with(|| evidence.classes.fitting(needs));
        let cores = least.filter(|_| needs.whole_node).unwrap_or(needs.request.cores);
        (demand.request, demand.whole_node) =
            (Resources { cores, ..needs.request }, needs.whole_node);
        demand.class = job_classes.position(&JobClass { cores, ..ask.class.clone() });
        (demand.fits, demand.span) = (fits.clone(), needs.span);
        demand.wishes = JobHints { run_time: ask.time_limit, ..JobHints::default() };
    }
    let mut demand: Vec<Demand> = asks.into_iter().map(|(_, demand)| demand).collect();
    let left_to_server = leave_to_server(listing, &evidence.classes, &mut demand);
    not_demand.extend((left_to_server > 0).then_some((NotDemandCause::LeftToWake, left_to_server)));
    for demand in demand {
        let Demand { request, whole_node, count, .. } = demand;
        let position = (count > 0).then_some(snapshot.demand.len());
        evidence.groups.push(Group {
            request,
            whole_node,
            fits: demand.fits.clone(),
            demand: position,
        });
        snapshot.demand.extend(position.map(|_| demand));
    }

    for ((host, running), class) in listing.hosts.iter().zip(running).zip(&evidence.classes.of_host)
    {
        let nodes = snapshot.nodes.len();
        add_host(&mut snapshot, host, running, (*class, evidence.classes.unmatched()), machines);
        evidence.is_node.push(snapshot.nodes.len() > nodes);
    }
    snapshot.job_classes = job_classes.list;
    snapshot.shares = Shares::by_job_priority(&snapshot.job_classes, &snapshot.demand);
    snapshot.not_demand =
        not_demand.into_iter().map(|(cause, count)| NotDemand { cause, count }).collect();
    (snapshot, evidence)
}

fn is_on_call(host: &Host) -> bool {
    !host.is_drained && host.state == HostState::Asleep { is_on_call: true }
}

/// Strikes out the jobs that sleepers have room for, where the server wakes those by itself. Were
/// polder to wake or rent for them too, the two would serve one job twice.
fn leave_to_server(listing: &Listing, classes: &HostClasses, demand: &mut [Demand]) -> u64 {
    let mut rooms = BTreeMap::<u32, Vec<(Resources, bool)>>::new();
    for (host, class) in listing.hosts.iter().zip(&classes.of_host).filter(|it| is_on_call(it.0)) {
        rooms.entry(*class).or_default().push((host.kind.total, true));
    }
    let mut in_turn: Vec<_> = demand.iter_mut().collect();
    in_turn.sort_by_key(|demand| Reverse(demand.standing.job_priority));
    let mut struck = 0;
    for demand in in_turn {
        let room_for = |(room, is_empty): &(Resources, bool)| match demand.request.times_in(*room) {
            _ if demand.whole_node => u64::from(*is_empty),
            times if demand.has_several_nodes() && !demand.span.may_share_hosts => {
                times.min(1).into()
            }
            times => times.into(),
        };
        let fitting = rooms.iter().filter(|(class, _)| demand.fits.contains(**class));
        let nodes = u64::from(demand.span.nodes);
        let jobs = (fitting.flat_map(|(_, rooms)| rooms).map(room_for).sum::<u64>() / nodes)
            .min(demand.count);
        let mut left = jobs * nodes;
        for (_, rooms) in
            rooms.iter_mut().filter(|(class, _)| jobs > 0 && demand.fits.contains(**class))
        {
            rooms.retain_mut(|host| {
                let taken = room_for(host).min(left);
                (left, *host) =
                    (left - taken, (host.0 - demand.request * taken as u32, host.1 && taken == 0));
                host.0.cores > 0 && (!demand.whole_node || taken == 0)
            });
        }
        (demand.count, struck) = (demand.count - jobs, struck + jobs);
    }
    struck
}

fn add_host(
    snapshot: &mut Snapshot,
    host: &Host,
    mut running: Vec<RunningJob>,
    (class, unmatched): (u32, u32),
    machines: &Machines,
) {
    let (now, total) = (snapshot.taken_at, host.kind.total);
    if host.is_busy && running.is_empty() {
        running.push(RunningJob { size: total - host.free, started: now, ..RunningJob::default() });
    }
    let closed_by = own_note(host).map(|(_, owner)| Name::from(owner));
    let is_down = running.is_empty()
        && matches!(host.state, HostState::Silent | HostState::Asleep { .. } | HostState::Booting);
    // Whoever took a host out of service does not want it woken.
    let is_anothers = host.is_drained && closed_by.is_none();
    let group = machines.group_of(host).filter(|_| !(is_down && is_anothers));
    let is_listed = host.state != HostState::Joining && !(is_down && group.is_some());
    let heard_at = host.heard_at.unwrap_or(now);
    if let Some(group) = group {
        let class = if is_on_call(host) { unmatched } else { class };
        let offers = vec![Offer { class, total, fixed_slot: None }];
        let nodes = vec![snapshot.nodes.len()];
        let presence = Presence { nodes, heard_at, closed_by, ..Presence::default() };
        snapshot.machines.push(Machine {
            group,
            personalities: vec![Personality { offers }],
            presence: is_listed.then_some(presence),
            ..machines.describe(host)
        });
    }
    if !is_listed {
        return;
    }
    let (name, node) = (host.name.clone(), snapshot.nodes.len());
    let worker =
        |speed| RentedWorker { name: name.clone(), node, heard_at, jobs_started: 0, speed };
    snapshot.cloud.workers.extend(host.rented_speed.map(worker));
    // One that is down stays in the list, so that `why` can tell, but adds nothing to the farm.
    let is_lost = matches!(&host.state, HostState::Unusable(it) if ["down", "not_responding", "unknown"].contains(&&**it));
    let total = if (is_down || (is_lost && running.is_empty())) && host.rented_speed.is_none() {
        Resources::default()
    } else {
        total
    };
    let free = host.free.least(total);
    let (barrier, hold) = (barrier(host), host.hold.clone());
    snapshot.nodes.push(Node {
        name,
        class,
        total,
        free,
        fixed_slot: None,
        running,
        barrier,
        hold,
        closes_whole: true,
        has_owner: false,
        started: None,
    });
}

fn barrier(host: &Host) -> Option<CannotHold> {
    let closed = |state: &str| Some(CannotHold::Closed { state: state.into() });
    match &host.state {
        _ if host.is_drained => Some(CannotHold::Draining { reason: host.note.clone() }),
        HostState::Unusable(state) => closed(state),
        HostState::Silent => closed("down"),
        HostState::Asleep { .. } => closed("powered down"),
        HostState::Booting | HostState::Joining => closed("booting"),
        HostState::Up => host.rented_speed.map(|_| CannotHold::Rented).or(host.barrier.clone()),
    }
}
