//! What closing each machine would take off the farm's draw during a cap, and which ones are enough.

use std::collections::BTreeMap;

use polder_model::{
    CapPeriod, Downtime, DowntimeCause, DrainMethod, Name, Seconds, Timestamp, Watts,
};

use super::costs::cores_of;
use super::draw::Draw;
use super::hosts::Hosts;
use super::memory::DrainMemory;
use crate::Memory;
use crate::forecast::Curve;
use crate::input::PlanInput;
use crate::power::time_to_go_down;

/// The margin for jobs that overrun, in standard deviations of what the chosen machines save.
const MARGIN: f64 = 2.0;
/// At least this share of a machine's cores still run one of the last jobs that it took by forecast.
const STRAGGLERS: f64 = 0.03;
/// The later times to close that are tried, as parts of the time that is left.
const LATER: [f64; 8] = [0.06, 0.12, 0.25, 0.35, 0.5, 0.7, 0.85, 0.95];
/// A core that is idle when a cap begins has been so for about this part of the time since closing.
const IDLE_PART: f64 = 0.5;

/// The jobs that run now, as a sample of those that machines have yet to take.
pub(super) struct JobMix<'a> {
    classes: Vec<ClassShare<'a>>,
    method: DrainMethod,
    /// The share of the farm that the running and the waiting jobs would fill.
    load: f64,
}

struct ClassShare<'a> {
    curve: &'a Curve,
    cores: f64,
    /// Of the busy cores.
    share: f64,
    /// The time that it must have before a cap.
    needs: Seconds,
}

/// The expected sums, over the jobs that run into a cap, of 1, of their cores, and of the squares of those.
#[derive(Clone, Copy, Default)]
struct Overrunning {
    jobs: f64,
    cores: f64,
    squares: f64,
}

impl<'a> JobMix<'a> {
    pub fn new(input: &'a PlanInput, memory: &DrainMemory) -> Self {
        let (snapshot, times) =
            (input.snapshot, memory.downtimes.run_times_for(DowntimeCause::Cap));
        let mut busy = BTreeMap::<u32, f64>::new();
        for job in snapshot.nodes.iter().flat_map(|node| &node.running) {
            if let Some(class) = job.class {
                *busy.entry(class).or_default() += f64::from(job.size.cores);
            }
        }
        let all = f64::max(busy.values().sum(), 1.0);
        let classes = busy.into_iter().filter_map(|(position, cores)| {
            let class = snapshot.job_classes.get(position as usize)?;
            Some(ClassShare {
                curve: input.outlook.of_class(Some(position)).curve,
                cores: class.cores.max(1).into(),
                share: cores / all,
                needs: snapshot.drain_method.run_time(times, class, None),
            })
        });
        let cores: f64 = snapshot.nodes.iter().map(|node| f64::from(node.total.cores)).sum();
        let load = ((all + cores_of(snapshot.demand.iter())) / cores.max(1.0)).min(1.0);
        Self { classes: classes.collect(), method: snapshot.drain_method, load }
    }

    /// For each core of a machine, the jobs that start in the `lead` before a cap and run into it,
    /// if the machine is told of the cap with this much `notice`.
    fn overrunning(&self, lead: Seconds, notice: Seconds) -> Overrunning {
        let mut sum = Overrunning::default();
        // A machine that is left open may fill at any moment.
        let load = if notice < lead { 1.0 } else { self.load };
        for class in &self.classes {
            let last_start = class.needs.min(notice);
            let least = if class.needs < lead && self.method == DrainMethod::Forecast {
                STRAGGLERS
            } else {
                0.0
            };
            let cores = load * class.share * class.curve.share_of_ages(last_start, lead).max(least);
            sum.jobs += cores / class.cores;
            sum.cores += cores;
            sum.squares += cores * class.cores;
        }
        sum
    }
}

/// The managed machines, for one period.
pub(super) struct Candidates<'a> {
    machines: Vec<Candidate<'a>>,
    period: CapPeriod,
    /// Until the first must be empty.
    lead: Seconds,
    now: Timestamp,
    interval: Seconds,
}

struct Candidate<'a> {
    host: &'a str,
    downtime: Downtime,
    watts: Watts,
    cores: f64,
    /// Of the jobs that it has now.
    overrunning: Overrunning,
    chance_to_sleep: f64,
    /// An earlier period keeps it closed until this one.
    is_closed_until_then: bool,
    was_chosen: bool,
    /// It is chosen for some period. A machine that is emptied each day has few long jobs.
    is_usual: bool,
    is_asleep: bool,
}

pub(super) struct Choice<'a> {
    pub machines: Vec<(&'a str, Downtime)>,
    pub saved_watts: f64,
    needed_watts: f64,
    is_enough: bool,
    lost_core_seconds: f64,
}

impl<'a> Candidates<'a> {
    /// `chosen` has the downtimes for the earlier periods.
    pub fn new(
        hosts: &Hosts,
        draw: &Draw<'a>,
        period: CapPeriod,
        chosen: &BTreeMap<Name, Vec<Downtime>>,
        (memory, others): (&DrainMemory, &Memory),
    ) -> Self {
        let (input, policy, now) = (hosts.input, hosts.input.policy, hosts.input.now);
        let to_order_all = Seconds::minutes(
            draw.managed.len() as i64 / i64::from(policy.power.max_sleeps_per_minute.max(1)),
        );
        let machines = draw.managed.iter().filter_map(|&(host, watts)| {
            let group = &policy.power.machines[host.machine?.group];
            let from = period.from
                - time_to_go_down(group, &policy.power)
                - to_order_all
                - policy.interval * 2;
            let (mut chance, mut overrunning) = (1.0, Overrunning::default());
            for job in host.jobs() {
                let (ends, cores) =
                    (input.outlook.chance_to_end(job, from), f64::from(job.size.cores));
                chance *= ends;
                overrunning.cores += (1.0 - ends) * cores;
                // One job's cores are all busy or all idle.
                overrunning.squares += ends * (1.0 - ends) * cores * cores;
            }
            let placed = memory.downtimes.of(host.name).iter();
            let applies = |downtime: &Downtime| downtime.contains(period.from.max(now));
            let is_cap = |downtime: &&Downtime| downtime.cause == DowntimeCause::Cap;
            let stays_up = placed.clone().any(|it| !is_cap(&it) && applies(it))
                || others.power.fails_to_sleep(host.name, now)
                || (from <= now && host.has_person());
            let sleeps_on = host.is_asleep() && memory.stage_of(host.name).is_none();
            let earlier = chosen.get(host.name).and_then(|downtimes| downtimes.last());
            Some(Candidate {
                host: host.name,
                downtime: Downtime { from, until: Some(period.until), cause: DowntimeCause::Cap },
                watts,
                cores: host.cores().into(),
                overrunning,
                chance_to_sleep: if stays_up && !sleeps_on { 0.0 } else { chance },
                is_closed_until_then: from <= now
                    || earlier.is_some_and(|it| it.from <= now && it.until >= Some(from)),
                was_chosen: placed.clone().filter(is_cap).any(applies),
                is_usual: placed.clone().any(|it| is_cap(&it)),
                is_asleep: host.is_asleep(),
            })
        });
        let machines = Vec::from_iter(machines);
        let first = machines.iter().map(|machine| machine.downtime.from).min().unwrap_or(now);
        let lead = (first - now).max(Seconds(0));
        Self { machines, period, lead, now, interval: policy.interval }
    }

    /// The machines that surely save `watts` if they close now, or else all of them.
    pub fn closed_now(&self, mix: &JobMix, watts: f64) -> Choice<'a> {
        self.choose(mix, watts, self.lead)
    }

    /// A choice that saves as much as `at_once` must, and loses less work by closing later.
    pub fn closed_later(&self, mix: &JobMix, at_once: &Choice) -> Option<Choice<'a>> {
        let notices = LATER.iter().map(|part| Seconds((self.lead.0 as f64 * part) as i64));
        notices
            .filter(|notice| self.lead.0 - notice.0 > self.interval.0 * 3)
            .map(|notice| self.choose(mix, at_once.needed_watts, notice))
            .find(|later| later.is_enough && later.lost_core_seconds < at_once.lost_core_seconds)
    }

    fn choose(&self, mix: &JobMix, watts: f64, notice: Seconds) -> Choice<'a> {
        let to_come = mix.overrunning(self.lead, notice);
        let mut savings = Vec::from_iter(self.machines.iter().map(|it| it.saving(to_come)));
        // A change of mind throws away the emptying that has been done.
        let rank = |saving: &Saving| {
            let Candidate { was_chosen, is_usual, is_asleep, .. } = *saving.machine;
            let per_core = saving.mean / saving.idle_cores.max(1e-3);
            (!was_chosen, !is_usual, -(per_core * 1e3) as i64, !is_asleep)
        };
        savings.sort_by(|a, b| rank(a).cmp(&rank(b)).then(b.mean.total_cmp(&a.mean)));

        let (mut mean, mut variance, mut count) = (0.0, 0.0, 0);
        let is_enough = |mean: f64, variance: f64| mean - MARGIN * variance.sqrt() >= watts;
        while let Some(next) = savings.get(count).filter(|_| !is_enough(mean, variance)) {
            (mean, variance, count) = (mean + next.mean, variance + next.variance, count + 1);
        }
        let length = self.period.until - self.period.from;
        let lost_for = length.0 as f64 + IDLE_PART * notice.0 as f64;
        // The machine that is the last to be needed may be needed only in part.
        let idle_cores = savings[..count].iter().map(|it| it.idle_cores).sum::<f64>();
        let lost_core_seconds = lost_for * idle_cores * (watts / mean.max(watts));
        // Before the cap begins, one to spare is kept, or it would come and go with each forecast.
        let keeps_spare = self.now < self.period.from
            && variance > 0.0
            && savings.get(count).is_some_and(|next| next.machine.was_chosen);
        savings.truncate(count + usize::from(keeps_spare));
        Choice {
            machines: savings.iter().map(|it| (it.machine.host, it.machine.downtime)).collect(),
            saved_watts: savings.iter().map(|saving| saving.mean).sum(),
            needed_watts: watts,
            is_enough: is_enough(mean, variance),
            lost_core_seconds,
        }
    }
}

/// What closing one machine takes off its full draw.
struct Saving<'c, 'a> {
    machine: &'c Candidate<'a>,
    mean: f64,
    variance: f64,
    idle_cores: f64,
}

impl<'a> Candidate<'a> {
    /// `to_come` is for each core.
    fn saving(&self, to_come: Overrunning) -> Saving<'_, 'a> {
        let open_cores = if self.is_closed_until_then { 0.0 } else { self.cores };
        let idle_cores =
            (self.cores - self.overrunning.cores - open_cores * to_come.cores).max(0.0);
        let squares = self.overrunning.squares + open_cores * to_come.squares;
        let chance = self.chance_to_sleep * (-open_cores * to_come.jobs).exp();
        let (asleep, per_core) = (self.watts.idle - self.watts.asleep, self.watts.per_busy_core);
        Saving {
            machine: self,
            mean: chance * asleep + per_core * idle_cores,
            variance: chance * (1.0 - chance) * asleep * asleep + squares * per_core * per_core,
            idle_cores,
        }
    }
}
