//! Kills the client and the portal at each step of a submission.

use std::collections::BTreeMap;
use std::fs;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use polder_lab::{Pool, live, wait_for};

use crate::program::{Site, write_script};

const SUBMIT: &str = "--sections 1000 -- ./run.sh";

/// Puts a trap before HTCondor's tools. The first call whose command line matches the pattern in
/// `/tmp/trap` kills its caller, and then goes on or not.
fn set_traps(site: &Site) {
    for tool in ["condor_status", "condor_submit", "condor_q", "condor_rm"] {
        let script = format!(
            r#"read -r pattern then 2>/dev/null </tmp/trap/set && case "{tool} $*" in *$pattern*)
                rm /tmp/trap/set; kill -KILL $PPID; [ "$then" = late ] || exit; sleep 1.5; exec >/dev/null
            esac
            exec {tool} "$@""#
        );
        write_script(&site.path("tools").join(tool), &script);
    }
    polder_lab::output_of(std::process::Command::new("install").args([
        "-d",
        "-m",
        "777",
        "/tmp/trap",
    ]));
}

/// Every listed job is in the queue once and whole, and nothing else is.
fn assert_whole(user: &Site, pool: &Pool) -> usize {
    let mut queued = BTreeMap::new();
    let mut listed = BTreeMap::new();
    wait_for("the queue to agree with the list", 60, || {
        let jobs = user.json("job list --all")["jobs"].take();
        let name = |job: &serde_json::Value| {
            format!("{}-{}", job["name"].as_str().expect("a job has a name"), job["id"])
        };
        listed = jobs
            .as_array()
            .expect("the list is an array")
            .iter()
            .map(|job| (name(job), job["counts"]["waiting"].to_string()))
            .collect();
        let factories = pool.lines(&[
            "condor_q",
            "-allusers",
            "-factory",
            "-af",
            "JobBatchName",
            "TotalSubmitProcs",
        ]);
        queued = factories
            .iter()
            .filter_map(|line| line.split_once(' '))
            .map(|(name, size)| (name.to_owned(), size.to_owned()))
            .collect();
        assert_eq!(queued.len(), factories.len(), "a job is queued twice: {factories:?}");
        queued == listed
    });
    assert!(listed.values().all(|sections| sections == "1000"), "{listed:?}");
    listed.len()
}

const POOL: &str = "MAX_MATERIALIZED_JOBS_PER_CLUSTER = 2";

#[test]
#[ignore = "needs HTCondor; run `cargo xtask test`"]
fn live_a_client_killed_at_any_step_leaves_its_job_absent_or_whole() {
    live(|| {
        let (pool, alice) = (Pool::start(POOL), Site::of("alice"));
        alice.write("polder.toml", "[htcondor]\ntools_dir = 'tools'");
        alice.analysis("");
        set_traps(&alice);
        let steps = [
            ("condor_status never", 0),
            ("tend.sub never", 0),
            ("tend.sub late", 0),
            ("sections.sub never", 1),
            ("sections.sub late", 2),
        ];
        for (trap, jobs) in steps {
            fs::write("/tmp/trap/set", format!("{trap}\n")).unwrap();
            assert_eq!(alice.run(&format!("job submit ana {SUBMIT}")).code, None, "{trap}");
            assert_eq!(assert_whole(&alice, &pool), jobs, "{trap}");
        }
        for delay in 0..10 {
            let submit = format!("job submit ana --key k{delay} {SUBMIT}");
            let mut client =
                alice.command(&submit).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            sleep(Duration::from_millis(30 * delay));
            client.kill().unwrap();
            client.wait().unwrap();
            alice.ok(&submit);
        }
        assert_eq!(assert_whole(&alice, &pool), 12);
    });
}

#[test]
#[ignore = "needs HTCondor; run `cargo xtask test`"]
fn live_a_portal_killed_at_any_step_loses_no_job_and_doubles_none() {
    live(|| {
        let (pool, host) = (Pool::start(POOL), Site::of("portal"));
        host.write(
            "polder.toml",
            "[htcondor]\ntools_dir = 'tools'\n[portal]\nrequire_slot_users = false",
        );
        set_traps(&host);
        let (mut portal, url) = host.portal("portal");
        let user = host.guest("user1", &url);
        user.analysis("");
        user.ok("job list");
        let traps = ["sections.sub never", "sections.sub late"].map(Ok);
        for step in traps.into_iter().chain((0..8).map(Err)) {
            step.iter().for_each(|trap| fs::write("/tmp/trap/set", format!("{trap}\n")).unwrap());
            let submit = format!(
                "job submit ana --key k{} {SUBMIT}",
                user.json("job list")["jobs"].as_array().unwrap().len()
            );
            let mut client =
                user.command(&submit).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            match step {
                Ok(_) => drop(wait_for("the trap", 30, || !portal.is_running())),
                Err(delay) => sleep(Duration::from_millis(30 * delay)),
            }
            portal.kill();
            portal = host.portal("portal").0;
            // Only a client that never had an answer gives up.
            if !client.wait().unwrap().success() {
                assert!(step.is_err());
                user.ok(&submit);
            }
        }
        assert_eq!(assert_whole(&user, &pool), 10);
        (1..=20).for_each(|job| drop(user.run(&format!("job kill {job}"))));

        let job = user.json("job submit ana --sections 8 -- ./run.sh")["id"].as_u64().unwrap();
        let said = user.path("said");
        let has_said = |text| fs::read_to_string(&said).unwrap().contains(text);
        let mut waiter = user.command(&format!("job wait {job} --timeout 5m"));
        waiter.stdout(Stdio::null()).stderr(fs::File::create(&said).unwrap());
        let mut waiter = waiter.spawn().unwrap();
        wait_for("`wait` to follow the job", 60, || has_said("0 of 8"));
        portal.kill();
        wait_for("`wait` to miss the portal", 30, || has_said("still waiting"));
        portal = host.portal("portal").0;
        pool.add_worker("n1", 4, "");
        wait_for("the job to end, while its portal dies again and again", 120, || {
            portal.kill();
            portal = host.portal("portal").0;
            user.json(&format!("job status {job}"))["state"] == "done"
        });
        assert!(waiter.wait().unwrap().success());
        assert_eq!(user.each(job, "starts"), [1; 8]);
        assert_eq!(user.json("scratch info")["files"], 8);
    });
}
