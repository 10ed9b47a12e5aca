//! The farms that the contract is tested on.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use polder_batch::htcondor::{self, HtCondor};
use polder_batch::{Adapter, Cluster, pbs, slurm};
use polder_control::Batch;
use polder_lab::{
    FakePbs, OpenPbs, PbsFlavour, Pool, SERVICE_TOOLS, Slurm, live, wait_for, with_openpbs,
};
use polder_model::{Resources, Seconds, Timestamp};
use polder_process::{Clock, SystemClock};
use polder_sim::{ManualFarm, Scenario, Setup};
use polder_tools::Severity;

use crate::races::{self, Site, Turnstile, sees_one_moment};
use crate::{CORES, Farm, OWNER, WIDE, jobs, keeps_the_contract, until};

const SECOND: Duration = Duration::from_secs(1);

impl Farm for (HtCondor, Pool) {
    fn batch(&mut self) -> &mut dyn Batch {
        &mut self.0
    }

    fn now(&self) -> Timestamp {
        SystemClock.now()
    }

    fn submit(&mut self, cores: u32) {
        self.1.submit("alice", &format!("arguments = 900\nrequest_cpus = {cores}\nqueue"));
    }

    fn tick(&mut self) {
        sleep(SECOND);
    }

    fn drain_as_administrator(&mut self) {
        self.1.insist(&["condor_drain", "-graceful", "-reason", "repair", "n1.test"]);
    }

    fn stop_server(&mut self) {
        self.1.cut_power("central");
    }
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_htcondor() {
    live(|| {
        let pool = Pool::start("");
        pool.add_worker(
            "n1",
            CORES,
            &format!("MAXJOBRETIREMENTTIME = 900\n{}", htcondor::worker_config()),
        );
        let settings =
            htcondor::Settings { tools_dir: Some(SERVICE_TOOLS.into()), ..Default::default() };
        keeps_the_contract(&mut (HtCondor::new(settings, Default::default()), pool));
    });
}

/// Waits until the collector shows `change` more jobs than before `act`.
fn change_claims(pool: &Pool, change: i64, act: impl FnOnce()) {
    let free = || {
        let free =
            pool.lines(&["condor_status", "-constraint", "PartitionableSlot", "-af", "Cpus"]);
        free[0].parse::<i64>().unwrap()
    };
    let before = free();
    act();
    wait_for("the collector to show it", 90, || free() == before - change);
}

impl Site for Pool {
    fn start(&self, count: u32) {
        change_claims(self, count.into(), || {
            _ = self.submit("alice", &format!("arguments = 900\nqueue {count}"))
        });
        wait_for("the schedd to show it", 90, || self.count_jobs("JobStatus == 1") == 0);
    }

    fn end_one(&self) {
        let running = self.lines(&[
            "condor_q",
            "-allusers",
            "-constraint",
            "JobStatus == 2",
            "-af:j",
            "Owner",
        ]);
        let id = running[0].split(' ').next().unwrap();
        change_claims(self, -1, || _ = self.run(&["condor_rm", id]));
    }

    fn queue_wide(&self) {
        self.submit("bob", &format!("arguments = 900\nrequest_cpus = {}\nqueue", races::CORES));
    }
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_htcondor_changing_between_calls() {
    live(|| {
        let pool = Pool::start("");
        pool.add_worker(
            "n1",
            races::CORES,
            &format!("CLAIM_WORKLIFE = 0\n{}", htcondor::worker_config()),
        );
        pool.wait_for_workers(1);
        let tools = ["condor_status", "condor_q", "condor_history", "condor_config_val"];
        let turnstile = Turnstile::new(Path::new("/usr/bin"), &tools);
        std::os::unix::fs::symlink(
            "/usr/sbin/condor_advertise",
            turnstile.folder().join("condor_advertise"),
        )
        .unwrap();
        let settings =
            htcondor::Settings { tools_dir: Some(turnstile.folder()), ..Default::default() };
        sees_one_moment(HtCondor::new(settings, Default::default()), &pool, &turnstile);
    });
}

impl Farm for (Cluster, Slurm) {
    fn batch(&mut self) -> &mut dyn Batch {
        &mut self.0
    }

    fn now(&self) -> Timestamp {
        SystemClock.now()
    }

    fn submit(&mut self, cores: u32) {
        self.1.submit("alice", &format!("-c {cores}"), 900);
    }

    fn tick(&mut self) {
        sleep(SECOND);
    }

    fn drain_as_administrator(&mut self) {
        self.1.run("scontrol update nodename=n1 state=drain reason=repair");
    }

    fn stop_server(&mut self) {
        self.1.stop_controller();
    }
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_slurm() {
    live(|| {
        keeps_the_contract(&mut (on_slurm(Default::default()), Slurm::start(&[CORES], "")));
    });
}

fn on_slurm(settings: slurm::Settings) -> Cluster {
    let power = (&Default::default(), Vec::new());
    slurm::cluster(&settings, &Default::default(), power, &Default::default(), Default::default())
        .unwrap()
}

impl Site for Slurm {
    fn start(&self, count: u32) {
        self.submit("alice", &format!("--array=1-{count}"), 900);
        wait_for("them to start", 60, || self.run("squeue -h -t PENDING").is_empty());
    }

    fn end_one(&self) {
        self.run("scancel $(squeue -h -t RUNNING -o %i | head -n 1)");
        wait_for("it to end", 60, || self.run("squeue -h -t COMPLETING").is_empty());
    }

    fn queue_wide(&self) {
        self.submit("bob", &format!("-c {}", races::CORES), 900);
    }
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_slurm_changing_between_calls() {
    live(|| {
        let slurm = Slurm::start(&[races::CORES], "");
        let turnstile = Turnstile::new(Path::new("/usr/bin"), &["sinfo", "squeue", "scontrol"]);
        let settings =
            slurm::Settings { tools_dir: Some(turnstile.folder()), ..Default::default() };
        sees_one_moment(on_slurm(settings), &slurm, &turnstile);
    });
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_slurm_tells_its_time_its_privacy_and_of_jobs_that_ran_between_two_cycles() {
    live(|| {
        let (slurm, mut cluster) = (Slurm::start(&[CORES], ""), on_slurm(Default::default()));
        let (before, time, after) = (SystemClock.now(), cluster.time(), SystemClock.now());
        assert!((Some(before)..=Some(after)).contains(&time), "{time:?}");
        let mut cycle = || {
            cluster.observe(SystemClock.now()).unwrap();
            (cluster.job_starts(SystemClock.now()).unwrap(), cluster.is_public())
        };
        assert_eq!(cycle(), (vec![], true));

        let (brief, withdrawn) =
            (slurm.submit("alice", "-c 2", 0), slurm.submit("bob", "--hold", 0));
        slurm.run(&format!("scancel {withdrawn}"));
        wait_for("the job to end", 60, || slurm.job_state(brief) == "COMPLETED");
        assert_eq!([cycle(), cycle()], [(vec![2], true), (vec![], true)]);

        slurm.stop_controller();
        slurm.run("echo PrivateData=jobs >>/etc/slurm/slurm.conf");
        slurm.start_controller();
        assert_eq!(cycle(), (vec![], false));
    });
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_slurm_gives_a_waiting_job_the_hyperthreads_that_it_will_get() {
    live(|| {
        let slurm =
            Slurm::start(&[2], "NodeName=DEFAULT Sockets=1 CoresPerSocket=1 ThreadsPerCore=2");
        let mut farm = (on_slurm(Default::default()), slurm);
        (0..2).for_each(|_| farm.submit(1));
        until(&mut farm, "two jobs of two CPUs", |it| jobs(it) == (vec![2], vec![2]));
    });
}

/// With the seconds that it has pretended to pass.
impl Farm for (Cluster, FakePbs, i64) {
    fn batch(&mut self) -> &mut dyn Batch {
        &mut self.0
    }

    fn now(&self) -> Timestamp {
        SystemClock.now() + Seconds(self.2)
    }

    fn submit(&mut self, cores: u32) {
        self.1.submit(if cores >= WIDE { "multi" } else { "batch" }, cores);
    }

    fn tick(&mut self) {
        self.2 += 1;
        self.1.schedule();
    }

    fn drain_as_administrator(&mut self) {
        self.1.state().nodes[0].is_offline = true;
    }

    fn stop_server(&mut self) {
        self.1.state().is_down = true;
    }
}

const FLAVOURS: [PbsFlavour; 3] = [PbsFlavour::Torque2, PbsFlavour::Torque6, PbsFlavour::OpenPbs];

fn on_pbs(tools: &Path) -> Cluster {
    let [ordinary_property, wide_property] = ["el9", "mc"].map(|it| Some(it.to_owned()));
    let tools_dir = Some(tools.into());
    let settings =
        pbs::Settings { tools_dir, ordinary_property, wide_property, ..Default::default() };
    let power = (&Default::default(), Vec::new());
    settings.cluster(&Default::default(), power, Default::default()).unwrap()
}

#[test]
fn the_stand_ins_for_torque_and_openpbs() {
    for flavour in FLAVOURS {
        let folder = tempfile::tempdir().unwrap();
        let fake = FakePbs::start(flavour, folder.path(), &[CORES]);
        keeps_the_contract(&mut (on_pbs(folder.path()), fake.clone(), 0));
        let mut properties = fake.state().nodes[0].properties.clone();
        properties.sort();
        assert_eq!(properties, ["avx", "el9"]);
    }
}

impl Farm for (Cluster, OpenPbs) {
    fn batch(&mut self) -> &mut dyn Batch {
        &mut self.0
    }

    fn now(&self) -> Timestamp {
        SystemClock.now()
    }

    fn submit(&mut self, cores: u32) {
        let queue = if cores >= WIDE { "multi" } else { "batch" };
        self.1.submit("alice", &format!("-q {queue} -l select=1:ncpus={cores}"), 900);
    }

    fn tick(&mut self) {
        sleep(SECOND);
    }

    fn drain_as_administrator(&mut self) {
        self.1.run("pbsnodes -o n1");
    }

    fn stop_server(&mut self) {
        self.1.run("qterm -t quick");
        wait_for("it to stop", 60, || self.1.run("qstat -B 2>/dev/null || true").is_empty());
    }
}

#[test]
#[ignore = "needs an installed OpenPBS: see docs/testing.md"]
fn real_openpbs_keeps_the_contract() {
    with_openpbs(|| {
        keeps_the_contract(&mut (on_pbs(Path::new(OpenPbs::TOOLS)), OpenPbs::start(&[CORES])))
    });
}

impl Site for OpenPbs {
    fn start(&self, count: u32) {
        (0..count).for_each(|_| _ = self.submit("alice", "", 900));
        wait_for("them to start", 60, || self.run("qselect -s Q").is_empty());
    }

    fn end_one(&self) {
        let job = self.run("qselect -s R | head -n 1");
        self.run(&format!("qdel {job}"));
        wait_for("it to end", 60, || self.attribute(job.trim(), "job_state").is_empty());
    }

    fn queue_wide(&self) {
        self.submit("bob", &format!("-q multi -l select=1:ncpus={}", races::CORES), 900);
    }
}

#[test]
#[ignore = "needs an installed OpenPBS: see docs/testing.md"]
fn real_openpbs_changing_between_calls() {
    with_openpbs(|| {
        let pbs = OpenPbs::start(&[races::CORES]);
        let turnstile = Turnstile::new(Path::new(OpenPbs::TOOLS), &["qstat", "pbsnodes", "qmgr"]);
        sees_one_moment(on_pbs(&turnstile.folder()), &pbs, &turnstile);
    });
}

impl Site for FakePbs {
    fn start(&self, count: u32) {
        (0..count).for_each(|_| _ = self.submit("batch", 1));
        self.schedule();
    }

    fn end_one(&self) {
        self.state().jobs.iter_mut().find(|job| job.state == 'R').unwrap().state = 'C';
    }

    fn queue_wide(&self) {
        self.submit("multi", races::CORES);
    }
}

#[test]
fn the_stand_ins_changing_between_calls() {
    for flavour in FLAVOURS {
        let folder = tempfile::tempdir().unwrap();
        let fake = FakePbs::start(flavour, folder.path(), &[races::CORES]);
        let turnstile = Turnstile::new(folder.path(), &["qstat", "pbsnodes", "qmgr"]);
        sees_one_moment(on_pbs(&turnstile.folder()), &fake, &turnstile);
    }
}

#[test]
fn what_is_left_on_pbs_is_named_with_the_way_to_undo_it() {
    let folder = tempfile::tempdir().unwrap();
    let fake = FakePbs::start(PbsFlavour::Torque6, folder.path(), &[CORES; 4]);
    let marked =
        |side: &[&str]| side.iter().chain(&["mc", OWNER]).map(|it| it.to_string()).collect();
    fake.state().nodes[0].properties = marked(&[]);
    fake.state().nodes[1].properties = marked(&["el9"]);
    fake.state().nodes[2].is_offline = true;
    fake.state().nodes[2].note = format!("closed by {OWNER}");
    let mut cluster = on_pbs(folder.path());
    assert!(!cluster.holds_lapse() && cluster.is_public());
    cluster.check();
    assert_eq!(cluster.leftovers(Some(OWNER), true), []);

    let ours = cluster.leftovers(Some(OWNER), false);
    let summary = ours.iter().map(|it| (it.severity, it.found.split(['(', ')']).nth(1).unwrap()));
    assert_eq!(
        summary.collect::<Vec<_>>(),
        [(Severity::Warning, "n3"), (Severity::Fault, "n1"), (Severity::Warning, "n2")]
    );
    assert!(
        ours.iter().all(|it| it.mend.as_ref().unwrap().starts_with("`polder release` undoes it"))
    );

    // With its journal lost, a polder has another name, and `release` would not touch these.
    let by_hand = "qmgr -c 'set node n1 properties += el9'; qmgr -c 'set node n1 properties -= mc'; \
        qmgr -c 'set node n1 properties -= polder-test'";
    let anothers = cluster.leftovers(None, true);
    assert!(anothers[1].mend.as_ref().unwrap().ends_with(by_hand), "{anothers:?}");
}

/// Its faults are set for times that only the last two steps reach.
const SCENARIO: &str = r#"
duration = "30d"
warm_up = "1h"
faults = [
  { kind = "admin_drain", at = "1h", lasts = "9h" },
  { kind = "collector_down", at = "2h", lasts = "9h" },
]
[[sources]]
load = "1%"
starts = "20d"
classes = [{ owner = "alice", median = "1h", sigma = 0.1 }]
"#;

impl Farm for ManualFarm<'_> {
    fn batch(&mut self) -> &mut dyn Batch {
        ManualFarm::batch(self)
    }

    fn now(&self) -> Timestamp {
        ManualFarm::now(self)
    }

    fn submit(&mut self, cores: u32) {
        ManualFarm::submit(self, Resources::new(cores, 128), Seconds::days(1));
    }

    fn tick(&mut self) {
        self.wait(Seconds(1));
    }

    fn drain_as_administrator(&mut self) {
        self.wait(Seconds::hours(1));
    }

    fn stop_server(&mut self) {
        self.wait(Seconds::hours(1));
    }
}

#[test]
fn the_simulator() {
    let setup = Setup::from_scenario(
        Scenario::parse(&format!("farm = '1x{CORES}'{SCENARIO}")).unwrap(),
        &Default::default(),
    );
    keeps_the_contract(&mut ManualFarm::new(&setup));
}
