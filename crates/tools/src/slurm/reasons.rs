//! Which of Slurm's reasons for a pending job more capacity would mend.

use polder_model::NotDemandCause;

/// The last is the start of a sentence, which Slurm prints in place of `Resources`.
const DEMAND: [&str; 8] = [
    "Resources",
    "Priority",
    "None",
    "SchedDefer",
    "ReqNodeNotAvail",
    "Reservation",
    "NodeDown",
    "Nodes required for job are DOWN",
];
const OTHERS: [&str; 11] = [
    "BadConstraints",
    "Constraints",
    "PartitionConfig",
    "PartitionDown",
    "PartitionInactive",
    "Cleaning",
    "Prolog",
    "FedJobLock",
    "MpiPortsBusy",
    "InvalidAccount",
    "AccountNotAllowed",
];

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Demand,
    Not(NotDemandCause),
    Unknown,
}

pub fn judge(reason: &str) -> Verdict {
    use NotDemandCause::*;
    // For an array, the reasons of single tasks follow that of all the rest.
    let first = reason.split(',').next().unwrap_or(reason);
    let has = |words: &[&str]| words.iter().any(|word| first.contains(word));
    Verdict::Not(match first {
        _ if reason.starts_with("ReqNodeNotAvail, Reserved for maintenance") => Reservation,
        _ if DEMAND.contains(&first) => return Verdict::Demand,
        "BeginTime" => Deferred,
        _ if has(&["Held", "Hold", "held"]) => Held,
        _ if has(&["Dependency"]) => Dependency,
        _ if has(&["Reservation"]) => Reservation,
        _ if has(&["QOS", "Assoc", "Max", "Limit", "Licenses", "AccountingPolicy"]) => Limit,
        _ if OTHERS.contains(&first) || has(&["BurstBuffer"]) => Other,
        _ => return Verdict::Unknown,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_capacity_mends_is_demand() {
        use NotDemandCause::*;
        for (reason, expected) in [
            ("Priority,Resources", Verdict::Demand),
            ("ReqNodeNotAvail, UnavailableNodes:n[1,3]", Verdict::Demand),
            ("Nodes required for job are DOWN, DRAINED or reserved for jobs", Verdict::Demand),
            ("ReqNodeNotAvail, Reserved for maintenance", Verdict::Not(Reservation)),
            ("JobArrayTaskLimit,Resources", Verdict::Not(Limit)),
            ("QOSGrpCpuLimit", Verdict::Not(Limit)),
            ("MaxCpuPerAccount", Verdict::Not(Limit)),
            ("launch failed requeued held", Verdict::Not(Held)),
            ("BurstBufferResources", Verdict::Not(Other)),
            ("PhaseOfTheMoon", Verdict::Unknown),
            ("", Verdict::Unknown),
        ] {
            assert_eq!(judge(reason), expected, "{reason}");
        }
    }
}
