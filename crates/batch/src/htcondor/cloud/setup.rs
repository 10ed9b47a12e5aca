//! The config that the collector and the schedds need for rented workers.

use polder_model::CloudPolicy;

use super::token;

const SCHEDD: &str = "\
# On each schedd. A job whose worker vanishes stays Running until its lease ends, by default after
# 40 minutes, and no command shortens that. This lets a spot worker shorten the lease of the jobs
# that it runs to cloud.join.job_lease. Jobs on other workers keep their own.
SYSTEM_JOB_MACHINE_ATTRS = $(SYSTEM_JOB_MACHINE_ATTRS) PolderJobLease
JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) PolderLease
JOB_TRANSFORM_PolderLease @=end
  REQUIREMENTS isInteger(JobLeaseDuration)
  EVALMACRO own JobLeaseDuration
  SET JobLeaseDuration min({$(own), MachineAttrPolderJobLease0 ?: $(own)})
@end
";

pub fn cloud_config(policy: &CloudPolicy) -> String {
    let join = &policy.join;
    let key = join.signing_key_file.as_deref().map_or("polder".into(), token::key_name);
    let mut text = format!(
        "\
# For polder's rented workers. Put it last, such as in /etc/condor/config.d/99-polder-cloud.conf.

# On the central manager. Make the key that signs the workers' tokens:
#   (umask 077; head -c 64 /dev/urandom >\"$(condor_config_val SEC_PASSWORD_DIRECTORY)/{key}\")
# Give polder's user a copy with the same file name, as cloud.join.signing_key_file. The collector must
# have IDTOKENS among its authentication methods.
"
    );
    let admitted = match &join.allow_list {
        None => format!("*@{}", token::DOMAIN),
        Some(list) => {
            let (setting, settable) = (&list.setting, "COLLECTOR.SETTABLE_ATTRS_ADMINISTRATOR");
            text += "# polder lists the workers' addresses. If the first knob was off, restart the collector.\n";
            text +=
                &format!("ENABLE_RUNTIME_CONFIG = true\n{settable} = $({settable}), {setting}\n");
            format!("$({setting})")
        }
    };
    for level in ["ALLOW_ADVERTISE_STARTD", "ALLOW_ADVERTISE_MASTER"] {
        text += &format!("{level} = $({level}:$(ALLOW_DAEMON)), {admitted}\n");
    }
    text + "\n" + SCHEDD
}
