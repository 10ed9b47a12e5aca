//! Holds and vacates on real workers.

use std::thread::sleep;
use std::time::Duration;

use polder_batch::htcondor::{HtCondor, Settings, worker_config};
use polder_control::Batch;
use polder_lab::{Pool, SIGNING_KEY, live, wait_for};
use polder_model::{
    Action, Backfill, CannotHold, Hold, JobClass, Resources, Seconds, SeenHold, Snapshot, Threshold,
};

use crate::{OWNER, adapter, demand_of, now, observe_until};

/// Several negotiation cycles, in which a job that may start would have.
const A_FEW_CYCLES: Duration = Duration::from_secs(7);

fn hold_for(cores: u32) -> Hold {
    let block = Resources::new(cores, 128);
    let wide = Threshold::from_cores(cores);
    Hold { wide, block, reserve: block, until: now() + Seconds(600), ..Hold::default() }
}

fn place(condor: &mut HtCondor, node: &str, hold: &Hold) {
    let action = Action::Hold { node: node.into(), hold: hold.clone() };
    assert_eq!(condor.apply(OWNER, &[action]), [Ok(())]);
    let expected = Some(SeenHold { owner: OWNER.into(), until: hold.until });
    observe_until(condor, "the hold to show", |it| {
        it.node(node).is_some_and(|it| it.hold == expected)
    });
}

fn running(pool: &Pool, cluster: u32) -> usize {
    pool.count_jobs(&format!("ClusterId == {cluster} && JobStatus == 2"))
}

fn class_of(snapshot: &Snapshot, batch: &str) -> JobClass {
    snapshot.job_classes[demand_of(snapshot, batch)[0].class as usize].clone()
}

fn slot_value(pool: &Pool, slot: &str, expression: &str) -> String {
    pool.run(&["condor_status", slot, "-af", expression]).trim().to_owned()
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_hold_gathers_a_block_keeps_it_for_the_next_job_and_lapses() {
    live(|| {
        let pool = Pool::start("");
        let site = "IS_OWNER = START =?= false\n";
        pool.add_worker("n1", 6, &format!("{site}{}", worker_config()));
        let small = pool.submit("alice", "arguments = 3\nqueue 400");
        let mut condor = adapter(Settings::default());
        let is_full = |it: &Snapshot| it.nodes.first().is_some_and(|it| it.running.len() == 6);
        assert_eq!(observe_until(&mut condor, "a full node", is_full).nodes[0].barrier, None);

        let wide = pool.submit_until("bob", "/tmp/done", "request_cpus = 4\nqueue");
        place(&mut condor, "n1.test", &Hold { exclusive: true, ..hold_for(4) });
        wait_for("the wide job to start", 90, || pool.started(wide) == 1);
        let before = pool.started(small);
        wait_for("small jobs to start beside it", 60, || pool.started(small) > before);
        std::fs::write("/tmp/done", "").unwrap();
        wait_for("the wide job to end", 60, || running(&pool, wide) == 0);
        wait_for("the exclusive hold to empty the node", 60, || running(&pool, small) == 0);

        let bounded = Hold { exclusive: true, max_closed_cores: Some(5), ..hold_for(4) };
        place(&mut condor, "n1.test", &Hold { until: bounded.until + Seconds(1), ..bounded });
        let before = pool.started(small);
        wait_for("small jobs to use the core past its bound", 90, || {
            assert!(running(&pool, small) <= 1);
            pool.started(small) >= before + 2
        });

        place(&mut condor, "n1.test", &hold_for(4));
        let before = pool.started(small);
        wait_for("small jobs to keep using two cores", 90, || {
            assert!(running(&pool, small) <= 2);
            pool.started(small) >= before + 4
        });

        place(&mut condor, "n1.test", &Hold { until: now() + Seconds(4), ..hold_for(4) });
        wait_for("the hold to lapse", 60, || running(&pool, small) == 6);
        assert_eq!(pool.evictions(), 0);
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_hold_backfills_by_class_and_only_preemptable_jobs_are_vacated() {
    live(|| {
        let pool = Pool::start("QUEUE_SUPER_USERS = $(QUEUE_SUPER_USERS), polder@test");
        pool.run(&["condor_rm", &pool.submit("polder", "hold = true\nqueue").to_string()]);
        pool.add_worker("n1", 8, &worker_config());
        let blocker = pool.submit("bob", "arguments = 900\nrequest_cpus = 3\nqueue");
        wait_for("a job in the way", 90, || pool.started(blocker) == 1);
        let mut condor = adapter(Settings::default());
        let mut hold = hold_for(8);
        place(&mut condor, "n1.test", &hold);

        let submit = |lines: &str| pool.submit("alice", &format!("arguments = 900\n{lines}"));
        let short = submit("batch_name = short\naccounting_group = phys\nqueue 5");
        let other_group = submit("batch_name = short\naccounting_group = chem\nqueue");
        let filler = submit("batch_name = filler\n+PolderPreemptable = true\nqueue 2");
        let hostile = [
            "run_$(DOLLAR)INT(Step)",
            "$(DOLLAR)(START)",
            "$(DOLLAR)ENV(HOME)",
            "a\\\" || true || \\\"",
            "ends in \\\\",
            "é # @=end \u{1b}[2J",
        ];
        let hostile = hostile.map(|name| submit(&format!("+JobBatchName = \"{name}\"\nqueue")));
        let snapshot = observe_until(&mut condor, "the queue", |it| it.demand.len() == 9);
        assert_eq!(demand_of(&snapshot, "run_$INT(Step)").len(), 1, "{:?}", snapshot.job_classes);

        let startd = pool.daemon_pid("n1", "condor_startd");
        let is_listed = |class: &&JobClass| &*class.group != "chem" && &*class.batch != "filler";
        let listed = snapshot.job_classes.iter().filter(is_listed);
        hold.backfill = listed.map(|it| Backfill { class: it.clone(), leave_cores: 3 }).collect();
        hold.until = hold.until + Seconds(1);
        place(&mut condor, "n1.test", &hold);
        wait_for("the backfill to start", 90, || running(&pool, short) == 2);
        sleep(A_FEW_CYCLES);
        assert_eq!(pool.count_jobs("JobStatus == 2"), 3);
        assert_eq!((running(&pool, short), running(&pool, other_group)), (2, 0));

        hold = Hold { fill_with_preemptable: true, until: hold.until + Seconds(1), ..hold };
        place(&mut condor, "n1.test", &hold);
        let seen = observe_until(&mut condor, "the filler to start", |it| {
            it.nodes[0].running.iter().filter(|job| job.preemptable.is_some()).count() == 2
        });
        let on_node = &seen.nodes[0].running;
        let classes = on_node.iter().filter_map(|job| job.class);
        let classes: Vec<_> = classes.map(|class| &seen.job_classes[class as usize]).collect();
        assert!(classes.contains(&&class_of(&snapshot, "filler")), "{classes:?}");
        assert!(classes.iter().any(|class| (&*class.group, &*class.batch) == ("phys", "short")));
        assert_eq!(pool.evictions(), 0);

        let ordinary = pool.run(&["condor_q", &blocker.to_string(), "-af", "GlobalJobId"]);
        let first_filler = on_node.iter().find_map(|job| job.preemptable.clone()).unwrap();
        let jobs = vec![ordinary.trim().into(), first_filler];
        let vacate = Action::Vacate { node: "n1.test".into(), job_ids: jobs };
        // A vacate acts at once, so the worker must already have fetched the hold that closes it.
        let hold = hold_for(8);
        place(&mut condor, "n1.test", &hold);
        let close = Action::Hold { node: "n1.test".into(), hold };
        assert_eq!(condor.apply(OWNER, &[close, vacate.clone()]), [Ok(()), Ok(())]);
        wait_for("one filler to leave", 60, || running(&pool, filler) == 1);
        assert_eq!(condor.apply(OWNER, &[vacate]), [Ok(())]);
        assert_eq!((running(&pool, blocker), running(&pool, short)), (1, 2));

        assert_eq!(pool.evictions(), 1);

        // Once released, the node takes the odd names too, and reports them unchanged.
        for cluster in [short, other_group, filler, blocker] {
            pool.run(&["condor_rm", &cluster.to_string()]);
        }
        assert_eq!(condor.apply(OWNER, &[Action::Release { node: "n1.test".into() }]), [Ok(())]);
        observe_until(&mut condor, "the odd names to run", |it| {
            it.demand.is_empty() && it.nodes[0].running.len() == hostile.len()
        });
        // While this one runs, HTCondor drops the slot's whole list of batch names.
        pool.run(&["condor_rm", "-constraint", "substr(JobBatchName, 0, 7) == \"ends in\""]);
        let seen = observe_until(&mut condor, "their names", |it| {
            let odd = |class: &&JobClass| !["", "short", "filler"].contains(&&*class.batch);
            it.job_classes.iter().filter(odd).count() == hostile.len() - 1
        });
        assert!(
            seen.job_classes
                .iter()
                .all(|class| class.cores == 3 || snapshot.job_classes.contains(class))
        );
        assert_eq!((&seen.nodes[0].hold, &seen.nodes[0].barrier), (&None, &None));
        assert_eq!(pool.daemon_pid("n1", "condor_startd"), startd);
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_the_rule_keeps_the_sites_own_settings_and_holds_one_slot() {
    live(|| {
        let pool = Pool::start("");
        let rule = worker_config();
        let site = "START = TARGET.Owner =!= \"bob\"\nCLAIM_WORKLIFE = 77\n\
                    STARTD_CRON_JOBLIST = SITE\nSTARTD_CRON_SITE_EXECUTABLE = /bin/echo\n\
                    STARTD_CRON_SITE_ARGS = SiteHealth = 1\nSTARTD_CRON_SITE_PERIOD = 60\n";
        pool.add_worker("n1", 4, &format!("{site}{rule}"));
        let two_slots = "SLOT_TYPE_1 = cpus=2\nSLOT_TYPE_2 = cpus=4\n\
                         NUM_SLOTS_TYPE_1 = 1\nNUM_SLOTS_TYPE_2 = 1\n\
                         SLOT_TYPE_1_PARTITIONABLE = true\nSLOT_TYPE_2_PARTITIONABLE = true\n";
        pool.add_worker_with_slots("n2", 6, &format!("{two_slots}{rule}{rule}"));
        pool.wait_for_workers(2);
        let on_n1 = "arguments = 900\nrequirements = Machine == \"n1.test\"";
        let wide = pool.submit("alice", &format!("{on_n1}\nrequest_cpus = 2\nqueue"));
        wait_for("a wide job from before the hold", 90, || pool.started(wide) == 1);

        assert_eq!(slot_value(&pool, "slot1@n1.test", "SiteHealth"), "1");
        let claim_life = |slot| slot_value(&pool, slot, "PolderClaimWorklife");
        assert_eq!([claim_life("slot1@n1.test"), claim_life("slot2@n2.test")], ["77", "1200"]);

        // No observation comes first, as in `polder release`.
        let mut condor = adapter(Settings::default());
        place(&mut condor, "slot2@n2.test", &hold_for(4));
        place(&mut condor, "n1.test", &hold_for(2));
        wait_for("it to count the wide job", 30, || {
            slot_value(&pool, "slot1@n1.test", "sum(ChildPolderBlockCpus)") == "2"
        });
        assert_eq!([claim_life("slot1@n1.test"), claim_life("slot1@n2.test")], ["0", "1200"]);

        let refused = pool.submit("bob", &format!("{on_n1}\nrequest_cpus = 2\nqueue"));
        let small = pool.submit("alice", "arguments = 900\nqueue 10");
        let seen = observe_until(&mut condor, "all but the held slot to fill", |it| {
            it.nodes.iter().map(|node| node.free.cores).eq([0, 0, 4])
        });
        sleep(A_FEW_CYCLES);
        assert_eq!((running(&pool, small), running(&pool, refused)), (4, 0));
        let secondary = seen.node("slot1@n2.test").unwrap();
        assert_eq!(
            (&secondary.barrier, &secondary.hold),
            (&Some(CannotHold::SecondarySlot), &None)
        );

        let taken = [Action::Hold { node: "n1.test".into(), hold: hold_for(2) }];
        let error = condor.apply("another", &taken).remove(0).unwrap_err();
        assert!(error.message.contains("another manager"), "{error}");
        assert_eq!(pool.evictions(), 0);
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_holds_show_at_once_where_reading_needs_a_login_and_outlast_a_collectors_restart() {
    live(|| {
        // With the usual UPDATE_INTERVAL, an idle startd tells the collector nothing for minutes.
        let strict =
            "SEC_READ_AUTHENTICATION = REQUIRED\nALLOW_READ = *@test\nUPDATE_INTERVAL = 900\n";
        let pool = Pool::start(&format!("{strict}MASTER_BACKOFF_CEILING = 1"));
        let start = r#"START = regexp("^\w+$", TARGET.Owner)"#;
        pool.add_worker("strict", 4, &format!("{strict}{start}\n{}", worker_config()));
        pool.add_worker(
            "plain",
            4,
            &format!("UPDATE_INTERVAL = 900\n{start}\n{}", worker_config()),
        );
        pool.wait_for_workers(2);
        let injection = r#"+JobBatchName = strcat("a", formatTime(0, "%n"), "Injected = 1")"#;
        let first = pool.submit("alice", &format!("arguments = 900\n{injection}\nrequirements = Machine == $(m)\nqueue m in \"plain.test\", \"strict.test\""));
        wait_for("a job on each", 90, || pool.started(first) == 2);

        let mut condor = adapter(Settings::default());
        let nodes = ["plain.test", "strict.test"];
        let start_of = |node| {
            pool.run(&[
                "condor_status",
                &format!("slot1@{node}"),
                "-af:r",
                "Start",
                "Injected",
                "DaemonStartTime",
            ])
        };
        let before = nodes.map(start_of);
        nodes.iter().for_each(|node| place(&mut condor, node, &hold_for(4)));
        assert_eq!(nodes.map(start_of), before);

        let small = pool.submit("alice", "arguments = 900\nqueue 6");
        let collector = pool.daemon_pid("central", "condor_collector").to_string();
        pool.run(&["kill", "-KILL", &collector]);
        wait_for("the collector to be back", 60, || {
            !pool.lines(&["condor_status", "-schedd"]).is_empty()
        });
        observe_until(&mut condor, "both to be listed, and still held", |it| {
            // This stands for a startd's next update, of which the first is lost with its connection.
            let unlisted = ["plain", "strict"]
                .into_iter()
                .filter(|host| it.node(&format!("{host}.test")).is_none());
            unlisted.for_each(|host| {
                _ = pool.run(&["kill", "-HUP", &pool.daemon_pid(host, "condor_startd").to_string()])
            });
            sleep(Duration::from_secs(3));
            it.nodes.len() == 2 && it.nodes.iter().all(|node| node.holder(now()).is_some())
        });
        assert_eq!(pool.started(small), 0);

        let releases = nodes.map(|node| Action::Release { node: node.into() });
        assert_eq!(condor.apply(OWNER, &releases), [Ok(()), Ok(())]);
        wait_for("the small jobs to start", 90, || pool.started(small) == 6);
        assert_eq!(pool.evictions(), 0);
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_no_user_can_place_or_end_a_hold_and_an_edit_on_disk_is_not_loaded() {
    live(|| {
        let pool = Pool::start("");
        pool.add_worker("n1", 4, &format!("{SIGNING_KEY}{}", worker_config()));
        pool.wait_for_workers(1);
        let mut condor = adapter(Settings::default());
        let config = pool.host_folder("n1").join("condor_config");
        let waiting_edit = std::fs::read_to_string(&config).unwrap() + "START = ((\n";
        std::fs::write(config, waiting_edit).unwrap();
        let hold = hold_for(4);
        place(&mut condor, "n1.test", &hold);

        let as_alice = |tool: &str, arguments: &[&str], text: &str| {
            std::fs::write("/tmp/ad", text).unwrap();
            pool.command_as("alice", tool)
                .args(arguments)
                .arg("/tmp/ad")
                .output()
                .unwrap()
                .status
                .success()
        };
        let empty = format!("MyType = \"PolderHolds\"\nName = \"{OWNER}\"\nOthers = \"0 1;\"\n");
        assert!(!as_alice("condor_advertise", &["UPDATE_AD_GENERIC"], &empty));
        // WRITE lets any user do this to a startd that can authenticate them.
        assert!(as_alice(
            "condor_update_machine_ad",
            &["-name", "n1.test"],
            "PolderHoldUntil = 1\nTried = true\n"
        ));
        wait_for("the user's attributes", 60, || {
            slot_value(&pool, "slot1@n1.test", "Tried") == "true"
        });
        let small = pool.submit("alice", "arguments = 900\nqueue");
        sleep(A_FEW_CYCLES);
        assert_eq!(slot_value(&pool, "slot1@n1.test", "PolderHoldUntil"), hold.until.0.to_string());
        assert_eq!((pool.started(small), pool.reconfigurations("n1")), (0, 0));
    });
}
