//! Jobs that go straight to HTCondor.

use std::fs;

use polder_lab::{Pool, live, wait_for};
use serde_json::{Value, json};

use super::ODD;
use crate::program::{Ran, Site, assert_has};

#[test]
#[ignore = "needs HTCondor; run `cargo xtask test`"]
fn live_a_preempted_section_reruns_and_the_others_wait_for_what_they_need() {
    live(|| {
        let pool = Pool::start("");
        pool.add_worker("n1", 6, "");
        pool.wait_for_workers(1);
        let alice = Site::of("alice");
        alice.analysis(
            r#"printf '%s\0' "$@" >arguments; echo "running $1"
            case $1 in
            3|6) python3 -c 'import os, time
while not os.path.exists("/tmp/go"): time.sleep(0.2)' ;;
            4) head -c 3000000 /dev/urandom >large ;;
            esac"#,
        );
        assert_has(
            &alice.error("job submit ana --cores 7 -- ./run.sh"),
            &["the largest has 6 cores"],
        );
        pool.run(&["install", "-d", "-o", "alice", alice.path("out").to_str().unwrap()]);
        alice.write("out/ana-1-5.tar.gz", "in the way");
        let ran = Ran::of(
            alice
                .command(
                    "job submit ana --sections 7 --disk 1MiB --attr Note=a\"b --output out -- ./run.sh {section}",
                )
                .args(ODD),
        );
        assert_has(&(ran.stdout + &ran.stderr), &["7 sections on HTCondor"]);
        let factories = pool.lines(&["condor_q", "-allusers", "-factory", "-af", "ClusterId"]);
        let [cluster] = &factories[..] else { panic!("{factories:?}") };
        alice.wait_until(1, "done", 3);
        assert_eq!(
            alice.unpacked("out/ana-1-1.tar.gz", "work/arguments"),
            format!("1\0{}\0", ODD.join("\0"))
        );

        assert_eq!(alice.ok("job tail 1 3"), "running 3\n");
        assert_has(&alice.ok("job ls 1 3"), &["arguments"]);
        assert_has(&alice.ok("job top 1 3"), &["./run.sh 3"]);
        assert_has(&alice.ok("job debug 1 3"), &["Process ", "#0 "]);
        // The site's own accounting group would not be filled in over one of polder's.
        let is_as_asked = r#"PolderSection == 3 && Note == "a\"b" && isUndefined(AccountingGroup)"#;
        assert_eq!(pool.count_jobs(is_as_asked), 1);
        assert_has(&alice.error("job submit ana --qos long -- ./run.sh"), &["HTCondor has no"]);
        alice.ok("job kill 1 6");
        assert_eq!(alice.ok("job tail 1 6 stdout"), "running 6\n");
        pool.run(&["condor_vacate_job", "-fast", &format!("{cluster}.2")]);
        wait_for("section 3 to start again", 90, || alice.sections(1)[2]["starts"] == 2);
        assert_eq!(pool.count_jobs("PolderSection == 6"), 0);
        fs::write("/tmp/go", "").unwrap();
        assert_has(&alice.incomplete("job wait 1"), &["section 3 took 2 attempts"]);
        let fine = Value::Null;
        assert_eq!(
            alice.each(1, "cause")[2..6],
            [fine, json!("disk"), json!("destination"), json!("killed")]
        );

        fs::remove_file(alice.path("out/ana-1-5.tar.gz")).unwrap();
        assert_has(
            &alice.incomplete("job retry 1 --wait"),
            &["Retrying sections 5-6", "section 4 ran out of disk"],
        );
        alice.ok("job retry 1 --disk 10MiB");
        // Nobody asks from here on, so it is the job's monitor that delivers.
        wait_for("the last output", 90, || alice.path("out/ana-1-4.tar.gz").exists());
        wait_for("the queue to empty", 60, || pool.count_jobs("true") == 0);
        assert_eq!(
            alice.names_in("out"),
            (1..=7).map(|n| format!("ana-1-{n}.tar.gz")).collect::<Vec<_>>()
        );
    });
}

#[test]
#[ignore = "needs HTCondor; run `cargo xtask test`"]
fn live_the_faults_of_the_farm_are_told_apart_and_a_waiting_job_says_why() {
    live(|| {
        let pool = Pool::start("");
        let alice = Site::of("alice");
        alice.analysis("case $1 in 1) exit 2 ;; 2) kill -KILL $PPID ;; 3) sleep 1000 ;; esac");
        alice.write("input", "");
        (1..=4).for_each(|n| drop(alice.ok(&format!("scratch put input in-{n}"))));
        let submit = "job submit ana --sections 4 --input scratch:in-{section} --output out -- ./run.sh {section}";
        assert_has(&alice.run(submit).stderr, &["no machine is up"]);
        assert_has(&alice.ok("job status 1"), &["Waiting  no machine that is up"]);
        alice.ok("scratch rm in-4");
        pool.add_worker("n1", 4, "");
        alice.wait_until(1, "failed", 3);
        alice.ok("job submit ana --cores 4 -- ./run.sh");
        wait_for("the collector to see the running section", 30, || {
            alice.ok("job status 2").contains("1 machine could give it 4 cores")
        });
        alice.ok("job kill 2");
        pool.run(&["condor_rm", "-constraint", "PolderSection == 3"]);
        let summary = alice.incomplete("job wait 1");
        let (own, farms) = summary.split_once("Faults of the farm").unwrap();
        assert_has(own, &["section 1: exit status 2", "section 4: lost an input"]);
        assert_has(
            farms,
            &["section 2: could not be run by the workers", "section 3: removed from the queue"],
        );
        assert_eq!(alice.sections(1)[1]["starts"], 3);

        pool.insist(&["condor_off", "-fast", "-schedd"]);
        wait_for("the schedd to stop", 30, || {
            alice.run("job submit ana -- ./run.sh").code == Some(1)
        });
        let jobs = alice.json("job list")["jobs"].take();
        assert_has(&alice.error("job submit ana -- ./run.sh"), &["condor_submit failed"]);
        assert_eq!(
            alice.json("job list")["jobs"].as_array().unwrap().len(),
            jobs.as_array().unwrap().len()
        );
    });
}
