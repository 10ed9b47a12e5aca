//! Jobs on a machine that has no batch system.

use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use polder_lab::{MailServer, live, output_of, wait_for};
use serde_json::{Value, json};

use super::{ODD, laptop};
use crate::program::{Ran, Site, assert_has, signal, write_script};

#[test]
fn a_directory_runs_as_sections_and_each_comes_back() {
    let site = laptop();
    site.analysis(r#"echo "$1 $POLDER_SECTION of $POLDER_SECTIONS, $CUT"; ls -A >"list""#);
    site.write("ana/.polderignore", "*.root\r\n");
    site.write("ana/large.root", "");
    let said = site.ok("job submit ana --sections 9-10,12 --output ana/out --env CUT=pt{section} --wait -- ./run.sh {section}");
    assert_has(&said, &["3 sections on this machine", "Job 1 (ana) is done: 3 of 3 sections done"]);
    assert_eq!(site.names_in("ana/out"), ["ana-1-09.tar.gz", "ana-1-10.tar.gz", "ana-1-12.tar.gz"]);
    assert_eq!(site.unpacked("ana/out/ana-1-09.tar.gz", "stdout"), "9 9 of 3, pt9\n");
    assert_eq!(site.ok("job tail 1 12 -n 1"), "12 12 of 3, pt12\n");
    assert_has(&site.ok("job ls 1 12"), &["list"]);
    assert_has(&site.ok("job list"), &["ana", "done", "3/3"]);

    site.ok("job submit ana --output ana/out --wait -- ./run.sh");
    assert_eq!(
        site.unpacked("ana/out/ana-2-1.tar.gz", "work/list"),
        ".polderignore\nlist\nrun.sh\n"
    );
}

#[test]
fn arguments_and_file_names_arrive_unchanged() {
    let site = laptop();
    site.analysis(r#"printf '%s\0' "$@" odd*"#);
    let odd_file = "odd \"$(id)\"\n例";
    site.write(&format!("ana/{odd_file}"), "");
    site.write("list", "file\nmy 'data' $(id).root\n*\n");
    let ran = Ran::of(
        site.command("job submit ana --split list --output out --wait -- ./run.sh {files}")
            .args(ODD),
    );
    assert_eq!(ran.code, Some(0), "{}{}", ran.stdout, ran.stderr);
    let expected = [&["my 'data' $(id).root", "*"][..], &ODD, &[odd_file]].concat();
    assert_eq!(
        site.unpacked("out/ana-1-1.tar.gz", "stdout").split_terminator('\0').collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn failures_are_grouped_and_only_those_that_could_do_better_are_retried() {
    let site = laptop();
    site.analysis(
        r#"echo "log of $1"
        case $1 in
        2|3) [ -e "$HOME/mended" ] || { echo "no calibration" >&2; exit 7; } ;;
        4) held=$(head -c 30000000 /dev/zero | tr '\0' x); sleep 1 ;;
        5) [ -e "$HOME/mended" ] || sleep 100 ;;
        6) head -c 3000000 /dev/urandom >large ;;
        esac"#,
    );
    let summary = site.incomplete("job submit ana --sections 6 --memory 20MiB --time 4s --disk 1MiB --output out --wait -- ./run.sh {section}");
    assert_has(
        &summary,
        &[
            "failed in sections 2-6",
            "sections 2-3: exit status 7\n    | no calibration",
            "section 4: ran out of memory (20 MiB)\n    | log of 4",
            "section 5: ran out of time (4s)",
            "section 6: ran out of disk (1 MiB)",
        ],
    );
    assert_eq!(site.unpacked("out/ana-1-6.failed.tar.gz", "stdout"), "log of 6\n");

    site.write("mended", "");
    let retried = site.incomplete("job retry 1 --wait");
    assert_has(
        &retried,
        &[
            "Retrying sections 2-3",
            "section 4 ran out of memory; give a larger --memory",
            "failed in sections 4-6",
        ],
    );
    assert_has(&site.incomplete("job retry 1"), &["Nothing was retried"]);
    site.ok("job retry 1 --memory 500MiB --time 1m --disk 10MiB --wait");
    assert_eq!(
        site.names_in("out"),
        (1..=6).map(|n| format!("ana-1-{n}.tar.gz")).collect::<Vec<_>>()
    );
    assert!(site.sections(1)[3]["usage"]["memory_mib"].as_u64().unwrap() >= 28);
}

#[test]
fn the_limits_on_cpu_time_and_output_keep_the_logs() {
    let site = laptop();
    site.write(
        "polder.toml",
        "[jobs]\nmax_output = '1MiB'\nclasses.tiny = { cpu = '1s', wall = '1m' }",
    );
    site.analysis(
        "echo began; [ $1 = 2 ] || while :; do :; done; head -c 2000000 /dev/urandom >large",
    );
    site.incomplete("job submit ana --sections 2 --output out --wait -- ./run.sh {section}");
    assert_eq!(site.each(1, "cause"), ["cpu_time", "output_size"]);
    assert_eq!([site.ok("job tail 1 1"), site.ok("job tail 1 2")], ["began\n"; 2]);
}

#[test]
fn a_changed_output_is_missing_and_one_that_cannot_be_delivered_is_kept() {
    let site = laptop();
    site.analysis(r#"echo ran >>"$HOME/runs-$1""#);
    fs::create_dir(site.path("out")).unwrap();
    site.write("out/ana-1-2.tar.gz", "another job's");
    site.incomplete("job submit ana --sections 3 --output out --wait -- ./run.sh {section}");
    site.write("out/ana-1-3.tar.gz", "changed");
    assert_eq!(site.each(1, "cause"), [Value::Null, json!("destination"), json!("missing")]);
    assert_has(
        &site.incomplete("job fetch 1 --to copy"),
        &["Copied 2 archives", "no result of section 3"],
    );

    site.ok("job retry 1 --output elsewhere --wait");
    assert_eq!(site.names_in("elsewhere"), ["ana-1-2.tar.gz", "ana-1-3.tar.gz"]);
    let read = |name| fs::read_to_string(site.path(name)).unwrap();
    assert_eq!(
        [read("runs-2"), read("runs-3"), read("out/ana-1-2.tar.gz")],
        ["ran\n", "ran\nran\n", "another job's"]
    );
}

#[test]
fn a_running_section_can_be_watched_and_killed() {
    let site = laptop();
    site.analysis(r#"echo $$ >pid; ln -s / up; echo first; until [ -e "$HOME/go" ]; do sleep 0.1; done; echo last"#);
    site.ok("job submit ana --output out -- ./run.sh");
    wait_for("its log", 30, || site.run("job tail 1 1").stdout == "first\n");
    assert_has(&site.ok("job ls 1 1"), &["pid", "run.sh"]);
    assert_has(&site.error("job ls 1 1 up/etc"), &["leaves the section's folder"]);
    assert_has(&site.error("job tail 1 1 ../../settings.sh"), &["leaves its folder"]);
    assert_has(&site.error("job tail 1 2"), &["no section 2"]);
    let process = format!("/proc/{}/cwd", site.ok("job tail 1 1 pid").trim());
    assert_has(&site.ok("job kill 1"), &["Killed section 1"]);
    wait_for("its process to end", 30, || fs::read_link(&process).is_err());
    assert_has(&site.incomplete("job wait 1"), &["was killed", "| first"]);
    assert_eq!(site.unpacked("out/ana-1-1.failed.tar.gz", "stdout"), "first\n");

    site.ok("job retry 1");
    let follower = site
        .command("job tail -f 1 1 stdout")
        .stdout(fs::File::create(site.path("seen")).unwrap())
        .spawn();
    wait_for("the first line", 30, || fs::read(site.path("seen")).unwrap() == b"first\n");
    site.write("go", "");
    assert!(follower.unwrap().wait().unwrap().success());
    assert_eq!(fs::read_to_string(site.path("seen")).unwrap(), "first\nlast\n");
}

#[test]
fn a_job_outlives_its_monitor_and_is_mailed_once() {
    let site = laptop();
    write_script(&site.path("bin/mailer"), r#"{ echo "ARGUMENTS $*"; cat; } >>"$HOME/mail""#);
    site.write("polder.toml", "[mail]\nsendmail = 'bin/mailer'");
    site.analysis(r#"echo $POLDER_TENDER >"$HOME/tender"; [ -e "$HOME/go" ] || sleep 100; exit 1"#);
    assert_eq!(
        Ran::of(
            site.command("job submit ana --output out --mail me@polder.test -- ./run.sh").args(ODD)
        )
        .code,
        Some(0)
    );
    let monitor = || fs::read_to_string(site.path("tender")).ok()?.trim().parse().ok();
    wait_for("the section to start", 30, || {
        monitor().is_some() && site.run("job tail 1 1").code == Some(0)
    });
    std::thread::sleep(Duration::from_millis(200));
    site.write("go", "");
    signal("KILL", monitor().unwrap());
    assert_has(&site.incomplete("job wait 1"), &["exit status 1"]);
    wait_for("the mail", 30, || site.json("job status 1")["mail"]["state"] == "sent");
    assert_eq!(site.each(1, "starts"), [2]);
    let mail = fs::read_to_string(site.path("mail")).unwrap();
    assert_eq!(mail.matches("ARGUMENTS -i -- me@polder.test").count(), 1);
    assert_has(&mail, &["Subject: Job 1 (ana) failed in section 1"]);
    assert!(!mail.contains("\nBcc"));
}

#[test]
fn a_dataset_is_shared_and_one_jobs_output_is_the_next_ones_input() {
    let site = laptop();
    site.analysis(r#"cat "$1" "$POLDER_INPUT/cuts""#);
    site.write("list", "a\nb\nc\nd\n");
    site.write("cuts", "pt>20\n");
    site.ok("scratch put cuts common/");
    site.ok(
        "job submit ana --sections 2 --split list --input scratch:common --wait -- ./run.sh {list}",
    );
    let second = site.ok("job tail 1 2");
    assert!(second.starts_with("c\nd\n/") && second.ends_with("/input/cuts\npt>20\n"), "{second}");

    site.analysis(r#"for part; do tar -xzOf "$part" --wildcards '*/stdout' | head -n 2; done"#);
    site.ok("job submit ana --input job:1 --output scratch:merged --wait -- ./run.sh {files}");
    assert_eq!(site.ok("job tail 2 1"), "a\nb\nc\nd\n");
    assert_has(&site.ok("scratch ls -r"), &["jobs/1/ana-1-2.tar.gz", "merged/ana-2-1.tar.gz"]);
}

#[test]
fn a_key_makes_one_job_and_a_newer_record_is_not_misread() {
    let site = laptop();
    site.analysis("");
    let submit = "job submit ana --key k --output out -- ./run.sh";
    assert_eq!(
        [site.json(submit)["is_new"].clone(), site.json(submit)["is_new"].clone()],
        [true, false]
    );
    assert_has(&site.error(&submit.replace("--key", "--env A=1 --key")), &["job 1 has that key"]);
    site.ok("job wait 1");
    site.write("state/sections/jobs/1/job.json", r#"{"format":3}"#);
    assert_has(&site.error("job status 1"), &["newer polder"]);
}

#[test]
fn old_records_and_packages_make_way_but_an_undelivered_result_stays() {
    let site = laptop();
    site.write("polder.toml", "[jobs]\nmax_package = '1B'\nkeep = '1h'");
    fs::create_dir_all(site.path("empty")).unwrap();
    fs::create_dir_all(site.path("out/empty-2-1.tar.gz")).unwrap();
    let submit = |command| site.run(&format!("job submit empty --output out --wait -- {command}"));
    let is_settled = || site.names_in("state/sections/active").is_empty();
    for command in ["cat none", "date", "cat none"] {
        assert_eq!(submit(command).code, Some(3));
        wait_for("the monitor to finish", 30, is_settled);
    }
    assert_has(&site.error("job retry 1"), &["has made way for newer ones"]);
    for job in 1..=2 {
        let record = fs::File::open(site.path(&format!("state/sections/jobs/{job}/progress.json")));
        record.unwrap().set_modified(SystemTime::now() - Duration::from_secs(7200)).unwrap();
    }
    submit("date");
    assert_eq!(site.names_in("state/sections/jobs"), ["2", "3", "4"]);
    assert!(site.path("out/empty-1-1.failed.tar.gz").exists());
}

#[test]
#[ignore = "needs gdb and msmtp; run `cargo xtask test`"]
fn live_a_local_section_is_debugged_and_its_summary_goes_through_sendmail() {
    live(|| {
        let (site, mail) = (Site::of("alice"), MailServer::start());
        site.write("polder.toml", "[mail]\nsendmail = 'msmtp'");
        let account = format!(
            "account default\nhost 127.0.0.1\nport {}\nfrom farm@polder.test",
            MailServer::PORT
        );
        output_of(Command::new("chown").arg("alice").arg(site.write(".msmtprc", account)));
        site.analysis("sleep 1000; echo");
        site.ok("job submit ana --local --mail me@polder.test -- ./run.sh");
        wait_for("its process", 30, || site.run("job top 1 1").stdout.contains("sleep 1000"));
        assert_has(&site.ok("job debug 1 1"), &["(sleep)", "nanosleep"]);
        assert_has(&site.error("job debug 1 1 --pid 1"), &["not one of its processes"]);
        site.ok("job kill 1");
        assert_has(&site.incomplete("job wait 1"), &["sent to me@polder.test"]);
        wait_for("the mail", 30, || mail.mails().iter().any(|mail| mail.contains("was killed")));
    });
}

#[test]
fn a_section_cannot_change_its_input_or_hide_a_process_and_gets_time_to_save() {
    let site = laptop();
    site.analysis(
        r#"case $1 in
        1) echo changed >"$POLDER_INPUT/data"; rm -r "$PWD" ;;
        2) (sh -c 'held=$(head -c 30000000 /dev/zero | tr "\0" x); sleep 9' &); sleep 9 ;;
        3) sh -c 'trap "sleep 1; echo saved; exit" TERM; while :; do sleep 1; done' ;;
        esac"#,
    );
    site.write("data", "original");
    site.ok("scratch put data");
    site.incomplete("job submit ana --sections 3 --input scratch:data --memory 20MiB --time 5s --wait -- ./run.sh {section}");
    assert_eq!(site.each(1, "cause"), [Value::Null, json!("memory"), json!("wall_time")]);
    assert_eq!(site.ok("job tail 1 3 stdout"), "saved\n");
    site.ok("scratch get data copy");
    assert_eq!(fs::read_to_string(site.path("copy")).unwrap(), "original");
}

#[test]
fn a_process_outside_the_commands_group_gets_time_to_save_too() {
    let site = laptop();
    // Without setsid, the command has no group of its own.
    fs::remove_file(site.path("bin/setsid")).unwrap();
    site.analysis(
        r#"sh -c 'trap "sleep 2; echo saved; exit" TERM; while :; do sleep 1; done'; echo late"#,
    );
    site.incomplete("job submit ana --time 2s --wait -- ./run.sh");
    assert_eq!(site.each(1, "cause"), [json!("wall_time")]);
    assert_eq!(site.ok("job tail 1 1 stdout"), "saved\n");
}

#[test]
fn a_damaged_archive_is_no_result_and_fetch_knows_a_namesake_of_the_same_size() {
    let site = laptop();
    site.analysis("");
    site.ok("job submit ana --wait -- ./run.sh");
    site.ok("job fetch 1 --to copy");
    assert_has(&site.ok("job fetch 1 --to copy"), &["Copied 0 archives"]);
    let size = fs::metadata(site.path("copy/ana-1-1.tar.gz")).unwrap().len();
    site.write("copy/ana-1-1.tar.gz", vec![0; size as usize]);
    assert_has(&site.error("job fetch 1 --to copy"), &["or --force"]);

    fs::remove_file(site.path("bin/tar")).unwrap();
    write_script(
        &site.path("bin/tar"),
        r#"case $1 in -c*) echo cut >"$2"; echo broke >&2; exit 1 ;; -x*) tar "$@" ;; esac"#,
    );
    assert_has(
        &site.incomplete("job submit ana --wait -- ./run.sh"),
        &["Faults of the farm", "cannot pack the output: broke"],
    );
}
