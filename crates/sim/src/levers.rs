//! polder's settings in a run, and how a site's config is fitted to the simulated farm.

use polder_model::{
    CloudPolicy, DrainPolicy, HoldPolicy, NodePatterns, PowerPolicy, SleepDriver, System,
};

use crate::Layout;

#[derive(Clone, Debug, Default)]
pub struct Levers {
    pub holds: HoldPolicy,
    pub power: PowerPolicy,
    pub cloud: CloudPolicy,
    pub drains: DrainPolicy,
}

impl Levers {
    /// The same, with one change.
    pub fn with(&self, change: impl FnOnce(&mut Levers)) -> Levers {
        let mut levers = self.clone();
        change(&mut levers);
        levers
    }

    pub fn has_power(&self) -> bool {
        !self.power.machines.is_empty()
    }

    pub fn has_cloud(&self) -> bool {
        !self.cloud.templates.is_empty()
    }

    /// Returns what the user should know of the changes.
    pub(crate) fn fit_to(&mut self, farm: &Layout, system: System) -> Vec<String> {
        let mut notes = Vec::new();
        if system == System::Slurm {
            if self.holds.enabled.is_none() {
                notes.push("On Slurm, holds are off unless holds.enabled = true.".into());
            }
            self.holds = self.holds.on_whole_hosts(false);
        }
        // A simulated node runs one system, unless a campus gives it two.
        self.power.machines.iter_mut().for_each(|group| group.personalities.clear());
        let manages_any = farm.nodes().iter().any(|node| self.power.group_of(&node.name).is_some());
        if self.has_power() && !manages_any && farm.is_named() {
            notes.push(
                "No group of power.machines names a node of this farm, so none sleeps.".into(),
            );
        } else if self.has_power() && !manages_any {
            notes.push("This farm has no names of its own, so the first group of power.machines stands for all its nodes.".into());
            self.power.machines.truncate(1);
            (self.power.machines[0].names, self.power.exclude) =
                (every_node(), NodePatterns::default());
        }
        if self.power.machines.iter().any(|group| group.sleep == SleepDriver::Site) {
            notes.push("With sleep = \"site\", a timer of the group's idle_time stands in for the site's own tool.".into());
        }
        notes
    }
}

pub(crate) fn every_node() -> NodePatterns {
    patterns(["*".to_owned()])
}

/// Patterns that match exactly these names.
pub(crate) fn exactly<'a>(names: impl Iterator<Item = &'a str>) -> NodePatterns {
    patterns(names.map(NodePatterns::escape))
}

fn patterns(list: impl IntoIterator<Item = String>) -> NodePatterns {
    NodePatterns::try_from(Vec::from_iter(list)).unwrap_or_default()
}
