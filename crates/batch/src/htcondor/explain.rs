//! Finds one job, and the clauses that keep it from nodes.

use std::collections::BTreeSet;

use polder_classad::{Ad, FailedClause, Side, refusals};
use polder_model::{Megabytes, Name, NotDemandCause, Resources, count, short};
use polder_process::{CallError, failed, in_parallel};
use polder_tools::htcondor::{Daemon, Fields, Tools};

use super::{HtCondor, jobs, parallel, request, schedds};
use crate::{JobFacts, JobState, RuledOut};

const MAX_CLAUSES: usize = 20;

struct JobId<'a> {
    schedd: Option<&'a str>,
    cluster: u32,
    proc: Option<u32>,
}

impl<'a> JobId<'a> {
    /// Also takes a `GlobalJobId`, which has the time of submission as a third part.
    fn parse(text: &'a str) -> Option<Self> {
        let (schedd, numbers) = match text.trim().split('#').collect::<Vec<_>>()[..] {
            [numbers] => (None, numbers),
            [schedd, numbers] | [schedd, numbers, _] => (Some(schedd), numbers),
            _ => return None,
        };
        let (cluster, proc) = match numbers.split_once('.') {
            Some((cluster, proc)) => (cluster, Some(proc.parse().ok()?)),
            None => (numbers, None),
        };
        Some(Self { schedd, cluster: cluster.parse().ok()?, proc })
    }
}

pub(super) fn explain_job(pool: &HtCondor, text: &str) -> Result<JobFacts, CallError> {
    let id = JobId::parse(text).ok_or_else(|| {
        failed(format!("{text:?} is not a job id; write 12.3, 12 or SCHEDD#12.3"))
    })?;
    let mut schedds = schedds::list(&pool.tools)?;
    if let Some(name) = id.schedd {
        schedds.retain(|schedd| schedd.daemon.name.eq_ignore_ascii_case(name));
        if schedds.is_empty() {
            return Err(failed(format!("polder reads no schedd {name:?}; see `polder check`")));
        }
    }
    let answers = in_parallel(&schedds, |schedd| find(&pool.tools, &schedd.daemon, &id));
    let found = schedds
        .iter()
        .zip(&answers)
        .filter_map(|(schedd, answer)| Some((&schedd.daemon, answer.as_ref().ok()?.as_ref()?)));
    let asked = id.proc.map_or(id.cluster.to_string(), |proc| format!("{}.{proc}", id.cluster));
    match found.collect::<Vec<_>>()[..] {
        [] => {
            answers
                .iter()
                .find_map(|answer| answer.as_ref().err())
                .map_or(Ok(()), |it| Err(it.clone()))?;
            Ok(JobFacts { id: asked, schedd: None, state: JobState::Unknown })
        }
        [(schedd, job)] => {
            let proc = id.proc.map_or(jobs::id(job).1, i64::from);
            let ahead = count_ahead(&pool.tools, schedd, job, (id.cluster, proc))?;
            let state = state(pool, &schedd.name, job, ahead);
            Ok(JobFacts {
                id: format!("{}.{proc}", id.cluster),
                schedd: Some(schedd.name.clone()),
                state,
            })
        }
        ref several => {
            let schedds = several.iter().map(|(schedd, _)| schedd.name.clone()).collect();
            Ok(JobFacts { id: asked, schedd: None, state: JobState::Ambiguous { schedds } })
        }
    }
}

/// The whole ad of one job, or of the factory that has yet to make it.
fn find(tools: &Tools, schedd: &Daemon, id: &JobId) -> Result<Option<Ad>, CallError> {
    let first = |options: &[&str], constraint: &str| {
        let query = tools.queue(schedd)?.args(options.iter().copied());
        Ok(query.args(["-limit", "1", "-constraint", constraint]).ads()?.ads.into_iter().next())
    };
    let cluster = format!("ClusterId == {}", id.cluster);
    let Some(proc) = id.proc else {
        let waiting = first(&[], &format!("{cluster} && JobStatus == 1"))?;
        return waiting.map_or_else(|| first(&[], &cluster), |job| Ok(Some(job)));
    };
    let to_come = format!("JobMaterializeNextProcId <= {proc} && {proc} < TotalSubmitProcs");
    match first(&[], &format!("{cluster} && ProcId == {proc}"))? {
        None => first(&["-factory"], &format!("{cluster} && {to_come}")),
        job => Ok(job),
    }
}

/// The idle jobs that the schedd takes for alike, and that were queued earlier.
fn count_ahead(
    tools: &Tools,
    schedd: &Daemon,
    job: &Ad,
    (cluster, proc): (u32, i64),
) -> Result<u64, CallError> {
    let by_autocluster = || Some(format!("AutoClusterId == {}", job.int("AutoClusterId")?));
    let alike = parallel::alike(job).or_else(by_autocluster);
    let is_waiting = jobs::is_factory(job) || jobs::status(job) == jobs::IDLE;
    let Some(alike) = alike.filter(|_| is_waiting) else { return Ok(0) };
    let earlier = format!(
        "JobStatus == 1 && {alike} && (ClusterId < {cluster} || ClusterId == {cluster} && ProcId < {proc})"
    );
    let query = tools.queue(schedd)?.args(["-constraint", &earlier]).only(["ProcId"]);
    Ok(query.ads()?.ads.len() as u64)
}

fn state(pool: &HtCondor, schedd: &Name, job: &Ad, ahead: u64) -> JobState {
    let (evidence, now) = (&pool.evidence, pool.last_seen);
    let is_factory = jobs::is_factory(job);
    let too_costly = || {
        let detail =
            Some("polder does nothing for it, though HTCondor may still start it".to_owned());
        JobState::NotDemand { cause: NotDemandCause::TooCostly, detail }
    };
    let cause = match jobs::status(job) {
        _ if is_factory && jobs::is_paused(job) => Some(NotDemandCause::Held),
        jobs::IDLE | jobs::HELD => jobs::why_not_demand(job, now),
        jobs::REMOVED | jobs::COMPLETED => return JobState::Ended,
        _ => return JobState::Running { slot: job.text("RemoteHost"), other_nodes: Vec::new() },
    };
    if let Some(cause) = cause {
        let detail = match cause {
            NotDemandCause::Held => job.text("HoldReason").map(|reason| reason.to_string()),
            NotDemandCause::Deferred => {
                jobs::deferred_until(job, now).map(|it| format!("until {it}"))
            }
            _ => job.int("JobUniverse").map(|universe| format!("its JobUniverse is {universe}")),
        };
        return JobState::NotDemand { cause, detail };
    }
    let (nodes, sizes) = (&evidence.slots[..evidence.nodes], &evidence.sizes[..evidence.nodes]);
    let mut budget = jobs::budget(std::slice::from_ref(job));
    let dedicated = parallel::only_on_dedicated_nodes(job);
    let matched = dedicated.as_ref().unwrap_or(job);
    let Some(refusals_of_nodes) = refusals(matched, nodes, now.0) else { return too_costly() };
    let sleepers = pool.power.as_ref().map(|power| power.sleepers_for(job, &pool.wanted, now));
    let (sleepers, sleeper_sizes) = sleepers.unwrap_or_default();
    let request_on =
        |slot| request::from_values(job, |name| budget.eval(0, job, name, Some(slot), now.0));
    let requests: Vec<_> = nodes.iter().chain(&sleepers).map(request_on).collect();
    let Some(refusals_of_sleepers) =
        refusals(matched, &sleepers, now.0).filter(|_| !budget.is_spent(0))
    else {
        return too_costly();
    };
    if let Some(Err(name)) = requests.first().filter(|_| requests.iter().all(Result::is_err)) {
        let detail = job.get(name).map(|expr| format!("{name} = {}", short(&expr.to_string())));
        return JobState::NotDemand { cause: NotDemandCause::BadRequest, detail };
    }

    let signature = jobs::signature(job, &pool.wanted);
    let is_its = |group: &jobs::Group| {
        group.schedd == *schedd
            && match &group.factory {
                Some(factory) => is_factory && factory.cluster == jobs::id(job).0,
                None => !is_factory && jobs::signature(&group.ad, &pool.wanted) == signature,
            }
    };
    let (demand, alike_ahead) = match evidence.with_claims.iter().find(|(group, _)| is_its(group)) {
        Some(_) if ahead > 0 => (evidence.groups.iter().rposition(is_its), ahead - 1),
        Some((_, 0)) => {
            let detail = "the dedicated scheduler has claimed all of its slots; if they stay idle, read the SchedLog";
            return JobState::NotDemand {
                cause: NotDemandCause::Other,
                detail: Some(detail.into()),
            };
        }
        _ => (evidence.groups.iter().position(is_its), ahead),
    };
    let requests: Vec<_> = requests.into_iter().map(Result::unwrap_or_default).collect();
    let (of_nodes, of_sleepers) = requests.split_at(nodes.len());
    let (matching_nodes, mut ruled_out) =
        judge(refusals_of_nodes, of_nodes, sizes, &evidence.closed);
    let (matching_sleepers, causes) = judge(refusals_of_sleepers, of_sleepers, &sleeper_sizes, &[]);
    ruled_out.extend(causes.into_iter().map(|cause| RuledOut { asleep: true, ..cause }));
    let (nodes, sleepers) = (nodes.len(), sleepers.len());
    JobState::Waiting {
        demand,
        alike_ahead,
        nodes,
        matching_nodes,
        sleepers,
        matching_sleepers,
        ruled_out,
    }
}

/// One thing that keeps the job from some nodes.
struct Obstacle {
    nodes: BTreeSet<usize>,
    /// What it is, and what follows that where it stands alone.
    what: String,
    detail: String,
}

/// How many nodes would take the job, and what keeps it from the others.
fn judge(
    mut refusals: Vec<FailedClause>,
    requests: &[Resources],
    sizes: &[Resources],
    closed: &[usize],
) -> (usize, Vec<RuledOut>) {
    let mut unfit: BTreeSet<usize> =
        refusals.iter().flat_map(|refusal| refusal.slots.iter().copied()).collect();
    let mut obstacles = Vec::new();
    for (resource, attribute) in request::ATTRIBUTES.into_iter().enumerate() {
        if let Some(shortage) = shortage(resource, requests, sizes) {
            // Both sides have a clause that says the same without the figures.
            refusals.retain(|refusal| {
                !(refusal.slots.is_subset(&shortage.nodes) && refusal.clause.contains(attribute))
            });
            unfit.extend(&shortage.nodes);
            obstacles.push(shortage);
        }
    }
    obstacles.extend(refusals.into_iter().take(MAX_CLAUSES).map(|refusal| {
        let whose = if refusal.side == Side::Job { "the job's" } else { "the node's" };
        let detail = match &refusal.undefined[..] {
            [] => String::new(),
            [name] => format!(", in which {} is undefined", short(name)),
            names => format!(", in which {} are undefined", short(&names.join(", "))),
        };
        Obstacle {
            nodes: refusal.slots,
            what: format!("{whose} clause {}", short(&refusal.clause)),
            detail,
        }
    }));
    obstacles.sort_by_key(|obstacle| std::cmp::Reverse(obstacle.nodes.len()));
    let conflict = conflict(&obstacles, sizes.len());
    let nodes: BTreeSet<_> = closed.iter().copied().filter(|node| !unfit.contains(node)).collect();
    let matching = sizes.len() - unfit.len() - nodes.len();
    let what = "a drain, a shutdown or its owner".to_owned();
    obstacles.extend((!nodes.is_empty()).then_some(Obstacle {
        nodes,
        what,
        detail: String::new(),
    }));
    let alone = obstacles
        .into_iter()
        .map(|obstacle| (obstacle.nodes.len(), obstacle.what + &obstacle.detail));
    let all = conflict.map(|why| (sizes.len(), why)).into_iter().chain(alone);
    (matching, all.map(|(nodes, why)| RuledOut { nodes, asleep: false, why }).collect())
}

/// Two obstacles that rule out every node together, where none does alone.
fn conflict(obstacles: &[Obstacle], nodes: usize) -> Option<String> {
    obstacles.first().filter(|largest| largest.nodes.len() < nodes)?;
    let mut pairs = obstacles
        .iter()
        .enumerate()
        .flat_map(|(at, first)| obstacles[at + 1..].iter().map(move |second| (first, second)));
    let (first, second) =
        pairs.find(|(first, second)| first.nodes.union(&second.nodes).count() == nodes)?;
    Some(format!(
        "a conflict between {} and {}: some pass each, but none passes both",
        first.what, second.what
    ))
}

/// `resource` is a position in [`Resources::amounts`].
fn shortage(resource: usize, requests: &[Resources], sizes: &[Resources]) -> Option<Obstacle> {
    let amounts =
        sizes.iter().zip(requests).map(|it| [it.0, it.1].map(|it| it.amounts()[resource]));
    let (nodes, too_small): (_, Vec<_>) =
        amounts.enumerate().filter(|(_, [has, asks])| has < asks).unzip();
    let [has, asks] = too_small.iter().max()?.map(|amount| match resource {
        0 => count(amount, "core"),
        3 => count(amount, "GPU"),
        _ => Megabytes(amount.into()).to_string(),
    });
    let what = ["cores", "memory", "disk", "GPUs"][resource].to_owned();
    let detail = format!(": the job asks for {asks}, and the largest of them has {has}");
    Some(Obstacle { nodes, what, detail })
}
