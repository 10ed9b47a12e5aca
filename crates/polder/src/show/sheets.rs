//! A simulation's results as a page with charts.

use polder_sim::{Run, campus, hybrid, is_outdone, waste_at_wait};
use polder_web::kit::Unit::{Duration, Number, Percent, Usd};
use polder_web::kit::{Cell, Chart, Figure, Series, Sheet, Table, Unit};

use super::simulation::heading;
use crate::commands::Simulation;

/// One run: its policy, its setting, and its figures. The first is its waste, and the second its wait.
struct Row<'a>(&'a str, &'a str, Vec<f64>);

/// Its heading, its unit, and its key in the CSV, which is that of `--json`.
type Column = (&'static str, Unit, &'static str);

fn sheet<R>(simulation: &Simulation<R>, columns: &[Column], rows: &[Row], note: &str) -> Sheet {
    let mut policies: Vec<_> = rows.chunk_by(|a, b| a.0 == b.0).collect();
    policies.sort_by_key(|runs| runs[0].0 != "polder");
    let curve = |(style, runs): (usize, &&[Row])| {
        let all = || runs.iter().map(|Row(_, _, figures)| (figures[1], figures[0]));
        let mut points: Vec<_> = all().filter(|point| !is_outdone(*point, all())).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        Series { name: runs[0].0.into(), style, points, is_unjoined: false }
    };
    let chart = Chart {
        title: format!("{} against {}", columns[0].0, columns[1].0.to_lowercase()),
        note: "Each mark is a setting that no other of its policy beats. Lower and further left is better.".into(),
        x: Duration,
        y: columns[0].1,
        series: policies.iter().enumerate().map(curve).collect(),
        has_marks: true,
    };
    let cells = |Row(policy, setting, figures): &Row| {
        let numbers =
            columns.iter().zip(figures).map(|((_, unit, _), value)| Cell::Number(*unit, *value));
        [policy, setting].map(|it| Cell::Text(it.to_string())).into_iter().chain(numbers).collect()
    };
    let header = ["Policy", "Setting"].into_iter().chain(columns.iter().map(|column| column.0));
    let keys = ["policy", "setting"].into_iter().chain(columns.iter().map(|column| column.2));
    let model = "These are simulated figures. polder's own loop runs in the simulator; the other tools are models of their published rules.";
    Sheet {
        title: "What polder would save".into(),
        lead: format!("A simulation: {}", heading(simulation).trim()),
        figures: Vec::new(),
        charts: vec![chart],
        table: Table {
            header: header.map(String::from).collect(),
            keys: keys.map(String::from).collect(),
            rows: rows.iter().map(cells).collect(),
        },
        method: vec![model.into(), note.into()],
    }
}

/// polder's standard run, and the standard run of each other policy.
fn standard<R>(runs: &[R], policy: fn(&R) -> &str) -> Option<(&R, Vec<&R>)> {
    let firsts = runs.chunk_by(|a, b| policy(a) == policy(b)).map(|runs| &runs[0]);
    let (polder, others): (Vec<_>, _) = firsts.partition(|run| policy(run) == "polder");
    Some((*polder.first()?, others))
}

pub fn of_holds(simulation: &Simulation) -> Sheet {
    let columns = [
        ("Waste", Percent, "waste_pct"),
        ("Mean wide wait", Duration, "wide_wait_mean_s"),
        ("P95 wide wait", Duration, "wide_wait_p95_s"),
        ("Never started", Number, "wide_never_started"),
        ("Jobs a day", Number, "jobs_finished_per_day"),
    ];
    let row = |run: &Run| {
        let it = &run.measures;
        vec![
            run.waste_pct,
            it.wide_wait_mean_s,
            it.wide_wait_p95_s,
            it.wide_never_started as f64,
            it.jobs_finished_per_day,
        ]
    };
    let runs = &simulation.runs;
    let rows: Vec<_> = runs.iter().map(|run| Row(run.policy, &run.setting, row(run))).collect();
    let core_hours = |percent: f64| {
        Number.show(
            percent / 100.0 * simulation.cores as f64 * simulation.counted_s.0 as f64 / 3600.0,
        )
    };
    let mut figures = Vec::new();
    for (polder, others) in standard(runs, |run| run.policy).into_iter() {
        let wait = polder.measures.wide_wait_mean_s;
        figures.push(Figure::new(
            core_hours(polder.waste_pct),
            "core-hours idle for holds",
            format!("{} of the farm", Percent.show(polder.waste_pct)),
        ));
        for other in others {
            let note = format!("against {} at the same wait", other.policy);
            match waste_at_wait(runs.iter().filter(|run| run.policy == other.policy), wait) {
                _ if other.policy == "none" => {
                    let before = format!(
                        "{} with no manager",
                        Duration.show(other.measures.wide_wait_mean_s)
                    );
                    figures.insert(
                        0,
                        Figure::new(Duration.show(wait), "is wide jobs' mean wait", before),
                    );
                }
                Some((waste, _)) => figures.push(Figure::new(
                    core_hours(waste - polder.waste_pct),
                    "core-hours saved",
                    note,
                )),
                None => figures.push(Figure::new(
                    "–".into(),
                    other.policy,
                    "has no setting that is so quick",
                )),
            }
        }
    }
    let note = "Waste is the share of the farm that is idle, above that with no manager. A job that never starts is charged its wait to the end.";
    Sheet { figures, ..sheet(simulation, &columns, &rows, note) }
}

pub fn of_campus(simulation: &Simulation<campus::Run>, price: Option<(f64, &str)>) -> Sheet {
    let columns = [
        ("Wasted kWh", Number, "wasted_kwh"),
        ("Mean wait", Duration, "wait_mean_s"),
        ("Total kWh", Number, "total_kwh"),
        ("Wakes", Number, "wakes"),
        ("Jobs killed", Number, "jobs_killed"),
    ];
    let row = |it: &campus::Measures| {
        vec![it.wasted_kwh, it.wait_mean_s, it.total_kwh, it.wakes as f64, it.jobs_killed as f64]
    };
    let rows: Vec<_> = simulation
        .runs
        .iter()
        .map(|run| Row(run.policy, &run.setting, row(&run.measures)))
        .collect();
    let mut figures = Vec::new();
    for (polder, others) in standard(&simulation.runs, |run| run.policy).into_iter() {
        figures.push(Figure::new(
            Duration.show(polder.measures.wait_mean_s),
            "is jobs' mean wait",
            "",
        ));
        for other in others {
            let saved = other.measures.total_kwh - polder.measures.total_kwh;
            let worth = price.map(|(price, currency)| {
                format!(", worth {} {currency}", Number.show(saved * price))
            });
            let note = format!("against {}{}", other.policy, worth.unwrap_or_default());
            figures.push(Figure::new(Number.show(saved), "kWh saved", note));
        }
    }
    let note =
        "Waste is the energy spent booting or switching, or awake with neither a job nor an owner.";
    Sheet { figures, ..sheet(simulation, &columns, &rows, note) }
}

pub fn of_hybrid(simulation: &Simulation<hybrid::Run>) -> Sheet {
    let columns = [
        ("Cost", Usd, "cost_usd"),
        ("Mean wait", Duration, "wait_mean_s"),
        ("Rented", Usd, "rented_usd"),
        ("kWh", Number, "electricity_kwh"),
        ("Finished rented core-hours", Number, "finished_core_hours"),
        ("Preempted core-hours", Number, "preempted_core_hours"),
    ];
    let cost = |it: &hybrid::Measures| it.rented_usd + it.electricity_usd;
    let row = |it: &hybrid::Measures| {
        vec![
            cost(it),
            it.wait_mean_s,
            it.rented_usd,
            it.electricity_kwh,
            it.finished_core_hours,
            it.preempted_core_hours,
        ]
    };
    let rows: Vec<_> = simulation
        .runs
        .iter()
        .map(|run| Row(run.policy, &run.setting, row(&run.measures)))
        .collect();
    let mut figures = Vec::new();
    for (polder, others) in standard(&simulation.runs, |run| run.policy).into_iter() {
        for other in others {
            let (ours, theirs, against) =
                (&polder.measures, &other.measures, format!("against {}", other.policy));
            let before = |value: String| format!("{value} with {}", other.policy);
            figures.push(Figure::new(
                Usd.show(cost(theirs) - cost(ours)),
                "saved in all",
                &against,
            ));
            figures.extend((ours.electricity_kwh > 0.0).then(|| {
                Figure::new(
                    Number.show(theirs.electricity_kwh - ours.electricity_kwh),
                    "kWh saved",
                    &against,
                )
            }));
            figures.push(Figure::new(
                Usd.show(ours.usd_per_finished_core_hour),
                "a finished rented core-hour",
                before(Usd.show(theirs.usd_per_finished_core_hour)),
            ));
            figures.push(Figure::new(
                Duration.show(ours.wait_mean_s),
                "is jobs' mean wait",
                before(Duration.show(theirs.wait_mean_s)),
            ));
        }
    }
    Sheet {
        figures,
        ..sheet(
            simulation,
            &columns,
            &rows,
            "The cost is that of rented machines, their egress, and the farm's electricity.",
        )
    }
}
