//! The loop: observe, plan, check, journal the intent, act.

use polder_model::{
    Action, Barrier, Decision, Gap, HoldPolicy, Policy, PowerPolicy, Reason, Seconds, Snapshot,
    Timestamp,
};
use polder_plan::{Forecasts, Plan, Violation, check, plan, release_all};
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use crate::announce::Announcer;
use crate::freshness::mark_doubts;
use crate::{
    Batch, BatchError, BatchErrorKind, Clock, Journal, JournalError, Power, Report, State,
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
}

/// What a cycle saw and decided.
pub struct Cycle {
    pub snapshot: Snapshot,
    pub plan: Plan,
    pub now: Timestamp,
}

/// Why a cycle did nothing. The next may succeed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CycleError {
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error("no action is taken while the journal cannot be written: {0}")]
    Journal(#[from] JournalError),
    #[error("a plan was thrown away because {0}; this is a fault in polder, please report it")]
    Promise(#[from] Violation),
}

/// The outcome of [`Controller::release`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Released {
    pub released: usize,
    /// For each hold that could not be released, and so must lapse, why.
    pub failures: Vec<String>,
}

pub struct Controller<B, J> {
    batch: B,
    journal: J,
    power: Option<Box<dyn Power>>,
    mode: Mode,
    policy: Policy,
    /// What the journal holds.
    state: State,
    /// When only observing, the state in which every earlier plan is supposed to have been done.
    supposed: Option<State>,
    forecasts: Forecasts,
    report: Report,
    announcer: Announcer,
    cycles_seen: u64,
}

impl<B: Batch, J: Journal> Controller<B, J> {
    /// Takes up whatever an earlier run left in the journal.
    pub fn start(batch: B, mut journal: J, settings: Settings) -> Result<Self, JournalError> {
        let Settings { mode, interval, holds, power } = settings;
        let mut saved = journal.recover()?;
        for action in &saved.unfinished {
            info!("the last run stopped while it was to {action}; that will be looked at again");
            saved.state.memory.doubt(action);
        }
        Ok(Self {
            batch,
            journal,
            mode,
            policy: Policy { owner: saved.owner, interval, holds, power },
            power: None,
            supposed: (mode != Mode::Act).then(|| saved.state.clone()),
            state: saved.state,
            forecasts: saved.forecasts,
            report: Report { interval_s: interval, acting: mode == Mode::Act, ..Report::default() },
            announcer: Announcer::default(),
            cycles_seen: 0,
        })
    }

    /// Gives the loop its drivers. Without them, every order to a machine fails.
    pub fn with_power(self, power: impl Power + 'static) -> Self {
        Self { power: Some(Box::new(power)), ..self }
    }

    /// Runs one cycle. Whatever happens, [`Self::report`] then describes it.
    pub fn cycle(&mut self, clock: &impl Clock) -> Result<Cycle, CycleError> {
        self.report.at = clock.now();
        self.report.paused = self.state.memory.paused;
        self.report.faults.clear();
        self.report.actions.clear();
        let outcome = self
            .observe(clock)
            .map_err(CycleError::from)
            .and_then(|it| self.decide(it, clock.now()));
        match &outcome {
            Ok(_) => {}
            Err(CycleError::Batch(error)) if error.kind == BatchErrorKind::Cancelled => {
                return outcome;
            }
            Err(CycleError::Batch(error)) => {
                let gap = Gap::NoAnswer { source: "the pool".into(), error: error.to_string() };
                self.report.set_gaps(vec![gap]);
            }
            Err(error) => {
                self.report.actions.clear();
                self.report.faults.push(error.to_string());
            }
        }
        if let Err(error) = self.save() {
            self.report.faults.push(CycleError::from(error).to_string());
        }
        self.announcer.announce(&self.report);
        outcome
    }

    fn observe(&mut self, clock: &impl Clock) -> Result<Snapshot, BatchError> {
        let mut snapshot = self.batch.observe(clock.now())?;
        let state = self.supposed.as_mut().unwrap_or(&mut self.state);
        mark_doubts(&mut snapshot, &mut state.farm_size, &self.policy, clock.now());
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

    fn decide(&mut self, snapshot: Snapshot, now: Timestamp) -> Result<Cycle, CycleError> {
        let memory = &self.supposed.as_ref().unwrap_or(&self.state).memory;
        let plan = plan(&snapshot, memory, &self.forecasts, &self.policy, now);
        let violation = check(&snapshot, memory, &plan, &self.policy, now).into_iter().next();
        self.report.describe(&snapshot, &plan);
        if let Some(violation) = violation {
            return Err(violation.into());
        }
        match &mut self.supposed {
            Some(supposed) => {
                supposed.memory.clone_from(&plan.memory);
                let news = plan.decisions.iter().filter(|it| it.reason != Reason::Renewal);
                self.journal.note_dry_run(now, &news.cloned().collect::<Vec<_>>())?;
            }
            None => self.report.faults = self.carry_out(&plan, now)?,
        }
        Ok(Cycle { snapshot, plan, now })
    }

    /// Journals a plan, does it, and returns what failed.
    fn carry_out(&mut self, plan: &Plan, now: Timestamp) -> Result<Vec<String>, JournalError> {
        let next = State { memory: plan.memory.clone(), farm_size: self.state.farm_size };
        let intent = self.journal.intend(now, &plan.decisions, &next)?;
        self.state = next;
        if plan.decisions.is_empty() {
            return Ok(Vec::new());
        }

        let actions: Vec<Action> = plan.decisions.iter().map(|it| it.action.clone()).collect();
        let outcomes = self.batch.apply(&self.policy.owner, &actions);
        let mut failures = Vec::new();
        for (Decision { action, .. }, outcome) in plan.decisions.iter().zip(&outcomes) {
            match outcome {
                Err(error) if error.kind == BatchErrorKind::Cancelled => {
                    self.state.memory.doubt(action)
                }
                _ => self.state.memory.record(action, outcome.is_ok(), self.policy.lease(), now),
            }
            failures
                .extend(outcome.as_ref().err().map(|error| format!("could not {action}: {error}")));
        }
        if let Err(error) = self.journal.settle(intent, &outcomes, &self.state) {
            failures.push(CycleError::from(error).to_string());
        }
        Ok(failures)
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
            state.memory.paused = paused;
        }
        self.journal.intend(clock.now(), &[], &self.state).map(|_| ())
    }

    /// Ends every hold of this installation now, and pauses so that none comes back. It is an
    /// administrator's order, so it is carried out in any mode, and even if the pool cannot be seen.
    pub fn release(&mut self, clock: &impl Clock) -> Result<Released, CycleError> {
        self.set_paused(true, clock)?;
        let snapshot = self.batch.observe(clock.now()).unwrap_or_default();
        let now = clock.now();
        let plan = release_all(&snapshot, &self.state.memory, &self.policy, now);
        if let Some(violation) =
            check(&snapshot, &self.state.memory, &plan, &self.policy, now).pop()
        {
            return Err(violation.into());
        }
        let failures = self.carry_out(&plan, now)?;
        plan.decisions.iter().for_each(|decision| info!("{decision}"));
        if let Some(supposed) = &mut self.supposed {
            supposed.clone_from(&self.state);
        }
        (self.report.paused, self.report.holds) = (true, Vec::new());
        self.journal.save_report(&self.report)?;
        Ok(Released { released: plan.decisions.len().saturating_sub(failures.len()), failures })
    }

    /// Saves what has been learned, before a clean stop. Holds stay, for a restart to adopt.
    pub fn save_forecasts(&mut self) -> Result<(), JournalError> {
        self.journal.save_forecasts(&self.forecasts)
    }

    /// The last cycle. After a failed observation, its figures are those of the one before.
    pub fn report(&self) -> &Report {
        &self.report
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

    /// Ends the loop at once, as a crash would.
    pub fn into_parts(self) -> (B, J) {
        (self.batch, self.journal)
    }
}

/// Lets a site see what polder would do before it has changed any worker.
fn suppose_set_up(snapshot: &mut Snapshot) {
    let lacks_rule = |barrier: &Option<Barrier>| *barrier == Some(Barrier::NotSetUp);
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
