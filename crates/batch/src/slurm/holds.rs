//! Holds nodes by a reservation for each kind of wide job, and lets chosen jobs into it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use polder_model::{Name, Seconds, Threshold, Timestamp};
use polder_process::{CallError, CallResult, Clock, SystemClock, in_parallel};
use polder_tools::plain;
use polder_tools::slurm::{date, in_utc};

use super::Slurm;
use super::reservations::{self, LEAST_LIFE, Reservation, hold_prefix};
use crate::cluster::hostlist::Tasks;
use crate::cluster::{Enforcement, Gate, Waiter};

/// Without FLEX, Slurm kills a job that outlives the reservation. Without the last, it leaves
/// pending ones on hold.
const FLAGS: &str = "flags=IGNORE_JOBS,FLEX,NO_HOLD_JOBS_AFTER_END";
/// An end that is this near to the one wanted is left as it is.
const NEAR_ENOUGH: i64 = 3;
const JOBS_AT_ONCE: usize = 200;

/// The hosts that are shut for one kind of wide job.
struct Wanted<'a> {
    wide: Threshold,
    gates: Vec<&'a Gate<'a>>,
    nodes: BTreeSet<String>,
    end: Timestamp,
}

pub(super) fn keep(slurm: &mut Slurm, enforcement: &Enforcement) -> Vec<(Name, CallError)> {
    let mut wanted = BTreeMap::<String, Wanted>::new();
    let mut failures = Vec::new();
    for gate in enforcement.gates.iter().filter(|gate| gate.is_shut) {
        if let Err(error) = plain(&gate.host.name) {
            failures.push((gate.host.name.clone(), error));
            continue;
        }
        let (wide, end) = (gate.hold.wide, gate.hold.until);
        let empty = Wanted { wide, gates: Vec::new(), nodes: BTreeSet::new(), end };
        let kind = wanted.entry(hold_prefix(enforcement.owner, wide)).or_insert(empty);
        kind.gates.push(gate);
        kind.nodes.insert(gate.host.name.to_string());
        kind.end = kind.end.max(end);
    }
    let is_ours = |it: &Reservation| it.holder() == Some(enforcement.owner);
    if wanted.is_empty() && !slurm.reservations.iter().any(is_ours) && !slurm.has_reserved {
        return failures;
    }
    let mut blame = |nodes: &BTreeSet<String>, outcome: CallResult| {
        let errors = outcome.err().into_iter();
        failures.extend(
            errors
                .flat_map(|error| nodes.iter().map(move |it| (it.as_str().into(), error.clone()))),
        );
    };
    let mut ours = reservations::list(&slurm.tools).unwrap_or_else(|error| {
        let known = slurm
            .reservations
            .iter()
            .filter(|reservation| is_ours(reservation))
            .map(|it| &it.nodes);
        known
            .chain(wanted.values().map(|it| &it.nodes))
            .for_each(|it| blame(it, Err(error.clone())));
        wanted.clear();
        Vec::new()
    });
    let now = SystemClock.now();
    ours.retain(|it| is_ours(it) && it.end >= now);
    slurm.has_reserved = !wanted.is_empty();

    // Nodes leave before any join, since a node can be in only one.
    let (mut kept, mut ending) = (HashMap::new(), BTreeSet::new());
    for mut reservation in ours {
        let kind = wanted.iter().find(|(prefix, _)| {
            reservation.name.starts_with(*prefix) && !kept.contains_key(*prefix)
        });
        let staying = kind.map(|(prefix, it)| (prefix, &it.nodes & &reservation.nodes, &it.nodes));
        match staying.filter(|_| !reservation.is_ending(now)) {
            Some((prefix, staying, all)) => {
                let may_linger = |node: &String| {
                    all.contains(node) || wanted.values().all(|it| !it.nodes.contains(node))
                };
                if !reservation.nodes.iter().all(may_linger) && !staying.is_empty() {
                    blame(
                        &(&reservation.nodes - &staying),
                        update(slurm, &reservation.name, &[&nodes_argument(&staying)]),
                    );
                    reservation.nodes = staying;
                }
                kept.insert(prefix.clone(), reservation);
            }
            None if reservation.is_ending(now) => ending.extend(reservation.nodes),
            None => {
                let outcome = end(slurm, &reservation);
                blame(&reservation.nodes, outcome.clone().map(drop));
                ending.extend(reservation.nodes.into_iter().filter(|_| outcome == Ok(false)));
            }
        }
    }
    if wanted.values().any(|it| !it.nodes.is_disjoint(&ending)) {
        std::thread::sleep(Seconds(LEAST_LIFE.0 + 1).to_std());
    }
    for (prefix, kind) in &wanted {
        let name = reserve(slurm, prefix, kind, kept.get(prefix));
        blame(&kind.nodes, name.and_then(|name| admit(slurm, enforcement, &name, kind)));
    }
    failures
}

fn nodes_argument(nodes: &BTreeSet<String>) -> String {
    format!("nodes={}", nodes.iter().map(String::as_str).collect::<Vec<_>>().join(","))
}

fn end_argument(end: Timestamp) -> String {
    format!("endtime={}", date(end.max(SystemClock.now() + LEAST_LIFE)))
}

fn update(slurm: &Slurm, name: &str, changes: &[&str]) -> CallResult {
    let name = format!("reservationname={name}");
    in_utc(&slurm.tools, "scontrol", &[&["update", &name], changes].concat()).map(drop)
}

/// Gives the name of a reservation that has just these nodes.
fn reserve(
    slurm: &Slurm,
    prefix: &str,
    kind: &Wanted,
    known: Option<&Reservation>,
) -> Result<String, CallError> {
    let now = SystemClock.now();
    let (nodes, end) = (nodes_argument(&kind.nodes), end_argument(kind.end));
    match known {
        Some(it) if it.nodes == kind.nodes && (it.end - kind.end).0.abs() <= NEAR_ENOUGH => {
            Ok(it.name.clone())
        }
        Some(it) => update(slurm, &it.name, &[&nodes, &end]).map(|()| it.name.clone()),
        None => {
            let name = format!("{prefix}{}", now.0);
            let named = format!("reservationname={name}");
            let start = format!("starttime={}", date(now));
            // Everyone but `nobody` may use it, though only with a job that names it.
            let arguments =
                ["create", "reservation", &named, &nodes, "users=-nobody", &start, &end, FLAGS];
            in_utc(&slurm.tools, "scontrol", &arguments).map(|_| name)
        }
    }
}

/// Says whether it is gone at once. One that running jobs have used can only be cut short.
fn end(slurm: &Slurm, reservation: &Reservation) -> Result<bool, CallError> {
    let name = &reservation.name;
    assign(slurm, admitted(slurm, name)?.into_iter().collect(), "")?;
    if slurm.tools.run("scontrol", &["delete", &format!("reservationname={name}")]).is_ok() {
        return Ok(true);
    }
    update(slurm, name, &[&end_argument(SystemClock.now())]).map(|()| false)
}

/// The pending jobs that name a reservation. A full listing would merge an array's tasks.
fn admitted(slurm: &Slurm, name: &str) -> Result<BTreeSet<String>, CallError> {
    let rows = slurm.table.squeue(
        &slurm.tools,
        &["-r", "-t", "PENDING", "-R", name],
        &["ArrayJobID", "ArrayTaskID"],
    )?;
    let id = |[job, task]: [&str; 2]| {
        if task.is_empty() { job.to_owned() } else { format!("{job}_{task}") }
    };
    rows.each().map(|row| row.map(id)).collect()
}

/// Lets in as many jobs as there are blocks. With more, they would all pass the rest of the queue:
/// Slurm serves jobs that have a reservation first, on any node.
fn admit(slurm: &Slurm, enforcement: &Enforcement, name: &str, kind: &Wanted) -> CallResult {
    if !enforcement.listing.is_whole {
        return Ok(());
    }
    let is_for = |waiter: &Waiter, gate: &Gate| {
        enforcement.request_on(waiter, gate.position).is_some_and(|request| {
            kind.wide.lets_in(request, true) && kind.wide.nodes == waiter.ask.needs.span.nodes
        })
    };
    let mut blocks: Vec<(&Gate, u32)> = kind
        .gates
        .iter()
        .map(|gate| (*gate, (gate.hold.reserve.cores / gate.hold.block.cores.max(1)).max(1)))
        .collect();
    let (mut chosen, mut passed_over) = (BTreeSet::new(), BTreeSet::new());
    for waiter in enforcement.waiting(|_| true) {
        for id in ids(&waiter) {
            let parts = waiter.ask.needs.span.nodes as usize;
            if passed_over.contains(&waiter.kind) {
                break;
            }
            let mut theirs =
                blocks.iter_mut().filter(|block| is_for(&waiter, block.0)).take(parts).peekable();
            if theirs.peek().is_none() {
                passed_over.insert(waiter.kind);
                break;
            }
            theirs.for_each(|(_, left)| *left -= 1);
            blocks.retain(|(_, left)| *left > 0);
            chosen.insert(id);
        }
        if blocks.is_empty() {
            break;
        }
    }
    let admitted = admitted(slurm, name)?;
    assign(slurm, (&admitted - &chosen).into_iter().collect(), "")?;
    assign(slurm, (&chosen - &admitted).into_iter().collect(), name)
}

fn ids(waiter: &Waiter) -> Box<dyn Iterator<Item = String>> {
    let id = waiter.job.id.to_string();
    match Tasks::parse(&waiter.job.tasks) {
        Some(tasks) => Box::new(
            tasks.each().take(waiter.job.count as usize).map(move |task| format!("{id}_{task}")),
        ),
        None => Box::new(std::iter::once(id)),
    }
}

/// A job may start or end at any moment, and that is no failure.
fn assign(slurm: &Slurm, jobs: Vec<String>, reservation: &str) -> CallResult {
    let change = |jobs: &&[String]| {
        let (jobs, name) =
            (format!("jobid={}", jobs.join(",")), format!("reservationname={reservation}"));
        let Err(error) = slurm.tools.run("scontrol", &["update", &jobs, &name]) else {
            return Ok(());
        };
        let has_left =
            ["no longer pending", "already finished", "Invalid job id", "already completing"];
        if has_left.iter().any(|words| error.message.contains(words)) { Ok(()) } else { Err(error) }
    };
    in_parallel(&jobs.chunks(JOBS_AT_ONCE).collect::<Vec<_>>(), change).into_iter().collect()
}
