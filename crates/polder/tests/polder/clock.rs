//! polder on a host whose clock is wrong, or jumps.

use polder_lab::{Slurm, live, wait_for};
use polder_process::{Clock, SystemClock};

use crate::pool::{fill, slots, start_pool, submit_wide};
use crate::program::{Site, assert_has};

/// Twenty intervals.
const LEASE_S: i64 = 40;

/// polder, and each tool that it runs, has a clock that is off by what the file `skew` says.
fn skewed(skew: &str) -> Site {
    let site = Site::new();
    let file = site.write("skew", skew);
    site.with("LD_PRELOAD", "/usr/$LIB/faketime/libfaketime.so.1")
        .with("FAKETIME_TIMESTAMP_FILE", file)
        .with("FAKETIME_NO_CACHE", "1")
        .with("FAKETIME_DONT_FAKE_MONOTONIC", "1")
        .with("FAKETIME_DISABLE_SHM", "1")
}

/// Through each jump of the clock, the hold is renewed, and would lapse within its lease.
fn keeps_the_hold(site: &Site, hold_ends: impl Fn() -> Option<i64>) {
    assert_has(&site.run("check").stdout, &["clock: this host's is 15m off"]);
    let polder = site.start("run --act --interval 2s");
    for skew in ["-15m", "+1d", "+400d", "+0"] {
        site.write("skew", skew);
        let before = hold_ends();
        wait_for("the hold to be placed or renewed", 60, || hold_ends() > before);
        let left_s = hold_ends().expect("it is in force") - SystemClock.now().0;
        assert!((1..=LEASE_S + 6).contains(&left_s), "{skew}: it lapses in {left_s} s");
    }
    polder.await_log(&["about 15m behind the batch system's"]);
    assert_has(&site.json("status")["recent_actions"].to_string(), &["\"hold\""]);
    assert_eq!(polder.decisions("hold 2 cores"), 1);
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_htcondor_holds_go_by_the_collectors_clock() {
    live(|| {
        let site = skewed("-15m");
        let pool = start_pool(&site, "", 1, 2);
        fill(&pool, "900", 2);
        submit_wide(&pool, 2, 1);
        keeps_the_hold(&site, || {
            slots(&pool, "PolderHoldUntil > time()", "PolderHoldUntil").pop()?.parse().ok()
        });
    });
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_slurm_holds_go_by_the_controllers_clock() {
    live(|| {
        let (site, slurm) = (skewed("-15m").with("POLDER_BATCH", "slurm"), Slurm::start(&[2], ""));
        site.write("polder.toml", "[holds]\nenabled = true");
        slurm.submit("alice", "--array=1-9", 900);
        wait_for("the node to fill", 30, || slurm.node_state("n1").starts_with("alloc"));
        slurm.submit("bob", "-c2", 1);
        keeps_the_hold(&site, || {
            let shown = slurm.run("SLURM_TIME_FORMAT=%s scontrol -o show reservation");
            let end = shown.split(" EndTime=").nth(1).filter(|it| it.contains("State=ACTIVE"))?;
            end.split(' ').next()?.parse().ok()
        });
    });
}
