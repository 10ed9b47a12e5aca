//! The names that columns go by, and the units that a name may carry.

use polder_formats::value::{Style, mib_in, seconds_in};

use crate::Problem;
use crate::error::excerpt;
use crate::slurm::sacct_command;

/// What a column gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Id,
    CondorId,
    Submit,
    Start,
    FirstStart,
    End,
    RunTime,
    TotalTime,
    Wait,
    TimeLimit,
    Cores,
    Nodes,
    /// HTCondor's count of nodes. Its requests are for each.
    MaxHosts,
    Gpus,
    Gres,
    /// Slurm's list of resources, with cores and memory.
    Tres,
    /// Slurm's `ReqMem`.
    SlurmMemory,
    /// HTCondor's, which is in MiB.
    CondorMemory,
    Memory,
    MemoryPerCore,
    Owner,
    Group,
    Name,
    State,
    CondorStatus,
    Universe,
    Starts,
    NodeList,
    Host,
}

/// In lower case, without punctuation. Where several columns give one thing, the first here wins.
#[rustfmt::skip]
const ALIASES: &[(Field, &[&str])] = &[
    (Field::Id, &["jobid", "jobidraw"]),
    (Field::CondorId, &["globaljobid"]),
    (Field::Submit, &["submit", "submittime", "submitted", "submittedat", "submitdate", "submission",
        "submissiontime", "qdate", "qtime", "queued", "queuedat", "arrival", "arrivaltime"]),
    (Field::Start, &["start", "starttime", "started", "startedat", "startdate", "jobcurrentstartdate"]),
    (Field::FirstStart, &["jobstartdate"]),
    (Field::End, &["end", "endtime", "ended", "endedat", "enddate", "finish", "finishtime", "finished",
        "finishedat", "completiontime", "completiondate"]),
    (Field::RunTime, &["runtime", "elapsedraw", "elapsed", "elapsedtime", "duration", "executiontime",
        "lastremotewallclocktime"]),
    (Field::TotalTime, &["remotewallclocktime", "wallclocktime", "wallclock", "walltime"]),
    (Field::Cores, &["cores", "ncores", "numcores", "alloccpus", "ncpus", "cpus", "numcpus", "cpucount",
        "processors", "procs", "nprocs", "slots", "requestcpus", "reqcpus", "cpusprovisioned",
        "coresallocated", "allocatedcores", "cpusallocated", "allocatedcpus", "coresrequested", "requestedcores",
        "cpusrequested", "requestedcpus", "numberofcores", "numberofcpus"]),
    (Field::Wait, &["wait", "waittime", "waitingtime"]),
    (Field::TimeLimit, &["timelimit", "timelimitraw", "walltimelimit", "requestedtime", "reqtime", "requestedwalltime",
        "requestwalltime", "maxruntime", "maxwalltime", "allowedexecuteduration", "allowedjobduration",
        "timerequested", "walltimerequested"]),
    (Field::Nodes, &["nnodes", "allocnodes", "nodes", "numnodes", "nodecount", "nodect", "numberofnodes",
        "nodesrequested", "requestednodes"]),
    (Field::MaxHosts, &["maxhosts"]),
    (Field::Gpus, &["gpus", "ngpus", "numgpus", "numgpu", "gpucount", "gpu", "requestgpus", "reqgpus", "gpusprovisioned",
        "allocgpus", "gpusallocated", "allocatedgpus", "gpusrequested", "requestedgpus", "gpurequested",
        "requestedgpu", "gpurequest", "gpusused", "numberofgpus", "ngpu"]),
    (Field::Gres, &["allocgres", "reqgres", "gres"]),
    (Field::Tres, &["alloctres", "reqtres"]),
    (Field::SlurmMemory, &["reqmem"]),
    (Field::CondorMemory, &["requestmemory", "memoryprovisioned"]),
    (Field::Memory, &["memory", "mem", "ram", "requestedmemory", "memoryrequested", "requestedmem", "memrequested"]),
    (Field::MemoryPerCore, &["memorypercore", "memorypercpu", "mempercore", "mempercpu", "pmem"]),
    (Field::Owner, &["owner", "user", "username", "userid", "uid"]),
    (Field::Group, &["acctgroup", "accountinggroup", "account", "project", "group", "groupid", "queue",
        "partition"]),
    (Field::Name, &["jobbatchname", "batchname", "batch", "jobname", "name"]),
    (Field::State, &["state", "jobstate", "status"]),
    (Field::CondorStatus, &["jobstatus"]),
    (Field::Universe, &["jobuniverse"]),
    (Field::Starts, &["numjobstarts"]),
    (Field::NodeList, &["nodelist"]),
    (Field::Host, &["lastremotehost", "node", "nodename", "host", "hostname"]),
];

/// A column with a known name.
#[derive(Clone, Debug)]
pub struct Column {
    pub position: usize,
    pub title: String,
    pub field: Field,
    pub alias: &'static str,
    /// Seconds or MiB in a bare number, if the header says.
    pub unit: Option<f64>,
    pub style: Style,
}

/// The known columns among `titles`, in order of preference.
pub fn known_columns<'a>(titles: impl Iterator<Item = &'a str>) -> Vec<Column> {
    let mut columns: Vec<_> =
        titles.enumerate().filter_map(|(position, title)| column(position, title)).collect();
    columns.sort_by_key(|&(rank, _)| rank);
    columns.into_iter().map(|(_, column)| column).collect()
}

/// Checks that jobs can be made from these columns.
pub fn check(columns: &[Column], is_sacct: bool) -> Result<(), Problem> {
    let has = |field| columns.iter().any(|column| column.field == field);
    let has_start = has(Field::Start) || has(Field::FirstStart);
    let (missing, names) = if !has(Field::Submit) && !has_start {
        ("the submit time", "submit, submit_time or QDate")
    } else if !(has(Field::RunTime) || has(Field::TotalTime) || has_start && has(Field::End)) {
        ("the run time", "run_time, elapsed or duration, or two columns start and end")
    } else if !has(Field::Cores) && !has(Field::Tres) {
        ("the cores", "cores, cpus or RequestCpus")
    } else {
        let repeated = columns
            .windows(2)
            .find(|pair| (pair[0].alias, pair[0].unit) == (pair[1].alias, pair[1].unit));
        return repeated.map_or(Ok(()), |pair| Err(Problem::RepeatedColumn(pair[1].title.clone())));
    };
    let next_step = match is_sacct {
        true => format!("Export with `{}`", sacct_command()),
        false => format!("Name a column {names}; docs/traces.md lists the other names"),
    };
    Err(Problem::MissingColumn { missing, next_step })
}

impl Field {
    /// Whether it only tells a job's class.
    pub fn is_name(self) -> bool {
        matches!(self, Self::Owner | Self::Group | Self::Name)
    }

    /// The seconds or MiB in a unit, if this field is measured in such.
    pub fn unit(self, name: &str) -> Option<f64> {
        use Field::*;
        match self {
            Submit | Start | FirstStart | End | RunTime | TotalTime | Wait | TimeLimit => {
                seconds_in(name)
            }
            SlurmMemory | CondorMemory | Memory | MemoryPerCore => mib_in(name),
            _ => None,
        }
    }
}

fn column(position: usize, title: &str) -> Option<(usize, Column)> {
    const LONGEST_TITLE: usize = 80;
    if title.len() > LONGEST_TITLE {
        return None;
    }
    let plain = title.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let aliases =
        ALIASES.iter().flat_map(|&(field, names)| names.iter().map(move |&name| (field, name)));
    aliases.enumerate().find_map(|(rank, (field, alias))| {
        let unit = match plain.strip_prefix(alias)? {
            "" if alias == "timelimitraw" => Some(60.0),
            "" | "utc" | "unix" | "epoch" | "hhmmss" => None,
            rest => Some(field.unit(rest).or_else(|| field.unit(rest.strip_prefix("in")?))?),
        };
        Some((
            rank,
            Column { position, title: excerpt(title), field, alias, unit, style: Style::default() },
        ))
    })
}
