//! The jobs on a node, from a partitionable slot's lists or from the slots that run them.

use polder_classad::{Ad, Value};
use polder_model::{Resources, RunningJob, Seconds, Timestamp};
use polder_tools::htcondor::{Fields, clamped};

use crate::job_classes::JobClasses;

/// What a slot says of its job. A partitionable slot lists each as `Child...`.
pub(super) const FIELDS: [&str; 12] = [
    "Cpus",
    "Memory",
    "Disk",
    "GPUs",
    "RemoteUser",
    "AccountingGroup",
    "JobBatchName",
    "JobStart",
    "EnteredCurrentState",
    "PolderFillerId",
    "PolderTimeLimit",
    "JobId",
];

/// Whether only the ads of its dynamic slots can tell what runs in this partitionable slot.
pub(super) fn needs_dynamic_slots(slot: &Ad) -> bool {
    slot.is_true("PartitionableSlot")
        && slot.get("ChildCpus").is_none()
        && slot.int("Cpus") < slot.int("TotalSlotCpus")
}

/// `None` if the slot has no `Child*` lists.
pub(super) fn from_lists(
    slot: &Ad,
    classes: &mut JobClasses,
    now: Timestamp,
) -> Option<Vec<RunningJob>> {
    let lists = FIELDS.map(|field| slot.value(&format!("Child{field}")));
    let count = lists[0].as_list()?.len();
    // A list of another length is out of date, and would give one job another's figures.
    let lists = lists.each_ref().map(|list| list.as_list().filter(|list| list.len() == count));
    let child =
        |index: usize| lists.map(|list| list.map_or(&Value::Undefined, |list| &list[index]));
    Some((0..count).map(|index| job(child(index), classes, now)).collect())
}

/// The job of a static or dynamic slot.
pub(super) fn from_slot(slot: &Ad, classes: &mut JobClasses, now: Timestamp) -> RunningJob {
    job(FIELDS.map(|field| slot.value(field)).each_ref(), classes, now)
}

/// Cores, memory, disk and GPUs in a slot's units. What is not a number counts as none.
pub(super) fn size([cores, memory, disk, gpus]: [&Value; 4]) -> Resources {
    let amount = |value: &Value, unit: i64| clamped(number(value).unwrap_or(0) / unit);
    Resources {
        disk_mib: amount(disk, 1024),
        gpus: amount(gpus, 1),
        ..Resources::new(amount(cores, 1), amount(memory, 1))
    }
}

/// A pass through a spreadsheet or a script can leave a figure as text.
pub(super) fn number(value: &Value) -> Option<i64> {
    value.as_int().or_else(|| Value::Real(value.as_str()?.trim().parse().ok()?).as_int())
}

fn job(fields: [&Value; FIELDS.len()], classes: &mut JobClasses, now: Timestamp) -> RunningJob {
    let [
        cores,
        memory,
        disk,
        gpus,
        user,
        group,
        batch,
        started,
        claimed,
        filler_id,
        time_limit,
        id,
    ] = fields;
    let size = size([cores, memory, disk, gpus]);
    let [group, batch] = [group, batch].map(|text| text.as_str().unwrap_or_default());
    let started = [started, claimed].into_iter().filter_map(Value::as_int).find(|time| *time > 0);
    RunningJob {
        class: user.as_str().map(|user| classes.of_claim(user, group, batch, size.cores)),
        size,
        started: started.map_or(now, Timestamp),
        ends_by: started
            .zip(time_limit.as_int())
            .map(|(started, limit)| Timestamp(started) + Seconds(limit)),
        preemptable: filler_id.as_str().map(Into::into),
        id: id.as_str().map(Into::into),
    }
}
