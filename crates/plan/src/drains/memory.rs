//! What administrators have asked for, and how far it has come.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{
    CapPeriod, Downtime, DowntimeCause, Downtimes, Limit, Name, Seconds, Timestamp,
};
use serde::{Deserialize, Serialize};

use super::DrainCosts;

/// A host that stays away for this long is no longer told that its downtimes have ended.
pub(super) const FORGOTTEN_AFTER: Seconds = Seconds::days(90);
/// Each lengthens the rule in every slot's ad.
const MAX_DRAINS_OF_A_HOST: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct DrainMemory {
    pub orders: Vec<DrainOrder>,
    /// The last, which may have ended.
    pub roll: Option<Roll>,
    pub capped: BTreeMap<Name, Vec<Downtime>>,
    pub put_off: Option<PutOff>,
    /// The coming rows of the caps' tables, as they were last read whole.
    pub cap_table: Vec<CapPeriod>,
    /// The end of the last period whose cap was reported as missed.
    pub missed_until: Timestamp,
    pub downtimes: Downtimes,
    pub run_times_at: Timestamp,
    /// For each host whose downtimes have ended, when it last showed any.
    pub ended_at: BTreeMap<Name, Timestamp>,
    pub costs: DrainCosts,
    pub counted_at: Timestamp,
}

/// A capped period for which machines close late, since closing early left them idle.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PutOff {
    /// When it begins.
    pub period: Timestamp,
    pub has_closed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DrainOrder {
    pub hosts: BTreeSet<Name>,
    pub downtime: Downtime,
    pub reason: Name,
    /// Without one, its hosts just closed, and no job on them is late.
    #[serde(default)]
    pub has_deadline: bool,
    pub told: Told,
}

/// What the administrator has heard of one drain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Told {
    /// The hosts with a job that is likely to overrun, and when the last was reported.
    pub hosts: BTreeSet<Name>,
    pub at: Option<Timestamp>,
    pub late: bool,
    pub empty: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum DrainRequest {
    /// It replaces a drain of the same hosts for the same reason. Any other stays beside it, so that
    /// a downtime of the whole farm does not reopen a host that is broken.
    Drain {
        hosts: BTreeSet<Name>,
        /// Without it, they close now.
        by: Option<Timestamp>,
        until: Option<Timestamp>,
        reason: Name,
    },
    /// Without a reason, it ends all their drains.
    Undrain {
        hosts: BTreeSet<Name>,
        reason: Option<Name>,
    },
    Roll {
        hosts: BTreeSet<Name>,
        order: RollOrder,
    },
    PauseRoll,
    ResumeRoll,
    CancelRoll,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RollOrder {
    /// The most hosts that are being emptied, or are closed, at once.
    pub max: u32,
    pub by: Option<Timestamp>,
    /// Words with placeholders for the host.
    pub command: Vec<String>,
    pub health: Vec<String>,
    pub max_failures: u32,
    /// For the command, and then again for the host to be back and healthy.
    pub timeout_s: Seconds,
    /// How long to wait for a restart that the command may have set off.
    pub settle_s: Seconds,
}

impl RollOrder {
    /// A share is rounded down, but to no less than one host.
    pub fn max_of(limit: Limit, hosts: usize) -> u32 {
        u32::try_from(limit.of(hosts as u64).clamp(1, hosts.max(1) as u64)).unwrap_or(u32::MAX)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Roll {
    pub order: RollOrder,
    pub began: Timestamp,
    pub state: RollState,
    pub waiting: BTreeSet<Name>,
    pub turns: BTreeMap<Name, Turn>,
    pub done: u32,
    pub failed: BTreeMap<Name, String>,
    /// Since it was last resumed.
    pub failures: u32,
    /// Of the turns that are done: the time until their commands, and from then on.
    pub emptying_s: i64,
    pub closed_s: i64,
    pub ended: Option<Timestamp>,
    pub told_late: bool,
    pub told_stuck: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RollState {
    Going,
    Paused,
    /// After too many failures.
    Stopped,
    Cancelled,
    Done,
}

/// One host's part in a roll.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Turn {
    pub stage: RollStage,
    pub began: Timestamp,
    pub closes_at: Timestamp,
    /// When it must be empty for the whole roll to end in time.
    pub aim: Option<Timestamp>,
    pub command_began: Timestamp,
    pub command_ended: Timestamp,
    /// When its daemon had started before the command, and whether it has been down since.
    pub started: Option<Timestamp>,
    pub was_down: bool,
    pub health_checks: u32,
    /// The command or health check that is under way.
    pub run: Option<(Name, RunState)>,
    pub last_error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RollStage {
    Emptying,
    Command,
    Returning,
    Health,
    /// For one cycle it counts as open, so that it is held for a waiting wide job before it is.
    Reopening,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    NotBegun,
    Running,
    Succeeded,
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RefusedRequest {
    #[error(
        "a roll is under way; let it end, or run `polder roll cancel` and wait for its last nodes"
    )]
    RollUnderWay,
    #[error("no roll is under way")]
    NoRoll,
    #[error(
        "a node may have at most {MAX_DRAINS_OF_A_HOST} drains; end some with `polder undrain`"
    )]
    TooManyDrains,
}

impl DrainMemory {
    pub fn is_idle(&self) -> bool {
        self.downtimes.hosts.is_empty()
            && self.orders.is_empty()
            && self.capped.is_empty()
            && self.roll.is_none()
    }

    pub fn take(&mut self, request: DrainRequest, now: Timestamp) -> Result<(), RefusedRequest> {
        let roll = self.roll.as_mut().filter(|roll| roll.ended.is_none());
        match (request, roll) {
            (DrainRequest::Drain { hosts, by, until, reason }, _) => {
                let downtime =
                    Downtime { from: by.unwrap_or(now), until, cause: DowntimeCause::Drain };
                self.orders.retain(|order| order.hosts != hosts || order.reason != reason);
                let earlier =
                    |host| self.orders.iter().filter(|order| order.hosts.contains(host)).count();
                if hosts.iter().any(|host| earlier(host) >= MAX_DRAINS_OF_A_HOST) {
                    return Err(RefusedRequest::TooManyDrains);
                }
                self.orders.push(DrainOrder {
                    hosts,
                    downtime,
                    reason,
                    has_deadline: by.is_some(),
                    told: Told::default(),
                });
            }
            (DrainRequest::Undrain { hosts, reason }, _) => {
                for order in self
                    .orders
                    .iter_mut()
                    .filter(|order| reason.as_ref().is_none_or(|it| *it == order.reason))
                {
                    order.hosts.retain(|host| !hosts.contains(host));
                }
                self.orders.retain(|order| !order.hosts.is_empty());
            }
            (DrainRequest::Roll { .. }, Some(_)) => return Err(RefusedRequest::RollUnderWay),
            (DrainRequest::Roll { hosts, order }, None) => {
                // Its commands are known by this time, so it must differ from the last roll's.
                let began = self.roll.as_ref().map_or(now, |last| now.max(last.began + Seconds(1)));
                self.roll = Some(Roll::new(hosts, order, began));
            }
            (_, None | Some(Roll { state: RollState::Cancelled, .. })) => {
                return Err(RefusedRequest::NoRoll);
            }
            (DrainRequest::PauseRoll, Some(roll)) => roll.halt(RollState::Paused),
            (DrainRequest::CancelRoll, Some(roll)) => roll.halt(RollState::Cancelled),
            (DrainRequest::ResumeRoll, Some(roll)) => {
                (roll.state, roll.failures) = (RollState::Going, 0);
            }
        }
        Ok(())
    }

    /// Each downtime that a drain, the roll or a cap asks for.
    pub fn sources(&self) -> impl Iterator<Item = (&Name, Downtime)> {
        let of_orders = self
            .orders
            .iter()
            .flat_map(|order| order.hosts.iter().map(|host| (host, order.downtime)));
        let of_roll = self.turns().map(|(host, turn)| {
            (host, Downtime { from: turn.closes_at, until: None, cause: DowntimeCause::Roll })
        });
        let of_caps = self
            .capped
            .iter()
            .flat_map(|(host, downtimes)| downtimes.iter().map(move |downtime| (host, *downtime)));
        of_orders.chain(of_roll).chain(of_caps)
    }

    pub fn turns(&self) -> impl Iterator<Item = (&Name, &Turn)> {
        self.roll.iter().flat_map(|roll| &roll.turns)
    }

    pub fn stage_of(&self, host: &str) -> Option<RollStage> {
        Some(self.roll.as_ref()?.turns.get(host)?.stage)
    }

    pub fn closed_for(&self, host: &str, now: Timestamp) -> Option<DowntimeCause> {
        Downtime::cause_at(self.in_force(host), now)
    }

    /// Whether a cap still needs a host that was closed for it.
    pub fn is_capped(&self, host: &str, now: Timestamp) -> bool {
        self.closed_for(host, now) == Some(DowntimeCause::Cap)
            && self.capped.get(host).is_some_and(|chosen| chosen.iter().any(|it| it.contains(now)))
    }

    /// The downtimes that the other levers must count with.
    pub fn in_force<'a>(
        &'a self,
        host: &str,
    ) -> impl Iterator<Item = &'a Downtime> + Clone + use<'a> {
        let is_reopening = self.stage_of(host) == Some(RollStage::Reopening);
        let placed = self.downtimes.of(host).iter();
        placed.filter(move |downtime| !(is_reopening && downtime.cause == DowntimeCause::Roll))
    }
}

impl Roll {
    fn new(waiting: BTreeSet<Name>, order: RollOrder, began: Timestamp) -> Self {
        Self {
            order,
            began,
            state: RollState::Going,
            waiting,
            turns: BTreeMap::new(),
            done: 0,
            failed: BTreeMap::new(),
            failures: 0,
            emptying_s: 0,
            closed_s: 0,
            ended: None,
            told_late: false,
            told_stuck: false,
        }
    }

    pub fn halt(&mut self, state: RollState) {
        self.state = state;
        self.put_back(|_| true);
    }

    /// Reopens hosts whose command has not begun, to have their turn later.
    pub fn put_back(&mut self, is_chosen: impl Fn(&Name) -> bool) {
        let chosen = self
            .turns
            .extract_if(.., |host, turn| turn.stage == RollStage::Emptying && is_chosen(host));
        self.waiting.extend(chosen.map(|(host, _)| host));
    }
}
