//! How the scheduler divides the farm among those who wait for it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Demand, JobClass, Name};

/// A tree of accounts. Without any, all jobs are in one line, by priority and then by age.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shares {
    /// Each comes after its parent.
    pub accounts: Vec<Account>,
    /// For each of [`crate::Snapshot::job_classes`], its account, which has no children.
    pub of_class: Vec<u32>,
}

/// A group or a user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub name: Name,
    pub parent: Option<u32>,
    /// Accounts with one parent divide its share in proportion to this, and what one leaves goes to
    /// the others. It is a group's quota, or the inverse of a user's priority.
    pub weight: f64,
}

impl Shares {
    /// For a scheduler that shows only its jobs' priorities, in which its fair share has a part. Each
    /// user weighs as much as their first waiting job.
    pub fn by_job_priority(classes: &[JobClass], demand: &[Demand]) -> Self {
        let (mut shares, mut users) = (Self::default(), BTreeMap::new());
        for JobClass { owner, .. } in classes {
            let user = *users.entry(owner).or_insert_with(|| shares.add(owner.clone(), None, 0.0));
            shares.of_class.push(user);
        }
        let priorities = || demand.iter().map(|demand| demand.standing.job_priority as f64);
        let lowest = priorities().fold(0.0, f64::min);
        for (demand, priority) in demand.iter().zip(priorities()) {
            if let Some(user) = shares.of_class.get(demand.class as usize) {
                let weight = &mut shares.accounts[*user as usize].weight;
                *weight = weight.max(priority - lowest + 1.0);
            }
        }
        // Those with no job waiting want only what they have.
        let best = priorities().fold(lowest, f64::max) - lowest + 1.0;
        let content = shares.accounts.iter_mut().filter(|account| account.weight == 0.0);
        content.for_each(|account| account.weight = best);
        shares
    }

    /// Returns its position.
    pub fn add(&mut self, name: Name, parent: Option<u32>, weight: f64) -> u32 {
        self.accounts.push(Account { name, parent, weight });
        self.accounts.len() as u32 - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Priorities;

    #[test]
    fn a_user_weighs_as_much_as_their_first_waiting_job() {
        let classes = ["a", "b", "a", "c"]
            .map(|owner| JobClass { owner: owner.into(), ..JobClass::default() });
        let demand = [(0, 9), (1, -1), (2, 4)].map(|(class, job_priority)| Demand {
            class,
            standing: Priorities { job_priority, ..Priorities::default() },
            ..Demand::default()
        });
        let shares = Shares::by_job_priority(&classes, &demand);
        assert_eq!(shares.of_class, [0, 1, 0, 2]);
        assert_eq!(
            Vec::from_iter(shares.accounts.iter().map(|account| account.weight)),
            [11.0, 1.0, 11.0]
        );
    }
}
