//! The farm as tiles, each filled by what its cores are doing.

use maud::{Markup, html};
use polder_control::{Cores, NodeCores};

use super::number;
use crate::kit::address;

/// On a larger farm, a tile stands for several nodes.
const MAX_TILES: usize = 600;

pub fn fill(cores: Cores) -> Markup {
    html! { @for (state, count) in cores.states() { i class=(state) style={ "flex-grow:" (count) } {} } }
}

pub fn map(nodes: &[NodeCores]) -> Markup {
    let (own, rented) = nodes.split_at(nodes.partition_point(|node| node.cores.rented == 0));
    html! {
        div.card {
            (tiles(own, 0, if own.len() <= 150 { 46 } else { 22 }, MAX_TILES))
            // They are many and small, and would hide the farm.
            @if !rented.is_empty() { (tiles(rented, own.len(), 14, MAX_TILES / 3)) }
            ul.legend {
                @for (state, count) in Cores::NAMES.into_iter().zip(Cores::of_all(nodes).each()) {
                    li {
                        span.tile { i class=(state) {} }
                        @if count > 0 { a href=(address("nodes", "state", state)) { (number(count)) " " (state) } } @else { "0 " (state) }
                    }
                }
                li.soft { "Cores, in a tile for " @match own.len().div_ceil(MAX_TILES) { 0 | 1 => "each node", each => { "every " (each) " nodes" } } }
            }
        }
    }
}

/// `offset` is the first one's position among all nodes.
fn tiles(nodes: &[NodeCores], offset: usize, pixels: u32, most: usize) -> Markup {
    let each = nodes.len().div_ceil(most).max(1);
    let tile = |(index, group): (usize, &[NodeCores])| {
        let (name, link) = match group {
            [first, .., last] => (
                format!("{} to {}", first.name, last.name),
                format!("nodes?from={}", offset + index * each),
            ),
            _ => (group[0].name.to_string(), address("node", "name", &group[0].name)),
        };
        let cores = Cores::of_all(group);
        // The list of nodes serves the keyboard, for which hundreds of tiles would be in the way.
        html! { a.tile href=(link) tabindex="-1" title={ (name) ": " (cores) } { (fill(cores)) } }
    };
    html! { div.map style={ "--tile:" (pixels) "px" } { @for group in nodes.chunks(each).enumerate() { (tile(group)) } } }
}
