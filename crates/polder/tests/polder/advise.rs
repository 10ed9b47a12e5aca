//! `polder advise`, on files and on what real daemons remember.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use polder_lab::{FakePbs, PbsFlavour, Pool, Slurm, live, output_of, wait_for};
use serde_json::{Value, json};

use crate::program::{Site, assert_has};

const RUN_TIME: i64 = 1200;

/// The submit times of 200 jobs over the last five days, which leave a small farm mostly empty.
fn submit_times() -> impl Iterator<Item = Timestamp> {
    let first = Timestamp::now() - SignedDuration::from_hours(121);
    (0..200).map(move |job| first + SignedDuration::from_mins(36 * job))
}

fn advised(advice: &Value) -> Vec<&str> {
    let levers = advice["levers"].as_array().expect("a list").iter();
    levers
        .filter(|lever| lever["use"] == true)
        .filter_map(|lever| lever["lever"].as_str())
        .collect()
}

#[test]
fn the_advised_config_saves_energy_when_it_is_simulated() {
    let site = Site::new();
    let row = |at: Timestamp| format!("{at},{RUN_TIME},1,<b>alice\n");
    site.write(
        "jobs.csv",
        format!("submit,runtime,cores,user\n{}", String::from_iter(submit_times().map(row))),
    );
    let given = "--trace jobs.csv --farm 4x8,1x32:2gpu";
    let text = site.ok(&format!("advise {given} --html page.html"));
    assert_has(&text, &["to sleep: use it", "wide jobs: leave it off", "(typical)", "spares = 1"]);
    assert_has(
        &fs::read_to_string(site.path("page.html")).unwrap(),
        &["<svg", "CO2", "USD a year"],
    );

    let advice = site.json(&format!("advise {given}"));
    site.write("advised.toml", advice["config"].as_str().unwrap());
    let runs = &site.json(&format!("--config advised.toml simulate {given}"))["runs"];
    let kwh = |run: usize| runs[run]["total_kwh"].as_f64().unwrap();
    assert!(kwh(1) < 0.5 * kwh(0), "{runs}");
    assert!(!site.path("state").exists());
    assert_has(&site.error(&format!("advise {given} --html jobs.csv")), &["--trace"]);
    assert_has(&site.error("advise"), &["--trace and --farm"]);
}

fn site_with_jobs() -> Site {
    let site = Site::new();
    let rows = String::from_iter(submit_times().map(|at| format!("{at},{RUN_TIME},1\n")));
    site.write("jobs.csv", format!("submit,runtime,cores\n{rows}"));
    site
}

#[test]
fn the_page_begins_by_saying_that_slurm_alone_would_save_as_much() {
    let site = site_with_jobs();
    for (scheduler, says_so) in [("slurm", true), ("htcondor", false)] {
        site.ok(&format!(
            "advise --trace jobs.csv --farm 4x8 --scheduler {scheduler} --html page.html"
        ));
        let page = fs::read_to_string(site.path("page.html")).unwrap();
        let (headline, _) = page.split_once("Packing jobs").unwrap();
        assert_eq!(headline.contains("SuspendTime would save as much"), says_so, "{scheduler}");
    }
}

#[test]
fn nodes_that_are_down_or_rented_are_no_part_of_the_farm() {
    let site = site_with_jobs();
    let slurm = ["MIXED+DRAIN", "IDLE+POWERED_DOWN", "DOWN+NOT_RESPONDING", "IDLE+CLOUD"];
    let short = ["mix", "idle~", "drain", "idle*"];
    let pbs = ["free", "job-exclusive,offline", "down", "offline"];
    let rows = |states: [&str; 4], row: fn(u32, &str) -> String| {
        Vec::from_iter((1..).zip(states).map(|(number, state)| row(number, state)))
    };
    let of_json = |n, state: &str| {
        json!({"name": format!("n{n}"), "cpus": 8, "state": Vec::from_iter(state.split('+'))})
            .to_string()
    };
    for listing in [
        rows(slurm, |n, state| format!("NodeName=n{n} CPUTot=8 State={state}\n")).concat(),
        format!("{{\"nodes\": [{}]}}", rows(slurm, of_json).join(",")),
        rows(short, |n, state| format!("n{n}|cloud|{state}|0/8/0/8|16000\n")).concat(),
        "NODELIST CPUS MEMORY STATE\n".to_owned()
            + &rows(short, |n, state| format!("n{n} 8 16000 {state}\n")).concat(),
        rows(pbs, |n, state| format!("n{n}\n     state = {state}\n     np = 8\n\n")).concat(),
    ] {
        site.write("farm", &listing);
        let advice = site.json("advise --trace jobs.csv --farm farm --replays 3");
        assert_eq!(advice["nodes"], 2, "{listing}");
        assert_has(&advice["notes"].to_string(), &["Left out of the farm", "n3", "n4"]);
    }
    let ad = |name, is_offline| {
        format!(
            "MyType = \"Machine\"\nName = \"slot1@{name}\"\nMachine = \"{name}\"\nPartitionableSlot = true\n\
             Cpus = 8\nTotalSlotCpus = 8\nMemory = 16000\nRequirements = true\nOffline = {is_offline}\n\n"
        )
    };
    site.write("farm", ad("n1", false) + &ad("n2", true));
    assert_has(&site.ok("advise --trace jobs.csv --farm farm"), &["powered down: 1 node (n2)"]);
    site.write("farm", "name,cores,state\nn[1-2],8,down\n");
    assert_has(&site.ok("advise --trace jobs.csv --farm farm"), &["2 nodes", "all the same"]);
    site.write("farm", "name,cores,state\nn1,8,idle\nn2,64,down\n");
    site.write("wide.csv", "submit,runtime,cores\n1,60,1\n2,60,64\n");
    assert_has(
        &site.error("advise --trace wide.csv --farm farm"),
        &["does not fit", "offline: 1 node (n2)"],
    );
    site.write("farm", "ClusterName=lab\nNodeName=n[1-4] CPUs=8\n");
    assert_has(
        &site.error("advise --trace jobs.csv --farm farm"),
        &["slurm.conf", "scontrol show nodes"],
    );
}

#[test]
fn a_pbs_servers_accounting_logs_are_its_history() {
    let site = Site::new().with("USER", "root").with("PBS_HOME", "pbs");
    let _server = FakePbs::start(PbsFlavour::Torque6, &site.path("bin"), &[8; 4]);
    let folder = site.path("pbs/server_priv/accounting");
    fs::create_dir_all(&folder).unwrap();
    for (job, at) in submit_times().enumerate() {
        let (file, second) = (folder.join(at.strftime("%Y%m%d").to_string()), at.as_second());
        let record = format!(
            "{};E;{job}.server;user=alice qtime={second} start={second} end={} \
             Resource_List.nodes=1:ppn=2 resources_used.walltime=00:20:00\n",
            at.strftime("%m/%d/%Y %T"),
            second + RUN_TIME
        );
        fs::write(&file, fs::read_to_string(&file).unwrap_or_default() + &record).unwrap();
    }
    let advice = site.json("advise");
    assert_eq!((&advice["cores"], advised(&advice)), (&json!(32), vec!["sleep"]));
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_htcondor_tells_its_nodes_its_rules_and_its_history() {
    live(|| {
        let rules = "NEGOTIATOR_PRE_JOB_RANK = Cpus\nGROUP_NAMES = cms\nGROUP_QUOTA_cms = 4\n";
        let (site, pool) = (Site::service(), Pool::start(rules));
        (1..=3).for_each(|number| pool.add_worker(&format!("n{number}"), 8, ""));
        pool.wait_for_workers(3);
        pool.submit("alice", "arguments = 1\naccounting_group = cms\nqueue");
        let finished = || pool.run(&["condor_history", "-long"]);
        wait_for("a job to finish", 120, || finished().contains("JobStatus = 4"));
        assert_has(&site.error("advise"), &["too short", "1 job"]);

        // Days of history are copies of the one real record.
        let (ad, file) = (finished(), pool.run(&["condor_config_val", "HISTORY"]));
        let copy = |(job, at): (usize, Timestamp)| {
            let (at, end) = (at.as_second(), at.as_second() + RUN_TIME);
            let news = [
                ("GlobalJobId", format!("\"central#{job}.0#{at}\"")),
                ("QDate", at.to_string()),
                ("JobStartDate", at.to_string()),
                ("JobFinishedHookDone", end.to_string()),
                ("RemoteWallClockTime", RUN_TIME.to_string()),
                ("LastRemoteWallClockTime", RUN_TIME.to_string()),
            ];
            let is_kept = |line: &&str| {
                !line.is_empty()
                    && news.iter().all(|(name, _)| line.split(' ').next() != Some(name))
            };
            let kept = ad.lines().filter(is_kept).map(|line| format!("{line}\n"));
            let news = news.iter().map(|(name, value)| format!("{name} = {value}\n"));
            format!("{}*** ClusterId = {job} ProcId = 0\n", String::from_iter(kept.chain(news)))
        };
        fs::write(file.trim(), String::from_iter(submit_times().enumerate().map(copy))).unwrap();
        let advice = site.json("advise");
        assert_eq!((&advice["cores"], advised(&advice)), (&json!(24), vec!["sleep"]));
        assert_has(advice["levers"][0]["reason"].as_str().unwrap(), &["The scheduler spreads"]);
        assert_has(advice["config"].as_str().unwrap(), &["groups.cms]\nquota = 4", "\"n*\""]);
        assert!(!site.path("state").exists());
    });
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_slurm_tells_its_nodes_its_rules_and_its_history() {
    live(|| {
        let rules = "PartitionName=main Nodes=n[1-3] Default=YES LLN=YES\n\
                     PriorityType=priority/multifactor\nPriorityWeightAge=7\n";
        let (site, slurm) = (Site::of("alice"), Slurm::start(&[8; 3], rules));
        let job = slurm.submit("bob", "-t 60", 0);
        wait_for("a job to finish", 60, || slurm.job_state(job) == "COMPLETED");
        assert_has(&site.error("--batch slurm advise"), &["too short", "1 job"]);

        let file = "/var/log/slurm/jobcomp";
        let record = fs::read_to_string(file).unwrap();
        let copy = |(job, at): (usize, Timestamp)| {
            let time = |after| (at + SignedDuration::from_secs(after)).strftime("%FT%T");
            let pair = |pair: &str| match pair.split_once('=').map(|(key, _)| key) {
                Some("JobId") => format!("JobId={job}"),
                Some(key @ ("SubmitTime" | "EligibleTime" | "StartTime")) => {
                    format!("{key}={}", time(0))
                }
                Some("EndTime") => format!("EndTime={}", time(RUN_TIME)),
                _ => pair.to_owned(),
            };
            Vec::from_iter(record.split(' ').map(pair)).join(" ")
        };
        fs::write(file, String::from_iter(submit_times().enumerate().map(copy))).unwrap();
        let advice = site.json("--batch slurm advise");
        assert_eq!((&advice["scheduler"], advised(&advice)), (&json!("slurm"), vec!["sleep"]));
        assert_has(advice["levers"][0]["reason"].as_str().unwrap(), &["The scheduler spreads"]);
        assert_has(advice["config"].as_str().unwrap(), &["age = 7"]);

        let listings =
            ["scontrol show nodes", "sinfo -N -l", "scontrol --json show nodes", "sinfo --json"];
        let has_json = !slurm.run("sinfo -V").contains("22.05");
        for listing in
            listings.into_iter().filter(|listing| has_json || !listing.contains("--json"))
        {
            site.write("nodes", slurm.run(listing));
            let played = site.json(&format!("simulate --trace {file} --farm nodes"));
            assert_eq!((&played["nodes"], &played["cores"]), (&json!(3), &json!(24)), "{listing}");
        }
    });
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_slurmdbd_gives_jobs_with_their_nodes_and_time_limits() {
    live(|| {
        let (site, slurm) = (Site::new(), Slurm::start(&[2; 2], Slurm::ACCOUNTING));
        slurm.submit("bob", "-N2 -n4 -t 5", 1);
        wait_for("its record", 90, || slurm.run("sacct -a -X -n -o State").contains("COMPLETED"));
        assert_has(&site.error("--batch slurm advise"), &["too short", "1 job"]);
        let columns = polder_formats::slurm::SACCT_COLUMNS;
        let mut export = std::process::Command::new("sacct");
        site.write("history", output_of(export.args(["-a", "-X", "-P", "-o", columns])));
        let played = site.json("simulate --trace history --farm 2x2");
        assert_eq!((&played["scheduler"], &played["jobs_read"]), (&json!("slurm"), &json!(1)));
        assert!(!played["notes"].to_string().contains("no time limit"), "{played}");
    });
}
