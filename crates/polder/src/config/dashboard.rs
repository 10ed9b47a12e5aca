//! The `[dashboard]` table.

use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

const USUAL_PORT: u16 = 8441;

/// The dashboard, metrics and JSON API that `polder run` serves.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Dashboard {
    /// An address and port, a port alone for loopback, or `"off"`. It has no TLS, and asks for no
    /// password.
    #[schemars(with = "String", extend("default" = "127.0.0.1:8441"))]
    pub listen: Listen,
    /// The accounts on this host that see every page where jobs are `private`, such as your own for
    /// an SSH tunnel, or your proxy's. Root and polder's own account always do.
    pub readers: Vec<String>,
}

/// `None` stands for `off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Listen(pub Option<SocketAddr>);

impl Default for Listen {
    fn default() -> Self {
        Self(Some((Ipv4Addr::LOCALHOST, USUAL_PORT).into()))
    }
}

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let port = text.trim_start_matches("localhost").trim_start_matches(':').parse::<u16>();
        let address = text.parse().or(port.map(|port| (Ipv4Addr::LOCALHOST, port).into()));
        match address {
            _ if text == "off" => Ok(Self(None)),
            Ok(address) => Ok(Self(Some(address))),
            Err(_) => {
                Err(format!("must be an address and port, such as 127.0.0.1:{USUAL_PORT}, or off"))
            }
        }
    }
}

impl TryFrom<String> for Listen {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
