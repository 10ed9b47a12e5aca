//! Turns a machine's ads into those that it would have just after a boot, with nobody at it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use polder_classad::{Ad, Expr, Value};
use polder_model::{Name, Resources, Timestamp};
use polder_tools::htcondor::Fields;

use super::key_of;
use super::last_seen::host_of;
use super::store::{Attribute, Store, Template, Templates};
use crate::htcondor::attributes::{is_among, is_plain};
use crate::htcondor::slots;
use crate::job_classes::JobClasses;

/// What becomes of an attribute.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Kept,
    /// Kept, but it is measured anew at each boot, so a change is no news.
    Measured,
    /// A figure that starts again from zero.
    Counter,
    Dropped,
}

/// As the collector rewrites an offline ad, but with the times of now. The daemon is taken to be
/// a quarter of an hour old, so that a START that lets a machine settle first is met.
static AFTER_BOOT: LazyLock<Ad> = LazyLock::new(|| {
    let text = r#"[ State = "Unclaimed"; Activity = "Idle";
        EnteredCurrentState = 0; EnteredCurrentActivity = 0;
        KeyboardIdle = 2147483647; ConsoleIdle = 2147483647; CpuIsBusy = false; CpuBusyTime = 0;
        LoadAvg = 0.0; CondorLoadAvg = 0.0; TotalLoadAvg = 0.0; TotalCondorLoadAvg = 0.0;
        MyCurrentTime = time(); LastHeardFrom = time();
        DaemonStartTime = time() - 900; DaemonLastReconfigTime = time() - 900;
        ClockMin = (time() / 60 + MY.PolderUtcOffset) % 1440;
        ClockDay = ((time() / 60 + MY.PolderUtcOffset) / 1440 + 4) % 7;
        HibernationLevel = 0; HibernationState = "NONE"; PolderOwner = "" ]"#;
    Ad::parse(text).expect("the ad is valid")
});

const OF_THE_MOMENT: [&str; 25] = [
    "Absent",
    "AddressV1",
    "ClassAdLifetime",
    "ClientMachine",
    "DrainReason",
    "Draining",
    "DrainingDeadline",
    "DrainingRequestId",
    "JobPid",
    "MachineLastMatchTime",
    "MyAddress",
    "NumDynamicSlotsTime",
    "Offline",
    "PolderFetchError",
    "PolderInBlock",
    "PolderProbe",
    "PolderSlotId",
    "PublicClaimId",
    "RemoteAutoregroup",
    "RemoteGroup",
    "RemoteNegotiatingGroup",
    "RemoteProject",
    "RemoteScheddName",
    "StartdIpAddr",
    "WorkingCM",
];

const MEASURED: [&str; 9] = [
    "Disk",
    "KFlops",
    "Mips",
    "TotalDisk",
    "TotalSlotDisk",
    "TotalSlots",
    "TotalVirtualMemory",
    "VirtualMemory",
    "AcceptedWhileDraining",
];

/// How their names begin, after any `Recent`.
const COUNTERS: [&str; 26] = [
    "Activation",
    "ClaimRequests",
    "CurrentRank",
    "DaemonCore",
    "ExpectedMachine",
    "JobBusyTime",
    "JobDuration",
    "JobPreemptions",
    "JobRankPreemptions",
    "JobStarts",
    "JobUserPrioPreemptions",
    "LastBenchmark",
    "LastDrain",
    "LastFetchWork",
    "MonitorSelf",
    "NewDSlot",
    "NumPids",
    "RetirementTimeRemaining",
    "TotalClaim",
    "TotalJob",
    "TotalMachineDraining",
    "TotalTime",
    "UpdateSequenceNumber",
    "UpdatesLost",
    "UpdatesSequenced",
    "UpdatesTotal",
];

pub fn role(name: &str) -> Role {
    let stem = name.strip_prefix("Recent").unwrap_or(name);
    if !is_plain(name) || is_among(name, &OF_THE_MOMENT) || AFTER_BOOT.get(name).is_some() {
        Role::Dropped
    } else if is_among(name, &MEASURED) || name == "UpdatesHistory" || name.starts_with("Child") {
        Role::Measured
    } else if COUNTERS.iter().any(|start| stem.starts_with(start)) {
        Role::Counter
    } else {
        Role::Kept
    }
}

/// The templates of each host among these slots, by its key.
pub fn templates(mut ads: Vec<Ad>, store: &mut Store) -> BTreeMap<Name, Templates> {
    ads.retain(|slot| slots::missing_attribute(slot).is_none());
    if ads.is_empty() {
        return BTreeMap::new();
    }
    let (after_boot, zero) = (after_boot(store), Expr::from(Value::Int(0)));
    let mut by_host = BTreeMap::<_, Vec<_>>::new();
    for worker in slots::workers(ads, &[], &mut JobClasses::default(), Timestamp(0)) {
        let (slot, node) = (worker.empty_slot, worker.node);
        let size = node.fixed_slot.unwrap_or(node.total);
        let size = Resources { disk_mib: roughly(size.disk_mib), ..size };
        let mut attributes = after_boot.clone();
        for (name, expr) in slot.iter() {
            let name = store.position(name);
            match store.role(name) {
                Role::Dropped => {}
                Role::Counter => attributes.push(store.add(name, &zero)),
                Role::Kept | Role::Measured => attributes.push(store.add(name, expr)),
            }
        }
        for name in ["Disk", "TotalSlotDisk"] {
            attributes.push(store.add_value(name, i64::from(size.disk_mib) * 1024));
        }
        attributes.push(store.add_value("PolderUtcOffset", utc_offset(&slot)));
        let slots = node.fixed_slot.map(|slot| node.total.cores / slot.cores.max(1));
        let host = key_of(&host_of(&slot).unwrap_or_default());
        by_host.entry(host).or_default().push(Template::new(attributes, size, slots));
    }
    by_host.into_iter().map(|(host, templates)| (host, templates.into())).collect()
}

fn after_boot(store: &mut Store) -> Vec<Arc<Attribute>> {
    let add = |(name, expr)| {
        let name = store.position(name);
        store.add(name, expr)
    };
    AFTER_BOOT.iter().map(add).collect()
}

/// Rounds down by less than 2%, so that machines of one model have one ad between them.
fn roughly(disk_mib: u32) -> u32 {
    let lost_bits = disk_mib.checked_ilog2().unwrap_or(0).saturating_sub(6);
    disk_mib >> lost_bits << lost_bits
}

/// In minutes, to the quarter of an hour, from ten hours behind to under fourteen ahead.
fn utc_offset(slot: &Ad) -> i64 {
    let (Some(local), Some(time)) = (slot.int("ClockMin"), slot.int("MyCurrentTime")) else {
        return 0;
    };
    (local % 1440 - time / 60 + 600 + 7).rem_euclid(1440) / 15 * 15 - 600
}

/// Whether the two would take the same jobs, as far as is worth a new record.
pub fn are_alike(old: &[Template], new: &[Template], store: &Store) -> bool {
    let essence = |template: &Template| {
        let kept =
            template.attributes.iter().filter(|attribute| store.role(attribute.name) == Role::Kept);
        let size = Resources { disk_mib: 0, ..template.size };
        (size, template.slots, kept.map(Arc::as_ptr).collect::<Vec<_>>())
    };
    let is_alike = |(old, new): (&Template, &Template)| {
        old.size.disk_mib.abs_diff(new.size.disk_mib) <= old.size.disk_mib / 10
            && essence(old) == essence(new)
    };
    old.len() == new.len() && old.iter().zip(new).all(is_alike)
}
