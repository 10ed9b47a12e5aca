//! The batch system's part in polder's actions.

use polder_model::{Action, Lever, Name, System};
use polder_process::{CallError, CallResult, failed};

use super::View;
use crate::fault::FaultKind;
use crate::site::{Event, Site};

impl View<'_> {
    pub(super) fn apply_all(&self, owner: &str, actions: &[Action]) -> Vec<CallResult> {
        let site = &mut *self.site.borrow_mut();
        let mut stopped: Vec<&Name> = Vec::new();
        let outcomes = actions.iter().map(|action| {
            let outcome = match action.lever() {
                _ if stopped.contains(&action.node()) => {
                    Err(failed("an earlier action on it failed"))
                }
                _ if !self.fuse.step() => Ok(()),
                Lever::Holds => {
                    reach(site, action).and_then(|index| hold(site, index, owner, action))
                }
                Lever::Power => {
                    reach(site, action).and_then(|index| self.close(site, index, owner, action))
                }
                Lever::Cloud => close_rented(site, action),
                Lever::Drains => reach(site, action).and_then(|index| site.confirm_drained(index)),
            };
            outcome.inspect_err(|_| stopped.push(action.node()))
        });
        outcomes.collect()
    }

    fn close(&self, site: &mut Site, index: usize, owner: &str, action: &Action) -> CallResult {
        let has_person = self.has_person(site, &site.workers[index]);
        let is_drained = site.faults.strikes(FaultKind::AdminDrain, index);
        let worker = &mut site.workers[index];
        let is_ours = worker.closed_by.as_deref() == Some(owner);
        match action {
            _ if !worker.is_awake() => return Err(failed("it is not in the pool")),
            Action::Reopen { .. } => _ = worker.closed_by.take_if(|_| is_ours),
            _ if !worker.slots.is_empty() => return Err(failed("it has a job")),
            _ if has_person => return Err(failed("a person is using it")),
            Action::CloseMachine { .. } if is_drained => {
                return Err(failed("an administrator is draining it"));
            }
            Action::CloseMachine { .. } => worker.closed_by = Some(owner.into()),
            _ if is_ours => {}
            _ => return Err(failed("it is not closed")),
        }
        site.changes += 1;
        Ok(())
    }

    /// Slurm's nodes cannot apply a hold's rule, so polder does, once a cycle.
    pub(super) fn shut_or_open_held_nodes(&self) {
        let site = &mut *self.site.borrow_mut();
        if site.system() != System::Slurm {
            return;
        }
        for worker in &mut site.workers {
            let is_shut = worker
                .hold_at(site.now)
                .is_some_and(|hold| hold.shuts(worker.free, worker.in_blocks(hold)));
            site.changes += u64::from(std::mem::replace(&mut worker.is_shut, is_shut) != is_shut);
        }
    }
}

/// The position of the farm's node that an action is for, if commands get through to it.
pub(super) fn reach(site: &Site, action: &Action) -> Result<usize, CallError> {
    let index = site.own_workers().binary_search_by(|worker| worker.name.cmp(action.node()));
    match index.map_err(|_| failed("there is no such node"))? {
        index if site.faults.strikes(FaultKind::CommandsFail, index) => {
            Err(failed("it does not answer"))
        }
        index => Ok(index),
    }
}

fn hold(site: &mut Site, index: usize, owner: &str, action: &Action) -> CallResult {
    site.note_command();
    let held = site.workers[index].hold.as_ref();
    let is_anothers =
        held.is_some_and(|(holder, hold)| **holder != *owner && hold.until > site.now);
    match action {
        Action::Hold { .. } if is_anothers => return Err(failed("another manager holds it")),
        Action::Hold { hold, .. } => {
            site.workers[index].hold = Some((owner.into(), hold.clone()));
            site.expect(hold.until, Event::Lapse);
        }
        Action::Vacate { job_ids, .. } => {
            job_ids.iter().filter_map(|job| job.parse().ok()).for_each(|id| site.vacate(index, id))
        }
        _ => _ = site.workers[index].hold.take_if(|_| !is_anothers),
    }
    Ok(())
}

fn close_rented(site: &mut Site, action: &Action) -> CallResult {
    if site.faults.strikes(FaultKind::CommandsFail, usize::MAX) {
        return Err(failed("it does not answer"));
    }
    let instance = site.instances.all.values().find(|instance| instance.name == *action.node());
    match (action, instance.and_then(|instance| instance.worker)) {
        (Action::CloseRental { .. }, Some(index)) if !site.workers[index].slots.is_empty() => {
            return Err(failed("it has a job"));
        }
        (Action::CloseRental { .. }, Some(index)) => site.close_worker(index, false),
        (Action::RetireRental { .. }, Some(index)) => site.close_worker(index, true),
        (Action::UnlistRental { machine }, _) => _ = site.instances.ghosts.remove(machine),
        _ => {}
    }
    Ok(())
}
