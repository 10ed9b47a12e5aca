//! How often a job starts within the range that polder gives it, on real traces.

use std::path::Path;

use anyhow::Result;
use polder_model::Seconds;
use polder_plan::StartRange;
use polder_sim::{Foretold, Levers, foretell_starts};
use polder_traces::read_trace;

use crate::fairness::{TRACES, setup};
use crate::waste::SEEDS;

pub fn run(folder: &Path) -> Result<()> {
    println!(
        "Jobs that found no room, judged when they came. Each range has: how often it was right, and its median width."
    );
    println!("{:48} {:>7} {:>9} {:>20} {:>20}", "", "jobs", "no range", "polder's", "recent waits");
    for (file, farm) in TRACES {
        let setup = setup(read_trace(&folder.join(file))?, farm)?;
        let jobs = foretell_starts(&setup, &Levers::default(), SEEDS[0])?;
        let unknown = jobs.iter().filter(|job| job.range.is_none()).count();
        let judge = |range: fn(&Foretold) -> Option<StartRange>| {
            let both = jobs.iter().filter(|job| job.range.is_some() && job.recent.is_some());
            let ranges = Vec::from_iter(both.filter_map(|job| Some((range(job)?, job.waited))));
            let is_right = |(range, waited): &&(StartRange, Seconds)| {
                (range.earliest_s..=range.latest_s).contains(waited)
            };
            let right = 100.0 * ranges.iter().filter(is_right).count() as f64 / ranges.len() as f64;
            let mut widths = Vec::from_iter(
                ranges.iter().map(|(range, _)| range.latest_s.0 - range.earliest_s.0),
            );
            widths.sort_unstable();
            format!(
                "{right:7.0}% {:7} min",
                widths.get(widths.len() / 2).map_or(0, |width| width / 60)
            )
        };
        println!(
            "{file:29} {farm:18} {:7} {unknown:9} {} {}",
            jobs.len(),
            judge(|job| job.range),
            judge(|job| job.recent)
        );
    }
    Ok(())
}
