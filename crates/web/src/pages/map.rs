//! The farm as tiles, each filled by what its cores are doing.

use maud::{Markup, html};
use polder_control::{Cores, NodeCores};

use super::number;
use crate::kit::address;

/// On a larger farm, a tile stands for several nodes.
const MAX_TILES: usize = 600;

pub fn fill(cores: Cores) -> Markup {
    html! { @for (state, count) in states(cores) { i class=(state) style={ "flex-grow:" (count) } {} } }
}

fn states(cores: Cores) -> impl Iterator<Item = (&'static str, u64)> {
    Cores::NAMES.into_iter().zip(cores.each()).filter(|(_, count)| *count > 0)
}

pub fn in_words(cores: Cores) -> String {
    let parts: Vec<_> = states(cores).map(|(state, count)| format!("{count} {state}")).collect();
    if parts.is_empty() { "no cores".into() } else { parts.join(", ") }
}

pub fn map(nodes: &[NodeCores]) -> Markup {
    let each = nodes.len().div_ceil(MAX_TILES).max(1);
    let size = if nodes.len() <= 150 { 38 } else { 22 };
    let tile = |(index, group): (usize, &[NodeCores])| {
        let (name, link) = match group {
            [first, .., last] => {
                (format!("{} to {}", first.name, last.name), format!("nodes?from={}", index * each))
            }
            _ => (group[0].name.to_string(), address("node", "name", &group[0].name)),
        };
        let cores = Cores::of_all(group);
        html! { a.tile href=(link) title={ (name) ": " (in_words(cores)) } { (fill(cores)) } }
    };
    html! {
        div.card {
            div.map style={ "--tile:" (size) "px" } { @for group in nodes.chunks(each).enumerate() { (tile(group)) } }
            ul.legend {
                @for (state, count) in Cores::NAMES.into_iter().zip(Cores::of_all(nodes).each()) {
                    li { span.tile { i class=(state) {} } (number(count)) " " (state) }
                }
                li.soft { @if each == 1 { "Each tile is a node." } @else { "Each tile is " (each) " nodes." } }
            }
        }
    }
}
