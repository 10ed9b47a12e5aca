//! No output replaces or removes a file that is not its section's own.

use std::fs;

use polder_lab::{live, start_storage, wait_for};

use super::laptop;
use crate::program::{Site, assert_has, signal};

const FAILS_UNTIL_MENDED: &str = r#"echo "$HOME"; [ -e "$HOME/mended" ]"#;

impl Site {
    /// What section 1 of job 1 printed, by the name that the job gives for its archive.
    fn first_result(&self, folder: &str) -> String {
        let name = self.sections(1)[0]["output"]["name"].clone();
        self.unpacked(&format!("{folder}/{}", name.as_str().expect("it has an output")), "stdout")
    }

    fn home(&self) -> String {
        format!("{}\n", self.path("").display().to_string().trim_end_matches('/'))
    }
}

#[test]
fn two_users_share_a_folder_and_each_gets_their_result() {
    let [alice, bob] = [laptop(), laptop()];
    let shared = alice.path("shared").display().to_string();
    let submit = format!("job submit ana --output {shared} --wait -- ./run.sh");
    [&alice, &bob].iter().for_each(|user| user.analysis("echo $HOME"));
    alice.ok(&submit);
    assert_has(&bob.incomplete(&submit), &["another ana-1-1.tar.gz is already there"]);
    assert_has(&bob.ok("job retry 1 --wait"), &["Names    ana-", "-1-* for section 1"]);
    assert_eq!(
        [alice.first_result(&shared), bob.first_result(&shared)],
        [alice.home(), bob.home()]
    );
    assert_eq!(bob.ok("job tail 1 1"), bob.home());
}

#[test]
fn retry_removes_only_the_archive_that_it_left() {
    for (output, folder) in [("out", "out"), ("scratch:out", "state/scratch/users")] {
        let site = laptop();
        site.analysis(FAILS_UNTIL_MENDED);
        site.incomplete(&format!(
            "job submit ana --sections 3 --output {output} --wait -- ./run.sh"
        ));
        let folder = match folder {
            "out" => folder.to_owned(),
            users => format!("{users}/{}/files/out", site.names_in(users)[0]),
        };
        let failed = |section| format!("{folder}/ana-1-{section}.failed.tar.gz");
        let mut changed = fs::read(site.path(&failed(1))).unwrap();
        let middle = changed.len() / 2;
        changed[middle] ^= 0xff;
        site.write(&failed(1), &changed);
        let same_size = vec![b'x'; fs::read(site.path(&failed(2))).unwrap().len()];
        site.write(&failed(2), &same_size);
        site.write("mended", "");
        site.ok("job retry 1 --wait");
        let left = [1, 2, 3].map(|section| fs::read(site.path(&failed(section))).ok());
        assert_eq!(left, [Some(changed), Some(same_size), None]);

        let result = format!("{folder}/ana-1-3.tar.gz");
        site.write(&result, vec![b'x'; fs::read(site.path(&result)).unwrap().len()]);
        assert_eq!(site.each(1, "state"), ["done", "done", "missing"]);
    }
}

#[test]
fn fetch_replaces_and_removes_only_its_own_failures() {
    let [alice, bob] = [laptop(), laptop()];
    for user in [&alice, &bob] {
        user.analysis(FAILS_UNTIL_MENDED);
        user.incomplete("job submit ana --wait -- ./run.sh");
    }
    let fetch = format!("job fetch 1 --to {}", alice.path("shared").display());
    alice.incomplete(&fetch);
    assert_has(&bob.error(&fetch), &["give --to"]);
    bob.write("mended", "");
    bob.ok("job retry 1 --wait");
    bob.ok(&fetch);
    assert_eq!(alice.unpacked("shared/ana-1-1.failed.tar.gz", "stdout"), alice.home());

    fs::remove_file(alice.path("shared/ana-1-1.tar.gz")).unwrap();
    alice.incomplete("job retry 1 --wait");
    alice.incomplete(&fetch);
    alice.write("mended", "");
    alice.ok("job retry 1 --wait");
    alice.ok(&fetch);
    assert_eq!(alice.names_in("shared"), ["ana-1-1.tar.gz"]);
}

const HTTPS: &str = "--output-credential /tmp/storage/token --output-trust /tmp/storage/ca.pem --output https://localhost:8443";
const SCP: &str = "--output-credential /tmp/storage/ssh.key --output-trust /tmp/storage/known_hosts --output scp://bob@localhost:2222";
const URLS: [(&str, &str); 3] =
    [("scp", SCP), ("https", HTTPS), ("root", "--output root://localhost/")];

fn remote_folder(name: &str) -> String {
    let folder = format!("/tmp/remote/{name}");
    polder_lab::output_of(std::process::Command::new("install").args(["-d", "-m", "777", &folder]));
    folder
}

#[test]
#[ignore = "needs sshd and XRootD; run `cargo xtask test`"]
fn live_jobs_of_one_name_share_a_url_in_turn_or_at_the_same_moment() {
    live(|| {
        start_storage();
        for (scheme, options) in URLS {
            let (folder, go) = (remote_folder(scheme), format!("/tmp/go-{scheme}"));
            let submit = format!("job submit ana --local {options}{folder} -- ./run.sh");
            let users = ["alice", "bob", "alice", "bob"].map(Site::of);
            let [first, racers @ ..] = &users;
            // The logs are larger than the part of an archive that is read back.
            let noise = "head -c 300000 /dev/urandom >&2";
            first.analysis(&format!("{noise}; {FAILS_UNTIL_MENDED}"));
            first.ok(&submit);
            first.incomplete("--json job wait 1");
            for racer in racers {
                racer.analysis(&format!(
                    "until [ -e {go} ]; do sleep 0.01; done; {FAILS_UNTIL_MENDED}"
                ));
                racer.write("mended", "");
                racer.ok(&submit);
                racer.wait_until(1, "running", 1);
            }
            fs::write(go, "").unwrap();
            racers.iter().for_each(|racer| drop(racer.ok("job wait 1")));
            first.incomplete("--json job retry 1 --wait");
            assert_eq!(first.sections(1)[0]["output"]["name"], "ana-1-1.failed.tar.gz");

            // Its retry must leave the first user's failure alone.
            let late = Site::of("bob");
            late.analysis(FAILS_UNTIL_MENDED);
            late.ok(&submit);
            late.incomplete("job wait 1");
            late.write("mended", "");
            assert_has(&late.ok("job retry 1 --wait"), &["-1-* for section 1"]);
            for user in users.iter().chain([&late]) {
                assert_eq!(user.first_result(&folder), user.home(), "{scheme}");
            }
            let mut names = first.names_in(&folder);
            names.retain(|name| !name.ends_with(".taken"));
            assert_eq!(names.len(), 5, "{names:?}");
        }

        let (user, folder) = (Site::of("alice"), remote_folder("drop"));
        fs::write(format!("{folder}/ana-1-1.tar.gz"), "unseen").unwrap();
        user.analysis("echo $HOME");
        user.ok(&format!("job submit ana --local {HTTPS}{folder} --wait -- ./run.sh"));
        assert_eq!(user.first_result(&folder), user.home());
        assert_eq!(fs::read(format!("{folder}/ana-1-1.tar.gz")).unwrap(), b"unseen");
    });
}

#[test]
#[ignore = "needs sshd and XRootD; run `cargo xtask test`"]
fn live_a_section_that_is_interrupted_after_its_upload_replaces_its_own_archive() {
    live(|| {
        start_storage();
        for (scheme, options) in URLS {
            let (user, folder) = (Site::of("alice"), remote_folder(scheme));
            // The monitor is stopped, so it never learns that the first run has ended.
            user.analysis(
                r#"[ ! -e "$HOME/tender" ] || exec echo second
                echo $POLDER_TENDER >"$HOME/tender"; echo "${PWD%/*/*}/result" >"$HOME/result"
                sleep 0.3; kill -STOP $POLDER_TENDER"#,
            );
            user.ok(&format!("job submit ana --local {options}{folder} -- ./run.sh"));
            let read = |name: &str| fs::read_to_string(user.path(name)).unwrap_or_default();
            wait_for("the upload", 60, || read(read("result").trim()).contains("uploaded="));
            signal("KILL", read("tender").trim().parse().unwrap());
            user.ok("job wait 1");
            assert_eq!(user.names_in(&folder), ["ana-1-1.tar.gz"]);
            assert_eq!(user.first_result(&folder), "second\n");
        }
    });
}
