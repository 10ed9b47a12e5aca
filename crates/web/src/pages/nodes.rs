//! The list of nodes, and all that is known of one.

use axum::http::StatusCode;
use maud::{Markup, html};
use polder_model::{count, host_of};
use polder_plan::explain_node;

use super::{MAX_ROWS, decisions, map, page, search};
use crate::board::Shown;
use crate::kit::{address, moment, table};
use crate::routes::{HttpError, PageRequest};

/// What each lever makes of it, each to follow its name and "is".
fn verdicts(shown: &Shown, name: &str) -> Vec<String> {
    let Some(cycle) = shown.cycle.as_deref() else { return Vec::new() };
    let (snapshot, plan) = (&cycle.snapshot, &cycle.plan);
    let rentals = plan.cloud.as_ref().map_or(&[][..], |cloud| &cloud.rentals);
    let host = name.rsplit('@').next().unwrap_or(name);
    if let Ok(at) = rentals.binary_search_by(|it| (*it.machine).cmp(host)) {
        let rental = &rentals[at];
        return vec![format!("rented ({} {}): {}", rental.market, rental.shape, rental.state)];
    }
    let machine = plan.machines.binary_search_by(|it| (*it.machine).cmp(host)).ok();
    let of_power = machine.map(|at| plan.machines[at].state.to_string());
    let of_holds = snapshot
        .node(name)
        .map(|node| explain_node(node, snapshot, plan, &shown.policy, cycle.now));
    let in_utc = |time| format!("{} UTC", moment(time));
    let of_drains = shown
        .report
        .drains
        .iter()
        .flat_map(|drains| drains.verdicts(host_of(name), cycle.now, in_utc));
    of_drains.chain(of_power).chain(of_holds.map(|it| it.to_string())).collect()
}

fn it_is(shown: &Shown) -> &'static str {
    match (shown.report.sees_pool(), shown.report.acting) {
        (false, _) => "When last seen, it was",
        (true, true) => "It is",
        (true, false) => "If polder acted, it would be",
    }
}

pub(crate) fn nodes(visit: &PageRequest) -> Result<Markup, HttpError> {
    let (shown, wanted) = (visit.shown, visit.text("q").to_lowercase());
    let found: Vec<_> =
        shown.nodes.iter().filter(|node| node.name.to_lowercase().contains(&wanted)).collect();
    let from = visit.number("from")?.unwrap_or(0).min(found.len());
    let until = (from + MAX_ROWS).min(found.len());
    let link = |from: usize| format!("{}&from={from}", address("nodes", "q", &wanted));
    let content = html! {
        (search("nodes", visit.text("q"), "Part of a name", "Find"))
        @if shown.cycle.is_none() { p.empty { "The pool has not answered yet." } }
        @else if from == until { p.empty { "No node matches." } } @else {
            (table(&["Node", "Cores", "", it_is(shown)], html! { @for node in &found[from..until] { tr {
                td.tight { a href=(address("node", "name", &node.name)) { (node.name) } }
                td { span.tile { (map::fill(node.cores)) } }
                td.tight { (node.cores) }
                td.words { (verdicts(shown, &node.name).join("; ")) }
            } } }))
            p {
                (from + 1) " to " (until) " of " (found.len()) ". "
                @if from > 0 { a href=(link(from.saturating_sub(MAX_ROWS))) { "Previous" } " " }
                @if until < found.len() { a href=(link(until)) { "Next" } }
            }
        }
    };
    Ok(page("Nodes", shown, true, content))
}

pub(crate) fn node(visit: &PageRequest) -> Result<Markup, HttpError> {
    let (shown, name) = (visit.shown, visit.text("name"));
    let (verdicts, actions) = (verdicts(shown, name), visit.board.actions(Some(name), 30)?);
    if verdicts.is_empty() && actions.is_empty() {
        return Err(HttpError(
            StatusCode::NOT_FOUND,
            format!("polder knows no node {name:?}; search under Nodes"),
        ));
    }
    let listed = shown.cycle.as_ref().and_then(|cycle| Some((cycle, cycle.snapshot.node(name)?)));
    let content = html! {
        h1 { (name) }
        @if verdicts.is_empty() && shown.cycle.is_some() { p { "It is not in the pool now." } }
        @for verdict in verdicts { p { (it_is(shown)) " " (verdict) "." } }
        @if let Some((cycle, node)) = listed {
            p { "It runs " (count(node.running.len(), "job")) ". Free: " (node.free) " (of " (node.total) ")." }
            @if !node.running.is_empty() {
                (table(&["Whose", "Uses", "#Has run for"], html! { @for job in node.running.iter().take(MAX_ROWS) { tr {
                    td.words { @if let Some(class) = job.class.and_then(|it| cycle.snapshot.job_classes.get(it as usize)) { (class) } }
                    td.tight { (job.size) }
                    td.number { (cycle.now - job.started.min(cycle.now)) }
                } } }))
            }
        }
        h2 { (decisions::heading(shown)) }
        (decisions::log(&actions))
    };
    Ok(page(name, shown, false, content))
}
