//! Follows the drains that administrators have asked for.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{Downtime, DowntimeCause, Name, Seconds, host_of};

use super::DrainEvent;
use super::hosts::{Host, Hosts};
use super::memory::{DrainMemory, DrainOrder, Told};

/// Forecasts cross the line one job at a time, and each would otherwise be a mail.
const BETWEEN_WARNINGS: Seconds = Seconds::hours(1);

pub(super) fn review(hosts: &Hosts, memory: &mut DrainMemory, events: &mut Vec<DrainEvent>) {
    adopt(hosts, memory);
    memory.orders.retain(|order| !order.downtime.is_over(hosts.input.now));
    if hosts.input.snapshot.gaps.is_empty() {
        events.extend(memory.orders.iter_mut().filter_map(|order| news(hosts, order)));
    }
}

/// Takes on the drains that nodes show and a lost journal no longer has. A host in a roll that was
/// lost may be unfit for jobs, so it stays closed too.
fn adopt(hosts: &Hosts, memory: &mut DrainMemory) {
    let now = hosts.input.now;
    let mut found = BTreeMap::<Downtime, BTreeSet<Name>>::new();
    for host in hosts.all() {
        let unknown =
            host.nodes().filter(|node| !memory.downtimes.hosts.contains_key(host_of(&node.name)));
        let shown = unknown.flat_map(|node| hosts.shown_by(node));
        let is_ordered = |downtime: &Downtime| {
            memory.sources().any(|(name, known)| **name == *host.name && known == *downtime)
        };
        for seen in shown.filter(|shown| shown.cause != DowntimeCause::Cap && !is_ordered(shown)) {
            let downtime = Downtime { cause: DowntimeCause::Drain, ..*seen };
            found.entry(downtime).or_default().insert(host.name.into());
        }
    }
    for (downtime, hosts) in found {
        let reason = "found on the nodes, and not in the journal".into();
        let has_deadline = downtime.from > now;
        memory.orders.push(DrainOrder {
            hosts,
            downtime,
            reason,
            has_deadline,
            told: Told::default(),
        });
    }
}

fn news(hosts: &Hosts, order: &mut DrainOrder) -> Option<DrainEvent> {
    let (now, by, told) = (hosts.input.now, order.downtime.from, &mut order.told);
    let listed = || order.hosts.iter().filter_map(|name| hosts.get(name));
    let (nodes, reason) = (|| Vec::from_iter(order.hosts.iter().cloned()), order.reason.clone());
    let is_past = now >= by;
    if is_past && listed().all(Host::is_empty) {
        let is_closed = listed().all(|host| host.shows(&order.downtime));
        let unlisted = order.hosts.iter().filter(|name| hosts.get(name).is_none()).cloned();
        return (is_closed && !std::mem::replace(&mut told.empty, true)).then(|| {
            DrainEvent::DrainDone { nodes: nodes(), reason, unlisted: unlisted.collect() }
        });
    }
    let may_tell = match is_past {
        true => order.has_deadline && !told.late,
        false => {
            hosts.input.outlook.has_history()
                && told.at.is_none_or(|at| !at.is_within(BETWEEN_WARNINGS, now))
        }
    };
    let jobs: Vec<_> = listed().filter(|_| may_tell).flat_map(|host| host.overruns(by)).collect();
    if !jobs.iter().any(|job| is_past || !told.hosts.contains(&job.node)) {
        return None;
    }
    told.hosts.extend(jobs.iter().map(|job| job.node.clone()));
    (told.at, told.late) = (Some(now), is_past);
    Some(DrainEvent::DrainLate { nodes: nodes(), reason, by, is_past, jobs })
}
