//! The cloud's limits and accounts, when the journal, the pool or polder itself is lost. The
//! instances never boot, so each stays on its way for as long as the test needs.

use std::fs;

use polder_lab::{Dialect, FakeCloud, Pool, live, wait_for};
use polder_process::{Clock, SystemClock};

use crate::cloud::set_up;
use crate::program::{Site, assert_has, signal};

const ACT: &str = "run --act --interval 1s";

/// Twenty jobs wait, and each needs a machine of its own.
fn queue(site: &Site, max_cores: u32, provider_keys: &str) -> (Pool, FakeCloud) {
    let (pool, fake) = set_up(site, Dialect::Gce, "", "shapes = [{ cores = 2, memory = '2GiB' }]");
    let config = fs::read_to_string(site.path("polder.toml")).expect("it was just written");
    let config = config
        .replace("max_cores = 2", &format!("max_cores = {max_cores}"))
        .replace("driver =", &format!("{provider_keys}\ndriver ="));
    site.write("polder.toml", config + "[htcondor]\ntimeout = '2s'");
    pool.submit("alice", "arguments = 600\nrequest_cpus = 2\nqueue 20");
    (pool, fake)
}

fn wait_for_cycles(site: &Site, seconds: i64) {
    let until = SystemClock.now().0 + seconds;
    wait_for("more cycles", 60, || site.json("status")["at"].as_i64() >= Some(until));
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_machines_count_against_the_limits_after_any_loss_of_the_journal() {
    live(|| {
        let site = Site::service();
        let (_pool, fake) = queue(&site, 4, "");
        let mut polder = site.start("run --interval 1s");
        let cloud = site.json("status")["cloud"].clone();
        assert_eq!(cloud["rentals"], serde_json::json!([]), "an observer has rented nothing");
        assert!(
            cloud["budgets"].as_array().unwrap().iter().all(|it| it["committed_usd"] == 0.0),
            "{cloud}"
        );
        polder.terminate();

        let mut polder = site.start(ACT);
        wait_for("two instances", 60, || fake.vms().len() == 2);
        polder.kill();
        site.write("state/journal.sqlite", "");
        assert_has(&site.error(ACT), &["is damaged", "it is empty"]);
        site.ok("reset");
        site.ok("resume");
        for _ in 0..2 {
            let mut polder = site.start(ACT);
            wait_for_cycles(&site, 4);
            assert_eq!(site.json("status")["cloud"]["rentals"].as_array().unwrap().len(), 2);
            assert_eq!(fake.counts().0, 2);
            polder.kill();
            fs::remove_dir_all(site.path("state")).unwrap();
        }
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_money_counts_while_polder_is_stopped_and_a_stopped_machine_goes_without_the_collector() {
    live(|| {
        let site = Site::service();
        let (pool, fake) = queue(&site, 4, "");
        let mut polder = site.start(ACT);
        wait_for("two instances", 60, || fake.vms().len() == 2);
        wait_for_cycles(&site, 2);
        polder.kill();
        let killed = SystemClock.now();
        wait_for("time to pass", 30, || (SystemClock.now() - killed).0 >= 8);

        signal("STOP", pool.daemon_pid("central", "condor_collector"));
        let mut polder = site.start(ACT);
        fake.power_off(&fake.vms()[0].name);
        wait_for("the stopped one to be deleted", 60, || fake.vms().len() == 1);
        polder.terminate();
        let month = site.json("status")["cloud"]["this_month"].clone();
        let spent = ["cores_usd", "memory_usd", "disk_usd"].map(|it| month[it].as_f64().unwrap());
        let (spent, reported) = (
            spent.iter().sum::<f64>(),
            site.json("report")["total"]["spent_usd"].as_f64().unwrap(),
        );
        // Each machine costs $0.024 an hour, and its disk a little more.
        assert!(
            spent > 2.0 * 10.0 * 0.024 / 3600.0 && (reported - spent).abs() < 1e-8,
            "{reported} of {month}"
        );
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_pause_after_a_reload_leaves_no_order_on_its_way() {
    live(|| {
        let site = Site::service();
        let (_pool, fake) = queue(&site, 40, "max_calls_per_second = 0.5");
        let polder = site.start(ACT);
        wait_for("the first instance", 60, || !fake.vms().is_empty());
        signal("HUP", polder.id());
        polder.await_log(&["read again"]);
        site.ok("pause");
        site.write("polder.toml", "[holds]\nenabled = false");
        signal("HUP", polder.id());
        polder.await_log(&["the old config stays", "polder still rents polder-w-"]);
        let made = fake.counts().0;
        wait_for_cycles(&site, 8);
        assert!(made < 10 && fake.counts().0 == made, "{made}, and then {:?}", fake.counts());
    });
}
