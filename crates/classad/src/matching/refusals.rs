//! The clauses that keep one job from slots.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::sieve::sift;
use crate::eval::{Arena, Evaluator};
use crate::syntax::Node;
use crate::{Ad, Budget};

/// Each is compared with all the others.
const MAX_NAMES: usize = 200;

/// A clause of `Requirements` that keeps a job from some slots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedClause {
    pub clause: String,
    pub side: Side,
    /// The positions of the slots that it rules out, whether or not other clauses do too.
    pub slots: BTreeSet<usize>,
    /// The attributes whose absence leaves it undefined on some of those.
    pub undefined: Vec<String>,
}

/// Whose `Requirements` a clause belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Side {
    Job,
    Slot,
}

/// Those that rule out most come first. `None` if the job is too costly to match.
pub fn refusals(job: &Ad, slots: &[Ad], now: i64) -> Option<Vec<FailedClause>> {
    let (jobs, mut found) = (std::slice::from_ref(job), BTreeMap::new());
    for (side, owners, others) in [(Side::Job, jobs, slots), (Side::Slot, slots, jobs)] {
        let mut budget = Budget::new([()]);
        sift(side, owners, others, &mut budget, now, |clause, row| {
            let (slots, undefined): &mut (BTreeSet<_>, Vec<_>) =
                found.entry((side, clause.to_string())).or_default();
            if let Some(other) = row.first_undefined.filter(|_| undefined.is_empty()) {
                *undefined = missing_names(clause, [&owners[row.owners[0]], &others[other]], now);
            }
            match side {
                Side::Job => slots.extend(row.accepted.zeroes()),
                Side::Slot => slots.extend(row.owners),
            }
        });
        if budget.is_spent(0) {
            return None;
        }
    }
    let refusal =
        |((side, clause), (slots, undefined))| FailedClause { clause, side, slots, undefined };
    let mut refusals: Vec<_> = found.into_iter().map(refusal).collect();
    refusals.sort_by_key(|refusal| Reverse(refusal.slots.len()));
    Some(refusals)
}

/// The names that a clause of the first ad looks up, and finds in no ad in which it looks.
fn missing_names(clause: &Node, ads: [&Ad; 2], now: i64) -> Vec<String> {
    let arena = Arena::new(ads[0], Some(ads[1]));
    let mut evaluator = Evaluator::new(&arena, now);
    evaluator.reads = Some(Default::default());
    evaluator.run(clause, 0);
    let reads = evaluator.reads.unwrap_or_default();
    let is_found = |name| {
        let mut sides = reads.iter().zip(ads);
        sides.any(|(read, ad)| read.names.contains(name) && ad.attributes().contains_key(*name))
    };
    let names = reads.iter().flat_map(|read| &read.names).take(MAX_NAMES);
    let missing = names.filter(|name| name.keyword().is_none() && !is_found(name));
    let missing: BTreeSet<_> = missing.map(|name| name.as_str().to_owned()).collect();
    missing.into_iter().collect()
}
