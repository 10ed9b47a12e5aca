//! Where the server keeps its files on this host.

use std::path::PathBuf;

/// Where OpenPBS and Torque are installed by default.
const HOMES: [&str; 2] = ["/var/spool/pbs", "/var/spool/torque"];

/// From the environment, or else from OpenPBS's own config.
fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().or_else(|| {
        let file = std::env::var_os("PBS_CONF_FILE").unwrap_or("/etc/pbs.conf".into());
        let text = std::fs::read_to_string(file).ok()?;
        text.lines()
            .rev()
            .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.trim().into()))
    })
}

pub(super) fn folder() -> PathBuf {
    let mut homes =
        setting("PBS_HOME").map(PathBuf::from).into_iter().chain(HOMES.map(PathBuf::from));
    homes.find(|home| home.exists()).unwrap_or(HOMES[0].into())
}

pub(super) fn runs_scheduler() -> bool {
    setting("PBS_START_SCHED").is_some_and(|starts| starts == "1")
}
