//! Programs, small files and folders.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{env, fs};

use rustix::fs::{Access, access};
use tempfile::NamedTempFile;

const MAX_PASSWORD_FILE_BYTES: u64 = 4096;

/// Refuses pipes and devices, on which a read could hang for ever.
pub fn read_small(path: &Path, max_bytes: u64) -> Result<Vec<u8>, String> {
    let read = || match fs::metadata(path).map_err(|error| error.to_string())? {
        file if !file.is_file() => Err("it is not a regular file".into()),
        file if file.len() > max_bytes => Err(format!("it is larger than {max_bytes} bytes")),
        _ => fs::read(path).map_err(|error| error.to_string()),
    };
    read().map_err(|cause| format!("cannot read {}: {cause}", path.display()))
}

/// Nothing if the source has more.
pub fn read_at_most(source: impl Read, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let length = source.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes)?;
    Ok((length as u64 <= max_bytes).then_some(bytes))
}

pub fn read_password(path: &Path) -> Result<String, String> {
    let bytes = read_small(path, MAX_PASSWORD_FILE_BYTES)?;
    password_in(&encoding_rs::UTF_8.decode(&bytes).0, path.display())
}

pub fn password_in(text: &str, source: impl Display) -> Result<String, String> {
    let password = text.trim_end_matches(['\r', '\n']);
    if password.is_empty() || password.contains(char::is_control) {
        return Err(format!("{source} must hold the password alone, on one line"));
    }
    Ok(password.to_owned())
}

/// The file appears whole or not at all, and only this account can read it.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(folder_of(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    sync_folder(folder_of(path))
}

pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// There are none in a folder that is not there.
pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(name).collect(),
    }
}

pub fn is_open_to_all(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.permissions().mode() & 0o006 != 0)
}

/// Why the present user cannot run a program, and how to mend that. A bare name is looked up in
/// `PATH`.
pub fn why_not_runnable(program: &Path) -> Option<(String, String)> {
    let is_executable = |path: &Path| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    let shown = program.display();
    if !program.as_os_str().as_encoded_bytes().contains(&b'/') {
        let folders = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
        let is_found =
            env::split_paths(&folders).any(|folder| is_executable(&folder.join(program)));
        let mend = "install it or give its full path, and make each argument an item of the list";
        (!is_found).then(|| (format!("{shown} is not in PATH"), mend.into()))
    } else if !program.exists() {
        Some((format!("{shown} does not exist"), "correct the path".into()))
    } else {
        (!is_executable(program))
            .then(|| (format!("{shown} is not executable"), format!("chmod +x {shown}")))
    }
}
