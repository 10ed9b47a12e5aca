//! The Unix socket over which other commands ask the running loop to act: a line of JSON each way.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use polder_control::Released;
use polder_plan::DrainRequest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const FILE_NAME: &str = "control.sock";
const MAX_LINE_BYTES: u64 = 16 << 20;
const CLIENT_DEADLINE: Duration = Duration::from_secs(2);
/// A release may have to wait for a server that hangs.
const LOOP_DEADLINE: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
pub enum Request {
    Pause,
    Resume,
    Release,
    Drains { drains: DrainRequest },
}

pub type Reply = Result<Released, String>;

/// The loop's end. Only the holder of the state folder's lock may make one.
pub struct Server {
    file: PathBuf,
    inode: u64,
}

impl Server {
    /// Listens in a thread of its own, and has `answer` reply to one permitted request at a time.
    pub fn start(
        folder: &Path,
        answer: impl Fn(Request) -> Reply + Send + 'static,
    ) -> Result<Self> {
        let file = folder.join(FILE_NAME);
        let bind = || {
            // One that a killed run left behind.
            let _ = fs::remove_file(&file);
            let listener = at_short_path(folder, |path| UnixListener::bind(path))?;
            fs::set_permissions(&file, Permissions::from_mode(0o600))?;
            io::Result::Ok(listener)
        };
        let listener = bind().with_context(|| format!("cannot listen on {}", file.display()))?;
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A caller that has given up changes nothing about what was done.
                let _ = receive(&stream).map(|request| write_line(&stream, &answer(request)));
            }
        });
        Ok(Self { inode: fs::metadata(&file)?.ino(), file })
    }

    pub fn is_in_place(&self) -> bool {
        fs::metadata(&self.file).is_ok_and(|found| found.ino() == self.inode)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // If the folder was deleted, the file may now be another loop's.
        if self.is_in_place() {
            let _ = fs::remove_file(&self.file);
        }
    }
}

fn receive(stream: &UnixStream) -> Option<Request> {
    // The file's mode is set only after it is made, so the caller is checked as well.
    let caller = rustix::net::sockopt::socket_peercred(stream).ok()?.uid;
    let is_permitted = caller.is_root() || caller == rustix::process::geteuid();
    is_permitted.then(|| read_line(stream, CLIENT_DEADLINE).ok()).flatten()
}

/// Whether a loop is running in this state folder.
pub fn is_listening(folder: &Path) -> bool {
    match connect(folder) {
        Ok(_) => true,
        Err(error) => {
            error.kind() == ErrorKind::PermissionDenied && folder.join(FILE_NAME).exists()
        }
    }
}

/// Asks the running loop. `None` if there is none.
pub fn ask(folder: &Path, request: &Request) -> Result<Option<Reply>> {
    let stream = match connect(folder) {
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
        {
            return Ok(None);
        }
        stream => stream.with_context(|| {
            format!(
                "cannot reach the loop in {}; run this as root, or as the user who runs it",
                folder.display()
            )
        })?,
    };
    let reply = write_line(&stream, request).and_then(|()| read_line(&stream, LOOP_DEADLINE));
    reply.map(Some).context("the loop gave no answer; see its log, and `polder status`")
}

fn connect(folder: &Path) -> io::Result<UnixStream> {
    at_short_path(folder, |path| UnixStream::connect(path))
}

/// A socket's path may have only 107 bytes, so a deep folder is reached through its descriptor.
fn at_short_path<T>(folder: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = folder.join(FILE_NAME);
    if path.as_os_str().len() < 100 {
        return act(&path);
    }
    let folder = File::open(folder)?;
    act(Path::new(&format!("/proc/self/fd/{}/{FILE_NAME}", folder.as_raw_fd())))
}

fn read_line<T: DeserializeOwned>(stream: &UnixStream, deadline: Duration) -> io::Result<T> {
    stream.set_read_timeout(Some(deadline))?;
    let mut line = String::new();
    BufReader::new(stream.take(MAX_LINE_BYTES)).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn write_line(mut stream: &UnixStream, value: &impl Serialize) -> io::Result<()> {
    stream.set_write_timeout(Some(CLIENT_DEADLINE))?;
    writeln!(stream, "{}", serde_json::to_string(value)?)
}
