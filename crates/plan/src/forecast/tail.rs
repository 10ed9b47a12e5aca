//! How long the longest jobs of a class run.
//!
//! A life table that follows drift forgets too fast for this: of the 400 jobs that it remembers,
//! four lie past the 99th percentile.

use serde::{Deserialize, Serialize};

use super::life_table::{BANDS, LifeTable, band_start};

/// Each band forgets only once this many jobs have reached it.
const MEMORY_OF_A_BAND: f32 = 200.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Tail(LifeTable);

impl Tail {
    pub fn absorb(&mut self, news: &LifeTable) {
        self.0.add_within(news, MEMORY_OF_A_BAND);
    }

    /// `None` for one that was not stored, or cannot be used.
    pub fn if_sound(self) -> Option<Self> {
        (self.0.is_sound() && self.0.evidence() > 0.0).then_some(self)
    }

    pub fn of(table: &LifeTable) -> Self {
        Self(table.clone())
    }

    /// The time within which this share of new jobs ends. `prior` rules at ages that few have reached.
    pub fn ended_within(&self, share: f32, prior: &[f32; BANDS]) -> f32 {
        let mut running = 1.0;
        for (band, chance) in self.0.chances(prior).into_iter().enumerate() {
            let part = (running - (1.0 - share)) / (running * chance);
            if part <= 1.0 {
                return band_start(band) + part * (band_start(band + 1) - band_start(band));
            }
            running *= 1.0 - chance;
        }
        band_start(BANDS)
    }
}
