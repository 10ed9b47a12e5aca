//! The promises, for holds.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{Action, Hold, HoldPolicy, LimitKind};

use super::{Review, Violation};
use crate::demand::Starvation;
use crate::memory::Held;

impl Review<'_> {
    pub(super) fn hold_action(&self, action: &Action, is_requested: bool) -> Result<(), Violation> {
        let name = action.node();
        let require = |holds, violation| super::require(holds, name, violation);
        let node = self.snapshot.node(name);
        let holder = node.and_then(|node| node.holder(self.now));
        let is_fresh = self.snapshot.gaps.is_empty();
        let is_ordered_release = is_requested && matches!(action, Action::Release { .. });
        let after = self.plan.memory.holds.get(name).map(|held| &held.hold);

        require(!self.before.paused || is_ordered_release, Violation::ActsWhilePaused)?;
        require(holder.is_none_or(|it| *it == self.policy.owner), Violation::TouchesWhatIsNotOurs)?;
        match action {
            Action::Release { .. } => {
                let is_ours = holder.is_some() || self.earlier(name).is_some();
                require(is_ours, Violation::TouchesWhatIsNotOurs)?;
                require(is_fresh || is_ordered_release, Violation::RemovesOnStaleData)
            }
            Action::Hold { hold, .. } => {
                let is_open_to_us = node.is_some_and(|node| node.barrier.is_none())
                    && !self.policy.holds.exclude.matches(name);
                require(is_open_to_us, Violation::TouchesWhatIsNotOurs)?;
                require(hold.until <= self.now + self.policy.lease(), Violation::OutlivesPolder)?;
                require(after == Some(hold), Violation::Unrecorded)?;
                let keeps_all = |old: &Hold| {
                    old.wide == hold.wide
                        && (old.reserve.cores <= hold.reserve.cores
                            || self.policy.lapses_soon(old, self.now))
                };
                require(
                    is_fresh || self.earlier(name).is_none_or(keeps_all),
                    Violation::RemovesOnStaleData,
                )
            }
            Action::Vacate { job_ids: jobs, .. } => {
                let running = node.into_iter().flat_map(|node| &node.running);
                let willing: BTreeSet<_> =
                    running.filter_map(|job| job.preemptable.as_ref()).collect();
                let all_willing = jobs.iter().all(|job| willing.contains(job));
                require(
                    self.policy.holds.fill_with_preemptable && all_willing,
                    Violation::KillsJob,
                )?;
                require(after.is_some(), Violation::TouchesWhatIsNotOurs)?;
                require(is_fresh, Violation::RemovesOnStaleData)
            }
            _ => Ok(()),
        }
    }

    fn earlier(&self, node: &str) -> Option<&Hold> {
        self.before.holds.get(node).map(|held| &held.hold).filter(|hold| hold.until > self.now)
    }

    /// Holds that may not be removed can be over a limit through no fault of this plan, so on
    /// stale data or in a pause only a plan that adds to them is at fault.
    pub(super) fn hold_limits(&self) -> Vec<Violation> {
        let policy = &self.policy.holds;
        let (mut nodes, mut idle, mut always_allowed, mut unoccupied) = (0, 0, 0, 0);
        let mut most_by_width = BTreeMap::<u32, u64>::new();
        let (mut adds_nodes, mut adds_cores, mut to_free_by_node) = (false, false, Vec::new());
        for (name, held) in &self.plan.memory.holds {
            let Some(node) = self.snapshot.node(name) else { continue };
            let in_blocks = held.hold.in_blocks(node);
            let to_free = u64::from(held.hold.reserve.cores.saturating_sub(in_blocks.cores));
            let idle_here = held.hold.idle_cores(node, in_blocks);
            nodes += 1;
            idle += u64::from(idle_here.saturating_sub(self.in_handover(held)));
            let block = held.hold.block.cores.max(held.hold.kept_cores(node, in_blocks));
            always_allowed =
                (u64::from(block) * (u64::from(held.hold.wide.nodes) + 1)).max(always_allowed);
            unoccupied += to_free;
            to_free_by_node.push((name, to_free));
            let most = most_by_width.entry(held.hold.wide.least.cores).or_default();
            *most = to_free.max(*most);
            let earlier = self.earlier(name);
            adds_nodes |= earlier.is_none();
            adds_cores |=
                to_free > 0 && earlier.is_none_or(|it| it.reserve.cores < held.hold.reserve.cores);
        }

        let cores = self.snapshot.total_cores();
        let max_idle = match policy.max_idle_cores {
            Some(limit) => limit.of(cores),
            None => HoldPolicy::DEFAULT_IDLE_SHARE.of(cores).max(always_allowed),
        };
        let max_nodes =
            policy.max_nodes.map_or(u64::MAX, |it| it.of(self.snapshot.nodes.len() as u64));
        // One block of each width may go past the share.
        let past_share: u64 = most_by_width.values().sum();
        let max_unoccupied = match policy.max_wide_share {
            Some(share) if unoccupied > past_share => {
                share.of(cores).saturating_sub(self.wide_cores()) + past_share
            }
            _ => u64::MAX,
        };
        // A hold does not say which group it is for.
        let limits = policy
            .limits
            .iter()
            .filter(|limit| limit.groups.is_empty() && limit.is_in_force(self.now));
        let limits = limits.map(|limit| {
            let covered = to_free_by_node.iter().filter(|(name, _)| limit.covers_node(name));
            (
                LimitKind::HeldCores,
                covered.map(|(_, cores)| cores).sum(),
                limit.max_cores.of(cores),
                adds_cores,
            )
        });

        let may_remove = self.snapshot.gaps.is_empty() && !self.before.paused;
        [
            (LimitKind::HeldNodes, nodes, max_nodes, adds_nodes),
            (LimitKind::IdleCores, idle, max_idle, adds_cores),
            (LimitKind::IdleCores, self.most_closed_by_one_rule(), max_idle, true),
            (LimitKind::WideShare, unoccupied, max_unoccupied, adds_cores),
        ]
        .into_iter()
        .chain(limits)
        .filter(|(_, used, allowed, adds)| used > allowed && (may_remove || *adds))
        .map(|(limit, used, allowed, _)| Violation::OverLimit { limit, used, allowed })
        .collect()
    }

    /// The one exception to the idle limit: cores that a wide job has only just left, while the
    /// next waits for them.
    fn in_handover(&self, held: &Held) -> u32 {
        let time = self.policy.handover_time(self.snapshot.match_period);
        let is_recent = |since| held.offered_since.is_some() && self.now - since < time;
        held.handover.filter(|(_, since)| is_recent(*since)).map_or(0, |(cores, _)| cores)
    }

    /// The most free cores at which a rule that is sent now would still close its whole node, if
    /// that is more than the node has free already. The rule must keep the limit without polder.
    fn most_closed_by_one_rule(&self) -> u64 {
        let closed = self.plan.decisions.iter().filter_map(|decision| {
            let Action::Hold { node, hold } = &decision.action else { return None };
            let node =
                self.snapshot.node(node).filter(|node| hold.exclusive || node.closes_whole)?;
            let most = hold.max_closed_cores.unwrap_or(u32::MAX).min(node.total.cores);
            (most > node.free.cores).then_some(most)
        });
        closed.max().unwrap_or(0).into()
    }

    fn wide_cores(&self) -> u64 {
        let starvation = Starvation::new(self.snapshot, self.before, &self.policy.holds);
        let wide = self.snapshot.nodes.iter().flat_map(|node| starvation.starved_among(node));
        wide.map(|size| u64::from(size.cores)).sum()
    }
}
