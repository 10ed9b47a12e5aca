//! Empties hosts by a set time. Drains, rolls and power caps each only say when a host is to have a
//! downtime; one rule then decides which jobs it takes until then.

mod caps;
mod costs;
mod draw;
mod event;
mod hosts;
mod memory;
mod narrow;
mod orders;
mod roll;
mod run_times;
mod savings;
mod status;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use polder_model::{Action, Decision, Downtime, Name, Reason, host_of};

pub use self::caps::CapStatus;
pub(crate) use self::caps::LOOK_AHEAD;
pub use self::costs::DrainCosts;
pub use self::event::{DrainEvent, Overrun};
use self::hosts::Hosts;
pub use self::hosts::nodes_by_host;
pub(crate) use self::memory::DrainMemory;
pub use self::memory::{DrainRequest, RefusedRequest, RollOrder, RollStage, RollState, RunState};
pub use self::narrow::show_downtimes;
pub use self::status::{DrainStatus, DrainsStatus, HostOutlook, RollStatus, TurnStatus, drains};
use crate::input::PlanInput;
use crate::{Memory, Plan};

/// How much of the lever a plan is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    All,
    /// Only what an administrator has asked for by name. Rolls and caps stay as they are.
    Orders,
}

pub(crate) fn plan(input: &PlanInput, scope: Scope, plan: &mut Plan) {
    let is_shown = input.snapshot.nodes.iter().any(|node| node.downtimes.is_some());
    if plan.memory.drains.is_idle() && input.policy.power.caps.is_empty() && !is_shown {
        return;
    }
    let hosts = Hosts::new(input);
    let mut memory = Arc::unwrap_or_clone(std::mem::take(&mut plan.memory.drains));
    run_times::refresh(input, &mut memory);
    orders::review(&hosts, &mut memory, &mut plan.drain_events);
    let mut commands = Vec::new();
    if scope == Scope::All {
        commands = roll::advance(&hosts, &mut memory, plan);
        plan.drain_costs = costs::count(&hosts, &mut memory);
    }
    place(&hosts, &mut memory, &mut plan.decisions);
    plan.decisions.append(&mut commands);
    plan.memory.drains = memory.into();
}

/// Chooses the machines for each cap. That comes before the other levers, since a cap needs fewer
/// machines once they are empty, which is also when they would be put to sleep.
pub(crate) fn plan_caps<'a>(
    input: &PlanInput,
    before: &'a Memory,
) -> (Cow<'a, Memory>, Vec<CapStatus>, Vec<DrainEvent>) {
    let has_caps = !input.policy.power.caps.is_empty();
    if !has_caps && before.drains.capped.is_empty() && before.drains.cap_table.is_empty() {
        return (Cow::Borrowed(before), Vec::new(), Vec::new());
    }
    let mut after = before.clone();
    let memory = Arc::make_mut(&mut after.drains);
    if !has_caps {
        (memory.capped, memory.cap_table) = Default::default();
    }
    run_times::refresh(input, memory);
    let (statuses, events) = caps::choose(&Hosts::new(input), memory, before);
    (Cow::Owned(after), statuses, events)
}

/// Brings what the batch system is to keep into line with all three sources.
fn place(hosts: &Hosts, memory: &mut DrainMemory, decisions: &mut Vec<Decision>) {
    let (input, now) = (hosts.input, hosts.input.now);
    let mut wanted = BTreeMap::<Name, Vec<Downtime>>::new();
    for (name, downtime) in memory.sources().filter(|(_, downtime)| !downtime.is_over(now)) {
        // A machine can have another name in each of its personalities.
        let others = hosts.get(name).into_iter().flat_map(|host| host.nodes());
        let others = others.map(|node| host_of(&node.name)).filter(|other| *other != &**name);
        for name in others.map(Name::from).chain([name.clone()]) {
            wanted.entry(name).or_default().push(downtime);
        }
    }
    for downtimes in wanted.values_mut() {
        downtimes.sort();
        downtimes.dedup();
    }
    let shown = input.snapshot.nodes.iter().filter(|node| hosts.shown_by(node).next().is_some());
    let shown: BTreeMap<_, _> = shown.map(|node| (host_of(&node.name), node)).collect();
    let placed = std::mem::take(&mut memory.downtimes.hosts);
    for name in placed.keys().cloned().chain(shown.keys().map(|name| Name::from(*name))) {
        wanted.entry(name).or_default();
    }
    for (name, downtimes) in wanted {
        let before = placed.get(&name);
        if before != Some(&downtimes) {
            let is_new = |downtime: &&Downtime| before.is_none_or(|old| !old.contains(downtime));
            let reason = downtimes
                .iter()
                .find(is_new)
                .or(downtimes.first())
                .map(|new| Reason::Downtime { cause: new.cause });
            let host = name.clone();
            let action = match downtimes.is_empty() {
                true => Action::Undrain { host },
                false => Action::Drain { host, downtimes: downtimes.clone() },
            };
            decisions.push(Decision { action, reason: reason.unwrap_or(Reason::DowntimeEnded) });
        }
        // A host keeps its downtimes until it is told otherwise, which may be long after a boot.
        let is_listed = hosts.get(&name).is_some_and(|host| host.is_listed());
        let ended = memory.ended_at.entry(name.clone()).or_insert(now);
        if !downtimes.is_empty() || shown.contains_key(&*name) {
            *ended = now;
        }
        let patience = if is_listed { input.policy.lease() } else { memory::FORGOTTEN_AFTER };
        let is_forgotten = now - *ended >= patience;
        if is_forgotten || !downtimes.is_empty() {
            memory.ended_at.remove(&name);
        }
        if !is_forgotten {
            memory.downtimes.hosts.insert(name, downtimes);
        }
    }
}
