//! Chooses the machines that close for each power cap, and when they do.
//!
//! Closed early, a machine works on short jobs until the cap and then sleeps. That costs nothing while
//! short jobs keep it full. Where they do not, it is cheaper to close more machines, and later.

use std::collections::BTreeMap;

use polder_model::{CapPeriod, Demand, Downtime, DowntimeCause, Name, Policy, Seconds, Timestamp};
use serde::{Deserialize, Serialize};

use super::DrainEvent;
use super::costs::{cores_kept_out, cores_of};
use super::draw::Draw;
use super::hosts::{Host, Hosts};
use super::memory::{DrainMemory, PutOff};
use super::savings::{Candidates, JobMix};
use crate::Memory;

/// Longer than nearly all jobs.
pub(crate) const LOOK_AHEAD: Seconds = Seconds::days(8);
const MAX_PERIODS: usize = 48;
/// The second must be in force as the first ends, or long jobs would land in between.
const DOWNTIMES_OF_A_HOST: usize = 2;
/// With more of their cores idle, the machines that are closed early have run out of short jobs.
const TOLERATED_IDLE: f64 = 0.05;

/// A cap that applies now or is to come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CapStatus {
    pub from: Timestamp,
    pub until: Timestamp,
    pub max_watts: f64,
    /// The machines that are closed for it.
    pub machines: u64,
    /// The most that the farm should draw then.
    pub expected_watts: f64,
    /// What it draws with every machine asleep that polder can put to sleep. A lower cap is ignored.
    pub least_watts: f64,
    /// What it draws, once the cap has begun.
    #[serde(default)]
    pub present_watts: Option<f64>,
}

impl CapStatus {
    pub fn overshoot(&self) -> Option<DrainEvent> {
        let watts = self.present_watts.filter(|watts| *watts > self.max_watts)?;
        Some(DrainEvent::CapMissed { max_watts: self.max_watts, watts })
    }

    pub fn fault(&self) -> Option<String> {
        let Self { max_watts, least_watts, .. } = self;
        (max_watts < least_watts).then(|| format!(
            "the power cap of {max_watts:.0} W is ignored, since the unmanaged and the sleeping machines alone draw \
             {least_watts:.0} W; raise it, manage more machines, or correct power.unmanaged_watts"
        ))
    }
}

/// The stretches of one limit each that have not ended, in order.
pub(super) fn periods(policy: &Policy, table: &[CapPeriod], now: Timestamp) -> Vec<CapPeriod> {
    let mut all = Vec::from_iter(table.iter().copied().filter(|row| row.until > now));
    for cap in &policy.power.caps {
        let calendars = cap.during.iter().filter_map(|name| policy.power.calendars.get(name));
        let spans = calendars.flat_map(|calendar| calendar.spans(now, now + LOOK_AHEAD));
        all.extend(spans.filter_map(|(from, until)| {
            Some(CapPeriod { from, until, max_watts: cap.max_watts?, ..CapPeriod::default() })
        }));
    }
    let mut edges = Vec::from_iter(all.iter().flat_map(|period| [period.from, period.until]));
    edges.sort();
    edges.dedup();
    let parts = edges.windows(2).filter(|edges| edges[1] > now).filter_map(|edges| {
        let applying =
            all.iter().filter(|period| period.from <= edges[0] && edges[1] <= period.until);
        let lowest = applying.min_by(|a, b| a.max_watts.total_cmp(&b.max_watts))?;
        Some(CapPeriod { from: edges[0], until: edges[1], ..*lowest })
    });
    parts.take(MAX_PERIODS).collect()
}

pub(super) fn choose(
    hosts: &Hosts,
    memory: &mut DrainMemory,
    others: &Memory,
) -> (Vec<CapStatus>, Vec<DrainEvent>) {
    let (policy, now) = (hosts.input.policy, hosts.input.now);
    let (draw, mix) = (Draw::new(hosts, others), JobMix::new(hosts.input, memory));
    let (full, least_watts) = (draw.full(), draw.least());
    let (mut statuses, mut events) = (Vec::new(), Vec::new());
    let mut chosen = BTreeMap::<Name, Vec<Downtime>>::new();
    let mut put_off = memory.put_off.filter(|put_off| put_off.period > now);
    for period in periods(policy, &memory.cap_table, now) {
        let CapPeriod { from, until, max_watts, .. } = period;
        let mut status = CapStatus {
            from,
            until,
            max_watts,
            machines: 0,
            expected_watts: full,
            least_watts,
            present_watts: None,
        };
        if least_watts <= max_watts && max_watts < full {
            let candidates = Candidates::new(hosts, &draw, period, &chosen, (memory, others));
            let at_once = candidates.closed_now(&mix, full - max_watts);
            // To close for a later period would keep out the jobs that an earlier one is put off for.
            let may_wait = match put_off {
                Some(PutOff { period, has_closed }) => !has_closed && period <= from,
                None => idles_before(hosts, memory, from),
            };
            let later = may_wait.then(|| candidates.closed_later(&mix, &at_once)).flatten();
            match &mut put_off {
                Some(put_off) if put_off.period == from => put_off.has_closed = later.is_none(),
                None if later.is_some() => {
                    put_off = Some(PutOff { period: from, has_closed: false });
                }
                _ => {}
            }
            for (host, downtime) in at_once.machines.iter().filter(|_| later.is_none()) {
                let downtimes = chosen.entry((*host).into()).or_default();
                match downtimes.last_mut().filter(|last| last.until >= Some(downtime.from)) {
                    Some(last) => last.until = Some(until),
                    None => downtimes.push(*downtime),
                }
            }
            let choice = later.unwrap_or(at_once);
            (status.machines, status.expected_watts) =
                (choice.machines.len() as u64, full - choice.saved_watts);
            status.present_watts = (from <= now).then_some(draw.present);
            let is_due = now - from >= policy.interval * 5 && memory.missed_until < from;
            if let Some(event) =
                status.overshoot().filter(|_| is_due || memory.missed_until >= from)
            {
                events.extend(is_due.then_some(event));
                memory.missed_until = until;
            }
        }
        statuses.push(status);
    }
    chosen.values_mut().for_each(|downtimes| downtimes.truncate(DOWNTIMES_OF_A_HOST));
    if hosts.input.snapshot.gaps.is_empty() && !others.paused {
        (memory.capped, memory.put_off) = (chosen, put_off);
    }
    memory.capped.retain(|_, downtimes| downtimes.iter().any(|downtime| !downtime.is_over(now)));
    (statuses, events)
}

/// Whether the machines that are being emptied for the period which begins at `from` have room that
/// none but the jobs which they refuse would take.
fn idles_before(hosts: &Hosts, memory: &DrainMemory, from: Timestamp) -> bool {
    let (snapshot, now) = (hosts.input.snapshot, hosts.input.now);
    let is_emptying = |(_, downtimes): &(&Name, &Vec<Downtime>)| {
        let next = downtimes.iter().find(|downtime| !downtime.is_over(now));
        next.is_some_and(|it| it.cause == DowntimeCause::Cap && now < it.from && it.contains(from))
    };
    let emptying = memory.downtimes.hosts.iter().filter(is_emptying);
    let emptying = Vec::from_iter(emptying.filter_map(|(name, _)| hosts.get(name)));
    let sum = |each: fn(&Host) -> u32| emptying.iter().map(|it| f64::from(each(it))).sum::<f64>();
    let (cores, busy) = (sum(|host| host.cores()), sum(|host| host.busy_cores()));
    let has_room = |jobs: &&Demand| {
        let mut nodes = emptying.iter().flat_map(|host| host.nodes());
        nodes.any(|node| jobs.fits.contains(node.class) && jobs.request_on(node).fits_in(node.free))
    };
    let idle = cores - busy - cores_of(snapshot.demand.iter().filter(has_room));
    f64::min(idle, cores_kept_out(snapshot)) > TOLERATED_IDLE * cores
}
