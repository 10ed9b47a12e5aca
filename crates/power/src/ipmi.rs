//! IPMI, through `ipmitool`.

use std::process::Command;

use polder_model::{Bmc, Endpoint, IpmiPrivilege};

use crate::Wanted;
use crate::command::{quoted, run};
use crate::deadline::Deadline;
use crate::login::Login;

pub const TOOL: &str = "ipmitool";

pub fn set(bmc: &Bmc, at: &Endpoint, wanted: Wanted, deadline: &Deadline) -> Result<(), String> {
    let login = Login::read(bmc)?;
    let secret = Some(login.password.as_str());
    let power = |verb| {
        run(tool(bmc, at, &login).args(["chassis", "power", verb]), deadline, secret).map_err(
            |error| match error.contains("Unable to establish") {
                true => format!("{error}; check its address, the login and bmc.cipher_suite"),
                false => error,
            },
        )
    };
    // Some controllers refuse an order for the state that they are already in.
    let status = power("status")?;
    let state = match status.trim_end() {
        line if line.ends_with("Power is on") => Wanted::On,
        line if line.ends_with("Power is off") => Wanted::Off,
        line => return Err(format!("{TOOL} gave no power state{}", quoted(line, secret))),
    };
    match wanted {
        _ if state == wanted => Ok(()),
        Wanted::On => power("on").map(drop),
        Wanted::Off => power("soft").map(drop),
    }
}

fn tool(bmc: &Bmc, at: &Endpoint, login: &Login) -> Command {
    let mut command = Command::new(TOOL);
    command.args(["-I", "lanplus", "-H", &at.host, "-U", &login.user, "-E"]);
    // `-E` prefers this variable to IPMI_PASSWORD, so an inherited one cannot win.
    command.env("IPMITOOL_PASSWORD", &login.password);
    if let Some(port) = at.port {
        command.args(["-p", &port.to_string()]);
    }
    if let Some(suite) = bmc.cipher_suite {
        command.args(["-C", &suite.to_string()]);
    }
    if bmc.privilege == IpmiPrivilege::Operator {
        command.args(["-L", "OPERATOR"]);
    }
    command
}
