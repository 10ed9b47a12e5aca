//! Chooses the machines that sleep through each power cap.
//!
//! A machine that stays open may fill with jobs at any moment, so it counts at its full draw.

use std::collections::BTreeMap;

use polder_model::{
    CapPeriod, Downtime, DowntimeCause, Name, Policy, Seconds, SleepDriver, Timestamp, Watts,
};
use serde::{Deserialize, Serialize};

use super::DrainEvent;
use super::hosts::{Host, Hosts};
use super::memory::DrainMemory;
use crate::power::lacks;
use crate::{Memory, Plan};

/// Longer than nearly all jobs.
pub(crate) const LOOK_AHEAD: Seconds = Seconds::days(8);
const MAX_PERIODS: usize = 48;
/// The second must be in force as the first ends, or long jobs would land in between.
const DOWNTIMES_OF_A_HOST: usize = 2;
/// The margin for jobs that overrun, in standard deviations of what the chosen machines save.
const MARGIN: f64 = 2.0;
/// About this share of a machine's cores still run one of the last jobs that it took.
const STRAGGLERS: f64 = 0.03;
/// With less chance to be empty in time, a machine is chosen last.
const HOPELESS: f64 = 0.1;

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
}

impl CapStatus {
    pub fn fault(&self) -> Option<String> {
        let Self { max_watts, least_watts, .. } = self;
        (max_watts < least_watts).then(|| format!(
            "the power cap of {max_watts:.0} W is ignored, since the unmanaged and the sleeping machines alone draw \
             {least_watts:.0} W; raise it, manage more machines, or correct power.unmanaged_watts"
        ))
    }
}

/// What the farm draws, as far as the config tells.
pub(super) struct Draw<'a> {
    /// The machines that polder can close and put to sleep.
    pub managed: Vec<(&'a Host<'a>, Watts)>,
    /// Of all the rest, at its most and at this moment.
    others_full: f64,
    others_now: f64,
}

impl<'a> Draw<'a> {
    pub fn new(hosts: &'a Hosts<'a>) -> Self {
        let policy = hosts.input.policy;
        let mut draw = Self { managed: Vec::new(), others_full: 0.0, others_now: 0.0 };
        let (mut known, mut unknown_cores) = ((0.0, 0.0), 0.0);
        for host in hosts.all() {
            let cores = f64::from(host.cores());
            let Some((machine, watts)) =
                host.machine.and_then(|it| Some((it, policy.power.watts_of(it)?)))
            else {
                unknown_cores += cores;
                continue;
            };
            known = (known.0 + watts.with_busy(cores), known.1 + cores);
            let can_sleep = policy.power.machines[machine.group].sleep != SleepDriver::Site;
            if can_sleep && host.can_drain() && lacks(machine, &policy.power).is_none() {
                draw.managed.push((host, watts));
            } else {
                draw.others_full += watts.with_busy(cores);
                draw.others_now += present(host, watts);
            }
        }
        let unmanaged = policy
            .power
            .unmanaged_watts
            .unwrap_or(unknown_cores * known.0 / f64::max(known.1, 1.0));
        draw.others_full += unmanaged;
        draw.others_now += unmanaged;
        draw
    }

    fn sum(&self, others: f64, each: impl Fn(&Host, Watts) -> f64) -> f64 {
        others + self.managed.iter().map(|(host, watts)| each(host, *watts)).sum::<f64>()
    }
}

pub(super) fn present(host: &Host, watts: Watts) -> f64 {
    if host.is_asleep() { watts.asleep } else { watts.with_busy(host.busy_cores().into()) }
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

pub(super) fn choose(hosts: &Hosts, memory: &mut DrainMemory, plan: &mut Plan) {
    let (policy, now) = (hosts.input.policy, hosts.input.now);
    if policy.power.caps.is_empty() {
        (memory.capped, memory.cap_table) = Default::default();
        return;
    }
    let draw = Draw::new(hosts);
    let full = draw.sum(draw.others_full, |host, watts| watts.with_busy(host.cores().into()));
    let least_watts = draw.sum(draw.others_full, |_, watts| watts.asleep);
    let mut chosen = BTreeMap::<Name, Vec<Downtime>>::new();
    for period in periods(policy, &memory.cap_table, now) {
        let CapPeriod { from, until, max_watts, .. } = period;
        let mut status =
            CapStatus { from, until, max_watts, machines: 0, expected_watts: full, least_watts };
        if least_watts <= max_watts && max_watts < full {
            for saving in enough(
                savings(hosts, &draw, period, (memory, &plan.memory)),
                full - max_watts,
                from <= now,
            ) {
                (status.machines, status.expected_watts) =
                    (status.machines + 1, status.expected_watts - saving.mean);
                let downtimes = chosen.entry(saving.host.into()).or_default();
                match downtimes.last_mut().filter(|last| last.until >= Some(saving.downtime.from)) {
                    Some(last) => last.until = Some(until),
                    None => downtimes.push(saving.downtime),
                }
            }
            let watts = draw.sum(draw.others_now, present);
            let is_due = now - from >= policy.interval * 5 && memory.missed_until < from;
            if from <= now && watts > max_watts && (is_due || memory.missed_until >= from) {
                plan.drain_events
                    .extend(is_due.then_some(DrainEvent::CapMissed { max_watts, watts }));
                memory.missed_until = until;
            }
        }
        plan.caps.push(status);
    }
    chosen.values_mut().for_each(|downtimes| downtimes.truncate(DOWNTIMES_OF_A_HOST));
    if hosts.input.snapshot.gaps.is_empty() && !plan.memory.paused {
        memory.capped = chosen;
    }
    memory.capped.retain(|_, downtimes| downtimes.iter().any(|downtime| !downtime.is_over(now)));
}

/// What closing one machine for a period takes off the farm's full draw.
struct Saving<'a> {
    host: &'a str,
    downtime: Downtime,
    mean: f64,
    variance: f64,
    was_chosen: bool,
}

/// The best first.
fn savings<'a>(
    hosts: &Hosts,
    draw: &Draw<'a>,
    period: CapPeriod,
    (memory, others): (&DrainMemory, &Memory),
) -> Vec<Saving<'a>> {
    let (input, policy, now) = (hosts.input, hosts.input.policy, hosts.input.now);
    let times = memory.downtimes.run_times_for(DowntimeCause::Cap);
    let shortest =
        times.rules.iter().filter_map(|rule| rule.needs_s).min().unwrap_or(times.others_s);
    let to_order_all = Seconds::minutes(
        draw.managed.len() as i64 / i64::from(policy.power.max_sleeps_per_minute.max(1)),
    );
    let each = draw.managed.iter().filter_map(|&(host, watts)| {
        let group = &policy.power.machines[host.machine?.group];
        let from = period.from - group.shutdown_time - to_order_all - policy.interval * 2;
        let cores = f64::from(host.cores());
        let (mut chance, mut busy) = (1.0, 0.0);
        for job in host.jobs() {
            let ends = input.outlook.chance_to_end(job, from);
            (chance, busy) = (chance * ends, busy + (1.0 - ends) * f64::from(job.size.cores));
        }
        let is_hopeless = chance < HOPELESS;
        // Some of the jobs that it has yet to take will overrun.
        if now + shortest < from {
            (chance, busy) =
                (chance * (1.0 - STRAGGLERS).powf(cores), busy + STRAGGLERS * (cores - busy));
        }
        let placed = memory.downtimes.of(host.name).iter();
        let is_in_works = placed
            .clone()
            .any(|it| it.cause != DowntimeCause::Cap && it.contains(period.from.max(now)));
        let stays_up = is_in_works
            || others.power.fails_to_sleep(host.name, now)
            || (from <= now && host.has_person());
        if stays_up && (!host.is_asleep() || memory.stage_of(host.name).is_some()) {
            chance = 0.0;
        }
        let asleep = watts.idle - watts.asleep;
        let mut of_caps = placed.filter(|it| it.cause == DowntimeCause::Cap);
        let is_usual = of_caps.clone().next().is_some();
        let was_chosen = of_caps.any(|it| it.contains(period.from.max(now)));
        let saving = Saving {
            host: host.name,
            downtime: Downtime { from, until: Some(period.until), cause: DowntimeCause::Cap },
            mean: chance * asleep + watts.per_busy_core * (cores - busy).max(0.0),
            variance: chance * (1.0 - chance) * asleep * asleep,
            was_chosen,
        };
        // A change of mind throws away the emptying that has been done.
        let per_core = (watts.with_busy(cores) - watts.asleep) / cores.max(1.0);
        let rank = (
            is_hopeless || chance == 0.0,
            !was_chosen,
            !is_usual,
            -(per_core * 1e3) as i64,
            !host.is_asleep(),
        );
        Some((rank, saving))
    });
    let mut ranked: Vec<_> = each.collect();
    ranked.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.mean.total_cmp(&a.1.mean)));
    ranked.into_iter().map(|(_, saving)| saving).collect()
}

/// The first few, which together surely save `watts`. Before the cap begins, one to spare is kept.
fn enough(mut savings: Vec<Saving>, watts: f64, has_begun: bool) -> Vec<Saving> {
    let (mut mean, mut variance, mut count) = (0.0, 0.0, 0);
    while let Some(next) =
        savings.get(count).filter(|_| mean - MARGIN * f64::sqrt(variance) < watts)
    {
        (mean, variance, count) = (mean + next.mean, variance + next.variance, count + 1);
    }
    let is_spare =
        !has_begun && variance > 0.0 && savings.get(count).is_some_and(|next| next.was_chosen);
    savings.truncate(count + usize::from(is_spare));
    savings
}
