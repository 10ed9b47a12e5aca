//! What each section is sent besides the package: its data files' names, its row, and its inputs.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use polder_model::shell_word;

use super::JobService;
use crate::files::{digest_of, make_private};
use crate::split::Part;
use crate::template::cell_variable;
use crate::{DataFile, OnFile, Result, Sweep, refuse};

const FILES_SCRIPT: &str = ".files.sh";
pub(super) const OUTPUTS_SCRIPT: &str = ".outputs.sh";
const MAX_LINKS: usize = 200_000;

/// By the name that each has on the worker: where it is, and its size.
type Files = BTreeMap<String, (PathBuf, u64)>;

#[derive(Default)]
pub(super) struct Inputs {
    common: Files,
    /// By section.
    own: BTreeMap<u32, Files>,
    links: usize,
    /// The jobs whose archives are linked once they are done, each with any pattern.
    pub jobs: Vec<(u64, Option<String>)>,
}

impl Inputs {
    pub fn has_common(&self) -> bool {
        !self.common.is_empty()
    }

    pub fn has_own(&self) -> bool {
        !self.own.is_empty() || !self.jobs.is_empty()
    }

    /// What the section with the most is sent.
    pub fn most_mib(&self) -> u32 {
        u32::try_from(self.most(|_, bytes| bytes).div_ceil(1 << 20)).unwrap_or(u32::MAX)
    }

    /// The greatest sum for any section, of a measure of each file's name and size.
    pub fn most(&self, measure: impl Fn(&str, u64) -> u64) -> u64 {
        let sum = |files: &Files| files.iter().map(|(name, it)| measure(name, it.1)).sum::<u64>();
        sum(&self.common) + self.own.values().map(sum).max().unwrap_or(0)
    }

    /// Of each file's name, size and time of change. Reading them all would take too long.
    pub fn digest(&self) -> String {
        let facts = |(name, (path, bytes)): (&String, &(PathBuf, u64))| {
            let changed = path.metadata().map(|it| (it.mtime(), it.mtime_nsec())).ok();
            (name.clone(), *bytes, changed)
        };
        let files = self.common.iter().chain(self.own.values().flatten());
        digest_of(&files.map(facts).collect::<Vec<_>>())
    }

    fn add(&mut self, section: Option<u32>, path: PathBuf, bytes: u64) -> Result<()> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_taken = match section {
            Some(section) => self.own.get(&section).is_some_and(|own| own.contains_key(&name)),
            None => self.own.values().any(|own| own.contains_key(&name)),
        };
        if is_taken
            || self.common.contains_key(&name)
            || [FILES_SCRIPT, OUTPUTS_SCRIPT].contains(&&*name)
        {
            refuse!(
                Invalid,
                "a section's inputs share one folder, where {name:?} is taken; rename it"
            );
        }
        self.links += 1;
        if self.links > MAX_LINKS {
            refuse!(TooLarge, "there are over {MAX_LINKS} input files; pack some together");
        }
        let files =
            section.map_or(&mut self.common, |section| self.own.entry(section).or_default());
        files.insert(name, (path, bytes));
        Ok(())
    }

    /// Makes `all`, and a folder for each section if any needs one. The batch system follows the
    /// links, and passes over one that is broken; so a script in each folder says what must arrive.
    pub fn write(
        &self,
        folder: &Path,
        sections: &[u32],
        parts: &[Part],
        table: Option<&Sweep>,
    ) -> Result<()> {
        let fill = |name: &str, dataset: &[&DataFile], sent: Option<&Files>, row: &[String]| {
            let (folder, mut script) = (folder.join(name), String::from("set -- \"$@\""));
            make_private(&folder)?;
            script.extend(dataset.iter().map(|file| format!(" {}", shell_word(&file.name))));
            for (file, (path, _)) in sent.into_iter().flatten() {
                symlink(path, folder.join(file)).on_file("write to", &folder)?;
                script += &format!(" \"$top/input/\"{}", shell_word(file));
            }
            let names = sent.into_iter().flat_map(Files::keys);
            script.extend(names.map(|file| format!("\ntake_input {name} {}", shell_word(file))));
            let cell = |(column, cell): (_, &String)| {
                format!("\n{}={}", cell_variable(column), shell_word(cell))
            };
            script.extend(row.iter().enumerate().map(cell));
            fs::write(folder.join(FILES_SCRIPT), script + "\n").on_file("write to", &folder)
        };
        fill("all", &[], Some(&self.common), &[])?;
        let has_own = self.has_own() || !parts.is_empty() || table.is_some();
        sections.iter().enumerate().filter(|_| has_own).try_for_each(|(index, number)| {
            let dataset = parts.get(index).map_or(&[][..], |part| &part.files);
            let row = table.and_then(|table| table.row(*number)).unwrap_or_default();
            fill(&number.to_string(), dataset, self.own.get(number), row)
        })
    }
}

impl JobService {
    pub(super) fn find_inputs(
        &self,
        user: &str,
        wanted: &[String],
        sections: &[u32],
    ) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        for input in wanted {
            let job = input.strip_prefix("job:").and_then(|source| {
                let (id, pattern) = source.split_once('/').unwrap_or((source, ""));
                Some((id.parse().ok()?, (!pattern.is_empty()).then(|| pattern.to_owned())))
            });
            match (input.strip_prefix("scratch:"), job) {
                (Some(path), _) if path.contains("{section}") => {
                    sections.iter().try_for_each(|number| {
                        let path = path.replace("{section}", &number.to_string());
                        self.add_scratch(&mut inputs, user, &path, Some(*number))
                    })?
                }
                (Some(path), _) => self.add_scratch(&mut inputs, user, path, None)?,
                (_, Some((id, _))) if inputs.jobs.iter().any(|(other, _)| *other == id) => {
                    refuse!(
                        Invalid,
                        "job {id} is an input twice; give one pattern for all the files"
                    )
                }
                (_, Some(job)) => {
                    self.check_outputs(user, job.0, sections.len())?;
                    inputs.jobs.push(job);
                }
                _ => refuse!(
                    Invalid,
                    "{input:?} is not an input; write scratch:PATH, job:ID or job:ID/PATTERN"
                ),
            }
        }
        Ok(inputs)
    }

    fn add_scratch(
        &self,
        inputs: &mut Inputs,
        user: &str,
        path: &str,
        section: Option<u32>,
    ) -> Result<()> {
        let entries = self.scratch.entries(user, path.trim_start_matches('/'), true)?;
        let mut files = entries.iter().filter(|entry| !entry.is_folder).peekable();
        if files.peek().is_none() {
            refuse!(Invalid, "{path:?} in your scratch space has no files; name one that has");
        }
        files.try_for_each(|file| {
            inputs.add(section, self.scratch.locate(user, &file.path), file.bytes)
        })
    }
}
