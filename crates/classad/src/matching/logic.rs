//! Takes a condition apart, so that the sieve can settle each part in the way that suits it.

use fixedbitset::FixedBitSet;

use super::clauses::own_definition;
use super::outcomes::{Outcomes, Truth};
use super::sieve::{Owner, Sieve};
use crate::eval::Reads;
use crate::eval::operators::binary;
use crate::syntax::{Binary, Node, Unary};

/// Deeper parts are evaluated whole, which bounds the recursion.
const MAX_DEPTH: usize = 12;
/// Further references are evaluated whole, or `A = B || B; B = C || C; ...` would multiply the work.
const MAX_FOLLOWED: usize = 16;

impl Sieve<'_, '_> {
    /// The outcomes for as many of `ads` as the node's form allows, which may be none.
    pub(super) fn by_parts(
        &mut self,
        node: &Node,
        ads: &FixedBitSet,
        owner: &mut Owner,
    ) -> Outcomes {
        if owner.depth == MAX_DEPTH {
            return Outcomes::default();
        }
        owner.depth += 1;
        let outcomes = match node {
            Node::Chain(first, rest) => match &**rest {
                [(Binary::And | Binary::Or, _), ..] => self.chain(first, rest, ads, owner),
                [(Binary::Compare(comparison), second)] => {
                    self.compare(*comparison, [first, second], ads, owner)
                }
                _ => Outcomes::default(),
            },
            Node::Unary(Unary::Not, operand) => {
                let mut outcomes = self.outcomes(operand, ads.clone(), owner);
                let was_true = std::mem::take(&mut outcomes[Truth::True]);
                outcomes[Truth::True] = std::mem::replace(&mut outcomes[Truth::False], was_true);
                outcomes
            }
            Node::Conditional(parts) => self.choose(&**parts, ads, owner),
            Node::Call(call)
                if call.name.eq_ignore_ascii_case("ifThenElse") && call.arguments.len() == 3 =>
            {
                self.choose(&call.arguments, ads, owner)
            }
            Node::Elvis(parts) => self.with_default(parts, ads, owner),
            _ => self.follow(node, ads, owner),
        };
        owner.depth -= 1;
        outcomes
    }

    /// Goes into the owner's attribute, if that is what `reference` names.
    fn follow(&mut self, reference: &Node, ads: &FixedBitSet, owner: &mut Owner) -> Outcomes {
        let owners = self.owners.ads;
        let found = own_definition(&owners[owner.index], reference);
        let Some((definition, names)) = found.filter(|_| owner.followed < MAX_FOLLOWED) else {
            return Outcomes::default();
        };
        owner.followed += 1;
        let reads = Reads { names: names.collect(), everything: false };
        owner.reads.add(&self.owners.name_set(&reads));
        self.outcomes(definition, ads.clone(), owner)
    }

    fn with_default(
        &mut self,
        [first, default]: &[Node; 2],
        ads: &FixedBitSet,
        owner: &mut Owner,
    ) -> Outcomes {
        let mut outcomes = Outcomes::default();
        outcomes.add(&self.outcomes(first, ads.clone(), owner), ads);
        let undefined = std::mem::take(&mut outcomes[Truth::Undefined]);
        outcomes.add(&self.outcomes(default, undefined.clone(), owner), &undefined);
        outcomes
    }

    fn chain(
        &mut self,
        first: &Node,
        rest: &[(Binary, Node)],
        ads: &FixedBitSet,
        owner: &mut Owner,
    ) -> Outcomes {
        let mut so_far = Outcomes::default();
        so_far.add(&self.outcomes(first, ads.clone(), owner), ads);
        for (operator, operand) in rest {
            let goes_on = [
                if *operator == Binary::And { Truth::True } else { Truth::False },
                Truth::Undefined,
            ];
            let open = goes_on.map(|it| std::mem::take(&mut so_far[it]));
            let next = self.outcomes(operand, &open[0] | &open[1], owner);
            for (left, ads) in goes_on.into_iter().zip(&open) {
                for right in Truth::ALL {
                    let truth = Truth::of(binary(*operator, left.value(), right.value()));
                    so_far.add_common(truth, ads, &next[right]);
                }
            }
        }
        so_far
    }

    fn choose(&mut self, parts: &[Node], ads: &FixedBitSet, owner: &mut Owner) -> Outcomes {
        let mut outcomes = Outcomes::default();
        outcomes.add(&self.outcomes(&parts[0], ads.clone(), owner), ads);
        let takers = [Truth::True, Truth::False].map(|it| std::mem::take(&mut outcomes[it]));
        for (branch, ads) in parts[1..].iter().zip(takers) {
            outcomes.add(&self.outcomes(branch, ads.clone(), owner), &ads);
        }
        outcomes
    }
}
