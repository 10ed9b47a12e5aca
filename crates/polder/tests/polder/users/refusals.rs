//! What is refused before anything is queued.

use std::fs::{self, File};
use std::io::Cursor;
use std::os::unix::fs::symlink;

use reqwest::blocking::Body;

use super::laptop;
use crate::browser::client;
use crate::program::{Ran, assert_has, write_script};

#[test]
fn a_request_that_cannot_work_is_refused_with_its_cause() {
    let site = laptop();
    site.analysis("");
    site.write("ana/plain.sh", "#!/bin/sh\n");
    site.write("ana/.polderignore", "hidden.sh");
    write_script(&site.path("ana/hidden.sh"), "");
    write_script(&site.path("ana/dos.sh"), "");
    site.write("ana/dos.sh", "#!/bin/sh\r\n");
    site.write("list", "a\nb\n");
    for (arguments, cause) in [
        ("nowhere -- ./run.sh", "is not a folder"),
        ("ana -- ./gone.sh", "there is no script"),
        ("ana -- python3 gone.py", "there is no script"),
        ("ana -- bash -e gone.sh", "there is no script"),
        ("ana --output ana -- ./run.sh", "would pack this one's outputs"),
        ("ana -- run.sh", "put ./ before it"),
        ("ana -- ./plain.sh", "chmod +x"),
        ("ana -- ./hidden.sh", ".polderignore"),
        ("ana -- ./dos.sh", "Windows line ends"),
        ("ana --output list/out -- ./run.sh", "cannot write to"),
        ("ana --output host:out -- ./run.sh", "scp://HOST/PATH"),
        ("ana --output scratch:../bob -- ./run.sh", "leaves its folder"),
        ("ana --cores 4000 -- ./run.sh", "no machine has 4000 cores"),
        ("ana --memory 900TiB -- ./run.sh", "Ask for less"),
        ("ana --time 3d -- ./run.sh", "large (1d CPU, 2d wall)"),
        ("ana --class huge -- ./run.sh", "there is no class"),
        ("ana --sections 30000 -- ./run.sh", "may have 20000 sections"),
        ("ana --sections 3 --split list -- ./run.sh", "give at most 2"),
        ("ana -- ./run.sh {files}", "give --split"),
        ("ana --input job:9 -- ./run.sh", "you have no job 9"),
        ("ana --name a\nqueue -- ./run.sh", "cannot name a job"),
        ("ana --env A;B=1 -- ./run.sh", "cannot name a variable"),
        ("ana --mail a@test\nBcc:b@test -- ./run.sh", "is not a mail address"),
        ("ana --direct -- ./run.sh", "condor_status was not found"),
        ("ana --portal http://portal.test -- ./run.sh", "write https://HOST"),
    ] {
        assert_has(&site.error(&format!("job submit {arguments}")), &[cause]);
    }
    let quoted =
        crate::program::Ran::of(site.command("job submit ana --").arg("./run.sh {section}"));
    assert_has(&quoted.stderr, &["without quotes"]);
    assert_has(
        &site.ok("job submit ana --dry-run --time 3h -- ./run.sh"),
        &["in the class medium"],
    );
    symlink("../list", site.path("ana/link")).unwrap();
    assert_has(&site.error("job submit ana -- ./run.sh"), &["may be outside the folder"]);
    assert_has(&site.ok("job list"), &["You have no jobs"]);
}

#[test]
fn an_oversized_directory_is_refused_with_its_largest_files_named() {
    let site = laptop();
    site.write("polder.toml", "[jobs]\nmax_package = '100MB'");
    site.analysis("");
    File::create(site.path("ana/core.1234")).unwrap().set_len(2_000_000_000).unwrap();
    // With nowhere to put a package, any attempt to make one would be the error.
    let ran = Ran::of(site.command("job submit ana -- ./run.sh").env("TMPDIR", site.path("none")));
    assert_has(&ran.stderr, &["the limit is 100.0 MB", "2.0 GB  core.1234", ".polderignore"]);
}

#[test]
fn sections_never_run_here_only_because_a_batch_system_is_down_or_another() {
    let site = laptop();
    site.analysis("");
    write_script(&site.path("bin/qsub"), "");
    assert_has(&site.error("job submit ana -- ./run.sh"), &["this host has qsub", "--local"]);
    write_script(&site.path("bin/sbatch"), "");
    assert_has(&site.error("job submit ana -- ./run.sh"), &["scontrol was not found"]);
    for tool in ["bin/condor_submit", "bin/condor_status"] {
        write_script(&site.path(tool), "echo Failed to connect >&2; exit 1");
    }
    assert_has(&site.error("job submit ana -- ./run.sh"), &["Failed to connect"]);
    site.ok("job submit ana --local --wait -- ./run.sh");
}

#[test]
fn a_config_that_cannot_work_is_refused_at_its_line() {
    let site = laptop();
    for (config, cause) in [
        ("[portal]\nlisten = '0.0.0.0:8440'", "polder.toml:2: portal.listen: without TLS"),
        ("[jobs.classes.'a\"b']\ncpu = '1h'\nwall = '2h'", "only letters"),
        (
            "[jobs.groups]\na = { share = '60%', members = [] }\nb = { share = '60%', members = [] }",
            "more than 100%",
        ),
        ("[jobs.sites.a]\ncollector = 'x, y'", "HOST:PORT"),
        ("[scratch]\nquota = '50'", "with its unit"),
        ("[mail]\nsmtp = 'smtp://mail.test'\nuser = 'u'\npassword_file = 'p'", "a password needs"),
    ] {
        site.write("polder.toml", config);
        assert_has(&site.error("job list"), &[cause]);
    }
    site.write("polder.toml", "");
    assert_has(&site.error("portal --listen 0.0.0.0:0"), &["without TLS"]);
}

#[test]
fn oversized_requests_to_the_portal_are_refused_without_taking_its_memory() {
    let host = laptop();
    let (portal, url) = host.portal("portal --listen 127.0.0.1:0");
    let token = host.ok("portal token create alice");
    let post = |route: &str, body: Body| {
        let request = client().post(format!("{url}{route}")).bearer_auth(token.trim());
        let answer = request.header("Content-Type", "application/json").body(body).send().unwrap();
        (answer.status().as_u16(), answer.text().unwrap())
    };
    let peak_mb = || {
        let status = fs::read_to_string(format!("/proc/{}/status", portal.id())).unwrap();
        let peak = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        peak.parse::<u64>().unwrap() / 1000
    };
    let strings = |count: usize| format!(r#"{{"command":[{}""]}}"#, r#""","#.repeat(count));
    let (before, huge) = (peak_mb(), &*strings(20_000_000).leak());
    let routes = ["checks", "jobs", "jobs/1/kill", "jobs/1/retry", "jobs/1/sections/1/peek"];
    std::thread::scope(|scope| {
        for route in routes {
            // With its length, and without.
            for body in [Body::from(huge), Body::new(Cursor::new(huge))] {
                scope.spawn(move || {
                    let (status, text) = post(&format!("/v1/{route}"), body);
                    assert_eq!(status, 413, "{route}: {text}");
                });
            }
        }
    });
    assert!(peak_mb() - before < 60, "it grew from {before} to {} MB", peak_mb());

    let name = format!(r#"{{"name":"{}"}}"#, "a".repeat(5 << 20));
    assert_has(&post("/v1/checks", name.into()).1, &["too_large", "a text in the request"]);
    assert_eq!(post("/sign-in", "a".repeat(5000).into()).0, 413);
    // One within the limits comes back whole from the disk, and is judged by what it asks.
    let spec = strings(200_000).replace('{', r#"{"key":"k","name":"ana","#);
    assert_has(&post("/v1/checks", spec.into()).1, &["there is no command"]);
}
