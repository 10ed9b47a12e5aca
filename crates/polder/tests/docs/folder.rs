//! Runs the built program in a folder of its own, where no batch system is in reach.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(TempDir::new().expect("a temporary folder"));
        fs::create_dir(folder.path("bin")).expect("the folder is writable");
        folder
    }

    /// Even an absolute name is taken to be inside the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name.trim_start_matches('/'))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        let parent = path.parent().map_or(Ok(()), fs::create_dir_all);
        parent.and_then(|()| fs::write(&path, content)).expect("the folder is writable");
    }

    /// What polder said, if it failed.
    pub fn failure(&self, arguments: &[&str]) -> Option<String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_polder"));
        // An example may name a file in /etc, which a test must neither read nor write.
        let inside =
            |word: &&str| if word.starts_with('/') { self.path(word) } else { word.into() };
        command.args(arguments.iter().map(inside)).current_dir(self.0.path()).env_clear();
        command.env("PATH", self.path("bin")).env("HOME", self.0.path());
        let output = command.env("POLDER_STATE_DIR", self.path("state")).output();
        let output = output.expect("polder starts");
        (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
    }
}
