//! The commands that need no pool: `demo`, `simulate`, and `plan` on saved output.

use std::fs;
use std::os::unix::fs::symlink;

use polder_lab::corpus;

use crate::program::{Site, assert_has};

const SCENARIO: &str = r#"farm = "4x16"
duration = "10h"
sources = [
  { backlog = "100%", classes = [{ owner = "small", median = "30m", sigma = 0.5 }] },
  { load = "30%", starts = "2h", classes = [{ owner = "wide", cores = 8, median = "1h", sigma = 0.3 }] },
]"#;

/// A 16-core worker as `condor_status -long` prints it, running single-core jobs on `busy` cores.
fn slot(name: &str, busy: usize) -> String {
    let list = |value: &str| vec![value; busy].join(",");
    format!(
        "MyType = \"Machine\"\nName = \"slot1@{name}\"\nMachine = \"{name}\"\nSlotID = 1\n\
         MyCurrentTime = 1800000000\nState = \"Unclaimed\"\nPartitionableSlot = true\n\
         Requirements = TARGET.RequestCpus <= Cpus\nCpus = {}\nTotalSlotCpus = 16\n\
         Memory = {}\nTotalSlotMemory = 32768\nDisk = 9000000\nTotalSlotDisk = 9000000\n\
         ChildCpus = {{{}}}\nChildMemory = {{{}}}\n\n",
        16 - busy,
        (16 - busy) * 2048,
        list("1"),
        list("2048")
    )
}

fn job(cluster: u32, cores: u32, status: u32) -> String {
    format!(
        "MyType = \"Job\"\nClusterId = {cluster}\nProcId = 0\nJobStatus = {status}\nJobUniverse = 5\nOwner = \"alice\"\n\
         RequestCpus = {cores}\nRequestMemory = 2048\nRequestDisk = 1024\nRequirements = TARGET.Cpus >= RequestCpus\n\n"
    )
}

fn saved_pool() -> Site {
    let site = Site::new();
    site.write("nodes", slot("n1.test", 16) + &slot("n2.test", 11));
    site.write("queue", job(1, 8, 1) + &job(2, 8, 5) + &job(3, 64, 1));
    site
}

#[test]
fn plan_explains_saved_output() {
    let site = saved_pool();
    let text = site.ok("plan --nodes nodes --queue queue");
    assert_has(
        &text,
        &["hold 8 cores on n2.test", "no node matches", "1 job on hold", "polder setup worker"],
    );
    let plan = site.json("plan --nodes nodes --queue queue");
    assert_eq!(plan["actions"].as_array().unwrap().len(), 1);
    assert_eq!(plan["actions"][0]["reason"]["gathering"], 1);
    let farm = &plan["farm"];
    assert_eq!((&farm["cores"]["busy"], &farm["cores"]["held"]), (&27.into(), &0.into()));
    assert_eq!(farm["supposed_held_cores"], 5);
    polder_lab::output_of(std::process::Command::new("gzip").arg("-k").arg(site.path("nodes")));
    assert_eq!(site.json("plan --nodes nodes.gz --queue queue")["farm"], plan["farm"]);
    assert_has(&site.error("plan --nodes queue --queue nodes"), &["swap"]);
    assert!(!site.path("state").exists());
}

#[test]
fn a_wide_job_wakes_a_listed_machine_and_then_needs_no_hold() {
    let site = saved_pool();
    site.write(
        "pcs.csv",
        "Name;MAC;Cores;RAM (GB)\r\npc1;52-54-00-00-00-01;4;8\r\npc2;52-54-00-00-00-02;8;16\r\n",
    );
    site.write(
        "polder.toml",
        "[power]\ninventory_files = [\"pcs.csv\"]\nmachines = [{ names = [\"pc*\"] }]",
    );
    let text = site.ok("plan --nodes nodes --queue queue");
    assert_has(&text, &["wake pc2"]);
    assert_eq!(
        site.json("plan --nodes nodes --queue queue")["actions"].as_array().unwrap().len(),
        1,
        "{text}"
    );
}

#[test]
fn status_says_how_soon_each_node_could_free_some_cores() {
    let site = saved_pool();
    let nodes = &site.json("status --cores 8 --nodes nodes --queue queue")["nodes"];
    assert_eq!(nodes[0]["node"], "n2.test");
    // With no history a job has 8 h left, so 3 of 11 end in 8 x (1/11 + 1/10 + 1/9) = 2.4 h.
    let hours = nodes[0]["ready_in_s"].as_f64().unwrap() / 3600.0;
    assert!((2.2..2.7).contains(&hours), "{hours}");
    assert_has(
        &site.error("status --cores 17 --nodes nodes --queue queue"),
        &["the largest takes 16"],
    );
}

#[test]
fn the_demo_shows_what_each_lever_saves() {
    let demo = Site::new().json("demo");
    let figure = |play: &str, key: &str| demo[play][key].as_f64().unwrap();
    assert!(figure("holds", "wide_wait_mean_s") < figure("no_lever", "wide_wait_mean_s"), "{demo}");
    assert!(figure("power", "electricity_kwh") < figure("holds", "electricity_kwh"), "{demo}");
    assert!(figure("cloud", "wait_mean_s") < figure("power", "wait_mean_s"), "{demo}");
    assert_eq!(
        (figure("cloud", "jobs_killed"), demo["decisions"].as_array().unwrap().len()),
        (0.0, 4)
    );
}

#[test]
fn compare_lists_every_policy_with_its_published_and_swept_settings() {
    let site = Site::new();
    site.write("small.toml", SCENARIO);
    let result = site.json("simulate --scenario small.toml --seed 7 --compare");
    let runs = result["runs"].as_array().unwrap();
    for (policy, setting) in [
        ("polder", "default"),
        ("defrag", "published"),
        ("ral", "published"),
        ("mcfloat", "published"),
    ] {
        let theirs: Vec<_> = runs.iter().filter(|run| run["policy"] == policy).collect();
        assert!(theirs.len() >= 3 && theirs[0]["setting"] == setting, "{policy}");
        assert!(
            theirs[0]["waste_pct"].as_f64().unwrap() > 0.0
                && theirs[0]["wide_wait_mean_s"].is_number()
        );
    }
    assert_eq!((&runs[0]["policy"], &runs[0]["waste_pct"]), (&"none".into(), &0.0.into()));
    assert_has(
        &site.ok("simulate --scenario small.toml --compare"),
        &["Waits by width", "To match polder's mean wide wait"],
    );
}

#[test]
fn a_trace_is_played_on_a_listed_or_a_saved_farm() {
    let site = saved_pool();
    site.write(
        "jobs.csv",
        "submit,runtime,cores\n1700000000,600,1\n1700000010,600,16\n1700000020,600,40\n",
    );
    let listed = site.json("simulate --trace jobs.csv --farm 2x16");
    assert_eq!((&listed["jobs_read"], &listed["jobs_skipped"]), (&2.into(), &1.into()));
    assert_eq!(site.json("simulate --trace jobs.csv --farm nodes"), listed);
}

#[test]
fn bad_input_to_simulate_names_its_cause() {
    let site = Site::new();
    site.write("wide.csv", "submit,runtime,cores\n1700000000,600,64\n");
    site.write("notes.txt", "nothing like a trace\n");
    site.write("bad.toml", SCENARIO.replace("duration", "length"));
    assert_has(
        &site.error("simulate --trace wide.csv --farm 2x16"),
        &["wide.csv", "64 cores", "16 cores"],
    );
    assert_has(&site.error("simulate --trace notes.txt --farm 2x16"), &["notes.txt", "format"]);
    assert_has(&site.error("simulate --trace wide.csv --farm lots"), &["--farm", "96x32"]);
    assert_has(&site.error("simulate --scenario grid"), &["grid-32"]);
    assert_has(&site.error("simulate --scenario bad.toml"), &["bad.toml:2: length: unknown field"]);
    assert_has(&site.error("simulate --scenario grid-32 --farm 10x4"), &["fits no node"]);
    assert_has(&site.run("simulate --scenario grid --json").stdout, &["{\n  \"error\": "]);
}

#[test]
#[ignore = "needs POLDER_CORPUS"]
fn corpus_traces_and_saved_pools_are_played_and_planned() {
    let site = Site::new();
    for (file, read) in
        [("traces/torque-20130819.acct", 234), ("traces/lapis-htcondor-jobs.csv", 17)]
    {
        std::fs::copy(corpus(file), site.path("trace")).unwrap();
        let result = site.json("simulate --trace trace --farm 8x80");
        assert_eq!(result["jobs_read"], read);
        assert_eq!(result["runs"][1]["wide_never_started"], 0);
    }
    std::fs::copy(corpus("ads/uw-8.2.6-pslot-status.long"), site.path("nodes")).unwrap();
    std::fs::copy(corpus("ads/testpool-9.7.0-q.json"), site.path("queue")).unwrap();
    let farm = &site.json("plan --nodes nodes --queue queue")["farm"];
    assert_eq!(
        (&farm["cores"]["busy"], &farm["running_jobs"], &farm["waiting_jobs"]),
        (&4.into(), &4.into(), &14.into())
    );
}

#[test]
fn a_scenario_with_a_cloud_compares_polder_with_gcpm() {
    let site = Site::new();
    let tokyo = include_str!("../../../sim/scenarios/tokyo.toml");
    let is_time = |line: &&str| line.starts_with("duration") || line.starts_with("warm_up");
    let rest: Vec<_> = tokyo.lines().filter(|line| !is_time(line)).collect();
    site.write("short.toml", format!("duration = '3h'\nwarm_up = '0s'\n{}", rest.join("\n")));
    let compared = site.json("simulate --scenario short.toml --compare");
    for policy in ["gcpm", "polder"] {
        let runs = compared["runs"].as_array().unwrap();
        let run = runs.iter().find(|run| run["policy"] == policy).unwrap();
        for figure in ["usd_per_finished_core_hour", "finished_core_hours", "preempted_core_hours"]
        {
            assert!(run[figure].as_f64().unwrap() > 0.0, "{figure} of {run}");
        }
    }
}

const TRACE: &str = "submit,run_time,cores\n0,600,1\n60,600,2\n";

#[test]
fn no_result_replaces_an_input_by_any_path_to_it() {
    let site = saved_pool();
    fs::create_dir(site.path("sub")).unwrap();
    let config = "[power]\ninventory_files = [\"sub/machines.csv\"]\n\
                  [[power.machines]]\nnames = [\"lab-*\"]\nwake = \"command\"\nwake_command = [\"sh\", \"wake.sh\"]\n";
    let inputs = [
        ("t.csv", TRACE, "read as --trace"),
        ("nodes", &slot("n1.test", 0), "read as --farm"),
        ("polder.toml", config, "is the config"),
        ("sub/machines.csv", "name\nlab-1\n", "names in power.inventory_files"),
        ("wake.sh", "true\n", "names in power.machines.wake_command"),
    ];
    for (name, text, _) in inputs {
        site.write(name, text);
    }
    for (number, (name, text, role)) in inputs.into_iter().enumerate() {
        let (soft, hard) = (format!("soft{number}"), format!("hard{number}"));
        symlink(name, site.path(&soft)).unwrap();
        fs::hard_link(site.path(name), site.path(&hard)).unwrap();
        let whole = site.path(name).display().to_string();
        for path in [name, &format!("./sub/../{name}"), &whole, &soft, &hard] {
            for option in ["--csv", "--html"] {
                let command = format!("simulate --trace t.csv --farm nodes {option} {path}");
                assert_has(&site.error(&command), &["would overwrite", role]);
            }
        }
        assert_eq!(fs::read_to_string(site.path(name)).unwrap(), text);
    }
    site.write("own.toml", SCENARIO);
    assert_has(&site.error("simulate --scenario own.toml --html own.toml"), &["as --scenario"]);
    assert_has(&site.error("plan --nodes nodes --queue t.csv --export nodes"), &["as --nodes"]);
    assert_has(&site.error("report --csv polder.toml"), &["is the config"]);
}

#[test]
fn no_result_replaces_the_journal_or_another_result() {
    let site = Site::new();
    site.write("t.csv", TRACE);
    let simulate = |files: &str| format!("simulate --trace t.csv --farm 1x4 {files}");
    fs::create_dir(site.path("state")).unwrap();
    site.write("state/journal.sqlite", "kept");
    for name in ["journal.sqlite", "journal.sqlite-wal", "lock"] {
        assert_has(&site.error(&simulate(&format!("--csv state/{name}"))), &["the journal"]);
    }
    symlink("out", site.path("link")).unwrap();
    for files in ["--html out --csv ./out", "--html link --csv out"] {
        assert_has(&site.error(&simulate(files)), &["would overwrite the result of --html"]);
    }
    assert_has(&site.error(&simulate("--html out --csv no/out")), &["cannot write no/out"]);
    assert!(!site.path("out").exists());

    // An earlier result may be replaced, and a device takes any number.
    for files in ["--csv state/out", "--csv state/out", "--html /dev/null --csv /dev/null"] {
        site.ok(&simulate(files));
    }
}
