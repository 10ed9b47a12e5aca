//! Every chart, over a chosen time.

use maud::{Markup, html};
use polder_model::Seconds;

use super::page;
use crate::charts;
use crate::routes::{HttpError, PageRequest};

const SPANS: [(i64, &str); 5] =
    [(6, "6 hours"), (24, "Day"), (7 * 24, "Week"), (30 * 24, "Month"), (365 * 24, "Year")];

pub(crate) fn history(visit: &PageRequest) -> Result<Markup, HttpError> {
    let (span, policy) = (visit.span()?, &visit.shown.policy);
    let history = visit.board.history(span, visit.shown)?;
    let of_jobs = [
        charts::cores,
        charts::running,
        charts::waiting,
        charts::waits,
        charts::longest_waits,
        charts::drains,
        charts::held,
    ];
    let content = html! {
        nav aria-label="Span" {
            @for (hours, name) in SPANS {
                a href={ "history?span=" (hours) "h" } aria-current=[(Seconds::hours(hours) == span).then_some("true")] { (name) }
            }
        }
        div.charts {
            @for chart in of_jobs { (chart(&history)) }
            @for chart in charts::of_levers(&history, !policy.power.machines.is_empty(), &policy.cloud) { (chart) }
        }
        p {
            "Times are in UTC, in steps of " (history.step_s) ". The same time as "
            a href={ "report?span=" (span.0) "s" } { "a report" } " or as "
            a href={ "history.csv?span=" (span.0) "s" } { "CSV" } "."
        }
    };
    Ok(page("History", visit.shown, false, content))
}
