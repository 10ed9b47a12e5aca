//! The power lever on real daemons.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::thread;
use std::time::Duration;

use polder_batch::Adapter;
use polder_batch::htcondor::{HtCondor, Settings, hibernation_config, negotiator_config};
use polder_control::Batch;
use polder_lab::{Pool, RIGHT_TO_DRAIN, SIGNING_KEY, as_service, live, wait_for};
use polder_model::{Presence, Snapshot};
use polder_tools::Severity;

use crate::setup::assert_found;
use crate::{
    OWNER, adapter, close, demand_of, fitting_machines, now, observe_until, outcomes, policy,
    reopen, sleep,
};

const STATIC_SLOTS: &str = "use FEATURE : StaticSlots\n";

fn managing(settings: Settings, group: &str) -> HtCondor {
    let policy = policy(&format!("[[machines]]\nnames = [\"*.test\"]\n{group}"));
    adapter(settings).with_power(&policy, Vec::new()).expect("the policy is usable")
}

fn presence<'a>(snapshot: &'a Snapshot, machine: &str) -> Option<&'a Presence> {
    snapshot.machine(machine)?.presence.as_ref()
}

fn all_idle(condor: &mut HtCondor, machines: usize, cores: u64) -> Snapshot {
    observe_until(condor, "every machine to be idle", |seen| {
        let free: u32 =
            seen.nodes.iter().filter(|node| node.is_open()).map(|it| it.free.cores).sum();
        let awake = seen.machines.iter().filter_map(|machine| machine.presence.as_ref());
        awake.filter(|it| !it.has_person).count() == machines && u64::from(free) == cores
    })
}

fn write_script(path: &str, text: &str) {
    fs::write(path, format!("#!/bin/sh\n{text}\n")).expect("/tmp is writable");
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).expect("the file is ours");
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_machine_is_closed_where_queries_need_no_login() {
    live(|| {
        // As HTCondor 24 recommends.
        let pool = Pool::start(&format!("{RIGHT_TO_DRAIN}SEC_CLIENT_AUTHENTICATION = OPTIONAL"));
        pool.add_worker("n1", 2, "");
        let mut condor = managing(Settings::default(), "");
        all_idle(&mut condor, 1, 2);
        let by_hand = as_service("condor_drain").arg("n1.test").output().unwrap();
        assert!(
            String::from_utf8_lossy(&by_hand.stderr).contains("Failed to start DRAIN_JOBS"),
            "{by_hand:?}"
        );
        assert_eq!(outcomes(&mut condor, [close("n1.test")]), [""]);
        observe_until(&mut condor, "it to be closed", |seen| !seen.nodes[0].is_open());
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_job_that_lands_just_before_the_drain_finishes() {
    live(|| {
        let pool = Pool::start(RIGHT_TO_DRAIN);
        pool.add_worker("cut", 2, "CLAIM_WORKLIFE = 0");
        pool.add_worker_with_slots("fixed", 2, &format!("{STATIC_SLOTS}CLAIM_WORKLIFE = 0"));
        // This condor_drain waits to be let go, so the jobs land even after polder's direct look.
        fs::create_dir("/tmp/tools").unwrap();
        pool.run(&[
            "sh",
            "-c",
            "ln -s /usr/bin/condor_* /usr/sbin/condor_* /tmp/tools; rm /tmp/tools/condor_drain",
        ]);
        let waits = "touch /tmp/waiting.$$; until [ -e /tmp/go ]; do sleep 0.1; done";
        let runs_on = format!(
            "setsid -w sh -c '{waits}; condor_drain \"$@\" >/tmp/said.$$ 2>&1; cat /tmp/said.$$ >>/tmp/said; cat /tmp/said.$$' sh \"$@\""
        );
        write_script("/tmp/tools/condor_drain", &runs_on);
        let mut condor =
            managing(Settings { tools_dir: Some("/tmp/tools".into()), ..Settings::default() }, "");
        let idle = all_idle(&mut condor, 2, 4);
        assert_eq!(presence(&idle, "cut.test").unwrap().busy_at, None);

        let both =
            || [close("cut.test"), sleep("cut.test"), close("fixed.test"), sleep("fixed.test")];
        write_script("/tmp/job", "until [ -e /tmp/done ]; do sleep 1; done");
        let submitted = now();
        let late = thread::scope(|scope| {
            let closing = scope.spawn(|| outcomes(&mut condor, both()));
            wait_for("both drains to be under way", 60, || {
                pool.lines(&["sh", "-c", "ls /tmp/waiting.*"]).len() == 2
            });
            for host in ["cut", "fixed"] {
                pool.submit(
                    "alice",
                    &format!(
                        "executable = /tmp/job\nrequirements = Machine == \"{host}.test\"\nqueue"
                    ),
                );
            }
            wait_for("both jobs to start", 90, || pool.started(1) + pool.started(2) == 2);
            fs::write("/tmp/go", "").unwrap();
            closing.join().unwrap()
        });
        assert!(late.iter().all(|message| !message.is_empty()), "{late:?}");
        wait_for("both startds to refuse", 60, || {
            fs::read_to_string("/tmp/said")
                .unwrap_or_default()
                .matches("check expression is false")
                .count()
                == 2
        });
        let [cut, _, fixed, _] = outcomes(&mut condor, both());
        assert_eq!([cut, fixed], ["\"cut.test\" has a job", "\"fixed.test\" has a job"]);

        fs::write("/tmp/done", "").unwrap();
        wait_for("both jobs to finish", 90, || pool.count_jobs("true") == 0);
        assert_eq!(pool.evictions(), 0);
        // No snapshot showed those jobs.
        let mut later = managing(Settings::default(), "");
        observe_until(&mut later, "the machines to tell of their jobs", |seen| {
            let has_worked =
                |name| presence(seen, name).is_some_and(|it| it.busy_at >= Some(submitted));
            has_worked("cut.test")
                && has_worked("fixed.test")
                && seen.nodes.iter().all(|node| node.running.is_empty())
        });
        all_idle(&mut later, 2, 4);
        assert_eq!(outcomes(&mut later, both()), [""; 4]);
        assert_eq!(outcomes(&mut later, both()), [""; 4]);
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_only_our_own_drain_is_ended_and_a_person_keeps_a_machine_open() {
    live(|| {
        let pool = Pool::start(RIGHT_TO_DRAIN);
        let names = ["ours", "theirs", "desk"];
        names.iter().for_each(|name| pool.add_worker(name, 2, "SLOTS_CONNECTED_TO_KEYBOARD = 1"));
        let mut condor = managing(Settings::default(), "");
        let idle = all_idle(&mut condor, 3, 6);
        assert!(!presence(&idle, "desk.test").unwrap().may_hide_person);
        let address =
            |name: &str| pool.run(&["condor_status", name, "-af", "MyAddress"]).trim().to_owned();
        let address_of = |name| address(&format!("slot1@{name}.test"));
        let reason = |name| {
            pool.run(&[
                "env",
                "_CONDOR_SEC_CLIENT_AUTHENTICATION=OPTIONAL",
                "condor_status",
                "-direct",
                &address_of(name),
                "-af",
                "DrainReason",
            ])
        };

        assert_eq!(outcomes(&mut condor, [sleep("ours.test")]), ["\"ours.test\" is not closed"]);
        assert_eq!(outcomes(&mut condor, [close("ours.test"), close("theirs.test")]), ["", ""]);
        observe_until(&mut condor, "both to show as closed", |seen| {
            let is_closed = |name| {
                presence(seen, name).is_some_and(|it| it.closed_by.as_deref() == Some(OWNER))
            };
            is_closed("ours.test") && is_closed("theirs.test")
        });
        pool.insist(&["condor_drain", "-cancel", "slot1@theirs.test"]);
        pool.insist(&["condor_drain", "-reason", "new disk", "slot1@theirs.test"]);
        assert!(condor.apply("another", &[reopen("ours.test")])[0].is_ok());
        assert_eq!(reason("ours").trim(), "polder:polder@test");
        assert_eq!(outcomes(&mut condor, [reopen("ours.test"), reopen("theirs.test")]), ["", ""]);
        assert_eq!([reason("ours").trim(), reason("theirs").trim()], ["undefined", "new disk"]);
        for action in [close("theirs.test"), sleep("theirs.test")] {
            assert_eq!(
                outcomes(&mut condor, [action]),
                ["someone else is draining \"theirs.test\": new disk"]
            );
        }

        assert_eq!(outcomes(&mut condor, [close("desk.test")]), [""]);
        observe_until(&mut condor, "the person to show", |seen| {
            pool.press_key("desk");
            presence(seen, "desk.test").is_some_and(|it| it.has_person)
        });
        let person = "a person is using \"desk.test\"";
        assert_eq!(outcomes(&mut condor, [sleep("desk.test")]), [person]);
        assert_eq!(outcomes(&mut condor, [reopen("desk.test"), close("desk.test")]), ["", person]);
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_stopped_worker_is_still_matched_after_a_restart() {
    live(|| {
        let pool = Pool::start(&format!("{RIGHT_TO_DRAIN}FLOCK_TO = 127.0.0.1:9620"));
        let card = pool.network_card("52:54:00:12:34:56");
        let licence =
            "HasLicence = true\nSTARTD_ATTRS = HasLicence\nSTART = TARGET.Project =!= \"banned\"\n";
        pool.add_worker("pc1", 4, &format!("{card}{licence}"));
        let personalities = ["LINUX", "WINDOWS"].map(|system| {
            format!("[[machines.personalities]]\nname = \"{system}\"\nattributes.OpSys = \"{system}\"\nswitch_command = [\"true\"]\n")
        });
        let mut first = managing(Settings::default(), &personalities.concat());
        all_idle(&mut first, 1, 4);
        assert_eq!(outcomes(&mut first, [close("pc1.test"), sleep("pc1.test")]), ["", ""]);
        pool.stop("pc1");
        let records = first.inventory_news();
        assert_eq!(records.len(), 1);

        for (batch, lines) in [
            ("licensed", "requirements = HasLicence"),
            ("licensed", "requirements = HasLicence\n+Project = \"banned\""),
            ("whole", "request_cpus = TARGET.TotalSlotCpus"),
            ("large", "request_memory = 64GB"),
            ("windows", "requirements = OpSys == \"WINDOWS\""),
        ] {
            // Priorities are asked for only where users compete.
            let user = if batch == "large" { "bob" } else { "alice" };
            pool.submit(user, &format!("arguments = 1\nbatch_name = {batch}\n{lines}\nqueue"));
        }
        let mut second = managing(Settings::default(), &personalities.concat());
        second.restore_inventory(records);
        for condor in [&mut first, &mut second] {
            let seen = observe_until(
                condor,
                "the worker to go, and the user to have a priority",
                |seen| {
                    seen.gaps.is_empty()
                        && seen.nodes.is_empty()
                        && seen.demand.iter().all(|demand| {
                            demand.standing.user_priority > Some(0.0) && demand.standing.can_flock
                        })
                },
            );
            let machine = seen.machine("pc1.test").unwrap();
            assert_eq!(machine.presence, None);
            assert_eq!(machine.reach.mac, "52:54:00:12:34:56".parse().ok());
            assert_eq!(machine.reach.address, "127.0.1.1".parse().ok());
            let mut licensed: Vec<_> =
                demand_of(&seen, "licensed").iter().map(|it| it.fits.is_empty()).collect();
            licensed.sort();
            assert_eq!(licensed, [false, true]);
            let whole = demand_of(&seen, "whole")[0];
            assert_eq!(
                (whole.whole_node, whole.request.cores, whole.standing.can_flock),
                (true, 4, true)
            );
            assert!(demand_of(&seen, "large")[0].fits.is_empty());
            assert_eq!([0, 1].map(|it| fitting_machines(&seen, "windows", it).len()), [0, 1]);
            let why = condor.explain_job("4").unwrap().to_string();
            assert!(why.contains("1 sleeping machine ruled out by memory: the job asks for 64 GiB, and the largest of them has 8 GiB"), "{why}");
            assert!(outcomes(condor, [reopen("pc1.test")])[0].contains("taken to be asleep"));
        }

        pool.start_again("pc1", "OpSys = \"WINDOWS\"\nSTARTD_ATTRS = $(STARTD_ATTRS) OpSys");
        observe_until(&mut second, "the other personality", |seen| {
            seen.machines[0].personality == 1
        });
        assert_eq!(&*second.inventory_news()[0].personality, "WINDOWS");
        pool.cut_power("pc1");
        assert!(outcomes(&mut second, [close("pc1.test")])[0].contains("Failed to connect"));
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_hibernation_happens_once_and_leaves_an_offline_ad_to_match() {
    live(|| {
        let pool = Pool::start(&format!(
            "{RIGHT_TO_DRAIN}COLLECTOR_PERSISTENT_AD_LOG = $(SPOOL)/offline\nDAEMON_LIST = $(DAEMON_LIST) ROOSTER\nROOSTER_WAKEUP_CMD = \"/bin/true\""
        ));
        let suspends = "echo \"$2\" >>/tmp/slept; until [ -e /tmp/resume ]; do sleep 0.2; done";
        write_script(
            "/tmp/plugin",
            &format!(
                "if [ \"$1\" = ad ]; then echo 'HibernationSupportedStates = \"S3\"'; else {suspends}; fi"
            ),
        );
        let able = "HIBERNATION_PLUGIN = /tmp/plugin\nHIBERNATION_OVERRIDE_WOL = true\n\
                    STARTD.ALLOW_ADMINISTRATOR = $(ALLOW_ADMINISTRATOR), polder@test\n";
        pool.add_worker(
            "pc1",
            2,
            &format!(
                "{SIGNING_KEY}{able}{}{}",
                hibernation_config(),
                polder_batch::htcondor::worker_config()
            ),
        );
        let own = "HIBERNATE_CHECK_INTERVAL = 300\nHIBERNATE = ifThenElse(KeyboardIdle < 0, \"S3\", \"NONE\")";
        pool.add_worker_with_slots("bare", 2, &format!("{STATIC_SLOTS}{own}"));
        let long = policy(
            "timeout = \"10m\"\n[[machines]]\nnames = [\"*\"]\nsleep = \"htcondor\"\nkeyboard_idle = 0\n[[machines]]\nnames = [\"x\"]",
        );
        let mut condor = adapter(Settings::default()).with_power(&long, Vec::new()).unwrap();
        all_idle(&mut condor, 2, 4);

        wait_for("the master to tell of rooster", 60, || {
            condor.check().iter().any(|it| it.found.contains("wakes machines"))
        });
        let findings = condor.check();
        assert_found(
            &findings,
            Severity::Fault,
            "1 machine (bare.test), of 2 tried: polder's hibernation config is missing",
        );
        assert_eq!(
            findings.iter().filter(|finding| finding.severity == Severity::Fault).count(),
            1,
            "{findings:#?}"
        );
        for found in
            ["selects no machine", "2 machines (bare.test, pc1.test): no MAC", "DEPTH_FIRST is off"]
        {
            assert_found(&findings, Severity::Warning, found);
        }
        let findings = managing(Settings::default(), "sleep = \"ipmi\"").check();
        assert_found(
            &findings,
            Severity::Warning,
            "1 machine (bare.test), of 2 tried: the site's own HIBERNATE",
        );
        assert_found(&findings, Severity::Fault, "1 machine (bare.test): no slot is connected");

        let [_, bare, closed, asleep] = outcomes(
            &mut condor,
            [close("bare.test"), sleep("bare.test"), close("pc1.test"), sleep("pc1.test")],
        );
        assert!(bare.contains("polder setup hibernation"), "{bare}");
        assert_eq!([closed, asleep], ["", ""]);
        let slept = || fs::read_to_string("/tmp/slept").unwrap_or_default();
        wait_for("the machine to suspend", 60, || !slept().is_empty());

        // This polder knows the machine only by its offline ad, whose Requirements are false.
        pool.submit(
            "alice",
            "arguments = 1\nbatch_name = waits\nrequirements = Machine == \"pc1.test\"\nqueue",
        );
        let mut stranger = managing(Settings::default(), "");
        let seen = observe_until(&mut stranger, "the offline ad", |seen| {
            presence(seen, "pc1.test").is_none()
        });
        assert_eq!((seen.nodes.len(), fitting_machines(&seen, "waits", 0)), (1, vec!["pc1.test"]));

        fs::write("/tmp/resume", "").unwrap();
        observe_until(&mut condor, "it to be back, and still closed", |seen| {
            presence(seen, "pc1.test").is_some_and(|it| it.closed_by.is_some())
        });
        // Two more checks of HIBERNATE, well within the request's deadline.
        thread::sleep(Duration::from_secs(11));
        assert_eq!(outcomes(&mut condor, [reopen("pc1.test")]), [""]);
        wait_for("the job to run", 90, || pool.started(1) == 1);
        assert_eq!(slept(), "S3\n");
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_the_negotiator_fills_one_machine_before_the_next() {
    live(|| {
        let pool = Pool::start(&negotiator_config());
        for (count, name) in (1..).zip(["s1", "s2", "s3"]) {
            pool.add_worker_with_slots(name, 3, STATIC_SLOTS);
            pool.wait_for_workers(count);
            // Their disks are one, so only their ages can part them.
            thread::sleep(Duration::from_secs(2));
        }
        pool.add_worker("large", 8, "");
        pool.add_worker("small", 2, "");
        let mut condor = managing(Settings::default(), "");
        all_idle(&mut condor, 5, 19);
        assert_found(&condor.check(), Severity::Ok, "the negotiator fills one machine");
        let offline = "MyType = \"Machine\"\nName = \"slot1@off.example\"\nMachine = \"off.example\"\n\
            MyAddress = \"<127.0.0.1:9>\"\nOffline = true\nState = \"Unclaimed\"\nActivity = \"Idle\"\n\
            PartitionableSlot = true\nCpus = 1\nMemory = 128\nDisk = 1000000\nRank = 0\nSlotID = 1\nOpSys = \"LINUX\"\n\
            HasFileTransfer = true\nRequirements = true\n";
        let arch = pool.run(&["condor_config_val", "ARCH"]);
        fs::write("/tmp/offline", format!("{offline}Arch = \"{}\"\n", arch.trim())).unwrap();
        pool.run(&["condor_advertise", "UPDATE_STARTD_AD", "/tmp/offline"]);

        let mut run = |lines: &str, jobs: usize, running: usize| {
            pool.submit("alice", &format!("arguments = 600\n{lines}\nqueue {jobs}"));
            let seen = observe_until(&mut condor, "the jobs to start", |seen| {
                seen.nodes.iter().map(|node| node.running.len()).sum::<usize>() == running
            });
            seen.nodes
                .iter()
                .map(|node| node.running.len())
                .filter(|jobs| *jobs > 0)
                .collect::<Vec<_>>()
        };
        assert_eq!(run("requirements = PartitionableSlot =!= true", 3, 3), [3]);
        assert_eq!(run("requirements = Machine == \"large.test\"", 1, 4), [1, 3]);
        assert_eq!(run("requirements = PartitionableSlot", 4, 8), [5, 3]);
        let matched =
            pool.run(&["condor_status", "-constraint", "Offline", "-af", "MachineLastMatchTime"]);
        assert_eq!(matched.trim(), "undefined");
    });
}
