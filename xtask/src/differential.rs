//! Compares polder with a real Slurm or OpenPBS on many seeded clusters.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use polder_lab::differential::compare;
use polder_lab::{OPENPBS_VARIABLE, is_inside, prepare_older_root, prepare_root, sandboxed};

use crate::{cargo, lab_root, older_root, run_to_success, target_folder};

const REQUESTS: u32 = 50;
const CLUSTERS: u64 = 12;
/// They mostly wait, but each has several daemons.
const AT_ONCE: usize = 4;
const TARGET: f64 = 0.99;

pub fn run(arguments: &[String]) -> Result<()> {
    let number =
        |position: usize, usual: u64| arguments.get(position).map_or(Ok(usual), |it| it.parse());
    let (clusters, first) = (number(1, CLUSTERS)?, number(2, 1)?);
    let system = arguments.first().map_or("", String::as_str);
    if is_inside() {
        let tally =
            compare(system, &std::env::current_exe()?.with_file_name("polder"), first, REQUESTS);
        tally.declined.iter().for_each(|request| eprintln!("not understood: {request}"));
        tally.disagreements.iter().for_each(|disagreement| eprintln!("{disagreement}"));
        println!(
            "{} {} {} {} {}",
            tally.started,
            tally.waited,
            tally.corrected,
            tally.declined.len(),
            tally.disagreements.len()
        );
        return Ok(());
    }
    let (system, root) = match system {
        "slurm" => ("slurm", prepare_root(&lab_root()).map(|()| lab_root())?),
        "slurm-22.05" => ("slurm", prepare_older_root(&older_root()).map(|()| older_root())?),
        "openpbs" => {
            let root = std::env::var_os(OPENPBS_VARIABLE).map(PathBuf::from);
            (
                system,
                root.with_context(|| {
                    format!("{OPENPBS_VARIABLE} is not set; see docs/testing.md")
                })?,
            )
        }
        _ => bail!(
            "usage: cargo xtask differential slurm|slurm-22.05|openpbs [CLUSTERS [FIRST_SEED]]"
        ),
    };
    run_to_success(cargo().args(["test", "--locked", "--no-run", "--test", "polder"]))?;
    let (program, mut sums) = (target_folder().join("debug/xtask").canonicalize()?, [0; 5]);
    for seeds in Vec::from_iter(first..first + clusters).chunks(AT_ONCE) {
        let start = |seed: &u64| {
            let arguments = ["differential", system, "1", &seed.to_string()];
            sandboxed(&root, &program).args(arguments).stdout(Stdio::piped()).spawn()
        };
        for (seed, run) in seeds.iter().zip(seeds.iter().map(start).collect::<Result<Vec<_>, _>>()?)
        {
            let output = run.wait_with_output()?;
            let text = String::from_utf8(output.stdout)?;
            ensure!(output.status.success(), "the cluster of seed {seed} failed:\n{text}");
            for (sum, count) in sums.iter_mut().zip(text.split_whitespace()) {
                *sum += count.parse::<u32>()?;
            }
        }
    }
    let [started, waited, corrected, declined, wrong] = sums;
    let agreement = f64::from(started + waited) / f64::from(started + waited + wrong);
    println!(
        "Of {} requests, polder left {declined} alone as not understood. It was right about {started} that started and \
         {waited} that did not, and wrong about {wrong}: {:.1}% agreement. For {corrected} of those that did \
         not start, it saw room until the scheduler had given its reason.",
        started + waited + declined + wrong,
        100.0 * agreement
    );
    ensure!(agreement >= TARGET, "the target is {:.0}%", 100.0 * TARGET);
    Ok(())
}
