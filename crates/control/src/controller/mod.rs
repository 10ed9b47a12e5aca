//! The loop: observe, plan, check, journal the intent, act.

mod drains;

use std::collections::BTreeMap;

use polder_model::{
    Action, CannotHold, CapPeriod, CloudPolicy, Decision, DrainPolicy, HoldPolicy, Name, Node,
    Policy, PowerPolicy, Reason, Seconds, Snapshot, Timestamp, a_few, count,
};
use polder_plan::{
    CapStatus, DrainEvent, Forecasts, Plan, Violation, keep_promises, plan, plan_without_pool,
    release_all, review_rentals, show_downtimes, show_speeds,
};
use polder_process::{CallError, CallErrorKind, Clock, ClockState};
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

pub use self::drains::RequestError;
use crate::act::Executor;
use crate::announce::{EventLog, Supposed};
use crate::freshness::{mark_clock, mark_doubts, mark_others_holds};
use crate::{
    Batch, Cloud, Commands, Cycle, Intent, Journal, JournalError, Power, Remembered, Report, State,
};

/// With no forecasts yet, this much of the batch system's history is read.
const FIRST_HISTORY: Seconds = Seconds::days(14);
/// Forecasts are large and change slowly, and history makes up for any that a crash loses.
const CYCLES_BETWEEN_SAVED_FORECASTS: u64 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Plans as if it acted, and changes nothing.
    Observe,
    /// Shows what an acting loop will do next, and changes nothing.
    Preview,
    Act,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub mode: Mode,
    pub interval: Seconds,
    pub holds: HoldPolicy,
    pub power: PowerPolicy,
    pub cloud: CloudPolicy,
    pub drains: DrainPolicy,
}

/// Why a cycle did nothing. The next may succeed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CycleError {
    #[error(transparent)]
    Batch(#[from] CallError),
    #[error("no action is taken while the journal cannot be written: {0}")]
    Journal(#[from] JournalError),
    #[error(
        "polder has released {} and is paused, but a restart would forget the pause: {cause}", count(*.released, "hold")
    )]
    ReleaseUnrecorded { released: usize, cause: JournalError },
}

/// The outcome of [`Controller::release`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Released {
    pub released: usize,
    /// For each hold that could not be released, and so must lapse, why.
    pub failures: Vec<String>,
    /// Whether the next cycles have machines to wake, reopen or end.
    #[serde(default)]
    pub restoring: bool,
    /// The drains that an administrator has asked for, and that stay.
    #[serde(default)]
    pub drains: usize,
    #[serde(default)]
    pub has_roll: bool,
}

pub struct Controller<B, J> {
    batch: B,
    journal: J,
    power: Option<Box<dyn Power>>,
    cloud: Option<Box<dyn Cloud>>,
    /// Of each provider whose last listing failed. A cloud that fails slowly answers only in some cycles.
    listing_faults: BTreeMap<Name, String>,
    commands: Option<Box<dyn Commands>>,
    cap_table: Option<Result<Vec<CapPeriod>, String>>,
    drain_events: Vec<DrainEvent>,
    mode: Mode,
    policy: Policy,
    /// What the journal holds.
    state: State,
    /// When only observing, the state in which every earlier plan is supposed to have been done.
    supposed: Option<State>,
    supposed_orders: Supposed,
    forecasts: Forecasts,
    /// What the adapter has learned of machines, and the journal does not hold yet.
    unsaved_inventory: Vec<Remembered>,
    /// The nodes that showed a hold in the last observation, if there has been one.
    seen_held: Option<Vec<Node>>,
    report: Report,
    violations: Vec<Violation>,
    reports_starts: bool,
    event_log: EventLog,
    cycles_seen: u64,
}

impl<B: Batch, J: Journal> Controller<B, J> {
    /// Takes up whatever an earlier run left in the journal.
    pub fn start(mut batch: B, mut journal: J, settings: Settings) -> Result<Self, JournalError> {
        let Settings { mode, interval, holds, power, cloud, drains } = settings;
        let mut saved = journal.recover()?;
        for action in &saved.unfinished {
            info!("the last run stopped while it was to {action}; that will be looked at again");
            saved.state.memory.doubt(action);
        }
        if mode == Mode::Act {
            saved.state.memory.doubt_orders();
        }
        batch.restore_inventory(saved.inventory);
        let held = saved.state.memory.holds().map(|(node, hold)| (node.clone(), hold.clone()));
        batch.adopt_holds(&saved.owner, held.collect());
        Ok(Self {
            batch,
            journal,
            mode,
            policy: Policy { owner: saved.owner, interval, holds, power, cloud, drains },
            power: None,
            cloud: None,
            listing_faults: BTreeMap::new(),
            commands: None,
            cap_table: None,
            drain_events: Vec::new(),
            supposed: (mode != Mode::Act).then(|| saved.state.clone()),
            state: saved.state,
            supposed_orders: Supposed::default(),
            forecasts: saved.forecasts,
            unsaved_inventory: Vec::new(),
            seen_held: None,
            report: Report { interval_s: interval, acting: mode == Mode::Act, ..Report::default() },
            violations: Vec::new(),
            reports_starts: true,
            event_log: EventLog::default(),
            cycles_seen: 0,
        })
    }

    /// Gives the loop its drivers. Without them, every order to a machine fails.
    pub fn with_power(self, power: impl Power + 'static) -> Self {
        Self { power: Some(Box::new(power)), ..self }
    }

    /// Saves the work of saying when jobs should start and drained nodes be empty, where nobody would read it.
    pub fn without_starts(self) -> Self {
        Self { reports_starts: false, ..self }
    }

    /// Gives the loop its clouds. Without them, nothing is known of any, and so nothing is rented.
    pub fn with_cloud(self, cloud: impl Cloud + 'static) -> Self {
        Self { cloud: Some(Box::new(cloud)), ..self }
    }

    /// Runs one cycle. Whatever happens, [`Self::report`] then describes it.
    pub fn cycle(&mut self, clock: &impl Clock) -> Result<Cycle, CycleError> {
        let time = clock.synchronize(&mut || self.batch.time());
        (self.report.at, self.report.clock_offset_s) = (clock.now(), time.offset_s);
        self.report.paused = self.state.memory.paused;
        self.report.faults.clear();
        self.report.actions.clear();
        self.violations.clear();
        self.report.acting = self.is_acting();
        self.collect_orders(clock);
        self.collect_drain_news(clock);
        let outcome = match self.observe(time, clock) {
            Ok(snapshot) => self.decide(snapshot, clock),
            Err(error) if error.kind == CallErrorKind::Cancelled => return Err(error.into()),
            Err(error) => {
                self.report.miss_pool(&error);
                self.decide_without_pool(clock).and(Err(error.into()))
            }
        };
        if let Some(error) = outcome.as_ref().err().filter(|it| !matches!(it, CycleError::Batch(_)))
        {
            self.report.actions.clear();
            self.report.faults.push(error.to_string());
        }
        self.report.faults.extend(self.violations.iter().map(Violation::as_fault));
        if let Err(error) = self.save() {
            self.report.faults.push(CycleError::from(error).to_string());
        }
        self.event_log.announce(&self.report);
        outcome
    }

    /// Stands for a cycle that would see what the last one saw, after a plan that
    /// [is at rest](polder_plan::is_at_rest). Only a simulation can know that.
    pub fn rest(&mut self, now: Timestamp) {
        self.forecasts.note_unchanged(now);
    }

    fn observe(&mut self, time: ClockState, clock: &impl Clock) -> Result<Snapshot, CallError> {
        if let Some(cloud) = &mut self.cloud {
            cloud.begin_listing(&self.policy.owner, clock.now());
        }
        let mut snapshot = self.batch.observe(clock.now())?;
        self.seen_held =
            Some(snapshot.nodes.iter().filter(|node| node.hold.is_some()).cloned().collect());
        self.hear_from_clouds(&mut snapshot, clock);
        self.unsaved_inventory.extend(self.batch.inventory_news());
        let is_acting = self.is_acting();
        let state = self.supposed.as_mut().filter(|_| !is_acting).unwrap_or(&mut self.state);
        mark_doubts(&mut snapshot, state, &self.policy, clock.now());
        show_speeds(&mut snapshot, &state.memory, &self.forecasts, &self.policy);
        mark_clock(&mut snapshot, time);
        mark_others_holds(&mut snapshot, &self.policy.owner, clock.now());
        if self.mode == Mode::Observe {
            suppose_set_up(&mut snapshot);
        }
        if self.cycles_seen == 0 {
            let since = self.forecasts.learned_until().unwrap_or(snapshot.taken_at - FIRST_HISTORY);
            match self.batch.finished_jobs(since) {
                Ok(jobs) => self.forecasts.learn_history(&jobs, &snapshot),
                Err(error) => {
                    warn!("run times will be learned without the pool's history: {error}")
                }
            }
        }
        self.forecasts.learn(&snapshot, (self.policy.interval * 10).max(Seconds::minutes(1)));
        self.cycles_seen += 1;
        Ok(snapshot)
    }

    /// `release` is an administrator's order, so even a loop that only observes sees it through.
    fn is_acting(&self) -> bool {
        self.mode == Mode::Act || (self.power.is_some() && self.state.memory.is_restoring())
    }

    /// Takes the outcomes of the orders that drivers were given in earlier cycles.
    fn collect_orders(&mut self, clock: &impl Clock) {
        for (order, outcome) in self.power.as_mut().map(|it| it.ended()).unwrap_or_default() {
            let Err(error) = outcome else { continue };
            self.state.memory.record(&order, false, self.policy.lease(), clock.now());
            self.report.faults.push(format!("could not {order}: {error}"));
            // A journal that cannot be written stops this cycle anyway, and is reported then.
            let _ = self.journal.note_failure(&order, &error);
        }
    }

    /// Takes the clouds' listings, and the orders that they have failed.
    fn hear_from_clouds(&mut self, snapshot: &mut Snapshot, clock: &impl Clock) {
        let Some(cloud) = &mut self.cloud else { return };
        for (provider, listing) in cloud.listings() {
            let fault = match listing {
                Ok(listing) if listing.taken_at.is_within(self.policy.lease(), clock.now()) => {
                    snapshot.cloud.listings.push(listing);
                    self.listing_faults.remove(&provider);
                    continue;
                }
                Ok(_) => format!("{provider} took too long to list its instances"),
                Err(error) => format!(
                    "nothing is rented or deleted at {provider}, whose instances cannot be listed: {error}"
                ),
            };
            self.listing_faults.insert(provider, fault);
        }
        self.report.faults.extend(self.listing_faults.values().cloned());
        self.collect_refusals(clock);
    }

    fn collect_refusals(&mut self, clock: &impl Clock) {
        for (order, error) in self.cloud.as_mut().map(|it| it.failures()).unwrap_or_default() {
            self.state.memory.record_refusal(&order, &error, &self.policy, clock.now());
            // A journal that cannot be written stops this cycle anyway, and is reported then.
            let _ = self.journal.note_failure(&order, &error.message);
            if !self.report.faults.iter().any(|fault| fault.ends_with(&error.message)) {
                let provider = order.provider().cloned().unwrap_or_default();
                self.report.faults.push(format!("{provider} failed an order: {error}"));
            }
        }
    }

    fn decide(&mut self, mut snapshot: Snapshot, clock: &impl Clock) -> Result<Cycle, CycleError> {
        let (now, is_acting) = (clock.now(), self.is_acting());
        if !is_acting && self.commands.is_some() && !self.state.memory.downtimes().hosts.is_empty()
        {
            let failures = self.keep_drains(&snapshot, &self.state.memory.clone(), clock)?;
            self.report.faults.extend(failures);
        }
        let memory = &self.supposed.as_ref().filter(|_| !is_acting).unwrap_or(&self.state).memory;
        show_downtimes(&mut snapshot, memory, now);
        let mut plan = plan(&snapshot, memory, &self.forecasts, &self.policy, now);
        self.violations.extend(keep_promises(&snapshot, memory, &mut plan, &self.policy, now));
        if !snapshot.machines.is_empty() {
            self.state.energy.advance(&snapshot, is_acting.then_some(&plan), &self.policy, now);
            self.report.energy = Some(self.state.energy.clone());
        }
        let mut outcome = self.save_inventory();
        if is_acting {
            let failures = outcome.and_then(|()| self.act(&plan, now, clock));
            outcome = failures.map(|failures| self.report.faults.extend(failures));
        }
        let mut ignored_caps = Vec::from_iter(plan.caps.iter().filter_map(CapStatus::fault));
        ignored_caps.dedup();
        self.report.faults.extend(ignored_caps);
        self.report.faults.extend(plan.halts.iter().map(ToString::to_string));
        let is_done = is_acting && outcome.is_ok();
        // Holds that cannot lapse must be ended in time, even while nothing else can be done.
        if is_done || (is_acting && !self.batch.holds_lapse()) {
            let upkeep = self.uphold(self.state.memory.paused || !is_done);
            self.report.faults.extend(upkeep);
        }
        if is_done {
            self.report.cloud.clone_from(&plan.cloud);
        } else {
            self.report.cloud =
                review_rentals(&snapshot, &mut self.state.memory, &self.policy, now);
        }
        let cycle = Cycle::new(snapshot, plan, is_done, &self.state.memory, &self.policy, now);
        self.report.describe(&cycle);
        if self.reports_starts {
            self.report.add_forecasts(&cycle, &self.forecasts, &self.policy);
        }
        if is_acting && !is_done {
            self.report.show_only_holds_in_force(&cycle, &self.state.memory, &self.policy);
        }
        outcome?;
        if !is_acting {
            self.suppose(&cycle.plan, now)?;
        }
        Ok(cycle)
    }

    /// Rented machines cost money whether or not the pool answers.
    fn decide_without_pool(&mut self, clock: &impl Clock) -> Result<(), CycleError> {
        let gaps = self.report.gaps.clone();
        let mut snapshot = Snapshot { taken_at: self.report.at, gaps, ..Snapshot::default() };
        self.hear_from_clouds(&mut snapshot, clock);
        let (now, policy) = (clock.now(), &self.policy);
        self.report.holds.retain(|hold| hold.until > now || !self.batch.holds_lapse());
        if !self.is_acting() {
            self.report.cloud = review_rentals(&snapshot, &mut self.state.memory, policy, now);
            return Ok(());
        }
        let Some(mut plan) = plan_without_pool(&snapshot, &self.state.memory, policy, now) else {
            return Ok(());
        };
        self.violations = keep_promises(&snapshot, &self.state.memory, &mut plan, policy, now);
        let failures = self.act(&plan, now, clock)?;
        self.report.faults.extend(failures);
        (self.report.actions, self.report.cloud) = (plan.decisions, plan.cloud);
        Ok(())
    }

    /// A machine that slept before this was stored could not be matched after a restart.
    fn save_inventory(&mut self) -> Result<(), CycleError> {
        if !self.unsaved_inventory.is_empty() {
            self.journal.save_inventory(&self.unsaved_inventory)?;
            self.unsaved_inventory.clear();
        }
        Ok(())
    }

    /// Returns what failed.
    fn act(
        &mut self,
        plan: &Plan,
        now: Timestamp,
        clock: &impl Clock,
    ) -> Result<Vec<String>, CycleError> {
        let next = State {
            memory: plan.memory.clone(),
            farm_size: self.state.farm_size,
            energy: self.state.energy.clone(),
        };
        let intent = self.journal.intend(now, &plan.decisions, &next)?;
        self.state = next;
        self.announce_drain_events(plan);
        Ok(self.carry_out(&plan.decisions, Some(intent), clock))
    }

    /// Notes a plan as if it had been carried out, so that the next builds on it.
    fn suppose(&mut self, plan: &Plan, now: Timestamp) -> Result<(), JournalError> {
        let Some(supposed) = &mut self.supposed else { return Ok(()) };
        supposed.memory.clone_from(&plan.memory);
        supposed.memory.take_back_all(plan.decisions.iter().map(|decision| &decision.action));
        supposed.memory.take_back_rentals(&self.state.memory);
        supposed.memory.take_back_drains(&self.state.memory);
        let is_repeat = self.supposed_orders.repeats(&self.report);
        let is_news = |it: &&Decision| it.reason != Reason::Renewal && !is_repeat(&it.action);
        let news: Vec<_> = plan.decisions.iter().filter(is_news).cloned().collect();
        self.journal.note_dry_run(now, &news, &self.state)
    }

    /// Does what was decided, settles its intent, and returns what failed.
    fn carry_out(
        &mut self,
        decisions: &[Decision],
        intent: Option<Intent>,
        clock: &impl Clock,
    ) -> Vec<String> {
        let mut executor = Executor {
            batch: &mut self.batch,
            power: self.power.as_deref_mut(),
            cloud: self.cloud.as_deref_mut(),
            commands: self.commands.as_deref_mut(),
            policy: &self.policy,
            memory: &mut self.state.memory,
            undrained: Default::default(),
        };
        let outcomes = executor.act(decisions, clock);
        let failure = |(decision, outcome): (&Decision, &Result<(), CallError>)| {
            Some(format!("could not {}: {}", decision.action, outcome.as_ref().err()?))
        };
        let mut failures: Vec<_> = decisions.iter().zip(&outcomes).filter_map(failure).collect();
        let mut undrained = executor.undrained;
        undrained.retain(|_, error| error.kind != CallErrorKind::Cancelled);
        if let Some(error) = undrained.values().next() {
            let hosts = a_few(&Vec::from_iter(undrained.keys().cloned()));
            failures
                .push(format!("could not keep the drains of {hosts} as they should be: {error}"));
        }
        if let Some(intent) = intent.filter(|_| !decisions.is_empty())
            && let Err(error) = self.journal.settle(intent, &outcomes, &self.state)
        {
            failures.push(CycleError::from(error).to_string());
        }
        if let Some(supposed) = &mut self.supposed {
            supposed.clone_from(&self.state);
        }
        failures
    }

    fn uphold(&mut self, is_paused: bool) -> Vec<String> {
        let errors = self.batch.uphold(&self.policy.owner, is_paused);
        let errors = errors.iter().filter(|error| error.kind != CallErrorKind::Cancelled);
        errors.map(|error| format!("could not keep nodes as they should be: {error}")).collect()
    }

    /// Ends the holds that could not lapse by themselves, and says whether the batch system's are
    /// of that kind. The next cycle places again those that are still wanted.
    pub fn end_lasting_holds(&mut self) -> Result<bool, CallError> {
        let Some(outcome) = self.batch.end_lasting_holds(&self.policy.owner) else {
            return Ok(false);
        };
        let held =
            self.state.memory.holds().map(|(node, _)| Action::Release { node: node.clone() });
        held.collect::<Vec<_>>().iter().for_each(|action| self.state.memory.doubt(action));
        outcome.map(|()| true)
    }

    fn save(&mut self) -> Result<(), JournalError> {
        self.journal.save_report(&self.report)?;
        if self.cycles_seen % CYCLES_BETWEEN_SAVED_FORECASTS == 1 {
            self.journal.save_forecasts(&self.forecasts)?;
        }
        Ok(())
    }

    /// Pauses or resumes. A pause takes effect even if the journal cannot keep it for a restart.
    pub fn set_paused(&mut self, paused: bool, clock: &impl Clock) -> Result<(), JournalError> {
        for state in [Some(&mut self.state), self.supposed.as_mut()].into_iter().flatten() {
            state.memory.set_paused(paused);
        }
        if paused {
            return self.withdraw_orders(clock);
        }
        self.journal.intend(clock.now(), &[], &self.state).map(drop)
    }

    /// Takes back the orders to rent or sleep that have not been sent, and notes that in the journal. A loop
    /// that takes over then plans them afresh, within its own limits.
    pub fn withdraw_orders(&mut self, clock: &impl Clock) -> Result<(), JournalError> {
        self.cloud.iter_mut().for_each(|cloud| cloud.withdraw_orders());
        self.power.iter_mut().for_each(|power| power.withdraw_orders());
        self.collect_refusals(clock);
        self.journal.intend(clock.now(), &[], &self.state).map(drop)
    }

    /// Ends every hold of this installation now, and pauses so that none comes back. It is an
    /// administrator's order, so it is carried out in any mode, and even if the pool cannot be seen
    /// or the journal written. The next cycles wake the machines that polder put to sleep, and
    /// end those that it rents.
    pub fn release(&mut self, clock: &impl Clock) -> Result<Released, CycleError> {
        let _ = self.set_paused(true, clock);
        // A running loop knows its holds, and a look could take as long as the cycle that it cut short.
        let snapshot = match self.seen_held.as_mut().map(std::mem::take) {
            Some(nodes) => Snapshot { nodes, ..Snapshot::default() },
            None => {
                clock.synchronize(&mut || self.batch.time());
                self.batch.observe(clock.now()).unwrap_or_default()
            }
        };
        let now = clock.now();
        let mut plan = release_all(&snapshot, &self.state.memory, &self.policy, now);
        self.violations =
            keep_promises(&snapshot, &self.state.memory, &mut plan, &self.policy, now);
        let repeats = plan
            .decisions
            .iter()
            .filter(|decision| self.state.memory.has_just_released(decision.action.node()))
            .count();
        self.state.memory = plan.memory;
        let intent = self.journal.intend(now, &plan.decisions, &self.state);
        let mut failures = self.carry_out(&plan.decisions, intent.clone().ok(), clock);
        let released = plan.decisions.len().saturating_sub(repeats + failures.len());
        if failures.is_empty() {
            failures = self.uphold(true);
        }
        failures.extend(self.violations.iter().map(Violation::as_fault));
        plan.decisions.iter().for_each(|decision| info!("{decision}"));
        (self.report.paused, self.report.holds) = (true, Vec::new());
        intent
            .and_then(|_| self.journal.save_report(&self.report))
            .map_err(|cause| CycleError::ReleaseUnrecorded { released, cause })?;
        Ok(Released { released, failures, restoring: self.is_restoring(), ..self.what_stays() })
    }

    /// What neither a pause nor a release ends.
    pub fn what_stays(&self) -> Released {
        let memory = &self.state.memory;
        Released {
            drains: memory.drains().count(),
            has_roll: memory.has_roll(),
            ..Released::default()
        }
    }

    /// Whether [`Self::release`] has machines left to wake, reopen or end.
    pub fn is_restoring(&self) -> bool {
        self.state.memory.is_restoring()
    }

    /// Saves what has been learned, before a clean stop. Holds stay, for a restart to adopt.
    pub fn save_forecasts(&mut self) -> Result<(), JournalError> {
        self.journal.save_forecasts(&self.forecasts)
    }

    /// The last cycle. After a failed observation, its figures are those of the one before.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The promises that the last plan would have broken, had those actions not been dropped.
    pub fn violations(&self) -> &[Violation] {
        &self.violations
    }

    /// What the journal holds.
    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn forecasts(&self) -> &Forecasts {
        &self.forecasts
    }

    pub fn batch(&self) -> &B {
        &self.batch
    }

    pub fn batch_mut(&mut self) -> &mut B {
        &mut self.batch
    }

    pub fn journal_mut(&mut self) -> &mut J {
        &mut self.journal
    }

    /// Ends the loop at once, as a crash would.
    pub fn into_parts(self) -> (B, J) {
        (self.batch, self.journal)
    }
}

/// Lets a site see what polder would do before it has changed any worker.
fn suppose_set_up(snapshot: &mut Snapshot) {
    let lacks_rule = |barrier: &Option<CannotHold>| {
        matches!(barrier, Some(CannotHold::NotSetUp | CannotHold::UnknownRule { .. }))
    };
    let barriers = || snapshot.nodes.iter().map(|node| &node.barrier);
    if barriers().any(Option::is_none) || !barriers().any(lacks_rule) {
        return;
    }
    snapshot
        .nodes
        .iter_mut()
        .filter(|node| lacks_rule(&node.barrier))
        .for_each(|node| node.barrier = None);
    snapshot.notices.push(
        "no worker has the config from `polder setup worker`; this plan supposes that they all do"
            .to_owned(),
    );
}
