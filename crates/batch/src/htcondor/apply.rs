//! Carries out holds, releases and vacates.

use std::collections::BTreeMap;

use polder_classad::quote;
use polder_control::{BatchError, Outcome, failed};
use polder_model::{Action, Hold, Lever, Name, SeenHold};
use polder_process::in_parallel;

use super::power::{self, Levers};
use super::slots::{self, Contact};
use super::tools::{Daemon, Tools};
use super::{HtCondor, attributes, cloud, rule, schedds};

pub(super) fn apply(pool: &mut HtCondor, owner: &str, actions: &[Action]) -> Vec<Outcome> {
    let is_rented = |action: &&Action| action.lever() == Lever::Cloud;
    let (rented, own): (Vec<_>, Vec<_>) = actions.iter().partition(is_rented);
    let mut of_own =
        apply_to_farm(pool, owner, &own.into_iter().cloned().collect::<Vec<_>>()).into_iter();
    let of_rented = pool.cloud.as_ref().map(|it| cloud::apply(it, &pool.tools, owner, &rented));
    let mut of_rented = of_rented.unwrap_or_default().into_iter();
    let outcomes =
        actions.iter().map(|it| if is_rented(&it) { of_rented.next() } else { of_own.next() });
    outcomes.map(|it| it.unwrap_or_else(|| Err(failed("the config has no cloud")))).collect()
}

fn apply_to_farm(pool: &mut HtCondor, owner: &str, actions: &[Action]) -> Vec<Outcome> {
    if let Err(error) = find_strangers(pool, actions) {
        return vec![Err(error); actions.len()];
    }
    if let Some(power) = &mut pool.power {
        power.prepare(&pool.tools, actions, &mut pool.pending_notices);
    }
    let pool = &*pool;
    let levers = pool.power.as_ref().map(|power| Levers::new(power, &pool.tools, owner));
    // The nodes of one machine share its settings, so they take turns.
    let mut by_startd = BTreeMap::<_, Vec<_>>::new();
    for (position, action) in actions.iter().enumerate() {
        let startd = pool.contacts.get(action.node()).map(|contact| &contact.startd);
        let machine = (startd.is_none() && power::is_for_machine(action)).then(|| action.node());
        by_startd.entry((startd, machine)).or_default().push((position, action));
    }
    let queues: Vec<_> = by_startd.into_values().collect();
    let outcomes = in_parallel(&queues, |queue| {
        let mut failures = BTreeMap::<&Name, BatchError>::new();
        let in_turn = queue.iter().map(|(position, action)| {
            let outcome = match failures.get(action.node()) {
                Some(BatchError { kind, message }) => Err(BatchError {
                    kind: *kind,
                    message: format!("not tried, after an earlier failure: {message}"),
                }),
                None => carry_out(pool, levers.as_ref(), owner, action).inspect_err(|error| {
                    failures.insert(action.node(), error.clone());
                }),
            };
            (*position, outcome)
        });
        in_turn.collect::<Vec<_>>()
    });
    outcomes.into_iter().flatten().collect::<BTreeMap<_, _>>().into_values().collect()
}

/// Asks the collector, where actions come before any observation or name a node that it lacked.
fn find_strangers(pool: &mut HtCondor, actions: &[Action]) -> Outcome {
    let is_first_look = pool.contacts.is_empty();
    let mut on_nodes = actions.iter().filter(|action| !power::is_for_machine(action));
    if on_nodes.any(|action| !pool.contacts.contains_key(action.node())) {
        let query = pool.tools.status(["-constraint", slots::NOT_DYNAMIC]);
        match query.only(attributes::SLOT_IDENTITY).ads() {
            Ok(answer) => pool.contacts.extend(slots::contacts(answer.ads)),
            Err(error) if is_first_look => return Err(error),
            Err(_) => {}
        }
    }
    Ok(())
}

fn carry_out(pool: &HtCondor, levers: Option<&Levers>, owner: &str, action: &Action) -> Outcome {
    let node = action.node();
    if let Some(levers) = levers.filter(|_| power::is_for_machine(action)) {
        return levers.carry_out(action);
    }
    let contact = pool.contacts.get(node).ok_or_else(|| {
        failed(format!("the collector does not list {node:?}; any hold on it lapses by itself"))
    })?;
    let other_holder = contact.machine_hold.as_ref().filter(|hold| *hold.owner != *owner);
    match (action, other_holder) {
        (Action::Hold { .. }, Some(SeenHold { owner, until })) if *until > pool.last_seen => {
            Err(failed(format!("another manager, {owner:?}, holds {node:?} until {until}")))
        }
        (Action::Hold { hold, .. }, _) => place(&pool.tools, contact, owner, hold),
        (Action::Release { .. }, Some(hold)) if hold.until > pool.last_seen => Ok(()),
        (Action::Release { .. }, _) => set(&pool.tools, &contact.startd, &rule::RELEASE),
        (Action::Vacate { job_ids: jobs, .. }, _) => {
            let schedds = schedds::list(&pool.tools)?;
            jobs.iter().try_for_each(|job| vacate(&pool.tools, &schedds, &contact.startd, job))
        }
        _ => Err(failed(format!("{node:?} is not a managed machine"))),
    }
}

fn place(tools: &Tools, contact: &Contact, owner: &str, hold: &Hold) -> Outcome {
    let settings = rule::settings(owner, contact.slot_id, hold).ok_or_else(|| {
        failed(format!(
            "the name {owner:?} cannot be put on a hold; use up to 128 letters, digits and _-.+:/@"
        ))
    })?;
    set(tools, &contact.startd, &settings.each_ref().map(String::as_str))
}

pub(super) fn set(tools: &Tools, startd: &Daemon, settings: &[&str]) -> Outcome {
    // The tool sends the settings in order, and stops at the first that is refused.
    let call = tools.at(startd, "condor_config_val")?.args(["-startd", "-rset"]);
    call.args(settings.iter().copied())
        .confirm("Successfully set", settings.len())
        .map_err(|error| BatchError { message: format!("{error}; run `polder check`"), ..error })?;
    tools.at(startd, "condor_reconfig")?.args(["-startd"]).confirm("Sent", 1)
}

/// Vacates `SCHEDD#12.3#TIME`. The schedd itself checks that the job agreed to that, and that it
/// still runs on this machine.
fn vacate(tools: &Tools, schedds: &[schedds::Schedd], startd: &Daemon, id: &str) -> Outcome {
    let name = id.split('#').next().unwrap_or(id);
    let schedd = schedds.iter().find(|it| it.daemon.name.eq_ignore_ascii_case(name));
    let schedd = schedd
        .ok_or_else(|| failed(format!("cannot vacate {id:?}: polder reads no such schedd")))?;
    let host = format!("@{}", startd.name);
    let constraint = format!(
        "PolderPreemptable =?= true && JobStatus == 2 && GlobalJobId =?= {} \
         && substr(RemoteHost, -{}) == {}",
        quote(id),
        host.len(),
        quote(&host),
    );
    let call = tools.at(&schedd.daemon, "condor_vacate_job")?;
    let Err(error) = call.args(["-constraint", &constraint]).confirm("have been vacated", 1) else {
        return Ok(());
    };
    // The tool answers alike when it is refused and when the job has already gone.
    let query = tools.queue(&schedd.daemon)?.args(["-constraint", &constraint]);
    if query.only(["ClusterId", "ProcId"]).ads()?.ads.is_empty() {
        return Ok(());
    }
    let message = format!("{error}; polder's user must be in QUEUE_SUPER_USERS on {name:?}");
    Err(BatchError { message, ..error })
}
