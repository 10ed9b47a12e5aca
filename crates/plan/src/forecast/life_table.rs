//! How many jobs reached each age, and how many ended there.
//!
//! Counting finished jobs alone would make every class look short until its long jobs had ended.
//! An actuary's life table also counts the jobs that are still running, so it has no such bias.

use polder_model::Seconds;
use serde::{Deserialize, Serialize};

/// Four bands for each doubling of age, from seconds to 48 days.
pub(super) const BANDS: usize = 80;
const YOUNGEST: f32 = 4.0;
/// The top two bits of an `f32`'s mantissa divide each doubling into four.
const BAND_SHIFT: u32 = 21;

/// The table forgets over about this many jobs. Fewer would follow drift sooner, but be noisier.
pub(super) const MEMORY_IN_JOBS: f32 = 400.0;
const MEAN_WITHOUT_HISTORY: f32 = 8.0 * 3600.0;

/// An age on the scale of bands: the whole part is the band, the rest is how far through it.
#[inline]
pub(super) fn position(age: f32) -> f32 {
    (scaled(age) as f32 / (1 << BAND_SHIFT) as f32).min(BANDS as f32 - 0.01)
}

/// The whole part of [`position`], found faster.
#[inline]
pub(super) fn band(age: f32) -> usize {
    ((scaled(age) >> BAND_SHIFT) as usize).min(BANDS - 1)
}

/// The bits of a float are its logarithm, linear between powers of two, and cost nothing.
#[inline]
fn scaled(age: f32) -> u32 {
    (age.max(0.0) + YOUNGEST).to_bits() - YOUNGEST.to_bits()
}

/// The age at which a band begins.
pub(super) fn band_start(band: usize) -> f32 {
    f32::from_bits(YOUNGEST.to_bits() + ((band as u32) << BAND_SHIFT)) - YOUNGEST
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LifeTable {
    reached: Vec<f32>,
    ended: Vec<f32>,
}

impl Default for LifeTable {
    fn default() -> Self {
        Self { reached: vec![0.0; BANDS], ended: vec![0.0; BANDS] }
    }
}

impl LifeTable {
    /// Records that a job ran from one age to another.
    #[inline]
    pub fn survived(&mut self, from: Seconds, to: Seconds) {
        self.expose(position(from.0 as f32), position(to.0 as f32));
    }

    /// Records that a job ran from one age, and ended at another.
    pub fn ended(&mut self, from: Seconds, at: Seconds) {
        let band = position(at.0 as f32) as usize;
        self.expose(position(from.0 as f32), band as f32 + 1.0);
        self.ended[band] += 1.0;
    }

    #[inline]
    fn expose(&mut self, mut from: f32, to: f32) {
        while from < to {
            let band = from as usize;
            let next = to.min((band + 1) as f32);
            self.reached[band] += next - from;
            from = next;
        }
    }

    pub fn add(&mut self, other: &LifeTable) {
        self.absorb(other, 0);
    }

    /// Adds news, and then scales each band down to at most so many jobs.
    pub fn add_within(&mut self, news: &LifeTable, most: f32) {
        let bands = self.reached.iter_mut().zip(&mut self.ended);
        for ((reached, ended), (more_reached, more_ended)) in
            bands.zip(news.reached.iter().zip(&news.ended))
        {
            let keep = (most / (*reached + more_reached)).min(1.0);
            *reached = (*reached + more_reached) * keep;
            *ended = Some((*ended + more_ended) * keep).filter(|it| *it >= 1e-6).unwrap_or(0.0);
        }
    }

    /// Adds news that concerns `jobs` jobs, and forgets as much of the past.
    pub fn absorb(&mut self, news: &LifeTable, jobs: u32) {
        let jobs = jobs as f32;
        let keep = (-jobs / MEMORY_IN_JOBS).exp();
        let weight = (MEMORY_IN_JOBS / jobs).min(1.0);
        for (old, new) in [(&mut self.reached, &news.reached), (&mut self.ended, &news.ended)] {
            for (old, new) in old.iter_mut().zip(new) {
                let sum = *old * keep + new * weight;
                // Without a floor, forgotten counts would linger as slow subnormal numbers.
                *old = if sum < 1e-6 { 0.0 } else { sum };
            }
        }
    }

    /// The number of ends that the table remembers.
    pub fn evidence(&self) -> f32 {
        self.ended.iter().sum()
    }

    /// The age by which this share of the jobs end, once so many have.
    pub fn quantile(&self, share: f32) -> Option<f32> {
        let mut running = 1.0;
        (0..BANDS).find_map(|band| {
            let ending = running * self.ended[band] / self.reached[band].max(1.0);
            let part = (running - (1.0 - share)) / ending;
            running -= ending;
            (running <= 1.0 - share)
                .then(|| band_start(band) + part * (band_start(band + 1) - band_start(band)))
        })
    }

    /// For each band, the chance that a job which reaches it ends in it. The prior counts as one
    /// job, so it rules only at ages that few jobs of this class have reached.
    pub fn chances(&self, prior: &[f32; BANDS]) -> [f32; BANDS] {
        std::array::from_fn(|band| {
            ((self.ended[band] + prior[band]) / (self.reached[band] + 1.0)).min(0.999)
        })
    }

    /// What to assume at ages that no job has reached. With no history, as at RAL, a job's age says
    /// nothing of what it has left. Once jobs have ended, those that outlive them thin out slowly.
    pub fn default_chances(&self) -> [f32; BANDS] {
        let half = self.evidence() / 2.0;
        let mut ended_before = 0.0;
        std::array::from_fn(|band| {
            let length = band_start(band + 1) - band_start(band);
            let memoryless = (1.0 - (-length / MEAN_WITHOUT_HISTORY).exp()).min(0.5);
            let is_old = ended_before > half;
            ended_before += self.ended[band];
            if is_old { memoryless.max(0.25) } else { memoryless }
        })
    }

    /// Whether a table that was read back from storage can be used.
    pub fn is_sound(&self) -> bool {
        [&self.reached, &self.ended].iter().all(|counts| {
            counts.len() == BANDS && counts.iter().all(|count| count.is_finite() && *count >= 0.0)
        })
    }
}
