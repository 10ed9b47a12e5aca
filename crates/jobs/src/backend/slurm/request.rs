//! Puts what a launch needs in Slurm's terms: sbatch's options, and the script of an array.

use polder_formats::slurm::time_limit;
use polder_model::{Seconds, shell_word};
use polder_process::{CallError, failed};
use polder_tools::Tools;
use polder_tools::slurm::{Config, Settings, Table};

use super::options::{self, ACCOUNT, CONSTRAINT, OWN_FEATURE, PARTITION};
use crate::backend::{Launch, MAX_STARTS, OUTPUTS, Origin, Variables};

const TASK_SCRIPT: &str = include_str!("task.sh");
/// The wrapper keeps the wall time itself. This is for unpacking, packing and sending.
const SLACK: Seconds = Seconds::minutes(10);

pub(super) struct Partition {
    pub name: String,
    max_time: Option<Seconds>,
}

/// Those that sections go to. There is at least one.
pub(super) fn partitions(tools: &Tools, chosen: &Variables) -> Result<Vec<Partition>, CallError> {
    let (wanted, table) = (chosen.get(PARTITION), Table::default());
    let (mut found, mut known) = (Vec::new(), Vec::new());
    for row in table.sinfo(tools, &[], &["Partition", "Time"])?.each() {
        let [marked, time] = row?;
        let name = marked.trim_end_matches('*').to_owned();
        let is_wanted = |list: &String| list.split(',').any(|it| it == name);
        if wanted.map_or(marked.ends_with('*'), is_wanted) {
            found.push(Partition { name: name.clone(), max_time: time_limit(time) });
        }
        known.push(name);
    }
    if found.is_empty() {
        let lack =
            wanted.map_or("no default partition".into(), |it| format!("no partition {it:?}"));
        let known = known.join(", ");
        return Err(failed(format!("Slurm has {lack}; give --partition one of: {known}")));
    }
    Ok(found)
}

/// The longest that any of the partitions allows, unless one has no limit.
pub(super) fn max_time(partitions: &[Partition]) -> Option<Seconds> {
    partitions.iter().map(|partition| partition.max_time).reduce(|a, b| Some(a?.max(b?))).flatten()
}

pub(super) fn options(
    tools: &Tools,
    config: &Config,
    launch: &Launch,
    chosen: &Variables,
) -> Result<Vec<String>, CallError> {
    let longest = max_time(&partitions(tools, chosen)?);
    let time = longest.unwrap_or(Seconds(i64::MAX)).min(Seconds(launch.wall.0 + SLACK.0));

    let mut chosen = chosen.clone();
    chosen.extend(launch.group.clone().map(|group| (ACCOUNT.into(), group)));
    if launch.avoid_rented || launch.avoid_spot {
        let own = chosen.get(OWN_FEATURE).ok_or_else(|| failed(
            "on Slurm, keeping off rented machines needs slurm.own_feature in the config; ask the administrator",
        ))?;
        let both = chosen.get(CONSTRAINT).map_or(own.clone(), |theirs| format!("({theirs})&{own}"));
        chosen.insert(CONSTRAINT.into(), both);
    }
    let values = [
        ("job-name", Some(launch.name.clone())),
        ("cpus-per-task", Some(launch.request.cores.to_string())),
        ("mem", config.counts_memory().then(|| format!("{}M", launch.request.memory_mib))),
        ("time", Some(((time.0 + 59) / 60).to_string())),
    ];
    let option = |(name, value): (&str, Option<String>)| Some(format!("--{name}={}", value?));
    Ok(values.into_iter().filter_map(option).chain(options::arguments(&chosen)).collect())
}

/// For the array whose task 0 is the section at position `first`.
pub(super) fn script(
    settings: &Settings,
    launch: &Launch,
    origin: &Origin,
    first: usize,
) -> String {
    let scontrol = settings.tools_dir.clone().unwrap_or_default().join("scontrol");
    let export = |(name, value): (_, &String)| format!("export {name}={}\n", shell_word(value));
    let environment: String = origin.environment.iter().map(export).collect();
    let shared = launch.files.iter().map(|file| format!(" \"$folder\"/{}", shell_word(file)));
    let own = launch
        .own_files
        .iter()
        .map(|file| format!(" \"$folder\"/{}/\"$number\"", shell_word(file)));
    format!(
        "#!/bin/sh\n{environment}folder={} first={first} max_starts={MAX_STARTS} scontrol={}\n\
         link() {{ ln -s{} .; }}\nhand_back() {{ {}; }}\n{TASK_SCRIPT}",
        shell_word(&launch.folder.to_string_lossy()),
        shell_word(&scontrol.to_string_lossy()),
        shared.chain(own).collect::<String>(),
        OUTPUTS.map(|(file, ending)| format!("give {file} {ending}")).join(" && "),
    )
}
