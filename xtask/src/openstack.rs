//! Runs the tests that need real OpenStack services, or a shell beside them.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use polder_lab::{
    FakeCloud, OPENSTACK_VARIABLE, OpenStack, Pool, is_inside, prepare_openstack_root, sandboxed,
};

use crate::{cargo, run_to_success, target_folder};

pub fn run(arguments: &[String]) -> Result<()> {
    if is_inside() {
        return shell(arguments);
    }
    let root = target_folder().join("lab-root-openstack");
    prepare_openstack_root(&root)?;
    match arguments {
        [first, command @ ..] if first == "shell" => {
            run_to_success(cargo().args(["build", "--locked", "--bin", "polder"]))?;
            run_to_success(
                sandboxed(&root, &std::env::current_exe()?).arg("openstack").args(command),
            )
        }
        names => {
            let mut tests = cargo();
            tests.args(["test", "--locked", "--no-fail-fast"]);
            tests.args(["--test", "polder", "--test", "drivers", "--", "--ignored"]);
            tests.env(OPENSTACK_VARIABLE, root);
            run_to_success(if names.is_empty() {
                tests.arg("real_openstack_")
            } else {
                tests.args(names)
            })
        }
    }
}

fn shell(command: &[String]) -> Result<()> {
    eprintln!("Starting OpenStack, which takes a few minutes");
    let cloud = FakeCloud::in_front_of(&OpenStack::start(), Path::new("/tmp"));
    let _pool = Pool::start("");
    eprintln!("OpenStack and an HTCondor pool with no workers are up. A provider needs:");
    eprintln!("{}", cloud.provider_keys);
    let programs = std::env::current_exe()?.with_file_name("");
    let mut shell = Command::new(command.first().map_or("bash", String::as_str));
    shell.args(command.iter().skip(1));
    shell.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH")?));
    run_to_success(
        shell.env("OS_CLIENT_CONFIG_FILE", "/tmp/credentials").env("OS_CLOUD", "openstack"),
    )
}
