//! The cloud's commands that need neither a pool nor a cloud.

use crate::program::{Site, assert_has};

const TOKYO: &str = include_str!("../../../../examples/cost/tokyo.toml");
const GCPM: &str = include_str!("../../../../examples/gcpm.yml");

#[test]
fn tokyos_prices_give_the_papers_totals_however_the_file_was_saved() {
    let site = Site::new();
    for text in [TOKYO.to_owned(), format!("\u{feff}{}", TOKYO.replace('\n', "\r\n"))] {
        site.write("prices.toml", text);
        let monthly = &site.json("cost prices.toml")["monthly_usd"];
        for (way, paper) in [("on_premises", 190e3), ("cloud", 474e3), ("hybrid", 292e3)] {
            let usd = monthly[way].as_f64().unwrap();
            assert!((usd / paper - 1.0).abs() < 0.02, "{way}: {usd}");
        }
    }
}

#[test]
fn a_bad_price_file_names_its_cause() {
    let site = Site::new();
    for (right, wrong, cause) in [
        ("years_of_use = 3", "years_of_use = 0", "years_of_use"),
        ("$6.45/month", "cheap", "cheap"),
        ("egress_gb", "egres_gb", "egres_gb"),
    ] {
        site.write("prices.toml", TOKYO.replace(right, wrong));
        assert_has(&site.error("cost prices.toml"), &["prices.toml", cause]);
    }
}

#[test]
fn an_imported_gcpm_config_loads_and_an_impossible_budget_does_not() {
    let site = Site::new();
    site.write("gcpm.yml", GCPM);
    let config = site.ok("import gcpm gcpm.yml");
    site.write("polder.toml", &config);
    assert_has(&site.ok("setup cloud"), &["PolderJobLease"]);

    site.write("polder.toml", "[cloud]\nbudget.day = '-$5'\n");
    assert_has(&site.error("setup cloud"), &["polder.toml:2", "day"]);
}
