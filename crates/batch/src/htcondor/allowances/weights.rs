//! What running and waiting jobs count for against quotas and ceilings.

use std::collections::BTreeMap;

use polder_classad::{Ad, Expr};
use polder_model::Resources;
use polder_tools::htcondor::Fields;

use crate::htcondor::view::View;

pub(super) struct Weights {
    /// For each class of job, what those that run weigh together.
    pub running: Vec<f64>,
    /// For each entry of demand, the least that one job would weigh. `None` if it matches nothing.
    pub waiting: Vec<Option<f64>>,
}

impl Weights {
    /// Without slot weights, each job counts as one.
    pub fn new(View { snapshot, evidence, .. }: &View, are_used: bool) -> Self {
        let mut running = vec![0.0; snapshot.job_classes.len()];
        // For each class of node, one scale for each expression that its nodes have.
        let mut scales = BTreeMap::<u32, Vec<Scale>>::new();
        for (position, slot) in evidence.slots.iter().enumerate() {
            let fixed = !slot.is_true("PartitionableSlot") && slot.get("SlotWeight").is_some();
            let mut scale = Scale::new(slot, fixed.then(|| evidence.sizes[position]), are_used);
            for job in snapshot.nodes.get(position).into_iter().flat_map(|node| &node.running) {
                job.class
                    .into_iter()
                    .for_each(|class| running[class as usize] += scale.of(job.size));
            }
            let known = scales.entry(evidence.classes[position]).or_default();
            if known
                .iter()
                .all(|other| (other.weight(), other.fixed) != (scale.weight(), scale.fixed))
            {
                known.push(scale);
            }
        }
        let waiting = snapshot.demand.iter().map(|demand| {
            let fitting = scales.iter_mut().filter(|(class, _)| demand.fits.contains(**class));
            fitting
                .flat_map(|(_, scales)| scales)
                .map(|scale| scale.of(demand.request) * f64::from(demand.span.nodes))
                .reduce(f64::min)
        });
        Self { running, waiting: waiting.collect() }
    }
}

/// Weighs the parts of one slot.
struct Scale<'a> {
    slot: &'a Ad,
    /// The size of a static slot, which a job takes whole.
    fixed: Option<Resources>,
    are_used: bool,
    known: BTreeMap<Resources, f64>,
}

impl<'a> Scale<'a> {
    fn new(slot: &'a Ad, fixed: Option<Resources>, are_used: bool) -> Self {
        let fixed = fixed.map(|size| Resources { disk_mib: 0, ..size });
        Self { slot, fixed, are_used, known: BTreeMap::new() }
    }

    fn weight(&self) -> Option<&Expr> {
        self.slot.get("SlotWeight")
    }

    fn of(&mut self, size: Resources) -> f64 {
        let size = self.fixed.unwrap_or(Resources { disk_mib: 0, ..size });
        if !self.are_used {
            return 1.0;
        }
        *self.known.entry(size).or_insert_with(|| {
            let is_default = |weight: &Expr| weight.to_string().eq_ignore_ascii_case("Cpus");
            if self.slot.get("SlotWeight").is_none_or(is_default) {
                return size.cores.into();
            }
            let mut part = self.slot.clone();
            part.insert_value("Cpus", i64::from(size.cores));
            part.insert_value("Memory", i64::from(size.memory_mib));
            part.insert_value("GPUs", i64::from(size.gpus));
            let weight = part.value("SlotWeight").as_real();
            weight
                .filter(|weight| weight.is_finite() && *weight >= 0.0)
                .unwrap_or(size.cores.into())
        })
    }
}
