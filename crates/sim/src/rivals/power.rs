//! The tools that wake machines. Beside each, every node has its own timer for sleep.

use std::cmp::Reverse;

use polder_model::Seconds;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use crate::scenario::Os;
use crate::site::{PowerState, Site, Worker};

/// The University of Huddersfield's script, beside a site tool that puts idle PCs to sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Huddersfield {
    pub poll: Seconds,
    pub idle_time: Seconds,
    /// How long a PC is left alone, after a boot or an owner's visit, before it takes jobs.
    pub start_delay: Seconds,
    /// PCs leave an operating system only while it has more idle cores than this.
    pub switch_above: u32,
}

impl Huddersfield {
    pub const PUBLISHED: Self = Self {
        poll: Seconds::minutes(15),
        idle_time: Seconds::minutes(15),
        start_delay: Seconds::minutes(5),
        switch_above: 12,
    };

    pub(super) fn poll(&self, site: &mut Site) {
        let idle = Os::BOTH.map(|os| select(site, |pc| pc.is_idle() && pc.os == os));
        // The script's "machines required": one for each job, whatever their cores.
        let required = Os::BOTH.map(|os| waiting(site, os) as i64 - idle[os as usize].len() as i64);

        // It keeps no record, so PCs that are on their way are called again, and so are deaf ones.
        let mut absent = select(site, |pc| pc.power != PowerState::Awake && !pc.has_owner);
        absent.sort_by_key(|index| {
            let pc = &site.workers[*index];
            (required[pc.os as usize] <= 0, pc.power == PowerState::Asleep)
        });
        absent.truncate(required.iter().sum::<i64>().max(0) as usize);
        absent.into_iter().for_each(|index| site.wake(index));

        for to in Os::BOTH {
            let (from, donors) = (to.other(), &idle[to.other() as usize]);
            let cores: u32 = donors.iter().map(|index| site.workers[*index].total.cores).sum();
            if cores > self.switch_above {
                let coming = select(site, |pc| {
                    matches!(pc.power, PowerState::Switching { .. }) && pc.os == to
                });
                let short = required[to as usize] - coming.len() as i64;
                let moved = short.min(-required[from as usize]).max(0) as usize;
                donors.iter().take(moved).for_each(|index| site.switch(*index, to));
            }
        }
    }
}

/// condor_rooster, with the startd's own hibernation and the negotiator's matching of offline ads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rooster {
    pub poll: Seconds,
    pub idle_time: Seconds,
    /// How long a PC that it woke stays awake at least.
    pub min_uptime: Seconds,
    /// Whether an offline ad stands for as many jobs as fit it, rather than for one.
    pub depth_first: bool,
    /// The most calls in one poll.
    pub max_wakes: Option<usize>,
    pub ties: Ties,
}

/// The order in which the negotiator takes offline ads that are alike. A site's rank can set it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ties {
    /// Jobs that wait through a boot mark the same PCs again, but also the same deaf ones.
    Fixed,
    /// Deaf PCs are got round, but each cycle marks more.
    Random,
    /// The PC that joined the pool last comes first, so deaf ones tend to sink.
    LatestFirst,
}

impl Rooster {
    pub const PUBLISHED: Self = Self {
        poll: Seconds::minutes(5),
        idle_time: Seconds::minutes(15),
        min_uptime: Seconds(0),
        depth_first: false,
        max_wakes: None,
        ties: Ties::Fixed,
    };

    /// The negotiator's part.
    pub(super) fn mark_wanted(&self, site: &mut Site, random: &mut ChaCha8Rng) {
        if site.queue.is_empty() {
            return;
        }
        let mut ads = select(site, Worker::is_offline);
        match self.ties {
            Ties::Fixed => {}
            Ties::Random => ads.shuffle(random),
            Ties::LatestFirst => ads.sort_by_key(|index| Reverse(site.workers[*index].joined)),
        }
        match_offline_ads(site, ads, self.depth_first);
    }

    pub(super) fn poll(&self, site: &mut Site, random: &mut ChaCha8Rng) {
        let mut wanted = select(site, |pc| pc.is_wanted);
        if let Some(most) = self.max_wakes {
            // In a fixed order, deaf PCs would come to use up the whole limit.
            wanted.shuffle(random);
            wanted.truncate(most);
        }
        wanted.into_iter().for_each(|index| site.wake(index));
    }
}

fn select(site: &Site, test: impl Fn(&Worker) -> bool) -> Vec<usize> {
    (0..site.workers.len())
        .filter(|index| site.workers[*index].can_sleep && test(&site.workers[*index]))
        .collect()
}

fn waiting(site: &Site, os: Os) -> usize {
    let groups = site
        .queue
        .groups()
        .filter(|(key, _)| site.classes[key.class as usize].os.unwrap_or_default() == os);
    groups.map(|(_, group)| group.len()).sum()
}

/// Matches the jobs that still wait with offline `ads`, in order, which only marks those nodes.
fn match_offline_ads(site: &mut Site, mut ads: Vec<usize>, depth_first: bool) {
    let mut groups: Vec<_> = site
        .queue
        .groups()
        .map(|(key, group)| (site.width_first(key), group[0].id, key, group.len()))
        .collect();
    groups.sort_unstable();
    for (_, _, key, jobs) in groups {
        let (facts, part) = (&site.classes[key.class as usize], key.request.part(0));
        let mut parts = jobs * key.request.nodes as usize;
        ads.retain(|&index| {
            let worker = &mut site.workers[index];
            let is_matched = parts > 0 && facts.runs_in(worker.os) && part.fits_in(worker.total);
            if is_matched {
                let fitting = worker.size_for(facts, part).times_in(worker.total);
                parts = parts.saturating_sub(if depth_first { fitting as usize } else { 1 });
                worker.is_wanted = true;
            }
            !is_matched
        });
    }
}
