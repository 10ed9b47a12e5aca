//! What the adapter sees of real daemons.

use polder_batch::htcondor::{Settings, worker_config};
use polder_batch::{Adapter, JobState};
use polder_control::Batch;
use polder_lab::{Pool, live, wait_for};
use polder_model::{
    CannotHold, NotDemandCause, ObservationFailure, Resources, Seconds, Snapshot, Timestamp,
};

use crate::saved::slot;
use crate::{adapter, charges, demand_of, fitting, not_demand, now, observe_until};

const TWO_GPUS: &str = "DetectedGPUs=\"GPU-aa, GPU-bb\"\n\
                        GPU_aa=[ Id=\"GPU-aa\"; Capability=8.0 ]\n\
                        GPU_bb=[ Id=\"GPU-bb\"; Capability=6.0 ]\n";

fn running_jobs(snapshot: &Snapshot) -> usize {
    snapshot.nodes.iter().map(|node| node.running.len()).sum()
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_every_kind_of_slot_and_job_is_seen_on_two_schedds() {
    live(|| {
        let pool = Pool::start("");
        let rule = worker_config();
        std::fs::write("/tmp/gpus", TWO_GPUS).unwrap();
        let gpus = "MACHINE_RESOURCE_INVENTORY_GPUs = /bin/cat /tmp/gpus\n";
        pool.add_worker("gpu", 2, &format!("{gpus}ADVERTISE_PSLOT_ROLLUP_INFORMATION = false"));
        // Reading this takes three rounds: START names Wanted, which names a job's Project.
        let start =
            "Wanted = TARGET.Project =!= \"banned\"\nSTARTD_ATTRS = Wanted\nSTART = Wanted\n";
        pool.add_worker("n1", 4, &format!("{start}{rule}"));
        pool.add_worker_with_slots("old", 2, "use FEATURE : StaticSlots");
        pool.add_schedd("second", "");
        pool.wait_for_workers(3);

        let job =
            |batch: &str, lines: &str| format!("arguments = 900\nbatch_name = {batch}\n{lines}");
        let submit = |batch, lines| pool.submit("alice", &job(batch, lines));
        let first = submit("gpu", "request_gpus = 1\nrequire_gpus = Capability > 7\nqueue 2");
        submit("fill", "request_memory = 200\nrequirements = Machine == \"n1.test\"\nqueue 5");
        submit("static", "requirements = Machine == \"old.test\"\nqueue");
        let mut condor = adapter(Settings::default());
        observe_until(&mut condor, "the nodes to fill", |it| running_jobs(it) == 6);

        let large = submit("large", "request_cpus = 2\nrequest_memory = 64G\nqueue");
        submit(
            "whole",
            "request_cpus = TARGET.TotalSlotCpus\nrequirements = TotalSlotCpus > 1\nqueue",
        );
        submit("banned", "request_cpus = 4\n+Project = \"banned\"\nqueue");
        submit("no such gpu", "request_gpus = 1\nrequire_gpus = Capability > 9\nqueue");
        let held = submit("held", "hold = true\nqueue 3");
        submit("held factory", "hold = true\nmax_materialize = 2\nqueue 10");
        let deferred = submit("later", "deferral_time = time() + 90000\nqueue 2");
        submit("local", "universe = local\nrequirements = false\nqueue");
        submit("bad", "+RequestCpus = \"many\"\nqueue");
        submit("odd", "+Odd = real(\"NaN\")\nrequirements = nosuch(Odd, 'a,b', ProcId)\nqueue 2");
        let factory = submit("factory", "request_cpus = 4\nmax_idle = 2\nqueue 50");
        let paused = submit("paused", "request_cpus = 4\nmax_idle = 2\nqueue 20");
        wait_for("the factory to begin", 60, || {
            pool.count_jobs(&format!("ClusterId == {paused}")) == 2
        });
        pool.run(&["condor_hold", &paused.to_string()]);
        pool.submit_to("second", "bob", &job("second", "request_cpus = 4\nqueue 7"));

        let seen = observe_until(&mut condor, "all the jobs", |it| {
            demand_of(it, "factory").len() == 2
                && not_demand(it, NotDemandCause::Held) == 3 + 10 + 20
        });
        assert_eq!(seen.gaps, []);
        assert!(seen.match_period.is_some());
        assert_eq!(seen.notices.len(), 1, "{:?}", seen.notices);
        assert!(seen.notices[0].contains("nosuch()"));
        let [gpu, n1, old] = &seen.nodes[..] else { panic!("{:?}", seen.nodes) };
        assert_eq!([&*gpu.name, &n1.name, &old.name], ["gpu.test", "n1.test", "old.test"]);
        assert_eq!((gpu.total.gpus, gpu.free.gpus, gpu.running[0].size.gpus), (2, 1, 1));
        assert_eq!((&gpu.barrier, &n1.barrier), (&Some(CannotHold::NotSetUp), &None));
        assert_eq!((n1.total.memory_mib, n1.free.memory_mib), (8192, 8192 - 4 * 256));
        assert_eq!((old.total.cores, old.free.cores, old.running.len()), (2, 1, 1));
        assert_eq!(old.barrier, Some(CannotHold::FixedSlots));

        let one = |batch| match demand_of(&seen, batch)[..] {
            [demand] => demand,
            ref other => panic!("{batch}: {other:?}"),
        };
        assert_eq!(one("fill").request, Resources { disk_mib: 1, ..Resources::new(1, 256) });
        assert_eq!(Some(one("fill").class), n1.running[0].class);
        assert_eq!(fitting(&seen, one("gpu")), ["gpu.test"]);
        assert_eq!((one("second").count, fitting(&seen, one("second"))), (7, vec!["n1.test"]));
        assert_eq!(&*one("second").jobs, "second.test#1.0 ... 1.6");
        assert!(one("whole").whole_node && !one("second").whole_node);
        assert_eq!((one("whole").request.cores, one("whole").request_on(n1).cores), (2, 4));
        for batch in ["large", "banned", "no such gpu"] {
            assert!(one(batch).fits.is_empty(), "{batch}");
        }
        assert_eq!(demand_of(&seen, "factory").iter().map(|it| it.count).sum::<u64>(), 50);
        use NotDemandCause::{BadRequest, Deferred, RunsElsewhere};
        assert_eq!(
            [Deferred, RunsElsewhere, BadRequest].map(|it| not_demand(&seen, it)),
            [2, 1, 1]
        );

        let mut explain = |id: String| condor.explain_job(&id).unwrap();
        let facts = explain(large.to_string());
        let JobState::Waiting { demand: Some(demand), .. } = facts.state else { panic!("{facts}") };
        assert_eq!(&seen.demand[demand], one("large"));
        let memory = "3 nodes ruled out by memory: the job asks for 64 GiB, \
                      and the largest of them has 8 GiB";
        assert!(facts.to_string().contains(memory), "{facts}");
        let facts = explain(format!("{factory}.40"));
        let JobState::Waiting { demand: Some(demand), .. } = facts.state else { panic!("{facts}") };
        assert_eq!(seen.demand[demand].count, 48);
        assert!(explain(format!("{held}.1")).to_string().contains("submitted on hold"));
        assert!(matches!(
            explain(deferred.to_string()).state,
            JobState::NotDemand { cause: Deferred, .. }
        ));
        assert!(matches!(explain(format!("{first}.0")).state, JobState::Ambiguous { .. }));
        assert!(explain(format!("localhost#{first}.0")).to_string().ends_with("slot1_1@gpu.test"));
        assert_eq!(explain("999.0".into()).state, JobState::Unknown);

        let schedd = pool.daemon_pid("second", "condor_schedd").to_string();
        let mut condor = adapter(Settings { timeout: Seconds(12), ..Settings::default() });
        pool.run(&["kill", "-STOP", &schedd]);
        let partial = condor.observe(now()).unwrap();
        pool.run(&["kill", "-CONT", &schedd]);
        let [ObservationFailure::NoAnswer { source, .. }] = &partial.gaps[..] else {
            panic!("{:?}", partial.gaps)
        };
        assert_eq!((&**source, demand_of(&partial, "fill").len()), ("schedd second.test", 1));
        observe_until(&mut condor, "the schedd to recover", |it| it.gaps.is_empty());
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_quotas_limits_and_history_are_read() {
    live(|| {
        let pool = Pool::start(
            "GROUP_NAMES = phys, phys.mc, phys.sc, Chem, bio, geo\n\
             GROUP_QUOTA_phys = 6\nGROUP_QUOTA_phys.mc = 2\nGROUP_QUOTA_phys.sc = 2\n\
             GROUP_ACCEPT_SURPLUS_phys.sc = true\nGROUP_QUOTA_DYNAMIC_Chem = 0.5\n\
             GROUP_ACCEPT_SURPLUS_bio = true\nGROUP_AUTOREGROUP_geo = true\n\
             LICENCE_LIMIT = 2 + 3\nCONCURRENCY_LIMIT_DEFAULT_db = 4\ndb.big_LIMIT = 9\n",
        );
        pool.add_worker("n1", 16, &worker_config());
        let ending = "accounting_group = bio\nbatch_name = ends\nrequest_cpus = 2";
        let ends =
            pool.submit("alice", &format!("{ending}\narguments = 3\nqueue\narguments = x\nqueue"));
        let uses =
            "arguments = 900\naccounting_group = phys.mc\nconcurrency_limits = Licence:2, db.x";
        let user = pool.submit("alice", &format!("{uses}\nqueue"));
        wait_for("the jobs to start", 90, || pool.started(ends) + pool.started(user) == 3);
        wait_for("two to end", 60, || pool.count_jobs(&format!("ClusterId == {ends}")) == 0);

        // These fit the node only when it is empty, so they wait.
        let submit = |batch: &str, lines: &str| {
            pool.submit("bob", &format!("request_cpus = 16\nbatch_name = {batch}\n{lines}\nqueue"))
        };
        for group in ["phys.mc", "phys.sc", "phys.unlisted", "chem", "bio", "geo", "none"] {
            submit(group, &format!("accounting_group = {group}"));
        }
        let removed = submit("removed", "");
        pool.run(&["condor_rm", &removed.to_string()]);
        submit("limits", "concurrency_limits = licence:1.5, db.x, db.big, free");
        let mut condor = adapter(Settings::default());
        let seen = observe_until(&mut condor, "the quotas to be published", |it| {
            it.allowances
                .iter()
                .any(|allowance| &*allowance.name == "Chem" && allowance.remaining == 5.0)
                && running_jobs(it) == 1
        });
        let charged = |batch| charges(&seen, demand_of(&seen, batch)[0]);
        assert_eq!(charged("phys.mc"), [("phys.mc", 1.0, 16.0), ("phys", 5.0, 16.0)]);
        assert_eq!(charged("phys.sc"), [("phys", 5.0, 16.0)]);
        assert_eq!(charged("phys.unlisted"), [("phys", 5.0, 16.0)]);
        assert_eq!(charged("chem"), [("Chem", 5.0, 16.0)]);
        assert_eq!([charged("bio"), charged("geo"), charged("none")], [[]; 3]);
        assert_eq!(
            charged("limits"),
            [("db.big", 9.0, 1.0), ("db.x", 3.0, 1.0), ("licence", 3.0, 1.5)]
        );

        pool.submit("alice", &format!("{ending}\nrequirements = false\nqueue"));
        let seen = condor.observe(now()).unwrap();
        let waiting = &seen.job_classes[demand_of(&seen, "ends")[0].class as usize];
        let finished = condor.finished_jobs(Timestamp(0)).unwrap();
        assert_eq!(finished.iter().map(|job| &job.class).collect::<Vec<_>>(), [waiting; 2]);
        assert!(finished.iter().any(|job| job.run_time >= Seconds(3)), "{finished:?}");
        assert_eq!(condor.finished_jobs(now()).unwrap(), []);
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_only_the_jobs_that_flock_in_count_and_their_schedd_leaves_no_gap() {
    live(|| {
        let pool = Pool::start("");
        pool.add_worker("n1", 2, "START = TARGET.RequestCpus == 2");
        let away = pool.add_pool("away", 9620);
        pool.add_schedd(
            "guest",
            &format!("{away}FLOCK_TO = 127.0.0.1:9618\nFLOCK_BY_DEFAULT = false"),
        );
        pool.submit_to("guest", "alice", "batch_name = flocks\nqueue 200");
        let mut condor = adapter(Settings { timeout: Seconds(12), ..Settings::default() });
        wait_for("it to advertise its queue here", 90, || {
            pool.lines(&["condor_status", "-schedd", "-af", "TotalIdleJobs"])
                .contains(&"200".to_owned())
        });
        let seen = condor.observe(now()).unwrap();
        assert_eq!((seen.gaps, seen.demand), (vec![], vec![]));

        pool.reconfigure("guest", "FLOCK_BY_DEFAULT = true");
        let seen = observe_until(&mut condor, "the jobs to flock", |it| !it.demand.is_empty());
        assert_eq!(demand_of(&seen, "flocks")[0].count, 200);

        pool.run(&["kill", "-STOP", &pool.daemon_pid("guest", "condor_schedd").to_string()]);
        let seen = condor.observe(now()).unwrap();
        assert!(
            seen.gaps.is_empty() && seen.notices[0].contains("flock in from schedd guest.test"),
            "{seen:?}"
        );
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_job_is_told_of_conflicts_undefined_names_and_nodes_that_are_closing() {
    live(|| {
        let pool = Pool::start("");
        let retires = "MAXJOBRETIREMENTTIME = 900\nSTARTD_ATTRS = Rack\nRack =";
        for (name, cores, rack) in [("big", 8, 1), ("draining", 2, 2), ("leaving", 2, 2)] {
            pool.add_worker(name, cores, &format!("{retires} {rack}"));
        }
        let first = pool.submit("alice", "arguments = 900\nrequirements = Machine == $(m)\nqueue m in \"draining.test\", \"leaving.test\"");
        wait_for("a job on each", 90, || pool.started(first) == 2);
        pool.insist(&["condor_drain", "-graceful", "slot1@draining.test"]);
        pool.insist(&["condor_off", "-peaceful", "-daemon", "startd", "-name", "leaving.test"]);
        let mut condor = adapter(Settings::default());
        observe_until(&mut condor, "both to close", |it| {
            it.nodes.iter().filter(|node| node.is_open()).count() == 1
        });
        let expected = [
            (
                "requirements = Rack == 2",
                "0 of 3 nodes would take it if empty\n  1 node ruled out by the job's clause Rack == 2\n  2 nodes ruled out by a drain",
            ),
            (
                "request_cpus = 4\nrequirements = Rack == 2",
                "3 nodes ruled out by a conflict between cores and the job's clause Rack == 2",
            ),
            (
                "requirements = HasCvmfs",
                "3 nodes ruled out by the job's clause HasCvmfs, in which HasCvmfs is undefined",
            ),
        ];
        for (lines, words) in expected {
            let job = pool.submit("bob", &format!("{lines}\nqueue"));
            condor.observe(now()).unwrap();
            let facts = condor.explain_job(&job.to_string()).unwrap().to_string();
            assert!(facts.contains(words), "{facts}");
        }
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_large_pool_that_is_read_by_its_changes_looks_as_it_does_afresh() {
    live(|| {
        let pool = Pool::start("");
        let advertise = |command: &str, ads: String| {
            std::fs::write("/tmp/ads", ads).unwrap();
            pool.run(&["condor_advertise", "-multiple", command, "/tmp/ads"]);
        };
        let update = |nodes: std::ops::Range<u32>, free: u32| {
            let ad = |node| {
                slot(
                    &format!("slot1@n{node}"),
                    &format!(
                        "Cpus = {free}\nMyAddress = \"<127.0.0.1:1>\"\nMyCurrentTime = undefined"
                    ),
                )
            };
            advertise(
                "UPDATE_STARTD_AD",
                nodes.map(ad).collect::<String>().replace("LastHeardFrom = 5000\n", ""),
            );
        };
        let mut condor = adapter(Settings::default());
        let mut agrees = |nodes: usize, free: u32| {
            let is_expected = |it: &Snapshot| {
                (it.nodes.len(), it.nodes.iter().map(|node| node.free.cores).sum()) == (nodes, free)
            };
            let afresh =
                observe_until(&mut adapter(Settings::default()), "the change", is_expected);
            assert_eq!(condor.observe(now()).unwrap().nodes, afresh.nodes);
        };
        update(0..600, 0);
        agrees(600, 0);
        for (round, free) in (0..4).zip(1..) {
            update(round * 10..round * 10 + 10, 1);
            update(0..1, 1 + free);
            agrees(600, 11 * free);
        }
        advertise(
            "INVALIDATE_STARTD_ADS",
            "MyType = \"Query\"\nTargetType = \"Machine\"\nRequirements = Name == \"slot1@n300\"\n"
                .into(),
        );
        update(600..602, 2);
        agrees(601, 48);
        let log =
            std::fs::read_to_string(pool.host_folder("central").join("log/CollectorLog")).unwrap();
        assert!(log.contains("LastHeardFrom ?: 0"), "it was always read whole");
    });
}
