//! Each decision, with its reason.

use maud::{Markup, html};
use polder_journal::LoggedAction;

use super::{MAX_ROWS, node_cell, page};
use crate::board::{Actions, Shown};
use crate::kit::{Pager, Query, address, moment, prose, table};
use crate::routes::{HttpError, PageRequest};

/// Few enough that the actions below them are not lost from sight.
const HOLDS_ON_A_PAGE: usize = 25;

pub(crate) fn decisions(visit: &PageRequest) -> Result<Markup, HttpError> {
    let PageRequest { shown, query, .. } = visit;
    let mut holds: Vec<_> = shown.report.holds.iter().collect();
    holds.sort_by_key(|hold| std::cmp::Reverse(hold.idle_cores));
    let pager = Pager::new(query, "holds", holds.len(), HOLDS_ON_A_PAGE)?;
    let content = html! {
        @if !holds.is_empty() {
            h2 { @if shown.report.acting { "Holds in force" } @else { "Holds that would be in force" } }
            (pager.around(table(&["Node", "#Idle cores", "Why"], html! { @for hold in &holds[pager.range.clone()] { tr data-key=(hold.node) {
                (node_cell(&hold.node))
                td.number { (hold.idle_cores) }
                td.words { (hold.reason) }
            } } })))
        }
        (log(shown, query, &visit.actions(&[], MAX_ROWS as u32)?))
    };
    Ok(page("Decisions", shown, content))
}

pub fn heading(shown: &Shown) -> &'static str {
    if shown.report.acting {
        "What polder did, and why"
    } else {
        "What polder would have done, and why"
    }
}

/// It is paged by the actions' ids, so that an older page stands still while new ones are added.
pub fn log(shown: &Shown, query: &Query, Actions { actions, older }: &Actions) -> Markup {
    let link = |before: &str| query.with(&[("before", before)]) + "#outcome";
    html! {
        h2 { (heading(shown)) }
        (query.choices("outcome", query.text("outcome"), [("", "All"), ("failed", "Only failures")]))
        (rows(actions))
        p.pager {
            @if !query.text("before").is_empty() { a href=(link("")) { "Newest actions" } }
            @if let Some(older) = older { a rel="next" href=(link(&older.to_string())) { "Older actions" } }
            @else if !actions.is_empty() { span.soft { "The journal has none older." } }
        }
    }
}

pub fn rows(actions: &[LoggedAction]) -> Markup {
    if actions.is_empty() {
        return html! { p.empty { "The journal has no such action." } };
    }
    table(
        &["When (UTC)", "Outcome", "What", "Why"],
        html! { @for logged in actions.iter().rev() { tr data-key=(logged.id) {
            @let action = &logged.decision.action;
            td.tight { (moment(logged.at)) }
            td.tight.failed[logged.error.is_some()] { @if logged.outcome == "dry_run" { "not done" } @else { (logged.outcome) } }
            td.words { a href=(address("node", "name", action.node())) { (prose(&action.to_string())) } }
            td.words {
                (prose(&logged.decision.reason.to_string()))
                @if let Some(error) = &logged.error { div { span.failed { "It failed: " } (prose(error)) } }
            }
        } } },
    )
}
