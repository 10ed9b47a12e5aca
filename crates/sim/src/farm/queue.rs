//! The waiting jobs, in groups of identical requests.

use std::collections::{BTreeMap, VecDeque};

use polder_model::Resources;

use crate::workload::Job;

/// Groups sort by owner, so that one owner's groups can be found together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GroupKey {
    pub owner: u32,
    pub class: u32,
    pub size: Resources,
    pub was_cut_off: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Queued {
    /// Counts up in order of arrival.
    pub id: u64,
    pub job: Job,
    pub has_run: bool,
    /// Whether it went down with a rented machine, which rented machines can tell.
    pub was_cut_off: bool,
}

/// No group in it is empty.
#[derive(Default)]
pub(crate) struct Queue(BTreeMap<GroupKey, VecDeque<Queued>>);

impl Queue {
    pub fn push(&mut self, owner: u32, queued: Queued) {
        let key = GroupKey {
            owner,
            class: queued.job.class,
            size: queued.job.size,
            was_cut_off: queued.was_cut_off,
        };
        let group = self.0.entry(key).or_default();
        // A preempted job returns to its old place.
        group.insert(group.partition_point(|other| other.id < queued.id), queued);
    }

    pub fn pop(&mut self, key: GroupKey) -> Option<Queued> {
        let group = self.0.get_mut(&key)?;
        let first = group.pop_front();
        if group.is_empty() {
            self.0.remove(&key);
        }
        first
    }

    pub fn first(&self, key: GroupKey) -> Option<&Queued> {
        self.0.get(&key)?.front()
    }

    pub fn groups(&self) -> impl Iterator<Item = (GroupKey, &VecDeque<Queued>)> {
        self.0.iter().map(|(key, group)| (*key, group))
    }

    /// Each of an owner's groups, with the id of its first job.
    pub fn groups_of(&self, owner: u32) -> impl Iterator<Item = (GroupKey, u64)> {
        let first = GroupKey { owner, class: 0, size: Resources::default(), was_cut_off: false };
        let groups = self.0.range(first..).take_while(move |(key, _)| key.owner == owner);
        groups.map(|(key, group)| (*key, group[0].id))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
