//! The ad that a slot would have if it were empty, open and not held.

use std::sync::LazyLock;

use polder_classad::{Ad, Expr, Value};
use polder_model::Resources;
use polder_tools::htcondor::Fields;

use super::attributes::after;
use super::slots::refuses_all;
use super::{request, running};

/// What a slot's ad has only while a job is there. A job's own expressions name some of these.
pub(super) const OF_ITS_JOB: [&str; 17] = [
    "AccountingGroup",
    "ConcurrencyLimits",
    "CpusUsage",
    "DiskUsage",
    "ExecutableSize",
    "GlobalJobId",
    "ImageSize",
    "JobBatchName",
    "JobId",
    "JobStart",
    "JobUniverse",
    "MemoryUsage",
    "NiceUser",
    "PolderPreemptable",
    "RemoteOwner",
    "RemoteUser",
    "ResidentSetSize",
];

/// Shared between all slots, so that matching sees at once that they agree.
static WHEN_EMPTY: LazyLock<Ad> = LazyLock::new(|| {
    let text = r#"[ State = "Unclaimed"; Activity = "Idle"; NumDynamicSlots = 0; Draining = false;
        PolderHoldUntil = 0; PolderAdmit = true; PolderDowntimes = "";
        PolderDrainAdmit = true; CondorLoadAvg = 0.0 ]"#;
    Ad::parse(text).expect("the ad is valid")
});
static NO_CHILDREN: LazyLock<Expr> = LazyLock::new(|| Value::List([].into()).into());

static FITS_WHEN_ROUNDED: LazyLock<Expr> = LazyLock::new(|| {
    let text = "MY.PolderOwnRequirements && MY.PolderRequestCpus <= MY.Cpus \
        && MY.PolderRequestMemory <= MY.Memory && MY.PolderRequestDisk <= MY.Disk";
    Expr::parse(text).expect("the expression is valid")
});

pub(super) fn emptied(mut slot: Ad, size: Resources) -> Ad {
    let is_closed = slot.is_true("Draining") || refuses_all(&slot);
    let mut changes = Vec::new();
    for (name, expr) in slot.iter() {
        if after("Child", name).is_some() {
            changes.push((name.to_owned(), NO_CHILDREN.clone()));
        } else if let Some(empty) = WHEN_EMPTY.get(name) {
            changes.push((name.to_owned(), empty.clone()));
        } else if let Some(resource) = after("TotalSlot", name).filter(|it| slot.get(it).is_some())
        {
            let whole = running::number(&slot.value(name));
            let whole = whole.map_or_else(|| expr.clone(), |it| Value::Int(it).into());
            changes.push((resource.to_owned(), whole));
        }
    }
    for (name, expr) in changes {
        slot.insert(&name, expr);
    }
    if slot.get("TotalSlotCpus").is_none() {
        slot.insert_value("Cpus", i64::from(size.cores));
        slot.insert_value("Memory", i64::from(size.memory_mib));
        slot.insert_value("Disk", i64::from(size.disk_mib) * 1024);
    }
    for name in OF_ITS_JOB {
        slot.remove(name);
    }
    if size.gpus > 0 {
        free_gpus(&mut slot);
    }
    if is_closed {
        let parts = ["Start", "WithinResourceLimits"].map(|it| slot.get(it).map_or("true", |_| it));
        slot.insert("Requirements", Expr::parse(&parts.join(" && ")).expect("two names"));
    }
    // The negotiator would match a job that only fits unrounded, but the startd refuses it.
    if slot.is_true(request::MUST_ROUND)
        && slot.is_true("PartitionableSlot")
        && request::can_slot_round(&slot)
        && let Some(own) = slot.get("Requirements").cloned()
    {
        slot.insert("PolderOwnRequirements", own);
        slot.insert("Requirements", FITS_WHEN_ROUNDED.clone());
    }
    slot
}

/// `AvailableGPUs` lists only the unused ones, but each of the slot's GPUs has an ad in its ad.
fn free_gpus(slot: &mut Ad) {
    let gpus: Vec<_> = gpu_ads(slot).map(|(name, _)| slot.value(name)).collect();
    if !gpus.is_empty() {
        slot.insert_value("AvailableGPUs", Value::List(gpus.into()));
    }
}

pub(super) fn gpu_ads(slot: &Ad) -> impl Iterator<Item = (&str, &Expr)> {
    slot.iter()
        .filter(|(name, _)| after("GPUs_", name).is_some() && slot.value(name).as_ad().is_some())
}
