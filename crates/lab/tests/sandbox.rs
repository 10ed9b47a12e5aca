//! The lab's own guarantees, on which the other live tests rely.

use std::process::Command;

use polder_lab::{Pool, live, output_of, wait_for};

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_sandbox_has_only_loopback_and_the_pool_counts_evictions() {
    live(|| {
        let addresses = output_of(Command::new("ip").args(["-brief", "link", "show", "up"]));
        assert_eq!(addresses.lines().count(), 1, "{addresses}");
        assert!(addresses.starts_with("lo "), "{addresses}");

        let pool = Pool::start("");
        pool.add_worker("n1", 2, "");
        let cluster = pool.submit("alice", "arguments = 300\nqueue");
        wait_for("the job to start", 90, || pool.started(cluster) == 1);
        assert_eq!(pool.evictions(), 0);
        pool.run(&["condor_vacate_job", "-all"]);
        wait_for("the eviction to be counted", 60, || pool.evictions() == 1);
    });
}
