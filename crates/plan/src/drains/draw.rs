//! What the farm draws, as far as the config tells.
//!
//! A machine that stays open may fill with jobs at any moment, so it counts at its full draw.

use polder_model::{SleepDriver, Watts};

use super::hosts::{Host, Hosts};
use crate::Memory;
use crate::power::{Phase, lacks};

pub(super) struct Draw<'a> {
    /// The machines that polder can close and put to sleep.
    pub managed: Vec<(&'a Host<'a>, Watts)>,
    /// Of all the rest, at its most.
    others_full: f64,
    /// Of the whole farm at this moment.
    pub present: f64,
}

impl<'a> Draw<'a> {
    pub fn new(hosts: &'a Hosts<'a>, memory: &Memory) -> Self {
        let policy = hosts.input.policy;
        let mut draw = Self { managed: Vec::new(), others_full: 0.0, present: 0.0 };
        let (mut known, mut unknown_cores) = ((0.0, 0.0), 0.0);
        for host in hosts.all() {
            let cores = f64::from(host.cores());
            let Some((machine, watts)) =
                host.machine.and_then(|it| Some((it, policy.power.watts_of(it)?)))
            else {
                unknown_cores += cores;
                continue;
            };
            known = (known.0 + watts.with_busy(cores), known.1 + cores);
            let is_going_down =
                memory.power.machines.get(host.name).is_some_and(|it| it.phase == Phase::Stopping);
            draw.present += if is_going_down { watts.idle } else { present(host, watts) };
            let can_sleep = policy.power.machines[machine.group].sleep != SleepDriver::Site;
            if can_sleep && host.can_drain() && lacks(machine, &policy.power).is_none() {
                draw.managed.push((host, watts));
            } else {
                draw.others_full += watts.with_busy(cores);
            }
        }
        let unmanaged = policy
            .power
            .unmanaged_watts
            .unwrap_or(unknown_cores * known.0 / f64::max(known.1, 1.0));
        draw.others_full += unmanaged;
        draw.present += unmanaged;
        draw
    }

    pub fn full(&self) -> f64 {
        self.sum(|host, watts| watts.with_busy(host.cores().into()))
    }

    /// With every managed machine asleep.
    pub fn least(&self) -> f64 {
        self.sum(|_, watts| watts.asleep)
    }

    fn sum(&self, each: impl Fn(&Host, Watts) -> f64) -> f64 {
        self.others_full + self.managed.iter().map(|(host, watts)| each(host, *watts)).sum::<f64>()
    }
}

pub(super) fn present(host: &Host, watts: Watts) -> f64 {
    if host.is_asleep() { watts.asleep } else { watts.with_busy(host.busy_cores().into()) }
}
