//! `polder advise`: what each lever would save on this site's own history.

use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow};
use polder_batch::{Adapter, History};
use polder_model::{Seconds, count};
use polder_process::{Clock, SystemClock};
use polder_sim::Layout;
use polder_sim::advice::{Advice, Question, advise};
use polder_traces::{Problem, Trace, read_trace_from};
use serde::Serialize;

use super::simulate::{STEPS, check_files, progress_bar, read_traces};
use crate::cli::Advise;
use crate::config::Config;
use crate::farm::{named, read_working_farm};
use crate::files::write_result;
use crate::output::Output;
use crate::show;

const PERIOD: Seconds = Seconds::days(90);

#[derive(Serialize)]
pub struct Advised {
    #[serde(flatten)]
    pub advice: Advice,
    /// On how the history and the farm were read.
    pub notes: Vec<String>,
}

pub fn run(Advise { site, replays, html }: &Advise, config: &Config, output: Output) -> Result<()> {
    check_files(&[("--html", html.as_deref())], site, None, config)?;
    let (farm, farm_notes) = site.farm.as_deref().map(read_working_farm).transpose()?.unzip();
    let trace = (!site.trace.is_empty()).then(|| read_traces(&site.trace)).transpose()?;
    let (mut settings, mut notes, mut knows_scheduler) =
        (config.simulate.clone(), Vec::new(), false);
    let (trace, farm) = match (trace, farm) {
        (Some(trace), Some(farm)) => (trace, farm),
        (trace, farm) => {
            let lacking = if trace.is_some() { "give --farm" } else { "give --trace and --farm" };
            let asked = || format!("run this on a host of the pool, or {lacking}");
            let mut pool = config.pool(Default::default()).with_context(asked)?;
            let survey = pool.survey().with_context(asked)?;
            let own = survey
                .scheduler
                .filter(|own| site.system().is_none_or(|system| own.system == Some(system)));
            (notes, knows_scheduler) = (survey.notes, own.is_some());
            settings.scheduler = own.unwrap_or(settings.scheduler);
            let farm = farm
                .map_or_else(|| Layout::new(named(survey.nodes)), Ok)
                .context("the pool lists no usable farm; give --farm")?;
            (trace.map_or_else(|| history(&mut *pool), Ok)?, farm)
        }
    };
    settings.scheduler.system = site.system().or(settings.scheduler.system);
    notes.extend(farm_notes.iter().flatten().cloned());
    notes.extend(
        trace
            .notes
            .iter()
            .cloned()
            .chain(trace.skipped.reasons().iter().map(|skip| format!("Left out: {skip}."))),
    );

    let (bar, step) = (progress_bar()?, Mutex::new(String::new()));
    let progress = |what: &str, part: f64| {
        let mut step = step.lock().unwrap_or_else(PoisonError::into_inner);
        if *step != what {
            what.clone_into(&mut step);
            bar.set_position(0);
            bar.set_message(format!("Simulating {what}"));
            if bar.is_hidden() && !output.json {
                eprintln!("Simulating {what}...");
            }
        }
        bar.inc((part * STEPS) as u64);
    };
    let advice = advise(
        Question {
            trace,
            farm,
            settings,
            knows_scheduler,
            levers: &config.levers(),
            config_text: &config.text,
            replays: *replays,
        },
        &progress,
    );
    bar.finish_and_clear();
    // Nodes that were left out may be why the history does not fit.
    let advice = advice.map_err(|error| match farm_notes.filter(|notes| !notes.is_empty()) {
        Some(notes) => anyhow!("{error}. {}", notes.join(" ")),
        None => error.into(),
    });
    let advised = Advised { advice: advice?, notes };
    html.iter().try_for_each(|file| {
        write_result(file, &show::sheets::of_advice(&advised).page().into_string())
    })?;
    output.print(&advised, show::advice)
}

/// All sources' jobs, over the period that each of them covers.
fn history(pool: &mut dyn Adapter) -> Result<Trace> {
    let histories = pool
        .history(SystemClock.now() - PERIOD)
        .context("give --trace, or run this where the history can be read")?;
    let (mut all, mut whole_from): (Option<Trace>, _) = (None, None);
    for History { source, text, is_cut } in histories {
        let trace = match read_trace_from(&text[..]) {
            Err(error) if matches!(error.problem, Problem::Empty | Problem::NoJobs(_)) => continue,
            trace => trace.with_context(|| format!("cannot read the history from {source}"))?,
        };
        // Those that ended first show where it was cut. A few of them were submitted long before.
        let cut_at = trace
            .jobs
            .iter()
            .map(|job| job.submitted + job.wait().unwrap_or_default() + job.run_time)
            .min();
        whole_from =
            whole_from.max(cut_at.filter(|_| is_cut).map(|at| (at, source, trace.jobs.len())));
        match &mut all {
            Some(all) => all.merge(trace),
            None => all = Some(trace),
        }
    }
    let mut all = all.with_context(|| format!("the history is too short to judge: no job has finished here in {PERIOD}. Give --trace with a month of jobs"))?;
    if let Some((from, source, jobs)) = whole_from {
        all.begin_at(from);
        all.notes.push(format!(
            "Only the last {} came from {source}, so the history begins at {from}. For more, export it on that host and give --trace.",
            count(jobs, "job")
        ));
    }
    Ok(all)
}
