//! The order of the loop's steps, and what it does when one of them fails.

use std::cell::RefCell;
use std::rc::Rc;

use polder_control::{
    Batch, Cloud, Controller, CycleError, Intent, Journal, JournalError, MemoryJournal, Mode,
    Remembered, Report, Saved, Settings, State,
};
use polder_model::{
    Action, CannotHold, CloudError, CloudErrorKind, Decision, Demand, FinishedJob, HoldPolicy,
    Listing, Name, Node, ObservationFailure, Resources, RunningJob, Seconds, Snapshot, Timestamp,
};
use polder_plan::Forecasts;
use polder_process::{CallError, CallErrorKind};

/// What the fakes share: the order of calls, and which of them fails.
#[derive(Default)]
struct Script {
    calls: Vec<&'static str>,
    failing: Option<&'static str>,
    nodes: usize,
    barrier: Option<CannotHold>,
}

#[derive(Clone)]
struct Fake(Rc<RefCell<Script>>, MemoryJournal);

impl Fake {
    fn new() -> Self {
        Self(
            Rc::new(Script { nodes: 4, ..Script::default() }.into()),
            MemoryJournal(Saved::new("us")),
        )
    }

    fn call(&self, name: &'static str) -> Result<(), JournalError> {
        let mut script = self.0.borrow_mut();
        script.calls.push(name);
        if script.failing == Some(name) {
            Err(JournalError("the disk is full".into()))
        } else {
            Ok(())
        }
    }

    fn calls(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.0.borrow_mut().calls)
    }

    fn start(&self, mode: Mode) -> Controller<Fake, Fake> {
        let settings = Settings {
            cloud: Default::default(),
            drains: Default::default(),
            mode,
            interval: Seconds(30),
            holds: HoldPolicy::default(),
            power: Default::default(),
        };
        Controller::start(self.clone(), self.clone(), settings).expect("recovery succeeds")
    }
}

/// Full nodes, and one wide job that waits.
impl Batch for Fake {
    fn observe(&mut self, now: Timestamp) -> Result<Snapshot, CallError> {
        self.call("observe")
            .map_err(|_| CallError { kind: CallErrorKind::TimedOut, message: "it hangs".into() })?;
        let script = self.0.borrow();
        let node = |index| Node {
            name: format!("n{index}").into(),
            total: Resources::new(8, 8),
            running: vec![
                RunningJob {
                    size: Resources::new(1, 1),
                    started: now,
                    ..RunningJob::default()
                };
                8
            ],
            barrier: script.barrier.clone(),
            ..Node::default()
        };
        let wide = Demand {
            count: 1,
            request: Resources::new(8, 8),
            fits: [0].into_iter().collect(),
            ..Demand::default()
        };
        Ok(Snapshot {
            taken_at: now,
            nodes: (0..script.nodes).map(node).collect(),
            demand: vec![wide],
            ..Snapshot::default()
        })
    }

    fn apply(&mut self, _: &str, actions: &[Action]) -> Vec<Result<(), CallError>> {
        self.0.borrow_mut().calls.push("apply");
        vec![Ok(()); actions.len()]
    }

    fn finished_jobs(&mut self, _: Timestamp) -> Result<Vec<FinishedJob>, CallError> {
        Ok(Vec::new())
    }
}

impl Journal for Fake {
    fn recover(&mut self) -> Result<Saved, JournalError> {
        self.1.recover()
    }

    fn intend(
        &mut self,
        now: Timestamp,
        decisions: &[Decision],
        state: &State,
    ) -> Result<Intent, JournalError> {
        self.call("intend")?;
        self.1.intend(now, decisions, state)
    }

    fn settle(
        &mut self,
        intent: Intent,
        outcomes: &[Result<(), CallError>],
        state: &State,
    ) -> Result<(), JournalError> {
        self.call("settle")?;
        self.1.settle(intent, outcomes, state)
    }

    fn note_dry_run(
        &mut self,
        _: Timestamp,
        _: &[Decision],
        _: &State,
    ) -> Result<(), JournalError> {
        self.call("dry run")
    }

    fn note_failure(&mut self, _: &Action, _: &str) -> Result<(), JournalError> {
        self.call("note failure")
    }

    fn save_inventory(&mut self, news: &[Remembered]) -> Result<(), JournalError> {
        self.call("save inventory")?;
        self.1.save_inventory(news)
    }

    fn save_report(&mut self, _: &Report) -> Result<(), JournalError> {
        Ok(())
    }

    fn save_forecasts(&mut self, _: &Forecasts) -> Result<(), JournalError> {
        Ok(())
    }
}

const NOW: Timestamp = Timestamp(1_800_000_000);

#[test]
fn nothing_is_done_unless_told_to_act() {
    let fake = Fake::new();
    let mut controller = fake.start(Mode::Observe);
    assert_eq!(controller.cycle(&NOW).unwrap().plan.decisions.len(), 1);
    assert_eq!(fake.calls(), ["observe", "dry run"]);
}

#[test]
fn no_action_is_taken_until_its_intent_is_journaled() {
    let fake = Fake::new();
    let mut controller = fake.start(Mode::Act);
    fake.0.borrow_mut().failing = Some("intend");
    assert!(matches!(controller.cycle(&NOW), Err(CycleError::Journal(_))));
    assert_eq!(fake.calls(), ["observe", "intend"]);
    assert!(controller.report().faults[0].contains("the disk is full"));

    fake.0.borrow_mut().failing = None;
    controller.cycle(&NOW).unwrap();
    assert_eq!(fake.calls(), ["observe", "intend", "apply", "settle"]);
}

#[test]
fn a_restart_repeats_only_an_action_whose_outcome_was_lost() {
    for (lost, repeats) in [(Some("settle"), 1), (None, 0)] {
        let fake = Fake::new();
        fake.0.borrow_mut().failing = lost;
        let mut controller = fake.start(Mode::Act);
        let first = controller.cycle(&NOW).unwrap().plan;
        let (_, journal) = controller.into_parts();
        let second = journal.start(Mode::Act).cycle(&(NOW + Seconds(30))).unwrap().plan;
        assert_eq!(second.decisions.len(), repeats);
        assert_eq!(second.holds[0].node, first.holds[0].node);
    }
}

#[test]
fn a_failed_look_or_a_vanished_farm_is_stale_not_empty() {
    let fake = Fake::new();
    let mut controller = fake.start(Mode::Act);
    controller.cycle(&NOW).unwrap();
    fake.calls();

    fake.0.borrow_mut().failing = Some("observe");
    assert!(controller.cycle(&(NOW + Seconds(30))).is_err());
    assert_eq!(fake.calls(), ["observe"]);
    let report = controller.report();
    assert_eq!((report.stale, report.fresh_at, report.farm.nodes), (true, Some(NOW), 4));

    *fake.0.borrow_mut() = Script { nodes: 1, ..Script::default() };
    let (_, journal) = controller.into_parts();
    let mut restarted = journal.start(Mode::Act);
    restarted.cycle(&(NOW + Seconds(60))).unwrap();
    assert_eq!(restarted.report().gaps, [ObservationFailure::FarmShrank { nodes: 1, expected: 4 }]);
    restarted.cycle(&(NOW + Seconds::hours(2))).unwrap();
    assert!(!restarted.report().stale, "a farm that stays small is believed");
}

#[test]
fn release_works_when_the_pool_cannot_be_seen_and_the_pause_survives_a_restart() {
    let fake = Fake::new();
    let mut controller = fake.start(Mode::Act);
    controller.cycle(&NOW).unwrap();
    fake.0.borrow_mut().failing = Some("observe");
    assert_eq!(controller.release(&NOW).unwrap().released, 1);

    fake.0.borrow_mut().failing = None;
    let mut restarted = controller.into_parts().1.start(Mode::Act);
    assert_eq!(restarted.cycle(&NOW).unwrap().plan.decisions, []);
    restarted.set_paused(false, &NOW).unwrap();
    assert_eq!(restarted.cycle(&NOW).unwrap().plan.decisions.len(), 1);
}

#[test]
fn workers_are_supposed_to_be_set_up_only_when_observing() {
    for (mode, holds) in [(Mode::Observe, 1), (Mode::Preview, 0), (Mode::Act, 0)] {
        let fake = Fake::new();
        fake.0.borrow_mut().barrier = Some(CannotHold::NotSetUp);
        let mut controller = fake.start(mode);
        assert_eq!(controller.cycle(&NOW).unwrap().plan.holds.len(), holds);
        assert_eq!(controller.report().notices.len(), holds);
    }
}

#[test]
fn release_works_on_a_full_disk_and_says_what_is_not_kept() {
    let fake = Fake::new();
    let mut controller = fake.start(Mode::Act);
    controller.cycle(&NOW).unwrap();
    fake.calls();
    fake.0.borrow_mut().failing = Some("intend");
    let error = controller.release(&NOW).unwrap_err();
    assert!(matches!(error, CycleError::ReleaseUnrecorded { released: 1, .. }), "{error}");
    assert!(fake.calls().contains(&"apply"));
}

/// Gives one of these answers in each cycle, or none while its listing is under way.
struct SlowCloud(std::vec::IntoIter<Option<Result<Listing, CloudError>>>);

impl Cloud for SlowCloud {
    fn begin_listing(&mut self, _: &str, _: Timestamp) {}

    fn listings(&mut self) -> Vec<(Name, Result<Listing, CloudError>)> {
        Vec::from_iter(self.0.next().flatten().map(|answer| ("slow".into(), answer)))
    }

    fn begin(&mut self, _: &str, _: &Action) {}

    fn failures(&mut self) -> Vec<(Action, CloudError)> {
        Vec::new()
    }
}

#[test]
fn a_cloud_that_fails_slowly_is_a_fault_until_it_answers() {
    let failure = Err(CloudError::new(CloudErrorKind::Throttled, "it timed out"));
    let listing = Ok(Listing { provider: "slow".into(), taken_at: NOW, instances: Vec::new() });
    let answers = vec![None, Some(failure), None, Some(listing), None];
    let mut controller = Fake::new().start(Mode::Act).with_cloud(SlowCloud(answers.into_iter()));
    let faults = [(); 5].map(|()| {
        controller.cycle(&NOW).unwrap();
        controller.report().faults.len()
    });
    assert_eq!(faults, [0, 1, 1, 0, 0]);
}
