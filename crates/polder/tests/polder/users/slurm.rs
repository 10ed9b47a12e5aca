//! Jobs that go to Slurm.

use std::fs;

use polder_lab::{Slurm, live, wait_for};
use serde_json::json;

use super::ODD;
use crate::program::{Ran, Site, assert_has};

#[test]
#[ignore = "needs Slurm; run `cargo xtask test`"]
fn live_sections_past_the_largest_array_run_can_be_watched_and_return_their_outputs() {
    live(|| {
        let slurm = Slurm::start(
            &[4, 4],
            "MaxArraySize=3\nPartitionName=main Nodes=ALL Default=YES MaxTime=60",
        );
        let alice = Site::of("alice");
        alice.analysis(
            r#"printf '%s\0' "$@" >arguments; echo "running $1"
            case $1 in
            3|6|7) python3 -c 'import os, time
while not os.path.exists("/tmp/go"): time.sleep(0.2)' ;;
            4) [ -e /tmp/go ] ;;
            esac"#,
        );
        let submit = "job submit ana --memory 200MiB";
        assert_has(
            &alice.error(&format!("{submit} --cores 5 -- ./run.sh")),
            &["the largest has 4 cores"],
        );
        assert_has(
            &alice.error(&format!("{submit} --time 2h -- ./run.sh")),
            &["partition main allows 1h"],
        );
        let ran = Ran::of(
            alice
                .command(&format!("{submit} --sections 8 --attr comment=$(id) --output out -- ./run.sh {{section}}"))
                .args(ODD),
        );
        assert_has(&(ran.stdout + &ran.stderr), &["8 sections on Slurm"]);
        let job = alice.json("job list")["jobs"][0]["id"].as_u64().unwrap();
        alice.wait_until(job, "done", 4);
        alice.wait_until(job, "running", 3);
        assert_eq!(
            alice.unpacked(&format!("out/ana-{job}-8.tar.gz"), "work/arguments"),
            format!("8\0{}\0", ODD.join("\0"))
        );
        assert_eq!(slurm.run("squeue -h -t all -o %F | sort -u | wc -l").trim(), "3");

        assert_eq!(alice.ok(&format!("job tail {job} 3")), "running 3\n");
        assert_has(&alice.ok(&format!("job ls {job} 3")), &["arguments"]);
        assert_has(&alice.ok(&format!("job top {job} 3")), &["./run.sh 3"]);
        assert_has(&alice.ok(&format!("job debug {job} 3")), &["Process ", "#0 "]);

        assert_eq!(slurm.run("squeue -h -o %k | sort -u"), "$(id)\n");
        let elsewhere = Site::of("alice").with("SBATCH_OUTPUT", "log");
        assert_has(&elsewhere.error("job submit . -- true"), &["SBATCH_OUTPUT is set"]);

        alice.ok(&format!("job kill {job} 6"));
        assert_eq!(alice.ok(&format!("job tail {job} 6 stdout")), "running 6\n");
        let running = || slurm.run("squeue -h -t R -o %i | sort -n");
        wait_for("Slurm to end it", 30, || running().lines().count() == 2);
        let [third, seventh] = [0, 1].map(|line| running().lines().nth(line).unwrap().to_owned());
        slurm.run(&format!("scontrol requeue {third}; scancel {seventh}"));
        wait_for("section 3 to start again", 90, || alice.sections(job)[2]["starts"] == 2);
        fs::write("/tmp/go", "").unwrap();
        assert_has(&alice.incomplete(&format!("job wait {job}")), &["section 3 took 2 attempts"]);
        assert_eq!(alice.ok(&format!("job tail {job} 7 stdout")), "running 7\n");
        let causes = alice.each(job, "cause");
        assert_eq!(json!(causes[2..7]), json!([null, "exit", null, "killed", "removed"]));

        alice.ok(&format!("job retry {job} 4,6,7"));
        // Nobody asks from here on, so it is the job's monitor that delivers.
        let all: Vec<_> = (1..=8).map(|n| format!("ana-{job}-{n}.tar.gz")).collect();
        wait_for("the last output", 90, || alice.names_in("out") == all);
        wait_for("the workers to clear up", 30, || {
            slurm.run("ls /tmp | grep -c ^polder || true").trim() == "0"
        });
    });
}

#[test]
#[ignore = "needs Slurm; run `cargo xtask test`"]
fn live_a_monitor_that_dies_submits_nothing_twice_and_a_dead_controller_loses_nothing() {
    live(|| {
        let slurm = Slurm::start(&[2], "MaxArraySize=2\nMaxJobCount=5\nMinJobAge=2");
        let alice = Site::of("alice").with("POLDER_BATCH", "slurm");
        alice.analysis("echo $1 >>/tmp/ran; until [ -e /tmp/go ]; do sleep 0.2; done");
        alice.ok("job submit ana --memory 200MiB --sections 7 --output out -- ./run.sh {section}");
        alice.wait_until(1, "running", 2);
        slurm.run("kill -KILL $(pgrep -u alice -f 'job [t]end')");
        slurm.stop_controller();
        assert_has(
            &alice.error("job submit ana -- ./run.sh"),
            &["Unable to contact slurm controller"],
        );
        fs::write("/tmp/go", "").unwrap();
        alice.wait_until(1, "done", 2);
        slurm.start_controller();
        alice.ok("job wait 1");
        assert_eq!(slurm.run("sort /tmp/ran | xargs"), "1 2 3 4 5 6 7\n");
        assert_eq!(alice.names_in("out").len(), 7);
    });
}
