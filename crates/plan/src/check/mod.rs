//! polder's promises, restated as checks on a finished plan.
//!
//! Apart from the test of which jobs starve, this module shares no logic with the passes, so a fault
//! in one of them is caught here before anything is done. The loop runs it on every plan, in
//! production as in the simulator.

mod amend;
mod cloud;
mod drains;
mod holds;
mod power;

use polder_model::{Lever, LimitKind, Name, Period, Policy, Reason, Snapshot, Timestamp};

pub use self::amend::keep_promises;
use crate::{Memory, Plan};

/// A way in which a plan would break a promise.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("it would act on {0} while paused")]
    ActsWhilePaused(Name),
    #[error("it would vacate a job on {0} that may not be preempted")]
    KillsJob(Name),
    #[error("it would take something away on {0} although the data is stale")]
    RemovesOnStaleData(Name),
    #[error("it would touch {0}, which is not polder's to touch")]
    TouchesWhatIsNotOurs(Name),
    #[error("its hold on {0} would not lapse in time")]
    OutlivesPolder(Name),
    #[error("what it does to {0} would not be remembered after a restart")]
    Unrecorded(Name),
    #[error("it would use {used} where holds.{} allows {allowed}", .limit.key())]
    OverLimit { limit: LimitKind, used: u64, allowed: u64 },
    #[error("it would close {0}, which a job or a person is using")]
    ClosesMachineInUse(Name),
    #[error("it would let {0} go down while it is open to jobs")]
    DoesNotLookAgain(Name),
    #[error("it would give {used} orders to machines where the rate allows {allowed}")]
    TooFast { used: u64, allowed: u64 },
    #[error("it would rent {0} a second time")]
    RentsTwice(Name),
    #[error("it would rent {0} although the data is stale")]
    RentsOnStaleData(Name),
    #[error("it would rent {0} past a limit, or with no price")]
    RentsTooMuch(Name),
    #[error("it would rent {0} for longer than its template's lifetime")]
    NeverEnds(Name),
    #[error("it could pass the {0}'s budget")]
    OverBudget(Period),
    #[error("it would run a roll's command for {0} a second time")]
    RunsTwice(Name),
    #[error("it would drain {0} past its roll's --max")]
    RollsTooMany(Name),
}

/// Every promise that `plan` would break, given the memory from `before` it was made.
pub fn check(
    snapshot: &Snapshot,
    before: &Memory,
    plan: &Plan,
    policy: &Policy,
    now: Timestamp,
) -> Vec<Violation> {
    let review = Review { snapshot, before, plan, policy, now };
    let decisions =
        plan.decisions.iter().filter(|decision| decision.action.lever() == Lever::Holds);
    let mut violations: Vec<_> = decisions
        .filter_map(|it| review.hold_action(&it.action, it.reason == Reason::Requested).err())
        .collect();
    violations.extend(review.hold_limits());
    violations.extend(review.power());
    violations.extend(review.cloud());
    violations.extend(review.drains());
    violations
}

struct Review<'a> {
    snapshot: &'a Snapshot,
    before: &'a Memory,
    plan: &'a Plan,
    policy: &'a Policy,
    now: Timestamp,
}

fn require(holds: bool, name: &Name, violation: fn(Name) -> Violation) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(violation(name.clone())) }
}
