//! Which jobs are starved: on some class of node, smaller jobs keep taking what comes free.
//!
//! Each class has a usual small job. A job is starved there if the end of such a job would not make
//! room for it. A few stray jobs that are smaller still starve nobody, and are passed over.

use std::collections::BTreeMap;

use polder_model::{Amounts, Demand, HoldPolicy, Node, NodeClasses, Offer, Resources, Snapshot};

use crate::Memory;

/// Smaller jobs count once they fill, or wait for, this part of what is in use.
const ENOUGH_TO_STARVE: f32 = 0.05;
/// Requests for memory and disk vary a little among jobs that take turns without trouble.
const CLEARLY_MORE: f32 = 1.5;
/// One band for each doubling of cores, for jobs without devices and again for those with them.
const BANDS: usize = 2 * 12;

pub(crate) struct Starvation<'a> {
    policy: &'a HoldPolicy,
    /// Sorted.
    classes: Vec<(u32, NodeClass)>,
}

/// The nodes of one class, with those that could be woken or rented.
#[derive(Default)]
struct NodeClass {
    capacity: Amounts<f32>,
    /// The inverse of each, as to multiply is much quicker than to divide.
    part_per_unit: Amounts<f32>,
    most_cores: u32,
    small_job: Resources,
    /// What a node has free on average, held room aside.
    spare: Amounts<f32>,
}

#[derive(Clone, Copy)]
struct Band {
    /// The cores that its jobs keep busy or wait for.
    weight: f32,
    jobs: f32,
    memory_mib: f32,
    disk_mib: f32,
    least: Resources,
}

struct Census {
    class: NodeClass,
    nodes: f32,
    busy_cores: f32,
    bands: [Band; BANDS],
}

impl<'a> Starvation<'a> {
    pub fn new(snapshot: &Snapshot, memory: &Memory, policy: &'a HoldPolicy) -> Self {
        let mut classes = BTreeMap::<u32, Box<Census>>::new();
        for node in snapshot.nodes.iter().filter(|node| node.is_open()) {
            let hold = node.hold.as_ref().and_then(|_| memory.holds.get(&node.name));
            let held = hold.map(|held| held.hold.unoccupied(held.hold.in_blocks(node)));
            classes.entry(node.class).or_default().add_node(node, held.unwrap_or_default());
        }
        for offer in offers(snapshot) {
            add(&mut classes.entry(offer.class).or_default().class.capacity, offer.total);
        }
        let mut classes = Vec::from_iter(classes);
        // Waiting jobs can only make the usual job smaller, so larger ones need no counting.
        let largest = classes.iter().map(|(_, census)| census.usual_band().unwrap_or(BANDS)).max();
        for demand in
            snapshot.demand.iter().filter(|demand| Some(band_of(demand.request)) <= largest)
        {
            let fitting = classes.iter().filter(|(class, _)| demand.fits.contains(*class));
            let cores: f32 =
                fitting.map(|(_, census)| census.class.capacity[Resources::CORES]).sum();
            let wanted = demand.count as f32 * demand.request.cores as f32;
            let part = (wanted / cores).min(1.0);
            for (_, census) in classes.iter_mut().filter(|(class, _)| demand.fits.contains(*class))
            {
                census.add_jobs(demand.request, part * census.class.capacity[Resources::CORES]);
            }
        }
        let classes = classes.into_iter().map(|(class, census)| (class, census.finish()));
        Self { policy, classes: classes.collect() }
    }

    fn class(&self, class: u32) -> Option<&NodeClass> {
        let position = self.classes.binary_search_by_key(&class, |(class, _)| *class).ok()?;
        Some(&self.classes[position].1)
    }

    fn fitting(&self, fits: &NodeClasses) -> impl Iterator<Item = &NodeClass> {
        self.classes.iter().filter(|(class, _)| fits.contains(*class)).map(|(_, class)| class)
    }

    /// Whether any class of node that these jobs fit starves them.
    pub fn starves(&self, demand: &Demand) -> bool {
        let cores = demand.request.cores.saturating_mul(demand.span.nodes);
        (demand.has_several_nodes() && cores >= self.policy.min_cores)
            || self
                .fitting(&demand.fits)
                .any(|class| class.lacks(demand.request, self.policy).contains(&true))
    }

    /// The resources for which a job of this size is starved on a class of node.
    pub fn lacks(&self, size: Resources, class: u32) -> Amounts<bool> {
        self.class(class).map_or([false; _], |class| class.lacks(size, self.policy))
    }

    /// The node's jobs that would be starved there.
    pub fn starved_among<'n>(
        &self,
        node: &'n Node,
    ) -> impl Iterator<Item = Resources> + use<'n, '_, 'a> {
        let class = self.class(node.class);
        let sizes = node.running.iter().map(|job| job.size);
        sizes.filter(move |size| {
            class.is_some_and(|class| class.lacks(*size, self.policy).contains(&true))
        })
    }

    /// No job that is at most this large is starved on a class of node.
    pub fn small_job(&self, class: u32) -> Resources {
        self.class(class).map_or(Resources::MOST, |class| class.small_job)
    }

    /// The part of a node's cores that one of these requests is, where it is least.
    pub fn part_of_node(&self, demand: &Demand) -> f32 {
        let cores = self.fitting(&demand.fits).map(|class| class.most_cores).max().unwrap_or(0);
        if demand.whole_node {
            1.0
        } else {
            (demand.request.cores as f32 / cores.max(1) as f32).min(1.0)
        }
    }

    /// The classes of node of which these jobs wait for at least this part.
    pub fn classes_wanted_by<'d>(
        &self,
        groups: impl Iterator<Item = &'d Demand>,
        part: f32,
    ) -> NodeClasses {
        let mut wanted = Vec::from_iter(self.classes.iter().map(|(class, _)| (*class, 0.0)));
        for Demand { count, request, fits, .. } in groups {
            let part = *count as f32 / self.room_for(*request, fits, f32::MAX).max(1.0);
            wanted
                .iter_mut()
                .filter(|(class, _)| fits.contains(*class))
                .for_each(|(_, sum)| *sum += part);
        }
        wanted.into_iter().filter(|(_, sum)| *sum >= part).map(|(class, _)| class).collect()
    }

    /// How many of `wanted` such requests these classes of node could hold at once, at the very most.
    pub fn room_for(&self, request: Resources, fits: &NodeClasses, wanted: f32) -> f32 {
        let (amounts, mut room) = (request.amounts().map(|amount| amount as f32), 0.0);
        for class in self.fitting(fits) {
            let parts = amounts.iter().zip(class.part_per_unit).map(|(amount, part)| amount * part);
            room += 1.0
                / parts.fold(f32::MIN_POSITIVE, |most, part| if part > most { part } else { most });
            if room >= wanted {
                return wanted;
            }
        }
        room
    }
}

/// What sleeping machines would offer, and one machine of each shape that can be rented.
fn offers(snapshot: &Snapshot) -> impl Iterator<Item = &Offer> {
    let sleepers = snapshot.machines.iter().filter(|machine| machine.presence.is_none());
    let personalities = sleepers.flat_map(|machine| &machine.personalities);
    personalities
        .flat_map(|personality| &personality.offers)
        .chain(snapshot.cloud.offers.iter().flatten())
}

fn add(sums: &mut Amounts<f32>, size: Resources) {
    sums.iter_mut().zip(size.amounts()).for_each(|(sum, amount)| *sum += amount as f32);
}

impl NodeClass {
    fn lacks(&self, size: Resources, policy: &HoldPolicy) -> Amounts<bool> {
        if size.fits_in(self.small_job) {
            return [false; _];
        }
        let (asked, small) = (size.amounts(), self.small_job.amounts());
        let mut lacks: Amounts<bool> = std::array::from_fn(|at| asked[at] > small[at]);
        // Where even the small jobs need devices, it is those that run out first.
        let spare_cores =
            if self.small_job.has_devices() { self.spare[Resources::CORES] } else { 0.0 };
        lacks[Resources::CORES] &= size.cores >= policy.min_cores
            && size.cores as f32 > self.small_job.cores as f32 + spare_cores;
        let jobs_to_end = (size.cores as f32 / self.small_job.cores.max(1) as f32).max(1.0);
        let is_short = |at: usize| {
            asked[at] as f32 > self.spare[at] + CLEARLY_MORE * jobs_to_end * small[at] as f32
        };
        lacks[Resources::DISK] &= is_short(Resources::DISK);
        lacks[Resources::MEMORY] &= match policy.min_memory {
            Some(least) => (u64::from(self.small_job.memory_mib) + 1..=size.memory_mib.into())
                .contains(&least.0),
            None => is_short(Resources::MEMORY),
        };
        lacks
    }
}

fn band_of(size: Resources) -> usize {
    let doublings = (size.cores.max(1).ilog2() as usize).min(BANDS / 2 - 1);
    doublings + usize::from(size.has_devices()) * BANDS / 2
}

impl Default for Census {
    fn default() -> Self {
        let band =
            Band { weight: 0.0, jobs: 0.0, memory_mib: 0.0, disk_mib: 0.0, least: Resources::MOST };
        Self { class: NodeClass::default(), nodes: 0.0, busy_cores: 0.0, bands: [band; BANDS] }
    }
}

impl Census {
    /// A node's jobs count for all of it, since one small job keeps a whole-node job off.
    fn add_node(&mut self, node: &Node, held: Resources) {
        add(&mut self.class.capacity, node.total);
        add(&mut self.class.spare, node.free - held);
        self.nodes += 1.0;
        self.class.most_cores = self.class.most_cores.max(node.total.cores);
        if node.running.is_empty() {
            return;
        }
        self.busy_cores += node.total.cores as f32;
        let scale = node.total.cores as f32 / (node.total - node.free).cores.max(1) as f32;
        for alike in node.running.chunk_by(|a, b| a.size == b.size) {
            self.add_jobs(alike[0].size, scale * alike.len() as f32 * alike[0].size.cores as f32);
        }
    }

    fn add_jobs(&mut self, size: Resources, weight: f32) {
        let band = &mut self.bands[band_of(size)];
        let jobs = weight / size.cores.max(1) as f32;
        (band.weight, band.jobs) = (band.weight + weight, band.jobs + jobs);
        band.memory_mib += jobs * size.memory_mib as f32;
        band.disk_mib += jobs * size.disk_mib as f32;
        band.least = band.least.least(size);
    }

    fn usual_band(&self) -> Option<usize> {
        let mut smaller = 0.0;
        self.bands.iter().position(|band| {
            smaller += band.weight;
            smaller > ENOUGH_TO_STARVE * self.busy_cores
        })
    }

    fn finish(self) -> NodeClass {
        let usual = self.usual_band().map(|band| self.bands[band]);
        let small_job = usual.map_or(Resources::MOST, |band| Resources {
            memory_mib: (band.memory_mib / band.jobs).round() as u32,
            disk_mib: (band.disk_mib / band.jobs).round() as u32,
            ..band.least
        });
        let spare = self.class.spare.map(|sum| sum / self.nodes.max(1.0));
        let part_per_unit = self.class.capacity.map(|amount| amount.recip().min(f32::MAX));
        NodeClass { small_job, spare, part_per_unit, ..self.class }
    }
}
