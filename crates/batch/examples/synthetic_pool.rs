//! Writes a large pool as polder's own queries would return it: `synthetic_pool NODES DIR [asleep]`.
//!
//! The farm has 200 kinds of 40-core node, is nearly full of single-core jobs, and has polder's
//! rule. A hundred jobs wait for each node, in half as many groups as there are nodes. With
//! `asleep`, the nodes are empty, and their ads are offline ones with MAC addresses.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

const NOW: i64 = 1_800_000_000;
const KINDS: usize = 200;
const CLASSES: usize = 300;
const CORES: usize = 40;
const JOBS_PER_GROUP: usize = 200;

const HELD: &str = "(time() < MY.PolderHoldUntil && MY.SlotID is MY.PolderSlotId)";
const WITHIN_LIMITS: &str = "(MY.Cpus > 0 && TARGET.RequestCpus <= MY.Cpus && MY.Memory > 0 \
    && TARGET.RequestMemory <= MY.Memory && MY.Disk > 0 && TARGET.RequestDisk <= MY.Disk \
    && (TARGET.RequestGPUs is undefined || MY.GPUs >= TARGET.RequestGPUs))";
/// With the attributes that it names, as long as the START of a pilot in the OSPool.
const SITE_START: &str = "(time() < RetireAt) \
    && (ifThenElse(TARGET.DurationClass is \"Long\",ShutDownAt - time() > 144000,true)) \
    && (MY.NodeIsValidated) && (isUndefined(NodeFailsJobs) || NodeFailsJobs == false) \
    && (isUndefined(NodeIsOverloaded) || NodeIsOverloaded == false) \
    && ((WantedSites is undefined) || stringListMember(SiteName,WantedSites,\",\")) \
    && ((UnwantedSites is undefined) || !stringListMember(SiteName,UnwantedSites,\",\")) \
    && ( !isUndefined(TARGET.ProjectName)) \
    && ((MY.GPUs ?: 0) == 0 || (TARGET.RequestGPUs ?: 0) > 0 || HasRoomBesideGpus is undefined \
    || HasRoomBesideGpus) && (isUndefined(TARGET.ContainerImage) || MY.CanRunThatImage) \
    && (TARGET.NeedsMessagePassing isnt true || MY.HasMessagePassing is true) \
    && (SiteStartClause ?: true) && (ProjectRestriction ?: true)";
const CAN_RUN_IMAGE: &str = "( !isString(TARGET.ContainerImage) \
    || ((CanPullFromRegistry || !(substr(TARGET.ContainerImage,0,9) == \"docker://\")) \
    && (CanMountImageFiles || !(substr(TARGET.ContainerImage,-4) == \".sif\"))))";
const ROOM_BESIDE_GPUS: &str = "(GPUs is undefined) || (GPUs == 0) || (PartitionableSlot \
    && (Cpus > 8 * GPUs) && (Memory > 32000 * GPUs) && (Disk > 5000000 * GPUs))";

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (nodes, folder, is_asleep) = match &arguments[..] {
        [nodes, folder] => (nodes, folder, false),
        [nodes, folder, word] if word == "asleep" => (nodes, folder, true),
        _ => bail!("usage: synthetic_pool NODES DIR [asleep]"),
    };
    let nodes: usize = nodes.parse().context("NODES must be a whole number")?;
    let folder = Path::new(folder);
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let random = &mut ChaCha8Rng::seed_from_u64(1);
    write(&folder.join("status.json"), (0..nodes).map(|number| slot(number, is_asleep, random)))?;
    write(&folder.join("queue.json"), (0..nodes / 2).map(|number| group(number, nodes, random)))
}

/// In the tools' layout, where an expression is a string that starts with an escaped slash.
fn write(path: &Path, ads: impl Iterator<Item = Value>) -> Result<()> {
    let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
    let mut file = BufWriter::new(file);
    writeln!(file, "[")?;
    for (position, ad) in ads.enumerate() {
        let text = serde_json::to_string_pretty(&ad)?;
        let text = text.replace("\"/Expr(", "\"\\/Expr(").replace(")/\"", ")\\/\"");
        writeln!(file, "{}{text}", if position == 0 { "" } else { ",\n" })?;
    }
    writeln!(file, "]")?;
    Ok(file.flush()?)
}

fn expr(text: &str) -> Value {
    format!("/Expr({text})/").into()
}

/// Owner, accounting group and batch name.
fn class(number: usize) -> [String; 3] {
    let owner = format!("user{}", number % 60);
    let group = format!("group{}.{owner}", number % 12);
    [owner, group, format!("campaign-{number}")]
}

fn slot(number: usize, is_asleep: bool, random: &mut ChaCha8Rng) -> Value {
    let kind = number % KINDS;
    let memory = CORES * [2048, 3072, 4096, 8192][kind % 4];
    let disk: usize = 800_000_000 + random.random_range(0..100_000_000);
    let gpus = if kind.is_multiple_of(25) { 2 } else { 0 };
    let jobs = CORES - [0, 0, 0, 0, 0, 0, 1, 2].choose(random).unwrap_or(&0);
    let jobs = if is_asleep { 0 } else { jobs };
    let classes: Vec<_> = (0..jobs).map(|_| class(random.random_range(0..CLASSES))).collect();
    let each = |part: usize, suffix: &str| -> Vec<_> {
        classes.iter().map(|class| format!("{}{suffix}", class[part])).collect()
    };
    let starts: Vec<_> = (0..jobs).map(|_| NOW - random.random_range(0..30_000)).collect();
    let retire_at = NOW + random.random_range(10_000..90_000) + 200_000 * (kind as i64 % 2);
    let rule = format!("(MY.DynamicSlot is true || !{HELD} || MY.PolderAdmit)");
    let site = format!(
        "TARGET.ProjectName isnt \"project{}\" && TARGET.Owner isnt \"user{}\"",
        kind % 37,
        kind % 59
    );
    let identity = json!({
        "Name": format!("slot1@node{number:05}.test"),
        "Machine": format!("node{number:05}.test"),
        "MyAddress": format!("<127.0.0.1:9618?alias=node{number:05}.test&noUDP&sock=startd_1>"),
        "SlotID": 1, "SlotTypeID": 1, "PartitionableSlot": true, "State": "Unclaimed",
        "LastHeardFrom": NOW - number as i64 % 300, "MyCurrentTime": NOW - number as i64 % 300,
        "Cpus": CORES - jobs, "Memory": memory - jobs * 2048, "Disk": disk - jobs * 2_000_896,
        "GPUs": gpus, "TotalSlotCpus": CORES, "TotalSlotMemory": memory,
        "TotalSlotDisk": disk as f64, "TotalSlotGPUs": gpus, "SlotWeight": expr("Cpus"),
    });
    let policy = json!({
        "Requirements": expr("START && (WithinResourceLimits)"),
        "Start": expr(&format!("({SITE_START}) && {rule}")),
        "WithinResourceLimits": expr(WITHIN_LIMITS),
        "CanRunThatImage": expr(CAN_RUN_IMAGE), "HasRoomBesideGpus": expr(ROOM_BESIDE_GPUS),
        "SiteStartClause": expr(&site), "SiteName": format!("site{}", kind / 5),
        "RetireAt": retire_at, "ShutDownAt": retire_at + 3600,
        "NodeIsValidated": true, "NodeFailsJobs": false, "HasMessagePassing": kind.is_multiple_of(9),
        "CanPullFromRegistry": !kind.is_multiple_of(3), "CanMountImageFiles": !kind.is_multiple_of(7),
        "Arch": "X86_64", "OpSys": "LINUX", "OpSysMajorVer": 8 + kind % 3, "HasFileTransfer": true,
    });
    let polder = json!({
        "PolderRuleVersion": 2, "PolderOwner": "", "PolderSlotId": 1, "PolderHoldUntil": 0,
        "PolderWorker": format!("@node{number:05}.test"), "PolderFetchError": "", "PolderMustModify": false,
        "PolderRequestCpus": expr("quantize(RequestCpus,{1})"),
        "PolderRequestMemory": expr("quantize(RequestMemory,{128})"),
        "PolderRequestDisk": expr("quantize(RequestDisk,{1024})"),
        "PolderClaimWorklife": expr(&format!("ifThenElse({HELD},0,1200)")),
        "NumDynamicSlots": jobs, "ChildCpus": vec![1; jobs], "ChildMemory": vec![2048; jobs],
        "ChildDisk": vec![2_000_896; jobs], "ChildGPUs": vec![0; jobs],
        "ChildRemoteUser": each(0, "@test"), "ChildAccountingGroup": each(1, "@test"),
        "ChildJobBatchName": each(2, ""), "ChildJobStart": starts,
        "ChildPolderFillerId": vec![Value::Null; jobs],
    });
    let [.., high, middle, low] = number.to_be_bytes();
    let offline = is_asleep.then(|| {
        json!({
            "Offline": true, "KeyboardIdle": i32::MAX, "ConsoleIdle": i32::MAX,
            "HardwareAddress": format!("52:54:00:{high:02x}:{middle:02x}:{low:02x}"),
        })
    });
    let parts = [identity, policy, polder, offline.unwrap_or_default()].into_iter();
    parts.filter_map(|part| part.as_object().cloned()).flatten().collect()
}

fn group(number: usize, nodes: usize, random: &mut ChaCha8Rng) -> Value {
    let [owner, group, batch] = class(random.random_range(0..CLASSES));
    let cores = *[1, 1, 1, 1, 1, 2, 4, 8, 8, 16].choose(random).unwrap_or(&1);
    let own = match random.random_range(0..20) {
        0..5 => format!("(OpSysMajorVer == {})", random.random_range(8..11)),
        5..8 => format!("(SiteName != \"site{}\")", random.random_range(0..KINDS / 5)),
        8 => format!("(Machine != \"node{:05}.test\")", random.random_range(0..nodes)),
        _ => "(OpSysMajorVer >= 8)".to_owned(),
    };
    let mut ad = json!({
        "Id": number + 1, "JobCount": JOBS_PER_GROUP, "JobStatus": 1, "JobUniverse": 5,
        "JobIds": format!("{0}.0 ... {0}.{1}", number + 1, JOBS_PER_GROUP - 1),
        "Owner": owner, "AccountingGroup": group, "JobBatchName": batch,
        "ProjectName": format!("project{}", random.random_range(0..80)),
        "RequestCpus": cores, "RequestMemory": cores * 500 * random.random_range(1..9),
        "RequestDisk": random.random_range(100_000..50_000_000),
        "Requirements": expr(&format!(
            "{own} && (TARGET.Arch == \"X86_64\") && (TARGET.OpSys == \"LINUX\") \
             && (TARGET.Disk >= RequestDisk) && (TARGET.Memory >= RequestMemory) \
             && (TARGET.Cpus >= RequestCpus) && (TARGET.HasFileTransfer)"
        )),
    });
    let sites = [(); 6].map(|()| format!("site{}", random.random_range(0..KINDS / 5))).join(",");
    let image = ["docker://example/analysis:1", "/images/analysis.sif"][number % 2];
    let extras = [
        ("WantedSites", json!(sites), 0.2),
        ("ContainerImage", json!(image), 0.4),
        ("DurationClass", json!("Long"), 0.2),
        ("NeedsMessagePassing", json!(true), 0.03),
        ("RequestGPUs", json!(1), 0.03),
    ];
    for (name, value, share) in extras {
        if random.random_bool(share) {
            ad[name] = value;
        }
    }
    ad
}
