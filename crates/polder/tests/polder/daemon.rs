//! `polder run` as a process: its lock, its signals and its journal, with stand-in tools.

use std::fs;

use polder_lab::wait_for;

use crate::browser::get;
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
    assert_has(&check.stdout, &["FAULT", "To fix"]);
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
    let tool = || fs::read_to_string(site.path("tool.pid")).unwrap_or_default();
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
    let mut bytes = fs::read(site.path("state/journal.sqlite")).unwrap();
    bytes[4096..].fill(0xff);
    for content in [&bytes[..], b"this was never a database, whatever its name says", b""] {
        site.write("state/journal.sqlite", content);
        assert_has(&site.error("run --act"), &["journal.sqlite is damaged", "polder reset"]);
        assert_has(&site.run("check").stdout, &["journal.sqlite is damaged"]);
        assert_eq!(fs::read(site.path("state/journal.sqlite")).unwrap(), content);
    }
}

#[test]
fn a_lost_journal_is_no_new_installation_and_reset_starts_paused_under_the_same_name() {
    let site = site_whose_tools(ARE_DOWN);
    site.start("run").terminate();
    let owner = || fs::read_to_string(site.path("state/owner")).unwrap();
    let first = owner();
    assert_has(&site.error("reset"), &["no journal is damaged"]);
    fs::remove_file(site.path("state/journal.sqlite")).unwrap();
    assert_has(&site.error("run --act"), &["journal.sqlite has gone", "polder reset"]);
    site.write("state/journal.sqlite", "rubbish");
    assert_has(&site.ok("reset"), &["damaged-1", "forgotten what was spent"]);
    assert_eq!(fs::read(site.path("state/damaged-1/journal.sqlite")).unwrap(), b"rubbish");
    let mut daemon = site.start("run --act");
    assert_eq!((&site.json("status")["paused"], owner()), (&true.into(), first.clone()));
    daemon.terminate();

    // Its machines and holds bear this name, so it must outlive the whole folder.
    fs::remove_dir_all(site.path("state")).unwrap();
    site.start("run").terminate();
    assert_eq!(owner(), first);
}

#[test]
fn a_state_folder_that_is_deleted_or_emptied_under_the_loop_is_put_back() {
    let site = site_whose_tools(ARE_DOWN);
    let mut daemon = site.start("run --act --interval 1s");
    site.ok("pause");
    let losses: [&dyn Fn(); 2] = [&|| fs::remove_dir_all(site.path("state")).unwrap(), &|| {
        fs::remove_file(site.path("state/journal.sqlite")).unwrap()
    }];
    for (earlier, lose) in losses.into_iter().enumerate() {
        lose();
        wait_for("polder to notice", 30, || {
            daemon.log().matches("it has put them back").count() > earlier
        });
        site.await_output("status", &["paused"]);
        assert_has(&site.error("run --act"), &["already running"]);
    }
    assert!(daemon.terminate().success());
    let _daemon = site.start("run --act");
    assert_eq!(site.json("status")["paused"], true);
}

#[test]
fn with_the_pool_down_from_the_start_no_figure_is_given_as_zero() {
    let site = site_whose_tools(ARE_DOWN);
    let daemon = site.start("run --act --interval 1s");
    assert_has(&site.ok("status"), &["Farm: unknown"]);
    let page = |path: &str| get(&format!("{}/{path}", daemon.dashboard())).1;
    wait_for("the first cycle's pages", 30, || page("metrics").contains("polder_stale 1"));
    for name in ["polder_cores{", "polder_waiting_jobs{", "\npolder_pool_nodes "] {
        assert!(!page("metrics").contains(name), "{name}");
    }
    assert_has(&page(""), &["the pool does not answer"]);
    assert_has(&page("queue"), &["it is not known whether"]);
}
