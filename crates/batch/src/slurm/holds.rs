//! Holds nodes by reservations.
//!
//! One reservation has all the nodes that are shut. It has the flag OVERLAP, so that it stands in
//! the way of none of the site's. No job is let into it, since that job could then use the nodes of
//! the site's reservations too. A node whose block is ready moves to a plain reservation for its
//! kind of wide job, and the chosen jobs are let into that.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use polder_model::{Hold, Name, Seconds, Timestamp};
use polder_process::{CallError, CallResult, Clock, SystemClock, in_parallel};
use polder_tools::plain;
use polder_tools::slurm::{date, in_utc};

use super::Slurm;
use super::reservations::{self, LEAST_LIFE, Reservation, hold_prefix, shut_prefix};
use crate::cluster::hostlist::Tasks;
use crate::cluster::{Enforcement, Gate, Host, Waiter};

/// Without FLEX, Slurm kills a job that outlives the reservation. Without the last, it leaves
/// pending ones on hold.
const FLAGS: &str = "flags=IGNORE_JOBS,FLEX,NO_HOLD_JOBS_AFTER_END";
const SHUT_FLAGS: &str = "flags=IGNORE_JOBS,FLEX,NO_HOLD_JOBS_AFTER_END,OVERLAP";
/// An end that is this near to the one wanted is left as it is.
const NEAR_ENOUGH: i64 = 3;
const JOBS_AT_ONCE: usize = 200;

/// One reservation as it should be.
#[derive(Clone, Default)]
struct Wanted {
    nodes: BTreeSet<String>,
    end: Timestamp,
    jobs: BTreeSet<String>,
}

impl Wanted {
    fn add(&mut self, gate: &Gate) {
        self.nodes.insert(gate.host.name.to_string());
        self.end = self.end.max(gate.hold.until);
    }
}

pub(super) fn keep(slurm: &mut Slurm, enforcement: &Enforcement) -> Vec<(Name, CallError)> {
    let (mut gates, mut failures) = (Vec::new(), Vec::new());
    for gate in enforcement.gates.iter().filter(|gate| gate.is_shut) {
        match plain(&gate.host.name) {
            Ok(_) => gates.push(gate),
            Err(error) => failures.push((gate.host.name.clone(), error)),
        }
    }
    let is_ours = |it: &Reservation| it.holder() == Some(enforcement.owner);
    if gates.is_empty() && !slurm.reservations.iter().any(is_ours) && !slurm.has_reserved {
        return failures;
    }
    let mut blame = |nodes: &BTreeSet<String>, outcome: CallResult| {
        let errors = outcome.err().into_iter();
        failures.extend(
            errors
                .flat_map(|error| nodes.iter().map(move |it| (it.as_str().into(), error.clone()))),
        );
    };
    let mut ready = choose(slurm, enforcement, &gates);
    let mut shut = Wanted::default();
    let is_ready = |gate: &Gate| ready.values().any(|it| it.nodes.contains(&*gate.host.name));
    gates.iter().filter(|gate| !is_ready(gate)).for_each(|gate| shut.add(gate));
    let now = SystemClock.now();
    let ours = match reservations::list(&slurm.tools) {
        Ok(all) => all.into_iter().filter(|it| is_ours(it) && it.end >= now),
        Err(error) => {
            let known = slurm.reservations.iter().filter(|it| is_ours(it)).map(|it| &it.nodes);
            let all = known.chain(ready.values().chain([&shut]).map(|it| &it.nodes));
            all.for_each(|nodes| blame(nodes, Err(error.clone())));
            return failures;
        }
    };
    slurm.has_reserved = !gates.is_empty();
    let prefix = shut_prefix(enforcement.owner);
    let (mut shutting, admitting): (Vec<_>, Vec<_>) =
        ours.partition(|it| it.name.starts_with(&prefix));
    shutting.retain(|reservation| !reservation.is_ending(now));
    let mut known = shutting.pop();

    // A node joins its next reservation before it leaves the last, so that it is never open.
    let mut meanwhile = shut.clone();
    for gate in &gates {
        if known.as_ref().is_some_and(|known| known.nodes.contains(&*gate.host.name)) {
            meanwhile.add(gate);
        }
    }
    if !shut.nodes.is_empty() {
        let outcome = reserve(slurm, &prefix, &meanwhile, known.as_ref());
        blame(&shut.nodes, outcome.map(|made| known = Some(made)));
    }
    let kept = make_way(slurm, admitting, &ready, &mut blame);
    let mut names = Vec::new();
    ready.retain(|prefix, wanted| match reserve(slurm, prefix, wanted, kept.get(prefix)) {
        Ok(made) => {
            names.push(made.name);
            true
        }
        Err(error) => {
            blame(&wanted.nodes, Err(error));
            false
        }
    });
    match known {
        Some(known) if shut.nodes.is_empty() => shutting.push(known),
        Some(known) => blame(&known.nodes, reserve(slurm, &prefix, &shut, Some(&known)).map(drop)),
        None => {}
    }
    shutting.iter().for_each(|spare| blame(&spare.nodes, end(slurm, spare).map(drop)));
    for (name, wanted) in names.iter().zip(ready.values()) {
        blame(&wanted.nodes, admit(slurm, name, &wanted.jobs));
    }
    failures
}

/// Ends or shrinks the reservations that admit jobs, since a node can be in only one of them. Gives
/// those that go on, by their prefix.
fn make_way(
    slurm: &Slurm,
    reservations: Vec<Reservation>,
    wanted: &BTreeMap<String, Wanted>,
    blame: &mut impl FnMut(&BTreeSet<String>, CallResult),
) -> HashMap<String, Reservation> {
    let (mut kept, mut ending, now) = (HashMap::new(), BTreeSet::new(), SystemClock.now());
    for mut reservation in reservations {
        let kind = wanted.iter().find(|(prefix, _)| {
            reservation.name.starts_with(*prefix) && !kept.contains_key(*prefix)
        });
        let staying = kind.map(|(prefix, it)| (prefix, &it.nodes & &reservation.nodes));
        match staying.filter(|(_, staying)| !reservation.is_ending(now) && !staying.is_empty()) {
            Some((prefix, staying)) => {
                if staying != reservation.nodes {
                    let outcome = update(slurm, &reservation.name, &[&nodes_argument(&staying)]);
                    blame(&(&reservation.nodes - &staying), outcome);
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
    kept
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

/// Who may use a hold, though only with a job that names it. Where Slurm enforces associations it
/// refuses a user that has none, and the root account stands for all accounts.
pub(super) fn everyone(slurm: &Slurm) -> &'static str {
    if slurm.config.enforces_associations() { "accounts=root" } else { "users=-nobody" }
}

/// Gives a reservation that has just these nodes.
fn reserve(
    slurm: &Slurm,
    prefix: &str,
    wanted: &Wanted,
    known: Option<&Reservation>,
) -> Result<Reservation, CallError> {
    let now = SystemClock.now();
    let (nodes, end) = (nodes_argument(&wanted.nodes), end_argument(wanted.end));
    let name = match known {
        Some(it) if it.nodes == wanted.nodes && (it.end - wanted.end).0.abs() <= NEAR_ENOUGH => {
            return Ok(it.clone());
        }
        Some(it) => update(slurm, &it.name, &[&nodes, &end]).map(|()| it.name.clone())?,
        None => {
            let name = format!("{prefix}{}", now.0);
            let named = format!("reservationname={name}");
            let start = format!("starttime={}", date(now));
            let flags = if wanted.jobs.is_empty() { SHUT_FLAGS } else { FLAGS };
            let arguments =
                ["create", "reservation", &named, &nodes, everyone(slurm), &start, &end, flags];
            in_utc(&slurm.tools, "scontrol", &arguments).map(|_| name)?
        }
    };
    Ok(Reservation {
        name,
        nodes: wanted.nodes.clone(),
        cores: BTreeMap::new(),
        start: now,
        end: wanted.end,
    })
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

/// Chooses a job for each block that is ready, and gives their reservations by prefix. With more
/// jobs, they would all pass the rest of the queue: Slurm serves jobs that have a reservation first,
/// on any node.
fn choose(slurm: &Slurm, enforcement: &Enforcement, gates: &[&Gate]) -> BTreeMap<String, Wanted> {
    let ready = gates.iter().filter(|gate| gate.hold.is_ready(gate.host.free));
    let mut blocks = Vec::from_iter(ready.map(|gate| {
        let Hold { reserve, block, .. } = gate.hold;
        (*gate, (reserve.cores / block.cores.max(1)).min(block.times_in(gate.host.free)).max(1))
    }));
    let (mut wanted, mut passed_over) = (BTreeMap::<String, Wanted>::new(), BTreeSet::new());
    if blocks.is_empty() {
        return wanted;
    }
    let has_reserved_cores = |host: &&Host| {
        slurm.reservations.iter().any(|reservation| reservation.cores.contains_key(&*host.name))
    };
    let in_part = Vec::from_iter(enforcement.listing.hosts.iter().filter(has_reserved_cores));
    for waiter in
        enforcement.waiting(|waiter| !in_part.iter().any(|host| could_intrude(waiter, host)))
    {
        let parts = waiter.span().nodes;
        let is_for = |gate: &Gate| {
            let request = enforcement.request_on(&waiter, gate.position);
            gate.hold.wide.nodes == parts
                && request.is_some_and(|it| {
                    gate.hold.wide.lets_in(it, true) && it.fits_in(gate.host.free)
                })
        };
        for id in ids(&waiter) {
            let is_left = !passed_over.contains(&waiter.kind);
            let first = is_left.then(|| blocks.iter().find(|(gate, _)| is_for(gate))).flatten();
            let Some(wide) = first.map(|(gate, _)| gate.hold.wide) else {
                passed_over.insert(waiter.kind);
                break;
            };
            let reservation = wanted.entry(hold_prefix(enforcement.owner, wide)).or_default();
            let mut missing = parts;
            for (gate, left) in
                blocks.iter_mut().filter(|(gate, _)| gate.hold.wide == wide && is_for(gate))
            {
                let taken = missing.min(if waiter.span().may_share_hosts { *left } else { 1 });
                (missing, *left) = (missing - taken, *left - taken);
                if taken > 0 {
                    reservation.add(gate);
                }
            }
            reservation.jobs.insert(id);
            blocks.retain(|(_, left)| *left > 0);
        }
    }
    wanted
}

/// Slurm does not keep a job that has a reservation off the cores of one that has only part of a node.
fn could_intrude(waiter: &Waiter, host: &Host) -> bool {
    let (needs, room) = (&waiter.ask.needs, host.free + host.withheld);
    let parts = if needs.parts.most_hosts() == 1 { needs.parts.count } else { 1 };
    needs.queues.split(',').any(|queue| host.kind.serves(queue))
        && needs.parts.cores.saturating_mul(parts) <= room.cores
}

fn admit(slurm: &Slurm, name: &str, jobs: &BTreeSet<String>) -> CallResult {
    let admitted = admitted(slurm, name)?;
    assign(slurm, (&admitted - jobs).into_iter().collect(), "")?;
    assign(slurm, (jobs - &admitted).into_iter().collect(), name)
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
