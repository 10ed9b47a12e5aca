//! Draws the jobs of one source as a run goes on.

use polder_model::{Seconds, Timestamp};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};

use super::Job;
use crate::scenario::{Source, Spell};

pub(super) struct JobStream<'a> {
    source: &'a Source,
    random: ChaCha8Rng,
    /// Apart from `random`, which a backlog draws from at a pace that depends on the policy.
    calendar: ChaCha8Rng,
    first_class: u32,
    backlog: Option<u64>,
    mean_gap_s: f64,
    next_arrival: f64,
    campaign_starts: f64,
    campaign_ends: f64,
}

impl<'a> JobStream<'a> {
    pub fn new(
        source: &'a Source,
        mut random: ChaCha8Rng,
        first_class: u32,
        farm_cores: u64,
        start: Timestamp,
    ) -> Self {
        let busy_cores = source.load.map_or(0.0, |load| load.fraction() * farm_cores as f64);
        let starts = (start + source.starts).0 as f64;
        let mut stream = JobStream {
            source,
            calendar: ChaCha8Rng::seed_from_u64(random.random()),
            random,
            first_class,
            backlog: source.backlog.map(|backlog| backlog.of(farm_cores)),
            mean_gap_s: source.mean_work() / busy_cores,
            next_arrival: starts,
            campaign_starts: starts,
            campaign_ends: starts,
        };
        stream.campaign_ends += stream.spell(source.campaign);
        if busy_cores > 0.0 {
            stream.schedule_arrival();
        } else {
            stream.next_arrival = f64::INFINITY;
        }
        stream
    }

    pub fn next_time(&self) -> Option<Timestamp> {
        self.next_arrival.is_finite().then(|| Timestamp(self.next_arrival.ceil() as i64))
    }

    /// Takes the next job that has arrived by `now`, given how many of its own are waiting.
    pub fn next(&mut self, now: Timestamp, waiting: u64) -> Option<Job> {
        let moment = now.0 as f64;
        if let Some(backlog) = self.backlog {
            while moment >= self.campaign_ends {
                self.next_campaign();
            }
            return (waiting < backlog && moment >= self.campaign_starts).then(|| self.job(now));
        }
        if self.next_arrival > moment {
            return None;
        }
        let job = self.job(Timestamp(self.next_arrival as i64));
        self.schedule_arrival();
        Some(job)
    }

    fn schedule_arrival(&mut self) {
        // The cap keeps a minute load from stepping through campaigns for ever.
        let mut wait = (self.mean_gap_s * self.random.sample::<f64, _>(Exp1)).min(4e8);
        while self.next_arrival + wait >= self.campaign_ends {
            wait -= self.campaign_ends - self.next_arrival;
            self.next_campaign();
            self.next_arrival = self.campaign_starts;
        }
        self.next_arrival += wait;
    }

    fn next_campaign(&mut self) {
        self.campaign_starts = self.campaign_ends + self.spell(self.source.gap);
        self.campaign_ends = self.campaign_starts + self.spell(self.source.campaign);
    }

    fn spell(&mut self, spell: Option<Spell>) -> f64 {
        spell.map_or(f64::INFINITY, |spell| {
            spell.at_least.0 as f64
                + spell.mean_extra.0 as f64 * self.calendar.sample::<f64, _>(Exp1)
        })
    }

    fn job(&mut self, submitted: Timestamp) -> Job {
        let classes = &self.source.classes;
        let mut draw: f64 = self.random.random();
        let drawn = classes.iter().position(|class| {
            draw -= class.share.fraction();
            draw < 0.0
        });
        let index = drawn.unwrap_or(classes.len() - 1);
        let class = &classes[index];
        let factor = (class.sigma * self.random.sample::<f64, _>(StandardNormal)).exp();
        let run_time =
            Seconds((class.median.0 as f64 * factor) as i64).clamp(class.shortest, class.longest);
        let time_limit = class.time_limit.unwrap_or(class.longest).max(run_time);
        Job {
            class: self.first_class + index as u32,
            request: class.request(),
            submitted,
            run_time,
            time_limit,
            has_time_limit: class.time_limit.is_some(),
        }
    }
}
