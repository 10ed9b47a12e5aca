//! Advice as text.

use std::fmt::Write;

use polder_model::{count, printable};
use polder_sim::Estimate;
use polder_sim::advice::{Advice, Figures, LeverAdvice, LimitsOf, money_unit};
use polder_web::kit::Unit::{self, Duration, Number, Usd};

use super::columns::with_range;
use super::simulation::{farm, scheduler_name};
use super::{duration, table};
use crate::commands::Advised;

type Figure = fn(&Figures) -> Estimate;

pub(super) const LIMITS: &str = "Cores that inflated time limits leave idle";

pub fn advice(Advised { advice, notes }: &Advised) -> String {
    let mut text = lead(advice) + "\n\n";
    for lever in &advice.levers {
        let _ = writeln!(text, "{}: {}\n  {}\n", title(lever), verdict(lever), lever.reason);
    }
    if let Some(lines) = inflated_limits(advice) {
        let _ = writeln!(text, "{LIMITS}\n  {}\n", lines.join("\n  "));
    }
    let rows = rows(advice);
    let header = std::iter::once("").chain(rows.iter().map(|(name, _)| *name));
    let lines = columns(advice).into_iter().map(|(title, unit, figure)| {
        let cells = rows.iter().map(|(_, figures)| unit.show(figure(figures).mean));
        std::iter::once(title).chain(cells).collect::<Vec<_>>()
    });
    let mut lines: Vec<_> = lines.collect();
    let bounds = ["  in the best replay", "  in the worst"].into_iter().enumerate();
    let bounds = bounds.map(|(side, title)| {
        let ranges = rows.iter().filter_map(|(_, figures)| figures.wait_by_cores_s.range);
        std::iter::once(title.into()).chain(ranges.map(|range| duration(range[side]))).collect()
    });
    let after_the_wait = lines.len().min(1);
    lines.splice(after_the_wait..after_the_wait, bounds);
    text += &table(header, 1.., lines);
    let _ = writeln!(text, "\n{}", method(advice));
    for (title, lines) in
        [("Warnings", &advice.warnings), ("Assumed", &advice.assumptions), ("Notes", notes)]
    {
        let list: String = lines.iter().map(|line| format!("  {line}\n")).collect();
        text.extend((!lines.is_empty()).then(|| format!("\n{title}:\n{list}")));
    }
    text + "\nA config to start from, for polder.toml:\n\n" + &advice.config
}

pub(super) fn lead(advice: &Advice) -> String {
    format!(
        "{}, under {}. {} asked for {:.0}% of the cores. Settings were chosen on the first {} of them, and every figure is of the last {}.",
        farm(advice.nodes, advice.cores, advice.gpus),
        scheduler_name(advice.scheduler),
        count(advice.jobs, "job"),
        advice.load_pct,
        duration((advice.judged_from - advice.tuned_from).0 as f64),
        duration((advice.judged_until - advice.judged_from).0 as f64),
    )
}

/// A sentence for everyone, and one for each user.
pub(super) fn inflated_limits(advice: &Advice) -> Option<Vec<String>> {
    let sentence = |LimitsOf { user, jobs, used_pct, idle_core_hours, idle_cores }: &LimitsOf| {
        let effect = match idle_core_hours.zip(*idle_cores).filter(|(hours, _)| *hours > 0.0) {
            Some((hours, cores)) => {
                format!(
                    "{} core-hours less would be idle, or {cores:.1} cores on average",
                    Number.show(hours)
                )
            }
            None => "no fewer cores would clearly be idle".into(),
        };
        let (who, jobs) =
            (user.as_ref().map_or("All users".into(), |user| printable(user)), count(*jobs, "job"));
        format!("{who}: {jobs} used {used_pct:.0}% of their limits. With honest limits, {effect}.")
    };
    let limits = advice.inflated_limits.as_ref()?;
    Some(std::iter::once(&limits.everyone).chain(&limits.users).map(sentence).collect())
}

pub(super) fn method(advice: &Advice) -> String {
    let recorded = advice
        .recorded_wait_by_cores_s
        .map(|wait| format!(" The history itself has {}.", duration(wait)));
    format!(
        "The mean wait counts each job once for each of its cores. Each figure is the mean of {} replays with submissions moved by up to two \
         minutes. They cannot tell a change within their range from chance. Today's mean wait is {}.{}",
        advice.replays,
        with_range(Duration, advice.today.wait_by_cores_s),
        recorded.unwrap_or_default()
    )
}

pub(super) fn title(lever: &LeverAdvice) -> &'static str {
    match lever.lever {
        "packing" => "Packing jobs onto few nodes",
        "holds" => "Holding cores for wide jobs",
        "sleep" => "Putting empty nodes to sleep",
        _ => "Renting cloud workers",
    }
}

pub(super) fn verdict(lever: &LeverAdvice) -> &'static str {
    match (lever.is_advised, lever.lever) {
        (true, _) => "use it",
        (false, "packing") => "no change",
        (false, _) => "leave it off",
    }
}

/// Today, each lever that was tried alone, and all that is advised.
pub(super) fn rows(advice: &Advice) -> Vec<(&'static str, Figures)> {
    let tried = advice.levers.iter().filter(|lever| lever.is_advised || lever.lever != "packing");
    let tried = tried.filter_map(|lever| Some((lever.lever, lever.with?)));
    [("today", advice.today)]
        .into_iter()
        .chain(tried)
        .chain([("as advised", advice.advised)])
        .collect()
}

pub(super) fn columns(advice: &Advice) -> Vec<(String, Unit, Figure)> {
    let electricity = match &*advice.currency {
        "" => "Cost of electricity".into(),
        currency => format!("Electricity, in {}", money_unit(currency)),
    };
    let columns: [(&str, Unit, Figure); 9] = [
        ("Mean wait", Duration, |figures| figures.wait_by_cores_s),
        ("Mean wait, each job counted once", Duration, |figures| figures.wait_mean_s),
        ("Mean wait of multi-core jobs", Duration, |figures| figures.wide_wait_mean_s),
        ("Core-hours idle while jobs fit them", Number, |figures| figures.kept_idle_core_hours),
        ("kWh", Number, |figures| figures.total_kwh),
        ("kg of CO2", Number, |figures| figures.co2_kg),
        (&electricity, Number, |figures| figures.electricity_cost),
        ("Core-hours rented", Number, |figures| figures.rented_core_hours),
        ("Rent", Usd, |figures| figures.rented_usd),
    ];
    let is_used = |(_, _, figure): &(&str, Unit, Figure)| {
        rows(advice).iter().any(|(_, figures)| figure(figures).mean > 0.0)
    };
    columns
        .into_iter()
        .filter(is_used)
        .map(|(title, unit, figure)| (title.to_owned(), unit, figure))
        .collect()
}
