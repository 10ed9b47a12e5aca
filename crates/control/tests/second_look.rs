//! A machine is told to sleep only on a look that is fresh.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use polder_control::{Batch, Controller, MemoryJournal, Mode, Power, Saved, Settings};
use polder_model::{
    Action, FinishedJob, Mac, Machine, MachineGroup, Node, Offer, Personality, PowerPolicy,
    Presence, Reach, Resources, Seconds, SleepDriver, Snapshot, Timestamp,
};
use polder_process::{CallError, CallErrorKind, Clock};

/// Three idle PCs. `pc0` hangs for nine seconds when asked, and meanwhile a person sits at `pc1`.
#[derive(Clone, Default)]
struct Room {
    waited: Rc<Cell<i64>>,
    told: Rc<RefCell<Vec<String>>>,
}

impl Clock for Room {
    fn now(&self) -> Timestamp {
        Timestamp(1000 + self.waited.get())
    }
}

impl Batch for Room {
    fn observe(&mut self, now: Timestamp) -> Result<Snapshot, CallError> {
        let total = Resources::new(4, 8192);
        let node = |index| Node {
            name: format!("pc{index}").into(),
            total,
            free: total,
            ..Node::default()
        };
        let machine = |index| Machine {
            name: node(index).name,
            reach: Reach { mac: Some(Mac([2; 6])), ..Reach::default() },
            personalities: vec![Personality { offers: vec![Offer { total, ..Offer::default() }] }],
            presence: Some(Presence { nodes: vec![index], heard_at: now, ..Presence::default() }),
            ..Machine::default()
        };
        let (nodes, machines) = ((0..3).map(node).collect(), (0..3).map(machine).collect());
        Ok(Snapshot { taken_at: now, nodes, machines, ..Snapshot::default() })
    }

    fn apply(&mut self, _: &str, actions: &[Action]) -> Vec<Result<(), CallError>> {
        let is_attended = self.waited.get() > 0;
        let outcome = |action: &Action| {
            let message = match (action, &**action.node()) {
                (Action::Sleep(_), "pc0") => {
                    self.waited.set(9);
                    "no answer"
                }
                (Action::Sleep(_), "pc1") if is_attended => "a person is using it",
                _ => return Ok(()),
            };
            Err(CallError { kind: CallErrorKind::Failed, message: message.into() })
        };
        actions.iter().map(outcome).collect()
    }

    fn finished_jobs(&mut self, _: Timestamp) -> Result<Vec<FinishedJob>, CallError> {
        Ok(Vec::new())
    }
}

impl Power for Room {
    fn begin(&mut self, action: &Action) {
        self.told.borrow_mut().push(action.to_string());
    }

    fn ended(&mut self) -> Vec<(Action, Result<(), String>)> {
        Vec::new()
    }
}

#[test]
fn a_person_who_comes_while_another_machine_hangs_is_seen() {
    let group = MachineGroup {
        names: serde_json::from_str(r#"["pc*"]"#).unwrap(),
        sleep: SleepDriver::Command,
        idle_time: Seconds(0),
        min_uptime: Seconds(0),
        ..MachineGroup::default()
    };
    let power = PowerPolicy { machines: vec![group], ..PowerPolicy::default() };
    let settings = Settings {
        mode: Mode::Act,
        drains: Default::default(),
        interval: Seconds(30),
        holds: Default::default(),
        power,
        cloud: Default::default(),
    };
    let room = Room::default();
    let controller = Controller::start(room.clone(), MemoryJournal(Saved::new("us")), settings);
    controller.unwrap().with_power(room.clone()).cycle(&room).unwrap();
    assert_eq!(*room.told.borrow(), ["put pc2 to sleep"]);
}
