//! What each user, group and source has of the farm, and may have.

use std::collections::BTreeMap;

use polder_model::{Name, SchedulerSettings, Seconds, Timestamp};

use crate::Setup;
use crate::workload::{ClassFacts, Job};

/// Nobody's priority is better, however little they have used.
const BEST_PRIORITY: f64 = 0.5;

pub(crate) struct Shares {
    pub accounts: Vec<Account>,
    /// The sources' first, then the groups', and last that of the jobs in no group.
    pub quotas: Vec<Quota>,
    first_group: usize,
    /// For each class, its account and its source.
    places: Vec<(u32, usize)>,
    half_life: Seconds,
}

/// One user in one group.
pub(crate) struct Account {
    /// A position in [`Shares::quotas`].
    pub group: usize,
    pub factor: f64,
    pub cores: u64,
    /// The cores used lately, with the past fading, as of a moment.
    usage: (f64, Timestamp),
}

#[derive(Default)]
pub(crate) struct Quota {
    pub name: Name,
    pub cores: u64,
    pub takes_surplus: bool,
    pub used: u64,
    pub waiting_jobs: u64,
    pub waiting_cores: u64,
}

impl Shares {
    pub fn new(setup: &Setup, classes: &[ClassFacts]) -> Self {
        let (scheduler, farm) = (&setup.scheduler, setup.farm.cores());
        let of_source = |(number, quota): (usize, Option<u64>)| Quota {
            name: format!("source {number}").into(),
            cores: quota.unwrap_or(0),
            takes_surplus: quota.is_none(),
            ..Quota::default()
        };
        let mut quotas: Vec<Quota> =
            (1..).zip(setup.workload.quotas(farm)).map(of_source).collect();
        let first_group = quotas.len();
        quotas.extend(scheduler.groups.iter().map(|(name, group)| Quota {
            name: name.to_lowercase().into(),
            cores: group.quota.of(farm),
            takes_surplus: group.surplus,
            ..Quota::default()
        }));
        // As HTCondor does, quotas that add up to more than the farm are scaled down.
        let promised =
            quotas[first_group..].iter().fold(0, |sum, group| group.cores.saturating_add(sum));
        for group in quotas[first_group..].iter_mut().filter(|_| promised > farm) {
            group.cores = (group.cores as f64 * farm as f64 / promised as f64).round() as u64;
        }
        quotas.push(Quota {
            cores: farm.saturating_sub(promised),
            takes_surplus: true,
            ..Quota::default()
        });

        let by_name: BTreeMap<&str, usize> = (first_group..)
            .zip(&quotas[first_group..])
            .map(|(position, group)| (&*group.name, position))
            .collect();
        let (mut accounts, mut numbers) = (Vec::new(), BTreeMap::new());
        let places = classes.iter().map(|facts| {
            let path = facts.class.group.to_lowercase();
            let mut names =
                std::iter::successors(Some(&*path), |name| Some(name.rsplit_once('.')?.0));
            let group =
                names.find_map(|name| by_name.get(name).copied()).unwrap_or(quotas.len() - 1);
            let account = *numbers.entry((&facts.class.owner, group)).or_insert_with(|| {
                let factor = scheduler.priority_factors.get(&*facts.class.owner).copied();
                let factor = factor.unwrap_or(SchedulerSettings::DEFAULT_FACTOR);
                accounts.push(Account { group, factor, cores: 0, usage: (0.0, setup.start) });
                accounts.len() as u32 - 1
            });
            (account, facts.source)
        });
        let places = places.collect();
        Self { accounts, quotas, first_group, places, half_life: scheduler.half_life }
    }

    pub fn account_of(&self, class: u32) -> u32 {
        self.places[class as usize].0
    }

    /// The positions of its source's quota and its group's.
    pub fn quotas_of(&self, class: u32) -> [usize; 2] {
        let (account, source) = self.places[class as usize];
        [source, self.accounts[account as usize].group]
    }

    pub fn groups(&self) -> std::ops::Range<usize> {
        self.first_group..self.quotas.len()
    }

    /// Returns the job's account.
    pub fn note_queued(&mut self, job: &Job) -> u32 {
        for position in self.quotas_of(job.class) {
            self.quotas[position].waiting_jobs += 1;
            self.quotas[position].waiting_cores += u64::from(job.request.total.cores);
        }
        self.account_of(job.class)
    }

    pub fn note_unqueued(&mut self, job: &Job) {
        for position in self.quotas_of(job.class) {
            self.quotas[position].waiting_jobs -= 1;
            self.quotas[position].waiting_cores -= u64::from(job.request.total.cores);
        }
    }

    /// `cores` is negative for those that are given back.
    pub fn charge(&mut self, class: u32, cores: i64, now: Timestamp) {
        for position in self.quotas_of(class) {
            self.quotas[position].used = self.quotas[position].used.saturating_add_signed(cores);
        }
        let number = self.account_of(class) as usize;
        let usage = self.usage(number, now);
        let account = &mut self.accounts[number];
        (account.usage, account.cores) = ((usage, now), account.cores.saturating_add_signed(cores));
    }

    pub fn usage(&self, account: usize, now: Timestamp) -> f64 {
        let Account { cores, usage: (usage, at), .. } = self.accounts[account];
        let kept = (-(now - at).0 as f64 / self.half_life.0 as f64).exp2();
        cores as f64 + (usage - cores as f64) * kept
    }

    /// HTCondor's effective priority. Lower is better.
    pub fn priority(&self, account: usize, now: Timestamp) -> f64 {
        self.usage(account, now).max(BEST_PRIORITY) * self.accounts[account].factor
    }

    /// The cores that this class may add, whatever others leave.
    #[inline]
    pub fn cores_allowed(&self, class: u32) -> u64 {
        let [source, group] =
            self.quotas_of(class).map(|position| self.quotas[position].remaining());
        source.min(group)
    }

    /// For each quota, the cores that its group may have of `farm`: its own quota as far as it `wants`
    /// that, and then the surplus in proportion to quotas.
    pub fn allocate(&self, farm: u64, wants: &[u64]) -> Vec<u64> {
        let mut given: Vec<f64> = self
            .quotas
            .iter()
            .zip(wants)
            .map(|(quota, wants)| quota.cores.min(*wants) as f64)
            .collect();
        for _ in self.groups() {
            let surplus = farm as f64 - given[self.groups()].iter().sum::<f64>();
            let is_hungry = |group: &usize| {
                self.quotas[*group].takes_surplus && given[*group] < wants[*group] as f64
            };
            let hungry: Vec<usize> = self.groups().filter(is_hungry).collect();
            if surplus < 0.5 || hungry.is_empty() {
                break;
            }
            // A group with no quota gets only what no other wants.
            let weight = |group: usize| (self.quotas[group].cores as f64).max(1e-9);
            let all: f64 = hungry.iter().map(|group| weight(*group)).sum();
            for group in hungry {
                given[group] =
                    (given[group] + surplus * weight(group) / all).min(wants[group] as f64);
            }
        }
        given.into_iter().map(|cores| cores.round() as u64).collect()
    }
}

impl Quota {
    pub fn remaining(&self) -> u64 {
        if self.takes_surplus { u64::MAX } else { self.cores.saturating_sub(self.used) }
    }
}
