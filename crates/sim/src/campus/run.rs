//! Runs on a campus, from its scenario to its measures.

use std::cell::RefCell;
use std::rc::Rc;

use polder_model::{Decision, Seconds};

use super::manager::Managing;
use super::pool::{Pool, State};
use super::{Campus, Manager, Measures};
use crate::compare::{Played, play_all};
use crate::run::SCENARIO_START;
use crate::{Entrant, SimError};

pub type Run = Played<Measures>;

impl Run {
    /// Its waste and its mean wait.
    pub fn point(&self) -> (f64, f64) {
        (self.measures.wasted_kwh, self.measures.wait_mean_s)
    }
}

/// Runs under each entrant, on every core. `progress` is told the part of one run that has just
/// been played.
pub fn compare(
    campus: &Campus,
    entrants: &[Entrant<Manager>],
    seed: u64,
    progress: &(dyn Fn(f64) + Sync),
) -> Result<Vec<Run>, SimError> {
    play_all(entrants, campus.duration, progress, |manager, reached| {
        simulate(campus, manager, seed, &mut |moment| reached(moment.elapsed()))
    })
}

/// Plays a campus under one manager. `watch` sees it after each negotiation.
pub fn simulate(
    campus: &Campus,
    manager: &Manager,
    seed: u64,
    watch: &mut dyn FnMut(&Moment),
) -> Result<Measures, SimError> {
    let (cycle, end) = (campus.scheduler.cycle, SCENARIO_START + campus.duration);
    let pool = Rc::new(RefCell::new(Pool::new(campus, seed)));
    let mut managing = Managing::new(manager, &pool, seed);
    let mut now = SCENARIO_START;
    while now < end {
        // Managers run out of step with the negotiator, as they do on a real pool.
        pool.borrow_mut().advance_to(now);
        let decisions = managing.manage()?;
        pool.borrow_mut().advance_to((now + Seconds(cycle.0 / 2)).min(end));
        managing.negotiate();
        watch(&Moment { pool: &pool.borrow(), decisions: &decisions });
        now = now + cycle;
    }
    let mut pool = pool.borrow_mut();
    pool.advance_to(end);
    Ok(pool.finish())
}

/// The campus at one point of a run.
pub struct Moment<'a> {
    pool: &'a Pool,
    /// What polder decided in the cycle just before.
    pub decisions: &'a [Decision],
}

impl Moment<'_> {
    pub fn elapsed(&self) -> Seconds {
        self.pool.now - SCENARIO_START
    }

    /// How many PCs are awake, booting or switching.
    pub fn powered(&self) -> usize {
        self.pool.pcs.iter().filter(|pc| pc.state != State::Asleep).count()
    }

    pub fn waiting_jobs(&self) -> usize {
        self.pool.queues.iter().map(|queue| queue.len()).sum()
    }
}
