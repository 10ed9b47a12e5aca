//! A simulation's results as text.

use std::fmt::Write;

use polder_model::{Money, count};
use polder_sim::{Run, campus, hybrid, is_outdone, waste_at_wait};

use super::{duration, table};
use crate::commands::Simulation;

pub fn simulation(simulation: &Simulation) -> String {
    let mut text = String::new();
    if let Some(trace) = &simulation.trace {
        let _ = writeln!(
            text,
            "{}: {} read, {} skipped.",
            trace.format,
            count(trace.jobs_read, "job"),
            trace.jobs_skipped
        );
        text.extend(trace.skipped.iter().map(|skip| format!("  {skip}\n")));
        text.extend(trace.notes.iter().map(|note| format!("  Note: {note}\n")));
    }
    text += &heading(simulation);
    let runs = &simulation.runs;
    let header =
        ["Policy", "Setting", "Waste", "Wide wait: mean", "95%", "Never started", "Jobs a day"];
    text += &best_runs(
        header,
        runs.iter().map(|run| Row {
            point: (run.waste_pct, run.measures.wide_wait_mean_s),
            cells: row(run),
        }),
    );
    text += match simulation.trace {
        Some(_) => {
            "\nWaste is the share of the farm kept idle while a job that fits it waits, above that with no manager.\n"
        }
        None => "\nWaste is the idle share of the farm above that with no manager.\n",
    };

    let default_of = |policy: &str| runs.iter().find(|run| run.policy == policy);
    if let Some((none, polder)) = default_of("none").zip(default_of("polder")) {
        text += "\nWaits by width:\n";
        text += &widths(none, polder);
        text += &verdict(polder, runs);
    }
    text
}

pub fn campus(simulation: &Simulation<campus::Run>) -> String {
    let runs = &simulation.runs;
    let header = [
        "Policy",
        "Setting",
        "Wasted kWh",
        "Total kWh",
        "Wait: mean",
        "95%",
        "Never started",
        "Wakes",
        "Switches",
        "Evictions",
        "Killed",
    ];
    let rows = runs.iter().map(|run| {
        let measures = &run.measures;
        let cells = [
            run.policy.to_owned(),
            run.setting.clone(),
            format!("{:.1}", measures.wasted_kwh),
            format!("{:.1}", measures.total_kwh),
            duration(measures.wait_mean_s),
            duration(measures.wait_p95_s),
            format!("{} of {}", measures.never_started, measures.jobs),
            measures.wakes.to_string(),
            measures.switches.to_string(),
            measures.evictions.to_string(),
            measures.jobs_killed.to_string(),
        ];
        Row { point: run.point(), cells }
    });
    let mut text = heading(simulation) + &best_runs(header, rows);
    text += "\nWaste is the energy spent booting or switching, or awake with neither a job nor an owner.\n\
             Owners evict jobs when they arrive; a job is killed if the manager takes its machine away.\n";
    if runs.iter().all(|run| run.policy != "rooster") {
        text +=
            "\nAdd --compare to see Huddersfield's script and condor_rooster, each at its best.";
    }
    text
}

pub fn hybrid(simulation: &Simulation<hybrid::Run>) -> String {
    let runs = simulation
        .runs
        .iter()
        .map(|run| (run.policy.to_owned(), run.setting.clone(), &run.measures));
    let text = if simulation.runs.iter().any(|run| run.measures.electricity_usd > 0.0) {
        let header = [
            "Policy",
            "Setting",
            "Total",
            "Rented",
            "Electricity",
            "Wait: mean",
            "Wide jobs'",
            "Jobs a day",
        ];
        let rows = runs.map(|(policy, setting, it)| {
            let usd = [it.rented_usd + it.electricity_usd, it.rented_usd, it.electricity_usd];
            let [total, rented, electricity] = usd.map(|usd| Money(usd).to_string());
            let [wait, wide_wait] = [it.wait_mean_s, it.wide_wait_mean_s].map(duration);
            let cells = [
                policy,
                setting,
                total,
                rented,
                electricity,
                wait,
                wide_wait,
                format!("{:.0}", it.jobs_finished_per_day),
            ];
            Row { point: (usd[0], it.wait_mean_s), cells }
        });
        best_runs(header, rows)
            + "\nThe separate tools are condor_defrag, condor_rooster and GCPM.\n"
    } else {
        let header = [
            "Policy",
            "Setting",
            "A finished core-hour",
            "Finished",
            "Preempted",
            "Spent",
            "Of it, egress",
            "Machines",
        ];
        let rows = runs.map(|(policy, setting, it)| {
            let [each, spent, egress] =
                [it.usd_per_finished_core_hour, it.rented_usd, it.egress_usd]
                    .map(|usd| Money(usd).to_string());
            let [finished, preempted] = [it.finished_core_hours, it.preempted_core_hours]
                .map(|hours| format!("{hours:.0}"));
            [
                policy,
                setting,
                each,
                finished,
                preempted,
                spent,
                egress,
                it.machines_rented.to_string(),
            ]
        });
        table(header, 2.., rows)
            + "\nAll figures are of rented machines. Finished and preempted work is in core-hours.\n"
    };
    let hint = if simulation.runs.len() > 2 {
        ""
    } else {
        "\nAdd --compare to try other settings of each."
    };
    heading(simulation) + &text + hint
}

pub(super) fn heading<R>(simulation: &Simulation<R>) -> String {
    let (nodes, cores) = (count(simulation.nodes, "node"), count(simulation.cores, "core"));
    format!("{nodes}, {cores}, {} counted, seed {}.\n\n", simulation.counted_s, simulation.seed)
}

/// A run's waste and mean wait, and its cells, which begin with its policy and its setting.
struct Row<const N: usize> {
    point: (f64, f64),
    cells: [String; N],
}

/// A table of each policy's standard settings, and of those that no other of its own beats.
fn best_runs<const N: usize>(header: [&str; N], rows: impl Iterator<Item = Row<N>>) -> String {
    let rows: Vec<Row<N>> = rows.collect();
    let is_standard = |row: &Row<N>| matches!(row.cells[1].as_str(), "default" | "published");
    let mut shown: Vec<&Row<N>> = Vec::new();
    for policy in rows.chunk_by(|a, b| a.cells[0] == b.cells[0]) {
        let points = || policy.iter().map(|row| row.point);
        let mut best: Vec<_> = policy
            .iter()
            .filter(|row| is_standard(row) || !is_outdone(row.point, points()))
            .collect();
        best.sort_by(|a, b| {
            is_standard(b).cmp(&is_standard(a)).then(b.point.1.total_cmp(&a.point.1))
        });
        shown.extend(best);
    }
    let mut text = table(header, 2.., shown.iter().map(|row| row.cells.clone()));
    if shown.len() < rows.len() {
        let hidden = rows.len() - shown.len();
        let _ = writeln!(
            text,
            "  {hidden} settings that another of the same policy beats are left out; --json has them."
        );
    }
    text
}

fn row(run: &Run) -> [String; 7] {
    let measures = &run.measures;
    [
        run.policy.to_owned(),
        run.setting.clone(),
        format!("{:.2}%", run.waste_pct),
        duration(measures.wide_wait_mean_s),
        duration(measures.wide_wait_p95_s),
        format!("{} of {}", measures.wide_never_started, measures.wide_jobs),
        format!("{:.0}", measures.jobs_finished_per_day),
    ]
}

fn widths(none: &Run, polder: &Run) -> String {
    let rows = polder.measures.widths.iter().map(|width| {
        let before = none.measures.widths.iter().find(|it| it.cores == width.cores);
        let [mean, p95] = before
            .map_or_else(Default::default, |it| [it.wait_mean_s, it.wait_p95_s].map(duration));
        let [polder_mean, polder_p95] = [width.wait_mean_s, width.wait_p95_s].map(duration);
        [width.cores.to_string(), width.jobs.to_string(), mean, p95, polder_mean, polder_p95]
    });
    table(["Cores", "Jobs", "No manager: mean", "95%", "polder: mean", "95%"], .., rows)
}

fn verdict(polder: &Run, runs: &[Run]) -> String {
    let mut rivals: Vec<&str> =
        runs.iter().map(|run| run.policy).filter(|it| !["none", "polder"].contains(it)).collect();
    rivals.dedup();
    if rivals.is_empty() {
        return "\nAdd --compare to see condor_defrag, RAL's script and mcfloat, each at its best."
            .to_owned();
    }
    let wait = polder.measures.wide_wait_mean_s;
    let mut text = format!(
        "\nTo match polder's mean wait of {} (waste {:.2}%):\n",
        duration(wait),
        polder.waste_pct
    );
    for rival in rivals {
        let _ = match waste_at_wait(runs.iter().filter(|run| run.policy == rival), wait) {
            Some((waste, _)) => writeln!(text, "  {rival} wastes {waste:.2}%"),
            None => writeln!(text, "  {rival} has no setting that is so quick"),
        };
    }
    text
}
