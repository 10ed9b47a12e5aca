//! One cycle as people see it. `plan` and `status` print this, as text or as JSON.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::mem::discriminant;

use polder_model::{
    Action, Decision, Fate, Gap, JobClass, Name, NotDemand, NotRented, Resources, Seconds,
    Snapshot, Timestamp,
};
use polder_plan::{CloudStatus, Energy, HoldStatus, MachineStatus, Plan, RentalStatus};
use serde::{Deserialize, Serialize};

use crate::Cores;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// When the cycle ran.
    pub at: Timestamp,
    /// When the farm was last seen whole.
    pub fresh_at: Option<Timestamp>,
    pub interval_s: Seconds,
    /// Whether the actions were carried out, or only listed.
    pub acting: bool,
    pub paused: bool,
    pub stale: bool,
    pub gaps: Vec<Gap>,
    /// What stopped this cycle's actions, or made some fail.
    pub faults: Vec<String>,
    pub notices: Vec<String>,
    pub farm: FarmSummary,
    pub actions: Vec<Decision>,
    pub holds: Vec<HoldStatus>,
    pub machines: Vec<MachineStatus>,
    /// Absent where no machine is managed.
    pub energy: Option<Energy>,
    /// Absent where there is no cloud.
    pub cloud: Option<CloudStatus>,
    pub waiting: Vec<Waiting>,
    pub not_demand: Vec<NotDemand>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FarmSummary {
    /// Those in the pool, rented or not.
    pub nodes: u64,
    pub cores: Cores,
    pub running_jobs: u64,
    pub waiting_jobs: u64,
}

/// Some waiting jobs that are alike, and what becomes of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    /// The ids of the whole group that these jobs are of.
    pub job_ids: Name,
    pub class: JobClass,
    pub request: Resources,
    pub count: u64,
    pub fate: Fate,
    /// Why no machine is rented for them, where there is a cloud and they have no room.
    #[serde(default)]
    pub not_rented: Option<NotRented>,
}

impl Waiting {
    /// The fates of one group, with those that differ only in their node put together.
    pub fn fates(group: &[Waiting]) -> Vec<(u64, String)> {
        let mut kinds: Vec<(u64, &Waiting, usize)> = Vec::new();
        for row in group {
            let names_node = matches!(
                row.fate,
                Fate::Gathering { .. }
                    | Fate::BlockReady { .. }
                    | Fate::Booting { .. }
                    | Fate::Renting { .. }
            );
            let is_alike = |fate: &Fate| {
                *fate == row.fate || (names_node && discriminant(fate) == discriminant(&row.fate))
            };
            match kinds.iter_mut().find(|(_, first, _)| is_alike(&first.fate)) {
                Some((jobs, _, others)) => {
                    (*jobs, *others) = (*jobs + row.count, *others + usize::from(names_node))
                }
                None => kinds.push((row.count, row, 0)),
            }
        }
        let describe = |(jobs, first, others): (u64, &Waiting, usize)| {
            let likewise = if others > 0 { "; and others likewise" } else { "" };
            let cloud =
                first.not_rented.as_ref().map(|why| format!("; nothing is rented, as {why}"));
            (jobs, format!("{}{likewise}{}", first.fate, cloud.unwrap_or_default()))
        };
        kinds.into_iter().map(describe).collect()
    }
}

impl Report {
    /// The rows of each group of jobs. Those that need a lever come first, the widest before others.
    pub fn waiting_groups(&self) -> Vec<&[Waiting]> {
        let is_ordinary = |row: &Waiting| matches!(row.fate, Fate::OrdinaryTurn | Fate::FreeRoom);
        let same_group = |a: &Waiting, b: &Waiting| {
            (&a.job_ids, &a.class, a.request) == (&b.job_ids, &b.class, b.request)
        };
        let mut groups: Vec<&[Waiting]> = self.waiting.chunk_by(same_group).collect();
        groups
            .sort_by_key(|group| (group.iter().all(is_ordinary), Reverse(group[0].request.cores)));
        groups
    }

    /// Without those that a plan which was not carried out would order.
    pub fn real_rentals(&self) -> impl Iterator<Item = &RentalStatus> {
        let is_new = |it: &&Decision| matches!(&it.action, Action::Rent(order) if !order.is_repeat);
        let supposed = self.actions.iter().filter(|it| !self.acting && is_new(it));
        let supposed: BTreeSet<_> = supposed.map(|it| it.action.node()).collect();
        let rentals = self.cloud.iter().flat_map(|cloud| &cloud.rentals);
        rentals.filter(move |it| !supposed.contains(&it.machine))
    }

    /// Fills in all that follows from a snapshot and its plan.
    pub fn describe(&mut self, snapshot: &Snapshot, plan: &Plan) {
        self.farm = FarmSummary {
            nodes: snapshot.nodes.len() as u64,
            cores: Cores::of_farm(snapshot, plan),
            running_jobs: snapshot.nodes.iter().map(|node| node.running.len() as u64).sum(),
            waiting_jobs: snapshot.demand.iter().fold(0, |sum, it| sum.saturating_add(it.count)),
        };
        let waiting = plan.outcomes.iter().map(|outcome| {
            let demand = &snapshot.demand[outcome.demand];
            Waiting {
                job_ids: demand.jobs.clone(),
                class: snapshot.job_classes.get(demand.class as usize).cloned().unwrap_or_default(),
                request: demand.request,
                count: outcome.count,
                fate: outcome.fate.clone(),
                not_rented: outcome.not_rented.clone(),
            }
        });
        self.waiting = waiting.collect();
        self.actions.clone_from(&plan.decisions);
        self.holds.clone_from(&plan.holds);
        self.machines.clone_from(&plan.machines);
        self.cloud.clone_from(&plan.cloud);
        self.not_demand.clone_from(&snapshot.not_demand);
        self.notices.clone_from(&snapshot.notices);
        self.set_gaps(snapshot.gaps.clone());
    }

    pub(crate) fn set_gaps(&mut self, gaps: Vec<Gap>) {
        self.stale = !gaps.is_empty();
        self.gaps = gaps;
        if !self.stale {
            self.fresh_at = Some(self.at);
        }
    }
}
