//! polder against the real negotiator, on seeded pools and jobs. polder says what can start, and
//! only then is the negotiator let loose.

use std::collections::BTreeMap;

use polder_batch::htcondor::{HtCondor, Settings, worker_config};
use polder_lab::{Pool, live, wait_for};
use polder_model::{HoldPolicy, PendingReason, Policy, Snapshot};
use polder_plan::{Forecasts, Memory, plan};
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::{adapter, demand_of, fitting, now, observe_until};

const WORKERS: usize = 4;
const JOBS: usize = 40;
/// To hide the slots instead would shrink every quota to nothing.
const NO_MATCHES: &str = "NEGOTIATOR_JOB_CONSTRAINT = false\n";

const STARTS: [&str; 9] = [
    "true",
    "true",
    "TARGET.Owner =!= \"bob\"",
    "TARGET.RequestCpus >= 2",
    "stringListMember(TARGET.Project, \"atlas,cms\")",
    "(TARGET.MaxRuntime ?: 0) < 7200",
    "TARGET.RequestMemory <= 2048 * TARGET.RequestCpus",
    "regexp(\"^(atlas|lhcb)$\", TARGET.Project ?: \"atlas\", \"i\")",
    "SlotID > 1 || TARGET.Interactive =?= true",
];
const LAYOUTS: [&str; 7] = [
    "use FEATURE : PartitionableSlot",
    "use FEATURE : PartitionableSlot\nMODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {3000})",
    "use FEATURE : PartitionableSlot\nMODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {3000})\n\
     MUST_MODIFY_REQUEST_EXPRS = true",
    "use FEATURE : PartitionableSlot\nMODIFY_REQUEST_EXPR_REQUESTCPUS = quantize(RequestCpus, {2})",
    "use FEATURE : PartitionableSlot\nMACHINE_RESOURCE_Licences = 2",
    "use FEATURE : StaticSlots",
    "SLOT_TYPE_1 = cpus=1\nNUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_2 = cpus=2\nNUM_SLOTS_TYPE_2 = 1",
];
const ATTRIBUTES: [&str; 3] = [
    "",
    "HasCvmfs = true\nRack = 1\nSTARTD_ATTRS = HasCvmfs Rack",
    "HasCvmfs = false\nRack = 2\nSTARTD_ATTRS = HasCvmfs Rack",
];
const REQUIREMENTS: [&str; 9] = [
    "true",
    "true",
    "true",
    "HasCvmfs",
    "HasCvmfs =!= true",
    "Rack > 1 || TotalCpus >= 8",
    "regexp(\"^n[01]\", Machine)",
    "Machine =!= \"n2.test\" && Arch == \"x86_64\"",
    "TARGET.Memory >= 2 * RequestMemory",
];
const EXTRAS: [&str; 9] = [
    "",
    "",
    "+Project = \"atlas\"",
    "+Project = \"CMS\"",
    "+Project = \"lhcb\"\n+MaxRuntime = 86400",
    "+Interactive = true",
    "request_licences = 2",
    "request_licences = 3",
    "request_cpus = TARGET.TotalSlotCpus",
];

fn pick<T: Copy>(random: &mut ChaCha8Rng, choices: &[T]) -> T {
    *choices.choose(random).expect("there are choices")
}

/// Lets the negotiator match, and waits until `is_done` and then for several more of its cycles.
fn negotiate(pool: &Pool, is_done: impl Fn() -> bool) {
    let cycles = || {
        let log = std::fs::read_to_string(pool.host_folder("central").join("log/NegotiatorLog"));
        log.expect("it keeps a log").matches("Finished Negotiation Cycle").count()
    };
    pool.reconfigure("central", "NEGOTIATOR_JOB_CONSTRAINT =");
    let first = cycles();
    wait_for("the jobs to start", 300, || is_done() || cycles() > first + 60);
    let last = cycles();
    wait_for("further cycles", 120, || cycles() > last + 4);
}

fn see_jobs(condor: &mut HtCondor, count: u64) -> Snapshot {
    observe_until(condor, "the jobs", |it| {
        it.demand.iter().map(|demand| demand.count).sum::<u64>() == count
    })
}

/// The jobs end at once, so each starts if and only if some node would take it when empty.
fn agrees_on_matches(seed: u64) {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let pool = Pool::start(&format!("{NO_MATCHES}MAX_NEGOTIATOR_LOG = 100 Mb"));
    let mut rules = Vec::new();
    for number in 0..WORKERS {
        let parts = [pick(random, &LAYOUTS), pick(random, &ATTRIBUTES)].join("\n");
        rules.push(format!("{parts}\nSTART = {}\nCLAIM_WORKLIFE = 0\n", pick(random, &STARTS)));
        let config = rules[number].clone() + &worker_config();
        pool.add_worker_with_slots(&format!("n{number}"), pick(random, &[4, 4, 8]), &config);
    }
    pool.wait_for_workers(WORKERS);
    let mut jobs = Vec::new();
    for number in 0..JOBS {
        let (cores, memory) = (
            pick(random, &[1, 1, 1, 2, 3, 4, 8]),
            pick(random, &[100, 2000, 2100, 5000, 8100, 16000]),
        );
        let (requirements, extra) = (pick(random, &REQUIREMENTS), pick(random, &EXTRAS));
        let lines = format!(
            "request_cpus = {cores}\nrequest_memory = {memory}\nrequirements = {requirements}\n{extra}"
        );
        let user = if random.random_bool(0.3) { "bob" } else { "alice" };
        let job =
            format!("arguments = 0\nbatch_name = j{number}\nleave_in_queue = true\n{lines}\nqueue");
        jobs.push((pool.submit(user, &job), format!("{user}: {lines}")));
    }
    let seen = see_jobs(&mut adapter(Settings::default()), JOBS as u64);
    let fits: Vec<_> = (0..JOBS)
        .map(|number| fitting(&seen, demand_of(&seen, &format!("j{number}"))[0]))
        .collect();
    let expected = fits.iter().filter(|nodes| !nodes.is_empty()).count();
    assert!((1..JOBS).contains(&expected), "seed {seed} compares nothing");

    negotiate(&pool, || pool.count_jobs("JobStatus == 4") >= expected);
    let ran = pool.lines(&[
        "condor_q",
        "-allusers",
        "-constraint",
        "NumJobStarts > 0",
        "-af",
        "ClusterId",
        "LastRemoteHost ?: RemoteHost",
    ]);
    let ran: BTreeMap<u32, &str> = ran
        .iter()
        .filter_map(|row| row.split_once(' '))
        .map(|(cluster, slot)| (cluster.parse().expect("a number"), slot))
        .collect();
    let host = |name: &str| name.rsplit('@').next().map(str::to_owned);
    let disagree = jobs.iter().zip(&fits).filter(|((cluster, _), nodes)| match ran.get(cluster) {
        Some(slot) => nodes.iter().all(|node| host(node) != host(slot)),
        None => !nodes.is_empty(),
    });
    let describe = |((cluster, lines), nodes): (&(u32, String), _)| {
        format!("{lines}\n=> polder {nodes:?}, HTCondor {:?}\n", ran.get(cluster))
    };
    let disagreements: String = disagree.map(describe).collect();
    assert!(disagreements.is_empty(), "seed {seed}:\n{disagreements}\n{}", rules.join("\n"));
}

/// The farm has room for all, so as many start as the pool's limits allow. A schedd that fills a slot's
/// leftovers by itself would go past any quota or ceiling, on which polder does not count.
fn agrees_on_limits(seed: u64) {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let weight = pick(random, &["Cpus", "Cpus", "2 * Cpus", "Cpus + Memory / 1024"]);
    let central = format!(
        "{NO_MATCHES}CLAIM_PARTITIONABLE_LEFTOVERS = false\nMAX_NEGOTIATOR_LOG = 100 Mb\nNEGOTIATOR_USE_SLOT_WEIGHTS = {}\nGROUP_NAMES = phys\nGROUP_QUOTA_phys = {}\nDB_LIMIT = {}\n",
        random.random_bool(0.75),
        random.random_range(3..9),
        random.random_range(1..6),
    );
    let pool = Pool::start(&central);
    pool.add_schedd("small", &format!("MAX_JOBS_RUNNING = {}", random.random_range(1..4)));
    pool.add_worker("n1", 128, &format!("SLOT_WEIGHT = {weight}\n{}", worker_config()));
    pool.wait_for_workers(1);
    let submit = |host: &str, user: &str, batch: &str, lines: &str, count: u32| {
        pool.submit_to(host, user, &format!("arguments = 900\nbatch_name = {batch}\nrequest_memory = 1024\n{lines}\nqueue {count}"))
    };
    // The collector knows a ceiling only while its user has a job running.
    let first = submit("central", "bob", "first", "", 1);
    negotiate(&pool, || pool.started(first) == 1);
    let ceiling = random.random_range(1..9).to_string();
    pool.run(&["condor_userprio", "-setceiling", "bob@test", &ceiling]);
    wait_for("the ceiling to show", 60, || {
        pool.lines(&["condor_status", "-subsystem", "accounting", "-af", "Ceiling"])
            .contains(&ceiling)
    });
    pool.reconfigure("central", NO_MATCHES);
    wait_for("the negotiator to stop", 60, || {
        pool.lines(&["condor_config_val", "-negotiator", "NEGOTIATOR_JOB_CONSTRAINT"]) == ["false"]
    });

    let kinds = [
        ("central", "bob", "ceiling", ""),
        ("central", "alice", "quota", "accounting_group = phys"),
        ("central", "alice", "limit", "concurrency_limits = db:2"),
        ("small", "portal", "running", ""),
    ];
    for (host, user, batch, lines) in kinds {
        submit(
            host,
            user,
            batch,
            &format!("request_cpus = {}\n{lines}", random.random_range(1..4)),
            8,
        );
    }
    let seen = see_jobs(&mut adapter(Settings::default()), 32);
    let policy = Policy {
        owner: "p".into(),
        interval: Policy::DEFAULT_INTERVAL,
        holds: HoldPolicy::default(),
        power: Default::default(),
        cloud: Default::default(),
        drains: Default::default(),
    };
    let outcomes = plan(&seen, &Memory::default(), &Forecasts::default(), &policy, now()).outcomes;
    let expected = kinds.map(|(_, _, batch, _)| {
        let of_batch = outcomes
            .iter()
            .filter(|outcome| demand_of(&seen, batch).contains(&&seen.demand[outcome.demand]));
        (
            batch,
            of_batch
                .filter(|it| !matches!(it.fate, PendingReason::PastAllowance { .. }))
                .map(|it| it.count as usize)
                .sum::<usize>(),
        )
    });
    let started = || {
        let running = pool.lines(&[
            "condor_q",
            "-global",
            "-allusers",
            "-constraint",
            "JobStatus == 2",
            "-af",
            "JobBatchName",
        ]);
        kinds.map(|(_, _, batch, _)| (batch, running.iter().filter(|name| *name == batch).count()))
    };
    negotiate(&pool, || {
        started().iter().zip(&expected).all(|(started, expected)| started >= expected)
    });
    assert_eq!(
        started(),
        expected,
        "seed {seed}: weight {weight}, ceiling {ceiling}\n{central}{:?}",
        seen.demand
    );
}

macro_rules! on_seeds {
    ($($name:ident: $compare:ident($seed:literal),)*) => {$(
        #[test]
        #[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
        fn $name() {
            live(|| $compare($seed));
        }
    )*};
}

on_seeds! {
    live_matches_1: agrees_on_matches(1),
    live_matches_2: agrees_on_matches(2),
    live_matches_3: agrees_on_matches(3),
    live_limits_1: agrees_on_limits(1),
    live_limits_2: agrees_on_limits(2),
    live_limits_3: agrees_on_limits(3),
}
