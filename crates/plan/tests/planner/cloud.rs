//! What is rented, for whom, and what is ended.

use polder_model::{
    Action, CannotHold, Charge, Decision, InstanceState, JobHints, Market, Money, NotRented,
    ObservationFailure, PendingReason, Period, Quota, QuotaKind, Resources, Role, Seconds,
};
use polder_plan::{Violation, check, release_all};

use crate::sky::{SHAPE, Sky};
use crate::world::{NOTHING, World, cores};

const HOUR: Seconds = Seconds::hours(1);

#[test]
fn jobs_that_the_farm_will_start_in_time_get_nothing() {
    for (run_time, machines) in [(Seconds::minutes(2), 0), (Seconds::hours(5), 20)] {
        let mut sky = Sky::beside(World::new(8, &[0]), "max_cores = 99", SHAPE);
        sky.teach(&[("narrow", 1, run_time)]);
        sky.wait("narrow", cores(1), 20);
        let plan = sky.cycle();
        assert_eq!(sky.orders.len(), machines);
        assert_eq!(sky.why_not(&plan, "narrow").is_some(), machines == 0);
        assert_eq!(sky.minutes(2), NOTHING, "machines on their way are not ordered again");
    }
}

#[test]
fn a_wide_job_is_given_a_block_or_a_machine_and_never_both() {
    for (run_time, is_rented) in [(Seconds::minutes(2), false), (Seconds::hours(9), true)] {
        let mut sky = Sky::beside(
            World::new(8, &[0]).without_limits(),
            "max_cores = 99",
            &SHAPE.replace("1,", "4,"),
        );
        sky.teach(&[("narrow", 1, run_time)]);
        sky.wait("wide", cores(4), 1);
        sky.minutes(1);
        assert_eq!((sky.orders.len(), sky.held().len()), if is_rented { (1, 0) } else { (0, 1) });
    }
}

#[test]
fn free_cores_without_the_memory_are_no_supply() {
    let mut sky = Sky::beside(World::new(100, &[100, 100]), "max_cores = 999", SHAPE);
    sky.withdraw("narrow");
    sky.snapshot.nodes.iter_mut().for_each(|node| node.free.memory_mib = 500);
    sky.wait("large", Resources::new(1, 6144), 100);
    sky.cycle();
    assert_eq!(sky.orders.len(), 100);
}

#[test]
fn nor_is_a_machine_that_will_not_live_long_enough() {
    let mut sky = Sky::new(
        "max_cores = 9\nassumed_run_time = '1h'\nbudget.day = 30",
        &format!("{SHAPE}\nlifetime = '20h'"),
    );
    sky.wait("short", cores(1), 3);
    sky.cycle();
    sky.withdraw("short");
    sky.wait("long", cores(1), 1).wishes.run_time = Some(HOUR * 8);
    sky.cycle();
    let lives: Vec<_> = sky
        .orders
        .iter()
        .map(|order| (order.ends_at.unwrap() - order.ordered_at).0 / 3600)
        .collect();
    assert!(lives.len() == 4 && lives[0] < 8 && lives[3] >= 8, "{lives:?}");
}

#[test]
fn jobs_that_no_machine_could_finish_start_none_and_each_hears_why() {
    let mut sky = Sky::new("max_cores = 9", SHAPE);
    sky.teach(&[("long", 1, HOUR * 30)]);
    sky.wait("long", cores(1), 1);
    sky.wait("gpu", Resources { gpus: 1, ..cores(1) }, 1);
    sky.wait("windows", cores(1), 1).fits = Default::default();
    sky.wait("private", cores(1), 1).wishes.avoids_rented = true;
    sky.wait("fragile", cores(1), 1).wishes.avoids_spot = true;
    let plan = sky.cycle();
    assert_eq!(plan.decisions, []);
    assert!(matches!(sky.why_not(&plan, "long"), Some(NotRented::TooLong { .. })));
    let others =
        ["gpu", "windows", "private", "fragile"].map(|owner| sky.why_not(&plan, owner).unwrap());
    assert_eq!(
        others,
        [
            NotRented::NoTemplateMatches,
            NotRented::NoTemplateMatches,
            NotRented::OptedOut,
            NotRented::AvoidsSpot
        ]
    );
    assert_eq!(sky.fates(&plan, "long"), [(1, PendingReason::NoMatch)]);
}

#[test]
fn only_jobs_that_can_run_are_rented_for() {
    let mut sky = Sky::new("max_cores = 999", SHAPE);
    sky.snapshot.allowances.push(Quota {
        kind: QuotaKind::ConcurrencyLimit,
        name: "licence".into(),
        remaining: 1.0,
    });
    sky.wait("a", cores(1), 1000).charges = vec![Charge { allowance: 0, amount: 1.0 }];
    sky.minutes(2);
    assert_eq!(sky.orders.len(), 1);
}

#[test]
fn the_shape_that_finishes_work_for_least_is_chosen() {
    let chosen = |other: &str, run_time: Seconds, jobs: u64| {
        let mut sky = Sky::new(
            "max_cores = 99",
            &format!("{SHAPE}\n[[templates]]\nname = 'x'\nprovider = 'p'\n{other}"),
        );
        sky.teach(&[("a", 1, run_time)]);
        sky.wait("a", cores(1), jobs);
        sky.cycle();
        sky.orders[0].template.to_string()
    };
    let dearer =
        SHAPE.replace("spot_price = '$1", "on_demand_price = '$1.15") + "\nmarket = 'on_demand'";
    assert_eq!([HOUR, HOUR * 15].map(|it| chosen(&dearer, it, 1)), ["w", "x"], "preemption");
    let faster = SHAPE.replace("$1", "$1.5") + "\nspeed = 2";
    assert_eq!(chosen(&faster, HOUR, 1), "x");
    let slow_to_boot = SHAPE.replace("$1", "$0.9") + "\nboot_time = '14m'";
    assert_eq!([HOUR, HOUR * 8].map(|it| chosen(&slow_to_boot, it, 1)), ["w", "x"], "boot time");
    let large = "shapes = [{ cores = 4, memory = '8GiB', spot_price = '$3/h' }]";
    assert_eq!([1, 4].map(|jobs| chosen(large, HOUR, jobs)), ["w", "x"], "packing");
    assert_eq!(
        chosen("shapes = [{ cores = 1, memory = '8GiB' }]", HOUR, 1),
        "w",
        "no price is not free"
    );
}

#[test]
fn long_and_output_heavy_jobs_go_only_when_no_others_can() {
    for (limit, expected) in [(5, [true, false, false]), (99, [true; 3])] {
        let mut sky = Sky::new(&format!("max_cores = {limit}"), SHAPE);
        sky.teach(&[("short", 1, HOUR), ("long", 1, HOUR * 12), ("heavy", 1, HOUR)]);
        sky.wait("long", cores(1), 5);
        sky.wait("heavy", cores(1), 5).wishes.output_mib = Some(50_000);
        sky.wait("short", cores(1), 5);
        sky.cycle();
        let admitted = ["short", "long", "heavy"].map(|owner| {
            let class = sky.class(owner, 1) as usize;
            sky.orders[0].admission.admits(
                &sky.snapshot.job_classes[class],
                JobHints::default(),
                (Market::Spot, 1.0),
                HOUR * 23,
            )
        });
        assert_eq!(admitted, expected);
    }
}

#[test]
fn the_cap_counts_busy_draining_booting_and_deleting_machines() {
    let mut sky = Sky::new("max_cores = 10", SHAPE);
    sky.wait("a", cores(1), 50);
    sky.cycle();
    for order in 0..7 {
        sky.join(&sky.name(order), Some("a"));
    }
    sky.snapshot.nodes[..3]
        .iter_mut()
        .for_each(|it| it.barrier = Some(CannotHold::Draining { reason: "x".into() }));
    sky.set_state(&sky.name(9), InstanceState::Stopping);
    let plan = sky.cycle();
    assert_eq!(
        (sky.orders.len(), sky.why_not(&plan, "a")),
        (10, Some(NotRented::MaxCores { allowed: 10 }))
    );
}

#[test]
fn spent_and_committed_money_both_count_and_survive_a_restart() {
    // Each machine lives for three hours at $10, and is paid for two minutes more.
    let template =
        SHAPE.replace("$1", "$10") + "\nlifetime = '3h'\novertime = 0\nboot_timeout = '10m'";
    let mut sky = Sky::new("budget.month = '$100'\nassumed_run_time = '170m'", &template);
    sky.wait("a", cores(1), 3);
    sky.cycle();
    sky.wait("a", cores(1), 0);
    (0..3).for_each(|order| sky.join(&sky.name(order), Some("a")));
    sky.minutes(165);
    sky.memory = serde_json::from_str(&serde_json::to_string(&sky.memory).unwrap()).unwrap();
    sky.wait("b", cores(1), 1).wishes.run_time = Some(HOUR);
    let plan = sky.cycle();
    let budget = plan.cloud.as_ref().unwrap().budgets[0];
    assert_eq!(
        [budget.spent_usd, budget.committed_usd].map(|it| it.to_string()),
        ["$82.75", "$8.25"]
    );
    assert_eq!(
        sky.why_not(&plan, "b"),
        Some(NotRented::OverBudget { period: Period::Month, limit_usd: Money(100.0) })
    );
    sky.wait("b", cores(1), 1).wishes.run_time = Some(Seconds::minutes(40));
    sky.cycle();
    assert_eq!(sky.orders.len(), 4);

    let mut sky = Sky::new("budget.day = '$100'", "shapes = [{ cores = 1, memory = '8GiB' }]");
    sky.wait("a", cores(1), 1);
    let plan = sky.cycle();
    assert!(matches!(sky.why_not(&plan, "a"), Some(NotRented::NoPrice { .. })));
}

#[test]
fn a_collector_that_refills_over_an_hour_loses_no_worker_though_a_lone_exit_is_collected() {
    let mut sky = Sky::new("max_cores = 200", SHAPE);
    sky.wait("a", cores(1), 100);
    sky.cycle();
    sky.withdraw("a");
    (0..100).for_each(|order| sky.join(&sky.name(order), Some("a")));
    sky.cycle();
    sky.snapshot.nodes.clear();
    for order in 0..100 {
        assert_eq!(sky.minutes(i64::from(order % 5 < 3)), NOTHING);
        sky.join(&sky.name(order), Some("a"));
    }
    sky.cycle();
    let name = sky.name(0);
    sky.leave(&name);
    assert_eq!(sky.minutes(10), NOTHING);
    assert_eq!(sky.minutes(1), [format!("close {name} to new jobs"), format!("delete {name}")]);
}

#[test]
fn a_job_that_lands_after_the_snapshot_keeps_its_machine() {
    let mut sky = Sky::new("max_cores = 1", SHAPE);
    sky.wait("a", cores(1), 1);
    sky.cycle();
    sky.withdraw("a");
    sky.join(&sky.name(0), None);
    sky.minutes(5);
    sky.look();
    let plan = World::cycle(&mut sky);
    let [Decision { action: shut @ Action::CloseRental { .. }, .. }, _delete] = &plan.decisions[..]
    else {
        panic!()
    };
    let now = sky.now;
    sky.memory.record(shut, false, HOUR, now);
    sky.join(&sky.name(0), Some("a"));
    assert_eq!(sky.minutes(60), NOTHING);
}

#[test]
fn orphans_go_after_a_grace_period_once_idle_and_strangers_stay() {
    let mut sky = Sky::new("max_cores = 9", SHAPE);
    for (name, is_ours) in
        [("polder-w-lost", true), ("polder-w-busy", true), ("polder-w-theirs", false)]
    {
        sky.add(name, is_ours);
    }
    sky.join(&"polder-w-busy".into(), Some("a"));
    assert_eq!(sky.minutes(10), NOTHING);
    assert_eq!(sky.minutes(60), ["close polder-w-lost to new jobs", "delete polder-w-lost"]);
    sky.join(&"polder-w-busy".into(), None);
    sky.snapshot
        .gaps
        .push(ObservationFailure::QueueSuddenlyEmpty { source: "schedd".into(), advertised: 5000 });
    assert_eq!(sky.minutes(30), NOTHING);
    sky.snapshot.gaps.clear();
    assert_eq!(sky.minutes(1), ["close polder-w-busy to new jobs", "delete polder-w-busy"]);
}

#[test]
fn a_required_machine_comes_first_and_stays_until_release() {
    let cache = "[[templates]]\nname = 'cache'\nprovider = 'p'\nrequired = true\nshapes = [{ cores = 2, memory = '8GiB' }]";
    let mut sky = Sky::new("max_cores = 1", &format!("{SHAPE}\n{cache}"));
    assert_eq!(sky.minutes(1), NOTHING);
    sky.wait("a", cores(1), 1);
    sky.cycle();
    sky.set_state("cache", InstanceState::Starting);
    let plan = sky.cycle();
    assert_eq!(sky.why_not(&plan, "a"), Some(NotRented::RequiredNotUp { machine: "cache".into() }));
    sky.set_state("cache", InstanceState::Running);
    sky.cycle();
    assert_eq!(
        sky.orders.iter().map(|order| order.role).collect::<Vec<_>>(),
        [Role::Required, Role::Worker]
    );

    let worker = sky.name(1);
    sky.join(&worker, Some("a"));
    sky.memory = release_all(&sky.snapshot, &sky.memory, &sky.policy, sky.now).memory;
    assert_eq!(sky.minutes(20), [format!("let {worker} finish its jobs and end")]);
    sky.set_state(&worker, InstanceState::Stopped);
    assert_eq!(sky.minutes(20), [format!("delete {worker}"), "stop cache".into()]);
    sky.memory.paused = false;
    sky.cycle();
    assert_eq!(sky.orders[2].restarts.as_deref(), Some("cache"));
}

#[test]
fn spares_are_kept_idle_and_replaced_when_taken() {
    let mut sky = Sky::new("max_cores = 9", &SHAPE.replace(" }", ", spares = 2 }"));
    sky.minutes(1);
    (0..2).for_each(|order| sky.join(&sky.name(order), None));
    assert_eq!(sky.minutes(60), NOTHING);
    sky.join(&sky.name(0), Some("a"));
    sky.minutes(1);
    assert_eq!(sky.orders.iter().map(|order| order.role).collect::<Vec<_>>(), [Role::Spare; 3]);
}

#[test]
fn test_workers_pass_a_shapes_limit_for_other_accounts_alone() {
    let mut sky = Sky::new(
        "max_cores = 5\nprimary_accounts = ['prod']",
        &SHAPE.replace(" }", ", max_machines = 2 }"),
    );
    sky.wait("prod1", cores(1), 50);
    sky.cycle();
    sky.wait("student", cores(1), 50);
    let plan = sky.cycle();
    let roles: Vec<_> =
        sky.orders.iter().map(|order| (order.role, order.admission.barred_owners.len())).collect();
    assert_eq!(roles, [[(Role::Worker, 0); 2].as_slice(), &[(Role::Test, 1); 3]].concat());
    assert_eq!(sky.why_not(&plan, "student"), Some(NotRented::MaxCores { allowed: 5 }));
}

#[test]
fn the_allow_list_follows_the_workers_and_is_left_alone_while_the_cloud_is_silent() {
    let mut sky =
        Sky::new("max_cores = 1\njoin.allow_list.static_workers = ['fixed', 'n1.test']", SHAPE);
    sky.add("fixed", false);
    sky.wait("a", cores(1), 1);
    sky.cycle();
    let addresses = ["10.0.0.1", "10.0.0.2", "n1.test"].map(Into::into).into();
    assert_eq!(sky.cycle().decisions[0].action, Action::Allow { setting: "WNS".into(), addresses });
    sky.is_listed = false;
    assert_eq!(sky.minutes(60), NOTHING);
}

#[test]
fn the_checker_refuses_each_kind_of_broken_plan() {
    let mut sky = Sky::new("max_cores = 2\nbudget.day = 99", SHAPE);
    sky.wait("a", cores(1), 2);
    sky.look();
    let renting = sky.plan_only();
    let verdict = |change: &dyn Fn(&mut World), plan| {
        let mut world = World {
            snapshot: sky.snapshot.clone(),
            memory: sky.memory.clone(),
            forecasts: Default::default(),
            policy: sky.policy.clone(),
            now: sky.now,
        };
        change(&mut world);
        check(&world.snapshot, &world.memory, plan, &world.policy, world.now).into_iter().next()
    };
    assert!(matches!(
        verdict(&|it| it.policy.cloud.max_cores = Some(1), &renting),
        Some(Violation::RentsTooMuch(_))
    ));
    assert_eq!(
        verdict(&|it| it.policy.cloud.budget.day = Some(Money(9.0)), &renting),
        Some(Violation::OverBudget(Period::Day))
    );
    assert!(matches!(
        verdict(&|it| it.policy.cloud.templates[0].lifetime = HOUR, &renting),
        Some(Violation::NeverEnds(_))
    ));
    assert!(matches!(
        verdict(&|it| it.snapshot.cloud.listings.clear(), &renting),
        Some(Violation::RentsOnStaleData(_))
    ));
    assert!(matches!(
        verdict(&|it| it.memory.paused = true, &renting),
        Some(Violation::ActsWhilePaused(_))
    ));

    sky.cycle();
    sky.withdraw("a");
    sky.join(&sky.name(0), None);
    sky.minutes(5);
    sky.look();
    let mut ending = sky.plan_only();
    let verdict =
        |sky: &Sky, plan: &_| check(&sky.snapshot, &sky.memory, plan, &sky.policy, sky.now).pop();
    assert_eq!(verdict(&sky, &ending), None);
    ending.decisions.remove(0);
    assert!(matches!(verdict(&sky, &ending), Some(Violation::DoesNotLookAgain(_))));
    sky.join(&sky.name(0), Some("a"));
    assert!(matches!(verdict(&sky, &ending), Some(Violation::ClosesMachineInUse(_))));
    sky.snapshot.cloud.listings[0]
        .instances
        .iter_mut()
        .for_each(|instance| instance.is_ours = false);
    assert!(matches!(verdict(&sky, &ending), Some(Violation::TouchesWhatIsNotOurs(_))));
}

fn with_a_cache() -> Sky {
    let cache = "[[templates]]\nname = 'cache'\nprovider = 'p'\nrequired = true\nshapes = [{ cores = 2, memory = '8GiB' }]";
    let mut sky = Sky::new("max_cores = 1", &format!("{SHAPE}\n{cache}"));
    sky.wait("a", cores(1), 1);
    sky.cycle();
    sky
}

#[test]
fn a_required_machine_is_not_doubled_by_a_short_spell_of_empty_listings() {
    let mut sky = with_a_cache();
    sky.withdraw("a");
    sky.cycle();
    sky.wait("a", cores(1), 1);
    sky.instances.clear();
    assert_eq!(sky.minutes(5), NOTHING);
}

#[test]
fn a_release_waits_for_a_required_machine_and_ends_with_a_resume() {
    let mut sky = with_a_cache();
    sky.memory = release_all(&sky.snapshot, &sky.memory, &sky.policy, sky.now).memory;
    assert!(sky.memory.is_restoring());
    [false, true].into_iter().for_each(|paused| sky.memory.set_paused(paused));
    assert!(!sky.memory.is_restoring());
    assert_eq!(sky.minutes(30), NOTHING);
}

#[test]
fn a_stopped_required_machine_that_someone_else_starts_is_not_ordered_again() {
    let mut sky = with_a_cache();
    sky.withdraw("a");
    sky.cycle();
    sky.set_state("cache", InstanceState::Stopped);
    sky.minutes(2);
    sky.set_state("cache", InstanceState::Starting);
    sky.wait("a", cores(1), 1);
    assert_eq!(sky.minutes(2), NOTHING);
}

#[test]
fn a_machine_rented_without_a_price_is_not_free_under_a_later_budget() {
    let mut sky = Sky::new("max_cores = 9", "shapes = [{ cores = 1, memory = '8GiB' }]");
    sky.wait("a", cores(1), 1);
    sky.cycle();
    sky.policy.cloud =
        Sky::new("budget.day = '$100'", &SHAPE.replace("8GiB", "9GiB")).policy.cloud.clone();
    sky.wait("b", cores(1), 5);
    let plan = sky.cycle();
    assert_eq!(sky.why_not(&plan, "b"), Some(NotRented::NoPrice { of: sky.name(0) }));
}

#[test]
fn orphans_count_against_the_limits() {
    let mut sky = Sky::new("max_cores = 3", SHAPE);
    for name in ["polder-w-0123456789", "polder-w-abcdef0123"].map(polder_model::Name::from) {
        sky.add(&name, true);
        sky.join(&name, Some("a"));
    }
    sky.wait("b", cores(1), 9);
    sky.cycle();
    assert_eq!(sky.orders.len(), 1);
}

#[test]
fn a_machine_that_vanishes_while_it_boots_is_replaced_until_the_template_pauses() {
    let mut sky = Sky::new("max_cores = 1", SHAPE);
    sky.wait("narrow", cores(1), 1);
    sky.minutes(1);
    for orders in [2, 3, 3] {
        sky.instances.clear();
        sky.minutes(4);
        assert_eq!(sky.orders.len(), orders);
    }
    let plan = sky.cycle();
    assert!(matches!(sky.why_not(&plan, "narrow"), Some(NotRented::TemplatePaused { .. })));
}

#[test]
fn overtime_is_given_only_from_what_the_budget_can_spare() {
    let hours = |budget: &str| {
        let keys = format!("max_cores = 1\nassumed_run_time = '1h'\n{budget}");
        let mut sky = Sky::new(&keys, &format!("{SHAPE}\nlifetime = '4h'"));
        sky.wait("narrow", cores(1), 1);
        sky.cycle();
        let order = &sky.orders[0];
        [order.jobs_end_by(), order.ends_at].map(|end| (end.unwrap() - order.ordered_at).0 / 3600)
    };
    assert_eq!(
        [hours(""), hours("budget.month = 7"), hours("budget.month = 1.4")],
        [[4, 8], [2, 4], [1, 1]]
    );
}

#[test]
fn what_a_machine_may_have_cost_behind_an_empty_listing_stays_committed() {
    let template = format!("{SHAPE}\nlifetime = '2h'\novertime = 0");
    let mut sky = Sky::new("budget.month = 100\nassumed_run_time = '1h'", &template);
    sky.wait("a", cores(1), 1);
    sky.cycle();
    sky.withdraw("a");
    sky.minutes(1);
    sky.instances.clear();
    sky.minutes(200);
    let budget = sky.cycle().cloud.unwrap().budgets[0];
    assert!(budget.spent_usd.0 < 0.1 && (1.9..2.1).contains(&budget.committed_usd.0), "{budget:?}");
}

#[test]
fn the_disk_of_a_stopped_machine_stays_committed_through_an_outage_or_an_empty_listing() {
    let keys =
        "budget.month = 100\nassumed_run_time = '1h'\nproviders.p.prices.disk_gib = '$0.01/h'";
    let shape = "shapes = [{ cores = 1, memory = '8GiB', disk = '100GiB', spot_price = '$1/h' }]";
    let mut sky = Sky::new(keys, &format!("{shape}\nlifetime = '2h'\nkeep_stopped = '1h'"));
    sky.wait("a", cores(1), 1);
    sky.minutes(2);
    sky.withdraw("a");
    let name = sky.name(0);
    sky.join(&name, Some("a"));
    sky.minutes(2);
    sky.leave(&name);
    sky.instances[0].state = InstanceState::Stopped;
    let committed_after = |sky: &mut Sky, minutes| {
        sky.minutes(minutes);
        sky.cycle().cloud.unwrap().budgets[0].committed_usd.0.round()
    };
    // The disk costs $1 an hour. It is kept for one, and polder may then be down for three.
    assert_eq!(committed_after(&mut sky, 2), 4.0);
    sky.instances.clear();
    assert_eq!(committed_after(&mut sky, 10), 4.0);
    // It was doubted for three.
    assert_eq!(committed_after(&mut sky, 200), 3.0);
}

#[test]
fn a_restarted_machine_that_does_not_join_is_kept_while_its_old_ad_has_jobs() {
    let mut sky = Sky::new("max_cores = 1", &format!("{SHAPE}\nkeep_stopped = '1d'"));
    sky.wait("a", cores(1), 1);
    sky.minutes(2);
    let name = sky.name(0);
    sky.join(&name, Some("a"));
    sky.minutes(2);
    sky.instances[0].state = InstanceState::Stopped;
    sky.heard_at = Some(sky.now - Seconds(60));
    sky.minutes(20);
    assert!(sky.orders[1].restarts.is_some() && sky.instances[0].name == name);
    sky.leave(&name);
    sky.minutes(1);
    assert!(sky.instances.iter().all(|instance| instance.name != name));
}

#[test]
fn the_money_of_a_last_machine_is_freed_once_polder_has_deleted_it() {
    let mut sky = Sky::new("budget.month = 100\nassumed_run_time = '1h'", SHAPE);
    sky.wait("a", cores(1), 1);
    sky.cycle();
    sky.withdraw("a");
    sky.minutes(20);
    assert!(sky.instances.is_empty());
    assert_eq!(sky.cycle().cloud.unwrap().budgets[0].committed_usd.0, 0.0);
}

#[test]
fn workers_that_fall_silent_behind_an_empty_listing_free_their_money_only_if_alone() {
    let committed = |workers: usize| {
        let mut sky = Sky::new("budget.month = 1000\nassumed_run_time = '1h'", SHAPE);
        sky.wait("a", cores(1), workers as u64);
        sky.minutes(2);
        sky.withdraw("a");
        for name in Vec::from_iter((0..workers).map(|order| sky.name(order))) {
            sky.join(&name, Some("a"));
        }
        sky.minutes(2);
        sky.heard_at = Some(sky.now);
        sky.instances.clear();
        sky.minutes(15);
        sky.cycle().cloud.unwrap().budgets[0].committed_usd.0
    };
    assert!(committed(1) < 0.1 && committed(2) > 50.0, "{:?}", [1, 2].map(committed));
}
