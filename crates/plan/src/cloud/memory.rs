//! What the cloud lever remembers. A rental is here, and so in the journal, before it is ordered.

use std::collections::BTreeMap;

use polder_model::{Action, CloudError, CloudErrorKind, CloudPolicy, Name, Role, Timestamp};
use serde::{Deserialize, Serialize};

use super::back_offs::LaunchBackOffs;
use super::learned::Learned;
use super::rental::{Phase, Rental};
use super::spending::Spending;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CloudMemory {
    pub rentals: BTreeMap<Name, Rental>,
    pub spending: Spending,
    #[serde(rename = "setbacks")]
    pub back_offs: LaunchBackOffs,
    /// How many orders there have ever been. It keeps the names of one second apart.
    pub orders: u64,
    /// The allow list as it was last sent, and when.
    pub allowed: Option<(Vec<Name>, Timestamp)>,
    /// Whether the present pause came from `polder release`.
    pub releasing: bool,
    pub reviewed_at: Timestamp,
    pub learned: Learned,
}

impl CloudMemory {
    /// Notes that a call has failed, whether to the batch system or to a cloud.
    pub fn take_back(&mut self, action: &Action) {
        match (action, self.rentals.get_mut(action.node())) {
            (Action::Allow { .. }, _) => self.allowed = None,
            (Action::Rent(_), Some(rental)) => rental.phase.doubt(),
            (Action::CloseRental { .. }, Some(rental)) => rental.ending = None,
            (Action::RetireRental { .. }, Some(rental)) => rental.phase.set_retired(false),
            (Action::StopInstance(_) | Action::DeleteInstance(_), Some(rental)) => {
                rental.is_ending_in_doubt = true
            }
            _ => {}
        }
    }

    /// Notes that an action was planned and then dropped. `before` is from before that plan.
    pub fn restore(&mut self, action: &Action, before: &CloudMemory) {
        let (machine, earlier) = (action.node(), before.rentals.get(action.node()));
        match (action, self.rentals.get_mut(machine), earlier) {
            (Action::Rent(order), Some(_), None) if !order.is_repeat => {
                _ = self.rentals.remove(machine)
            }
            (Action::Rent(order), Some(rental), Some(earlier)) if !order.is_repeat => {
                *rental = Rental { charged_until: rental.charged_until, ..earlier.clone() }
            }
            (Action::StopInstance(_) | Action::DeleteInstance(_), Some(rental), _) => {
                rental.ending = earlier.and_then(|earlier| earlier.ending);
                rental.is_ending_in_doubt = true;
            }
            _ => self.take_back(action),
        }
    }

    /// Orders that were waiting for their turn died with the last run.
    pub fn doubt_orders(&mut self) {
        for rental in self.rentals.values_mut() {
            rental.phase.doubt();
            rental.is_ending_in_doubt = true;
        }
    }

    pub fn record_refusal(
        &mut self,
        action: &Action,
        error: &CloudError,
        policy: &CloudPolicy,
        now: Timestamp,
    ) {
        let Action::Rent(order) = action else {
            // A stop or a delete is repeated for as long as the instance is listed.
            let rental = self.rentals.get_mut(action.node());
            return rental.into_iter().for_each(|rental| rental.is_ending_in_doubt = true);
        };
        self.back_offs.note_refusal(order, error, policy, now);
        let is_its = |it: &&mut Rental| it.order.request_id == order.request_id && it.is_incoming();
        let Some(rental) = self.rentals.get_mut(&order.machine).filter(is_its) else { return };
        // That a repeat was refused says nothing of the first try.
        let is_known = error.kind != CloudErrorKind::Unknown && !rental.order.is_repeat;
        if !is_known {
            let in_doubt =
                matches!(error.kind, CloudErrorKind::Unknown | CloudErrorKind::Throttled);
            if rental.phase.is_ordered() {
                rental.phase = Phase::Ordered { in_doubt };
            }
            rental.unlisted_since = rental.unlisted_since.or((!in_doubt).then_some(now));
        } else if order.restarts.is_some() {
            (rental.phase, rental.since) = (Phase::Stopped, now);
        } else {
            self.rentals.remove(&order.machine);
        }
    }

    /// Workers that an earlier release retired are looked at again, since they may have ended.
    pub(crate) fn begin_releasing(&mut self) {
        self.releasing = true;
        self.rentals.values_mut().for_each(|rental| rental.phase.set_retired(false));
    }

    /// Whether `polder release` has anything left to do that does not wait for a job.
    pub fn has_work_to_release(&self) -> bool {
        let has_workers = self.releasing && self.rentals.values().any(Rental::takes_up_room);
        let is_done = |it: &Rental| match it.order.role {
            _ if it.phase.is_gone() => true,
            Role::Required => has_workers || it.is_stopped || it.is_anothers,
            _ => it.phase.is_retired() && it.ending.is_none(),
        };
        self.releasing && !self.rentals.values().all(is_done)
    }
}
