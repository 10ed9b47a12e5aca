//! The settings over which each policy is tried, so that each is seen at its best.

use std::collections::BTreeMap;

use polder_model::{CloudPolicy, HoldPolicy, Limit, Seconds, Share};

use super::{Gcpm, Levers, Manager, SeparateTools};
use crate::{Defrag, Entrant, Scenario};

type Sweep = Vec<(String, Manager)>;

const ROOSTER: (Seconds, Seconds) = (Seconds::minutes(5), Seconds::minutes(15));

/// The tools at their published settings, and polder as the scenario and `holds` set it up.
pub fn standard_entrants(scenario: &Scenario, holds: &HoldPolicy) -> Vec<Entrant<Manager>> {
    let mut all = entrants(scenario, holds);
    all.retain(|entrant| ["published", "default"].contains(&&*entrant.setting));
    all
}

/// With machines that sleep, polder meets the three separate tools; without, GCPM.
pub fn entrants(scenario: &Scenario, holds: &HoldPolicy) -> Vec<Entrant<Manager>> {
    let cloud = scenario.cloud().cloned().unwrap_or_default();
    let gcpm = Gcpm { types: types(scenario, &cloud), off_timer: Gcpm::PUBLISHED_OFF_TIMER };
    let widest = gcpm.types.iter().map(|(cores, _)| *cores).max().unwrap_or(1);
    let defrag = (widest > 1).then_some(Defrag { width: widest, ..Defrag::PUBLISHED });
    let published = SeparateTools {
        gcpm: Some(gcpm),
        defrag,
        rooster: scenario.sleepers.as_ref().map(|_| ROOSTER),
    };
    let levers = Levers { holds: holds.clone(), cloud, idle_time: Seconds::minutes(5) };
    match scenario.sleepers {
        None => Entrant::all([("gcpm", gcpm_alone(published)), ("polder", polder_renting(levers))]),
        Some(_) => Entrant::all([
            ("separate-tools", separate(published)),
            ("polder", polder_waiting(levers)),
        ]),
    }
}

/// A type for each width of job, with a `max` that shares the cores as the jobs share the work.
/// That is about the split that the disks in Tokyo's own bill imply.
fn types(scenario: &Scenario, cloud: &CloudPolicy) -> Vec<(u32, u32)> {
    let mut work = BTreeMap::<u32, f64>::new();
    for source in &scenario.sources {
        for class in &source.classes {
            let share = class.share.fraction() * class.mean_work() / source.mean_work();
            *work.entry(class.cores).or_default() +=
                share * source.load.map_or(1.0, Share::fraction);
        }
    }
    let cores_a_share = f64::from(cloud.max_cores.unwrap_or(0)) / work.values().sum::<f64>();
    work.into_iter()
        .map(|(cores, share)| (cores, (share * cores_a_share / f64::from(cores)).round() as u32))
        .collect()
}

fn varied<T: Clone>(base: &T, label: &str, change: impl FnOnce(&mut T)) -> (String, T) {
    let mut settings = base.clone();
    change(&mut settings);
    (label.to_owned(), settings)
}

/// `most` gives a type's `max` from its cores and the published one.
fn with_limits(tools: &mut SeparateTools, most: impl Fn(u32, u32) -> u32) {
    tools
        .gcpm
        .iter_mut()
        .flat_map(|gcpm| &mut gcpm.types)
        .for_each(|(cores, max)| *max = most(*cores, *max));
}

fn gcpm_alone(base: SeparateTools) -> Sweep {
    let off_after =
        |tools: &mut SeparateTools, time| tools.gcpm.iter_mut().for_each(|it| it.off_timer = time);
    let only = |tools: &mut SeparateTools, wide: bool| {
        with_limits(tools, |cores, _| if (cores > 1) == wide { u32::MAX } else { 0 })
    };
    let sweep = [
        varied(&base, "published", |_| {}),
        varied(&base, "no condor_defrag at home", |it| it.defrag = None),
        varied(&base, "no max for a type", |it| with_limits(it, |_, _| u32::MAX)),
        varied(&base, "off timer 4h", |it| off_after(it, Seconds::hours(4))),
        varied(&base, "single-core machines only", |it| only(it, false)),
        varied(&base, "single-core only, off timer 8h", |it| {
            only(it, false);
            off_after(it, Seconds::hours(8));
        }),
        varied(&base, "wide machines only", |it| only(it, true)),
    ];
    sweep.into_iter().map(|(label, tools)| (label, Manager::Tools(tools))).collect()
}

fn separate(base: SeparateTools) -> Sweep {
    let quick = varied(&base, "", |tools| {
        tools.rooster = Some((Seconds::minutes(1), Seconds::minutes(5)));
        tools.defrag.iter_mut().for_each(|it| {
            (it.interval, it.wide_only_for) = (Seconds::minutes(2), Seconds::minutes(2))
        });
    });
    let mut sweep = vec![varied(&base, "published", |_| {})];
    for (pace, tools) in [("", &base), ("quick polls, ", &quick.1)] {
        for percent in [100, 50, 25, 10, 0] {
            for (drains, label) in [(true, ""), (false, ", no condor_defrag")] {
                sweep.push(varied(tools, &format!("{pace}{percent}% of the cloud{label}"), |it| {
                    with_limits(it, |_, max| max * percent / 100);
                    it.defrag.take_if(|_| !drains);
                }));
            }
        }
    }
    sweep.remove(1);
    sweep.into_iter().map(|(label, tools)| (label, Manager::Tools(tools))).collect()
}

fn polder_renting(base: Levers) -> Sweep {
    let sweep = [
        varied(&base, "default", |_| {}),
        varied(&base, "wide jobs may have all the farm", |it| {
            (it.holds.max_wide_share, it.holds.max_idle_cores) =
                (Some(Share::percent(100.0)), Some(Limit::Share(Share::percent(20.0))));
        }),
        varied(&base, "confidence 97%", |it| it.cloud.confidence = Share::percent(97.0)),
        varied(&base, "one-shot", |it| {
            it.cloud
                .templates
                .iter_mut()
                .for_each(|template| template.off_timer = Some(Gcpm::PUBLISHED_OFF_TIMER))
        }),
    ];
    sweep.into_iter().map(|(label, levers)| (label, Manager::Polder(levers.into()))).collect()
}

fn polder_waiting(base: Levers) -> Sweep {
    let waits = [0, 5, 60, 240].map(Seconds::minutes);
    let waits =
        waits.map(|wait| varied(&base, &format!("max_wait {wait}"), |it| it.cloud.max_wait = wait));
    let sweep = [varied(&base, "default", |_| {})].into_iter().chain(waits);
    sweep.map(|(label, levers)| (label, Manager::Polder(levers.into()))).collect()
}
