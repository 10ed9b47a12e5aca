//! The negotiator's accounts, as `condor_userprio` would show them.

use std::collections::BTreeMap;

use polder_model::{Order, Shares};

use crate::site::Site;

/// `classes` are those of the snapshot, by their numbers at the site.
pub(super) fn as_seen(site: &Site, classes: &[u32]) -> Shares {
    let (own, mut shares) = (&site.scheduling.shares, Shares::default());
    let is_by_user = site.setup.scheduler.order == Order::FairShare;
    if own.groups().len() == 1 && !is_by_user {
        return shares;
    }
    for group in &own.quotas[own.groups()] {
        shares.add(group.name.clone(), None, group.cores as f64);
    }
    let mut users = BTreeMap::new();
    for &class in classes {
        let account = own.account_of(class) as usize;
        let group = (own.accounts[account].group - own.groups().start) as u32;
        let add_user = || {
            let owner = site.classes[class as usize].class.owner.clone();
            shares.add(owner, Some(group), 1.0 / own.priority(account, site.now))
        };
        let account =
            if is_by_user { *users.entry(account).or_insert_with(add_user) } else { group };
        shares.of_class.push(account);
    }
    shares
}
