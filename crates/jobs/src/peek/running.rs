//! Runs a look beside a running section.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;

use polder_model::{Seconds, printable};
use rustix::process::{Pid, Signal, kill_process_group};

use super::{Peek, Stream};
use crate::{ErrorKind, Result, refuse};

const TIMEOUT: Seconds = Seconds::minutes(3);
/// Following ends with the section, which no class lets run for longer.
const FOLLOW_TIMEOUT: Seconds = Seconds::days(365);
const MAX_PREAMBLE_BYTES: u64 = 8192;

pub struct Ender {
    _alive: mpsc::Sender<()>,
}

pub fn running(mut command: Command, peek: &Peek) -> Result<Stream> {
    let unreachable = |cause: &str| {
        let cause = cause.split_whitespace().collect::<Vec<_>>().join(" ");
        let message =
            format!("cannot reach the section, which may have just ended: {}", printable(&cause));
        ErrorKind::Unavailable.saying(message)
    };
    if peek.is_interactive() {
        return match command.status() {
            Ok(status) if status.success() => Ok(Vec::new().into()),
            Ok(status) => refuse!(
                Failed,
                "gdb did not end well ({status}); if the section has only just started, try again"
            ),
            Err(error) => Err(unreachable(&error.to_string())),
        };
    }
    let (printed, printer) = std::io::pipe().map_err(|error| unreachable(&error.to_string()))?;
    let start = |mut command: Command| {
        command
            .stdin(Stdio::piped())
            .stderr(printer.try_clone()?)
            .stdout(printer)
            .process_group(0)
            .spawn()
    };
    let mut child = start(command).map_err(|error| unreachable(&error.to_string()))?;
    let (_alive, ended) = mpsc::channel();
    let timeout =
        if matches!(peek, Peek::Tail { follow: true, .. }) { FOLLOW_TIMEOUT } else { TIMEOUT };
    thread::spawn(move || {
        let _ = ended.recv_timeout(timeout.to_std());
        // Gently first, so that gdb lets the process go and the tools remove their keys.
        for signal in [Signal::TERM, Signal::KILL] {
            let _ = kill_process_group(Pid::from_child(&child), signal);
            thread::sleep(std::time::Duration::from_secs(2));
        }
        child.wait()
    });
    let (mut content, mut preamble) = (BufReader::new(printed), String::new());
    loop {
        let (mut line, room) =
            (Vec::new(), MAX_PREAMBLE_BYTES.saturating_sub(preamble.len() as u64));
        let _ = content.by_ref().take(room).read_until(b'\n', &mut line);
        match String::from_utf8_lossy(&line) {
            line if line == "polder-ok\n" => break,
            line if line.is_empty() => return Err(unreachable(&preamble)),
            line => match line.strip_prefix("polder-error ") {
                Some(cause) => refuse!(Invalid, "{}", printable(cause.trim())),
                None => preamble += &line,
            },
        }
    }
    Ok(Stream { content: Box::new(content), ender: Some(Ender { _alive }) })
}
