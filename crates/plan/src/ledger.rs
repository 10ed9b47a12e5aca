//! The one ledger of unmet demand. Each pass strikes out what it serves, so no job is served twice.

use std::collections::BTreeMap;

use polder_model::{
    Demand, Node, NodeClasses, NotRented, PendingReason, Quota, Resources, Seconds, StaysAsleep,
};

use crate::input::PlanInput;
use crate::queue::{DemandOrder, Fitting};
use crate::{DemandOutcome, Memory};

pub(crate) struct Ledger<'a> {
    pub demand: &'a [Demand],
    unmet: Vec<u64>,
    outcomes: Vec<DemandOutcome>,
    /// Wide demand, in the order in which it is served.
    pub wide: DemandOrder,
    pub narrow: DemandOrder,
    /// For each node, the free resources that no waiting job has been counted against.
    pub room: Vec<Resources>,
    /// For each node, the first group that was counted against its free room.
    pub offered: Vec<Option<usize>>,
    /// Why a lever passed over a group, for when no later one serves it either.
    notes: BTreeMap<usize, PendingReason>,
}

impl<'a> Ledger<'a> {
    /// Opens the ledger, and strikes out the jobs that capacity cannot help.
    pub fn open(input: &PlanInput<'a>, memory: &Memory) -> Self {
        let snapshot = input.snapshot;
        let demand = &snapshot.demand[..];
        let waiting = (0..demand.len()).filter(|index| demand[*index].count > 0);
        let (wide, narrow): (Vec<_>, Vec<_>) =
            waiting.partition(|index| input.is_wide(demand[*index].request));
        let room = |node: &Node| if node.is_open() { node.free } else { Resources::default() };
        let mut ledger = Ledger {
            demand,
            unmet: demand.iter().map(|demand| demand.count).collect(),
            outcomes: Vec::new(),
            wide: DemandOrder::new(in_turns(wide, input)),
            narrow: DemandOrder::new(narrow),
            room: snapshot.nodes.iter().map(room).collect(),
            offered: vec![None; snapshot.nodes.len()],
            notes: BTreeMap::new(),
        };
        for index in (0..demand.len()).filter(|index| demand[*index].fits.is_empty()) {
            ledger.strike_rest(index, PendingReason::NoMatch);
        }
        let backed_off: BTreeMap<_, _> = memory
            .demand_backed_off
            .iter()
            .filter_map(|it| Some((&it.class, it.back_off.remaining(input.now)?)))
            .collect();
        for index in ledger.wide.order.clone() {
            let class = snapshot.job_classes.get(demand[index].class as usize);
            if let Some(&remaining_s) = class.and_then(|class| backed_off.get(class)) {
                ledger.strike_rest(index, PendingReason::Unused { remaining_s });
            }
        }

        // Wide jobs draw on a shared quota first, or narrow ones would always use it up.
        let mut left: Vec<f64> =
            snapshot.allowances.iter().map(|allowance| allowance.remaining).collect();
        for groups in [ledger.wide.order.clone(), ledger.narrow.order.clone()] {
            ledger.share_out(groups, &snapshot.allowances, &mut left);
        }
        ledger
    }

    /// Strikes out the jobs past an allowance. Groups take turns, with ever larger helpings, so
    /// that the first cannot have it all.
    fn share_out(&mut self, groups: Vec<usize>, allowances: &[Quota], left: &mut [f64]) {
        let demand = self.demand;
        let charged = groups.into_iter().filter(|index| !demand[*index].charges.is_empty());
        let mut granted: Vec<(usize, u64)> = charged.map(|index| (index, 0)).collect();
        while !granted.is_empty() {
            granted.retain_mut(|(index, granted)| {
                let charges = demand[*index].charges.iter();
                let charges = charges
                    .filter(|it| it.amount > 0.0 && (it.allowance as usize) < allowances.len());
                let covered = charges.clone().map(|charge| {
                    let position = charge.allowance as usize;
                    ((left[position] / charge.amount + 1e-6) as u64, position)
                });
                let Some((covered, tightest)) = covered.min() else { return false };
                let wanted = (self.unmet[*index] - *granted).min(granted.saturating_add(1));
                for charge in charges {
                    left[charge.allowance as usize] -= charge.amount * wanted.min(covered) as f64;
                }
                *granted += wanted.min(covered);
                if covered < wanted {
                    let Quota { kind, name, .. } = &allowances[tightest];
                    let fate =
                        PendingReason::PastAllowance { allowance: *kind, name: name.clone() };
                    self.strike(*index, self.unmet[*index] - *granted, fate);
                }
                *granted < self.unmet[*index]
            });
        }
    }

    #[inline]
    pub fn unmet(&self, demand: usize) -> u64 {
        self.unmet[demand]
    }

    pub fn outcomes(&self) -> &[DemandOutcome] {
        &self.outcomes
    }

    pub fn strike(&mut self, demand: usize, count: u64, fate: PendingReason) {
        let count = count.min(self.unmet[demand]);
        if count == 0 {
            return;
        }
        self.unmet[demand] -= count;
        match self.outcomes.last_mut() {
            Some(last) if last.demand == demand && last.fate == fate => last.count += count,
            _ => self.outcomes.push(DemandOutcome { demand, count, fate, not_rented: None }),
        }
    }

    pub fn strike_rest(&mut self, demand: usize, fate: PendingReason) {
        self.strike(demand, u64::MAX, fate);
    }

    /// For each group, the jobs that nothing so far is expected to start `within` this time.
    pub fn late(&self, within: Seconds) -> Vec<u64> {
        let mut late = self.unmet.clone();
        let slow = self.outcomes.iter().filter(|outcome| is_late(&outcome.fate, within));
        slow.for_each(|outcome| late[outcome.demand] += outcome.count);
        late
    }

    /// Gives late jobs another fate, the latest first. Returns whether any had a block under way.
    pub fn take_over(
        &mut self,
        demand: usize,
        count: u64,
        within: Seconds,
        fate: PendingReason,
    ) -> bool {
        let (mut had_block, mut taken) = (false, self.unmet[demand].min(count));
        for outcome in self.outcomes.iter_mut().rev() {
            if taken == count {
                break;
            }
            if outcome.demand == demand && outcome.count > 0 && is_late(&outcome.fate, within) {
                let jobs = outcome.count.min(count - taken);
                (outcome.count, taken) = (outcome.count - jobs, taken + jobs);
                self.unmet[demand] += jobs;
                had_block |= matches!(outcome.fate, PendingReason::Gathering { .. });
            }
        }
        self.strike(demand, taken, fate);
        had_block
    }

    pub fn note(&mut self, demand: usize, fate: PendingReason) {
        self.notes.insert(demand, fate);
    }

    pub fn noted(&self, demand: usize) -> Option<PendingReason> {
        self.notes.get(&demand).cloned()
    }

    /// Strikes out as many of these jobs as the node has room for.
    fn fill_room(&mut self, demand: usize, node_index: usize, node: &Node) {
        let request = self.demand[demand].request_on(node);
        let taken_by_each = node.fixed_slot.unwrap_or(request);
        if self.unmet[demand] == 0 || !request.fits_in(taken_by_each) {
            return;
        }
        let count =
            u64::from(taken_by_each.times_in(self.room[node_index])).min(self.unmet[demand]);
        if count > 0 {
            self.room[node_index] -= taken_by_each * count as u32;
            self.offered[node_index].get_or_insert(demand);
            self.strike(demand, count, PendingReason::FreeRoom);
        }
    }

    /// Counts the wide jobs that `accepts` takes against a node's free room, without holding it.
    pub fn fill_room_with_wide(
        &mut self,
        index: usize,
        node: &Node,
        accepts: impl Fn(usize) -> bool,
    ) {
        if self.room[index].cores > 0 {
            let fitting = self.wide.fitting(node.class, self.demand);
            self.fill_room_from(&fitting, index, node, accepts);
        }
    }

    /// Serves narrow jobs from the room that wide ones have left. Empty nodes come last, so that
    /// they may sleep.
    pub fn fill_room_with_narrow(&mut self, nodes: &[Node]) {
        for are_empty in [false, true] {
            for (index, node) in nodes.iter().enumerate() {
                if node.running.is_empty() == are_empty && self.room[index].cores > 0 {
                    let fitting = self.narrow.fitting(node.class, self.demand);
                    self.fill_room_from(&fitting, index, node, |_| true);
                }
            }
        }
    }

    fn fill_room_from(
        &mut self,
        fitting: &Fitting,
        index: usize,
        node: &Node,
        accepts: impl Fn(usize) -> bool,
    ) {
        for demand in fitting.unmet(self) {
            if !fitting.smallest.fits_in(self.room[index]) {
                break;
            }
            if accepts(demand) {
                self.fill_room(demand, index, node);
            }
        }
    }

    /// Gives every job that is still unmet its fate.
    pub fn close(
        mut self,
        nodes: &[Node],
        wide_fate: PendingReason,
        not_rented: &BTreeMap<usize, NotRented>,
    ) -> Vec<DemandOutcome> {
        for (demand, fate) in std::mem::take(&mut self.notes) {
            self.strike_rest(demand, fate);
        }
        for demand in std::mem::take(&mut self.wide.order) {
            self.strike_rest(demand, wide_fate.clone());
        }
        let open: NodeClasses =
            nodes.iter().filter(|node| node.is_open()).map(|node| node.class).collect();
        let closed: NodeClasses =
            nodes.iter().filter(|node| !node.is_open()).map(|node| node.class).collect();
        for demand in std::mem::take(&mut self.narrow.order) {
            let fits = &self.demand[demand].fits;
            let is_shut_out = fits.intersects(&closed) && !fits.intersects(&open);
            self.strike_rest(
                demand,
                if is_shut_out { PendingReason::NodesClosed } else { PendingReason::OrdinaryTurn },
            );
        }
        self.outcomes.retain(|outcome| outcome.count > 0);
        for outcome in &mut self.outcomes {
            if outcome.fate == PendingReason::NoMatch || is_late(&outcome.fate, Seconds(0)) {
                outcome.not_rented = not_rented.get(&outcome.demand).cloned();
            }
        }
        self.outcomes.sort_by_key(|outcome| outcome.demand);
        self.outcomes
    }

    /// The node classes that narrow jobs are waiting for.
    pub fn contested_classes(&self) -> NodeClasses {
        let mut classes = NodeClasses::default();
        for demand in self.narrow.order.iter().filter(|demand| self.unmet[**demand] > 0) {
            classes.insert_all(&self.demand[*demand].fits);
        }
        classes
    }
}

/// Whether jobs with this fate would be started sooner by more machines.
fn is_late(fate: &PendingReason, within: Seconds) -> bool {
    match fate {
        PendingReason::Gathering { ready_in_s, .. } => ready_in_s.is_none_or(|wait| wait > within),
        PendingReason::Inherits { within_s } => *within_s > within,
        PendingReason::NotWoken { why } => {
            !matches!(why, StaysAsleep::RateLimit | StaysAsleep::NotWaitedEnough { .. })
        }
        PendingReason::OverLimit { .. }
        | PendingReason::CannotHold { .. }
        | PendingReason::NodesTaken
        | PendingReason::FloatPool => true,
        PendingReason::OrdinaryTurn
        | PendingReason::NodesClosed
        | PendingReason::HoldsDisabled
        | PendingReason::Paused => true,
        PendingReason::FreeRoom
        | PendingReason::BlockReady { .. }
        | PendingReason::Booting { .. }
        | PendingReason::Renting { .. } => false,
        PendingReason::NoMatch
        | PendingReason::PastAllowance { .. }
        | PendingReason::Unused { .. }
        | PendingReason::NextCycle => false,
    }
}

/// Each owner's widths take turns, oldest first, so that one user's many groups of jobs cannot
/// crowd out another's few.
fn in_turns(mut wide: Vec<usize>, input: &PlanInput) -> Vec<usize> {
    let demand = &input.snapshot.demand;
    wide.sort_by_key(|index| demand[*index].waiting_since);
    let mut turns = BTreeMap::new();
    let mut turn_of = |index: usize| {
        let class = input.snapshot.job_classes.get(demand[index].class as usize);
        let key = (demand[index].request.cores, class.map(|class| &class.owner));
        let turn: &mut u32 = turns.entry(key).or_default();
        *turn += 1;
        *turn
    };
    let mut wide: Vec<_> = wide.into_iter().map(|index| (turn_of(index), index)).collect();
    wide.sort_by_key(|(turn, _)| *turn);
    wide.into_iter().map(|(_, index)| index).collect()
}
