//! Closes rented workers, clears dead ones from the collector, and keeps its allow list.

use std::collections::BTreeSet;

use polder_classad::quote;
use polder_model::{Action, Name};
use polder_process::{CallError, CallResult, PeerKind, failed, in_parallel};
use polder_tools::htcondor::{Fields, Tools};

use super::{Cloud, Listed, token};
use crate::htcondor::power::{IS_EMPTY, drain_reason};
use crate::htcondor::schedds;

/// The list is one argument of a command, which Linux limits to 128 KiB.
const MAX_LIST_BYTES: usize = 127 << 10;

/// Gives an outcome for each action, in order.
pub fn apply(cloud: &Cloud, tools: &Tools, owner: &str, actions: &[&Action]) -> Vec<CallResult> {
    let listed = |action: &Action| cloud.workers.get(action.node());
    let unlisted = actions
        .iter()
        .filter(|action| matches!(action, Action::CloseRental { .. }) && listed(action).is_none());
    let with_jobs = having_jobs(tools, unlisted.map(|action| &**action.node()).collect());
    let dead = actions
        .iter()
        .filter(|action| matches!(action, Action::UnlistRental { .. }))
        .filter_map(|it| listed(it));
    let cleared = clear(tools, dead.collect());

    let impatient = tools.impatient();
    in_parallel(actions, |action| match (action, listed(action)) {
        (Action::Allow { setting, addresses }, _) => allow(cloud, tools, setting, addresses),
        (Action::UnlistRental { .. }, _) => cleared.clone(),
        (Action::CloseRental { machine }, None) => {
            match with_jobs.as_ref().map_err(Clone::clone)?.contains(&**machine) {
                true => Err(failed("the collector does not list it, but a queue has a job on it")),
                false => Ok(()),
            }
        }
        (Action::CloseRental { .. }, Some(worker)) => shut(&impatient, worker, owner),
        (Action::RetireRental { .. }, Some(worker)) => {
            let call = impatient.in_pool("condor_off").args(["-peaceful", "-daemon", "startd"]);
            call.args(["-name", &worker.startd])
                .login_preferred()
                .to(PeerKind::Worker, &worker.startd)
                .confirm("Sent", 2)
        }
        _ => Err(failed("the collector does not list it")),
    })
}

/// The startd tests `-check` and begins the drain in one step, so no job can land in between.
fn shut(tools: &Tools, worker: &Listed, owner: &str) -> CallResult {
    if worker.has_twin {
        return Err(failed("two workers have its name, so each is left to end itself"));
    }
    let reason = drain_reason(owner)?;
    if worker.drained_for.as_deref() == Some(&reason) {
        return Ok(());
    }
    tools.drain(&worker.slot, &["-reason", &reason, "-check", IS_EMPTY]).map_err(
        |error| match error.message.contains("check expression") {
            true => failed("it has just been taken by a job"),
            false => error,
        },
    )
}

/// Which of these rentals any schedd has a job on. The schedds know even when the collector does not.
fn having_jobs(tools: &Tools, names: Vec<&str>) -> Result<BTreeSet<String>, CallError> {
    if names.is_empty() {
        return Ok(BTreeSet::new());
    }
    let schedds = schedds::list(tools)?;
    if schedds.is_empty() {
        return Err(failed("no schedd is listed, so it is not known whether it has a job"));
    }
    let constraint =
        format!("stringListMember(split(RemoteHost, \"@\")[1], {})", quote(&names.join(",")));
    let answers = in_parallel(&schedds, |schedd| {
        tools.queue(&schedd.daemon)?.args(["-constraint", &constraint]).only(["RemoteHost"]).ads()
    });
    let jobs = answers.into_iter().collect::<Result<Vec<_>, _>>()?;
    let hosts = jobs.iter().flat_map(|answer| &answer.ads).filter_map(|job| job.text("RemoteHost"));
    Ok(hosts.filter_map(|host| Some(host.split('@').nth(1)?.to_owned())).collect())
}

fn clear(tools: &Tools, workers: Vec<&Listed>) -> CallResult {
    if workers.is_empty() {
        return Ok(());
    }
    let names: Vec<_> = workers.iter().map(|worker| quote(&worker.startd)).collect();
    let query = |target: &str, rest: String| {
        format!("MyType = \"Query\"\nTargetType = \"{target}\"\n{rest}\n\n")
    };
    let among = |name: &str| format!("Requirements = member({name}, {{{}}})", names.join(","));
    let of_slots = query("Machine", among("substr(Name, size(split(Name, \"@\")[0]) + 1)"));
    let of_startds: String =
        names.iter().map(|name| query("StartD", format!("Name = {name}"))).collect();
    for (command, queries) in [
        ("INVALIDATE_STARTD_ADS", of_slots + &of_startds),
        ("INVALIDATE_MASTER_ADS", query("DaemonMaster", among("Name"))),
    ] {
        tools.advertise(command, &queries)?;
    }
    Ok(())
}

fn allow(cloud: &Cloud, tools: &Tools, setting: &str, addresses: &[Name]) -> CallResult {
    // GCPM's two, and the workers that have a token.
    let mut identities =
        vec!["condor@$(UID_DOMAIN)".to_owned(), "condor_pool@$(UID_DOMAIN)".to_owned()];
    identities.extend(
        cloud.policy.join.signing_key_file.as_ref().map(|_| format!("*@{}", token::DOMAIN)),
    );
    let entries = addresses
        .iter()
        .flat_map(|address| identities.iter().map(move |it| format!("{it}/{address}")));
    let assignment = format!("{setting} = {}", entries.collect::<Vec<_>>().join(" "));
    if assignment.len() > MAX_LIST_BYTES {
        return Err(failed(format!(
            "{} workers are too many for an allow list; let them join by their tokens alone",
            addresses.len()
        )));
    }
    let call = tools.in_pool("condor_config_val").args(["-collector", "-rset", &assignment]);
    call.confirm("Successfully set", 1).map_err(|error| CallError {
        message: format!("{error}; install the output of `polder setup cloud` on the collector"),
        ..error
    })?;
    tools.in_pool("condor_reconfig").args(["-collector"]).confirm("Sent", 1)
}
