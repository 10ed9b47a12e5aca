//! Reading scenario files.

use polder_model::Seconds;
use polder_sim::{Levers, Manager, Scenario, Setup};

use crate::{run, watch};

#[test]
fn every_built_in_scenario_is_valid() {
    assert_eq!(Scenario::names().filter_map(Scenario::built_in).count(), 8);
}

#[test]
fn the_grid_scenarios_have_the_stated_load() {
    for name in ["grid-32", "grid-8"] {
        let setup = Setup::from_scenario(Scenario::built_in(name).unwrap(), &Levers::default());
        assert_eq!(setup.counted(), Seconds::days(14));
        // With no manager no wide job starts, so the queue's growth shows the arrivals.
        let first_hour = setup.clone().counting(Seconds(0), Seconds::hours(1));
        let expected = 0.3 * setup.farm().cores() as f64 / 8.0 / 3.25;
        let mut arrived = 0;
        watch(&first_hour, &Manager::default(), |moment| {
            arrived = moment.wide_jobs().0 + moment.wide_jobs().1
        });
        assert!(
            (arrived as f64 - expected).abs() < 3.0 * expected.sqrt(),
            "{arrived} for {expected}"
        );

        // Half of the jobs average 14 min, 30% 148 min and 20% 520 min: 155 min in all.
        let throughput =
            run(&setup.clone().counting(Seconds::days(2), Seconds::days(4)), &Manager::default())
                .jobs_finished_per_day;
        assert!(
            (throughput * 155.0 / 1440.0 / setup.farm().cores() as f64 - 1.0).abs() < 0.05,
            "{throughput}"
        );
    }
}

#[test]
fn a_wrong_scenario_is_refused_with_its_cause() {
    let valid = r#"farm = "2x8"
        duration = "1d"
        sources = [{ load = "50%", classes = [{ owner = "a", cores = 8, median = "1h", sigma = 1 }] }]"#;
    assert!(Scenario::parse(valid).is_ok());
    for (from, to, cause) in [
        ("cores = 8", "cores = 9", "fits no node"),
        ("load = \"50%\",", "", "either backlog or load"),
        ("owner", "share = \"40%\", owner", "add up to 100%"),
        ("sigma = 1", "sigma = nan", "sigma from 0 to 5"),
        ("\"1h\"", "\"3d\"", "median between"),
        ("\"1d\"", "\"99999d\"", "at most ten years"),
        ("sigma", "sygma", "unknown field `sygma`"),
        ("2x8", "two nodes", "NODESxCORES"),
    ] {
        let error = Scenario::parse(&valid.replace(from, to)).unwrap_err().to_string();
        assert!(error.contains(cause), "{to}: {error}");
    }
}
