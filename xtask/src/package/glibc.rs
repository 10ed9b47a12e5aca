//! Refuses a binary that EL9 could not load.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::output_of;

/// EL9's, which most HTCondor sites run.
pub const NEWEST: &str = "2.34";

pub fn check(binary: &Path) -> Result<()> {
    judge(&output_of(Command::new("objdump").arg("-p").arg(binary).env("LC_ALL", "C"))?)
}

fn judge(headers: &str) -> Result<()> {
    let needed: Vec<_> =
        headers.split_whitespace().filter_map(|word| word.strip_prefix("GLIBC_")).collect();
    ensure!(
        !needed.is_empty(),
        "the binary is not linked to a shared glibc, so it could not load the GSSAPI library; \
         build it for a *-linux-gnu target, without crt-static"
    );
    let too_new: Vec<_> = needed.into_iter().filter(|version| !is_old_enough(version)).collect();
    ensure!(
        too_new.is_empty(),
        "the binary needs glibc {}, but EL9 has {NEWEST}; build on EL9 or Debian 12, or see \
         docs/install.md",
        too_new.join(", ")
    );
    Ok(())
}

/// A version that is no number, such as `ABI_DT_RELR`, is one that EL9 may lack.
fn is_old_enough(version: &str) -> bool {
    let numbers =
        |text: &str| text.split('.').map(|it| it.parse().ok()).collect::<Option<Vec<u32>>>();
    numbers(version).is_some_and(|version| Some(version) <= numbers(NEWEST))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needing(version: &str) -> Result<()> {
        judge(&format!(
            "Version References:\n  required from libc.so.6:\n    \
             0x09691a75 0x00 03 GLIBC_2.2.5\n    0x069691b4 0x00 02 GLIBC_{version}\n"
        ))
    }

    #[test]
    fn versions_are_compared_as_numbers() {
        for version in ["2.3.4", "2.9", "2.34"] {
            assert!(needing(version).is_ok(), "{version}");
        }
        for version in ["2.35", "2.100", "3.0", "ABI_DT_RELR"] {
            assert!(needing(version).is_err_and(|it| it.to_string().contains(version)));
        }
    }

    #[test]
    fn a_static_binary_is_refused() {
        assert!(judge("Program Header:\n").is_err());
    }
}
