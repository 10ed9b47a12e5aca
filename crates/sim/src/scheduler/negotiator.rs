//! HTCondor's negotiator. The most starved group goes first, and within it each user in order of
//! priority, up to a slice of the group's cores. A node gets one match in a cycle, and the user who
//! got it may claim what is left.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use polder_model::{Order, Resources};

use crate::site::{GroupKey, Site};

/// HTCondor's `GROUP_QUOTA_MAX_ALLOCATION_ROUNDS`.
const ALLOCATIONS: usize = 3;

/// Lower is served sooner. The numbers with fractions are positive, so their bits sort as they do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    group_starvation: u64,
    width: Reverse<u32>,
    is_past_slice: bool,
    priority: u64,
    first_id: u64,
}

/// What is settled before any job is matched.
struct Allocation {
    /// For each quota: the most cores that its group may have, and how starved it is.
    limits: Vec<u64>,
    starvation: Vec<f64>,
    /// For each account with jobs waiting: its effective priority, and its slice in cores.
    slices: BTreeMap<u32, (f64, f64)>,
}

impl Site<'_> {
    pub(super) fn negotiate(&mut self) {
        let mut open = self.open_workers();
        let shares = &self.scheduling.shares;
        let mut wants: Vec<u64> =
            shares.quotas.iter().map(|quota| quota.used + quota.waiting_cores).collect();
        for _ in 0..ALLOCATIONS {
            if open.is_empty() {
                return;
            }
            let allocation = self.allocate(&wants, &open);
            self.match_jobs(&mut open, &allocation);
            // What a group could not use goes to the others.
            let shares = &self.scheduling.shares;
            let left_some = |group: &usize| shares.quotas[*group].used < allocation.limits[*group];
            let sated: Vec<usize> = shares.groups().filter(left_some).collect();
            if sated.is_empty() || shares.groups().len() == 1 {
                return;
            }
            sated.into_iter().for_each(|group| wants[group] = shares.quotas[group].used);
        }
    }

    fn allocate(&self, wants: &[u64], open: &[usize]) -> Allocation {
        let shares = &self.scheduling.shares;
        let free: u64 = open.iter().map(|index| u64::from(self.workers[*index].free.cores)).sum();
        let limits = match shares.groups().len() {
            1 => vec![u64::MAX; wants.len()],
            _ => shares.allocate(
                free + shares.quotas[shares.groups()].iter().map(|group| group.used).sum::<u64>(),
                wants,
            ),
        };
        let mut starvation: Vec<f64> = shares
            .quotas
            .iter()
            .map(|quota| quota.used as f64 / (quota.cores as f64).max(1e-9))
            .collect();
        starvation[shares.groups().end - 1] = f64::MAX;

        let mut slices = BTreeMap::new();
        if self.setup.scheduler.order == Order::FairShare {
            // For each group: the cores of its waiting users, and the sum of their claims to more.
            let mut sums = vec![(0, 0.0); wants.len()];
            for (key, _) in self.queue.groups() {
                slices.entry(key.account).or_insert_with(|| {
                    let account = &shares.accounts[key.account as usize];
                    let priority = shares.priority(key.account as usize, self.now);
                    sums[account.group].0 += account.cores;
                    sums[account.group].1 += 1.0 / priority;
                    (priority, 0.0)
                });
            }
            for (account, (priority, slice)) in &mut slices {
                let group = shares.accounts[*account as usize].group;
                let pie = sums[group].0
                    + free.min(limits[group].saturating_sub(shares.quotas[group].used));
                *slice = pie as f64 / *priority / sums[group].1;
            }
        }
        Allocation { limits, starvation, slices }
    }

    fn match_jobs(&mut self, open: &mut Vec<usize>, allocation: &Allocation) {
        let most_free = open.iter().map(|index| self.workers[*index].free.cores).max().unwrap_or(0);
        let groups = self.queue.groups().filter(|(key, _)| key.request.part(0).cores <= most_free);
        let mut turns: BinaryHeap<_> = groups
            .map(|(key, group)| Reverse((self.turn(key, group[0].id, allocation), key)))
            .collect();
        while let Some(Reverse((turn, key))) = turns.pop().filter(|_| !open.is_empty()) {
            let Some(first) = self.queue.get(key, 0) else { continue };
            let present = self.turn(key, first.id, allocation);
            if present != turn || self.match_job(key, turn.first_id, open, allocation) {
                turns.push(Reverse((present, key)));
            }
        }
    }

    /// Returns whether the job started.
    fn match_job(
        &mut self,
        key: GroupKey,
        id: u64,
        open: &mut Vec<usize>,
        allocation: &Allocation,
    ) -> bool {
        let group = self.scheduling.shares.accounts[key.account as usize].group;
        let allowed = |site: &Self| {
            allocation.limits[group].saturating_sub(site.scheduling.shares.quotas[group].used)
        };
        if u64::from(key.request.total.cores) > allowed(self) || !self.is_within_quota(key) {
            return false;
        }
        let Some(nodes) = self.place(key, open.iter().copied()) else { return false };
        self.start(key, id, &nodes);
        if self.setup.scheduler.spreads {
            open.retain(|index| self.workers[*index].free.cores > 0);
            self.sort_for_filling(open);
            return true;
        }
        open.retain(|index| !nodes.contains(index));
        if let [index] = nodes[..] {
            while let Some((key, id)) =
                self.next_of(key.account, index, self.workers[index].free, allowed(self))
            {
                self.start(key, id, &nodes);
            }
        }
        true
    }

    fn turn(&self, key: GroupKey, first_id: u64, allocation: &Allocation) -> Turn {
        let account = &self.scheduling.shares.accounts[key.account as usize];
        let (priority, slice) =
            allocation.slices.get(&key.account).copied().unwrap_or((0.0, f64::MAX));
        // Later spins of the pie share out the rest in the same proportions.
        let is_past_slice = account.cores as f64 >= slice;
        let priority = if is_past_slice { priority * account.cores as f64 } else { priority };
        Turn {
            group_starvation: allocation.starvation[account.group].to_bits(),
            width: self.width_first(key),
            is_past_slice,
            priority: priority.to_bits(),
            first_id,
        }
    }

    pub fn width_first(&self, key: GroupKey) -> Reverse<u32> {
        Reverse(if self.setup.scheduler.wide_first { key.request.total.cores } else { 0 })
    }

    /// The account's first job of at most `most_cores` that a worker would take into `room`.
    pub fn next_of(
        &self,
        account: u32,
        index: usize,
        room: Resources,
        most_cores: u64,
    ) -> Option<(GroupKey, u64)> {
        if room.cores == 0 || !self.is_usable(index) {
            return None;
        }
        let may_start = |(key, _): &(GroupKey, u64)| {
            key.request.nodes == 1
                && u64::from(key.request.total.cores) <= most_cores
                && self.takes(index, *key, room)
                && self.is_within_quota(*key)
        };
        self.queue
            .groups_of(account)
            .filter(may_start)
            .min_by_key(|(key, id)| (self.width_first(*key), *id))
    }
}
