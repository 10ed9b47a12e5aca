//! Who may see users' jobs on the dashboard.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

/// By default nobody may.
#[derive(Clone, Debug, Default)]
pub struct Audience {
    pub is_everyone: bool,
    /// The user ids of accounts on this host.
    pub accounts: Vec<u32>,
}

/// The two ends of a connection.
#[derive(Clone, Copy)]
pub(crate) struct Connection {
    pub client: SocketAddr,
    pub server: SocketAddr,
}

impl Audience {
    pub(crate) fn includes(&self, connection: Connection) -> bool {
        self.is_everyone || connection.account().is_some_and(|id| self.accounts.contains(&id))
    }
}

impl Connection {
    /// Whose the client's socket is, by the kernel's own table. `None` if it is on another host.
    fn account(self) -> Option<u32> {
        let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open);
        let mut lines =
            tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok));
        lines.find_map(|line| self.account_in(&line))
    }

    fn account_in(self, line: &str) -> Option<u32> {
        let [_, local, remote, _, _, _, _, account, _, inode, ..] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let is = |text, address: SocketAddr| {
            socket_address(text) == Some((address.ip().to_canonical(), address.port()))
        };
        // A socket that has been closed has no inode, and is listed as root's.
        let is_it = is(local, self.client) && is(remote, self.server) && inode != "0";
        account.parse().ok().filter(|_| is_it)
    }
}

/// The kernel prints an address as 32-bit words, in the host's own byte order.
fn socket_address(text: &str) -> Option<(IpAddr, u16)> {
    let (host, port) = text.split_once(':')?;
    let word = |at: usize| Some(u32::from_str_radix(host.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let address: IpAddr = match host.len() {
        8 => Ipv4Addr::from(word(0)?).into(),
        _ => {
            let words = [word(0)?, word(8)?, word(16)?, word(24)?];
            Ipv6Addr::from(<[u8; 16]>::try_from(words.as_flattened()).ok()?).into()
        }
    };
    Some((address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn a_client_is_known_by_its_socket_for_as_long_as_that_is_open() {
        let own = std::fs::metadata("/proc/self").unwrap().uid();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let stream = TcpStream::connect(server).unwrap();
        let connection = Connection { client: stream.local_addr().unwrap(), server };
        let only = |id| Audience { is_everyone: false, accounts: vec![id] };
        assert!(only(own).includes(connection) && !only(own + 1).includes(connection));
        let elsewhere = SocketAddr::from(([192, 0, 2, 1], connection.client.port()));
        assert_eq!(Connection { client: elsewhere, server }.account(), None);
        drop(stream);
        assert_eq!(connection.account(), None);
    }

    #[test]
    #[cfg(target_endian = "little")]
    fn both_kinds_of_address_are_read() {
        for (text, address) in [
            ("0100007F:20F9", "127.0.0.1"),
            ("00000000000000000000000001000000:20F9", "::1"),
            ("0000000000000000FFFF00000100007F:20F9", "127.0.0.1"),
        ] {
            assert_eq!(socket_address(text), Some((address.parse().unwrap(), 8441)));
        }
    }
}
