//! Advice on histories whose right answer is known.

use polder_sim::advice::{Advice, AdviceError, Question, advise};
use polder_sim::{Manager, SimulateSettings};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::{Config, replay, run};

const DAY: u32 = 86_400;

/// Jobs of one user that arrive at random over six days, and would fill so many cores.
fn stream(user: &str, cores: u32, mean_s: u32, busy_cores: f64) -> String {
    let mut random = ChaCha8Rng::seed_from_u64(cores.into());
    let jobs = busy_cores * f64::from(6 * DAY) / f64::from(cores * mean_s);
    let job = |_| {
        format!(
            "\n{user},{},{},{cores}",
            random.random_range(0..6 * DAY),
            random.random_range(mean_s / 2..mean_s * 3 / 2)
        )
    };
    (0..jobs as u32).map(job).collect()
}

fn table(rows: &str) -> String {
    format!("user,submit,runtime,cores{rows}\n")
}

fn ask(farm: &str, table: &str) -> Result<Advice, AdviceError> {
    ask_with(farm, table, "")
}

fn ask_with(farm: &str, table: &str, config_text: &str) -> Result<Advice, AdviceError> {
    let config: Config = toml::from_str(config_text).expect("the config is valid");
    let (trace, farm) = (
        polder_traces::read_trace_from(table.as_bytes()).expect("it is a trace"),
        farm.parse().expect("it is a farm"),
    );
    advise(
        Question {
            trace,
            farm,
            settings: SimulateSettings::default(),
            knows_scheduler: false,
            levers: &config.levers(),
            config_text,
            replays: 4,
        },
        &|_, _| {},
    )
}

fn advised(advice: &Advice) -> Vec<&str> {
    advice.levers.iter().filter(|lever| lever.is_advised).map(|lever| lever.lever).collect()
}

#[test]
fn a_mostly_empty_farm_should_sleep_and_its_config_does_so() {
    let jobs = table(&stream("a", 1, 3600, 6.0));
    let advice = ask("4x8,2x16", &jobs).unwrap();
    assert_eq!(advised(&advice), ["sleep"], "{advice:#?}");
    assert!(
        advice.assumptions[0].contains("72 W idle") && advice.assumptions[0].contains("typical")
    );
    let setup = replay("4x8,2x16", &jobs, &advice.config);
    let [on, sleeping] = [Manager::default(), Manager::polder(setup.levers.clone())]
        .map(|manager| run(&setup, &manager).energy.total_kwh);
    assert!(setup.notes.is_empty() && sleeping < 0.6 * on, "{sleeping} {on} {:?}", setup.notes);
}

#[test]
fn a_full_farm_whose_wide_jobs_starve_should_hold_cores_and_not_sleep() {
    let advice =
        ask("4x8", &table(&(stream("a", 1, 3600, 26.0) + &stream("b", 8, 1800, 2.0)))).unwrap();
    assert_eq!(advised(&advice), ["holds"], "{advice:#?}");
    assert!(advice.config.contains("enabled = true") && !advice.config.contains("power"));
    assert!(
        advice.levers[2].reason.starts_with("Sleep would not help")
            && advice.levers[3].with.unwrap().rented_usd.mean > 0.0
    );
}

#[test]
fn a_scheduler_that_spreads_is_noticed_from_where_jobs_ran() {
    // Four jobs at a time, on a node each or all on one.
    let jobs = |node: fn(u32) -> u32| {
        (0..500)
            .map(|job| format!("a,{},0,3900,1,n{}\n", job * 1000, node(job)))
            .collect::<String>()
    };
    let packing = |node| {
        ask("8x8", &format!("user,submit,wait,runtime,cores,node\n{}", jobs(node)))
            .unwrap()
            .levers
            .remove(0)
    };
    let (spread, packed) = (packing(|job| job % 8), packing(|job| job / 100));
    assert!(spread.reason.starts_with("The scheduler spreads"), "{spread:?}");
    assert!(!packed.is_advised && packed.reason.contains("already packs"), "{packed:?}");
}

#[test]
fn nodes_taken_in_turn_or_at_random_are_spreading_which_costs_energy() {
    // Twelve jobs at a time, so that most of them find their node in use.
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for in_turn in [true, false] {
        let job = |job: u32| {
            let node = if in_turn { job % 6 } else { random.random_range(0..6) };
            format!("a,{},0,{},1,n{node}\n", job * 300, random.random_range(600..6600))
        };
        let jobs = String::from_iter((0..1200).map(job));
        let advice = ask("6x16", &format!("user,submit,wait,runtime,cores,node\n{jobs}")).unwrap();
        let packing = &advice.levers[0];
        assert!(packing.reason.contains("NEGOTIATOR_PRE_JOB_RANK"), "{packing:?}");
        assert!(
            packing.is_advised && packing.reason.contains("more than spreading"),
            "{packing:?}"
        );
    }
}

/// An hour's job on one core every two hours, on these days of 2024.
fn trickle(days: std::ops::Range<u32>) -> String {
    (days.start * 12..days.end * 12)
        .map(|job| format!("\na,{},3600,1", on_day(0) + job * 7200))
        .collect()
}

fn on_day(day: u32) -> u32 {
    1_704_067_200 + day * DAY
}

fn has(sentences: &[String], phrase: &str) -> bool {
    sentences.iter().any(|sentence| sentence.contains(phrase))
}

fn kwh_saved(advice: &Advice) -> f64 {
    advice.today.total_kwh.mean - advice.advised.total_kwh.mean
}

#[test]
fn packing_is_not_advised_where_it_gains_nothing() {
    let jobs = table(&trickle(0..10));
    let unknown = ask("3x8", &jobs).unwrap().levers.remove(0).reason;
    assert!(unknown.contains("would gain little") && !unknown.contains("RANK"), "{unknown}");
    let question = Question {
        trace: polder_traces::read_trace_from(jobs.as_bytes()).unwrap(),
        farm: "3x8".parse().unwrap(),
        settings: toml::from_str("scheduler.spreads = true").unwrap(),
        knows_scheduler: true,
        levers: &Default::default(),
        config_text: "",
        replays: 3,
    };
    let advice = advise(question, &|_, _| {}).unwrap();
    assert_eq!(advised(&advice), ["sleep"]);
    assert!(advice.config.contains("spreads = true"), "{}", advice.config);
}

#[test]
fn long_jobs_from_before_the_warm_up_still_fill_their_nodes() {
    let long = format!("\nb,{},{},8", on_day(1), 29 * DAY).repeat(3);
    let advice = ask("4x8", &table(&(trickle(0..30) + &long))).unwrap();
    let hours = (advice.judged_until - advice.judged_from).0 as f64 / 3600.0;
    let watts = 1000.0 * advice.today.total_kwh.mean / hours;
    assert!((watts - (4.0 * 72.0 + 24.5 * 4.0)).abs() < 1.0, "{watts}");
    assert!(kwh_saved(&advice) < 0.1 * advice.today.total_kwh.mean, "{advice:#?}");
}

#[test]
fn a_gap_in_the_records_is_not_an_idle_farm() {
    let ask = |rows: String| ask("2x8", &table(&rows));
    for (rows, whole) in [
        (trickle(0..16) + &trickle(100..116), trickle(100..116)),
        (trickle(0..16) + &trickle(23..25), trickle(0..16)),
    ] {
        let (advice, whole) = (ask(rows).unwrap(), ask(whole).unwrap());
        assert!(has(&advice.warnings, "no jobs from 2024-01-16"), "{:?}", advice.warnings);
        assert_eq!((advice.judged_from, advice.jobs), (whole.judged_from, whole.jobs));
        assert!((kwh_saved(&advice) / kwh_saved(&whole) - 1.0).abs() < 0.01);
    }
    let error = ask(trickle(0..5) + &trickle(100..105)).unwrap_err().to_string();
    assert!(error.contains("missing files"), "{error}");
    let mondays = ask((0..9).map(|week| trickle(7 * week..7 * week + 1)).collect()).unwrap();
    assert!(!has(&mondays.warnings, "no jobs"), "{:?}", mondays.warnings);
}

const DAYTIME: &str =
    "calendars.day = { time_zone = 'UTC', hours = ['06:00-18:00'], except = [2020-01-01] }";

#[test]
fn every_tariff_counts_and_stays_in_the_config() {
    let jobs = table(&trickle(0..10));
    let config = format!(
        "[power]\ncurrency = 'EUR'\n{DAYTIME}\ntariffs = [{{ during = ['day'], price_per_kwh = 0.4 }}, {{ price_per_kwh = 0 }}]"
    );
    let advice = ask_with("2x8", &jobs, &config).unwrap();
    let price = advice.today.electricity_cost.mean / advice.today.total_kwh.mean;
    assert!((price - 0.2).abs() < 0.01, "{price}");
    assert!(has(&advice.assumptions, "0.4 EUR during \"day\", 0 EUR otherwise (yours)"));
    let power = replay("2x8", &jobs, &advice.config).levers.power;
    assert_eq!((power.tariffs.len(), power.calendars.len()), (2, 1));
    assert!(advice.config.contains("except = [2020-01-01]"), "{}", advice.config);
}

#[test]
fn money_is_in_the_sites_currency_where_a_price_in_it_is_known() {
    for (keys, assumed, yearly) in [
        ("currency = 'EUR'", "0.2 EUR (typical)", " EUR a year"),
        ("currency = 'JPY'", "no price in JPY", " USD a year"),
        (
            "tariffs = [{ price_per_kwh = 35 }]",
            "35 in your currency (yours)",
            "in your currency, which",
        ),
    ] {
        let advice = ask_with("2x8", &table(&trickle(0..10)), &format!("[power]\n{keys}")).unwrap();
        let reason = &advice.levers[2].reason;
        assert!(has(&advice.assumptions, assumed), "{:?}", advice.assumptions);
        assert!(reason.contains(yearly) && !reason.contains("  "), "{reason}");
    }
}

#[test]
fn the_sites_exclusions_calendars_and_commands_are_kept() {
    let jobs = table(&trickle(0..10));
    let ask = |config: &str| ask_with("4x8", &jobs, config).unwrap();
    let (free, excluding) =
        (ask(""), ask("power.exclude = ['node[34]']\nholds.exclude = ['node1']"));
    let hours = (free.judged_until - free.judged_from).0 as f64 / 3600.0;
    assert_eq!(excluding.today.total_kwh, free.today.total_kwh);
    let watts = 1000.0 * kwh_saved(&excluding) / hours;
    assert!((watts - 2.0 * 62.0).abs() < 1.0, "{watts}");
    assert!(excluding.config.contains(r#"names = ["node1", "node2"]"#), "{}", excluding.config);
    let levers = replay("4x8", &jobs, &excluding.config).levers;
    assert!(levers.power.exclude.matches("node3") && levers.holds.exclude.matches("node1"));
    assert!(advised(&ask("power.exclude = ['*']")).is_empty());
    assert!(has(&ask("power.exclude = ['login1']").warnings, "no names of its own"));

    for names in ["node*", "lab-*"] {
        let advice = ask(&format!(
            "[power]\n{DAYTIME}\n[[power.machines]]\nnames = ['{names}']\nstay_awake = ['day']\nsleep = 'command'\nsleep_command = ['nap']"
        ));
        let share = kwh_saved(&advice) / kwh_saved(&free);
        assert!((0.4..0.55).contains(&share), "{share}");
        let config = &advice.config;
        assert!([names, "stay_awake", "nap"].iter().all(|kept| config.contains(kept)), "{config}");
        assert!(!config.contains("poweroff"), "{config}");
    }
}

#[test]
fn what_is_unknown_of_gpus_is_said_and_a_single_node_needs_no_star() {
    let advice = ask("2x8,1x8:2gpu", &table(&trickle(0..10))).unwrap();
    assert!(has(&advice.warnings, "The farm has GPUs") && has(&advice.assumptions, "busy GPU"));
    assert!(advice.config.contains(r#"["node3-8c2g"]"#), "{}", advice.config);
}

#[test]
fn only_jobs_that_are_too_large_are_blamed_for_a_misfit() {
    let error =
        ask("2x8", "submit,runtime,cores,state\n1,60,1,done\n2,60,16,done\n3,0,1,cancelled\n");
    let error = error.unwrap_err().to_string();
    assert!(error.contains("wider than") && !error.contains("never started"), "{error}");
}

#[test]
fn a_history_that_cannot_be_judged_gets_the_cause_and_no_advice() {
    let one_hour: String = (0..500).map(|job| format!("\na,{job},60,1")).collect();
    let lopsided = format!(
        "{one_hour}{}",
        (1..=15).map(|day| format!("\na,{},60,1", day * DAY)).collect::<String>()
    );
    for (rows, cause) in [
        (stream("a", 1, 36_000, 2.0), "too short to judge: it has 28 jobs"),
        (one_hour.clone() + "\nb,9,36000,16", "too short to judge"),
        (one_hour, "too short to judge"),
        (lopsided, "too uneven"),
        (stream("a", 1, 3600, 4.0) + &stream("b", 16, 3600, 4.0), "of its work cannot run there"),
        (stream("a", 8, 36_000, 100.0), "Give a farm of at least"),
    ] {
        let error = ask("2x8", &table(&rows)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn idle_cores_are_put_down_to_the_user_whose_limits_are_inflated() {
    let limited = |rows: String, limit: u32| {
        String::from_iter(rows.lines().skip(1).map(|row| format!("\n{row},{limit}")))
    };
    let history = |careless_limit| {
        let rows = limited(stream("careless", 1, 1800, 4.0), careless_limit)
            + &limited(stream("exact", 2, 14400, 2.0), 6 * 3600)
            + &limited(stream("wide", 16, 1200, 1.0), 1800);
        format!("user,submit,runtime,cores,time_limit_s{rows}\n")
    };
    let ask = |table: String| {
        let config: Config = toml::from_str("").expect("the config is valid");
        let mut settings = SimulateSettings::default();
        settings.scheduler.system = Some(polder_model::System::Slurm);
        let question = Question {
            trace: polder_traces::read_trace_from(table.as_bytes()).expect("it is a trace"),
            farm: "2x8".parse().expect("it is a farm"),
            settings,
            knows_scheduler: true,
            levers: &config.levers(),
            config_text: "",
            replays: 3,
        };
        advise(question, &|_, _| {}).expect("there is advice")
    };
    let advice = ask(history(DAY));
    let limits = advice.inflated_limits.expect("they are inflated");
    let first = &limits.users[0];
    assert_eq!(first.user.as_deref(), Some("careless"), "{limits:#?}");
    assert!((1.5..2.5).contains(&first.used_pct), "{limits:#?}");
    let share = first.idle_core_hours.unwrap_or(0.0) / advice.today.kept_idle_core_hours.mean;
    assert!((0.2..=1.0).contains(&share), "{share} {limits:#?}");
    assert!(
        ask_with("2x16", &history(DAY), "").unwrap().inflated_limits.is_none(),
        "HTCondor does not backfill"
    );
}
