//! Finds the node on which one more block costs least.

use std::collections::BTreeMap;

use polder_model::{Demand, Hold, NodeClasses, Resources, Threshold};

use super::layout::HoldLayout;
use crate::drain::{Drain, Estimate, Goal, Sketch};

/// How many of the nodes that look cheapest get an exact estimate.
const SHORTLIST: usize = 4;
/// Below twice this, memory seldom decides which node is best.
const MUCH_MEMORY_MIB: u32 = 4096;

pub(crate) struct Candidate {
    pub node: usize,
    pub wide: Threshold,
    pub size: Resources,
    pub estimate: Estimate,
    pub cost: f32,
}

/// Requests that are alike enough to rank nodes in the same order: their devices and cores (none for
/// a whole node), their memory where it is large, and their nodes.
type Shape = (Resources, u32);

/// Nodes by rough cost. The bits of a positive float sort as the float does.
type Ranking = Vec<(u32, usize)>;

pub(super) struct Search {
    sketches: Vec<Option<Sketch>>,
    rankings: BTreeMap<Shape, Ranking>,
    holdable_classes: NodeClasses,
}

impl Search {
    pub fn new(layout: &HoldLayout) -> Self {
        let holdable = (0..layout.held.len()).filter(|index| layout.is_holdable(*index));
        Self {
            sketches: Vec::new(),
            rankings: BTreeMap::new(),
            holdable_classes: holdable.map(|index| layout.node(index).class).collect(),
        }
    }

    pub fn has_holdable_node(&self, demand: &Demand) -> bool {
        demand.fits.intersects(&self.holdable_classes)
    }

    /// The cheapest of the nodes that `accepts` takes, by an exact estimate of the likeliest few.
    pub fn best(
        &mut self,
        layout: &HoldLayout,
        demand: &Demand,
        accepts: impl Fn(usize) -> bool,
    ) -> Option<Candidate> {
        let input = layout.input;
        let usable = self.ranking(layout, demand).iter().filter_map(|(_, index)| {
            let node = layout.node(*index);
            if !demand.fits.contains(node.class) {
                return None;
            }
            let size = demand.request_on(node);
            let wide = input.threshold_for(demand, node);
            (accepts(*index) && layout.has_space(*index, wide, size))
                .then_some((*index, wide, size))
        });
        let candidates = usable.take(SHORTLIST).map(|(index, wide, size)| {
            let node = layout.node(index);
            let estimate = Drain::new(
                node,
                layout.goal(index, wide, size),
                &input.outlook,
                Resources::default(),
            )
            .estimate();

            let cost = estimate.cost(input.wait_price(demand.request, node));
            Candidate { node: index, wide, size, estimate, cost }
        });
        candidates.min_by(|a, b| a.cost.total_cmp(&b.cost))
    }

    /// Moves a node that has just been given a block to the rank of its next one.
    pub fn rerank(&mut self, layout: &HoldLayout, demand: &Demand, index: usize) {
        let cost = self.rough_cost(layout, demand, index);
        if let Some(ranking) = self.rankings.get_mut(&shape(demand)) {
            if let Some(old) = ranking.iter().position(|(_, node)| *node == index) {
                ranking.remove(old);
            }
            ranking.insert(ranking.partition_point(|it| *it < (cost, index)), (cost, index));
        }
    }

    fn ranking(&mut self, layout: &HoldLayout, demand: &Demand) -> &Ranking {
        let shape = shape(demand);
        if !self.rankings.contains_key(&shape) {
            // A node's blocks are all of one width.
            let may_take = |index: &usize| {
                let node = layout.node(*index);
                let is_alike = |hold: &Hold| {
                    [0, demand.request_on(node).cores].contains(&hold.wide.least.cores)
                };
                layout.is_holdable(*index)
                    && demand.request.devices().fits_in(node.total)
                    && layout
                        .planned
                        .node_holds
                        .get(*index)
                        .is_none_or(|node_hold| is_alike(&node_hold.hold))
            };
            let nodes = (0..layout.held.len()).filter(may_take);
            let mut ranking: Ranking =
                nodes.map(|index| (self.rough_cost(layout, demand, index), index)).collect();
            ranking.sort_unstable();
            self.rankings.insert(shape, ranking);
        }
        &self.rankings[&shape]
    }

    fn rough_cost(&mut self, layout: &HoldLayout, demand: &Demand, index: usize) -> u32 {
        let (input, node) = (layout.input, layout.node(index));
        let request = demand.request_on(node);
        let size = Resources { disk_mib: 0, ..request };
        let goal = layout.goal(index, input.threshold(size, demand.span.nodes, node), size);
        let estimate = self.rough_estimate(layout, index, goal);
        estimate.cost(input.wait_price(demand.request, node)).max(0.0).to_bits()
    }

    pub fn rough_estimate(&mut self, layout: &HoldLayout, index: usize, goal: Goal) -> Estimate {
        let (input, node) = (layout.input, layout.node(index));
        // Few jobs have a node's devices, and it matters which.
        if goal.block.has_devices() {
            return Drain::new(node, goal, &input.outlook, Resources::default()).estimate();
        }
        self.sketches.resize(layout.held.len(), None);
        let mut large = input.large_jobs[index].iter().peekable();
        let small_jobs = node
            .running
            .iter()
            .filter(|job| large.next_if(|large| std::ptr::eq(**large, *job)).is_none());
        let sketch =
            self.sketches[index].get_or_insert_with(|| Sketch::new(small_jobs, &input.outlook));
        let mut less_wide =
            input.large_jobs[index].iter().filter(|job| !goal.wide.is_met_by(job.size)).peekable();
        if less_wide.peek().is_some() {
            let mut sketch = sketch.clone();
            less_wide.for_each(|job| sketch.add(job, &input.outlook));
            sketch.estimate(node, goal)
        } else {
            sketch.estimate(node, goal)
        }
    }
}

fn shape(demand: &Demand) -> Shape {
    let Resources { cores, memory_mib, .. } = demand.request;
    let size = Resources {
        cores: if demand.whole_node { 0 } else { cores },
        memory_mib: memory_mib.max(MUCH_MEMORY_MIB).ilog2(),
        ..demand.request.devices()
    };
    (size, demand.span.nodes)
}
