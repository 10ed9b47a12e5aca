//! A folder that stands for the root of the host that installs a package.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::workspace;

pub struct Tree(pub PathBuf);

impl Tree {
    /// Makes the folders that lead there.
    pub fn place(&self, path: impl AsRef<Path>) -> Result<PathBuf> {
        let place = self.0.join(path);
        let folder = place.parent().unwrap_or(&self.0);
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        Ok(place)
    }

    pub fn write(&self, path: &str, text: &str) -> Result<()> {
        fs::write(self.place(path)?, text).with_context(|| format!("cannot write {path}"))
    }

    /// Copies a file of the workspace into a folder of the tree.
    pub fn copy(&self, file: impl AsRef<Path>, folder: &str) -> Result<()> {
        let file = workspace().join(file);
        let place = self.place(Path::new(folder).join(file.file_name().unwrap_or_default()))?;
        fs::copy(&file, place).with_context(|| format!("cannot copy {}", file.display()))?;
        Ok(())
    }

    /// So that neither the builder's umask nor the checkout's modes reach the package.
    pub fn set_modes(&self, programs: &[&str]) -> Result<()> {
        for path in walk(&self.0)? {
            let is_entered =
                path.is_dir() || programs.iter().any(|program| self.0.join(program) == path);
            let mode = if is_entered { 0o755 } else { 0o644 };
            fs::set_permissions(&path, Permissions::from_mode(mode))?;
        }
        Ok(())
    }
}

/// The files at any depth, in a fixed order.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(walk(folder)?.into_iter().filter(|path| path.is_file()).collect())
}

fn walk(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = vec![folder.to_owned()];
    for entry in
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?
    {
        let path = entry?.path();
        paths.extend(if path.is_dir() { walk(&path)? } else { vec![path] });
    }
    paths.sort();
    Ok(paths)
}
