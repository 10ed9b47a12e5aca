//! The nodes of a simulated farm, written as `96x32` or `5x128:768GiB:8gpu,48x12`, or listed by name.

use std::str::FromStr;

use polder_model::{Megabytes, Name, Resources};
use serde::Deserialize;

const MAX_CORES_PER_NODE: u32 = 4096;
const MAX_CORES: u64 = 2_000_000;

/// In order of name.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Layout {
    nodes: Vec<FarmNode>,
    is_named: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FarmNode {
    pub name: Name,
    /// With a memory of 0, it has as much as any job needs.
    pub size: Resources,
    pub idle_watts: Option<f64>,
}

#[derive(Debug, thiserror::Error)]
pub enum LayoutError {
    #[error("a farm has from 1 to {} nodes, and at most {MAX_CORES} cores", Layout::MAX_NODES)]
    Size,
    #[error("a node has from 1 to {MAX_CORES_PER_NODE} cores")]
    NodeSize,
    #[error("{0:?} is listed twice, with different sizes; keep one")]
    Contradiction(Name),
    #[error("{0:?} is not NODESxCORES; write a farm as 96x32, or as 5x128:768GiB:8gpu,48x12")]
    Syntax(String),
}

impl Layout {
    pub const MAX_NODES: usize = 100_000;

    /// Unless all nodes have names, they get made-up ones. A node may be listed again, as sinfo lists
    /// it in each partition.
    pub fn new(mut nodes: Vec<FarmNode>) -> Result<Self, LayoutError> {
        let is_named = nodes.iter().all(|node| !node.name.is_empty());
        if is_named {
            nodes.sort_by(|a, b| a.name.cmp(&b.name));
            nodes.dedup();
            if let Some(pair) = nodes.windows(2).find(|pair| pair[0].name == pair[1].name) {
                return Err(LayoutError::Contradiction(pair[0].name.clone()));
            }
        } else {
            let digits = nodes.len().to_string().len();
            let are_alike = nodes.windows(2).all(|pair| kind(pair[0].size) == kind(pair[1].size));
            for (number, node) in (1..).zip(&mut nodes) {
                let kind = if are_alike { String::new() } else { kind(node.size) };
                node.name = format!("node{number:0digits$}{kind}").into();
            }
        }
        let layout = Layout { nodes, is_named };
        if layout.nodes.is_empty()
            || layout.nodes.len() > Self::MAX_NODES
            || layout.cores() > MAX_CORES
        {
            return Err(LayoutError::Size);
        }
        if layout.sizes().any(|size| !(1..=MAX_CORES_PER_NODE).contains(&size.cores)) {
            return Err(LayoutError::NodeSize);
        }
        Ok(layout)
    }

    pub fn nodes(&self) -> &[FarmNode] {
        &self.nodes
    }

    pub fn sizes(&self) -> impl Iterator<Item = Resources> {
        self.nodes.iter().map(|node| node.size)
    }

    pub fn cores(&self) -> u64 {
        self.sizes().map(|size| u64::from(size.cores)).sum()
    }

    pub fn gpus(&self) -> u64 {
        self.sizes().map(|size| u64::from(size.gpus)).sum()
    }

    /// Whether its names are the site's own.
    pub fn is_named(&self) -> bool {
        self.is_named
    }

    /// How many nodes could run such a job, or such a part of one.
    pub(crate) fn nodes_for(&self, job: Resources) -> usize {
        let fits = |size: &Resources| {
            Resources { memory_mib: if size.memory_mib == 0 { 0 } else { job.memory_mib }, ..job }
                .fits_in(*size)
        };
        self.sizes().filter(fits).count()
    }
}

/// How a made-up name ends, so that a config's patterns can tell sizes apart.
pub(crate) fn kind(size: Resources) -> String {
    match size.gpus {
        0 => format!("-{}c", size.cores),
        gpus => format!("-{}c{gpus}g", size.cores),
    }
}

impl FromStr for Layout {
    type Err = LayoutError;

    fn from_str(text: &str) -> Result<Self, LayoutError> {
        let mut nodes = Vec::new();
        for part in text.split([',', '+']).map(str::trim).filter(|part| !part.is_empty()) {
            let (count, size) = parse_part(part).ok_or_else(|| LayoutError::Syntax(part.into()))?;
            let node = FarmNode { size, ..FarmNode::default() };
            nodes.resize(nodes.len().saturating_add(count).min(Self::MAX_NODES + 1), node);
        }
        Layout::new(nodes)
    }
}

fn parse_part(part: &str) -> Option<(usize, Resources)> {
    let mut terms = part.split(':').map(str::trim);
    let (count, cores) = terms.next()?.split_once(['x', 'X', '×', '*'])?;
    let (mut memory_mib, mut gpus) = (None, None);
    for term in terms {
        let earlier = match term.to_ascii_lowercase().trim_end_matches('s').strip_suffix("gpu") {
            Some(number) => gpus.replace(number.trim().parse().ok()?),
            None => memory_mib.replace(Megabytes::parse_binary(term).ok()?.0.try_into().ok()?),
        };
        if earlier.is_some() {
            return None;
        }
    }
    let size = Resources::new(cores.trim().parse().ok()?, memory_mib.unwrap_or(0));
    Some((count.trim().parse().ok()?, Resources { gpus: gpus.unwrap_or(0), ..size }))
}

impl TryFrom<String> for Layout {
    type Error = LayoutError;

    fn try_from(text: String) -> Result<Self, LayoutError> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn farms_are_read_as_people_write_them() {
        let layout: Layout = "2x80:512GiB, 1 X 12,1x8:2 GPUs:4G+1x8:1gpu".parse().unwrap();
        let (large, gpus) = (Resources::new(80, 512 * 1024), |gpus, memory| Resources {
            gpus,
            ..Resources::new(8, memory)
        });
        assert_eq!(
            Vec::from_iter(layout.sizes()),
            [large, large, Resources::new(12, 0), gpus(2, 4096), gpus(1, 0)]
        );
        for text in [
            "",
            "96",
            "0x8",
            "4x0",
            "4x8:64",
            "99999999999x8",
            "2x2x2",
            "-1x8",
            "1x8:gpu",
            "1x8:1gpu:2gpu",
            "1x8:1G:2G",
        ] {
            assert!(text.parse::<Layout>().is_err(), "{text}");
        }
    }
}
