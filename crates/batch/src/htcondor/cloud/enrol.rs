//! The commands by which a rented machine becomes a worker.

use std::fmt::Write;

use polder_control::{Enrolment, WorkerCommands};
use polder_model::{
    CloudPolicy, Endpoint, GcpmImage, Market, RentOrder, Role, Seconds, Shape, Slot, Timestamp,
    WorkerTemplate, shell_word,
};

use super::{rule, token};
use crate::daemon::{self, PID_FILE, Start};

const CONFIG_FOLDER: &str = "/etc/condor/config.d";

pub struct Enroller {
    pub policy: CloudPolicy,
    /// The time between polder's cycles.
    pub interval: Seconds,
}

impl Enrolment for Enroller {
    fn commands(&self, order: &RentOrder) -> Result<WorkerCommands, String> {
        let configured = self.policy.shape(&order.template, &order.shape);
        let (template, shape) = configured.ok_or("its shape is no longer in the config")?;
        let ends_at = order.ends_at.ok_or("a worker must have a lifetime")?;
        let collector =
            self.policy.join.collector.as_ref().ok_or("cloud.join.collector is not set")?;

        // The image may start HTCondor by itself, without this config or with the last boot's.
        let mut lines = vec!["systemctl disable --now condor 2>/dev/null || true".to_owned()];
        let gcpm = template.gcpm_image.as_ref();
        lines.extend(gcpm.map(|image| fill_placeholders(image, collector, shape, order.role)));
        lines.push(match gcpm.and_then(|image| image.password_bucket.as_ref()) {
            Some(bucket) => {
                let object = shell_word(&format!("gs://{bucket}/pool_password"));
                format!("gsutil cp {object} /etc/condor/\nchmod 600 /etc/condor/pool_password")
            }
            None => {
                let token = token::mint(&self.policy.join, &order.machine, &order.request_id, (order.ordered_at, ends_at))?;
                format!("mkdir -p /etc/condor/tokens.d\n(umask 077; echo {token} >/etc/condor/tokens.d/polder)")
            }
        });
        let last_start = order.last_start().unwrap_or(ends_at);
        lines.push(format!("open_until={}", last_start.0));
        lines.extend(template.off_timer.map(|timer| {
            format!(
                "timer=$(($(date +%s) + {}))\n[ $timer -ge $open_until ] || open_until=$timer",
                timer.0
            )
        }));
        let config = self.config(order, template, shape, collector, ends_at);
        lines.push(format!(
            "printf 'PolderOpenUntil = %s\\n%s' $open_until {} >{CONFIG_FOLDER}/99-polder-rented.conf",
            shell_word(&config)
        ));
        // Without systemd nothing else makes these.
        lines.push("install -d -o condor -g condor \"$(condor_config_val RUN)\" \"$(condor_config_val LOCK)\"".into());
        lines.push(daemon::start("condor", Start::AsInUnit("condor_master -f")));
        lines
            .push(format!("while kill -0 $daemon 2>/dev/null; do sleep 2; done\nrm -f {PID_FILE}"));
        Ok(WorkerCommands {
            run: lines.join("\n"),
            stop: format!(
                "[ ! -s {PID_FILE} ] || kill -QUIT \"$(cat {PID_FILE})\"\n\
                 while [ -s {PID_FILE} ] && kill -0 \"$(cat {PID_FILE})\" 2>/dev/null; do sleep 1; done\n\
                 rm -f /etc/condor/tokens.d/polder"
            ),
        })
    }
}

impl Enroller {
    fn config(
        &self,
        order: &RentOrder,
        template: &WorkerTemplate,
        shape: &Shape,
        collector: &Endpoint,
        ends_at: Timestamp,
    ) -> String {
        let (name, heartbeat) = (&order.machine, CloudPolicy::heartbeat(self.interval).0);
        let own_start = template.start.as_deref().unwrap_or("true").replace(['\r', '\n'], " ");
        let mut config = format!(
            "CONDOR_HOST = {host}
COLLECTOR_HOST = {collector}
CCB_ADDRESS = $(CCB_ADDRESS:$(COLLECTOR_HOST))
NUM_CPUS = {cores}
MEMORY = {memory}
NUM_SLOTS_TYPE_1 = 1
SLOT_TYPE_1 = 100%
SLOT_TYPE_1_PARTITIONABLE = {is_partitionable}
{gpus}{site}
DAEMON_LIST = MASTER STARTD
STARTD_NAME = {name}
MASTER_NAME = {name}
UPDATE_INTERVAL = {heartbeat}
MASTER_UPDATE_INTERVAL = {heartbeat}
PolderRental = \"{name}\"
PolderSpeed = {speed:?}
STARTD_ATTRS = $(STARTD_ATTRS) PolderRental PolderSpeed PolderJobLease
IS_OWNER = false
START = ($(START)) && ({own_start}) && time() <= $(PolderOpenUntil) && {admits}
CLAIM_WORKLIFE = ifThenElse(time() <= $(PolderOpenUntil), $(CLAIM_WORKLIFE:1200), 0)
MAXJOBRETIREMENTTIME = {lifetime}
STARTD.DAEMON_SHUTDOWN = time() > $(PolderOpenUntil) && State =?= \"Unclaimed\" && DynamicSlot =!= true && (NumDynamicSlots ?: 0) == 0
MASTER.DAEMON_SHUTDOWN = STARTD_StartTime =?= 0
",
            host = collector.host,
            cores = shape.cores,
            memory = shape.memory.0,
            is_partitionable = template.slot == Slot::Partitionable,
            gpus = if shape.gpus > 0 { "use FEATURE : GPUs\n" } else { "" },
            site = template.worker_config.replace("\r\n", "\n") + "\n",
            speed = order.speed(template),
            admits = rule::admits(&order.admission, order.market, order.speed(template), ends_at - order.overtime_s),
            lifetime = template.longest_life().0,
        );
        let join = &self.policy.join;
        let idle_time = template.own_idle_time(self.interval).0.min(template.lifetime.0);
        let settings = [
            ("TRUST_DOMAIN", join.trust_domain.clone()),
            (
                "PolderJobLease",
                (order.market == Market::Spot).then(|| join.job_lease.0.to_string()),
            ),
            ("STARTD_NOCLAIM_SHUTDOWN", (order.role != Role::Spare).then(|| idle_time.to_string())),
        ];
        for (setting, value) in settings {
            let _ = value.map(|value| writeln!(config, "{setting} = {value}"));
        }
        config
    }
}

/// An image that was built for GCPM has gaps in three of its files.
fn fill_placeholders(image: &GcpmImage, collector: &Endpoint, shape: &Shape, role: Role) -> String {
    let start = if role == Role::Test { "IsPrimaryJob =!= True" } else { "SlotID == 1" };
    let [port, cores, memory] =
        [collector.port.unwrap_or(9618).into(), shape.cores.into(), shape.memory.0]
            .map(|it: u64| it.to_string());
    let values = [
        ("ADMIN", &*image.admin),
        ("HOST", &collector.host),
        ("PORT", &port),
        ("DOMAIN", &image.domain),
        ("OWNER", &image.owner),
        ("CORE", &cores),
        ("MEM", &memory),
        ("START", start),
    ];
    let edits = values.map(|(gap, value)| {
        let value =
            value.replace('\\', r"\\").replace('|', r"\|").replace('&', r"\&").replace('\n', " ");
        format!("-e {}", shell_word(&format!("s|FIXME_{gap}|{value}|g")))
    });
    format!(
        "for file in 00_config_local 10_security 20_workernode; do\n  \
         sed -i {} -e \"s|FIXME_PRIVATE_DOMAIN|$(hostname -d)|g\" {CONFIG_FOLDER}/$file.config\ndone",
        edits.join(" ")
    )
}
