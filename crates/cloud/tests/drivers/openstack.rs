//! The OpenStack driver. Each story runs on the stand-in, and on the real services.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use polder_lab::{Faults, OpenStack, Vm, add_tls, live, with_openstack};
use polder_model::{CloudErrorKind, Credentials};
use serde_json::json;

use super::contract::{self, Story};
use super::*;

const STORIES: [Story; 11] = [
    a_server_gets_what_its_template_names,
    a_boot_volume_goes_with_its_server,
    a_server_that_was_never_built_is_not_left,
    a_token_is_kept_until_it_expires,
    a_cell_that_is_down_is_no_empty_list,
    a_shelved_machine_is_started,
    each_way_to_sign_in_works_or_names_its_fault,
    a_wrong_password_is_tried_once_and_a_new_one_at_once,
    an_order_that_timed_out_is_not_sent_again,
    a_certificate_needs_a_known_authority,
    check_names_each_mistake_and_rents_nothing,
];

#[test]
#[ignore = "needs the lab's root: run `cargo xtask test`"]
fn live_openstack_keeps_the_contract() {
    live(|| tell_all(|folder| FakeCloud::start(Dialect::OpenStack, folder, Path::new("/"))));
}

#[test]
#[ignore = "needs OpenStack's services: run `cargo xtask openstack`"]
fn real_openstack_keeps_the_contract() {
    with_openstack(|| {
        let real = OpenStack::start();
        tell_all(|folder| FakeCloud::in_front_of(&real, folder));
    });
}

/// The real services are slow to start, so one failure does not end the run.
fn tell_all(start: impl Fn(&Path) -> FakeCloud) {
    let fails = |story: &Story| {
        let folder = TempDir::new().expect("a temporary folder");
        let cloud = start(folder.path());
        let tell = || story(&mut Rig::on(Dialect::OpenStack, &cloud), &cloud);
        let outcome = catch_unwind(AssertUnwindSafe(tell));
        cloud.set_faults(|it| *it = Faults::default());
        outcome.is_err()
    };
    assert_eq!(contract::STORIES.into_iter().chain(STORIES).filter(fails).count(), 0);
}

/// The usual config, with further keys for `worker`, and with some of its text replaced.
fn rig_with(cloud: &FakeCloud, template_keys: &str, changes: &[(&str, &str)]) -> Rig {
    let text = config(Dialect::OpenStack, &cloud.provider_keys, template_keys);
    Rig::new(Dialect::OpenStack, &changes.iter().fold(text, |text, (a, b)| text.replace(a, b)))
}

fn clouds_yaml(rig: &Rig) -> (PathBuf, String) {
    let Some(Credentials::File { path, .. }) = &rig.policy.providers["it"].credentials else {
        panic!("the fake's credentials are a file")
    };
    (path.clone(), fs::read_to_string(path).expect("it has written them"))
}

fn auth_url(clouds_yaml: &str) -> &str {
    clouds_yaml.lines().find_map(|it| it.trim().strip_prefix("auth_url: ")).expect("it has one")
}

fn by_password(url: &str, project: &str) -> String {
    format!(
        "clouds:\n  campus:\n    region_name: RegionOne\n    auth:\n      auth_url: {url}/v3/\n      \
         username: polder\n      project_name: {project}\n      user_domain_name: Default\n      password: 007\n"
    )
}

fn a_server_gets_what_its_template_names(_: &mut Rig, cloud: &FakeCloud) {
    let keys = "[templates.extra]\nnetworks = ['farm']\nkey_name = 'admin'\nsecurity_groups = ['workers']\n\
        metadata.team = 'a=b é'\nscheduler_hints.rack = 'r1'";
    let mut rig = rig_with(cloud, keys, &[("image = 'worker'", "image = 'Debian 13'")]);
    rig.rent_and_boot("w-1");
    let by_name = cloud.vms().remove(0);
    let server = &by_name.request["server"];
    assert_eq!([&server["key_name"], &server["metadata"]["team"]], ["admin", "a=b é"]);
    assert_eq!(server["security_groups"], json!([{ "name": "workers" }]));
    assert_eq!(by_name.request["os:scheduler_hints"]["rack"], "r1");
    assert!(server.get("config_drive").is_none() && by_name.zone == "north");

    // By ids, in any zone, and with nearly the most user data that Nova takes.
    let hook = |bytes| format!("startup_hook = '{}'", "x".repeat(bytes));
    let room = 49_149 - by_name.script.len();
    let keys = format!("extra.networks = [{}]\n{}", server["networks"][0]["uuid"], hook(room));
    let image = format!("image = {}", server["imageRef"]);
    let changes = [("image = 'worker'", &*image), ("m1.small", "3"), (r#""north", "south""#, "")];
    let mut rig = Rig { zones: [""; 2], ..rig_with(cloud, &keys, &changes) };
    assert_eq!(&*rig.rent_and_boot("w-2").zone, "");
    let by_id = cloud.vms().remove(1);
    for key in ["flavorRef", "imageRef", "networks"] {
        assert_eq!(by_id.request["server"][key], server[key]);
    }

    let mut rig = rig_with(cloud, &hook(room + 1), &[]);
    let order = rig.order("w-3");
    rig.send(&order);
    assert!(rig.failure().message.contains("has 49150 bytes, and Nova takes 49149"));
}

fn a_boot_volume_goes_with_its_server(_: &mut Rig, cloud: &FakeCloud) {
    let of_flavour = rig_with(cloud, "", &[("'m1.small'", "'diskless', disk = '20GiB'")]);
    let asked_for = rig_with(cloud, "extra.boot_from_volume = true", &[]);
    for (mut rig, size) in [(of_flavour, 20), (asked_for, 50)] {
        let worker = rig.rent_and_boot("w-1");
        let volume = &cloud.vms()[0].request["server"]["block_device_mapping_v2"][0];
        assert_eq!((cloud.volumes(), &volume["volume_size"]), (1, &json!(size)));
        // A worker's own power-off leaves it SHUTOFF.
        cloud.power_off("w-1");
        rig.wait_for_state("w-1", InstanceState::Stopped);
        rig.tell(Action::DeleteInstance, &worker);
        rig.wait_until(<[_]>::is_empty);
        wait_for("the volume to go", 60, || cloud.volumes() == 0);
    }

    // Nova meets Cinder's quota only after it has accepted the order.
    let mut rig = rig_with(cloud, "", &[("'m1.small'", "'diskless', disk = '2TiB'")]);
    let order = rig.order("w-2");
    rig.send(&order);
    let error = rig.failure();
    assert_eq!(error.kind, CloudErrorKind::Quota, "{error}");
    wait_for("nothing to be left", 60, || cloud.vms().is_empty() && cloud.volumes() == 0);
}

fn a_server_that_was_never_built_is_not_left(rig: &mut Rig, cloud: &FakeCloud) {
    cloud.set_faults(|it| it.stocked_out = vec!["north".into()]);
    let order_in_vain = |rig: &mut Rig, machine| {
        let order = rig.order(machine);
        rig.send(&order);
        wait_for("its ERROR", 60, || cloud.vms().iter().any(|vm| vm.fault.is_some()));
    };
    let is_empty = || wait_for("it to be deleted", 60, || cloud.vms().is_empty());

    // Even if the reply was lost, the loop sees a refusal and no instance.
    cloud.set_faults(|it| it.replies_to_lose = 1);
    order_in_vain(rig, "w-1");
    wait_for("the lost reply", 60, || !rig.clouds.failures().is_empty());
    assert_eq!(rig.list(), Ok(Vec::new()));
    let error = rig.failure();
    assert_eq!(error.kind, CloudErrorKind::NoCapacity, "{error}");
    is_empty();

    // After a restart it is listed as stopped, and the loop deletes a worker or starts a required one.
    order_in_vain(rig, "w-2");
    let mut restarted = Rig::on(Dialect::OpenStack, cloud);
    let worker = restarted.wait_for_state("w-2", InstanceState::Stopped);
    restarted.tell(Action::DeleteInstance, &worker);
    is_empty();
    order_in_vain(rig, "cache");
    let cache = restarted.wait_for_state("cache", InstanceState::Stopped);
    let start = RentOrder { restarts: Some(cache.id), ..restarted.order("cache") };
    restarted.send(&start);
    assert_eq!(restarted.failure().kind, CloudErrorKind::NoCapacity);
    is_empty();
}

fn a_token_is_kept_until_it_expires(rig: &mut Rig, cloud: &FakeCloud) {
    rig.rent("w-1");
    assert_eq!(cloud.expire_tokens(), 1);
    rig.rent("w-2");
    assert_eq!((cloud.expire_tokens(), cloud.counts().0), (2, 2));
}

fn a_cell_that_is_down_is_no_empty_list(rig: &mut Rig, cloud: &FakeCloud) {
    let worker = rig.rent_and_boot("w-1");
    cloud.set_faults(|it| it.cell_is_down = true);
    let listed = rig.list();
    cloud.set_faults(|it| it.cell_is_down = false);
    assert!(listed.as_ref().is_err_and(|it| it.message.contains("cells is down")), "{listed:?}");
    assert_eq!(rig.list(), Ok(vec![worker]));
}

fn a_shelved_machine_is_started(rig: &mut Rig, cloud: &FakeCloud) {
    let labels = [("polder-owner".into(), OWNER.into())].into();
    cloud.add(Vm { name: "cache".into(), zone: "north".into(), labels, ..Vm::default() });
    cloud.shelve("cache");
    let cache = rig.wait_for_state("cache", InstanceState::Stopped);
    let start = RentOrder { restarts: Some(cache.id), ..rig.order("cache") };
    rig.send(&start);
    rig.wait_for_state("cache", InstanceState::Running);
}

fn each_way_to_sign_in_works_or_names_its_fault(rig: &mut Rig, cloud: &FakeCloud) {
    let (path, horizons) = clouds_yaml(rig);
    let (url, by_password) = (auth_url(&horizons), by_password(auth_url(&horizons), "physics"));
    let list = |text: &str, changes: &[_]| {
        fs::write(&path, text).expect("it is ours");
        rig_with(cloud, "", changes).list().map(drop)
    };
    let by_name = "application_credential_name: farm\n      username: polder\n      #";
    let in_two = horizons.replace("region_name: \"RegionOne\"", "regions: [RegionTwo, RegionOne]");
    assert_eq!(list(&by_password, &[]), Ok(()));
    assert_eq!(list(&horizons.replace("application_credential_id", by_name), &[]), Ok(()));
    assert_eq!(list(&in_two, &[("driver", "region = 'RegionOne'\ndriver")]), Ok(()));

    for (text, cause) in [
        (horizons.replace("open-sesame", "shut-sesame"), "Keystone refuses the credentials"),
        (horizons.replace("credential_id: \"", "credential_id: \"1"), "Keystone refuses"),
        (by_password.replace("007", "sesame"), "Keystone refuses the credentials"),
        (by_password.replace("physics", "biology"), "Keystone refuses the credentials"),
        (horizons.replace("/identity", "/dashboard"), "must be Keystone's address"),
        (horizons.replace(url, "http://127.0.0.1:1"), "check auth_url"),
        (horizons.replace("RegionOne", "One"), "no region \"One\"; it has: RegionOne, RegionTwo"),
        (horizons.replace("\"public\"", "pubic"), "no compute service with the interface"),
        (in_two, "several regions; set the provider's region"),
    ] {
        let message = list(&text, &[]).expect_err(cause).message;
        assert!(message.contains(cause) && !message.contains("sesame"), "{cause}: {message}");
    }
}

fn a_wrong_password_is_tried_once_and_a_new_one_at_once(rig: &mut Rig, cloud: &FakeCloud) {
    let (path, horizons) = clouds_yaml(rig);
    let right = by_password(auth_url(&horizons), "physics");
    fs::write(&path, right.replace("007", "wrong")).expect("it is ours");
    for _ in 0..3 {
        assert!(rig.list().is_err_and(|error| error.message.contains("Keystone refuses")));
    }
    assert_eq!(cloud.sign_ins(), 1);
    let (state, config) =
        (TempDir::new().expect("a folder"), config(Dialect::OpenStack, &cloud.provider_keys, ""));
    for _command in 0..3 {
        assert!(Rig::with_state(Dialect::OpenStack, &config, state.path()).list().is_err());
    }
    assert_eq!(cloud.sign_ins(), 2);
    fs::write(&path, right).expect("it is ours");
    assert_eq!(rig.list(), Ok(Vec::new()));
}

fn an_order_that_timed_out_is_not_sent_again(_: &mut Rig, cloud: &FakeCloud) {
    let mut rig = rig_with(cloud, "", &[("timeout = '5m'", "timeout = '5s'")]);
    cloud.set_faults(|it| it.backlog = std::time::Duration::from_secs(6));
    let order = rig.order("w-1");
    rig.send(&order);
    assert_eq!(rig.failure().kind, CloudErrorKind::Unknown);
    cloud.set_faults(|it| *it = Faults::default());
    rig.send(&RentOrder { is_repeat: true, ..order });
    assert!(rig.failure().message.contains("not sent again"));
    assert_eq!(cloud.counts().0, 0);
}

fn a_certificate_needs_a_known_authority(rig: &mut Rig, cloud: &FakeCloud) {
    let (path, plain) = clouds_yaml(rig);
    let (url, authority) = add_tls(auth_url(&plain).trim_end_matches("/identity"));
    fs::copy(authority, path.with_file_name("campus.pem")).expect("the folder is ours");
    let rig = |more: &str| {
        let text = plain.replace(auth_url(&plain), &format!("{url}/identity")) + "    " + more;
        fs::write(&path, text).expect("it is ours");
        rig_with(cloud, "", &[])
    };
    let mut trusting = rig("cacert: campus.pem");
    trusting.rent("w-1");
    assert_eq!(trusting.clouds.check("it"), []);
    for (more, cause) in [("", "as cacert in clouds.yaml"), ("cacert: a.pem", "correct cacert")] {
        let error = rig(more).list().expect_err(cause);
        assert!(error.message.contains(cause), "{error}");
    }
    let mut careless = rig("verify: false");
    assert_eq!(careless.list().map(|listed| listed.len()), Ok(1));
    assert!(careless.clouds.check("it")[0].what.contains("turns off the check of certificates"));
}

fn check_names_each_mistake_and_rents_nothing(rig: &mut Rig, cloud: &FakeCloud) {
    let check = |keys: &str, changes: &[_]| {
        let problems = rig_with(cloud, keys, changes).clouds.check("it").into_iter();
        let said = problems.map(|it| {
            format!("{} {}; {}\n", if it.is_fault { "FAULT" } else { "warning" }, it.what, it.mend)
        });
        said.collect::<String>()
    };
    let sound =
        "extra = { networks = ['farm'], key_name = 'admin', security_groups = ['workers'] }";
    assert_eq!(check(sound, &[]), "");
    cloud.set_faults(|it| it.quota = Some(3));
    let image = "image = 'worker'";
    for (keys, change, cause) in [
        ("", ("m1.small", "m1.smal"), "no flavour \"m1.smal\"; the nearest names are: m1.small"),
        ("", ("cores = 2", "cores = 4"), "FAULT template worker: the flavour m1.small has 2 cores"),
        ("", ("4GiB", "8GiB"), "FAULT template worker: the flavour m1.small has 4096 MiB"),
        ("", ("4GiB", "4GB"), "warning template worker: the flavour m1.small has 4096 MiB"),
        ("", ("'4GiB'", "'4GiB', disk = '60GiB'"), "has 50 GiB of disk, not 60"),
        ("", ("m1.small", "m1.tiny"), "its image needs 2 GiB of disk, and m1.tiny has 1"),
        ("", ("m1.small", "m1.large"), "FAULT template worker: the project's quota of 6 cores"),
        ("", ("'4GiB'", "'4GiB', max_machines = 5"), "has room for 3 of m1.small, not 5"),
        (
            "",
            (image, "image = 'debian-13'"),
            "image \"debian-13\"; the nearest names are: Debian 13",
        ),
        ("", (image, "image = 'twin'"), "more than one active image is named \"twin\""),
        ("", ("south", "west"), "no availability zone \"west\""),
        ("extra.networks = ['wet']", ("", ""), "there is no network \"wet\""),
        ("extra.key_name = 'mine'", ("", ""), "there is no key pair \"mine\""),
        ("extra.security_groups = ['ssh']", ("", ""), "there is no security group \"ssh\""),
    ] {
        let said = check(keys, &[change]);
        assert!(said.contains(cause), "{cause}: {said}");
    }
    let (path, horizons) = clouds_yaml(rig);
    fs::write(path, by_password(auth_url(&horizons), "chemistry")).expect("it is ours");
    assert!(check("", &[]).contains("several networks; set extra.networks"));
    assert_eq!(cloud.counts().0, 0);
}
