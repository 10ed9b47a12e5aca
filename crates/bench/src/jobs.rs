//! `polder job` and the portal on real HTCondor daemons, beside HTCondor's own tools and curl.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use polder_lab::{Pool, certificates, output_of, sandboxed, wait_for};

use crate::process::{peak_mb, polder_program};

const PARTS: [&str; 5] = ["results", "accept", "overhead", "upload", "crowd"];
const URL: &str = "https://localhost:8440";
const CONFIG: &str = "[portal]\nrequire_slot_users = false\ncertificate_file = '/tmp/tls/host.pem'\n\
    key_file = '/tmp/tls/host.key'\n[jobs]\nportal_ca_file = '/tmp/tls/ca.pem'\nmax_package = '3GB'";
/// It names its outputs, as a section does: HTCondor delays a job that does not by a second.
const BARE: &str = "executable = /bin/true\nshould_transfer_files = yes\n\
    transfer_output_files = \"\"\nrequest_memory = 128\nlog = bare.log";

/// Each part has a pool of its own.
pub fn run(root: &Path) -> Result<()> {
    for part in PARTS {
        let status =
            sandboxed(root, &std::env::current_exe()?).args(["jobs-inside", part]).status()?;
        ensure!(status.success(), "the part {part} failed");
    }
    Ok(())
}

pub fn run_inside(part: &str) -> Result<()> {
    let farm = Farm::start()?;
    match part {
        "results" => results(&farm),
        "accept" => accept(&farm),
        "overhead" => overhead(&farm),
        "upload" => upload(&farm),
        _ => crowd(&farm),
    }
}

struct Farm {
    pool: Pool,
    polder: PathBuf,
    portal: u32,
}

impl Farm {
    fn start() -> Result<Self> {
        certificates();
        let (pool, polder) = (Pool::start(""), polder_program()?);
        for (user, folder) in
            [("alice", "/tmp/alice"), ("alice", "/tmp/alice/ana"), ("portal", "/tmp/portal")]
        {
            pool.run(&["install", "-d", "-o", user, folder]);
        }
        fs::write("/tmp/polder.toml", CONFIG)?;
        let mut farm = Self { pool, polder, portal: 0 };
        farm.portal =
            farm.command("portal", "portal").stderr(File::create("/tmp/portal.log")?).spawn()?.id();
        wait_for("the portal", 30, || {
            fs::read_to_string("/tmp/portal.log").is_ok_and(|log| log.contains(URL))
        });
        Ok(farm)
    }

    fn tool(&self, account: &str, program: impl AsRef<Path>, arguments: &str) -> Command {
        let (mut command, home) =
            (self.pool.command_as(account, program.as_ref()), format!("/tmp/{account}"));
        command.args(arguments.split(' ')).current_dir(&home).env("HOME", home);
        command
    }

    fn command(&self, account: &str, arguments: &str) -> Command {
        self.tool(account, &self.polder, &format!("--config /tmp/polder.toml {arguments}"))
    }

    fn token(&self, user: &str) -> String {
        output_of(&mut self.command("portal", &format!("portal token create {user}")))
            .trim()
            .to_owned()
    }

    fn local_client(&self, token: &str, arguments: &str) -> Command {
        let mut command = self.command("alice", arguments);
        command.env("POLDER_PORTAL", URL).env("POLDER_TOKEN", token);
        command
    }

    fn bare(&self, rest: &str) -> Result<Command> {
        fs::write("/tmp/bare.sub", format!("{BARE}\n{rest}\n"))?;
        Ok(self.tool("alice", "condor_submit", "-terse /tmp/bare.sub"))
    }

    fn empty_queue(&self) {
        self.pool.lines(&["condor_rm", "-all"]);
        wait_for("the queue to empty", 600, || self.pool.count_jobs("true") == 0);
    }
}

fn seconds(command: &mut Command) -> f64 {
    let started = Instant::now();
    output_of(command);
    started.elapsed().as_secs_f64()
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// An analysis with a venv and 30 MB of calibration, from 200 files to one sum.
fn results(farm: &Farm) -> Result<()> {
    const PREPARE: &str = r#"python3 -m venv --without-pip ana/.venv
        head -c 30000000 /dev/urandom >ana/calibration
        for n in $(seq 200); do echo $n >$n.dat; done; ls "$PWD"/*.dat >list
        echo 'import sys; print(sum(int(open(f).read()) for f in sys.argv[1:]), file=open("sum", "w"))' >ana/ana.py"#;
    farm.pool.add_worker("n1", 4, "");
    farm.pool.wait_for_workers(1);
    output_of(farm.tool("alice", "sh", "-ec").arg(PREPARE));
    let options = "--split list --files-per-section 10 --output out --wait --merge";
    let merge = "awk '{sum += $1} END {print sum}' {files} >total";
    let mut submit = farm.command("alice", &format!("job submit ana {options}"));
    let time = seconds(submit.args([merge, "--", "python", "ana.py", "{files}"]));
    ensure!(fs::read_to_string("/tmp/alice/total")? == "20100\n", "the merged sum is wrong");
    let archives = (1..=20).map(|n| fs::metadata(format!("/tmp/alice/out/ana-1-{n:02}.tar.gz")));
    let bytes: u64 = archives.map(|it| Ok(it?.len())).sum::<Result<_>>()?;
    println!(
        "One command gave the merged result in {time:.0} s, and 20 archives of {bytes} bytes in all"
    );
    Ok(())
}

fn accept(farm: &Farm) -> Result<()> {
    println!("10,000 sections: seconds to be accepted, and for their status");
    let row = |name: &str, submit: &mut Command, status: &mut Command| {
        let accepted = seconds(submit);
        println!(
            "  {name:34} {accepted:6.2} {:6.2}",
            median((0..5).map(|_| seconds(status)).collect())
        );
        farm.empty_queue();
    };
    let condor_q = || farm.tool("alice", "condor_q", "-batch");
    row("condor_submit, condor_q", &mut farm.bare("queue 10000")?, &mut condor_q());
    row("the same as a factory", &mut farm.bare("max_idle = 500\nqueue 10000")?, &mut condor_q());
    fs::write(
        "/tmp/list",
        (0..100_000).map(|n| format!("/store/run7/{n}.root\n")).collect::<String>(),
    )?;
    let (submit, token) = ("job submit ana --sections 10000", farm.token("user"));
    let (plain, status) =
        (format!("{submit} -- true"), |job| format!("job status {job} --sections"));
    row(
        "polder, direct",
        &mut farm.command("alice", &plain),
        &mut farm.command("alice", &status(1)),
    );
    row(
        "polder, portal",
        &mut farm.local_client(&token, &plain),
        &mut farm.local_client(&token, &status(1)),
    );
    let split = format!("{submit} --split /tmp/list -- true");
    row(
        "polder, portal, 100,000 files",
        &mut farm.local_client(&token, &split),
        &mut farm.local_client(&token, &status(2)),
    );
    let run = seconds(&mut farm.command("alice", &format!("{submit} --local --wait -- true")));
    let ended = seconds(&mut farm.command("alice", &status(2)));
    println!(
        "  {:34} {:6} {ended:6.2}  (run locally in {run:.0} s)",
        "polder, all 10,000 done", ""
    );
    Ok(())
}

fn overhead(farm: &Farm) -> Result<()> {
    farm.pool.add_worker("n1", 1, "");
    farm.pool.wait_for_workers(1);
    println!("`true` on one core: seconds from submission to the last result");
    for (count, repeats) in [(1, 9), (100, 3)] {
        let (mut bare, mut sections) = (Vec::new(), Vec::new());
        for _ in 0..repeats {
            let _ = fs::remove_file("/tmp/alice/bare.log");
            let submitted = seconds(&mut farm.bare(&format!("queue {count}"))?);
            bare.push(submitted + seconds(&mut farm.tool("alice", "condor_wait", "bare.log")));
            farm.settle();
            let submit =
                format!("job submit ana --sections {count} --output out --wait -- /bin/true");
            sections.push(seconds(&mut farm.command("alice", &submit)));
            farm.settle();
        }
        let (bare, sections) = (median(bare), median(sections));
        let each = (sections - bare) / f64::from(count);
        println!(
            "  {count:3} in a row: bare jobs {bare:6.2}, sections {sections:6.2}, {each:+.2} for each"
        );
    }
    Ok(())
}

impl Farm {
    /// So that no run inherits the claim of the one before.
    fn settle(&self) {
        wait_for("the worker to be free", 120, || {
            self.pool.lines(&["condor_status", "-af", "Cpus", "State"]) == ["1 Unclaimed"]
        });
    }
}

fn upload(farm: &Farm) -> Result<()> {
    farm.pool.run(&["sh", "-c", "head -c 2000000000 /dev/urandom >/tmp/alice/ana/data"]);
    let token = farm.token("user");
    let mut curl = farm.tool(
        "alice",
        "curl",
        &format!("-fsS --cacert /tmp/tls/ca.pem -T ana/data {URL}/v1/scratch/file?path=data"),
    );
    curl.args(["--oauth2-bearer", &token]);
    println!("2 GB of random bytes over TLS: seconds, and peak MB of client and portal");
    let clients = [
        ("curl", curl),
        ("polder scratch put", farm.local_client(&token, "scratch put ana/data")),
        ("polder job submit", farm.local_client(&token, "job submit ana -- true")),
    ];
    for (name, mut command) in clients {
        let (started, mut client, mut peak) =
            (Instant::now(), command.stdout(Stdio::null()).spawn()?, 0.0);
        while client.try_wait()?.is_none() {
            peak = peak_mb(client.id()).unwrap_or(peak);
            sleep(Duration::from_millis(10));
        }
        ensure!(client.wait()?.success(), "{name} failed");
        let (time, portal) =
            (started.elapsed().as_secs_f64(), peak_mb(farm.portal).context("the portal died")?);
        println!("  {name:20} {time:6.1} {peak:6.1} {portal:6.1}");
        farm.local_client(&token, "scratch rm data").output()?;
    }
    Ok(())
}

/// Starts them all, and prints how many failed, and the median and longest time.
fn at_once(name: &str, commands: impl Iterator<Item = Command>) -> Result<()> {
    let start = |mut command: Command| {
        Ok((Instant::now(), command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?))
    };
    let finish = |(started, child): (Instant, Child)| {
        std::thread::spawn(move || {
            let Ok(output) = child.wait_with_output() else { return (false, 0.0) };
            if !output.status.success() {
                eprint!("{}", String::from_utf8_lossy(&output.stderr));
            }
            (output.status.success(), started.elapsed().as_secs_f64())
        })
    };
    let waiters: Vec<_> =
        commands.map(|command| start(command).map(finish)).collect::<Result<_>>()?;
    let (outcomes, times): (Vec<_>, Vec<_>) =
        waiters.into_iter().map(|waiter| waiter.join().unwrap_or_default()).unzip();
    let (failed, longest) = (
        outcomes.iter().filter(|outcome| !**outcome).count(),
        times.iter().copied().fold(0.0, f64::max),
    );
    println!("  {name:28} {failed:4} {:6.1} {longest:6.1}", median(times));
    Ok(())
}

fn crowd(farm: &Farm) -> Result<()> {
    const USERS: usize = 200;
    println!("{USERS} users at once, 400 sections each: failures, and median and longest seconds");
    let bare: Vec<_> =
        (0..USERS).map(|_| farm.bare("max_idle = 500\nqueue 400")).collect::<Result<_>>()?;
    at_once("condor_submit, factories", bare.into_iter())?;
    at_once(
        "condor_q",
        (1..=USERS).map(|cluster| farm.tool("alice", "condor_q", &cluster.to_string())),
    )?;
    farm.empty_queue();
    let tokens: Vec<_> = (0..USERS).map(|user| farm.token(&format!("user{user}"))).collect();
    let started = Instant::now();
    at_once(
        "polder job submit",
        tokens
            .iter()
            .map(|token| farm.local_client(token, "job submit ana --sections 400 -- true")),
    )?;
    let factories =
        || farm.pool.lines(&["condor_q", "-allusers", "-factory", "-af", "ClusterId"]).len();
    wait_for("the schedd to have every job", 600, || factories() == USERS);
    println!("  the schedd had them all after {:.1} s", started.elapsed().as_secs_f64());
    farm.pool.add_worker("n1", 4, "");
    let newest = |token: &String| {
        let jobs: serde_json::Value =
            serde_json::from_str(&output_of(&mut farm.local_client(token, "--json job list")))?;
        jobs["jobs"].get(0).cloned().context("a user has no job")
    };
    let jobs: Vec<_> = tokens.iter().map(newest).collect::<Result<_>>()?;
    let status = |(token, job): (&String, &serde_json::Value)| {
        farm.local_client(token, &format!("job status {}", job["id"]))
    };
    at_once("polder job status", tokens.iter().zip(&jobs).map(status))?;
    sleep(Duration::from_secs(90));
    at_once("the same, 90 s later", tokens.iter().zip(&jobs).map(status))?;
    let jobs: Vec<_> = tokens.iter().map(newest).collect::<Result<_>>()?;
    let sum =
        |state: &str| jobs.iter().filter_map(|job| job["counts"][state].as_u64()).sum::<u64>();
    let factories = factories();
    let (total, done, failed, peak) =
        (sum("total"), sum("done"), sum("failed"), peak_mb(farm.portal).unwrap_or_default());
    println!(
        "  {total} sections in {factories} factories; {done} done, {failed} failed; the portal's peak is {peak:.0} MB"
    );
    Ok(())
}
