//! Builds and runs the soak. See docs/testing.md.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, bail};
use polder_lab::{prepare_root, sandboxed};

use crate::{cargo, lab_root, run_to_success, target_folder};

const USAGE: &str =
    "usage: cargo xtask soak [MINUTES [SEED]], with whole numbers and MINUTES above 0";

pub fn run(arguments: &[String]) -> Result<()> {
    let numbers =
        arguments.iter().map(|argument| argument.parse()).collect::<Result<Vec<u32>, _>>();
    let any_seed = SystemTime::now().duration_since(UNIX_EPOCH)?.subsec_micros();
    let (minutes, seed) = match numbers.context(USAGE)?[..] {
        [] => (20, any_seed),
        [minutes] if minutes > 0 => (minutes, any_seed),
        [minutes, seed] if minutes > 0 => (minutes, seed),
        _ => bail!(USAGE),
    };
    let root = lab_root();
    prepare_root(&root).map_err(|cause| anyhow!("the soak needs real daemons: {cause}"))?;
    // A debug build is quick enough for so small a farm, and it checks for overflow.
    run_to_success(cargo().args(["build", "--locked", "--bins"]))?;
    let bench = target_folder().canonicalize()?.join("debug/polder-bench");
    let mut soak = sandboxed(&root, &bench);
    run_to_success(soak.args(["soak", &minutes.to_string(), &seed.to_string()]))
        .context("the soak failed")
}
