//! Reads reservations: the site's, which bar nodes, and those that are holds.

use std::collections::BTreeSet;

use polder_formats::slurm::moment;
use polder_model::{CannotHold, Resources, Seconds, SeenHold, Threshold, Timestamp, short};
use polder_process::{CallError, failed};
use polder_tools::Tools;
use polder_tools::slurm::pair;

use super::rented::END_PREFIX;
use crate::cluster::{Host, HostState, hostlist};

const HOLD_MARK: &str = "_hold_";
/// A reservation cannot be given an end that is nearer than this.
pub(super) const LEAST_LIFE: Seconds = Seconds(2);
/// Slurm lets no two overlap, so a hold must be over before the site's begins.
const TOO_SOON: Seconds = Seconds::hours(1);

#[derive(Clone)]
pub(super) struct Reservation {
    pub name: String,
    pub nodes: BTreeSet<String>,
    pub start: Timestamp,
    pub end: Timestamp,
}

/// The start of the name of `owner`'s reservation for such jobs. The time of its making follows,
/// since one that has ended keeps its name for as long as its jobs run.
pub(super) fn hold_prefix(owner: &str, wide: Threshold) -> String {
    let Threshold { least: Resources { cores, memory_mib, gpus, custom, .. }, max_cores, nodes } =
        wide;
    let most = max_cores.map(|most| format!("-{most}")).unwrap_or_default();
    let custom = custom.iter().zip('w'..='z').filter(|(amount, _)| **amount > 0);
    let rarer = custom
        .chain((nodes > 1).then_some((&nodes, 'n')))
        .map(|(amount, letter)| format!("{amount}{letter}"));
    format!("{owner}{HOLD_MARK}{cores}{most}c{memory_mib}m{gpus}g{}_", String::from_iter(rarer))
}

pub(super) fn is_hold(name: &str) -> bool {
    name.starts_with("polder") && name.contains(HOLD_MARK)
}

impl Reservation {
    pub fn holder(&self) -> Option<&str> {
        self.name.rsplit_once(HOLD_MARK).filter(|_| is_hold(&self.name)).map(|it| it.0)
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
        Ok(Reservation { name, nodes, start: time("StartTime")?, end: time("EndTime")? })
    };
    text.lines().filter(|line| line.starts_with("ReservationName=")).map(read).collect()
}

/// `hosts` are sorted by name.
pub(super) fn show(reservations: &[Reservation], hosts: &mut [Host], now: Timestamp) {
    let is_near = |it: &&Reservation| !it.is_ending(now) && it.start <= now + TOO_SOON;
    for reservation in
        reservations.iter().filter(is_near).filter(|it| !it.name.starts_with(END_PREFIX))
    {
        let why = format!("the reservation {} has it", short(&reservation.name));
        for node in &reservation.nodes {
            let Ok(position) = hosts.binary_search_by(|host| (*host.name).cmp(node)) else {
                continue;
            };
            let host = &mut hosts[position];
            match (reservation.holder(), &host.state) {
                (Some(owner), _) => {
                    host.hold = Some(SeenHold { owner: owner.into(), until: reservation.end })
                }
                // It must stay a sleeper, for polder to end a drain of its own.
                (None, HostState::Asleep { .. }) if host.is_drained => {}
                // Slurm would wake a sleeper only for the reservation's own jobs.
                (None, HostState::Up | HostState::Asleep { .. }) if reservation.start <= now => {
                    host.state = HostState::Unusable(why.as_str().into());
                }
                (None, _) => {
                    host.barrier = Some(CannotHold::Unholdable { reason: why.as_str().into() })
                }
            }
        }
    }
}
