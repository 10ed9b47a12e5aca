//! Output that Slurm cannot be made to print, or only slowly, from stand-ins for its tools.

use crate::program::{Site, assert_has, write_script};

/// polder names the mark that ends each row.
const LISTER: &str = r#"format=${SQUEUE_FORMAT2:-$4}
tr '|' '\037' <"$0.rows" | sed "s/\$/${format##*:}/""#;

/// What it shows of each kind of thing is in a file.
const CONTROLLER: &str = r#"for word; do [ ! -f "$0.$word" ] || cat "$0.$word"; done"#;
const CONFIG: &str = "SLURM_VERSION = 24.11.5\nSchedulerType = sched/backfill\n";

fn node(name: &str, state: &str) -> String {
    format!("{name}|main*|{state}|1/7/0/8|8192|1024|0|(null)|(null)|(null)|none\n")
}

fn job(id: u32, state: &str, nodes: &str, reason: &str) -> String {
    format!(
        "{id}|N/A|{id}|N/A|N/A|1|1|1|0|N/A|N/A|*:*:*|N/A|0|0|0|N/A|N/A|N/A|\
         {state}|{nodes}|(null)|cpu=1,mem=1G,node=1|1|1G|0|OK|1:00:00|1700000000|1700000000|\
         1700000000|1|alice|main|(null)|{reason}|(null)|N/A|N/A|N/A|(null)|(null)|||physics|fit\n"
    )
}

fn cluster(nodes: &[String], jobs: &[String]) -> Site {
    let site = Site::new().with("POLDER_BATCH", "slurm");
    write_script(&site.path("bin/scontrol"), CONTROLLER);
    site.write("bin/scontrol.config", CONFIG);
    for (tool, rows) in [("bin/sinfo", nodes), ("bin/squeue", jobs)] {
        write_script(&site.path(tool), LISTER);
        site.write(&format!("{tool}.rows"), rows.concat());
    }
    site
}

#[test]
fn unknown_states_and_reasons_are_reported_and_the_rest_is_still_read() {
    let site = cluster(
        &[node("n1", "mixed"), node("n2", "mixed+dozing")],
        &[
            job(1, "RUNNING", "n1", "None"),
            job(2, "PENDING", "", "Resources"),
            job(3, "PENDING", "", "MoonPhase"),
            job(4, "MUSING", "", "None"),
        ],
    );
    let plan = site.json("plan");
    assert_eq!((&plan["farm"]["waiting_jobs"], &plan["stale"]), (&1.into(), &false.into()));
    assert_eq!(plan["farm"]["cores"]["free"], 7);
    assert_has(&site.ok("plan"), &["unknown state \"dozing\"", "MoonPhase", "MUSING"]);
    assert_has(&site.ok("why 3"), &["MoonPhase"]);
}

#[test]
fn a_throttled_arrays_lowest_task_is_the_one_that_is_demand() {
    let task = |id, index| {
        job(id, "PENDING", "", "Priority").replacen(
            &format!("{id}|N/A|"),
            &format!("7|{index}|"),
            1,
        )
    };
    let site = cluster(&[node("n1", "mixed")], &[task(7, "3%1"), task(9, "2")]);
    assert_has(&site.ok("why 7_2"), &["is waiting"]);
    assert_has(&site.ok("why 7_3"), &["throttle"]);
}

#[test]
fn a_preference_that_may_replace_the_constraint_is_not_guessed_at() {
    let both = job(2, "PENDING", "", "Priority").replace("(null)|(null)|||", "ib|intel|||");
    let site = cluster(&[node("n1", "mixed")], &[both]);
    assert_has(&site.ok("why 2"), &["does not understand", "--prefer"]);
}

fn with_cores(job: String, cores: u32) -> String {
    job.replacen("|1|1|1|0|", &format!("|1|{cores}|{cores}|0|"), 1)
        .replace("cpu=1,", &format!("cpu={cores},"))
}

fn fate(site: &Site, id: u32) -> String {
    let answer = site.json(&format!("why {id}"));
    answer["waiting"][0]["fate"]["kind"]
        .as_str()
        .or(answer["job"]["cause"].as_str())
        .expect("it has a fate or a cause")
        .into()
}

#[test]
fn a_job_is_left_to_backfill_only_if_that_has_a_plan_for_it_and_no_smaller_job_outranks_it() {
    let ranked = |job: String, priority| job.replace("|1|alice|", &format!("|{priority}|alice|"));
    let fate = |planned_nodes: &str, waiting: u32, running: u32| {
        let wide = ranked(with_cores(job(1, "PENDING", "", "Resources"), 8), 5)
            .replace("PENDING||(null)", &format!("PENDING||{planned_nodes}"));
        let site = cluster(
            &[node("n1", "mixed")],
            &[
                wide,
                ranked(job(2, "PENDING", "", "Priority"), waiting),
                ranked(job(3, "RUNNING", "n1", "None"), running),
            ],
        );
        site.write("polder.toml", "[holds]\nenabled = true\nmax_idle_cores = 8\n");
        site.write("bin/scontrol.partition", "PartitionName=main State=UP PriorityTier=1\n");
        fate(&site, 1)
    };
    assert_eq!(fate("n1", 4, 4), "left_to_backfill");
    for (planned_nodes, waiting, running) in [("(null)", 4, 4), ("n1", 5, 4), ("n1", 4, 6)] {
        assert_ne!(fate(planned_nodes, waiting, running), "left_to_backfill");
    }
}

#[test]
fn a_cap_counts_other_partitions_jobs_only_until_its_own_has_run_one() {
    let fate_beside = |partition: &str| {
        let site = cluster(
            &[node("n1", "mixed")],
            &[
                job(1, "RUNNING", "n1", "None").replace("|main|", "|other|"),
                job(2, "COMPLETED", "n1", "None").replace("|main|", &format!("|{partition}|")),
                with_cores(job(3, "PENDING", "", "Resources"), 4),
            ],
        );
        site.write("bin/scontrol.partition", "PartitionName=main State=UP MaxCPUsPerNode=4\n");
        site.write("bin/scontrol.node", "NodeName=n1 CPUEfctv=7 Sockets=1 CoresPerSocket=8\n");
        fate(&site, 3)
    };
    assert_eq!([fate_beside("main"), fate_beside("other")], ["free_room", "limit"]);
}

#[test]
fn memory_per_cpu_counts_for_every_cpu_that_a_job_of_one_is_given() {
    for (key, expected) in [("MinMemoryCPU", 2048), ("MinMemoryNode", 1024)] {
        let site = cluster(&[node("n1", "mixed")], &[job(2, "PENDING", "", "Priority")]);
        site.write("bin/scontrol.config", format!("{CONFIG}SelectTypeParameters = CR_CORE_MEMORY"));
        site.write("bin/scontrol.node", "NodeName=n1 Sockets=1 CoresPerSocket=4\n");
        let record =
            format!("JobId=2 JobName=fit JobState=PENDING  AllocNode:Sid=a:1 NumNodes=1 {key}=1G");
        site.write("bin/scontrol.job", record);
        assert_eq!(site.json("why 2")["waiting"][0]["request"]["memory_mib"], expected);
    }
}

#[test]
fn a_jobs_own_memory_is_found_behind_the_default_for_each_gpu() {
    let with_total = |id, total: &str| {
        job(id, "PENDING", "", "Priority")
            .replace("N/A|N/A|N/A|PENDING", "N/A|gpu:3000|N/A|PENDING")
            .replace("mem=1G,node=1|1|1G", &format!("mem={total},node=1|1|3000M"))
            .replace("Priority|(null)|N/A", "Priority|(null)|gres/gpu:1")
    };
    let site = cluster(
        &[node("n1", "mixed").replace("(null)|(null)|none", "gpu:2|gpu:0|none")],
        &[with_total(1, "100M"), with_total(2, "5000M"), with_total(3, "8192M")],
    );
    let memory = "SelectTypeParameters = CR_CORE_MEMORY\nDefMemPerCPU = 100";
    site.write("bin/scontrol.config", format!("{CONFIG}{memory}"));
    for (id, expected) in [(1, 3000), (2, 5000)] {
        assert_eq!(
            site.json(&format!("why {id}"))["waiting"][0]["request"]["memory_mib"],
            expected
        );
    }
    assert_eq!(fate(&site, 3), "not_understood");
}

#[test]
fn a_job_may_have_what_the_system_leaves_of_a_socket() {
    let site = cluster(
        &[node("n1", "mixed").replace("1/7/", "4/4/")],
        &[with_cores(job(1, "RUNNING", "n1", "None"), 4), job(2, "PENDING", "", "None")],
    );
    site.write("bin/scontrol.config", format!("{CONFIG}SelectTypeParameters = CR_SOCKET_MEMORY"));
    site.write("bin/scontrol.node", "NodeName=n1 CPUEfctv=7 Sockets=2 CoresPerSocket=4\n");
    assert_eq!(fate(&site, 2), "free_room");
}

#[test]
fn why_gives_a_jobs_whole_name_and_does_not_say_that_one_too_large_waits() {
    let named = job(2, "PENDING", "", "Priority").replace("|fit\n", "|n20\n");
    let vast = job(3, "PENDING", "", "Resources")
        .replace("cpu=1,mem=1G,node=1|1|", "cpu=2,mem=2G,node=2|2|");
    let site = cluster(&[node("n1", "mixed")], &[named, vast]);
    assert_has(&site.ok("why 2"), &[r#"alice in physics "n20""#]);
    assert_has(
        &site.ok("why 3"),
        &["job 3 cannot start on this farm; 1 of 1 node would take one part"],
    );
}

#[test]
fn a_listing_that_fails_or_is_cut_short_is_no_empty_farm() {
    let site = cluster(&[node("n1", "mixed")], &[]);
    let doubt = "an unknown number waiting";
    for tool in ["squeue", "sinfo"] {
        for (script, cause) in
            [("echo 'Socket timed out' >&2; exit 1", "Socket timed out"), ("echo 1", "cut short")]
        {
            write_script(&site.path(&format!("bin/{tool}")), script);
            match tool {
                "squeue" => assert_has(&site.ok("plan"), &[doubt, "stale", cause]),
                _ => assert_has(&site.error("plan"), &[tool, cause]),
            }
        }
    }
}
