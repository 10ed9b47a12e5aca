//! The schedd config that gives wide jobs accounting groups of their own, as RAL does.

use std::collections::BTreeSet;

const SUBGROUP: &str = "multicore";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScheddConfigError {
    #[error(
        "{0:?} is not the name of an accounting group; \
         give one such as group_atlas or physics.theory, of letters, digits, _ and ."
    )]
    BadGroup(String),
    #[error("a wide job has at least 2 cores, not {0}")]
    TooFewCores(u32),
}

/// A job transform that moves jobs of `min_cores` or more from each of `groups` into its subgroup
/// `multicore`. With no groups, it moves every such job.
pub fn schedd_config(groups: &[String], min_cores: u32) -> Result<String, ScheddConfigError> {
    if min_cores < 2 {
        return Err(ScheddConfigError::TooFewCores(min_cores));
    }
    if let Some(group) = groups.iter().find(|group| !is_group_name(group)) {
        return Err(ScheddConfigError::BadGroup(group.clone()));
    }
    let groups: BTreeSet<_> = groups.iter().map(String::as_str).collect();
    let is_in = |group: &&str| {
        format!("substr(AccountingGroup ?: \"\", 0, {}) == \"{group}.\"", group.len() + 1)
    };
    let in_groups = match groups.iter().map(is_in).collect::<Vec<_>>().join(" || ") {
        any if any.is_empty() => any,
        any => format!(" && ({any})"),
    };
    Ok(format!(
        r#"# For each schedd, such as in /etc/condor/config.d/99-polder.conf; then run condor_reconfig.
# A new job of {min_cores} or more cores moves from GROUP to GROUP.{SUBGROUP}, so that the negotiator can
# serve wide jobs first and account for them apart.
JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) PolderWide
JOB_TRANSFORM_PolderWide @=end
  REQUIREMENTS RequestCpus >= {min_cores}{in_groups} \
    && !stringListIMember("{SUBGROUP}", AccountingGroup ?: "", ".") \
    && (isUndefined(AcctGroupUser) || substr(AccountingGroup, -size(AcctGroupUser)) == AcctGroupUser)
  EVALSET AcctGroupUser AcctGroupUser ?: ifThenElse((AccountingGroup ?: "") == "", Owner, \
    split(AccountingGroup, ".")[size(split(AccountingGroup, ".")) - 1])
  EVALSET AcctGroup strcat(substr(AccountingGroup ?: "", 0, -size(AcctGroupUser)), "{SUBGROUP}")
  EVALSET AccountingGroup strcat(AcctGroup, ".", AcctGroupUser)
@end

{}"#,
        central_manager_lines(&groups)
    ))
}

fn is_group_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
    name.len() <= 200 && name.split('.').all(|part| !part.is_empty() && part.chars().all(is_plain))
}

fn central_manager_lines(groups: &BTreeSet<&str>) -> String {
    let mut subgroups: Vec<_> = groups.iter().map(|group| format!("{group}.{SUBGROUP}")).collect();
    let mut text =
        "# For the central manager. Remove the \"#  \" and choose the shares.\n".to_owned();
    if groups.is_empty() {
        subgroups.push(SUBGROUP.to_owned());
        text += &format!(
            "# These serve jobs without a group. Add the same for GROUP.{SUBGROUP} of each group;\n\
             # until then, its wide jobs share the quota of GROUP.\n"
        );
    } else {
        text += "# Each parent must be in GROUP_NAMES already; a share is of its parent's quota.\n";
    }
    text += &format!("#  GROUP_NAMES = $(GROUP_NAMES) {}\n", subgroups.join(" "));
    for subgroup in &subgroups {
        text += &format!(
            "#  GROUP_QUOTA_DYNAMIC_{subgroup} = 0.5\n#  GROUP_ACCEPT_SURPLUS_{subgroup} = true\n"
        );
    }
    text + &format!(
        "#  GROUP_SORT_EXPR = ifThenElse(stringListIMember(\"{SUBGROUP}\", AccountingGroup, \".\"), \
         -1, $(GROUP_SORT_EXPR))\n"
    )
}
