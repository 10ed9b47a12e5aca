//! A site's own commands, and the timing of orders.

use std::sync::atomic::{AtomicBool, Ordering};

use polder_lab::wait_for;
use polder_model::Reach;

use super::*;

const RECORDING: &str = r#"
    [[machines]]
    names = ["*"]
    wake = "command"
    sleep = "command"
    wake_command = ["sh", "-c", 'printf "%s|" "$@" >> DIR/log', "sh", "{name}", "a; b $HOME"]
    sleep_command = ["sh", "-c", "echo 'no route' >&2; exit 3", "{mac}"]
    bmc.address = "{host}-bmc.test"
    [[machines.personalities]]
    name = "linux"
    switch_command = ["sh", "-c", 'echo "$@" >> DIR/log', "sh",
                      "{host}", "{mac}", "{address}", "{bmc}", "--os={personality}"]
"#;

fn with_details(bmc: Option<&str>) -> PowerOrder {
    let (mac, address) = ("5254.0012.3456".parse().ok(), "127.0.0.2".parse().ok());
    let reach = Reach { mac, address, bmc: bmc.map(Into::into) };
    PowerOrder { reach, personality: Some("linux".into()), ..order("pc1.lab.test") }
}

#[test]
fn details_arrive_as_arguments() {
    let site = Site::new();
    let drivers = &mut site.drivers(RECORDING);
    carry_out(drivers, wake("pc1.lab.test")).unwrap();
    carry_out(drivers, Action::Switch(with_details(None))).unwrap();
    carry_out(drivers, Action::Switch(with_details(Some("own.test:623")))).unwrap();
    assert_eq!(
        site.read("log"),
        "pc1.lab.test|a; b $HOME|pc1 52:54:00:12:34:56 127.0.0.2 pc1-bmc.test --os=linux\n\
         pc1 52:54:00:12:34:56 127.0.0.2 own.test --os=linux\n"
    );
}

#[test]
fn a_name_that_is_no_host_name_reaches_no_command() {
    let site = Site::new();
    let drivers = &mut site.drivers(RECORDING);
    for name in ["-f", "a b", "a;b", "$(id)", "root@pc1", "../pc1", "pc1\n", "{mac}", ""] {
        assert_fails(carry_out(drivers, wake(name)), "is not a host name");
    }
    assert_fails(carry_out(drivers, Action::Switch(with_details(Some("-f")))), "not a host name");
    assert_eq!(site.read("log"), "");
}

#[test]
fn failures_name_their_cause() {
    let site = Site::new();
    let drivers = &mut site.drivers(RECORDING);
    let outcome = carry_out(drivers, Action::Sleep(with_details(None)));
    assert_eq!(outcome.unwrap_err(), "sh failed (exit status: 3): no route");
    assert_fails(carry_out(drivers, sleep("pc1")), "power.inventory_files");
    assert_fails(carry_out(drivers, Action::Switch(order("pc1"))), "no such personality");

    let drivers = &mut site.drivers(
        "machines = [{names = ['a'], wake = 'command', wake_command = ['./absent']},
                     {names = ['b'], sleep = 'htcondor'}]",
    );
    assert_fails(carry_out(drivers, wake("a")), "absent was not found");
    assert_fails(carry_out(drivers, sleep("a")), "leaves sleeping to the site");
    assert_fails(carry_out(drivers, sleep("c")), "no group");
    assert_eq!(carry_out(drivers, sleep("b")), Ok(()));
}

fn scripted(timeout: &str, wake: &str, sleep: &str) -> String {
    format!(
        "timeout = '{timeout}'\n[[machines]]\nnames = ['*']\nwake = 'command'\nsleep = 'command'\n\
         wake_command = ['sh', '-c', '{wake}']\nsleep_command = ['sh', '-c', '{sleep}']"
    )
}

#[test]
fn orders_for_one_machine_take_turns() {
    let site = Site::new();
    let script = |word| format!("echo {word} >> DIR/log; sleep 0.2; echo done >> DIR/log");
    let mut drivers = site.drivers(&scripted("2m", &script("wake"), &script("sleep")));
    let actions = [sleep("pc1"), wake("pc1"), wake("pc1")];
    actions.iter().for_each(|action| drivers.begin(action));
    drivers.wait();
    assert_eq!(drivers.ended(), actions.map(|action| (action, Ok(()))));
    assert_eq!(site.read("log"), "sleep\ndone\nwake\ndone\nwake\ndone\n");
}

#[test]
fn a_sleep_that_waited_too_long_is_never_sent_but_a_wake_is() {
    let site = Site::new();
    let mut drivers = site.drivers(&scripted("2s", "sleep 600", "echo slept > DIR/log"));
    [wake("pc1"), wake("pc1"), sleep("pc1")].iter().for_each(|action| drivers.begin(action));
    drivers.wait();
    let [_, (_, second_wake), (_, late_sleep)] = drivers.ended().try_into().unwrap();
    assert_fails(second_wake, "sh gave no answer");
    assert_fails(late_sleep, "not sent, since its 2s had run out");
    assert_eq!(site.read("log"), "");
}

#[test]
fn stopping_kills_commands_and_sends_nothing_more() {
    let (site, stop) = (Site::new(), Arc::new(AtomicBool::new(false)));
    let config = scripted("10m", "echo woke >> DIR/log; sleep 600", "echo slept >> DIR/log");
    let mut drivers = Drivers::new(&site.policy(&config), stop.clone());
    drivers.begin(&wake("pc1"));
    drivers.begin(&sleep("pc1"));
    wait_for("the command to start", 60, || !site.read("log").is_empty());
    stop.store(true, Ordering::Relaxed);
    drivers.wait();
    let [(_, first), (_, second)] = drivers.ended().try_into().unwrap();
    assert_fails(first, "was interrupted");
    assert_fails(second, "not sent");
    assert_eq!(site.read("log"), "woke\n");
}
