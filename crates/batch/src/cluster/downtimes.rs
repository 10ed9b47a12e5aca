//! Keeps downtimes in force, each as one reservation that has all its hosts.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{Downtime, DowntimeCause, Downtimes, DrainMethod, Name, Seconds, host_of};
use polder_process::{CallError, failed};

use super::{Listing, System};

/// A reservation must have an end.
pub(crate) const LONGEST_DOWNTIME: Seconds = Seconds::days(365);

/// One of an installation's downtimes, as the server has it.
#[derive(Clone)]
pub(crate) struct Booking {
    /// The server's name for it.
    pub id: String,
    pub downtime: Downtime,
    pub hosts: BTreeSet<Name>,
}

/// Gives the hosts where that failed.
pub(super) fn keep(
    system: &dyn System,
    listing: &Listing,
    owner: &str,
    all: &Downtimes,
) -> Vec<(Name, CallError)> {
    if all.hosts.is_empty() {
        return Vec::new();
    }
    let everywhere = |error: CallError| {
        Vec::from_iter(all.hosts.keys().map(|host| (host.clone(), error.clone())))
    };
    if listing.hosts.is_empty() {
        return everywhere(failed(format!("{} lists no node", system.server())));
    }
    let wanted = wanted(system, listing, all);
    let mut failures = BTreeMap::<Name, CallError>::new();
    // A host joins its new reservation before it leaves the old one, so that it is never open.
    for may_remove in [false, true] {
        let known = match system.bookings(owner) {
            Ok(known) => known,
            Err(error) => return everywhere(error),
        };
        let new =
            wanted.keys().filter(|downtime| known.iter().all(|known| known.downtime != **downtime));
        let each = new
            .map(|downtime| (*downtime, None))
            .chain(known.iter().map(|known| (known.downtime, Some(known))));
        let (mut is_settled, mut has_hosts) = (true, BTreeSet::new());
        for (downtime, known) in each {
            // A crash can leave two of the same.
            let is_first = has_hosts.insert(downtime);
            let before = known.map(|known| known.hosts.clone()).unwrap_or_default();
            let mut hosts = wanted.get(&downtime).filter(|_| is_first).cloned().unwrap_or_default();
            let is_foreign = |host: &&Name| !all.hosts.contains_key(host_of(host));
            hosts.extend(
                before
                    .iter()
                    .filter(|host| is_foreign(host) || failures.contains_key(host_of(host)))
                    .cloned(),
            );
            is_settled &= hosts == before;
            hosts.extend(before.iter().filter(|_| !may_remove).cloned());
            if hosts != before
                && let Err(error) = system.book(owner, downtime, &hosts, known)
            {
                failures.extend(
                    (&hosts ^ &before).iter().map(|host| (host_of(host).into(), error.clone())),
                );
            }
        }
        if is_settled {
            break;
        }
    }
    let is_rolled = |downtime: &Downtime| {
        downtime.cause == DowntimeCause::Roll && downtime.contains(listing.taken_at)
    };
    for host in listing.hosts.iter().filter(|host| all.of(&host.name).iter().any(is_rolled)) {
        failures.extend(system.accept_reboot(host).err().map(|error| (host.name.clone(), error)));
    }
    Vec::from_iter(failures)
}

fn wanted(
    system: &dyn System,
    listing: &Listing,
    all: &Downtimes,
) -> BTreeMap<Downtime, BTreeSet<Name>> {
    let (now, mut wanted) = (listing.taken_at, BTreeMap::<_, BTreeSet<_>>::new());
    let is_marked = system.drain_method() == DrainMethod::Offline;
    for host in &listing.hosts {
        let is_due = |downtime: &&Downtime| match is_marked {
            true => !downtime.admits(all.run_times_for(downtime.cause).longest(), now),
            false => !downtime.is_over(now),
        };
        let mut due = Vec::from_iter(all.of(&host.name).iter().filter(is_due));
        // A host has only one mark, and a roll goes by what it shows.
        due.sort_by_key(|downtime| downtime.cause != DowntimeCause::Roll);
        for downtime in due.into_iter().take(if is_marked { 1 } else { usize::MAX }) {
            wanted.entry(*downtime).or_default().insert(host.name.clone());
        }
    }
    wanted
}
