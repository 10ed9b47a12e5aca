//! Commands from a second login node that has the same home folder.

use std::fs;
use std::process::Command;

use polder_lab::{Pool, Slurm, live, wait_for};

use crate::program::{Ran, Site, assert_has, signal};

const WAITS: &str = "echo running; until [ -e /tmp/go ]; do sleep 0.2; done";

/// Runs polder where the host is named `second`, and gives all that it printed.
#[track_caller]
fn on_second(site: &Site, variables: &[(&str, &str)], arguments: &str, code: i32) -> String {
    let (polder, mut command) = (site.command(arguments), Command::new("unshare"));
    command.args(["--uts", "sh", "-ec", r#"hostname second; exec "$@""#, "sh"]);
    command.arg(polder.get_program()).args(polder.get_args()).current_dir(site.path(""));
    command.envs(polder.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let ran = Ran::of(command.envs(variables.iter().copied()));
    let printed = ran.stdout + &ran.stderr;
    assert_eq!(ran.code, Some(code), "polder {arguments}:\n{printed}");
    printed
}

#[test]
#[ignore = "needs HTCondor; run `cargo xtask test`"]
fn live_commands_reach_the_jobs_own_schedd_or_change_nothing() {
    live(|| {
        let pool = Pool::start("");
        pool.add_schedd("second", "");
        pool.add_worker("n1", 3, "");
        let alice = Site::of("alice");
        alice.analysis(WAITS);
        let config = pool.host_folder("second").join("condor_config").display().to_string();
        let second = [("CONDOR_CONFIG", &*config)];
        let mut submit = alice.command("job submit ana --sections 3 --output out -- ./run.sh");
        submit.env("_CONDOR_SUBMIT_ATTRS", "Project").env("_CONDOR_Project", "7");
        assert_eq!(Ran::of(&mut submit).code, Some(0));
        alice.wait_until(1, "running", 3);
        assert_eq!(on_second(&alice, &second, "job tail 1 1", 0), "running\n");

        let strangers = [second[0], ("_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS", "KERBEROS")];
        assert_has(
            &on_second(&alice, &strangers, "job kill 1", 1),
            &["cannot reach job 1 on the schedd"],
        );
        assert_eq!(alice.each(1, "state"), ["running"; 3]);

        assert_has(&on_second(&alice, &second, "job kill 1 2", 0), &["Killed section 2"]);
        // The same host, with tools that go to the other schedd.
        assert_eq!(Ran::of(alice.command("job kill 1 3").envs(second)).code, Some(0));
        wait_for("both to leave the queue", 30, || pool.count_jobs("PolderSection > 1") == 0);
        fs::write("/tmp/go", "").unwrap();
        on_second(&alice, &second, "job wait 1", 3);
        wait_for("the monitor to finish", 60, || pool.count_jobs("true") == 0);

        fs::remove_file("/tmp/go").unwrap();
        on_second(&alice, &strangers, "job retry 1", 1);
        assert_eq!(alice.each(1, "state"), ["done", "killed", "killed"]);
        on_second(&alice, &second, "job retry 1", 0);
        wait_for("the first schedd to have them", 30, || {
            pool.count_jobs("Project == 7 && PolderSection > 1") == 2
        });
        assert_eq!(pool.count_jobs("JobUniverse == 7"), 1);
        fs::write("/tmp/go", "").unwrap();
        wait_for("the outputs", 90, || alice.names_in("out").len() == 3);
    });
}

#[test]
#[ignore = "needs Slurm; run `cargo xtask test`"]
fn live_a_retry_keeps_its_slurm_options_and_another_cluster_is_refused() {
    live(|| {
        let slurm = Slurm::start(
            &[2],
            "NodeName=n9 NodeHostname=localhost Port=17009 CPUs=4 RealMemory=4000 Features=fast State=DOWN\n\
             PartitionName=main Nodes=n1 Default=YES\nPartitionName=long Nodes=n9 MaxTime=60",
        );
        let alice = Site::of("alice");
        alice.analysis("");
        let mut submit = alice.command("job submit ana --cores 4 --memory 200MiB -- ./run.sh");
        submit.envs([
            ("SBATCH_PARTITION", "long"),
            ("SBATCH_ACCOUNT", "higgs"),
            ("SBATCH_CONSTRAINT", "fast"),
        ]);
        let ran = Ran::of(&mut submit);
        assert_has(&(ran.stdout + &ran.stderr), &["Each section may run for 1h."]);
        let queued = || slurm.run("squeue -h -t PD -o '%P %a %f'");
        assert_eq!(queued(), "long higgs fast\n");

        let scontrol = r#"scontrol "$@" | sed 's/^ClusterName.*/ClusterName = other/'"#;
        crate::program::write_script(&alice.path("other/scontrol"), scontrol);
        let path = format!("{}:/usr/bin", alice.path("other").display());
        assert_has(
            &on_second(&alice, &[("PATH", &path)], "job kill 1", 1),
            &["cannot reach job 1 on the Slurm cluster lab", "go to the cluster other"],
        );
        assert_eq!(alice.each(1, "state"), ["waiting"]);
        on_second(&alice, &[], "job kill 1", 0);
        assert_eq!(queued(), "");
        assert_has(&alice.error("job retry 1 --time 2h"), &["partition long allows 1h"]);
        on_second(&alice, &[("SBATCH_PARTITION", "main")], "job retry 1", 0);
        assert_eq!(queued(), "long higgs fast\n");

        // A record that has no origin gets it from its first round.
        alice.ok("job kill 1");
        let record = "state/sections/jobs/1/job.json";
        let mut job: serde_json::Value =
            serde_json::from_slice(&fs::read(alice.path(record)).unwrap()).unwrap();
        job.as_object_mut().unwrap().remove("origin").unwrap();
        alice.write(record, job.to_string());
        alice.ok("job retry 1");
        assert_eq!(queued(), "long higgs fast\n");
    });
}

#[test]
#[ignore = "needs root; run `cargo xtask test`"]
fn live_a_local_job_runs_only_on_its_own_host() {
    live(|| {
        let alice = Site::of("alice");
        alice.analysis(&format!(
            r#"hostname >>"$HOME/hosts"; echo $$ $POLDER_TENDER >"$HOME/pids"; {WAITS}"#
        ));
        let started = |count| {
            let read = |name| fs::read_to_string(alice.path(name)).unwrap_or_default();
            wait_for("the section to start", 30, || {
                read("hosts").lines().count() == count
                    && alice.run("job tail 1 1").stdout == "running\n"
            });
            read("pids").split_whitespace().map(|it| it.parse().unwrap()).collect::<Vec<u32>>()
        };
        let has_ended = |pid: u32| {
            wait_for("a process to end", 30, || fs::read_link(format!("/proc/{pid}/cwd")).is_err());
        };
        alice.ok("job submit ana --local --output out -- ./run.sh");
        let pids = started(1);
        assert_has(&on_second(&alice, &[], "job top 1 1", 1), &["on the host localhost"]);
        on_second(&alice, &[], "job kill 1", 0);
        pids.into_iter().for_each(has_ended);
        assert_has(&on_second(&alice, &[], "job retry 1", 1), &["retry --force"]);

        alice.ok("job retry 1");
        let pids = started(2);
        signal("KILL", pids[1]);
        pids.into_iter().for_each(has_ended);
        for command in ["job wait 1", "job status 1"] {
            assert_has(&on_second(&alice, &[], command, 1), &["Run this on localhost"]);
        }
        alice.ok("job kill 1");
        wait_for("the monitor to finish", 30, || {
            alice.names_in("state/sections/active").is_empty()
        });

        // To the second host, a folder on the first one's own disk is not there.
        fs::remove_dir_all(alice.path("out")).unwrap();
        assert_has(&on_second(&alice, &[], "job status 1", 1), &["this host has no folder"]);
        fs::write("/tmp/go", "").unwrap();
        on_second(&alice, &[], "job retry 1 --force --wait", 0);
        let hosts = fs::read_to_string(alice.path("hosts")).unwrap();
        assert!(hosts.ends_with("second\n") && hosts.matches("second").count() == 1, "{hosts}");
    });
}
