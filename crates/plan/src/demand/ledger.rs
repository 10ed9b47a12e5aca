//! The one ledger of unmet demand. Each pass strikes out what it serves, so no job is served twice.
//!
//! It counts requests: one for each node of each job. Only at the end do they become jobs again.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{
    Demand, Node, NodeClasses, NotRented, Offer, PendingReason, Resources, Seconds, StaysAsleep,
};

use super::eligible::{Eligible, has_enough_nodes};
use super::{DemandOrder, Fitting, Turns, pack, taken_by_each};
use crate::input::PlanInput;
use crate::{DemandOutcome, Memory};

/// For some groups of jobs of several nodes: how many can be served whole, and why no more.
pub(crate) type Caps = BTreeMap<usize, (u64, PendingReason)>;

/// Each is tried on every node with room. Later ones are far from their turn.
const MAX_GROUPS_OF_SEVERAL_NODES: usize = 200;

pub(crate) struct Ledger<'a> {
    pub demand: &'a [Demand],
    is_starved: &'a [bool],
    pub turns: Turns<'a>,
    unmet: Vec<u64>,
    /// For each group, the requests that have been given room on the farm.
    placed: Vec<u64>,
    outcomes: Vec<DemandOutcome>,
    /// All demand in its turn, and the starved part of it.
    pub all: DemandOrder,
    pub wide: DemandOrder,
    /// The part of that which may have any block.
    pub tolerated: DemandOrder,
    /// For each node, the free resources that no waiting job has been counted against.
    pub room: Vec<Resources>,
    /// For each node, the first group that was counted against its free room.
    pub offered: Vec<Option<usize>>,
    /// Groups whose jobs need a host for each of their nodes, with the hosts that they have.
    hosts_taken: BTreeSet<(usize, usize)>,
    /// Why a lever passed over a group, for when no later one serves it either.
    notes: BTreeMap<usize, PendingReason>,
}

impl<'a> Ledger<'a> {
    /// Opens the ledger, and strikes out the jobs that capacity cannot help.
    pub fn open(input: &'a PlanInput<'a>, memory: &Memory, caps: &Caps) -> Self {
        let (snapshot, demand) = (input.snapshot, &input.snapshot.demand[..]);
        let mut eligible = Eligible::new(demand);
        let backed_off: BTreeMap<_, _> = memory
            .demand_backed_off
            .iter()
            .filter_map(|entry| Some((&entry.class, entry.back_off.remaining(input.now)?)))
            .collect();
        for (group, jobs) in demand.iter().enumerate() {
            let class =
                snapshot.job_classes.get(jobs.class as usize).filter(|_| input.is_starved[group]);
            if jobs.fits.is_empty() {
                eligible.keep(group, 0, unless_drained(jobs, PendingReason::NoMatch));
            } else if jobs.has_several_nodes() && !has_enough_nodes(jobs, snapshot) {
                let too_few = PendingReason::TooFewNodes { nodes: jobs.span.nodes };
                eligible.keep(group, 0, unless_drained(jobs, too_few));
            } else if let Some(&remaining_s) = class.and_then(|class| backed_off.get(class)) {
                eligible.keep(group, 0, PendingReason::Unused { remaining_s });
            }
        }
        // Starved jobs draw on a shared quota first, or others would always use it up.
        let mut left: Vec<f64> = snapshot.allowances.iter().map(|quota| quota.remaining).collect();
        for are_starved in [true, false] {
            let groups = (0..demand.len()).filter(|group| input.is_starved[*group] == are_starved);
            eligible.share_out(groups.collect(), &snapshot.allowances, &mut left);
        }
        let credits = Some(&memory.credits).filter(|_| input.policy.holds.is_enabled());
        let turns = Turns::new(input, &eligible.jobs, credits);
        caps.iter().for_each(|(group, (jobs, fate))| eligible.keep(*group, *jobs, fate.clone()));

        let requests =
            |group: usize, jobs: u64| jobs.saturating_mul(demand[group].span.nodes.into());
        eligible
            .outcomes
            .iter_mut()
            .for_each(|outcome| outcome.count = requests(outcome.demand, outcome.count));
        let room = |node: &Node| if node.is_open() { node.free } else { Resources::default() };
        let wide = turns.order.iter().copied().filter(|group| input.is_starved[*group]);
        Ledger {
            demand,
            is_starved: &input.is_starved,
            unmet: (0..).zip(eligible.jobs).map(|(group, jobs)| requests(group, jobs)).collect(),
            placed: vec![0; demand.len()],
            outcomes: eligible.outcomes,
            all: DemandOrder::new(turns.order.clone()),
            wide: DemandOrder::new(wide.clone().collect()),
            tolerated: DemandOrder::new(
                wide.filter(|group| turns.turns[*group].tolerated > 0).collect(),
            ),
            turns,
            room: snapshot.nodes.iter().map(room).collect(),
            offered: vec![None; snapshot.nodes.len()],
            hosts_taken: BTreeSet::new(),
            notes: BTreeMap::new(),
        }
    }

    #[inline]
    pub fn unmet(&self, demand: usize) -> u64 {
        self.unmet[demand]
    }

    /// Whether a block may be begun for one more of the group's requests.
    pub fn is_owed(&self, group: usize) -> bool {
        self.is_within(group, self.turns.turns[group].owed)
    }

    /// Whether one more of them may have a block that is there already.
    pub fn is_tolerated(&self, group: usize) -> bool {
        self.is_within(group, self.turns.turns[group].tolerated)
    }

    fn is_within(&self, group: usize, jobs: i64) -> bool {
        let requests = jobs.unsigned_abs().saturating_mul(self.demand[group].span.nodes.into());
        self.unmet[group] > 0 && jobs > 0 && self.placed[group] < requests
    }

    /// Whether the node can have one more of the group's requests, room aside.
    #[inline]
    pub fn may_use(&self, group: usize, node: usize) -> bool {
        !self.demand[group].has_several_nodes() || !self.hosts_taken.contains(&(group, node))
    }

    /// Gives one of a group's requests a block on a node.
    pub fn give_block(&mut self, group: usize, node: usize, size: Resources, fate: PendingReason) {
        self.room[node] -= size;
        self.place(group, node, 1, fate);
    }

    fn place(&mut self, group: usize, node: usize, requests: u64, fate: PendingReason) {
        if self.demand[group].has_several_nodes() && !self.demand[group].span.may_share_hosts {
            self.hosts_taken.insert((group, node));
        }
        self.placed[group] += requests;
        self.strike(group, requests, fate);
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

    /// Counts the starved jobs that `accepts` takes against a node's free room, without holding it.
    pub fn fill_room_with_wide(
        &mut self,
        index: usize,
        node: &Node,
        accepts: impl Fn(&Demand) -> bool,
    ) {
        if self.room[index].cores > 0 {
            let fitting = self.wide.fitting(node.class, self.demand);
            self.fill_room(&fitting, index, node, accepts);
        }
    }

    /// Serves the other jobs from the room that is left. Empty nodes come last, so that they may sleep.
    pub fn fill_room_with_rest(&mut self, nodes: &[Node]) {
        for are_empty in [false, true] {
            for (index, node) in nodes.iter().enumerate() {
                if node.running.is_empty() == are_empty && self.room[index].cores > 0 {
                    let fitting = self.all.fitting(node.class, self.demand);
                    self.fill_room(&fitting, index, node, |demand| !demand.has_several_nodes());
                }
            }
        }
    }

    fn fill_room(
        &mut self,
        fitting: &Fitting,
        index: usize,
        node: &Node,
        accepts: impl Fn(&Demand) -> bool,
    ) {
        let groups = fitting
            .unmet(self)
            .filter(|group| accepts(&self.demand[*group]) && self.may_use(*group, index));
        let (groups, mut room) = (groups.map(|group| (group, self.unmet[group])), self.room[index]);
        for packed in
            pack(groups, self.demand, (&Offer::from(node), &mut room), fitting.smallest, |_| 1)
        {
            self.offered[index].get_or_insert(packed.group);
            self.place(packed.group, index, packed.served, PendingReason::FreeRoom);
        }
        self.room[index] = room;
    }

    /// Counts the jobs of several nodes that these nodes have room for, each only as a whole.
    pub fn fill_room_with_whole_jobs(
        &mut self,
        nodes: &[Node],
        usable: &[usize],
        accepts: impl Fn(&Demand) -> bool,
    ) {
        let mut usable: Vec<usize> =
            usable.iter().copied().filter(|index| self.room[*index].cores > 0).collect();
        let groups = self.all.order.iter().filter(|group| self.demand[**group].has_several_nodes());
        for group in groups.copied().take(MAX_GROUPS_OF_SEVERAL_NODES).collect::<Vec<_>>() {
            let (demand, needed) = (&self.demand[group], u64::from(self.demand[group].span.nodes));
            let (mut found, mut places) = (0, Vec::new());
            for &index in
                usable.iter().filter(|index| accepts(demand) && self.may_use(group, **index))
            {
                let (offer, mut room) = (Offer::from(&nodes[index]), self.room[index]);
                let unmet = [(group, self.unmet[group] - found)].into_iter();
                if let [packed] =
                    pack(unmet, self.demand, (&offer, &mut room), demand.request, |_| 1)[..]
                {
                    found += packed.served;
                    places.push((index, packed.served));
                }
            }
            let mut left = found - found % needed;
            for (index, requests) in places {
                let requests = requests.min(left);
                if let Some(each) =
                    taken_by_each(demand, &Offer::from(&nodes[index])).filter(|_| requests > 0)
                {
                    (left, self.room[index]) =
                        (left - requests, self.room[index] - each * requests as u32);
                    self.offered[index].get_or_insert(group);
                    self.place(group, index, requests, PendingReason::FreeRoom);
                }
            }
            usable.retain(|index| self.room[*index].cores > 0);
        }
    }

    /// For each group of jobs of several nodes: how many have something for every node, why no more
    /// do, and whether another has something for only a few.
    pub fn whole_jobs(&self, unserved: &PendingReason) -> Vec<(usize, u64, PendingReason, bool)> {
        let mut groups = BTreeMap::<usize, (u64, Option<&PendingReason>)>::new();
        let several =
            (0..self.demand.len()).filter(|group| self.demand[*group].has_several_nodes());
        groups.extend(several.map(|group| (group, (0, self.notes.get(&group)))));
        for outcome in self.outcomes.iter().filter(|outcome| outcome.count > 0) {
            match groups.get_mut(&outcome.demand) {
                Some((served, _)) if readiness(&outcome.fate).is_some() => *served += outcome.count,
                Some((_, fate)) if self.unmet[outcome.demand] == 0 => *fate = Some(&outcome.fate),
                _ => {}
            }
        }
        let whole = groups.into_iter().map(|(group, (served, fate))| {
            let nodes = u64::from(self.demand[group].span.nodes);
            (group, served / nodes, fate.unwrap_or(unserved).clone(), served % nodes > 0)
        });
        whole.collect()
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
        for demand in std::mem::take(&mut self.all.order) {
            let fits = &self.demand[demand].fits;
            let is_shut_out = fits.intersects(&closed) && !fits.intersects(&open);
            let fate =
                if is_shut_out { PendingReason::NodesClosed } else { PendingReason::OrdinaryTurn };
            self.strike_rest(demand, unless_drained(&self.demand[demand], fate));
        }
        self.outcomes.retain(|outcome| outcome.count > 0);
        for outcome in &mut self.outcomes {
            if outcome.fate == PendingReason::NoMatch || is_late(&outcome.fate, Seconds(0)) {
                outcome.not_rented = not_rented.get(&outcome.demand).cloned();
            }
        }
        let turn = |outcome: &DemandOutcome| readiness(&outcome.fate).unwrap_or((u8::MAX, None));
        self.outcomes.sort_by_key(|outcome| (outcome.demand, turn(outcome)));
        // A job has the fate of the last of its nodes.
        for outcomes in self.outcomes.chunk_by_mut(|a, b| a.demand == b.demand) {
            let (nodes, mut requests) =
                (u64::from(self.demand[outcomes[0].demand].span.nodes), 0_u64);
            for outcome in outcomes {
                let before = requests / nodes;
                requests = requests.saturating_add(outcome.count);
                outcome.count = requests / nodes - before;
            }
        }
        self.outcomes.retain(|outcome| outcome.count > 0);
        self.outcomes
    }

    /// The node classes for which jobs wait that no hold is for.
    pub fn contested_classes(&self) -> NodeClasses {
        let mut classes = NodeClasses::default();
        let is_unheld = |group: usize| !self.is_starved[group] || self.turns.turns[group].owed < 0;
        for group in
            self.all.order.iter().filter(|group| self.unmet[**group] > 0 && is_unheld(**group))
        {
            classes.insert_all(&self.demand[*group].fits);
        }
        classes
    }
}

fn unless_drained(jobs: &Demand, fate: PendingReason) -> PendingReason {
    jobs.drained_for
        .map_or(fate, |cause| PendingReason::Drained { nodes: jobs.drained_nodes, cause })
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
        PendingReason::PastShare { .. }
        | PendingReason::JobsAhead { .. }
        | PendingReason::TooCostly { .. }
        | PendingReason::LeftToBackfill
        | PendingReason::NotWaitedEnough { .. } => true,
        PendingReason::OrdinaryTurn
        | PendingReason::NodesClosed
        | PendingReason::Drained { .. }
        | PendingReason::HoldsDisabled
        | PendingReason::Paused => true,
        PendingReason::FreeRoom
        | PendingReason::BlockReady { .. }
        | PendingReason::Booting { .. }
        | PendingReason::Renting { .. } => false,
        PendingReason::NoMatch
        | PendingReason::TooFewNodes { .. }
        | PendingReason::PastAllowance { .. }
        | PendingReason::Unused { .. }
        | PendingReason::NextCycle => false,
    }
}

/// Orders the fates in which something has been found for a request, the soonest first.
fn readiness(fate: &PendingReason) -> Option<(u8, Option<Seconds>)> {
    Some(match fate {
        PendingReason::FreeRoom => (0, None),
        PendingReason::BlockReady { .. } => (1, None),
        PendingReason::Booting { .. } | PendingReason::Renting { .. } => (2, None),
        PendingReason::NotWoken { why: StaysAsleep::RateLimit } => (3, None),
        PendingReason::Gathering { ready_in_s, .. } => (4, *ready_in_s),
        PendingReason::Inherits { within_s } => (5, Some(*within_s)),
        _ => return None,
    })
}
