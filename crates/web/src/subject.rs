//! Finds what a name stands for.
//!
//! One computer goes by several: holds name its node, drains its host, power its machine and the
//! cloud its rental. On HTCondor, the node of the rental `r1` is `r1@host`.

use polder_control::Cycle;
use polder_model::{Machine, Node, host_of};
use polder_plan::{MachineStatus, RentalStatus, explain_node};

use crate::board::Shown;
use crate::kit::moment;

pub(crate) struct Subject<'a> {
    shown: &'a Shown,
    name: &'a str,
    /// Those in the pool now. A host may be several.
    pub nodes: Vec<&'a Node>,
    pub rental: Option<&'a RentalStatus>,
    machine: Option<&'a MachineStatus>,
}

impl<'a> Subject<'a> {
    pub fn find(shown: &'a Shown, name: &'a str) -> Self {
        // The report has only the rentals that are real, and the plan also those that it supposes.
        let cycle = shown.cycle.as_deref();
        let clouds = cycle.and_then(|cycle| cycle.plan.cloud.as_ref()).into_iter();
        let mut rentals = clouds.chain(&shown.report.cloud).flat_map(|cloud| &cloud.rentals);
        let rental = rentals.find(|rental| *rental.machine == *rental_name(name));
        let mut subject = Self { shown, name, nodes: Vec::new(), rental, machine: None };
        let Some(Cycle { snapshot, plan, .. }) = cycle else { return subject };

        let worker = snapshot.cloud.worker(name).map(|worker| worker.node);
        let positions = match snapshot.node_index(name).or(worker) {
            Some(position) => vec![position],
            None => {
                let presence = snapshot.machine(name).and_then(|machine| machine.presence.as_ref());
                let is_its = |position: &usize| {
                    host_of(&snapshot.nodes[*position].name) == name
                        || presence.is_some_and(|presence| presence.nodes.contains(position))
                };
                (0..snapshot.nodes.len()).filter(is_its).collect()
            }
        };
        let is_its = |machine: &Machine| match machine.presence.as_ref().zip(positions.first()) {
            Some((presence, position)) => presence.nodes.contains(position),
            None => *machine.name == *name || *machine.name == *host_of(name),
        };
        subject.machine =
            snapshot.machines.iter().position(is_its).and_then(|at| plan.machines.get(at));
        subject.nodes = positions.into_iter().filter_map(|at| snapshot.nodes.get(at)).collect();
        subject
    }

    /// All under which the journal may have its actions.
    pub fn names(&self) -> Vec<&'a str> {
        let mut names = vec![self.name, rental_name(self.name), host_of(self.name)];
        names.extend(self.nodes.iter().map(|node| &*node.name));
        names.extend(self.machine.map(|status| &*status.machine));
        names
    }

    /// What each lever makes of it, each to follow its name and "is".
    pub fn verdicts(&self) -> Vec<String> {
        if let Some(RentalStatus { market, shape, state, .. }) = self.rental {
            return vec![format!("rented ({market} {shape}): {state}")];
        }
        let Shown { report, policy, cycle, .. } = self.shown;
        let Some(Cycle { snapshot, plan, now, .. }) = cycle.as_deref() else { return Vec::new() };
        let host = self.machine.map_or(host_of(self.name), |status| &status.machine);
        let in_utc = |time| format!("{} UTC", moment(time));
        let of_drains = report.drains.iter().flat_map(|drains| drains.verdicts(host, *now, in_utc));
        let of_holds = match self.nodes[..] {
            [node] => Some(explain_node(node, snapshot, plan, policy, *now).to_string()),
            _ => None,
        };
        of_drains
            .chain(self.machine.map(|status| status.state.to_string()))
            .chain(of_holds)
            .collect()
    }
}

/// It goes by the name alone, so that it also serves for a node that has left the pool.
fn rental_name(node: &str) -> &str {
    node.rsplit('@').nth(1).unwrap_or(node)
}
