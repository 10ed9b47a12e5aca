//! Runs the built program in a folder of its own.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use polder_lab::wait_for;
use serde_json::Value;
use tempfile::TempDir;

/// A working folder, with the state folder inside it.
pub struct Site {
    folder: TempDir,
    account: Option<&'static str>,
    variables: Vec<(&'static str, OsString)>,
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().expect("polder starts");
        let text = |bytes| String::from_utf8(bytes).expect("polder prints UTF-8");
        Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Site {
    pub fn new() -> Self {
        Self {
            folder: TempDir::new().expect("a temporary folder"),
            account: None,
            variables: Vec::new(),
        }
    }

    /// One that belongs to an account of the sandbox, and runs polder as that.
    pub fn of(account: &'static str) -> Self {
        let site = Self { account: Some(account), ..Self::new() };
        polder_lab::output_of(Command::new("chown").arg(account).arg(site.folder.path()));
        site
    }

    /// One that runs polder as a site does, with no more rights than its pool gives it.
    pub fn service() -> Self {
        Self::of(polder_lab::SERVICE_ACCOUNT)
    }

    pub fn with(mut self, variable: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((variable, value.into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), content).expect("the folder is writable");
        self.path(name)
    }

    /// Arguments are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let polder = env!("CARGO_BIN_EXE_polder");
        let mut command = Command::new(self.account.map_or(polder, |_| "setpriv"));
        if let Some(account) = self.account {
            command.args(["--reuid", account, "--regid", account, "--init-groups", polder]);
        }
        command.arg("--state-dir").arg(self.path("state")).args(arguments.split(' '));
        command.current_dir(self.folder.path()).env("HOME", self.folder.path());
        for name in ["BATCH", "CONFIG", "LOG", "PORTAL", "PORTAL_CA_FILE", "TOKEN", "TOKEN_FILE"] {
            command.env_remove(format!("POLDER_{name}"));
        }
        if !polder_lab::is_inside() {
            // Whatever HTCondor this machine has, and whatever pool it points at, is out of reach.
            command.env("PATH", self.path("bin"));
        }
        command.env("POLDER_LISTEN", "127.0.0.1:0");
        command.envs(self.variables.iter().cloned());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// What a command that must succeed prints.
    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        let ran = self.run(arguments);
        assert_eq!(ran.code, Some(0), "polder {arguments}:\n{}{}", ran.stdout, ran.stderr);
        ran.stdout
    }

    /// What a command prints that must find a section without an output.
    #[track_caller]
    pub fn incomplete(&self, arguments: &str) -> String {
        let ran = self.run(arguments);
        assert_eq!(ran.code, Some(3), "polder {arguments}:\n{}{}", ran.stdout, ran.stderr);
        ran.stdout + &ran.stderr
    }

    /// The message of a command that must fail.
    #[track_caller]
    pub fn error(&self, arguments: &str) -> String {
        let ran = self.run(arguments);
        assert_eq!(ran.code, Some(1), "polder {arguments}:\n{}{}", ran.stdout, ran.stderr);
        ran.stderr
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("--json {arguments}"))).expect("it prints JSON")
    }

    /// A running loop answers from its last cycle, which is behind the farm.
    #[track_caller]
    pub fn await_output(&self, arguments: &str, parts: &[&str]) {
        await_text(parts, || self.ok(arguments));
    }

    /// Starts `polder run` or `polder portal`, and waits until it is at work.
    #[track_caller]
    pub fn start(&self, arguments: &str) -> Daemon {
        let log = self.path("log");
        let file = File::create(&log).expect("the folder is writable");
        let child = self.command(arguments).stderr(file).spawn().expect("polder starts");
        let daemon = Daemon { child, log };
        wait_for("polder's first cycle", 180, || {
            ["the pool has", "stale", "the portal is at", "Ctrl-C"]
                .iter()
                .any(|news| daemon.log().contains(news))
        });
        daemon
    }
}

/// A running daemon. It is killed when dropped, and its log is shown if the test failed.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).expect("the log exists")
    }

    /// A cycle is logged at its end, so the effects of its orders can be seen before their lines.
    #[track_caller]
    pub fn await_log(&self, parts: &[&str]) {
        await_text(parts, || self.log());
    }

    /// How often it has decided on an action, whatever it has said since of its failure.
    pub fn decisions(&self, action: &str) -> usize {
        let is_echo =
            |line: &str| line.contains("could not ") || line.contains("the last run stopped");
        self.log().lines().filter(|line| line.contains(action) && !is_echo(line)).count()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().expect("the child can be waited for").is_none()
    }

    pub fn terminate(&mut self) -> ExitStatus {
        signal("TERM", self.child.id());
        wait_for("polder to stop", 20, || !self.is_running());
        self.child.wait().expect("the child can be waited for")
    }

    pub fn kill(&mut self) {
        self.child.kill().expect("the child can be killed");
        self.child.wait().expect("the child can be waited for");
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            println!("polder's log:\n{}", fs::read_to_string(&self.log).unwrap_or_default());
        }
    }
}

pub fn signal(name: &str, process: u32) {
    let status = Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status();
    assert!(status.is_ok_and(|status| status.success()));
}

pub fn write_script(path: &Path, body: &str) {
    fs::create_dir_all(path.parent().expect("it is in a folder")).expect("the folder is writable");
    // A child writes it, as a file that this process held open could not be run by another thread.
    let write = r#"printf '#!/bin/sh\nPATH=/usr/bin:/bin\n%s\n' "$1" >"$0" && chmod +x "$0""#;
    polder_lab::output_of(Command::new("sh").args(["-c", write]).arg(path).arg(body));
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

#[track_caller]
fn await_text(parts: &[&str], read: impl Fn() -> String) {
    let deadline = Instant::now() + Duration::from_secs(30);
    let mut text = read();
    while !parts.iter().all(|part| text.contains(part)) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(200));
        text = read();
    }
    assert_has(&text, parts);
}
