//! Downtimes as reservations. Slurm then starts only the jobs whose time limits end before them.

use std::collections::BTreeSet;

use polder_model::{Downtime, DowntimeCause, Name};
use polder_process::{CallError, CallResult, Clock, SystemClock};
use polder_tools::plain;
use polder_tools::slurm::{date, in_utc};

use super::reservations::{self, LEAST_LIFE};
use super::{Slurm, update_node};
use crate::cluster::{Booking, Host, LONGEST_DOWNTIME};

/// Why Slurm marks a node down that has rebooted without its order, unless `ReturnToService=2`.
const REBOOTED: &str = "Node unexpectedly rebooted";

pub(super) fn bookings(slurm: &Slurm, owner: &str) -> Result<Vec<Booking>, CallError> {
    let ours = reservations::list(&slurm.tools)?.into_iter().filter_map(|reservation| {
        let (_, downtime) = reservation.downtime().filter(|(holder, _)| *holder == owner)?;
        let hosts = reservation.nodes.iter().map(|node| node.as_str().into()).collect();
        Some(Booking { id: reservation.name, downtime, hosts })
    });
    Ok(ours.collect())
}

pub(super) fn book(
    slurm: &Slurm,
    owner: &str,
    downtime: Downtime,
    hosts: &BTreeSet<Name>,
    known: Option<&Booking>,
) -> CallResult {
    let name =
        known.map_or_else(|| format!("{owner}_{}", downtime.label()), |known| known.id.clone());
    let name = format!("reservationname={name}");
    let nodes: Result<Vec<_>, _> = hosts.iter().map(|host| plain(host)).collect();
    let nodes = format!("nodes={}", nodes?.join(","));
    let start = downtime.from.max(SystemClock.now());
    let end = downtime.until.unwrap_or(start + LONGEST_DOWNTIME).max(start + LEAST_LIFE);
    let (start, end) = (format!("starttime={}", date(start)), format!("endtime={}", date(end)));
    // Both may overlap the site's. Slurm's accounts show the first as planned down time.
    let flags = if downtime.cause == DowntimeCause::Cap {
        "flags=OVERLAP,IGNORE_JOBS"
    } else {
        "flags=MAINT,IGNORE_JOBS"
    };
    let arguments: &[&str] = match known {
        None => &["create", "reservation", &name, &nodes, "users=root", &start, &end, flags],
        Some(_) if hosts.is_empty() => &["delete", &name],
        Some(_) => &["update", &name, &nodes],
    };
    in_utc(&slurm.tools, "scontrol", arguments).map(drop)
}

pub(super) fn accept_reboot(slurm: &Slurm, host: &Host) -> CallResult {
    if host.is_drained && host.note.starts_with(REBOOTED) {
        update_node(&slurm.tools, &host.name, &["state=resume"])
    } else {
        Ok(())
    }
}
