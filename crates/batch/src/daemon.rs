//! Starts the batch system's daemon on a rented machine.

use polder_model::shell_word;

pub const PID_FILE: &str = "/run/polder-daemon.pid";
const COMMAND_FILE: &str = "/run/polder-daemon";
/// The machine ends with its daemon, which an upgrade of packages must therefore not restart. If
/// the daemon fails, the cloud's copy of the console is all that is left to say why.
const DROP_IN: &str =
    "[Unit]\nRefuseManualStop=yes\n[Service]\nRestart=no\nStandardError=journal+console";

/// The shell command that runs a daemon in the foreground.
pub enum Start<'a> {
    /// The unit's own command does the same, and is used if there is one.
    AsInUnit(&'a str),
    /// It has arguments that the unit's lacks.
    InPlaceOfUnits(&'a str),
}

/// Lines of shell that leave its process id in `$daemon` and in [`PID_FILE`]. They go through the
/// image's unit if systemd runs, since that gives the daemon its limits and a cgroup of its own.
pub fn start(unit: &str, start: Start) -> String {
    // In a file, a site's words are safe from the `%` and `$` of systemd.
    let (command, drop_in) = match start {
        Start::AsInUnit(command) => (command, DROP_IN.to_owned()),
        Start::InPlaceOfUnits(command) => (
            command,
            format!("{DROP_IN}\nType=simple\nExecStart=\nExecStart=/bin/sh {COMMAND_FILE}"),
        ),
    };
    format!(
        "\
printf 'exec %s\\n' {command} >{COMMAND_FILE}
if [ -d /run/systemd/system ] && [ \"$(systemctl show -p LoadState {unit})\" = LoadState=loaded ]; then
mkdir -p /run/systemd/system/{unit}.service.d
echo '{drop_in}' >/run/systemd/system/{unit}.service.d/polder.conf
systemctl daemon-reload
systemctl start {unit}
daemon=$(systemctl show -p MainPID {unit} | cut -d= -f2)
[ \"$daemon\" -gt 0 ]
else
sh {COMMAND_FILE} &
daemon=$!
fi
echo $daemon >{PID_FILE}",
        command = shell_word(command),
    )
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use polder_lab::{live, output_of};

    use super::*;

    /// It knows one unit, and runs the command of its drop-in.
    const SYSTEMCTL: &str = r#"
mkdir -p /run/systemd/system
systemctl() {
  case $* in
  'show -p LoadState known') echo LoadState=loaded ;;
  'show -p MainPID known') echo MainPID=$! ;;
  'start known') HOW=unit $(sed -n 's/^ExecStart=//p' /run/systemd/system/known.service.d/*) & ;;
  esac
}
"#;

    #[test]
    #[ignore = "needs a /run of its own; run `cargo xtask test`"]
    fn live_a_daemon_starts_through_its_unit_if_it_has_one_and_keeps_a_sites_words() {
        live(|| {
            let command = r#"sh -c 'echo "${HOW-directly} $0"' '100% $HOME \n'"#;
            for (unit, how) in [("known", "unit"), ("unknown", "directly")] {
                let start = start(unit, Start::InPlaceOfUnits(command));
                let script = format!("{SYSTEMCTL}{start}\nwait $(cat {PID_FILE})");
                let printed = output_of(Command::new("bash").args(["-ec", &script]));
                assert_eq!(printed, format!("{how} 100% $HOME \n\n"));
            }
        });
    }
}
