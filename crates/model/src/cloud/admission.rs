//! The rule that a rented machine applies to each job that wants to start there.

use serde::{Deserialize, Serialize};

use crate::{JobClass, Market, Name, Seconds};

/// What jobs say of themselves that bears on renting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobHints {
    pub avoids_rented: bool,
    pub avoids_spot: bool,
    /// What each job sends home, where it says.
    pub output_mib: Option<u32>,
    /// The most that each says it runs, on the farm's own cores.
    pub run_time: Option<Seconds>,
    /// A job that was cut short is likely to be one of the long ones.
    pub has_run: bool,
}

/// It is fixed when the machine is ordered, so it holds whatever becomes of polder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Admission {
    /// The first that names a job decides.
    pub rules: Vec<ClassRule>,
    /// The same as a rule's `needs_s`, for the jobs that none names.
    pub others_need_s: Option<Seconds>,
    pub max_output_mib_per_core: Option<u32>,
    pub refuses_reruns: bool,
    /// The beginnings of owners' names.
    pub barred_owners: Vec<Name>,
    /// What the times rest on, where the farm's cores have 1,000.
    pub speed_per_mille: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClassRule {
    pub owner: Name,
    pub cores: u32,
    /// Without it, every batch.
    #[serde(rename = "batch_name")]
    pub batch: Option<Name>,
    /// How much time the machine must have left. Without it, a rented one keeps these jobs at home.
    pub needs_s: Option<Seconds>,
}

impl ClassRule {
    pub fn names(&self, class: &JobClass) -> bool {
        self.cores == class.cores
            && self.owner == class.owner
            && self.batch.as_ref().is_none_or(|batch| *batch == class.batch)
    }
}

impl Admission {
    /// Whether a machine of this market and speed, with `left` of its life, takes the job.
    /// Each batch adapter must give its workers exactly this rule.
    pub fn admits(
        &self,
        class: &JobClass,
        wishes: JobHints,
        (market, speed): (Market, f64),
        left: Seconds,
    ) -> bool {
        let rule = self.rules.iter().find(|rule| rule.names(class));
        let need = rule.map_or(self.others_need_s, |rule| rule.needs_s);
        let most_output = self.max_output_mib_per_core.map(|it| it.saturating_mul(class.cores));
        need.is_some_and(|need| need <= left)
            && wishes.run_time.is_none_or(|time| time.0 as f64 <= left.0 as f64 * speed)
            && wishes.output_mib.zip(most_output).is_none_or(|(output, most)| output <= most)
            && !wishes.avoids_rented
            && !(wishes.avoids_spot && market == Market::Spot)
            && !(wishes.has_run && self.refuses_reruns)
            && !self.barred_owners.iter().any(|start| class.owner.starts_with(&**start))
    }

    /// With less of its life left than this, the machine takes no job at all.
    pub fn least_need(&self) -> Option<Seconds> {
        self.rules.iter().filter_map(|rule| rule.needs_s).chain(self.others_need_s).min()
    }
}
