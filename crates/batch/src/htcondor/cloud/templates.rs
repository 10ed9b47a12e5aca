//! The ads that machines would have, if they were rented.

use std::path::Path;

use polder_classad::{Ad, Expr, read_ads};
use polder_model::{CloudPolicy, Mistake, Offer, Shape, Slot, WorkerTemplate, short};
use polder_process::read_small;
use polder_tools::htcondor::Fields;

use super::Cloud;
use crate::htcondor::attributes::is_plain;
use crate::htcondor::power::value_of;
use crate::htcondor::view::Offered;
use crate::htcondor::{empty, slots};

const MAX_AD_FILE_BYTES: u64 = 4 << 20;

/// What any Linux worker has, of all that `condor_submit` may ask of a slot by itself.
const USUAL: &str = r#"[ Arch = "X86_64"; OpSys = "LINUX"; HasFileTransfer = true;
    HasJobDeferral = true; HasPerFileEncryption = true; HasJobTransferPlugins = true;
    HasSelfCheckpointTransfers = true; HasTransferInputRemaps = true; HasIOProxy = true;
    HasFileTransferPluginMethods = "http,https,ftp,file,data,dav,davs"; ]"#;

/// Finds what in the templates only HTCondor's own language can show to be wrong.
pub fn check_templates(policy: &CloudPolicy) -> Result<(), Mistake> {
    ads(policy).map(drop)
}

pub(super) fn ads(policy: &CloudPolicy) -> Result<Vec<Ad>, Mistake> {
    let mut ads = Vec::new();
    for (position, template) in policy.templates.iter().enumerate() {
        let common = common(template).map_err(|(key, message)| Mistake {
            place: format!("templates.{position}.{key}"),
            message,
        })?;
        ads.extend(template.shapes.iter().map(|shape| sized(common.clone(), shape)));
    }
    Ok(ads)
}

impl Cloud {
    /// Adds the templates to what jobs are matched against.
    pub fn offer(&self, offered: &mut Offered) {
        let mut ads = self.ads.iter();
        for template in &self.policy.templates {
            let offers = template.shapes.iter().zip(&mut ads).filter(|_| !template.required).map(
                |(shape, ad)| {
                    let (class, total) = (offered.ads.len() as u32, shape.room());
                    offered.ads.push(ad.clone());
                    offered.sizes.push(total);
                    Offer {
                        class,
                        total,
                        fixed_slot: (template.slot == Slot::Whole).then_some(total),
                    }
                },
            );
            let offers = offers.collect();
            offered.templates.push(offers);
        }
    }
}

/// An error has the key that is at fault.
fn common(template: &WorkerTemplate) -> Result<Ad, (&'static str, String)> {
    let mut ad = match &template.ad_file {
        Some(path) => saved(path).map_err(|cause| ("ad_file", cause))?,
        None => Ad::parse(USUAL).expect("the ad is valid"),
    };
    for (name, value) in &template.attributes {
        if !is_plain(name) {
            return Err(("attributes", format!("{name:?} is not a plain name such as OpSys")));
        }
        ad.insert_value(name, value_of(value));
    }
    let start = Expr::parse(template.start.as_deref().unwrap_or("true"));
    let start =
        start.map_err(|error| ("start", format!("this is not a ClassAd expression: {error}")))?;
    ad.insert("Start", start);
    ad.insert("Requirements", Expr::parse("MY.Start").expect("it is valid"));
    // No job can have asked for this host, or share its file system.
    let host = format!("{}.invalid", template.name);
    ad.insert_value("Name", &*format!("slot1@{host}"));
    if ad.text("FileSystemDomain").is_none_or(|domain| Some(domain) == ad.text("Machine")) {
        ad.insert_value("FileSystemDomain", &*host);
    }
    ad.insert_value("Machine", &*host);
    ad.insert_value("PolderRental", &*template.name);
    ad.insert_value("SlotID", 1);
    ad.insert_value("PartitionableSlot", template.slot == Slot::Partitionable);
    Ok(ad)
}

fn saved(path: &Path) -> Result<Ad, String> {
    let how = "save the output of `condor_status -long` for one worker of this image";
    let file = read_ads(&read_small(path, MAX_AD_FILE_BYTES)?);
    let file = file.map_err(|error| format!("{}: {error}", path.display()))?;
    if let Some(problem) = file.problems.first() {
        return Err(format!("{}: {}; {how}", path.display(), short(&problem.to_string())));
    }
    let slot = file.ads.into_iter().find(|ad| !slots::is_dynamic(ad) && ad.get("OpSys").is_some());
    let slot = slot.ok_or_else(|| format!("{} holds no slot's ad; {how}", path.display()))?;
    Ok(empty::emptied(slot, Default::default()))
}

fn sized(mut ad: Ad, shape: &Shape) -> Ad {
    let room = shape.room();
    let disk_kib = i64::from(room.disk_mib) * 1024;
    let amounts = [
        ("Cpus", room.cores.into()),
        ("Memory", room.memory_mib.into()),
        ("Disk", disk_kib),
        ("GPUs", room.gpus.into()),
    ];
    for (resource, amount) in amounts {
        for prefix in ["", "Total", "TotalSlot", "Detected"] {
            ad.insert_value(&format!("{prefix}{resource}"), amount);
        }
    }
    ad
}
