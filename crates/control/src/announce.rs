//! Writes the log: each action, and each problem once rather than in every cycle.

use std::collections::BTreeSet;
use std::mem::{Discriminant, discriminant};

use polder_model::{
    Action, Lever, MachineState, Name, NotRented, PendingReason, Reason, RentalState, StaysAsleep,
    StaysAwake, count, printable,
};
use polder_plan::MachineStatus;
use tracing::{Level, debug, error, info, warn};

use crate::Report;

/// Users can make up new function names without end; past this, notices are no longer logged.
const MAX_NOTICES: usize = 1000;

#[derive(Default)]
pub(crate) struct EventLog {
    notices: BTreeSet<String>,
    gaps: BTreeSet<String>,
    faults: BTreeSet<String>,
    obstacles: Vec<Discriminant<PendingReason>>,
    troubled: BTreeSet<Name>,
    paused_templates: BTreeSet<Name>,
    unlisted: BTreeSet<Name>,
    supposed_orders: Supposed,
}

impl EventLog {
    pub fn announce(&mut self, report: &Report) {
        if !tracing::enabled!(Level::ERROR) {
            return;
        }
        for notice in &report.notices {
            if self.notices.len() < MAX_NOTICES && self.notices.insert(notice.clone()) {
                warn!("{}", printable(notice));
            }
        }

        let gaps: BTreeSet<String> = report.gaps.iter().map(ToString::to_string).collect();
        for gap in gaps.difference(&self.gaps) {
            warn!("the data is stale, so no hold is released and no machine is stopped: {gap}");
        }
        if gaps.is_empty() && !self.gaps.is_empty() {
            info!("the data is complete again");
        }
        self.gaps = gaps;

        let would = if report.acting { "" } else { "would " };
        let is_repeat = self.supposed_orders.repeats(report);
        for decision in &report.actions {
            if decision.reason == Reason::Renewal || is_repeat(&decision.action) {
                debug!("{would}{decision}");
            } else {
                let (action, node) = (decision.action.kind(), &**decision.action.node());
                info!(action, node, why = %decision.reason, acting = report.acting, "{would}{decision}");
            }
        }
        self.announce_trouble(report);
        self.announce_pauses(report);
        self.announce_unlisted(report);

        let faults: BTreeSet<String> = report.faults.iter().cloned().collect();
        faults.difference(&self.faults).for_each(|fault| error!("{}", printable(fault)));
        self.faults = faults;
        self.announce_obstacles(report);
    }

    /// Says when a machine is given up, either way.
    fn announce_trouble(&mut self, report: &Report) {
        let mut troubled = BTreeSet::new();
        for MachineStatus { machine, state, .. } in &report.machines {
            let advice = match state {
                MachineState::Asleep { why: Some(StaysAsleep::SetAside { .. }) } => {
                    "; check its power, its network and its firmware's wake setting"
                }
                MachineState::Idle { why: StaysAwake::FailedToSleep { .. } } => {
                    "; check its driver"
                }
                MachineState::Idle { why: StaysAwake::ClosedByAnother { .. } } => "",
                _ => continue,
            };
            if !self.troubled.contains(machine) {
                warn!("{} is {state}{advice}", printable(machine));
            }
            troubled.insert(machine.clone());
        }
        self.troubled = troubled;
    }

    /// Says when a machine goes from its cloud, though polder has not ended it.
    fn announce_unlisted(&mut self, report: &Report) {
        let rentals = report.cloud.iter().flat_map(|cloud| &cloud.rentals);
        let unlisted =
            rentals.filter(|rental| matches!(rental.state, RentalState::NotListed { .. }));
        let unlisted: BTreeSet<Name> = unlisted.map(|rental| rental.machine.clone()).collect();
        for machine in unlisted.difference(&self.unlisted) {
            info!(
                "its cloud does not list {}, though polder has not deleted it",
                printable(machine)
            );
        }
        self.unlisted = unlisted;
    }

    fn announce_pauses(&mut self, report: &Report) {
        let earlier = std::mem::take(&mut self.paused_templates);
        for setback in report.cloud.iter().flat_map(|cloud| &cloud.setbacks) {
            if let NotRented::TemplatePaused { template, .. } = setback {
                if !earlier.contains(template) {
                    warn!("{setback}");
                }
                self.paused_templates.insert(template.clone());
            }
        }
    }

    /// Says when jobs begin to wait for a reason that an administrator could mend.
    fn announce_obstacles(&mut self, report: &Report) {
        let mut obstacles = Vec::new();
        for waiting in &report.waiting {
            let kind = discriminant(&waiting.fate);
            let can_be_mended =
                matches!(
                    waiting.fate,
                    PendingReason::NoMatch
                        | PendingReason::CannotHold { .. }
                        | PendingReason::Unused { .. }
                ) && matches!(waiting.not_rented, None | Some(NotRented::NoTemplateMatches));
            if can_be_mended && !obstacles.contains(&kind) {
                obstacles.push(kind);
                if !self.obstacles.contains(&kind) {
                    let jobs = count(waiting.count, "job");
                    warn!(
                        "{jobs} of {} ({}) must wait: {}",
                        waiting.whose(),
                        waiting.request,
                        waiting.fate
                    );
                }
            }
        }
        self.obstacles = obstacles;
    }
}

/// The orders to machines in the last plan that was only supposed. Nothing came of them, so the
/// next plan has them again, and they are not news.
#[derive(Default)]
pub(crate) struct Supposed(BTreeSet<String>);

impl Supposed {
    /// Takes note of this cycle's orders, and gives a test for those of the cycle before.
    pub fn repeats(&mut self, report: &Report) -> impl Fn(&Action) -> bool + use<> {
        let actions = report.actions.iter().map(|decision| &decision.action);
        let orders = actions.filter(|action| !report.acting && action.lever() != Lever::Holds);
        let earlier = std::mem::replace(&mut self.0, orders.map(gist).collect());
        move |action| !earlier.is_empty() && earlier.contains(&gist(action))
    }
}

/// A machine that is only supposed to be rented has a new name each time.
fn gist(action: &Action) -> String {
    match action {
        Action::Rent(order) => format!("rent {} {}", order.template, order.shape),
        _ => action.to_string(),
    }
}
