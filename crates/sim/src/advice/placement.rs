//! Tells from where a history's jobs ran whether its scheduler spread them.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU32;

use polder_model::{Name, Resources, Timestamp};
use polder_traces::{Trace, TraceJob};

use crate::Layout;

/// With fewer empty nodes expected to be taken, chance could give either answer.
const FEWEST_EXPECTED: f64 = 20.0;
/// Each start that is examined takes a look at every host, so a large history is sampled.
const MOST_LOOKS: usize = 50_000_000;
/// For a farm whose memory is not given.
const USUAL_MIB_A_CORE: u32 = 2048;

type Host = NonZeroU32;

/// Whether jobs went to empty nodes at least half as often as chance would send them there. A
/// scheduler that packs hardly ever does, and one that takes nodes in turn or at random leaves as few
/// empty as chance. A job counts if a node that ran its user's jobs had room: that node suited the
/// user, which others may not have. `None` if the history shows too few choices.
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
    let mut hosts: BTreeMap<Host, (Resources, Resources)> = host_sizes(&events, farm)
        .into_iter()
        .map(|(host, size)| (host, (size, Resources::default())))
        .collect();
    let stride = (events.len() / 2).saturating_mul(hosts.len()) / MOST_LOOKS + 1;
    let mut jobs_on = HashMap::<(&Name, Host), u32>::new();
    let (mut starts, mut taken, mut expected) = (0, 0.0, 0.0);
    for (_, is_start, host, job) in events {
        let (owner, (size, before)) = (&trace.classes[job.class as usize].owner, hosts[&host]);
        starts += usize::from(is_start);
        if is_start && starts % stride == 0 {
            let (mut with_room, mut empty, mut suits_user) = (0.0, 0.0, false);
            for (other, (other_size, used)) in &hosts {
                if other_size.cores == size.cores && (*used + job.size()).fits_in(*other_size) {
                    with_room += 1.0;
                    empty += f64::from(used.cores == 0);
                    suits_user = suits_user
                        || used.cores > 0
                            && jobs_on.get(&(owner, *other)).is_some_and(|jobs| *jobs > 0);
                }
            }
            if suits_user && empty > 0.0 {
                taken += f64::from(before.cores == 0);
                expected += empty / with_room;
            }
        }
        let jobs = jobs_on.entry((owner, host)).or_default();
        *jobs = if is_start { *jobs + 1 } else { *jobs - 1 };
        hosts
            .insert(host, (size, if is_start { before + job.size() } else { before - job.size() }));
    }
    (expected >= FEWEST_EXPECTED).then_some(2.0 * taken > expected)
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
