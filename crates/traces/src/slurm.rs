//! Slurm's notations, shared by sacct and the jobcomp file.

use polder_formats::slurm::{SACCT_COLUMNS, gpus, gres, tres};
use polder_formats::value::{Style, memory_mib};

use crate::record::Memory;

/// The export that docs/traces.md recommends.
pub fn sacct_command() -> String {
    format!("sacct -a -X -P -S now-30days -o {SACCT_COLUMNS}")
}

/// The memory in a TRES list, which is that of the whole job.
pub fn tres_memory(list: &str) -> Memory {
    tres(list, "mem")
        .map_or(Memory::NotGiven, |size| mib(size).map_or(Memory::Unclear, Memory::PerJob))
}

/// The GPUs in a TRES list, which may count them in all, by model, or both.
pub fn tres_gpus(list: &str) -> Option<f64> {
    let by_model = || list.contains("gpu").then(|| gpus(&gres(list)).into());
    tres(list, "gres/gpu").and_then(|count| count.parse().ok()).or_else(by_model)
}

/// sacct's `ReqMem`. Before Slurm 21.08 it ends in `c` (for each core) or `n` (for each node).
pub fn requested_memory(text: &str, nodes: Option<f64>) -> Memory {
    // Slurm marks a size for each core with the top bit, which some versions print as part of it.
    const PER_CORE_FLAG: f64 = (1u64 << 31) as f64;
    let size = text.trim_end_matches(['c', 'n', '?']);
    match (mib(size), &text[size.len()..], nodes) {
        (Some(0.0), ..) => Memory::NotGiven,
        (Some(mib @ PER_CORE_FLAG..), "n", _) => Memory::PerCore(mib - PER_CORE_FLAG),
        (Some(mib), "c", _) => Memory::PerCore(mib),
        (Some(mib), "n", Some(nodes)) => Memory::PerJob(mib * nodes),
        (Some(mib), "", _) => Memory::PerJob(mib),
        _ => Memory::Unclear,
    }
}

/// Whether a node list says that the job never had a node.
pub fn is_no_node(list: &str) -> bool {
    // A fixed-width table may cut "None assigned" short.
    list.starts_with("None") || list == "(null)"
}

fn mib(size: &str) -> Option<f64> {
    memory_mib(size, Some(1.0), &mut Style::of_programs()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requested_memory_is_scaled_as_its_suffix_says() {
        for (text, nodes, expected) in [
            ("62.50G", None, Memory::PerJob(64_000.0)),
            ("2000Mc", None, Memory::PerCore(2000.0)),
            ("8Gn", Some(2.0), Memory::PerJob(16_384.0)),
            ("8Gn", None, Memory::Unclear),
            ("2147486648Mn", Some(1.0), Memory::PerCore(3000.0)),
            ("0?", None, Memory::NotGiven),
        ] {
            assert_eq!(requested_memory(text, nodes), expected, "{text}");
        }
    }
}
