//! Since when each group of jobs has waited. A schedd's groups carry no date, so their first and
//! last jobs are asked for theirs.

use std::collections::HashMap;
use std::fmt::Write;

use polder_classad::Ad;
use polder_model::{Name, Timestamp};
use polder_process::in_parallel;
use polder_tools::htcondor::{Fields, Tools};

use super::jobs::{self, Group, JobId};
use super::schedds::Schedd;

/// The constraint is one argument of a command, which Linux limits to 128 KiB. Further jobs have
/// their turn in the next cycle.
const MAX_ASKED: usize = 3000;

/// A job that is back in the queue has another `LastJobStatus`, and so another date.
type Key = (Name, JobId, Option<i64>);

/// The dates of the jobs that stood for a group in the last cycle.
#[derive(Default)]
pub(super) struct Dates(HashMap<Key, Timestamp>);

impl Dates {
    /// A group whose jobs do not answer, as when they have just started, stays undated.
    pub fn fill_in(&mut self, tools: &Tools, schedds: &[Schedd], groups: &mut [Group]) {
        let earlier = std::mem::take(&mut self.0);
        let mut unknown = HashMap::<Name, Vec<JobId>>::new();
        for key in groups.iter().filter(|group| group.queued.is_none()).flat_map(keys) {
            match earlier.get(&key) {
                Some(date) => drop(self.0.insert(key, *date)),
                None => unknown.entry(key.0).or_default().push(key.1),
            }
        }
        let answers = in_parallel(schedds, |schedd| {
            let ids = unknown.get(&schedd.daemon.name)?;
            let query = tools.queue(&schedd.daemon).ok()?.args(["-constraint", &one_of(ids)]);
            query.only(["ClusterId", "ProcId", "LastJobStatus"].into_iter().chain(DATES)).ads().ok()
        });
        for (schedd, answer) in schedds.iter().zip(answers) {
            for job in answer.iter().flat_map(|answer| &answer.ads) {
                let key = (schedd.daemon.name.clone(), jobs::id(job), job.int("LastJobStatus"));
                self.0.extend(waiting_since(job).map(|date| (key, date)));
            }
        }
        for group in groups.iter_mut().filter(|group| group.queued.is_none()) {
            group.queued = keys(group).iter().filter_map(|key| self.0.get(key)).min().copied();
        }
    }
}

const DATES: [&str; 2] = ["QDate", "EnteredCurrentStatus"];

/// Time in which the job ran, or was on hold, is no wait.
pub(super) fn waiting_since(job: &Ad) -> Option<Timestamp> {
    DATES.into_iter().filter_map(|name| job.time(name)).max()
}

fn keys(group: &Group) -> Vec<Key> {
    let ids = group.ids.split(' ').filter_map(jobs::parse_id);
    ids.map(|id| (group.schedd.clone(), id, group.ad.int("LastJobStatus"))).collect()
}

/// A lookup in a record takes the schedd the same time for each job, however many are wanted.
fn one_of(ids: &[JobId]) -> String {
    let mut record = String::new();
    for (cluster, proc) in ids.iter().take(MAX_ASKED) {
        let _ = write!(record, "j{cluster}_{proc}=true;");
    }
    format!(r#"JobStatus == 1 && [{record}][strcat("j", ClusterId, "_", ProcId)]"#)
}
