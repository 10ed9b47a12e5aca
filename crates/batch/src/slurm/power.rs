//! Slurm's part in the power lever. The loop asks Slurm, and Slurm runs the drivers through its
//! two programs, so only Slurm ever changes a node's power.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use polder_control::Power;
use polder_model::{Action, CloudPolicy, ListedMachine, Name, PowerOrder, PowerPolicy};
use polder_process::{CallError, in_parallel};
use polder_tools::Tools;
use polder_tools::slurm::Table;

use super::{Settings, nodes, update_node};
use crate::cluster::{Host, HostState, Machines, hostlist, own_note};

type Ended = (Action, Result<(), String>);

/// Slurm ignores a wake until its SuspendTimeout has passed, so it is asked until it shows one.
const ASK_AGAIN: Duration = Duration::from_secs(2);
const ASK_FOR: Duration = Duration::from_secs(600);

/// Stands where the drivers do on other batch systems.
pub struct Waker {
    orders: Sender<Action>,
    ended: Receiver<Ended>,
}

impl Waker {
    pub fn new(settings: &Settings, stop: Arc<AtomicBool>) -> Self {
        let ((orders, taken), (report, ended)) = (mpsc::channel(), mpsc::channel());
        let tools = settings.tools(stop);
        std::thread::spawn(move || keep_asking(&tools, &taken, &report));
        Self { orders, ended }
    }
}

impl Power for Waker {
    fn begin(&mut self, action: &Action) {
        // The thread lasts as long as this does.
        let _ = self.orders.send(action.clone());
    }

    fn ended(&mut self) -> Vec<Ended> {
        self.ended.try_iter().collect()
    }
}

fn keep_asking(tools: &Tools, orders: &Receiver<Action>, report: &Sender<Ended>) {
    let (table, mut wakes) = (Table::default(), BTreeMap::<Name, (Action, Instant)>::new());
    while !tools.is_stopping() {
        let first = match orders.recv_timeout(ASK_AGAIN) {
            Err(RecvTimeoutError::Disconnected) => return,
            first => first.ok(),
        };
        for action in first.into_iter().chain(orders.try_iter()) {
            match action {
                Action::Wake(_) => {
                    drop(wakes.insert(action.node().clone(), (action, Instant::now())))
                }
                // The adapter has asked for a sleep, along with its second look.
                _ => drop(report.send((action, Ok(())))),
            }
        }
        let names: Vec<&Name> = wakes.keys().collect();
        let hosts = nodes::look(tools, &table, &names, &CloudPolicy::default());
        let outcomes = in_parallel(&names, |name| {
            let host = hosts
                .as_ref()
                .map_err(|it| it.message.clone())?
                .iter()
                .find(|it| it.name == **name);
            wake(tools, host.ok_or("slurmctld does not list it")?)
        });
        let mut outcomes = outcomes.into_iter();
        wakes.retain(|_, (action, since)| {
            let outcome = match outcomes.next() {
                Some(Ok(false)) if since.elapsed() < ASK_FOR => return true,
                Some(Err(_)) if hosts.is_err() && since.elapsed() < ASK_FOR => return true,
                Some(Ok(false)) | None => {
                    Err("Slurm does not power it up; run `polder check`".into())
                }
                Some(outcome) => outcome.map(drop),
            };
            let _ = report.send((action.clone(), outcome));
            false
        });
    }
}

/// Says whether it is on its way.
fn wake(tools: &Tools, host: &Host) -> Result<bool, String> {
    let HostState::Asleep { is_on_call } = host.state else { return Ok(true) };
    if host.is_drained && own_note(host).is_none() {
        return Err("someone has taken it out of service".into());
    }
    let update = |state| update_node(tools, &host.name, &[state]).map_err(|error| error.message);
    // After a failed boot, Slurm would leave it down until an administrator stepped in.
    if !is_on_call && !host.is_drained && host.note.starts_with("ResumeTimeout") {
        update("state=resume")?;
    }
    update("state=power_up").map(|()| false)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Suspend,
    Resume,
}

/// A node, with its order or why it has none.
pub type NodeOrder = (Name, Result<Action, String>);

/// What the drivers are to do when Slurm runs one of its programs.
pub fn orders_for(
    program: Program,
    list: &str,
    settings: &Settings,
    (power, listed): (&PowerPolicy, Vec<ListedMachine>),
) -> Result<Vec<NodeOrder>, CallError> {
    let machines = Machines::new(power, listed, true)?;
    let names: Vec<Name> = hostlist::expand(list)?.into_iter().map(Name::from).collect();
    // Anyone can run the program by hand, so Slurm is asked whether the nodes are truly given up.
    let hosts = match program {
        Program::Resume => Vec::new(),
        Program::Suspend => {
            let tools = settings.tools(Arc::default());
            nodes::look(
                &tools,
                &Table::default(),
                &names.iter().collect::<Vec<_>>(),
                &CloudPolicy::default(),
            )?
        }
    };
    let is_given_up = |it: &&Host| !it.is_busy && matches!(it.state, HostState::Asleep { .. });
    let given_up: BTreeSet<_> = hosts.iter().filter(is_given_up).map(|it| &it.name).collect();
    let order = |name: &Name| {
        let reach = machines.describe(&Host { name: name.clone(), ..Host::default() }).reach;
        let order = PowerOrder { machine: name.clone(), reach, personality: None };
        match program {
            Program::Resume => Ok(Action::Wake(order)),
            Program::Suspend if given_up.contains(name) => Ok(Action::Sleep(order)),
            Program::Suspend => {
                Err("Slurm is not powering it down; use `scontrol update state=power_down_asap`"
                    .into())
            }
        }
    };
    Ok(names.iter().map(|name| (name.clone(), order(name))).collect())
}
