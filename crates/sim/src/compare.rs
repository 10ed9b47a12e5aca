//! Plays one setup under many managers, each of them several times.

use polder_model::Seconds;
use polder_process::on_every_core;
use serde::Serialize;

use crate::{Manager, Measures, Setup, SimError, Waits, simulate};

/// Enough to change who meets whom, and too little to change the load.
const REPLAY_SHIFT: Seconds = Seconds::minutes(2);

/// A manager with one choice of settings.
#[derive(Clone, Debug)]
pub struct Entrant {
    pub policy: &'static str,
    pub setting: String,
    pub manager: Manager,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Run {
    pub policy: &'static str,
    pub setting: String,
    #[serde(flatten)]
    pub measures: Measures,
}

impl Run {
    /// The policies that are no manager at all.
    pub const UNMANAGED: [&str; 2] = ["none", "always-on"];
}

/// Plays each entrant with `replays` seeds from `seed` on, on every core, and gives the means. With
/// several, each seed moves a trace's submissions. `progress` is told the part of one run that has
/// just been played.
pub fn compare(
    setup: &Setup,
    entrants: &[Entrant],
    (seed, replays): (u64, usize),
    progress: &(dyn Fn(f64) + Sync),
) -> Result<Vec<Run>, SimError> {
    let setup =
        &Setup { shift: if replays > 1 { REPLAY_SHIFT } else { setup.shift }, ..setup.clone() };
    let seeds = || (0..replays as u64).map(|replay| seed.wrapping_add(replay));
    // From the end, where the slowest are, so that no core is left with a long run alone.
    let plays: Vec<_> = entrants
        .iter()
        .rev()
        .flat_map(|entrant| seeds().map(move |seed| (entrant, seed)))
        .collect();
    let played = on_every_core(&plays, |(entrant, seed)| {
        let mut reported = 0.0;
        let measures = simulate(setup, &entrant.manager, *seed, &mut |moment| {
            if moment.progress() >= reported + 0.02 {
                progress(moment.progress() - std::mem::replace(&mut reported, moment.progress()));
            }
        });
        progress(1.0 - reported);
        measures
    });
    let mut played = played.into_iter().collect::<Result<Vec<_>, _>>()?;

    // A trace has only so much work, so it leaves as many cores idle under any manager.
    let idle = |measures: &Measures| {
        if setup.trace().is_some() { measures.kept_idle_pct } else { measures.idle_pct }
    };
    if let Some(position) =
        plays.iter().position(|(entrant, _)| Run::UNMANAGED.contains(&entrant.policy))
    {
        let unmanaged: Vec<f64> = played[position..position + replays].iter().map(idle).collect();
        for (measures, unmanaged) in played.iter_mut().zip(unmanaged.iter().cycle()) {
            measures.waste_pct = Some(idle(measures) - unmanaged);
        }
    }
    let runs = entrants.iter().zip(played.chunks(replays).rev()).map(|(entrant, replays)| Run {
        policy: entrant.policy,
        setting: entrant.setting.clone(),
        measures: Measures::mean_of(replays),
    });
    Ok(runs.collect())
}

/// One figure of a run: its mean, and its range over the replays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Estimate {
    pub mean: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<[f64; 2]>,
}

impl Estimate {
    /// `key` is the figure's name in `ranges`.
    pub fn new(mean: f64, ranges: &crate::Ranges, key: &str) -> Self {
        Self { mean, range: ranges.get(key).copied() }
    }

    /// How much greater it is than another. `None` where their ranges overlap, so that chance
    /// explains the difference.
    pub fn difference(self, other: Estimate) -> Option<f64> {
        let [ours, theirs] = [self, other].map(|figure| figure.range.unwrap_or([figure.mean; 2]));
        (ours[0] > theirs[1] || ours[1] < theirs[0]).then_some(self.mean - other.mean)
    }
}

/// Whether one of the `rivals` is no worse than a point in waste or wait, and better in one.
pub fn is_outdone(point: (f64, f64), mut rivals: impl Iterator<Item = (f64, f64)>) -> bool {
    rivals.any(|rival| rival.0 <= point.0 && rival.1 <= point.1 && rival != point)
}

/// The least waste that a policy reaches at a mean wait of at most `wait_s`, and the 95th
/// percentile there. Between two of its settings the figures are interpolated, which favours the
/// policy. `None` if no setting is that quick.
pub fn waste_at_wait<'a>(runs: impl Iterator<Item = &'a Run>, wait_s: f64) -> Option<(f64, f64)> {
    waste_at(runs, wait_s, |waits| waits.wide_wait_mean_s)
}

/// The same for any measure of waiting.
pub fn waste_at<'a>(
    runs: impl Iterator<Item = &'a Run>,
    wait_s: f64,
    wait_of: fn(&Waits) -> f64,
) -> Option<(f64, f64)> {
    let point = |Run { measures, .. }: &Run| {
        (
            wait_of(&measures.waits),
            measures.waste_pct.unwrap_or(0.0),
            measures.waits.wide_wait_p95_s,
        )
    };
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

/// Whether simulated waits are so far from the recorded ones that the model lacks something: twice
/// or half as long, and by more than a negotiation or two can explain.
pub fn disagree(recorded_s: f64, simulated_s: f64) -> bool {
    let (shorter, longer) = (recorded_s.min(simulated_s), recorded_s.max(simulated_s));
    longer > 2.0 * shorter && longer - shorter > 300.0
}
