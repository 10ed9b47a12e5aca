//! Packs a venv or a conda environment so that it works in another place.

use std::fs;
use std::path::Path;

/// A script for both the shell and Python, which starts the interpreter beside it.
const LAUNCHER: &str = "#!/bin/sh\n'''exec' \"${0%/*}/python\" \"$0\" \"$@\"\n' '''\n";
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

pub fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").is_file() || folder.join("conda-meta").is_dir()
}

fn is_in_bin(path: &Path) -> bool {
    path.parent()
        .is_some_and(|bin| bin.ends_with("bin") && bin.parent().is_some_and(is_environment))
}

/// A venv's link to the Python that made it. The wrapper makes it anew on the worker.
pub fn is_interpreter_link(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("python")
        && path.is_symlink()
        && is_in_bin(path)
        && path.ancestors().nth(2).is_some_and(|venv| venv.join("pyvenv.cfg").is_file())
}

/// An installed program names its interpreter by a path that the worker lacks. This gives it without.
pub fn relocated(path: &Path, bytes: u64) -> Option<String> {
    let text =
        (bytes <= MAX_SCRIPT_BYTES && is_in_bin(path)).then(|| fs::read_to_string(path))?.ok()?;
    let (first, rest) = text.split_once('\n')?;
    // pip writes this form where the path is long or has spaces.
    if first == "#!/bin/sh" && rest.starts_with("'''exec' ") {
        return Some(format!("{LAUNCHER}{}", rest.split_once("'''\n")?.1));
    }
    let is_python = first.starts_with("#!/") && first.contains("/bin/python");
    is_python.then(|| format!("{LAUNCHER}{rest}"))
}
