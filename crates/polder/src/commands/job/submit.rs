//! `polder job submit` and `retry`: every test first, and only then anything that is slow.

use std::io::Seek;
use std::os::fd::AsRawFd;
use std::path::{Path, absolute};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use polder_jobs::files::{check_writable, random_hex};
use polder_jobs::{
    Accepted, Contents, DataFile, Destination, Download, ErrorKind, JobApi, JobSpec, OnFile, Retry,
    UrlAccess, check_package, job_name, probe_url, read_file_list, size_in_words,
};
use polder_model::{Megabytes, Seconds, count};

use super::{exit_code, wait};
use crate::apis::Entrance;
use crate::cli::{self, Choices, Submit};
use crate::config::Config;
use crate::files::{read_bytes, read_text};
use crate::output::Output;
use crate::show::transfer_bar;

const MAX_LIST_MIB: u64 = 256;

/// `--output`, as the job service is to be told of it.
struct Target {
    destination: Option<Destination>,
    output: Option<String>,
    access: UrlAccess,
    download_to: Option<String>,
}

pub fn submit(
    entrance: &Entrance,
    arguments: &Submit,
    config: &Config,
    output: Output,
) -> Result<ExitCode> {
    let (api, target) = (entrance.jobs(), Target::of(&arguments.choices, entrance)?);
    let contents = Contents::of(&arguments.dir, target.folder(), config.own_state_dir.as_deref())?;
    if contents.earlier_outputs > 0 {
        output.warn(format_args!(
            "the package leaves out {} in the --output folder; --input job:ID sends a job's archives",
            count(contents.earlier_outputs, "earlier archive")
        ));
    }
    contents.check_command(&arguments.command)?;
    let spec = spec(arguments, &target, output)?;
    let terms = api.check(&spec)?;
    contents.check_size(terms.max_package_bytes)?;
    terms.warnings.iter().for_each(|warning| output.warn(polder_model::printable(warning)));
    target.test(output)?;
    if arguments.dry_run {
        let (sections, size) =
            (count(spec.sections.as_slice().len(), "section"), size_in_words(contents.bytes()));
        output.print(&terms, |terms| {
            let limit = time_limit(terms.wall_seconds);
            format!(
                "This would pack {size} and run {sections} in the class {}.{limit}",
                terms.class
            )
        })?;
        return Ok(ExitCode::SUCCESS);
    }

    let accepted = send(api, &spec, &contents, arguments.key.is_some())?;
    if !(arguments.choices.wait && output.json) {
        output.print(&accepted, |accepted| describe(accepted, &spec, arguments.choices.wait))?;
    }
    if arguments.choices.wait {
        let id = accepted.id;
        wait::run(api, id, output).with_context(|| {
            format!("job {id} was submitted; follow it with `polder job wait {id}`")
        })
    } else {
        Ok(ExitCode::SUCCESS)
    }
}

fn spec(arguments: &Submit, target: &Target, output: Output) -> Result<JobSpec> {
    let Submit { choices, dir, .. } = arguments;
    let folder = dir.canonicalize().unwrap_or_default();
    let variable = |text: &String| match text.split_once('=') {
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
        None => match std::env::var(text) {
            Ok(value) => Ok((text.clone(), value)),
            Err(_) => bail!("{text:?} is not set here; give --env NAME=VALUE"),
        },
    };
    Ok(JobSpec {
        key: arguments.key.clone().map_or_else(|| random_hex(12), Ok)?,
        name: arguments
            .name
            .clone()
            .unwrap_or_else(|| job_name(&folder.file_name().unwrap_or_default().to_string_lossy())),
        command: arguments.command.clone(),
        sections: arguments.sections.clone(),
        cores: arguments.cores,
        memory_mib: mib(choices.memory),
        disk_mib: mib(choices.disk),
        wall_seconds: choices.time.map(|time| time.0),
        class: choices.class.clone(),
        group: arguments.group.clone(),
        output: target.output.clone().unwrap_or_default(),
        output_access: target.access.clone(),
        download_to: target.download_to.clone(),
        mail: arguments.no_mail.then(String::new).or(arguments.mail.clone()),
        env: arguments.env.iter().map(variable).collect::<Result<_>>()?,
        files: arguments
            .split
            .as_deref()
            .map(|list| dataset(list, &arguments.dir, output))
            .transpose()?
            .unwrap_or_default(),
        inputs: arguments.inputs.clone(),
        avoid_rented: arguments.avoid_rented,
        avoid_spot: arguments.avoid_spot,
    })
}

fn mib(size: Option<Megabytes>) -> Option<u32> {
    size.map(|size| u32::try_from(size.0).unwrap_or(u32::MAX))
}

fn dataset(list: &Path, folder: &Path, output: Output) -> Result<Vec<DataFile>> {
    let exists = |name: &str| folder.join(name).exists();
    let (files, warnings) = read_file_list(&read_bytes(list, MAX_LIST_MIB)?, &exists)
        .with_context(|| list.display().to_string())?;
    warnings.iter().for_each(|warning| output.warn(format!("{}: {warning}", list.display())));
    Ok(files)
}

fn send(
    api: &dyn JobApi,
    spec: &JobSpec,
    contents: &Contents,
    is_key_chosen: bool,
) -> Result<Accepted> {
    let temporary = std::env::temp_dir();
    let package = tempfile::tempfile().on_file("write to", &temporary)?;
    let packing = transfer_bar("packing", contents.bytes());
    contents.pack(&package, &|bytes| packing.inc(bytes))?;
    packing.finish_and_clear();
    let bytes = package.metadata()?.len();
    let source = || {
        let mut content = package.try_clone().on_file("read", &temporary)?;
        content.rewind().on_file("read", &temporary)?;
        Ok(Download { bytes, content: Box::new(transfer_bar("sending", bytes).wrap_read(content)) })
    };
    let accepted = api.submit(spec, &source).map_err(|error| match error.kind {
        ErrorKind::Unavailable => {
            anyhow!("{error}\nTo submit again with no risk of a second job, add --key {}", spec.key)
        }
        _ => error.into(),
    })?;
    // Another submission with the key may have put its package in the place of this one.
    if is_key_chosen && let Some(theirs) = &accepted.package_digest {
        let path = format!("/proc/self/fd/{}", package.as_raw_fd());
        ensure!(
            check_package(Path::new(&path), u64::MAX)?.digest == *theirs,
            "job {} has that key, and had other files in its directory; use a new key",
            accepted.id
        );
    }
    Ok(accepted)
}

/// A portal of an earlier release does not say.
fn time_limit(seconds: Option<i64>) -> String {
    seconds.map(|it| format!(" Each section may run for {}.", Seconds(it))).unwrap_or_default()
}

fn describe(accepted: &Accepted, spec: &JobSpec, waits: bool) -> String {
    let Accepted { id, way, class, .. } = accepted;
    let sections = count(accepted.sections.as_slice().len(), "section");
    let start = if accepted.is_new { "Submitted job" } else { "That key was used for job" };
    let fetched =
        spec.download_to.iter().map(|to| format!(", and from there to {to} on `wait` or `fetch`"));
    let outputs = format!("Outputs go to {}{}.", accepted.output, fetched.collect::<String>());
    let next = match waits {
        true => "Ctrl-C stops the waiting, and not the job.".into(),
        false => format!("Next: `polder job status {id}` or `polder job wait {id}`."),
    };
    format!(
        "{start} {id}: {sections} {way}, class {class}.{}\n{}\n{next}",
        time_limit(accepted.wall_seconds),
        polder_model::printable(&outputs)
    )
}

pub fn retry(entrance: &Entrance, arguments: &cli::Retry, output: Output) -> Result<ExitCode> {
    let cli::Retry { job, choices, .. } = arguments;
    let target = Target::of(choices, entrance)?;
    target.test(output)?;
    let retry = Retry {
        key: random_hex(12)?,
        sections: arguments.sections.clone(),
        memory_mib: mib(choices.memory),
        disk_mib: mib(choices.disk),
        wall_seconds: choices.time.map(|time| time.0),
        class: choices.class.clone(),
        output: target.output,
        output_access: target.access,
        download_to: target.download_to,
        force: arguments.force,
    };
    let changed = entrance.jobs().retry(*job, &retry)?;
    changed.notes.iter().for_each(|note| output.warn(polder_model::printable(note)));
    if !(choices.wait && output.json) {
        output.print(&changed, |changed| {
            match (changed.sections.as_slice(), &changed.notes[..]) {
                ([], []) => format!("Nothing of that has failed in job {job}."),
                ([], _) => {
                    "Nothing was retried. With --force, sections run again unchanged.".into()
                }
                _ => format!("Retrying {} of job {job}.", changed.sections.in_words()),
            }
        })?;
    }
    if choices.wait {
        return wait::run(entrance.jobs(), *job, output);
    }
    Ok(exit_code(changed.notes.is_empty() || !changed.sections.as_slice().is_empty()))
}

impl Target {
    fn of(choices: &Choices, entrance: &Entrance) -> Result<Self> {
        let read = |file: &Option<std::path::PathBuf>| file.as_deref().map(read_text).transpose();
        let access = UrlAccess {
            credential: read(&choices.output_credential)?,
            trust: read(&choices.output_trust)?,
        };
        let destination = match choices.output.as_deref().map(str::parse).transpose()? {
            Some(Destination::Folder(folder)) => Some(Destination::Folder(absolute(folder)?)),
            other => other,
        };
        let has_access = access.credential.is_some() || access.trust.is_some();
        if has_access && !matches!(destination, Some(Destination::Url(_))) {
            bail!("--output-credential and --output-trust are for a URL; leave them out");
        }
        let text = destination.as_ref().map(ToString::to_string);
        Ok(match destination {
            Some(Destination::Folder(ref folder)) if folder.to_str().is_none() => {
                bail!("{folder:?} is not UTF-8; choose another --output")
            }
            // The portal cannot reach this machine, so the outputs wait in scratch space.
            Some(Destination::Folder(_)) if entrance.is_portal() => {
                Self { destination, output: Some("scratch:".into()), access, download_to: text }
            }
            _ => Self { destination, output: text, access, download_to: None },
        })
    }

    fn folder(&self) -> Option<&Path> {
        match &self.destination {
            Some(Destination::Folder(folder)) => Some(folder),
            _ => None,
        }
    }

    /// What only the client can test.
    fn test(&self, output: Output) -> Result<()> {
        match &self.destination {
            Some(Destination::Url(url)) => {
                probe_url(url, &self.access)?.into_iter().for_each(|it| output.warn(it))
            }
            Some(Destination::Folder(folder)) => check_writable(folder)?,
            _ => {}
        }
        Ok(())
    }
}
