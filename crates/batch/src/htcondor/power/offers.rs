//! Makes ads of the templates for matching, with only the attributes that a match can reach.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use polder_classad::{Ad, Budget, MatchTable};
use polder_model::{Machine, Offer, Personality, Presence, Resources, Timestamp};

use super::last_seen::host_of;
use super::store::{Attribute, Reachable, Store, Template};
use super::{Managed, Power, key_of};
use crate::htcondor::attributes::Wanted;
use crate::htcondor::request;
use crate::htcondor::view::{Offered, View};

const SIZES: [&str; 4] = ["Cpus", "Memory", "Disk", "GPUs"];

impl Power {
    /// Enough ads to show what the machines' expressions name, awake or not.
    pub fn examples(&self, wanted: &Wanted) -> Vec<Ad> {
        let reachable = self.store.reachable(wanted.slot_roots());
        let memories = self.hosts.values().flat_map(|host| host.memories.values());
        let templates = memories.map(|memory| &memory.templates).chain(self.files.values());
        let mut shapes = HashSet::new();
        let distinct =
            templates.flat_map(|it| it.iter()).filter(|it| shapes.insert(shape(&reachable, it)));
        distinct.map(|template| self.store.ad(reachable.of(template))).collect()
    }

    pub fn offered(&self, wanted: &Wanted) -> Offered {
        let mut ads = Ads::new(&self.store, wanted);
        let mut offer = |template: &Template| Offer {
            class: ads.position(template) as u32,
            total: template.total(),
            fixed_slot: template.slots.map(|_| template.size),
        };
        let describe = |machine: &Managed| {
            let nodes =
                machine.templates.iter().map(|template| template.as_deref().unwrap_or_default());
            let personalities =
                nodes.map(|it| Personality { offers: it.iter().map(&mut offer).collect() });
            Machine {
                name: machine.name.clone(),
                group: machine.group,
                reach: machine.reach.clone(),
                personalities: personalities.collect(),
                personality: machine.personality,
                presence: machine.awake.first().map(|current| Presence {
                    nodes: Vec::new(),
                    heard_at: current.heard_at,
                    busy_at: machine.awake.iter().filter_map(|it| it.busy_at).max(),
                    has_person: machine.awake.iter().any(|it| it.has_person),
                    may_hide_person: machine.awake.iter().all(|it| it.may_hide_person),
                    closed_by: current.closed_by.clone(),
                }),
                idle_watts: self.listing(machine).and_then(|it| it.idle_watts),
            }
        };
        let machines = self.machines.iter().map(describe).collect();
        Offered { machines, templates: Vec::new(), ads: ads.ads, sizes: ads.sizes }
    }

    /// Gives each machine its nodes, and demand what its own ads tell of its standing.
    pub fn complete(&self, view: &mut View) {
        let awake = self.machines.iter().enumerate();
        let awake =
            awake.flat_map(|(at, machine)| machine.awake.iter().map(move |it| (&it.host, at)));
        let machine_of: HashMap<_, _> = awake.collect();
        for (node, slot) in view.evidence.slots[..view.evidence.nodes].iter().enumerate() {
            if let Some(machine) = host_of(slot).and_then(|host| machine_of.get(&key_of(&host)))
                && let Some(presence) = &mut view.snapshot.machines[*machine].presence
            {
                presence.nodes.push(node);
            }
        }
        self.read_standing(view);
    }

    /// For each machine that is asleep, the ad and size of the offer that comes nearest to this job.
    pub fn sleepers_for(
        &self,
        job: &Ad,
        wanted: &Wanted,
        now: Timestamp,
    ) -> (Vec<Ad>, Vec<Resources>) {
        let mut all = Ads::new(&self.store, &wanted.revised(&[], &self.examples(wanted), &[job]));
        let mut machines = Vec::new();
        for machine in self.machines.iter().filter(|machine| machine.awake.is_empty()) {
            let mut offers = Vec::new();
            for (personality, templates) in machine.templates.iter().enumerate() {
                let templates = templates.as_deref().unwrap_or_default().iter();
                offers.extend(
                    templates.map(|it| (all.position(it), personality == machine.personality)),
                );
            }
            machines.push(offers);
        }
        let Ads { ads, sizes, .. } = all;
        let boundless = ads.iter().cloned().map(|mut ad| {
            SIZES.into_iter().for_each(|name| ad.insert_value(name, 1 << 50));
            ad
        });
        let [as_is, if_large] = [ads.clone(), boundless.collect()].map(|ads| {
            MatchTable::within(Budget::new([()]), std::slice::from_ref(job), &ads, now.0)
        });
        let nearness = |&(ad, is_current): &(usize, bool)| {
            let fits =
                request::of(job, Some(&ads[ad]), now.0).is_ok_and(|it| it.fits_in(sizes[ad]));
            (as_is.matches(0, ad) && fits, if_large.matches(0, ad), is_current, sizes[ad])
        };
        let nearest =
            machines.into_iter().filter_map(|offers| offers.into_iter().max_by_key(nearness));
        nearest.map(|(ad, _)| (ads[ad].clone(), sizes[ad])).unzip()
    }
}

/// Equal for templates that differ only in the values of their constants.
type Shape = Vec<(usize, Option<*const Attribute>)>;

fn shape(reachable: &Reachable, template: &Template) -> Shape {
    let part =
        |it: &Arc<Attribute>| (it.name, it.expr.as_literal().is_none().then_some(Arc::as_ptr(it)));
    reachable.of(template).map(part).collect()
}

/// One ad for all the templates that no job can tell apart.
struct Ads<'a> {
    store: &'a Store,
    reachable: Reachable,
    positions: HashMap<(Resources, Vec<*const Attribute>), usize>,
    /// Copying an ad shares its names, which take more room than the rest.
    first_of_shape: HashMap<Shape, usize>,
    ads: Vec<Ad>,
    sizes: Vec<Resources>,
}

impl<'a> Ads<'a> {
    fn new(store: &'a Store, wanted: &Wanted) -> Self {
        let reachable = store.reachable(wanted.slot_roots().chain(SIZES));
        let (positions, first_of_shape) = Default::default();
        Self { store, reachable, positions, first_of_shape, ads: Vec::new(), sizes: Vec::new() }
    }

    fn position(&mut self, template: &Template) -> usize {
        let attributes = || self.reachable.of(template);
        let key = (template.size, attributes().map(Arc::as_ptr).collect());
        *self.positions.entry(key).or_insert_with(|| {
            let position = self.ads.len();
            let first =
                *self.first_of_shape.entry(shape(&self.reachable, template)).or_insert(position);
            let mut ad = self.ads.get(first).cloned().unwrap_or_default();
            attributes().for_each(|it| ad.insert(self.store.name(it.name), it.expr.clone()));
            self.ads.push(ad);
            self.sizes.push(template.size);
            position
        })
    }
}
