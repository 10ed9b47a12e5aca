//! Runs a program inside the HTCondor root, where it sees only loopback and leaves no process.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::{CORPUS_VARIABLE, OPENPBS_VARIABLE, QEMU_VARIABLE, ROOT_VARIABLE};

/// Ends a test that hangs, so that the others still report.
const DEADLINE: Duration = Duration::from_secs(600);
const INSIDE_VARIABLE: &str = "POLDER_LAB_INSIDE";
/// Gives a test that fails one more run, for machines so busy that the daemons miss their times.
const RERUN_VARIABLE: &str = "POLDER_LAB_RERUN";
const CAUSE_LINES: usize = 12;

/// Arguments: the root, folders to show at their own paths, `--`, then the command.
/// The last shell stays as process 1 to reap daemons; when it ends, the kernel ends the rest.
const ENTER: &str = r#"
set -e
root=$1; shift
mount --bind "$root" "$root"
mount -t proc proc "$root/proc"
mount --rbind /dev "$root/dev"
for scratch in tmp run; do mount -t tmpfs tmpfs "$root/$scratch"; done
while [ "$1" != -- ]; do mkdir -p "$root$1"; mount --bind "$1" "$root$1"; shift; done
shift
exec chroot "$root" bash -ec 'hostname localhost; ip link set lo up; cd /tmp; "$@"; exit' lab "$@"
"#;

/// Runs the body of the calling test in a sandbox of its own, by starting that one test again.
pub fn live(body: impl FnOnce()) {
    in_root(ROOT_VARIABLE, DEADLINE, body);
}

/// The same, in the root that has OpenStack, which takes minutes to start.
pub fn with_openstack(body: impl FnOnce()) {
    in_root(crate::OPENSTACK_VARIABLE, DEADLINE * 4, body);
}

/// The same, in the root that has OpenPBS.
pub fn with_openpbs(body: impl FnOnce()) {
    in_root(OPENPBS_VARIABLE, DEADLINE, body);
}

/// The same, in the root that has QEMU, where each boot takes minutes.
pub fn with_qemu(body: impl FnOnce()) {
    in_root(QEMU_VARIABLE, DEADLINE * 4, body);
}

fn in_root(variable: &str, deadline: Duration, body: impl FnOnce()) {
    if is_inside() {
        std::thread::spawn(move || {
            std::thread::sleep(deadline);
            eprintln!("the test was still running after {deadline:?}");
            std::process::exit(1);
        });
        return body();
    }
    let thread = std::thread::current();
    let test = thread.name().expect("the test harness names each thread for its test");
    let root = std::env::var_os(variable).expect("run this test with `cargo xtask test`");
    let program = std::env::current_exe().expect("the test knows its own path");
    let mut inside = sandboxed(Path::new(&root), &program);
    inside.args([test, "--exact", "--include-ignored", "--nocapture"]);
    let mut output = inside.output().expect("unshare runs");
    if !output.status.success() && std::env::var_os(RERUN_VARIABLE).is_some() {
        let cause = String::from_utf8_lossy(&output.stderr);
        let cause = Vec::from_iter(cause.lines().take(CAUSE_LINES)).join("\n    | ");
        // The harness would hide what `eprintln!` says in a test that passes.
        let _ = writeln!(std::io::stderr(), "RERUN {test}, whose first run failed:\n    | {cause}");
        output = inside.output().expect("unshare runs");
    }
    let stdout = String::from_utf8_lossy(&output.stdout);
    // The cause of a failure comes before the daemons' long logs. All is indented, so that nothing
    // takes the inner harness's totals for the outer one's.
    for line in String::from_utf8_lossy(&output.stderr).lines().chain(stdout.lines()) {
        if !line.is_empty() && !line.starts_with("test result:") {
            println!("    | {line}");
        }
    }
    assert!(output.status.success(), "{test} failed in the sandbox");
    assert!(stdout.contains(" 1 passed"), "{test} did not run in the sandbox");
}

/// Whether this process is in a sandbox.
pub fn is_inside() -> bool {
    std::env::var_os(INSIDE_VARIABLE).is_some()
}

/// A command that runs `program` in a new sandbox, which also shows Cargo's build folder and the
/// corpus.
pub fn sandboxed(root: &Path, program: &Path) -> Command {
    let build_folder = program.ancestors().nth(2).expect("the program is in Cargo's build folder");
    let corpus =
        std::env::var_os(CORPUS_VARIABLE).and_then(|it| PathBuf::from(it).canonicalize().ok());
    let mut command = Command::new("unshare");
    command
        .args(["--mount", "--net", "--pid", "--uts", "--ipc", "--fork", "--kill-child"])
        .args(["sh", "-c", ENTER, "enter"])
        .args([root, build_folder])
        .args(&corpus)
        .arg("--")
        .arg(program)
        .env_clear()
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
        .env("HOME", "/root")
        .env("LANG", "C.UTF-8")
        .env("CONDOR_CONFIG", crate::pool::CENTRAL_CONFIG)
        .env(INSIDE_VARIABLE, "1")
        .envs(corpus.map(|folder| (CORPUS_VARIABLE, folder)));
    command
}
