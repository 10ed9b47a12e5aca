//! What a job can reach on a worker. The metadata service is a mock on the sandbox's own loopback.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;

use polder_lab::{Dialect, FakeCloud, live, output_of, wait_for};

use crate::{Rig, config, fake};

const HOSTS: [&str; 3] = ["169.254.169.254", "[fd20:ce::254]", "[fd00:ec2::254]"];
const AS_JOB: &str = "setpriv --reuid alice --regid alice --clear-groups";
/// It stands in for the batch system, and leaves a copy of the script as cloud-init might.
const HOOK: &str = "echo 'touch /run/disk/joined; exec sleep 600' >/usr/local/sbin/join
chmod +x /usr/local/sbin/join
mkdir /run/cloud-init; cp /run/disk/startup-script /run/cloud-init/user-data # hook-secret";

fn shell(script: &str) -> String {
    output_of(Command::new("sh").args(["-c", script]))
}

fn serve_metadata() {
    assert!(polder_lab::is_inside());
    for host in HOSTS {
        shell(&format!("ip address add {} dev lo", host.trim_matches(['[', ']'])));
    }
    for port in [53, 80, 443] {
        let listener = TcpListener::bind(("::", port)).expect("the port is free");
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let _ = stream.read(&mut [0; 1024]);
                let _ = stream.write_all(b"HTTP/1.0 200 OK\r\n\r\nx");
            }
        });
    }
}

/// An `x` for each address that answers.
fn answers(runner: &str, port: u16) -> String {
    let ask = |host| shell(&format!("{runner} curl -gsm 5 http://{host}:{port}/ || true"));
    HOSTS.map(ask).concat()
}

#[track_caller]
fn assert_guarded() {
    assert_eq!([answers(AS_JOB, 80), answers(AS_JOB, 443)], ["", ""]);
    assert_eq!([answers(AS_JOB, 53), answers("", 80)], ["xxx", "xxx"]);
}

/// The machines share the sandbox's network, whose rules a real boot would lose.
fn lose_rules() {
    shell("nft flush ruleset");
    assert_eq!(answers(AS_JOB, 80), "xxx");
}

/// Rents a worker on whose image the `broken` tools fail.
fn rent(dialect: Dialect, broken: &str) -> (FakeCloud, Rig, tempfile::TempDir) {
    let (fake, folder) = fake(dialect);
    fake.boot_for_real(&[]);
    let hook =
        format!("for tool in {broken}; do ln -sf /bin/false /usr/local/sbin/$tool; done\n{HOOK}");
    let config = config(dialect, &fake.provider_keys, &format!("startup_hook = {hook:?}"));
    let mut rig = Rig::new(dialect, &config);
    let order = rig.order(&format!("w{}", broken.len()));
    rig.send(&order);
    wait_for("the machine", 30, || !fake.vms().is_empty());
    (fake, rig, folder)
}

#[test]
#[ignore = "needs a network namespace; run `cargo xtask test`"]
fn live_only_root_reaches_the_metadata_or_the_script_also_after_a_reboot() {
    live(|| {
        serve_metadata();
        for broken in ["iptables ip6tables", "nft"] {
            lose_rules();
            let (fake, _rig, _folder) = rent(Dialect::Gce, broken);
            let vm = fake.vms().remove(0);
            wait_for("it to join", 30, || vm.disk().join("joined").exists());
            assert_guarded();
            let search = "grep -rls 'hook-secre[t]' /run /etc/systemd/system /usr/local/sbin /proc/[0-9]*/cmdline; true";
            assert_eq!(fake.run_on(&vm.name, search).lines().count(), 3);
            assert_eq!(fake.run_on(&vm.name, &format!("{AS_JOB} {search}")), "");

            lose_rules();
            fake.reboot_without_script(&vm.name);
            wait_for("the boot", 30, || vm.disk().join("booted").exists());
            assert_guarded();
        }
    });
}

#[test]
#[ignore = "needs a network namespace; run `cargo xtask test`"]
fn live_a_worker_that_cannot_guard_the_metadata_powers_off_and_never_joins() {
    live(|| {
        for broken in ["nft iptables", "nft ip6tables"] {
            let (fake, _rig, _folder) = rent(Dialect::Commands, broken);
            wait_for("it to power off", 30, || fake.vms()[0].is_stopped);
            let disk = fake.vms()[0].disk();
            assert!(!disk.join("joined").exists());
            assert!(
                std::fs::read_to_string(disk.join("console")).unwrap().contains("install nftables")
            );
        }
    });
}
