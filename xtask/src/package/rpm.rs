//! Builds the RPM with rpmbuild.

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::contents::{Layout, PROGRAM, lay_out};
use super::tree::Tree;
use super::{filled, output_of, version};

const LAYOUT: Layout =
    Layout { zsh: "usr/share/zsh/site-functions", licences: "usr/share/licenses/polder" };

pub fn build(binary: &Path, work: &Path, packages: &Path) -> Result<PathBuf> {
    let tree = Tree(work.join("rpm"));
    lay_out(binary, &tree, &LAYOUT)?;
    tree.set_modes(&[PROGRAM])?;
    let (version, spec) = (version(), work.join("polder.spec"));
    fs::write(&spec, filled("rpm/polder.spec", &[("VERSION", &version)])?)?;

    let name = format!("polder-{version}-1.{ARCH}.rpm");
    let mut rpmbuild = Command::new("rpmbuild");
    for definition in [
        format!("_topdir {}", work.join("rpmbuild").display()),
        // Otherwise it makes a database in the builder's home folder.
        format!("_dbpath {}", work.join("rpmdb").display()),
        format!("_rpmdir {}", packages.display()),
        format!("_rpmfilename {name}"),
        format!("tree {}", tree.0.display()),
    ] {
        rpmbuild.arg("--define").arg(definition);
    }
    output_of(rpmbuild.args(["-bb", "--quiet"]).arg(spec))?;
    Ok(packages.join(name))
}
