//! `check`, and the config for schedds.

use polder_batch::Adapter;
use polder_batch::htcondor::{Settings, import_defrag, schedd_config, worker_config};
use polder_control::Batch;
use polder_lab::{Pool, live, wait_for};
use polder_model::{Action, CannotHold, Hold, HoldPolicy, Seconds};
use polder_tools::{Finding, Severity};

use crate::{OWNER, adapter, fitting, now, observe_until};

#[track_caller]
pub fn assert_found(findings: &[Finding], severity: Severity, text: &str) {
    let is_it = |it: &Finding| it.severity == severity && it.found.contains(text);
    assert!(findings.iter().any(is_it), "no {text:?} in {findings:#?}");
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_check_names_each_fault_and_changes_nothing() {
    live(|| {
        let pool = Pool::start("");
        let rule = worker_config();
        pool.add_worker("good", 2, &rule);
        pool.wait_for_workers(1);
        let mut condor = adapter(Settings::default());
        wait_for("all to be well", 60, || {
            condor.check().iter().all(|it| it.severity == Severity::Ok)
        });
        assert_found(&condor.check(), Severity::Ok, "reached the 1 node");
        assert_eq!(
            pool.lines(&["condor_status", "-subsystem", "PolderHolds", "-af", "Name"]),
            [""; 0]
        );
        assert_eq!(pool.reconfigurations("good"), 0);

        let broken = [
            ("start", "START = true"),
            ("life", "CLAIM_WORKLIFE = 600"),
            ("rollup", "STARTD_PARTITIONABLE_SLOT_ATTRS = Arch"),
            ("old", "PolderRuleVersion = 1"),
            ("deaf", "DAEMON_LIST = MASTER STARTD"),
            ("nocron", "STARTD_CRON_JOBLIST ="),
        ];
        for (name, line) in broken {
            pool.add_worker(name, 2, &format!("{rule}{line}"));
        }
        pool.add_worker("bare", 2, "");
        pool.add_worker_with_slots("static", 2, "use FEATURE : StaticSlots");
        pool.wait_for_workers(9);
        pool.reconfigure(
            "central",
            "DAEMON_LIST = $(DAEMON_LIST) DEFRAG\nDEFRAG_MAX_WHOLE_MACHINES = 7",
        );

        let hold = Hold { until: now() + Seconds(600), ..Hold::default() };
        let nodes = ["good.test", "old.test", "bare.test", "gone.test"];
        let actions = nodes.map(|node| Action::Hold { node: node.into(), hold: hold.clone() });
        let outcomes = condor.apply(OWNER, &actions);
        assert!(outcomes.iter().map(Result::is_ok).eq([true, false, false, false]), "{outcomes:?}");
        let seen = observe_until(&mut condor, "the hold", |it| {
            it.node("good.test").is_some_and(|node| node.hold.is_some())
        });
        for node in ["start.test", "life.test", "rollup.test", "bare.test"] {
            assert_eq!(seen.node(node).unwrap().barrier, Some(CannotHold::NotSetUp), "{node}");
        }

        pool.insist(&["condor_drain", "-reason", "Defrag central", "bare.test"]);
        pool.submit("alice", "requirements = Machine == \"bare.test\"\nqueue");
        let seen = observe_until(&mut condor, "the drain", |it| !it.nodes[0].is_open());
        assert_eq!(fitting(&seen, &seen.demand[0]), ["bare.test"]);
        wait_for("condor_defrag to register", 60, || {
            !pool.lines(&["condor_status", "-defrag", "-af", "Name"]).is_empty()
        });
        let findings = condor.check();
        for text in [
            "rule is missing on 1 node (bare.test)",
            "START no longer includes polder's rule on 1 node (start.test)",
            "CLAIM_WORKLIFE no longer includes polder's rule on 1 node (life.test)",
            "lost polder's names on 1 node (rollup.test)",
            "older `polder setup worker` is on 1 node (old.test)",
            "cannot be held, on 1 node (static.test)",
            "\"polder@test\" holds 1 node (good.test)",
            "it is running",
            "is draining 1 node (bare.test)",
        ] {
            assert_found(&findings, Severity::Warning, text);
        }
        assert_found(
            &findings,
            Severity::Fault,
            "did not reach 2 nodes (deaf.test, nocron.test), of 3 tried",
        );
        assert_eq!(
            pool.lines(&["condor_status", "-subsystem", "PolderHolds", "-af", "Name"]),
            [OWNER]
        );
        let policy = HoldPolicy { fill_with_preemptable: true, ..HoldPolicy::default() };
        let mut vacating = adapter(Settings::default()).with_holds(&policy, Seconds(2));

        let dump = pool.run(&["condor_config_val", "-dump", "-expand", "DEFRAG"]);
        let imported = import_defrag(dump.as_bytes()).unwrap();
        assert!(imported.config.contains("max_nodes = 7"), "{imported:?}");
        assert!(
            imported.warnings.iter().any(|warning| warning.contains("drains nothing")),
            "{imported:?}"
        );
        assert!(
            !imported.warnings.iter().any(|warning| warning.contains("spelling")),
            "{imported:?}"
        );

        // The advice mends it.
        pool.reconfigure("deaf", "DAEMON_LIST = $(DAEMON_LIST) POLDER_HOLDS");
        pool.reconfigure("nocron", "STARTD_CRON_JOBLIST = POLDER");
        pool.reconfigure("central", "QUEUE_SUPER_USERS = $(QUEUE_SUPER_USERS), polder@test");
        assert_found(&vacating.check(), Severity::Fault, "may not vacate");
        pool.submit("polder", "hold = true\nqueue");
        wait_for("the faults to go", 90, || {
            vacating.check().iter().all(|it| it.severity != Severity::Fault)
        });
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_the_schedd_config_moves_wide_jobs_to_their_own_groups() {
    live(|| {
        let for_phys = schedd_config(&["phys".into()], 8).unwrap();
        let central = for_phys.replace("\n#  ", "\n");
        let pool = Pool::start(&format!("GROUP_NAMES = phys\nGROUP_QUOTA_phys = 16\n{central}"));
        pool.add_schedd("any", &schedd_config(&[], 8).unwrap());
        pool.add_worker("n1", 16, "");
        let cases = [
            ("accounting_group = phys\nrequest_cpus = 1", "phys.alice", "phys.alice"),
            ("accounting_group = phys", "phys.multicore.alice", "phys.multicore.alice"),
            (
                "accounting_group = phys\nmax_idle = 1",
                "phys.multicore.alice",
                "phys.multicore.alice",
            ),
            ("accounting_group = physics", "physics.alice", "physics.multicore.alice"),
            ("accounting_group = phys.multicore", "phys.multicore.alice", "phys.multicore.alice"),
            ("+AccountingGroup = \"phys.a.ann\"", "phys.a.multicore.ann", "phys.a.multicore.ann"),
            (
                "accounting_group = phys\naccounting_group_user = a.b",
                "phys.multicore.a.b",
                "phys.multicore.a.b",
            ),
            ("accounting_group_user = ann", "ann", "multicore.ann"),
            ("", "undefined", "multicore.alice"),
        ];
        for (lines, on_central, on_any) in cases {
            let job = format!("request_cpus = 8\nrequirements = false\n{lines}\nqueue");
            for (host, expected) in [("central", on_central), ("any", on_any)] {
                let cluster = pool.submit_to(host, "alice", &job).to_string();
                let name = if host == "any" { &["-name", "any.test"][..] } else { &[] };
                let query = [&["condor_q", &cluster, "-af", "AccountingGroup"], name].concat();
                wait_for("the job to be made", 60, || !pool.lines(&query).is_empty());
                assert_eq!(pool.lines(&query), [expected], "{host}: {lines}");
            }
        }
        let wide =
            pool.submit("bob", "arguments = 900\naccounting_group = phys\nrequest_cpus = 8\nqueue");
        wait_for("a wide job to start under the new group", 90, || pool.started(wide) == 1);
        wait_for("the group to be served first", 60, || {
            let query = ["condor_status", "-any", "phys.multicore", "-af", "GroupSortKey"];
            pool.lines(&query) == ["-1.0"]
        });
    });
}

#[test]
fn the_schedd_config_takes_only_group_names() {
    for name in ["", "a b", "a..b", "a\"", "$(X)", "a\n@end"] {
        assert!(schedd_config(&[name.into()], 8).is_err(), "{name:?}");
    }
    assert!(schedd_config(&[], 1).is_err());
}

#[test]
fn settings_refuse_what_cannot_be_meant() {
    let read = |text| toml::from_str::<Settings>(text);
    assert_eq!(read(""), Ok(Settings::default()));
    assert_eq!(read("timeout = \"2m\"").unwrap().timeout, Seconds(120));
    for text in ["timeout = 0", "collector = \"-direct\"", "schedds = [\"a, b\"]", "schedd = []"] {
        assert!(read(text).is_err(), "{text}");
    }
}
