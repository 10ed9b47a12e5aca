//! Reads reservations: the site's, which bar nodes, and those that are polder's holds and downtimes.

use std::collections::{BTreeMap, BTreeSet};

use polder_formats::pbs::cores_in;
use polder_formats::slurm::moment;
use polder_model::{
    CannotHold, Downtime, Name, Resources, Seconds, SeenHold, Threshold, Timestamp, short,
};
use polder_process::{CallError, failed};
use polder_tools::Tools;
use polder_tools::slurm::pair;

use super::nodes::MAINTENANCE;
use super::rented::END_PREFIX;
use crate::cluster::{Host, HostState, Reserved, hostlist};

const HOLD_MARK: &str = "_hold_";
/// Follows the mark in the name of the reservation that no job is let into.
const SHUT: &str = "shut_";
/// A reservation cannot be given an end that is nearer than this.
pub(super) const LEAST_LIFE: Seconds = Seconds(2);
/// Slurm lets no two overlap, so a hold must be over before the site's begins.
const TOO_SOON: Seconds = Seconds::hours(1);

#[derive(Clone)]
pub(super) struct Reservation {
    pub name: String,
    pub nodes: BTreeSet<String>,
    /// For each node of which it has only some cores, how many.
    pub cores: BTreeMap<String, u32>,
    pub start: Timestamp,
    pub end: Timestamp,
}

/// The start of the name of `owner`'s reservation for such jobs. The time of its making follows,
/// since one that has ended keeps its name for as long as its jobs run.
pub(super) fn hold_prefix(owner: &str, wide: Threshold) -> String {
    let Threshold {
        least: Resources { cores, memory_mib, gpus, custom, .. },
        max_cores,
        nodes,
        ..
    } = wide;
    let most = max_cores.map(|most| format!("-{most}")).unwrap_or_default();
    let custom = custom.iter().zip('w'..='z').filter(|(amount, _)| **amount > 0);
    let rarer = custom
        .chain((nodes > 1).then_some((&nodes, 'n')))
        .map(|(amount, letter)| format!("{amount}{letter}"));
    format!("{owner}{HOLD_MARK}{cores}{most}c{memory_mib}m{gpus}g{}_", String::from_iter(rarer))
}

pub(super) fn shut_prefix(owner: &str) -> String {
    format!("{owner}{HOLD_MARK}{SHUT}")
}

pub(super) fn is_hold(name: &str) -> bool {
    name.starts_with("polder") && name.contains(HOLD_MARK)
}

impl Reservation {
    pub fn holder(&self) -> Option<&str> {
        self.name.rsplit_once(HOLD_MARK).filter(|_| is_hold(&self.name)).map(|it| it.0)
    }

    /// With its owner, if it is one of some polder's downtimes.
    pub fn downtime(&self) -> Option<(&str, Downtime)> {
        Downtime::from_label(&self.name).filter(|(owner, _)| owner.starts_with("polder"))
    }

    fn is_sites(&self) -> bool {
        !is_hold(&self.name) && !self.name.starts_with(END_PREFIX)
    }

    pub fn is_ending(&self, now: Timestamp) -> bool {
        self.end <= now + LEAST_LIFE
    }
}

pub(super) fn list(tools: &Tools) -> Result<Vec<Reservation>, CallError> {
    let text = tools.run("scontrol", &["-o", "show", "reservation"])?;
    let read = |line: &str| {
        let time = |key| {
            moment(pair(line, key))
                .ok_or_else(|| failed(format!("a reservation has no {key}: {}", short(line))))
        };
        let nodes = hostlist::expand(pair(line, "Nodes"))?.into_iter().collect();
        let name = pair(line, "ReservationName").to_owned();
        let parts = line.split(" NodeName=").skip(1).filter_map(|part| {
            Some((part.split(' ').next()?.to_owned(), cores_in(pair(part, "CoreIDs"))?))
        });
        Ok(Reservation {
            name,
            nodes,
            cores: parts.collect(),
            start: time("StartTime")?,
            end: time("EndTime")?,
        })
    };
    text.lines().filter(|line| line.starts_with("ReservationName=")).map(read).collect()
}

/// When the site's reservations begin that have yet to, sorted.
pub(super) fn starts(reservations: &[Reservation], now: Timestamp) -> Vec<Timestamp> {
    let coming =
        reservations.iter().filter(|it| it.is_sites() && it.start > now && !it.nodes.is_empty());
    BTreeSet::from_iter(coming.map(|reservation| reservation.start)).into_iter().collect()
}

/// A host that is in maintenance only for polder's own downtime is as fit as ever.
pub(super) fn overlook_downtime(reservations: &[Reservation], host: &mut Host) {
    let is_ours = |reservation: &Reservation| {
        reservation.downtime().is_some() && reservation.nodes.contains(&*host.name)
    };
    if matches!(&host.state, HostState::Unusable(state) if **state == *MAINTENANCE)
        && reservations.iter().any(is_ours)
    {
        host.state = HostState::Up;
    }
}

/// `hosts` are sorted by name.
pub(super) fn show(reservations: &[Reservation], hosts: &mut [Host], now: Timestamp) {
    hosts.iter_mut().for_each(|host| overlook_downtime(reservations, host));
    let is_shown = |it: &&Reservation| !it.is_ending(now) && !it.name.starts_with(END_PREFIX);
    for reservation @ Reservation { start, end, .. } in reservations.iter().filter(is_shown) {
        let name = Name::from(&*reservation.name);
        let why = Name::from(format!("the reservation {} has it", short(&name)));
        for node in &reservation.nodes {
            let Ok(position) = hosts.binary_search_by(|host| (*host.name).cmp(node)) else {
                continue;
            };
            let (host, cores) = (&mut hosts[position], reservation.cores.get(node));
            if let Some(downtime) = reservation.downtime() {
                host.add_downtime(downtime, (*start, *end), now);
                continue;
            }
            let has_it_all = cores.is_none() && *start <= now;
            match (reservation.holder(), &host.state) {
                (Some(owner), _) => host.hold = Some(SeenHold { owner: owner.into(), until: *end }),
                // It must stay a sleeper, for polder to end a drain of its own.
                (None, HostState::Asleep { .. }) if has_it_all && host.is_drained => {}
                // Slurm would wake a sleeper only for the reservation's own jobs.
                (None, HostState::Up | HostState::Asleep { .. }) if has_it_all => {
                    host.state = HostState::Unusable(why.clone());
                }
                (None, _) => {
                    let cpus = |cores: &u32| {
                        Resources::new(cores.saturating_mul(host.kind.threads.max(1)), 0)
                    };
                    let size = cores.map_or(host.kind.total, cpus);
                    host.reservations.push(Reserved {
                        name: name.clone(),
                        size,
                        start: *start,
                        end: *end,
                        is_downtime: false,
                    });
                    if *start <= now + TOO_SOON {
                        host.barrier = Some(CannotHold::Unholdable { reason: why.clone() });
                    }
                }
            }
        }
    }
}
