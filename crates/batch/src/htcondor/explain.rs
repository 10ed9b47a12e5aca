//! Finds one job, and the clauses that keep it from nodes.

use polder_classad::{Ad, MatchTable, Side};
use polder_control::{BatchError, failed};
use polder_model::{Megabytes, Name, NotDemandCause, Resources, Timestamp, count};
use polder_process::in_parallel;

use super::ads::Fields;
use super::tools::{Daemon, Tools};
use super::{HtCondor, jobs, request, schedds};
use crate::notices::short;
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

pub(super) fn explain_job(pool: &HtCondor, text: &str) -> Result<JobFacts, BatchError> {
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
    let found = schedds.iter().zip(&answers).filter_map(|(schedd, answer)| {
        Some((&schedd.daemon.name, answer.as_ref().ok()?.as_ref()?))
    });
    let asked = id.proc.map_or(id.cluster.to_string(), |proc| format!("{}.{proc}", id.cluster));
    match found.collect::<Vec<_>>()[..] {
        [] => {
            answers.iter().find_map(|it| it.as_ref().err()).map_or(Ok(()), |it| Err(it.clone()))?;
            Ok(JobFacts { id: asked, schedd: None, state: JobState::Unknown })
        }
        [(schedd, job)] => {
            let proc = id.proc.map_or(jobs::id(job).1, i64::from);
            let state = state(pool, schedd, job);
            Ok(JobFacts {
                id: format!("{}.{proc}", id.cluster),
                schedd: Some(schedd.clone()),
                state,
            })
        }
        ref several => {
            let schedds = several.iter().map(|(schedd, _)| (*schedd).clone()).collect();
            Ok(JobFacts { id: asked, schedd: None, state: JobState::Ambiguous { schedds } })
        }
    }
}

/// The whole ad of one job, or of the factory that has yet to make it.
fn find(tools: &Tools, schedd: &Daemon, id: &JobId) -> Result<Option<Ad>, BatchError> {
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

fn state(pool: &HtCondor, schedd: &Name, job: &Ad) -> JobState {
    let (evidence, now) = (&pool.evidence, pool.last_seen);
    let is_factory = jobs::is_factory(job);
    let cause = match jobs::status(job) {
        _ if is_factory && jobs::is_paused(job) => Some(NotDemandCause::Held),
        jobs::IDLE | jobs::HELD => jobs::why_not_demand(job, now),
        jobs::REMOVED | jobs::COMPLETED => return JobState::Ended,
        _ => return JobState::Running { slot: job.text("RemoteHost") },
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
    let sleepers = pool.power.as_ref().map(|power| power.sleepers_for(job, &pool.wanted, now));
    let (sleepers, sleeper_sizes) = sleepers.unwrap_or_default();
    let requests: Vec<_> =
        nodes.iter().chain(&sleepers).map(|it| request::of(job, Some(it), now.0)).collect();
    if let Some(Err(name)) = requests.first().filter(|_| requests.iter().all(Result::is_err)) {
        let detail = job.get(name).map(|expr| format!("{name} = {}", short(&expr.to_string())));
        return JobState::NotDemand { cause: NotDemandCause::BadRequest, detail };
    }

    let signature = jobs::signature(job, &pool.wanted);
    let demand = evidence.groups.iter().position(|group| {
        group.schedd == *schedd
            && match &group.factory {
                Some(factory) => is_factory && factory.cluster == jobs::id(job).0,
                None => !is_factory && jobs::signature(&group.ad, &pool.wanted) == signature,
            }
    });
    let requests: Vec<_> = requests.into_iter().map(Result::unwrap_or_default).collect();
    let (of_nodes, of_sleepers) = requests.split_at(nodes.len());
    let (matching_nodes, mut ruled_out) = judge(job, of_nodes, nodes, sizes, now);
    let (matching_sleepers, causes) = judge(job, of_sleepers, &sleepers, &sleeper_sizes, now);
    ruled_out.extend(causes.into_iter().map(|cause| RuledOut { asleep: true, ..cause }));
    let (nodes, sleepers) = (nodes.len(), sleepers.len());
    JobState::Waiting { demand, nodes, matching_nodes, sleepers, matching_sleepers, ruled_out }
}

fn judge(
    job: &Ad,
    requests: &[Resources],
    slots: &[Ad],
    sizes: &[Resources],
    now: Timestamp,
) -> (usize, Vec<RuledOut>) {
    let table = MatchTable::new(std::slice::from_ref(job), slots, now.0);
    let takes = |node: &usize| table.matches(0, *node) && requests[*node].fits_in(sizes[*node]);
    let matching = (0..slots.len()).filter(takes).count();
    let mut refusals = table.refusals(0);
    let mut ruled_out = Vec::new();
    for (resource, attribute) in request::ATTRIBUTES.into_iter().enumerate() {
        if let Some(shortage) = shortage(resource, requests, sizes) {
            // Both sides have a clause that says the same without the figures.
            refusals.retain(|it| !(it.slots <= shortage.nodes && it.clause.contains(attribute)));
            ruled_out.push(shortage);
        }
    }
    ruled_out.extend(refusals.into_iter().take(MAX_CLAUSES).map(|refusal| {
        let whose = if refusal.side == Side::Job { "the job's" } else { "the node's" };
        let why = format!("{whose} clause {}", short(&refusal.clause));
        RuledOut { nodes: refusal.slots, asleep: false, why }
    }));
    ruled_out.sort_by_key(|cause| std::cmp::Reverse(cause.nodes));
    (matching, ruled_out)
}

/// `resource` is a position in [`Resources::amounts`].
fn shortage(resource: usize, requests: &[Resources], sizes: &[Resources]) -> Option<RuledOut> {
    let amounts =
        sizes.iter().zip(requests).map(|it| [it.0, it.1].map(|it| it.amounts()[resource]));
    let too_small: Vec<_> = amounts.filter(|[has, asks]| has < asks).collect();
    let [has, asks] = too_small.iter().max()?.map(|amount| match resource {
        0 => count(amount, "core"),
        3 => count(amount, "GPU"),
        _ => Megabytes(amount.into()).to_string(),
    });
    let name = ["cores", "memory", "disk", "GPUs"][resource];
    let why = format!("{name}: the job asks for {asks}, and the largest of them has {has}");
    Some(RuledOut { nodes: too_small.len(), asleep: false, why })
}
