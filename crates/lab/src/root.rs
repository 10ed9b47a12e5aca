//! Builds the Debian 13 root that holds HTCondor's daemons, which older releases do not package.

use std::fmt;
use std::path::Path;
use std::process::{Command, Stdio};

const PACKAGES: &str = "condor,iproute2,mount,procps";
const ADD_USERS: &str =
    r#"--customize-hook=chroot "$1" sh -c "useradd -m alice && useradd -m bob""#;
/// Written last, so that an interrupted build is never taken for a whole one.
const STAMP: &str = "polder-lab-packages";

/// Why this machine cannot run real daemons, and what would mend that.
#[derive(Debug)]
pub struct Unavailable(String);

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}

/// Makes sure that `root` holds HTCondor and that this process may enter it.
pub fn prepare_root(root: &Path) -> Result<(), Unavailable> {
    if !succeeds(Command::new("unshare").args(["--mount", "--net", "--pid", "--fork", "true"])) {
        return Err(Unavailable(
            "cannot make a private network namespace; run as root on Linux".into(),
        ));
    }
    let stamp = root.join(STAMP);
    match std::fs::read_to_string(&stamp) {
        Ok(packages) if packages == PACKAGES => return Ok(()),
        Err(_) if !root.exists() => {}
        _ => {
            return Err(Unavailable(format!(
                "{} is incomplete or outdated; delete it and run again",
                root.display()
            )));
        }
    }
    if !succeeds(Command::new("mmdebstrap").arg("--version")) {
        return Err(Unavailable(
            "mmdebstrap is not installed; run `apt-get install mmdebstrap`".into(),
        ));
    }
    eprintln!("Installing HTCondor in {} (once, about a minute)", root.display());
    let built = Command::new("mmdebstrap")
        .args(["--quiet", "--variant=apt", &format!("--include={PACKAGES}"), ADD_USERS, "trixie"])
        .arg(root)
        .status()
        .is_ok_and(|status| status.success());
    if !built {
        return Err(Unavailable("mmdebstrap failed; its messages are above".into()));
    }
    std::fs::write(&stamp, PACKAGES)
        .map_err(|error| Unavailable(format!("cannot write {}: {error}", stamp.display())))
}

fn succeeds(command: &mut Command) -> bool {
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status();
    status.is_ok_and(|status| status.success())
}
