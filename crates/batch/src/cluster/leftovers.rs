//! Names what a polder has changed on a farm, and only a polder or an administrator will undo.

use std::collections::BTreeMap;

use polder_model::{Name, count, short};
use polder_tools::Finding;

use super::{Cluster, own_note};

const NAMES_SHOWN: usize = 10;

pub(crate) struct Leftover {
    pub owner: String,
    pub host: Name,
    /// What is so of the host, as in `closed to ordinary queues`.
    pub state: String,
    /// Whether that keeps jobs off a host which could run them.
    pub turns_jobs_away: bool,
    /// How to undo it without polder.
    pub by_hand: String,
}

pub(super) fn findings(cluster: &Cluster, owner: Option<&str>, is_acting: bool) -> Vec<Finding> {
    let marked = cluster.last.hosts.iter().filter_map(|host| {
        Some(Leftover {
            owner: own_note(host)?.1.into(),
            host: host.name.clone(),
            state: "closed to all jobs".into(),
            turns_jobs_away: false,
            by_hand: "power it on, and clear its drain or offline mark".into(),
        })
    });
    let mut alike = BTreeMap::<_, Vec<Leftover>>::new();
    for leftover in cluster.system.lasting_changes().into_iter().chain(marked) {
        alike.entry((leftover.owner.clone(), leftover.state.clone())).or_default().push(leftover);
    }
    let finding = |leftovers: Vec<Leftover>| {
        let (first, nodes) = (leftovers.first()?, nodes(&leftovers));
        let (changer, state) = (short(&first.owner), &first.state);
        if owner != Some(&first.owner) {
            let found =
                format!("another polder, {changer}, has {nodes} {state}; that does not expire");
            let mend = format!(
                "run `polder release` with its state folder; if that is lost, undo each node by hand, as for {}: {}",
                short(&first.host),
                first.by_hand
            );
            return Some(Finding::warning("nodes", found, &mend));
        }
        let found =
            format!("polder is not acting, and has left {nodes} {state}; that does not expire");
        let mend = "`polder release` undoes it; or start `polder run --act` again";
        let finding = if first.turns_jobs_away { Finding::fault } else { Finding::warning };
        (!is_acting).then(|| finding("nodes", found, mend))
    };
    alike.into_values().filter_map(finding).collect()
}

/// As in `2 nodes (n1, n2)`.
fn nodes(leftovers: &[Leftover]) -> String {
    let names: Vec<_> = leftovers.iter().take(NAMES_SHOWN).map(|it| short(&it.host)).collect();
    let more = if leftovers.len() > NAMES_SHOWN { ", ..." } else { "" };
    format!("{} ({}{more})", count(leftovers.len(), "node"), names.join(", "))
}
