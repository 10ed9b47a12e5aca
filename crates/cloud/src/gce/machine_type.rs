//! Google's machine types, and which custom ones exist.

use std::ops::RangeInclusive;

use polder_model::{Shape, WorkerTemplate};

use super::is_resource_name;

const MEMORY_STEP_MIB: u64 = 256;

struct Series {
    name: &'static str,
    has_cores: fn(u32) -> bool,
    cores_in_words: &'static str,
    mib_a_core: RangeInclusive<u64>,
    /// Whether `-ext` lifts the ceiling on memory.
    can_extend: bool,
}

/// For any other series, the API has the last word.
const SERIES: [Series; 4] = [
    Series {
        name: "n1",
        has_cores: |it| it == 1 || (it % 2 == 0 && it <= 96),
        cores_in_words: "1 core, or an even number up to 96",
        mib_a_core: 922..=6656,
        can_extend: true,
    },
    Series {
        name: "n2",
        has_cores: |it| it % (if it <= 32 { 2 } else { 4 }) == 0 && it <= 128,
        cores_in_words: "an even number of cores up to 32, or a multiple of 4 up to 128",
        mib_a_core: 512..=8192,
        can_extend: true,
    },
    Series {
        name: "n2d",
        has_cores: |it| [2, 4, 8].contains(&it) || (it % 16 == 0 && it <= 96),
        cores_in_words: "2, 4 or 8 cores, or a multiple of 16 up to 96",
        mib_a_core: 512..=8192,
        can_extend: true,
    },
    Series {
        name: "e2",
        has_cores: |it| it % 2 == 0 && it <= 32,
        cores_in_words: "an even number of cores up to 32",
        mib_a_core: 512..=8192,
        can_extend: false,
    },
];

pub fn machine_type(template: &WorkerTemplate, shape: &Shape) -> String {
    match template.series.as_deref() {
        Some(series) if series != "n1" && shape.machine_type.is_none() => {
            format!("{series}-{}", shape.name())
        }
        _ => shape.name().to_string(),
    }
}

/// Fails for a type that cannot exist, or that is not of the shape's size.
pub fn check_machine_type(template: &WorkerTemplate, shape: &Shape) -> Result<(), String> {
    let name = machine_type(template, shape);
    let parts: Vec<&str> = name.split('-').collect();
    let (series, cores, memory, is_extended) = match parts[..] {
        _ if !is_resource_name(&name) || parts.len() < 2 => {
            return Err(format!("{name:?} is not a machine type such as n2-standard-8"));
        }
        ["custom", cores, memory, ref rest @ ..] => ("n1", cores, memory, rest == ["ext"]),
        [series, "custom", cores, memory, ref rest @ ..] => {
            (series, cores, memory, rest == ["ext"])
        }
        [_, "standard" | "highmem" | "highcpu", cores, ..]
            if cores.parse().is_ok_and(|it: u32| it < shape.cores) =>
        {
            return Err(format!("{name} has {cores} cores, not {}", shape.cores));
        }
        _ => return Ok(()),
    };
    // E2's shared-core types have a word for their cores.
    let (Ok(cores), Ok(memory)) = (cores.parse::<u32>(), memory.parse::<u64>()) else {
        return Ok(());
    };
    if cores < shape.cores || memory < shape.memory.0 {
        return Err(format!("{name} is smaller than the shape's cores and memory"));
    }
    if memory % MEMORY_STEP_MIB != 0 {
        let next = memory.next_multiple_of(MEMORY_STEP_MIB);
        return Err(format!(
            "{name} cannot exist: memory comes in steps of 256 MiB; write \"{next}MiB\""
        ));
    }
    let Some(series) = SERIES.iter().find(|it| it.name == series) else { return Ok(()) };
    let [least, most] =
        [series.mib_a_core.start(), series.mib_a_core.end()].map(|it| it * u64::from(cores));
    if !(series.has_cores)(cores) {
        Err(format!("{name} cannot exist: {} has {}", series.name, series.cores_in_words))
    } else if memory < least || (memory > most && !(is_extended && series.can_extend)) {
        Err(format!(
            "{name} cannot exist: with these cores, {} has from {least} to {most} MiB",
            series.name
        ))
    } else {
        Ok(())
    }
}
