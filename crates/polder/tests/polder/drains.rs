//! Drains, rolls and power caps on real daemons, and on the stand-in for Torque.

use std::fs;

use polder_lab::{
    FakePbs, OpenPbs, PbsFlavour, Pool, RIGHT_TO_DRAIN, Slurm, live, wait_for, with_openpbs,
};
use polder_model::shell_word;

use crate::program::{Ran, Site, assert_has, write_script};

const ACT: &str = "run --act --interval 2s";
const CONFIG: &str = "[drains]\nconfidence = '90%'\n[notify]\ncommand = ['./tell']\n";

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

fn configure(site: &Site, more: &str) {
    write_script(&site.path("tell"), "{ echo \"$POLDER_EVENT\"; cat; } >>told");
    site.write("polder.toml", format!("{more}\n{CONFIG}"));
}

fn read(site: &Site, file: &str) -> String {
    fs::read_to_string(site.path(file)).unwrap_or_default()
}

#[track_caller]
fn await_told(site: &Site, words: &str) {
    wait_for(&format!("a message with {words:?}"), 180, || read(site, "told").contains(words));
}

fn as_script(words: &[String]) -> String {
    Vec::from_iter(words.iter().map(|word| shell_word(word))).join(" ")
}

fn worker_pool(config: &str, workers: &[(&str, u32)]) -> Pool {
    let (pool, rule) = (Pool::start(config), Site::new().ok("setup worker"));
    workers.iter().for_each(|(name, cores)| pool.add_worker(name, *cores, &rule));
    pool.wait_for_workers(workers.len());
    pool
}

fn shows_downtime(pool: &Pool) -> bool {
    pool.lines(&["condor_status", "-af", "PolderDowntimes"])
        .iter()
        .any(|line| line.contains("_drain_"))
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_draining_worker_takes_short_jobs_and_closes_in_time_with_polder_dead() {
    live(|| {
        let (site, pool) = (Site::service(), worker_pool("", &[("n1", 8)]));
        configure(&site, "");
        let late = pool.submit("bob", "arguments = 900\nbatch_name = late\nqueue");
        let long = pool.submit("bob", "arguments = 40\nqueue 4");
        wait_for("the long jobs to start", 60, || pool.started(long) == 4);
        pool.submit("alice", "arguments = 1\nqueue 20");
        wait_for("run times to learn from", 120, || pool.count_jobs("true") == 1);
        // Only a class that is in the queue gets a rule.
        pool.submit("alice", "arguments = 1\nrequirements = false\nqueue");
        let mut polder = site.start(ACT);
        assert_has(&site.error("drain n2"), &["no node matches \"n2\""]);
        assert_has(&site.error("drain n1 --by 2020-01-01"), &["in the past"]);
        assert_has(
            &site.ok("drain n* --by 1h --dry-run"),
            &["nothing has changed", "n1.test", "core-hours"],
        );
        assert!(site.json("status")["drains"].is_null());

        let by = site.json("drain n1 --by 38s --reason kernel")["by"].as_i64().unwrap();
        wait_for("the worker to show it", 30, || shows_downtime(&pool));
        polder.await_page("", &["Drain of 1 node: kernel"]);
        polder
            .await_page("node?name=n1.test", &["<code>polder undrain</code>: kernel", "drain n1"]);
        pool.submit("bob", "hold = true\nbatch_name = skim\nqueue 2");
        polder.await_page("queue?q=skim", &["bob &quot;skim&quot;", "on hold in the queue"]);
        polder.await_page("shares", &["<td class=\"name\">bob"]);
        polder.kill();
        let long = pool.submit("bob", "arguments = 40\nqueue 2");
        let short = pool.submit("alice", "arguments = 1\nqueue 200");
        wait_for("the deadline, and only the late job", 90, || {
            now() > by && pool.count_jobs("JobStatus == 2") == 1
        });
        let started = pool.started(short);
        assert!(started > 0 && pool.started(long) == 0, "{started}");

        let mut polder = site.start(ACT);
        for words in ["drain_late", "(kernel) is late", &format!("job {late}.0 of bob")] {
            await_told(&site, words);
        }
        assert_has(&site.ok(&format!("why {long}.0")), &["kept off 1 matching node"]);
        assert_has(&site.ok("why n1"), &["n1.test is closed until `polder undrain`: kernel"]);
        let other = Site::service();
        assert_has(&other.error("undrain n1"), &["another state folder drains n1.test"]);
        assert_eq!(pool.evictions(), 0);
        pool.run(&["condor_rm", &late.to_string()]);
        await_told(&site, "drain_done");
        assert_has(&site.ok("release"), &["does not cancel 1 drain"]);
        polder.kill();

        // Only the worker's own file is left of the drain.
        pool.stop("n1");
        pool.stop("central");
        pool.start_again("central", "");
        pool.start_again("n1", "");
        let passed_over = || {
            pool.lines(&["condor_q", "-allusers", "-af", "LastRejMatchTime"])
                .iter()
                .filter_map(|time| time.parse().ok())
                .max()
        };
        wait_for("the worker to be back", 90, || shows_downtime(&pool));
        let back = now();
        wait_for("a negotiation with it", 90, || passed_over() > Some(back + 1));
        assert_eq!((pool.started(short), pool.started(long)), (started, 0));
        assert_has(&site.ok("undrain n1"), &["Undrained 1 node"]);
        wait_for("jobs to start again", 90, || pool.started(long) + pool.started(short) > started);
    });
}

/// `reboot` notes its node, and goes on only once the test has killed polder. n2's health fails at first.
fn write_roll_scripts(site: &Site, reboot: &str) {
    write_script(
        &site.path("reboot"),
        &format!("echo \"$1\" >>rebooted\nuntil [ -e go ]; do sleep 0.2; done\n{reboot}"),
    );
    write_script(
        &site.path("health"),
        "[ \"$1\" != n2 ] || [ -e tested ] || { touch tested; exit 1; }",
    );
}

fn roll_with_polder_killed(site: &Site, nodes: &str) {
    let mut polder = site.start(ACT);
    let began = Ran::of(site.command(&format!("roll {nodes} --max 50% --health")).args([
        "./health {host}",
        "--",
        "./reboot",
        "{host}",
    ]));
    assert_has(&(began.stdout + &began.stderr), &["1 at a time"]);
    wait_for("the first command", 120, || !read(site, "rebooted").is_empty());
    assert_has(&site.error(&format!("roll {nodes} --max 1 -- true")), &["a roll is under way"]);
    polder.kill();
    let _polder = site.start(ACT);
    site.await_output("status", &["while the command runs"]);
    site.write("go", "");
    await_told(site, "2 nodes done and 0 failed");
    let mut rebooted = Vec::from_iter(read(site, "rebooted").lines().map(String::from));
    rebooted.sort();
    assert_eq!(rebooted, ["n1", "n2"]);
    assert!(site.path("tested").exists());
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_roll_reboots_each_busy_worker_once_and_a_cap_puts_one_to_sleep() {
    live(|| {
        let (site, pool) = (Site::service(), Pool::start(RIGHT_TO_DRAIN));
        ["n1", "n2"]
            .into_iter()
            .for_each(|name| pool.add_worker(name, 2, &site.ok("setup worker")));
        pool.wait_for_workers(2);
        let group = |name: &str, idle: u32| {
            format!(
                "[[power.machines]]\nnames = ['{name}']\nwake = 'command'\nwake_command = {:?}\nsleep = 'command'\nsleep_command = {:?}\n\
                 idle_time = '1h'\nshutdown_time = 0\nkeyboard_idle = 0\nwatts = {{ idle = {idle}, per_busy_core = 10 }}\n",
                pool.start_command(name, ""),
                pool.stop_command(name)
            )
        };
        let power = "[power]\ntimeout = '8s'\ncaps = [{ file = 'caps.csv' }]\ntariffs = [{ price_per_kwh = 0.3, co2_kg_per_kwh = 0.2 }]\n";
        configure(&site, &format!("{power}{}{}", group("n1", 100), group("n2", 300)));
        site.write("caps.csv", "time,watts\n");
        write_roll_scripts(
            &site,
            &as_script(&pool.reboot_command("HOST", "")).replace("/HOST'", "/'\"$1\"").replacen(
                "'/tmp/pool/as-root'",
                "PATH=$PATH:/usr/sbin '/tmp/pool/as-root'",
                1,
            ),
        );
        let jobs = pool.submit("alice", "arguments = 3\nqueue 1000");
        wait_for("the farm to fill", 60, || pool.started(jobs) >= 4);
        roll_with_polder_killed(&site, "n[1-2]");

        let (mut polder, awake) = (site.start(ACT), || {
            pool.lines(&["condor_status", "-constraint", "PartitionableSlot", "-af", "Machine"])
        });
        site.write("caps.csv", format!("time,watts\n{},200\n{},\n", now() + 15, now() + 900));
        site.await_output("why n2", &["for a power cap"]);
        polder.kill();
        let _polder = site.start(ACT);
        wait_for("the less efficient worker to sleep", 90, || awake() == ["n1.test"]);
        site.await_output("status", &["Power caps", "caps have saved"]);
        site.write("caps.csv", "time,watts\n");
        wait_for("it to take jobs again", 120, || {
            pool.count_jobs("JobStatus == 2 && regexp(\"n2\", RemoteHost)") > 0
        });
        assert_eq!(pool.evictions(), 0);
    });
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_slurm_keeps_a_drain_with_polder_dead_and_a_roll_brings_rebooted_nodes_back() {
    live(|| {
        let (site, slurm) = (Site::new(), Slurm::start(&[2, 2], "ReturnToService=0"));
        configure(&site, "batch = 'slurm'");
        let running = slurm.submit("bob", "-w n1 -t 60", 15);
        wait_for("a job to run", 30, || slurm.job_state(running) == "RUNNING");
        let mut polder = site.start(ACT);
        assert_has(&site.ok("drain n[1-2] --by 5m --reason kernel"), &["maintenance reservation"]);
        polder.kill();
        let (long, short) = (slurm.submit("alice", "-t 10", 1), slurm.submit("alice", "-t 2", 1));
        wait_for("the short job to end", 60, || slurm.job_state(short) == "COMPLETED");
        assert_eq!(slurm.job_state(long), "PENDING");
        assert_has(&site.ok(&format!("why {long}")), &["reservation"]);
        assert_has(&slurm.run("scontrol show reservation"), &["Nodes=n[1-2]", "MAINT"]);
        let until =
            site.json("drain n[1-2] --until 12s --reason kernel")["until"].as_i64().unwrap();
        wait_for("the long job to start by itself", 90, || slurm.job_state(long) != "PENDING");
        assert!(now() >= until);

        write_roll_scripts(
            &site,
            &format!(
                "PATH=$PATH:/usr/sbin sh -c '{}; sleep 1; {}' \"$1\"",
                Slurm::STOP_NODE,
                Slurm::START_NODE
            ),
        );
        slurm.submit("alice", "--array=1-400 -t 10", 3);
        roll_with_polder_killed(&site, "n*");
        wait_for("both nodes to run jobs", 60, || {
            slurm.run("squeue -h -t R -o %N | sort -u") == "n1\nn2\n"
        });
        assert_has(&slurm.run("scontrol show reservation"), &["No reservations"]);
        assert_eq!(slurm.casualties(), [""; 0]);
    });
}

#[test]
#[ignore = "needs an installed OpenPBS: see docs/testing.md"]
fn real_openpbs_keeps_a_drain_with_polder_dead_and_is_rolled() {
    with_openpbs(|| {
        let (site, pbs) = (Site::new().with("USER", "root"), OpenPbs::start(&[2, 2]));
        configure(&site, &format!("batch = 'pbs'\n[pbs]\ntools_dir = '{}'", OpenPbs::TOOLS));
        let mut polder = site.start(ACT);
        assert_has(&site.error("drain n* --by 5m"), &["acl_roots"]);
        pbs.qmgr("set server acl_roots = root");
        site.ok("drain n* --by 5m");
        polder.kill();
        let [long, short] =
            ["600", "60"].map(|limit| pbs.submit("alice", &format!("-l walltime={limit}"), 1));
        wait_for("the short job to end", 60, || pbs.attribute(&short, "job_state").is_empty());
        assert_eq!(pbs.attribute(&long, "job_state"), "Q");
        site.ok("undrain n2");
        wait_for("the long job to end", 60, || pbs.attribute(&long, "job_state").is_empty());
        site.ok("undrain n1");

        // The machine goes on, so only the time to settle ends the wait for its restart.
        write_roll_scripts(&site, "true");
        pbs.submit("alice", "-J 1-300 -l walltime=600", 3);
        let _polder = site.start(ACT);
        site.write("go", "");
        site.ok("roll n* --max 1 --settle 0 --health ./health -- ./reboot");
        await_told(&site, "2 nodes done and 0 failed");
        assert_eq!(read(&site, "rebooted").lines().count(), 2);
        wait_for("no reservation to be left", 30, || pbs.run("pbs_rstat").is_empty());
    });
}

#[test]
fn torque_nodes_are_marked_offline_in_time_and_keep_their_own_notes() {
    let site = Site::new().with("USER", "root");
    let fake = FakePbs::start(PbsFlavour::Torque6, &site.path("bin"), &[2, 2]);
    let offline = || Vec::from_iter(fake.state().nodes.iter().map(|node| node.is_offline));
    fake.state().nodes[0].note = "rack 4".into();
    assert_has(&site.error("drain n1"), &["polder run"]);
    let mut polder = site.start("run --interval 1s");
    assert_has(&site.ok("drain n2 --by 30d"), &["Torque cannot close a node later by itself"]);
    site.ok("drain n1 --by 1h");
    assert_eq!(offline(), [true, false]);
    write_script(&site.path("bin/reboot"), "true");
    for (arguments, cause) in [
        ("drain n1 --by 02/03/2099", "day first or month first"),
        ("drain n1 --by 2h --until 1h", "is not after --by"),
        ("undrain n1 --reason other", "none of these nodes"),
        ("roll n1 --max 0 -- reboot", "at least 1"),
        ("roll n1 --max 1 -- reboot {node}", "neither {name} nor {host}"),
        ("roll n1 --max 1 -- rebot", "not in PATH"),
        ("roll pause", "no roll is under way"),
    ] {
        assert_has(&site.error(arguments), &[cause]);
    }
    // The answer rests on a look from before the drain.
    assert_has(&site.ok("drain n2 --reason disk"), &["closing since", "may still start on 1 node"]);
    site.await_output("status", &["for \"disk\": closed since"]);
    assert_has(&site.ok("why n2"), &["n2 is closed until `polder undrain`: disk"]);
    assert_has(&site.ok("undrain n2 --reason disk"), &["Another drain stays in force on n2"]);
    polder.kill();
    site.ok("undrain *");
    assert_eq!((offline(), &*fake.state().nodes[0].note.clone()), (vec![false, false], "rack 4"));
}
