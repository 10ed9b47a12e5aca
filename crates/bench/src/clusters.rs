//! One cycle on a very large Slurm, Torque or OpenPBS farm, whose tools print prepared listings.

use std::fmt::Write;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use polder_batch::{Cluster, pbs, slurm};
use polder_control::Batch;
use polder_model::{HoldPolicy, Policy, PowerPolicy};
use polder_plan::{Memory, check, plan};
use polder_process::{Clock, SystemClock};

use crate::cycle::{timed, trained};
use crate::process::own_memory;

const NODES: usize = 10_000;
const PENDING: usize = 200_000;
/// Each node has 32 cores, and four running jobs that leave one of them free.
const RUNNING: [u32; 4] = [1, 6, 8, 16];
const ROUNDS: usize = 5;

/// The adapter names the mark that ends each row, so the listing is finished at the first call.
const SLURM_TOOL: &str = r#"format=${SQUEUE_FORMAT2:-$4}
[ -f "$0.out" ] || sed "s/\$/${format##*:}/" "$0.in" >"$0.out"
exec cat "$0.out""#;
const SCONTROL: &str = "[ \"$2\" != config ] || printf 'SLURM_VERSION = 24.11.5\\nSelectTypeParameters = CR_CORE_MEMORY\\n'";

struct Job {
    id: usize,
    user: usize,
    cores: u32,
    memory_gib: usize,
    /// Its node, and its first core there.
    place: Option<(usize, u32)>,
}

/// No two neighbours are alike: 300 users, three widths and four sizes of memory.
fn jobs() -> impl Iterator<Item = Job> {
    let running = (0..NODES * RUNNING.len()).map(|id| {
        let (node, slot) = (id / RUNNING.len(), id % RUNNING.len());
        let place = Some((node, RUNNING[..slot].iter().sum()));
        Job { id, user: id % 300, cores: RUNNING[slot], memory_gib: 2, place }
    });
    let pending = (0..PENDING).map(|it| {
        let (cores, memory_gib) = ([1, 1, 1, 1, 4, 8, 8][it % 7], 1 + it / 300 % 4);
        Job { id: 1_000_000 + it, user: it % 300, cores, memory_gib, place: None }
    });
    running.chain(pending)
}

fn write_tool(folder: &Path, name: &str, body: &str) -> Result<()> {
    fs::write(folder.join(name), format!("#!/bin/sh\n{body}\n"))?;
    Ok(fs::set_permissions(folder.join(name), PermissionsExt::from_mode(0o755))?)
}

fn prepare_slurm(folder: &Path, now: i64) -> Result<()> {
    let node = |it| {
        format!(
            "n{it:05}|main*|mixed|31/1/0/32|131072|8192|0|el9,gen{}|(null)|(null)|none\n",
            it % 4
        )
    };
    let job = |Job { id, user, cores, memory_gib, place }| {
        let (state, node, reason) = match place {
            Some((node, _)) => ("RUNNING", format!("n{node:05}"), "None"),
            None => ("PENDING", String::new(), "Priority"),
        };
        let (then, feature) =
            (now - (id % 9000) as i64, if user % 10 == 0 { "el9&(gen1|gen2)" } else { "(null)" });
        format!(
            "{id}|N/A|{id}|N/A|N/A|1|1|1|0|N/A|N/A|*:*:*|N/A|0|0|0|N/A|N/A|N/A|\
             {state}|{node}|(null)|cpu={cores},mem={memory_gib}G,node=1,billing={cores}|1|{memory_gib}G|0|OK|1-00:00:00|\
             {then}|{then}|{then}|{}|user{user}|main|(null)|{reason}|(null)|N/A|N/A|N/A|(null)|{feature}|||group{}|analysis_{id}\n",
            id % 5000,
            user % 20
        )
    };
    let listings = [
        ("sinfo", (0..NODES).map(node).collect::<String>()),
        ("squeue", jobs().map(job).collect()),
    ];
    for (tool, rows) in listings {
        // Only a constraint has a bar of its own.
        fs::write(
            folder.join(format!("{tool}.in")),
            rows.replace('|', "\x1f").replace("gen1\x1fgen2", "gen1|gen2"),
        )?;
        write_tool(folder, tool, SLURM_TOOL)?;
    }
    write_tool(folder, "scontrol", SCONTROL)
}

/// What a waiting job has beyond what polder reads, as in the captured output.
const UNREAD: [(&str, &str); 14] = [
    ("server", "server.example.org"),
    ("Checkpoint", "u"),
    ("ctime", "1750368471"),
    ("Error_Path", "login.example.org:/home/user/analysis.e1234567"),
    ("Hold_Types", "n"),
    ("Join_Path", "n"),
    ("Keep_Files", "n"),
    ("Mail_Points", "a"),
    ("mtime", "1750368471"),
    ("Output_Path", "login.example.org:/home/user/analysis.o1234567"),
    ("Priority", "0"),
    ("Rerunable", "True"),
    ("submit_host", "login.example.org"),
    (
        "Variable_List",
        "PBS_O_HOME=/home/user,PBS_O_LOGNAME=user,PBS_O_PATH=/usr/local/bin:/usr/bin:/bin,PBS_O_SHELL=/bin/bash,PBS_O_WORKDIR=/home/user",
    ),
];

fn prepare_torque(folder: &Path, now: i64) -> Result<()> {
    let (mut nodes, mut queue) = ("<Data>".to_owned(), "<Data>".to_owned());
    for it in 0..NODES {
        let first = it * RUNNING.len();
        write!(
            nodes,
            "<Node><name>n{it:05}</name><state>free</state><np>32</np><properties>el9,gen{}</properties>\
             <jobs>0/{first}.srv,1-6/{}.srv,7-14/{}.srv,15-30/{}.srv</jobs>\
             <status>physmem=134217728kb,rectime={now}</status></Node>",
            it % 4,
            first + 1,
            first + 2,
            first + 3
        )?;
    }
    let unread: String =
        UNREAD.iter().map(|(key, value)| format!("<{key}>{value}</{key}>")).collect();
    for Job { id, user, cores, memory_gib, place } in jobs() {
        let host =
            |(node, core)| format!("<exec_host>n{node:05}/{core}-{}</exec_host>", core + cores - 1);
        write!(
            queue,
            "<Job><Job_Id>{id}.srv</Job_Id><Job_Name>analysis_{id}</Job_Name><Job_Owner>user{user}@login</Job_Owner>\
             <job_state>{}</job_state><queue>{}</queue>{unread}{}<qtime>{now}</qtime><Resource_List>\
             <nodes>1:ppn={cores}</nodes><mem>{memory_gib}gb</mem></Resource_List></Job>",
            if place.is_some() { 'R' } else { 'Q' },
            if cores > 1 { "multi" } else { "batch" },
            place.map(host).unwrap_or_default(),
        )?;
    }
    write_pbs_tools(
        folder,
        "Version: 6.1.2",
        "resources_default.neednodes",
        [nodes + "</Data>", queue + "</Data>"],
    )
}

fn prepare_openpbs(folder: &Path) -> Result<()> {
    let (mut nodes, mut queue) =
        ("{\n    \"nodes\":{\n".to_owned(), "{\n    \"Jobs\":{\n".to_owned());
    let line = |key: &str, value: &str| format!("            \"{key}\":\"{value}\",\n");
    let object =
        |key: &str, lines: String| format!("            \"{key}\":{{\n{lines}            }},\n");
    for it in 0..NODES {
        let available = line("ncpus", "32")
            + &line("mem", "128gb")
            + &line("qlist", "el9")
            + &line("model", &format!("gen{}", it % 4));
        let groups = object("resources_available", available)
            + &object("resources_assigned", line("ncpus", "31"));
        write!(nodes, "        \"n{it:05}\":{{\n{}{groups}        }},\n", line("state", "free"))?;
    }
    let unread: String = UNREAD.iter().map(|(key, value)| line(key, value)).collect();
    for Job { id, user, cores, memory_gib, place } in jobs() {
        let size = format!("ncpus={cores}:mem={memory_gib}gb");
        let lines = [
            line("Job_Name", &format!("analysis_{id}")),
            line("Job_Owner", &format!("user{user}@login")),
            line("job_state", if place.is_some() { "R" } else { "Q" }),
            line("queue", if cores > 1 { "multi" } else { "batch" }),
            line("qtime", "Thu Jun 19 21:27:51 2025"),
            place
                .map(|(node, _)| line("exec_vnode", &format!("(n{node:05}:{size})")))
                .unwrap_or_default(),
            object("Resource_List", line("select", &format!("1:{size}"))),
        ];
        write!(queue, "        \"{id}.srv\":{{\n{unread}{}        }},\n", lines.concat())?;
    }
    write_pbs_tools(
        folder,
        "pbs_version = 23.06.06",
        "default_chunk.qlist",
        [nodes, queue].map(|it| it + "    }\n}\n"),
    )
}

fn write_pbs_tools(
    folder: &Path,
    version: &str,
    key: &str,
    [nodes, queue]: [String; 2],
) -> Result<()> {
    fs::write(folder.join("pbsnodes.out"), nodes)?;
    fs::write(folder.join("qstat.out"), queue)?;
    write_tool(folder, "pbsnodes", "exec cat \"$0.out\"")?;
    let queues =
        format!("printf 'Queue: batch\\n    {key} = el9\\nQueue: multi\\n    {key} = mc\\n'");
    write_tool(
        folder,
        "qstat",
        &format!(
            "case $1 in --version) echo '{version}' ;; -Q) {queues} ;; *) exec cat \"$0.out\" ;; esac"
        ),
    )
}

pub fn prepare(system: &str, folder: &Path) -> Result<Cluster> {
    let (now, tools_dir) = (SystemClock.now().0, Some(folder.to_owned()));
    let no_power = (&PowerPolicy::default(), Vec::new());
    if system == "slurm" {
        prepare_slurm(folder, now)?;
        let settings = slurm::Settings { tools_dir, ..Default::default() };
        return Ok(slurm::cluster(
            &settings,
            &HoldPolicy::default(),
            no_power,
            &Default::default(),
            Default::default(),
        )?);
    }
    match system {
        "torque" => prepare_torque(folder, now)?,
        "openpbs" => prepare_openpbs(folder)?,
        _ => bail!("there is no system {system:?}"),
    }
    let [ordinary_property, wide_property] = ["el9", "mc"].map(|it| Some(it.to_owned()));
    let settings =
        pbs::Settings { tools_dir, ordinary_property, wide_property, ..Default::default() };
    Ok(settings.cluster(&HoldPolicy::default(), no_power, Default::default())?)
}

pub fn run(system: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut cluster = prepare(system, folder.path())?;
    let first = cluster.observe(SystemClock.now())?;
    let waiting: u64 = first.demand.iter().map(|demand| demand.count).sum();
    let seen = (first.nodes.len(), waiting as usize, &first.gaps[..], &first.notices[..]);
    ensure!(seen == (NODES, PENDING, &[], &[]), "the listings were misread: {seen:?}");
    let (forecasts, mut memory) = (trained(&first), Memory::default());
    let policy = Policy {
        owner: "polder-bench".into(),
        interval: Policy::DEFAULT_INTERVAL,
        holds: HoldPolicy { backfill: false, ..HoldPolicy::default() },
        power: Default::default(),
        cloud: Default::default(),
        drains: Default::default(),
    };

    let (mut rounds, mut bytes) = (Vec::<[Duration; 3]>::new(), 0);
    for _ in 0..ROUNDS {
        let now = SystemClock.now();
        let (snapshot, reading) = timed(|| cluster.observe(now));
        let snapshot = snapshot?;
        let ((violations, plan), planning) = timed(|| {
            let plan = plan(&snapshot, &memory, &forecasts, &policy, now);
            (check(&snapshot, &memory, &plan, &policy, now), plan)
        });
        ensure!(violations.is_empty(), "a plan broke a promise: {violations:?}");
        memory = plan.memory;
        let (printed, printing) =
            timed(|| Command::new("sh").args(["-c", "cat *.out"]).current_dir(&folder).output());
        bytes = printed?.stdout.len();
        rounds.push([reading, planning, printing]);
    }
    rounds.sort_by_key(|[reading, planning, _]| *reading + *planning);
    let [reading, planning, printing] = rounds[ROUNDS / 2];
    println!(
        "{system}: {NODES} nodes, {} running and {PENDING} pending jobs in {} groups; {} MB of text; {} holds",
        NODES * RUNNING.len(),
        first.demand.len(),
        bytes >> 20,
        memory.holds().count()
    );
    println!(
        "  read and match   {reading:8.2?}   (of which the same text through a pipe takes {printing:.2?})"
    );
    println!("  plan and check   {planning:8.2?}");
    println!(
        "  one cycle        {:8.2?}   (median of {ROUNDS}); peak memory {}",
        reading + planning,
        own_memory("VmHWM")?
    );
    Ok(())
}
