//! A simulation's results, and advice, as pages.

use polder_sim::advice::{Figures, LeverAdvice, is_unclear, money_unit};
use polder_sim::{Estimate, Focus, Run, waste_at_wait};
use polder_web::kit::Unit::{Duration, Number, Percent, Usd};
use polder_web::kit::{Cell, Chart, ChartKind, Figure, Section, Series, Sheet, Table};

use super::advice;
use super::columns::{
    COST, TOTAL_KWH, WAIT, WIDE_WAIT, change, is_aside, main_columns, unbeaten, with_range,
};
use super::simulation::{heading, method};
use crate::commands::{Advised, Simulation};

const MODEL: &str = "These are simulated figures. polder's own loop runs in the simulator; the other tools are models of their published rules.";

pub fn of_simulation(simulation: &Simulation) -> Sheet {
    let columns = main_columns(simulation);
    let mut policies: Vec<_> = simulation.runs.chunk_by(|a, b| a.policy == b.policy).collect();
    policies.retain(|runs| !is_aside(simulation, runs[0].policy));
    policies.sort_by_key(|runs| runs[0].policy != "polder");
    let curve = |(style, runs): (usize, &&[Run])| {
        let mut points: Vec<_> = unbeaten(simulation, runs)
            .into_iter()
            .map(|run| (columns[1].of(run).mean, columns[0].of(run).mean))
            .collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        Series { name: runs[0].policy.into(), style, points, is_unjoined: false }
    };
    let chart = Chart {
        title: format!("{} against {}", columns[0].title, columns[1].title.to_lowercase()),
        note: "Each mark is a setting that no other of its policy beats. Lower and further left is better.".into(),
        x: Duration,
        y: columns[0].unit,
        series: policies.iter().enumerate().map(curve).collect(),
        kind: ChartKind::Marks,
    };
    let figures =
        policies.split_first().map(|(polder, others)| savings(simulation, &polder[0], others));
    Sheet {
        title: "What polder would save".into(),
        lead: format!("A simulation: {}", heading(simulation)),
        figures: figures.unwrap_or_default(),
        charts: vec![chart],
        table: table_of(simulation),
        method: [MODEL, method(simulation)]
            .into_iter()
            .map(String::from)
            .chain(simulation.warnings.clone())
            .chain(simulation.notes.clone())
            .collect(),
        ..Sheet::default()
    }
}

/// With replays, the ends of each range follow all the means.
fn table_of(simulation: &Simulation) -> Table {
    let columns = main_columns(simulation);
    let ends = [("", "", None), (", least", "_min", Some(0)), (", most", "_max", Some(1))];
    let ends = &ends[..if simulation.replays > 1 { 3 } else { 1 }];
    let all = || ends.iter().flat_map(|end| columns.iter().map(move |column| (column, end)));
    let cells = |run: &Run| {
        let numbers = all().map(|(column, (.., end))| {
            let figure = column.of(run);
            Cell::Number(
                column.unit,
                end.map_or(figure.mean, |end| figure.range.map_or(f64::NAN, |range| range[end])),
            )
        });
        [run.policy, &run.setting]
            .map(|text| Cell::Text(text.to_owned()))
            .into_iter()
            .chain(numbers)
            .collect()
    };
    Table {
        header: ["Policy".into(), "Setting".into()]
            .into_iter()
            .chain(all().map(|(column, (title, ..))| format!("{}{title}", column.title)))
            .collect(),
        keys: ["policy".into(), "setting".into()]
            .into_iter()
            .chain(all().map(|(column, (_, key, _))| format!("{}{key}", column.key)))
            .collect(),
        rows: simulation.runs.iter().map(cells).collect(),
    }
}

/// polder's standard run against that of each other policy.
fn savings(simulation: &Simulation, polder: &Run, others: &[&[Run]]) -> Vec<Figure> {
    let core_hours = |percent: f64| {
        Number.show(
            percent / 100.0 * simulation.cores as f64 * simulation.counted_s.0 as f64 / 3600.0,
        )
    };
    let (wait, label) = if simulation.focus == Focus::Holds {
        (WIDE_WAIT, "is wide jobs' mean wait")
    } else {
        (WAIT, "is jobs' mean wait")
    };
    let waste = polder.measures.waste_pct.filter(|_| simulation.focus == Focus::Holds);
    let against_first = others.first().map(|runs| {
        format!(
            "against {}: {}",
            runs[0].policy,
            change(Duration, wait.of(&runs[0]), wait.of(polder))
        )
    });
    let mut figures = vec![Figure::new(
        Duration.show(wait.of(polder).mean),
        label,
        against_first.unwrap_or_default(),
    )];
    figures.extend(waste.map(|waste| {
        Figure::new(
            core_hours(waste),
            "core-hours idle for holds",
            format!("{} of the farm", Percent.show(waste)),
        )
    }));
    for runs in others {
        let (other, against) = (&runs[0], format!("against {}", runs[0].policy));
        if let Some(waste) = waste.filter(|_| other.policy != "none") {
            figures.push(match waste_at_wait(runs.iter(), wait.of(polder).mean) {
                Some((theirs, _)) => Figure::new(
                    core_hours(theirs - waste),
                    "core-hours saved",
                    against + " at the same wait",
                ),
                None => Figure::new("–".into(), other.policy, "has no setting that is so quick"),
            });
            continue;
        }
        if simulation.focus == Focus::Cloud {
            let each = [polder, other].map(|run| Usd.show(run.measures.usd_per_finished_core_hour));
            figures.push(Figure::new(
                Usd.show(COST.of(other).mean - COST.of(polder).mean),
                "saved in all",
                &against,
            ));
            figures.push(Figure::new(
                each[0].clone(),
                "a finished rented core-hour",
                format!("{} with {}", each[1], other.policy),
            ));
        }
        if !polder.measures.energy.is_unknown() {
            let money =
                other.measures.energy.electricity_cost - polder.measures.energy.electricity_cost;
            let worth = if money == 0.0 {
                String::new()
            } else {
                format!(", worth {} {}", Number.show(money), simulation.currency)
            };
            let saved = TOTAL_KWH.of(other).difference(TOTAL_KWH.of(polder)).unwrap_or(0.0);
            figures.push(Figure::new(Number.show(saved), "kWh saved", against + &worth));
        }
    }
    figures
}

pub fn of_advice(Advised { advice, notes }: &Advised) -> Sheet {
    let (today, advised) = (&advice.today, &advice.advised);
    let years = (advice.judged_until - advice.judged_from).0.max(1) as f64 / (365.0 * 86_400.0);
    let yearly = |figure: fn(&Figures) -> Estimate, label: &str| {
        let saved = figure(today).difference(figure(advised)).unwrap_or(0.0);
        Figure::new(
            Number.show((saved / years).round()),
            label,
            format!(
                "{} of today's{}",
                Percent.show((100.0 * saved / figure(today).mean.max(1e-9)).round()),
                if advice.slurm_saves_as_much { "; Slurm alone can save as much" } else { "" }
            ),
        )
    };
    let of_lever = |lever: &LeverAdvice| Section {
        title: format!("{}: {}", advice::title(lever), advice::verdict(lever)),
        text: lever.reason.clone(),
        is_code: false,
    };
    let limits = advice::inflated_limits(advice).map(|sentences| Section {
        title: advice::LIMITS.into(),
        text: sentences.join(" "),
        is_code: false,
    });
    let warnings = advice.warnings.iter().map(|warning| Section {
        title: "Warning".into(),
        text: warning.clone(),
        is_code: false,
    });
    let config = Section {
        title: "A config to start from".into(),
        text: advice.config.clone(),
        is_code: true,
    };
    let rows = advice::rows(advice);
    let lines = advice::columns(advice).into_iter().map(|(title, unit, figure)| {
        std::iter::once(title)
            .chain(rows.iter().map(|(_, figures)| with_range(unit, figure(figures))))
            .map(Cell::Text)
            .collect()
    });
    let mark = |(style, (name, figures)): (usize, &(&str, Figures))| Series {
        name: (*name).into(),
        style,
        points: vec![(figures.wait_by_cores_s.mean, figures.total_kwh.mean)],
        is_unjoined: true,
    };
    let chart = Chart {
        title: "kWh against the mean wait".into(),
        note: "Lower and further left is better. Rented machines' energy is not counted.".into(),
        x: Duration,
        y: Number,
        series: rows.iter().enumerate().map(mark).collect(),
        kind: ChartKind::Marks,
    };
    let by_slurm = match advice.slurm_saves_as_much {
        true => "Slurm's own SuspendTime would save as much electricity, without polder. ",
        false => "",
    };
    let [before, after] = [today, advised].map(|figures| figures.wait_by_cores_s);
    let wait_change = match is_unclear(before, after) {
        true => format!(
            "{} today; the replays cannot tell that from chance",
            Duration.show(before.mean)
        ),
        false => change(Duration, before, after),
    };
    Sheet {
        title: "What polder would save here".into(),
        lead: format!("{by_slurm}{}", advice::lead(advice)),
        figures: vec![
            yearly(
                |figures| figures.electricity_cost,
                &format!("{} saved a year", money_unit(&advice.currency)),
            ),
            yearly(|figures| figures.total_kwh, "kWh saved a year"),
            yearly(|figures| figures.co2_kg, "kg of CO2 saved a year"),
            Figure::new(
                Duration.show(advised.wait_by_cores_s.mean),
                "is the mean wait",
                wait_change,
            ),
        ],
        sections: advice.levers.iter().map(of_lever).chain(limits).chain(warnings).collect(),
        charts: vec![chart],
        table: Table {
            header: ["Figure"]
                .into_iter()
                .chain(rows.iter().map(|(name, _)| *name))
                .map(String::from)
                .collect(),
            rows: lines.collect(),
            ..Table::default()
        },
        method: [MODEL.into(), advice::method(advice)]
            .into_iter()
            .chain(advice.assumptions.clone())
            .chain(notes.clone())
            .collect(),
        appendix: vec![config],
    }
}
