//! A job's class, which must come out the same from the queue, a slot and the history.

use polder_classad::{Ad, Expr, Value};
use polder_model::JobClass;
use polder_tools::htcondor::Fields;

use super::parallel;
use crate::job_classes::JobClasses;

/// The class of a job ad, whether it waits or has ended.
pub(super) fn of_job(job: &Ad, cores: u32) -> JobClass {
    let text = |name| job.text(name).unwrap_or_default();
    if parallel::is_parallel(job) {
        return JobClass {
            owner: parallel::SUBMITTER.into(),
            batch: text("JobBatchName"),
            cores,
            ..JobClass::default()
        };
    }
    let owner = text("Owner");
    let group = group_of(&text("AccountingGroup"), &owner).into();
    JobClass { owner, group, batch: text("JobBatchName"), cores }
}

/// Whose a job is, with nothing evaluated, for a job whose expressions may cost any amount of work.
pub(super) fn as_written(job: &Ad) -> JobClass {
    let text =
        |name| job.get(name).and_then(Expr::as_literal).and_then(Value::as_str).unwrap_or_default();
    let (owner, batch) = (text("Owner"), text("JobBatchName").into());
    JobClass {
        owner: owner.into(),
        group: group_of(text("AccountingGroup"), owner).into(),
        batch,
        cores: 0,
    }
}

impl JobClasses {
    /// The class of a claim. A slot adds the domain to the names that the job has.
    pub(super) fn of_claim(
        &mut self,
        user: &str,
        accounting_group: &str,
        batch: &str,
        cores: u32,
    ) -> u32 {
        let owner = if user.starts_with(parallel::SUBMITTER) {
            parallel::SUBMITTER
        } else {
            without_domain(user)
        };
        self.find_or_add([owner, group_of(without_domain(accounting_group), owner), batch], cores)
    }
}

pub(super) fn without_domain(name: &str) -> &str {
    name.rsplit_once('@').map_or(name, |(name, _)| name)
}

/// alice's `phys.alice` is `phys`. Her `phys.ann` stays, since she may submit for many people.
fn group_of<'a>(accounting_group: &'a str, owner: &str) -> &'a str {
    let group = accounting_group.strip_suffix(owner).and_then(|rest| rest.strip_suffix('.'));
    group.filter(|group| !group.is_empty()).unwrap_or(accounting_group)
}

/// The values of `AccountingGroup` that put a job in this class.
pub(super) fn accounting_groups(class: &JobClass) -> Vec<String> {
    let mut spellings = vec![format!("{}.{}", class.group, class.owner), class.group.to_string()];
    spellings.retain(|spelling| group_of(spelling, &class.owner) == &*class.group);
    if spellings.is_empty() { vec![class.group.to_string()] } else { spellings }
}
