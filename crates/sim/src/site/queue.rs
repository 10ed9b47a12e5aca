//! The waiting jobs, in groups of identical requests.

use std::collections::{BTreeMap, VecDeque};

use polder_model::{Seconds, Timestamp};

use crate::workload::{Job, Request};

/// Groups sort by account, so that one submitter's groups can be found together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GroupKey {
    pub account: u32,
    pub class: u32,
    pub request: Request,
    pub was_cut_off: bool,
    /// What its jobs declare. Only where nodes are drained, since it splits groups.
    pub time_limit: Option<Seconds>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Queued {
    /// Counts up in order of arrival.
    pub id: u64,
    pub job: Job,
    /// When it last joined the queue, and how long it had waited before that.
    pub since: Timestamp,
    pub waited: Seconds,
    pub has_run: bool,
    /// Whether it went down with a rented machine, which rented machines can tell.
    pub was_cut_off: bool,
}

impl Queued {
    pub fn waited_by(&self, moment: Timestamp) -> Seconds {
        Seconds(self.waited.0 + (moment - self.since).0)
    }
}

/// No group in it is empty.
#[derive(Default)]
pub(crate) struct Queue(BTreeMap<GroupKey, VecDeque<Queued>>);

impl Queue {
    pub fn push(&mut self, account: u32, queued: Queued, time_limit: Option<Seconds>) {
        let Queued { job: Job { class, request, .. }, was_cut_off, .. } = queued;
        let group = self
            .0
            .entry(GroupKey { account, class, request, was_cut_off, time_limit })
            .or_default();
        // A preempted job returns to its old place.
        group.insert(group.partition_point(|other| other.id < queued.id), queued);
    }

    pub fn take(&mut self, key: GroupKey, id: u64) -> Option<Queued> {
        let group = self.0.get_mut(&key)?;
        let taken = group.remove(group.binary_search_by_key(&id, |queued| queued.id).ok()?);
        if group.is_empty() {
            self.0.remove(&key);
        }
        taken
    }

    pub fn get(&self, key: GroupKey, position: usize) -> Option<&Queued> {
        self.0.get(&key)?.get(position)
    }

    pub fn groups(&self) -> impl Iterator<Item = (GroupKey, &VecDeque<Queued>)> {
        self.0.iter().map(|(key, group)| (*key, group))
    }

    /// Each of an account's groups, with the id of its first job.
    pub fn groups_of(&self, account: u32) -> impl Iterator<Item = (GroupKey, u64)> {
        let first = GroupKey { account, ..GroupKey::default() };
        let groups = self.0.range(first..).take_while(move |(key, _)| key.account == account);
        groups.map(|(key, group)| (*key, group[0].id))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
