//! The settings of renting, and of GCPM with the tools that a site would run beside it.

use polder_model::{Limit, Seconds, Share, System};

use super::{Sweep, varied};
use crate::{Defrag, Gcpm, Levers, Manager, Rooster, Setup};

/// With machines that sleep, polder meets three separate tools; without, GCPM.
pub(super) fn rivals(setup: &Setup) -> (&'static str, Sweep) {
    let gcpm = Gcpm { types: types(setup), off_timer: Gcpm::PUBLISHED_OFF_TIMER };
    let widest = gcpm.types.iter().map(|(cores, _)| *cores).max().unwrap_or(1);
    let is_htcondor = setup.scheduler.system == System::Htcondor;
    let defrag =
        (widest > 1 && is_htcondor).then_some(Defrag { width: widest, ..Defrag::PUBLISHED });
    let published = Manager { gcpm: Some(gcpm), defrag, ..Manager::default() };
    match setup.levers.has_power() {
        false => ("gcpm", gcpm_alone(published)),
        true => (
            "separate-tools",
            separate(Manager {
                rooster: Some(Rooster { depth_first: true, ..Rooster::PUBLISHED }),
                ..published
            }),
        ),
    }
}

/// A type for each width of job, with a `max` that shares the cores as the jobs share the work.
/// That is about the split that the disks in Tokyo's own bill imply.
fn types(setup: &Setup) -> Vec<(u32, u32)> {
    let widths = setup.workload.widths();
    let rented = setup.levers.cloud.max_cores.map_or(setup.farm.cores() as f64, f64::from);
    let cores_a_share = rented / widths.iter().map(|(.., work)| work).sum::<f64>();
    widths
        .into_iter()
        .map(|(cores, _, work)| (cores, (work * cores_a_share / f64::from(cores)).round() as u32))
        .collect()
}

/// `most` gives a type's `max` from its cores and the published one.
fn with_limits(tools: &mut Manager, most: impl Fn(u32, u32) -> u32) {
    tools
        .gcpm
        .iter_mut()
        .flat_map(|gcpm| &mut gcpm.types)
        .for_each(|(cores, max)| *max = most(*cores, *max));
}

fn gcpm_alone(base: Manager) -> Sweep {
    let off_after =
        |tools: &mut Manager, time| tools.gcpm.iter_mut().for_each(|it| it.off_timer = time);
    let only = |tools: &mut Manager, wide: bool| {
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
    sweep.into()
}

fn separate(base: Manager) -> Sweep {
    let quick = varied(&base, "", |tools| {
        tools.rooster.iter_mut().for_each(|rooster| {
            (rooster.poll, rooster.idle_time) = (Seconds::minutes(1), Seconds::minutes(5))
        });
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
    sweep
}

pub(super) fn polder(base: &Levers) -> Vec<(String, Levers)> {
    if base.has_power() {
        let waiting = |wait: Seconds| {
            varied(base, &format!("max_wait {wait}"), |levers| levers.cloud.max_wait = wait)
        };
        return [0, 5, 60, 240].map(Seconds::minutes).map(waiting).into();
    }
    vec![
        varied(base, "wide jobs may have all the farm", |it| {
            (it.holds.max_wide_share, it.holds.max_idle_cores) =
                (Some(Share::percent(100.0)), Some(Limit::Share(Share::percent(20.0))));
        }),
        varied(base, "confidence 97%", |it| it.cloud.confidence = Share::percent(97.0)),
        varied(base, "one-shot", |it| {
            it.cloud
                .templates
                .iter_mut()
                .for_each(|template| template.off_timer = Some(Gcpm::PUBLISHED_OFF_TIMER))
        }),
    ]
}
