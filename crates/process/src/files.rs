//! Programs and small files that the config names.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{env, fs};

use rustix::fs::{Access, access};

/// Refuses pipes and devices, on which a read could hang for ever.
pub fn read_small(path: &Path, max_bytes: u64) -> Result<Vec<u8>, String> {
    let read = || match fs::metadata(path).map_err(|error| error.to_string())? {
        file if !file.is_file() => Err("it is not a regular file".into()),
        file if file.len() > max_bytes => Err(format!("it is larger than {max_bytes} bytes")),
        _ => fs::read(path).map_err(|error| error.to_string()),
    };
    read().map_err(|cause| format!("cannot read {}: {cause}", path.display()))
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
