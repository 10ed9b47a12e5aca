//! Carries out actions, each by its lever, and vacates jobs.

use std::collections::BTreeMap;

use polder_classad::quote;
use polder_model::{Action, Lever, Name};
use polder_process::{CallError, CallResult, failed, in_parallel};
use polder_tools::htcondor::{Daemon, Tools};

use super::holds::Seen;
use super::power::Levers;
use super::{HtCondor, attributes, cloud, downtimes, schedds, slots};

pub(super) fn apply(pool: &mut HtCondor, owner: &str, actions: &[Action]) -> Vec<CallResult> {
    let of = |lever| actions.iter().filter(|action| action.lever() == lever).collect::<Vec<_>>();
    // Holds go first, as they wait for no worker.
    let mut of_holds = apply_to_nodes(pool, owner, &of(Lever::Holds)).into_iter();
    let mut of_machines = apply_to_machines(pool, owner, &of(Lever::Power)).into_iter();
    let of_rented =
        pool.cloud.as_ref().map(|cloud| cloud::apply(cloud, &pool.tools, owner, &of(Lever::Cloud)));
    let mut of_rented = of_rented.unwrap_or_default().into_iter();
    let (tools, contacts) = (pool.tools.impatient(), &pool.contacts);
    let look = |action: &&Action| downtimes::second_look(&tools, contacts, owner, action.node());
    let mut of_rolls = in_parallel(&of(Lever::Drains), look).into_iter();
    let outcome = |action: &Action| {
        let outcome = match action.lever() {
            Lever::Holds => of_holds.next(),
            Lever::Power => of_machines.next(),
            Lever::Cloud => of_rented.next(),
            Lever::Drains => of_rolls.next(),
        };
        outcome
            .unwrap_or_else(|| Err(failed(format!("{:?} is not a managed machine", action.node()))))
    };
    actions.iter().map(outcome).collect()
}

fn apply_to_nodes(pool: &mut HtCondor, owner: &str, actions: &[&Action]) -> Vec<CallResult> {
    if let Err(error) = find_strangers(pool, actions) {
        return vec![Err(error); actions.len()];
    }
    let is_vacate = |action: &Action| matches!(action, Action::Vacate { .. });
    let changes: Vec<_> = actions.iter().copied().filter(|action| !is_vacate(action)).collect();
    let seen = Seen { contacts: &pool.contacts, at: pool.last_seen };
    let mut of_changes = pool.holds.apply(&pool.tools, seen, owner, &changes).into_iter();
    let noted: Vec<_> = actions
        .iter()
        .map(|action| (*action, (!is_vacate(action)).then(|| of_changes.next()).flatten()))
        .collect();
    let pool = &*pool;
    in_turn(
        &noted,
        |(action, _)| action.node(),
        |(action, outcome)| match (action, outcome) {
            (Action::Vacate { node, job_ids }, _) => {
                let contact = pool
                    .contacts
                    .get(node)
                    .ok_or_else(|| failed(format!("the collector does not list {node:?}")))?;
                let schedds = schedds::list(&pool.tools)?;
                job_ids
                    .iter()
                    .try_for_each(|job| vacate(&pool.tools, &schedds, &contact.startd, job))
            }
            (_, outcome) => outcome.clone().unwrap_or_else(|| Err(failed("no outcome"))),
        },
    )
}

fn apply_to_machines(pool: &mut HtCondor, owner: &str, actions: &[&Action]) -> Vec<CallResult> {
    let Some(power) = pool.power.as_mut().filter(|_| !actions.is_empty()) else {
        return Vec::new();
    };
    power.prepare(&pool.tools, actions, &mut pool.pending_notices);
    let levers = Levers::new(power, &pool.tools, owner);
    in_turn(actions, |action| action.node(), |action| levers.carry_out(action))
}

/// Does the work of different nodes side by side, and that of each in order up to its first failure.
fn in_turn<T: Sync>(
    items: &[T],
    node_of: impl Fn(&T) -> &Name,
    work: impl Fn(&T) -> CallResult + Sync,
) -> Vec<CallResult> {
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    items
        .iter()
        .enumerate()
        .for_each(|item| by_node.entry(node_of(item.1)).or_default().push(item));
    let queues: Vec<_> = by_node.into_values().collect();
    let outcomes = in_parallel(&queues, |queue| {
        let mut failure = None::<CallError>;
        let outcomes = queue.iter().map(|(position, item)| {
            let outcome = match &failure {
                Some(CallError { kind, message }) => Err(CallError {
                    kind: *kind,
                    message: format!("not tried, after an earlier failure: {message}"),
                }),
                None => work(item).inspect_err(|error| failure = Some(error.clone())),
            };
            (*position, outcome)
        });
        outcomes.collect::<Vec<_>>()
    });
    outcomes.into_iter().flatten().collect::<BTreeMap<_, _>>().into_values().collect()
}

/// Asks the collector, where actions come before any observation or name a node that it lacked.
fn find_strangers(pool: &mut HtCondor, actions: &[&Action]) -> CallResult {
    let is_first_look = pool.contacts.is_empty();
    let mut on_nodes = actions.iter().filter(|action| !matches!(action, Action::Release { .. }));
    if on_nodes.any(|action| !pool.contacts.contains_key(action.node())) {
        let query = pool.tools.status(["-constraint", slots::NOT_DYNAMIC]);
        match query.only(attributes::SLOT_IDENTITY).ads() {
            Ok(answer) => {
                pool.contacts.extend(slots::contacts(answer.ads));
                pool.holds.follow(Seen { contacts: &pool.contacts, at: pool.last_seen });
            }
            Err(error) if is_first_look => return Err(error),
            Err(_) => {}
        }
    }
    Ok(())
}

/// Vacates `SCHEDD#12.3#TIME`. The schedd itself checks that the job agreed to that, and that it
/// still runs on this machine.
fn vacate(tools: &Tools, schedds: &[schedds::Schedd], startd: &Daemon, id: &str) -> CallResult {
    let name = id.split('#').next().unwrap_or(id);
    let schedd = schedds.iter().find(|schedd| schedd.daemon.name.eq_ignore_ascii_case(name));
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
    let message = format!(
        "{error}; polder's user must be in QUEUE_SUPER_USERS on {name:?}; run `polder check`"
    );
    Err(CallError { message, ..error })
}
