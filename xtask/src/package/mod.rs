//! Builds the .deb, the RPM and the wheel from one release binary.

mod contents;
mod deb;
mod glibc;
mod rpm;
mod tree;
mod wheel;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::{cargo, run_to_success, target_folder, workspace};

/// Each tool, with the package that has it on Debian and on EL.
const TOOLS: [(&str, &str, &str); 7] = [
    ("dpkg-deb", "dpkg", "dpkg, from EPEL"),
    ("rpmbuild", "rpm", "rpm-build"),
    ("gzip", "gzip", "gzip"),
    ("md5sum", "coreutils", "coreutils"),
    ("zip", "zip", "zip"),
    ("objdump", "binutils", "binutils"),
    ("strip", "binutils", "binutils"),
];
/// How many of those, from the end, the wheel needs.
const WHEEL_TOOLS: usize = 3;

type Builder = fn(&Path, &Path, &Path) -> Result<PathBuf>;

pub fn run(arguments: &[String]) -> Result<()> {
    ensure!(arguments.is_empty(), "`cargo xtask package` takes no arguments");
    // Before the build, which takes minutes.
    find_tools(&TOOLS)?;
    let packages = target_folder().join("packages");
    let binary = build()?;
    make_empty(&packages).with_context(|| format!("cannot empty {}", packages.display()))?;
    make(&binary, &[deb::build, rpm::build, wheel::build])
}

/// The wheel alone, of a binary that is given or else built.
pub fn run_wheel(arguments: &[String]) -> Result<()> {
    ensure!(arguments.len() <= 1, "`cargo xtask wheel` takes at most a binary");
    find_tools(&TOOLS[TOOLS.len() - WHEEL_TOOLS..])?;
    make(&arguments.first().map_or_else(build, |it| Ok(it.into()))?, &[wheel::build])
}

fn make(binary: &Path, builders: &[Builder]) -> Result<()> {
    glibc::check(binary)?;
    let (work, packages) = (target_folder().join("package-work"), target_folder().join("packages"));
    make_empty(&work).with_context(|| format!("cannot empty {}", work.display()))?;
    fs::create_dir_all(&packages).with_context(|| format!("cannot make {}", packages.display()))?;
    let (work, packages) = (work.canonicalize()?, packages.canonicalize()?);
    for build in builders {
        println!("{}", build(binary, &work, &packages)?.display());
    }
    Ok(())
}

fn find_tools(tools: &[(&str, &str, &str)]) -> Result<()> {
    for (tool, debian, el) in tools {
        if let Err(cause) = Command::new(tool).arg("--version").output() {
            bail!("cannot run {tool} ({cause}); install {debian} (on EL: {el})");
        }
    }
    Ok(())
}

fn build() -> Result<PathBuf> {
    let only_polder = ["--package", "polder", "--bin", "polder"];
    // Named, so that a folder set in cargo's config cannot leave an old binary to be packaged.
    let mut build = cargo();
    build.args(["build", "--release", "--locked", "--target-dir"]).arg(target_folder());
    run_to_success(build.args(only_polder))?;
    let target = std::env::var_os("CARGO_BUILD_TARGET").unwrap_or_default();
    Ok(target_folder().join(target).join("release/polder"))
}

fn make_empty(folder: &Path) -> std::io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => fs::create_dir_all(folder),
    }
}

/// Both formats sort `1.0.0~rc.1` before `1.0.0`, and take a hyphen to begin the release.
fn version() -> String {
    env!("CARGO_PKG_VERSION").replace('-', "~")
}

/// A file of `packaging`, with each `@NAME@` filled in.
fn filled(template: &str, values: &[(&str, &str)]) -> Result<String> {
    let path = workspace().join("packaging").join(template);
    let text =
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(values.iter().fold(text, |text, (name, value)| text.replace(&format!("@{name}@"), value)))
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed ({})", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
