//! Plays one setup under many managers, each swept over its settings.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};

use polder_model::Seconds;
use serde::Serialize;

use crate::{Manager, Measures, Setup, SimError, simulate};

/// A manager with one choice of settings.
#[derive(Clone, Debug)]
pub struct Entrant<M = Manager> {
    pub policy: &'static str,
    pub setting: String,
    pub manager: M,
}

impl<M> Entrant<M> {
    /// One for each setting of each policy.
    pub(crate) fn all<const N: usize>(
        policies: [(&'static str, Vec<(String, M)>); N],
    ) -> Vec<Self> {
        let entrants = policies.into_iter().flat_map(|(policy, settings)| {
            settings.into_iter().map(move |(setting, manager)| Entrant { policy, setting, manager })
        });
        entrants.collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Run {
    pub policy: &'static str,
    pub setting: String,
    /// The idle share of the farm above that with no manager. For a trace, the share that was
    /// kept idle while a job that fitted it waited, above that with no manager.
    pub waste_pct: f64,
    #[serde(flatten)]
    pub measures: Measures,
}

/// Runs with no manager, then under each entrant, on every core. `progress` is told the part of
/// one run that has just been played.
pub fn compare(
    setup: &Setup,
    entrants: &[Entrant],
    seed: u64,
    progress: &(dyn Fn(f64) + Sync),
) -> Result<Vec<Run>, SimError> {
    let none = Entrant { policy: "none", setting: "default".into(), manager: Manager::None };
    let entrants: Vec<&Entrant> = std::iter::once(&none).chain(entrants).collect();
    let measures = on_every_core(&entrants, progress, |entrant, reached| {
        simulate(setup, &entrant.manager, seed, &mut |moment| reached(moment.progress()))
    })?;

    let idle = |measures: &Measures| {
        if setup.is_trace() { measures.kept_idle_pct } else { measures.idle_pct }
    };
    let idle_with_none = idle(&measures[0]);
    let runs = entrants.into_iter().zip(measures).map(|(entrant, measures)| Run {
        policy: entrant.policy,
        setting: entrant.setting.clone(),
        waste_pct: idle(&measures) - idle_with_none,
        measures,
    });
    Ok(runs.collect())
}

/// One entrant's result on a campus, or on a site with a cloud.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Played<M> {
    pub policy: &'static str,
    pub setting: String,
    #[serde(flatten)]
    pub measures: M,
}

/// `play` says how much of `duration` it has played.
pub(crate) fn play_all<M: Sync, R: Send>(
    entrants: &[Entrant<M>],
    duration: Seconds,
    progress: &(dyn Fn(f64) + Sync),
    play: impl Fn(&M, &mut dyn FnMut(Seconds)) -> Result<R, SimError> + Sync,
) -> Result<Vec<Played<R>>, SimError> {
    on_every_core(entrants, progress, |entrant, reached| {
        let measures =
            play(&entrant.manager, &mut |elapsed| reached(elapsed.0 as f64 / duration.0 as f64))?;
        Ok(Played { policy: entrant.policy, setting: entrant.setting.clone(), measures })
    })
}

/// Plays each entrant, and gives the results in order. `play` says how far it has got, from 0 to 1.
fn on_every_core<E: Sync, R: Send>(
    entrants: &[E],
    progress: &(dyn Fn(f64) + Sync),
    play: impl Fn(&E, &mut dyn FnMut(f64)) -> Result<R, SimError> + Sync,
) -> Result<Vec<R>, SimError> {
    let play_one = |entrant: &E| {
        let mut reported = 0.0;
        let result = play(entrant, &mut |reached| {
            if reached >= reported + 0.02 {
                progress(reached - reported);
                reported = reached;
            }
        });
        progress(1.0 - reported);
        result
    };
    let next = AtomicUsize::new(0);
    let play_some = || {
        // From the end, where the slowest are, so that no core is left with a long run alone.
        let taken = std::iter::from_fn(|| {
            entrants.len().checked_sub(next.fetch_add(1, Ordering::Relaxed) + 1)
        });
        taken.map(|index| (index, play_one(&entrants[index]))).collect::<Vec<_>>()
    };
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(entrants.len());
    let mut played: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(play_some)).collect();
        workers
            .into_iter()
            .flat_map(|worker| {
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    });
    played.sort_by_key(|(index, _)| *index);
    played.into_iter().map(|(_, result)| result).collect()
}

/// Whether one of the `rivals` is no worse than a point in waste or wait, and better in one.
pub fn is_outdone(point: (f64, f64), mut rivals: impl Iterator<Item = (f64, f64)>) -> bool {
    rivals.any(|rival| rival.0 <= point.0 && rival.1 <= point.1 && rival != point)
}

/// The least waste that a policy reaches at a mean wait of at most `wait_s`, and the 95th
/// percentile there. Between two of its settings the figures are interpolated, which favours the
/// policy. `None` if no setting is that quick.
pub fn waste_at_wait<'a>(
    runs: impl Iterator<Item = &'a Run> + Clone,
    wait_s: f64,
) -> Option<(f64, f64)> {
    let point =
        |run: &Run| (run.measures.wide_wait_mean_s, run.waste_pct, run.measures.wide_wait_p95_s);
    let (quick, slow): (Vec<_>, Vec<_>) = runs.map(point).partition(|(wait, ..)| *wait <= wait_s);
    let between = quick.iter().flat_map(|quick| {
        // Far slower settings are another regime, in which the queue never empties.
        slow.iter().filter(|slow| slow.0 <= 3.0 * wait_s).map(move |slow| {
            let part = (wait_s - quick.0) / (slow.0 - quick.0);
            (quick.1 + part * (slow.1 - quick.1), quick.2 + part * (slow.2 - quick.2))
        })
    });
    let alone = quick.iter().map(|(_, waste, p95)| (*waste, *p95));
    between.chain(alone).min_by(|a, b| a.0.total_cmp(&b.0))
}
