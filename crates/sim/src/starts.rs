//! Compares the start that polder foretells for each job with the one that it gets.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use polder_model::{PendingReason, Seconds, Timestamp};
use polder_plan::{StartRange, starts};

use crate::manager::Polder;
use crate::site::{GroupKey, Site};
use crate::{Levers, Setup, SimError};

/// A class's recent waits are its last so many, once it has a tenth as many.
const RECENT: usize = 100;

/// One job that found no room when it came.
pub struct Foretold {
    pub fate: PendingReason,
    pub range: Option<StartRange>,
    /// What the middle 80% of its class's recent such jobs had waited.
    pub recent: Option<StartRange>,
    pub waited: Seconds,
}

/// Plays a setup under polder. Jobs that still wait at the end are left out.
pub fn foretell_starts(
    setup: &Setup,
    levers: &Levers,
    seed: u64,
) -> Result<Vec<Foretold>, SimError> {
    let shared = Rc::new(RefCell::new(Site::new(setup, seed)));
    let (mut polder, mut notes) = (Polder::new(shared.clone(), levers, None), Notes::default());
    let (cycle, mut now) = (setup.scheduler.cycle, setup.start);
    while now < setup.end {
        shared.borrow_mut().advance_to(now);
        polder.take_turn()?;
        let site = &mut *shared.borrow_mut();
        notes.note_arrivals(site, &polder);
        site.advance_to((now + Seconds(cycle.0 / 2)).min(setup.end));
        site.schedule();
        notes.note_starts(site);
        now = now + cycle;
    }
    Ok(notes.started)
}

#[derive(Default)]
struct Notes {
    next_id: u64,
    /// With each job's id, and when it was first seen.
    waiting: BTreeMap<GroupKey, VecDeque<(u64, Timestamp, Foretold)>>,
    recent: BTreeMap<u32, VecDeque<Seconds>>,
    started: Vec<Foretold>,
}

impl Notes {
    fn note_arrivals(&mut self, site: &Site, polder: &Polder) {
        let newest = site.queue.groups().filter_map(|(_, jobs)| Some(jobs.back()?.id)).max();
        let (Some(cycle), Some(controller), Some(newest)) =
            (&polder.cycle, polder.controller(), newest.filter(|id| *id >= self.next_id))
        else {
            return;
        };
        let (forecasts, policy) = (controller.forecasts(), controller.policy());
        let starts = starts(&cycle.snapshot, &cycle.plan, forecasts, policy, cycle.now);
        let mut rows = cycle.plan.outcomes.iter().zip(starts).peekable();
        for (group, (key, jobs)) in site.queue.groups().enumerate() {
            let (mut jobs, recent) = (jobs.iter(), self.recent_range(key.class));
            while let Some((outcome, start)) = rows.next_if(|(outcome, _)| outcome.demand == group)
            {
                for (job, ahead) in jobs.by_ref().take(outcome.count as usize).zip(0..) {
                    if job.id >= self.next_id
                        && !matches!(
                            outcome.fate,
                            PendingReason::FreeRoom | PendingReason::BlockReady { .. }
                        )
                    {
                        let range = start.map(|start| start.of_job(ahead, outcome.count).1);
                        let foretold = Foretold {
                            fate: outcome.fate.clone(),
                            range,
                            recent,
                            waited: Seconds(0),
                        };
                        self.waiting
                            .entry(key)
                            .or_default()
                            .push_back((job.id, site.now, foretold));
                    }
                }
            }
        }
        self.next_id = newest + 1;
    }

    fn recent_range(&self, class: u32) -> Option<StartRange> {
        let mut waits = Vec::from(self.recent.get(&class)?.clone());
        waits.sort_unstable();
        let tenth = Some(waits.len() / 10).filter(|tenth| *tenth > 0)?;
        Some(StartRange { earliest_s: waits[tenth], latest_s: waits[waits.len() - 1 - tenth] })
    }

    /// The jobs of one group start in their order.
    fn note_starts(&mut self, site: &Site) {
        self.waiting.retain(|key, jobs| {
            let first_left = site.queue.get(*key, 0).map_or(u64::MAX, |job| job.id);
            let started = jobs.partition_point(|(id, ..)| *id < first_left);
            let recent = self.recent.entry(key.class).or_default();
            for (_, seen_at, foretold) in jobs.drain(..started) {
                recent.push_back(site.now - seen_at);
                self.started.push(Foretold { waited: site.now - seen_at, ..foretold });
            }
            recent.drain(..recent.len().saturating_sub(RECENT));
            !jobs.is_empty()
        });
    }
}
