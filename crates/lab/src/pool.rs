//! A small HTCondor pool on loopback, secured as sites do: a shared port, tokens only, and workers
//! that hold no signing key. Core counts are pretended, so its jobs should only sleep.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::wait_for;

pub(crate) const CENTRAL_CONFIG: &str = "/tmp/pool/central/condor_config";

const EVERY_HOST: &str = "\
RELEASE_DIR = /usr
LIB = /usr/lib/condor
LIBEXEC = /usr/libexec/condor
LOCK = $(LOCAL_DIR)/lock
RUN = $(LOCAL_DIR)/run
CONDOR_HOST = 127.0.0.1
NETWORK_INTERFACE = 127.0.0.1
ENABLE_IPV6 = false
USE_SHARED_PORT = true
SHARED_PORT_PORT = 0
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
UID_DOMAIN = test
TRUST_UID_DOMAIN = true
SEC_PASSWORD_DIRECTORY = $(LOCAL_DIR)
SEC_TOKEN_POOL_SIGNING_KEY_FILE = $(LOCAL_DIR)/no-key
TRUST_DOMAIN = pool.test
SEC_TOKEN_DIRECTORY = /tmp/pool/tokens/$(USERNAME)
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = IDTOKENS
SEC_READ_AUTHENTICATION = OPTIONAL
ALLOW_READ = *
# A worker with a card of its own connects from another address than it advertises.
ALLOW_WRITE = *@test, condor@*, execute-side@matchsession
ALLOW_NEGOTIATOR = condor@*
ALLOW_DAEMON = condor@*
ALLOW_ADMINISTRATOR = $(ALLOW_DAEMON)
BASE_CGROUP =
ENABLE_KERNEL_TUNING = false
UPDATE_INTERVAL = 5
SCHEDD_INTERVAL = 2
SCHEDD_MIN_INTERVAL = 1
# A schedd and a negotiator that call each other at once may both wait 20 s.
SCHEDD_SEND_RESCHEDULE = false
PERIODIC_EXPR_INTERVAL = 2
EVENT_LOG = $(LOG)/events
EVENT_LOG_MAX_SIZE = 0
";

/// The account that polder runs as. It is no administrator of the pool, nor of this host.
pub const SERVICE_ACCOUNT: &str = "polder";
/// HTCondor's tools, each of which runs as that account.
pub const SERVICE_TOOLS: &str = "/tmp/pool/tools";
/// For the central manager: the right that the manual lists for closing machines.
pub const RIGHT_TO_DRAIN: &str =
    "ALLOW_ADMINISTRATOR_COLLECTOR = $(ALLOW_ADMINISTRATOR), polder@test\n";
/// Lets a host authenticate others.
pub const SIGNING_KEY: &str = "SEC_TOKEN_POOL_SIGNING_KEY_FILE = /tmp/pool/tokens/POOL\n";

/// Stands for the `sudo` through which a site lets polder's drivers switch machines.
const AS_ROOT: [&str; 6] = ["/tmp/pool/as-root", "--reuid", "0", "--regid", "0", "--clear-groups"];
/// Makes the signing key, each account's token, and what runs programs as another account.
const PREPARE: &str = r#"
set -e
install -d -m 755 /tmp/pool /tmp/pool/tokens /tmp/pool/tools
install -m 4755 /usr/bin/setpriv /tmp/pool/as-root
cd /tmp/pool/tools
printf '#!/bin/sh\nexec setpriv --reuid polder --regid polder --clear-groups "${0##*/}" "$@"\n' >run
chmod 755 run
for tool in /usr/bin/condor_* /usr/sbin/condor_*; do ln -s run "${tool##*/}"; done
cd /tmp/pool/tokens
umask 077
head -c 48 /dev/urandom | base64 >POOL
printf 'TRUST_DOMAIN = pool.test\nSEC_TOKEN_POOL_SIGNING_KEY_FILE = %s/POOL\n' "$PWD" >config
ln -s condor root
for user in condor alice bob portal polder; do
  mkdir $user
  CONDOR_CONFIG=$PWD/config condor_token_create -identity $user@test >$user/token
  [ $user = condor ] || chown -R $user $user
done
"#;

const THIS_BOOT: &str = "include : $(LOCAL_DIR)/this_boot\n";

const CENTRAL: &str = "\
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_MIN_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_UPDATE_INTERVAL = 5
SHARED_PORT_PORT = 9618
# The one right that the manual lists for holds.
ALLOW_DAEMON_COLLECTOR = $(ALLOW_DAEMON), polder@test
";

const WORKER: &str = "\
DAEMON_LIST = MASTER STARTD
STARTER_LIST = STARTER
RUNBENCHMARKS = false
POLLING_INTERVAL = 1
POLDER_FETCH_INTERVAL = 3
# The real console is outside the sandbox. A device's name is taken to lie in /dev.
CONSOLE_DEVICES = ..$(LOCAL_DIR)/keyboard
";

/// The first argument of these scripts is the host's folder. A master takes its daemons with it.
const STOP: &str = r#"
master=$(cat "$1/run/master.pid" 2>/dev/null) || exit 0
kill -TERM "$master" 2>/dev/null
while kill -0 "$master" 2>/dev/null; do sleep 0.1; done
rm -f "$1/run/master.pid"
"#;
const CUT_POWER: &str = r#"
master=$(cat "$1/run/master.pid" 2>/dev/null) || exit 0
kill -STOP "$master"
kill -KILL $(pgrep -P "$master") "$master"
while kill -0 "$master" 2>/dev/null; do sleep 0.1; done
rm -f "$1/run/master.pid"
"#;
/// Each process is stopped before its children are listed, so that none is missed or reports.
const CRASH: &str = r#"
master=$(cat "$1/run/master.pid" 2>/dev/null) && kill -0 "$master" 2>/dev/null || exit
tree() { kill -STOP "$1" && echo "$1" && for child in $(pgrep -P "$1"); do tree "$child"; done; }
kill -KILL $(tree "$master" 2>/dev/null) 2>/dev/null
while kill -0 "$master" 2>/dev/null; do sleep 0.1; done
rm -f "$1/run/master.pid"
"#;
/// The second argument is config for this run alone.
const START: &str = r#"
kill -0 "$(cat "$1/run/master.pid" 2>/dev/null)" 2>/dev/null && exit 0
printf '%s\n' "$2" >"$1/this_boot"
export CONDOR_CONFIG="$1/condor_config"
setsid $(cat "$1/enter" 2>/dev/null) condor_master -pidfile "$1/run/master.pid" </dev/null >/dev/null 2>&1 || exit
until [ -s "$1/run/master.pid" ]; do sleep 0.1; done
"#;

/// A running pool. It ends with the sandbox.
pub struct Pool {
    submissions: AtomicU32,
    cards: AtomicU32,
}

impl Pool {
    /// Starts a collector, a negotiator with a 2 s cycle and a schedd, on the host `central`.
    pub fn start(extra_config: &str) -> Pool {
        assert!(crate::is_inside(), "a pool may only run inside polder_lab::live");
        let pool = Pool { submissions: AtomicU32::new(0), cards: AtomicU32::new(0) };
        output_of(Command::new("sh").args(["-c", PREPARE]));
        pool.add_host("central", &format!("{CENTRAL}{SIGNING_KEY}{extra_config}"));
        wait_for("the schedd to register", 90, || {
            !pool.lines(&["condor_status", "-schedd", "-af", "Name"]).is_empty()
        });
        pool
    }

    /// Starts `NAME.test`, with one partitionable slot and 2 GiB a core.
    pub fn add_worker(&self, name: &str, cores: u32, extra_config: &str) {
        let slots = format!("use FEATURE : PartitionableSlot\n{extra_config}");
        self.add_worker_with_slots(name, cores, &slots);
    }

    /// Starts `NAME.test`, whose config divides it into slots.
    pub fn add_worker_with_slots(&self, name: &str, cores: u32, config: &str) {
        let memory = cores * 2048;
        let size = format!("NUM_CPUS = {cores}\nMEMORY = {memory}");
        self.add_host(name, &format!("{WORKER}NETWORK_HOSTNAME = {name}.test\n{size}\n{config}"));
    }

    /// Makes a network card with a loopback address, and returns the config that puts a worker on
    /// it. A startd advertises the MAC of its card, whatever its config says.
    pub fn network_card(&self, mac: &str) -> String {
        let number = self.cards.fetch_add(1, Ordering::Relaxed) + 1;
        let (card, address) = (format!("card{number}"), format!("127.0.1.{number}"));
        self.run(&["ip", "link", "add", &card, "address", mac, "type", "veth"]);
        self.run(&["ip", "address", "add", &format!("{address}/32"), "dev", &card]);
        self.run(&["ip", "link", "set", &card, "up"]);
        format!("NETWORK_INTERFACE = {address}\n")
    }

    /// Adds to a host's config, and has its master reconfigure all its daemons.
    pub fn reconfigure(&self, name: &str, config: &str) {
        let folder = self.host_folder(name);
        let earlier = fs::read_to_string(folder.join("condor_config")).expect("the host exists");
        fs::write(folder.join("condor_config"), format!("{earlier}\n{config}\n"))
            .expect("it is writable");
        let master = fs::read_to_string(folder.join("run/master.pid")).expect("the master runs");
        self.run(&["kill", "-HUP", master.trim()]);
    }

    /// How often a worker's startd has been reconfigured.
    pub fn reconfigurations(&self, name: &str) -> usize {
        let log = fs::read_to_string(self.host_folder(name).join("log/StartLog"));
        log.expect("the startd keeps a log").matches("Got SIGHUP").count()
    }

    /// Makes a worker see a key pressed now.
    pub fn press_key(&self, name: &str) {
        output_of(Command::new("touch").arg(self.host_folder(name).join("keyboard")));
    }

    /// Shuts a host's daemons down, which withdraws their ads. It waits until they have gone.
    pub fn stop(&self, name: &str) {
        run_script(&self.stop_command(name));
    }

    /// Kills a host's daemons, so that their ads linger in the collector.
    pub fn cut_power(&self, name: &str) {
        run_script(&self.script(CUT_POWER, name));
    }

    /// Starts a stopped host, with config that lasts until it next stops. It leaves a running
    /// one alone.
    pub fn start_again(&self, name: &str, extra_config: &str) {
        run_script(&self.start_command(name, extra_config));
    }

    /// The program and arguments that do what [`Self::stop`] does. They hold no braces.
    pub fn stop_command(&self, name: &str) -> Vec<String> {
        self.script(STOP, name)
    }

    /// The program and arguments that kill a host's daemons and its jobs. They fail if it is down.
    pub fn crash_command(&self, name: &str) -> Vec<String> {
        self.script(CRASH, name)
    }

    /// The program and arguments that do what [`Self::start_again`] does.
    pub fn start_command(&self, name: &str, extra_config: &str) -> Vec<String> {
        [self.script(START, name), vec![extra_config.to_owned()]].concat()
    }

    /// The program and arguments that stop a host and start it again with other config.
    pub fn reboot_command(&self, name: &str, extra_config: &str) -> Vec<String> {
        [self.script(&format!("({STOP}){START}"), name), vec![extra_config.to_owned()]].concat()
    }

    fn script(&self, text: &str, host: &str) -> Vec<String> {
        let folder = self.host_folder(host).display().to_string();
        AS_ROOT
            .into_iter()
            .chain(["/bin/sh", "-c", text, "lab", &folder])
            .map(str::to_owned)
            .collect()
    }

    /// Starts a further schedd, named `NAME.test`.
    pub fn add_schedd(&self, name: &str, extra_config: &str) {
        let daemons = "DAEMON_LIST = MASTER SCHEDD";
        self.add_host(
            name,
            &format!("{daemons}\n{SIGNING_KEY}NETWORK_HOSTNAME = {name}.test\n{extra_config}"),
        );
        let full_name = format!("{name}.test");
        wait_for("the schedd to register", 90, || {
            self.lines(&["condor_status", "-schedd", "-af", "Name"]).contains(&full_name)
        });
    }

    /// Starts the collector and negotiator of another pool, and gives the config that joins it.
    pub fn add_pool(&self, name: &str, port: u16) -> String {
        let collector = format!("COLLECTOR_HOST = 127.0.0.1:{port}\n");
        self.add_host(
            name,
            &format!("{CENTRAL}{SIGNING_KEY}DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR\nSHARED_PORT_PORT = {port}\n{collector}"),
        );
        collector
    }

    /// Waits until the collector knows `count` machines.
    pub fn wait_for_workers(&self, count: usize) {
        wait_for("the workers to register", 90, || {
            let mut machines = self.lines(&["condor_status", "-af", "Machine"]);
            machines.sort();
            machines.dedup();
            machines.len() == count
        });
    }

    /// The folder of a host, with its `condor_config` and its `log` folder.
    pub fn host_folder(&self, name: &str) -> PathBuf {
        Path::new("/tmp/pool").join(name)
    }

    /// The process id of a daemon, such as `("n1", "condor_startd")`.
    pub fn daemon_pid(&self, host: &str, daemon: &str) -> u32 {
        let master = fs::read_to_string(self.host_folder(host).join("run/master.pid"));
        let master = master.expect("the master wrote its pid");
        let pid = output_of(Command::new("pgrep").args(["-P", master.trim(), "-f", daemon]));
        pid.trim().parse().expect("one such daemon runs")
    }

    /// Submits a description to the central schedd as `alice` or `bob`, and returns its cluster.
    pub fn submit(&self, user: &str, description: &str) -> u32 {
        self.submit_to("central", user, description)
    }

    /// Submits jobs that run until `file` exists on their worker.
    pub fn submit_until(&self, user: &str, file: &str, description: &str) -> u32 {
        let waits = format!("arguments = \"-c 'until [ -e {file} ]; do sleep 1; done'\"");
        self.submit(user, &format!("executable = /bin/sh\n{waits}\n{description}"))
    }

    /// Submits to the schedd of `host`. Jobs run `/bin/sleep` in 128 MiB unless told otherwise.
    pub fn submit_to(&self, host: &str, user: &str, description: &str) -> u32 {
        let file = format!("/tmp/job-{}.sub", self.submissions.fetch_add(1, Ordering::Relaxed));
        let defaults = "executable = /bin/sleep\ntransfer_executable = false\n\
                        should_transfer_files = yes\nrequest_memory = 128\nrequest_disk = 1024";
        fs::write(&file, format!("{defaults}\n{description}\n")).expect("/tmp is writable");
        let range = output_of(
            self.command_as(user, "condor_submit")
                .env("CONDOR_CONFIG", self.host_folder(host).join("condor_config"))
                .args(["-terse", &file]),
        );
        let cluster = range.split('.').next().and_then(|cluster| cluster.parse().ok());
        cluster.unwrap_or_else(|| panic!("condor_submit printed {range:?}"))
    }

    /// A command that runs as an ordinary user.
    pub fn command_as(&self, user: &str, program: impl AsRef<std::ffi::OsStr>) -> Command {
        as_account(user, program)
    }

    /// Runs a tool that must succeed, and returns what it printed.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        output_of(Command::new(arguments[0]).args(&arguments[1..]))
    }

    /// Runs a tool that commands a daemon, again and again until it succeeds. It fails while the collector
    /// lacks that daemon's ad or its master's, and when a busy startd drops the connection.
    pub fn insist(&self, arguments: &[&str]) {
        wait_for(&format!("{} to succeed", arguments[0]), 60, || {
            Command::new(arguments[0]).args(&arguments[1..]).status().is_ok_and(|it| it.success())
        });
    }

    /// The lines that a tool prints; none if it fails.
    pub fn lines(&self, arguments: &[&str]) -> Vec<String> {
        let output = Command::new(arguments[0]).args(&arguments[1..]).output();
        let stdout = output.expect("the tool is installed").stdout;
        String::from_utf8_lossy(&stdout).lines().map(str::to_owned).collect()
    }

    /// How many jobs of the central schedd satisfy a constraint.
    pub fn count_jobs(&self, constraint: &str) -> usize {
        let jobs = self.run(&["condor_q", "-allusers", "-constraint", constraint, "-af", "ProcId"]);
        jobs.lines().count()
    }

    /// How many jobs of a cluster have begun to run, by the central schedd's event log.
    pub fn started(&self, cluster: u32) -> usize {
        self.count_events(&format!("001 ({cluster:03}."))
    }

    /// How many jobs were evicted or lost their worker, by the central schedd's event log.
    pub fn evictions(&self) -> usize {
        ["004 (", "007 (", "022 ("].iter().map(|event| self.count_events(event)).sum()
    }

    fn count_events(&self, header: &str) -> usize {
        let log = fs::read_to_string(self.host_folder("central").join("log/events"));
        let log = log.expect("the schedd keeps an event log");
        log.lines().filter(|line| line.starts_with(header)).count()
    }

    fn add_host(&self, name: &str, config: &str) {
        let folder = self.host_folder(name);
        let parts = ["log", "spool", "execute", "lock", "run"].map(|part| folder.join(part));
        output_of(Command::new("install").args(["-d", "-o", "condor"]).args(parts));
        output_of(Command::new("touch").args(["-d", "1 day ago"]).arg(folder.join("keyboard")));
        let file = folder.join("condor_config");
        let text = format!("LOCAL_DIR = {}\n{EVERY_HOST}{config}\n{THIS_BOOT}", folder.display());
        fs::write(&file, text).expect("the host's folder is writable");
        self.start_again(name, "");
    }
}

/// A command that runs as polder's own account.
pub fn as_service(program: impl AsRef<std::ffi::OsStr>) -> Command {
    as_account(SERVICE_ACCOUNT, program)
}

fn as_account(user: &str, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--reuid", user, "--regid", user, "--init-groups"]).arg(program);
    command.env("HOME", format!("/home/{user}")).env("USER", user);
    command
}

fn run_script(arguments: &[String]) {
    output_of(Command::new(&arguments[0]).args(&arguments[1..]));
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let mut attempt =
        || command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let mut output = attempt();
    // On a busy machine a daemon may drop a connection during the handshake, before any command.
    for _ in 0..3 {
        if !output.status.success()
            && String::from_utf8_lossy(&output.stderr).contains("SECMAN:2007")
        {
            output = attempt();
        }
    }
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{stdout}{stderr}");
    stdout
}
