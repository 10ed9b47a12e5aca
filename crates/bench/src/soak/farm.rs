//! The pool, the cloud and polder's config for them, with every time cut down to seconds.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{fmt, fs};

use anyhow::Result;
use jiff::Timestamp;
use polder_lab::{Dialect, FakeCloud, Nat, Pool, RIGHT_TO_DRAIN, SERVICE_ACCOUNT};

use super::daemon::{CONFIG, Polder, printed_by};
use super::events;

/// Their names, cores and own config. `far` is behind NAT, only the `pc`s sleep, and `pc2` can sleep
/// through a flood. None gives a job time to retire, so a wrong drain or sleep shows as an eviction.
pub const WORKERS: [(&str, u32, &str); 8] = [
    ("far", 4, ""),
    ("n1", 4, ""),
    ("n2", 1, ""),
    ("n3", 1, ""),
    ("n4", 1, ""),
    ("n5", 1, ""),
    ("pc1", 4, ""),
    ("pc2", 4, "START = TARGET.NeedsLicence =?= true"),
];
pub const RENTED_PREFIX: &str = "polder-w-";

const CENTRAL: &str = "\
ALLOW_ADVERTISE_STARTD = $(ALLOW_DAEMON), polder@test
ALLOW_ADVERTISE_MASTER = $(ALLOW_ADVERTISE_STARTD)
CLASSAD_LIFETIME = 60
MASTER_BACKOFF_CEILING = 10
MAX_DEFAULT_LOG = 100 Mb
";
const MAKE_KEY: &str = "mkdir -p /tmp/pool/central; umask 077; \
                        head -c 64 /dev/urandom | tee /tmp/rented >/tmp/pool/central/rented; \
                        chown polder /tmp/rented";

pub struct Farm {
    pub pool: Pool,
    pub cloud: FakeCloud,
}

/// What polder has done to the farm and not undone, as the pool and the cloud tell it.
pub struct InForce {
    held: BTreeSet<String>,
    drained: BTreeSet<String>,
    asleep: BTreeSet<String>,
    instances: BTreeSet<String>,
}

impl Farm {
    pub fn start(polder: &Polder) -> Result<Self> {
        let cloud = FakeCloud::start(Dialect::Gce, Path::new("/tmp"), Path::new("/"));
        printed_by(Command::new("chown").args([SERVICE_ACCOUNT, "/tmp/credentials"]))?;
        cloud.boot_for_real(&[]);
        printed_by(Command::new("sh").args(["-c", MAKE_KEY]))?;
        fs::write(CONFIG, cloud_config(&cloud))?;
        let (joining, packing) = (polder.ask("setup cloud")?, polder.ask("setup negotiator")?);
        let nat = Nat::start();
        let central =
            [CENTRAL, Nat::CENTRAL_CONFIG, RIGHT_TO_DRAIN, events::CONFIG, &joining, &packing];
        let pool = Pool::start(&central.concat());
        for (name, cores, own) in WORKERS {
            let config = format!("MASTER_UPDATE_INTERVAL = 10\n{own}");
            match name {
                "far" => nat.add_worker(&pool, name, cores, &config),
                _ => pool.add_worker(name, cores, &config),
            }
        }
        pool.wait_for_workers(WORKERS.len());
        let rule = polder.ask("setup worker")?;
        WORKERS.iter().for_each(|(name, ..)| pool.reconfigure(name, &rule));
        fs::write(CONFIG, cloud_config(&cloud) + &power_config(&pool))?;
        Ok(Self { pool, cloud })
    }

    /// Returns whether the worker was up.
    pub fn crash(&self, host: &str) -> Result<bool> {
        let words = in_turn(host, self.pool.crash_command(host));
        Ok(Command::new(&words[0]).args(&words[1..]).status()?.success())
    }

    pub fn boot(&self, host: &str) -> Result<()> {
        let words = in_turn(host, self.pool.start_command(host, ""));
        printed_by(Command::new(&words[0]).args(&words[1..])).map(drop)
    }

    /// Returns whether it was running. Its master starts it again.
    pub fn kill_collector(&self) -> Result<bool> {
        let master = fs::read_to_string(self.pool.host_folder("central").join("run/master.pid"))?;
        let found = self.pool.lines(&["pgrep", "-P", master.trim(), "-f", "condor_collector"]);
        Ok(!found.is_empty() && Command::new("kill").arg("-KILL").args(found).status()?.success())
    }

    /// A hold counts if it reaches past `moment`, so that one which merely lapsed is not missed.
    pub fn in_force(&self, moment: Timestamp) -> InForce {
        let is_held = format!("(PolderHoldUntil ?: 0) > {}", moment.as_second());
        let columns = ["-af", "Machine", &is_held, "Draining =?= true"];
        let query = ["condor_status", "-constraint", "PartitionableSlot"];
        let rows = self.pool.lines(&[&query[..], &columns].concat());
        let machines = |is_it: fn(&str) -> bool| -> BTreeSet<String> {
            let rows = rows.iter().filter_map(|row| row.split_once(' '));
            rows.filter(|(_, rest)| is_it(rest)).map(|(machine, _)| machine.to_owned()).collect()
        };
        let own = BTreeSet::from(WORKERS.map(|(name, ..)| format!("{name}.test")));
        InForce {
            held: machines(|rest| !rest.starts_with("false")),
            drained: machines(|rest| !rest.ends_with("false")),
            asleep: &own - &machines(|_| true),
            instances: self.cloud.vms().into_iter().map(|vm| vm.name).collect(),
        }
    }

    pub fn keep_logs(&self, folder: &Path) -> Result<()> {
        let copy = "for log in pool/*/log disks/*/log; do \
                    [ ! -d $log ] || cp -r $log \"$0/$(basename $(dirname $log))\"; done";
        printed_by(Command::new("sh").args(["-c", copy]).arg(folder).current_dir("/tmp")).map(drop)
    }
}

/// polder and the soak both switch workers, and two masters must not start at once.
fn in_turn(host: &str, command: Vec<String>) -> Vec<String> {
    [vec!["flock".into(), "--close".into(), format!("/tmp/{host}.lock")], command].concat()
}

/// A wide job fits no rented machine, so it needs a hold. The root has Slurm's tools too, so
/// without `batch` polder cannot choose while the collector is down, and will not start.
fn cloud_config(cloud: &FakeCloud) -> String {
    format!(
        "batch = 'htcondor'\ninterval = '2s'\n\
         [cloud]\nmax_cores = 4\nmax_wait = '10s'\nassumed_run_time = '2m'\nbudget.day = '$10'\n\
         grace = '20s'\ncool_down = '20s'\n\
         [cloud.join]\ncollector = '127.0.0.1'\ntrust_domain = 'pool.test'\n\
         signing_key_file = '/tmp/rented'\njob_lease = '30s'\n\
         [cloud.providers.fake]\nzones = {:?}\n{}\
         prices.spot = {{ core = '$0.01/h', memory_gib = '$0.002/h' }}\n\
         prices.disk_gib = '$0.05/month'\n\
         [[cloud.templates]]\nname = 'w'\nprovider = 'fake'\nimage = 'worker'\nboot_time = '10s'\n\
         boot_timeout = '90s'\nidle_time = '6s'\nshapes = [{{ cores = 2, memory = '2GiB' }}]\n",
        Dialect::Gce.zones(),
        cloud.provider_keys,
    )
}

fn power_config(pool: &Pool) -> String {
    format!(
        "[power]\ntimeout = '10s'\nsilent_after = '30s'\n\
         [[power.machines]]\nnames = ['pc*']\nidle_time = '8s'\nmin_uptime = 0\nshutdown_time = 0\n\
         keyboard_idle = 0\nboot_timeout = '60s'\n\
         sleep = 'command'\nsleep_command = {:?}\nwake = 'command'\nwake_command = {:?}\n",
        in_turn("{host}", pool.stop_command("{host}")),
        in_turn("{host}", pool.start_command("{host}", "")),
    )
}

impl InForce {
    pub fn has_every_lever(&self) -> bool {
        [&self.held, &self.asleep, &self.instances].iter().all(|it| !it.is_empty())
    }

    pub fn is_nothing(&self) -> bool {
        [&self.held, &self.drained, &self.asleep, &self.instances].iter().all(|it| it.is_empty())
    }
}

impl fmt::Display for InForce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { held, drained, asleep, instances } = self;
        write!(f, "held {held:?}, drained {drained:?}, asleep {asleep:?}, rented {instances:?}")
    }
}
