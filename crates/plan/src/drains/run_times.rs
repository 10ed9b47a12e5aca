//! Writes the tables by which draining nodes take jobs.

use std::collections::BTreeMap;

use polder_model::{ClassRule, DowntimeCause, Name, RunTimes, Seconds};

use super::memory::DrainMemory;
use crate::forecast::Forecast;
use crate::input::PlanInput;

/// Every slot's ad repeats the table.
const MAX_RULES: usize = 40;
/// Each change makes every draining HTCondor worker send its ad, so times move in steps.
const STEP: f32 = 1.05;
/// Small jobs are many, and each gains little by running close to a deadline. So their chance to
/// overrun is less than the site allows, in proportion to their work, but no less than this part of it.
const LEAST_PART_OF_RISK: f32 = 0.1;
/// These are for each of a job's first few cores. An overrun keeps a whole host of a roll waiting.
const ROLL_RISK: f32 = 0.002;
/// For a cap it only keeps an idle machine awake, for which another can make up.
const CAP_RISK: f32 = 0.03;

pub(super) fn refresh(input: &PlanInput, memory: &mut DrainMemory) {
    let (snapshot, now) = (input.snapshot, input.now);
    let known = memory.downtimes.run_times_for(DowntimeCause::Drain);
    let mut waiting =
        snapshot.demand.iter().filter_map(|it| snapshot.job_classes.get(it.class as usize));
    let has_newcomer = known.rules.len() < MAX_RULES
        && waiting.any(|class| !known.rules.iter().any(|rule| rule.names(class)));
    let lasts = input.policy.interval * if has_newcomer { 2 } else { 10 };
    let is_due = snapshot.gaps.is_empty() && !memory.run_times_at.is_within(lasts, now);
    if !is_due && *known != RunTimes::default() {
        return;
    }
    let risk = 1.0 - input.policy.drains.confidence.fraction() as f32;
    let work = |forecast: Forecast, cores: u32| forecast.curve.mean_run_time() * cores as f32;
    let classes = (0..).zip(&snapshot.job_classes);
    let most_work = classes
        .map(|(at, class)| work(input.outlook.of_class(Some(at)), class.cores))
        .fold(1.0, f32::max);
    memory.downtimes.run_times = DowntimeCause::ALL.map(|cause| {
        table(input, |forecast, cores| match cause {
            DowntimeCause::Drain => {
                risk * (work(forecast, cores) / most_work).clamp(LEAST_PART_OF_RISK, 1.0)
            }
            DowntimeCause::Roll => risk.max(ROLL_RISK * cores.min(8) as f32),
            DowntimeCause::Cap => risk.max(CAP_RISK * cores.min(3) as f32),
        })
    });
    memory.run_times_at = now;
}

/// `risk` is the chance to overrun that a job of so many cores may have.
fn table(input: &PlanInput, risk: impl Fn(Forecast, u32) -> f32) -> RunTimes {
    let time = |class: Option<u32>, cores: u32| {
        let forecast = input.outlook.of_class(class);
        let time = forecast.nearly_all_ended_within(1.0 - risk(forecast, cores.max(1))).max(1.0);
        Seconds(STEP.powf(time.log(STEP).ceil()).ceil() as i64)
    };
    let snapshot = input.snapshot;
    let mut waits = vec![false; snapshot.job_classes.len()];
    for demand in &snapshot.demand {
        waits.get_mut(demand.class as usize).into_iter().for_each(|waits| *waits = true);
    }
    // A rule names no group, so it has the longest time of the classes that differ only in that.
    let mut classes = BTreeMap::<(&Name, u32, &Name), (Seconds, bool)>::new();
    for ((position, class), waits) in (0..).zip(&snapshot.job_classes).zip(waits) {
        let known = classes.entry((&class.owner, class.cores, &class.batch)).or_default();
        *known = (known.0.max(time(Some(position), class.cores)), known.1 || waits);
    }
    // A class that has no rule yet could be as long as any.
    let others_s = classes.values().map(|(time, _)| *time).fold(time(None, 1), Seconds::max);
    // Short classes that wait fill the most cores.
    let mut ranked = Vec::from_iter(classes);
    ranked.sort_by_key(|(_, (time, waits))| (!waits, *time));
    ranked.truncate(MAX_RULES);
    ranked.sort();
    let rules = ranked.into_iter().map(|((owner, cores, batch), (time, _))| ClassRule {
        owner: owner.clone(),
        cores,
        batch: Some(batch.clone()),
        needs_s: Some(time),
    });
    RunTimes { rules: rules.collect(), others_s }
}
