//! The dashboard's pages. Their links are relative, so a proxy may serve them under any path.

mod decisions;
mod drains;
mod farm;
mod history;
mod map;
mod nodes;
mod queue;
mod shares;
mod widths;

use maud::{Markup, html};
use polder_model::count;

pub(crate) use self::decisions::decisions;
pub(crate) use self::farm::farm;
pub(crate) use self::history::history;
pub(crate) use self::nodes::{node, nodes};
pub(crate) use self::queue::queue;
pub(crate) use self::shares::shares;
use crate::board::Shown;
use crate::kit::{Frame, Query, Unit, address, moment, warning};

const LINKS: [(&str, &str); 6] = [
    ("./", "Farm"),
    ("nodes", "Nodes"),
    ("queue", "Queue"),
    ("shares", "Shares"),
    ("decisions", "Decisions"),
    ("history", "History"),
];
/// On one page of a list. More would be slow to draw.
const MAX_ROWS: usize = 200;

/// A page that is kept up to date about as often as the loop runs.
fn page(title: &str, shown: &Shown, content: Markup) -> Markup {
    let update_s = if shown.is_simulated { 5 } else { shown.report.interval_s.0.clamp(2, 60) };
    page_updated_every(Some(update_s), title, shown, content)
}

fn page_updated_every(
    update_s: Option<i64>,
    title: &str,
    shown: &Shown,
    content: Markup,
) -> Markup {
    let (report, doubts) = (&shown.report, shown.doubts());
    let mode = match (report.acting, report.paused) {
        (_, true) => "Paused",
        (true, _) => "Acting",
        (false, _) => "Observing",
    };
    let age = report.fresh_at.map(|it| shown.now() - it);
    let corner = html! {
        strong { (mode) } " · "
        @if shown.is_simulated { "simulated farm, at " (moment(report.at)) }
        @else if let Some(seen_at) = report.seen_at { "data of " (moment(seen_at)) " UTC" }
        @else { "no data yet" }
    };
    let seen = age.map_or("has not been read in full yet".into(), |age| {
        format!("was last read in full {age} ago")
    });
    let script = Some("page.js");
    Frame { title, links: &LINKS, corner: Some(corner), script, update_s }.around(html! {
        @if !doubts.is_empty() { (warning(&format!("The data is stale: the farm {seen}. Meanwhile polder removes nothing."), &doubts)) }
        @if !report.faults.is_empty() { (warning(&format!("The last cycle had {}.", count(report.faults.len(), "fault")), &report.faults)) }
        @if report.paused { p.notice { "polder is paused, and starts nothing new. " code { "polder resume" } " ends that." } }
        @else if !report.acting { p.notice { "polder only observes. The holds and orders here are what it would do with " code { "--act" } "." } }
        (content)
    })
}

pub(crate) fn refusal(cause: &str, path: &str) -> Markup {
    // A wrong address may lie deeper than any page does.
    let up = "../".repeat(path.matches('/').count().saturating_sub(1));
    let links = LINKS.map(|(address, name)| (format!("{up}{address}"), name));
    let links = links.each_ref().map(|(address, name)| (&**address, *name));
    Frame { title: "Not shown", links: &links, ..Frame::default() }
        .around(warning("This page cannot be shown.", &[cause.into()]))
}

fn number(value: u64) -> String {
    Unit::Number.show(value as f64)
}

fn node_cell(name: &str) -> Markup {
    html! { td.name { a href=(address("node", "name", name)) { (name) } } }
}

/// `kept` is a parameter that a new search leaves as it is.
fn search(query: &Query, kept: Option<&str>, prompt: &str, verb: &str) -> Markup {
    html! { form role="search" {
        input name="q" value=(query.text("q")) placeholder=(prompt) aria-label=(prompt);
        @if let Some(key) = kept { input type="hidden" name=(key) value=(query.text(key)); }
        button { (verb) }
    } }
}
