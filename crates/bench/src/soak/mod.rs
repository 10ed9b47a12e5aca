//! Every lever at once on real HTCondor daemons, while polder, the collector and workers are
//! killed. It runs in the sandbox.

mod daemon;
mod events;
mod farm;
mod load;
mod mishaps;
mod verdict;

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use daemon::Polder;
use farm::Farm;
use load::Load;
use mishaps::Mishaps;

const TICK: Duration = Duration::from_millis(500);

pub fn run(minutes: u32, seed: u64) -> Result<()> {
    ensure!(polder_lab::is_inside(), "run this through `cargo xtask soak`");
    let logs = log_folder(seed)?;
    println!("Soaking for {minutes} min with seed {seed}; the logs go to {}", logs.display());
    let mut polder = Polder::new(logs.join("polder.log"))?;
    let farm = Farm::start(&polder)?;
    let outcome = soak(&farm, &mut polder, Duration::from_mins(minutes.into()), seed, &logs);
    outcome.and(farm.keep_logs(&logs))
}

/// Cargo's build folder is the only one that outlasts the sandbox.
fn log_folder(seed: u64) -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    let build_folder = program.ancestors().nth(2).context("there is no build folder")?;
    let folder = build_folder.join(format!("soak/{seed}"));
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

fn soak(farm: &Farm, polder: &mut Polder, length: Duration, seed: u64, logs: &Path) -> Result<()> {
    let end = Instant::now() + length;
    let (mut load, mut mishaps) = (Load::new(seed), Mishaps::new(seed, length, logs)?);
    polder.start()?;
    while Instant::now() < end {
        polder.check()?;
        load.tick(&farm.pool);
        mishaps.tick(farm, polder)?;
        sleep(TICK);
    }
    mishaps.mend(farm, polder, true)?;

    // A release with nothing to undo would prove nothing.
    load.flood(&farm.pool);
    let mut in_force = farm.in_force(Timestamp::now());
    wait_until(120, polder, |polder| {
        load.follow_flood(&farm.pool);
        in_force = farm.in_force(Timestamp::now());
        polder.is_ready() && in_force.has_every_lever()
    })?;
    let released_at = Timestamp::now();
    polder.ask("release")?;
    println!("Released with {in_force}");
    wait_until(420, polder, |_| {
        farm.pool.count_jobs("true") == 0 && farm.in_force(released_at).is_nothing()
    })?;
    polder.stop()?;
    verdict::give(farm, polder, &load, &mishaps, released_at)
}

/// Running out of time is no error here: the verdict says what was left.
fn wait_until(
    seconds: u64,
    polder: &mut Polder,
    mut condition: impl FnMut(&Polder) -> bool,
) -> Result<()> {
    let end = Instant::now() + Duration::from_secs(seconds);
    while !condition(polder) && Instant::now() < end {
        polder.check()?;
        sleep(TICK * 4);
    }
    Ok(())
}

/// A random moment, so many seconds from now.
fn within(random: &mut ChaCha8Rng, least: u64, most: u64) -> Instant {
    Instant::now() + Duration::from_millis(random.random_range(least * 1000..=most * 1000))
}
