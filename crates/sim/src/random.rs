//! A stream of draws for each use, so that editing one leaves the others alone.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

#[derive(Clone, Copy)]
pub(crate) enum Stream {
    /// The source at this position.
    Source(usize),
    Bursts,
    RunTimes,
    Owners,
    Deafness,
    Rivals,
    /// By how much a trace's submissions are moved.
    Shifts,
    Cloud,
}

impl Stream {
    pub fn seeded(self, seed: u64) -> ChaCha8Rng {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(match self {
            Self::Source(position) => position as u64,
            Self::Bursts | Self::Shifts => 0,
            Self::RunTimes => 1,
            Self::Owners => 2,
            Self::Deafness => 3,
            Self::Rivals => 4,
            Self::Cloud => u64::MAX,
        });
        random
    }
}
