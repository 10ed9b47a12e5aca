//! A job runs what was asked for: all of its directory, within the limits that were given.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use polder_lab::output_of;

use super::laptop;
use crate::program::{Ran, assert_has, write_script};

#[test]
fn a_key_gives_its_job_only_for_the_very_same_request() {
    let site = laptop();
    site.analysis("echo one");
    site.write("list", "a\nb\n");
    site.write("cuts", "pt>20");
    site.ok("scratch put cuts");
    let submit = "job submit ana --key k --split list --input scratch:cuts --output ana/out/new --wait -- ./run.sh";
    let is_repeat = || assert_has(&site.ok(submit), &["That key was used for job 1"]);
    let is_refused = |why| assert_has(&site.error(submit), &["job 1 has that key", why]);
    site.ok(submit);
    is_repeat();

    site.analysis("echo two");
    is_refused("other files in its directory");
    site.analysis("echo one");
    is_repeat();
    site.write("ana/new", "");
    is_refused("other files in its directory");
    fs::remove_file(site.path("ana/new")).unwrap();
    site.write("list", "a\nc\n");
    is_refused("file list");
    site.write("list", "a\nb\n");
    let other_path = format!("{}:/opt/root/bin", site.path("bin").display());
    assert_has(&Ran::of(site.command(submit).env("PATH", other_path)).stderr, &["another PATH"]);
    is_repeat();
    site.write("cuts", "pt>30");
    site.ok("scratch put cuts");
    is_refused("its inputs have changed");
    assert_eq!(site.json("job list")["jobs"].as_array().unwrap().len(), 1);
}

#[test]
fn the_inputs_in_an_output_folder_are_packed_and_earlier_archives_are_not() {
    let site = laptop();
    site.analysis("find data -type f | sort");
    fs::create_dir_all(site.path("ana/data/2024")).unwrap();
    site.write("ana/data/2024/a.root", "");
    output_of(
        Command::new("tar")
            .args(["-czf", "data/run-1-1.tar.gz", "run.sh"])
            .current_dir(site.path("ana")),
    );
    let submit = "job submit ana --output ana/data --wait -- ./run.sh";
    assert!(!site.run(submit).stderr.contains("warning"));
    assert_has(&site.run(submit).stderr, &["leaves out 1 earlier result"]);
    for job in 1..=2 {
        assert_eq!(
            site.ok(&format!("job tail {job} 1")),
            "data/2024/a.root\ndata/run-1-1.tar.gz\n"
        );
    }
}

#[test]
fn a_time_needs_a_unit_and_is_shown() {
    let site = laptop();
    site.analysis("");
    for command in ["job submit ana --time 5 -- ./run.sh", "job retry 1 --time 5"] {
        let ran = site.run(command);
        assert_eq!(ran.code, Some(2));
        assert_has(&ran.stderr, &["write 5s, 5m, 5h or 5d"]);
    }
    assert_has(&site.ok("job submit ana --dry-run -- ./run.sh"), &["Each section may run for 4h."]);
    assert_has(
        &site.ok("job submit ana --time 1-00:00:00 --memory 1G --wait -- ./run.sh"),
        &["class large. Each section may run for 1d.", "1 core, 1 GiB, 1d, class large"],
    );
}

#[test]
fn a_retry_from_another_shell_and_config_runs_as_the_job_was_submitted() {
    let site = laptop();
    write_script(&site.path("bin/mailer"), r#"cat >>"$HOME/mail""#);
    site.write(
        "first.toml",
        "[mail]\nsendmail = 'bin/mailer'\n[jobs]\nclasses.tiny = { cpu = '1m', wall = '7m' }",
    );
    site.write("polder.toml", "[jobs]\nmax_output = '1MiB'");
    site.analysis(r#"echo $USER; head -c 2000000 /dev/urandom >large; [ -e "$HOME/mended" ]"#);
    let submit = "--config first.toml job submit ana --mail me@polder.test --wait -- ./run.sh";
    assert_eq!(Ran::of(site.command(submit).env("USER", "first")).code, Some(3));
    polder_lab::wait_for("the monitor to finish", 30, || {
        site.names_in("state/sections/active").is_empty()
    });
    site.write("mended", "");
    let retried = Ran::of(site.command("job retry 1 --wait").env("USER", "second"));
    assert_has(&(retried.stdout + &retried.stderr), &["is done", "7m, class tiny"]);
    assert_eq!(site.ok("job tail 1 1"), "first\n");
    polder_lab::wait_for("the mail", 30, || {
        fs::read_to_string(site.path("mail")).unwrap().contains("is done")
    });
}

#[test]
fn no_other_account_can_enter_the_records_or_scratch_space() {
    let site = laptop();
    site.analysis("");
    fs::create_dir(site.path("state")).unwrap();
    fs::set_permissions(site.path("state"), Permissions::from_mode(0o755)).unwrap();
    site.ok("job submit ana --wait -- ./run.sh");
    assert_eq!(site.names_in("state"), ["scratch", "sections"]);
    for folder in ["state/scratch", "state/sections"] {
        assert_eq!(fs::metadata(site.path(folder)).unwrap().permissions().mode() & 0o077, 0);
    }
}
