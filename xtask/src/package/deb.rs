//! Builds the .deb with dpkg-deb.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};

use super::contents::{CONFIG, DOCS, Layout, PROGRAM, lay_out};
use super::tree::{Tree, files_in};
use super::{filled, glibc, output_of, version};

const LAYOUT: Layout = Layout { zsh: "usr/share/zsh/vendor-completions", licences: DOCS };

pub fn build(binary: &Path, work: &Path, packages: &Path) -> Result<PathBuf> {
    let tree = Tree(work.join("deb"));
    lay_out(binary, &tree, &LAYOUT)?;
    tree.copy("packaging/deb/copyright", DOCS)?;
    let (version, architecture) = (version(), architecture()?);

    let (mut kib, mut sums) = (0, Command::new("md5sum"));
    for file in files_in(&tree.0)? {
        kib += file.metadata()?.len().div_ceil(1024);
        // dpkg keeps a conffile's sum by itself.
        sums.args(Some(file.strip_prefix(&tree.0)?).filter(|path| *path != Path::new(CONFIG)));
    }
    let values = [
        ("VERSION", &*version),
        ("ARCHITECTURE", architecture),
        ("KIB", &kib.to_string()),
        ("GLIBC", glibc::NEWEST),
    ];
    tree.write("DEBIAN/control", &filled("deb/control", &values)?)?;
    tree.write("DEBIAN/md5sums", &output_of(sums.current_dir(&tree.0))?)?;
    tree.write("DEBIAN/conffiles", &format!("/{CONFIG}\n"))?;
    for script in ["postinst", "prerm", "postrm"] {
        tree.copy(format!("packaging/deb/{script}"), "DEBIAN")?;
    }
    tree.set_modes(&[PROGRAM, "DEBIAN/postinst", "DEBIAN/prerm", "DEBIAN/postrm"])?;

    let package = packages.join(format!("polder_{version}-1_{architecture}.deb"));
    let options = ["--root-owner-group", "-Zxz", "--build"];
    output_of(Command::new("dpkg-deb").args(options).arg(&tree.0).arg(&package))?;
    Ok(package)
}

/// The binary has been run here, so it is this host's.
fn architecture() -> Result<&'static str> {
    match ARCH {
        "x86_64" => Ok("amd64"),
        "aarch64" => Ok("arm64"),
        other => bail!("packages are built for x86_64 and aarch64, and this host is {other}"),
    }
}
