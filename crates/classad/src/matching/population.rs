//! The ads of one side, in classes that define a given set of attributes alike.

use std::hash::Hash;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use indexmap::IndexSet;

use crate::Ad;
use crate::eval::Reads;
use crate::name::Name;
use crate::syntax::Node;

/// Partitions are forgotten past this count, which bounds their memory.
const MAX_PARTITIONS: usize = 256;
const STEPS_TO_CLASSIFY: usize = 2;

/// Attributes of one population, by number and in order. Those that no ad defines are left out.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct NameSet {
    numbers: Vec<usize>,
    everything: bool,
}

impl NameSet {
    pub fn add(&mut self, other: &Self) {
        self.everything |= other.everything;
        for number in &other.numbers {
            if let Err(place) = self.numbers.binary_search(number) {
                self.numbers.insert(place, *number);
            }
        }
    }
}

pub(super) struct Population<'a> {
    pub ads: &'a [Ad],
    names: IndexSet<&'a Name, foldhash::fast::RandomState>,
    partitions: HashMap<NameSet, Rc<Partition>>,
    definers: HashMap<usize, FixedBitSet>,
    /// What partitions have cost, in the steps of an evaluation.
    work: usize,
}

impl<'a> Population<'a> {
    pub fn new(ads: &'a [Ad]) -> Self {
        let names = ads.iter().flat_map(|ad| ad.attributes().keys()).collect();
        Self { ads, names, partitions: HashMap::default(), definers: HashMap::default(), work: 0 }
    }

    pub fn take_work(&mut self) -> usize {
        std::mem::take(&mut self.work)
    }

    pub fn everyone(&self) -> FixedBitSet {
        full_set(self.ads.len())
    }

    pub fn name_set(&self, reads: &Reads) -> NameSet {
        let mut numbers: Vec<_> =
            reads.names.iter().filter_map(|name| self.names.get_index_of(name)).collect();
        numbers.sort_unstable();
        numbers.dedup();
        NameSet { numbers, everything: reads.everything }
    }

    /// The ads that look empty to an evaluation that reads only `names`.
    pub fn lacking(&mut self, names: &NameSet) -> FixedBitSet {
        let mut lacking = if names.everything { FixedBitSet::new() } else { self.everyone() };
        for &number in &names.numbers {
            let defines = |ad: &usize| self.ads[*ad].attributes().contains_key(self.names[number]);
            let definers = self.definers.entry(number);
            lacking.difference_with(
                definers.or_insert_with(|| (0..self.ads.len()).filter(defines).collect()),
            );
        }
        lacking
    }

    pub fn partition(&mut self, names: &NameSet) -> Rc<Partition> {
        if let Some(known) = self.partitions.get(names) {
            return Rc::clone(known);
        }
        self.work += self.ads.len() * STEPS_TO_CLASSIFY;
        let class_of = match names.numbers[..] {
            _ if names.everything => (0..self.ads.len()).collect(),
            [number] => self.classes_by(self.names[number]),
            _ => names.numbers.iter().fold(vec![0; self.ads.len()], |so_far, &number| {
                let next = self.partition(&NameSet { numbers: vec![number], everything: false });
                numbered(so_far.iter().zip(&next.class_of))
            }),
        };
        if self.partitions.len() == MAX_PARTITIONS {
            self.partitions.clear();
        }
        let partition = Rc::new(Partition::new(class_of));
        self.partitions.insert(names.clone(), Rc::clone(&partition));
        partition
    }

    fn classes_by(&self, name: &Name) -> Vec<usize> {
        let mut texts = Texts::default();
        let definitions = self.ads.iter().map(|ad| ad.attributes().get(name));
        numbered(definitions.map(|it| it.map(|expr| texts.number(expr.node()))))
    }
}

/// Numbers expressions by their text, printing each shared tree once.
#[derive(Default)]
pub(super) struct Texts {
    by_address: HashMap<*const Node, usize>,
    pub texts: IndexSet<String, foldhash::fast::RandomState>,
}

impl Texts {
    pub fn number(&mut self, node: &Node) -> usize {
        *self.by_address.entry(node).or_insert_with(|| self.texts.insert_full(node.to_string()).0)
    }
}

/// Gives equal keys equal numbers, from 0 in the order of first appearance.
pub(super) fn numbered<K: Hash + Eq>(keys: impl Iterator<Item = K>) -> Vec<usize> {
    let mut seen = IndexSet::<K, foldhash::fast::RandomState>::default();
    keys.map(|key| seen.insert_full(key).0).collect()
}

/// The members of each class, given the result of [`numbered`].
pub(super) fn members_by_class(class_of: &[usize]) -> Vec<Vec<usize>> {
    let mut classes = vec![Vec::new(); class_of.iter().max().map_or(0, |last| last + 1)];
    for (member, class) in class_of.iter().enumerate() {
        classes[*class].push(member);
    }
    classes
}

pub(super) fn full_set(size: usize) -> FixedBitSet {
    let mut set = FixedBitSet::with_capacity(size);
    set.insert_range(..);
    set
}

pub(super) struct Partition {
    pub class_of: Vec<usize>,
    classes: Vec<Class>,
}

impl Partition {
    fn new(class_of: Vec<usize>) -> Self {
        let class = |members: Vec<usize>| {
            let is_large = members.len() > class_of.len() / 128;
            Class { as_set: is_large.then(|| members.iter().copied().collect()), members }
        };
        Self { classes: members_by_class(&class_of).into_iter().map(class).collect(), class_of }
    }

    pub fn class(&self, ad: usize) -> &Class {
        &self.classes[self.class_of[ad]]
    }
}

pub(super) struct Class {
    pub members: Vec<usize>,
    /// Present where whole words are quicker than single bits.
    as_set: Option<FixedBitSet>,
}

impl Class {
    pub fn add_to(&self, set: &mut FixedBitSet) {
        match &self.as_set {
            Some(members) => set.union_with(members),
            None => self.members.iter().for_each(|member| set.grow_and_insert(*member)),
        }
    }

    pub fn remove_from(&self, set: &mut FixedBitSet) {
        match &self.as_set {
            Some(members) => set.difference_with(members),
            None => {
                let size = set.len();
                self.members.iter().filter(|member| **member < size).for_each(|it| set.remove(*it));
            }
        }
    }
}
