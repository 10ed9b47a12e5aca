//! Sorts hosts into classes that the same jobs fit, and says which those are.

use std::collections::HashMap;

use polder_model::{Megabytes, Name, NodeClasses, count, short};

use super::needs::Room;
use super::{Kind, Listing, Memory, Needs, Notices, Sharing, hostlist};

/// Over all of the jobs' different host lists. Users write them, and must not stall a cycle.
const MAX_NAMED_HOSTS: usize = 2_000_000;

#[derive(Default)]
pub(super) struct HostClasses {
    kinds: Vec<Kind>,
    kind_numbers: HashMap<Kind, usize>,
    /// Each class's kind, and the host lists that name its hosts.
    classes: Vec<(usize, Vec<usize>)>,
    class_numbers: HashMap<(usize, Vec<usize>), u32>,
    /// Each list's number and length.
    lists: HashMap<String, (usize, usize)>,
    /// For each host of the listing.
    pub of_host: Vec<u32>,
}

/// What keeps a job from a host.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lack {
    Queue,
    Features,
    Cores,
    QueueCap,
    Memory,
    UnscheduledMemory,
    Gres,
    Disk,
    Named,
}

impl HostClasses {
    pub fn new<'a>(
        listing: &Listing,
        needs: impl Iterator<Item = &'a Needs>,
        notices: &mut Notices,
    ) -> Self {
        let (mut classes, mut named) = (Self::default(), 0);
        let mut lists_of_host = vec![Vec::new(); listing.hosts.len()];
        for list in needs.flat_map(|it| [&it.named, &it.not]).filter(|list| !list.is_empty()) {
            if classes.lists.contains_key(list) {
                continue;
            }
            let Some(Ok(mut names)) = (named < MAX_NAMED_HOSTS).then(|| hostlist::expand(list))
            else {
                notices.add("some jobs' lists of nodes cannot be read, or are too many".into());
                continue;
            };
            names.sort();
            names.dedup();
            let number = classes.lists.len();
            let positions = names.iter().filter_map(|name| listing.position(name));
            positions.for_each(|position| lists_of_host[position].push(number));
            classes.lists.insert(list.clone(), (number, names.len()));
            named += names.len();
        }
        for (host, lists) in listing.hosts.iter().zip(lists_of_host) {
            let class = classes.add(&host.kind, lists);
            classes.of_host.push(class);
        }
        classes
    }

    pub fn add(&mut self, kind: &Kind, lists: Vec<usize>) -> u32 {
        let number = self.kind_numbers.get(kind).copied().unwrap_or_else(|| {
            self.kind_numbers.insert(kind.clone(), self.kinds.len());
            self.kinds.push(kind.clone());
            self.kinds.len() - 1
        });
        *self.class_numbers.entry((number, lists)).or_insert_with_key(|key| {
            self.classes.push(key.clone());
            self.classes.len() as u32 - 1
        })
    }

    /// A class that no job fits, once all others are added.
    pub fn unmatched(&self) -> u32 {
        self.classes.len() as u32
    }

    pub fn kinds(&self) -> &[Kind] {
        &self.kinds
    }

    pub fn kind(&self, class: u32) -> &Kind {
        &self.kinds[self.classes[class as usize].0]
    }

    pub fn knows_lists_of(&self, needs: &Needs) -> bool {
        [&needs.named, &needs.not]
            .iter()
            .all(|list| list.is_empty() || self.lists.contains_key(*list))
    }

    /// For each class, whether the job may use such hosts, their size aside.
    pub fn allowed(&self, needs: &Needs) -> Vec<bool> {
        let is_of_use = |kind| choices_lacked(kind, needs).next().is_none();
        let of_kind = Vec::from_iter(self.kinds.iter().map(is_of_use));
        let is_listed = self.allowing(needs);
        self.classes.iter().map(|(kind, lists)| of_kind[*kind] && is_listed(lists)).collect()
    }

    /// How many hosts the job must use. If it names more than the fewest that it needs, any of those will do.
    pub fn named_hosts(&self, needs: &Needs) -> u64 {
        let length = self.lists.get(&needs.named).map_or(0, |(_, length)| *length as u64);
        if length > needs.parts.hosts.0.into() { 0 } else { length }
    }

    pub fn is_named(&self, class: u32, needs: &Needs) -> bool {
        let lists = &self.classes[class as usize].1;
        !lists.is_empty()
            && self.lists.get(&needs.named).is_some_and(|list| lists.binary_search(&list.0).is_ok())
    }

    pub fn lacks(&self, class: u32, needs: &Needs) -> Vec<Lack> {
        let (kind, lists) = (self.kind(class), &self.classes[class as usize].1);
        let (parts, room) = (&needs.parts, needs.empty(kind));
        let size = parts.size(parts.least(), &room);
        let sizes = [
            (Lack::Cores, size.cores > kind.total.cores),
            (Lack::QueueCap, size.cores <= kind.total.cores && size.cores > room.free.cores),
            (Lack::Memory, size.memory_mib > kind.total.memory_mib),
            (Lack::Gres, !parts.has_gres(parts.least(), &room)),
            (Lack::Named, !self.allowing(needs)(lists)),
        ];
        let sizes = sizes.into_iter().filter_map(|(lack, is_so)| is_so.then_some(lack));
        choices_lacked(kind, needs).chain(sizes).collect()
    }

    fn allowing(&self, needs: &Needs) -> impl Fn(&[usize]) -> bool + Copy {
        // A job that must use the hosts that it names, and may have more, takes any others beside them.
        let enough = needs.parts.most_hosts().min(needs.parts.hosts.0.saturating_add(1)) as usize;
        let only = self.lists.get(&needs.named).filter(|(_, length)| *length >= enough);
        let not = self.lists.get(&needs.not);
        move |lists| {
            let is_in = |list: &(usize, usize)| lists.binary_search(&list.0).is_ok();
            only.is_none_or(is_in) && !not.is_some_and(is_in)
        }
    }
}

/// Parts the classes further, so that each set of hosts that is barred to some job is whole classes.
pub(super) struct FinerClasses {
    /// For each class, the one that it was parted from and the sets that its hosts are in.
    classes: Vec<(u32, Vec<usize>)>,
    sets: HashMap<Vec<usize>, usize>,
    pub of_host: Vec<u32>,
}

impl FinerClasses {
    pub fn new(coarse: &HostClasses, barred: impl Iterator<Item = Vec<usize>>) -> Self {
        let (mut sets, mut sets_of_host) = (HashMap::new(), vec![Vec::new(); coarse.of_host.len()]);
        for hosts in barred.filter(|hosts| !hosts.is_empty()) {
            let number = sets.len();
            sets.entry(hosts).or_insert_with_key(|hosts: &Vec<usize>| {
                hosts.iter().for_each(|host| sets_of_host[*host].push(number));
                number
            });
        }
        let mut classes = Vec::from_iter((0..coarse.unmatched()).map(|class| (class, Vec::new())));
        let mut numbers = HashMap::new();
        let number = |(class, sets): (&u32, Vec<usize>)| match sets.is_empty() {
            true => *class,
            false => *numbers.entry((*class, sets)).or_insert_with_key(|key| {
                classes.push(key.clone());
                classes.len() as u32 - 1
            }),
        };
        let of_host = coarse.of_host.iter().zip(sets_of_host).map(number).collect();
        Self { classes, sets, of_host }
    }

    /// A class that no job fits.
    pub fn unmatched(&self) -> u32 {
        self.classes.len() as u32
    }

    pub fn fitting(&self, coarse: &NodeClasses, barred: &[usize]) -> NodeClasses {
        let set = self.sets.get(barred);
        let fits = |(class, sets): &(u32, Vec<usize>)| {
            coarse.contains(*class) && set.is_none_or(|set| !sets.contains(set))
        };
        (0..).zip(&self.classes).filter(|(_, it)| fits(it)).map(|(class, _)| class).collect()
    }
}

fn choices_lacked(kind: &Kind, needs: &Needs) -> impl Iterator<Item = Lack> {
    [Lack::Queue, Lack::Disk, Lack::UnscheduledMemory, Lack::Features].into_iter().filter(
        move |lack| match lack {
            Lack::Queue => !needs.queues.split(',').any(|queue| kind.serves(queue)),
            Lack::Disk => needs.disk_mib > kind.disk_mib,
            Lack::UnscheduledMemory => needs.unscheduled_memory_mib > kind.unscheduled_memory_mib,
            _ => !satisfies(&kind.features, &needs.features),
        },
    )
}

fn has(names: &[Name], name: &str) -> bool {
    let is_there = |name: &str| names.iter().any(|it| **it == *name);
    name.strip_prefix('!').map_or_else(|| is_there(name), |name| !is_there(name))
}

/// Slurm reads `&` and `|` from left to right.
fn satisfies(features: &[Name], expression: &str) -> bool {
    let (mut value, mut is_and, mut outer) = (true, true, Vec::new());
    let join =
        |left: bool, is_and: bool, right: bool| if is_and { left && right } else { left || right };
    for piece in expression.split_inclusive(['&', ',', '|', '(', ')', '[', ']']) {
        let term = piece.trim_end_matches(['&', ',', '|', '(', ')', '[', ']']);
        if !term.trim().is_empty() {
            value = join(value, is_and, has(features, term.trim()));
        }
        match &piece[term.len()..] {
            "&" | "," => is_and = true,
            "|" => is_and = false,
            "(" | "[" => {
                outer.push((value, is_and));
                (value, is_and) = (true, true);
            }
            ")" | "]" => {
                value = outer.pop().map_or(value, |(left, is_and)| join(left, is_and, value))
            }
            _ => {}
        }
    }
    value
}

impl Lack {
    /// To follow "ruled out by".
    pub fn describe(self, needs: &Needs) -> String {
        let (parts, plain) = (&needs.parts, Kind::default());
        let least = parts.size(parts.least(), &Room { is_whole: false, ..needs.empty(&plain) });
        match self {
            Self::QueueCap => "its partition's MaxCPUsPerNode".into(),
            Self::Memory
                if matches!(parts.memory, Memory::Core(_))
                    && needs.sharing == Sharing::WholeHosts =>
            {
                "its memory per CPU, times all the CPUs of a node".into()
            }
            Self::Queue => format!("its partition or queue, {}", short(&needs.queues)),
            Self::Features => format!("the features that it needs: {}", short(&needs.features)),
            Self::Cores => format!("its request for {}", count(least.cores, "core")),
            Self::Memory => {
                format!("its request for {}", Megabytes(least.memory_mib.into()))
            }
            Self::UnscheduledMemory => {
                format!("its request for {}", Megabytes(needs.unscheduled_memory_mib.into()))
            }
            Self::Gres => "its request for GPUs or other generic resources".into(),
            Self::Disk => format!("its request for {} of disk", Megabytes(needs.disk_mib.into())),
            Self::Named => "the nodes that it names or excludes".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn features_are_read_from_left_to_right() {
        let features = ["el9", "avx"].map(Name::from);
        for met in [
            "",
            "el9",
            "el9&avx",
            "el9,avx",
            "x|avx",
            "el9&(x|avx)",
            "[x|avx]",
            "&el9&!x",
            "x&y|avx",
        ] {
            assert!(satisfies(&features, met), "{met}");
        }
        for unmet in ["el", "el9&x", "el9|x&y", "(x|y)&el9", "el9&[x|y]", "avx&!el9"] {
            assert!(!satisfies(&features, unmet), "{unmet}");
        }
    }
}
