//! Tells from where a history's jobs ran whether its scheduler spread them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::num::NonZeroU32;

use polder_model::{Name, Resources, Timestamp};
use polder_traces::{Trace, TraceJob};

use crate::Layout;

const FEWEST_CHOICES: u32 = 30;
/// For a farm whose memory is not given.
const USUAL_MIB_A_CORE: u32 = 2048;

type Host = NonZeroU32;

/// Whether most jobs went to an empty node although one that ran their user's jobs had room. That
/// node suited the user, which others may not have. `None` if the history shows too few choices.
pub(super) fn spreads(trace: &Trace, farm: &Layout) -> Option<bool> {
    // A job's end comes before a start at the same moment.
    let mut events: Vec<(Timestamp, bool, Host, &TraceJob)> = Vec::new();
    for job in trace.jobs.iter().filter(|job| job.nodes == 1 && job.run_time.0 > 0) {
        if let Some((host, wait)) = job.host.zip(job.wait()) {
            let start = job.submitted + wait;
            events.extend([(start, true, host, job), (start + job.run_time, false, host, job)]);
        }
    }
    events.sort_by_key(|(at, is_start, ..)| (*at, *is_start));
    let sizes = host_sizes(&events, farm);

    let mut used = HashMap::<Host, Resources>::new();
    let mut empty = BTreeMap::<u32, u32>::new();
    sizes.values().for_each(|size| *empty.entry(size.cores).or_default() += 1);
    let mut jobs_on = HashMap::<(&Name, Host), u32>::new();
    let mut hosts_of = HashMap::<&Name, HashSet<Host>>::new();
    let (mut spread, mut packed) = (0, 0);
    for (_, is_start, host, job) in events {
        let (owner, cores) = (&trace.classes[job.class as usize].owner, sizes[&host].cores);
        let (hosts, jobs) =
            (hosts_of.entry(owner).or_default(), jobs_on.entry((owner, host)).or_default());
        let (before, empty) =
            (used.get(&host).copied().unwrap_or_default(), empty.entry(cores).or_default());
        let after = if is_start { before + job.size() } else { before - job.size() };
        if is_start && before.cores == 0 {
            let has_room = |other: &Host| {
                sizes[other].cores == cores && (used[other] + job.size()).fits_in(sizes[other])
            };
            spread += u32::from(hosts.iter().any(has_room));
        } else if is_start {
            packed += u32::from(*empty > 0);
        }
        *empty = *empty + u32::from(after.cores == 0) - u32::from(before.cores == 0);
        *jobs = if is_start { *jobs + 1 } else { *jobs - 1 };
        _ = if *jobs > 0 { hosts.insert(host) } else { hosts.remove(&host) };
        used.insert(host, after);
    }
    (spread + packed >= FEWEST_CHOICES).then_some(spread > packed)
}

/// For each host, the smallest of the farm's nodes that has as many cores as were ever in use there.
fn host_sizes(
    events: &[(Timestamp, bool, Host, &TraceJob)],
    farm: &Layout,
) -> HashMap<Host, Resources> {
    let mut usage = HashMap::<Host, (Resources, Resources)>::new();
    for (_, is_start, host, job) in events {
        let (used, peak) = usage.entry(*host).or_default();
        *used = if *is_start { *used + job.size() } else { *used - job.size() };
        *peak += *used - *peak;
    }
    let mut sizes: Vec<Resources> = farm.sizes().collect();
    sizes.sort();
    let size_of = |peak: Resources| {
        let size = sizes
            .get(sizes.partition_point(|size| size.cores < peak.cores))
            .copied()
            .unwrap_or(peak);
        let usual = peak.memory_mib.max(size.cores.saturating_mul(USUAL_MIB_A_CORE));
        Resources { memory_mib: if size.memory_mib == 0 { usual } else { size.memory_mib }, ..size }
    };
    usage.into_iter().map(|(host, (_, peak))| (host, size_of(peak))).collect()
}
