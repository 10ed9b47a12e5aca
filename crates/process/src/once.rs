//! Runs a command at most once, in a process that outlives polder and leaves its outcome in a file.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use polder_model::Seconds;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::{folder_of, replace_file, sync_folder};

const EXIT_POLL: Duration = Duration::from_millis(50);

/// The files of one such command. The log marks it as begun, and is locked while it runs.
pub struct Once {
    pub log: PathBuf,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    NotBegun,
    Running,
    /// With what went wrong, to follow the command's name.
    Ended(Result<(), String>),
}

impl Once {
    /// Starts `supervisor`, which is to call [`Self::supervise`], unless that was done before.
    pub fn begin(&self, supervisor: &mut Command) -> io::Result<()> {
        let log = match File::options().write(true).create_new(true).mode(0o600).open(&self.log) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
            log => log?,
        };
        log.lock()?;
        sync_folder(folder_of(&self.log))?;
        supervisor.stdin(log).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        let mut child = supervisor.spawn().inspect_err(|_| drop(fs::remove_file(&self.log)))?;
        thread::Builder::new().spawn(move || child.wait()).map(drop)
    }

    /// Runs the command to its end, or kills it together with whatever it started.
    pub fn supervise(&self, command: &mut Command, timeout: Seconds) -> io::Result<()> {
        let failure = run(command, &self.log, timeout)
            .unwrap_or_else(|error| format!("could not be run: {error}"));
        replace_file(&self.outcome(), failure.as_bytes())
    }

    pub fn progress(&self) -> io::Result<Progress> {
        let log = match File::open(&self.log) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Progress::NotBegun),
            log => log?,
        };
        if log.try_lock_shared().is_err() {
            return Ok(Progress::Running);
        }
        let failure = match fs::read_to_string(self.outcome()) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                "was cut short, and may or may not have done its work".into()
            }
            failure => failure?,
        };
        Ok(Progress::Ended(if failure.is_empty() { Ok(()) } else { Err(failure) }))
    }

    fn outcome(&self) -> PathBuf {
        self.log.with_extension("outcome")
    }
}

/// Gives what went wrong, or nothing. A daemon that the command leaves behind may keep its output
/// open, so that goes to a file and not to a pipe.
fn run(command: &mut Command, log: &Path, timeout: Seconds) -> io::Result<String> {
    let (log, began) = (File::options().append(true).open(log)?, Instant::now());
    let mut child = command
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .process_group(0)
        .spawn()?;
    loop {
        match child.try_wait()? {
            Some(status) if status.success() => return Ok(String::new()),
            Some(status) => return Ok(format!("failed ({status})")),
            None if began.elapsed() < timeout.to_std() => thread::sleep(EXIT_POLL),
            None => {
                kill_process_group(Pid::from_child(&child), Signal::KILL)?;
                return Ok(format!("did not end within {timeout}, and was killed"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_begun_once_and_its_end_is_told_even_if_it_left_no_outcome() {
        let folder = tempfile::tempdir().unwrap();
        let (once, count) =
            (Once { log: folder.path().join("n1.test.log") }, folder.path().join("count"));
        assert_eq!(once.progress().unwrap(), Progress::NotBegun);
        for _ in 0..2 {
            once.begin(Command::new("sh").args(["-c", "echo >>\"$0\""]).arg(&count)).unwrap();
        }
        while once.progress().unwrap() == Progress::Running {
            thread::sleep(EXIT_POLL);
        }
        assert_eq!(fs::read_to_string(&count).unwrap(), "\n");
        assert!(
            matches!(once.progress(), Ok(Progress::Ended(Err(why))) if why.contains("cut short"))
        );

        once.supervise(Command::new("sleep").arg("60"), Seconds(0)).unwrap();
        assert!(
            matches!(once.progress(), Ok(Progress::Ended(Err(why))) if why.contains("was killed"))
        );
        once.supervise(&mut Command::new("true"), Seconds(60)).unwrap();
        assert_eq!(once.progress().unwrap(), Progress::Ended(Ok(())));
    }
}
