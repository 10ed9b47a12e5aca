//! Makes a job's request of the command line, and of the files that it names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use polder_jobs::files::random_hex;
use polder_jobs::{
    Contents, DataFile, JobSpec, Numbers, SiteOptions, Sweep, job_name, read_file_list,
};
use polder_model::{Megabytes, printable};
use polder_process::read_at_most;

use super::target::Target;
use super::{Session, merge};
use crate::cli::{JobRef, Submit};
use crate::files::read_bytes;
use crate::output::Output;

const MAX_LIST_MIB: u64 = 256;
const MAX_TABLE_MIB: u64 = 32;

pub fn spec(
    session: &Session,
    arguments: &Submit,
    contents: &Contents,
    target: &Target,
) -> Result<JobSpec> {
    let (Submit { choices, command, .. }, folder, output) =
        (arguments, contents.folder(), session.output);
    let env: BTreeMap<_, _> = arguments.env.iter().map(|it| variable(it)).collect::<Result<_>>()?;
    let files = arguments.split.as_deref().map(|list| dataset(list, folder, output));
    let files = files.transpose()?.unwrap_or_default();
    let words: Vec<_> = command.iter().chain(env.values()).collect();
    let table = arguments.table.as_deref().map(|file| table(file, &words, output)).transpose()?;
    let by_files = arguments.files_per_section.map(|each| files.len().div_ceil(each as usize));
    let count = table.as_ref().map(|table| table.rows.len()).or(by_files).unwrap_or(1);
    let sections =
        arguments.sections.clone().map_or_else(|| format!("1-{count}").parse::<Numbers>(), Ok)?;
    if table.is_some() && sections.as_slice().len() < count {
        output.warn(format_args!(
            "of the table's {count} rows, --sections runs {}",
            sections.as_slice().len()
        ));
    }
    let input = |source: &String| match source.strip_prefix("job:last") {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => {
            Ok(format!("job:{}{rest}", session.number(JobRef::Last)?))
        }
        _ => anyhow::Ok(source.clone()),
    };
    let merge = choices.results.merge.as_deref().map(merge::here).transpose()?;
    let unpacks = choices.results.unpack || merge.is_some();
    Ok(JobSpec {
        key: arguments.key.clone().map_or_else(|| random_hex(12), Ok)?,
        name: arguments
            .name
            .clone()
            .unwrap_or_else(|| job_name(&folder.file_name().unwrap_or_default().to_string_lossy())),
        command: command.clone(),
        sections,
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
        env,
        files,
        inputs: arguments.inputs.iter().map(input).collect::<Result<_>>()?,
        avoid_rented: arguments.avoid_rented,
        avoid_spot: arguments.avoid_spot,
        files_per_section: arguments.files_per_section,
        table,
        keep: arguments.keep.clone(),
        after: arguments.after.iter().map(|job| session.number(*job)).collect::<Result<_>>()?,
        max_running: arguments.max_running,
        site: SiteOptions {
            gpus: arguments.gpus.unwrap_or(0),
            image: arguments.image.clone(),
            partition: arguments.partition.clone(),
            account: arguments.account.clone(),
            qos: arguments.qos.clone(),
            attrs: arguments.attrs.iter().map(|it| attribute(it)).collect::<Result<_>>()?,
        },
        python_env: python_env(session, arguments, contents),
        directory: folder.to_str().map(str::to_owned),
        unpack_in: unpacks.then(merge::present_folder).transpose()?,
        merge,
    })
}

pub fn mib(size: Option<Megabytes>) -> Option<u32> {
    size.map(|size| u32::try_from(size.0).unwrap_or(u32::MAX))
}

fn variable(text: &str) -> Result<(String, String)> {
    match (text.split_once('='), std::env::var(text)) {
        (Some((name, value)), _) => Ok((name.to_owned(), value.to_owned())),
        (None, Ok(value)) => Ok((text.to_owned(), value)),
        (None, Err(_)) => bail!("{text:?} is not set here; give --env NAME=VALUE"),
    }
}

/// A site's manual writes the name as a submit file or sbatch has it.
fn attribute(text: &str) -> Result<(String, String)> {
    let Some((name, value)) = text.split_once('=') else {
        bail!("--attr {text:?} has no value; write NAME=VALUE, or NAME= for a flag of sbatch");
    };
    let name = ["+", "--", "My.", "MY."]
        .iter()
        .fold(name.trim(), |it, start| it.trim_start_matches(start));
    Ok((name.to_owned(), value.trim().to_owned()))
}

/// Gives its content, and its name for messages.
fn read(file: &Path, most_mib: u64) -> Result<(Vec<u8>, String)> {
    if file != Path::new("-") {
        return Ok((read_bytes(file, most_mib)?, file.display().to_string()));
    }
    let bytes =
        read_at_most(std::io::stdin(), most_mib << 20).context("cannot read standard input")?;
    Ok((
        bytes.with_context(|| format!("standard input is over {most_mib} MiB"))?,
        "standard input".into(),
    ))
}

fn dataset(list: &Path, folder: &Path, output: Output) -> Result<Vec<DataFile>> {
    let (bytes, name) = read(list, MAX_LIST_MIB)?;
    let (files, warnings) =
        read_file_list(&bytes, &|it| folder.join(it).exists()).context(name.clone())?;
    warnings.iter().for_each(|warning| output.warn(format!("{name}: {warning}")));
    // `ls data/*.root` gives paths from here, and the command runs in a copy of the directory.
    let is_only_here = |file: &&DataFile| {
        let path = Path::new(&file.name);
        path.is_relative()
            && path.is_file()
            && (path.starts_with("..") || !folder.join(path).exists())
    };
    if let Some(file) = files.first().filter(is_only_here) {
        output.warn(format_args!(
            "{name}: {:?} is a path from here, which a section will not find; list absolute paths",
            file.name
        ));
    }
    Ok(files)
}

fn table(file: &Path, words: &[&String], output: Output) -> Result<Sweep> {
    let (bytes, name) = read(file, MAX_TABLE_MIB)?;
    let (table, warnings) = Sweep::read(&bytes, words).context(name.clone())?;
    warnings.iter().for_each(|warning| output.warn(format!("{name}: {warning}")));
    Ok(table)
}

/// The environment that is active here, where the package does not settle which to use.
fn python_env(session: &Session, arguments: &Submit, contents: &Contents) -> Option<String> {
    let (packed, output) = (contents.environments(), session.output);
    if arguments.image.is_some() {
        if let Some(first) = packed.first() {
            output.warn(format_args!(
                "with --image, {first:?} is not used; list it in .polderignore"
            ));
        }
        return None;
    }
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].iter().find_map(std::env::var_os);
    let active = active.and_then(|folder| PathBuf::from(folder).canonicalize().ok());
    let program = Path::new(arguments.command.first()?.trim_start_matches("./"));
    let is_active = |inner: &&&Path| active.as_ref() == Some(&contents.folder().join(inner));
    let chosen = packed.iter().find(|it| program.starts_with(it)).or(packed.iter().find(is_active));
    match (&packed[..], chosen, &active) {
        ([_], ..) => None,
        (_, Some(chosen), _) => chosen.to_str().map(str::to_owned),
        ([first, second, ..], None, _) => {
            output.warn(format_args!(
                "neither {first:?} nor {second:?} is active, so neither is used; activate one"
            ));
            None
        }
        ([], None, Some(active)) if session.entrance.is_portal() => {
            if arguments
                .command
                .iter()
                .any(|word| word.starts_with("python") || word.ends_with(".py"))
            {
                output.warn(format_args!(
                    "your environment {} stays behind; make one inside the directory, or give --image",
                    printable(&active.to_string_lossy())
                ));
            }
            None
        }
        ([], None, active) => active.as_ref()?.to_str().map(str::to_owned),
    }
}
