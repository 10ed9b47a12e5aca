//! What polder saved and cost on a real farm, as a page and as CSV.

use polder_control::{Cores, MetricsBucket, WIDTHS};
use polder_journal::History;
use polder_model::{CloudPolicy, PowerPolicy, Seconds, count};
use polder_plan::DrainCosts;

use crate::charts;
use crate::kit::{Cell, Chart, ChartKind, Figure, Series, Sheet, Table, Unit, moment};

const MOST_ROWS: i64 = 62;

fn hours(seconds: u64) -> f64 {
    seconds as f64 / 3600.0
}

fn held_percent(bucket: &MetricsBucket) -> f64 {
    100.0 * bucket.core_seconds.held as f64 / bucket.core_seconds.own() as f64
}

pub fn report(history: &History, power: &PowerPolicy, cloud: &CloudPolicy) -> Sheet {
    let (sum, coarse) = (MetricsBucket::sum(&history.buckets), charts::coarser(history, MOST_ROWS));
    let time = |seconds: u64| Seconds::about(seconds as f64);
    let fine = &charts::for_drawing(history);
    let mut charts =
        vec![trade_off(&coarse), charts::cores(fine), charts::waits(history), charts::held(fine)];
    charts.extend(charts::of_levers(fine, !power.machines.is_empty(), cloud));
    Sheet {
        title: "What polder saved".into(),
        lead: format!(
            "From {} to {} UTC. polder watched the farm for {} of that, and acted for {}.",
            moment(history.buckets.first().map_or(history.from, |it| it.start)),
            moment(history.until),
            time(sum.seen_s),
            time(sum.acting_s),
        ),
        figures: headlines(&sum, &power.currency),
        charts,
        table: summary(&coarse),
        method: [
            "Cores and jobs are counted in each cycle. Time in which the data was stale is left out.",
            "Energy follows from the configured watts, against leaving on the machines that polder put to sleep. Nothing is metered.",
            "Spending follows from the configured prices. The cloud's own bill may differ.",
            "A mean wait is the time that jobs spent waiting, shared among those that started.",
            "What holds save cannot be measured on a live farm. `polder simulate --trace` plays your own history with and without them.",
        ].map(String::from).into(),
        ..Sheet::default()
    }
}

fn headlines(sum: &MetricsBucket, currency: &str) -> Vec<Figure> {
    let (number, cores, multi_core) =
        (|it| Unit::Number.show(it), sum.core_seconds, sum.multi_core());
    let mut figures = Vec::new();
    if sum.acting_s > 0 && (sum.kwh_used > 0.0 || cores.asleep > 0) {
        let share = Unit::Percent.show(100.0 * sum.kwh_saved / (sum.kwh_saved + sum.kwh_used));
        figures.push(Figure::new(
            number(hours(cores.asleep)),
            "core-hours asleep",
            "whoever switched them off",
        ));
        figures.push(Figure::new(
            number(sum.kwh_saved),
            "kWh saved",
            format!("{share} of what those machines would use"),
        ));
    }
    if sum.acting_s > 0 && sum.electricity_saved != 0.0 {
        let carbon =
            (sum.co2_kg_saved > 0.0).then(|| format!("and {} kg of CO₂", number(sum.co2_kg_saved)));
        let value = format!("{} {currency}", number(sum.electricity_saved));
        figures.push(Figure::new(
            value.trim().into(),
            "of electricity saved",
            carbon.unwrap_or_default(),
        ));
    }
    let DrainCosts { drained_core_hours, capped_core_hours, cap_saved } = sum.drain_costs;
    if capped_core_hours > 0.0 {
        let money = format!("{} {currency}", number(cap_saved.cost));
        let note = format!(
            "{} and {} kg of CO₂, for {} core-hours lost",
            money.trim(),
            number(cap_saved.co2_kg),
            number(capped_core_hours)
        );
        figures.push(Figure::new(number(cap_saved.kwh), "kWh saved by power caps", note));
    }
    if drained_core_hours > 0.0 {
        figures.push(Figure::new(
            number(drained_core_hours),
            "core-hours lost to drains and rolls",
            "that waiting jobs would have used",
        ));
    }
    let wait =
        multi_core.mean_wait_s().map(|it| format!("after a mean wait of {}", Seconds::about(it)));
    figures.push(Figure::new(
        number(multi_core.started as f64),
        "multi-core jobs started",
        wait.unwrap_or_default(),
    ));
    if sum.acting_s > 0 {
        let share = format!("{} of the farm", Unit::Percent.show(held_percent(sum)));
        figures.push(Figure::new(number(hours(cores.held)), "core-hours held idle", share));
    }
    if sum.acting_s < sum.seen_s && sum.supposed_held_core_seconds > 0 {
        figures.push(Figure::new(
            number(hours(sum.supposed_held_core_seconds)),
            "core-hours would have been held",
            "while polder only observed",
        ));
    }
    if cores.rented > 0 || sum.spent_usd > 0.0 {
        let note = format!(
            "for {} core-hours; {}",
            number(hours(cores.rented)),
            count(sum.preemptions, "preemption")
        );
        figures.push(Figure::new(Unit::Usd.show(sum.spent_usd), "spent on rented machines", note));
    }
    figures
}

fn trade_off(history: &History) -> Chart {
    let acted = history.buckets.iter().filter(|bucket| bucket.acting_s > 0);
    let points =
        acted.filter_map(|it| Some((it.multi_core().mean_wait_s()?, held_percent(it)))).collect();
    Chart {
        title: "Waste against wait".into(),
        note: "The share of the farm that holds kept idle, against multi-core jobs' mean wait."
            .into(),
        x: Unit::Duration,
        y: Unit::Percent,
        series: vec![Series {
            name: format!("each {}", history.step_s),
            style: 0,
            points,
            is_unjoined: true,
        }],
        kind: ChartKind::Marks,
    }
}

fn summary(history: &History) -> Table {
    let header = [
        "From (UTC)",
        "Busy core-hours",
        "Held",
        "Asleep",
        "Rented",
        "Multi-core jobs started",
        "Their mean wait",
        "kWh saved",
        "Spent",
    ];
    let row = |it: &MetricsBucket| {
        let cores = it.core_seconds;
        let mut row = vec![Cell::Text(moment(it.start))];
        row.extend(
            [cores.busy, cores.held, cores.asleep, cores.rented]
                .map(|it| Cell::Number(Unit::Number, hours(it))),
        );
        row.push(Cell::Number(Unit::Number, it.multi_core().started as f64));
        row.push(Cell::Number(Unit::Duration, it.multi_core().mean_wait_s().unwrap_or(f64::NAN)));
        row.extend([
            Cell::Number(Unit::Number, it.kwh_saved),
            Cell::Number(Unit::Usd, it.spent_usd),
        ]);
        row
    };
    Table {
        header: header.map(String::from).into(),
        rows: history.buckets.iter().map(row).collect(),
        ..Table::default()
    }
}

/// A row for each bucket.
pub fn history_csv(history: &History) -> String {
    let names = columns(&MetricsBucket::default()).into_iter().map(|(name, _)| name);
    let row = |bucket: &MetricsBucket| {
        let values =
            columns(bucket).into_iter().map(|(_, value)| Cell::Number(Unit::Number, value));
        std::iter::once(Cell::Text(bucket.start.to_string())).chain(values).collect()
    };
    let keys = std::iter::once("start".into()).chain(names).collect();
    Table { keys, rows: history.buckets.iter().map(row).collect(), ..Table::default() }.csv()
}

fn columns(it: &MetricsBucket) -> Vec<(String, f64)> {
    let mut all =
        vec![("seen_s".into(), it.seen_s as f64), ("acting_s".into(), it.acting_s as f64)];
    let states = Cores::NAMES
        .into_iter()
        .zip(it.core_seconds.each())
        .chain([("supposed_held", it.supposed_held_core_seconds)]);
    all.extend(states.map(|(name, sum)| (format!("{name}_core_hours"), hours(sum))));
    for ((_, width), sums) in WIDTHS.iter().zip(&it.widths) {
        let width = width.replace('-', "_").replace('+', "_up");
        let if_seen = |value: f64| if it.seen_s > 0 { value } else { f64::NAN };
        let figures = [
            ("running_mean", if_seen(it.mean(sums.running_job_seconds))),
            ("waiting_mean", if_seen(it.mean(sums.waiting_job_seconds))),
            ("started", sums.started as f64),
            ("longest_wait_s", if_seen(sums.longest_wait_s as f64)),
            ("wait_mean_s", if_seen(sums.mean_wait_s().unwrap_or(f64::NAN))),
        ];
        all.extend(figures.map(|(name, value)| (format!("width_{width}_{name}"), value)));
    }
    let rest = [
        ("drains", it.drains as f64),
        ("drain_mean_s", it.mean_drain_s().unwrap_or(f64::NAN)),
        ("kwh_used", it.kwh_used),
        ("kwh_saved", it.kwh_saved),
        ("electricity_saved", it.electricity_saved),
        ("co2_kg_saved", it.co2_kg_saved),
        ("spent_usd", it.spent_usd),
        ("preemptions", it.preemptions as f64),
        ("drained_core_hours", it.drain_costs.drained_core_hours),
        ("capped_core_hours", it.drain_costs.capped_core_hours),
        ("cap_kwh_saved", it.drain_costs.cap_saved.kwh),
        ("cap_electricity_saved", it.drain_costs.cap_saved.cost),
        ("cap_co2_kg_saved", it.drain_costs.cap_saved.co2_kg),
        ("busy_gpu_hours", hours(it.gpu_seconds.busy)),
        ("idle_gpu_hours", hours(it.gpu_seconds.idle)),
        ("wanted_gpu_hours", hours(it.gpu_seconds.wanted)),
    ];
    all.extend(rest.map(|(name, value)| (name.into(), value)));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn supposed_holds_are_left_out_if_there_were_none() {
        let mentions = |supposed_held_core_seconds| {
            let sum = MetricsBucket {
                seen_s: 3600,
                acting_s: 3500,
                supposed_held_core_seconds,
                ..MetricsBucket::default()
            };
            headlines(&sum, "").iter().any(|figure| figure.label.contains("would have been held"))
        };
        assert!(mentions(7200));
        assert!(!mentions(0));
    }
}
