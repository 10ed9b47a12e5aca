//! What polder needs of its host: the time, small files, and other programs, which run without a
//! shell, within a deadline, and a few at a time.

mod account;
mod clock;
mod error;
mod files;
mod guard;
mod once;
mod parallel;
mod peers;

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use polder_model::Seconds;
use rustix::process::{Pid, Signal, kill_process_group};

pub use self::account::account_name;
pub use self::clock::{Clock, ClockState, SystemClock};
pub use self::error::{CallError, CallErrorKind, CallResult, failed};
pub use self::files::{
    folder_of, is_open_to_all, names_in, password_in, read_at_most, read_password, read_small,
    replace_file, sync_folder, why_not_runnable,
};
use self::guard::Guard;
pub use self::once::{Once, Progress};
pub use self::parallel::{in_parallel, on_every_core, shares};
pub use self::peers::{Peer, PeerKind, Peers};

/// Several times the projected answer of a pool of 400,000 cores.
pub const MAX_OUTPUT_BYTES: usize = 512 << 20;
const MAX_MESSAGE_BYTES: usize = 64 << 10;
const STOP_POLL: Duration = Duration::from_millis(50);
const EXIT_POLL: Duration = Duration::from_millis(1);

#[derive(Clone)]
pub struct Runner {
    pub timeout: Seconds,
    pub max_output_bytes: usize,
    pub stop: Arc<AtomicBool>,
}

/// What a tool printed before it ended by itself.
pub struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("was not found; install it")]
    NotFound,
    #[error("gave no answer within {0}")]
    TimedOut(Seconds),
    #[error("was interrupted, since polder was told to pause or stop")]
    Cancelled,
    #[error("printed more than {0} bytes")]
    TooMuchOutput(usize),
    #[error("could not be run: {0}")]
    Io(#[from] io::Error),
}

enum Stream {
    Out(io::Result<Vec<u8>>),
    Err(io::Result<Vec<u8>>),
}

impl Runner {
    /// Runs the command to its end, or kills it together with whatever it started.
    pub fn run(&self, command: &mut Command) -> Result<Output, CallError> {
        self.run_in_group(command.stdin(Stdio::null()), false)
    }

    /// The same, with a file for its standard input.
    pub fn run_with_input(&self, command: &mut Command, input: File) -> Result<Output, CallError> {
        self.run_in_group(command.stdin(input), false)
    }

    /// The same, but the command shares a lock, which then lasts as long as it does, even if polder
    /// dies.
    pub fn run_holding(&self, command: &mut Command, lock: &File) -> Result<Output, CallError> {
        let lock =
            lock.try_clone().map_err(|error| failed(format!("cannot share a lock: {error}")))?;
        self.run_with_input(command, lock)
    }

    /// The same, but the command is also killed if polder is. That costs one more process.
    pub fn run_guarded(&self, command: &mut Command) -> Result<Output, CallError> {
        self.run_in_group(command.stdin(Stdio::null()), true)
    }

    fn run_in_group(&self, command: &mut Command, is_guarded: bool) -> Result<Output, CallError> {
        self.spawn_and_collect(command, is_guarded).map_err(|failure| CallError {
            kind: match failure {
                Failure::NotFound => CallErrorKind::NotInstalled,
                Failure::TimedOut(_) => CallErrorKind::TimedOut,
                Failure::Cancelled => CallErrorKind::Cancelled,
                Failure::TooMuchOutput(_) | Failure::Io(_) => CallErrorKind::Failed,
            },
            message: format!("{} {failure}", command.get_program().display()),
        })
    }

    fn spawn_and_collect(
        &self,
        command: &mut Command,
        is_guarded: bool,
    ) -> Result<Output, Failure> {
        let started = Instant::now();
        self.may_go_on(started)?;
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let guard = is_guarded.then(Guard::start).transpose()?;
        let group = guard.as_ref().map(Guard::group);
        let mut child = command.process_group(Pid::as_raw(group)).spawn().map_err(|error| {
            match error.kind() {
                io::ErrorKind::NotFound => Failure::NotFound,
                _ => error.into(),
            }
        })?;
        self.collect(&mut child, started).inspect_err(|_| {
            // The group's leader has not been reaped, so its id cannot belong to another yet.
            let _ = kill_process_group(group.unwrap_or(Pid::from_child(&child)), Signal::KILL);
            // A process stuck in the kernel may take any time to die.
            let _ = thread::Builder::new().spawn(move || child.wait());
        })
    }

    fn collect(&self, child: &mut Child, started: Instant) -> Result<Output, Failure> {
        let (sender, streams) = mpsc::channel();
        let (out, err) = (child.stdout.take(), child.stderr.take());
        let (out_sender, limit) = (sender.clone(), self.max_output_bytes);
        thread::Builder::new().spawn(move || {
            out.map(|mut pipe| out_sender.send(Stream::Out(read_up_to(&mut pipe, limit + 1))))
        })?;
        thread::Builder::new().spawn(move || {
            err.map(|mut pipe| {
                let start = read_up_to(&mut pipe, MAX_MESSAGE_BYTES);
                let _ = io::copy(&mut pipe, &mut io::sink());
                sender.send(Stream::Err(start))
            })
        })?;

        let (mut stdout, mut stderr) = (Vec::new(), String::new());
        loop {
            self.may_go_on(started)?;
            match streams.recv_timeout(STOP_POLL) {
                Ok(Stream::Out(bytes)) => stdout = bytes?,
                Ok(Stream::Err(bytes)) => stderr = String::from_utf8_lossy(&bytes?).into_owned(),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => match child.try_wait()? {
                    Some(status) => return Ok(Output { status, stdout, stderr }),
                    None => thread::sleep(EXIT_POLL),
                },
            }
            if stdout.len() > limit {
                return Err(Failure::TooMuchOutput(limit));
            }
        }
    }

    /// Fails once the flag is set, for work that runs no program.
    pub fn ensure_not_stopped(&self) -> Result<(), CallError> {
        let message = format!("the work {}", Failure::Cancelled);
        let error = CallError { kind: CallErrorKind::Cancelled, message };
        if self.stop.load(Ordering::Relaxed) { Err(error) } else { Ok(()) }
    }

    fn may_go_on(&self, started: Instant) -> Result<(), Failure> {
        if self.stop.load(Ordering::Relaxed) {
            Err(Failure::Cancelled)
        } else if started.elapsed() >= self.timeout.to_std() {
            Err(Failure::TimedOut(self.timeout))
        } else {
            Ok(())
        }
    }
}

/// Adds the keys that a batch system's table has for these faults.
pub fn with_config_advice(mut error: CallError) -> CallError {
    error.message += match error.kind {
        CallErrorKind::NotInstalled => ", or name its folder as tools_dir in the config",
        CallErrorKind::TimedOut => "; check its daemon, or raise timeout in the config",
        CallErrorKind::Failed | CallErrorKind::Cancelled => "",
    };
    error
}

/// The words of the innermost error, which are the ones that tell.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn read_up_to(pipe: &mut impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.take(limit as u64).read_to_end(&mut bytes).map(|_| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runner(timeout: i64) -> Runner {
        Runner { timeout: Seconds(timeout), max_output_bytes: 1000, stop: Arc::default() }
    }

    fn script(text: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", text]);
        command
    }

    #[test]
    fn both_streams_and_the_status_are_kept() {
        let output = runner(60).run(&mut script("echo out; echo err >&2; exit 3")).unwrap();
        assert_eq!(
            (output.status.code(), &*output.stdout, &*output.stderr),
            (Some(3), &b"out\n"[..], "err\n")
        );
    }

    #[test]
    fn a_timeout_kills_what_the_tool_started() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut command = script("sleep 600 & echo $! > \"$0\"; wait");
        let error = runner(2).run(command.arg(file.path())).err().unwrap();
        assert_eq!(error.kind, CallErrorKind::TimedOut);
        let stat = format!("/proc/{}/stat", std::fs::read_to_string(&file).unwrap().trim());
        polder_lab::wait_for("the sleep to die", 30, || {
            std::fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z "))
        });
    }

    #[test]
    fn stopping_ends_a_call() {
        let runner = runner(600);
        let error = thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(Duration::from_millis(200));
                runner.stop.store(true, Ordering::Relaxed);
            });
            runner.run(&mut script("sleep 600")).err().unwrap()
        });
        assert_eq!(error.kind, CallErrorKind::Cancelled);
    }

    #[test]
    fn endless_output_is_refused() {
        let error = runner(600).run(&mut script("yes; sleep 600")).err().unwrap();
        assert_eq!(error.message, "sh printed more than 1000 bytes");
    }
}
