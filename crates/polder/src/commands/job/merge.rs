//! `--merge`: one shell command over all of a job's results, on this machine.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use polder_jobs::files::{
    digest_of, make_private, names_in, open_lock, write_atomically, write_record,
};
use polder_jobs::unpack::matcher;
use polder_jobs::{JobReport, JobState, Merge};
use polder_model::{printable, shell_word};
use serde::{Deserialize, Serialize};

use super::Session;
use super::fetch::SectionFiles;

/// Linux usually allows 2 MiB of arguments, with the environment.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;
/// This lock keeps a job's monitor and a `wait` from both unpacking.
pub const UNPACKING: &str = "lock";
/// Each `wait` shares this lock, and the monitor then leaves the merge to it.
pub const WAITING: &str = "waiting";
const OUTCOME: &str = "outcome";
/// Ends the name of a note on a file that a merge wrote, which outlasts its job.
const WRITTEN: &str = ".written";

pub fn present_folder() -> Result<String> {
    let folder = std::env::current_dir().context("cannot tell the present folder")?;
    Ok(folder
        .to_str()
        .context("the present folder's name is not UTF-8; work in another")?
        .to_owned())
}

/// One that runs in the present folder.
pub fn here(command: &str) -> Result<Merge> {
    ensure!(!command.trim().is_empty(), "--merge needs a command, as in 'hadd all.root {{files}}'");
    matcher(&script(command)?.1).map(drop)?;
    Ok(Merge { command: command.to_owned(), folder: present_folder()? })
}

/// The command with the files as its shell's arguments, and the pattern that chooses them.
fn script(command: &str) -> Result<(String, String)> {
    let (mut script, mut pattern, mut rest) = (String::new(), None, command);
    while let Some((before, after)) = rest.split_once('{') {
        let inner = after.split_once('}').filter(|_| !before.ends_with('$'));
        let found =
            inner.map(|(inner, after)| (inner.split_once(':').unwrap_or((inner, "*")), after));
        let Some(((name @ ("files" | "list"), chosen), after)) = found else {
            if let Some((("file" | "Files" | "FILES" | "lists", _), _)) = found {
                bail!("--merge fills in {{files}} and {{list}}; write one of those");
            }
            script += &rest[..=before.len()];
            rest = after;
            continue;
        };
        ensure!(*pattern.get_or_insert(chosen) == chosen, "--merge can have only one pattern");
        let unquoted = |quote| before.strip_suffix(quote).zip(after.strip_prefix(quote));
        let (before, after) = unquoted('"').or_else(|| unquoted('\'')).unwrap_or((before, after));
        script += before;
        script += if name == "files" { "\"$@\"" } else { "\"$POLDER_FILE_LIST\"" };
        rest = after;
    }
    script += rest;
    Ok(pattern.map_or((format!("{} \"$@\"", script.trim_end()), "*".into()), |it| {
        (script.clone(), it.into())
    }))
}

fn notes(session: &Session) -> Result<PathBuf> {
    let state = session.config.own_state_dir.as_ref();
    Ok(state.context("you have no home folder; give --state-dir")?.join("merges"))
}

fn note(session: &Session, name: &str) -> Result<PathBuf> {
    let folder = notes(session)?;
    make_private(&folder)?;
    Ok(folder.join(name))
}

fn note_name(job: &JobReport, ending: &str) -> String {
    format!("{}.{ending}", digest_of(&(job.id, &job.name, job.submitted_at)))
}

fn note_on(session: &Session, job: &JobReport, ending: &str) -> Result<PathBuf> {
    note(session, &note_name(job, ending))
}

/// A portal stores the command, and must not be able to choose what runs on its users' machines.
pub fn approve(session: &Session, merge: &Merge) -> Result<()> {
    Ok(write_atomically(&note(session, &digest_of(merge))?, b"")?)
}

pub fn check_approved(session: &Session, merge: &Merge) -> Result<()> {
    ensure!(
        !session.entrance.is_portal() || note(session, &digest_of(merge))?.exists(),
        "this job's merge was not given on this machine; to run it here, add --merge {}",
        shell_word(&printable(&merge.command))
    );
    Ok(())
}

pub fn lock_file(session: &Session, job: &JobReport, ending: &str) -> Result<File> {
    Ok(open_lock(&note_on(session, job, ending)?)?)
}

/// The last merge of a job on this machine.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    /// Tells one set of results from another.
    results: String,
    command: String,
    pub has_failed: bool,
    /// Those that the command names, and wrote.
    #[serde(default)]
    files: Vec<PathBuf>,
}

fn outcome(session: &Session, job: &JobReport) -> Option<Outcome> {
    serde_json::from_slice(&fs::read(note_on(session, job, OUTCOME).ok()?).ok()?).ok()
}

impl Outcome {
    /// Of one that succeeded.
    pub fn in_words(&self, job: u64) -> String {
        let command = printable(&self.command);
        let gone = self.files.iter().find(|file| !file.exists()).map(|file| {
            format!(
                "\n{file:?} has since been moved or deleted; `polder job fetch {job} --merge {}` makes it again.",
                shell_word(&command)
            )
        });
        format!("Merged with: {command}{}", gone.unwrap_or_default())
    }
}

pub fn in_words(session: &Session, job: &JobReport) -> Option<String> {
    let own = printable(&job.merge.as_ref()?.command);
    // Only the sections tell whether the last merge was of the present results.
    let whole = job.sections.is_empty().then(|| session.api().status(job.id, true));
    let whole = whole.transpose().ok()?;
    let job = whole.as_ref().unwrap_or(job);
    Some(match earlier(session, job).filter(|_| job.state == JobState::Done) {
        Some(last) if last.has_failed => {
            format!("The merge failed, and `polder job fetch {}` tries it again: {own}", job.id)
        }
        Some(last) => last.in_words(job.id),
        None => format!("Yet to be merged with: {own}{}", out_of_date(session, job)),
    })
}

/// A further line, if the last merge was of results that a retry has since replaced.
pub fn out_of_date(session: &Session, job: &JobReport) -> String {
    let last = outcome(session, job).filter(|last| last.results != results_of(job));
    match last.as_ref().map(|last| last.files.iter().find(|file| file.exists())) {
        Some(Some(file)) => format!("\n{file:?} is out of date: it was merged before a retry."),
        Some(None) => "\nThe last merge is out of date: it ran before a retry.".into(),
        None => String::new(),
    }
}

pub fn forget(session: &Session, job: &JobReport) {
    let Ok(folder) = notes(session) else { return };
    for ending in [UNPACKING, WAITING, OUTCOME] {
        let _ = fs::remove_file(folder.join(note_name(job, ending)));
    }
}

/// A file as it stood at one time.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    path: PathBuf,
    bytes: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let path = path.canonicalize().ok().filter(|it| it.to_str().is_some())?;
        let facts = path.metadata().ok().filter(fs::Metadata::is_file)?;
        Some(Self { path, bytes: facts.len(), changed: (facts.mtime(), facts.mtime_nsec()) })
    }
}

/// Only these can be taken for a merge's work: its user may be editing any other file meanwhile.
fn named_files(merge: &Merge) -> Vec<Stamp> {
    let words = merge.command.split(|c: char| c.is_whitespace() || "<>|&;=()'\"".contains(c));
    let names: BTreeSet<_> = words.chain(merge.command.split(['"', '\''])).collect();
    let path = |name: &str| {
        let inner = ["~/", "$HOME/"].iter().find_map(|home| name.strip_prefix(home));
        match inner.zip(std::env::var_os("HOME")) {
            Some((inner, home)) => Path::new(&home).join(inner),
            None => Path::new(&merge.folder).join(name),
        }
    };
    // `/dev/stdout` may lead to a file of the user's.
    let names = names.into_iter().filter(|name| !name.starts_with("/dev/"));
    names.filter_map(|name| Stamp::of(&path(name))).collect()
}

/// The files that are still as a merge left them. It forgets the others.
pub fn untouched_files(session: &Session) -> HashSet<PathBuf> {
    let Ok(folder) = notes(session) else { return HashSet::new() };
    let untouched = |name: &String| {
        let note = folder.join(name);
        let then: Stamp = serde_json::from_slice(&fs::read(&note).ok()?).ok()?;
        if Stamp::of(&then.path).as_ref() == Some(&then) {
            return Some(then.path);
        }
        let _ = fs::remove_file(note);
        None
    };
    let names = names_in(&folder).unwrap_or_default();
    names.iter().filter(|name| name.ends_with(WRITTEN)).filter_map(untouched).collect()
}

fn results_of(job: &JobReport) -> String {
    let checksums = job.sections.iter().map(|it| it.output.as_ref().map(|file| &file.checksum));
    digest_of(&checksums.collect::<Vec<_>>())
}

/// That of these very results, whether or not they are still there.
pub fn earlier(session: &Session, job: &JobReport) -> Option<Outcome> {
    outcome(session, job).filter(|last| last.results == results_of(job))
}

pub fn run(
    session: &Session,
    job: &JobReport,
    merge: &Merge,
    sections: &[SectionFiles],
    log: Option<&Path>,
) -> Result<Outcome> {
    let before = named_files(merge);
    let ran = execute(session, merge, sections, log);
    let mut files = Vec::new();
    for stamp in named_files(merge).into_iter().filter(|it| !before.contains(it)) {
        write_record(&note(session, &format!("{}{WRITTEN}", digest_of(&stamp.path)))?, &stamp)?;
        files.push(stamp.path);
    }
    let (results, command) = (results_of(job), merge.command.clone());
    let outcome = Outcome { results, command, has_failed: ran.is_err(), files };
    write_record(&note_on(session, job, OUTCOME)?, &outcome)?;
    ran.map(|()| outcome)
}

fn execute(
    session: &Session,
    merge: &Merge,
    sections: &[SectionFiles],
    log: Option<&Path>,
) -> Result<()> {
    let (script, pattern) = script(&merge.command)?;
    let (is_chosen, mut files) = (matcher(&pattern)?, Vec::new());
    for SectionFiles { folder, unpacked } in sections {
        let (folder, before) = (std::path::absolute(folder)?, files.len());
        // A log is a result only if it is named.
        let logs = unpacked.logs.iter().filter(|log| **log == Path::new(&pattern));
        let own = unpacked.files.iter().filter(|file| is_chosen(file));
        files.extend(own.chain(logs).map(|file| folder.join(file)));
        // A merge that lacks a section looks like a whole one.
        ensure!(
            files.len() > before,
            "{folder:?} has no file that matches {pattern:?}, so nothing was merged; have every \
             section write one, or merge the unpacked files yourself"
        );
    }
    let mut list = tempfile::NamedTempFile::new().context("cannot write a temporary file")?;
    let lines: String = files.iter().map(|file| format!("{}\n", file.display())).collect();
    list.write_all(lines.as_bytes()).context("cannot write a temporary file")?;
    let takes_files = script.contains("\"$@\"");
    ensure!(
        !takes_files || lines.len() + 8 * files.len() <= MAX_ARGUMENT_BYTES,
        "the files would not fit a command line; use {{list}} in --merge"
    );
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &script, "merge"]).args(files.iter().filter(|_| takes_files));
    shell.env("POLDER_FILE_LIST", list.path()).current_dir(&merge.folder).stdin(Stdio::null());
    if let Some(log) = log {
        let log = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
        shell.stdout(log.try_clone()?).stderr(log);
    } else if session.output.json {
        shell.stdout(std::io::stderr());
    }
    let status =
        shell.status().with_context(|| format!("cannot run the merge in {:?}", merge.folder))?;
    ensure!(
        status.success(),
        "the merge failed ({status}); fix it, and run `polder job fetch` with --merge"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_reach_the_shell_only_as_its_arguments() {
        for (command, expected, pattern) in [
            ("hadd all.root", r#"hadd all.root "$@""#, "*"),
            (r#"cat "{files:*.csv}" >all"#, r#"cat "$@" >all"#, "*.csv"),
            ("awk '{print}' ${files} {files}", r#"awk '{print}' ${files} "$@""#, "*"),
            ("hadd all.root @{list}", r#"hadd all.root @"$POLDER_FILE_LIST""#, "*"),
        ] {
            assert_eq!(script(command).unwrap(), (expected.into(), pattern.into()));
        }
        assert!(script("x {files:a} {files:b}").is_err() && script("x {file}").is_err());
    }
}
