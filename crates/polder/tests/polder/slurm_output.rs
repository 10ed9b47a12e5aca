//! Output that today's Slurm cannot be made to print, from stand-ins for its tools.

use crate::program::{Site, assert_has, write_script};

/// polder names the mark that ends each row.
const LISTER: &str = r#"format=${SQUEUE_FORMAT2:-$4}
tr '|' '\037' <"$0.rows" | sed "s/\$/${format##*:}/""#;

fn node(name: &str, state: &str) -> String {
    format!("{name}|main*|{state}|1/7/0/8|8192|1024|0|(null)|(null)|(null)|none\n")
}

fn job(id: u32, state: &str, nodes: &str, reason: &str) -> String {
    format!(
        "{id}|N/A|{id}|N/A|N/A|1|1|1|0|N/A|N/A|*:*:*|N/A|0|0|0|N/A|N/A|N/A|\
         {state}|{nodes}|cpu=1,mem=1G,node=1|1|1G|0|OK|1:00:00|1700000000|1700000000|\
         1700000000|1|alice|main|(null)|{reason}|(null)|N/A|N/A|N/A|(null)|(null)|||physics|fit\n"
    )
}

fn cluster(nodes: &[String], jobs: &[String]) -> Site {
    let site = Site::new().with("POLDER_BATCH", "slurm");
    write_script(&site.path("bin/scontrol"), "[ $2 != config ] || echo 'SLURM_VERSION = 24.11.5'");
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
