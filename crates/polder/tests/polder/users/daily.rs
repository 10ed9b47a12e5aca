//! A physicist's daily loop: sweep, mend, retry, merge and tidy up.

use std::fs;
use std::os::unix::fs::symlink;

use polder_lab::wait_for;
use serde_json::json;

use super::laptop;
use crate::program::{Ran, Site, assert_has, write_script};

impl Site {
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect("the file is there")
    }
}

#[test]
fn a_mended_directory_reruns_the_failed_sections_with_their_own_files_and_the_merge_follows() {
    let site = laptop();
    site.analysis(r#"[ "$POLDER_SECTION" != 2 ] || exit 1; echo "$@" >part"#);
    site.write("list", "a\nb\nc\nd\ne\n");
    let submit = "job submit ana --split - --files-per-section 2 --output ana/out --wait --merge";
    let mut submit = site.command(submit);
    submit.args(["cat {files} >>all", "--", "./run.sh", "{files}"]);
    let ran = Ran::of(submit.stdin(fs::File::open(site.path("list")).unwrap()));
    assert_has(&ran.stdout, &["failed in section 2", "Nothing is merged"]);
    assert_eq!(site.names_in("ana/out/failed"), ["ana-1-2"]);
    assert_has(
        &site.error("job submit ana --split list --sections 2-2 -- ./run.sh"),
        &["retry JOB --dir"],
    );
    assert!(!site.incomplete("job retry 1 --wait").contains("has changed"));

    site.analysis(r#"echo "$@" mended >part"#);
    assert_has(&site.incomplete("job retry last --wait"), &["has changed since it was packed"]);
    assert_has(
        &site.ok("job retry 1 --dir ana --wait"),
        &["Version  1 for sections 1,3; 2 for section 2"],
    );
    assert_eq!(site.each(1, "version"), [1, 2, 1]);
    let files = site.json("job wait 1")["files"].take();
    assert_eq!(files, json!([1, 2, 3].map(|n| site.path(&format!("ana/out/ana-1-{n}/part")))));
    assert_eq!(site.read("all"), "a b\nc d mended\ne\n");
    assert!(!site.path("ana/out/failed").exists());
    fs::remove_dir_all(site.path("ana/out")).unwrap();
    assert_has(&site.ok("job wait 1"), &["is done", "Merged with"]);
}

#[test]
fn results_that_were_unpacked_once_are_unpacked_again_after_a_retry() {
    let site = laptop();
    site.analysis(r#"[ "$POLDER_SECTION" != 2 ] || exit 1; echo old >part"#);
    site.ok("job submit ana --sections 2 --output out -- ./run.sh");
    site.incomplete("job wait 1 --unpack");
    assert_eq!(site.names_in("out/failed"), ["ana-1-2"]);
    site.analysis("echo new >part");
    site.ok("job retry 1 --dir ana --wait");
    assert_eq!([1, 2].map(|it| site.read(&format!("out/ana-1-{it}/part"))), ["old\n", "new\n"]);
    assert!(!site.path("out/failed").exists());
}

#[test]
fn only_what_a_section_made_or_changed_returns_and_tidying_fails_no_job() {
    let site = laptop();
    site.analysis("echo new >changed; mkdir d; cp -p stale d/copy.root; echo >made.txt; ls >&2");
    for name in [".env", "stale", "changed"] {
        site.write(&format!("ana/{name}"), "old");
    }
    let returned = |options: &str| {
        let submit = format!("job submit ana --output ana/out --unpack {options} -- ./run.sh");
        let report = site.json(&submit);
        let files = report["files"].as_array().unwrap().iter();
        let names = files.map(|it| it.as_str().unwrap().rsplit('/').next().unwrap().to_owned());
        names.collect::<Vec<_>>()
    };
    assert_eq!(returned("--wait"), ["changed", "copy.root", "made.txt"]);
    assert_eq!(returned("--wait --keep *.root --keep stale"), ["copy.root", "stale"]);
    assert_eq!(returned("--wait --keep *.rot"), ["changed", "copy.root", "made.txt"]);
    assert!(!site.read("ana/out/ana-3-1/stderr").contains("out\n"));

    fs::remove_dir_all(site.path("ana/out")).unwrap();
    assert_has(&site.ok("job status 1"), &["is done: 1 of 1", "Gone "]);
    assert_has(&site.ok("job retry 1"), &["no such section of job 1 has failed"]);
    site.ok("job retry 1 1 --wait");
    site.ok("job rm 1 2");
    assert_eq!(site.names_in("ana/out"), ["ana-1-1", "ana-1-1.tar.gz"]);
    assert_has(&site.error("job status 1"), &["you have no job 1"]);
}

#[test]
fn a_sweep_runs_one_at_a_time_and_a_second_step_follows_its_retry_unattended() {
    let site = laptop();
    site.analysis(
        r#"mkdir "$HOME/busy" || exit 9; until [ -e "$HOME/go" ]; do sleep 0.1; done; sleep 0.2
        rm -r "$HOME/busy"; [ $1 = 1 ] || [ -e "$HOME/mended" ] || exit 1; echo "$1 $TAG $2" >fit"#,
    );
    site.write("points.csv", "Scan;\r\nMass;Tag\r\n1;$(id) *\r\n2;it's\r\n");
    let sweep = "job submit ana --table points.csv --env TAG={tag} --max-running 1 -- ./run.sh";
    assert_has(&site.error(&format!("{sweep} {{mas}}")), &["names no column"]);
    site.ok(&format!("{sweep} {{MASS}} {{{{x}}}}"));
    site.analysis(r#"cat "$@" >both"#);
    let mut second = site.command("job submit ana --input job:last/fit --merge");
    assert_eq!(
        Ran::of(second.args(["cat {files} >all", "--", "./run.sh", "{files}"])).code,
        Some(0)
    );
    assert_has(&site.ok("job status 2"), &["it starts once job 1 is done"]);
    assert_eq!(site.run("job wait 2 --timeout 0s").code, Some(4));
    assert_has(&site.error("job rm 1"), &["has not ended"]);

    site.write("go", "");
    site.wait_until(2, "failed", 1);
    assert_eq!(site.each(2, "cause"), ["dependency"]);
    site.write("mended", "");
    site.ok("job retry 1");
    wait_for("the merge", 30, || fs::read(site.path("all")).is_ok_and(|it| !it.is_empty()));
    assert_eq!(site.read("all"), "1 $(id) * {x}\n2 it's {x}\n");
    wait_for("the second step to settle", 30, || site.names_in("state/sections/active").is_empty());
    assert_has(&site.error("job rm 1"), &["never fetched"]);
}

#[test]
fn a_merged_file_is_not_packed_and_is_known_to_be_gone_or_out_of_date() {
    let site = laptop();
    site.analysis(r#"[ ! -e "$HOME/broken" ] && ls >seen"#);
    site.write("ana/head", "head\n");
    site.write("ana/.env", "KEY=1");
    let mut submit = site.command("job submit ana --output out --wait --merge");
    let ran = Ran::of(submit.args(["cat ana/head {files} >'ana/all of it'", "--", "./run.sh"]));
    assert_has(&ran.stderr, &["\".env\" is packed"]);
    let again = "job submit ana --output out --unpack --wait -- ./run.sh";
    assert_has(&site.run(again).stderr, &["leaves out \"all of it\", which a merge wrote"]);
    assert_eq!(site.read("out/ana-2-1/seen"), "head\nrun.sh\nseen\n");

    fs::rename(site.path("ana/all of it"), site.path("away")).unwrap();
    assert_has(&site.ok("job fetch 1"), &["all of it\" has since been moved", "fetch 1 --merge"]);
    site.write("ana/all of it", "the user's own");
    site.ok(again);
    assert_has(&site.read("out/ana-3-1/seen"), &["all of it"]);

    site.write("broken", "");
    let retried = site.incomplete("job retry 1 1 --force --wait");
    for text in [retried, site.ok("job status 1")] {
        assert_has(&text, &["all of it\" is out of date"]);
    }
    wait_for("the monitors to end", 30, || site.names_in("state/sections/active").is_empty());
    site.ok("job rm 1");
    assert!(!site.names_in("state/merges").iter().any(|name| name.ends_with(".outcome")));
}

#[test]
fn a_later_step_is_stale_once_what_it_read_has_run_again() {
    let site = laptop();
    site.analysis("echo >made");
    site.write("points.csv", "mass\n1\n2\n3\n4\n");
    site.write("twice.csv", "mass,Mass\n1,2\n");
    let sweep = |table| format!("job submit ana --table {table} --wait -- ./run.sh {{mass}}");
    assert_has(&site.error(&sweep("twice.csv")), &["two columns named \"Mass\""]);
    site.ok(&sweep("points.csv"));
    site.ok("job submit ana --sections 2 --after 1 --input job:1 --wait -- ./run.sh");
    site.ok("job submit ana --sections 2 --after 1 --wait -- ./run.sh");
    assert_eq!(site.json("job status 2")["after"], json!([1]));
    assert!(!site.ok("job status 2").contains("Stale"));
    assert_has(&site.error("job retry 1 --table points.csv"), &["submit a new job"]);

    let ran = site.run("job retry 1 3 --force --wait");
    assert_has(&ran.stdout, &["The table is not read again"]);
    assert_has(
        &ran.stderr,
        &["`polder job retry 2 2 --force`", "`polder job retry 3 1-2 --force`"],
    );
    assert_has(&site.ok("job status 2"), &["Stale    section 2 of job 2"]);
    assert_has(&site.run("job fetch 2").stderr, &["section 2 of job 2 started before"]);
    assert!(!site.ok("job retry 2 2 --force --wait").contains("Stale"));
}

#[test]
fn a_venv_is_packed_without_its_link_and_finds_the_workers_python() {
    let site = laptop();
    // It stands for an interpreter: it gives its version, or else says how it was started.
    let python = site.path("bin/python3.99");
    let script = r#"[ "$1" != -c ] || exec echo 3.99 "$0"; echo "${0##*/work/} ${1##*/work/} $PYTHONUNBUFFERED""#;
    write_script(&python, script);
    write_script(&site.path("ana/env/bin/tool"), "");
    fs::write(site.path("ana/env/bin/tool"), "#!/gone/env/bin/python\nimport tool\n").unwrap();
    symlink("/gone/python3", site.path("ana/env/bin/python")).unwrap();
    site.write("ana/env/pyvenv.cfg", "home = /gone\nversion = 3.99.1\n");
    site.analysis("PATH=/none; . env/bin/activate; tool");
    site.ok("job submit ana --wait -- ./run.sh");
    assert_eq!(site.ok("job tail 1 1"), "env/bin/python env/bin/tool 1\n");

    fs::remove_file(python).unwrap();
    assert_has(
        &site.incomplete("job submit ana --wait -- tool"),
        &["the venv env needs Python 3.99"],
    );
}

#[test]
fn a_section_that_dies_with_its_wrapper_returns_its_logs_and_cron_knows_the_job_meanwhile() {
    let site = laptop();
    site.write("table", "0 3 * * * backup\n");
    write_script(
        &site.path("bin/crontab"),
        r#"if [ "$1" = -l ]; then cat "$HOME/table"; else cat >"$HOME/table"; fi"#,
    );
    site.analysis(r#"echo began; until [ -e "$HOME/go" ]; do sleep 0.1; done; kill -KILL $PPID"#);
    site.ok("job submit ana -- ./run.sh");
    let stream = site.path("state/sections/jobs/1/round-1/returned/1.stream");
    wait_for("its logs to be sent", 30, || {
        fs::read(&stream).is_ok_and(|it| it.len() > 99 && it.ends_with(b"so-far\n"))
    });
    assert_has(&site.read("table"), &["backup\n@reboot (cd '", "/jobs/1' && /bin/sh tend.sh)"]);
    site.write("go", "");
    assert_has(&site.incomplete("job wait 1"), &["| began"]);
    assert_eq!(site.ok("job tail 1 1"), "began\n");
    wait_for("its lines to go", 30, || site.read("table") == "0 3 * * * backup\n");
}

#[test]
fn a_projects_options_apply_unless_outranked_and_what_cannot_be_honoured_is_refused() {
    let site = laptop();
    site.analysis("echo $A $B");
    let options = "memory = '1GiB'\ntime = '1h'\nenv = { A = 1, B = 'b' }\n[slurm]\nqos = 'long'\n[local]\ntime = '2h'";
    site.write("ana/polder-job.toml", options);
    assert_has(
        &site.ok("job submit ana --env B=c --wait -- ./run.sh"),
        &["1 GiB, 2h", "--time 10m would fit"],
    );
    assert!(
        Ran::of(site.command("job fetch 1 --merge").arg("cat {files:stdout}"))
            .stdout
            .starts_with("1 c\n")
    );
    assert_has(
        &site.error("job submit ana --qos long -- ./run.sh"),
        &["--qos long needs a batch system"],
    );
    site.write("ana/polder-job.toml", "memroy = '1GiB'");
    assert_has(&site.error("job submit ana -- ./run.sh"), &["polder-job.toml:1", "memroy"]);

    let (_portal, url) = site.portal("portal --listen 0");
    let user = site.guest("alice", &url);
    assert_has(
        &user.error("job submit . --attr WantIOProxy=true -- true"),
        &["does not allow --attr WantIOProxy"],
    );
}
