//! Jobs of every shape on real HTCondor daemons: each gets its turn, and no more than its share.

use std::collections::BTreeSet;

use polder_lab::{Pool, live, wait_for};

use crate::pool::{fill, held, start_pool};
use crate::program::Site;

const ACT: &str = "run --act --interval 2s";

/// Two workers, each with this much more config.
fn pool_with(site: &Site, central: &str, cores: u32, config: &str) -> Pool {
    let pool = Pool::start(central);
    let schedds = || pool.lines(&["condor_status", "-schedd", "-af", "Name"]);
    wait_for("the schedd", 60, || !schedds().is_empty());
    let config = config.replace("{schedd}", &schedds()[0]);
    let config = format!("{config}\n{}\nMAXJOBRETIREMENTTIME = 3600", site.ok("setup worker"));
    ["n1", "n2"].iter().for_each(|name| pool.add_worker(name, cores, &config));
    pool.wait_for_workers(2);
    pool
}

fn is_served_by_a_hold(site: &Site, pool: &Pool, description: &str, needs: &str) {
    let job = pool.submit("bob", &format!("arguments = 5\n{description}\nqueue"));
    site.await_output(&format!("why {job}.0"), &[needs]);
    let _polder = site.start(ACT);
    wait_for("a hold", 60, || !held(pool).is_empty());
    wait_for("the job to start", 180, || pool.started(job) == 1);
    assert!(pool.count_jobs("Owner == \"alice\" && JobStatus == 1") > 0, "small jobs still wait");
    wait_for("the holds to end", 90, || held(pool).is_empty());
    assert_eq!(pool.evictions(), 0);
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_job_of_four_gpus_starts_among_jobs_of_one() {
    live(|| {
        let site = Site::service();
        let pool = pool_with(&site, "", 8, "MACHINE_RESOURCE_GPUs = g0, g1, g2, g3");
        pool.submit("alice", "arguments = $RANDOM_INTEGER(15,40)\nrequest_gpus = 1\nqueue 200");
        wait_for("every GPU to be taken", 120, || pool.count_jobs("JobStatus == 2") == 8);
        is_served_by_a_hold(&site, &pool, "request_gpus = 4", "4 GPUs");
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_job_of_one_core_and_half_the_memory_starts_among_small_ones() {
    live(|| {
        let site = Site::service();
        let pool = pool_with(&site, "", 8, "");
        pool.submit(
            "alice",
            "arguments = $RANDOM_INTEGER(15,40)\nrequest_memory = 2048\nqueue 300",
        );
        wait_for("the pool to fill", 120, || pool.count_jobs("JobStatus == 2") == 16);
        let idle =
            ["condor_q", "-allusers", "-constraint", "JobStatus == 1", "-af", "AutoClusterId"];
        let autoclusters = BTreeSet::from_iter(pool.lines(&idle));
        assert!(autoclusters.len() <= 2, "the workers' rule splits like jobs: {autoclusters:?}");
        is_served_by_a_hold(&site, &pool, "request_memory = 8192", "8 GiB");
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_parallel_job_gets_all_of_its_nodes() {
    live(|| {
        let site = Site::service();
        let dedicated = "DedicatedScheduler = \"DedicatedScheduler@{schedd}\"\n\
                         STARTD_ATTRS = $(STARTD_ATTRS) DedicatedScheduler";
        // With quicker cycles, the dedicated scheduler sometimes loses track of its claims.
        let cycle =
            "NEGOTIATOR_INTERVAL = 5\nNEGOTIATOR_CYCLE_DELAY = 5\nNEGOTIATOR_MIN_INTERVAL = 5";
        let pool = pool_with(&site, cycle, 6, dedicated);
        fill(&pool, "$RANDOM_INTEGER(15,40)", 12);
        let job = "universe = parallel\nmachine_count = 2\nrequest_cpus = 4";
        is_served_by_a_hold(&site, &pool, job, "2 parts, each with 4 cores");

        pool.add_worker("n3", 6, "");
        pool.wait_for_workers(3);
        let too_many =
            "arguments = 5\nuniverse = parallel\nmachine_count = 3\nrequest_cpus = 4\nqueue";
        let why = format!("why {}.0", pool.submit("bob", too_many));
        site.await_output(&why, &["2 of 3 nodes", "DedicatedScheduler", "too few nodes match"]);
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_group_gets_no_more_than_its_quota_by_sending_wide_jobs() {
    live(|| {
        let site = Site::service();
        let groups = "GROUP_NAMES = big, small\nGROUP_QUOTA_DYNAMIC_big = 0.75\n\
                      GROUP_QUOTA_DYNAMIC_small = 0.25\nGROUP_ACCEPT_SURPLUS = true";
        let pool = start_pool(&site, groups, 2, 8);
        pool.submit(
            "alice",
            "accounting_group = big\narguments = $RANDOM_INTEGER(10,30)\nqueue 400",
        );
        wait_for("the pool to fill", 120, || pool.count_jobs("JobStatus == 2") == 16);
        let wide = "accounting_group = small\narguments = 20\nrequest_cpus = 4\nqueue 40";
        let wide = pool.submit("bob", wide);
        let _polder = site.start(ACT);
        let mut running = Vec::new();
        wait_for("five wide jobs to have had their turn", 300, || {
            let jobs = pool.count_jobs("Owner == \"bob\" && JobStatus == 2");
            running.extend((jobs > 0 || !running.is_empty()).then_some(jobs));
            pool.started(wide) >= 5
        });
        // The negotiator may give it one job more as surplus, when several cores come free at once.
        running.sort();
        assert_eq!(running[running.len() / 2], 1, "{running:?}");
        assert_eq!(pool.evictions(), 0);
    });
}
