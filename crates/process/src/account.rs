//! Who runs this process.

use std::process::Command;

/// `id` also knows the accounts of LDAP and the like, which a static binary cannot look up. `USER`
/// may be unset, or be that of whoever ran `su`.
pub fn account_name() -> Option<String> {
    let asked =
        ["/usr/bin/id", "id"].iter().find_map(|id| Command::new(id).arg("-un").output().ok());
    let asked = asked.filter(|output| output.status.success());
    let name = asked.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned());
    name.or_else(|| std::env::var("USER").ok())
}
