//! Puts a job to the planner as so many equal requests, such that the planner finds room for it
//! just when its scheduler would. A job that has no such shape is not demand.

use polder_model::{Name, NodeClasses, NotDemandCause, Resources, Span};

use super::listing::custom;
use super::needs::{Room, Share};
use super::placement::{Farm, Placement};
use super::rooms::Obstacle;
use super::{Kind, Memory, Needs, Parts, Sharing};

#[derive(Clone, Default)]
pub(super) struct Shape {
    pub request: Resources,
    pub span: Span,
    pub whole_node: bool,
    pub fits: NodeClasses,
    /// The positions of hosts that are of those classes, and yet of no use to it for now.
    pub barred: Vec<(usize, Obstacle)>,
    pub fits_now: bool,
    pub hindrance: Option<(NotDemandCause, Name)>,
}

/// One way to cut a job into equal requests.
struct Cut {
    parts: Parts,
    share: Share,
    span: Span,
    whole_node: bool,
}

/// A shape, and what the planner will make of it.
struct Trial {
    shape: Shape,
    has_room: bool,
    has_hosts: bool,
    /// With the hosts that are barred, and without those that the server wakes by itself.
    has_hosts_in_all: bool,
    has_hosts_awake: bool,
}

pub(super) fn shape(farm: &Farm, needs: &Needs) -> Shape {
    let placement = farm.place(needs);
    let Placement { fits_now, fits_ever, .. } = placement;
    let (mut first, mut barred) = (None::<Trial>, None);
    for cut in cuts(farm, &placement) {
        let trial = attempt(farm, &placement, &cut);
        if fits_ever && trial.has_hosts && trial.has_room == fits_now {
            let is_left = trial.shape.span.nodes > 1 && !trial.has_hosts_awake;
            let hindrance = is_left.then(|| (NotDemandCause::LeftToWake, "".into()));
            return Shape { hindrance, ..trial.shape };
        }
        if trial.has_hosts_in_all && !trial.has_hosts && barred.is_none() {
            barred = trial.shape.barred.iter().map(|(_, obstacle)| obstacle.clone()).min();
        }
        if first
            .as_ref()
            .is_none_or(|first| first.shape.fits.is_empty() && !trial.shape.fits.is_empty())
        {
            first = Some(trial);
        }
    }
    let other = |why: &str| Some((NotDemandCause::Other, why.into()));
    let hindrance = match barred {
        _ if !fits_ever && first.as_ref().is_some_and(|first| !first.has_hosts_in_all) => None,
        _ if !fits_ever => other("the nodes that match could not hold all of it, even when empty"),
        Some(obstacle) if !fits_now => Some((
            obstacle.cause(),
            format!("it is kept off its nodes by {}", obstacle.describe()).into(),
        )),
        _ if !fits_now && !placement.needs.named.is_empty() => {
            other("it waits for the nodes that it names, and for others beside them")
        }
        _ => {
            return Shape {
                hindrance: Some(not_understood("it needs nodes in unequal parts")),
                ..Shape::default()
            };
        }
    };
    Shape { hindrance, barred: Vec::new(), ..first.map(|first| first.shape).unwrap_or_default() }
}

/// For a job about which polder can be sure of nothing.
pub(crate) fn not_understood(what: &str) -> (NotDemandCause, Name) {
    (NotDemandCause::NotUnderstood, what.into())
}

/// The best come first. A cut that asks for less than the job needs is tried only if the job has
/// room now, since nothing is then held, woken or rented for it.
fn cuts<'a>(farm: &Farm, placement: &'a Placement) -> impl Iterator<Item = Cut> + use<'a> {
    let Placement { needs, fits_now, .. } = placement;
    let named = farm.classes.named_hosts(needs);
    let is_kept_from_others = needs.sharing == Sharing::OwnJobs && !fits_now;
    let is_whole =
        is_kept_from_others || matches!(needs.sharing, Sharing::WholeHosts | Sharing::AllMemory);
    let total = needs.chunks.iter().map(|chunk| chunk.count).fold(0, u32::saturating_add);
    let widest = (total > 0).then(|| Parts { count: total, ..needs.parts.clone() });
    let narrowest = widest.clone().filter(|_| *fits_now).map(|widest| {
        let cores = needs.chunks.iter().map(|chunk| chunk.cores).min().unwrap_or(1);
        Parts { cores, memory: Memory::Part(0), gres: Vec::new(), ..widest }
    });
    let sizes = [Some(needs.parts.clone()), widest, narrowest].into_iter().flatten();
    let ways = [(is_whole, true), (false, is_whole && (*fits_now || is_kept_from_others))];
    let ways = ways.into_iter().filter(|(_, is_tried)| *is_tried).map(|(whole_node, _)| whole_node);
    ways.flat_map(move |whole_node| sizes.clone().map(move |parts| (parts, whole_node))).flat_map(
        move |(parts, whole_node)| {
            let is_exact = is_divisible(&parts) && named == 0;
            let apart =
                (parts.most_hosts() > 1 && !whole_node && (is_exact || *fits_now)).then(|| Cut {
                    parts: parts.clone(),
                    share: Share { parts: 1, devices: 0 },
                    span: Span { nodes: parts.count, may_share_hosts: true },
                    whole_node,
                });
            let (before, after) =
                if parts.are_chunks && is_exact { (apart, None) } else { (None, apart) };
            // Other hosts would not do in place of those that it names.
            let fewest = parts.hosts.0.max(named.try_into().unwrap_or(u32::MAX)).max(1);
            let most = if named > 0 && !fits_now { named as u32 } else { parts.most_hosts() };
            let even = host_counts(parts.clone(), fewest, most).map(move |nodes| Cut {
                share: parts.spread_over(nodes),
                parts: parts.clone(),
                span: Span { nodes, may_share_hosts: false },
                whole_node,
            });
            before.into_iter().chain(even).chain(after)
        },
    )
}

/// Whether each part needs the same wherever the others are.
fn is_divisible(parts: &Parts) -> bool {
    matches!(parts.memory, Memory::Part(_) | Memory::Core(_) | Memory::Host(0))
        && (parts.gres_per_host.is_empty() && parts.gres_per_job.is_none())
        && (parts.hosts.0 <= 1 && parts.most_hosts() >= parts.count)
        && (parts.on_a_host.0 <= 1 && parts.on_a_host.1 >= parts.count)
        && parts.least_cores_on_a_host <= parts.cores
}

/// Those numbers of hosts at which each host's share shrinks. Beyond the first few, it must shrink
/// by a tenth, which bounds the work for a job of a million tasks.
fn host_counts(parts: Parts, fewest: u32, most: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(fewest), move |hosts| {
        let Share { parts: each, devices } = parts.spread_over(*hosts);
        let next = |all: u64, each: u64| {
            (each > 1).then(|| all.div_ceil((each - each / 10).min(each - 1)))
        };
        let of_job = parts.gres_per_job.as_ref().and_then(|gres| next(gres.count, devices));
        let of_parts = next(parts.count.into(), each.into()).filter(|_| each > parts.on_a_host.0);
        of_parts.into_iter().chain(of_job).min()?.try_into().ok()
    })
    .take_while(move |hosts| *hosts <= most)
}

fn attempt(farm: &Farm, placement: &Placement, cut: &Cut) -> Trial {
    let (Placement { needs, is_allowed, fits_now, .. }, classes) = (placement, farm.classes);
    let Cut { parts, share, span, whole_node } = cut;
    let only_named = classes.named_hosts(needs) >= span.nodes.into() && !span.may_share_hosts;
    // A part that is planned by itself needs at least what any host of the job must give.
    let tested = if span.may_share_hosts { parts.least() } else { *share };
    let fitting = (0..classes.unmatched()).filter(|class| {
        is_allowed[*class as usize]
            && (!only_named || classes.is_named(*class, needs))
            && parts.fits(tested, &needs.empty(classes.kind(*class)))
    });
    let fitting: Vec<u32> = fitting.collect();
    let request = request(farm, placement, cut, &fitting);
    let places = |kind: &Kind, room: Resources| {
        let cores = if *whole_node { kind.total.cores } else { request.cores };
        let times = Resources { cores, ..request }.times_in(room);
        u64::from(if span.may_share_hosts { times } else { times.min(1) })
    };
    let fits: NodeClasses = fitting.iter().copied().collect();
    let (mut barred, mut lost, mut with_room) = (Vec::new(), 0, 0);
    for alikes in farm.alikes.iter().filter(|alikes| fits.contains(alikes.class)) {
        let (host, hosts, now) = (alikes.host, alikes.hosts.len() as u64, farm.listing.taken_at);
        let seen = if alikes.is_open { places(&host.kind, host.free) } else { 0 };
        let is_false = |(room, _): &(_, _)| match span.may_share_hosts {
            true => parts.capacity(room).is_none_or(|most| {
                !fits_now && u64::from(most.parts) < seen.min(parts.count.into())
            }),
            false => !parts.fits(*share, room),
        };
        let obstacle = alikes.once_empty(needs, now).filter(|(room, _)| !parts.fits(tested, room));
        match obstacle.or_else(|| (seen > 0).then(|| alikes.now(needs, now)).filter(is_false)) {
            Some((_, obstacle)) => {
                barred.extend(alikes.hosts.iter().map(|host| (*host, obstacle.clone())));
                lost += hosts * places(&host.kind, host.kind.total);
            }
            None => with_room += hosts * seen,
        }
    }
    let (mut in_all, mut on_call, mut can_be_rented) = (0, 0, false);
    for class in &fitting {
        let (census, kind) = (farm.census[*class as usize], classes.kind(*class));
        in_all += census.hosts * places(kind, kind.total);
        on_call += census.on_call * places(kind, kind.total);
        can_be_rented |= census.can_be_rented && !only_named;
    }
    let are_enough = |places: u64| can_be_rented || places >= span.nodes.into();
    let (span, whole_node, fits_now) = (*span, *whole_node, *fits_now);
    Trial {
        shape: Shape { request, span, whole_node, fits, barred, fits_now, hindrance: None },
        has_room: with_room >= span.nodes.into(),
        has_hosts: are_enough(in_all - lost),
        has_hosts_in_all: are_enough(in_all),
        has_hosts_awake: are_enough(in_all - on_call),
    }
}

/// The least that one of the requests takes on any class that it fits.
fn request(farm: &Farm, placement: &Placement, cut: &Cut, fitting: &[u32]) -> Resources {
    let Placement { needs, fits_now, .. } = placement;
    let Cut { parts, share, span, whole_node } = cut;
    let plain = Kind::default();
    let bare = Room { is_whole: false, ..needs.empty(&plain) };
    if span.may_share_hosts {
        let memory = match parts.memory {
            Memory::Host(_) => Memory::Host(0),
            memory => memory,
        };
        let part = Parts {
            count: 1,
            cores: parts.cores,
            memory,
            gres: parts.gres.clone(),
            ..Parts::default()
        };
        let custom = custom(&farm.listing.custom_resources, &parts.gres);
        return Resources { custom, ..part.size(*share, &bare) };
    }
    let empty = fitting.iter().map(|class| needs.empty(farm.classes.kind(*class)));
    // What is left of a socket may be less than the job would get of any empty host.
    let leftovers = farm.alikes.iter().filter(|alikes| {
        *fits_now
            && alikes.host.kind.cores_at_a_time > 1
            && fitting.binary_search(&alikes.class).is_ok()
    });
    let leftovers = leftovers.map(|alikes| alikes.now(needs, farm.listing.taken_at).0);
    let sizes = empty.chain(leftovers.filter(|room| parts.fits(*share, room))).map(|room| {
        let size = parts.size(*share, &Room { is_whole: room.is_whole && *whole_node, ..room });
        Resources { cores: if *whole_node { room.kind.total.cores } else { size.cores }, ..size }
    });
    let size = sizes.reduce(Resources::least).unwrap_or_else(|| parts.size(*share, &bare));
    let gres = Vec::from_iter(parts.gres_of(*share));
    Resources { custom: custom(&farm.listing.custom_resources, &gres), ..size }
}
