//! `polder run` as a process: its lock, its signals and its journal, with stand-in tools.

use polder_lab::wait_for;

use crate::program::{Site, assert_has, write_script};

fn site_whose_tools(script: &str) -> Site {
    let site = Site::new();
    for tool in ["condor_status", "condor_q"] {
        write_script(&site.path("bin").join(tool), script);
    }
    site
}

const ARE_DOWN: &str = "echo 'Failed to connect to the collector' >&2; exit 1";

#[test]
fn without_the_tools_run_and_check_say_so() {
    let site = Site::new();
    assert_has(&site.error("run"), &["condor_status was not found", "tools_dir"]);
    let check = site.run("check");
    assert_eq!(check.code, Some(1));
    assert_has(&check.stdout, &["FAULT", "To mend"]);
}

#[test]
fn a_second_copy_is_refused_until_the_first_has_stopped() {
    let site = site_whose_tools(ARE_DOWN);
    let mut first = site.start("run --act --interval 1s");
    assert_has(&site.error("run --act"), &["already running"]);
    first.kill();
    assert!(site.start("run --act").is_running());
}

#[test]
fn a_pool_that_is_down_leaves_polder_running_with_stale_data() {
    let site = site_whose_tools(ARE_DOWN);
    let mut daemon = site.start("run --act --interval 1s");
    let first = site.json("status");
    assert_eq!((&first["running"], &first["stale"]), (&true.into(), &true.into()));
    wait_for("another cycle", 30, || site.json("status")["at"] != first["at"]);
    assert_has(&site.ok("status"), &["stale", "Failed to connect"]);
    assert!(daemon.terminate().success());
    assert_eq!(daemon.log().matches("Failed to connect").count(), 1, "it is logged once");
}

#[test]
fn sigterm_stops_polder_cleanly_even_while_a_tool_hangs() {
    let site = site_whose_tools("[ -e hang ] || exit 1; echo $$ >tool.pid; exec sleep 600");
    let mut daemon = site.start("run --act --interval 1s");
    site.write("hang", "");
    let tool = || std::fs::read_to_string(site.path("tool.pid")).unwrap_or_default();
    wait_for("a tool to hang", 30, || tool().ends_with('\n'));
    assert!(daemon.terminate().success());
    assert!(
        !std::path::Path::new("/proc").join(tool().trim()).exists(),
        "the tool was left behind"
    );
    assert!(!site.path("state/control.sock").exists());
}

#[test]
fn a_pause_reaches_the_loop_and_survives_its_restart() {
    let site = site_whose_tools(ARE_DOWN);
    assert_has(&site.error("pause"), &["never run", "--state-dir"]);
    let mut daemon = site.start("run --act --interval 1h");
    assert_eq!(site.json("pause")["running"], true);
    daemon.kill();

    let mut daemon = site.start("run --act --interval 1h");
    assert_eq!(site.json("status")["paused"], true);
    daemon.terminate();
    assert_eq!(site.json("resume")["running"], false);
    assert_eq!(site.json("status")["paused"], false);
}

#[test]
fn a_damaged_journal_stops_polder_and_is_left_as_it_is() {
    let site = site_whose_tools(ARE_DOWN);
    site.start("run").terminate();
    let mut bytes = std::fs::read(site.path("state/journal.sqlite")).unwrap();
    bytes[4096..].fill(0xff);
    for content in [&bytes[..], b"this was never a database, whatever its name says"] {
        site.write("state/journal.sqlite", content);
        assert_has(&site.error("run --act"), &["journal.sqlite is damaged", "move it aside"]);
        assert_has(&site.run("check").stdout, &["journal.sqlite is damaged"]);
        assert_eq!(std::fs::read(site.path("state/journal.sqlite")).unwrap(), content);
    }
}
