//! `polder run` as a service: systemd's protocol, reloading, JSON logs, and replaying a cycle.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use polder_lab::wait_for;
use serde_json::Value;

use crate::dashboard::starved_farm;
use crate::program::{Site, assert_has, signal};

#[test]
fn it_reports_to_systemd_and_a_reload_keeps_the_old_config_if_the_new_is_wrong() {
    let (site, fake) = starved_farm();
    let (path, config) =
        (site.path("notify"), fs::read_to_string(site.path("polder.toml")).unwrap());
    let systemd = UnixDatagram::bind(&path).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let hear = |state: &str| {
        let mut bytes = [0; 200];
        while let length = systemd.recv(&mut bytes).unwrap()
            && !String::from_utf8_lossy(&bytes[..length]).contains(state)
        {}
    };
    let site = site.with("NOTIFY_SOCKET", path);
    let mut polder = site.start("--json run --act --interval 1h");
    ["READY=1", "WATCHDOG=1"].into_iter().for_each(hear);
    let held =
        || fake.state().nodes.iter().filter(|node| node.properties.contains(&"mc".into())).count();
    let reload = |text: String| {
        site.write("polder.toml", text);
        signal("HUP", polder.id());
        ["RELOADING=1", "READY=1", "WATCHDOG=1"].into_iter().for_each(hear);
        held()
    };
    assert_eq!(reload(format!("{config}enabled = maybe")), 1);
    assert_eq!(reload(format!("batch = 'slurm'\n{config}")), 1);
    assert_eq!(reload(config.clone()), 1);
    assert_eq!(reload(format!("{config}enabled = false")), 0);
    assert!(polder.terminate().success());
    hear("STOPPING=1");

    let log = polder.log();
    assert_has(&log, &["the old config stays", "polder.toml:7", "only at a restart", "read again"]);
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let of_kind = |kind: &str| {
        lines.iter().filter(|line| line["action"] == kind && line["node"].is_string()).count()
    };
    assert_eq!((of_kind("hold"), of_kind("release")), (1, 1), "{log}");
}

#[test]
fn a_config_that_has_gone_or_was_emptied_never_brings_the_defaults() {
    let (site, fake) = starved_farm();
    let config = fs::read_to_string(site.path("polder.toml")).unwrap() + "enabled = false";
    site.write("polder.toml", &config);
    let mut polder = site.start("run --act --interval 1s");
    fs::remove_file(site.path("polder.toml")).unwrap();
    signal("HUP", polder.id());
    polder.await_log(&["the old config stays", "polder.toml has gone"]);
    site.write("polder.toml", "\n");
    signal("HUP", polder.id());
    polder.await_log(&["polder.toml is empty"]);
    assert!(polder.terminate().success() && !polder.log().contains("read again"));
    assert_has(&site.error("run --act"), &["the last run with this state folder had the config"]);
    assert!(fake.state().nodes.iter().all(|node| node.properties.contains(&"el9".into())));
}

#[test]
fn an_exported_cycle_gives_the_same_plan_where_there_is_no_farm() {
    let (site, _fake) = starved_farm();
    let planned = site.json("plan --export cycle.gz");
    wait_for("the clock to move on", 5, || site.json("plan")["at"] != planned["at"]);
    let (laptop, export) = (Site::new(), fs::read(site.path("cycle.gz")).unwrap());
    laptop.write("cycle.gz", &export);
    let replayed = laptop.json("plan --replay cycle.gz");
    assert_eq!(planned["actions"][0]["action"], "hold");
    for key in ["actions", "holds", "waiting", "farm"] {
        assert_eq!(replayed[key], planned[key]);
    }
    laptop.write("other.toml", "[holds]\nenabled = false");
    assert_has(&laptop.ok("--config other.toml plan --replay cycle.gz"), &["No action is needed"]);

    laptop.write("cut.gz", &export[..export.len() - 9]);
    assert_has(&laptop.error("plan --replay cut.gz"), &["not a whole file"]);
    laptop.write("newer.json", r#"{"format": 2}"#);
    assert_has(&laptop.error("plan --replay newer.json"), &["newer polder"]);
}

/// `export_1.json` was written by `polder plan --export`, and unpacked. It is never edited.
#[test]
fn an_export_of_format_1_opens_and_one_that_does_not_fit_together_is_refused() {
    let (site, export) = (Site::new(), include_str!("export_1.json"));
    site.write("whole.json", export);
    assert_has(&site.ok("plan --replay whole.json"), &["hold 4 cores on n"]);
    let mut broken: Value = serde_json::from_str(export).unwrap();
    broken["snapshot"]["demand"][0]["class"] = 99.into();
    site.write("broken.json", broken.to_string());
    assert_has(&site.error("plan --replay broken.json"), &["do not fit together"]);
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let site = Site::new();
    for shell in ["bash", "zsh", "fish"] {
        assert_has(&site.ok(&format!("generate completions {shell}")), &["replay", "scratch"]);
    }
    site.ok("generate man pages");
    assert_has(&fs::read_to_string(site.path("pages/polder-job-submit.1")).unwrap(), &["sections"]);
}
