//! The dashboard's pages. Their links are relative, so a proxy may serve them under any path.

mod decisions;
mod drains;
mod farm;
mod history;
mod map;
mod nodes;
mod queue;

use maud::{Markup, html};
use polder_model::count;

pub(crate) use self::decisions::decisions;
pub(crate) use self::farm::farm;
pub(crate) use self::history::history;
pub(crate) use self::nodes::{node, nodes};
pub(crate) use self::queue::queue;
use crate::board::Shown;
use crate::kit::{Frame, Unit, moment, warning};

const LINKS: [(&str, &str); 5] = [
    ("./", "Farm"),
    ("nodes", "Nodes"),
    ("queue", "Queue"),
    ("decisions", "Decisions"),
    ("history", "History"),
];
/// More would be slow to draw, and could not be read.
const MAX_ROWS: usize = 200;

/// A page with a form is not loaded again by itself, since that would undo the typing. So a page
/// gives times and no ages, and its style sheet marks it as old once another cycle is due.
fn page(title: &str, shown: &Shown, has_form: bool, content: Markup) -> Markup {
    let (report, doubts) = (&shown.report, shown.doubts());
    let mode = match (report.acting, report.paused) {
        (_, true) => "Paused",
        (true, _) => "Acting",
        (false, _) => "Observing",
    };
    let age = report.fresh_at.map(|it| shown.now() - it);
    let period_s = if shown.is_simulated { 5 } else { report.interval_s.0.clamp(10, 60) };
    let corner = html! {
        span.current { strong { (mode) } " · " }
        span.old { strong { "Old page; reload it" } " · " }
        @if shown.is_simulated { "simulated farm, at " (moment(report.at)) }
        @else if let Some(seen_at) = report.seen_at { "data of " (moment(seen_at)) " UTC" }
        @else { "no data yet" }
    };
    let corner = html! { span.ages style={ "--current-for:" (2 * period_s) "s" } { (corner) } };
    let refresh_s = (!has_form).then_some(period_s);
    let seen = age.map_or("has not been seen whole yet".into(), |age| {
        format!("was last seen whole {age} ago")
    });
    Frame { title, links: &LINKS, corner: Some(corner), refresh_s }.around(html! {
        @if !doubts.is_empty() { (warning(&format!("The data is stale: the farm {seen}. Meanwhile polder removes nothing."), &doubts)) }
        @if !report.faults.is_empty() { (warning(&format!("The last cycle had {}.", count(report.faults.len(), "fault")), &report.faults)) }
        @if report.paused { p.notice { "polder is paused, and starts nothing new. " code { "polder resume" } " ends that." } }
        @else if !report.acting { p.notice { "polder only observes. The holds and orders here are what it would do with " code { "--act" } "." } }
        (content)
    })
}

pub(crate) fn refusal(cause: &str) -> Markup {
    Frame { title: "Not shown", links: &LINKS, ..Frame::default() }
        .around(warning("This page cannot be shown.", &[cause.into()]))
}

fn number(value: u64) -> String {
    Unit::Number.show(value as f64)
}

fn search(path: &str, text: &str, prompt: &str, verb: &str) -> Markup {
    html! { form action=(path) role="search" { input name="q" value=(text) placeholder=(prompt) aria-label=(prompt); button { (verb) } } }
}
