//! Runs polder's tests, benchmarks and soak, and builds its packages.

mod bench;
mod differential;
mod openstack;
mod package;
mod soak;
mod test;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.split_first() {
        Some((task, rest)) if task == "test" => test::run(rest),
        Some((task, rest)) if task == "bench" => bench::run(rest),
        Some((task, rest)) if task == "slurm-22.05" => test::on_older_slurm(rest),
        Some((task, rest)) if task == "boot" => test::on_qemu(rest),
        Some((task, rest)) if task == "differential" => differential::run(rest),
        Some((task, rest)) if task == "openstack" => openstack::run(rest),
        Some((task, rest)) if task == "soak" => soak::run(rest),
        Some((task, rest)) if task == "package" => package::run(rest),
        Some((task, rest)) if task == "wheel" => package::run_wheel(rest),
        _ => bail!(
            "usage: cargo xtask test [CARGO TEST ARGUMENTS] | slurm-22.05 [TEST...] | differential SYSTEM [CLUSTERS [FIRST_SEED]] \
             | boot [TEST...] | openstack [TEST... | shell [COMMAND...]] \
             | bench [NAME...] | soak [MINUTES [SEED]] | package | wheel [BINARY]"
        ),
    }
}

fn workspace() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

fn target_folder() -> PathBuf {
    workspace().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

fn lab_root() -> PathBuf {
    std::env::var_os(polder_lab::ROOT_VARIABLE)
        .map_or_else(|| target_folder().join("lab-root"), |root| workspace().join(root))
}

fn older_root() -> PathBuf {
    target_folder().join("lab-root-12")
}

fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(workspace());
    command
}

fn run_to_success(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{:?} failed ({status})", command.get_program());
    Ok(())
}
