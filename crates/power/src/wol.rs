//! Wake-on-LAN. Nothing acknowledges a magic packet: only the pool can tell that it worked.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::Duration;
use std::{io, thread};

use polder_model::{Mac, Route, Subnet};

/// Spaced out, so that one full buffer on the way does not lose them all.
const COPIES: usize = 3;
const GAP: Duration = Duration::from_millis(20);

static BROADCAST: Route =
    Route::Target(SocketAddr::new(IpAddr::V4(Ipv4Addr::BROADCAST), Route::PORT));

/// The ways to a machine, each with the position of its subnet. There is always one.
pub fn routes(subnets: &[Subnet], address: Option<IpAddr>) -> Vec<(usize, &Route)> {
    // Without an address, every subnet fits equally well.
    let fit = |subnet: &Subnet| match address.map(|address| address.to_canonical()) {
        Some(address) => subnet.network.contains(&address).then(|| subnet.network.prefix_len()),
        None => Some(0),
    };
    let Some(best) = subnets.iter().filter_map(fit).max() else { return vec![(0, &BROADCAST)] };
    let mut routes: Vec<(usize, &Route)> = Vec::new();
    for (position, subnet) in subnets.iter().enumerate() {
        if fit(subnet) == Some(best) && routes.iter().all(|(_, route)| **route != subnet.route) {
            routes.push((position, &subnet.route));
        }
    }
    routes
}

pub fn send(mac: Mac, target: SocketAddr) -> Result<(), String> {
    send_copies(&[&[0xff; 6][..], &mac.0.repeat(16)].concat(), target).map_err(|error| {
        format!(
            "cannot send a magic packet to {target}: {error}; give its subnet a target that this \
             host can reach, or a relay_command, in power.subnets"
        )
    })
}

fn send_copies(packet: &[u8], target: SocketAddr) -> io::Result<()> {
    let socket = match target {
        SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)),
        SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)),
    }?;
    socket.set_broadcast(true)?;
    socket.send_to(packet, target)?;
    for _ in 1..COPIES {
        thread::sleep(GAP);
        socket.send_to(packet, target)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use polder_model::PowerPolicy;

    use super::*;

    #[test]
    fn the_most_specific_subnet_wins_and_an_unknown_address_tries_all() {
        let policy: PowerPolicy = toml::from_str(
            "subnets = [{network = '192.0.2.0/24'}, {network = '192.0.2.0/26'},
                        {network = '198.51.100.0/24', target = '192.0.2.63'}]",
        )
        .unwrap();
        let targets = |subnets, address: &str| -> Vec<_> {
            let text = |(_, route): (_, &Route)| match route {
                Route::Target(target) => target.to_string(),
                Route::Relay(_) => "relay".into(),
            };
            routes(subnets, address.parse().ok()).into_iter().map(text).collect()
        };
        assert_eq!(targets(&policy.subnets, "192.0.2.5"), ["192.0.2.63:9"]);
        assert_eq!(targets(&policy.subnets, "::ffff:192.0.2.64"), ["192.0.2.255:9"]);
        assert_eq!(targets(&policy.subnets, "203.0.113.1"), ["255.255.255.255:9"]);
        assert_eq!(targets(&policy.subnets, ""), ["192.0.2.255:9", "192.0.2.63:9"]);
        assert_eq!(targets(&[], ""), ["255.255.255.255:9"]);
    }
}
