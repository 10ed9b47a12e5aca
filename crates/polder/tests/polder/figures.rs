//! polder's figures on real HTCondor daemons, against the jobs' own records.

use std::fs;

use polder_lab::{Pool, live, wait_for};
use polder_process::{Clock, SystemClock};

use crate::browser::get;
use crate::pool::{start_pool, submit_wide};
use crate::program::{Daemon, Site, signal};

const ACT: &str = "run --act --interval 2s";

fn metric(polder: &Daemon, name: &str) -> Option<f64> {
    let text = get(&format!("{}/metrics", polder.dashboard())).1;
    text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
}

/// How far polder's longest wait is from that of the oldest idle job, at polder's last cycle.
fn error_of_longest_wait(pool: &Pool, polder: &Daemon) -> Option<f64> {
    let idle = ["condor_q", "-allusers", "-constraint", "JobStatus == 1", "-af", "QDate"];
    let oldest = pool.lines(&idle).iter().filter_map(|date| date.parse::<i64>().ok()).min()?;
    let shown = metric(polder, "polder_longest_wait_seconds{width=\"1\"}")?;
    Some(shown - (metric(polder, "polder_last_cycle_timestamp_seconds")? - oldest as f64))
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_waits_go_by_the_jobs_own_dates_and_a_schedd_that_is_down_is_no_empty_queue() {
    live(|| {
        let (site, pool) = (Site::service(), Pool::start(""));
        site.write("polder.toml", "[htcondor]\ntimeout = '3s'");
        let (first, submitted) =
            (pool.submit("alice", "arguments = 1\nqueue 3"), SystemClock.now());
        wait_for("them to age", 30, || (SystemClock.now() - submitted).0 >= 15);
        let polder = site.start(ACT);
        let is_right = || error_of_longest_wait(&pool, &polder).is_some_and(|it| it.abs() <= 3.0);
        wait_for("the wait from before polder ran", 60, is_right);

        // The same kind of job goes on waiting, but not the same jobs.
        let second = pool.submit("alice", "arguments = 1\nqueue 3");
        pool.run(&["condor_rm", &first.to_string()]);
        wait_for("the wait of the newer jobs", 60, is_right);

        signal("STOP", pool.daemon_pid("central", "condor_schedd"));
        wait_for("the data to be stale", 60, || metric(&polder, "polder_stale") == Some(1.0));
        assert_eq!(metric(&polder, "polder_waiting_jobs{width=\"1\"}"), None);
        site.await_output("status", &["an unknown number waiting"]);
        let error = site.error(&format!("why {second}.0"));
        assert!(!error.contains("in no queue"), "{error}");
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_every_start_is_counted_and_no_core_of_a_held_node_passes_for_free() {
    live(|| {
        let site = Site::service();
        let pool = start_pool(&site, "", 1, 6);
        pool.add_worker("plain", 2, "");
        pool.wait_for_workers(2);
        let polder = site.start(ACT);
        // The schedd dates its first try too, which fails for want of the input.
        fs::write("/tmp/input", "").unwrap();
        let retried = "hold = true\narguments = 1\ntransfer_input_files = /tmp/input\nqueue";
        let retried = pool.submit("alice", retried).to_string();
        fs::remove_file("/tmp/input").unwrap();
        pool.run(&["condor_release", &retried]);
        wait_for("its first try to fail", 60, || {
            pool.count_jobs("JobStatus == 5 && NumShadowStarts == 1") == 1
        });
        polder.await_cycles(2);
        fs::write("/tmp/input", "").unwrap();
        pool.run(&["condor_release", &retried]);

        let narrow = pool.submit("alice", "arguments = $RANDOM_INTEGER(1,8)\nqueue 69");
        wait_for("the pool to fill", 60, || pool.started(narrow) >= 8);
        let wide = submit_wide(&pool, 4, 1);
        wait_for("the hold", 60, || polder.log().contains("hold 4 cores"));
        let mut was_seen_held = false;
        wait_for("the wide job to start", 90, || {
            let [status, nodes, later] = ["status", "nodes", "status"].map(|it| polder.api(it));
            // Cores beyond the block count as held only while narrow jobs wait for them.
            let is_wanted = status["farm"]["waiting_jobs"].as_u64() > Some(8);
            if status["holds"][0]["node"] == "n1.test" && is_wanted && status["at"] == later["at"] {
                assert_eq!(nodes["nodes"][0]["cores"]["free"], 0, "{status}\n{nodes}");
                was_seen_held = true;
            }
            was_seen_held && pool.started(wide) == 1
        });
        wait_for("the queue to empty", 180, || pool.count_jobs("true") == 0);
        let started =
            |width| metric(&polder, &format!("polder_started_jobs_total{{width=\"{width}\"}}"));
        wait_for("the last starts to count", 20, || started("1") >= Some(70.0));
        polder.await_cycles(2);
        let tries =
            ["condor_history", "-constraint", "NumShadowStarts > 1", "-af:j", "NumJobStarts"];
        assert_eq!([started("1"), started("2-7")], [Some(70.0), Some(1.0)], "{}", pool.run(&tries));
    });
}
