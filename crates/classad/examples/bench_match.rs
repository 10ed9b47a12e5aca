//! `bench_match SLOTS_FILE` times single matches beside HTCondor's library, then a large table made
//! of those slots beside single matches. It needs `python3` with HTCondor's bindings.

mod common;

use std::hint::black_box;
use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use polder_classad::{Ad, Expr, MatchTable, matches};
use rustix::time::{ClockId, clock_gettime};

const JOB: &str = r#"[ Owner = "alice"; ProjectName = "Physics"; JobUniverse = 5; RequestCpus = 1;
    ImageSize = 100000; DiskUsage = 1000; RequestDisk = DiskUsage;
    RequestMemory = ifThenElse(MemoryUsage isnt undefined, MemoryUsage, (ImageSize + 1023) / 1024);
    Requirements = (TARGET.Arch == "X86_64") && (TARGET.OpSys == "LINUX") &&
        (TARGET.Disk >= RequestDisk) && (TARGET.Memory >= RequestMemory) && (TARGET.HasFileTransfer) ]"#;

/// Prints the number of matches, then the seconds for one match, and for one between the same ads
/// with `Requirements = true`, which is the overhead.
const PEER: &str = r#"
import sys, time, htcondor2, classad2
lines = sys.stdin.readlines()
real, trivial = ([classad2.ClassAd(line) for line in lines] for _ in range(2))
for ad in trivial: ad["Requirements"] = True
def seconds(job, *slots):
    start = time.thread_time()
    for _ in range(10):
        for slot in slots: job.symmetricMatch(slot)
    return (time.thread_time() - start) / 10 / len(slots)
rounds = [(seconds(*real), seconds(*trivial)) for _ in range(30)]
print(sum(real[0].symmetricMatch(slot) for slot in real[1:]), *map(min, zip(*rounds)))
"#;

fn main() -> Result<()> {
    let path = std::env::args().nth(1).context("usage: bench_match SLOTS_FILE")?;
    let mut slots = common::read_slots(&path)?;
    ensure!(!slots.is_empty(), "{path} holds no Machine ads");
    // HTCondor's clock cannot be set, so each slot's deadlines move to the present instead.
    let now = jiff::Timestamp::now().as_second();
    for slot in &mut slots {
        let age = now - slot.eval("MyCurrentTime", None, now).as_int().unwrap_or(now);
        shift(slot, &["GLIDEIN_ToRetire", "GLIDEIN_ToDie"], age);
    }
    let job = Ad::parse(JOB)?;
    single_matches(&job, &slots, now)?;
    table(&job, &slots, 500, 1000, now)?;
    table(&job, &slots, 5000, 10_000, now)
}

fn single_matches(job: &Ad, slots: &[Ad], now: i64) -> Result<()> {
    let count = || slots.iter().filter(|slot| matches(black_box(job), slot, now)).count();
    let rounds = (0..30).map(|_| timed(|| (0..10).map(|_| count()).sum::<usize>()).1);
    let ours = rounds.fold(f64::INFINITY, f64::min) / 10.0 / slots.len() as f64;

    let mut python = Command::new("python3");
    python.args(["-c", PEER]).env("CONDOR_CONFIG", "ONLY_ENV");
    let mut python = python
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run python3")?;
    let lines: String = [job].into_iter().chain(slots).map(|ad| format!("{ad}\n")).collect();
    let written = python.stdin.take().context("no pipe")?.write_all(lines.as_bytes());
    let output = python.wait_with_output()?;
    ensure!(written.is_ok() && output.status.success(), "python3 needs HTCondor's bindings");
    let figures: Vec<f64> = String::from_utf8(output.stdout)?
        .split_whitespace()
        .map(str::parse)
        .collect::<Result<_, _>>()?;
    let [matched, whole, overhead] = figures[..].try_into()?;
    ensure!(matched == count() as f64, "HTCondor matches {matched} slots, polder {}", count());

    println!("One match, in CPU time ({matched} of {} slots match):", slots.len());
    println!("  polder    {:6.2} µs", ours * 1e6);
    println!(
        "  HTCondor  {:6.2} µs, after taking off {:.2} µs of overhead",
        (whole - overhead) * 1e6,
        overhead * 1e6
    );
    println!("  polder is {:.1} times as fast", (whole - overhead) / ours);
    Ok(())
}

/// Every slot has its own name, disk and deadlines, and every job its own requests.
fn table(job: &Ad, samples: &[Ad], job_count: usize, slot_count: usize, now: i64) -> Result<()> {
    let kinds = slot_count / 50;
    let slot = |index: usize| {
        let kind = index % kinds;
        let mut slot = samples[kind % samples.len()].clone();
        slot.insert_value("Machine", &*format!("node{index}"));
        shift(&mut slot, &["Memory"], kind as i64);
        shift(
            &mut slot,
            &["Disk", "KeyboardIdle", "GLIDEIN_ToRetire", "GLIDEIN_ToDie"],
            index as i64,
        );
        slot
    };
    let requirements = job.get("Requirements").context("the job has requirements")?;
    let job = |index: usize| {
        let mut job = job.clone();
        shift(&mut job, &["ImageSize", "DiskUsage"], index as i64 * 500);
        job.insert_value("RequestCpus", [1, 1, 4, 8][index % 4]);
        job.insert_value("ProjectName", &*format!("Project{}", index % 50));
        job.insert_value("JobDurationCategory", ["Medium", "Medium", "Long"][index % 3]);
        let extra = match index % 50 {
            0..10 => format!("Machine != \"node{index}\""),
            10 => format!("(Machine == \"node{index}\" || Machine == \"node{}\")", index * 2),
            _ => "true".into(),
        };
        job.insert("Requirements", Expr::parse(&format!("{requirements} && {extra}"))?);
        Ok(job)
    };
    let slots: Vec<_> = (0..slot_count).map(slot).collect();
    let jobs: Vec<_> = (0..job_count).map(job).collect::<Result<_>>()?;

    let (table, seconds) = timed(|| MatchTable::new(&jobs, &slots, now));
    let sample: Vec<_> = (0..job_count).step_by(job_count / 20 + 1).collect();
    let agrees = |job: &usize| {
        (0..slot_count).all(|it| table.matches(*job, it) == matches(&jobs[*job], &slots[it], now))
    };
    let (agreed, sample_seconds) = timed(|| sample.iter().all(agrees));
    ensure!(agreed, "the table differs from single matches");
    let matching: usize = (0..job_count).map(|job| table.count(job)).sum();
    println!("{job_count} jobs by {slot_count} slots of {kinds} kinds ({matching} pairs match):");
    println!("  table         {seconds:6.3} s");
    let pair_by_pair = sample_seconds * job_count as f64 / sample.len() as f64;
    println!("  pair by pair  {pair_by_pair:6.1} s, scaled from {} jobs", sample.len());
    Ok(())
}

fn shift(ad: &mut Ad, names: &[&str], by: i64) {
    for name in names {
        if let Some(value) = ad.eval(name, None, 0).as_int() {
            ad.insert_value(name, value + by);
        }
    }
}

/// The result, and the CPU seconds that it took.
fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = clock_gettime(ClockId::ThreadCPUTime);
    let result = black_box(work());
    let spent = clock_gettime(ClockId::ThreadCPUTime) - start;
    (result, spent.tv_sec as f64 + spent.tv_nsec as f64 / 1e9)
}
