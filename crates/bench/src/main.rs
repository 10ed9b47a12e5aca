//! The benchmarks behind docs/benchmarks.md. Run them with `cargo xtask bench`.

mod burst;
mod cloud;
mod clusters;
mod cycle;
mod drains;
mod energy;
mod fairness;
mod jobs;
mod live;
mod pages;
mod process;
mod site;
mod soak;
mod speed;
mod starts;
mod waste;
mod workloads;

use std::path::Path;

use anyhow::{Result, bail};

/// Reading a large pool makes millions of small allocations on several threads.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["grid-32"] => waste::scenario("grid-32", 3600.0),
        ["grid-8"] => waste::scenario("grid-8", 8.0 * 3600.0),
        ["workloads"] => workloads::against_rivals(workloads::HELD_OUT),
        ["workloads", "for-tuning"] => workloads::against_rivals(workloads::FOR_TUNING),
        ["workloads", seed] => {
            print!("{}", workloads::scenario(seed.parse()?));
            Ok(())
        }
        ["drains", folder] => ["downtime", "roll", "cap"]
            .into_iter()
            .try_for_each(|part| drains::run(part, drains::held_out(part), Path::new(folder))),
        ["shares"] => fairness::shares(),
        ["gpus", folder] => fairness::gpus(Path::new(folder)),
        ["starts", folder] => starts::run(Path::new(folder)),
        ["pages"] => pages::run(),
        ["campus"] => energy::campus(),
        ["tokyo"] => cloud::tokyo(),
        ["all-levers"] => cloud::all_levers(),
        ["faults"] => cloud::faults(cloud::FAULT_SEEDS),
        ["faults", from, to] => cloud::faults(from.parse()?..to.parse()?),
        ["burst", root] => burst::run(Path::new(root)),
        ["jobs", root] => jobs::run(Path::new(root)),
        ["jobs-inside", part] => jobs::run_inside(part),
        ["trace", folder] => fairness::on_traces(Path::new(folder)),
        ["speed", trace] => speed::run(Path::new(trace)),
        ["cycle", folder] => cycle::run(Path::new(folder), false),
        ["cycle", folder, "asleep"] => cycle::run(Path::new(folder), true),
        ["clusters", system] => clusters::run(system),
        ["live", root] => live::compare(Path::new(root)),
        ["live-inside", system, manager, seed] => {
            live::play_on_daemons(system, manager, seed.parse()?)
        }
        ["backfill", root] => live::backfill::compare(Path::new(root)),
        ["backfill-inside", limits, manager, seed] => {
            live::backfill::play(limits, manager, seed.parse()?)
        }
        ["site", part] => site::run(part),
        ["soak", minutes, seed] => soak::run(minutes.parse()?, seed.parse()?),
        _ => bail!("run this through `cargo xtask bench`"),
    }
}
