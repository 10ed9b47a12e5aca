//! The policy for sectioned jobs, as HTCondor config.

use std::fmt::Write;

use polder_classad::quote;

use super::submit::GRACE;
use crate::backend::SectionPolicy;

/// Tell polder's holds from the site's own, in an event log.
pub(super) const WALL_SUBCODE: u32 = 9001;
pub(super) const CPU_SUBCODE: u32 = 9002;

/// The kind of host that config is for.
pub enum SectionsRole<'a> {
    /// `portal_account` may charge a job to any user, since it has checked who that is.
    Schedd {
        portal_account: Option<&'a str>,
    },
    Negotiator {
        farm_cores: u64,
    },
    /// `slot_users` is the start of the accounts' names, and their number.
    Worker {
        site: Option<&'a str>,
        slot_users: Option<(&'a str, u32)>,
    },
}

pub fn sections_config(policy: &SectionPolicy, role: &SectionsRole) -> String {
    match *role {
        SectionsRole::Schedd { portal_account } => schedd(policy, portal_account),
        SectionsRole::Negotiator { farm_cores } => negotiator(policy, farm_cores),
        SectionsRole::Worker { site, slot_users } => worker(site, slot_users),
    }
}

/// A user's name in the accounts, where a dot would begin a group and `@` a domain. No user's name
/// has `+` or `%`, and HTCondor tells capitals from small letters here, so no two users share one.
pub(super) fn account(user: &str) -> String {
    user.replace('.', "+").replace('@', "%")
}

pub(super) fn limit_name(class: &str) -> String {
    format!("polder_{}", class.to_lowercase())
}

/// The caps count cores, not jobs.
pub(super) fn concurrency_limits(caps: &[String], cores: &str) -> String {
    let each = caps.iter().map(|cap| format!("{}:{cores}", limit_name(cap)));
    each.collect::<Vec<_>>().join(",")
}

fn schedd(policy: &SectionPolicy, portal_account: Option<&str>) -> String {
    let by_class = |value: &dyn Fn(&str, i64, i64) -> String| {
        policy.classes.iter().rev().fold("undefined".to_owned(), |rest, (name, class)| {
            let value = value(name, class.wall.0, class.cpu.0);
            format!("ifThenElse(PolderClass =?= \"{name}\", {value}, \\\n  {rest})")
        })
    };
    let wall = by_class(&|_, wall, _| wall.to_string());
    let cpu = by_class(&|_, _, cpu| cpu.to_string());
    let limits = by_class(&|name, _, _| {
        format!("strcat(\"{}\")", concurrency_limits(&policy.caps_of(name), "\", RequestCpus, \""))
    });
    let classes: Vec<_> = policy.classes.iter().map(|(name, _)| name.as_str()).collect();
    let (classes, grace) = (classes.join(", "), GRACE.0);
    let is_portal = portal_account.map_or("false".into(), |it| format!("Owner =?= {}", quote(it)));
    let mut text = format!(
        r#"# polder's sectioned jobs, for each schedd that takes them. Then run condor_reconfig.

# A section keeps its own limits, so that its logs come back. These stop one that does not.
POLDER_CLASS_WALL = {wall}
POLDER_CLASS_CPU = {cpu}
SYSTEM_PERIODIC_HOLD_NAMES = $(SYSTEM_PERIODIC_HOLD_NAMES) PolderWall PolderCpu
SYSTEM_PERIODIC_HOLD_PolderWall = JobStatus == 2 && !isUndefined(PolderClass) \
  && (time() - EnteredCurrentStatus > $(POLDER_CLASS_WALL) + 2 * {grace}) =?= true
SYSTEM_PERIODIC_HOLD_PolderWall_REASON = "over the wall time of its class"
SYSTEM_PERIODIC_HOLD_PolderWall_SUBCODE = {WALL_SUBCODE}
SYSTEM_PERIODIC_HOLD_PolderCpu = JobStatus == 2 && !isUndefined(PolderClass) \
  && (RemoteUserCpu + RemoteSysCpu > RequestCpus * $(POLDER_CLASS_CPU) + {grace}) =?= true
SYSTEM_PERIODIC_HOLD_PolderCpu_REASON = "over the CPU time of its class"
SYSTEM_PERIODIC_HOLD_PolderCpu_SUBCODE = {CPU_SUBCODE}

# The longer classes count against the negotiator's caps, whatever a submit file says.
# The others are left alone, since an empty list of limits matches no machine.
POLDER_CLASS_LIMITS = {limits}
JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) PolderClass
JOB_TRANSFORM_PolderClass @=end
  REQUIREMENTS size($(POLDER_CLASS_LIMITS)) > 0
  EVALSET ConcurrencyLimits $(POLDER_CLASS_LIMITS)
@end

POLDER_IS_PORTAL = ({is_portal})
SUBMIT_REQUIREMENT_NAMES = $(SUBMIT_REQUIREMENT_NAMES) PolderClass PolderUser
SUBMIT_REQUIREMENT_PolderClass = isUndefined(PolderClass) || !isUndefined($(POLDER_CLASS_WALL))
SUBMIT_REQUIREMENT_PolderClass_REASON = "the classes are {classes}"
SUBMIT_REQUIREMENT_PolderUser = isUndefined(PolderClass) || $(POLDER_IS_PORTAL) \
  || isUndefined(AcctGroupUser) || AcctGroupUser =?= Owner \
  || AcctGroupUser =?= replaceAll("@", replaceAll("[.]", Owner, "+"), "%")
SUBMIT_REQUIREMENT_PolderUser_REASON = "only the portal may charge a section to another user"
"#
    );
    for (name, group) in &policy.groups {
        let _ = write!(
            text,
            r#"
SUBMIT_REQUIREMENT_NAMES = $(SUBMIT_REQUIREMENT_NAMES) PolderGroup_{name}
SUBMIT_REQUIREMENT_PolderGroup_{name} = $(POLDER_IS_PORTAL) || stringListMember(Owner, "{members}") \
  || !regexp("^{name}([.]|$)", AccountingGroup ?: "", "i")
SUBMIT_REQUIREMENT_PolderGroup_{name}_REASON = "you are not a member of the group {name}"
"#,
            members = group.members.join(",")
        );
    }
    let pools: Vec<_> =
        policy.sites.values().filter_map(|site| site.collector.as_deref()).collect();
    if !pools.is_empty() {
        let pools = pools.join(", ");
        let _ =
            writeln!(text, "\n# Each of these must trust this schedd, and list it in FLOCK_FROM.");
        let _ = writeln!(text, "FLOCK_TO = $(FLOCK_TO) {pools}\nMIN_FLOCK_LEVEL = 100");
    }
    text
}

fn negotiator(policy: &SectionPolicy, farm_cores: u64) -> String {
    let mut text = format!(
        "# polder's sectioned jobs, for the central manager. Then run condor_reconfig.\n\n\
         # The cores, of {farm_cores}, that each class and all longer ones may have together.\n\
         # Print this again when the farm's size changes.\n"
    );
    for (name, class) in &policy.classes {
        if let Some(share) = class.max_share {
            let limit = limit_name(name).to_uppercase();
            let _ = writeln!(text, "{limit}_LIMIT = {}", share.of(farm_cores).max(1));
        }
    }
    if !policy.groups.is_empty() {
        text += "\n# A group is served first, up to its share. Its members then compete with \
                 everyone for\n# the rest, so naming the group never gets them less.\n";
    }
    for (name, group) in &policy.groups {
        let _ = writeln!(
            text,
            "GROUP_NAMES = $(GROUP_NAMES) {name}\nGROUP_QUOTA_DYNAMIC_{name} = {}\n\
             GROUP_AUTOREGROUP_{name} = true\nGROUP_ACCEPT_SURPLUS_{name} = false",
            group.share.fraction()
        );
    }
    text
}

fn worker(site: Option<&str>, slot_users: Option<(&str, u32)>) -> String {
    let mut text = "# polder's sectioned jobs, for each worker. Then run condor_reconfig.\n\
                    ENABLE_SSH_TO_JOB = true\n"
        .to_owned();
    if let Some(site) = site {
        let _ =
            writeln!(text, "PolderSite = \"{site}\"\nSTARTD_ATTRS = $(STARTD_ATTRS) PolderSite");
    }
    let Some((prefix, count)) = slot_users else { return text };
    let _ = write!(
        text,
        r#"
# The portal's jobs run only here, each as an account that no other job has. Make those first:
#   for n in $(seq {count}); do useradd --system --shell /bin/sh {prefix}$n; done
DEDICATED_EXECUTE_ACCOUNT_REGEXP = ^{prefix}[0-9]+$
JOB_EXECDIR_PERMISSIONS = user
USE_PID_NAMESPACES = true
# There are accounts for one partitionable slot, or for static ones, of at most {count} cores.
PolderSlotUsers = TotalCpus <= {count} \
  && (SlotID == 1 || (PartitionableSlot =!= true && DynamicSlot =!= true))
STARTD_ATTRS = $(STARTD_ATTRS) PolderSlotUsers
"#
    );
    for n in 1..=count {
        let _ = writeln!(text, "SLOT{n}_USER = {prefix}{n}\nSLOT1_{n}_USER = {prefix}{n}");
    }
    text
}
