//! Floods that call for every lever, lulls in which it all winds down, and a trickle of single
//! jobs to land on machines that are about to be closed.

use std::time::Instant;

use polder_lab::Pool;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::within;

pub struct Load {
    random: ChaCha8Rng,
    phase: Phase,
    next_single: Instant,
    pub floods: usize,
    pub submitted: usize,
}

enum Phase {
    Lull { until: Instant },
    Rising { wide_at: Instant },
    Ebbing { next_look: Instant },
}

impl Load {
    pub fn new(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let (until, next_single) = (within(&mut random, 20, 30), within(&mut random, 20, 40));
        Self { random, phase: Phase::Lull { until }, next_single, floods: 0, submitted: 0 }
    }

    pub fn tick(&mut self, pool: &Pool) {
        if self.next_single <= Instant::now() {
            let needs_licence = self.random.random_bool(0.4);
            let keys = match needs_licence {
                true => "+NeedsLicence = true\nrequirements = Machine == \"pc2.test\"",
                false => "",
            };
            self.submit(pool, "bob", &format!("batch_name = single\n{keys}"), 1, (2, 6));
            self.next_single = within(&mut self.random, 5, 30);
        }
        match self.phase {
            Phase::Lull { until } if until <= Instant::now() => self.flood(pool),
            // By the queue and not the clock, so that a slow machine has its lulls too.
            Phase::Ebbing { next_look } if next_look <= Instant::now() => {
                self.phase = match pool.count_jobs("JobBatchName != \"single\"") {
                    0 => Phase::Lull { until: within(&mut self.random, 15, 45) },
                    _ => Phase::Ebbing { next_look: Instant::now() + super::TICK * 8 },
                };
            }
            _ => self.follow_flood(pool),
        }
    }

    pub fn flood(&mut self, pool: &Pool) {
        let count = self.random.random_range(35..50);
        self.submit(pool, "alice", "batch_name = narrow", count, (10, 30));
        self.phase = Phase::Rising { wide_at: within(&mut self.random, 12, 20) };
        self.floods += 1;
    }

    /// Wide jobs come once the narrow ones have filled the farm.
    pub fn follow_flood(&mut self, pool: &Pool) {
        if matches!(self.phase, Phase::Rising { wide_at } if wide_at <= Instant::now()) {
            let count = self.random.random_range(2..=3);
            self.submit(pool, "bob", "batch_name = wide\nrequest_cpus = 4", count, (8, 15));
            self.phase = Phase::Ebbing { next_look: Instant::now() };
        }
    }

    fn submit(&mut self, pool: &Pool, user: &str, keys: &str, count: usize, seconds: (u32, u32)) {
        let row = |_| format!("{}\n", self.random.random_range(seconds.0..=seconds.1));
        let rows: String = (0..count).map(row).collect();
        let rest = "job_lease_duration = 40\narguments = $(seconds)";
        pool.submit(user, &format!("{keys}\n{rest}\nqueue seconds from (\n{rows})"));
        self.submitted += count;
    }
}
