//! A private network behind a router that translates addresses. Nothing outside can connect into it.

use std::fs;
use std::process::Command;

use crate::{Pool, output_of};

const BUILD: &str = r#"
set -e
ip netns add router && ip netns add private
ip link add outside type veth peer name outside netns router
ip -n router link add inside type veth peer name inside netns private
ip address add 198.51.100.1/24 dev outside && ip link set outside up
ip -n router address add 198.51.100.2/24 dev outside && ip -n router link set outside up
ip -n router address add 10.0.0.1/24 dev inside && ip -n router link set inside up
ip -n private address add 10.0.0.2/24 dev inside && ip -n private link set inside up
ip -n private link set lo up && ip -n private route add default via 10.0.0.1
nsenter --net=/run/netns/router sh -ec 'echo 1 >/proc/sys/net/ipv4/ip_forward
  nft "add table ip nat; add chain ip nat out { type nat hook postrouting priority 100; }; add rule ip nat out masquerade"'
"#;

pub struct Nat(());

impl Nat {
    /// The test's own address, as the private network reaches it.
    pub const OUTSIDE: &str = "198.51.100.1";
    /// Puts the central manager where the private network can reach it.
    pub const CENTRAL_CONFIG: &str = "NETWORK_INTERFACE = 198.51.100.1\n";

    /// It must be there before the pool starts.
    pub fn start() -> Self {
        assert!(crate::is_inside(), "a network may only be made inside polder_lab::live");
        output_of(Command::new("sh").args(["-c", BUILD]));
        Self(())
    }

    /// As [`Pool::add_worker`], for a worker that others reach only through CCB.
    pub fn add_worker(&self, pool: &Pool, name: &str, cores: u32, extra_config: &str) {
        let folder = pool.host_folder(name);
        fs::create_dir_all(&folder).expect("/tmp is writable");
        fs::write(folder.join("enter"), "nsenter --net=/run/netns/private")
            .expect("/tmp is writable");
        let network = "NETWORK_INTERFACE = 10.0.0.2\nCONDOR_HOST = 198.51.100.1\nCCB_ADDRESS = $(COLLECTOR_HOST)";
        pool.add_worker(name, cores, &format!("{network}\n{extra_config}"));
    }
}
