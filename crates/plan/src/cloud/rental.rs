//! One rented machine, from its order until it is gone.

use std::net::IpAddr;

use polder_model::{
    Ending, HourlyCost, JobClass, Name, RentOrder, Resources, Role, Seconds, Timestamp,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Rental {
    /// Its admission is dropped once it has joined, since the pool then does the matching.
    pub order: RentOrder,
    #[serde(flatten)]
    pub phase: Phase,
    pub since: Timestamp,
    pub size: Resources,
    /// As of its order, so that neither a restart nor a new config forgets what it costs.
    pub cost: Option<HourlyCost>,
    pub keep_stopped: Option<Seconds>,
    pub charged_until: Timestamp,
    /// These four are from the last listing that had it.
    pub ids: Vec<Name>,
    pub address: Option<IpAddr>,
    pub is_stopped: bool,
    /// A required machine that polder did not make. It may be started, and nothing more.
    pub is_anothers: bool,
    /// The jobs that it came for, until it has run any or been blamed for running none.
    pub meant_for: Option<JobClass>,
    pub busy_at: Timestamp,
    /// From then on it takes no jobs, and ends itself after its last.
    pub open_until: Timestamp,
    pub jobs_started: u64,
    pub unlisted_since: Option<Timestamp>,
    /// Why and when it was last told to stop or be deleted.
    pub ending: Option<(Ending, Timestamp)>,
    /// That order was refused, or may have died with polder.
    pub is_ending_in_doubt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "phase", rename_all = "snake_case")]
pub(crate) enum Phase {
    Ordered {
        /// The order may never have reached its cloud.
        in_doubt: bool,
    },
    Booting,
    /// It has joined the pool or, if it is no worker, has been seen to run.
    Working {
        #[serde(flatten)]
        absence: Option<Absence>,
        /// It has been told to take no more jobs.
        retired: bool,
    },
    Stopped,
    /// Its cloud no longer has it, but the pool may still list it.
    Gone {
        /// That rests on a list with nothing in it, so its money stays committed for a while.
        may_be_alive: bool,
    },
}

/// Of a worker that the pool lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Absence {
    #[serde(rename = "absent_since")]
    pub since: Timestamp,
    /// Much else went missing with it, which points to the collector.
    #[serde(rename = "absent_in_a_crowd")]
    pub in_a_crowd: bool,
}

impl Default for Phase {
    fn default() -> Self {
        Self::Ordered { in_doubt: false }
    }
}

impl Phase {
    pub const WORKING: Self = Self::Working { absence: None, retired: false };

    pub fn is_ordered(self) -> bool {
        matches!(self, Self::Ordered { .. })
    }

    pub fn is_working(self) -> bool {
        matches!(self, Self::Working { .. })
    }

    pub fn is_gone(self) -> bool {
        matches!(self, Self::Gone { .. })
    }

    /// Whether its cores are paid for, or soon will be.
    pub fn runs(self) -> bool {
        !matches!(self, Self::Stopped | Self::Gone { .. })
    }

    pub fn is_retired(self) -> bool {
        matches!(self, Self::Working { retired: true, .. })
    }

    pub fn set_retired(&mut self, is_retired: bool) {
        if let Self::Working { retired, .. } = self {
            *retired = is_retired;
        }
    }

    pub fn absence(self) -> Option<Absence> {
        if let Self::Working { absence, .. } = self { absence } else { None }
    }

    pub fn is_absent_in_a_crowd(self) -> bool {
        self.absence().is_some_and(|absence| absence.in_a_crowd)
    }

    /// An order that its cloud has listed is past doubt.
    pub fn doubt(&mut self) {
        if let Self::Ordered { in_doubt } = self {
            *in_doubt = true;
        }
    }
}

impl Rental {
    pub fn is_ours_to_delete(&self) -> bool {
        !self.phase.is_gone() && !self.is_anothers
    }

    /// Whether it is stopped and kept when it ends for this reason, in place of being deleted.
    pub fn is_kept_after(&self, why: Ending) -> bool {
        why == Ending::Idle && self.keep_stopped.is_some()
    }

    /// A machine takes a moment to act on its deadline, and is paid for meanwhile.
    pub const LAST_MOMENTS: Seconds = Seconds::minutes(2);

    /// An empty list is often true, as after the last worker, so it is doubted only for so long.
    pub const DOUBTED_FOR: Seconds = Seconds::hours(3);

    pub fn is_incoming(&self) -> bool {
        matches!(self.phase, Phase::Ordered { .. } | Phase::Booting)
    }

    /// Whether it counts against the limits on machines and cores.
    pub fn takes_up_room(&self) -> bool {
        self.phase.runs() && self.order.role != Role::Required
    }

    /// The latest that it can be running, if polder never looks again.
    pub fn paid_until(&self) -> Timestamp {
        self.order.ends_at.map_or(Timestamp(i64::MAX), |end| end + Self::LAST_MOMENTS)
    }

    pub fn is_over(&self, now: Timestamp) -> bool {
        self.order.ends_at.is_some_and(|end| now >= end)
    }

    pub fn copies(&self) -> u32 {
        self.ids.len().max(1) as u32
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_flags_of_format_1_become_the_phase() {
        let absence = Some(Absence { since: Timestamp(7), in_a_crowd: true });
        for (name, absent_since, phase) in [
            ("ordered", None, Phase::Ordered { in_doubt: true }),
            ("booting", None, Phase::Booting),
            ("working", None, Phase::Working { absence: None, retired: true }),
            ("working", Some(7), Phase::Working { absence, retired: true }),
            ("stopped", None, Phase::Stopped),
            ("gone", Some(7), Phase::Gone { may_be_alive: true }),
        ] {
            let stored = json!({
                "phase": name, "in_doubt": true, "absent_since": absent_since, "jobs_started": 2,
                "absent_in_a_crowd": true, "may_be_alive": true, "retired": true,
            });
            let rental: Rental = serde_json::from_value(stored).unwrap();
            assert_eq!(rental, Rental { phase, jobs_started: 2, ..Rental::default() });
            assert_eq!(serde_json::from_value::<Rental>(json!(rental)).unwrap(), rental);
        }
    }
}
