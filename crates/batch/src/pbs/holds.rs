//! Holds nodes by moving them from the ordinary property to the wide one.
//!
//! A node that has been moved also has a marker: a property that names the polder which moved it.
//! It is added first and removed last, so that any later run can undo whatever was cut short.

use std::collections::{HashMap, HashSet};

use polder_model::{CannotHold, Name, Resources, Seconds, SeenHold, Timestamp};
use polder_process::{CallError, failed, in_parallel};

use super::Pbs;
use super::nodes::PbsNode;
use crate::cluster::{Enforcement, Gate, Host, HostState, Leftover, Waiter};

/// Ends the marker of a node that had the wide property already, and so keeps it.
const HAD_BOTH: &str = "-both";
/// A marker never lapses, so its end is always shown as this far off.
const SHOWN_LIFE: Seconds = Seconds::hours(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    /// As the site had it.
    Home,
    Wide,
    Both,
}

pub(super) fn marker_owner(property: &str) -> Option<&str> {
    property.starts_with("polder").then(|| property.trim_end_matches(HAD_BOTH))
}

/// A node that polder may move is fit for both kinds of job, whichever side it is on.
pub(super) fn show(
    pbs: &Pbs,
    PbsNode { mut host, properties, .. }: PbsNode,
    now: Timestamp,
) -> Host {
    let features = &mut host.kind.features;
    features.extend(
        properties
            .iter()
            .filter(|property| marker_owner(property).is_none())
            .map(|it| Name::from(&**it)),
    );
    let unholdable = |why: String| Some(CannotHold::Unholdable { reason: why.into() });
    match pbs.settings.sides() {
        None => {
            host.barrier =
                unholdable("the config has no pbs.ordinary_property and pbs.wide_property".into())
        }
        Some((ordinary, wide)) => {
            let is_ordinary = properties.iter().any(|property| property == ordinary);
            let mover = properties.iter().find_map(|property| marker_owner(property));
            host.hold = mover
                .filter(|_| !is_ordinary)
                .map(|it| SeenHold { owner: it.into(), until: now + SHOWN_LIFE });
            if pbs.may_move(&host.name, &properties) {
                features.extend([ordinary, wide].map(Name::from));
            } else if !is_ordinary && mover.is_none() {
                host.barrier = unholdable(format!("it lacks the property {ordinary}"));
            }
        }
    }
    features.sort();
    features.dedup();
    host
}

/// The nodes that have a marker, sorted by name.
pub(super) fn moved(pbs: &Pbs) -> Vec<Leftover> {
    let Some((ordinary, wide)) = pbs.settings.sides() else { return Vec::new() };
    let leftover = |(name, properties): (&Name, &Vec<String>)| {
        let owner = properties.iter().find_map(|property| marker_owner(property))?;
        let is_held = !properties.iter().any(|property| property == ordinary);
        let home = steps(properties, Side::Home, owner, (ordinary, wide));
        let request = |(is_added, property): &(bool, String)| {
            let request =
                pbs.server.property_request(name, &pbs.settings.resource, *is_added, property);
            request.ok().map(|request| format!("qmgr -c '{request}'"))
        };
        Some(Leftover {
            owner: owner.into(),
            host: name.clone(),
            state: match is_held {
                true => format!("held, without the property {ordinary}"),
                false => format!("with the property {wide} lent"),
            },
            turns_jobs_away: is_held,
            by_hand: home.iter().filter_map(request).collect::<Vec<_>>().join("; "),
        })
    };
    let mut moved: Vec<_> = pbs.properties.iter().filter_map(leftover).collect();
    moved.sort_by(|a, b| a.host.cmp(&b.host));
    moved
}

pub(super) fn keep(pbs: &mut Pbs, enforcement: &Enforcement) -> Vec<(Name, CallError)> {
    let Some((ordinary, wide)) = pbs.settings.sides() else {
        let is_moved =
            |all: &[String]| all.iter().any(|it| marker_owner(it) == Some(enforcement.owner));
        let lack = |name| {
            failed(format!(
                "{name} cannot be moved back; restore pbs.ordinary_property and pbs.wide_property in the config"
            ))
        };
        let moved = pbs.properties.iter().filter(|(_, all)| is_moved(all));
        return moved.map(|(name, _)| (name.clone(), lack(name))).collect();
    };
    let waiters = if enforcement.is_paused && enforcement.gates.is_empty() {
        Vec::new()
    } else {
        enforcement.waiting(|_| true)
    };
    let mut sides: HashMap<&Name, Side> = enforcement
        .gates
        .iter()
        .map(|gate| (&gate.host.name, side_of(gate, enforcement, &waiters, ordinary)))
        .collect();
    if !enforcement.is_paused {
        let wide_only = waiters.iter().filter(|waiter| needs(waiter, wide));
        lend(pbs, enforcement, wide_only, &mut sides);
    }

    let mut failures = Vec::new();
    let mut moves = Vec::new();
    for (name, properties) in &pbs.properties {
        let side = sides.get(name).copied().unwrap_or(Side::Home);
        // A queue that cannot be seen may still have the job that the node was lent for.
        let is_lent = properties.iter().any(|property| property == ordinary);
        if side == Side::Home && is_lent && !enforcement.listing.is_whole && !enforcement.is_paused
        {
            continue;
        }
        match properties
            .iter()
            .filter_map(|property| marker_owner(property))
            .find(|it| *it != enforcement.owner)
        {
            Some(_) if side == Side::Home => {}
            Some(other) => failures.push((
                name.clone(),
                failed(format!("another manager, {other:?}, holds {name:?}")),
            )),
            None => moves
                .push((name.clone(), steps(properties, side, enforcement.owner, (ordinary, wide)))),
        }
    }
    moves.retain(|(_, steps)| !steps.is_empty());
    let outcomes = in_parallel(&moves, |(name, steps)| {
        let take = |(is_added, property): &(bool, String)| {
            pbs.server.change_property(name, &pbs.settings.resource, *is_added, property)
        };
        steps.iter().enumerate().find_map(|(done, step)| Some((done, take(step).err()?)))
    });
    if moves.iter().flat_map(|(_, steps)| steps).any(|(is_added, _)| *is_added) {
        pbs.server.start_a_cycle();
    }
    for ((name, steps), failure) in moves.into_iter().zip(outcomes) {
        let properties = pbs.properties.entry(name.clone()).or_default();
        for (is_added, property) in
            steps.into_iter().take(failure.as_ref().map_or(usize::MAX, |it| it.0))
        {
            properties.retain(|it| *it != property);
            properties.extend(is_added.then_some(property));
        }
        failures.extend(failure.map(|(_, error)| (name, error)));
    }
    failures
}

fn needs(waiter: &Waiter, property: &str) -> bool {
    waiter.ask.needs.features.split('&').any(|it| it == property)
}

/// A wide job in an ordinary queue can take its block only once the ordinary property is back.
fn side_of(gate: &Gate, enforcement: &Enforcement, waiters: &[Waiter], ordinary: &str) -> Side {
    let could_start = |waiter: &&Waiter| {
        let request = enforcement.request_on(waiter, gate.position);
        request.is_some_and(|it| {
            gate.hold.wide.lets_in(it, waiter.span().nodes > 1) && it.fits_in(gate.host.free)
        })
    };
    let is_for_ordinary = || {
        gate.hold.is_ready(gate.host.free)
            && waiters.iter().find(could_start).is_some_and(|it| needs(it, ordinary))
    };
    if gate.is_shut && !is_for_ordinary() { Side::Wide } else { Side::Both }
}

/// A node that has room needs no hold, but the multi-core queue can use it only with the property.
fn lend<'a, 'b: 'a>(
    pbs: &Pbs,
    enforcement: &Enforcement<'b>,
    waiters: impl Iterator<Item = &'a Waiter<'a>>,
    sides: &mut HashMap<&'b Name, Side>,
) {
    let is_open =
        |host: &Host| host.state == HostState::Up && !host.is_drained && host.free.cores > 0;
    let hosts = enforcement.listing.hosts.iter().enumerate().filter(|(_, host)| is_open(host));
    let mut rooms: Vec<(usize, &Host, Resources)> =
        hosts.map(|(at, host)| (at, host, host.free)).collect();
    let properties = |host: &Host| pbs.properties.get(&host.name).map_or(&[][..], Vec::as_slice);
    // Nodes that have the property come first, so that no other is moved needlessly.
    rooms.sort_by_key(|(_, host, _)| {
        !properties(host).iter().any(|it| Some(it) == pbs.settings.wide_property.as_ref())
    });
    let mut passed_over = HashSet::new();
    for waiter in waiters {
        let (span, mut taken) = (waiter.span(), HashSet::new());
        for _ in 0..span.nodes {
            let take = |(position, host, room): &mut (usize, &'b Host, Resources)| {
                let request = enforcement
                    .request_on(waiter, *position)
                    .filter(|request| request.fits_in(*room))?;
                (span.may_share_hosts || taken.insert(*position)).then(|| *room -= request)?;
                Some(*host)
            };
            let found =
                (!passed_over.contains(&waiter.kind)).then(|| rooms.iter_mut().find_map(take));
            let Some(host) = found.flatten() else {
                passed_over.insert(waiter.kind);
                break;
            };
            let is_others = properties(host)
                .iter()
                .filter_map(|it| marker_owner(it))
                .any(|it| it != enforcement.owner);
            if pbs.may_move(&host.name, properties(host)) && !is_others {
                sides.entry(&host.name).or_insert(Side::Both);
            }
        }
    }
}

/// Each step says whether a property is added, and which. At no point has a node neither.
fn steps(
    properties: &[String],
    side: Side,
    owner: &str,
    (ordinary, wide): (&str, &str),
) -> Vec<(bool, String)> {
    let has = |property: &str| properties.iter().any(|it| it == property);
    let marked = properties.iter().find(|property| marker_owner(property) == Some(owner));
    let fresh = || format!("{owner}{}", if has(wide) { HAD_BOTH } else { "" });
    let marker = marked.cloned().unwrap_or_else(fresh);
    let wanted = match side {
        Side::Home if marked.is_none() => vec![],
        Side::Both if marked.is_none() && has(wide) => vec![],
        Side::Home => vec![(true, ordinary), (marker.ends_with(HAD_BOTH), wide), (false, &*marker)],
        Side::Wide => vec![(true, &*marker), (true, wide), (false, ordinary)],
        Side::Both => vec![(true, &*marker), (true, wide), (true, ordinary)],
    };
    let to_take = wanted.into_iter().filter(|(is_added, property)| *is_added != has(property));
    to_take.map(|(is_added, property)| (is_added, property.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn going_home_undoes_any_moves_however_they_were_cut_short(
            had_both: bool,
            moves in prop::collection::vec((0..3usize, 0..4usize), 0..8),
        ) {
            let home: Vec<String> = ["avx", "el9", "mc"][..2 + usize::from(had_both)].iter().map(|it| it.to_string()).collect();
            let mut properties = home.clone();
            for (side, length) in moves.into_iter().chain([(0, 3)]) {
                let side = [Side::Home, Side::Wide, Side::Both][side];
                for (is_added, property) in steps(&properties, side, "polder-1", ("el9", "mc")).into_iter().take(length) {
                    properties.retain(|it| *it != property);
                    properties.extend(is_added.then_some(property));
                    prop_assert!(properties.iter().any(|property| property == "el9" || property == "mc"));
                }
            }
            properties.sort();
            prop_assert_eq!(properties, home);
        }
    }
}
