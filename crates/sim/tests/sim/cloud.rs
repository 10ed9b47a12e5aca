//! polder's real loop on a simulated cloud, with the faults that have broken similar tools.

use polder_control::Report;
use polder_model::{Action, Ending, Market, NotRented, Reason, RentOrder, Seconds};
use polder_sim::{
    Levers, Manager, Measures, Moment, Scenario, Setup, simulate, standard_entrants,
    with_random_faults,
};

/// A farm of one core. Jobs keep coming for six hours, and a hundred cores may be rented.
const SITE: &str = r#"
farm = "1x1"
duration = "14h"
faults = []
[[sources]]
backlog = 200
campaign = { at_least = "6h" }
gap = { at_least = "99d" }
classes = [{ owner = "a", median = "100m", sigma = 0.1 }]
[cloud]
max_cores = 100
assumed_run_time = "3h"
providers.p = { zones = ["a", "b"] }
[[cloud.templates]]
name = "w"
provider = "p"
preempted_per_hour = "0%"
shapes = [{ cores = 1, memory = "2GiB", spot_price = "$0.01/h", on_demand_price = "$0.04/h" }]
"#;

/// What polder did, with the minute.
#[derive(Default)]
struct Story {
    orders: Vec<(i64, RentOrder)>,
    endings: Vec<(i64, Ending)>,
    /// For each minute.
    running: Vec<usize>,
    reports: Vec<Option<Report>>,
    measures: Measures,
}

impl Story {
    fn orders_in(&self, minutes: std::ops::Range<i64>) -> impl Iterator<Item = &RentOrder> {
        self.orders.iter().filter(move |it| minutes.contains(&it.0)).map(|it| &it.1)
    }

    fn why_not_at(&self, minute: usize) -> Option<NotRented> {
        self.reports[minute].iter().flat_map(|it| &it.waiting).find_map(|it| it.not_rented.clone())
    }
}

fn play(scenario: &Scenario, seed: u64, watch: &mut dyn FnMut(&Moment)) -> Measures {
    let setup = Setup::from_scenario(scenario.clone(), &Levers::default());
    let measures = simulate(&setup, &Manager::polder(setup.levers.clone()), seed, watch)
        .expect("no plan breaks a promise");
    let harms = [
        measures.instances_left,
        measures.duplicates,
        measures.budgets_exceeded,
        measures.jobs_killed,
    ];
    assert_eq!(harms, [0; 4], "seed {seed}");
    measures
}

/// Each fault is its kind, its first minute, its length in minutes, and any more keys.
fn story(faults: &[(&str, i64, i64, &str)], template_keys: &str) -> Story {
    let fault = |(kind, at, lasts, more): &(&str, i64, i64, &str)| {
        format!("{{ kind = '{kind}', at = '{at}m', lasts = '{lasts}m'{more} }}")
    };
    let faults: Vec<_> = faults.iter().map(fault).collect();
    let text =
        SITE.replace("faults = []", &format!("faults = [{}]", faults.join(","))) + template_keys;
    let mut story = Story::default();
    story.measures = play(&Scenario::parse(&text).expect("it is valid"), 1, &mut |moment| {
        let minute = moment.elapsed().0 / 60;
        for decision in moment.decisions() {
            match (&decision.action, &decision.reason) {
                (Action::Rent(order), _) if !order.is_repeat => {
                    story.orders.push((minute, RentOrder::clone(order)))
                }
                (Action::DeleteInstance(_) | Action::StopInstance(_), Reason::Ends { why }) => {
                    story.endings.push((minute, *why))
                }
                _ => {}
            }
        }
        story.running.push(moment.running_instances());
        story.reports.push(moment.report.filter(|_| minute < 240).cloned());
    });
    story
}

#[test]
fn machines_are_reused_while_there_is_work_and_then_deleted() {
    let story = story(&[], "");
    assert_eq!((story.orders.len(), story.running[300]), (100, 100));
    assert_eq!(story.why_not_at(60), Some(NotRented::MaxCores { allowed: 100 }));
    assert!(story.endings.iter().all(|ending| ending.1 == Ending::Idle));
    assert!(story.measures.usd_per_finished_core_hour < 0.0103, "{:?}", story.measures);
}

#[test]
fn one_shot_machines_run_one_job_each_and_stopped_ones_are_started_again() {
    let story = story(&[], "off_timer = '10m'\nkeep_stopped = '1h'");
    let restarts = story.orders.iter().filter(|order| order.1.restarts.is_some()).count();
    assert!(
        restarts > 300 && story.orders.len() - restarts == 100,
        "{restarts} of {}",
        story.orders.len()
    );
    assert!(story.endings.iter().all(|ending| ending.1 == Ending::KeptLongEnough));
}

#[test]
fn a_stock_out_moves_to_the_next_zone_and_comes_back_after_a_cool_down() {
    let story = story(&[("stock_out", 0, 30, ", zone = 1")], "off_timer = '10m'");
    assert!(
        story.orders_in(0..1).all(|it| &*it.zone == "a")
            && story.orders_in(1..10).all(|it| &*it.zone == "b")
    );
    assert_eq!(story.running[1], 100);
    assert!(story.reports[1].as_ref().unwrap().faults[0].contains("no such machine"));
    assert!(
        story.orders_in(60..240).count() > 100
            && story.orders_in(60..240).all(|it| &*it.zone == "a")
    );
}

#[test]
fn on_demand_stands_in_only_if_enabled_and_only_while_spot_is_short() {
    let short = [("stock_out", 0, 60, "")];
    assert_eq!(story(&short, "").running[..60], [0; 60]);
    let story = story(&short, "on_demand_after = '20m'\noff_timer = '10m'");
    assert!(story.running[19] == 0 && story.running[26] == 100, "{:?}", &story.running[..40]);
    assert!(story.orders_in(90..400).all(|it| it.market == Market::Spot));
}

#[test]
fn a_quota_is_named_and_tried_less_and_less_often() {
    let story = story(&[("quota_reached", 0, 200, "")], "");
    let mut tries: Vec<_> = story
        .orders
        .iter()
        .filter(|order| &*order.1.zone == "a" && order.0 < 200)
        .map(|it| it.0)
        .collect();
    tries.dedup();
    assert_eq!(tries, [0, 11, 32, 73, 154]);
    assert!(story.why_not_at(50).unwrap().to_string().contains("the quota CPUS"));
}

#[test]
fn a_collector_that_lists_nothing_for_an_hour_gets_nothing_deleted_or_replaced() {
    let story = story(&[("node_unlisted", 20, 60, "")], "");
    assert_eq!(
        (story.orders.len(), story.endings.iter().filter(|ending| ending.0 < 360).count()),
        (100, 0)
    );
    assert_eq!(story.why_not_at(30), Some(NotRented::StaleData));
}

#[test]
fn queries_that_fail_or_come_back_empty_remove_nothing() {
    for kind in ["collector_down", "queue_down", "cloud_down", "cloud_list_empty"] {
        let story = story(&[(kind, 20, 120, "")], "");
        assert_eq!((story.orders.len(), story.running[141]), (100, 100), "{kind}");
        assert!(story.endings.iter().all(|ending| ending.0 > 360), "{kind}");
    }
}

#[test]
fn lost_orders_are_repeated_and_lost_replies_adopted() {
    for kind in ["orders_lost", "replies_lost"] {
        let story = story(&[(kind, 0, 3, "")], "");
        assert_eq!((story.orders.len(), story.running[4]), (100, 100), "{kind}");
    }
}

#[test]
fn a_broken_image_pauses_its_template_even_across_a_restart_and_one_probe_follows() {
    let story = story(&[("boots_fail", 0, 100, ""), ("polder_killed", 18, 2, "")], "");
    assert_eq!(
        story.endings.iter().filter(|ending| *ending == &(16, Ending::NeverJoined)).count(),
        100
    );
    assert!(matches!(story.why_not_at(22), Some(NotRented::TemplatePaused { .. })));
    assert_eq!(story.orders_in(1..100).count(), 2);
    assert_eq!(story.running[200], 100);
}

#[test]
fn machines_that_no_job_uses_stop_coming() {
    let story = story(&[("image_refuses_jobs", 0, 100, "")], "");
    assert!(matches!(story.why_not_at(8), Some(NotRented::Unused { .. })));
    assert!(story.orders_in(1..100).count() <= 4 && story.running[30] <= 1);
    assert_eq!(story.running[240], 100);
}

#[test]
fn a_machine_whose_worker_has_exited_goes_after_the_grace_period() {
    let story = story(&[("workers_exit", 100, 1, "")], "");
    let left: Vec<_> = story.endings.iter().filter(|ending| ending.1 == Ending::LeftPool).collect();
    assert!(!left.is_empty() && left.iter().all(|it| (110..=112).contains(&it.0)), "{left:?}");
}

#[test]
fn with_polder_dead_every_machine_ends_by_itself() {
    let story = story(&[("polder_killed", 10, 800, "")], "");
    assert_eq!((story.running[300], story.running[800]), (100, 0));
}

#[test]
fn no_crash_or_mix_of_faults_leaks_doubles_or_overspends() {
    let machines = (1..=24)
        .chain([44, 81, 82, 1038, 1156, 39_419, 50_931, 78_131])
        .map(|seed| play(&with_random_faults(seed), seed, &mut |_| {}).machines_rented);
    assert!(machines.sum::<u64>() > 500);
}

/// Other tests trust these counts when they are zero.
#[test]
fn a_manager_without_a_budget_or_an_idle_timeout_is_caught() {
    let setup = crate::setup(&SITE.replace("[cloud]", "[cloud]\nbudget.hour = '$0.50'"));
    let mut tools = standard_entrants(&setup).remove(0).manager;
    tools.gcpm.as_mut().unwrap().off_timer = Seconds(0);
    let measures = crate::run(&setup, &tools);
    assert_eq!((measures.instances_left, measures.budgets_exceeded), (100, 14));
}

#[test]
fn long_and_output_heavy_jobs_stay_at_home_while_others_can_go() {
    let tokyo = include_str!("../../scenarios/tokyo.toml")
        .replace("25x40", "3x32")
        .replace("2000\n", "200\n");
    let text = tokyo
        .replace("max_cores = 1000", "max_cores = 48")
        .replace("\"16d\"", "\"60h\"")
        .replace("\"2d\"", "\"36h\"");
    let setup = crate::setup(&text);
    let [gcpm, polder] =
        [0, 1].map(|entrant| crate::run(&setup, &standard_entrants(&setup)[entrant].manager));
    // Analysis sends 14.3 MiB a core-hour, at $0.12 a GiB.
    assert!(polder.egress_usd / polder.finished_core_hours < 0.0018, "{polder:?}");
    assert!(
        gcpm.egress_usd / gcpm.finished_core_hours > 0.0022 && polder.finished_core_hours > 900.0,
        "{gcpm:?}"
    );
}

fn polder_on(text: &str, change: impl FnOnce(&mut Levers)) -> (Measures, Report) {
    let (setup, mut last) = (crate::setup(text), None);
    let manager = Manager::polder(setup.levers.with(change));
    let measures = simulate(&setup, &manager, 1, &mut |moment| last = moment.report.cloned());
    (measures.expect("no plan breaks a promise"), last.expect("polder is running"))
}

#[test]
fn a_job_that_runs_past_the_lifetime_has_overtime_unless_there_is_none() {
    // Each job is expected to take an hour, until some have ended.
    let site = SITE.replace("\"3h\"", "\"1h\"").replace("\"w\"", "\"w\"\nlifetime = \"90m\"");
    let outlived =
        |overtime| polder_on(&site, |it| it.cloud.templates[0].overtime = overtime).0.jobs_outlived;
    assert!(outlived(Some(Seconds(0))) > 50);
    assert_eq!(outlived(None), 0);
}

#[test]
fn an_idle_worker_is_kept_through_the_gaps_between_bursts_unless_the_config_says_how_long() {
    let site = SITE
        .replace("backlog = 200", "backlog = 3")
        .replace("max_cores = 100", "max_cores = 2\nmax_wait = 0")
        .replace("\"6h\"", "\"1m\"")
        .replace("\"99d\"", "\"11m\"")
        .replace("\"100m\"", "\"3m\"");
    let rented =
        |time| polder_on(&site, |it| it.cloud.templates[0].idle_time = time).0.machines_rented;
    let (fixed, learned) = (rented(Some(Seconds::minutes(5))), rented(None));
    assert!(fixed > 30 && learned <= 8, "{fixed} and {learned}");
}

#[test]
fn boot_time_speed_and_preemption_are_learned_whatever_the_config_says() {
    let site = SITE
        .replace("1x1", "1x100")
        .replace("\"6h\"", "\"14h\"")
        .replace("median = \"100m\", sigma = 0.1", "median = \"20m\", sigma = 0.6")
        .replace("\"0%\"", "\"10%\"\nspeed = 0.5\nboot_time = \"6m\"");
    for factor in [3.0, 1.0 / 3.0] {
        let (_, report) = polder_on(&site, |levers| {
            let template = &mut levers.cloud.templates[0];
            (template.speed, template.boot_time) = (0.5 * factor, Seconds(60));
            template.preempted_per_hour = polder_model::Share::percent(10.0 * factor);
        });
        let learned = report.cloud.unwrap().learned[0].expected;
        // It stops once what is left could be chance, or a difference between the jobs.
        assert!((0.37..0.68).contains(&learned.speed), "{learned:?}");
        assert!((0.075..0.125).contains(&learned.preempted_per_hour), "{learned:?}");
        assert!((330..=430).contains(&learned.boot_time_s.0), "{learned:?}");
    }
}
