//! What each account would have of the farm if its jobs had one core each.
//!
//! Accounts with one parent get shares in proportion to their weights, and what one does not want
//! goes to the others. That is done for each device first, since it bounds the cores that its jobs
//! can use, then for cores, and last for memory.

use polder_model::{Amounts, Demand, Name, Resources, Snapshot};

/// An account with no weight gets only what no other wants.
const LEAST_WEIGHT: f64 = 1e-30;

/// What some running jobs have.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub jobs: u32,
    pub amounts: Amounts<f32>,
}

impl Usage {
    #[inline]
    pub fn add(&mut self, size: Resources, jobs: u32) {
        self.jobs += jobs;
        add(&mut self.amounts, size.amounts().map(|amount| amount as f32), jobs as f32);
    }
}

#[inline]
pub(super) fn add(sums: &mut Amounts<f32>, amounts: Amounts<f32>, times: f32) {
    sums.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += amount * times);
}

/// The snapshot's accounts, and last one for all jobs that are in none.
pub(crate) struct FairShares<'a> {
    snapshot: &'a Snapshot,
    pub used: Vec<Amounts<f32>>,
    pub share: Vec<Amounts<f32>>,
    /// The part of the farm that each would have if all who want any wanted all of it.
    pub weight: Vec<f64>,
    pub capacity: Amounts<f32>,
    /// Whether accounts want more memory than there is, even within their shares of the cores.
    pub is_memory_short: bool,
}

impl<'a> FairShares<'a> {
    /// `running` is by class of job. `waiting` gives groups, each with how many of its requests
    /// could be met at once.
    pub fn new(
        snapshot: &'a Snapshot,
        running: &[Usage],
        waiting: impl Iterator<Item = (&'a Demand, f32)>,
    ) -> Self {
        let none = vec![Amounts::default(); snapshot.shares.accounts.len() + 1];
        let mut shares = Self {
            snapshot,
            used: none.clone(),
            share: none.clone(),
            weight: Vec::new(),
            capacity: Amounts::default(),
            is_memory_short: false,
        };
        let mut capacity = Usage::default();
        for node in &snapshot.nodes {
            // A closed node's jobs still count against their accounts.
            capacity.add(if node.is_open() { node.total } else { node.total - node.free }, 1);
        }
        shares.capacity = capacity.amounts;
        // What each account wants for its jobs without devices, and for those with them.
        let mut wants = [none.clone(), none];
        let has_devices =
            |amounts: &Amounts<f32>| amounts[Resources::DEVICES].iter().any(|amount| *amount > 0.0);
        for (class, usage) in (0..).zip(running) {
            let account = shares.account_of(class);
            add(&mut shares.used[account], usage.amounts, 1.0);
            add(&mut wants[usize::from(has_devices(&usage.amounts))][account], usage.amounts, 1.0);
        }
        for (demand, requests) in waiting {
            let wants = &mut wants[usize::from(demand.request.has_devices())]
                [shares.account_of(demand.class)];
            add(wants, demand.request.amounts().map(|amount| amount as f32), requests);
        }

        let tree = Tree::new(snapshot);
        let is_active =
            |account: usize| wants.iter().any(|wants| wants[account][Resources::CORES] > 0.0);
        shares.weight = tree.divide(
            1.0,
            (0..shares.used.len()).map(|account| f64::from(is_active(account))).collect(),
        );
        for resource in Resources::DEVICES.chain([Resources::CORES, Resources::MEMORY]) {
            if shares.capacity[resource] > 0.0 {
                shares.divide(resource, &tree, &mut wants);
            }
        }
        shares
    }

    /// Divides one resource, and scales down what each account then wants of the others.
    fn divide(&mut self, resource: usize, tree: &Tree, wants: &mut [Vec<Amounts<f32>>; 2]) {
        let wanted =
            |account: usize| f64::from(wants[0][account][resource] + wants[1][account][resource]);
        let wanted: Vec<f64> = (0..self.share.len()).map(wanted).collect();
        let capacity = f64::from(self.capacity[resource]);
        self.is_memory_short |=
            resource == Resources::MEMORY && wanted.iter().sum::<f64>() > capacity;
        for (account, share) in tree.divide(capacity, wanted.clone()).into_iter().enumerate() {
            self.share[account][resource] = share as f32;
            for wants in wants
                .iter_mut()
                .map(|wants| &mut wants[account])
                .filter(|wants| wants[resource] > 0.0)
            {
                *wants = wants.map(|amount| amount * (share / wanted[account]) as f32);
            }
        }
    }

    #[inline]
    pub fn account_of(&self, class: u32) -> usize {
        let account = self.snapshot.shares.of_class.get(class as usize);
        account.map_or(self.used.len() - 1, |account| *account as usize)
    }

    /// `None` for the line in which all jobs wait where the scheduler has no accounts.
    pub fn name(&self, account: usize) -> Option<&'a Name> {
        self.snapshot.shares.accounts.get(account).map(|account| &account.name)
    }
}

struct Tree {
    weights: Vec<f64>,
    /// Each account's children, and last the accounts that have no parent.
    children: Vec<Vec<usize>>,
}

impl Tree {
    fn new(snapshot: &Snapshot) -> Self {
        let accounts = &snapshot.shares.accounts;
        let (unlisted, root) = (accounts.len(), accounts.len() + 1);
        let mut children = vec![Vec::new(); root + 1];
        for (position, account) in accounts.iter().enumerate() {
            children[account.parent.map_or(root, |parent| parent as usize)].push(position);
        }
        children[root].push(unlisted);
        let weights = accounts.iter().map(|account| account.weight.clamp(LEAST_WEIGHT, 1e30));
        let mut weights = Vec::from_iter(weights);
        // Jobs of nobody known count as one more account, of the usual weight.
        let listed = &children[root][..children[root].len() - 1];
        let sum: f64 = listed.iter().map(|account| weights[*account]).sum();
        weights.push(if listed.is_empty() { 1.0 } else { sum / listed.len() as f64 });
        Self { weights, children }
    }

    /// What each account gets of `capacity`, given what those without children want.
    fn divide(&self, capacity: f64, mut wanted: Vec<f64>) -> Vec<f64> {
        let root = wanted.len();
        for account in (0..root).rev() {
            wanted[account] +=
                self.children[account].iter().map(|child| wanted[*child]).sum::<f64>();
        }
        let mut given = vec![0.0; root];
        for parent in
            std::iter::once(root).chain(0..root).filter(|parent| !self.children[*parent].is_empty())
        {
            let mut left = given.get(parent).copied().unwrap_or(capacity);
            let mut children = self.children[parent].clone();
            // The most modest first, so that what they leave is known when the others are served.
            let appetite = |child: &usize| wanted[*child] / self.weights[*child];
            children.sort_by(|a, b| appetite(a).total_cmp(&appetite(b)));
            let mut weights = vec![0.0; children.len() + 1];
            for (position, child) in children.iter().enumerate().rev() {
                weights[position] = weights[position + 1] + self.weights[*child];
            }
            for (child, weights) in children.into_iter().zip(weights) {
                given[child] = wanted[child].min(left * (self.weights[child] / weights));
                left -= given[child];
            }
        }
        given
    }
}
