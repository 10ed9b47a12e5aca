//! Magic packets, as a listener receives them.

use std::net::UdpSocket;
use std::process::Command;
use std::time::Duration;

use polder_model::{Mac, Reach};

use super::*;

fn wake_card(number: u8, address: &str) -> Action {
    let mac = Some(Mac([0x52, 0x54, 0, 0, 0, number]));
    let reach = Reach { mac, address: address.parse().ok(), bmc: None };
    Action::Wake(PowerOrder { reach, ..order("pc1") })
}

#[track_caller]
fn assert_packets(listener: &UdpSocket, number: u8, copies: usize) {
    listener.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    for _ in 0..copies {
        let mut packet = [0; 200];
        assert_eq!(listener.recv(&mut packet).unwrap(), 102);
        assert_eq!(packet[..6], [0xff; 6]);
        assert!(packet[6..102].chunks(6).all(|mac| mac == [0x52, 0x54, 0, 0, 0, number]));
    }
}

#[test]
fn a_broken_relay_fails_only_its_own_subnet() {
    let listener = UdpSocket::bind("127.0.0.1:0").unwrap();
    let drivers = &mut Site::new().drivers(&format!(
        "machines = [{{names = ['*']}}]
         subnets = [{{network = '127.1.0.0/16', relay_command = ['false']}},
                    {{network = '127.0.0.0/8', target = '{}'}}]",
        listener.local_addr().unwrap()
    ));
    assert_fails(carry_out(drivers, wake_card(1, "127.1.0.1")), "false failed");
    assert_fails(carry_out(drivers, wake("pc1")), "MAC address is not known; list it");
    carry_out(drivers, wake_card(2, "unknown")).unwrap();
    assert_packets(&listener, 2, 3);
}

#[test]
#[ignore = "needs a network namespace"]
fn live_magic_packets_go_by_broadcast_by_target_and_by_relay() {
    polder_lab::live(|| {
        let site = Site::new();
        site.write(
            "relay.py",
            "import socket, sys\n\
             packet = b'\\xff' * 6 + bytes.fromhex(sys.argv[1].replace(':', '')) * 16\n\
             socket.socket(type=socket.SOCK_DGRAM).sendto(packet, ('127.0.0.1', 9))",
            0o644,
        );
        let drivers = &mut site.drivers(
            "machines = [{names = ['*']}]
             subnets = [{network = '192.0.2.0/24'},
                        {network = '198.51.100.0/24', target = '192.0.2.255:7'},
                        {network = '192.0.2.128/25', relay_command = ['python3', 'DIR/relay.py', '{mac}']}]",
        );
        assert_fails(carry_out(drivers, wake_card(0, "203.0.113.1")), "power.subnets");

        let network = "ip link add near type veth peer name far; ip link set far up
                       ip address add 192.0.2.1/24 broadcast + dev near; ip link set near up
                       ip route add default dev near";
        polder_lab::output_of(Command::new("sh").args(["-ec", network]));
        // Each listener hears only what is sent to its own address.
        let ways = [
            ("203.0.113.1", "255.255.255.255:9", 3),
            ("192.0.2.5", "192.0.2.255:9", 3),
            ("198.51.100.5", "192.0.2.255:7", 3),
            ("192.0.2.200", "127.0.0.1:9", 1),
        ]
        .map(|(machine, heard, copies)| (machine, UdpSocket::bind(heard).unwrap(), copies));
        for (number, (machine, listener, copies)) in (1..).zip(&ways) {
            carry_out(drivers, wake_card(number, machine)).unwrap();
            assert_packets(listener, number, *copies);
        }
        carry_out(drivers, wake_card(9, "unknown")).unwrap();
        ways[1..].iter().for_each(|(_, listener, copies)| assert_packets(listener, 9, *copies));
    });
}
