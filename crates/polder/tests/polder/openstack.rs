//! The whole program on OpenStack and real HTCondor daemons. Its servers never boot.

use std::path::Path;

use polder_lab::{Dialect, FakeCloud, OpenStack, Pool, live, wait_for, with_openstack};

use crate::cloud::wait_for_vm;
use crate::program::{Site, assert_has};

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_openstack_is_checked_rented_from_and_left_empty() {
    live(|| story(|folder| FakeCloud::start(Dialect::OpenStack, folder, Path::new("/"))));
}

#[test]
#[ignore = "needs OpenStack's services: run `cargo xtask openstack`"]
fn real_openstack_is_checked_rented_from_and_left_empty() {
    with_openstack(|| story(|folder| FakeCloud::in_front_of(&OpenStack::start(), folder)));
}

fn story(start: impl Fn(&Path) -> FakeCloud) {
    let site = Site::new();
    let cloud = start(&site.path(""));
    let configure = |flavour: &str, image: &str| {
        let config = format!(
            "[cloud]\nassumed_run_time = '2m'\n\
             join = {{ collector = '127.0.0.1', trust_domain = 'pool.test', signing_key_file = 'rented' }}\n\
             [cloud.providers.campus]\nzones = ['north', 'south']\n{}\n\
             [[cloud.templates]]\nname = 'w'\nprovider = 'campus'\nimage = '{image}'\n\
             shapes = [{{ machine_type = '{flavour}', cores = 2, memory = '4GiB', max_machines = 1, on_demand_price = '$0/hour' }}]\n",
            cloud.provider_keys,
        );
        site.write("polder.toml", config);
    };
    site.write("rented", "k".repeat(64));
    let pool = Pool::start("");

    configure("m1.large", "wroker");
    assert_has(
        &site.run("check").stdout,
        &[
            "FAULT   provider campus: template w: there is no active image \"wroker\"",
            "FAULT   provider campus: template w: the flavour m1.large has 8 cores, not 2",
        ],
    );
    configure("diskless", "worker");
    let said = site.run("check").stdout;
    assert!(said.matches("provider campus").count() == 1 && !said.contains("no price"), "{said}");
    assert_eq!(cloud.counts().0, 0);

    cloud.set_faults(|it| it.stocked_out = vec!["north".into()]);
    let job = pool.submit("alice", "arguments = 1\n+PolderAvoidSpot = true\nqueue");
    let polder = site.start("run --act --interval 2s");
    let worker = wait_for_vm(&cloud, "a server in the other zone", |vm| vm.zone == "south");
    polder.await_log(&["No valid host"]);
    wait_for("its volume", 90, || cloud.volumes() == 1 && cloud.vms().len() == 1);

    // As a worker does that cannot join.
    pool.run(&["condor_rm", &job.to_string()]);
    cloud.power_off(&worker.name);
    wait_for("nothing to be left", 90, || cloud.vms().is_empty() && cloud.volumes() == 0);
    assert_eq!(cloud.counts().0, 2);
    assert!(!polder.log().contains("sesame"));
}
