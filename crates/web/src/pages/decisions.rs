//! Each decision, with its reason.

use maud::{Markup, html};
use polder_journal::LoggedAction;

use super::{MAX_ROWS, page};
use crate::board::Shown;
use crate::kit::{address, moment, table};
use crate::routes::{HttpError, PageRequest};

pub(crate) fn decisions(
    PageRequest { board, shown, .. }: &PageRequest,
) -> Result<Markup, HttpError> {
    let mut holds: Vec<_> = shown.report.holds.iter().collect();
    holds.sort_by_key(|hold| std::cmp::Reverse(hold.idle_cores));
    let content = html! {
        @if !holds.is_empty() {
            h2 { @if shown.report.acting { "Holds in force" } @else { "Holds that would be in force" } }
            (table(&["Node", "#Idle cores", "Why"], html! { @for hold in holds.iter().take(MAX_ROWS) { tr {
                td.tight { a href=(address("node", "name", &hold.node)) { (hold.node) } }
                td.number { (hold.idle_cores) }
                td.words { (hold.reason) }
            } } }))
            @if holds.len() > MAX_ROWS { p.soft { (holds.len() - MAX_ROWS) " more are in " a href="v1/status" { "the JSON" } "." } }
        }
        h2 { (heading(shown)) }
        (log(&board.actions(None, MAX_ROWS as u32)?))
    };
    Ok(page("Decisions", shown, false, content))
}

pub fn heading(shown: &Shown) -> &'static str {
    if shown.report.acting {
        "What polder did, and why"
    } else {
        "What polder would have done, and why"
    }
}

pub fn log(actions: &[LoggedAction]) -> Markup {
    if actions.is_empty() {
        return html! { p.empty { "Nothing so far." } };
    }
    table(
        &["What", "Why", "Outcome", "When (UTC)"],
        html! { @for logged in actions.iter().rev() { tr {
            @let action = &logged.decision.action;
            td.words { a href=(address("node", "name", action.node())) { (action) } }
            td.words { (logged.decision.reason) }
            @match (&logged.error, &*logged.outcome) {
                (Some(error), _) => td.words { strong { "failed: " } (error) },
                (None, "dry_run") => td.tight { "not done" },
                (None, outcome) => td.tight { (outcome) },
            }
            td.tight { (moment(logged.at)) }
        } } },
    )
}
