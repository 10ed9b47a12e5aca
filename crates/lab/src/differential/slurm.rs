//! Clusters and requests from the manuals of slurm.conf and sbatch.

use std::fmt::Write;
use std::time::{Duration, Instant};

use super::{Dice, Scheduler, Verdict, wrap_tools};
use crate::{Slurm, wait_briskly};

/// Long enough for a pass of backfill.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) fn start(dice: &mut Dice) -> Slurm {
    let (mut nodes, mut gres) = (Vec::new(), String::new());
    let has_threads = dice.chance(40);
    for number in 1..=4 {
        let (sockets, cores) = dice.pick(&[(1, 4), (2, 4), (2, 4), (1, 8), (2, 6)]);
        let threads = if has_threads && dice.chance(70) { 2 } else { 1 };
        let mut line = format!(
            "Sockets={sockets} CoresPerSocket={} ThreadsPerCore={threads} RealMemory={} TmpDisk={} Features={},{}",
            cores / threads,
            dice.pick(&[8000, 16000, 16000, 32000]),
            dice.pick(&[0, 5000]),
            dice.pick(&["intel", "amd"]),
            dice.pick(&["ib", "eth"]),
        );
        line += &dice.maybe(20, &["MemSpecLimit=3000"]);
        line += &dice.maybe(20, &["CoreSpecCount=1"]);
        line += &dice.maybe(20, &["Weight=5"]);
        let devices = [("a100", "[0-1]"), ("v100", "[2-3]")];
        let models = dice.pick(&[0..0, 0..0, 0..1, 1..2, 0..2].each_ref());
        let mut list = Vec::from_iter(devices[models.clone()].iter().map(|(model, files)| {
            let _ = writeln!(gres, "NodeName=n{number} Name=gpu Type={model} File=/tmp/gpu{files}");
            format!("gpu:{model}:2")
        }));
        list.extend(dice.chance(40).then(|| "fpga:2".to_owned()));
        line.extend((!list.is_empty()).then(|| format!(" Gres={}", list.join(","))));
        nodes.push(line);
    }
    let selection = dice.pick(&[
        "CR_Core_Memory",
        "CR_Core_Memory",
        "CR_Core_Memory",
        "CR_CPU_Memory",
        "CR_Core",
        "CR_Socket_Memory",
    ]);
    // slurmctld refuses a node that has no whole socket left to give.
    for line in nodes.iter_mut().filter(|line| line.starts_with("Sockets=1 ")) {
        if selection.starts_with("CR_Socket") {
            *line = line.replace(" CoreSpecCount=1", "");
        }
    }
    let of_other = [
        "MaxCPUsPerNode=4",
        "MaxCPUsPerNode=6",
        "ExclusiveUser=YES",
        "OverSubscribe=EXCLUSIVE",
        "MaxNodes=1",
        "MaxTime=60",
        "DefMemPerCPU=1500",
        "MaxMemPerCPU=2000",
        "DefMemPerGPU=3000",
        "DefCpuPerGPU=3",
    ];
    let config = format!(
        "GresTypes=gpu,fpga\nSelectTypeParameters={selection}\nMinJobAge=2\n\
         SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0,sched_min_interval=0\n\
         PartitionName=main Nodes=n[1-{}] Default=YES{}\nPartitionName=other Nodes=n[{}-4]{}\n",
        2 + dice.up_to(2),
        dice.maybe(15, &of_other[..2]),
        dice.up_to(3),
        dice.maybe(90, &of_other),
    );
    let slurm = Slurm::start_nodes(&nodes, &config, &gres);
    slurm.run(&wrap_tools(
        "slurm",
        "/usr/bin",
        &["squeue", "sinfo", "scontrol"],
        "s/BeginTime/None/",
    ));
    let reserve = "scontrol create reservation users=polder duration=60";
    for (percent, change) in [
        (35, format!("{reserve} nodes=n1 corecnt=2 starttime=now")),
        (35, format!("{reserve} nodes=n2 starttime=now+2hours")),
        (15, format!("{reserve} nodes=n3 starttime=now")),
        (15, "scontrol update nodename=n4 state=drain reason=repair".into()),
    ] {
        if dice.chance(percent) {
            slurm.run(&format!("{change} || true"));
        }
    }
    slurm
}

fn request(dice: &mut Dice) -> String {
    let (nodes, few, many) = (dice.up_to(3), dice.up_to(4), dice.up_to(20));
    let mut options = match dice.up_to(13) {
        1 => String::new(),
        2 => format!("-c {}", dice.up_to(8)),
        3 | 4 => format!("-n {many}"),
        5 => format!("-n {} -c {few}", dice.up_to(6)),
        6 => format!("-N {nodes}"),
        7 => format!("-N {nodes} -n {}", nodes + dice.up_to(10)),
        8 => format!("-N {nodes} --ntasks-per-node={few} -c {}", dice.up_to(2)),
        9 => format!("-N {nodes}-{} -n {}", nodes + 1, nodes + many),
        10 => format!("-n {} --ntasks-per-node={few}", few * nodes),
        11 => format!("-N {nodes} --mincpus={few}"),
        12 => format!("-N 1 -n {}", dice.up_to(10)),
        _ => format!("-n {few}"),
    };
    let memory = [
        "--mem=1000",
        "--mem=7G",
        "--mem=14000",
        "--mem-per-cpu=500",
        "--mem-per-cpu=2000",
        "--mem-per-cpu=6000",
        "--mem=0",
    ];
    let devices = [
        "--gres=gpu:1",
        "--gres=gpu:2",
        "--gres=gpu:a100:1",
        "--gres=gpu:v100:2",
        "--gres=fpga:1",
        "--gpus-per-node=1",
        "--gpus-per-task=1",
        "--gpus=2",
        "--gpus=3",
        "--gres=gpu:1 --cpus-per-gpu=4",
        "--gres=gpu:2 --mem-per-gpu=3000",
    ];
    let rare = [
        "--hint=nomultithread",
        "--threads-per-core=1",
        "--ntasks-per-core=1",
        "--overcommit",
        "--spread-job",
        "--use-min-nodes",
        "--oversubscribe",
        "--prefer=ib",
        "--tmp=1000",
        "-m cyclic",
        "--time-min=20",
        "--contiguous",
        "--ntasks-per-socket=2",
        "--cores-per-socket=4",
        "--switches=1",
    ];
    for (percent, choices) in [
        (45, &memory[..]),
        (20, &devices),
        (15, &["--exclusive", "--exclusive=user"]),
        (
            20,
            &["-C intel", "-C 'amd&ib'", "-C 'intel|ib'", "-C '[ib|eth]'", "-C '(intel|amd)&eth'"],
        ),
        (15, &["-w n1", "-w n3", "-w 'n[2-3]'", "-x n1", "-x 'n[2-3]'"]),
        (35, &["-p other", "-p other", "-p main,other"]),
        (20, &rare),
        (100, &["-t 30", "-t 30", "-t 240"]),
    ] {
        options += &dice.maybe(percent, choices);
    }
    options
}

impl Scheduler for Slurm {
    fn submit(&self, dice: &mut Dice) -> Option<(String, String)> {
        let (user, options) = (dice.pick(&["alice", "bob"]), request(dice));
        let id = self.try_submit(user, &format!("--begin=now+55 {options}"), 3000).ok()?;
        Some((id.to_string(), format!("{user}: sbatch {options}")))
    }

    fn decide(&self, id: &str, is_patient: bool) -> Verdict {
        let (began, mut row) = (Instant::now(), String::new());
        self.run(&format!("scontrol update job={id} starttime=now 2>/dev/null || true"));
        wait_briskly("Slurm to judge the job", 60, || {
            row = self.run(&format!("squeue -h -t all -j {id} -o '%T %r %N'"));
            let is_judged = !row.contains(" None")
                && !row.contains("BeginTime")
                && (!is_patient || began.elapsed() > PATIENCE);
            !row.starts_with("PENDING") || is_judged
        });
        match row.trim_end().rsplit_once(' ') {
            _ if row.contains("BadConstraints") || row.contains("PartitionConfig") => {
                Verdict::Never
            }
            Some((_, nodes)) if row.starts_with("RUNNING") => {
                let names = self.run(&format!("scontrol show hostnames '{nodes}'"));
                Verdict::Starts(names.lines().map(str::to_owned).collect())
            }
            _ => Verdict::Waits,
        }
    }

    fn remove(&self, ids: &[String]) {
        if !ids.is_empty() {
            self.run(&format!("scancel {}", ids.join(" ")));
            wait_briskly("the jobs to end", 90, || self.run("squeue -h -t COMPLETING").is_empty());
        }
    }

    fn describe(&self) -> String {
        self.run(
            "grep -E '^(NodeName|Partition|SelectTypeP)' /etc/slurm/slurm.conf | sed 's/NodeHost.*Port=[0-9]*//'
             sinfo -h -N -O NodeList:4,StateCompact:8,CPUsState:12,AllocMem:8,GresUsed:70 | uniq
             scontrol -o show reservation | cut -d ' ' -f 2,5,7
             squeue -h -t RUNNING -o '%u %P %C %N %h'",
        )
    }
}
