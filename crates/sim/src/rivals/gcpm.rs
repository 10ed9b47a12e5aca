//! Tokyo's Google Cloud Platform Condor Pool Manager.

use polder_model::{Name, Seconds};

use crate::site::{Life, Rule, Site};

/// GCPM's algorithm. Its machines are deleted the moment that their workers end, and none of its
/// faults in handling lists and errors is played.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gcpm {
    /// Each machine type's cores, and its `max`.
    pub types: Vec<(u32, u32)>,
    /// Zero is never, and then a machine goes only when it is preempted.
    pub off_timer: Seconds,
}

impl Gcpm {
    pub const PUBLISHED_OFF_TIMER: Seconds = Seconds(600);

    /// One machine of each type in turn, while idle jobs of exactly its cores outnumber the
    /// machines that are unclaimed or starting.
    pub(super) fn poll(&self, site: &mut Site) {
        let cloud = &site.setup.levers.cloud;
        let Some(template) = cloud.templates.iter().find(|template| !template.required) else {
            return;
        };
        let shortfall = |&(cores, most): &(u32, u32)| {
            let groups = site.queue.groups().filter(|(key, _)| key.request.total.cores == cores);
            let own = site.instances.all.values().filter(|it| it.size.cores == cores);
            let unclaimed = own
                .clone()
                .filter(|it| it.worker.is_none_or(|it| site.workers[it].slots.is_empty()));
            let idle_jobs: usize = groups.map(|(_, group)| group.len()).sum();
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
                let name = format!("gcp-wn-{cores}core-{}-{machines}", site.now.0);
                site.launch(name.into(), Name::default(), (cloud, template, shape), life, None);
                (*machines, cores_left) = (*machines - 1, cores_left - u64::from(*cores));
            }
        }
    }
}
