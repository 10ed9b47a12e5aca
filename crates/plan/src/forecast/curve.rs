//! A class's forecast, tabulated so that the planner needs one look-up for each running job.

use std::sync::LazyLock;

use polder_model::Seconds;

use super::life_table::{BANDS, band, band_start, position};

/// Forecasts are made for this many moments ahead, evenly spaced on a log scale.
pub(crate) const LANES: usize = 32;

/// A value at each of the moments in [`HORIZONS`].
pub(crate) type Lanes = [f32; LANES];

/// From two seconds to 18 days ahead.
pub(crate) const HORIZONS: Lanes = {
    let mut horizons = [2.0; LANES];
    let mut lane = 1;
    while lane < LANES {
        horizons[lane] = horizons[lane - 1] * 1.55;
        lane += 1;
    }
    horizons
};

/// The stretch of time that each horizon stands for, when a value is summed over the future.
pub(crate) const SPANS: Lanes = {
    let mut spans = [(HORIZONS[0] + HORIZONS[1]) / 2.0; LANES];
    let mut lane = 1;
    while lane < LANES {
        spans[lane] = (HORIZONS[lane] * 1.55 - HORIZONS[lane - 1]) / 2.0;
        lane += 1;
    }
    spans
};

/// The integral of a value over the future, in value-seconds.
#[inline]
pub(crate) fn over_time(values: &Lanes) -> f32 {
    // Four running sums let the compiler use vector instructions.
    let mut sums = [0.0; 4];
    for lane in 0..LANES {
        sums[lane % 4] += values[lane] * SPANS[lane];
    }
    sums.iter().sum()
}

/// A value at any time ahead, interpolated between horizons.
pub(crate) fn value_at(values: &Lanes, ahead: f32) -> f32 {
    match HORIZONS.iter().position(|horizon| *horizon >= ahead) {
        None => values[LANES - 1],
        Some(0) => values[0],
        Some(lane) => {
            let part = (ahead - HORIZONS[lane - 1]) / (HORIZONS[lane] - HORIZONS[lane - 1]);
            values[lane - 1] + part * (values[lane] - values[lane - 1])
        }
    }
}

/// A band, and how far through it.
type Place = (u8, f32);

/// For a job in the middle of each band, its place now and at each horizon. A new job comes first.
static FUTURE_PLACES: LazyLock<Vec<(Place, [Place; LANES])>> = LazyLock::new(|| {
    let ages = (0..BANDS).map(|band| (band_start(band) + band_start(band + 1)) / 2.0);
    let place = |age: f32| (position(age) as u8, position(age).fract());
    let future = |age: f32| (place(age), HORIZONS.map(|ahead| place(age + ahead)));
    std::iter::once(0.0).chain(ages).map(future).collect()
});

/// For a job of any age, the chance that it has ended by each horizon.
#[derive(Clone, Debug)]
pub(crate) struct Curve {
    rows: Vec<Lanes>,
    mean_run_time: f32,
    /// For each band, the share of jobs that reach it, and the chance that one of those ends in it.
    bands: Vec<(f64, f32)>,
}

impl Curve {
    pub(super) fn new(chances: &[f32; BANDS]) -> Self {
        // In f64, since the share still alive can fall by a factor of 1,000 in each band.
        let mut alive_at_start = [1.0_f64; BANDS];
        for band in 1..BANDS {
            alive_at_start[band] = alive_at_start[band - 1] * f64::from(1.0 - chances[band - 1]);
        }
        let alive = |&(band, part): &Place| {
            let band = usize::from(band);
            alive_at_start[band] * f64::from(1.0 - chances[band] * part)
        };
        let mut rows = vec![[0.0; LANES]; FUTURE_PLACES.len()];
        for (row, (now, future)) in rows.iter_mut().zip(&*FUTURE_PLACES) {
            let scale = 1.0 / alive(now);
            for (ended, then) in row.iter_mut().zip(future) {
                *ended = (1.0 - alive(then) * scale) as f32;
            }
        }
        let bands = alive_at_start.into_iter().zip(*chances).collect();
        Self { mean_run_time: over_time(&rows[0].map(|ended| 1.0 - ended)), rows, bands }
    }

    /// The share of jobs that run for longer than this.
    pub fn outlasting(&self, age: Seconds) -> f64 {
        let position = position(age.0 as f32);
        let (reached, chance) = self.bands[position as usize];
        reached * f64::from(1.0 - chance * position.fract())
    }

    /// Of the jobs that run at a moment when they have long been starting at a steady rate, the share
    /// whose age is in this range.
    pub fn share_of_ages(&self, from: Seconds, to: Seconds) -> f64 {
        const STEPS: i32 = 12;
        let (from, to) = (from.0.max(1) as f64, to.0 as f64);
        let ratio = (to / from).max(1.0).powf(1.0 / f64::from(STEPS));
        let each = (0..STEPS).map(|step| from * ratio.powi(step)).map(|age| {
            self.outlasting(Seconds((age * (1.0 + ratio) / 2.0) as i64)) * age * (ratio - 1.0)
        });
        (each.sum::<f64>() / f64::from(self.mean_run_time.max(1.0))).min(1.0)
    }

    #[inline]
    pub fn ended_by(&self, age: Seconds) -> &Lanes {
        &self.rows[1 + band(age.0 as f32)]
    }

    pub fn new_job_ended_by(&self) -> &Lanes {
        &self.rows[0]
    }

    pub fn mean_run_time(&self) -> f32 {
        self.mean_run_time
    }
}
