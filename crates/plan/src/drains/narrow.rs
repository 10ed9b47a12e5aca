//! Shows downtimes to the other levers. A draining node moves to a class of its own, which only the
//! jobs fit that it would still take. So nothing is held, woken or counted as room for the rest.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{
    CannotHold, Downtime, DowntimeCause, DrainMethod, Name, NodeClasses, Seconds, Snapshot,
    Timestamp, a_few, count, host_of,
};

use crate::Memory;

/// A roll or a cap gives nearly every host a downtime of its own.
const MAX_NOTICES: usize = 5;

/// Changes a snapshot as the downtimes in `memory`, and any others that nodes show, change the farm.
pub fn show_downtimes(snapshot: &mut Snapshot, memory: &Memory, now: Timestamp) {
    let drains = &*memory.drains;
    let unknown = unknown_downtimes(snapshot, memory, now);
    if drains.downtimes.hosts.is_empty() && unknown.is_empty() {
        return;
    }
    snapshot.notices.extend(notices_of(&unknown));
    let in_force = |host: &str| {
        let others = unknown.get(host).into_iter().flatten();
        drains.in_force(host).chain(others)
    };
    // For each group of demand, the time that it needs before a downtime of each cause.
    let tables = drains.downtimes.run_times.each_ref();
    let needs = Vec::from_iter(snapshot.demand.iter().map(|demand| {
        let class = snapshot.job_classes.get(demand.class as usize);
        tables.map(|table| match class {
            // The adapter has matched time limits against the reservations.
            Some(class) if snapshot.drain_method != DrainMethod::TimeLimit => {
                snapshot.drain_method.run_time(table, class, None)
            }
            _ => Seconds(0),
        })
    }));
    let steps = [0, 1, 2].map(|table| {
        let mut steps = Vec::from_iter(needs.iter().map(|needs| needs[table]));
        steps.sort();
        steps.dedup();
        steps
    });
    // For each table, the shortest need that a host refuses.
    let refused = |host: &str| {
        [0, 1, 2].map(|table| {
            let is_its = |downtime: &&Downtime| downtime.cause as usize == table;
            let downtimes = in_force(host).filter(is_its);
            let is_taken = |need: &Seconds| downtimes.clone().all(|it| it.admits(*need, now));
            steps[table].get(steps[table].partition_point(is_taken)).copied()
        })
    };

    let rented = snapshot.cloud.offers.iter().flatten().map(|offer| offer.class);
    let mut unchanged: Vec<u32> = rented.collect();
    let mut classes: Vec<(&mut u32, &str, bool)> = Vec::new();
    for node in &mut snapshot.nodes {
        let host = host_of(&node.name);
        if let Some(cause) = Downtime::cause_at(in_force(host), now).filter(|_| node.is_open()) {
            node.barrier = Some(CannotHold::Downtime { cause });
        }
        classes.push((&mut node.class, host, true));
    }
    for machine in &mut snapshot.machines {
        let offers = machine.personalities.iter_mut().flat_map(|it| &mut it.offers);
        let is_asleep = machine.presence.is_none();
        classes.extend(offers.map(|offer| (&mut offer.class, &*machine.name, is_asleep)));
    }
    let in_use = classes.iter().map(|(class, ..)| **class).chain(unchanged.iter().copied());
    let named = snapshot.demand.iter().map(|demand| demand.fits.end());
    let first_new = in_use.map(|class| class + 1).chain(named).max().unwrap_or(0);
    let mut finer = BTreeMap::<(u32, [Option<Seconds>; 3]), (u32, u32)>::new();
    for (class, host, is_counted) in classes {
        match refused(host) {
            [None, None, None] => unchanged.push(*class),
            refused => {
                let next = first_new + finer.len() as u32;
                let (number, nodes) = finer.entry((*class, refused)).or_insert((next, 0));
                (*class, *nodes) = (*number, *nodes + u32::from(is_counted));
            }
        }
    }
    if finer.is_empty() {
        return;
    }
    let unchanged = NodeClasses::from_iter(unchanged);
    for (demand, needs) in snapshot.demand.iter_mut().zip(needs) {
        let (mut fits, matched) = (Vec::new(), demand.fits.clone());
        for ((_, refused), (number, nodes)) in
            finer.iter().filter(|(key, _)| matched.contains(key.0))
        {
            let mut causes = DowntimeCause::ALL.into_iter().zip(refused).zip(needs);
            match causes.find(|((_, refused), need)| refused.is_some_and(|it| *need >= it)) {
                None => fits.push(*number),
                Some(((cause, _), _)) => demand.note_drained(*nodes, cause),
            }
        }
        demand.fits.keep_only(&unchanged);
        demand.fits.insert_all(&fits.into_iter().collect());
    }
}

/// Those that were placed from another state folder, or from one that is lost. Hosts keep them all the same.
fn unknown_downtimes(
    snapshot: &Snapshot,
    memory: &Memory,
    now: Timestamp,
) -> BTreeMap<Name, BTreeSet<Downtime>> {
    let mut unknown = BTreeMap::<Name, BTreeSet<Downtime>>::new();
    for node in &snapshot.nodes {
        for downtime in node.downtimes.iter().flat_map(|seen| &seen.downtimes) {
            let host = host_of(&node.name);
            if !downtime.is_over(now) && !memory.downtimes().hosts.contains_key(host) {
                unknown.entry(host.into()).or_default().insert(*downtime);
            }
        }
    }
    unknown
}

/// One for each downtime, the earliest first.
fn notices_of(unknown: &BTreeMap<Name, BTreeSet<Downtime>>) -> Vec<String> {
    let mut hosts_of = BTreeMap::<Downtime, Vec<Name>>::new();
    for (host, downtimes) in unknown {
        downtimes.iter().for_each(|it| hosts_of.entry(*it).or_default().push(host.clone()));
    }
    let notice = |(Downtime { from, until, cause }, hosts): (&Downtime, &Vec<Name>)| {
        let until = until.map_or("it is undrained".into(), |until| until.to_string());
        format!(
            "{cause} that is not in this state folder closes {} from {from} until {until}; before that, jobs that might not end in time are kept off",
            a_few(hosts)
        )
    };
    let mut notices = Vec::from_iter(hosts_of.iter().take(MAX_NOTICES).map(notice));
    if let Some(others) = hosts_of.len().checked_sub(MAX_NOTICES).filter(|others| *others > 0) {
        let others = count(others, "later downtime");
        notices.push(format!("nodes also show {others} of another state folder"));
    }
    notices
}
