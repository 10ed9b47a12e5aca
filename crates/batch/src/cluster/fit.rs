//! Sorts hosts into classes that the same jobs fit, and says which those are.

use std::collections::HashMap;

use polder_model::{Megabytes, Name, NodeClasses, count, short};

use super::{Kind, Listing, Needs, Notices, hostlist};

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
    Memory,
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
        for list in needs.flat_map(|it| [&it.only, &it.not]).filter(|list| !list.is_empty()) {
            if classes.lists.contains_key(list) {
                continue;
            }
            let Some(Ok(names)) = (named < MAX_NAMED_HOSTS).then(|| hostlist::expand(list)) else {
                notices.add(
                    "some jobs' lists of nodes cannot be read, or are too many; they are ignored"
                        .into(),
                );
                continue;
            };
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

    /// The classes that a job fits, and the fewest cores that any of them has.
    pub fn fitting(&self, needs: &Needs) -> (NodeClasses, Option<u32>) {
        let fits: Vec<bool> =
            self.kinds.iter().map(|kind| lacks(kind, needs).next().is_none()).collect();
        let is_allowed = self.allowing(needs);
        let fitting = (0..).zip(&self.classes).filter(|(_, it)| fits[it.0] && is_allowed(&it.1));
        let cores = fitting.clone().map(|(_, it)| self.kinds[it.0].total.cores).min();
        (fitting.map(|(class, _)| class).collect(), cores)
    }

    pub fn lacks(&self, class: u32, needs: &Needs) -> Vec<Lack> {
        let (kind, lists) = &self.classes[class as usize];
        let named = (!self.allowing(needs)(lists)).then_some(Lack::Named);
        lacks(&self.kinds[*kind], needs).chain(named).collect()
    }

    fn allowing(&self, needs: &Needs) -> impl Fn(&[usize]) -> bool + Copy {
        // A job that names fewer hosts than it needs takes any others beside them.
        let only = self.lists.get(&needs.only).filter(|it| it.1 >= needs.span.nodes as usize);
        let not = self.lists.get(&needs.not);
        move |lists| {
            let is_in = |list: &(usize, usize)| lists.binary_search(&list.0).is_ok();
            only.is_none_or(is_in) && !not.is_some_and(is_in)
        }
    }
}

fn lacks(kind: &Kind, needs: &Needs) -> impl Iterator<Item = Lack> {
    let (request, total) = (needs.request, kind.total);
    let is_served = move |queues: &Vec<Name>| needs.queues.split(',').any(|it| has(queues, it));
    let has_enough = move |wanted: &polder_formats::slurm::Gres| {
        let is_it = |it: &&polder_formats::slurm::Gres| {
            it.name == wanted.name && (wanted.model.is_empty() || it.model == wanted.model)
        };
        kind.gres.iter().filter(is_it).fold(0, |sum, it| it.count.saturating_add(sum))
            >= wanted.count
    };
    use Lack::*;
    [Queue, Cores, Memory, Gres, Disk, Features].into_iter().filter(move |lack| match lack {
        Queue => !kind.queues.as_ref().is_none_or(is_served),
        Cores => request.cores > total.cores,
        Memory => request.memory_mib > total.memory_mib,
        Gres => request.gpus > total.gpus || !needs.gres.iter().all(has_enough),
        Disk => needs.disk_mib > kind.disk_mib,
        Features | Named => !satisfies(&kind.features, &needs.features),
    })
}

fn has(names: &[Name], name: &str) -> bool {
    names.iter().any(|it| **it == *name)
}

/// Slurm reads `&` and `|` from left to right. With counts, as in `[a*2&b*4]`, each of the job's
/// hosts needs only one of those features.
fn satisfies(features: &[Name], expression: &str) -> bool {
    let (mut value, mut is_and, mut outer) = (true, true, Vec::new());
    let join =
        |left: bool, is_and: bool, right: bool| if is_and { left && right } else { left || right };
    let mut was_counted = false;
    for piece in expression.split_inclusive(['&', ',', '|', '(', ')', '[', ']']) {
        let term = piece.trim_end_matches(['&', ',', '|', '(', ')', '[', ']']);
        if !term.is_empty() {
            let name = term.split('*').next().unwrap_or(term).trim();
            was_counted = term.contains('*');
            value = if name.is_empty() { value } else { join(value, is_and, has(features, name)) };
        }
        match &piece[term.len()..] {
            "&" | "," => is_and = !was_counted || outer.is_empty(),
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
        match self {
            Self::Queue => format!("its partition or queue, {}", short(&needs.queues)),
            Self::Features => format!("the features that it needs: {}", short(&needs.features)),
            Self::Cores => format!("its request for {}", count(needs.request.cores, "core")),
            Self::Memory => {
                format!("its request for {}", Megabytes(needs.request.memory_mib.into()))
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
            "[x*2&avx*1]",
            "x&y|avx",
        ] {
            assert!(satisfies(&features, met), "{met}");
        }
        for unmet in ["el", "el9&x", "el9|x&y", "(x|y)&el9", "el9&[x*1&y*1]", "[(el9&x)*2&y*1]"] {
            assert!(!satisfies(&features, unmet), "{unmet}");
        }
    }
}
