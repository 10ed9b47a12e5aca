//! Everything that a manager can touch, on virtual time.

use polder_model::{CloudPolicy, Timestamp};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use super::Measures;
use super::meter::Meter;
use super::provider::Instances;
use super::sleepers::{Sleeper, Sleepers};
use crate::Setup;
use crate::farm::Farm;

pub(super) struct Site<'a> {
    pub farm: Farm<'a>,
    /// The truth about prices, speeds, boots and preemptions.
    pub cloud: &'a CloudPolicy,
    pub instances: Instances,
    pub sleeping: Option<&'a Sleepers>,
    /// The farm's last nodes.
    pub sleepers: Vec<Sleeper>,
    pub meter: Meter,
    pub random: ChaCha8Rng,
}

impl<'a> Site<'a> {
    pub fn new(
        setup: &'a Setup,
        cloud: &'a CloudPolicy,
        sleeping: Option<&'a Sleepers>,
        seed: u64,
    ) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        // The jobs have the low streams.
        random.set_stream(u64::MAX);
        let nodes = setup.farm.nodes().len();
        let first_sleeper = nodes - sleeping.map_or(0, |it| it.nodes);
        Self {
            farm: Farm::new(setup, seed),
            cloud,
            instances: Instances::default(),
            sleeping,
            sleepers: (first_sleeper..nodes).map(Sleeper::new).collect(),
            meter: Meter::new(setup.counted_from),
            random,
        }
    }

    pub fn advance_to(&mut self, moment: Timestamp) {
        let before = self.farm.now;
        self.farm.advance_to(moment);
        self.advance_sleepers(before);
        self.advance_instances();
        self.count_work();
    }

    fn count_work(&mut self) {
        let egress = self.cloud.providers.values().next().map_or(0.0, |it| it.prices.egress_gib.0);
        for spell in self.farm.spells.drain(..) {
            // A job counts whole at its end, so that the two ends of the count offset each other.
            if spell.ended < self.meter.counted_from {
                continue;
            }
            let core_hours =
                f64::from(spell.cores) * (spell.ended - spell.started).0 as f64 / 3600.0;
            let measures = &mut self.meter.measures;
            if spell.has_finished {
                let output = self.farm.classes[spell.class as usize].output_mib_per_core_hour;
                measures.finished_core_hours += core_hours;
                measures.egress_usd += egress * output / 1024.0 * core_hours * spell.speed;
            } else {
                measures.preempted_core_hours += core_hours;
            }
        }
    }

    pub fn finish(mut self) -> Measures {
        self.close_accounts();
        self.meter.finish(self.cloud.budget, &self.farm.finish())
    }
}
