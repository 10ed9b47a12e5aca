//! The nodes of a simulated farm, written as `96x32` or `20x80:512GiB,48x12`.

use std::str::FromStr;

use polder_model::{Megabytes, Resources};
use serde::Deserialize;

const MAX_NODES: usize = 100_000;
const MAX_CORES_PER_NODE: u32 = 4096;
const MAX_CORES: u64 = 2_000_000;

/// The size of each node. A node whose memory is 0 has as much as any job needs.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Layout(Vec<Resources>);

impl Layout {
    pub fn new(nodes: Vec<Resources>) -> Result<Self, String> {
        let layout = Layout(nodes);
        if layout.0.is_empty() || layout.0.len() > MAX_NODES || layout.cores() > MAX_CORES {
            return Err(format!(
                "a farm has from 1 to {MAX_NODES} nodes, and at most {MAX_CORES} cores"
            ));
        }
        if layout.0.iter().any(|node| !(1..=MAX_CORES_PER_NODE).contains(&node.cores)) {
            return Err(format!("a node has from 1 to {MAX_CORES_PER_NODE} cores"));
        }
        Ok(layout)
    }

    pub fn nodes(&self) -> &[Resources] {
        &self.0
    }

    pub fn cores(&self) -> u64 {
        self.0.iter().map(|node| u64::from(node.cores)).sum()
    }

    /// Whether some node could run such a job.
    pub(crate) fn fits(&self, job: Resources) -> bool {
        self.0.iter().any(|node| {
            job.cores <= node.cores && (node.memory_mib == 0 || job.memory_mib <= node.memory_mib)
        })
    }
}

impl FromStr for Layout {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut nodes = Vec::new();
        for part in text.split([',', '+']).map(str::trim).filter(|part| !part.is_empty()) {
            let (count, node) = parse_part(part).ok_or_else(|| {
                format!(
                    "{part:?} is not NODESxCORES; write a farm as 96x32, or as 20x80:512GiB,48x12"
                )
            })?;
            nodes.resize(nodes.len().saturating_add(count).min(MAX_NODES + 1), node);
        }
        Layout::new(nodes)
    }
}

fn parse_part(part: &str) -> Option<(usize, Resources)> {
    let (shape, memory) = match part.split_once(':') {
        Some((shape, memory)) => (shape, memory.parse::<Megabytes>().ok()?.0.try_into().ok()?),
        None => (part, 0),
    };
    let (count, cores) = shape.split_once(['x', 'X', '×', '*'])?;
    Some((count.trim().parse().ok()?, Resources::new(cores.trim().parse().ok()?, memory)))
}

impl TryFrom<String> for Layout {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn farms_are_read_as_people_write_them() {
        let layout: Layout = "2x80:512GiB, 1 X 12".parse().unwrap();
        let large = Resources::new(80, 512 * 1024);
        assert_eq!(layout.nodes(), [large, large, Resources::new(12, 0)]);
        for text in ["", "96", "0x8", "4x0", "4x8:64", "99999999999x8", "2x2x2", "-1x8"] {
            assert!(text.parse::<Layout>().is_err(), "{text}");
        }
    }
}
