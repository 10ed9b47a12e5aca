//! Downtimes, which the site keeps by itself, and the commands of a roll.

use polder_model::{Downtime, Downtimes, DrainMethod, Name, RunTimes, Seconds, System};
use polder_process::{CallResult, failed};

use super::{Event, GroupKey, Site};
use crate::workload::Job;

/// How long a roll's command takes, such as a reboot.
const COMMAND_TIME: Seconds = Seconds::minutes(10);

pub(crate) struct Drains {
    pub owner: Name,
    pub method: DrainMethod,
    run_times: [RunTimes; 3],
    /// The part of its declared time that a job must have before a downtime. `None` where nothing is drained.
    pub declared_share: Option<f64>,
}

impl Drains {
    pub fn new(system: System) -> Self {
        let method =
            if system == System::Slurm { DrainMethod::TimeLimit } else { DrainMethod::Forecast };
        Self { owner: "".into(), method, run_times: Default::default(), declared_share: None }
    }

    /// By forecasts, only a limit that is enforced counts.
    pub fn limit_of(&self, job: &Job) -> Option<Seconds> {
        let share = self
            .declared_share
            .filter(|_| job.has_time_limit || self.method == DrainMethod::TimeLimit)?;
        Some(Seconds((job.time_limit.0 as f64 * share) as i64))
    }
}

impl Site<'_> {
    pub fn set_downtimes(&mut self, owner: &str, all: &Downtimes) {
        let drains = &mut self.drains;
        if drains.run_times != all.run_times {
            drains.run_times.clone_from(&all.run_times);
            self.changes += 1;
        }
        drains.owner = owner.into();
        for (host, downtimes) in &all.hosts {
            if let Ok(index) = self.own_workers().binary_search_by(|worker| worker.name.cmp(host)) {
                self.set_downtimes_of(index, downtimes);
            }
        }
    }

    pub fn set_downtimes_of(&mut self, index: usize, downtimes: &[Downtime]) {
        if self.workers[index].downtimes != downtimes {
            self.workers[index].downtimes = downtimes.to_vec();
            downtimes
                .iter()
                .filter_map(|downtime| downtime.until)
                .for_each(|until| self.expect(until, Event::Lapse));
            self.note_command();
        }
    }

    /// Whether such a job would keep out of all of a worker's downtimes.
    #[inline]
    pub fn ends_in_time(&self, index: usize, key: GroupKey) -> bool {
        self.workers[index].downtimes.iter().all(|downtime| {
            let (method, times) =
                (self.drains.method, &self.drains.run_times[downtime.cause as usize]);
            downtime.admits(
                method.run_time(times, &self.classes[key.class as usize].class, key.time_limit),
                self.now,
            )
        })
    }

    /// The second look before a roll's command.
    pub fn confirm_drained(&self, index: usize) -> CallResult {
        let worker = &self.workers[index];
        let is_closed = worker.downtimes.iter().any(|downtime| downtime.contains(self.now));
        if worker.is_idle() && is_closed {
            Ok(())
        } else {
            Err(failed("it is not closed and empty"))
        }
    }

    /// A reboot ends whatever runs on the node. A test of its health is over at once.
    pub fn run_command(&mut self, index: usize, id: &Name, reboots: bool) {
        if !self.commands.contains_key(id) {
            self.commands
                .insert(id.clone(), if reboots { self.now + COMMAND_TIME } else { self.now });
            if reboots {
                self.tally.measures.jobs_killed += self.evict(index);
            }
        }
    }
}
