//! `polder drain` and `undrain`. A look of their own finds the nodes, and the loop does the rest.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::tz::TimeZone;
use polder_formats::value::time_or_duration;
use polder_model::{DrainMethod, Name, Node, Seconds, Timestamp, a_few, count, short};
use polder_plan::{DrainRequest, DrainStatus, drains, nodes_by_host};
use serde::Serialize;

use super::requests::ask_for_drains;
use crate::cli::{Drain, SavedOutput, Undrain};
use crate::config::Config;
use crate::look::Observation;
use crate::output::Output;
use crate::{node_names, show};

/// Further off, it is more likely a wrong year.
const FURTHEST: Seconds = Seconds::days(366);
const MAX_REASON_CHARS: usize = 200;

#[derive(Serialize)]
pub struct Drained {
    pub dry_run: bool,
    pub at: Timestamp,
    #[serde(flatten)]
    pub drain: DrainStatus,
    pub replaces_earlier: bool,
    pub method: DrainMethod,
    pub from_history: bool,
}

pub fn drain(arguments: &Drain, config: &Config, output: Output) -> Result<()> {
    let reason = Name::from(arguments.reason.as_deref().unwrap_or_default().trim());
    ensure!(
        reason.chars().count() <= MAX_REASON_CHARS,
        "--reason is over {MAX_REASON_CHARS} characters; shorten it"
    );
    let look = Observation::take(config, &SavedOutput::default(), output)?;
    let now = look.cycle.now;
    let by = arguments.by.as_deref().map_or(Ok(now), |text| coming_time("--by", text, now))?;
    let until =
        arguments.until.as_deref().map(|text| coming_time("--until", text, now)).transpose()?;
    if let Some(until) = until.filter(|until| *until <= by) {
        let [by, until] = [by, until].map(show::moment);
        return Err(anyhow!(
            "--until, {until}, is not after --by, {by}; a duration counts from now in both"
        ));
    }
    let journal = (!arguments.dry_run).then(|| config.journal()).transpose()?;
    let hosts = drainable_hosts(&arguments.nodes, &look)?;
    let replaces_earlier = look.memory.drains().any(|earlier| earlier == (&hosts, &reason));
    let request =
        DrainRequest::Drain { hosts, by: arguments.by.as_ref().map(|_| by), until, reason };
    let (controller, snapshot) = (&look.controller, &look.cycle.snapshot);
    let mut status = controller.foresee(request.clone(), snapshot, &now)?;
    if !arguments.dry_run {
        ask_for_drains(request, config)?;
    }
    // A drain with no deadline admits no job, and is stored with the loop's time in place of `by`.
    if let Some(journal) = journal.filter(|_| by > now) {
        // The nodes go by the run times that the loop has learned, which may differ from this look's.
        let stored = journal.saved()?.state.memory;
        status = drains(snapshot, (&stored, &[]), controller.forecasts(), controller.policy(), now);
    }
    let status = status.unwrap_or_default();
    let is_it = |drain: &DrainStatus| (drain.by, drain.until) == (by, until);
    let drain = status
        .drains
        .into_iter()
        .rfind(is_it)
        .context("its time has passed meanwhile; give a later --until")?;
    let (dry_run, method, from_history) = (arguments.dry_run, status.method, status.from_history);
    output.print(
        &Drained { dry_run, at: now, drain, replaces_earlier, method, from_history },
        show::drained,
    )
}

pub fn undrain(arguments: &Undrain, config: &Config, output: Output) -> Result<()> {
    #[derive(Serialize)]
    struct Undrained {
        nodes: Vec<Name>,
        /// Those of `nodes` that have a drain with another reason.
        still_drained: Vec<Name>,
    }
    let look = Observation::take(config, &SavedOutput::default(), output)?;
    let reason = arguments.reason.as_deref().map(|reason| Name::from(reason.trim()));
    // The look's own plan has also found the drains that only the nodes remember.
    let (mut drained, mut otherwise) = (BTreeSet::new(), BTreeSet::new());
    for (hosts, its) in look.cycle.plan.memory.drains() {
        let is_meant = reason.as_ref().is_none_or(|reason| reason == its);
        if is_meant { &mut drained } else { &mut otherwise }.extend(hosts.iter().cloned());
    }
    let mut known = listed_hosts(&look);
    known.extend(drained.iter().map(|host| (host.clone(), Vec::new())));
    let named =
        node_names::find(&arguments.nodes, &known, "in this pool or among the drained nodes")?;
    let nodes = &named & &drained;
    if nodes.is_empty() {
        ensure_no_others_drain(&named, &look)?;
        bail!(
            "none of these nodes has a drain of polder's{}; `polder status` lists the drains, and `polder roll cancel` ends a roll",
            reason.map(|it| format!(" with the reason {:?}", short(&it))).unwrap_or_default()
        );
    }
    ask_for_drains(DrainRequest::Undrain { hosts: nodes.clone(), reason }, config)?;
    let still_drained = Vec::from_iter(&nodes & &otherwise);
    output.print(&Undrained { nodes: Vec::from_iter(nodes), still_drained }, |done| {
        let others = (!done.still_drained.is_empty()).then(|| {
            format!(
                "\nAnother drain stays in force on {}; `polder status` lists it.",
                a_few(&done.still_drained)
            )
        });
        let (number, names) = (count(done.nodes.len(), "node"), a_few(&done.nodes));
        format!("Undrained {number}: {names}.{}", others.unwrap_or_default())
    })
}

pub fn coming_time(flag: &str, text: &str, now: Timestamp) -> Result<Timestamp> {
    let time = time_or_duration(text, &TimeZone::system(), now).with_context(|| flag.to_owned())?;
    let shown = show::moment(time);
    ensure!(
        time >= now,
        "{flag}: {shown} is in the past, as it is now {}; give a later time, such as 'tomorrow 08:00'",
        show::moment(now)
    );
    ensure!(time - now <= FURTHEST, "{flag}: {shown} is more than a year away; check the date");
    Ok(time)
}

fn listed_hosts(look: &Observation) -> Vec<(Name, Vec<Name>)> {
    let snapshot = &look.cycle.snapshot;
    let names = |positions: Vec<usize>| {
        positions.into_iter().map(|at| snapshot.nodes[at].name.clone()).collect()
    };
    nodes_by_host(snapshot)
        .into_iter()
        .map(|(host, positions)| (host.into(), names(positions)))
        .collect()
}

pub fn drainable_hosts(words: &[String], look: &Observation) -> Result<BTreeSet<Name>> {
    let place = "in this pool, rented ones aside; `condor_status -compact`, `sinfo -N` or `pbsnodes -a` lists them";
    let hosts = node_names::find(words, &listed_hosts(look), place)?;
    ensure_no_others_drain(&hosts, look)?;
    let unfit = hosts_with(&hosts, look, |node| node.cannot_drain);
    ensure!(
        unfit.is_empty(),
        "{} cannot be drained ({}) without the config from `polder setup worker`; install it, or leave them out",
        count(unfit.len(), "node"),
        a_few(&unfit)
    );
    Ok(hosts)
}

fn ensure_no_others_drain(hosts: &BTreeSet<Name>, look: &Observation) -> Result<()> {
    let (owner, now) = (&look.controller.policy().owner, look.cycle.now);
    let taken = hosts_with(hosts, look, |node| node.is_drained_by_another(owner, now));
    ensure!(
        taken.is_empty(),
        "a polder with another state folder drains {}; run this as its user and with its --state-dir, or leave those nodes out",
        a_few(&taken)
    );
    Ok(())
}

fn hosts_with(
    hosts: &BTreeSet<Name>,
    look: &Observation,
    is_it: impl Fn(&Node) -> bool,
) -> Vec<Name> {
    let snapshot = &look.cycle.snapshot;
    let found = nodes_by_host(snapshot).into_iter().filter(|(host, positions)| {
        hosts.contains(*host) && positions.iter().any(|at| is_it(&snapshot.nodes[*at]))
    });
    found.map(|(host, _)| host.into()).collect()
}
