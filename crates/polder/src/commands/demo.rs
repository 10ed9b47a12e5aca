//! `polder demo`: the real loop on a small simulated farm, as one lever after another is added.

use std::fmt::Write;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use polder_control::{Journal, JournalError, Recorder, State};
use polder_journal::{Lock, SqliteJournal};
use polder_model::{Action, Decision, Money, Reason, Seconds};
use polder_process::on_every_core;
use polder_sim::{Levers, Manager, Measures, Moment, Scenario, Setup, simulate};
use polder_web::Board;
use serde::Serialize;

use crate::output::Output;
use crate::show::{duration, table};

const SEED: u64 = 1;
const WARM_UP: Seconds = Seconds::hours(12);
const COUNTED: Seconds = Seconds::days(3);
/// Behind the dashboard this much is played at once, and then a minute in each `PACE`.
const HEAD_START: Seconds = Seconds::minutes(33 * 60 + 20);
const PACE: Duration = Duration::from_millis(500);
const NEVER: Seconds = Seconds::days(3650);

#[derive(Serialize)]
struct Demo {
    counted_s: Seconds,
    /// Each of these adds a lever to the one before.
    no_lever: Measures,
    holds: Measures,
    power: Measures,
    cloud: Measures,
    /// The first of each lever.
    decisions: Vec<Decision>,
}

fn scenario(duration: Seconds) -> Result<Setup> {
    let scenario = Scenario::built_in("all-levers").context("the scenario is built in")?;
    // Its own nodes have endless memory, which would look odd on the dashboard.
    let scenario = scenario.on_farm("36x32:128GiB".parse()?)?;
    let mut setup = Setup::from_scenario(scenario.lasting(WARM_UP, duration)?, &Levers::default());
    setup.plays_every_cycle = true;
    Ok(setup)
}

pub fn run(listen: Option<SocketAddr>, output: Output) -> Result<()> {
    let listener = listen.map(polder_web::listen).transpose().map_err(anyhow::Error::msg)?;
    let next = match listener {
        Some(_) => "Playing a day and a half for the dashboard...",
        None => {
            "Next: `polder demo --listen 8441` for the dashboard, or `polder plan` on your own farm."
        }
    };
    output.print(&play_each()?, |demo| format!("{}\n{next}", describe(demo)))?;
    let Some(listener) = listener else { return Ok(()) };

    let folder = tempfile::Builder::new().prefix("polder-demo-").tempdir()?;
    let mut journal =
        SqliteJournal::open(Lock::acquire(folder.path())?, "polder-demo")?.without_syncing()?;
    let (board, mut recorder) = (Board::new(folder.path().into(), None), Recorder::default());
    let setup = scenario(NEVER)?;
    let levers = setup.levers.with(|levers| levers.cloud.budget.day = Some(Money(250.0)));
    let (mut address, stop) = (Some(listener.local_addr()?), super::run::stop_flag()?);
    polder_web::serve(listener, board.clone())?;
    simulate(&setup, &Manager::polder(levers), SEED, &mut |moment| {
        let shown = show(moment, &mut journal, &mut recorder, &board);
        if shown.is_err() || stop.load(std::sync::atomic::Ordering::Relaxed) {
            // A run cannot be left halfway.
            shown.iter().for_each(|()| drop(std::fs::remove_dir_all(folder.path())));
            shown.as_ref().err().into_iter().for_each(|error| output.warn(error));
            std::process::exit(shown.is_err().into());
        }
        if moment.elapsed() >= HEAD_START {
            address
                .take()
                .into_iter()
                .for_each(|it| eprintln!("\nThe dashboard is at http://{it}/. Ctrl-C ends it."));
            std::thread::sleep(PACE);
        }
    })?;
    Ok(())
}

fn show(
    moment: &Moment,
    journal: &mut SqliteJournal,
    recorder: &mut Recorder,
    board: &Board,
) -> Result<(), JournalError> {
    let Some((report, (cycle, policy))) = moment.report.zip(moment.cycle) else { return Ok(()) };
    let intent = journal.intend(report.at, &report.actions, &State::default())?;
    journal.settle(intent, &vec![Ok(()); report.actions.len()], &State::default())?;
    let buckets = recorder.record(report, Some(cycle), None, cycle.plan.memory.spending(), policy);
    board.show(report, policy, Some(cycle.clone()), &buckets);
    buckets.iter().try_for_each(|bucket| journal.record(bucket))
}

fn play_each() -> Result<Demo> {
    let setup = scenario(Seconds(WARM_UP.0 + COUNTED.0))?;
    let play = |&count: &usize| {
        let (mut levers, mut decisions) = (setup.levers.clone(), Vec::<Decision>::new());
        levers.holds.enabled = Some(count >= 1);
        levers.power.machines.retain(|_| count >= 2);
        levers.cloud.templates.retain(|_| count >= 3);
        let measures = simulate(&setup, &Manager::polder(levers), SEED, &mut |moment| {
            for decision in moment.decisions() {
                let is_telling = matches!(
                    decision.action,
                    Action::Hold { .. } | Action::Sleep(_) | Action::Wake(_) | Action::Rent(_)
                );
                let is_new = decisions.iter().all(|it| it.action.kind() != decision.action.kind());
                decisions.extend(
                    (is_telling && is_new && decision.reason != Reason::Renewal)
                        .then(|| decision.clone()),
                );
            }
        });
        measures.map(|measures| (measures, decisions))
    };
    let played = on_every_core(&[0, 1, 2, 3], play).try_into().ok();
    let [no_lever, holds, power, cloud] = played.context("each was played")?;
    let (cloud, decisions) = cloud?;
    Ok(Demo {
        counted_s: COUNTED,
        no_lever: no_lever?.0,
        holds: holds?.0,
        power: power?.0,
        cloud,
        decisions,
    })
}

fn describe(demo: &Demo) -> String {
    let Demo { no_lever, holds, power, cloud, .. } = demo;
    let mut text = format!(
        "A simulated farm of 36 nodes and 1,152 cores has a load that swings, with 8-core jobs among\n\
         single-core ones. Here are {} of it, simulated four times with polder's real planner.\n\n",
        demo.counted_s
    );
    let row = |(name, it): (&str, &Measures)| {
        let [wide, all] = [it.waits.wide_wait_mean_s, it.waits.wait_mean_s].map(duration);
        [
            name.into(),
            wide,
            all,
            format!("{:.0}", it.electricity_kwh),
            Money(it.rented_usd).to_string(),
            it.jobs_killed.to_string(),
        ]
    };
    let rows = [("No lever", no_lever), ("+ holds", holds), ("+ sleep", power), ("+ cloud", cloud)]
        .map(row);
    text += &table(
        ["", "8-core jobs wait", "All jobs wait", "kWh", "Rented", "Jobs killed"],
        1..,
        rows,
    );
    let _ = write!(
        text,
        "\nHolds cut the 8-core jobs' mean wait from {} to {}.\nSleep saved {:.0} kWh, worth {}.\n\
         The cloud cut all jobs' mean wait from {} to {}, for {}.\n\nEvery action has a reason:\n",
        duration(no_lever.waits.wide_wait_mean_s),
        duration(holds.waits.wide_wait_mean_s),
        holds.electricity_kwh - power.electricity_kwh,
        Money(holds.electricity_usd - power.electricity_usd),
        duration(power.waits.wait_mean_s),
        duration(cloud.waits.wait_mean_s),
        Money(cloud.rented_usd),
    );
    text.extend(demo.decisions.iter().map(|decision| format!("  {decision}\n")));
    text
}
