//! What a site installs in Slurm.

use std::fmt::Write;

use polder_model::{CloudPolicy, PowerPolicy, Seconds, shell_word};

use super::Program;
use super::rented::RENTED;

/// Slurm saves no power at all with an endless SuspendTime, so it gets one that never comes.
const NEVER: Seconds = Seconds::days(3650);
/// The most that Slurm allows, with which no node forwards messages to another.
pub(super) const TREE_WIDTH: u64 = 65533;

/// Lines for slurm.conf. With neither lever in the config, it has those of both.
pub fn slurm_config(power: &PowerPolicy, cloud: &CloudPolicy) -> String {
    let (has_power, has_cloud) = (!power.machines.is_empty(), !cloud.templates.is_empty());
    let mut text =
        "# For slurm.conf, in place of the same settings there. Then restart slurmctld.\n"
            .to_owned();
    if has_power || !has_cloud {
        let default = [polder_model::MachineGroup::default()];
        let groups = if has_power { &power.machines[..] } else { &default };
        let longest = |time: fn(&_) -> Seconds| groups.iter().map(time).max().unwrap_or_default().0;
        let _ = write!(
            text,
            "
# Slurm runs polder's drivers, as SlurmUser. Make the two programs first:
#   for it in suspend resume; do
#     polder setup slurm $it >/etc/slurm/polder-$it && chmod +x /etc/slurm/polder-$it
#   done
SuspendProgram=/etc/slurm/polder-suspend
ResumeProgram=/etc/slurm/polder-resume
# polder alone chooses what sleeps. Set SuspendTime in no partition.
SuspendTime={}
SuspendTimeout={}
ResumeTimeout={}
SuspendRate={}
ResumeRate={}
",
            NEVER.0,
            longest(|it| it.shutdown_time).max(1),
            longest(|it| it.boot_timeout),
            power.max_sleeps_per_minute.max(1),
            power.max_wakes_per_minute.max(1),
        );
    }
    if has_cloud || !has_power {
        let _ = write!(
            text,
            "
# Rented machines. Add {RENTED} to Nodes= of each partition that may use them.
NodeSet={RENTED} Feature={RENTED}
# At least your own nodes and the most that are rented at once.
MaxNodeCount=16384
# Needed before Slurm 23.11. Leave it out on later releases.
TreeWidth={TREE_WIDTH}
"
        );
    }
    text
}

/// Slurm gives its programs no arguments of the site's and no PATH, and discards what they print.
pub fn program_script(program: Program, polder: &[String], path: &str) -> String {
    let words: Vec<_> = polder.iter().map(|word| shell_word(word)).collect();
    let task = if program == Program::Suspend { "suspend" } else { "resume" };
    format!(
        "#!/bin/sh\nexport PATH={}\n{} slurm {task} \"$1\" 2>&1 | logger -t polder\n",
        shell_word(path),
        words.join(" ")
    )
}
