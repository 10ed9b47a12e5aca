//! Matches jobs with slots: one pair, or all pairs at once.

mod clauses;
mod column;
mod comparisons;
mod logic;
mod outcomes;
mod population;
mod refusals;
mod sieve;
mod table;

use std::sync::LazyLock;

pub use refusals::{FailedClause, Side, refusals};
pub use table::MatchTable;

use crate::Ad;
use crate::eval::{Arena, Evaluator};
use crate::name::Name;
use crate::syntax::Node;

static REQUIREMENTS: LazyLock<Node> =
    LazyLock::new(|| Node::RootAttribute(Name::new("Requirements")));

/// Whether the `Requirements` of each ad are true of the other.
pub fn matches(job: &Ad, slot: &Ad, now: i64) -> bool {
    let arena = Arena::new(job, Some(slot));
    let mut evaluator = Evaluator::new(&arena, now);
    [job, slot].into_iter().enumerate().all(|(side, ad)| {
        let holds = evaluator.run(&REQUIREMENTS, side).truth() == Some(true);
        // The limits apply to each clause, as they do in a table.
        holds
            || (evaluator.gave_up()
                && clauses::of(ad).iter().all(|it| evaluator.run(it, side).truth() == Some(true)))
    })
}
