//! The tests of `polder check` that are Torque's and OpenPBS's own.

use polder_model::{PowerPolicy, count, short};
use polder_process::CallError;
use polder_tools::Finding;

use super::holds::marker_owner;
use super::jobs::{property_of, runs_jobs};
use super::server::Flavour;
use super::{Pbs, accounting, shows_all_jobs};
use crate::cluster::Listing;

pub(super) fn check(pbs: &Pbs, listing: &Listing, power: &PowerPolicy) -> Vec<Finding> {
    let findings = || -> Result<_, CallError> {
        let (flavour, name) = pbs.server.identity()?;
        let holds_nodes = pbs.holds.is_enabled() && pbs.settings.sides().is_some();
        let tools = match !holds_nodes || pbs.server.tools.is_installed("qmgr") {
            true => Finding::fine("tools", name),
            false => {
                Finding::fault("tools", "qmgr was not found", "name its folder as pbs.tools_dir")
            }
        };
        let rights = rights(pbs, holds_nodes, !power.machines.is_empty())?;
        Ok([vec![tools, rights, history()], holds(pbs, *flavour, listing)].concat())
    };
    findings()
        .unwrap_or_else(|it| vec![Finding::fault("pbs_server", it.message, "check that it runs")])
}

fn history() -> Finding {
    let folder = accounting::folder();
    match std::fs::read_dir(&folder) {
        Ok(_) => {
            Finding::fine("history", format!("run times are learned from {}", folder.display()))
        }
        Err(_) => Finding::fine(
            "history",
            "run times are learned only from the jobs that polder sees, as only root on the server can read its accounting logs",
        ),
    }
}

/// The server has no request that tests rights and changes nothing, so its lists are read.
fn rights(pbs: &Pbs, holds_nodes: bool, sleeps_nodes: bool) -> Result<Finding, CallError> {
    let settings = pbs.server.settings()?;
    let user = polder_process::account_name().unwrap_or_default();
    let is_in = |list: &str| {
        settings.get(list).split(',').any(|it| it.trim().split('@').next() == Some(&user))
    };
    let is_manager = user == "root" || (!user.is_empty() && is_in("managers"));
    let is_operator = is_manager || (!user.is_empty() && is_in("operators"));
    let mend = "run polder as root on the server's host, or as one of the server's managers";
    Ok(match () {
        _ if (holds_nodes && !is_manager) || (sleeps_nodes && !is_operator) => Finding::warning(
            "rights",
            format!("the server does not list {:?} among those who may change nodes", short(&user)),
            mend,
        ),
        _ if !is_operator && !shows_all_jobs(&settings) => {
            Finding::fault("rights", "this user is shown only its own jobs", mend)
        }
        _ => Finding::fine("rights", "this user may do all that the config asks"),
    })
}

fn holds(pbs: &Pbs, flavour: Flavour, listing: &Listing) -> Vec<Finding> {
    let Some((ordinary, wide)) = pbs.settings.sides() else {
        let moved =
            pbs.properties.values().filter(|all| all.iter().any(|it| marker_owner(it).is_some()));
        let mend = "set pbs.ordinary_property and pbs.wide_property to the queues' node properties";
        return vec![match moved.count() {
            0 if !pbs.holds.is_enabled() => Finding::fine("holds", "they are off"),
            0 => Finding::warning("holds", "no node can be held for wide jobs", mend),
            moved => Finding::fault(
                "holds",
                format!("{} cannot be moved back", count(moved, "node")),
                mend,
            ),
        }];
    };
    let key = match flavour {
        Flavour::Torque => "resources_default.neednodes".into(),
        Flavour::OpenPbs => format!("default_chunk.{}", pbs.settings.resource),
    };
    let asked = |queue| property_of(queue, flavour, &pbs.settings.resource);
    let queues = pbs.queues.iter().filter(|queue| runs_jobs(queue));
    let queues =
        queues.filter(|queue| !pbs.reservations.iter().any(|it| it.get("queue") == queue.name));
    let mut findings = Vec::new();
    for queue in queues.clone().filter(|queue| asked(queue).is_empty()).map(|it| short(&it.name)) {
        let mend = format!("qmgr -c 'set queue {queue} {key} = {ordinary}'");
        findings.push(Finding::warning(
            "holds",
            format!("jobs of the queue {queue} can start on held nodes"),
            &mend,
        ));
    }
    if !queues.clone().any(|queue| asked(queue).split(':').any(|it| it == wide)) {
        let mend = format!("give wide jobs a queue with {key} = {wide}");
        findings.push(Finding::warning(
            "holds",
            format!("no queue asks for the property {wide}"),
            &mend,
        ));
    }
    let may_move = |name: &str| pbs.properties.get(name).is_some_and(|it| pbs.may_move(name, it));
    let has_wide =
        |name: &str| pbs.properties.get(name).is_some_and(|all| all.iter().any(|it| it == wide));
    let mut lacking =
        listing.hosts.iter().filter(|host| may_move(&host.name) && !has_wide(&host.name));
    if let Some(host) = lacking.next() {
        let request = pbs.server.property_request(&host.name, &pbs.settings.resource, true, wide);
        findings.push(Finding::warning(
            "holds",
            format!(
                "without the property {wide}, {} can take the multi-core queue's jobs only while polder acts",
                count(lacking.count() + 1, "node")
            ),
            &format!("give each both properties, as with qmgr -c '{}'", request.unwrap_or_default()),
        ));
    }
    if flavour == Flavour::OpenPbs && !pbs.site.definitions.is_checked(&pbs.settings.resource) {
        let resource = &pbs.settings.resource;
        findings.push(Finding::fault(
            "holds",
            format!("the scheduler does not check {resource}, so a hold keeps no job out"),
            &format!("add {resource} to the line `resources:` of sched_config, and send pbs_sched a SIGHUP"),
        ));
    }
    findings.push(match listing.hosts.iter().filter(|host| may_move(&host.name)).count() {
        0 if pbs.holds.is_enabled() => Finding::fault(
            "holds",
            format!("no node that may be held has the property {ordinary}"),
            "correct pbs.ordinary_property",
        ),
        nodes => Finding::fine(
            "holds",
            format!("{} can move from {ordinary} to {wide}", count(nodes, "node")),
        ),
    });
    findings
}
