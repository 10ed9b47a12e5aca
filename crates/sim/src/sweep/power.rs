//! The settings of sleep, and of the other tools for it.

use polder_model::{Limit, MachineGroup, PowerPolicy, Seconds, SleepDriver, System};

use super::{Sweep, varied};
use crate::{Focus, Huddersfield, Levers, Manager, Rooster, Setup, Ties};

pub(super) fn rivals(setup: &Setup) -> Vec<(&'static str, Sweep)> {
    let cycle = setup.scheduler.cycle;
    let rooster = ("rooster", rooster(cycle, setup.farm.nodes().len()));
    match (setup.scheduler.system, setup.focus) {
        (System::Slurm, _) => vec![("idle-timer", idle_timer(cycle))],
        (System::Htcondor, Focus::Power) => vec![("huddersfield", huddersfield(cycle)), rooster],
        (System::Htcondor, _) => vec![rooster],
    }
}

/// Slurm wakes nodes for jobs by itself.
fn idle_timer(cycle: Seconds) -> Sweep {
    let setting = |time| {
        (format!("SuspendTime {time}"), Manager { idle_timer: Some(time), ..Manager::default() })
    };
    idle_times(cycle).into_iter().map(setting).collect()
}

/// The shortest lets a PC sleep as soon as one negotiation has passed it over.
fn idle_times(cycle: Seconds) -> Vec<Seconds> {
    let mut times = Vec::from([2, 5, 15, 30, 60, 120].map(Seconds::minutes));
    times.retain(|time| *time > cycle);
    times.insert(0, Seconds((cycle.0 / 2).max(1)));
    times
}

fn polls(cycle: Seconds, slower: &[i64]) -> Vec<Seconds> {
    let slower = slower.iter().copied().map(Seconds::minutes).filter(|poll| *poll > cycle);
    std::iter::once(cycle).chain(slower).collect()
}

fn huddersfield(cycle: Seconds) -> Sweep {
    let published = Huddersfield::PUBLISHED;
    let prompt = Huddersfield { start_delay: Seconds(0), ..published };
    let mut sweep =
        vec![("published".to_owned(), published), ("published, no start delay".into(), prompt)];
    for poll in polls(cycle, &[5, 15]) {
        for idle_time in idle_times(cycle) {
            for switch_above in [0, published.switch_above] {
                let label = format!("poll {poll}, idle {idle_time}, switch above {switch_above}");
                sweep.push((label, Huddersfield { poll, idle_time, switch_above, ..prompt }));
            }
        }
    }
    sweep
        .into_iter()
        .map(|(label, it)| (label, Manager { huddersfield: Some(it), ..Manager::default() }))
        .collect()
}

fn rooster(cycle: Seconds, pcs: usize) -> Sweep {
    let published = Rooster::PUBLISHED;
    let mut sweep = Vec::new();
    for (depth_first, depth) in [(false, ""), (true, ", depth-first")] {
        let base = Rooster { depth_first, ..published };
        sweep.push((format!("published{depth}"), base));
        let for_an_hour = Rooster { min_uptime: Seconds::hours(1), ..base };
        sweep.push((format!("published{depth}, up for 1h"), for_an_hour));
        for poll in polls(cycle, &[5]) {
            for idle_time in idle_times(cycle) {
                let label = format!("poll {poll}, idle {idle_time}{depth}");
                let plain = Rooster { poll, idle_time, ..base };
                sweep.push((label.clone(), plain));
                if poll == cycle {
                    for (ties, name) in [(Ties::Random, "random"), (Ties::LatestFirst, "latest")] {
                        sweep.push((format!("{label}, {name} first"), Rooster { ties, ..plain }));
                    }
                }
                if poll == cycle && idle_time <= Seconds::minutes(15) {
                    sweep.push((
                        format!("{label}, up for 1h"),
                        Rooster { poll, idle_time, ..for_an_hour },
                    ));
                }
                if idle_time <= Seconds::minutes(2).max(cycle) {
                    let mut limits = [50, 20, 5].map(|part| pcs.div_ceil(part)).to_vec();
                    limits.dedup();
                    sweep.extend(limits.into_iter().map(|most| {
                        (
                            format!("{label}, {most} a poll"),
                            Rooster { max_wakes: Some(most), ..plain },
                        )
                    }));
                }
            }
        }
    }
    sweep
        .into_iter()
        .map(|(label, it)| (label, Manager { rooster: Some(it), ..Manager::default() }))
        .collect()
}

pub(super) fn polder(levers: &Levers) -> Vec<(String, Levers)> {
    // The rivals have one timer, which runs from a job or an owner alike, and no rate limits.
    let bare = |label: &str, change: fn(&mut PowerPolicy, &mut MachineGroup)| {
        varied(levers, label, |Levers { power, .. }| {
            (
                power.max_wakes_per_minute,
                power.max_sleeps_per_minute,
                power.max_switches_per_minute,
            ) = (u32::MAX, u32::MAX, u32::MAX);
            let mut groups = std::mem::take(&mut power.machines);
            for group in &mut groups {
                (group.idle_time, group.min_uptime, group.keyboard_idle) = Default::default();
                (group.shutdown_time, group.min_personality_time) = Default::default();
                change(power, group);
            }
            power.machines = groups;
        })
    };
    let idle_time = Huddersfield::PUBLISHED.idle_time;
    vec![
        varied(levers, &format!("the site sleeps after {idle_time}"), |levers| {
            levers
                .power
                .machines
                .iter_mut()
                .for_each(|group| (group.sleep, group.idle_time) = (SleepDriver::Site, idle_time))
        }),
        bare("bare", |_, _| {}),
        bare("bare, keyboard idle 10m", |_, group| group.keyboard_idle = Seconds::minutes(10)),
        bare("bare, idle 5m", |_, group| group.idle_time = Seconds::minutes(5)),
        bare("bare, 10 spares", |_, group| group.spares = Limit::Count(10)),
        bare("bare, 2h in a system", |_, group| group.min_personality_time = Seconds::hours(2)),
        bare("bare, 1 switch a minute", |power, _| power.max_switches_per_minute = 1),
        bare("bare, 3 wakes a minute", |power, _| power.max_wakes_per_minute = 3),
        bare("bare, 10 wakes a minute", |power, _| power.max_wakes_per_minute = 10),
        bare("bare, no switching", |power, _| power.max_switches_per_minute = 0),
        bare("bare, wake after 10m", |power, _| power.wake.after = Seconds::minutes(10)),
        bare("bare, wake after 30m", |power, _| power.wake.after = Seconds::minutes(30)),
    ]
}
