//! Jobs of the parallel universe, which a schedd's dedicated scheduler starts on several slots at once.
//!
//! It claims slots one by one as the negotiator finds them, and keeps them idle until it has all.

use std::collections::HashMap;

use polder_classad::{Ad, Expr, Value};
use polder_model::Span;
use polder_tools::htcondor::{Fields, clamped};

use super::class::without_domain;

pub(super) const UNIVERSE: i64 = 11;
/// The name under which the negotiator accounts for these jobs.
pub(super) const SUBMITTER: &str = "DedicatedScheduler";

pub(super) fn is_parallel(job: &Ad) -> bool {
    job.int("JobUniverse") == Some(UNIVERSE)
}

pub(super) fn span(job: &Ad) -> Span {
    let nodes = job.int("MinHosts").filter(|_| is_parallel(job)).map_or(1, clamped).max(1);
    Span { nodes, may_share_hosts: nodes > 1 }
}

/// A constraint for the jobs that are like this one. The schedd puts them in no autocluster.
pub(super) fn alike(job: &Ad) -> Option<String> {
    let (nodes, cores) = (span(job).nodes, job.int("RequestCpus").unwrap_or(1));
    is_parallel(job).then(|| {
        format!("JobUniverse == {UNIVERSE} && MinHosts == {nodes} && (RequestCpus ?: 1) == {cores}")
    })
}

/// The job with the clause that its dedicated scheduler adds. `None` for other jobs.
pub(super) fn only_on_dedicated_nodes(job: &Ad) -> Option<Ad> {
    let own = job.get("Requirements").filter(|_| is_parallel(job))?;
    let both =
        Expr::parse(&format!("({own}) && TARGET.DedicatedScheduler == MY.Scheduler")).ok()?;
    let mut job = job.clone();
    job.insert("Requirements", both);
    Some(job)
}

/// A slot that is claimed and has no job yet: the user whose job it was claimed for, and its cores.
pub(super) type IdleClaim = (String, u32);

pub(super) fn idle_claims(slot: &Ad) -> Vec<IdleClaim> {
    let [users, starts, cores] = ["RemoteUser", "JobStart", "Cpus"].map(|name| {
        let children = slot.value(&format!("Child{name}")).as_list().map(<[Value]>::to_vec);
        children.unwrap_or_else(|| vec![slot.value(name)])
    });
    let idle = users.iter().zip(&cores).zip(&starts).filter(|(_, start)| start.as_int().is_none());
    let claim = |((user, cores), _): ((&Value, &Value), _)| {
        Some((without_domain(user.as_str()?).to_owned(), clamped(cores.as_int()?)))
    };
    idle.filter_map(claim).collect()
}

/// Takes out the claims that are for such a job. Some versions list them under the scheduler's name.
pub(super) fn take_claims(claims: &mut HashMap<IdleClaim, u32>, job: &Ad, cores: u32) -> u32 {
    let Some(owner) = job.text("Owner").filter(|_| is_parallel(job)) else { return 0 };
    [&*owner, SUBMITTER].iter().filter_map(|user| claims.remove(&(user.to_string(), cores))).sum()
}
