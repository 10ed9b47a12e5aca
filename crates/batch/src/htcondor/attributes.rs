//! Which attributes to ask for: those that polder reads, and those that the expressions of either
//! side name, which only the answers can tell.

use std::collections::{BTreeSet, VecDeque};

use polder_classad::{Ad, Scope};

use super::{jobs, request, running};

/// In lower case.
pub(super) type Names = BTreeSet<String>;

/// A projection is one argument of a command, which Linux limits to 128 KiB.
const MAX_NAMES: usize = 1000;
const MAX_NAME_BYTES: usize = 100;

/// polder's own expressions, which are long and which it never reads back.
const RULES: [&str; 2] = ["polderadmit", "polderdrainadmit"];

/// Enough to name the nodes and reach them.
pub(super) const SLOT_IDENTITY: [&str; 21] = [
    "Name",
    "MyAddress",
    "SlotID",
    "SlotTypeID",
    "PartitionableSlot",
    "BackfillSlot",
    "LastHeardFrom",
    "Cpus",
    "Memory",
    "GPUs",
    "TotalSlotCpus",
    "TotalSlotMemory",
    "TotalSlotGPUs",
    "PolderOwner",
    "PolderSlotId",
    "PolderHoldUntil",
    "PolderRuleVersion",
    "PolderWorker",
    "PolderRequestCpus",
    "PolderRequestMemory",
    "PolderRequestDisk",
];

/// What decides whether a node can be held.
pub(super) const SLOT_CONDITION: [&str; 18] = [
    "PolderDowntimes",
    "State",
    "DedicatedScheduler",
    "Offline",
    "Draining",
    "DrainReason",
    "MyCurrentTime",
    "Disk",
    "TotalSlotDisk",
    "Requirements",
    "Start",
    "WithinResourceLimits",
    "SlotWeight",
    "DaemonStartTime",
    "PolderClaimWorklife",
    "PolderFetchError",
    "PolderMustModify",
    "ChildJobStart",
];

const CHILDREN: [&str; 11] = [
    "ChildJobId",
    "ChildPolderTimeLimit",
    "NumDynamicSlots",
    "ChildCpus",
    "ChildMemory",
    "ChildDisk",
    "ChildGPUs",
    "ChildRemoteUser",
    "ChildAccountingGroup",
    "ChildJobBatchName",
    "ChildPolderFillerId",
];

/// Jobs that differ in one of these are never one group.
const JOB: [&str; 20] = [
    "Requirements",
    "RequestCpus",
    "RequestMemory",
    "RequestDisk",
    "RequestGPUs",
    "JobStatus",
    // Only among jobs that have never left the queue is the first the oldest.
    "LastJobStatus",
    "JobUniverse",
    "MinHosts",
    "Scheduler",
    "Owner",
    "AccountingGroup",
    "JobBatchName",
    "ConcurrencyLimits",
    "DeferralTime",
    "DeferralPrepTime",
    "ScheddInterval",
    "JobCoolDownExpiration",
    "RequireGPUs",
    "PolderPreemptable",
];

/// Grouping by these would make a group of each job. Matching uses stand-ins for them.
pub(super) const OF_ONE_JOB: [&str; 6] =
    ["QDate", "EnteredCurrentStatus", "ServerTime", "ClusterId", "ProcId", "GlobalJobId"];

const FACTORY: [&str; 8] = [
    "TotalSubmitProcs",
    "JobMaterializeNextProcId",
    "JobMaterializeLimit",
    "JobMaterializePaused",
    "JobFactoryPaused",
    "JobsIdle",
    "JobsRunning",
    "JobsHeld",
];

/// The attributes that expressions were last seen to name.
#[derive(Clone, Default)]
pub(super) struct Wanted {
    slots: Named,
    jobs: Named,
    /// What polder itself reads beyond the fixed lists, as if a slot had named it.
    always: Named,
    /// Whether names were dropped to keep the projections within bounds.
    pub is_cut: bool,
}

/// What the expressions of one side name.
#[derive(Clone, Default)]
struct Named {
    own: Names,
    /// Of the other side.
    other: Names,
}

impl Wanted {
    /// Asks for these attributes too, whatever any expression names.
    pub fn always(mut self, of_slots: &[&str], of_jobs: &[&str]) -> Wanted {
        self.always.own.extend(of_slots.iter().map(|name| name.to_ascii_lowercase()));
        self.always.other.extend(of_jobs.iter().map(|name| name.to_ascii_lowercase()));
        Wanted { slots: self.always.clone(), ..self }
    }

    /// What these ads name, starting from the attributes that were wanted of them.
    pub fn revised(&self, slots: &[Ad], sleepers: &[Ad], jobs: &[&Ad]) -> Wanted {
        let always = self.always.clone();
        let mut next = Wanted { slots: always.clone(), always, ..Wanted::default() };
        for slot in slots.chunk_by(Ad::is_shaped_like).map(|alike| &alike[0]).chain(sleepers) {
            follow(slot, slot_roots(&self.jobs.other), &mut next.slots);
        }
        // A dedicated scheduler's claim can stay without a job for long, and must not look ever new.
        let lacks_starts = |it: &Ad| {
            it.get("ChildCpus").is_some()
                && (it.get("ChildJobStart").is_none() || it.get("DedicatedScheduler").is_some())
        };
        if slots.iter().any(lacks_starts) {
            next.slots.own.insert("ChildEnteredCurrentState".to_ascii_lowercase());
        }
        // A custom resource is judged by its total, as the standard ones are.
        let resources = next.slots.other.iter().filter_map(|name| name.strip_prefix("request"));
        next.slots.own.extend(resources.flat_map(|resource| {
            ["totalslot", "child"].map(|prefix| format!("{prefix}{resource}"))
        }));
        let mut by_job: Vec<_> = jobs
            .chunk_by(|a, b| a.is_shaped_like(b))
            .map(|alike| {
                let job = alike[0];
                let mut named = Named::default();
                follow(job, job_roots(&next.slots.other), &mut named);
                // A schedd adds to a group what its own expressions name. Asking for that would
                // let one job split everybody's groups.
                if jobs::is_group(job) {
                    named.own.clear();
                }
                named
            })
            .collect();
        // Where not all fit, the jobs that name the most go without.
        by_job.sort_by_key(|named| named.own.len() + named.other.len());
        let mut is_cut = false;
        for named in by_job {
            is_cut |= add_within_bounds(&mut next.jobs.own, named.own);
            is_cut |= add_within_bounds(&mut next.jobs.other, named.other);
        }
        Wanted { is_cut, ..next }
    }

    /// Keeps what `earlier` wanted too, so that the search within one cycle only grows.
    pub fn together_with(&self, earlier: &Wanted) -> Wanted {
        let mut both = self.clone();
        add_within_bounds(&mut both.slots.own, earlier.slots.own.clone());
        add_within_bounds(&mut both.slots.other, earlier.slots.other.clone());
        add_within_bounds(&mut both.jobs.own, earlier.jobs.own.clone());
        add_within_bounds(&mut both.jobs.other, earlier.jobs.other.clone());
        both
    }

    /// Whether jobs name attributes of slots whose expressions `earlier` did not follow.
    pub fn has_more_roots_than(&self, earlier: &Wanted) -> bool {
        !self.jobs.other.is_subset(&earlier.jobs.other)
    }

    pub fn of_slots(&self) -> BTreeSet<&str> {
        let fixed = [&SLOT_IDENTITY[..], &SLOT_CONDITION, &running::FIELDS, &CHILDREN].concat();
        let named = self.slots.own.iter().chain(&self.jobs.other);
        projection(fixed, named.map(String::as_str).filter(|name| !RULES.contains(name)))
    }

    /// The attributes of a slot from which matching starts.
    pub fn slot_roots(&self) -> impl Iterator<Item = &str> {
        slot_roots(&self.jobs.other)
    }

    pub fn of_job_groups(&self) -> BTreeSet<&str> {
        let named = self.slots.other.iter().map(String::as_str);
        projection(JOB.to_vec(), named.filter(|name| !is_among(name, &OF_ONE_JOB)))
    }

    /// For the queries that a schedd does not group: factories, and single jobs.
    pub fn of_single_jobs(&self) -> BTreeSet<&str> {
        let named = self.slots.other.iter().chain(&self.jobs.own).map(String::as_str);
        projection([&JOB[..], &OF_ONE_JOB, &FACTORY].concat(), named)
    }

    /// Whether any expression names this attribute of a slot or of one of its GPUs.
    pub fn names_of_slots(&self, name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        self.slots.own.contains(&name) || self.jobs.other.contains(&name)
    }

    /// The attributes of single jobs that slots name.
    pub fn stand_ins(&self) -> impl Iterator<Item = &'static str> {
        OF_ONE_JOB.into_iter().filter(|name| self.slots.other.contains(&name.to_ascii_lowercase()))
    }

    /// What a schedd would group this job by.
    pub fn grouping_of(&self, job: &Ad) -> Names {
        let mut named = Named::default();
        let roots = || job_roots(&self.slots.other).filter(|name| !is_among(name, &OF_ONE_JOB));
        follow(job, roots(), &mut named);
        named.own.extend(roots().map(str::to_ascii_lowercase));
        named.own
    }
}

fn slot_roots(named_by_jobs: &Names) -> impl Iterator<Item = &str> {
    let own = [
        "Requirements",
        "Start",
        "WithinResourceLimits",
        "SlotWeight",
        "PartitionableSlot",
        request::MUST_ROUND,
    ];
    own.into_iter().chain(request::ROUNDING).chain(named_by_jobs.iter().map(String::as_str))
}

fn job_roots(named_by_slots: &Names) -> impl Iterator<Item = &str> {
    JOB.into_iter().chain(named_by_slots.iter().map(String::as_str))
}

fn projection<'a>(fixed: Vec<&'a str>, named: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
    let named = named.filter(|name| is_plain(name) && !is_among(name, &fixed));
    let mut names: BTreeSet<_> = named.take(MAX_NAMES + MAX_NAMES / 5).collect();
    names.extend(fixed);
    names
}

/// Whether a name can stand unquoted in a projection or an ad.
pub(super) fn is_plain(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub(super) fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// What follows `prefix` in an attribute's name, in any letter case.
pub(super) fn after<'a>(prefix: &str, name: &'a str) -> Option<&'a str> {
    let (start, rest) = name.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// Says whether any were left out.
fn add_within_bounds(names: &mut Names, more: Names) -> bool {
    let mut new = more.into_iter().filter(|name| !names.contains(name)).collect::<Vec<_>>();
    let room = MAX_NAMES.saturating_sub(names.len());
    let is_cut = new.len() > room;
    new.truncate(room);
    names.extend(new);
    is_cut
}

/// Adds all that `roots` name, directly or through the ad's other attributes.
fn follow<'a>(ad: &Ad, roots: impl Iterator<Item = &'a str>, found: &mut Named) {
    let has_references = |name: &str| ad.get(name).filter(|expr| expr.as_literal().is_none());
    let mut followed = BTreeSet::new();
    let mut pending = Vec::new();
    for root in roots {
        if let Some(expr) = has_references(root) {
            pending.extend(followed.insert(root.to_ascii_lowercase()).then_some(expr));
        }
    }
    while let Some(expr) = pending.pop() {
        for reference in expr.references() {
            let mut name = reference.name;
            name.make_ascii_lowercase();
            let is_own = reference.scope != Scope::Target;
            // The slot is judged as if it were neither held nor drained.
            if is_own && !RULES.contains(&&*name) {
                let next = has_references(&name);
                pending.extend(next.filter(|_| followed.insert(name.clone())));
            }
            // An attribute that the ad lacks may only have been left out of its projection.
            let is_other = reference.scope != Scope::My && !(is_own && ad.get(&name).is_some());
            if is_other && !found.other.contains(&name) {
                found.other.insert(name.clone());
            }
            if is_own {
                found.own.insert(name);
            }
        }
    }
}

/// The attributes of the other side, in lower case, that these attributes depend on.
pub(super) fn outside_names<'a>(ad: &Ad, roots: impl IntoIterator<Item = &'a str>) -> Names {
    let mut named = Named::default();
    follow(ad, roots.into_iter(), &mut named);
    named.other
}

/// Whether the attribute `from` depends on the ad's own attribute `to`.
pub(super) fn reaches(ad: &Ad, from: &str, to: &str) -> bool {
    let mut followed = BTreeSet::new();
    let mut pending: VecDeque<_> = ad.get(from).into_iter().collect();
    while let Some(expr) = pending.pop_front() {
        let own =
            expr.references().into_iter().filter(|reference| reference.scope != Scope::Target);
        let names: Vec<_> = own.map(|reference| reference.name).collect();
        if names.iter().any(|name| name.eq_ignore_ascii_case(to)) {
            return true;
        }
        let new = names.iter().filter(|name| followed.insert(name.to_ascii_lowercase()));
        pending.extend(new.filter_map(|name| ad.get(name)));
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_age_of_claims_is_asked_for_where_a_dedicated_scheduler_may_leave_them_idle() {
        let is_asked = |name: &str| {
            let mut slot = Ad::default();
            ["ChildCpus", "ChildJobStart", name].iter().for_each(|name| slot.insert_value(name, 1));
            let wanted = Wanted::default().revised(&[slot], &[], &[]);
            wanted.slots.own.contains("childenteredcurrentstate")
        };
        assert_eq!(["DedicatedScheduler", "Cpus"].map(is_asked), [true, false]);
    }
}
