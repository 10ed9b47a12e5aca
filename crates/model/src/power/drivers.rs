//! How a site reaches the power of its machines. These are settings only; `polder-power` acts.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Placeholder, PowerPolicy, SiteCommand, Template};
use crate::UnitError;
use crate::units::{describe_written, deserialize_written};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WakeDriver {
    /// Wake-on-LAN.
    #[default]
    Wol,
    Ipmi,
    Redfish,
    Command,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SleepDriver {
    /// The site's own tool puts machines to sleep, and polder only wakes them.
    #[default]
    Site,
    /// The batch system's own hibernation.
    Htcondor,
    Ipmi,
    Redfish,
    Command,
}

impl PowerPolicy {
    /// Takes the relative paths of every command and BMC setting to start at `folder`.
    pub fn resolve_driver_paths(&mut self, folder: &Path) {
        for group in &mut self.machines {
            group.bmc.resolve_paths(folder);
            let switches =
                group.personalities.iter_mut().map(|personality| &mut personality.switch_command);
            let commands = switches.chain(&mut group.wake_command).chain(&mut group.sleep_command);
            commands.for_each(|command| command.resolve_paths(folder));
        }
        for subnet in &mut self.subnets {
            if let Route::Relay(command) = &mut subnet.route {
                command.resolve_paths(folder);
            }
        }
    }
}

/// How to log in to the management controllers of a group of machines.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bmc {
    /// `HOST` or `HOST:PORT`, from `{name}` or `{host}`. The inventory's `bmc` column comes first.
    #[serde(deserialize_with = "bmc_address")]
    pub address: Option<Template>,
    /// For addresses that name none.
    ///
    /// Default: 623 for IPMI, 443 for Redfish.
    pub port: Option<NonZeroU16>,
    /// Whom to log in as.
    ///
    /// Required for both drivers.
    pub user: Option<String>,
    /// A file with the password on one line.
    pub password_file: Option<PathBuf>,
    /// In place of `password_file`: the name of an environment variable.
    #[serde(deserialize_with = "variable_name")]
    pub password_env: Option<String>,
    /// For IPMI: 1 to 17, usually 3 or 17.
    ///
    /// Default: as `ipmitool` chooses.
    #[serde(deserialize_with = "cipher_suite")]
    #[schemars(range(min = 1, max = 17))]
    pub cipher_suite: Option<u8>,
    /// The level of an IPMI session.
    pub privilege: IpmiPrivilege,
    /// The id of the Redfish system, for a controller that has several.
    pub system: Option<Template>,
    /// For Redfish: `"unverified"` accepts any certificate, and `"off"` is plain HTTP.
    pub tls: Tls,
    /// PEM certificates to trust for Redfish.
    ///
    /// Default: the system's.
    pub ca_file: Option<PathBuf>,
}

impl Bmc {
    /// Takes relative paths to start at `folder`.
    pub fn resolve_paths(&mut self, folder: &Path) {
        for path in [&mut self.password_file, &mut self.ca_file].into_iter().flatten() {
            *path = folder.join(&path);
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IpmiPrivilege {
    #[default]
    Administrator,
    Operator,
}

/// How a Redfish connection is protected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tls {
    #[default]
    Verified,
    /// Any certificate is accepted.
    Unverified,
    /// Plain HTTP.
    Off,
}

fn bmc_address<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Template>, D::Error> {
    let template = Template::deserialize(source)?;
    let sample = template.fill(|placeholder| match placeholder {
        Placeholder::Name | Placeholder::Host => Ok("pc1".into()),
        _ => Err(Error::custom("only {name} and {host} can stand in the address of a BMC")),
    })?;
    sample.parse::<Endpoint>().map_err(Error::custom)?;
    Ok(Some(template))
}

fn variable_name<'de, D: Deserializer<'de>>(source: D) -> Result<Option<String>, D::Error> {
    let name = String::deserialize(source)?;
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(Error::custom("must name an environment variable, such as BMC_PASSWORD"));
    }
    Ok(Some(name))
}

fn cipher_suite<'de, D: Deserializer<'de>>(source: D) -> Result<Option<u8>, D::Error> {
    match u8::deserialize(source)? {
        suite @ 1..=17 => Ok(Some(suite)),
        _ => Err(Error::custom("must be from 1 to 17; most controllers take 3 or 17")),
    }
}

/// Whether this is a host name or an IP address, and so means nothing special to a shell, an
/// option parser or a URL.
pub fn is_host_name(text: &str) -> bool {
    let is_label = |label: &str| {
        label.starts_with(|first: char| first.is_ascii_alphanumeric())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    (text.len() <= 253 && text.split('.').all(is_label)) || text.parse::<IpAddr>().is_ok()
}

/// A host, perhaps with a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub port: Option<u16>,
}

impl FromStr for Endpoint {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let error = || UnitError::new(text, "a host name or IP address, with or without a :port");
        let (host, port) = match (text.parse::<SocketAddr>(), text.split_once(':')) {
            (Ok(socket), _) => (socket.ip().to_string(), Some(socket.port())),
            (_, Some((host, port))) if !is_host_name(text) => {
                (host.to_owned(), Some(port.parse().map_err(|_| error())?))
            }
            _ => (text.to_owned(), None),
        };
        if is_host_name(&host) && port != Some(0) { Ok(Self { host, port }) } else { Err(error()) }
    }
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let host = if self.host.contains(':') { &format!("[{}]", self.host) } else { &self.host };
        f.write_str(host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

crate::units::deserialize_written!(Endpoint, "a host such as \"cm.example.org:9618\"");
describe_written!(Endpoint, { "type": "string", "minLength": 1 });

/// Where the magic packets for one subnet go.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenSubnet")]
#[schemars(with = "WrittenSubnet")]
pub struct Subnet {
    pub network: IpNet,
    pub route: Route,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    Target(SocketAddr),
    /// Has another host send the packet.
    Relay(SiteCommand),
}

impl Route {
    /// A network card ignores the port. This one belongs to the discard service.
    pub const PORT: u16 = 9;
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenSubnet {
    /// The machines' addresses, in CIDR form.
    #[schemars(with = "String")]
    network: Network,
    /// An IP address, with `:PORT` if not 9.
    ///
    /// Default: the network's broadcast address.
    #[schemars(with = "Option<String>")]
    target: Option<Target>,
    /// In place of `target`: has a host in that subnet send the packet.
    relay_command: Option<SiteCommand>,
}

impl TryFrom<WrittenSubnet> for Subnet {
    type Error = &'static str;

    fn try_from(written: WrittenSubnet) -> Result<Self, Self::Error> {
        let network = written.network.0;
        let route = match (written.target, written.relay_command, network) {
            (Some(_), Some(_), _) => {
                return Err("a subnet has a target or a relay_command; remove one");
            }
            (Some(target), None, _) => Route::Target(target.0),
            (None, Some(relay), _) => Route::Relay(relay),
            (None, None, IpNet::V4(_)) => Route::Target((network.broadcast(), Route::PORT).into()),
            (None, None, IpNet::V6(_)) => {
                return Err("IPv6 has no broadcast; give this subnet a target or a relay_command");
            }
        };
        Ok(Self { network, route })
    }
}

struct Network(IpNet);

impl FromStr for Network {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let network = text.trim().parse::<IpNet>().map(|network| Self(network.trunc()));
        network.map_err(|_| UnitError::new(text, "a network such as 192.0.2.0/24"))
    }
}

deserialize_written!(Network, "a network such as \"192.0.2.0/24\"");

struct Target(SocketAddr);

impl FromStr for Target {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let target = text.trim().parse::<Endpoint>().ok().and_then(|Endpoint { host, port }| {
            Some(Self(SocketAddr::new(host.parse().ok()?, port.unwrap_or(Route::PORT))))
        });
        target.ok_or_else(|| {
            UnitError::new(text, "an IP address such as 192.0.2.255 or 192.0.2.255:7")
        })
    }
}

deserialize_written!(Target, "an IP address such as \"192.0.2.255\"");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subnet_defaults_to_its_own_broadcast_address_and_port_9() {
        for (keys, target) in [
            ("", "192.0.2.127:9"),
            ("target = '192.0.2.1'", "192.0.2.1:9"),
            ("target = '192.0.2.1:7'", "192.0.2.1:7"),
            ("target = '2001:db8::7'", "[2001:db8::7]:9"),
            ("target = '[2001:db8::]:7'", "[2001:db8::]:7"),
        ] {
            let subnet: Subnet =
                toml::from_str(&format!("network = '192.0.2.5/25'\n{keys}")).unwrap();
            assert_eq!(subnet.route, Route::Target(target.parse().unwrap()));
        }
    }

    #[test]
    fn mistakes_name_their_line_and_cause() {
        for (text, cause) in [
            ("[[subnets]]\nnetwork = '192.0.2.0'", "a network such as"),
            ("[[subnets]]\ntarget = 'router'", "an IP address"),
            ("[[subnets]]\ntarget = '192.0.2.1:0'", "an IP address"),
            ("\nsubnets = [{network = '::/0'}]", "no broadcast"),
            (
                "\nsubnets = [{network = '::/0', target = '::1', relay_command = ['a']}]",
                "remove one",
            ),
            ("[[machines]]\nbmc.address = 'https://{host}/'", "a host name or IP address"),
            ("[[machines]]\nbmc.address = '{bmc}'", "only {name} and {host}"),
            ("[[machines]]\nbmc.password = 'x'", "password_file"),
            ("[[machines]]\nbmc.password_env = '$PASSWORD'", "environment variable"),
            ("[[machines]]\nbmc.cipher_suite = 0", "from 1 to 17"),
        ] {
            let error = toml::from_str::<PowerPolicy>(text).unwrap_err().to_string();
            assert!(error.contains("line 2") && error.contains(cause), "{error}");
        }
    }

    #[test]
    fn paths_start_at_the_config() {
        let text = "[[machines]]\nbmc = {password_file = 'pw', ca_file = '/ca'}\n\
                    sleep_command = ['bin/off']";
        let mut policy: PowerPolicy = toml::from_str(text).unwrap();
        policy.resolve_driver_paths(Path::new("/etc"));
        let group = policy.machines.remove(0);
        let paths = [group.bmc.password_file, group.bmc.ca_file];
        assert_eq!(paths, [Some("/etc/pw".into()), Some("/ca".into())]);
        assert_eq!(group.sleep_command.unwrap().program, Path::new("/etc/bin/off"));
    }
}
