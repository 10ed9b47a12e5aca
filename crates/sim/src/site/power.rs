//! Nodes that sleep, boot and change their operating system, and the people who sit at them.

use polder_model::{Seconds, System};

use super::{Event, PowerState, Site};
use crate::scenario::Os;

impl Site<'_> {
    /// Those in Linux are spread evenly among the rest.
    pub(super) fn set_up_desktops(&mut self, seed: u64) {
        let nodes = self.workers.len();
        if let Some(machines) = &self.setup.machines {
            let linux = machines.linux;
            for (number, worker) in (0..).zip(&mut self.workers) {
                worker.os =
                    if linux.of(number + 1) > linux.of(number) { Os::Linux } else { Os::Windows };
            }
            machines
                .deaf(nodes, seed)
                .into_iter()
                .for_each(|index| self.workers[index].is_deaf = true);
        }
        let Some(owners) = self.setup.owners else { return };
        for (index, from, until) in owners.visits(nodes, self.setup.start, self.setup.end, seed) {
            self.expect(from, Event::OwnerComes(index));
            self.expect(until, Event::OwnerGoes(index));
        }
    }

    /// Calls a node over the network. As with a magic packet, nothing says whether it heard.
    pub fn wake(&mut self, index: usize) {
        self.tally.count(self.now, |measures| measures.wake_calls += 1);
        let worker = &mut self.workers[index];
        if worker.power == PowerState::Asleep && !worker.is_deaf {
            worker.called = Some(self.now);
            self.tally.count(self.now, |measures| measures.wakes += 1);
            self.boot(index);
        }
    }

    /// Suspends a node that is awake, whatever is on it.
    pub fn sleep(&mut self, index: usize) {
        self.tally.count(self.now, |measures| measures.sleeps += 1);
        self.interrupt(index);
        // Slurm ends the drain of a node that it has powered down, and wakes it for a job.
        let is_on_call = self.system() == System::Slurm;
        let worker = &mut self.workers[index];
        worker.closed_by.take_if(|_| is_on_call);
        (worker.power, worker.hold) = (PowerState::Asleep, None);
        self.note_change(index);
        if self.workers[index].has_owner {
            self.boot(index);
        }
    }

    /// Changes the operating system of a node that is awake, whatever is on it.
    pub fn switch(&mut self, index: usize, os: Os) {
        self.tally.count(self.now, |measures| measures.switches += 1);
        self.interrupt(index);
        let until =
            self.now + self.setup.machines.map_or(Seconds(0), |machines| machines.switch_time);
        let worker = &mut self.workers[index];
        (worker.power, worker.os, worker.closed_by) = (PowerState::Switching { until }, os, None);
        self.expect(until, Event::ComesUp(index));
        self.note_change(index);
    }

    fn boot(&mut self, index: usize) {
        let until = self.now + self.setup.boot_time;
        self.workers[index].power = PowerState::Booting { until };
        self.expect(until, Event::ComesUp(index));
        self.note_change(index);
    }

    pub(super) fn come_up(&mut self, index: usize) {
        let (now, worker) = (self.now, &mut self.workers[index]);
        if worker.power == (PowerState::Booting { until: now }) {
            (worker.booted, worker.is_wanted) = (now, false);
        } else if worker.power != (PowerState::Switching { until: now }) {
            return;
        }
        (worker.power, worker.joined) = (PowerState::Awake, now);
        self.open_after_delay(index);
    }

    pub(super) fn owner_comes(&mut self, index: usize) {
        let jobs = self.evict(index);
        self.tally.count(self.now, |measures| measures.evictions += jobs);
        self.workers[index].has_owner = true;
        self.note_change(index);
        if self.workers[index].power == PowerState::Asleep {
            self.boot(index);
        }
    }

    pub(super) fn owner_goes(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        (worker.has_owner, worker.owner_left) = (false, Some(self.now));
        self.open_after_delay(index);
    }

    fn open_after_delay(&mut self, index: usize) {
        self.note_change(index);
        if self.start_delay > Seconds(0) {
            self.expect(self.now + self.start_delay, Event::Lapse);
        }
    }

    fn interrupt(&mut self, index: usize) {
        self.tally.measures.jobs_killed += self.evict(index);
        self.tally.measures.owners_interrupted += u64::from(self.workers[index].has_owner);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Levers, Scenario, Setup};

    /// Other tests trust these counts when they are zero.
    #[test]
    fn a_careless_manager_is_caught() {
        let setup = Setup::from_scenario(Scenario::built_in("campus").unwrap(), &Levers::default());
        let mut site = Site::new(&setup, 1);
        site.advance_to(setup.start + Seconds::hours(36));
        site.schedule();
        let jobs: usize = site.workers.iter().map(|worker| worker.slots.len()).sum();
        let owners = site.workers.iter().filter(|worker| worker.has_owner).count();
        assert!(jobs > 0 && owners > 0);
        (0..250).for_each(|index| site.sleep(index));
        (250..500).for_each(|index| site.switch(index, site.workers[index].os.other()));
        let measures = site.finish();
        assert_eq!(
            (measures.jobs_killed, measures.owners_interrupted),
            (jobs as u64, owners as u64)
        );
    }
}
