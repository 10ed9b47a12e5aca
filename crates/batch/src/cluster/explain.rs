//! What the last listing says of one job.

use std::collections::BTreeMap;

use polder_model::NotDemandCause;
use polder_process::{CallError, failed};

use super::hostlist::Tasks;
use super::view::Evidence;
use super::{Job, Listing, Needs, Stage};
use crate::{JobFacts, JobState, RuledOut};

/// Takes `12`, Slurm's `12_3`, and PBS's `12[3]` and `12.server`.
pub(super) fn explain_job(
    listing: &Listing,
    evidence: &Evidence,
    id: &str,
) -> Result<JobFacts, CallError> {
    let short_id = id.trim().split('.').next().unwrap_or(id).trim_end_matches("[]");
    let (whole, task) = short_id.split_once('_').map_or((short_id, None), |it| (it.0, Some(it.1)));
    let is_it = |job: &Job| match task {
        Some(task) => {
            let tasks = || Tasks::parse(&job.tasks).zip(task.parse().ok());
            *job.id == *whole && tasks().is_some_and(|(tasks, task)| tasks.contains(task))
        }
        None => {
            job.id.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with('['))
        }
    };
    let found = listing.jobs.iter().zip(&evidence.group_of_job).filter(|(job, _)| is_it(job));
    // Of an array, the part that there is most to say about.
    let found = found.min_by_key(|(job, _)| match job.stage {
        Stage::Waiting { .. } => 0,
        Stage::NotDemand { .. } => 1,
        Stage::Running { .. } => 2,
        Stage::Ended { .. } => 3,
    });
    let alike_ahead = found.map_or(0, |(job, group)| {
        let alike =
            listing.jobs.iter().zip(&evidence.group_of_job).filter(|(_, other)| *other == group);
        let turn = |job: &Job| match job.stage {
            Stage::Waiting { since, .. } => Some((since, job.id.len(), job.id.clone())),
            _ => None,
        };
        let earlier = alike.filter(|(other, _)| turn(other) < turn(job));
        let own = Tasks::parse(&job.tasks).zip(task.and_then(|task| task.parse().ok()));
        earlier.map(|(other, _)| other.count).sum::<u64>()
            + own.map_or(0, |(tasks, task)| tasks.before(task))
    });
    let state = match found.map(|(job, group)| (&job.stage, group.map(|it| &evidence.groups[it]))) {
        None if !listing.is_whole => {
            return Err(failed("the queue cannot be read; run `polder check`"));
        }
        None => JobState::Unknown,
        Some((Stage::Ended { .. }, _)) => JobState::Ended,
        Some((Stage::Running { places, .. }, _)) => {
            JobState::Running { slot: places.first().map(|it| it.0.clone()) }
        }
        Some((Stage::NotDemand { cause, detail }, _)) => JobState::NotDemand {
            cause: *cause,
            detail: Some(detail.to_string()).filter(|it| !it.is_empty()),
        },
        Some((Stage::Waiting { ask, .. }, group)) => match group.and_then(|it| it.demand) {
            Some(demand) => waiting(evidence, &ask.needs, demand, alike_ahead),
            None => JobState::NotDemand { cause: NotDemandCause::LeftToWake, detail: None },
        },
    };
    Ok(JobFacts { id: id.trim().to_owned(), schedd: None, state })
}

fn waiting(evidence: &Evidence, needs: &Needs, demand: usize, alike_ahead: u64) -> JobState {
    let mut hosts = BTreeMap::<_, usize>::new();
    for (class, is_node) in evidence.classes.of_host.iter().zip(&evidence.is_node) {
        *hosts.entry((!is_node, *class)).or_default() += 1;
    }
    let (mut all, mut matching, mut causes) = ([0; 2], [0; 2], BTreeMap::<_, usize>::new());
    for ((asleep, class), number) in hosts {
        let lacks = evidence.classes.lacks(class, needs);
        all[usize::from(asleep)] += number;
        matching[usize::from(asleep)] += if lacks.is_empty() { number } else { 0 };
        lacks.into_iter().for_each(|lack| *causes.entry((asleep, lack)).or_default() += number);
    }
    let ruled_out = causes.into_iter().map(|((asleep, lack), nodes)| RuledOut {
        nodes,
        asleep,
        why: lack.describe(needs),
    });
    JobState::Waiting {
        demand: Some(demand),
        alike_ahead,
        nodes: all[0],
        matching_nodes: matching[0],
        sleepers: all[1],
        matching_sleepers: matching[1],
        ruled_out: ruled_out.collect(),
    }
}
