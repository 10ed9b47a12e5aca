//! What the planner carries from one cycle to the next. The journal stores it as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use polder_model::{
    Action, CapPeriod, CloudError, CloudPolicy, Downtimes, Hold, JobClass, Lever, Name, Node,
    Policy, PowerPolicy, Seconds, Snapshot, Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::cloud::{CloudMemory, Spending};
use crate::demand::Credits;
use crate::drains::{DrainMemory, DrainRequest, LOOK_AHEAD, RefusedRequest, RunState};
use crate::halt::Watch;
use crate::power::PowerMemory;

/// A command may fail once by bad luck; a second failure in a row sets the node aside.
const FAILURES_TO_SET_ASIDE: u32 = 2;
const LONGEST_BACK_OFF: Seconds = Seconds::hours(4);

/// The planner's memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// While paused, nothing is started or renewed.
    pub paused: bool,
    /// Every hold that may be in force.
    pub(crate) holds: BTreeMap<Name, Held>,
    /// Recent releases, which the batch system may not show yet.
    pub(crate) released: BTreeMap<Name, Timestamp>,
    pub(crate) nodes_set_aside: BTreeMap<Name, BackOff>,
    pub(crate) watch: Watch,
    pub(crate) demand_backed_off: Vec<DemandBackOff>,
    /// Since when each class of wide job has had free room, and not started.
    pub(crate) free_room_since: Vec<(JobClass, Timestamp)>,
    pub(crate) credits: Credits,
    pub(crate) float_ran_at: Option<Timestamp>,
    pub(crate) power: PowerMemory,
    /// Shared, as a cycle copies the memory several times and there may be thousands of rentals.
    pub(crate) cloud: Arc<CloudMemory>,
    pub(crate) drains: Arc<DrainMemory>,
}

impl Memory {
    /// The holds that may be in force, by node.
    pub fn holds(&self) -> impl Iterator<Item = (&Name, &Hold)> {
        self.holds.iter().map(|(node, held)| (node, &held.hold))
    }

    /// Whether its hold was released so lately that the node may still show it.
    pub fn has_just_released(&self, node: &str) -> bool {
        self.released.contains_key(node)
    }

    /// Notes that an action may not have taken effect, so that the next plan repeats it if it is
    /// still wanted.
    pub fn doubt(&mut self, action: &Action) {
        match action.lever() {
            // An order to a machine is followed up by what the pool shows of it.
            Lever::Power | Lever::Drains => return,
            Lever::Cloud => return self.cloud_mut().take_back(action),
            Lever::Holds => {}
        }
        self.released.remove(action.node());
        if let Some(held) = self.holds.get_mut(action.node()) {
            held.in_doubt = true;
        }
    }

    /// Notes that an action on a machine never reached a driver, so that the machine is as it was.
    pub fn take_back(&mut self, action: &Action) {
        self.power.take_back(action);
    }

    /// The same for a plan that was only supposed. A machine cannot be supposed asleep or awake, as
    /// the next look would show otherwise.
    pub fn take_back_all<'a>(&mut self, actions: impl Iterator<Item = &'a Action>) {
        actions.for_each(|action| self.power.take_back(action));
        (self.power.wakes, self.power.sleeps, self.power.switches) = Default::default();
    }

    /// Nor can a machine be supposed rented, so rentals stay as they truly are.
    pub fn take_back_rentals(&mut self, truth: &Memory) {
        self.cloud.clone_from(&truth.cloud);
    }

    /// Notes that no order to a cloud from before this run can be relied on to have been sent.
    pub fn doubt_orders(&mut self) {
        self.cloud_mut().doubt_orders();
    }

    /// Notes that a cloud has failed an order.
    pub fn record_refusal(
        &mut self,
        action: &Action,
        error: &CloudError,
        policy: &Policy,
        now: Timestamp,
    ) {
        self.cloud_mut().record_refusal(action, error, &policy.cloud, now);
    }

    pub(crate) fn cloud_mut(&mut self) -> &mut CloudMemory {
        Arc::make_mut(&mut self.cloud)
    }

    /// Notes what an administrator has asked for. The next plan carries it out.
    pub fn take_request(
        &mut self,
        request: DrainRequest,
        now: Timestamp,
    ) -> Result<(), RefusedRequest> {
        Arc::make_mut(&mut self.drains).take(request, now)
    }

    /// What the batch system is to keep in force.
    pub fn downtimes(&self) -> &Downtimes {
        &self.drains.downtimes
    }

    /// The hosts and the reason of each drain that an administrator has asked for.
    pub fn drains(&self) -> impl Iterator<Item = (&BTreeSet<Name>, &Name)> {
        self.drains.orders.iter().map(|order| (&order.hosts, &order.reason))
    }

    pub fn has_roll(&self) -> bool {
        self.drains.roll.as_ref().is_some_and(|roll| roll.ended.is_none())
    }

    /// Drains are real even where all else is only supposed.
    pub fn take_back_drains(&mut self, truth: &Memory) {
        if !truth.drains.is_idle() {
            self.drains.clone_from(&truth.drains);
        }
    }

    /// Notes what has become of each command of the roll that was under way.
    pub fn follow_commands(&mut self, mut state_of: impl FnMut(&str) -> RunState) {
        if self.has_roll() {
            let turns = Arc::make_mut(&mut self.drains)
                .roll
                .iter_mut()
                .flat_map(|roll| roll.turns.values_mut());
            turns
                .filter_map(|turn| turn.run.as_mut())
                .for_each(|(id, state)| *state = state_of(id));
        }
    }

    /// Takes the rows of the caps' tables, in place of the last.
    pub fn set_cap_table(&mut self, rows: &[CapPeriod], now: Timestamp) {
        let coming = rows.iter().filter(|row| row.until > now && row.from < now + LOOK_AHEAD);
        if !coming.clone().eq(&self.drains.cap_table) {
            Arc::make_mut(&mut self.drains).cap_table = coming.copied().collect();
        }
    }

    /// For `polder release`. The batch system is told of it by the next plan.
    pub(crate) fn lift_caps(&mut self) {
        Arc::make_mut(&mut self.drains).capped.clear();
    }

    pub fn spending(&self) -> &Spending {
        &self.cloud.spending
    }

    /// Notes that a driver has been given an order.
    pub fn note_begun(&mut self, action: &Action, now: Timestamp) {
        self.power.note_begun(action, now);
    }

    /// Whether `polder release` has machines left to wake, reopen or end.
    pub fn is_restoring(&self) -> bool {
        self.paused && (self.power.restoring || self.cloud.has_work_to_release())
    }

    /// A provider that `policy` lacks, with one of our machines there. Nothing would delete that.
    pub fn abandoned_rental(&self, policy: &CloudPolicy) -> Option<(&Name, &Name)> {
        let ours = self.cloud.rentals.values().filter(|rental| rental.is_ours_to_delete());
        let mut places = ours.map(|rental| (&rental.order.provider, &rental.order.machine));
        places.find(|(provider, _)| !policy.providers.contains_key(*provider))
    }

    /// A machine that we put to sleep, and that `power` no longer names. Nothing would wake it.
    pub fn abandoned_sleeper(&self, power: &PowerPolicy) -> Option<&Name> {
        let mut ours =
            self.power.machines.iter().filter(|machine| machine.1.slept_by_us).map(|it| it.0);
        ours.find(|name| power.group_of(name).is_none() && !power.exclude.matches(name))
    }

    /// To resume ends a release, so that a later pause is only a pause. It ends a halt too.
    pub fn set_paused(&mut self, paused: bool) {
        self.paused = paused;
        if !paused {
            self.watch = Watch::default();
            self.power.restoring = false;
            self.cloud_mut().releasing = false;
        }
    }

    /// How many nodes are not listed for a good reason: their machines had no job, and may sleep.
    pub fn nodes_at_rest(&self, snapshot: &Snapshot) -> usize {
        let unlisted = snapshot.machines.iter().filter(|machine| machine.presence.is_none());
        unlisted
            .filter(|machine| self.power.machines.get(&machine.name).is_none_or(|it| !it.had_jobs))
            .map(|machine| machine.personalities[machine.personality].offers.len())
            .sum()
    }

    /// Notes the outcome of an action. `back_off` is the first wait for a node that keeps failing.
    pub fn record(&mut self, action: &Action, succeeded: bool, back_off: Seconds, now: Timestamp) {
        match action.lever() {
            // Downtimes are put in force again in each cycle, and a command tells its own outcome.
            Lever::Drains => return,
            Lever::Power | Lever::Cloud if succeeded => return,
            Lever::Power => return self.power.record_failure(action, back_off, now),
            Lever::Cloud => return self.cloud_mut().take_back(action),
            Lever::Holds => {}
        }
        // A failed release needs no note: it is repeated while the node shows the hold.
        let Some(held) = self.holds.get_mut(action.node()) else { return };
        match action {
            Action::Hold { node, hold } if succeeded => {
                held.failures = 0;
                held.awaited.get_or_insert((hold.until, now));
                if !std::mem::replace(&mut held.was_placed, true) {
                    self.watch.note_held(node, now);
                }
            }
            Action::Hold { node, .. } => {
                held.in_doubt = true;
                held.failures += 1;
                if held.failures >= FAILURES_TO_SET_ASIDE {
                    self.nodes_set_aside.entry(node.clone()).or_default().strike(back_off, now);
                }
            }
            _ => {}
        }
    }
}

/// One of our holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Held {
    /// The rule as it was last sent.
    pub hold: Hold,
    pub sent_at: Timestamp,
    pub in_doubt: bool,
    pub failures: u32,
    pub was_placed: bool,
    /// The end of the oldest rule that was placed and has not shown yet, and when it was placed.
    pub awaited: Option<(Timestamp, Timestamp)>,
    /// When a job that it serves was last seen to wait or start.
    pub wanted_at: Timestamp,
    /// Since when a block has been free.
    pub free_since: Option<Timestamp>,
    /// Since when a block has been free with a job waiting for it.
    pub offered_since: Option<Timestamp>,
    /// Whether that block was freed by this hold, and not merely found free.
    pub was_gathered: bool,
    /// Since when it has had a block that no job waits for.
    pub lingering_since: Option<Timestamp>,
    /// The cores of the blocks that waiting jobs were promised.
    pub promised_cores: u32,
    /// The cores of its wide jobs, as last seen.
    pub occupied_cores: u32,
    /// The cores that its wide jobs have only just left, and when that was seen.
    pub handover: Option<(u32, Timestamp)>,
    /// When the block that is being freed was begun, and when its backfill must stop.
    pub gathering_since: Option<Timestamp>,
    pub backfill_until: Option<Timestamp>,
    /// When its backfill was last chosen afresh.
    pub backfill_weighed_at: Option<Timestamp>,
    /// When its preemptable jobs were last told to go.
    pub vacated_at: Option<Timestamp>,
    /// For the float: in how many runs in a row it had a block free and no job waited.
    pub runs_unneeded: u32,
}

impl Held {
    /// Whether other jobs have started on the block that was free for a waiting job.
    pub fn is_taken(&self, node: &Node) -> bool {
        let has_started = |since| node.running.iter().any(|job| job.started >= since);
        !self.hold.block.fits_in(node.free) && self.offered_since.is_some_and(has_started)
    }
}

/// Jobs that the scheduler passed over although a block was free for them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct DemandBackOff {
    pub class: JobClass,
    pub back_off: BackOff,
    /// The fault may lie with these nodes, so the next try prefers others.
    pub unused_on: BTreeSet<Name>,
}

/// A wait that doubles with each failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct BackOff {
    pub until: Timestamp,
    strikes: u32,
}

impl BackOff {
    /// A first failure, which counts as no strike.
    pub fn warning(until: Timestamp) -> Self {
        Self { until, strikes: 0 }
    }

    pub fn has_struck(&self) -> bool {
        self.strikes > 0
    }

    pub fn strike(&mut self, first_wait: Seconds, now: Timestamp) {
        let wait = first_wait * (1 << self.strikes.min(16));
        self.until = now + wait.min(LONGEST_BACK_OFF.max(first_wait));
        self.strikes = self.strikes.saturating_add(1);
    }

    pub fn remaining(&self, now: Timestamp) -> Option<Seconds> {
        (self.until > now).then(|| self.until - now)
    }

    /// Whether the last failure is so long ago that it no longer counts.
    pub fn is_forgiven(&self, now: Timestamp) -> bool {
        now - self.until > LONGEST_BACK_OFF
    }
}
