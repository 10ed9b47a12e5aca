//! The farm at a glance.

use maud::{Markup, html};
use polder_control::MetricsBucket;
use polder_model::{Seconds, count};
use polder_plan::CloudStatus;

use super::{decisions, drains, map, number, page};
use crate::board::Shown;
use crate::charts;
use crate::kit::{Figure, Unit, figures, table};
use crate::routes::{HttpError, PageRequest};

const UNKNOWN: &str = "?";

pub(crate) fn farm(PageRequest { board, shown, .. }: &PageRequest) -> Result<Markup, HttpError> {
    let (history, actions) = (board.history(Seconds::days(1), shown)?, board.actions(None, 8)?);
    let content = html! {
        (figures(&headlines(shown, &MetricsBucket::sum(&history.buckets))))
        @if shown.cycle.is_some() { (map::map(&shown.nodes)) }
        @if let Some(status) = &shown.report.drains { (drains::drains(status, shown.report.at)) }
        div.charts { (charts::cores(&history)) (charts::waiting(&history)) (charts::held(&history)) }
        @if let Some(cloud) = &shown.report.cloud { (budgets(cloud)) }
        h2 { (decisions::heading(shown)) }
        (decisions::log(&actions))
        @if !shown.report.notices.is_empty() {
            h2 { "Notes" }
            ul { @for notice in &shown.report.notices { li { (notice) } } }
        }
    };
    Ok(page("Farm", shown, false, content))
}

fn headlines(shown: &Shown, day: &MetricsBucket) -> Vec<Figure> {
    let (report, cores) = (&shown.report, shown.report.farm.cores);
    let share = |part: u64| Unit::Percent.show(100.0 * part as f64 / cores.own() as f64);
    let jobs = |jobs: u64| match jobs {
        _ if report.sees_all_jobs() => number(jobs),
        1.. if report.sees_pool() => format!("at least {}", number(jobs)),
        _ => UNKNOWN.into(),
    };
    let (held, label) = match report.acting {
        true => (cores.held, "cores held idle"),
        false => (report.farm.supposed_held_cores, "cores would be held idle"),
    };
    let of_pool = |value: String, label: &str, note: String| match report.sees_pool() {
        true => Figure::new(value, label, note),
        false => Figure::new(UNKNOWN.into(), label, "the pool does not answer"),
    };
    let mut figures = vec![
        of_pool(
            share(cores.busy),
            "of the farm is busy",
            format!("{} of {} cores", number(cores.busy), number(cores.own())),
        ),
        of_pool(
            jobs(report.farm.waiting_jobs),
            if report.farm.waiting_jobs == 1 { "job waits" } else { "jobs wait" },
            format!("{} running", jobs(report.farm.running_jobs)),
        ),
        of_pool(
            number(held),
            label,
            format!("{} of the farm; {}", share(held), count(report.holds.len(), "hold")),
        ),
    ];
    if let Some(energy) = &report.energy {
        let note = format!(
            "{} kW now",
            Unit::Number.show((energy.always_on_watts - energy.watts) / 1000.0)
        );
        figures.push(Figure::new(Unit::Number.show(day.kwh_saved), "kWh saved in 24 hours", note));
    }
    if let Some(cloud) = &report.cloud {
        let note = format!(
            "{}; {}",
            count(cloud.rentals.len(), "machine"),
            count(cloud.today.preemptions, "preemption")
        );
        figures.push(Figure::new(Unit::Usd.show(cloud.today.usd()), "spent today", note));
    }
    figures
}

fn budgets(cloud: &CloudStatus) -> Markup {
    html! {
        @if !cloud.budgets.is_empty() {
            h2 { "Budgets" }
            (table(&["Period", "#Spent", "#Committed", "#Limit", "Used"], html! { @for it in &cloud.budgets { tr {
                td.tight { (it.period.current()) }
                @for usd in [it.spent_usd, it.committed_usd, it.limit_usd] { td.number { (Unit::Usd.show(usd.0)) } }
                td { meter value=(it.spent_usd.0) max=(it.limit_usd.0) {} }
            } } }))
        }
        @for setback in &cloud.setbacks { p.notice { "Not being tried: " (setback) "." } }
    }
}
