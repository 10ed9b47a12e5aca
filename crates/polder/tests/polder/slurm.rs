//! The loop and its levers on real Slurm daemons.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use polder_lab::{Dialect, FakeCloud, Pool, Slurm, live, wait_for};

use crate::program::{Site, assert_has, write_script};

const ACT: &str = "--batch slurm run --act --interval 2s";

fn site() -> Site {
    Site::new().with("POLDER_BATCH", "slurm")
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_only_what_capacity_mends_is_demand_and_a_dead_controller_is_no_empty_queue() {
    live(|| {
        let partitions = "PartitionName=main Nodes=n[1-3] Default=YES\n\
                          PartitionName=big Nodes=n3\n";
        let slurm = Slurm::start(&[2, 2, 4], partitions);
        slurm.run(
            "scontrol update nodename=n[1-2] availablefeatures=el9,avx activefeatures=el9,avx",
        );
        let site = Site::new();
        assert_has(&site.ok("init"), &["for Slurm"]);
        assert_has(&site.ok("check"), &["Slurm 2", "3 nodes with 8 cores", "0 faults"]);
        fs::remove_file(site.path("polder.toml")).unwrap();

        let filler = slurm.submit("alice", "-N3 --exclusive --mem=1G", 600);
        wait_for("the farm to fill", 30, || slurm.job_state(filler) == "RUNNING");
        let odd = slurm.submit("bob", "-c2 -C 'el9&avx' -J \"$(printf 'a|b,c\\n9\\037x')\"", 1);
        let named = slurm.submit("bob", "-x 'n[1-2]'", 1);
        let big = slurm.submit("bob", "-p big --mem=6G", 1);
        let array = slurm.submit("alice", "--array=1-100%7", 1);
        let held = slurm.submit("alice", "--hold", 1);
        let after = slurm.submit("alice", &format!("-d afterok:{filler}"), 1);
        slurm.submit("alice", "--begin=now+1hour", 1);
        wait_for("Slurm to judge them", 30, || {
            !slurm.run("squeue -h -t PD -o %r").contains("None")
        });

        let status = site.json("status");
        assert_eq!(status["farm"]["waiting_jobs"], 10, "{status}");
        assert_has(&site.ok(&format!("why {odd}")), &["2 of 3 nodes", "el9&avx"]);
        assert_has(&site.ok(&format!("why {named}")), &["1 of 3 nodes", "names or excludes"]);
        assert_has(
            &site.ok(&format!("why {big}")),
            &["1 of 3 nodes", "partition or queue, big", "6 GiB"],
        );
        assert_has(&site.ok(&format!("why {array}_3")), &["7 such jobs"]);
        assert_has(&site.ok(&format!("why {held}")), &["JobHeldUser"]);
        assert_has(&site.ok(&format!("why {after}")), &["waiting for another job"]);
        assert_has(&site.ok(&format!("why {filler}")), &["running"]);
        assert_has(&site.ok("why n3"), &["It runs 1 job"]);

        // The root with the older Slurm has no HTCondor.
        let pool = Path::new("/usr/sbin/condor_master").exists().then(|| Pool::start(""));
        if pool.is_some() {
            assert_has(
                &site.error("plan"),
                &["HTCondor and Slurm each answer", "--batch htcondor or --batch slurm"],
            );
            assert_has(&site.error("init"), &["each answer"]);
        }

        let mut polder = site.start(ACT);
        slurm.stop_controller();
        wait_for("the loop to notice", 60, || {
            polder.log().contains("Unable to contact slurm controller")
        });
        slurm.start_controller();
        assert!(polder.is_running());
        assert_eq!(site.json("--batch slurm status")["farm"]["waiting_jobs"], 10);
    });
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_run_times_come_from_sacct_and_limits_and_generic_resources_are_respected() {
    live(|| {
        let card =
            "NodeName=card NodeHostname=localhost Port=17009 CPUs=2 RealMemory=999 Gres=fpga:1";
        let config =
            format!("{}AccountingStorageEnforce=limits\nGresTypes=fpga\n{card}", Slurm::ACCOUNTING);
        let slurm = Slurm::start(&[8], &config);
        slurm.run(
            "slurmd -N card >/dev/null 2>&1; sacctmgr -i add account physics
             sacctmgr -i add user alice account=physics; sacctmgr -i add user bob account=physics maxjobs=0",
        );
        wait_for("slurmctld to hear of them", 30, || {
            slurm.run("scontrol show assoc_mgr").contains("bob")
        });
        let site = site();
        assert_has(&site.ok("check"), &["sacct"]);
        slurm.submit("alice", "-J 'fit|1' --array=1-40", 3);
        wait_for("the database to have them", 120, || {
            slurm.run("sacct -aXn").matches("COMPLETED").count() == 40
        });

        let filler = slurm.submit("alice", "-N2 --exclusive", 600);
        wait_for("the farm to fill", 30, || slurm.job_state(filler) == "RUNNING");
        let again = slurm.submit("alice", "-J 'fit|2'", 4);
        let learned = site.json(&format!("why {again}"))["mean_run_time_s"].as_i64();
        assert!((Some(2)..Some(30)).contains(&learned), "{learned:?}");
        let on_card = slurm.submit("alice", "--gres=fpga:1", 1);
        assert_has(&site.ok(&format!("why {on_card}")), &["1 of 2 nodes", "generic resources"]);
        let limited = slurm.submit("bob", "", 1);
        wait_for("Slurm to judge it", 30, || {
            site.ok(&format!("why {limited}")).contains("AssocMaxJobsLimit")
        });
        assert_eq!(site.json("status")["farm"]["waiting_jobs"], 2);

        let alice = Site::of("alice").with("POLDER_BATCH", "slurm");
        write_script(&alice.path("ana/run.sh"), "");
        assert_has(
            &alice.error("job submit ana --group chemistry -- ./run.sh"),
            &["Invalid account"],
        );
        alice.ok("job submit ana --group physics -- ./run.sh");
    });
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_a_starved_wide_job_is_started_none_is_killed_and_the_hold_lapses() {
    live(|| {
        let slurm = Slurm::start(&[4, 4], "");
        // Each core has a rhythm of its own, so that no four come free at once.
        slurm.run("printf '#!/bin/sh\\nsleep $((SLURM_ARRAY_TASK_ID %% 5 + 3))\\n' >/tmp/narrow");
        slurm.run("sbatch -D / -o /dev/null -J narrow --array=1-900 /tmp/narrow");
        let wide = slurm.submit("bob", "-c4 --nice=1000", 5);
        let site = site();
        assert_eq!(site.json("plan")["actions"], serde_json::json!([]), "holds are an opt-in");
        site.write("polder.toml", "[holds]\nenabled = true\nmax_idle_cores = 4\n");
        wait_for("enough narrow jobs to end for a forecast", 120, || {
            let ended = fs::read_to_string("/var/log/slurm/jobcomp").unwrap_or_default();
            ended.matches("JobState=COMPLETED").count() >= 24
        });
        assert_eq!(slurm.job_state(wide), "PENDING");
        let learned = site.json("why 1")["mean_run_time_s"].as_i64();
        assert!((Some(3)..Some(30)).contains(&learned), "from the jobcomp file: {learned:?}");
        assert_has(&site.ok("plan"), &["hold 4 cores on n"]);

        let mut polder = site.start(ACT);
        let took = wait_for("the wide job to start", 90, || slurm.job_state(wide) != "PENDING");
        println!("the wide job started {took:.0?} after polder");
        wait_for("it to end", 60, || slurm.job_state(wide) == "COMPLETED");

        // With polder dead, the reservation ends by itself, and strands no job.
        let stuck = slurm.submit("alice", "-w n1,n2 -N2 -n2", 600);
        slurm.run(&format!("scontrol update job={stuck} nice=-10000"));
        wait_for("a long job on each node", 120, || slurm.job_state(stuck) == "RUNNING");
        let second = slurm.submit("bob", "-c4 --nice=1000", 5);
        wait_for("a hold", 60, || slurm.run("scontrol show res").contains("polder"));
        polder.kill();
        wait_for("it to lapse", 90, || !slurm.run("scontrol show res").contains("State=ACTIVE"));
        slurm.run(&format!("scontrol hold 1 2>/dev/null || true; scontrol requeuehold {stuck}"));
        wait_for("the second to run too", 90, || slurm.job_state(second) == "COMPLETED");
        let casualties = slurm.casualties();
        assert!(
            casualties.iter().all(|casualty| casualty.starts_with(&format!("JobId={stuck} "))),
            "{casualties:?}"
        );
    });
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_a_node_is_powered_down_and_comes_back_once_however_slowly_it_boots() {
    live(|| {
        let site = site();
        let wake = format!(
            "echo $0 >>/tmp/woken; (until [ -e /tmp/boot ]; do sleep 0.2; done; {}) >/dev/null 2>&1 &",
            Slurm::START_NODE
        );
        write_script(
            Path::new("/tmp/wake"),
            &format!("PATH=$PATH:/usr/sbin setsid sh -c '{wake}' $1"),
        );
        site.write(
            "polder.toml",
            format!(
                "[power]\ntimeout = '4s'\n[[power.machines]]\nnames = ['n[12]']\nwake = 'command'\nwake_command = ['/tmp/wake', '{{host}}']\n\
                 sleep = 'command'\nsleep_command = ['sh', '-c', '{}', '{{host}}']\n\
                 idle_time = '6s'\nmin_uptime = 0\nshutdown_time = '3s'\nboot_timeout = '2m'\n",
                Slurm::STOP_NODE
            ),
        );
        let slurm = Slurm::start(
            &[2, 2, 2],
            &site.ok("setup slurm").replace("/etc/slurm/polder", "/tmp/polder"),
        );
        assert_has(&site.ok("check"), &["warning power: /tmp/polder-suspend cannot be run"]);
        for program in ["suspend", "resume"] {
            fs::write(format!("/tmp/polder-{program}"), site.ok(&format!("setup slurm {program}")))
                .unwrap();
        }
        slurm.run("chmod +x /tmp/polder-*; scontrol reconfigure; scontrol update nodename=n3 state=drain reason=repair");
        assert_has(&site.ok("check"), &["it has 2 machines", "0 faults"]);
        assert_has(&site.error("slurm suspend n[1-2]"), &["n1: Slurm is not powering it down"]);

        let long = slurm.submit("alice", "-w n1", 600);
        let mut polder = site.start(ACT);
        let is_asleep = |node| slurm.node_state(node) == "idle+powered_down";
        wait_for("n2 to be powered down", 90, || is_asleep("n2"));
        // Slurm goes by a timer, whether or not the suspend program has ended.
        let is_off = || !Path::new("/run/slurmd-n2.pid").exists();
        wait_for("its slurmd to be stopped", 30, is_off);
        wait_for("it to count as asleep", 30, || site.ok("why n2").contains("is asleep"));

        let job = slurm.submit("bob", "-c2", 2);
        wait_for("the wake", 60, || Path::new("/tmp/woken").exists());
        sleep(Duration::from_secs(14));
        assert_has(&slurm.node_state("n2"), &["powering_up"]);
        assert_eq!(site.json("status")["farm"]["waiting_jobs"], 0);
        fs::write("/tmp/boot", "").unwrap();
        wait_for("the job to finish", 90, || slurm.job_state(job) == "COMPLETED");
        assert_eq!(fs::read_to_string("/tmp/woken").unwrap(), "n2\n");

        wait_for("n2 to be powered down again", 90, || is_asleep("n2") && is_off());
        assert!(polder.terminate().success());
        site.ok("release");
        assert_eq!(
            ["n1", "n2", "n3"].map(|it| slurm.node_state(it)),
            ["mixed", "idle", "idle+drain"]
        );
        assert_eq!((slurm.job_state(long), slurm.casualties()), ("RUNNING".into(), vec![]));
    });
}

/// A cluster whose one node of its own is busy, and a cloud whose machines truly boot.
fn hybrid(site: &Site, cloud_keys: &str, template_keys: &str) -> (Slurm, FakeCloud) {
    let fake = FakeCloud::start(Dialect::Gce, &site.path(""), Path::new("/"));
    site.write(
        "polder.toml",
        format!(
            "[cloud]\nmax_cores = 4\nassumed_run_time = '2m'\nmax_wait = 0\ngrace = '10s'\n{cloud_keys}\n\
             [cloud.providers.fake]\nzones = {:?}\n{}\n\
             prices = {{ spot = {{ core = '$0.01/h', memory_gib = '$0.002/h' }}, disk_gib = '$0.05/month' }}\n\
             [[cloud.templates]]\nname = 'w'\nprovider = 'fake'\nimage = 'slurm'\nboot_time = '5s'\nidle_time = '4s'\n\
             shapes = [{{ cores = 2, memory = '2GiB' }}]\nstartup_hook = {:?}\n\
             worker_config = 'NodeAddr=127.0.0.1'\n{template_keys}\n",
            Dialect::Gce.zones(),
            fake.provider_keys,
            Slurm::START_MUNGE,
        ),
    );
    fake.boot_for_real(&[]);
    let partition = "SlurmdTimeout=21\nPartitionName=main Nodes=n1,polder_rented Default=YES";
    let slurm = Slurm::start(&[2], &(site.ok("setup slurm") + partition));
    let filler = slurm.submit("alice", "-c2", 600);
    wait_for("the farm to fill", 30, || slurm.job_state(filler) == "RUNNING");
    (slurm, fake)
}

fn rented_nodes(slurm: &Slurm) -> String {
    slurm.run("{ sinfo -h -N -o %N; scontrol -o show res; } | grep polder || true")
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_a_cloud_node_joins_from_the_zone_that_has_stock_runs_a_job_and_is_deleted() {
    live(|| {
        let site = site();
        let (slurm, fake) = hybrid(&site, "cool_down = '20s'", "");
        assert_has(&site.ok("check"), &["0 faults"]);
        let endless = slurm.submit("alice", "--nice=100", 1);
        let job = slurm.submit("bob", "-c2 --time=5", 3);
        fake.set_faults(|it| it.stocked_out = vec!["test-east1-a".into()]);
        let polder = site.start(ACT);
        wait_for("an instance", 60, || !fake.vms().is_empty());
        let first = fake.vms().remove(0);
        assert_eq!(first.zone, "test-east1-b");
        polder.await_log(&["does not have enough resources"]);
        wait_for("the job to finish", 90, || slurm.job_state(job) == "COMPLETED");
        assert_eq!(slurm.run(&format!("squeue -h -t all -j {job} -o %N")).trim(), first.name);
        wait_for("nothing to be left", 90, || {
            fake.vms().is_empty() && rented_nodes(&slurm).is_empty()
        });
        assert_eq!((slurm.job_state(endless), slurm.casualties()), ("PENDING".into(), vec![]));
        assert_has(&site.ok(&format!("why {endless}")), &["they may run for"]);

        // After the cool-down the first zone is back in use, and a job survives its machine.
        fake.set_faults(|it| it.stocked_out.clear());
        sleep(Duration::from_secs(10));
        let job = slurm.submit("bob", "-c2 --time=5", 200);
        wait_for("it to run", 90, || slurm.job_state(job) == "RUNNING");
        let second = fake.vms().remove(0);
        assert_eq!(second.zone, "test-east1-a");
        fake.preempt(&second.name);
        wait_for("its node to be cleared", 90, || !rented_nodes(&slurm).contains(&second.name));
        assert!(["PENDING", "RUNNING"].contains(&&*slurm.job_state(job)));
    });
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_a_two_node_job_with_quota_for_one_leaves_no_lone_machine() {
    live(|| {
        let site = site();
        let (slurm, fake) = hybrid(&site, "cool_down = '5m'", "");
        // Slurm refuses a job that needs more nodes than it has, so one is added that never comes.
        slurm.run("scontrol create nodename=spare cpus=2 realmemory=2000 features=polder_rented state=cloud
                   scontrol update nodename=spare state=drain reason=absent");
        let job = slurm.submit("bob", "-N2 --time=5", 1);
        fake.set_faults(|it| it.quota = Some(1));
        let polder = site.start(ACT);
        wait_for("a lone instance", 60, || fake.vms().len() == 1);
        wait_for("it to be deleted", 90, || {
            fake.vms().is_empty() && rented_nodes(&slurm).is_empty()
        });
        sleep(Duration::from_secs(12));
        assert_eq!((fake.counts().0, slurm.job_state(job)), (1, "PENDING".into()));
        polder.await_log(&["Quota", "it is idle"]);
    });
}
