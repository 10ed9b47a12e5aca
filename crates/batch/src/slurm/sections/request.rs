//! Puts what a launch needs in Slurm's terms: sbatch's options, and the script of an array.

use polder_control::{BatchError, failed};
use polder_model::{Seconds, shell_word};

use crate::cluster::Tools;
use crate::sections::{Launch, MAX_STARTS, OUTPUTS};
use crate::slurm::Settings;
use crate::slurm::config::Config;
use crate::slurm::notation::time_limit;
use crate::slurm::table::Table;

const TASK_SCRIPT: &str = include_str!("../scripts/task.sh");
/// The wrapper keeps the wall time itself. This is for unpacking, packing and sending.
const SLACK: Seconds = Seconds::minutes(10);

pub(super) struct Partition {
    pub name: String,
    max_time: Option<Seconds>,
}

fn chosen(variable: &str) -> Option<String> {
    std::env::var(variable).ok().filter(|it| !it.is_empty())
}

fn chosen_partitions(settings: &Settings) -> Option<String> {
    chosen("SBATCH_PARTITION").or_else(|| settings.partition.clone())
}

/// Those that sections go to. There is at least one.
pub(super) fn partitions(tools: &Tools, settings: &Settings) -> Result<Vec<Partition>, BatchError> {
    let (wanted, table) = (chosen_partitions(settings), Table::new());
    let (mut found, mut known) = (Vec::new(), Vec::new());
    for row in table.sinfo(tools, &[], &["Partition", "Time"])?.each() {
        let [marked, time] = row?;
        let name = marked.trim_end_matches('*').to_owned();
        let is_wanted = |list: &str| list.split(',').any(|it| it == name);
        if wanted.as_deref().map_or(marked.ends_with('*'), is_wanted) {
            found.push(Partition { name: name.clone(), max_time: time_limit(time) });
        }
        known.push(name);
    }
    if found.is_empty() {
        let lack =
            wanted.map_or("no default partition".into(), |it| format!("no partition {it:?}"));
        let known = known.join(", ");
        return Err(failed(format!("Slurm has {lack}; set SBATCH_PARTITION to one of: {known}")));
    }
    Ok(found)
}

pub(super) fn options(
    tools: &Tools,
    settings: &Settings,
    config: &Config,
    launch: &Launch,
) -> Result<Vec<String>, BatchError> {
    let partitions = partitions(tools, settings)?;
    let longest = partitions.iter().map(|it| it.max_time).reduce(|a, b| Some(a?.max(b?))).flatten();
    if let Some(longest) = longest.filter(|it| launch.is_wall_chosen && *it < launch.wall) {
        return Err(failed(format!(
            "Slurm's partition {} allows {longest}; ask for less with --time, or set SBATCH_PARTITION",
            partitions.iter().map(|it| &*it.name).collect::<Vec<_>>().join(",")
        )));
    }
    let time = longest.unwrap_or(Seconds(i64::MAX)).min(Seconds(launch.wall.0 + SLACK.0));

    let is_kept_home = launch.avoid_rented || launch.avoid_spot;
    if is_kept_home && settings.own_feature.is_none() {
        return Err(failed(
            "on Slurm, keeping off rented machines needs slurm.own_feature in the config; ask the administrator",
        ));
    }
    let constraint = match (chosen("SBATCH_CONSTRAINT"), settings.own_feature.as_ref()) {
        (Some(theirs), Some(own)) if is_kept_home => Some(format!("({theirs})&{own}")),
        (None, Some(own)) if is_kept_home => Some(own.clone()),
        (theirs, _) => theirs,
    };
    let values = [
        ("job-name", Some(launch.name.clone())),
        ("cpus-per-task", Some(launch.request.cores.to_string())),
        ("mem", config.counts_memory().then(|| format!("{}M", launch.request.memory_mib))),
        ("time", Some(((time.0 + 59) / 60).to_string())),
        ("partition", chosen_partitions(settings)),
        ("account", launch.group.clone().or_else(|| chosen("SBATCH_ACCOUNT"))),
        ("qos", chosen("SBATCH_QOS")),
        ("reservation", chosen("SBATCH_RESERVATION")),
        ("constraint", constraint),
    ];
    let option = |(name, value): (&str, Option<String>)| Some(format!("--{name}={}", value?));
    Ok(values.into_iter().filter_map(option).collect())
}

/// For the array whose task 0 is the section at position `first`.
pub(super) fn script(settings: &Settings, launch: &Launch, first: usize) -> String {
    let scontrol = settings.tools_dir.clone().unwrap_or_default().join("scontrol");
    // As on any worker, a section gets next to nothing of the user's environment.
    let export = |name| Some(format!("export {name}={}\n", shell_word(&chosen(name)?)));
    let environment: String = ["PATH", "HOME", "USER"].into_iter().filter_map(export).collect();
    let shared = launch.files.iter().map(|file| format!(" \"$folder\"/{}", shell_word(file)));
    let own =
        launch.own_files.iter().map(|it| format!(" \"$folder\"/{}/\"$number\"", shell_word(it)));
    format!(
        "#!/bin/sh\n{environment}folder={} first={first} max_starts={MAX_STARTS} scontrol={}\n\
         link() {{ ln -s{} .; }}\nhand_back() {{ {}; }}\n{TASK_SCRIPT}",
        shell_word(&launch.folder.to_string_lossy()),
        shell_word(&scontrol.to_string_lossy()),
        shared.chain(own).collect::<String>(),
        OUTPUTS.map(|(file, ending)| format!("give {file} {ending}")).join(" && "),
    )
}
