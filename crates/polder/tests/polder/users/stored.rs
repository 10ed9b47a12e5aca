//! What a release has stored opens in every later one.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use polder_lab::output_of;

use crate::program::{Site, assert_has};

/// `stored_1` has a real job, scratch space and token of format 1. It is never edited.
#[test]
fn a_job_its_scratch_space_and_a_token_of_format_1_open_whole() {
    let host = Site::new();
    host.write("polder.toml", "[jobs]\nkeep = '36500d'");
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/polder/users/stored_1");
    let state = host.path("state/portal");
    fs::create_dir(host.path("state")).unwrap();
    output_of(Command::new("cp").args(["-r", stored]).arg(&state));
    fs::create_dir(state.join("scratch/users")).unwrap();
    symlink(state.join("scratch/volume/root"), state.join("scratch/users/root")).unwrap();
    assert_eq!(host.json("portal token list")["tokens"][0]["user"], "alice");

    let (_portal, url) = host.portal("portal --listen 0");
    let user = host.guest("root", &url);
    assert_eq!(user.json("job list")["jobs"][0]["name"], "ana");
    assert_has(
        &user.ok("job status 1"),
        &["1 of 2 sections done", "section 2: exit status 1", "| section 2"],
    );
    user.ok("job fetch 1 1 --to .");
    assert_eq!(user.unpacked("ana-1-1.tar.gz", "stdout"), "section 1\n");
    assert_eq!(user.json("scratch info")["used_bytes"], 480);
}
