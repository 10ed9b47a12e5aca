//! The adapter's part of the cloud lever: what a template would offer, how a rented machine joins
//! the pool, and how it is closed.

mod check;
mod enrol;
mod levers;
mod rule;
mod setup;
mod templates;
mod token;

use std::collections::HashMap;

use polder_classad::Ad;
use polder_model::{
    CannotHold, CloudPolicy, JobHints, Mistake, Name, RentedWorker, Seconds, Timestamp,
};
use polder_tools::htcondor::{Fields, clamped};

pub use self::enrol::Enroller;
pub(super) use self::levers::apply;
pub use self::setup::cloud_config;
pub use self::templates::check_templates;
use super::view::View;

pub(super) const OF_SLOTS: [&str; 3] = ["PolderRental", "PolderSpeed", "JobStarts"];
pub(super) const OF_JOBS: [&str; 5] =
    ["PolderAvoidRented", "PolderAvoidSpot", "PolderOutputMB", "PolderRunTime", "NumJobStarts"];

pub(super) struct Cloud {
    policy: CloudPolicy,
    /// For each shape of each template in turn, its slot's ad when empty.
    pub ads: Vec<Ad>,
    /// As of the last observation, by the rental's name.
    workers: HashMap<Name, Listed>,
}

/// A rented worker as the collector had it.
struct Listed {
    /// Only a tool that looks the slot up by name is given the right to command it.
    slot: Name,
    startd: Name,
    /// The reason of its drain, if it is drained and empty.
    drained_for: Option<Name>,
    /// Another startd has the same rental's name, so to close this one proves nothing.
    has_twin: bool,
}

impl Cloud {
    /// `None` if the policy has no provider.
    pub fn new(policy: &CloudPolicy) -> Result<Option<Self>, Mistake> {
        let ads = templates::ads(policy)?;
        Ok((!policy.providers.is_empty()).then(|| Self {
            policy: policy.clone(),
            ads,
            workers: HashMap::new(),
        }))
    }

    /// Finds the rented workers among the nodes, and reads what jobs wish.
    pub fn complete(&mut self, view: &mut View, now: Timestamp) {
        self.workers.clear();
        let snapshot = &mut view.snapshot;
        for (position, (node, slot)) in
            snapshot.nodes.iter_mut().zip(&view.evidence.slots).enumerate()
        {
            let (Some(name), Some(contact)) =
                (slot.text("PolderRental"), view.contacts.get(&node.name))
            else {
                continue;
            };
            let is_named_for_it =
                contact.startd.name.split_once('@').is_some_and(|it| *it.0 == *name);
            if !is_named_for_it {
                continue;
            }
            if let Some(first) = self.workers.get_mut(&name) {
                first.has_twin = true;
                continue;
            }
            let drained_for = match &node.barrier {
                Some(CannotHold::Draining { reason }) if node.running.is_empty() => {
                    Some(reason.clone())
                }
                _ => None,
            };
            if node.is_open() {
                node.barrier = Some(CannotHold::Rented);
            }
            let (slot_name, startd) =
                (slot.text("Name").unwrap_or_default(), contact.startd.name.clone());
            self.workers.insert(
                name.clone(),
                Listed { slot: slot_name, startd, drained_for, has_twin: false },
            );
            snapshot.cloud.workers.push(RentedWorker {
                name,
                kind: Default::default(),
                node: position,
                heard_at: slot.time("LastHeardFrom").unwrap_or(now),
                jobs_started: slot.amount("JobStarts"),
                speed: slot
                    .value("PolderSpeed")
                    .as_real()
                    .filter(|it| *it > 0.0)
                    .map_or(1.0, |it| it.clamp(0.01, 100.0)),
            });
        }
        snapshot.cloud.workers.sort_by(|a, b| a.name.cmp(&b.name));
        for (demand, group) in snapshot.demand.iter_mut().zip(&view.evidence.groups) {
            demand.wishes = wishes(&group.ad);
        }
    }
}

/// As [`rule`] reads them.
fn wishes(job: &Ad) -> JobHints {
    let amount = |name| match job.value(name) {
        // A comparison takes them for 0 and 1.
        polder_classad::Value::Bool(flag) => Some(flag.into()),
        value => value.as_real().filter(|it| *it >= 0.0).map(|it| it.ceil() as i64),
    };
    JobHints {
        avoids_rented: is_set(job, "PolderAvoidRented"),
        avoids_spot: is_set(job, "PolderAvoidSpot"),
        output_mib: amount("PolderOutputMB").map(clamped),
        run_time: amount("PolderRunTime").map(Seconds),
        has_run: amount("NumJobStarts") > Some(0),
    }
}

/// Someone who wrote `"yes"` or `1` meant it too.
fn is_set(job: &Ad, name: &str) -> bool {
    let value = job.value(name);
    value != polder_classad::Value::Undefined && value != false.into()
}
