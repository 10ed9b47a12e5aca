//! How jobs of each width fare, now and over the last day.

use maud::{Markup, html};
use polder_control::{Cycle, MetricsBucket, WIDTHS, WidthSums, width_of};
use polder_model::{Resources, Seconds};

use super::number;
use crate::charts::width_in_words;
use crate::kit::table;

pub(super) fn widths(cycle: &Cycle, day: &MetricsBucket) -> Markup {
    let header = [
        "Jobs of",
        "#Running",
        "#Waiting",
        "#Oldest has waited",
        "#Started in 24 hours",
        "#Time waited per start",
    ];
    table(
        &header,
        html! {
            @for (position, (_, width)) in WIDTHS.iter().enumerate() {
                (row(&width_in_words(width), cycle, day.widths.get(position), |size| width_of(size.cores) == position))
            }
            (row("any width, with GPUs", cycle, None, |size| size.gpus > 0))
        },
    )
}

/// Nothing, if there has been no such job.
fn row(
    name: &str,
    Cycle { snapshot, now, .. }: &Cycle,
    day: Option<&WidthSums>,
    is_one: impl Fn(Resources) -> bool,
) -> Markup {
    let jobs = snapshot.nodes.iter().flat_map(|node| &node.running);
    let running = jobs.filter(|job| is_one(job.size)).count() as u64;
    let groups = snapshot.demand.iter().filter(|demand| is_one(demand.request));
    let waiting = groups.clone().map(|demand| demand.count).fold(0, u64::saturating_add);
    let oldest = groups.map(|demand| (*now - demand.waiting_since).0.max(0)).max();
    html! { @if running > 0 || waiting > 0 || day.is_some_and(|day| day.started > 0) { tr {
        td.name { (name) }
        td.number { (number(running)) }
        td.number { (number(waiting)) }
        td.number { @if let Some(seconds) = oldest { (Seconds::about(seconds as f64)) } }
        td.number { @if let Some(day) = day { (number(day.started)) } }
        td.number { @if let Some(seconds) = day.and_then(WidthSums::mean_wait_s) { (Seconds::about(seconds)) } }
    } } }
}
