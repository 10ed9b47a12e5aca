//! Packs a user's directory, once, as a .tar.gz.

mod python;
mod read;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use polder_model::printable;

#[cfg(test)]
pub(crate) use self::read::tests::archive_of;
pub use self::read::{Member, Package, check_package, visit_archive};
use crate::archive::is_an_output;
use crate::files::PARTIAL;
use crate::unpack::{MERGE_LOG, is_unpacked};
use crate::{ErrorKind, OnFile, Result, refuse, size_in_words};

const IGNORE_FILE: &str = ".polderignore";
const MAX_ENTRIES: usize = 200_000;
const LARGEST_SHOWN: usize = 5;

/// What would be packed.
pub struct Contents {
    folder: PathBuf,
    /// Relative to the folder, each after its own folder, with their sizes.
    entries: Vec<(PathBuf, u64)>,
    /// The archives of earlier jobs, and the folders unpacked from them, which are left out.
    pub earlier_outputs: Vec<PathBuf>,
    /// What their merges wrote, which is left out too.
    pub earlier_merges: Vec<PathBuf>,
}

impl Contents {
    /// Leaves out `.git`, what `.polderignore` names, the state folder, and earlier jobs'
    /// results, with the files that are `merged` from them. Whatever else the `output` folder holds
    /// may be an input.
    pub fn of(
        folder: &Path,
        output: Option<&Path>,
        state: Option<&Path>,
        merged: &HashSet<PathBuf>,
    ) -> Result<Self> {
        let Some(folder) = folder.canonicalize().ok().filter(|it| it.is_dir()) else {
            refuse!(Invalid, "{folder:?} is not a folder; name the one that holds your script");
        };
        let [output, state] = [output, state].map(|it| it?.canonicalize().ok());
        if [&output, &state].into_iter().flatten().any(|it| *it == folder) {
            refuse!(
                Invalid,
                "the next job would pack this one's outputs; give --output a folder inside or beside {folder:?}"
            );
        }
        let mut walk = ignore::WalkBuilder::new(&folder);
        walk.standard_filters(false).add_custom_ignore_filename(IGNORE_FILE);
        walk.sort_by_file_name(Ord::cmp).filter_entry(move |entry| {
            entry.file_name() != ".git" && state.as_deref() != Some(entry.path())
        });
        let unreadable = |error: &ignore::Error| {
            let cause = error.to_string();
            ErrorKind::Invalid.saying(format!("{}; mend that, or {IGNORE_FILE}", printable(&cause)))
        };
        let (mut entries, mut earlier_outputs) = (Vec::new(), Vec::<PathBuf>::new());
        let mut earlier_merges = Vec::new();
        for entry in walk.build() {
            let entry = entry.map_err(|error| unreadable(&error))?;
            entry.error().map_or(Ok(()), |error| Err(unreadable(error)))?;
            let path = entry.path().strip_prefix(&folder).unwrap_or(entry.path());
            let is_partial =
                path.iter().any(|name| name.as_encoded_bytes().starts_with(PARTIAL.as_bytes()));
            if is_partial
                || earlier_outputs.last().is_some_and(|output| path.starts_with(output))
                || python::is_interpreter_link(entry.path())
            {
                continue;
            }
            let facts = entry.metadata().map_err(|error| unreadable(&error))?;
            if is_an_output(entry.path())
                || path.as_os_str().as_encoded_bytes().ends_with(MERGE_LOG.as_bytes())
                || (entry.depth() > 0 && facts.is_dir() && is_unpacked(entry.path()))
            {
                earlier_outputs.push(path.to_owned());
                continue;
            }
            if merged.contains(entry.path()) {
                earlier_merges.push(path.to_owned());
                continue;
            }
            if facts.is_symlink() {
                let target = fs::read_link(entry.path()).on_file("read", entry.path())?;
                check_link(path, &target)?;
            }
            // Sockets and pipes mean nothing on another machine.
            if entry.depth() > 0 && (facts.is_file() || facts.is_dir() || facts.is_symlink()) {
                entries.push((path.to_owned(), if facts.is_file() { facts.len() } else { 0 }));
            }
            if entries.len() > MAX_ENTRIES {
                refuse!(
                    TooLarge,
                    "{folder:?} has over {MAX_ENTRIES} files; list some in {IGNORE_FILE}"
                );
            }
        }
        // The first job makes these folders, and a second must have the same package as that one.
        let inner = output.as_deref().and_then(|it| it.strip_prefix(&folder).ok());
        let holders = earlier_outputs.iter().filter_map(|output| output.parent()).chain(inner);
        let made: HashSet<_> = holders.flat_map(Path::ancestors).collect();
        let others = entries.iter().filter(|(path, _)| !made.contains(&**path));
        let needed: HashSet<_> =
            others.flat_map(|(path, _)| path.ancestors()).filter_map(|it| made.get(it)).collect();
        entries.retain(|(path, _)| !made.contains(&**path) || needed.contains(&&**path));
        Ok(Self { folder, entries, earlier_outputs, earlier_merges })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Its venvs and conda environments.
    pub fn environments(&self) -> Vec<&Path> {
        let is_sign =
            |path: &&PathBuf| path.ends_with("pyvenv.cfg") || path.ends_with("conda-meta");
        self.entries
            .iter()
            .map(|(path, _)| path)
            .filter(is_sign)
            .filter_map(|it| it.parent())
            .collect()
    }

    /// The first file whose name says that it holds credentials.
    pub fn secret(&self) -> Option<&Path> {
        const NAMES: [&str; 6] =
            [".env", ".netrc", "id_rsa", "id_ecdsa", "id_ed25519", "userkey.pem"];
        let mut files = self.entries.iter().filter(|(_, bytes)| *bytes > 0).map(|it| &*it.0);
        files.find(|path| NAMES.iter().any(|name| path.ends_with(name)))
    }

    /// Refuses an image that is said to be in the directory, and would not be packed.
    pub fn check_image(&self, image: &str) -> Result<()> {
        let inner = Path::new(image.trim_start_matches("./"));
        if !image.starts_with('/')
            && !image.contains(':')
            && !self.entries.iter().any(|it| it.0 == inner)
        {
            refuse!(
                Invalid,
                "the image {image:?} would not be packed; give its path from {:?}, an absolute path \
                 that the workers see, or a URL such as docker://python:3.12",
                self.folder
            );
        }
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.entries.iter().fold(0, |sum, (_, bytes)| sum.saturating_add(*bytes))
    }

    pub fn check_size(&self, max_bytes: u64) -> Result<()> {
        if self.bytes() <= max_bytes {
            return Ok(());
        }
        let mut largest: Vec<_> = self.entries.iter().filter(|(_, bytes)| *bytes > 0).collect();
        largest.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
        let line = |(path, bytes): &&(PathBuf, u64)| {
            format!("\n  {:>9}  {}", size_in_words(*bytes), printable(&path.to_string_lossy()))
        };
        refuse!(
            TooLarge,
            "the directory holds {}, and the limit is {}. Its largest files are:{}\n\
             List those that the job does not need in {IGNORE_FILE}, or put them in scratch space \
             and use --input.",
            size_in_words(self.bytes()),
            size_in_words(max_bytes),
            largest.iter().take(LARGEST_SHOWN).map(line).collect::<String>()
        );
    }

    /// Refuses a command whose script would not be there, or would not start.
    pub fn check_command(&self, command: &[String]) -> Result<()> {
        const INTERPRETERS: [&str; 8] =
            ["sh", "bash", "zsh", "tcsh", "python", "perl", "Rscript", "julia"];
        let is_ours = |word: &&String| !word.starts_with(['/', '-']) && !word.contains('{');
        let is_line = |word: &&String| word.contains(' ') && !word.starts_with('/');
        if let Some(line) = command.first().filter(is_line)
            && !self.folder.join(line).is_file()
        {
            refuse!(Invalid, "{line:?} is no program; give the command without quotes around it");
        }
        let Some(program) = command.first().filter(|word| !word.contains('{')) else {
            return Ok(());
        };
        let name = program.rsplit('/').next().unwrap_or_default();
        if program.contains('/')
            && is_ours(&program)
            && !python::is_interpreter_link(&self.folder.join(program))
        {
            return self.check_program(program);
        }
        if INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')) {
            // Any other option may take a value, or a program's text.
            let is_flag = |word: &&String| {
                ["-e", "-u", "-x", "-eu", "-ex", "-l", "-B", "-O"].contains(&word.as_str())
            };
            return command
                .iter()
                .skip(1)
                .find(|word| !is_flag(word))
                .filter(is_ours)
                .map_or(Ok(()), |it| self.packed(it).map(drop));
        }
        if is_ours(&program) && self.folder.join(program).is_file() {
            refuse!(Invalid, "{program:?} would be looked for in PATH; put ./ before it");
        }
        if is_ours(&program) && [".sh", ".py"].iter().any(|ending| program.ends_with(ending)) {
            self.packed(program)?;
        }
        Ok(())
    }

    fn packed(&self, script: &str) -> Result<PathBuf> {
        let Some(path) = self.folder.join(script).canonicalize().ok().filter(|it| it.is_file())
        else {
            let folder = &self.folder;
            refuse!(
                Invalid,
                "there is no script {script:?} in {folder:?}; give its path from there"
            );
        };
        let inner = path.strip_prefix(&self.folder);
        if !self.entries.iter().any(|(entry, _)| Ok(entry.as_path()) == inner) {
            refuse!(
                Invalid,
                "{script:?} would not be packed; it is outside the folder, or in {IGNORE_FILE}"
            );
        }
        Ok(path)
    }

    fn check_program(&self, program: &str) -> Result<()> {
        let path = self.packed(program)?;
        let (file, mut start) = (File::open(&path).on_file("read", &path)?, Vec::new());
        if file.metadata().on_file("read", &path)?.permissions().mode() & 0o100 == 0 {
            refuse!(Invalid, "{program:?} is not executable; run chmod +x on it");
        }
        file.take(256).read_to_end(&mut start).on_file("read", &path)?;
        let first_line = start.split(|byte| *byte == b'\n').next().unwrap_or_default();
        if first_line.starts_with(b"#!") && first_line.ends_with(b"\r") {
            refuse!(
                Invalid,
                "{program:?} has Windows line ends, so it cannot start; run dos2unix on it"
            );
        }
        Ok(())
    }

    /// Calls `progress` with each number of bytes read.
    pub fn pack(&self, target: &File, progress: &dyn Fn(u64)) -> Result<()> {
        let mut archive =
            tar::Builder::new(GzEncoder::new(BufWriter::new(target), Compression::fast()));
        for (name, _) in &self.entries {
            let path = self.folder.join(name);
            append(&mut archive, &path, name, progress).on_file("pack", &path)?;
        }
        archive.into_inner().and_then(|it| it.finish()?.flush()).on_file("pack", &self.folder)
    }
}

fn append(
    archive: &mut tar::Builder<impl Write>,
    path: &Path,
    name: &Path,
    progress: &dyn Fn(u64),
) -> io::Result<()> {
    let (facts, mut header) = (fs::symlink_metadata(path)?, tar::Header::new_gnu());
    header.set_metadata(&facts);
    header.set_mode(facts.permissions().mode() & 0o777);
    if facts.is_symlink() {
        archive.append_link(&mut header, name, fs::read_link(path)?)
    } else if facts.is_dir() {
        archive.append_data(&mut header, name, io::empty())
    } else if let Some(script) = python::relocated(path, facts.len()) {
        header.set_size(script.len() as u64);
        archive.append_data(&mut header, name, script.as_bytes())
    } else {
        archive.append_data(
            &mut header,
            name,
            Measured(File::open(path)?.take(facts.len()), progress),
        )
    }
}

/// Reports progress, and fails if the file is shorter than its header says.
struct Measured<'a>(io::Take<File>, &'a dyn Fn(u64));

impl Read for Measured<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        if read == 0 && self.0.limit() > 0 && !buffer.is_empty() {
            return Err(io::Error::other("it shrank while it was read; submit again"));
        }
        self.1(read as u64);
        Ok(read)
    }
}

/// `..` may only lead a target, since after a name it could step out of another link.
pub(crate) fn check_link(link: &Path, target: &Path) -> Result<()> {
    let mut steps = target.components().filter(|step| *step != Component::CurDir).peekable();
    let ups = std::iter::from_fn(|| steps.next_if_eq(&Component::ParentDir)).count();
    let depth = link.components().filter(|step| *step != Component::CurDir).count();
    if ups >= depth || !steps.all(|step| matches!(step, Component::Normal(_))) {
        refuse!(
            Invalid,
            "the link {link:?} leads to {target:?}, which may be outside the folder; copy the \
             file in, make the link relative, or list it in {IGNORE_FILE}"
        );
    }
    Ok(())
}
