//! Builds a Python wheel that carries the program, so that `pip install` puts it in a user's own venv.

use std::env::consts::ARCH;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::tree::{Tree, files_in};
use super::{glibc, output_of};
use crate::workspace;

pub fn build(binary: &Path, work: &Path, packages: &Path) -> Result<PathBuf> {
    let tree = Tree(work.join("wheel"));
    // Python writes `1.0.0-rc.1` as `1.0.0rc1`.
    let version = env!("CARGO_PKG_VERSION");
    let version = version
        .split_once('-')
        .map_or(version.into(), |(it, pre)| it.to_owned() + &pre.replace('.', ""));
    let tag = format!("py3-none-manylinux_{}_{ARCH}", glibc::NEWEST.replace('.', "_"));
    let (program, info) =
        (format!("polder-{version}.data/scripts/polder"), format!("polder-{version}.dist-info"));

    output_of(Command::new("strip").arg("-o").arg(tree.place(&program)?).arg(binary))?;
    let metadata = format!(
        "Metadata-Version: 2.1\nName: polder\nVersion: {version}\nLicense: {}\n\
         Summary: Runs a directory as sections on HTCondor or Slurm, and keeps a farm level with its queue\n",
        env!("CARGO_PKG_LICENSE")
    );
    tree.write(&format!("{info}/METADATA"), &metadata)?;
    let wheel =
        format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\nTag: {tag}\n");
    tree.write(&format!("{info}/WHEEL"), &wheel)?;
    for entry in fs::read_dir(workspace())? {
        let name = entry?.file_name();
        if name.to_string_lossy().starts_with("LICENSE") {
            tree.copy(name, &info)?;
        }
    }
    let mut record = String::new();
    for file in files_in(&tree.0)? {
        let name = file.strip_prefix(&tree.0)?.display();
        writeln!(record, "{name},sha256={},{}", sha256(&file)?, file.metadata()?.len())?;
    }
    tree.write(&format!("{info}/RECORD"), &format!("{record}{info}/RECORD,,\n"))?;
    tree.set_modes(&[&program])?;

    let package = packages.join(format!("polder-{version}-{tag}.whl"));
    // zip would add to an earlier one.
    let _ = fs::remove_file(&package);
    output_of(
        Command::new("zip")
            .args(["-q", "-r", "-X", "-D"])
            .arg(&package)
            .arg(".")
            .current_dir(&tree.0),
    )?;
    Ok(package)
}

/// As a wheel's RECORD spells it.
fn sha256(file: &Path) -> Result<String> {
    let printed = output_of(Command::new("sha256sum").stdin(fs::File::open(file)?))?;
    let byte = |at: usize| u8::from_str_radix(printed.get(2 * at..2 * at + 2)?, 16).ok();
    let digest: Option<Vec<_>> = (0..32).map(byte).collect();
    Ok(BASE64_URL_SAFE_NO_PAD.encode(digest.context("sha256sum printed no sum")?))
}
