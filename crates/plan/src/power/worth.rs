//! Which waiting jobs are worth a machine.

use std::collections::BTreeSet;

use polder_model::{Demand, Seconds, StaysAsleep, Timestamp};

use super::fleet::Fleet;
use crate::memory::BackOff;

impl Fleet<'_> {
    /// Why no machine is woken or switched for these jobs now, if so.
    pub(super) fn not_worth_it(&self, demand: &Demand) -> Option<StaysAsleep> {
        let (policy, standing, now) =
            (&self.input.policy.power.wake, demand.standing, self.input.now);
        if self.is_paused {
            return Some(StaysAsleep::Paused);
        }
        if let Some(least) = policy.min_job_priority.filter(|it| standing.job_priority < *it) {
            return Some(StaysAsleep::JobPriority { priority: standing.job_priority, least });
        }
        if let Some((priority, most)) = standing.user_priority.zip(policy.max_user_priority)
            && priority > most
        {
            return Some(StaysAsleep::UserPriority { priority, most });
        }
        let class = self.input.snapshot.job_classes.get(demand.class as usize);
        let back_off = self.memory.backed_off.iter().find(|(it, _)| Some(it) == class);
        if let Some(remaining_s) = back_off.and_then(|(_, it)| it.remaining(now)) {
            return Some(StaysAsleep::Unused { remaining_s });
        }
        let can_flock = standing.can_flock && policy.after_if_flocking > policy.after;
        let wait = if can_flock { policy.after_if_flocking } else { policy.after };
        let remaining_s = demand.waiting_since.min(now) + wait - now;
        (remaining_s > Seconds(0))
            .then_some(StaysAsleep::NotWaitedEnough { remaining_s, can_flock })
    }

    /// Notes that machines stood free since these times for jobs of these classes. The first time,
    /// the machines may be at fault; if the jobs start nowhere, they wake less and less often.
    pub(super) fn blame(&mut self, unused: &[(u32, Timestamp)], first_wait: Seconds) {
        if unused.is_empty() && self.memory.backed_off.is_empty() {
            return;
        }
        let (snapshot, last_start, now) =
            (self.input.snapshot, &self.input.last_start, self.input.now);
        let entries = &mut self.memory.backed_off;
        entries.retain(|(class, back_off)| {
            let mut starts = snapshot.job_classes.iter().zip(last_start);
            !starts.any(|(it, last)| *last >= back_off.until && it == class)
        });

        let started_nowhere = |(class, since): &&(u32, Timestamp)| {
            last_start.get(*class as usize).is_some_and(|last| last < since)
        };
        let classes: BTreeSet<u32> = unused.iter().filter(started_nowhere).map(|it| it.0).collect();
        for class in classes.into_iter().map(|class| &snapshot.job_classes[class as usize]) {
            match entries.iter_mut().find(|(it, _)| it == class) {
                Some((_, back_off)) if back_off.remaining(now).is_none() => {
                    back_off.strike(first_wait, now);
                }
                Some(_) => {}
                None => entries.push((class.clone(), BackOff::warning(now))),
            }
        }
    }
}
