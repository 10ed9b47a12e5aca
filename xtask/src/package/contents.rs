//! What both packages hold.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::output_of;
use super::tree::{Tree, files_in};
use crate::{run_to_success, workspace};

pub const PROGRAM: &str = "usr/bin/polder";
pub const CONFIG: &str = "etc/polder/polder.toml";
pub const DOCS: &str = "usr/share/doc/polder";

/// The folders on which distributions disagree.
pub struct Layout {
    pub zsh: &'static str,
    pub licences: &'static str,
}

pub fn lay_out(binary: &Path, tree: &Tree, layout: &Layout) -> Result<()> {
    let mut strip = Command::new("strip");
    strip.args(["--remove-section=.comment", "-o"]).arg(tree.place(PROGRAM)?).arg(binary);
    run_to_success(&mut strip)?;
    add_generated(tree, layout)?;
    for (file, folder) in [
        ("packaging/systemd/polder.service", "usr/lib/systemd/system"),
        ("packaging/systemd/polder-portal.service", "usr/lib/systemd/system"),
        ("packaging/systemd/allow-setuid.conf", "usr/share/polder"),
        ("packaging/sysusers/polder.conf", "usr/lib/sysusers.d"),
        ("LICENSE-APACHE", layout.licences),
        ("LICENSE-MIT", layout.licences),
        ("README.md", DOCS),
        ("CHANGELOG.md", DOCS),
        ("ARCHITECTURE.md", DOCS),
    ] {
        tree.copy(file, folder)?;
    }
    add_docs(tree)
}

fn add_generated(tree: &Tree, layout: &Layout) -> Result<()> {
    let polder = || {
        let mut polder = Command::new(tree.0.join(PROGRAM));
        // With an empty PATH it finds no batch system of the builder's to name in the config.
        polder.env_clear().env("PATH", "").current_dir(&tree.0);
        polder
    };
    let completions = |shell| vec!["generate", "completions", shell];
    for (path, arguments) in [
        (CONFIG, vec!["init", "-"]),
        ("usr/share/polder/polder.schema.json", vec!["generate", "schema"]),
        ("usr/share/bash-completion/completions/polder", completions("bash")),
        ("usr/share/fish/vendor_completions.d/polder.fish", completions("fish")),
        (&format!("{}/_polder", layout.zsh), completions("zsh")),
    ] {
        tree.write(path, &output_of(polder().args(arguments))?)?;
    }
    let pages = tree.0.join("usr/share/man/man1");
    output_of(polder().args(["generate", "man"]).arg(&pages))?;
    run_to_success(Command::new("gzip").args(["--best", "--no-name"]).args(files_in(&pages)?))
}

/// They keep their places, so that the links between them work.
fn add_docs(tree: &Tree) -> Result<()> {
    for folder in ["docs", "examples"] {
        for file in files_in(&workspace().join(folder))? {
            let place = Path::new(DOCS).join(file.strip_prefix(workspace())?);
            tree.copy(&file, &place.parent().unwrap_or(&place).to_string_lossy())?;
        }
    }
    Ok(())
}
