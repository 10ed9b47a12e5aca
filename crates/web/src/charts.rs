//! The charts of the farm's history.

use polder_control::{Cores, MetricsBucket, WIDTHS, WidthSums};
use polder_journal::History;
use polder_model::{CloudPolicy, Period, Seconds};

use crate::kit::{Chart, ChartKind, Series, Unit};

/// Waits and drains are means over few jobs, so they are drawn in longer steps.
const MOST_MEANS: i64 = 52;
/// Each is then some two pixels wide, so that a pointer can pick it.
const MOST_POINTS: i64 = 200;

fn chart(title: &str, y: Unit, note: &str, series: Vec<Series>) -> Chart {
    let (title, note) = (title.into(), note.into());
    Chart { title, note, x: Unit::Moment, y, series, kind: ChartKind::Lines }
}

fn stacked(chart: Chart) -> Chart {
    Chart { kind: ChartKind::Stacked, ..chart }
}

/// The line breaks where the loop did not run. A series that is always 0 has no points.
fn line(
    history: &History,
    name: &str,
    style: usize,
    mut value: impl FnMut(&MetricsBucket) -> Option<f64>,
) -> Series {
    let (mut points, mut last) = (Vec::new(), None);
    let longest_step = history.step_s.max(Seconds::minutes(10)) * 2;
    for bucket in &history.buckets {
        let before = last.replace(bucket.start);
        if let Some(before) = before.filter(|before| bucket.start - *before >= longest_step) {
            let gap = [before + history.step_s, bucket.start - history.step_s];
            points.extend(gap.map(|moment| (moment.0 as f64, f64::NAN)));
        }
        points.push((bucket.start.0 as f64, value(bucket).unwrap_or(f64::NAN)));
    }
    if points.iter().all(|(_, y)| *y == 0.0 || y.is_nan()) {
        points.clear();
    }
    Series { name: name.into(), style, points, is_unjoined: false }
}

fn mean(
    history: &History,
    name: &str,
    style: usize,
    sum: impl Fn(&MetricsBucket) -> u64,
) -> Series {
    line(history, name, style, |it| (it.seen_s > 0).then(|| it.mean(sum(it))))
}

fn running_total(
    history: &History,
    name: &str,
    style: usize,
    amount: impl Fn(&MetricsBucket) -> f64,
) -> Series {
    let mut total = 0.0;
    line(history, name, style, |bucket| {
        total += amount(bucket);
        Some(total)
    })
}

/// The same time in at most about `most` buckets.
pub fn coarser(history: &History, most: i64) -> History {
    let first = history.buckets.first().map_or(history.from, |it| it.start);
    let least = (history.until - first).0 / most;
    let mut round = [60, 120, 600, 3600, 4 * 3600, 6 * 3600, 86_400, 2 * 86_400, 7 * 86_400]
        .into_iter()
        .filter(|it| *it >= history.step_s.0);
    let step = round.find(|it| *it >= least).unwrap_or(30 * 86_400);
    let groups = history.buckets.chunk_by(|a, b| a.start.0 / step == b.start.0 / step);
    History { step_s: Seconds(step), buckets: groups.map(MetricsBucket::sum).collect(), ..*history }
}

pub fn for_drawing(history: &History) -> History {
    coarser(history, MOST_POINTS)
}

/// As in `2-7 cores`.
pub fn width_in_words(width: &str) -> String {
    format!("{width} {}", if width == "1" { "core" } else { "cores" })
}

fn by_width(series: impl Fn(usize, &str) -> Series) -> Vec<Series> {
    WIDTHS.iter().enumerate().map(|(at, (_, width))| series(at, &width_in_words(width))).collect()
}

pub fn cores(history: &History) -> Chart {
    let state = |(at, name)| mean(history, name, at, |it| it.core_seconds.each()[at]);
    let series = Cores::NAMES.into_iter().enumerate().map(state).collect();
    stacked(chart("Cores", Unit::Number, "", series))
}

/// None, on a farm that had no GPU in that time.
pub fn of_gpus(history: &History) -> Vec<Chart> {
    if history.buckets.iter().all(|bucket| bucket.gpu_seconds.total() == 0) {
        return Vec::new();
    }
    let states = vec![
        mean(history, "busy", 0, |bucket| bucket.gpu_seconds.busy),
        mean(history, "idle", 2, |bucket| bucket.gpu_seconds.idle),
    ];
    let wanted = mean(history, "wanted", 1, |bucket| bucket.gpu_seconds.wanted);
    vec![
        stacked(chart("GPUs", Unit::Number, "Those of the nodes in the pool.", states)),
        chart("GPUs that waiting jobs ask for", Unit::Number, "", vec![wanted]),
    ]
}

fn jobs(history: &History, title: &str, sum: fn(&WidthSums) -> u64) -> Chart {
    chart(
        title,
        Unit::Number,
        "",
        by_width(|at, name| mean(history, name, at, |it| sum(&it.widths[at]))),
    )
}

pub fn running(history: &History) -> Chart {
    stacked(jobs(history, "Running jobs", |it| it.running_job_seconds))
}

pub fn waiting(history: &History) -> Chart {
    jobs(history, "Waiting jobs", |it| it.waiting_job_seconds)
}

pub fn waits(history: &History) -> Chart {
    let history = coarser(history, MOST_MEANS);
    let series = by_width(|at, name| line(&history, name, at, |it| it.widths[at].mean_wait_s()));
    chart(
        "Mean wait",
        Unit::Duration,
        "The time that jobs spent waiting, shared among those that started.",
        series,
    )
}

pub fn longest_waits(history: &History) -> Chart {
    let series = by_width(|at, name| {
        line(history, name, at, |it| (it.seen_s > 0).then_some(it.widths[at].longest_wait_s as f64))
    });
    chart(
        "Age of the oldest waiting job",
        Unit::Duration,
        "By the jobs' own dates, without any time on hold.",
        series,
    )
}

pub fn drains(history: &History) -> Chart {
    let series = line(&coarser(history, MOST_MEANS), "mean", 0, MetricsBucket::mean_drain_s);
    chart(
        "Time to drain",
        Unit::Duration,
        "From holding a node to the start of a wide job on it.",
        vec![series],
    )
}

pub fn held(history: &History) -> Chart {
    let series = vec![
        mean(history, "held", 1, |it| it.core_seconds.held),
        mean(history, "would have been held", 2, |it| it.supposed_held_core_seconds),
    ];
    chart("Cores idle because of holds", Unit::Number, "", series)
}

pub fn energy(history: &History) -> Chart {
    let series = vec![
        running_total(history, "saved", 2, |it| it.kwh_saved),
        running_total(history, "used", 0, |it| it.kwh_used),
    ];
    chart(
        "Energy, in kWh",
        Unit::Number,
        "Running totals for the managed machines, by their configured watts.",
        series,
    )
}

/// Over the longest period that has a budget, or else in all.
pub fn spending(history: &History, cloud: &CloudPolicy) -> Chart {
    let span = history.until - history.from;
    let fits = |period: Period| {
        let (start, end) = period.around(history.until);
        (history.step_s * 2..=span).contains(&(end - start))
    };
    let Some((period, limit)) = cloud.budget.limits().filter(|(period, _)| fits(*period)).last()
    else {
        return chart(
            "Spent on rented machines",
            Unit::Usd,
            "A running total.",
            vec![running_total(history, "spent", 5, |it| it.spent_usd)],
        );
    };
    let (mut total, mut current) = (0.0, None);
    let spent = line(history, &format!("spent that {period}"), 5, |bucket| {
        let start = Some(period.around(bucket.start).0);
        total = bucket.spent_usd
            + if std::mem::replace(&mut current, start) == start { total } else { 0.0 };
        Some(total)
    });
    let series = vec![spent, line(history, "budget", 3, |_| Some(limit.0))];
    chart(
        "Spending against the budget",
        Unit::Usd,
        &format!("The first {period} counts from the chart's edge."),
        series,
    )
}

pub fn preemptions(history: &History) -> Chart {
    let series = running_total(history, "preempted", 5, |it| it.preemptions as f64);
    chart(
        "Preemptions",
        Unit::Number,
        "A running total of the machines that their cloud took back.",
        vec![series],
    )
}

/// Those of the levers that are set up, or were used.
pub fn of_levers(history: &History, has_power: bool, cloud: &CloudPolicy) -> Vec<Chart> {
    let (sum, mut charts) = (MetricsBucket::sum(&history.buckets), Vec::new());
    charts.extend((has_power || sum.kwh_used > 0.0).then(|| energy(history)));
    if !cloud.templates.is_empty() || sum.spent_usd > 0.0 {
        charts.extend([spending(history, cloud), preemptions(history)]);
    }
    charts
}
