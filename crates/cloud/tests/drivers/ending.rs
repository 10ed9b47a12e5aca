//! How a worker ends with nobody to tell it. Google's metadata service is a mock on the sandbox's
//! own loopback.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, Instant};

use polder_lab::{Vm, live, output_of};

use super::*;

/// A worker whose `join` and `leave` are these commands, with `life` seconds and 10 to join.
fn rent(
    dialect: Dialect,
    [join, leave]: [&str; 2],
    template_keys: &str,
    life: i64,
) -> (FakeCloud, Rig, Vm, TempDir) {
    let (fake, folder) = fake(dialect);
    fake.boot_for_real(&[]);
    let hook = format!(
        "cd /usr/local/sbin; echo 'touch /run/disk/joined; {join}' >join; echo '{leave}' >leave; chmod +x join leave"
    );
    let keys = format!("startup_hook = {hook:?}\n{template_keys}");
    let mut rig = Rig::new(dialect, &config(dialect, &fake.provider_keys, &keys));
    let order = rig.order("w-1");
    let after = |seconds| order.ordered_at + Seconds(seconds);
    rig.send(&RentOrder { join_by: after(10), ends_at: Some(after(life)), ..order.clone() });
    wait_for("the machine", 30, || !fake.vms().is_empty());
    let vm = fake.vms().remove(0);
    wait_for("it to join", 30, || vm.disk().join("joined").exists());
    (fake, rig, vm, folder)
}

const BUSY: [&str; 2] = ["sleep 600", "true"];
/// It is done once the test says so.
const IDLE: [&str; 2] = ["until [ -e /run/disk/idle ]; do sleep 1; done", "true"];

fn let_end(vm: &Vm) {
    std::fs::write(vm.disk().join("idle"), "").expect("/tmp is writable");
}

#[test]
#[ignore = "needs a network namespace; run `cargo xtask test`"]
fn live_a_worker_that_reboots_ends_itself_without_its_script() {
    live(|| {
        let (fake, _rig, vm, _folder) = rent(Dialect::Ec2, BUSY, "", 3600);
        fake.reboot_without_script(&vm.name);
        wait_for("it to be terminated", 30, || fake.vms().is_empty());
    });
}

#[test]
#[ignore = "needs a network namespace; run `cargo xtask test`"]
fn live_a_worker_that_may_be_kept_stopped_waits_for_a_new_script_past_its_old_deadlines() {
    live(|| {
        let keys = "keep_stopped = '1d'\nboot_time = '5s'\nboot_timeout = '10s'";
        let (fake, _rig, vm, _folder) = rent(Dialect::Commands, BUSY, keys, 10);
        wait_for("its lifetime to end", 30, || fake.vms()[0].is_stopped);
        fake.reboot_without_script(&vm.name);
        let waited = wait_for("it to give up", 30, || fake.vms()[0].is_stopped);
        assert!(waited >= Duration::from_secs(8), "{waited:?}");
    });
}

#[test]
#[ignore = "needs a network namespace; run `cargo xtask test`"]
fn live_a_google_worker_deletes_itself_if_its_service_account_may_and_else_waits_for_google() {
    live(|| {
        output_of(Command::new("ip").args(["address", "add", "169.254.169.254", "dev", "lo"]));
        let listener = TcpListener::bind("169.254.169.254:80").unwrap();
        std::thread::spawn(move || {
            for (mut stream, token) in listener.incoming().flatten().zip(["ya29.test", "refused"]) {
                let _ = stream.read(&mut [0; 1024]);
                let _ = write!(stream, "HTTP/1.0 200 OK\r\n\r\n{{\"access_token\":\"{token}\"}}");
            }
        });
        let keys = "extra.serviceAccounts = [{ email = 'worker@test.invalid' }]";
        for is_allowed in [true, false] {
            let life = if is_allowed { 3600 } else { 10 };
            let (_fake, mut rig, vm, _folder) = rent(Dialect::Gce, IDLE, keys, life);
            let_end(&vm);
            rig.wait_until(<[Instance]>::is_empty);
            std::fs::remove_dir_all(vm.disk()).unwrap();
        }
    });
}

#[test]
#[ignore = "needs a network namespace; run `cargo xtask test`"]
fn live_at_its_lifetime_a_google_worker_leaves_the_pool_and_stays_up_to_be_deleted() {
    live(|| {
        let (_fake, mut rig, vm, _folder) =
            rent(Dialect::Gce, ["sleep 600", "touch /run/disk/left"], "", 10);
        rig.wait_until(<[Instance]>::is_empty);
        assert!(vm.disk().join("left").exists());
    });
}

#[test]
#[ignore = "needs a network namespace; run `cargo xtask test`"]
fn live_a_spot_worker_runs_its_hook_and_is_done_within_the_notice_though_all_hangs() {
    live(|| {
        let keys = "shutdown_hook = 'echo begun >>/run/disk/hook; sleep 600'";
        let (fake, _rig, vm, _folder) = rent(Dialect::Gce, ["sleep 600"; 2], keys, 3600);
        let notice = Instant::now();
        fake.give_notice(&vm.name);
        assert!((24..30).contains(&notice.elapsed().as_secs()), "{:?}", notice.elapsed());
        assert_eq!(std::fs::read_to_string(vm.disk().join("hook")).unwrap(), "begun\n");
    });
}
