//! Ties together the blocks of a job of several nodes. None is offered until all are free.

use std::collections::BTreeMap;

use polder_model::{PendingReason, Resources};

use super::layout::{Block, BlockState, HoldLayout};
use crate::demand::Ledger;
use crate::drain::{Drain, Goal};
use crate::forecast::{LANES, Lanes};

pub(super) fn await_other_nodes(layout: &mut HoldLayout, ledger: &Ledger) {
    let mut groups = BTreeMap::<usize, Vec<(Block, f32)>>::new();
    for (block, wait_s) in layout.promised.iter().filter(|(block, _)| block.wide.nodes > 1) {
        if let Some(group) = block.group {
            groups.entry(group).or_default().push((*block, *wait_s));
        }
    }
    for (group, mut blocks) in groups {
        let nodes = ledger.demand[group].span.nodes as usize;
        let with_room = ledger
            .outcomes()
            .iter()
            .filter(|outcome| outcome.demand == group && outcome.fate == PendingReason::FreeRoom);
        let with_room = with_room.map(|outcome| outcome.count as usize).sum::<usize>() % nodes;
        blocks.sort_by(|a, b| a.1.total_cmp(&b.1));
        // The first job may have some nodes that need no hold.
        let (first, rest) = blocks.split_at((nodes - with_room).min(blocks.len()));
        let is_whole = |job: &[(Block, f32)], others: usize| {
            job.len() + others == nodes
                && job.iter().all(|(block, _)| block.state == BlockState::Ready)
        };
        let jobs =
            std::iter::once((first, with_room)).chain(rest.chunks(nodes).map(|job| (job, 0)));
        // From the last, so that a node which serves several jobs is as the first needs it.
        for (job, others) in jobs.collect::<Vec<_>>().into_iter().rev() {
            tie(layout, job, is_whole(job, others));
        }
    }
}

fn tie(layout: &mut HoldLayout, job: &[(Block, f32)], is_ready: bool) {
    let mut by_node = BTreeMap::<usize, Goal>::new();
    for (Block { node, wide, size, .. }, _) in job {
        let none = Resources::default();
        by_node
            .entry(*node)
            .or_insert(Goal { block: none, ahead: none, wide: *wide, filler: None })
            .block += *size;
    }
    let ready_by = |(index, goal): (&usize, &Goal)| {
        Drain::new(layout.node(*index), *goal, &layout.input.outlook, Resources::default())
            .ready_by()
    };
    let chances: Vec<Lanes> =
        by_node.iter().map(ready_by).map(|lanes| lanes.map(|chance| chance.max(1e-3))).collect();
    let all: Lanes =
        std::array::from_fn(|lane| chances.iter().map(|chances| chances[lane]).product());
    for (index, own) in by_node.into_keys().zip(&chances) {
        if let Some(node_hold) = layout.planned.node_holds.get_mut(index) {
            let others: [f32; LANES] = std::array::from_fn(|lane| (all[lane] / own[lane]).min(1.0));
            node_hold.hold.awaits_other_nodes = !is_ready;
            node_hold.others_ready_by = (!is_ready).then(|| others.into());
        }
    }
}
