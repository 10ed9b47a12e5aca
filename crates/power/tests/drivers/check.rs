//! What is found before any order is given.

use polder_power::{check, validate};

use super::*;

#[test]
fn contradictions_are_refused() {
    let outcome =
        |keys| validate(&Site::new().policy(&format!("[[machines]]\n{keys}")).machines[0]);
    for (keys, cause) in [
        ("wake = 'command'", "needs a wake_command"),
        ("sleep_command = ['off']", "never run"),
        ("wake = 'command'\nwake_command = ['on', '{personality}']", "has none"),
        ("sleep = 'ipmi'", "bmc.user"),
        ("wake = 'redfish'\nbmc.user = 'a'", "bmc.password_file"),
        ("bmc = {password_file = 'a', password_env = 'A'}", "both"),
        ("bmc = {ca_file = 'a', tls = 'unverified'}", "only used with"),
        ("sleep = 'ipmi'\nbmc = {user = 'a', password_env = 'A', system = '1'}", "cannot choose"),
    ] {
        assert_fails(outcome(keys), cause);
    }
    assert_eq!(outcome(""), Ok(()));
    assert_eq!(outcome("sleep = 'ipmi'\nbmc = {user = 'a', password_env = 'A'}"), Ok(()));
}

#[test]
fn faults_and_risks_are_told_apart() {
    let site = Site::new();
    site.write("good", "sesame\n", 0o700);
    site.write("open", "sesame\n", 0o644);
    site.write("two", "admin\nsesame\n", 0o600);
    let redfish = |keys| format!("wake = 'redfish'\nbmc = {{user = 'a', tls = 'off', {keys}}}");
    let found = |keys: &str| {
        let problems = check(&site.policy(&format!("[[machines]]\n{keys}")));
        assert!(
            problems
                .iter()
                .all(|problem| !problem.what.contains("sesame") && !problem.mend.is_empty())
        );
        problems
    };
    assert_eq!(found("wake_command = ['./good', '{mac}']\nsleep_command = ['sh', '{name}']"), []);
    for (keys, is_fault, what) in [
        ("wake_command = ['wake it', '{mac}']".into(), true, "not in PATH"),
        ("wake_command = ['./open', '{mac}']".into(), true, "not executable"),
        (
            "[[subnets]]\nnetwork = '::/0'\nrelay_command = ['./absent']".into(),
            true,
            "does not exist",
        ),
        ("sleep_command = ['true']".into(), false, "which machine"),
        (redfish("password_file = 'absent'"), true, "cannot read"),
        (redfish("password_file = 'two'"), true, "password alone"),
        (redfish("password_env = 'POLDER_NOT_SET'"), true, "is not set"),
        (redfish("password_file = 'open'"), false, "every user"),
        (redfish("password_file = 'good'"), true, "no BMC has an address"),
        (redfish("address = '127.0.0.1'"), false, "same for every machine"),
        (redfish("address = '{host}'"), false, "intercept"),
        ("wake = 'redfish'\nbmc.ca_file = 'open'".into(), true, "no certificate"),
    ] {
        let problems = found(&keys);
        let is_it = |it: &polder_model::Problem| it.is_fault == is_fault && it.what.contains(what);
        assert!(problems.iter().any(is_it), "{keys}: {problems:?}");
    }
}
