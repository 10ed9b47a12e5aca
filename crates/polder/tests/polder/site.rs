//! A site's first day, and its bad ones, on real HTCondor daemons.

use polder_lab::{Nat, Pool, live, wait_for};

use crate::pool::{fill, held, slots, start_pool, submit_wide};
use crate::program::{Site, assert_has, signal};

const ACT: &str = "run --act --interval 2s";

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_busy_pool_goes_from_nothing_to_acting_by_the_advice_of_check() {
    live(|| {
        let (site, nat) = (Site::service(), Nat::start());
        let pool = Pool::start(&format!(
            "{}ALLOW_DAEMON_COLLECTOR = $(ALLOW_DAEMON)",
            Nat::CENTRAL_CONFIG
        ));
        let hosts = ["far", "n1", "n2", "n3", "n4", "n5", "n6", "n7"];
        nat.add_worker(&pool, hosts[0], 4, "");
        hosts[1..].iter().for_each(|host| pool.add_worker(host, 2, ""));
        pool.wait_for_workers(hosts.len());
        pool.submit("alice", "arguments = 900\nrequirements = Machine != \"far.test\"\nqueue 14");
        fill(&pool, "$RANDOM_INTEGER(10,25)", 18);
        let startds = hosts.map(|host| pool.daemon_pid(host, "condor_startd"));

        let advice = site.run("check").stdout;
        assert_has(&advice, &["rule is missing on 8 nodes", "the collector takes no holds"]);
        let grant = advice.split('`').find(|part| part.starts_with("ALLOW_DAEMON")).unwrap();
        pool.reconfigure("central", grant);
        let rule = site.ok("setup worker");
        hosts.iter().for_each(|host| pool.reconfigure(host, &rule));
        wait_for("every worker to be reached", 120, || {
            site.run("check").stdout.contains("reached the 8 nodes")
        });
        assert_has(&site.ok("check"), &["0 faults, 0 warnings"]);

        let wide = submit_wide(&pool, 4, 1);
        let polder = site.start(ACT);
        wait_for("the wide job to start", 150, || pool.started(wide) == 1);
        polder.await_log(&["hold 4 cores on far.test"]);
        assert_eq!(hosts.map(|host| pool.daemon_pid(host, "condor_startd")), startds);
        assert_eq!((hosts.map(|host| pool.reconfigurations(host)), pool.evictions()), ([1; 8], 0));
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_orders_cut_a_hanging_cycle_short_and_failing_nodes_stop_further_holds() {
    live(|| {
        let site = Site::service();
        let config = "[holds]\nmax_nodes = 2\nmax_idle_cores = '100%'\nmax_wide_share = '100%'\n[htcondor]\ntimeout = '1h'";
        site.write("polder.toml", config);
        let pool = start_pool(&site, "", 4, 4);
        pool.add_schedd("second", "");
        fill(&pool, "900", 16);
        submit_wide(&pool, 4, 4);
        let mut polder = site.start(ACT);
        wait_for("two holds", 60, || held(&pool).len() == 2);

        // With a timeout of an hour, nothing below would end if the loop waited for these.
        let schedd = pool.daemon_pid("second", "condor_schedd");
        signal("STOP", schedd);
        let until = slots(&pool, "true", "PolderHoldUntil");
        wait_for("the holds to be renewed", 60, || slots(&pool, "true", "PolderHoldUntil") > until);
        assert_eq!(site.json("release")["released"], 2);
        wait_for("the holds to end", 30, || held(&pool).is_empty());
        signal("CONT", schedd);
        let collector = pool.daemon_pid("central", "condor_collector");
        site.ok("resume");
        signal("STOP", collector);
        wait_for("the loop to wait for the collector", 30, || {
            !pool.lines(&["pgrep", "-u", "polder", "condor_status"]).is_empty()
        });
        site.ok("pause");
        signal("CONT", collector);
        // A cycle may have placed holds before the collector stopped.
        site.ok("release");
        wait_for("any such holds to end", 30, || held(&pool).is_empty());
        site.ok("resume");

        wait_for("two holds again", 90, || held(&pool).len() == 2);
        let failed = held(&pool);
        for machine in &failed {
            pool.insist(&["condor_off", "-fast", "-daemon", "startd", "-name", machine]);
        }
        polder.await_log(&["soon after polder held them, so it holds no further node"]);
        site.await_output("status", &["FAULT: 2 nodes", "so it holds no further node"]);
        let log = polder.log();
        let (_, since) = log.split_once("so it holds no further node").unwrap();
        let mut holds = since.lines().filter(|line| line.contains("hold 4 cores on"));
        assert!(holds.all(|line| failed.iter().any(|machine| line.contains(machine))), "{log}");

        signal("STOP", collector);
        assert!(polder.terminate().success());
    });
}
