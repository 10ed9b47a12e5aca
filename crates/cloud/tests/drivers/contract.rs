//! What the loop relies on, whichever driver is behind it.

use std::time::Duration;

use polder_lab::{Vm, live};
use polder_model::{CloudErrorKind, Driver};

use super::*;

/// Each begins with an empty cloud.
pub type Story = fn(&mut Rig, &FakeCloud);

pub const STORIES: [Story; 7] = [
    a_machines_life,
    lost_replies_make_no_duplicate,
    only_our_own_are_listed_and_from_every_page,
    a_broken_list_is_no_empty_one,
    refusals_are_told_apart,
    rate_limits_are_waited_out,
    expired_credentials_change_nothing,
];

macro_rules! for_every_driver {
    ($($test:ident: $dialect:ident),*) => {$(
        #[test]
        #[ignore = "needs the lab's root: run `cargo xtask test`"]
        fn $test() {
            live(|| {
                for story in STORIES {
                    let (fake, _folder) = fake(Dialect::$dialect);
                    story(&mut Rig::on(Dialect::$dialect, &fake), &fake);
                }
            });
        }
    )*};
}

for_every_driver!(live_gce_keeps_the_contract: Gce, live_ec2_keeps_the_contract: Ec2, live_commands_keep_the_contract: Commands);

/// The part that needs no fault, and so also runs against moto.
pub fn rent_stop_restart_and_delete(rig: &mut Rig) {
    assert_eq!(rig.list(), Ok(Vec::new()));
    let order = rig.rent("w-1");
    rig.rent("cache");
    let listed =
        rig.wait_until(|listed| listed.iter().all(|it| it.state == InstanceState::Running));
    let [cache, worker] = &listed[..] else { panic!("{listed:?}") };
    assert!(worker.is_ours && worker.internal_address.is_some() && worker.zone == order.zone);

    rig.send(&RentOrder { is_repeat: true, ..order });
    rig.tell(Action::StopInstance, cache);
    rig.wait_until(|listed| listed[0].state == InstanceState::Stopped);
    let again = RentOrder { restarts: Some(cache.id.clone()), ..rig.order("cache") };
    rig.send(&again);
    assert_eq!(rig.wait_until(|listed| listed[0].state == InstanceState::Running).len(), 2);

    rig.tell(Action::DeleteInstance, worker);
    rig.wait_until(|listed| listed.len() == 1);
    rig.tell(Action::DeleteInstance, worker);
    rig.tell(Action::DeleteInstance, cache);
    rig.wait_until(<[_]>::is_empty);
}

fn a_machines_life(rig: &mut Rig, fake: &FakeCloud) {
    rent_stop_restart_and_delete(rig);
    assert_eq!(fake.counts().0, 2);
    let order = rig.rent("w-2");
    let vm = fake.vms().remove(0);
    assert_eq!(vm.is_spot, rig.policy.providers["it"].driver != Some(Driver::Openstack));
    assert!(vm.script.contains(&format!("join {}", order.request_id)));
    fake.preempt("w-2");
    assert_eq!(rig.list(), Ok(Vec::new()));
}

fn lost_replies_make_no_duplicate(rig: &mut Rig, fake: &FakeCloud) {
    fake.set_faults(|it| it.replies_to_lose = 1);
    let order = rig.order("w-1");
    rig.send(&order);
    assert_eq!(rig.failure().kind, CloudErrorKind::Unknown);
    rig.send(&RentOrder { is_repeat: true, ..order });
    // An order that never arrived is made by its repeat.
    let unsent = RentOrder { is_repeat: true, ..rig.order("w-2") };
    rig.send(&unsent);
    rig.wait_until(|listed| listed.len() >= 2);
    rig.rent("w-3");
    assert_eq!(fake.counts().0, 3);
}

fn only_our_own_are_listed_and_from_every_page(rig: &mut Rig, fake: &FakeCloud) {
    fake.set_faults(|it| it.page_size = Some(2));
    let add = |name: &str, owner: Option<&str>| {
        let labels = owner.map(|owner| ("polder-owner".into(), owner.into())).into_iter().collect();
        fake.add(Vm { name: name.into(), zone: rig.zones[1].into(), labels, ..Vm::default() });
    };
    (1..=5).for_each(|number| add(&format!("w-{number}"), Some(OWNER)));
    add("w-6", None);
    add("w-7", Some("polder-another"));
    add("cache", None);
    let listed: Vec<_> = rig
        .list()
        .expect("it lists")
        .iter()
        .map(|it| format!("{} {}", it.name, it.is_ours))
        .collect();
    assert_eq!(listed, ["cache false", "w-1 true", "w-2 true", "w-3 true", "w-4 true", "w-5 true"]);
    fake.set_faults(|it| it.later_pages_fail = true);
    assert!(rig.list().is_err());
}

fn a_broken_list_is_no_empty_one(rig: &mut Rig, fake: &FakeCloud) {
    fake.set_faults(|it| it.lists_are_garbage = true);
    assert!(rig.list().is_err());
}

fn refusals_are_told_apart(rig: &mut Rig, fake: &FakeCloud) {
    let zones = rig.zones;
    fake.set_faults(|it| it.stocked_out = vec![zones[0].into()]);
    let order = rig.order("w-1");
    rig.send(&order);
    assert_eq!(rig.failure().kind, CloudErrorKind::NoCapacity);

    fake.set_faults(|it| it.quota = Some(0));
    let order = RentOrder { zone: zones[1].into(), ..rig.order("w-2") };
    rig.send(&order);
    let error = rig.failure();
    assert_eq!(error.kind, CloudErrorKind::Quota);
    assert!(
        ["CPUS", "MaxSpotInstanceCountExceeded", "cores"]
            .iter()
            .any(|it| error.message.contains(it))
    );

    let mut policy = rig.policy.clone();
    policy.templates[1].image += "missing";
    rig.clouds = Clouds::new(&policy, AnyPool, Path::new(NO_STATE), Default::default())
        .expect("it is the same")
        .patient();
    let order = rig.order("w-3");
    rig.send(&order);
    assert_eq!(rig.failure().kind, CloudErrorKind::Invalid);

    // An order whose time has passed is not sent at all.
    let late = RentOrder { ordered_at: order.ordered_at - Seconds::hours(1), ..rig.order("w-4") };
    rig.send(&late);
    assert_eq!(rig.failure().kind, CloudErrorKind::Throttled);
    wait_for("nothing to be left", 60, || fake.vms().is_empty());
}

fn rate_limits_are_waited_out(rig: &mut Rig, fake: &FakeCloud) {
    fake.set_faults(|it| {
        (it.changes_to_throttle, it.rate_limit) = (1, Some((3, Duration::from_secs(1))))
    });
    for number in 0..6 {
        let order = rig.order(&format!("w-{number}"));
        rig.send(&order);
    }
    rig.wait_until(|listed| listed.len() == 6);
    let (made, throttled) = fake.counts();
    assert!(made == 6 && (1..20).contains(&throttled), "{throttled}");
}

fn expired_credentials_change_nothing(rig: &mut Rig, fake: &FakeCloud) {
    let worker = rig.rent_and_boot("w-1");
    fake.set_faults(|it| it.credentials_expired = true);
    let error = rig.list().expect_err("they have expired");
    assert!(error.kind == CloudErrorKind::Denied && error.message.contains("expired"), "{error}");
    rig.tell(Action::DeleteInstance, &worker);
    assert_eq!(rig.failure().kind, CloudErrorKind::Denied);
    fake.set_faults(|it| it.credentials_expired = false);
    assert_eq!(rig.list(), Ok(vec![worker]));
}
