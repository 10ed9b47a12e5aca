//! The PCs and their queue on virtual time, and what can be done to a PC's power.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use polder_model::{Name, Resources, Seconds, Timestamp};

use super::diary::{Diary, Entry, Kind};
use super::meter::{Draw, Measures, Meter};
use super::scenario::{Campus, Os};
use crate::fault::ActiveFaults;
use crate::run::SCENARIO_START;

pub(super) struct Pool {
    pub campus: Campus,
    pub now: Timestamp,
    pub pcs: Vec<Pc>,
    /// For each kind, the waiting jobs' positions in the diary, so the oldest is first.
    pub queues: [BTreeSet<usize>; 4],
    pub diary: Diary,
    pub faults: ActiveFaults,
    /// How long after a boot, or an owner's visit, a PC begins to take jobs.
    pub start_delay: Seconds,
    pub meter: Meter,
    waits: Vec<Wait>,
    entries_done: usize,
    /// When to look at a PC again. What was due may since have been called off.
    alarms: BinaryHeap<Reverse<(Timestamp, usize)>>,
}

pub(super) struct Pc {
    pub total: Resources,
    pub free: Resources,
    pub state: State,
    /// During a switch, the one that it is going to. It survives sleep.
    pub os: Os,
    pub claims: Vec<Claim>,
    pub has_owner: bool,
    /// It survives sleep, as a drain does, but not a switch, which starts a new daemon.
    pub closed_by: Option<Name>,
    /// Whether the negotiator has matched its offline ad since it was last awake.
    pub is_wanted: bool,
    /// When it last joined the pool, after a boot or a switch.
    pub joined: Timestamp,
    pub booted: Timestamp,
    /// When the network last woke it.
    pub called: Option<Timestamp>,
    pub job_left: Option<Timestamp>,
    pub owner_left: Option<Timestamp>,
    is_deaf: bool,
    metered_until: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Asleep,
    Booting { until: Timestamp },
    Switching { until: Timestamp },
    Awake,
}

pub(super) struct Claim {
    pub job: usize,
    pub size: Resources,
    pub started: Timestamp,
    ends: Timestamp,
    claimed: Timestamp,
}

#[derive(Clone, Copy, Default)]
struct Wait {
    since: Option<Timestamp>,
    so_far: i64,
    has_started: bool,
}

impl Pc {
    /// Whether it is awake with neither a job nor an owner.
    pub fn is_idle(&self) -> bool {
        self.state == State::Awake && !self.has_owner && self.claims.is_empty()
    }

    /// Whether all that the pool has of it is an offline ad.
    pub fn is_offline(&self) -> bool {
        matches!(self.state, State::Asleep | State::Booting { .. })
    }

    fn draw(&self) -> Draw {
        match self.state {
            State::Asleep => Draw::Asleep,
            State::Booting { .. } | State::Switching { .. } => Draw::Booting,
            State::Awake if self.is_idle() => Draw::Idle,
            State::Awake => Draw::InUse { busy_cores: self.total.cores - self.free.cores },
        }
    }
}

impl Pool {
    /// Every PC begins awake and empty, with those in Linux spread evenly among them.
    pub fn new(campus: &Campus, seed: u64) -> Self {
        let (now, linux) = (SCENARIO_START, campus.machines.linux);
        let pcs = (0..).zip(campus.farm.nodes()).map(|(index, size)| {
            let memory = if size.memory_mib == 0 { u32::MAX } else { size.memory_mib };
            let total = Resources::new(size.cores, memory);
            Pc {
                total,
                free: total,
                state: State::Awake,
                os: if linux.of(index + 1) > linux.of(index) { Os::Linux } else { Os::Windows },
                claims: Vec::new(),
                has_owner: false,
                closed_by: None,
                is_wanted: false,
                joined: now,
                booted: now,
                called: None,
                job_left: None,
                owner_left: None,
                is_deaf: false,
                metered_until: now,
            }
        });
        let (mut pcs, diary) = (pcs.collect::<Vec<_>>(), Diary::draw(campus, seed));
        diary.deaf.iter().for_each(|pc| pcs[*pc].is_deaf = true);
        Self {
            campus: campus.clone(),
            now,
            pcs,
            queues: Default::default(),
            faults: ActiveFaults::default(),
            start_delay: Seconds(0),
            meter: Meter::new(now + campus.warm_up, campus.machines.watts),
            waits: vec![Wait::default(); diary.jobs.len()],
            diary,
            entries_done: 0,
            alarms: BinaryHeap::new(),
        }
    }

    pub fn advance_to(&mut self, moment: Timestamp) {
        loop {
            let entry = self.diary.entries.get(self.entries_done).filter(|it| it.0 <= moment);
            let horizon = entry.map_or(moment, |(at, _)| *at);
            if let Some(&Reverse((at, pc))) = self.alarms.peek().filter(|it| it.0.0 <= horizon) {
                self.alarms.pop();
                self.now = at;
                self.attend_to(pc);
            } else if let Some(&(at, entry)) = entry {
                self.entries_done += 1;
                self.now = at;
                self.follow(entry);
            } else {
                break;
            }
        }
        self.now = moment;
        self.faults = ActiveFaults::at(&self.campus.faults, moment - SCENARIO_START);
    }

    /// Calls a PC over the network. As with a magic packet, nothing says whether it heard.
    pub fn wake(&mut self, index: usize) {
        self.meter.count(self.now, 1, |it| &mut it.wake_calls);
        if self.pcs[index].state == State::Asleep && !self.pcs[index].is_deaf {
            self.meter.count(self.now, 1, |it| &mut it.wakes);
            self.pcs[index].called = Some(self.now);
            self.boot(index);
        }
    }

    /// Suspends a PC that is awake, whatever is on it.
    pub fn sleep(&mut self, index: usize) {
        self.meter.count(self.now, 1, |it| &mut it.sleeps);
        self.interrupt(index);
        self.changing(index).state = State::Asleep;
        if self.pcs[index].has_owner {
            self.boot(index);
        }
    }

    /// Changes the operating system of a PC that is awake, whatever is on it.
    pub fn switch(&mut self, index: usize, os: Os) {
        self.meter.count(self.now, 1, |it| &mut it.switches);
        self.interrupt(index);
        let until = self.now + self.campus.machines.switch_time;
        let pc = self.changing(index);
        (pc.state, pc.os, pc.closed_by) = (State::Switching { until }, os, None);
        self.alarms.push(Reverse((until, index)));
    }

    /// Starts the oldest job of a kind, if there is one, under a claim made at `claimed`.
    pub fn start(&mut self, index: usize, kind: Kind, claimed: Timestamp) {
        let Some(job) = self.queues[kind.index()].pop_first() else { return };
        let (started, wait) = (self.now, &mut self.waits[job]);
        wait.so_far += wait.since.take().map_or(0, |since| (started - since).0);
        wait.has_started = true;
        let (size, ends) = (self.size_on(index, kind), started + self.diary.jobs[job].run_time);
        let pc = self.changing(index);
        pc.free -= size;
        pc.claims.push(Claim { job, size, started, ends, claimed });
        self.alarms.push(Reverse((ends, index)));
    }

    pub fn waiting(&self, os: Os) -> usize {
        let kinds = Kind::ALL.into_iter().filter(|kind| kind.os == os);
        kinds.map(|kind| self.queues[kind.index()].len()).sum()
    }

    pub fn finish(&mut self) -> Measures {
        for index in 0..self.pcs.len() {
            self.changing(index);
        }
        for (job, wait) in self.diary.jobs.iter().zip(&self.waits) {
            let unfinished = wait.since.map_or(0, |since| (self.now - since).0);
            self.meter.waited(job.submitted, Seconds(wait.so_far + unfinished), wait.has_started);
        }
        self.meter.finish()
    }

    /// A PC whose draw may be about to change, with its energy metered up to now.
    fn changing(&mut self, index: usize) -> &mut Pc {
        let pc = &mut self.pcs[index];
        self.meter.drew(pc.draw(), pc.has_owner, pc.metered_until, self.now);
        pc.metered_until = self.now;
        pc
    }

    fn follow(&mut self, entry: Entry) {
        match entry {
            Entry::Submitted { job } => self.enqueue(job),
            Entry::OwnerComes { pc } => {
                let evicted = self.evict(pc);
                self.meter.count(self.now, evicted, |it| &mut it.evictions);
                self.changing(pc).has_owner = true;
                if self.pcs[pc].state == State::Asleep {
                    self.boot(pc);
                }
            }
            Entry::OwnerGoes { pc } => {
                self.changing(pc).has_owner = false;
                self.pcs[pc].owner_left = Some(self.now);
            }
        }
    }

    fn attend_to(&mut self, index: usize) {
        let now = self.now;
        let pc = self.changing(index);
        if pc.state == (State::Booting { until: now }) {
            (pc.state, pc.joined, pc.booted, pc.is_wanted) = (State::Awake, now, now, false);
        } else if pc.state == (State::Switching { until: now }) {
            (pc.state, pc.joined) = (State::Awake, now);
        } else if let Some(position) = pc.claims.iter().position(|claim| claim.ends == now) {
            let claim = pc.claims.swap_remove(position);
            pc.free += claim.size;
            pc.job_left = Some(now);
            let kind = self.diary.jobs[claim.job].kind;
            if now - claim.claimed < self.campus.scheduler.claim_life && self.takes(index, kind) {
                self.start(index, kind, claim.claimed);
            }
        }
    }

    fn boot(&mut self, index: usize) {
        let until = self.now + self.campus.machines.boot_time;
        self.changing(index).state = State::Booting { until };
        self.alarms.push(Reverse((until, index)));
    }

    fn interrupt(&mut self, index: usize) {
        let killed = self.evict(index);
        self.meter.harmed(killed, self.pcs[index].has_owner);
    }

    /// Sends a PC's jobs back to the queue, to run again from their start, and counts them.
    fn evict(&mut self, index: usize) -> usize {
        let now = self.now;
        let pc = self.changing(index);
        let claims = std::mem::take(&mut pc.claims);
        if !claims.is_empty() {
            (pc.free, pc.job_left) = (pc.total, Some(now));
        }
        claims.iter().for_each(|claim| self.enqueue(claim.job));
        claims.len()
    }

    fn enqueue(&mut self, job: usize) {
        self.waits[job].since = Some(self.now);
        self.queues[self.diary.jobs[job].kind.index()].insert(job);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Other tests trust these counts when they are zero.
    #[test]
    fn a_careless_manager_is_caught() {
        let mut pool = Pool::new(&Campus::built_in(), 1);
        pool.advance_to(SCENARIO_START + Seconds::hours(36));
        pool.negotiate();
        let jobs: usize = pool.pcs.iter().map(|pc| pc.claims.len()).sum();
        let owners = pool.pcs.iter().filter(|pc| pc.has_owner).count();
        assert!(jobs > 0 && owners > 0);
        (0..250).for_each(|index| pool.sleep(index));
        (250..500).for_each(|index| pool.switch(index, pool.pcs[index].os.other()));
        let measures = pool.finish();
        assert_eq!(
            (measures.jobs_killed, measures.owners_interrupted),
            (jobs as u64, owners as u64)
        );
    }
}
