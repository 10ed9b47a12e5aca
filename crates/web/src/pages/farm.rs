//! The farm at a glance.

use maud::{Markup, html};
use polder_control::{Gpus, MetricsBucket};
use polder_journal::ActionFilter;
use polder_model::{Seconds, count};
use polder_plan::CloudStatus;

use super::{decisions, drains, history, map, number, page};
use crate::board::Shown;
use crate::charts;
use crate::kit::{Figure, Unit, figures, prose, table};
use crate::routes::{HttpError, PageRequest};

const UNKNOWN: &str = "?";
const LATEST_ACTIONS: u32 = 8;

pub(crate) fn farm(visit: &PageRequest) -> Result<Markup, HttpError> {
    let (PageRequest { board, shown, query, .. }, span) = (visit, visit.span()?);
    let history = board.history_to_draw(span, shown)?;
    let day = MetricsBucket::sum(&board.history(Seconds::days(1), shown)?.buckets);
    let latest = board.actions(ActionFilter::default(), LATEST_ACTIONS)?;
    let content = html! {
        (figures(&headlines(shown, &day)))
        @if shown.cycle.is_some() { (map::map(&shown.nodes)) }
        @if let Some(status) = &shown.report.drains { (drains::drains(status, query, shown.report.at)?) }
        (history::spans(query, span))
        div.charts { (charts::cores(&history)) (charts::waiting(&history)) (charts::longest_waits(&history)) }
        @if let Some(cloud) = &shown.report.cloud { (budgets(cloud)) }
        h2 { (decisions::heading(shown)) }
        (decisions::rows(&latest.actions))
        @if let Some(older) = latest.older { p.pager { a href={ "decisions?before=" (older) "#outcome" } { "Older actions" } } }
        @if !shown.report.notices.is_empty() {
            h2 { "Notes" }
            ul { @for notice in &shown.report.notices { li { (prose(notice)) } } }
        }
    };
    Ok(page("Farm", shown, content))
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
    let gpus = shown.cycle.as_ref().map(|cycle| Gpus::of_pool(&cycle.snapshot)).unwrap_or_default();
    if let (busy, all @ 1..) = (gpus.busy, gpus.total()) {
        let value = Unit::Percent.show(100.0 * busy as f64 / all as f64);
        let note = format!("{} of the {} in the pool", number(busy), number(all));
        figures.push(of_pool(value, "of GPUs are busy", note));
    }
    if let Some(energy) = &report.energy {
        let machines = shown.nodes.iter().filter(|node| node.cores.asleep > 0).count();
        let note = format!("{} of the farm; {}", share(cores.asleep), count(machines, "machine"));
        figures.push(of_pool(number(cores.asleep), "cores asleep", note));
        let note = format!(
            "{} kW now",
            Unit::Number.show((energy.always_on_watts - energy.watts) / 1000.0)
        );
        figures.push(Figure::new(Unit::Number.show(day.kwh_saved), "kWh saved in 24 hours", note));
    }
    if let Some(cloud) = &report.cloud {
        let in_pool = shown.nodes.iter().filter(|node| node.cores.rented > 0).count();
        let note = match cloud.rentals.len().saturating_sub(in_pool) {
            0 => count(in_pool, "machine"),
            others => format!("{}, and {others} not in the pool", count(in_pool, "machine")),
        };
        figures.push(of_pool(number(cores.rented), "cores rented", note));
        let note = count(cloud.today.preemptions, "preemption");
        figures.push(Figure::new(Unit::Usd.show(cloud.today.usd()), "spent today", note));
    }
    figures
}

fn budgets(cloud: &CloudStatus) -> Markup {
    html! {
        @if !cloud.budgets.is_empty() {
            h2 { "Budgets" }
            (table(&["Period", "#Spent", "#Committed", "#Limit", ""], html! { @for it in &cloud.budgets { tr {
                td.name { (it.period.current()) }
                @for usd in [it.spent_usd, it.committed_usd, it.limit_usd] { td.number { (Unit::Usd.show(usd.0)) } }
                td { meter value=(it.spent_usd.0) max=(it.limit_usd.0) {} }
            } } }))
        }
        @for setback in &cloud.setbacks { p.notice { "Not being tried: " (prose(&setback.to_string())) "." } }
    }
}
