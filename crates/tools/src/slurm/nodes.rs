//! A node's size and state, as sinfo prints them.

use polder_formats::slurm::{gpus, gres, mib};
use polder_model::Resources;

/// These leave a node fit for jobs. Who has reserved one is read from the reservations.
pub const HARMLESS: [&str; 11] = [
    "idle",
    "mixed",
    "allocated",
    "completing",
    "planned",
    "reserved",
    "cloud",
    "dynamic_norm",
    "dynamic_future",
    "dynamic",
    "resume",
];

/// What a node has and what is in use, from `CPUsState`, `Memory`, `AllocMem`, `Gres` and `GresUsed`.
pub fn total_and_used(cells: [&str; 5]) -> Option<(Resources, Resources)> {
    let [cpus, memory, memory_used, resources, resources_used] = cells;
    let cpus: Vec<u32> = cpus.split('/').map(|count| count.parse().ok()).collect::<Option<_>>()?;
    let [allocated, _idle, _other, cores] = cpus[..] else { return None };
    let amounts = |cores, memory, resources| {
        Some(Resources { gpus: gpus(&gres(resources)), ..Resources::new(cores, mib(memory)?) })
    };
    amounts(cores, memory, resources).zip(amounts(allocated, memory_used, resources_used))
}
