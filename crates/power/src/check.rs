//! Finds what would make an order fail, without contacting anything.

use std::path::Path;

use polder_model::{
    Bmc, MachineGroup, Placeholder, PowerPolicy, Problem, Route, SiteCommand, SleepDriver, Tls,
    WakeDriver,
};
use polder_process::{is_open_to_all, why_not_runnable};

use crate::login::Login;
use crate::{ipmi, redfish};

/// Refuses settings that contradict each other.
pub fn validate(group: &MachineGroup) -> Result<(), String> {
    for (key, is_chosen, command) in [
        ("wake", group.wake == WakeDriver::Command, &group.wake_command),
        ("sleep", group.sleep == SleepDriver::Command, &group.sleep_command),
    ] {
        match command {
            None if is_chosen => return Err(format!("{key} = \"command\" needs a {key}_command")),
            Some(_) if !is_chosen => {
                return Err(format!("{key}_command is never run; set {key} = \"command\""));
            }
            Some(command)
                if group.personalities.is_empty()
                    && command.placeholders().any(|it| it == Placeholder::Personality) =>
            {
                return Err(format!("{key}_command has {{personality}}, but the group has none"));
            }
            _ => {}
        }
    }
    let bmc = &group.bmc;
    let needs_login = uses_ipmi(group) || uses_redfish(group);
    let has_password = bmc.password_file.is_some() || bmc.password_env.is_some();
    let contradiction = if needs_login && bmc.user.is_none() {
        "IPMI and Redfish need bmc.user"
    } else if needs_login && !has_password {
        "IPMI and Redfish need bmc.password_file or bmc.password_env"
    } else if bmc.password_file.is_some() && bmc.password_env.is_some() {
        "bmc has both password_file and password_env; remove one"
    } else if bmc.ca_file.is_some() && bmc.tls != Tls::Verified {
        "bmc.ca_file is only used with bmc.tls = \"verified\"; remove one"
    } else if bmc.system.is_some() && uses_ipmi(group) {
        "IPMI cannot choose a bmc.system; remove it, or use Redfish to wake and to sleep"
    } else if bmc.port.is_some() && uses_ipmi(group) && uses_redfish(group) {
        "one bmc.port cannot serve both IPMI and Redfish; remove it, or use one of them"
    } else {
        return Ok(());
    };
    Err(contradiction.into())
}

/// Looks at programs, files and variables as the present user sees them.
pub fn check(policy: &PowerPolicy) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (position, group) in policy.machines.iter().enumerate() {
        let place = format!("group {} of power.machines", position + 1);
        let mut report = Report { place, problems: &mut problems };
        if uses_ipmi(group) && why_not_runnable(Path::new(ipmi::TOOL)).is_some() {
            report.fault("ipmitool is not in PATH", "install the package ipmitool");
        }
        if uses_ipmi(group) || uses_redfish(group) {
            report.bmc(&group.bmc, !policy.inventory_files.is_empty());
        }
        if uses_redfish(group) {
            report.tls(&group.bmc);
        }
        let switches = group.personalities.iter().map(|personality| &personality.switch_command);
        for command in group.wake_command.iter().chain(&group.sleep_command).chain(switches) {
            report.command(command);
        }
    }
    for subnet in &policy.subnets {
        if let Route::Relay(relay) = &subnet.route {
            let place = format!("the relay of {}", subnet.network);
            Report { place, problems: &mut problems }.command(relay);
        }
    }
    problems
}

fn uses_ipmi(group: &MachineGroup) -> bool {
    group.wake == WakeDriver::Ipmi || group.sleep == SleepDriver::Ipmi
}

fn uses_redfish(group: &MachineGroup) -> bool {
    group.wake == WakeDriver::Redfish || group.sleep == SleepDriver::Redfish
}

struct Report<'a> {
    place: String,
    problems: &'a mut Vec<Problem>,
}

impl Report<'_> {
    fn command(&mut self, command: &SiteCommand) {
        if let Some((what, mend)) = why_not_runnable(&command.program) {
            self.fault(&what, &mend);
        }
        let program = command.program.display();
        if command.placeholders().all(|it| it == Placeholder::Personality) {
            self.warn(
                &format!("{program} runs on this host, and is not told which machine is meant"),
                "add an argument such as {name} or {mac}",
            );
        }
    }

    fn bmc(&mut self, bmc: &Bmc, has_inventory: bool) {
        if let Err(cause) = Login::read(bmc) {
            self.fault(&cause, "give the user that runs polder the BMC password there");
        }
        if let Some(path) = &bmc.password_file
            && is_open_to_all(path)
        {
            let path = path.display();
            self.warn(&format!("{path} is open to every user"), &format!("chmod 600 {path}"));
        }
        let varies = bmc.address.iter().chain(&bmc.system).any(|it| it.placeholders().count() > 0);
        if bmc.address.is_none() && !has_inventory {
            self.fault(
                "no BMC has an address",
                "set bmc.address, or list them in power.inventory_files",
            );
        } else if bmc.address.is_some() && !varies {
            self.warn(
                "bmc.address is the same for every machine, so one could be shut down for another",
                "unless the group is one machine, put {host} in it",
            );
        }
    }

    fn tls(&mut self, bmc: &Bmc) {
        if let Err(cause) = redfish::new_client(bmc) {
            self.fault(&cause, "name a PEM file of the BMCs' authority as bmc.ca_file");
        }
        if bmc.tls != Tls::Verified {
            self.warn(
                "whoever can intercept the traffic to a BMC can learn its password",
                "remove bmc.tls, and set bmc.ca_file",
            );
        }
    }

    fn fault(&mut self, what: &str, mend: &str) {
        self.add(true, what, mend);
    }

    fn warn(&mut self, what: &str, mend: &str) {
        self.add(false, what, mend);
    }

    fn add(&mut self, is_fault: bool, what: &str, mend: &str) {
        let what = format!("{}: {what}", self.place);
        let problem = Problem { is_fault, what, mend: mend.into() };
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }
}
