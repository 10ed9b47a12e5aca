//! What each job would take of the nodes that it matches.

use std::collections::BTreeMap;

use polder_classad::{Ad, Budget, MatchTable};
use polder_model::{Resources, Timestamp};

use super::attributes;
use super::request::{self, Rounding};
use super::view::Evidence;

/// The sizes of node within each class, and how they round requests.
pub(super) struct Shapes<'a> {
    evidence: &'a Evidence,
    classes: Vec<Class>,
    pub budget: Budget,
    now: Timestamp,
    /// The last job, and whether its request depends on the slot. Most are like the one before.
    last: Option<(Ad, bool)>,
}

struct Class {
    /// A node of each size; among those that differ only in disk, the smallest.
    examples: Vec<usize>,
    smallest: Resources,
    /// Each with a node that has it. `None` is HTCondor's default.
    roundings: Vec<(Option<Rounding>, usize)>,
}

/// Sites have one or two. Each costs an evaluation for every job.
const MAX_ROUNDINGS: usize = 16;

impl<'a> Shapes<'a> {
    pub fn new(table: &MatchTable, evidence: &'a Evidence, budget: Budget, now: Timestamp) -> Self {
        let class = |nodes: &Vec<usize>| {
            let (mut by_size, mut roundings) = (BTreeMap::new(), Vec::new());
            for &node in nodes {
                let size = evidence.sizes[node];
                let known = by_size.entry(Resources { disk_mib: 0, ..size }).or_insert(node);
                if size < evidence.sizes[*known] {
                    *known = node;
                }
                let rounding = Rounding::of(&evidence.slots[node]);
                if roundings.len() < MAX_ROUNDINGS
                    && roundings.iter().all(|(known, _)| *known != rounding)
                {
                    roundings.push((rounding, node));
                }
            }
            roundings.iter_mut().for_each(|(rounding, _)| _ = rounding.take_if(|it| it.is_usual()));
            let sizes = by_size.values().map(|node| evidence.sizes[*node]);
            let smallest = sizes.reduce(Resources::least).unwrap_or_default();
            Class { examples: by_size.into_values().collect(), smallest, roundings }
        };
        Self {
            evidence,
            classes: table.classes().iter().map(class).collect(),
            budget,
            now,
            last: None,
        }
    }

    /// The request of the job at `position` and whether it takes whole nodes, unless that is no number.
    pub fn request(
        &mut self,
        position: usize,
        job: &Ad,
        fits: &[usize],
    ) -> Option<(Resources, bool)> {
        let known = self.last.take().filter(|(last, _)| last.is_shaped_like(job));
        let last =
            known.unwrap_or_else(|| (job.clone(), self.depends_on_slot(job, &request::ATTRIBUTES)));
        let (request, whole_node) = if self.last.insert(last).1 {
            self.least_request(position, job, fits)?
        } else {
            (request::of(job, None, self.now.0).ok()?, false)
        };
        Some((self.rounded(position, job, fits, request), whole_node))
    }

    /// A startd does not round where the rounded request would no longer fit, unless it must. So the
    /// least rounding gives enough room, but for the nodes that must round.
    fn rounded(
        &mut self,
        position: usize,
        job: &Ad,
        fits: &[usize],
        request: Resources,
    ) -> Resources {
        let (mut least, mut binding) = (None::<Resources>, Resources::default());
        for class in fits.iter().map(|class| &self.classes[*class]) {
            for (rounding, node) in &class.roundings {
                let rounded = rounding.as_ref().map_or(request::rounded(request), |rounding| {
                    let (job, slot) = (rounding.added_to(job), Some(&self.evidence.slots[*node]));
                    Rounding::apply(request, |name| {
                        self.budget.eval(position, &job, name, slot, self.now.0)
                    })
                });
                let cores = rounded.cores.min(class.smallest.cores.max(request.cores));
                let rounded = Resources { cores, ..rounded.least(class.smallest) };
                least = Some(least.map_or(rounded, |least| least.least(rounded)));
                if rounding.as_ref().is_some_and(|rounding| rounding.is_binding) {
                    binding += rounded - binding;
                }
            }
        }
        let smallest = fits.iter().map(|class| self.classes[*class].smallest);
        let least = least.unwrap_or(request::rounded(request));
        let most = least + (binding - least);
        let within = smallest.fold(most, Resources::least);
        Resources { cores: within.cores.max(request.cores.min(most.cores)), ..within }
    }

    fn least_request(
        &mut self,
        position: usize,
        job: &Ad,
        fits: &[usize],
    ) -> Option<(Resources, bool)> {
        let Evidence { slots, sizes, .. } = self.evidence;
        let mut on = |node: &usize| {
            let value_of =
                |name: &str| self.budget.eval(position, job, name, Some(&slots[*node]), self.now.0);
            Some((request::from_values(job, value_of).ok()?, sizes[*node]))
        };
        let examples = fits.iter().flat_map(|class| &self.classes[*class].examples);
        let mut requests: Vec<_> = examples.filter_map(&mut on).collect();
        if fits.is_empty() {
            requests.extend(self.classes.iter().flat_map(|class| &class.examples).find_map(on));
        }
        let takes_all = requests.iter().all(|(request, size)| request.cores == size.cores);
        let least = requests.iter().map(|(request, _)| *request).reduce(Resources::least)?;
        Some((least, takes_all && self.depends_on_slot(job, &["RequestCpus"])))
    }

    fn depends_on_slot(&self, job: &Ad, attributes: &[&str]) -> bool {
        let names = attributes::outside_names(job, attributes.iter().copied());
        let examples = self.classes.iter().flat_map(|class| &class.examples);
        let mut examples = examples.map(|node| &self.evidence.slots[*node]);
        !names.is_empty() && examples.any(|slot| names.iter().any(|name| slot.get(name).is_some()))
    }
}
