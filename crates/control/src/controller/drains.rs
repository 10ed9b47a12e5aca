//! The loop's part in drains. An administrator has asked for those, so they are kept in any mode.

use polder_model::{CapPeriod, Snapshot};
use polder_plan::{
    DrainEvent, DrainRequest, DrainsStatus, Memory, Plan, RefusedRequest, RunState, drains,
    keep_promises, plan_drains,
};
use polder_process::Clock;
use tracing::{info, warn};

use super::{Controller, CycleError};
use crate::{Batch, Commands, Journal};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    #[error(transparent)]
    Refused(#[from] RefusedRequest),
    #[error("nothing has changed, since {0}")]
    Failed(#[from] CycleError),
}

impl<B: Batch, J: Journal> Controller<B, J> {
    /// Gives the loop a way to run a roll's commands. Without one, no roll gets past its first host.
    pub fn with_commands(self, commands: impl Commands + 'static) -> Self {
        Self { commands: Some(Box::new(commands)), ..self }
    }

    /// Takes the rows of the caps' tables. If they could not be read, the last ones stay.
    pub fn set_cap_table(&mut self, rows: Result<Vec<CapPeriod>, String>) {
        self.cap_table = Some(rows);
    }

    /// Stores a request, and puts its drains in force at once. Gives what the batch system refused,
    /// which later cycles try again.
    pub fn request(
        &mut self,
        request: DrainRequest,
        clock: &impl Clock,
    ) -> Result<Vec<String>, RequestError> {
        let time = clock.synchronize(&mut || self.batch.time());
        let mut memory = self.state.memory.clone();
        memory.take_request(request, clock.now())?;
        let snapshot = self.observe(time, clock).map_err(CycleError::from)?;
        let failures = self.keep_drains(&snapshot, &memory, clock)?;
        let caps = self.report.drains.as_ref().map_or(&[][..], |last| &last.caps);
        self.report.drains = drains(
            &snapshot,
            (&self.state.memory, caps),
            &self.forecasts,
            &self.policy,
            clock.now(),
        );
        self.journal.save_report(&self.report).map_err(CycleError::from)?;
        Ok(failures)
    }

    /// How things would stand after a request. It changes nothing.
    pub fn foresee(
        &self,
        request: DrainRequest,
        snapshot: &Snapshot,
        clock: &impl Clock,
    ) -> Result<Option<DrainsStatus>, RefusedRequest> {
        let (mut memory, now) = (self.state.memory.clone(), clock.now());
        memory.take_request(request, now)?;
        let plan = polder_plan::plan(snapshot, &memory, &self.forecasts, &self.policy, now);
        Ok(drains(snapshot, (&plan.memory, &plan.caps), &self.forecasts, &self.policy, now))
    }

    /// What the administrator has yet to be told of.
    pub fn take_drain_events(&mut self) -> Vec<DrainEvent> {
        std::mem::take(&mut self.drain_events)
    }

    /// Carries out only the drains of `memory`, and leaves what is supposed as it is.
    pub(super) fn keep_drains(
        &mut self,
        snapshot: &Snapshot,
        memory: &Memory,
        clock: &impl Clock,
    ) -> Result<Vec<String>, CycleError> {
        let now = clock.now();
        let mut plan = plan_drains(snapshot, memory, &self.forecasts, &self.policy, now);
        self.violations.extend(keep_promises(snapshot, memory, &mut plan, &self.policy, now));
        let supposed = self.supposed.take();
        let outcome = self.act(&plan, now, clock);
        self.supposed = supposed;
        self.supposed
            .iter_mut()
            .for_each(|state| state.memory.take_back_drains(&self.state.memory));
        if outcome.is_ok() {
            plan.decisions.iter().for_each(|decision| info!("{decision}"));
        }
        outcome
    }

    /// Brings in what has happened outside the batch system since the last cycle.
    pub(super) fn collect_drain_news(&mut self, clock: &impl Clock) {
        if let Some(commands) = &mut self.commands {
            self.state.memory.follow_commands(|id| commands.state(id));
        } else if self.is_acting() {
            self.state.memory.follow_commands(|_| RunState::NotBegun);
        }
        match &self.cap_table {
            Some(Ok(rows)) => {
                for state in [Some(&mut self.state), self.supposed.as_mut()].into_iter().flatten() {
                    state.memory.set_cap_table(rows, clock.now());
                }
            }
            Some(Err(error)) => self
                .report
                .faults
                .push(format!("the power caps stay as they were last read, since {error}")),
            None => {}
        }
    }

    pub(super) fn announce_drain_events(&mut self, plan: &Plan) {
        for event in &plan.drain_events {
            match event {
                DrainEvent::DrainDone { .. } | DrainEvent::RollDone { .. } => info!("{event}"),
                _ => warn!("{event}"),
            }
            event.details().iter().for_each(|line| warn!("{line}"));
        }
        self.drain_events.extend_from_slice(&plan.drain_events);
    }
}
