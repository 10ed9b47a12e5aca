//! What the power lever carries from one cycle to the next.

use std::collections::BTreeMap;

use polder_model::{Action, JobClass, Name, Seconds, Timestamp};
use serde::{Deserialize, Serialize};

use crate::memory::BackOff;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PowerMemory {
    pub machines: BTreeMap<Name, Tracked>,
    /// Jobs for which machines stood idle in vain.
    pub backed_off: Vec<(JobClass, BackOff)>,
    pub wakes: Recent,
    pub sleeps: Recent,
    pub switches: Recent,
    /// Whether `polder release` is still waking the machines that polder put to sleep.
    pub restoring: bool,
}

/// One machine. There may be ten thousand, so the journal keeps only what differs from a blank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tracked {
    pub phase: Phase,
    /// When it was last told to wake, sleep or switch.
    pub ordered_at: Timestamp,
    /// Until then it may be going down, so its ads prove nothing and it must stay closed.
    pub down_by: Timestamp,
    pub up_since: Timestamp,
    /// How long it last took from the order to wake until it was listed.
    #[serde(skip_serializing_if = "is_blank")]
    pub boot_time: Option<Seconds>,
    #[serde(skip_serializing_if = "is_blank")]
    pub idle_since: Option<Timestamp>,
    /// Since when waiting jobs have been counted against its free room, and none has started.
    #[serde(skip_serializing_if = "is_blank")]
    pub offered_since: Option<Timestamp>,
    /// When it was given up as room that the scheduler does not use.
    #[serde(skip_serializing_if = "is_blank")]
    pub unused_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_blank")]
    pub reopened_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_blank")]
    pub switched_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_blank")]
    pub had_jobs: bool,
    #[serde(skip_serializing_if = "is_blank")]
    pub was_drained: bool,
    #[serde(skip_serializing_if = "is_blank")]
    pub slept_by_us: bool,
    /// Whether it is to be woken when its power cap lifts.
    #[serde(skip_serializing_if = "is_blank")]
    pub slept_for_cap: bool,
    /// Whether its tries have run out since the last `polder release`.
    #[serde(skip_serializing_if = "is_blank")]
    pub is_given_up: bool,
    /// Until then it is not put to sleep, since it may not wake again.
    #[serde(skip_serializing_if = "is_blank")]
    pub kept_up_until: Timestamp,
    /// Struck when it does not come up, and cleared only when it does.
    #[serde(skip_serializing_if = "is_blank")]
    pub set_aside: BackOff,
    /// Struck when it cannot be put to sleep or switched.
    #[serde(skip_serializing_if = "is_blank")]
    pub left_alone: BackOff,
}

impl Tracked {
    /// Whether it has failed to come up, or the scheduler has left it unused.
    pub fn is_doubtful(&self) -> bool {
        self.set_aside.has_struck() || self.unused_at.is_some()
    }
}

/// Bounds the search for a machine that has been seen to boot.
const NEIGHBOURS: usize = 50;

fn is_blank<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// `personality` is the one that is wanted, and `turn` the order in which machines were chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    #[default]
    Asleep,
    Waking {
        personality: usize,
        turn: u32,
        tries: u32,
        /// The driver has reported a failure, so there is no use in waiting.
        has_failed: bool,
    },
    Switching {
        personality: usize,
        turn: u32,
    },
    /// It is listed, but still closed or in the wrong personality.
    Opening {
        personality: usize,
        turn: u32,
    },
    Awake,
    Stopping,
}

/// How many orders of one kind were given lately, and when.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recent(pub Vec<(Timestamp, u32)>);

impl Recent {
    /// Forgets old orders, and returns how many more may be given now. Cycles that are more than a
    /// minute apart get the allowance of their whole interval.
    pub fn left(&mut self, per_minute: u32, interval: Seconds, now: Timestamp) -> u32 {
        let window = interval.max(Seconds::minutes(1));
        self.0.retain(|(at, _)| at.is_within(window, now));
        let allowed = u32::try_from(i64::from(per_minute) * window.0 / 60).unwrap_or(u32::MAX);
        self.0.iter().fold(allowed, |left, (_, count)| left.saturating_sub(*count))
    }

    pub fn note(&mut self, now: Timestamp) {
        match self.0.last_mut() {
            Some((at, count)) if *at == now => *count += 1,
            _ => self.0.push((now, 1)),
        }
    }
}

impl PowerMemory {
    /// The machine's own, or else that of the next by name, which is most likely to be like it.
    pub fn boot_time(&self, machine: &Name) -> Option<Seconds> {
        let (before, after) =
            (self.machines.range::<Name, _>(..machine), self.machines.range::<Name, _>(machine..));
        after
            .take(NEIGHBOURS)
            .chain(before.rev().take(NEIGHBOURS))
            .find_map(|(_, tracked)| tracked.boot_time)
    }

    /// Whether a sleeper would not come up, or is someone else's to wake.
    pub fn is_out_of_reach(&self, machine: &str, now: Timestamp) -> bool {
        self.machines
            .get(machine)
            .is_some_and(|it| it.was_drained || it.set_aside.remaining(now).is_some())
    }

    pub fn is_on_its_way(&self, machine: &str) -> bool {
        let phase = self.machines.get(machine).map(|tracked| tracked.phase);
        matches!(phase, Some(Phase::Waking { .. } | Phase::Opening { .. }))
    }

    pub fn fails_to_sleep(&self, machine: &str, now: Timestamp) -> bool {
        self.machines.get(machine).is_some_and(|it| it.left_alone.until.max(it.kept_up_until) > now)
    }

    /// Begins `polder release`. Machines that failed before get their tries again.
    pub fn begin_restoring(&mut self) {
        self.restoring = !self.machines.is_empty();
        self.machines.values_mut().for_each(|machine| machine.is_given_up = false);
    }

    /// Notes that an action never reached a driver, so the machine is as it was.
    pub fn take_back(&mut self, action: &Action) {
        let Some(machine) = self.machines.get_mut(action.node()) else { return };
        match action {
            Action::Sleep(_) | Action::Switch(_) => {
                if matches!(action, Action::Switch(_)) {
                    machine.switched_at = None;
                }
                (machine.phase, machine.slept_by_us) = (Phase::Awake, false);
                machine.down_by = Timestamp::default();
            }
            Action::Wake(_) => machine.phase = Phase::Asleep,
            Action::Reopen { .. } => machine.reopened_at = None,
            _ => {}
        }
    }

    /// A machine's time to go down runs from when its driver was told, which may be well after the
    /// plan was made.
    pub fn note_begun(&mut self, action: &Action, now: Timestamp) {
        if let Action::Sleep(order) | Action::Switch(order) = action
            && let Some(machine) = self.machines.get_mut(&order.machine)
            && now > machine.ordered_at
        {
            machine.down_by = machine.down_by + (now - machine.ordered_at);
            machine.ordered_at = now;
        }
    }

    /// Notes a failure. The order may still take effect, so a machine that was told to go down
    /// stays closed for its time.
    pub fn record_failure(&mut self, action: &Action, back_off: Seconds, now: Timestamp) {
        let Some(machine) = self.machines.get_mut(action.node()) else { return };
        match (action, &mut machine.phase) {
            (Action::Wake(_), Phase::Waking { has_failed, .. }) => *has_failed = true,
            (Action::Sleep(_) | Action::Switch(_), _) => machine.left_alone.strike(back_off, now),
            (Action::Reopen { .. }, _) => machine.reopened_at = None,
            _ => {}
        }
    }
}
