//! A small Slurm cluster on loopback. Core counts are pretended, so its jobs should only sleep.

use std::fs;
use std::process::Command;

use crate::root::OLDER_MARIADB_LIBRARY;
use crate::{output_of, wait_for};

const CONFIG: &str = "\
ClusterName=lab
SlurmctldHost=localhost
SlurmUser=root
StateSaveLocation=/var/spool/state
SlurmdSpoolDir=/var/spool/%n
SlurmdPidFile=/run/slurmd-%n.pid
SlurmctldLogFile=/var/log/slurm/controller
SlurmdLogFile=/var/log/slurm/%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SlurmctldParameters=power_save_interval=1,power_save_min_interval=1
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
ReturnToService=2
MessageTimeout=8
KillWait=2
# A requeued job waits for its old credential to expire.
AuthInfo=cred_expire=10
SchedulerParameters=bf_interval=2,sched_interval=2,batch_sched_delay=0
JobCompType=jobcomp/filetxt
JobCompLoc=/var/log/slurm/jobcomp
";

/// Slurm resolves no name on a host whose only address is 127.0.0.1.
const PREPARE: &str = "
ip address add 127.0.0.2/8 dev lo
for folder in /etc/slurm /var/spool /var/log/slurm; do mount -t tmpfs -o mode=755 tmpfs $folder; done
# Slurm 22.05 cannot be told to do without, but leaves this one unused.
case $(slurmd -V) in *22.05*) plugin=cgroup/v1 ;; *) plugin=disabled ;; esac
echo CgroupPlugin=$plugin >/etc/slurm/cgroup.conf
for number in 0 1 2 3; do ln -s /dev/null /tmp/gpu$number; done
";

const START_DATABASE: &str = "
mysql='--no-defaults --user=root --datadir=/tmp/mysql --innodb-log-file-size=4M'
mariadb-install-db $mysql --skip-test-db >/dev/null
mariadbd $mysql --skip-grant-tables --bind-address=127.0.0.1 --socket=/tmp/mysql/socket --pid-file=/tmp/mysql/pid >/dev/null 2>&1 &
umask 077
printf '%s\\n' DbdHost=localhost SlurmUser=root StorageType=accounting_storage/mysql StorageHost=127.0.0.1 \\
  LogFile=/var/log/slurm/dbd >/etc/slurm/slurmdbd.conf
";

/// A running cluster. It ends with the sandbox.
pub struct Slurm(());

impl Slurm {
    /// Also for a rented machine, which has a /run of its own.
    pub const START_MUNGE: &str = "install -d -o munge /run/munge; setpriv --reuid munge --regid munge \
        --clear-groups munged --force --log-file /run/munge/log --seed-file /run/munge/seed";
    /// In the config, it brings slurmdbd and its database in place of the jobcomp file.
    pub const ACCOUNTING: &str =
        "AccountingStorageType=accounting_storage/slurmdbd\nJobCompType=jobcomp/none\n";
    /// Commands for the node `$0`.
    pub const START_NODE: &str = "slurmd -b -N $0 </dev/null >/dev/null 2>&1";
    pub const STOP_NODE: &str = "kill -KILL $(cat /run/slurmd-$0.pid); rm /run/slurmd-$0.pid";

    /// Starts nodes `n1` and on, each with these cores and 2 GiB a core. Unless `extra_config` has
    /// partitions, all are in `main`.
    pub fn start(cores: &[u32], extra_config: &str) -> Self {
        let node = |cores: &u32| format!("CPUs={cores} RealMemory={}", cores * 2048);
        Self::start_nodes(&Vec::from_iter(cores.iter().map(node)), extra_config, "")
    }

    /// The same, with each node's settings and the text of gres.conf. `/tmp/gpu[0-3]` stand for devices.
    pub fn start_nodes(settings: &[String], extra_config: &str, gres: &str) -> Self {
        assert!(crate::is_inside(), "a cluster may only run inside polder_lab::live");
        shell(&format!("{PREPARE}{}", Self::START_MUNGE));
        if !gres.is_empty() {
            fs::write("/etc/slurm/gres.conf", gres).expect("it is a tmpfs");
        }
        let node = |(number, settings): (usize, &String)| {
            let port = 17000 + number;
            format!(
                "NodeName=n{number} NodeHostname=localhost NodeAddr=127.0.0.1 Port={port} {settings}\n"
            )
        };
        let nodes: String = (1..).zip(settings).map(node).collect();
        let has_partitions = extra_config.contains("PartitionName=");
        let main = if has_partitions { "" } else { "PartitionName=main Nodes=ALL Default=YES\n" };
        // Defaults apply only to the nodes that follow them.
        let (before, after) = if extra_config.starts_with("NodeName=DEFAULT") {
            (extra_config, "")
        } else {
            ("", extra_config)
        };
        let config = format!("{CONFIG}{before}\n{nodes}{after}\n{main}");
        fs::write("/etc/slurm/slurm.conf", config).expect("it is a tmpfs");
        let slurm = Self(());
        if extra_config.contains(Self::ACCOUNTING) {
            shell(START_DATABASE);
            wait_for("MariaDB", 90, || fs::exists("/tmp/mysql/socket").is_ok_and(|it| it));
            shell(&format!(
                "LD_PRELOAD=$(ls {OLDER_MARIADB_LIBRARY} 2>/dev/null || true) slurmdbd >/dev/null 2>&1"
            ));
            wait_for("slurmdbd", 90, || {
                shell("sacctmgr -i add cluster lab 2>&1 || true").contains("Adding")
            });
        }
        slurm.start_controller();
        (1..=settings.len())
            .for_each(|number| drop(shell(&format!("slurmd -N n{number} >/dev/null 2>&1"))));
        wait_for("the nodes to register", 60, || {
            shell("sinfo -h -N -o '%N %T' | sort -u").matches(" idle\n").count() == settings.len()
        });
        slurm
    }

    pub fn start_controller(&self) {
        shell("slurmctld >/dev/null 2>&1");
        wait_for("slurmctld to answer", 60, || shell("scontrol ping || true").contains("is UP"));
    }

    pub fn stop_controller(&self) {
        shell(
            "pid=$(cat /run/slurmctld.pid); kill $pid; while kill -0 $pid 2>/dev/null; do sleep 0.1; done",
        );
    }

    /// What a shell command that must succeed prints.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        shell(script)
    }

    /// Submits a job that sleeps, and gives its id. The options are shell words.
    #[track_caller]
    pub fn submit(&self, user: &str, options: &str, seconds: u32) -> u64 {
        self.try_submit(user, options, seconds).expect("sbatch takes it")
    }

    /// The error is what sbatch said.
    pub fn try_submit(&self, user: &str, options: &str, seconds: u32) -> Result<u64, String> {
        let sbatch =
            format!("sbatch --parsable -D / -o /dev/null {options} --wrap 'sleep {seconds}'");
        let said = shell(&format!(
            "setpriv --reuid {user} --regid {user} --init-groups {sbatch} 2>&1 || true"
        ));
        said.lines().last().and_then(|id| id.parse().ok()).ok_or(said)
    }

    /// Such as `PENDING`. For an array, that of its first task.
    pub fn job_state(&self, job: u64) -> String {
        shell(&format!("squeue -h -t all -j {job} -o %T | head -n 1")).trim().into()
    }

    /// Such as `idle+powered_down`, or nothing for a node that is not listed.
    pub fn node_state(&self, node: &str) -> String {
        shell(&format!("sinfo -h -N -n {node} -O StateComplete:60 | head -n 1")).trim().into()
    }

    /// The records of the jobs that have ended in any way but by completing.
    pub fn casualties(&self) -> Vec<String> {
        let ended = fs::read_to_string("/var/log/slurm/jobcomp").unwrap_or_default();
        ended
            .lines()
            .filter(|line| !line.contains("JobState=COMPLETED"))
            .map(str::to_owned)
            .collect()
    }
}

impl Drop for Slurm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let show = "tail -n 20 /var/log/slurm/controller; sinfo -N -O NodeList:30,StateComplete:40,Reason; squeue; scontrol show res";
            let _ = Command::new("sh").args(["-c", show]).status();
        }
    }
}

#[track_caller]
fn shell(script: &str) -> String {
    output_of(Command::new("sh").args(["-ec", script]))
}
