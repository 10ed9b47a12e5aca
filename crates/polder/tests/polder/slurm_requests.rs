//! What polder makes of jobs' requests and of a site's limits, on real Slurm daemons.

use std::path::Path;

use polder_lab::differential::compare;
use polder_lab::{Slurm, live, wait_for};
use serde_json::json;

use crate::program::{Site, assert_has};

fn site() -> Site {
    Site::new().with("POLDER_BATCH", "slurm")
}

fn await_judgement(slurm: &Slurm) {
    wait_for("Slurm to judge the jobs", 30, || {
        !slurm.run("squeue -h -t PD -o %r").contains("None")
    });
}

fn start(slurm: &Slurm, user: &str, options: &str) -> u64 {
    let job = slurm.submit(user, options, 600);
    wait_for("a job to start", 30, || slurm.job_state(job) == "RUNNING");
    job
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_slurm_starts_what_polder_says_it_can_and_where() {
    live(|| {
        let tally = compare("slurm", Path::new(env!("CARGO_BIN_EXE_polder")), 1, 25);
        assert!(tally.disagreements.is_empty(), "{}", tally.disagreements.join("\n"));
        assert!(tally.started >= 5 && tally.waited >= 5 && tally.declined.len() <= 5, "{tally:?}");
    });
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_tasks_are_spread_over_nodes_and_why_adds_what_slurm_says() {
    live(|| {
        let (slurm, site) = (Slurm::start(&[8, 8, 8], ""), site());
        let uneven = start(&slurm, "alice", "-n 20 -t 60");
        let used = |node| 8 - site.json(&format!("why {node}"))["free"]["cores"].as_u64().unwrap();
        let by_slurm = slurm.run("sinfo -h -N -o %C | cut -d / -f 1");
        assert_eq!(["n1", "n2", "n3"].map(|node| format!("{}\n", used(node))).concat(), by_slurm);
        assert_has(&site.ok(&format!("why {uneven}")), &["running on 3 nodes: n1, n2, n3"]);
        slurm.run(&format!("scancel {uneven}"));
        start(&slurm, "alice", "-N3 --exclusive -t 60");

        let requests = [
            ("-n 20", 3, 7),
            ("-n 5 -c 3", 3, 6),
            ("-N 1-3 -n 20", 3, 7),
            ("-n 4 --mem-per-cpu=6000", 2, 2),
            ("-N2 -n2", 2, 1),
            ("-n 6", 1, 6),
        ];
        let jobs = requests.map(|(options, ..)| slurm.submit("bob", &format!("-t 5 {options}"), 1));
        let parts = slurm.submit("bob", "-t 5 -c 2 : -c 4", 1);
        let odd = slurm.submit("bob", "-N2 --contiguous", 1);
        await_judgement(&slurm);
        for (job, (options, nodes, cores)) in jobs.iter().zip(requests) {
            let row = &site.json(&format!("why {job}"))["waiting"][0];
            assert_eq!(
                json!([row["span"]["nodes"], row["request"]["cores"]]),
                json!([nodes, cores]),
                "{options}"
            );
        }
        assert_has(&site.ok(&format!("why {parts}+1")), &["is waiting", "4 cores"]);
        assert_has(&site.ok(&format!("why {odd}")), &["does not understand", "--contiguous"]);
        site.await_output(
            &format!("why {}", jobs[0]),
            &[
                "Slurm's own reason: Resources",
                "Slurm expects it to start at",
                "on n[1-3]",
                "number 1 of 8 jobs",
            ],
        );
        assert_has(
            &site.ok(&format!("why {}", jobs[2])),
            &["number 3 of 8 jobs waiting for room in main"],
        );

        // So many new jobs are looked up in one listing.
        slurm.run("for _ in $(seq 101); do sbatch -D / -o /dev/null -J many -N1 -n3 --wrap true >/dev/null; done");
        assert_eq!(site.json("status")["farm"]["waiting_jobs"], 109);
    });
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_what_slurm_withholds_is_no_room_and_the_rest_is() {
    live(|| {
        let nodes = ["MemSpecLimit=4000", "CoreSpecCount=2", "", "", "", ""].map(|kept| {
            format!("Sockets=1 CoresPerSocket=8 ThreadsPerCore=1 RealMemory=16000 {kept}")
        });
        let cap = |number| if number == 3 { "MaxCPUsPerNode=4 Default=YES" } else { "" };
        let partition =
            |number| format!("PartitionName=p{number} Nodes=n{number} {}\n", cap(number));
        let (slurm, site) =
            (Slurm::start_nodes(&nodes, &String::from_iter((1..=6).map(partition)), ""), site());
        slurm.run(
            "scontrol create reservation reservationname=two users=polder duration=60 nodes=n4 corecnt=2 starttime=now
             scontrol create reservation reservationname=later users=polder duration=60 nodes=n6 starttime=now+2hours",
        );
        let open = site.json("why n4");
        assert_eq!(json!([open["free"]["cores"], open["running_jobs"]]), json!([6, 0]), "{open}");
        for options in ["-p p1 --mem=10000", "-p p2 -c 6", "-p p3 -c 4", "-p p4 -c 6", "-p p5"] {
            start(&slurm, "alice", options);
        }
        start(&slurm, "alice", "-p p6 -c 8 -t 30");
        let kept_out = [
            ("-p p1 --mem=4000", "is waiting"),
            ("-p p2", "is waiting"),
            ("-p p3", "MaxCPUsPerNode"),
            ("-p p4", "is waiting"),
            ("-p p5 --exclusive=user", "8 cores"),
            ("-p p6 -t 180", "the reservation later"),
            ("-p p6 -t 180 --time-min=20", "1 of 6 nodes would take it"),
        ];
        let jobs = kept_out.map(|(options, _)| slurm.submit("bob", options, 1));
        await_judgement(&slurm);
        for (job, (options, words)) in jobs.into_iter().zip(kept_out) {
            let said = site.ok(&format!("why {job}"));
            assert!(said.contains(words) && !said.contains("room now"), "{options}: {said}");
            assert_eq!(slurm.job_state(job), "PENDING");
        }
    });
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_memory_that_is_not_scheduled_still_rules_out_a_small_node() {
    live(|| {
        let (slurm, site) = (Slurm::start(&[2, 4], "SelectTypeParameters=CR_Core"), site());
        start(&slurm, "alice", "-c 3 --mem=6000");
        start(&slurm, "alice", "--mem=6000");
        let job = slurm.submit("bob", "--mem=6000", 1);
        await_judgement(&slurm);
        let said = site.ok(&format!("why {job}"));
        assert!(said.contains("1 of 2 nodes") && !said.contains("room now"), "{said}");
    });
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_holds_serve_a_throttled_array_under_enforced_associations_and_yield_to_the_site() {
    live(|| {
        let config = format!(
            "{}AccountingStorageEnforce=associations,limits,qos\nPriorityType=priority/multifactor\n\
             PriorityWeightFairshare=100\nPriorityWeightQOS=1000\nPriorityWeightPartition=10000\n",
            Slurm::ACCOUNTING
        );
        let (slurm, site) = (Slurm::start(&[4, 4], &config), site());
        slurm.run(
            "sacctmgr -i add qos first priority=10; sacctmgr -i add qos capped maxtresperuser=cpu=2
             sacctmgr -i add account science; sacctmgr -i add account physics parent=science
             sacctmgr -i add user alice account=physics qos=first defaultqos=first
             sacctmgr -i add user bob account=physics qos=normal,capped defaultqos=normal
             sacctmgr -i add account small grptres=cpu=1; sacctmgr -i add user portal account=small",
        );
        wait_for("slurmctld to hear of them", 30, || {
            slurm.run("scontrol show assoc_mgr").contains("portal")
        });
        let long = [start(&slurm, "bob", "--qos=capped -w n1"), start(&slurm, "portal", "-w n2")];
        let limited = [slurm.submit("bob", "--qos=capped -c2", 1), slurm.submit("portal", "", 1)];
        site.await_output(
            &format!("why {}", limited[0]),
            &["QOSMaxCpuPerUserLimit", "MaxTRESPU of the QOS capped is cpu=2 (1 in use)"],
        );
        site.await_output(
            &format!("why {}", limited[1]),
            &["GrpTRES of the account small is cpu=1 (1 in use)"],
        );
        slurm.run(&format!("scancel {} {}", limited[0], limited[1]));

        // Each core has a rhythm of its own, so that no four come free at once.
        slurm.run("printf '#!/bin/sh\\nsleep $((SLURM_ARRAY_TASK_ID %% 5 + 3))\\n' >/tmp/narrow");
        slurm.run("setpriv --reuid alice --regid alice --init-groups sbatch -D / -o /dev/null --array=1-900 /tmp/narrow");
        let wide = slurm.submit("bob", "-c4 --array=1-3%1", 2);
        site.write("polder.toml", "[holds]\nenabled = true\nmax_idle_cores = 4\n");
        assert_has(&site.ok("check"), &["they are reservations", "0 faults"]);
        let _polder = site.start("run --act --interval 2s");
        site.await_output(&format!("why {wide}"), &["a block is being freed"]);
        wait_for("a hold", 90, || slurm.run("scontrol show res").contains("polder"));
        slurm.run(
            "scontrol create reservation reservationname=site accounts=small 'nodes=n[1-2]' starttime=now+10 duration=5 flags=ignore_jobs
             scontrol delete reservationname=site",
        );
        slurm.run(&format!("scancel {} {}", long[0], long[1]));
        wait_for("every task to run", 150, || {
            slurm.run(&format!("squeue -h -r -t all -j {wide} -o %T")).matches("COMPLETED").count()
                == 3
        });
        assert_eq!(slurm.run(&format!("squeue -h -r -t all -j {wide} -S S -o %K")), "1\n2\n3\n");
        assert_eq!(slurm.run("squeue -h -t TIMEOUT,FAILED,PREEMPTED,NODE_FAIL"), "");
    });
}
