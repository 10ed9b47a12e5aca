//! Runs every test that this machine can, and says which it cannot.

use std::path::Path;

use anyhow::{Context, Result, bail};
use polder_lab::{
    CORPUS_VARIABLE, OPENPBS_VARIABLE, QEMU_VARIABLE, ROOT_VARIABLE, prepare_older_root,
    prepare_qemu_root, prepare_root,
};

use crate::{cargo, lab_root, older_root, run_to_success, target_folder};

/// Live tests mostly wait, so more of them than cores can run at once; but each pool's daemons
/// need some CPU to keep their 2 s cycle.
const TEST_THREADS: &str = "4";

pub fn run(cargo_arguments: &[String]) -> Result<()> {
    let mut tests = cargo();
    tests.args(["test", "--locked", "--no-fail-fast"]).args(cargo_arguments);
    if !cargo_arguments.iter().any(|argument| argument == "--") {
        tests.arg("--");
    }
    tests.args(["--include-ignored", "--test-threads", TEST_THREADS]);
    tests.args(["--skip", "qemu_"]);
    let mut skipped =
        vec!["the boots of whole machines (qemu_*): run `cargo xtask boot`".to_owned()];

    tests.args(["--skip", "real_openstack_"]);
    skipped.push(
        "the suites on a real OpenStack (real_openstack_*): run `cargo xtask openstack`".into(),
    );

    let root = lab_root();
    match prepare_root(&root) {
        Ok(()) => {
            tests.env(ROOT_VARIABLE, &root);
        }
        Err(cause) if std::env::var("CI").is_ok_and(|ci| ci == "true") => {
            bail!("the live suites cannot run, and CI=true forbids skipping them: {cause}");
        }
        Err(cause) => {
            tests.args(["--skip", "live_"]);
            skipped.push(format!("the live suites (live_*), on real daemons: {cause}"));
        }
    }
    for (variable, prefix, suites) in [
        (CORPUS_VARIABLE, "corpus_", "the corpus suites (corpus_*), on public ads and traces"),
        (OPENPBS_VARIABLE, "real_openpbs_", "the suites on a real OpenPBS (real_openpbs_*)"),
    ] {
        if let Some(folder) = std::env::var_os(variable) {
            let folder = Path::new(&folder).canonicalize().with_context(|| {
                format!("{variable} names {}; correct or unset it", folder.display())
            })?;
            tests.env(variable, folder);
        } else {
            tests.args(["--skip", prefix]);
            skipped.push(format!("{suites}: {variable} is not set; see docs/testing.md"));
        }
    }

    let outcome = run_to_success(&mut tests);
    for suite in skipped {
        eprintln!("SKIPPED {suite}");
    }
    outcome
}

/// Runs the live tests of Slurm, or those that are named, on Debian 12's.
pub fn on_older_slurm(names: &[String]) -> Result<()> {
    prepare_older_root(&older_root())?;
    let mut tests = cargo();
    tests.args([
        "test",
        "--locked",
        "--no-fail-fast",
        "--test",
        "polder",
        "--test",
        "contract",
        "--",
    ]);
    tests.args(["--ignored", "--test-threads", TEST_THREADS]).env(ROOT_VARIABLE, older_root());
    match names {
        [] => tests.args(["slurm::live_", "slurm_requests::live_", "live_slurm"]),
        names => tests.args(names),
    };
    run_to_success(&mut tests)
}

/// Runs the tests that boot whole machines, or those that are named. Each takes a core.
pub fn on_qemu(names: &[String]) -> Result<()> {
    let root = target_folder().join("lab-root-qemu");
    prepare_qemu_root(&root)?;
    let mut tests = cargo();
    tests.args(["test", "--locked", "-p", "polder", "--test", "polder", "--"]);
    tests.args(["--ignored", "--test-threads", "1"]).env(QEMU_VARIABLE, root);
    run_to_success(if names.is_empty() { tests.arg("qemu_") } else { tests.args(names) })
}
