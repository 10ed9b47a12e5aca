//! Answers questions about one node, from the same forecasts that the planner uses.

use std::fmt;

use polder_model::{
    CannotHold, Lever, Name, Node, PendingReason, Policy, Reason, Resources, Seconds, Snapshot,
    Threshold, Timestamp,
};
use serde::Serialize;

use crate::demand::Starvation;
use crate::drain::{Drain, Goal};
use crate::forecast::Forecasts;
use crate::input::{PlanInput, barrier};
use crate::{HoldStatus, Plan};

/// Why a node is held, or is not.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum NodeVerdict {
    Held(HoldStatus),
    Released {
        reason: Reason,
    },
    CannotHold {
        barrier: CannotHold,
    },
    NoWideJobMatches,
    /// Wide jobs that match it wait, and this is what becomes of the last of them.
    NotChosen {
        fate: PendingReason,
    },
}

impl fmt::Display for NodeVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Held(status) => write!(f, "held: {}", status.reason),
            Self::Released { reason } => write!(f, "being released: {reason}"),
            Self::CannotHold { barrier } => write!(f, "not held: {barrier}"),
            Self::NoWideJobMatches => f.write_str("not held: no waiting wide job matches it"),
            Self::NotChosen {
                fate: fate @ (PendingReason::Gathering { .. } | PendingReason::BlockReady { .. }),
            } => {
                write!(f, "not held: other nodes cost less; {fate}")
            }
            Self::NotChosen { fate } => write!(f, "not held, though wide jobs match it: {fate}"),
        }
    }
}

/// Explains what `plan` does with a node of the snapshot that it was made from.
pub fn explain_node(
    node: &Node,
    snapshot: &Snapshot,
    plan: &Plan,
    policy: &Policy,
    now: Timestamp,
) -> NodeVerdict {
    if let Some(status) = plan.holds.iter().find(|status| status.node == node.name) {
        return NodeVerdict::Held(status.clone());
    }
    if let Some(decision) = plan.decisions.iter().find(|decision| {
        *decision.action.node() == node.name && decision.action.lever() == Lever::Holds
    }) {
        return NodeVerdict::Released { reason: decision.reason.clone() };
    }
    if let Some(barrier) = barrier(node, &plan.memory, policy, now) {
        return NodeVerdict::CannotHold { barrier };
    }
    let starvation = Starvation::new(snapshot, &plan.memory, &policy.holds);
    let matching = plan.outcomes.iter().rfind(|outcome| {
        let demand = &snapshot.demand[outcome.demand];
        demand.fits.contains(node.class) && starvation.starves(demand)
    });
    matching.map_or(NodeVerdict::NoWideJobMatches, |it| NodeVerdict::NotChosen {
        fate: it.fate.clone(),
    })
}

/// How soon a node could have some cores free if it took no more jobs, and at what cost.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Readiness {
    pub node: Name,
    pub cores: u32,
    pub free_cores: u32,
    pub running_jobs: usize,
    pub ready_in_s: Seconds,
    /// The idle time that gathering them would cost, without backfill.
    pub idle_core_hours: f64,
    /// Whether the figures rest on this farm's jobs, rather than on an assumed eight hours each.
    pub from_history: bool,
    pub barrier: Option<CannotHold>,
}

/// The readiness of every open node that is large enough, the soonest first.
pub fn readiness(
    cores: u32,
    snapshot: &Snapshot,
    forecasts: &Forecasts,
    policy: &Policy,
    now: Timestamp,
) -> Vec<Readiness> {
    let input = PlanInput::new(snapshot, &crate::Memory::default(), forecasts, policy, now);
    let goal = Goal {
        block: Resources::new(cores, 0),
        ahead: Resources::default(),
        wide: Threshold::from_cores(u32::MAX),
        filler: None,
    };
    let is_large_enough = |node: &&Node| node.fixed_slot.unwrap_or(node.total).cores >= cores;
    let nodes = snapshot.nodes.iter().filter(|node| node.is_open()).filter(is_large_enough);
    let mut nodes: Vec<Readiness> = nodes
        .map(|node| {
            let estimate = Drain::new(node, goal, &input.outlook, Resources::default()).estimate();
            Readiness {
                node: node.name.clone(),
                cores: node.total.cores,
                free_cores: node.free.cores,
                running_jobs: node.running.len(),
                ready_in_s: Seconds(estimate.wait_s as i64),
                idle_core_hours: estimate.idle_core_hours(),
                from_history: input.outlook.has_history(),
                barrier: barrier(node, &crate::Memory::default(), policy, now),
            }
        })
        .collect();
    nodes.sort_by_key(|node| node.ready_in_s);
    nodes
}
