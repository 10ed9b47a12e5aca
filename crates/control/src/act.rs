//! Carries out a plan whose intent is in the journal.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{Action, Decision, Lever, Name, Policy, Seconds, SleepDriver};
use polder_plan::Memory;
use polder_process::{CallError, CallErrorKind, CallResult, Clock, failed};

use crate::{Batch, Cloud, Commands, Power};

pub(crate) struct Executor<'a, B> {
    pub batch: &'a mut B,
    pub power: Option<&'a mut (dyn Power + 'static)>,
    pub cloud: Option<&'a mut (dyn Cloud + 'static)>,
    pub commands: Option<&'a mut (dyn Commands + 'static)>,
    pub policy: &'a Policy,
    pub memory: &'a mut Memory,
    /// The hosts whose downtimes could not be kept, although no action was for them.
    pub undrained: BTreeMap<Name, CallError>,
}

const NOT_CLOSED: &str = "it was not closed, and stays as it is";
/// As many as an adapter asks at once.
const LOOKS_AT_ONCE: usize = 16;
/// A person may sit down at any moment, so an older look is taken again.
const LOOK_LASTS: Seconds = Seconds(2);

impl<B: Batch> Executor<'_, B> {
    /// Gives an outcome for each decision. For an order to a driver, that is whether it was begun.
    pub fn act(&mut self, decisions: &[Decision], clock: &impl Clock) -> Vec<CallResult> {
        let actions: Vec<&Action> = decisions.iter().map(|decision| &decision.action).collect();
        let mut outcomes = vec![Ok(()); actions.len()];
        let select = |is_chosen: &dyn Fn(&Action) -> bool| -> Vec<usize> {
            (0..actions.len()).filter(|position| is_chosen(actions[*position])).collect()
        };

        // These need nothing of the batch system, and so never wait for it.
        for position in select(&|action| matches!(action, Action::Wake(_) | Action::Rent(_))) {
            outcomes[position] = self.begin(actions[position], clock);
        }
        let is_for_batch = |action: &Action| {
            action.order().is_none()
                && action.provider().is_none()
                && action.lever() != Lever::Drains
        };
        self.apply(&select(&is_for_batch), &actions, &mut outcomes);
        // After the holds, so that a host which reopens is already held for a wide job.
        self.undrained
            .extend(self.batch.keep_downtimes(&self.policy.owner, self.memory.downtimes()));
        for position in
            select(&|action| matches!(action, Action::Drain { .. } | Action::Undrain { .. }))
        {
            outcomes[position] =
                self.undrained.remove(actions[position].node()).map_or(Ok(()), Err);
        }

        // The second looks come last, so that no other call makes them out of date.
        let errors = actions.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_err());
        let errors = errors.filter(|(action, _)| !matches!(action, Action::UnlistRental { .. }));
        let still_open: BTreeSet<_> = errors.map(|(action, _)| action.node()).collect();
        for position in
            select(&|action| matches!(action, Action::StopInstance(_) | Action::DeleteInstance(_)))
        {
            outcomes[position] = match still_open.contains(actions[position].node()) {
                true => Err(failed(NOT_CLOSED)),
                false => self.begin(actions[position], clock),
            };
        }
        let going_down = select(&|action| matches!(action, Action::Sleep(_) | Action::Switch(_)));
        let (open, closed): (Vec<usize>, Vec<usize>) =
            going_down.iter().partition(|position| still_open.contains(actions[**position].node()));
        for position in open {
            outcomes[position] = Err(failed(NOT_CLOSED));
        }
        for positions in closed.chunks(LOOKS_AT_ONCE) {
            self.look_and_begin(positions, &actions, &mut outcomes, clock);
        }
        for positions in select(&|action| matches!(action, Action::Run(_))).chunks(LOOKS_AT_ONCE) {
            self.look_and_begin(positions, &actions, &mut outcomes, clock);
        }
        for position in going_down.into_iter().filter(|position| outcomes[*position].is_err()) {
            self.memory.take_back(actions[position]);
        }

        let now = clock.now();
        for (action, outcome) in actions.into_iter().zip(&outcomes) {
            match outcome {
                Err(error) if error.kind == CallErrorKind::Cancelled => self.memory.doubt(action),
                _ => self.memory.record(action, outcome.is_ok(), self.policy.lease(), now),
            }
        }
        outcomes
    }

    /// If the looks are slow, the machines that passed are asked again without those that did not,
    /// or each on its own if all passed.
    fn look_and_begin(
        &mut self,
        positions: &[usize],
        actions: &[&Action],
        outcomes: &mut [CallResult],
        clock: &impl Clock,
    ) {
        let began = clock.now();
        self.apply(positions, actions, outcomes);
        let is_stale = positions.len() > 1 && clock.now() - began > LOOK_LASTS;
        let passed = positions.iter().filter(|position| outcomes[**position].is_ok());
        let (again, ready): (Vec<usize>, Vec<usize>) =
            passed.partition(|position| is_stale && !self.is_already_told(actions[**position]));
        for position in ready {
            outcomes[position] = self.begin(actions[position], clock);
        }
        let at_once = if again.len() < positions.len() { LOOKS_AT_ONCE } else { 1 };
        for positions in again.chunks(at_once) {
            self.look_and_begin(positions, actions, outcomes, clock);
        }
    }

    /// The batch system's own hibernation is asked for along with the look.
    fn is_already_told(&self, action: &Action) -> bool {
        let power = &self.policy.power;
        let driver = power.group_of(action.node()).map(|group| power.machines[group].sleep);
        matches!(action, Action::Sleep(_)) && driver == Some(SleepDriver::Htcondor)
    }

    fn apply(&mut self, positions: &[usize], actions: &[&Action], outcomes: &mut [CallResult]) {
        if positions.is_empty() {
            return;
        }
        let chosen: Vec<Action> =
            positions.iter().map(|position| actions[*position].clone()).collect();
        let mut results = self.batch.apply(&self.policy.owner, &chosen).into_iter();
        for position in positions {
            outcomes[*position] = results.next().unwrap_or_else(|| Err(failed("no outcome")));
        }
    }

    fn begin(&mut self, action: &Action, clock: &impl Clock) -> CallResult {
        if let Action::Run(order) = action {
            return self
                .commands
                .as_mut()
                .ok_or_else(|| failed("this loop runs no commands"))?
                .begin(order);
        }
        if action.provider().is_some() {
            let cloud =
                self.cloud.as_mut().ok_or_else(|| failed("this loop has no cloud drivers"))?;
            cloud.begin(&self.policy.owner, action);
            return Ok(());
        }
        self.power.as_mut().ok_or_else(|| failed("this loop has no power drivers"))?.begin(action);
        self.memory.note_begun(action, clock.now());
        Ok(())
    }
}
