//! The tests of `polder check` that Slurm and PBS share.

use polder_control::Batch;
use polder_model::{Snapshot, WakeDriver, count, short};
use polder_process::{CallErrorKind, Clock, SystemClock};
use polder_tools::Finding;

use super::Cluster;

pub(super) fn check(cluster: &mut Cluster) -> Vec<Finding> {
    let server = cluster.system.server();
    let snapshot = match cluster.observe(SystemClock.now()) {
        Ok(snapshot) => snapshot,
        Err(error) if error.kind == CallErrorKind::NotInstalled => {
            return vec![Finding::fault(
                "tools",
                error.message,
                "install the batch system's commands on this host",
            )];
        }
        Err(error) => {
            return vec![Finding::fault(
                server,
                error.message,
                "check that it runs, and that this host can reach it",
            )];
        }
    };
    let (nodes, cores) =
        (count(snapshot.nodes.len(), "node"), count(snapshot.total_cores(), "core"));
    let mut findings = vec![Finding::fine(server, format!("it lists {nodes} with {cores}"))];
    let waiting: u64 = snapshot.demand.iter().map(|demand| demand.count).sum();
    findings.push(match snapshot.gaps.first() {
        None => Finding::fine("queue", format!("{} waiting for room", count(waiting, "job"))),
        Some(gap) => Finding::fault(
            "queue",
            gap.to_string(),
            "check that the server answers in time, and run polder as one of its operators",
        ),
    });
    let notices = snapshot.notices.iter();
    findings
        .extend(notices.map(|it| Finding::warning("farm", it.clone(), "polder works around it")));
    findings.extend(check_machines(cluster, &snapshot));
    findings.extend(cluster.system.check(&cluster.last, &cluster.machines.policy));
    findings
}

fn check_machines(cluster: &Cluster, snapshot: &Snapshot) -> Vec<Finding> {
    let groups = cluster.machines.policy.machines.iter().enumerate();
    let finding = |(position, group): (usize, &polder_model::MachineGroup)| {
        let subject = format!("group {} of [[power.machines]]", position + 1);
        let machines: Vec<_> =
            snapshot.machines.iter().filter(|machine| machine.group == position).collect();
        match machines
            .iter()
            .find(|machine| group.wake == WakeDriver::Wol && machine.reach.mac.is_none())
        {
            _ if machines.is_empty() => {
                Finding::warning(&subject, "it names no node", "correct its names")
            }
            Some(machine) => {
                let found = format!(
                    "no MAC address is known for {}, so it is never put to sleep",
                    short(&machine.name)
                );
                Finding::warning(
                    &subject,
                    found,
                    "list the machines in a file of power.inventory_files",
                )
            }
            None => Finding::fine(&subject, format!("it has {}", count(machines.len(), "machine"))),
        }
    };
    groups.map(finding).collect()
}
