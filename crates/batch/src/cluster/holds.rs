//! Keeps holds in force. These servers can only open or shut a whole host to narrow jobs, so in
//! each cycle polder chooses whichever is nearer to the hold's rule.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use polder_control::Batch;
use polder_model::{Action, Hold, Name, Resources, SeenHold, Snapshot, Span, short};
use polder_process::{CallError, CallResult, Clock, SystemClock, failed};

use super::view::{Evidence, Group};
use super::{Ask, Cluster, Host, Job, Listing, Stage};

/// All that a system needs to bring its holds into line.
pub(crate) struct Enforcement<'a> {
    pub owner: &'a str,
    pub gates: Vec<Gate<'a>>,
    pub listing: &'a Listing,
    /// Nothing may be begun that no gate asks for.
    pub is_paused: bool,
    evidence: &'a Evidence,
}

pub(crate) struct Gate<'a> {
    /// A position in the listing.
    pub position: usize,
    pub host: &'a Host,
    pub hold: &'a Hold,
    /// Whether narrow jobs are to be kept off it until the next cycle.
    pub is_shut: bool,
}

/// A waiting job, or the waiting tasks of an array.
pub(crate) struct Waiter<'a> {
    pub job: &'a Job,
    pub ask: &'a Ask,
    /// The same for all jobs that are alike.
    pub kind: usize,
    group: &'a Group,
}

impl Waiter<'_> {
    pub fn span(&self) -> Span {
        self.group.span
    }
}

impl<'a> Enforcement<'a> {
    /// The jobs that `is_chosen` takes, the highest priority first, and then the oldest.
    pub fn waiting(&self, is_chosen: impl Fn(&Waiter) -> bool) -> Vec<Waiter<'a>> {
        let jobs = self.listing.jobs.iter().zip(&self.evidence.group_of_job);
        let waiters = jobs.filter_map(|(job, group)| {
            let Stage::Waiting { ask, since, priority, .. } = &job.stage else { return None };
            let kind = (*group)?;
            let waiter = Waiter {
                job,
                ask,
                kind,
                group: self.evidence.groups.get(kind).filter(|group| group.hindrance.is_none())?,
            };
            is_chosen(&waiter).then_some(((Reverse(*priority), *since, job.first_task()), waiter))
        });
        let mut waiters: Vec<_> = waiters.collect();
        waiters.sort_by_key(|(turn, _)| *turn);
        waiters.into_iter().map(|(_, waiter)| waiter).collect()
    }

    /// What the job would take of the host at this position, if it fits that when empty.
    pub fn request_on(&self, waiter: &Waiter, position: usize) -> Option<Resources> {
        let Group { request, whole_node, fits, .. } = waiter.group;
        let cores =
            if *whole_node { self.listing.hosts[position].kind.total.cores } else { request.cores };
        fits.contains(*self.evidence.class_of_host.get(position)?)
            .then_some(Resources { cores, ..*request })
    }
}

impl Cluster {
    /// An open gate leaves no trace on the server, and a shut one none of its own end.
    pub(super) fn show_holds(&mut self, snapshot: &mut Snapshot) {
        self.holds.retain(|_, (_, hold)| hold.until > snapshot.taken_at);
        for (name, (owner, hold)) in &self.holds {
            let Some(index) = snapshot.node_index(name) else { continue };
            let shown = &mut snapshot.nodes[index].hold;
            if shown.as_ref().is_none_or(|it| it.owner == *owner) {
                *shown = Some(SeenHold { owner: owner.clone(), until: hold.until });
            }
        }
    }

    pub(super) fn apply_holds(&mut self, owner: &str, actions: &[&Action]) -> Vec<CallResult> {
        if actions.is_empty() {
            return Vec::new();
        }
        let seen = if self.last.hosts.is_empty() {
            self.observe(SystemClock.now()).map(drop)
        } else {
            Ok(())
        };
        let noted: Vec<CallResult> =
            actions.iter().map(|action| self.note(owner, action)).collect();
        if seen.is_err() {
            return vec![seen; actions.len()];
        }
        let failures: BTreeMap<_, _> = self.enforce(owner).into_iter().collect();
        // A failure that is no action's is met again by `uphold`, which reports it.
        self.is_upheld =
            failures.keys().all(|node| actions.iter().any(|action| action.node() == node));
        let outcome = |(action, noted): (&&Action, CallResult)| {
            noted.and(failures.get(action.node()).cloned().map_or(Ok(()), Err))
        };
        actions.iter().zip(noted).map(outcome).collect()
    }

    fn note(&mut self, owner: &str, action: &Action) -> CallResult {
        let (node, server) = (action.node(), self.system.server());
        let kept = self.holds.get(node).map(|it| &it.0);
        let host = self.last.host(node);
        let shown = host.and_then(|host| host.hold.as_ref()).map(|it| &it.owner);
        let other = [kept, shown].into_iter().flatten().find(|it| ***it != *owner);
        match (action, host, other) {
            (Action::Release { .. }, _, Some(_)) => Ok(()),
            (Action::Release { .. }, ..) => {
                self.holds.remove(node);
                Ok(())
            }
            (_, None, _) => Err(failed(format!("{server} does not list {:?}", short(node)))),
            (_, _, Some(other)) => {
                Err(failed(format!("another manager, {other:?}, holds {node:?}")))
            }
            (_, Some(Host { barrier: Some(barrier), .. }), _) => Err(failed(barrier.to_string())),
            (Action::Hold { hold, .. }, ..) => {
                self.holds.insert(node.clone(), (owner.into(), hold.clone()));
                Ok(())
            }
            _ => Err(failed(format!("polder vacates no job of {server}'s"))),
        }
    }

    pub(super) fn enforce(&mut self, owner: &str) -> Vec<(Name, CallError)> {
        self.is_upheld = true;
        let (listing, is_paused) = (&self.last, self.is_paused);
        let mut in_blocks = HashMap::<&Name, Resources>::new();
        for (host, size) in listing.jobs.iter().flat_map(Job::places) {
            if self.holds.get(host).is_some_and(|(_, hold)| hold.wide.is_met_by(*size)) {
                *in_blocks.entry(host).or_default() += *size;
            }
        }
        let ours = self.holds.iter().filter(|(_, (holder, _))| **holder == *owner);
        let gates = ours.filter_map(|(name, (_, hold))| {
            let position = listing.position(name)?;
            let host = &listing.hosts[position];
            let is_shut = hold.shuts(host.free, in_blocks.get(name).copied().unwrap_or_default());
            Some(Gate { position, host, hold, is_shut })
        });
        let (gates, evidence) = (gates.collect(), &self.evidence);
        self.system.hold(&Enforcement { owner, gates, listing, is_paused, evidence })
    }
}
