//! `polder demo`: the real loop on a small simulated farm, beside the same farm without it.

use std::fmt::Write;

use anyhow::{Context, Result};
use polder_model::{Decision, HoldPolicy, Reason, Seconds};
use polder_sim::{Manager, Measures, Scenario, Setup, simulate};
use serde::Serialize;

use crate::output::Output;
use crate::show::{duration, table};

const SEED: u64 = 1;
const DECISIONS_SHOWN: usize = 4;
const HOURS_SHOWN: [i64; 8] = [1, 2, 3, 4, 6, 12, 18, 23];

#[derive(Serialize)]
struct Demo {
    nodes: usize,
    cores: u64,
    without_polder: Play,
    with_polder: Play,
}

#[derive(Default, Serialize)]
struct Play {
    hours: Vec<Hour>,
    first_decisions: Vec<(Seconds, Decision)>,
    #[serde(flatten)]
    measures: Measures,
}

#[derive(Serialize)]
struct Hour {
    hour: i64,
    wide_waiting: u64,
    wide_running: u64,
}

pub fn run(output: Output) -> Result<()> {
    let setup =
        Setup::from_scenario(Scenario::built_in("demo").context("the demo scenario is built in")?);
    let demo = Demo {
        nodes: setup.farm().nodes().len(),
        cores: setup.farm().cores(),
        without_polder: play(&setup, &Manager::None)?,
        with_polder: play(&setup, &Manager::Polder(HoldPolicy::default().into()))?,
    };
    output.print(&demo, describe)
}

fn play(setup: &Setup, manager: &Manager) -> Result<Play> {
    let mut play = Play::default();
    play.measures = simulate(setup, manager, SEED, &mut |moment| {
        if let Some(&hour) =
            HOURS_SHOWN.get(play.hours.len()).filter(|it| moment.counted() >= Seconds::hours(**it))
        {
            let (wide_waiting, wide_running) = moment.wide_jobs();
            play.hours.push(Hour { hour, wide_waiting, wide_running });
        }
        for decision in moment.decisions.iter().filter(|it| it.reason != Reason::Renewal) {
            let is_told = play
                .first_decisions
                .iter()
                .any(|(_, it)| it.action.node() == decision.action.node());
            if !is_told && play.first_decisions.len() < DECISIONS_SHOWN {
                play.first_decisions.push((moment.counted(), decision.clone()));
            }
        }
    })?;
    Ok(play)
}

fn describe(demo: &Demo) -> String {
    let (without, with) = (&demo.without_polder, &demo.with_polder);
    let mut text = format!(
        "A simulated farm of {} nodes and {} cores is full of single-core jobs, with more queued.\n\
         Then 8-core jobs begin to arrive. Here is the next day, played twice.\n\n",
        demo.nodes, demo.cores
    );
    let state =
        |hour: &Hour| format!("{:3} waiting, {:2} running", hour.wide_waiting, hour.wide_running);
    let hours = without.hours.iter().zip(&with.hours);
    let mut rows: Vec<_> = hours
        .map(|(a, b)| [format!("8-core jobs after {} h", a.hour), state(a), state(b)])
        .collect();
    let mut total = |label: &str, figure: fn(&Measures) -> String| {
        rows.push([label.to_owned(), figure(&without.measures), figure(&with.measures)]);
    };
    total("8-core jobs started", |it| {
        format!("{} of {}", it.wide_jobs - it.wide_never_started, it.wide_jobs)
    });
    total("Their mean wait", |it| duration(it.wide_wait_mean_s));
    total("Cores idle", |it| format!("{:.2}%", it.idle_pct));
    total("Jobs killed", |it| it.jobs_preempted.to_string());
    text += &table(["", "Without polder", "With polder"], 1.., rows);

    text += "\nWhat polder did first, and why:\n";
    for (at, decision) in &with.first_decisions {
        let _ = writeln!(text, "  {:>7}  {decision}", at.to_string());
    }
    text + "\nNext: `polder simulate --scenario grid-32 --compare`, or `polder plan` on your own pool."
}
