//! Ends a process group when polder dies, even by SIGKILL.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::Pid;

/// Leads a new group, and waits on a pipe that only polder holds open.
pub struct Guard(Child);

impl Guard {
    pub fn start() -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read -r _; kill -s KILL 0"]).env_clear().process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    pub fn group(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for Guard {
    /// Spares whatever a finished command left running on purpose.
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn sleep_beside(guard: &Guard, seconds: &str) -> Child {
        let group = Pid::as_raw(Some(guard.group()));
        Command::new("sleep").arg(seconds).process_group(group).spawn().expect("sleep starts")
    }

    #[test]
    fn the_group_is_killed_when_the_pipe_closes_but_not_when_the_guard_is_dismissed() {
        let mut guard = Guard::start().unwrap();
        let mut command = sleep_beside(&guard, "60");
        drop(guard.0.stdin.take());
        assert_eq!(command.wait().unwrap().signal(), Some(9));

        let guard = Guard::start().unwrap();
        let mut command = sleep_beside(&guard, "0.5");
        drop(guard);
        assert!(command.wait().unwrap().success());
    }
}
