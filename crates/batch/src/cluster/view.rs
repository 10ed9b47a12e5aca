//! Turns a listing into the planner's snapshot.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use polder_model::{
    CannotHold, Demand, JobClass, JobHints, Machine, Name, Node, NodeClasses, NotDemandCause,
    Offer, Personality, Presence, Priorities, RentedWorker, Resources, RunningJob, Shares,
    Snapshot, Span, short,
};

use super::fit::{FinerClasses, HostClasses};
use super::listing::custom;
use super::machines::Machines;
use super::placement::Farm;
use super::rooms::Obstacle;
use super::shape::{Shape, not_understood, shape};
use super::{Ask, Host, HostState, Kind, Listing, Notices, Run, Stage, backfill, own_note};
use crate::job_classes::JobClasses;
use crate::not_demand::NotDemandTally;

/// What ties a snapshot to the listing that it was made from.
#[derive(Default)]
pub(super) struct Evidence {
    pub classes: HostClasses,
    /// For each host of the listing, its class in the snapshot.
    pub class_of_host: Vec<u32>,
    pub groups: Vec<Group>,
    /// For each job of the listing that waits.
    pub group_of_job: Vec<Option<usize>>,
    /// For each host of the listing, whether it is a node of the snapshot.
    pub is_node: Vec<bool>,
}

pub(super) struct Group {
    /// What each of its jobs would take, and of which hosts.
    pub request: Resources,
    pub span: Span,
    pub whole_node: bool,
    pub fits: NodeClasses,
    pub barred: Arc<[(usize, Obstacle)]>,
    /// Why they are not demand after all, if so.
    pub hindrance: Option<(NotDemandCause, Name)>,
    /// A position in the snapshot's demand.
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
    let mut not_demand = NotDemandTally::default();
    let mut running = vec![Vec::new(); listing.hosts.len()];
    let (mut asks, mut positions) = (Vec::<(&Ask, Demand)>::new(), HashMap::new());
    evidence.group_of_job = vec![None; listing.jobs.len()];
    for (job, group) in listing.jobs.iter().zip(&mut evidence.group_of_job) {
        match &job.stage {
            Stage::Running(run) => {
                let Run { class, started, ends_by, places, .. } = &**run;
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
                        id: Some(job.name()),
                    });
                }
            }
            Stage::Waiting { ask, since, priority, name, .. } => {
                let position = *positions.entry((&**ask, job.component)).or_insert_with(|| {
                    let standing = Priorities { job_priority: *priority, ..Priorities::default() };
                    let (jobs, waiting_since) = (job.id.clone(), *since);
                    let job_name = (*name != ask.class.batch).then(|| short(name).into());
                    asks.push((
                        ask,
                        Demand { jobs, job_name, waiting_since, standing, ..Demand::default() },
                    ));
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
            Stage::NotDemand { cause, whose, .. } => not_demand.add(*cause, whose, job.count),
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
    let rented = snapshot.cloud.offers.iter().flatten().map(|offer| offer.class);
    let farm = Farm::new(listing, &evidence.classes, rented);
    let (mut shapes, mut numbers) = (Vec::new(), HashMap::new());
    let shape_of = asks.iter().map(|(Ask { needs, .. }, _)| {
        *numbers.entry(needs).or_insert_with(|| {
            shapes.push(match farm.classes.knows_lists_of(needs) {
                true => shape(&farm, needs),
                false => Shape {
                    hindrance: Some(not_understood("its list of nodes")),
                    ..Shape::default()
                },
            });
            shapes.len() - 1
        })
    });
    let shape_of: Vec<usize> = shape_of.collect();
    let barred = |shape: &Shape| Vec::from_iter(shape.barred.iter().map(|(host, _)| *host));
    let classes = FinerClasses::new(&evidence.classes, shapes.iter().map(barred));
    let finer = shapes.iter().map(|shape| {
        (classes.fitting(&shape.fits, &barred(shape)), Arc::<[_]>::from(&shape.barred[..]))
    });
    let finer: Vec<_> = finer.collect();
    for ((ask, demand), number) in asks.iter_mut().zip(&shape_of) {
        let Shape { request, span, whole_node, .. } = shapes[*number];
        let (fits, barred) = finer[*number].clone();
        (demand.request, demand.span, demand.whole_node) = (request, span, whole_node);
        demand.class =
            job_classes.position(&JobClass { cores: request.cores, ..ask.class.clone() });
        demand.fits = fits.clone();
        let reserved = barred.iter().filter(|(_, by)| matches!(by, Obstacle::Reservation(_)));
        for seen in reserved.filter_map(|(host, _)| listing.hosts[*host].downtimes.as_ref()) {
            if let Some(next) = seen.downtimes.iter().min() {
                demand.note_drained(1, next.cause);
            }
        }
        demand.wishes = JobHints { run_time: ask.time_limit, ..JobHints::default() };
        let hindrance = shapes[*number].hindrance.clone();
        evidence.groups.push(Group {
            request,
            span,
            whole_node,
            fits,
            barred,
            hindrance,
            demand: None,
        });
    }
    tie_components(listing, &mut evidence, |group| &shapes[shape_of[group]]);
    let mut demand: Vec<Demand> = asks.into_iter().map(|(_, demand)| demand).collect();
    let mut set_aside = |cause, demand: &Demand, jobs| {
        let class = &job_classes.list[demand.class as usize];
        let batch = demand.job_name.as_ref().unwrap_or(&class.batch).clone();
        not_demand.add(cause, &JobClass { batch, ..class.clone() }, jobs);
    };
    for (demand, group) in demand.iter_mut().zip(&evidence.groups) {
        if let Some((cause, _)) = group.hindrance {
            let jobs = std::mem::take(&mut demand.count);
            set_aside(cause, demand, jobs);
        }
    }
    leave_to_server(listing, &classes.of_host, &mut demand, |demand, jobs| {
        set_aside(NotDemandCause::LeftToWake, demand, jobs);
    });
    backfill::note_room_kept(listing, &classes.of_host, &evidence.group_of_job, &mut demand);
    for (demand, group) in demand.into_iter().zip(&mut evidence.groups) {
        group.demand = (demand.count > 0).then_some(snapshot.demand.len());
        snapshot.demand.extend(group.demand.map(|_| demand));
    }

    for ((host, running), class) in listing.hosts.iter().zip(running).zip(&classes.of_host) {
        let nodes = snapshot.nodes.len();
        add_host(&mut snapshot, host, running, (*class, classes.unmatched()), machines);
        evidence.is_node.push(snapshot.nodes.len() > nodes);
    }
    evidence.class_of_host = classes.of_host;
    snapshot.job_classes = job_classes.list;
    snapshot.shares = Shares::by_job_priority(&snapshot.job_classes, &snapshot.demand);
    snapshot.not_demand = not_demand.into_list();
    (snapshot, evidence)
}

/// The components of a heterogeneous job start together. So none is demand while another is kept
/// back, and one that has room waits for those that have none.
fn tie_components<'a>(
    listing: &Listing,
    evidence: &mut Evidence,
    shape: impl Fn(usize) -> &'a Shape,
) {
    let mut jobs = HashMap::<u32, Vec<Option<usize>>>::new();
    for (job, group) in listing.jobs.iter().zip(&evidence.group_of_job) {
        if let Some((whole, _)) = job.component {
            jobs.entry(whole).or_default().push(*group);
        }
    }
    for groups in jobs.values() {
        let shapes = || groups.iter().map(|group| group.map(&shape));
        let is_kept_back =
            shapes().any(|shape| shape.is_none_or(|shape| shape.hindrance.is_some()));
        let all_fit = shapes().flatten().all(|shape| shape.fits_now);
        for group in groups.iter().flatten() {
            if is_kept_back || (!all_fit && shape(*group).fits_now) {
                let why = (
                    NotDemandCause::Dependency,
                    "it starts together with its other components".into(),
                );
                evidence.groups[*group].hindrance.get_or_insert(why);
            }
        }
    }
}

/// Strikes out the jobs that sleepers have room for, where the server wakes those by itself. Were
/// polder to wake or rent for them too, the two would serve one job twice.
fn leave_to_server(
    listing: &Listing,
    classes: &[u32],
    demand: &mut [Demand],
    mut struck: impl FnMut(&Demand, u64),
) {
    let mut rooms = BTreeMap::<u32, Vec<(Resources, bool)>>::new();
    for (host, class) in listing.hosts.iter().zip(classes).filter(|(host, _)| host.is_on_call()) {
        rooms.entry(*class).or_default().push((host.kind.total, true));
    }
    let mut in_turn: Vec<_> = demand.iter_mut().collect();
    in_turn.sort_by_key(|demand| Reverse(demand.standing.job_priority));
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
        demand.count -= jobs;
        struck(demand, jobs);
    }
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
        running.push(RunningJob { size: host.used(), started: now, ..RunningJob::default() });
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
        let class = if host.is_on_call() { unmatched } else { class };
        let offers = vec![Offer { class, total, fixed_slot: None }];
        let nodes = vec![snapshot.nodes.len()];
        // PBS would not wake a host for its reservation, and Slurm would have to at once.
        let is_reserved = host
            .reservations
            .iter()
            .any(|it| !it.is_downtime && (!machines.server_wakes || it.start <= now));
        let busy_at = is_reserved.then_some(now);
        let presence = Presence { nodes, heard_at, busy_at, closed_by, ..Presence::default() };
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
    let worker = |speed| RentedWorker {
        name: name.clone(),
        node,
        heard_at,
        speed,
        ..RentedWorker::default()
    };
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
        withheld_cores: host.withheld.cores,
        fixed_slot: None,
        running,
        barrier,
        hold,
        closes_whole: true,
        has_owner: false,
        started: host.started,
        downtimes: host.downtimes.clone(),
        cannot_drain: false,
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
