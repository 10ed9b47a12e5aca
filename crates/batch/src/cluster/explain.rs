//! What the last listing says of one job.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use polder_model::NotDemandCause;
use polder_process::{CallError, failed};

use super::hostlist::Tasks;
use super::placement::Farm;
use super::view::{Evidence, Group};
use super::{Cluster, Job, Listing, Needs, Stage};
use crate::{JobFacts, JobState, RuledOut, SchedulerView};

/// Takes `12`, Slurm's `12_3` and `12+1`, and PBS's `12[3]` and `12.server`. Gives the job's
/// position, and the task that was named.
fn find<'a>(listing: &Listing, id: &'a str) -> (Option<usize>, Option<&'a str>) {
    let short_id = without_server(id).trim_end_matches("[]");
    let (whole, task) = short_id.split_once('_').map_or((short_id, None), |it| (it.0, Some(it.1)));
    let component =
        whole.split_once('+').and_then(|(job, part)| job.parse().ok().zip(part.parse().ok()));
    let is_it = |job: &Job| match task {
        _ if component.is_some() => job.component == component,
        Some(task) => {
            let tasks = || Tasks::parse(&job.tasks).zip(task.parse().ok());
            *job.id == *whole && tasks().is_some_and(|(tasks, task)| tasks.contains(task))
        }
        None => {
            job.id.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with('['))
        }
    };
    let found = listing.jobs.iter().enumerate().filter(|(_, job)| is_it(job));
    // Of an array, the part that there is most to say about.
    let found = found.min_by_key(|(_, job)| match job.stage {
        Stage::Waiting { .. } => 0,
        Stage::NotDemand { .. } => 1,
        Stage::Running { .. } => 2,
        Stage::Ended { .. } => 3,
    });
    (found.map(|(position, _)| position), task)
}

fn without_server(id: &str) -> &str {
    id.trim().split('.').next().unwrap_or(id)
}

pub(super) fn scheduler_view(
    cluster: &Cluster,
    id: &str,
) -> Result<Option<SchedulerView>, CallError> {
    let listing = &cluster.last;
    let (Some(position), task) = find(listing, id) else { return Ok(None) };
    let job = &listing.jobs[position];
    let (ask, since, priority) = match &job.stage {
        Stage::Waiting { ask, since, priority, .. } => (ask, *since, *priority),
        Stage::NotDemand { .. } => return cluster.system.view_of(job).map(Some),
        _ => return Ok(None),
    };
    let queue = ask.needs.queues.split(',').next().unwrap_or_default();
    let turn =
        |job: &Job, priority: i64, since| (Reverse(priority), since, job.id.len(), job.id.clone());
    let own = turn(job, priority, since);
    let (mut ahead, mut waiting) = (tasks_before(job, task), 0_u64);
    for other in &listing.jobs {
        if let Stage::Waiting { ask, since, priority, .. } = &other.stage
            && ask.needs.queues.split(',').any(|theirs| theirs == queue)
        {
            waiting = waiting.saturating_add(other.count);
            ahead += if turn(other, *priority, *since) < own { other.count } else { 0 };
        }
    }
    let with_room =
        Farm::new(listing, &cluster.evidence.classes, std::iter::empty()).with_room(&ask.needs);
    Ok(Some(SchedulerView {
        queue: Some(queue.into()),
        place: Some(ahead + 1).filter(|place| listing.is_whole && *place <= waiting),
        waiting: Some(waiting).filter(|_| listing.is_whole),
        nodes_with_room: with_room
            .into_iter()
            .map(|host| listing.hosts[host].name.clone())
            .collect(),
        ..cluster.system.view_of(job)?
    }))
}

fn tasks_before(job: &Job, task: Option<&str>) -> u64 {
    let own = Tasks::parse(&job.tasks).zip(task.and_then(|task| task.parse().ok()));
    own.map_or(0, |(tasks, task)| tasks.before(task))
}

pub(super) fn explain_job(cluster: &Cluster, id: &str) -> Result<JobFacts, CallError> {
    let (listing, evidence) = (&cluster.last, &cluster.evidence);
    let (position, task) = find(listing, id);
    let found = position.and_then(|at| listing.jobs.get(at).zip(evidence.group_of_job.get(at)));
    let alike_ahead = found.map_or(0, |(job, group)| {
        let alike =
            listing.jobs.iter().zip(&evidence.group_of_job).filter(|(_, other)| *other == group);
        let turn = |job: &Job| match job.stage {
            Stage::Waiting { since, .. } => Some((since, job.id.len(), job.id.clone())),
            _ => None,
        };
        let earlier = alike.filter(|(other, _)| turn(other) < turn(job));
        earlier.map(|(other, _)| other.count).sum::<u64>() + tasks_before(job, task)
    });
    let state = match found.map(|(job, group)| (&job.stage, group.map(|it| &evidence.groups[it]))) {
        None if !listing.is_whole => {
            return Err(failed("the queue cannot be read; run `polder check`"));
        }
        None if cluster.system.has_ended(without_server(id)) => JobState::Ended,
        None => JobState::Unknown,
        Some((Stage::Ended { .. }, _)) => JobState::Ended,
        Some((Stage::Running(run), _)) => {
            let mut seen = HashSet::new();
            let mut hosts =
                run.places.iter().map(|(host, _)| host).filter(|host| seen.insert(*host)).cloned();
            JobState::Running { slot: hosts.next(), other_nodes: hosts.collect() }
        }
        Some((Stage::NotDemand { cause, detail, .. }, _))
        | Some((_, Some(Group { hindrance: Some((cause, detail)), .. }))) => JobState::NotDemand {
            cause: *cause,
            detail: Some(detail.to_string()).filter(|it| !it.is_empty()),
        },
        Some((Stage::Waiting { ask, .. }, Some(group @ Group { demand: Some(_), .. }))) => {
            waiting(evidence, &ask.needs, group, alike_ahead)
        }
        Some(_) => JobState::NotDemand { cause: NotDemandCause::LeftToWake, detail: None },
    };
    Ok(JobFacts { id: id.trim().to_owned(), schedd: None, state })
}

fn waiting(evidence: &Evidence, needs: &Needs, group: &Group, alike_ahead: u64) -> JobState {
    let mut hosts = BTreeMap::<_, usize>::new();
    for (class, is_node) in evidence.classes.of_host.iter().zip(&evidence.is_node) {
        *hosts.entry((!is_node, *class)).or_default() += 1;
    }
    let (mut all, mut matching, mut causes) = ([0; 2], [0; 2], BTreeMap::<_, usize>::new());
    for ((asleep, class), number) in hosts {
        let lacks = evidence.classes.lacks(class, needs);
        all[usize::from(asleep)] += number;
        matching[usize::from(asleep)] += if lacks.is_empty() { number } else { 0 };
        lacks
            .into_iter()
            .for_each(|lack| *causes.entry((asleep, lack.describe(needs))).or_default() += number);
    }
    for (host, obstacle) in &*group.barred {
        let asleep = !evidence.is_node[*host];
        matching[usize::from(asleep)] = matching[usize::from(asleep)].saturating_sub(1);
        *causes.entry((asleep, obstacle.describe())).or_default() += 1;
    }
    let ruled_out =
        causes.into_iter().map(|((asleep, why), nodes)| RuledOut { nodes, asleep, why });
    JobState::Waiting {
        demand: group.demand,
        alike_ahead,
        nodes: all[0],
        matching_nodes: matching[0],
        sleepers: all[1],
        matching_sleepers: matching[1],
        ruled_out: ruled_out.collect(),
    }
}
