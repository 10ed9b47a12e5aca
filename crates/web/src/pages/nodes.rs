//! The list of nodes, and all that is known of one.

use axum::http::StatusCode;
use maud::{Markup, html};
use polder_control::{Cores, Cycle, NodeCores};
use polder_model::{Node, count};
use polder_plan::RentalStatus;

use super::{MAX_ROWS, decisions, map, node_cell, number, page, search};
use crate::board::Shown;
use crate::kit::{BadQuery, Pager, Query, address, moment, prose, table};
use crate::routes::{HttpError, PageRequest};
use crate::subject::Subject;

const ACTIONS_ON_A_PAGE: u32 = 30;

fn it_is(shown: &Shown) -> &'static str {
    match (shown.report.sees_pool(), shown.report.acting) {
        (false, _) => "When last seen, it was",
        (true, true) => "It is",
        (true, false) => "If polder acted, it would be",
    }
}

pub(crate) fn nodes(PageRequest { shown, query, .. }: &PageRequest) -> Result<Markup, HttpError> {
    let (wanted, state) = (query.text("q").to_lowercase(), query.text("state"));
    let has = |node: &NodeCores, state: &str| {
        state.is_empty() || node.cores.states().any(|(name, _)| name == state)
    };
    let mut found: Vec<_> =
        shown.nodes.iter().filter(|node| node.name.to_lowercase().contains(&wanted)).collect();
    let states = [""].into_iter().chain(Cores::NAMES).filter_map(|choice| {
        let nodes = found.iter().filter(|node| has(node, choice)).count();
        let name = if choice.is_empty() { "All".into() } else { format!("With {choice} cores") };
        (nodes > 0 || choice == state)
            .then(|| (choice, format!("{name} ({})", number(nodes as u64))))
    });
    let states = query.choices("state", state, states);
    found.retain(|node| has(node, state));
    let pager = Pager::new(query, "from", found.len(), MAX_ROWS)?;
    let content = html! {
        (search(query, Some("state"), "Part of a name", "Find"))
        (states)
        @if shown.cycle.is_none() { p.empty { "The pool has not answered yet." } }
        @else if found.is_empty() { p.empty { "No node matches." } } @else {
            (pager.around(table(&["Node", "", "Cores", it_is(shown)], html! { @for node in &found[pager.range.clone()] { tr data-key=(node.name) {
                (node_cell(&node.name))
                td { span.tile { (map::fill(node.cores)) } }
                td.tight { (node.cores) }
                td.words { (prose(&Subject::find(shown, &node.name).verdicts().join("; "))) }
            } } })))
        }
    };
    Ok(page("Nodes", shown, content))
}

pub(crate) fn node(visit: &PageRequest) -> Result<Markup, HttpError> {
    let (PageRequest { shown, query, .. }, name) = (visit, visit.query.text("name"));
    let subject = Subject::find(shown, name);
    let (verdicts, names) = (subject.verdicts(), subject.names());
    let ever = polder_journal::ActionFilter { names: &names, ..Default::default() };
    let is_known = !verdicts.is_empty() || !subject.nodes.is_empty();
    if !is_known && visit.board.actions(ever, 1)?.actions.is_empty() {
        return Err(HttpError(
            StatusCode::NOT_FOUND,
            format!("polder knows no node {name:?}; search under Nodes"),
        ));
    }
    let content = html! {
        h1 { (name) }
        @if !is_known && shown.cycle.is_some() { p { "It is not in the pool now." } }
        @for verdict in verdicts { p { (it_is(shown)) " " (prose(&verdict)) "." } }
        @if let Some(rental) = subject.rental { (terms(rental)) }
        @match (&subject.nodes[..], &shown.cycle) {
            ([node], Some(cycle)) => (jobs(node, cycle, query)?),
            ([_, ..], _) => {
                p { "In the pool, it is these nodes:" }
                ul { @for node in &subject.nodes { li { a href=(address("node", "name", &node.name)) { (node.name) } } } }
            },
            _ => {},
        }
        (decisions::log(shown, query, &visit.actions(&names, ACTIONS_ON_A_PAGE)?))
    };
    Ok(page(name, shown, content))
}

fn terms(rental: &RentalStatus) -> Markup {
    html! { p {
        "It is from the provider " (rental.provider) @if !rental.zone.is_empty() { ", in " (rental.zone) } "."
        @if let Some(usd) = rental.usd_per_hour { " It costs " (usd) " an hour." }
        @if let Some(end) = rental.ends_at { " It ends by " (moment(end)) " UTC at the latest." }
    } }
}

fn jobs(
    node: &Node,
    Cycle { snapshot, now, .. }: &Cycle,
    query: &Query,
) -> Result<Markup, BadQuery> {
    let pager = Pager::new(query, "jobs", node.running.len(), MAX_ROWS)?;
    Ok(html! {
        p { "It runs " (count(node.running.len(), "job")) ". Free: " (node.free) " (of " (node.total) ")." }
        @if !node.running.is_empty() {
            (pager.around(table(&["Owner", "Uses", "#Has run for"], html! { @for job in &node.running[pager.range.clone()] { tr {
                td.words {
                    @if let Some(class) = job.class.and_then(|class| snapshot.job_classes.get(class as usize)) { (class) }
                    @if let Some(id) = &job.id { span.soft { " job " (id) } }
                }
                td.tight { (job.size) }
                td.number { (*now - job.started.min(*now)) }
            } } })))
        }
    })
}
