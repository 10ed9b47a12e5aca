//! Builds and runs the benchmarks, each in a process of its own.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail};
use polder_lab::{CORPUS_VARIABLE, prepare_root, sandboxed};

use crate::{cargo, lab_root, run_to_success, target_folder};

/// These take many minutes of waiting, so they run only when named.
const SLOW: [&str; 3] = ["live", "backfill", "site"];
const USUAL: [&str; 19] = [
    "speed",
    "cycle",
    "clusters",
    "pages",
    "match",
    "grid-32",
    "grid-8",
    "workloads",
    "shares",
    "trace",
    "gpus",
    "starts",
    "drains",
    "campus",
    "tokyo",
    "all-levers",
    "faults",
    "burst",
    "jobs",
];

pub fn run(names: &[String]) -> Result<()> {
    let names =
        if names.is_empty() { USUAL.to_vec() } else { names.iter().map(String::as_str).collect() };
    if let Some(unknown) = names.iter().find(|name| !USUAL.contains(name) && !SLOW.contains(name)) {
        bail!(
            "there is no benchmark {unknown:?}; choose from {}, {}",
            USUAL.join(", "),
            SLOW.join(", ")
        );
    }
    let examples = ["--example", "synthetic_pool", "--example", "bench_match"];
    run_to_success(cargo().args(["build", "--release", "--locked", "--bins"]).args(examples))?;
    for name in names {
        println!("\n== {name}");
        if let Some(cause) = run_one(name)? {
            println!("SKIPPED: {cause}");
        }
    }
    Ok(())
}

/// Returns why the benchmark was skipped, if it was.
fn run_one(name: &str) -> Result<Option<String>> {
    let built = |program: &str| target_folder().join("release").join(program);
    let bench = || Command::new(built("polder-bench"));
    let corpus =
        std::env::var_os(CORPUS_VARIABLE).and_then(|it| PathBuf::from(it).canonicalize().ok());
    if matches!(name, "match" | "trace" | "gpus" | "starts" | "drains" | "speed")
        && corpus.is_none()
    {
        return Ok(Some(format!("{CORPUS_VARIABLE} names no folder; see docs/testing.md")));
    }
    let (corpus, root) = (corpus.unwrap_or_default(), lab_root());
    if matches!(name, "match" | "site" | "live" | "backfill" | "burst" | "jobs")
        && let Err(cause) = prepare_root(&root)
    {
        return Ok(Some(cause.to_string()));
    }
    match name {
        "cycle" => [("1000", None), ("10000", None), ("10000", Some("asleep"))]
            .into_iter()
            .try_for_each(|(nodes, state)| {
                let folder = target_folder().join("bench-pool");
                std::fs::create_dir_all(&folder)?;
                run_to_success(
                    Command::new(built("examples/synthetic_pool"))
                        .arg(nodes)
                        .arg(&folder)
                        .args(state),
                )?;
                run_to_success(bench().arg(name).arg(&folder).args(state))
            }),
        "clusters" => ["slurm", "torque", "openpbs"]
            .into_iter()
            .try_for_each(|system| run_to_success(bench().args([name, system]))),
        "match" => {
            let slots = corpus.join("ads/ospool-2026-status-any.long.gz");
            run_to_success(sandboxed(&root, &built("examples/bench_match")).arg(slots))
        }
        "site" => ["cycles", "holds", "delay"].into_iter().try_for_each(|part| {
            run_to_success(
                sandboxed(&root, &built("polder-bench").canonicalize()?).args([name, part]),
            )
        }),
        "trace" | "gpus" | "starts" | "drains" => {
            run_to_success(bench().arg(name).arg(corpus.join("traces")))
        }
        "speed" => {
            run_to_success(bench().arg(name).arg(corpus.join("traces/metacentrum-wagap-2013.swf")))
        }
        "live" | "backfill" | "burst" | "jobs" => run_to_success(bench().arg(name).arg(&root)),
        _ => run_to_success(bench().arg(name)),
    }?;
    Ok(None)
}
