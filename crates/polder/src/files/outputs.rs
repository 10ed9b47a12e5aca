//! Keeps a command's results from replacing a file that it reads, or each other.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use polder_process::folder_of;

use crate::config::Config;

/// An option, and the file that it names if it was given.
pub type NamedFile<'a> = (&'a str, Option<&'a Path>);

/// SQLite takes a file that is beside the journal under one of its own names for part of it.
const STATE_FILES: [&str; 6] = [
    "journal.sqlite",
    "journal.sqlite-wal",
    "journal.sqlite-shm",
    "journal.sqlite-journal",
    "lock",
    "owner",
];

/// Call it before any work. The config, the files that it names and the journal are always inputs.
pub fn check_outputs(outputs: &[NamedFile], inputs: &[NamedFile], config: &Config) -> Result<()> {
    let given = inputs.iter().filter_map(|(option, path)| {
        Some((format!("which is read as {option}"), (*path)?.to_owned()))
    });
    let mut taken: Vec<_> = given
        .chain(files_of(config))
        .filter_map(|(role, path)| {
            Some((FileId::of(&path).ok()??, format!("{}, {role}", path.display())))
        })
        .collect();
    let stdout = FileId::of(Path::new("/dev/stdout")).ok().flatten();
    taken.extend(stdout.map(|id| (id, "the file that standard output goes to".to_owned())));

    for (option, path) in outputs {
        let Some(path) = path else { continue };
        let id = FileId::of(path).with_context(|| format!("cannot write {}", path.display()))?;
        let Some(id) = id else { continue };
        if let Some((_, other)) = taken.iter().find(|(other, _)| *other == id) {
            bail!(
                "{option} {} would overwrite {other}; nothing was written, so give {option} another file",
                path.display()
            );
        }
        taken.push((id, format!("the result of {option}")));
    }
    Ok(())
}

fn files_of(config: &Config) -> Vec<(String, PathBuf)> {
    let state = STATE_FILES.map(|name| config.state_dir.join(name));
    let mut files = Vec::from(state.map(|path| ("which is part of the journal".to_owned(), path)));
    let Some(file) = &config.file else { return files };
    files.push(("which is the config".to_owned(), file.clone()));
    // Any text may be a path, even an argument of a command, so no key is left out.
    let mut values = Vec::from_iter(config.text.parse::<toml::Table>().unwrap_or_default());
    while let Some((key, value)) = values.pop() {
        match value {
            toml::Value::Table(table) => {
                values.extend(
                    table.into_iter().map(|(inner, value)| (format!("{key}.{inner}"), value)),
                );
            }
            toml::Value::Array(items) => {
                values.extend(items.into_iter().map(|item| (key.clone(), item)));
            }
            toml::Value::String(text) if folder_of(file).join(&text).is_file() => {
                files
                    .push((format!("which the config names in {key}"), folder_of(file).join(text)));
            }
            _ => {}
        }
    }
    files
}

/// It is the same for every path to one file.
#[derive(PartialEq)]
struct FileId {
    device: u64,
    inode: u64,
    /// For a file that is yet to be made. The numbers are then its folder's.
    name: Option<OsString>,
}

impl FileId {
    /// None for a pipe or a device, in which nothing is overwritten.
    fn of(path: &Path) -> io::Result<Option<Self>> {
        let id = |file: fs::Metadata, name| Self { device: file.dev(), inode: file.ino(), name };
        match fs::metadata(path) {
            Ok(file) if file.is_dir() => Err(ErrorKind::IsADirectory.into()),
            Ok(file) => Ok(file.is_file().then(|| id(file, None))),
            // Writing to a link to nothing makes its target. A loop of links is another error.
            Err(error) if error.kind() == ErrorKind::NotFound => match fs::read_link(path) {
                Ok(target) => Self::of(&folder_of(path).join(target)),
                Err(_) => {
                    let name = path.file_name().ok_or(error)?.to_owned();
                    Ok(Some(id(fs::metadata(folder_of(path))?, Some(name))))
                }
            },
            Err(error) => Err(error),
        }
    }
}
