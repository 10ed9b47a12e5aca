//! `polder job`, `scratch` and `portal`.

mod crashes;
mod daily;
mod direct;
mod elsewhere;
mod local;
mod namesakes;
mod pages;
mod policy;
mod portal;
mod refusals;
mod requests;
mod scratch;
mod slurm;
mod stored;
mod urls;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use polder_lab::{output_of, wait_for};
use serde_json::Value;

use crate::program::{Daemon, Site, write_script};

/// All that a section's wrapper may need.
const WORKER_TOOLS: [&str; 19] = [
    "cat", "chmod", "date", "du", "find", "gzip", "ln", "cp", "mkdir", "mv", "rm", "setsid", "sh",
    "sleep", "sort", "tail", "tar", "tr", "wc",
];
const LOOKING_TOOLS: [&str; 3] = ["grep", "ls", "readlink"];

/// Arguments that a shell, a submit file or a mail header might take for something else.
const ODD: [&str; 7] = [
    "a  b",
    "it's \"so\"",
    "$(id) `id` $HOME $(Process) $$(Cpus)",
    "x\nqueue 5\nBcc: x@test",
    "",
    "-n ${section}",
    "例\\ *",
];

/// A machine with no batch system, and little else.
fn laptop() -> Site {
    let site = Site::new();
    fs::create_dir(site.path("bin")).expect("the folder is new");
    for tool in WORKER_TOOLS.iter().chain(&LOOKING_TOOLS) {
        let found = ["/usr/bin", "/bin"]
            .map(|folder| Path::new(folder).join(tool))
            .into_iter()
            .find(|it| it.exists());
        symlink(found.expect("the tool is installed"), site.path("bin").join(tool))
            .expect("the tool is installed");
    }
    site
}

impl Site {
    /// Makes the directory `ana`, with this as its `run.sh`.
    fn analysis(&self, script: &str) {
        write_script(&self.path("ana/run.sh"), script);
    }

    fn names_in(&self, folder: impl AsRef<Path>) -> Vec<String> {
        let entries = fs::read_dir(self.path("").join(folder)).expect("the folder exists");
        let mut names: Vec<_> = entries
            .map(|it| {
                it.expect("names are text").file_name().into_string().expect("names are text")
            })
            .collect();
        names.sort();
        names
    }

    /// A file of a section's archive, such as `stdout` or `work/result`.
    fn unpacked(&self, archive: &str, file: &str) -> String {
        output_of(
            Command::new("tar")
                .arg("-xzOf")
                .arg(self.path(archive))
                .args(["--wildcards", &format!("*/{file}")]),
        )
    }

    fn sections(&self, job: u64) -> Vec<Value> {
        self.json(&format!("job status {job} --sections"))["sections"]
            .as_array()
            .expect("sections are listed")
            .clone()
    }

    fn each(&self, job: u64, field: &str) -> Vec<Value> {
        self.sections(job).iter().map(|section| section[field].clone()).collect()
    }

    #[track_caller]
    fn wait_until(&self, job: u64, state: &str, count: u64) {
        wait_for(&format!("{count} sections of job {job} to be {state}"), 120, || {
            self.json(&format!("job status {job}"))["counts"][state] == count
        });
    }

    /// Starts a portal, and gives its URL.
    fn portal(&self, arguments: &str) -> (Daemon, String) {
        let daemon = self.start(arguments);
        let url = daemon
            .log()
            .split("the portal is at ")
            .nth(1)
            .expect("the portal names its address")
            .lines()
            .next()
            .expect("an address follows")
            .to_owned();
        (daemon, url)
    }

    /// Another machine, whose user has a token for this one's portal.
    fn guest(&self, user: &str, url: &str) -> Site {
        let token = self.ok(&format!("portal token create {user}"));
        Site::new().with("POLDER_PORTAL", url).with("POLDER_TOKEN", token.trim())
    }
}
