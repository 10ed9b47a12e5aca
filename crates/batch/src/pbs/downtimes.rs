//! Downtimes as OpenPBS's maintenance reservations. Torque has none, so there a node is marked
//! offline, with a note that names the downtime.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{Downtime, Name, Seconds, SeenDowntimes, Timestamp, host_of, short};
use polder_process::{CallError, CallResult, Clock, SystemClock, failed};
use polder_tools::plain;

use super::Pbs;
use super::nodes::{self, PbsNode};
use super::records::Record;
use super::request::shares_of_vnodes;
use super::server::Flavour;
use crate::cluster::{Booking, Host, LONGEST_DOWNTIME, Notices, own_note};

const DRAINED_BY: &str = "drained by ";
/// The server refuses a start that has passed when the request reaches it.
const TIME_TO_BOOK: Seconds = Seconds(3);

/// With its owner, if the reservation is one of some polder's downtimes.
pub(super) fn of_reservation(reservation: &Record) -> Option<(&str, Downtime)> {
    Downtime::from_label(reservation.get("Reserve_Name"))
        .filter(|(owner, _)| owner.starts_with("polder"))
}

/// Shows an offline mark that is only a downtime's as that, and not as somebody's drain.
pub(super) fn read_mark(host: &mut Host) {
    let label = host.note.split("; ").find_map(|part| part.strip_prefix(DRAINED_BY));
    if let Some((owner, downtime)) =
        label.and_then(Downtime::from_label).filter(|_| host.is_drained)
    {
        host.downtimes = Some(SeenDowntimes { owner: owner.into(), downtimes: vec![downtime] });
        (host.is_in_downtime, host.is_drained) = (true, own_note(host).is_some());
    }
}

pub(super) fn bookings(pbs: &Pbs, owner: &str) -> Result<Vec<Booking>, CallError> {
    if pbs.server.flavour()? == Flavour::OpenPbs {
        let ours = pbs.server.reservations()?.into_iter().filter_map(|reservation| {
            let (_, downtime) =
                of_reservation(&reservation).filter(|(holder, _)| *holder == owner)?;
            let hosts =
                shares_of_vnodes(reservation.get("resv_nodes")).into_iter().map(|(node, _)| node);
            Some(Booking { id: reservation.name.clone(), downtime, hosts: hosts.collect() })
        });
        return Ok(ours.collect());
    }
    let mut marked = BTreeMap::<Downtime, BTreeSet<Name>>::new();
    for PbsNode { host, .. } in nodes::list(pbs, &mut Notices::default())?.0 {
        for downtime in host
            .downtimes
            .iter()
            .filter(|seen| *seen.owner == *owner)
            .flat_map(|seen| &seen.downtimes)
        {
            marked.entry(*downtime).or_default().insert(host.name.clone());
        }
    }
    Ok(marked
        .into_iter()
        .map(|(downtime, hosts)| Booking { id: String::new(), downtime, hosts })
        .collect())
}

pub(super) fn book(
    pbs: &Pbs,
    owner: &str,
    downtime: Downtime,
    hosts: &BTreeSet<Name>,
    known: Option<&Booking>,
) -> CallResult {
    let name = format!("{owner}_{}", downtime.label());
    if pbs.server.flavour()? == Flavour::Torque {
        return mark(
            pbs,
            &name,
            hosts,
            &known.map(|known| known.hosts.clone()).unwrap_or_default(),
        );
    }
    // The hosts of a reservation cannot be changed.
    if !hosts.is_empty() {
        reserve(pbs, &name, downtime, hosts)?;
    }
    if let Some(known) = known {
        pbs.server.tools.run("pbs_rdel", &[plain(&known.id)?])?;
        pbs.server.start_a_cycle();
    }
    Ok(())
}

fn reserve(pbs: &Pbs, name: &str, downtime: Downtime, nodes: &BTreeSet<Name>) -> CallResult {
    let date = |moment: Timestamp| {
        jiff::Timestamp::from_second(moment.0)
            .unwrap_or_default()
            .strftime("%Y%m%d%H%M.%S")
            .to_string()
    };
    let start = downtime.from.max(SystemClock.now() + TIME_TO_BOOK);
    let end = downtime.until.unwrap_or(start + LONGEST_DOWNTIME).max(start + Seconds(1));
    let host_names: BTreeMap<_, _> =
        pbs.site.node_of_host.iter().map(|(host, node)| (node, &**host)).collect();
    let hosts =
        nodes.iter().map(|node| plain(host_names.get(node).copied().unwrap_or(host_of(node))));
    let hosts: BTreeSet<&str> = hosts.collect::<Result<_, _>>()?;
    let (start, end) = (date(start), date(end));
    let arguments = ["-N", name, "-R", &start, "-E", &end, "--hosts"];
    let made = pbs.server.ask("pbs_rsub", &Vec::from_iter(arguments.into_iter().chain(hosts)));
    made.map(drop).map_err(|error| match error.message.contains("Bad effective UID") {
        true => failed(format!("{error}; OpenPBS takes none from root, so run polder as another operator, or add root to the server's acl_roots")),
        false => error,
    })
}

fn mark(pbs: &Pbs, name: &str, hosts: &BTreeSet<Name>, before: &BTreeSet<Name>) -> CallResult {
    let (nodes, own) =
        (nodes::list(pbs, &mut Notices::default())?.0, format!("{DRAINED_BY}{name}"));
    let changed = nodes
        .iter()
        .map(|node| &node.host)
        .filter(|host| hosts.contains(&host.name) != before.contains(&host.name));
    let outcomes = changed.map(|host| {
        let others =
            host.note.split("; ").filter(|part| !part.is_empty() && !part.starts_with(DRAINED_BY));
        let is_wanted = hosts.contains(&host.name);
        // The power lever's note must stay the last, and its mark is its own to clear.
        let note = Vec::from_iter(is_wanted.then_some(&*own).into_iter().chain(others)).join("; ");
        match (is_wanted, host.is_drained) {
            (true, true) if own_note(host).is_none() => Err(failed(format!(
                "someone else has closed {}: {:?}",
                short(&host.name),
                short(&host.note)
            ))),
            (_, true) => pbs.server.mark(&host.name, None, &note),
            (_, false) => pbs.server.mark(&host.name, Some(is_wanted), &note),
        }
    });
    outcomes.fold(Ok(()), Result::and)
}
