//! The pool's machines, its negotiator's settings and its schedds' histories, for `polder advise`.

use std::collections::{BTreeMap, HashMap};

use polder_classad::{Ad, Expr, quote};
use polder_model::{
    GroupQuota, Limit, Name, Resources, SchedulerSettings, Seconds, Snapshot, System, Timestamp,
    printable,
};
use polder_process::{CallError, failed, in_parallel};
use polder_tools::htcondor::{Daemon, Fields, Tools};

use super::schedds;
use crate::survey::HISTORY_TIMEOUT;
use crate::{History, Survey};

/// The name comes last, as it is users' text.
const COLUMNS: &str = "GlobalJobId QDate JobStatus JobUniverse NumJobStarts JobStartDate LastRemoteWallClockTime \
    RemoteWallClockTime RequestCpus RequestMemory RequestGPUs MaxHosts AllowedExecuteDuration Owner AcctGroup \
    AccountingGroup LastRemoteHost JobBatchName";
/// The default of `HISTORY_HELPER_MAX_HISTORY`, which bounds what a schedd tells over the network.
const MOST_FROM_AFAR: usize = 10_000;
const MOST_JOBS: usize = 1_000_000;

/// Each machine that is not rented, with all its slots together.
pub fn machines_in(snapshot: &Snapshot) -> Vec<(Name, Resources)> {
    let mut machines = BTreeMap::<Name, Resources>::new();
    let is_rented = |index: usize| snapshot.cloud.workers.iter().any(|worker| worker.node == index);
    for (_, node) in snapshot.nodes.iter().enumerate().filter(|(index, _)| !is_rented(*index)) {
        *machines.entry(node.name.rsplit('@').next().unwrap_or_default().into()).or_default() +=
            node.total;
    }
    for machine in snapshot.machines.iter().filter(|machine| machine.presence.is_none()) {
        let offers = machine
            .personalities
            .get(machine.personality)
            .into_iter()
            .flat_map(|personality| &personality.offers);
        machines.entry(machine.name.clone()).or_insert(offers.map(|offer| offer.total).sum());
    }
    machines.into_iter().collect()
}

pub(super) fn survey(tools: &Tools, snapshot: &Snapshot) -> Survey {
    let scheduler = negotiator(tools);
    let notes = scheduler.as_ref().err().map(|error| {
        format!(
            "The negotiator's settings cannot be read, so HTCondor's defaults stand in: {error}"
        )
    });
    Survey { nodes: machines_in(snapshot), scheduler: scheduler.ok(), notes: Vec::from_iter(notes) }
}

fn negotiator(tools: &Tools) -> Result<SchedulerSettings, CallError> {
    // The tool takes a leading `^` for the name of a template.
    let names = "NEGOTIATOR_INTERVAL|_JOB_RANK|PRIORITY_HALFLIFE|CLAIM_WORKLIFE";
    let dump = tools.negotiator("condor_config_val").args(["-dump", "-expand", names]).text()?;
    let pairs =
        dump.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
    let knobs: HashMap<String, Expr> = pairs
        .filter_map(|(name, value)| Some((name.trim().to_uppercase(), Expr::parse(value).ok()?)))
        .collect();
    let knob = |name: &str| knobs.get(&format!("NEGOTIATOR.{name}")).or(knobs.get(name));
    let seconds = |name| {
        knob(name)?
            .eval(&Ad::new(), None, 0)
            .as_real()
            .filter(|seconds| (1.0..1e8).contains(seconds))
            .map(|seconds| Seconds(seconds as i64))
    };
    let mut settings = SchedulerSettings {
        system: Some(System::Htcondor),
        // Quicker cycles would change little, and take long to play.
        cycle: seconds("NEGOTIATOR_INTERVAL").filter(|cycle| *cycle > Seconds::minutes(1)),
        half_life: seconds("PRIORITY_HALFLIFE"),
        claim_life: seconds("CLAIM_WORKLIFE"),
        spreads: prefers_empty_nodes(
            ["NEGOTIATOR_PRE_JOB_RANK", "NEGOTIATOR_POST_JOB_RANK"].map(knob),
        ),
        ..SchedulerSettings::default()
    };
    let query = tools.status(["-subsystem", "accounting"]);
    for account in query
        .only(["Name", "IsAccountingGroup", "EffectiveQuota", "SurplusPolicy", "PriorityFactor"])
        .ads()?
        .ads
    {
        let Some(name) = account.text("Name") else { continue };
        let number =
            |name| account.value(name).as_real().filter(|number| (0.0..1e30).contains(number));
        if !account.is_true("IsAccountingGroup") {
            // `group.user@domain`
            let user =
                name.split('@').next().and_then(|user| user.rsplit('.').next()).unwrap_or_default();
            let factor = number("PriorityFactor")
                .filter(|factor| *factor >= 1e-6 && *factor != SchedulerSettings::DEFAULT_FACTOR);
            settings.priority_factors.extend(factor.map(|factor| (user.to_owned(), factor)));
        } else if let Some(quota) = number("EffectiveQuota").filter(|_| &*name != "<none>") {
            let quota = GroupQuota {
                quota: Limit::Count(quota.round() as u64),
                surplus: !account.text_is("SurplusPolicy", "no"),
            };
            settings.groups.insert(name.to_string(), quota);
        }
    }
    Ok(settings)
}

/// By the first of the ranks that tells an empty node from a half-full one.
fn prefers_empty_nodes(ranks: [Option<&Expr>; 2]) -> bool {
    let [empty, half_full] = [0, 16].map(|busy| {
        let (free, memory) = (32 - busy, 4096 * (32 - busy));
        let text = format!(
            "[ Cpus = {free}; Memory = {memory}; Disk = {memory}000; NumDynamicSlots = {busy}; TotalLoadAvg = {busy}.0; TotalCondorLoadAvg = {busy}.0; \
             TotalCpus = 32; TotalSlotCpus = 32; DetectedCpus = 32; TotalMemory = 131072; TotalSlotMemory = 131072; Rank = 0.0; SlotID = 1; \
             KFlops = 1000; Mips = 1000; LoadAvg = 0.0; PartitionableSlot = true ]"
        );
        Ad::parse(&text).unwrap_or_default()
    });
    let job = Ad::parse("[ RequestCpus = 1; RequestMemory = 2048 ]").unwrap_or_default();
    let preference = |rank: &Expr| {
        let [empty, half_full] =
            [&empty, &half_full].map(|slot| rank.eval(slot, Some(&job), 0).as_real());
        (empty? != half_full?).then_some(empty > half_full)
    };
    ranks.into_iter().flatten().find_map(preference).unwrap_or(false)
}

/// Fails if any schedd does, since part of a history would make the farm look emptier than it was.
pub(super) fn history(tools: &Tools, since: Timestamp) -> Result<Vec<History>, CallError> {
    let mut schedds = schedds::list(tools)?;
    schedds.retain(|schedd| schedd.guests.is_none());
    let tools = tools.waiting(HISTORY_TIMEOUT);
    let histories = in_parallel(&schedds, |schedd| {
        of_schedd(&tools, &schedd.daemon, since).map_err(|error| {
            failed(format!(
                "the history of schedd {} cannot be read: {error}",
                printable(&schedd.daemon.name)
            ))
        })
    });
    histories.into_iter().collect()
}

fn of_schedd(tools: &Tools, schedd: &Daemon, since: Timestamp) -> Result<History, CallError> {
    let (most, is_older) = (
        MOST_JOBS.to_string(),
        format!("(JobFinishedHookDone ?: EnteredCurrentStatus) < {}", since.0),
    );
    let arguments = || {
        ["-match", &most, "-since", &is_older, "-af:ht"]
            .into_iter()
            .chain(COLUMNS.split_whitespace())
    };
    let mut text = tools.at(schedd, "condor_history")?.args(arguments()).text()?;
    let mut is_cut = text.lines().count() > MOST_FROM_AFAR;
    if is_cut {
        // On the schedd's own host, its files can be read whole.
        let is_its = format!(
            "substr(GlobalJobId, 0, {}) == {}",
            schedd.name.len() + 1,
            quote(&format!("{}#", schedd.name))
        );
        let local = tools
            .local("condor_history")
            .args(["-constraint", &is_its])
            .args(arguments())
            .text()
            .unwrap_or_default();
        if local.len() >= text.len() {
            (is_cut, text) = (local.lines().count() > MOST_JOBS, local);
        }
    }
    Ok(History { source: format!("schedd {}", printable(&schedd.name)), text: text.into(), is_cut })
}
