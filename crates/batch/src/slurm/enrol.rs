//! The commands by which a rented machine becomes a node, and ends itself.

use polder_control::{Enrolment, WorkerCommands};
use polder_model::{CloudPolicy, Endpoint, RentOrder, Role, Seconds, shell_word};

use super::rented::{self, END_PREFIX, JOINING};
use crate::daemon::{self, PID_FILE, Start};

/// The image may start slurmd by itself, as a node that it is not.
const PREPARE: &str =
    "systemctl disable --now slurmd 2>/dev/null || true\nsystemctl start munge 2>/dev/null || true";
const JOIN_SCRIPT: &str = include_str!("scripts/join.sh");
const LEAVE_SCRIPT: &str = include_str!("scripts/leave.sh");
/// Slurm ends a job up to a minute after its limit, and then gives it 30 s to die.
const LAST_JOB_MARGIN: Seconds = Seconds::minutes(2);

pub struct Enroller {
    pub policy: CloudPolicy,
    /// The time between polder's cycles.
    pub interval: Seconds,
    pub conf_server: Option<Endpoint>,
}

impl Enrolment for Enroller {
    fn commands(&self, order: &RentOrder) -> Result<WorkerCommands, String> {
        let configured = self.policy.shape(&order.template, &order.shape);
        let (template, shape) = configured.ok_or("its shape is no longer in the config")?;
        let ends_at = order.ends_at.ok_or("a worker must have a lifetime")?;
        let room = rented::room(shape);
        let gpus = if room.gpus > 0 { format!(" Gres=gpu:{}", room.gpus) } else { String::new() };
        let conf = format!(
            "CPUs={} RealMemory={}{gpus} Feature={} State=DRAIN Reason={JOINING} {}",
            room.cores,
            room.memory_mib,
            rented::features(template).join(","),
            template.worker_config.replace(['\r', '\n'], " "),
        );
        let lifetime = template.lifetime;
        let idle_time = if order.role == Role::Spare {
            lifetime
        } else {
            template.own_idle_time(self.interval)
        };
        let names = format!(
            "node={} reservation={}\n",
            shell_word(&order.machine),
            shell_word(&format!("{END_PREFIX}{}", order.machine))
        );
        let server = self.conf_server.as_ref().map(|server| shell_word(&server.to_string()));
        let slurmd = format!(
            "slurmd -D -Z -N {} --conf {}{}",
            shell_word(&order.machine),
            shell_word(conf.trim()),
            server.map(|server| format!(" --conf-server {server}")).unwrap_or_default(),
        );
        let start = daemon::start("slurmd", Start::InPlaceOfUnits(&slurmd));
        let settings = format!(
            "join_by={} jobs_end_by={} open_for={} idle_time={} heartbeat={}\n",
            order.join_by.0,
            (ends_at - order.overtime_s - LAST_JOB_MARGIN).0,
            template.off_timer.unwrap_or(lifetime).0,
            idle_time.min(lifetime).0,
            CloudPolicy::heartbeat(self.interval).0,
        );
        Ok(WorkerCommands {
            run: format!("{PREPARE}\n{start}\n{names}{settings}{JOIN_SCRIPT}"),
            stop: format!("{names}pid_file={PID_FILE}\n{LEAVE_SCRIPT}"),
        })
    }
}
