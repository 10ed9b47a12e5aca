//! What each group has of the farm, against what the scheduler's quotas and priorities promise it.

use std::collections::BTreeMap;

use polder_model::{Name, Snapshot};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct GroupShare {
    /// Absent for the jobs that are in no account.
    pub name: Option<Name>,
    pub running_cores: u64,
    pub running_gpus: u64,
    pub waiting_cores: u64,
    /// Its cores if every group that has jobs wanted the whole farm.
    pub share_cores: u64,
}

impl GroupShare {
    /// Its share, as far as it has jobs to fill that.
    pub fn owed_cores(&self) -> u64 {
        self.share_cores.min(self.running_cores.saturating_add(self.waiting_cores))
    }
}

/// The groups that have jobs or, where all jobs are in one, its users. The largest share is first.
pub(crate) fn group_shares(snapshot: &Snapshot) -> Vec<GroupShare> {
    let accounts = &snapshot.shares.accounts;
    let account_of = |class: Option<u32>| snapshot.shares.of_class.get(class? as usize).copied();
    let parent_of = |account: u32| accounts.get(account as usize)?.parent;
    let mut users = BTreeMap::<Option<u32>, GroupShare>::new();
    for job in snapshot.nodes.iter().flat_map(|node| &node.running) {
        let user = users.entry(account_of(job.class)).or_default();
        user.running_cores += u64::from(job.size.cores);
        user.running_gpus += u64::from(job.size.gpus);
    }
    for demand in snapshot.demand.iter().filter(|demand| !demand.fits.is_empty()) {
        let each = u64::from(demand.request.cores) * u64::from(demand.span.nodes);
        let user = users.entry(account_of(Some(demand.class))).or_default();
        user.waiting_cores = user.waiting_cores.saturating_add(each.saturating_mul(demand.count));
    }

    let mut is_active = vec![false; accounts.len()];
    for account in users.keys().flat_map(|user| std::iter::successors(*user, |at| parent_of(*at))) {
        is_active.get_mut(account as usize).into_iter().for_each(|is_active| *is_active = true);
    }
    let mut weights = BTreeMap::<Option<u32>, f64>::new();
    for (account, _) in accounts.iter().zip(&is_active).filter(|(_, is_active)| **is_active) {
        *weights.entry(account.parent).or_default() += account.weight;
    }
    // A closed node counts only for as much as still runs on it.
    let offered = snapshot.nodes.iter().map(|node| match node.is_open() {
        true => node.total.cores,
        false => (node.total - node.free).cores,
    });
    let capacity: f64 = offered.map(f64::from).sum();
    let share_of = |account: u32| {
        let lineage = std::iter::successors(Some(account), |at| parent_of(*at));
        let part = |account: &polder_model::Account| {
            account.weight
                / weights.get(&account.parent).map_or(1.0, |sum| sum.max(f64::MIN_POSITIVE))
        };
        lineage.filter_map(|at| accounts.get(at as usize)).map(part).product::<f64>() * capacity
    };

    let parents = Vec::from_iter(users.keys().flatten().map(|user| parent_of(*user)));
    let has_groups = parents.windows(2).any(|pair| pair[0] != pair[1]);
    let mut groups = BTreeMap::<Option<u32>, GroupShare>::new();
    for (account, user) in users {
        let account = account.map(|at| parent_of(at).filter(|_| has_groups).unwrap_or(at));
        let group = groups.entry(account).or_insert_with(|| GroupShare {
            name: account.and_then(|at| accounts.get(at as usize)).map(|it| it.name.clone()),
            share_cores: account.map_or(0, |at| share_of(at).round() as u64),
            ..GroupShare::default()
        });
        group.running_cores += user.running_cores;
        group.running_gpus += user.running_gpus;
        group.waiting_cores = group.waiting_cores.saturating_add(user.waiting_cores);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by(|a, b| (b.share_cores, &a.name).cmp(&(a.share_cores, &b.name)));
    groups
}

#[cfg(test)]
mod tests {
    use polder_model::{Demand, Node, Resources, RunningJob};

    use super::*;

    /// Each job is a user's class and its cores. ann and al are in atlas, and cy in cms.
    fn shares(running: &[(u32, u32)], waiting: &[(u32, u32)]) -> Vec<(String, u64, u64)> {
        let mut snapshot = Snapshot::default();
        let groups = [("atlas", 3.0), ("cms", 1.0), ("idle", 9.0)];
        let [atlas, cms, _] =
            groups.map(|(name, quota)| snapshot.shares.add(name.into(), None, quota));
        let users = [("ann", atlas, 4.0), ("al", atlas, 1.0), ("cy", cms, 1.0)];
        let users = users
            .map(|(name, group, weight)| snapshot.shares.add(name.into(), Some(group), weight));
        snapshot.shares.of_class = users.into();
        let job = |&(class, cores): &(u32, u32)| RunningJob {
            class: Some(class),
            size: Resources::new(cores, 0),
            ..RunningJob::default()
        };
        let (total, running) = (Resources::new(100, 0), running.iter().map(job).collect());
        snapshot.nodes.push(Node { total, running, ..Node::default() });
        snapshot.demand.extend(waiting.iter().map(|&(class, cores)| Demand {
            class,
            count: 1,
            request: Resources::new(cores, 0),
            fits: [0].into_iter().collect(),
            ..Demand::default()
        }));
        let row = |it: &GroupShare| {
            (it.name.as_deref().unwrap().into(), it.running_cores, it.owed_cores())
        };
        group_shares(&snapshot).iter().map(row).collect()
    }

    #[test]
    fn groups_with_jobs_divide_the_farm_and_none_is_owed_more_than_it_wants() {
        let rows = |rows: [(&str, u64, u64); 2]| {
            rows.map(|(name, has, owed)| (name.to_owned(), has, owed))
        };
        let running = [(0, 10), (1, 10), (2, 80)];
        assert_eq!(shares(&running, &[(0, 90)]), rows([("atlas", 20, 75), ("cms", 80, 25)]));
        assert_eq!(shares(&running, &[(0, 8)]), rows([("atlas", 20, 28), ("cms", 80, 25)]));
        assert_eq!(shares(&[(1, 100)], &[(0, 90)]), rows([("ann", 0, 80), ("al", 100, 20)]));
    }
}
