//! The figures by which a simulation's runs are compared, in text, on a page and in CSV.

use polder_sim::{Estimate, Focus, Measures, Run, is_outdone};
use polder_web::kit::Unit::{self, Duration, Number, Percent, Usd};

use crate::commands::Simulation;

#[derive(Clone, Copy)]
pub struct Column {
    pub title: &'static str,
    pub unit: Unit,
    /// As in `--json`.
    pub key: &'static str,
    value: fn(&Measures) -> f64,
}

const fn column(
    title: &'static str,
    unit: Unit,
    key: &'static str,
    value: fn(&Measures) -> f64,
) -> Column {
    Column { title, unit, key, value }
}

pub const WASTE: Column =
    column("Waste", Percent, "waste_pct", |run| run.waste_pct.unwrap_or(f64::NAN));
pub const WIDE_WAIT: Column =
    column("Mean wide wait", Duration, "wide_wait_mean_s", |run| run.waits.wide_wait_mean_s);
pub const WAIT: Column = column("Mean wait", Duration, "wait_mean_s", |run| run.waits.wait_mean_s);
pub const WAIT_BY_CORES: Column =
    column("Wait by cores", Duration, "wait_by_cores_s", |run| run.waits.wait_by_cores_s);
pub const TOTAL_KWH: Column = column("Total kWh", Number, "total_kwh", |run| run.energy.total_kwh);
pub const RENTED: Column = column("Rented", Usd, "rented_usd", |run| run.rented_usd);
pub const COST: Column =
    column("Cost", Usd, "cost_usd", |run| run.rented_usd + run.electricity_usd);

impl Column {
    pub fn of(&self, run: &Run) -> Estimate {
        Estimate::new((self.value)(&run.measures), &run.measures.range, self.key)
    }
}

/// The first two are what each policy trades against each other.
pub fn main_columns(simulation: &Simulation) -> Vec<Column> {
    let is_used = |column: &Column| simulation.runs.iter().any(|run| column.of(run).mean > 0.0);
    match simulation.focus {
        Focus::Holds => {
            let own = [
                WASTE,
                WIDE_WAIT,
                column("P95 wide wait", Duration, "wide_wait_p95_s", |run| {
                    run.waits.wide_wait_p95_s
                }),
                column("Never started", Number, "wide_never_started", |run| {
                    run.waits.wide_never_started as f64
                }),
                column("Jobs a day", Number, "jobs_finished_per_day", |run| {
                    run.jobs_finished_per_day
                }),
            ];
            own.into_iter().chain([TOTAL_KWH, RENTED].into_iter().filter(is_used)).collect()
        }
        Focus::Power => vec![
            column("Wasted kWh", Number, "wasted_kwh", |run| run.energy.wasted_kwh),
            WAIT,
            TOTAL_KWH,
            column("Wakes", Number, "wakes", |run| run.wakes as f64),
            column("Jobs killed", Number, "jobs_killed", |run| run.jobs_killed as f64),
        ],
        Focus::Cloud => vec![
            COST,
            WAIT,
            RENTED,
            column("kWh", Number, "electricity_kwh", |run| run.electricity_kwh),
            column("Finished rented core-hours", Number, "finished_core_hours", |run| {
                run.finished_core_hours
            }),
            column("Preempted core-hours", Number, "preempted_core_hours", |run| {
                run.preempted_core_hours
            }),
        ],
    }
}

/// Those that only the text adds.
pub fn further_columns(focus: Focus) -> Vec<Column> {
    match focus {
        Focus::Holds => vec![WAIT, WAIT_BY_CORES],
        Focus::Power => vec![
            column("Never started", Number, "never_started", |run| run.waits.never_started as f64),
            column("Switches", Number, "switches", |run| run.switches as f64),
            column("Evictions", Number, "evictions", |run| run.evictions as f64),
        ],
        Focus::Cloud => {
            vec![column("A finished core-hour", Usd, "usd_per_finished_core_hour", |run| {
                run.usd_per_finished_core_hour
            })]
        }
    }
}

/// Whether a policy is there for another lever than the simulation is chiefly about.
pub fn is_aside(simulation: &Simulation, policy: &str) -> bool {
    let focus = match policy {
        "rooster" | "huddersfield" | "idle-timer" => Focus::Power,
        "gcpm" | "separate-tools" => Focus::Cloud,
        _ => simulation.focus,
    };
    focus != simulation.focus
}

/// Of one policy's runs, those that no other beats.
pub fn unbeaten<'a>(simulation: &Simulation, runs: &'a [Run]) -> Vec<&'a Run> {
    let main = main_columns(simulation);
    let point = |run: &Run| match run.policy {
        policy if !is_aside(simulation, policy) => (main[0].of(run).mean, main[1].of(run).mean),
        "gcpm" | "separate-tools" => (COST.of(run).mean, WAIT_BY_CORES.of(run).mean),
        _ => (TOTAL_KWH.of(run).mean, WAIT_BY_CORES.of(run).mean),
    };
    runs.iter().filter(|run| !is_outdone(point(run), runs.iter().map(point))).collect()
}

/// `3h 5m (2h 40m to 3h 30m)`.
pub fn with_range(unit: Unit, figure: Estimate) -> String {
    match figure.range.map(|range| range.map(|end| unit.show(end))) {
        Some([least, most]) if least != most => {
            format!("{} ({least} to {most})", unit.show(figure.mean))
        }
        _ => unit.show(figure.mean),
    }
}

/// `from 3h to 2h`, unless chance explains it.
pub fn change(unit: Unit, before: Estimate, after: Estimate) -> String {
    let [from, to] = [before, after].map(|figure| unit.show(figure.mean));
    match after.difference(before).filter(|_| from != to) {
        Some(added) => {
            format!("{} from {from} to {to}", if added > 0.0 { "rises" } else { "falls" })
        }
        None => format!("no difference ({from} against {to})"),
    }
}
