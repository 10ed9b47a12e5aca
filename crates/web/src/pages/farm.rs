//! The farm at a glance.

use maud::{Markup, html};
use polder_control::Stretch;
use polder_model::{Seconds, count};
use polder_plan::CloudStatus;

use super::{decisions, map, number, page};
use crate::board::Shown;
use crate::charts;
use crate::kit::{Figure, Unit, figures, table};
use crate::routes::{Refusal, Visit};

pub(crate) fn farm(Visit { board, shown, .. }: &Visit) -> Result<Markup, Refusal> {
    let (history, actions) = (board.history(Seconds::days(1), shown)?, board.actions(None, 8)?);
    let content = html! {
        (figures(&headlines(shown, &Stretch::sum(&history.stretches))))
        (map::map(&shown.nodes))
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

fn headlines(shown: &Shown, day: &Stretch) -> Vec<Figure> {
    let (report, cores) = (&shown.report, shown.report.farm.cores);
    let share = |part: u64| Unit::Percent.show(100.0 * part as f64 / cores.own() as f64);
    let held = if report.acting { "cores held idle" } else { "cores would be held idle" };
    let mut figures = vec![
        Figure::new(
            share(cores.busy),
            "of the farm is busy",
            format!("{} of {} cores", number(cores.busy), number(cores.own())),
        ),
        Figure::new(
            number(report.farm.waiting_jobs),
            if report.farm.waiting_jobs == 1 { "job waits" } else { "jobs wait" },
            format!("{} running", number(report.farm.running_jobs)),
        ),
        Figure::new(
            number(cores.held),
            held,
            format!("{} of the farm; {}", share(cores.held), count(report.holds.len(), "hold")),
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
