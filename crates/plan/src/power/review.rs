//! Compares what each machine was last told with what the pool shows of it now.

use polder_model::{ObservationFailure, Seconds, Timestamp};

use super::fleet::Fleet;
use super::memory::{Phase, Tracked};
use super::pack::PendingCapacity;
use crate::memory::BackOff;

/// The first wait for a machine that does not come up, or does not switch.
const FIRST_SET_ASIDE: Seconds = Seconds::minutes(30);
/// Whoever had to start a machine by hand gets this long to find out why.
const TIME_TO_MEND: Seconds = Seconds::hours(24);

impl Fleet<'_> {
    pub(super) fn review(&mut self) {
        let (snapshot, now) = (self.input.snapshot, self.input.now);
        // Both lists are sorted by name.
        let mut remembered = std::mem::take(&mut self.memory.machines).into_iter().peekable();
        for machine in &snapshot.machines {
            while remembered.next_if(|(name, _)| *name < machine.name).is_some() {}
            let known = remembered.next_if(|(name, _)| *name == machine.name);
            self.tracked.push(known.map(|(_, tracked)| tracked).unwrap_or_default());
        }

        let nodes_are_in_doubt = self.nodes_are_in_doubt();
        for index in 0..self.tracked.len() {
            self.forget_the_impossible(index);
            if self.is_up(index) {
                self.review_listed(index);
            } else if !nodes_are_in_doubt {
                self.review_unlisted(index);
            }
            let personality = self.bound_for(index);
            let group = &mut self.groups[snapshot.machines[index].group];
            group.machines += 1;
            group.census[personality] += 1;
        }

        // Jobs are counted against them in the order in which they were chosen, so that the same
        // jobs fill the same machines in each cycle.
        let turn = |(index, tracked): (usize, &Tracked)| match tracked.phase {
            Phase::Waking { turn, .. }
            | Phase::Switching { turn, .. }
            | Phase::Opening { turn, .. } => Some((tracked.ordered_at, turn, index)),
            Phase::Asleep | Phase::Awake | Phase::Stopping => None,
        };
        let mut on_their_way: Vec<_> = self.tracked.iter().enumerate().filter_map(turn).collect();
        on_their_way.sort();
        let pending =
            |index: usize| PendingCapacity::new(self.machine(index), index, self.bound_for(index));
        self.incoming = on_their_way.into_iter().map(|(_, _, index)| pending(index)).collect();
        self.memory.backed_off.retain(|(_, back_off)| !back_off.is_forgiven(now));
    }

    pub(super) fn nodes_are_in_doubt(&self) -> bool {
        let is_of_nodes = |gap: &ObservationFailure| {
            matches!(
                gap,
                ObservationFailure::FarmShrank { .. } | ObservationFailure::TooSlow { .. }
            )
        };
        self.input.snapshot.gaps.iter().any(is_of_nodes)
    }

    /// The config may have lost a personality since, or the clock may have been set back.
    fn forget_the_impossible(&mut self, index: usize) {
        let is_known = self.bound_for(index) < self.machine(index).personalities.len();
        let (tracked, now) = (&mut self.tracked[index], self.input.now);
        if !is_known {
            tracked.phase = Phase::Asleep;
        }
        if tracked.ordered_at > now {
            tracked.down_by = tracked.down_by - (tracked.ordered_at - now);
            tracked.ordered_at = now;
        }
        tracked.up_since = tracked.up_since.min(now);
    }

    /// Whether the pool shows more of it than an ad left over from before it went down.
    fn is_up(&self, index: usize) -> bool {
        let (machine, tracked) = (self.machine(index), &self.tracked[index]);
        let Some(presence) = &machine.presence else { return false };
        match tracked.phase {
            _ if self.has_jobs(index) => true,
            Phase::Awake | Phase::Opening { .. } => true,
            Phase::Switching { personality, .. } => {
                let is_overdue = self.is_overdue(index) && presence.heard_at >= tracked.down_by;
                is_overdue || machine.personality == personality
            }
            Phase::Asleep | Phase::Waking { .. } | Phase::Stopping => {
                // Only a fresh start ends our drain.
                let has_restarted =
                    !self.is_closed_by_us(index) && presence.heard_at > tracked.ordered_at;
                presence.heard_at >= tracked.down_by || (has_restarted && self.is_open(index))
            }
        }
    }

    fn is_open(&self, index: usize) -> bool {
        self.nodes(index).any(|node| node.is_open())
    }

    /// Whether the last wake or switch has had its time.
    pub(super) fn is_overdue(&self, index: usize) -> bool {
        let tracked = &self.tracked[index];
        matches!(tracked.phase, Phase::Waking { has_failed: true, .. })
            || self.input.now - tracked.ordered_at >= self.group(index).policy.boot_timeout
    }

    fn review_listed(&mut self, index: usize) {
        let (now, machine, group) = (self.input.now, self.machine(index), self.group(index).policy);
        let mut tracked = self.tracked[index];
        let (has_jobs, has_person) = (self.has_jobs(index), self.has_person(index));
        let is_arrival = !matches!(tracked.phase, Phase::Awake | Phase::Opening { .. });
        // A desktop's owner starts it again anyway, so only other machines would be stranded.
        if tracked.phase == Phase::Asleep && tracked.is_given_up && !has_person {
            tracked.kept_up_until = now + TIME_TO_MEND;
        }
        match tracked.phase {
            Phase::Waking { personality, turn, .. } => {
                tracked.set_aside = BackOff::default();
                tracked.boot_time = Some((now - tracked.ordered_at).min(group.boot_timeout));
                tracked.phase = Phase::Opening { personality, turn };
            }
            Phase::Switching { personality, turn } => {
                if machine.personality != personality {
                    tracked.left_alone.strike(FIRST_SET_ASIDE, now);
                }
                tracked.phase = Phase::Opening { personality: machine.personality, turn };
            }
            Phase::Asleep | Phase::Stopping if self.is_closed_by_us(index) && !has_person => {
                // An order can succeed and do nothing, as when the power button is ignored.
                if tracked.slept_by_us
                    && now - tracked.down_by < self.input.policy.power.silent_after
                {
                    tracked.left_alone.strike(FIRST_SET_ASIDE, now);
                }
                tracked.phase = Phase::Opening { personality: machine.personality, turn: 0 };
            }
            Phase::Asleep | Phase::Stopping => tracked.phase = Phase::Awake,
            Phase::Awake | Phase::Opening { .. } => {}
        }
        if is_arrival {
            (tracked.up_since, tracked.idle_since) = (now, None);
            (tracked.slept_by_us, tracked.slept_for_cap, tracked.is_given_up) = Default::default();
        }
        if let Phase::Opening { personality, .. } = tracked.phase {
            // A desktop that has just booted looks as if someone had just typed on it. Were it
            // given up at once, its jobs would wake one machine after another.
            let patience = group.boot_timeout.max(group.keyboard_idle);
            let is_ready = personality == machine.personality && self.is_open(index);
            let is_lost = now - tracked.up_since > patience || self.is_drained_by_another(index);
            if is_ready || has_jobs || is_lost {
                tracked.phase = Phase::Awake;
            }
        }

        let busy_at = machine.presence.as_ref().and_then(|it| it.busy_at).map(|at| at.min(now));
        // A person counts as there for a while after the last key, and that time was idle too.
        let left_at =
            if tracked.had_jobs { now } else { (now - group.keyboard_idle).max(tracked.up_since) };
        let idle_since =
            tracked.idle_since.unwrap_or(left_at).min(now).max(busy_at.unwrap_or_default());
        tracked.idle_since = (!has_jobs && !has_person).then_some(idle_since);
        (tracked.had_jobs, tracked.was_drained) = (has_jobs, self.is_drained_by_another(index));
        if tracked.offered_since.or(tracked.unused_at).is_some() {
            let starts = self.nodes(index).flat_map(|node| &node.running).map(|job| job.started);
            let used_at: Timestamp = starts.max().or(busy_at).unwrap_or_default();
            tracked.offered_since.take_if(|since| used_at >= *since);
            tracked.unused_at.take_if(|since| used_at >= *since);
        }
        if tracked.left_alone.is_forgiven(now) {
            tracked.left_alone = BackOff::default();
        }
        self.tracked[index] = tracked;
    }

    fn review_unlisted(&mut self, index: usize) {
        let (now, is_overdue) = (self.input.now, self.is_overdue(index));
        let most_tries = self.input.policy.power.wake.max_tries;
        let tracked = &mut self.tracked[index];
        match tracked.phase {
            Phase::Awake | Phase::Opening { .. } => tracked.phase = Phase::Asleep,
            Phase::Stopping if now >= tracked.down_by => tracked.phase = Phase::Asleep,
            Phase::Waking { tries, .. } if is_overdue && tries >= most_tries => {
                tracked.set_aside.strike(FIRST_SET_ASIDE, now);
                (tracked.phase, tracked.is_given_up) = (Phase::Asleep, true);
            }
            Phase::Switching { .. } if is_overdue && now >= tracked.down_by => {
                tracked.set_aside.strike(FIRST_SET_ASIDE, now);
                tracked.left_alone.strike(FIRST_SET_ASIDE, now);
                tracked.phase = Phase::Asleep;
            }
            _ => {}
        }
        (tracked.had_jobs, tracked.idle_since, tracked.offered_since) = (false, None, None);
    }
}
