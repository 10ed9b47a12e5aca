//! The tools that polder's power lever is compared with. Where their sources leave a choice, it is
//! made in their favour.

use std::cmp::Reverse;

use polder_model::Seconds;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::pool::{Pc, Pool, State};
use super::scenario::Os;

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

    pub(super) fn poll(&self, pool: &mut Pool) {
        let idle = Os::BOTH.map(|os| select(pool, |pc| pc.is_idle() && pc.os == os));
        // The script's "machines required": one for each job, whatever their cores.
        let required = Os::BOTH.map(|os| pool.waiting(os) as i64 - idle[os as usize].len() as i64);

        // It keeps no record, so PCs that are on their way are called again, and so are deaf ones.
        let mut absent = select(pool, |pc| pc.state != State::Awake && !pc.has_owner);
        absent.sort_by_key(|index| {
            let pc = &pool.pcs[*index];
            (required[pc.os as usize] <= 0, pc.state == State::Asleep)
        });
        absent.truncate(required.iter().sum::<i64>().max(0) as usize);
        absent.into_iter().for_each(|index| pool.wake(index));

        for to in Os::BOTH {
            let (from, donors) = (to.other(), &idle[to.other() as usize]);
            let cores: u32 = donors.iter().map(|index| pool.pcs[*index].total.cores).sum();
            if cores > self.switch_above {
                let coming =
                    select(pool, |pc| matches!(pc.state, State::Switching { .. }) && pc.os == to);
                let short = required[to as usize] - coming.len() as i64;
                let moved = short.min(-required[from as usize]).max(0) as usize;
                donors.iter().take(moved).for_each(|index| pool.switch(*index, to));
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
    pub(super) fn mark_wanted(&self, pool: &mut Pool, random: &mut ChaCha8Rng) {
        if pool.queues.iter().all(|queue| queue.is_empty()) {
            return;
        }
        let mut ads = select(pool, Pc::is_offline);
        match self.ties {
            Ties::Fixed => {}
            Ties::Random => ads.shuffle(random),
            Ties::LatestFirst => ads.sort_by_key(|index| Reverse(pool.pcs[*index].joined)),
        }
        pool.match_offline_ads(ads, self.depth_first);
    }

    pub(super) fn poll(&self, pool: &mut Pool, random: &mut ChaCha8Rng) {
        let mut wanted = select(pool, |pc| pc.is_wanted);
        if let Some(most) = self.max_wakes {
            // In a fixed order, deaf PCs would come to use up the whole limit.
            wanted.shuffle(random);
            wanted.truncate(most);
        }
        wanted.into_iter().for_each(|index| pool.wake(index));
    }
}

/// Each PC's own timer, which runs from the last job, owner, boot or switch.
pub(super) fn sleep_idle_pcs(pool: &mut Pool, idle_time: Seconds, min_uptime: Seconds) {
    let now = pool.now;
    let is_due = |pc: &Pc| {
        pc.is_idle()
            && now - pc.joined.max(pc.job_left.max(pc.owner_left).unwrap_or_default()) >= idle_time
            && pc.called.is_none_or(|called| now - called >= min_uptime)
    };
    select(pool, is_due).into_iter().for_each(|index| pool.sleep(index));
}

fn select(pool: &Pool, test: impl Fn(&Pc) -> bool) -> Vec<usize> {
    (0..pool.pcs.len()).filter(|index| test(&pool.pcs[*index])).collect()
}
