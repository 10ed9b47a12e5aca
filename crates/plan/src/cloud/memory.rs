//! What the cloud lever remembers. A rental is here, and so in the journal, before it is ordered.

use std::collections::BTreeMap;
use std::net::IpAddr;

use polder_model::{
    Action, CloudError, CloudErrorKind, CloudPolicy, Ending, HourlyCost, JobClass, Name, RentOrder,
    Resources, Role, Seconds, Timestamp,
};
use serde::{Deserialize, Serialize};

use super::back_offs::LaunchBackOffs;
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
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Rental {
    /// Its admission is dropped once it has joined, since the pool then does the matching.
    pub order: RentOrder,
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
    pub in_doubt: bool,
    /// The jobs that it came for, until it has run any or been blamed for running none.
    pub meant_for: Option<JobClass>,
    pub busy_at: Timestamp,
    pub jobs_started: u64,
    pub unlisted_since: Option<Timestamp>,
    /// Since when the pool has lacked it.
    pub absent_since: Option<Timestamp>,
    /// Whether much else went missing with it, which points to the collector.
    pub absent_in_a_crowd: bool,
    /// It is taken to be gone, but only on the word of a list with nothing in it. Its money stays
    /// committed for a while.
    pub may_be_alive: bool,
    pub retired: bool,
    /// Why and when it was last told to stop or be deleted.
    pub ending: Option<(Ending, Timestamp)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    #[default]
    Ordered,
    Booting,
    /// It has joined the pool or, if it is no worker, has been seen to run.
    Working,
    Stopped,
    /// Its cloud no longer has it, but the pool may still list it.
    Gone,
}

impl Rental {
    pub fn is_ours_to_delete(&self) -> bool {
        self.phase != Phase::Gone && !self.is_anothers
    }

    /// A machine takes a moment to act on its deadline, and is paid for meanwhile.
    pub const LAST_MOMENTS: Seconds = Seconds::minutes(2);

    pub fn is_incoming(&self) -> bool {
        matches!(self.phase, Phase::Ordered | Phase::Booting)
    }

    /// Whether it counts against the limits on machines and cores.
    pub fn takes_up_room(&self) -> bool {
        !matches!(self.phase, Phase::Stopped | Phase::Gone) && self.order.role != Role::Required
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

impl CloudMemory {
    /// Notes that a call has failed, whether to the batch system or to a cloud.
    pub fn take_back(&mut self, action: &Action) {
        match (action, self.rentals.get_mut(action.node())) {
            (Action::Allow { .. }, _) => self.allowed = None,
            (Action::Rent(_), Some(rental)) => rental.in_doubt = true,
            (Action::CloseRental { .. }, Some(rental)) => rental.ending = None,
            (Action::RetireRental { .. }, Some(rental)) => rental.retired = false,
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
                rental.ending = earlier.and_then(|earlier| earlier.ending)
            }
            _ => self.take_back(action),
        }
    }

    /// Orders that were waiting for their turn died with the last run.
    pub fn doubt_orders(&mut self) {
        let incoming = self.rentals.values_mut().filter(|rental| rental.is_incoming());
        incoming.for_each(|rental| rental.in_doubt = true);
    }

    pub fn record_refusal(
        &mut self,
        action: &Action,
        error: &CloudError,
        policy: &CloudPolicy,
        now: Timestamp,
    ) {
        // A stop or a delete is repeated for as long as the instance is listed.
        let Action::Rent(order) = action else { return };
        self.back_offs.note_refusal(order, error, policy, now);
        let is_its = |it: &&mut Rental| it.order.request_id == order.request_id && it.is_incoming();
        let Some(rental) = self.rentals.get_mut(&order.machine).filter(is_its) else { return };
        // That a repeat was refused says nothing of the first try.
        let is_known = error.kind != CloudErrorKind::Unknown && !rental.order.is_repeat;
        if !is_known {
            rental.in_doubt =
                matches!(error.kind, CloudErrorKind::Unknown | CloudErrorKind::Throttled);
            rental.unlisted_since = rental.unlisted_since.or((!rental.in_doubt).then_some(now));
        } else if order.restarts.is_some() {
            (rental.phase, rental.since) = (Phase::Stopped, now);
        } else {
            self.rentals.remove(&order.machine);
        }
    }

    /// Workers that an earlier release retired are looked at again, since they may have ended.
    pub(crate) fn begin_releasing(&mut self) {
        self.releasing = true;
        self.rentals.values_mut().for_each(|rental| rental.retired = false);
    }

    /// Whether `polder release` has anything left to do that does not wait for a job.
    pub fn has_work_to_release(&self) -> bool {
        let has_workers = self.releasing && self.rentals.values().any(Rental::takes_up_room);
        let is_done = |it: &Rental| match it.order.role {
            _ if it.phase == Phase::Gone => true,
            Role::Required => has_workers || it.is_stopped || it.is_anothers,
            _ => it.retired && it.ending.is_none(),
        };
        self.releasing && !self.rentals.values().all(is_done)
    }
}
