//! Every chart, over a chosen time.

use maud::{Markup, html};
use polder_model::Seconds;

use super::page_updated_every;
use crate::charts;
use crate::kit::Query;
use crate::routes::{HttpError, PageRequest};

const SPANS: [(i64, &str); 6] = [
    (1, "Hour"),
    (6, "6 hours"),
    (24, "Day"),
    (7 * 24, "Week"),
    (30 * 24, "Month"),
    (365 * 24, "Year"),
];
/// History has no finer steps.
const UPDATE_S: i64 = 60;

pub(super) fn spans(query: &Query, chosen: Seconds) -> Markup {
    let chosen = format!("{}h", chosen.0 as f64 / 3600.0);
    query.choices("span", &chosen, SPANS.map(|(hours, name)| (format!("{hours}h"), name)))
}

pub(crate) fn history(visit: &PageRequest) -> Result<Markup, HttpError> {
    let (span, policy) = (visit.span()?, &visit.shown.policy);
    let history = visit.board.history_to_draw(span, visit.shown)?;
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
        (spans(&visit.query, span))
        div.charts {
            @for chart in of_jobs { (chart(&history)) }
            @for chart in charts::of_gpus(&history) { (chart) }
            @for chart in charts::of_levers(&history, !policy.power.machines.is_empty(), &policy.cloud) { (chart) }
        }
        p {
            "Times are in UTC, in steps of " (history.step_s) ". The same time as "
            a href={ "report?span=" (span.0) "s" } { "a report" } " or as "
            a href={ "history.csv?span=" (span.0) "s" } { "CSV" } "."
        }
    };
    Ok(page_updated_every(Some(UPDATE_S), "History", visit.shown, content))
}
