//! The drivers, from a config's text to what arrives at the other end.

// Helpers fail as the tests that call them do.
#![allow(clippy::unwrap_used)]

mod check;
mod commands;
mod emulators;
mod redfish;
mod wol;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use polder_control::Power;
use polder_model::{Action, PowerOrder, PowerPolicy};
use polder_power::Drivers;
use tempfile::TempDir;

/// The folder of a config, in which `DIR` stands for its path.
struct Site(TempDir);

impl Site {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, file: &str, text: &str, mode: u32) {
        fs::write(self.path().join(file), text).unwrap();
        fs::set_permissions(self.path().join(file), fs::Permissions::from_mode(mode)).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path().join(file)).unwrap_or_default()
    }

    fn policy(&self, text: &str) -> PowerPolicy {
        let text = text.replace("DIR", self.path().to_str().unwrap());
        let mut policy: PowerPolicy = toml::from_str(&text).unwrap();
        policy.resolve_driver_paths(self.path());
        policy
    }

    fn drivers(&self, text: &str) -> Drivers {
        Drivers::new(&self.policy(text), Arc::default())
    }
}

fn order(machine: &str) -> PowerOrder {
    PowerOrder { machine: machine.into(), ..Default::default() }
}

fn wake(machine: &str) -> Action {
    Action::Wake(order(machine))
}

fn sleep(machine: &str) -> Action {
    Action::Sleep(order(machine))
}

fn carry_out(drivers: &mut Drivers, action: Action) -> Result<(), String> {
    drivers.begin(&action);
    drivers.wait();
    let [(ended, outcome)] = drivers.ended().try_into().unwrap();
    assert_eq!(ended, action);
    outcome
}

/// The orders that have ended, once any has.
fn first_ended(drivers: &mut Drivers) -> Vec<(Action, Result<(), String>)> {
    let mut ended = Vec::new();
    polder_lab::wait_for("an order to end", 120, || {
        ended = drivers.ended();
        !ended.is_empty()
    });
    ended
}

#[track_caller]
fn assert_fails(outcome: Result<(), String>, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(error.contains(cause), "{error}");
}
