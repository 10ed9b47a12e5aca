//! GCPM, and the three tools that a site would run side by side. Where their sources leave a choice,
//! it is made in their favour.

use polder_model::{Name, Seconds, Timestamp};

use super::provider::Life;
use super::site::Site;
use crate::Defrag;
use crate::farm::Rule;

/// GCPM's algorithm. Its machines are deleted the moment that their workers end, and none of its
/// faults in handling lists and errors is played.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gcpm {
    /// Each machine type's cores, and its `max`.
    pub types: Vec<(u32, u32)>,
    /// Zero is never, and then a machine goes only when it is preempted.
    pub off_timer: Seconds,
}

/// GCPM with condor_defrag and condor_rooster, none of which knows of the others.
#[derive(Clone, Debug, PartialEq)]
pub struct SeparateTools {
    pub gcpm: Option<Gcpm>,
    pub defrag: Option<Defrag>,
    /// How often rooster polls, and how long a machine idles before it sleeps.
    pub rooster: Option<(Seconds, Seconds)>,
}

impl Gcpm {
    pub const PUBLISHED_OFF_TIMER: Seconds = Seconds(600);

    /// One machine of each type in turn, while idle jobs of exactly its cores outnumber the
    /// machines that are unclaimed or starting.
    pub(super) fn poll(&self, site: &mut Site) {
        let cloud = site.cloud;
        let Some(template) = cloud.templates.iter().find(|template| !template.required) else {
            return;
        };
        let shortfall = |&(cores, most): &(u32, u32)| {
            let groups = site.farm.waiting_groups().filter(|(key, _)| key.size.cores == cores);
            let own = site.instances.all.values().filter(|it| it.size.cores == cores);
            let unclaimed = own
                .clone()
                .filter(|it| it.worker.is_none_or(|it| site.farm.workers[it].slots.is_empty()));
            let idle_jobs: usize = groups.map(|(_, jobs)| jobs).sum();
            idle_jobs
                .saturating_sub(unclaimed.count())
                .min((most as usize).saturating_sub(own.count()))
        };
        let mut wanted: Vec<usize> = self.types.iter().map(shortfall).collect();
        let mut cores_left =
            u64::from(cloud.max_cores.unwrap_or(u32::MAX)).saturating_sub(site.rented_cores());
        while wanted.iter().any(|machines| *machines > 0) {
            for ((cores, _), machines) in self.types.iter().zip(&mut wanted).filter(|it| *it.1 > 0)
            {
                let shape = template.shapes.iter().find(|shape| shape.cores == *cores);
                let Some(shape) = shape.filter(|_| cores_left >= u64::from(*cores)) else {
                    *machines = 0;
                    continue;
                };
                let life = Life {
                    is_one_slot: true,
                    off_timer: Some(self.off_timer).filter(|timer| timer.0 > 0),
                    is_deleted_when_done: true,
                    ..Life::endless(template, template.market(), Some(Rule::ExactCores(*cores)))
                };
                let name = format!("gcp-wn-{cores}core-{}-{machines}", site.farm.now.0);
                site.launch(name.into(), Name::default(), (template, shape), life, None);
                (*machines, cores_left) = (*machines - 1, cores_left - u64::from(*cores));
            }
        }
    }
}

/// Depth-first matching, so that an offline ad stands for as many jobs as fit it.
pub(super) fn rooster(
    site: &mut Site,
    (poll, idle_time): (Seconds, Seconds),
    last_poll: &mut Timestamp,
) {
    let now = site.farm.now;
    let is_due = now - *last_poll >= poll;
    let mut cores: i64 =
        site.farm.waiting_groups().map(|(key, jobs)| i64::from(key.size.cores) * jobs as i64).sum();
    for sleeper in 0..site.sleepers.len() {
        let worker = &site.farm.workers[site.sleepers[sleeper].worker];
        if worker.is_down && is_due && cores > 0 {
            cores -= i64::from(worker.total.cores);
            site.wake(sleeper);
        } else if !worker.is_down && worker.slots.is_empty() && now - worker.idle_since >= idle_time
        {
            site.sleep(sleeper);
        }
    }
    if is_due {
        *last_poll = now;
    }
}
