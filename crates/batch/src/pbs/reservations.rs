//! OpenPBS's advance, standing and maintenance reservations.

use std::collections::HashMap;

use polder_model::{CannotHold, Name, Seconds, Timestamp, short};

use super::downtimes::of_reservation;
use super::nodes::{PbsNode, RESERVED};
use super::records::Record;
use super::request::shares_of_vnodes;
use crate::cluster::{HostState, Reserved};

/// A block that is gathered this shortly before a reservation would be of no use to most jobs.
const TOO_SOON: Seconds = Seconds::hours(1);

/// Gives each node its parts of these reservations. What one that has begun keeps is not in use,
/// although the server counts it as assigned.
pub(super) fn show(reservations: &[Record], nodes: &mut [PbsNode], now: Timestamp) {
    let positions: HashMap<Name, usize> = nodes
        .iter()
        .enumerate()
        .map(|(position, node)| (node.host.name.clone(), position))
        .collect();
    for reservation in reservations {
        let Some((start, end)) =
            reservation.moment("reserve_start").zip(reservation.moment("reserve_end"))
        else {
            continue;
        };
        let has_begun = reservation.get("reserve_state") == "RESV_RUNNING" || start <= now;
        let is_exclusive = reservation.get("Resource_List.place").contains("excl");
        let name = Name::from(reservation.get("queue"));
        for (node, size) in shares_of_vnodes(reservation.get("resv_nodes")) {
            let Some(PbsNode { host, has_jobs, is_full, .. }) =
                positions.get(&node).map(|at| &mut nodes[*at])
            else {
                continue;
            };
            if has_begun && !*is_full {
                host.free = (host.free + size).least(host.kind.total);
                host.is_busy = *has_jobs;
            }
            if let Some(downtime) = of_reservation(reservation) {
                if has_begun && host.state == HostState::Unusable(RESERVED.into()) {
                    host.state = HostState::Up;
                }
                host.add_downtime(
                    downtime,
                    (if has_begun { start.min(now) } else { start }, end),
                    now,
                );
                continue;
            }
            if start <= now + TOO_SOON {
                let reason = format!("the reservation {} has it", short(&name)).into();
                host.barrier = Some(CannotHold::Unholdable { reason });
            }
            let size = if is_exclusive { host.kind.total } else { size };
            let start = if has_begun { start.min(now) } else { start };
            host.reservations.push(Reserved {
                name: name.clone(),
                size,
                start,
                end: end.max(now + Seconds(1)),
                is_downtime: false,
            });
        }
    }
}
