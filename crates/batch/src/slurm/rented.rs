//! Rented machines as Slurm's dynamic nodes. They exist only while they run, so none is left down.

use std::time::Duration;

use polder_formats::slurm::gpu;
use polder_model::{
    AttributeValue, CloudPolicy, Mistake, Name, Resources, Shape, Slot, WorkerTemplate,
};
use polder_process::{CallError, CallResult};
use polder_tools::{Tools, plain};

use super::{Slurm, nodes, update_node};
use crate::cluster::Kind;

/// Every rented node has this feature, and the node set that partitions list has this name.
pub(super) const RENTED: &str = "polder_rented";
/// The reason of a node's drain until its end is reserved.
pub(super) const JOINING: &str = "polder-joining";
/// With a node's name, the reservation that keeps off the jobs that would outlive it.
pub(super) const END_PREFIX: &str = "polder_end_";
const FEATURES: &str = "Features";
const DELETE_TRIES: u32 = 3;

fn template_feature(template: &WorkerTemplate) -> String {
    format!("polder_{}", template.name)
}

/// Sorted.
pub(super) fn features(template: &WorkerTemplate) -> Vec<Name> {
    let own = match template.attributes.get(FEATURES) {
        Some(AttributeValue::Text(list)) => list.split(',').map(|it| it.trim().into()).collect(),
        _ => Vec::new(),
    };
    let mut features = [own, vec![RENTED.into(), template_feature(template).into()]].concat();
    features.sort();
    features
}

/// `None` unless these are a rented node's features.
pub(super) fn speed(features: &[Name], cloud: &CloudPolicy) -> Option<f64> {
    let has = |feature: &str| features.iter().any(|it| **it == *feature);
    let template = || cloud.templates.iter().find(|template| has(&template_feature(template)));
    has(RENTED).then(|| template().map_or(1.0, |it| it.speed))
}

/// Slurm drains a node that has less memory than it claims, and the kernel keeps some.
pub(super) fn room(shape: &Shape) -> Resources {
    let room = shape.room();
    Resources {
        memory_mib: (room.memory_mib - room.memory_mib / 20).saturating_sub(200).max(1),
        ..room
    }
}

/// The partitions that rented nodes join.
pub(super) fn partitions(slurm: &Slurm) -> Vec<Name> {
    let joined = slurm.partitions.iter().filter(|partition| partition.takes_rented_nodes);
    joined.map(|partition| partition.name.clone()).collect()
}

pub(super) fn shapes(slurm: &Slurm) -> Vec<Vec<Kind>> {
    let kind = |template: &WorkerTemplate, shape: &Shape| {
        let room = room(shape);
        let memory_mib = if slurm.config.counts_memory() { room.memory_mib } else { 0 };
        Kind {
            total: Resources { memory_mib, disk_mib: 0, ..room },
            queues: Some(partitions(slurm)),
            queue_caps: nodes::caps(slurm, &partitions(slurm)),
            features: features(template),
            gres: Vec::from_iter(gpu(room.gpus.into())),
            // A node that claims more TmpDisk than its /tmp has is drained, and images differ.
            disk_mib: 0,
            unscheduled_memory_mib: room.memory_mib - memory_mib,
            ..Kind::default()
        }
    };
    let templates = slurm.cloud.templates.iter();
    templates
        .map(|template| template.shapes.iter().map(|shape| kind(template, shape)).collect())
        .collect()
}

/// Marking it down requeues its jobs, and a node can be deleted only once nothing refers to it.
pub(super) fn forget(tools: &Tools, name: &str) -> CallResult {
    let is_gone = |error: &CallError| error.message.contains("Invalid node name");
    let was_listed = match update_node(tools, name, &["state=down", "reason=polder-gone"]) {
        Err(error) if !is_gone(&error) => return Err(error),
        outcome => outcome.is_ok(),
    };
    // It has none if it never finished joining, or ended itself.
    let _ = tools
        .run("scontrol", &["delete", &format!("reservationname={END_PREFIX}{}", plain(name)?)]);
    let delete = || tools.run("scontrol", &["delete", &format!("nodename={name}")]).map(drop);
    let mut outcome = if was_listed { delete() } else { Ok(()) };
    for _ in 1..DELETE_TRIES {
        if outcome.is_err() && !tools.is_stopping() {
            std::thread::sleep(Duration::from_secs(1));
            let is_listed = tools.run("scontrol", &["show", "node", name]);
            outcome = is_listed.map_or_else(
                |it| if it.message.contains("not found") { Ok(()) } else { Err(it) },
                |_| delete(),
            );
        }
    }
    outcome
}

/// Refuses the settings that only HTCondor could keep.
pub fn check_templates(cloud: &CloudPolicy) -> Result<(), Mistake> {
    let unless = |is_unset: bool, place: &str| {
        Mistake::unless(is_unset, place, "works only on HTCondor; remove it")
    };
    unless(cloud.join.allow_list.is_none(), "join.allow_list")?;
    unless(cloud.primary_accounts.is_empty(), "primary_accounts")?;
    for (position, template) in cloud.templates.iter().enumerate() {
        let at = |key: &str| format!("templates.{position}.{key}");
        unless(template.start.is_none(), &at("start"))?;
        unless(template.ad_file.is_none(), &at("ad_file"))?;
        unless(template.gcpm_image.is_none(), &at("gcpm_image"))?;
        unless(template.slot == Slot::Partitionable, &at("slot"))?;
        let is_features = |(key, value): (&String, &AttributeValue)| {
            key == FEATURES && matches!(value, AttributeValue::Text(_))
        };
        Mistake::unless(
            template.attributes.iter().all(is_features)
                && features(template).iter().all(|it| plain(it).is_ok()),
            &at("attributes"),
            "on Slurm, can only be plain features, as in { Features = \"el9,avx2\" }",
        )?;
    }
    Ok(())
}
