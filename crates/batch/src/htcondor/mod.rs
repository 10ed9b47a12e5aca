//! HTCondor, through its command-line tools.

mod allowances;
mod apply;
mod attributes;
mod check;
mod class;
mod class_rules;
mod cloud;
mod custom;
mod dates;
mod defrag;
mod downtimes;
mod empty;
mod explain;
mod history;
mod holds;
mod jobs;
mod observe;
mod parallel;
mod power;
mod request;
mod rule;
mod running;
mod saved;
mod schedd_config;
mod schedds;
mod shapes;
mod slot_cache;
mod slots;
mod starts;
mod static_slots;
mod survey;
mod view;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use polder_control::{Batch, Remembered};
use polder_model::{
    Action, CloudPolicy, Downtimes, FinishedJob, Hold, HoldPolicy, ListedMachine, Mistake, Name,
    PowerPolicy, Seconds, Snapshot, Timestamp,
};
use polder_process::{CallError, Clock, SystemClock};
use polder_tools::Finding;
use polder_tools::htcondor::Tools;

pub use self::cloud::{Enroller, check_templates, cloud_config};
pub use self::defrag::{ImportError, import_defrag};
pub use self::power::{PowerError, hibernation_config, negotiator_config};
pub use self::rule::worker_config;
pub use self::saved::{SavedError, SavedFile, SavedPower, snapshot_from_saved};
pub use self::schedd_config::{ScheddConfigError, schedd_config};
pub use self::survey::machines_in;
use crate::{Adapter, History, JobFacts, Survey};
pub use polder_tools::htcondor::Settings;

/// One pool.
pub struct HtCondor {
    tools: Tools,
    holds: holds::Holds,
    vacates: bool,
    wanted: attributes::Wanted,
    slots: slot_cache::SlotCache,
    roster: schedds::Roster,
    knobs: allowances::Knobs,
    priorities: allowances::Priorities,
    dates: dates::Dates,
    starts: starts::Starts,
    pending_notices: crate::notices::Notices,
    /// When the last observation began, and what it found.
    last_seen: Timestamp,
    contacts: HashMap<Name, slots::Contact>,
    evidence: view::Evidence,
    /// Only if the config has a group of machines.
    power: Option<power::Power>,
    /// Only if the config has a provider.
    cloud: Option<cloud::Cloud>,
}

impl HtCondor {
    /// Contacts nothing yet. Setting `stop` ends every call that is under way.
    pub fn new(settings: Settings, stop: Arc<AtomicBool>) -> Self {
        Self {
            tools: Tools::new(settings, stop),
            holds: Default::default(),
            vacates: false,
            wanted: Default::default(),
            slots: Default::default(),
            roster: Default::default(),
            knobs: Default::default(),
            priorities: Default::default(),
            dates: Default::default(),
            starts: Default::default(),
            pending_notices: Default::default(),
            last_seen: Default::default(),
            contacts: Default::default(),
            evidence: Default::default(),
            power: None,
            cloud: None,
        }
    }

    /// `interval` is the loop's, within which workers are to fetch a new hold.
    pub fn with_holds(mut self, policy: &HoldPolicy, interval: Seconds) -> Self {
        self.holds.interval = policy.is_enabled().then_some(interval);
        self.vacates = policy.is_enabled() && policy.fill_with_preemptable;
        self
    }

    /// Also manages the machines that the policy selects. `listed` are those of its inventory files.
    pub fn with_power(
        mut self,
        policy: &PowerPolicy,
        listed: Vec<ListedMachine>,
    ) -> Result<Self, PowerError> {
        self.power = power::Power::new(policy, listed)?;
        Ok(self.wanting())
    }

    /// Also matches jobs against the policy's templates, and knows the workers that are rented.
    pub fn with_cloud(mut self, policy: &CloudPolicy) -> Result<Self, Mistake> {
        self.cloud = cloud::Cloud::new(policy)?;
        Ok(self.wanting())
    }

    fn wanting(mut self) -> Self {
        self.wanted = self.power.as_ref().map(power::Power::wanted).unwrap_or_default();
        if self.cloud.is_some() {
            self.wanted = self.wanted.always(&cloud::OF_SLOTS, &cloud::OF_JOBS);
        }
        self
    }
}

impl Adapter for HtCondor {
    /// Takes `12.3`, `12` and `schedd#12.3`.
    fn explain_job(&mut self, id: &str) -> Result<JobFacts, CallError> {
        explain::explain_job(self, id)
    }

    fn check(&mut self) -> Vec<Finding> {
        check::check(self)
    }

    fn survey(&mut self) -> Result<Survey, CallError> {
        let snapshot = self.observe(SystemClock.now())?;
        Ok(survey::survey(&self.tools, &snapshot))
    }

    fn history(&mut self, since: Timestamp) -> Result<Vec<History>, CallError> {
        survey::history(&self.tools, since)
    }

    fn outpace_hanging_daemons(&mut self) {
        self.tools.outpace_hanging_daemons();
    }
}

impl Batch for HtCondor {
    fn observe(&mut self, now: Timestamp) -> Result<Snapshot, CallError> {
        observe::observe(self, now)
    }

    fn apply(&mut self, owner: &str, actions: &[Action]) -> Vec<Result<(), CallError>> {
        apply::apply(self, owner, actions)
    }

    fn adopt_holds(&mut self, owner: &str, holds: Vec<(Name, Hold)>) {
        self.holds.adopt(owner, holds);
    }

    fn uphold(&mut self, owner: &str, _is_paused: bool) -> Vec<CallError> {
        let seen = holds::Seen { contacts: &self.contacts, at: self.last_seen };
        self.holds.uphold(&self.tools, seen, owner).err().into_iter().collect()
    }

    fn keep_downtimes(&mut self, owner: &str, downtimes: &Downtimes) -> Vec<(Name, CallError)> {
        let seen = holds::Seen { contacts: &self.contacts, at: self.last_seen };
        let Err(error) = self.holds.keep_downtimes(&self.tools, seen, owner, downtimes) else {
            return Vec::new();
        };
        downtimes.hosts.keys().map(|host| (host.clone(), error.clone())).collect()
    }

    fn finished_jobs(&mut self, since: Timestamp) -> Result<Vec<FinishedJob>, CallError> {
        history::finished_jobs(self, since)
    }

    fn job_starts(&mut self, now: Timestamp) -> Option<Vec<u32>> {
        Some(self.starts.take(&self.tools.impatient(), &self.roster.daemons(), now))
    }

    fn time(&mut self) -> Option<Timestamp> {
        schedds::collector_time(&self.tools)
    }

    fn is_public(&mut self) -> bool {
        schedds::answer_anyone(&self.tools, &self.roster.daemons())
    }

    fn restore_inventory(&mut self, records: Vec<Remembered>) {
        if let Some(power) = &mut self.power {
            power.restore(records, &mut self.pending_notices);
        }
    }

    fn inventory_news(&mut self) -> Vec<Remembered> {
        self.power.as_mut().map(power::Power::news).unwrap_or_default()
    }
}
