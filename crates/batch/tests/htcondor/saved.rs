//! Snapshots of saved ads.

use std::io::Read;

use polder_batch::htcondor::{SavedError, SavedFile, snapshot_from_saved};
use polder_lab::corpus;
use polder_model::{CannotHold, NotDemandCause, Resources, Seconds, SeenHold, Snapshot, Timestamp};

use crate::{charges, demand_of, fitting, not_demand};

/// A full partitionable slot with polder's rule. Later lines replace earlier ones.
pub fn slot(name: &str, lines: &str) -> String {
    format!(
        "Name = \"{name}\"\nMyType = \"Machine\"\nSlotID = 1\nPartitionableSlot = true\n\
         State = \"Unclaimed\"\nLastHeardFrom = 5000\nMyCurrentTime = 5000\nCpus = 0\nMemory = 0\n\
         Disk = 0\nTotalSlotCpus = 8\nTotalSlotMemory = 16000\nTotalSlotDisk = 1024000.0\n\
         PolderRuleVersion = 2\nPolderHoldUntil = 0\nRequirements = Start\n\
         Start = time() >= PolderHoldUntil || PolderAdmit\n{lines}\n\n"
    )
}

/// A group of three waiting jobs, unless `lines` give it a `ProcId`.
pub fn jobs(batch: &str, lines: &str) -> String {
    let group =
        if lines.contains("ProcId") { "" } else { "JobCount = 3\nJobIds = \"7.0 ... 7.2\"\n" };
    format!(
        "{group}JobStatus = 1\nOwner = \"alice\"\nJobBatchName = \"{batch}\"\nRequestCpus = 1\n\
         RequestMemory = 100\nRequestDisk = 1\nRequirements = true\n{lines}\n\n"
    )
}

fn read(slots: &[String], jobs: &[String]) -> Snapshot {
    snapshot_from_saved(
        slots.concat().as_bytes(),
        jobs.concat().as_bytes(),
        None,
        Default::default(),
    )
    .expect("valid ads")
}

#[test]
fn a_node_is_judged_as_if_empty_not_held_and_not_draining() {
    let held = "PolderOwner = \"p\"\nPolderHoldUntil = 6000\nPolderAdmit = false";
    let draining = "Draining = true\nDrainReason = \"disk\"\nRequirements = false";
    let choosy = "NumDynamicSlots = 8\nStart = NumDynamicSlots == 0 && Cpus == 8 && PolderAdmit\n\
                  PolderAdmit = false";
    let slots = [
        slot("slot1@a", held),
        slot("slot1@b", draining),
        slot("slot1@c", choosy),
        slot("slot1@small", "TotalSlotCpus = 4"),
    ];
    let seen = read(&slots, &[jobs("wide", "RequestCpus = 8")]);
    assert_eq!(seen.taken_at, Timestamp(5000));
    assert_eq!(fitting(&seen, &seen.demand[0]), ["a", "b", "c"]);
    assert_eq!(seen.nodes[0].hold, Some(SeenHold { owner: "p".into(), until: Timestamp(6000) }));
    assert_eq!(seen.nodes[1].barrier, Some(CannotHold::Draining { reason: "disk".into() }));
}

#[test]
fn each_barrier_is_recognised() {
    let closed = |state: &str| CannotHold::Closed { state: state.into() };
    for (lines, barrier) in [
        ("PolderRuleVersion = undefined", CannotHold::NotSetUp),
        ("Start = true", CannotHold::NotSetUp),
        ("PolderClaimWorklife = 1200", CannotHold::NotSetUp),
        ("PolderRuleVersion = 1", CannotHold::UnknownRule { version: 1 }),
        (
            "PolderFetchError = \"denied\"",
            CannotHold::Unholdable {
                reason: "it cannot fetch holds from the collector: denied".into(),
            },
        ),
        ("MyCurrentTime = 4000", CannotHold::ClockIsOff { by_s: Seconds(1000) }),
        ("State = \"Owner\"", closed("it is in the Owner state")),
        ("PartitionableSlot = false", CannotHold::FixedSlots),
        ("Offline = true\nCpus = 8", closed("it is offline")),
    ] {
        let node = read(&[slot("slot1@a", lines)], &[]).nodes.remove(0);
        assert_eq!((node.barrier, node.free.cores), (Some(barrier), 0), "{lines}");
    }
}

#[test]
fn nodes_are_named_for_their_startd_unless_it_has_several() {
    let slots = [
        slot("slot1@pilot_7@host", ""),
        slot("gpu2@renamed", "SlotID = 2"),
        slot("slot1@two", "TotalSlotCpus = 2"),
        slot("slot2@two", "SlotID = 2"),
        slot("slot3@two", "SlotID = 3\nBackfillSlot = true"),
        slot("slot1@twice", "LastHeardFrom = 4990\nTotalSlotCpus = 1"),
        slot("slot1@twice", ""),
    ];
    let seen = read(&slots, &[]);
    let names: Vec<_> =
        seen.nodes.iter().map(|node| (&*node.name, node.barrier.is_none())).collect();
    let expected = [
        ("pilot_7@host", true),
        ("renamed", true),
        ("slot1@two", false),
        ("slot2@two", true),
        ("twice", true),
    ];
    assert_eq!((names, seen.total_cores()), (expected.to_vec(), 34));
}

#[test]
fn running_jobs_come_from_the_lists_or_else_from_dynamic_slots() {
    let lists = "ChildCpus = {1, 7}\nChildMemory = {128, 256}\nChildJobStart = {4000, undefined}\n\
                 ChildEnteredCurrentState = {3000, 3500}\nChildJobBatchName = {\"b\", 5}\n\
                 ChildRemoteUser = {\"alice@test\", undefined}\nChildPolderFillerId = {\"stale\"}\n\
                 ChildAccountingGroup = {\"phys.alice@test\", undefined}";
    let child = "PartitionableSlot = false\nDynamicSlot = true\nCpus = 8\nJobStart = 4500";
    let slots = [
        slot("slot1@a", lists),
        slot("slot1_1@a", child),
        slot("slot1@b", ""),
        slot("slot1_1@b", child),
    ];
    let seen = read(&slots, &[jobs("b", "AccountingGroup = \"phys.alice\"")]);
    let running = seen.nodes.iter().flat_map(|node| &node.running);
    let facts: Vec<_> =
        running.clone().map(|job| (job.size.cores, job.started.0, job.class)).collect();
    assert_eq!(facts, [(1, 4000, Some(seen.demand[0].class)), (7, 3500, None), (8, 4500, None)]);
    assert!(running.into_iter().all(|job| job.preemptable.is_none()));
    assert_eq!(seen.job_classes[0].to_string(), "alice in phys \"b\"");
}

#[test]
fn a_farm_large_enough_to_be_shared_among_cores_keeps_each_jobs_class() {
    let node = |number: usize| {
        let lists = format!("ChildCpus = {{8}}\nChildRemoteUser = {{\"u{}@test\"}}", number % 7);
        slot(&format!("slot1@n{number:03}"), &lists)
    };
    let seen = read(&(0..600).map(node).collect::<Vec<_>>(), &[]);
    let owner = |node: &polder_model::Node| {
        seen.job_classes[node.running[0].class.unwrap() as usize].owner.to_string()
    };
    assert!(seen.nodes.iter().map(owner).eq((0..600).map(|number| format!("u{}", number % 7))));
    assert_eq!(seen.job_classes.len(), 7);
}

#[test]
fn requests_are_evaluated_and_rounded_as_a_startd_does() {
    let slots =
        [slot("slot1@a", ""), slot("slot1@b", "TotalSlotCpus = 32\nTotalSlotMemory = 64000")];
    for (lines, cores, memory_mib, disk_mib, whole_node) in [
        ("RequestCpus = 1.5\nRequestMemory = 129\nRequestDisk = 1025", 2, 256, 2, false),
        ("RequestCpus = 0\nRequestMemory = MemoryUsage ?: Size / 2\nSize = 600", 1, 384, 1, false),
        (
            "RequestCpus = TARGET.TotalSlotCpus\nRequestMemory = TARGET.Memory - 1",
            8,
            16000,
            1,
            true,
        ),
        ("RequestCpus = TotalSlotCpus ?: 1\nRequirements = Cpus > 8", 32, 128, 1, true),
        ("RequestCpus = min({TARGET.Cpus, 12})", 8, 128, 1, false),
        ("RequestCpus = 8", 8, 128, 1, false),
    ] {
        let demand = read(&slots, &[jobs("", lines)]).demand.remove(0);
        let request = Resources { disk_mib, ..Resources::new(cores, memory_mib) };
        assert_eq!((demand.request, demand.whole_node), (request, whole_node), "{lines}");
    }
}

#[test]
fn a_parallel_job_needs_only_the_slots_that_its_scheduler_has_yet_to_claim() {
    let claimed = "DedicatedScheduler = \"DedicatedScheduler@s\"\nChildCpus = {4, 1}\nChildMemory = {128, 128}\n\
                   ChildRemoteUser = {\"alice@test\", \"alice@test\"}\nChildJobStart = {undefined, undefined}";
    let waiting = |hosts: u32| {
        let lines = format!(
            "JobUniverse = 11\nScheduler = \"DedicatedScheduler@s\"\nRequestCpus = 4\nMinHosts = {hosts}"
        );
        let seen =
            read(&[slot("slot1@a", claimed), slot("slot1@b", claimed)], &[jobs("mpi", &lines)]);
        let demand = seen.demand.iter().map(|demand| (demand.count, demand.span.nodes));
        (Vec::from_iter(demand), seen.not_demand.iter().map(|jobs| jobs.count).sum::<u64>())
    };
    assert_eq!(waiting(3), (vec![(1, 1), (2, 3)], 0));
    assert_eq!(waiting(2), (vec![(2, 2)], 1));
}

#[test]
fn odd_jobs_are_set_aside_and_hide_no_others() {
    let deep = format!("Requirements = {}true{}", "(".repeat(100_000), ")".repeat(100_000));
    let odd = [
        "RequestCpus = -1",
        "RequestMemory = \"2GB\"",
        "RequestCpus = RequestCpus + 1",
        "RequestCpus = 1e300",
        "Requirements = nosuch()",
        &deep,
        "JobStatus = 5",
        "JobStatus = 2",
        "JobUniverse = 7",
        "DeferralTime = 5400\nDeferralPrepTime = 300",
    ];
    let mut queue = odd.map(|lines| jobs("odd", lines)).to_vec();
    queue.push(jobs("fine", "DeferralTime = 5200\nDeferralPrepTime = 300"));
    let seen = read(&[slot("slot1@a", "")], &queue);
    assert_eq!(fitting(&seen, demand_of(&seen, "fine")[0]), ["a"]);
    assert!(demand_of(&seen, "odd").iter().map(|it| it.fits.is_empty()).eq([true; 3]));
    use NotDemandCause::{BadRequest, Deferred, Held, RunsElsewhere};
    let counts = [BadRequest, Held, RunsElsewhere, Deferred].map(|it| not_demand(&seen, it));
    assert_eq!((counts, seen.notices.len()), ([9, 3, 3, 3], 2), "{:?}", seen.notices);
}

#[test]
fn single_jobs_are_grouped_by_what_either_side_names() {
    let single = |proc: u32, lines: &str| {
        jobs(
            "",
            &format!(
                "ClusterId = 4\nProcId = {proc}\nQDate = {}\nArgs = {proc}\n{lines}",
                100 + proc
            ),
        )
    };
    let queue = [single(2, ""), single(0, ""), single(1, ""), single(3, "Site = \"x\"")];
    let seen = read(&[slot("slot1@a", "Requirements = TARGET.Site =!= \"x\"")], &queue);
    let groups = seen.demand.iter().map(|demand| {
        (&*demand.jobs, demand.count, demand.waiting_since.0, demand.fits.is_empty())
    });
    assert_eq!(groups.collect::<Vec<_>>(), [("4.0 ... 4.2", 3, 100, false), ("4.3", 1, 103, true)]);
}

#[test]
fn a_factorys_jobs_to_come_are_demand_within_its_limit() {
    let made = |lines: &str| {
        let factory =
            "ClusterId = 4\nProcId = 0\nJobMaterializeNextProcId = 1\nTotalSubmitProcs = 10";
        read(&[slot("slot1@a", "")], &[jobs("", &format!("{factory}\n{lines}"))])
    };
    let seen = made("JobMaterializeLimit = 3");
    assert_eq!((&*seen.demand[1].jobs, seen.demand[1].count), ("4.1 ... 4.9", 9));
    assert_eq!(charges(&seen, &seen.demand[1]), [("max_materialize of cluster 4", 2.0, 1.0)]);
    assert_eq!(made("JobStatus = 2").demand[0].count, 9);
    assert_eq!(not_demand(&made("JobMaterializePaused = 1"), NotDemandCause::Held), 9);
    assert_eq!(not_demand(&made("JobStatus = 5"), NotDemandCause::Held), 10);
}

#[test]
fn the_wrong_files_are_named_as_such() {
    let (status, queue) = (slot("slot1@a", ""), jobs("", ""));
    let error = |status: &str, queue: &str| {
        snapshot_from_saved(status.as_bytes(), queue.as_bytes(), None, Default::default())
            .unwrap_err()
    };
    assert!(matches!(error(&queue, &status), SavedError::Swapped));
    assert!(matches!(error("", &queue), SavedError::NoSlots));
    assert!(matches!(error("MyType = \"Scheduler\"\n", &queue), SavedError::NoSlots));
    let as_text = jobs("", "JobStatus = \"5\"");
    assert!(error(&status, &as_text).to_string().contains("usable JobStatus"));
    assert!(matches!(error(&status, &status), SavedError::NoJobs));
    assert_eq!(error(&status, "[\n{\"JobStatus\": 1},").file(), SavedFile::Queue);
    assert_eq!(
        error(&status.replace("Requirements", "Rank"), &queue).to_string(),
        "its ads lack a usable Requirements; save the whole output of `condor_status -json`"
    );
}

#[test]
fn json_that_has_been_through_jq_keeps_its_expressions() {
    let queue = r#"[{"JobStatus": 1, "Requirements": "\/Expr(TARGET.Cpus > 1)\/"}]"#;
    let status = slot("slot1@a", "");
    let [original, rewritten] = [queue, &queue.replace("\\/", "/")].map(|queue| {
        snapshot_from_saved(status.as_bytes(), queue.as_bytes(), None, Default::default()).unwrap()
    });
    assert_eq!(fitting(&rewritten, &rewritten.demand[0]), ["a"]);
    assert_eq!(original, rewritten);
}

fn from_corpus(status: &str, queue: &str) -> Snapshot {
    let [status, queue] = [status, queue].map(|file| {
        let bytes = std::fs::read(corpus(file)).expect("the corpus has the file");
        let mut unpacked = Vec::new();
        let is_packed = flate2::read::GzDecoder::new(&*bytes).read_to_end(&mut unpacked).is_ok();
        if is_packed { unpacked } else { bytes }
    });
    snapshot_from_saved(&status, &queue, None, Default::default()).expect("real ads can be read")
}

#[test]
#[ignore = "needs POLDER_CORPUS"]
fn corpus_pools_of_every_age_add_up() {
    let pools = [
        "ospool-2026-status-any.long.gz",
        "uw-8.2.6-pslot-status.long",
        "cms-glideins-8.0.4-status.xml",
    ];
    let queues = ["testpool-9.7.0-q.json", "chtc-9.9.0-job.long", "chtc-cream-7.4.3-history.long"];
    for (status, queue) in pools.into_iter().zip(queues) {
        let seen = from_corpus(&format!("ads/{status}"), &format!("ads/{queue}"));
        assert!(seen.total_cores() > 0, "{status}");
        for node in seen.nodes.iter().filter(|node| node.fixed_slot.is_none()) {
            let used: Resources = node.running.iter().map(|job| job.size).sum();
            assert_eq!(used.cores + node.free.cores, node.total.cores, "{status}: {}", node.name);
        }
    }
}

#[test]
#[ignore = "needs POLDER_CORPUS"]
fn corpus_forms_of_one_pool_agree() {
    let sample = |status: &str, queue: &str| {
        let folder = "samples/htcondor/condor";
        from_corpus(&format!("{folder}_status.{status}"), &format!("{folder}_q_{queue}"))
    };
    let seen = sample("json", "autocluster.json");
    assert!(seen.notices.iter().any(|notice| notice.contains("lack JobStatus")));
    assert_eq!(seen, sample("long", "autocluster.long"));
    assert_eq!(sample("json", "factory.json").demand[0].count, 98);
    let grouped = sample("json", "group_by.json");
    assert_eq!(not_demand(&grouped, NotDemandCause::Held), 4);
    assert!(grouped.demand.iter().any(|demand| fitting(&grouped, demand) == ["n1.test"]));
}

#[test]
fn a_size_may_be_a_real_or_text() {
    for disk in ["2048000", "2.048E+06", "\"2048000\"", "\" 2.048e6\""] {
        let seen = read(
            &[slot("slot1@n1", &format!("TotalSlotDisk = {disk}"))],
            &[jobs("a", "RequestDisk = 2000000")],
        );
        assert_eq!(
            (seen.nodes[0].total.disk_mib, fitting(&seen, &seen.demand[0])),
            (2000, vec!["n1"]),
            "{disk}"
        );
    }
}

#[test]
fn static_slots_are_told_apart_by_what_their_start_makes_of_them() {
    let start = "PartitionableSlot = false\nCpus = 1\nMemory = 2000\nDisk = 9000\nTotalSlotCpus = 1\n\
                 Start = (SlotID > 1 || TARGET.Interactive =?= true) && LoadAvg < 9 && (Kept =!= true) \
                 && (time() > 0 || SlotID =?= PolderSlotId)\nPolderSlotId = 2";
    let slots = [1, 2, 3, 4, 5].map(|id| {
        slot(
            &format!("slot{id}@a"),
            &format!("{start}\nSlotID = {id}\nLoadAvg = 0.{id}\nKept = {}", id == 5),
        )
    });
    let seen = read(&slots, &[jobs("batch", ""), jobs("interactive", "Interactive = true")]);
    let nodes: Vec<_> = seen.nodes.iter().map(|node| (&*node.name, node.total.cores)).collect();
    assert_eq!(nodes, [("slot1@a", 1), ("slot2@a", 3), ("slot5@a", 1)]);
    assert_eq!(fitting(&seen, &seen.demand[0]), ["slot2@a"]);
    assert_eq!(fitting(&seen, &seen.demand[1]), ["slot1@a", "slot2@a"]);
}

#[test]
fn requests_are_rounded_as_the_workers_say() {
    let rounding = |memory: &str, must: bool| {
        format!(
            "PolderRequestCpus = quantize(RequestCpus, {{2}})\nPolderRequestMemory = {memory}\n\
             PolderRequestDisk = RequestDisk\nPolderMustModify = {must}"
        )
    };
    let request = |slots: &[String], memory: u32| {
        let seen = read(slots, &[jobs("a", &format!("RequestCpus = 3\nRequestMemory = {memory}"))]);
        let Resources { cores, memory_mib, .. } = seen.demand[0].request;
        (cores, memory_mib, fitting(&seen, &seen.demand[0]).len())
    };
    let [free, bound] = [false, true]
        .map(|must| slot("slot1@a", &rounding("quantize(RequestMemory, {3000})", must)));
    let scoped = slot(
        "slot1@a",
        &rounding("quantize(MY.RequestMemory, {TARGET.TotalSlotMemory / 4})", false),
    );
    assert_eq!(request(std::slice::from_ref(&free), 100), (4, 3000, 1));
    assert_eq!(request(&[scoped], 100), (4, 4000, 1));
    assert_eq!(request(&[free.clone(), slot("slot1@b", "")], 100), (3, 128, 2));
    assert_eq!(request(&[bound.clone(), slot("slot1@b", "")], 100), (4, 3000, 2));
    assert_eq!([request(&[free], 15500), request(&[bound], 15500)].map(|it| it.2), [1, 0]);
}

#[test]
fn one_owners_costly_jobs_are_set_aside_and_named() {
    let slow =
        |text: &str, number: u32| format!(r#"regexp("^(.+)*(.+)*\1\2(?=x{number})", {text})"#);
    let slots: Vec<_> =
        (0..50).map(|it| slot(&format!("slot1@worker{it}.farm.example.org"), "")).collect();
    let costly = (0..150).map(|number| {
        let line = match number % 2 {
            0 => format!("Requirements = !{}", slow("TARGET.Name", number)),
            _ => format!(
                "JobBatchName = {}",
                vec![slow("\"slot1@worker0.farm.example.org\"", number); 2].join(" ?: ")
            ),
        };
        jobs("slow", &format!("Owner = \"carol\"\n{line}"))
    });
    let seen = read(&slots, &costly.chain([jobs("wide", "RequestCpus = 8")]).collect::<Vec<_>>());
    assert!(not_demand(&seen, NotDemandCause::TooCostly) >= 75 * 3, "{:?}", seen.not_demand);
    assert_eq!(fitting(&seen, demand_of(&seen, "wide")[0]).len(), 50);
    assert!(
        seen.notices.iter().any(|notice| notice.contains("some jobs of carol")),
        "{:?}",
        seen.notices
    );
}

#[test]
fn workers_with_the_old_rule_or_one_name_between_them_are_named_or_barred() {
    let named = "PolderWorker = \"@host\"\nChildJobStart = {}";
    let seen = read(
        &[slot("slot1@a", "PolderRuleVersion = 1"), slot("slot1@b", named), slot("slot1@c", named)],
        &[],
    );
    assert!(
        seen.notices
            .iter()
            .any(|notice| notice.contains("older `polder setup worker` is on 1 node (a)"))
    );
    assert!(
        seen.nodes[1..]
            .iter()
            .all(|node| matches!(node.barrier, Some(CannotHold::Unholdable { .. })))
    );
}
