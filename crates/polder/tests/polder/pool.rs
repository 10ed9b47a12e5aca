//! polder on real HTCondor daemons.

use std::thread::sleep;
use std::time::Duration;

use polder_lab::{Pool, live, wait_for};

use crate::program::{Site, assert_has, signal};

const ACT: &str = "run --act --interval 2s";

/// Workers `n1`, `n2` and so on, with the output of `polder setup worker`.
pub fn start_pool(site: &Site, central_config: &str, workers: usize, cores: u32) -> Pool {
    let pool = Pool::start(central_config);
    let rule = format!("{}\nMAXJOBRETIREMENTTIME = 3600", site.ok("setup worker"));
    (1..=workers).for_each(|number| pool.add_worker(&format!("n{number}"), cores, &rule));
    pool.wait_for_workers(workers);
    pool
}

/// Fills the pool with single-core jobs that sleep for `seconds`, with more queued.
pub fn fill(pool: &Pool, seconds: &str, cores: usize) {
    pool.submit("alice", &format!("arguments = {seconds}\nqueue {}", cores * 20));
    wait_for("the pool to fill", 120, || pool.count_jobs("JobStatus == 2") >= cores);
}

pub fn submit_wide(pool: &Pool, cores: u32, count: u32) -> u32 {
    pool.submit("bob", &format!("arguments = 15\nrequest_cpus = {cores}\nqueue {count}"))
}

pub fn slots(pool: &Pool, constraint: &str, attribute: &str) -> Vec<String> {
    let constraint = format!("PartitionableSlot && ({constraint})");
    let mut values: Vec<_> = pool
        .run(&["condor_status", "-constraint", &constraint, "-af", attribute])
        .lines()
        .map(str::to_owned)
        .collect();
    values.sort();
    values
}

/// The workers that say they are held.
pub fn held(pool: &Pool) -> Vec<String> {
    slots(pool, "PolderHoldUntil > time()", "Machine")
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_wide_jobs_starve_without_polder_and_start_with_it() {
    live(|| {
        let site = Site::service();
        let pool = start_pool(&site, "", 3, 16);
        fill(&pool, "$RANDOM_INTEGER(10,50)", 48);
        site.ok("check");
        let wide = submit_wide(&pool, 8, 6);

        let mut observer = site.start("run --interval 2s");
        sleep(Duration::from_secs(60));
        assert_eq!(pool.started(wide), 0);
        observer.await_log(&["would hold 8 cores on"]);
        assert_eq!(slots(&pool, "true", "PolderHoldUntil"), ["0"; 3], "observing changes nothing");
        assert_has(
            &site.ok(&format!("why {wide}.0")),
            &["6 such jobs", "a block is being freed", "--act"],
        );
        assert!(observer.terminate().success());

        let _polder = site.start(ACT);
        let took = wait_for("six wide jobs to start", 150, || pool.started(wide) == 6);
        println!("six 8-core jobs started in {took:.0?}");

        wait_for("the holds to end", 90, || {
            held(&pool).is_empty() && pool.count_jobs("RequestCpus > 1") == 0
        });
        wait_for("the pool to fill again", 60, || slots(&pool, "Cpus > 0", "Cpus").is_empty());
        let free_cores = (0..60).map(|_| {
            sleep(Duration::from_millis(500));
            slots(&pool, "true", "Cpus")
                .iter()
                .map(|free| free.parse::<f64>().unwrap())
                .sum::<f64>()
        });
        let idle_pct = 100.0 * free_cores.sum::<f64>() / 60.0 / 48.0;
        println!("with no wide job waiting, {idle_pct:.1}% of the cores were idle");
        assert!(idle_pct < 3.0);
        assert_eq!(pool.evictions(), 0);
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_restart_adopts_only_its_own_holds_and_kill_9_lets_them_lapse() {
    live(|| {
        let site = Site::service();
        let pool = start_pool(&site, "", 4, 4);
        fill(&pool, "900", 16);
        pool.insist(&["condor_drain", "-graceful", "-reason", "maintenance", "n1.test"]);
        pool.insist(&["condor_drain", "-graceful", "-reason", "Defrag elsewhere", "n2.test"]);
        wait_for("the drains to show", 30, || {
            slots(&pool, "Draining =?= true", "Machine").len() == 2
        });
        let wide = submit_wide(&pool, 4, 1);

        // Two installations, each with its own state folder, each hold a node.
        let other_site = Site::service();
        other_site.write("polder.toml", "[holds]\nexclude = [\"n4\"]");
        let mut other = other_site.start("run --act --interval 20s");
        wait_for("the other manager's hold", 60, || held(&pool) == ["n3.test"]);
        other.kill();
        let mut polder = site.start(ACT);
        wait_for("our hold", 60, || held(&pool) == ["n3.test", "n4.test"]);
        assert_has(&site.ok("why n4"), &["n4.test is held", "being freed"]);
        assert_has(&site.ok("why n3"), &["another manager holds it", "count as room here"]);
        assert_has(&site.ok("why n1"), &["closed to new jobs", "maintenance"]);

        polder.kill();
        let mut polder = site.start(ACT);
        let until = slots(&pool, "Machine == \"n4.test\"", "PolderHoldUntil");
        wait_for("the adopted hold to be renewed", 60, || {
            slots(&pool, "Machine == \"n4.test\"", "PolderHoldUntil") > until
        });
        assert_eq!(polder.decisions("hold 4 cores"), 0, "it was adopted, not placed again");

        polder.kill();
        let took =
            wait_for("the hold to lapse within 30 intervals", 60, || held(&pool) == ["n3.test"]);
        println!("the hold lapsed {took:.0?} after kill -9");

        let mut polder = site.start(ACT);
        wait_for("a new hold", 60, || held(&pool).len() == 2);
        assert!(polder.terminate().success());
        pool.run(&["condor_rm", &wide.to_string()]);
        let polder = site.start(ACT);
        wait_for("our hold to be released", 60, || polder.log().contains("release n4.test"));
        wait_for("the release to show", 30, || held(&pool) == ["n3.test"]);
        assert_eq!(slots(&pool, "Draining =?= true", "Machine"), ["n1.test", "n2.test"]);
        assert_eq!(polder.log().matches("release ").count(), 1);

        // With no loop running, `release` does the work itself.
        assert_eq!(other_site.json("release")["released"], 1);
        wait_for("the other hold to end", 30, || held(&pool).is_empty());
        assert_eq!(pool.evictions(), 0);
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_wide_job_starts_among_500_small_ones_once_it_has_a_share_and_odd_names_stay_text() {
    live(|| {
        let site = Site::service();
        let pool = start_pool(&site, "", 1, 12);
        pool.run(&["condor_userprio", "-setfactor", "bob@test", "10000000"]);
        // These end quickly, so they are offered backfill, and their names reach the worker's rule.
        pool.submit("alice", "batch_name = plain\narguments = 2\nqueue 20");
        let odd = r#"+JobBatchName = strcat("run_$", "INT(Step)")"#;
        pool.submit("alice", &format!("arguments = 2\n{odd}\nqueue 20"));
        wait_for("a history of quick jobs", 120, || pool.count_jobs("true") == 0);
        pool.submit("alice", "batch_name = slow\narguments = $RANDOM_INTEGER(30,60)\nqueue 12");
        wait_for("the pool to fill", 60, || pool.count_jobs("JobStatus == 2") == 12);
        pool.submit("alice", "batch_name = plain\narguments = 2\nqueue 250");
        pool.submit("alice", &format!("arguments = 2\n{odd}\nqueue 250"));
        let startd = pool.daemon_pid("n1", "condor_startd");

        let wide = submit_wide(&pool, 8, 1);
        site.await_output(&format!("why {wide}.0"), &["the fair share of bob is 0 cores"]);
        pool.run(&["condor_userprio", "-setfactor", "bob@test", "1000"]);
        let _polder = site.start(ACT);
        let mut rules = Vec::new();
        wait_for("the wide job to start", 150, || {
            rules.extend(pool.lines(&[
                "condor_status",
                "-constraint",
                "PartitionableSlot",
                "-af:r",
                "PolderAdmit",
            ]));
            pool.started(wide) == 1
        });
        assert!(
            rules.iter().any(|rule| rule.contains("\"plain\"")),
            "nothing was let in to backfill: {rules:?}"
        );
        assert!(pool.count_jobs("JobStatus == 1") > 100, "small jobs were waiting all along");
        assert_eq!(pool.daemon_pid("n1", "condor_startd"), startd);
        assert_eq!(pool.evictions(), 0);
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_holds_follow_demand_and_outlast_neither_a_fault_nor_an_order() {
    live(|| {
        let site = Site::service();
        site.write("polder.toml", "[holds]\nmax_idle_cores = \"100%\"\nmax_wide_share = \"100%\"\n[htcondor]\ntimeout = \"5s\"");
        std::fs::create_dir(site.path("state")).unwrap();
        let pool = start_pool(&site, "", 4, 4);
        pool.run(&[
            "mount",
            "-t",
            "tmpfs",
            "-o",
            "size=8m,mode=1777",
            "tmpfs",
            site.path("state").to_str().unwrap(),
        ]);
        // The share of bob then covers three wide jobs.
        pool.run(&["condor_userprio", "-setfactor", "alice@test", "100000"]);
        fill(&pool, "900", 16);
        let mut polder = site.start(ACT);
        sleep(Duration::from_secs(6));
        assert!(held(&pool).is_empty(), "no wide job waits");

        // A full disk stops actions, and they resume when there is space.
        let ballast = site.path("state/ballast");
        assert!(std::fs::write(&ballast, vec![0; 9 << 20]).is_err());
        let wide = submit_wide(&pool, 4, 3);
        wait_for("the full disk to be reported", 60, || polder.log().contains("full"));
        sleep(Duration::from_secs(6));
        assert!(held(&pool).is_empty());
        std::fs::remove_file(ballast).unwrap();
        wait_for("three holds", 60, || held(&pool).len() == 3);

        for daemon in ["condor_schedd", "condor_collector"] {
            let process = pool.daemon_pid("central", daemon);
            signal("STOP", process);
            wait_for("the data to be stale", 60, || site.json("status")["stale"] == true);
            signal("CONT", process);
            wait_for("the data to be whole", 60, || site.json("status")["stale"] == false);
        }
        assert!(polder.is_running() && !polder.log().contains("release "));
        wait_for("the same three holds", 60, || held(&pool).len() == 3);

        // Demand falls to one job, and the node that has drained most keeps its hold.
        let best = held(&pool).remove(1);
        let jobs = pool.lines(&[
            "condor_q",
            "-allusers",
            "-constraint",
            &format!("regexp(\"@{best}$\", RemoteHost)"),
            "-af",
            r#"strcat(ClusterId, ".", ProcId)"#,
        ]);
        jobs[..3].iter().for_each(|job| drop(pool.run(&["condor_rm", job.trim()])));
        wait_for("three free cores", 60, || site.json("status")["farm"]["cores"]["held"] == 3);
        pool.run(&["condor_rm", &format!("{wide}.1"), &format!("{wide}.2")]);
        wait_for("the other holds to be released", 60, || held(&pool) == [best.clone()]);

        assert_eq!(site.json("release")["released"], 1);
        wait_for("the freed cores to be used", 60, || {
            held(&pool).is_empty() && slots(&pool, "Cpus > 0", "Cpus").is_empty()
        });
        site.await_output("status", &["paused"]);
        site.ok("resume");
        wait_for("a hold again", 60, || held(&pool).len() == 1);
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_block_that_the_negotiator_will_not_use_is_given_back() {
    live(|| {
        let site = Site::service();
        site.write("polder.toml", "[holds]\nunused_after = \"15s\"");
        // polder cannot see this refusal in any ad.
        let pool = start_pool(&site, "NEGOTIATOR_JOB_CONSTRAINT = RequestCpus == 1", 1, 4);
        pool.submit("alice", "arguments = 5\nqueue 500");
        wait_for("the pool to fill", 60, || pool.count_jobs("JobStatus == 2") == 4);
        let wide = submit_wide(&pool, 4, 1);
        let polder = site.start(ACT);
        wait_for("the block to be given back", 90, || {
            polder.log().contains("release n1.test: the scheduler left")
        });
        assert_has(&site.ok(&format!("why {wide}")), &["the next try is in"]);
        wait_for("small jobs to return", 25, || pool.count_jobs("JobStatus == 2") == 4);
        assert_eq!((pool.started(wide), pool.evictions()), (0, 0));
    });
}
