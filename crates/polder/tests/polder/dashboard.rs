//! The dashboard, the metrics, the API and the reports.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use polder_lab::{FakePbs, PbsFlavour, live, output_of, wait_for};
use serde_json::{Value, json};

use crate::browser::{Browser, client, get};
use crate::program::{Daemon, Site, assert_has};

pub const MARKUP: &str = "a<img src=x onerror=alert()>&amp;z";
/// As WebDriver writes it.
const HOME_KEY: &str = "\u{e011}";
const MONITORING: [(&str, &str); 3] = [
    ("alerts.yml", include_str!("../../../../examples/monitoring/alerts.yml")),
    ("alerts_test.yml", include_str!("../../../../examples/monitoring/alerts_test.yml")),
    ("grafana.json", include_str!("../../../../examples/monitoring/grafana.json")),
];

/// Two full nodes, and a wide job whose name is markup.
pub fn starved_farm() -> (Site, FakePbs) {
    let site = Site::new();
    let fake = FakePbs::start(PbsFlavour::Torque6, &site.path("bin"), &[4, 4]);
    (0..8).for_each(|_| _ = fake.submit("batch", 1));
    fake.schedule();
    let wide = fake.submit("multi", 4);
    fake.state().jobs[wide].name = MARKUP.into();
    site.write(
        "polder.toml",
        "[pbs]\ntools_dir = 'bin'\nordinary_property = 'el9'\nwide_property = 'mc'\n[holds]\nmax_idle_cores = 4\n",
    );
    (site, fake)
}

impl Daemon {
    pub fn api(&self, route: &str) -> serde_json::Value {
        json_at(&format!("{}/v1/{route}", self.dashboard()))
    }

    /// Waits until the dashboard has shown so many more cycles.
    #[track_caller]
    pub fn await_cycles(&self, count: usize) {
        for _ in 0..count {
            let last = self.api("status")["at"].clone();
            wait_for("another cycle", 60, || self.api("status")["at"] != last);
        }
    }

    /// Without the last slash.
    pub fn dashboard(&self) -> String {
        let log = self.log();
        let address = log.split("dashboard is at ").nth(1);
        address.expect("it names its address").split('/').take(3).collect::<Vec<_>>().join("/")
    }

    /// Waits until a page of the dashboard has all these in its HTML.
    #[track_caller]
    pub fn await_page(&self, path: &str, parts: &[&str]) {
        let mut page = String::new();
        wait_for(&format!("{path} to have {parts:?}"), 30, || {
            let last = std::mem::replace(&mut page, get(&format!("{}/{path}", self.dashboard())).1);
            let has_all = parts.iter().all(|part| page.contains(part));
            if !has_all && last.is_empty() {
                println!("{}", page.split("</header>").last().unwrap_or_default());
            }
            has_all
        });
    }
}

fn json_at(url: &str) -> Value {
    let (status, body) = get(url);
    assert_eq!(status, 200, "{url}: {body}");
    serde_json::from_str(&body).expect("it is JSON")
}

#[test]
fn the_api_the_metrics_and_the_report_follow_a_hold_from_its_start_to_its_job() {
    let (site, fake) = starved_farm();
    assert_has(&site.error("report"), &["has never run"]);
    let polder = site.start("run --act --interval 1s");
    let url = polder.dashboard();
    assert_eq!(get(&format!("{url}/healthz")), (200, "ok\n".into()));
    let held = json_at(&format!("{url}/v1/status"))["holds"][0]["node"].clone();
    assert_eq!(json_at(&format!("{url}/v1/actions?count=1"))["actions"][0]["node"], held);

    let on_held = |state: &mut polder_lab::PbsState, most: usize| {
        let jobs =
            state.jobs.iter_mut().filter(|it| it.place.as_ref().is_some_and(|it| held == it.0));
        jobs.take(most).for_each(|job| job.state = 'C');
    };
    on_held(&mut fake.state(), 3);
    let cores = json!({ "busy": 1, "held": 3, "free": 0, "closed": 0, "asleep": 0, "rented": 0 });
    let shown = json!({ "name": held, "cores": cores });
    wait_for("the idle cores to show", 30, || {
        json_at(&format!("{url}/v1/nodes"))["nodes"].as_array().unwrap().contains(&shown)
    });
    on_held(&mut fake.state(), 4);
    fake.schedule();
    wait_for("the drain to count", 30, || {
        get(&format!("{url}/metrics")).1.contains("polder_drains_total 1\n")
    });
    assert_has(
        &get(&format!("{url}/metrics")).1,
        &["polder_running_jobs{width=\"2-7\"} 1\n", "polder_actions_total{action=\"hold\"} "],
    );

    let total = &site.json("report --span 1h")["total"];
    assert!(total["core_seconds"]["held"].as_u64() >= Some(3) && total["drains"] == 1, "{total}");
    assert_has(
        &site.ok("report --html page.html --csv figures.csv"),
        &["core-hours held idle", "Wrote figures.csv"],
    );
    assert_has(
        &fs::read_to_string(site.path("page.html")).unwrap(),
        &["Waste against wait", "<svg"],
    );
    assert!(fs::read_to_string(site.path("figures.csv")).unwrap().starts_with("start,seen_s,"));

    fake.state().is_down = true;
    wait_for("the health to fail", 30, || get(&format!("{url}/healthz")).0 == 503);
    assert_has(&get(&format!("{url}/")).1, &["The data is stale", "cannot connect to server"]);
    assert_has(&get(&format!("{url}/metrics")).1, &["polder_stale 1\n"]);
}

#[test]
fn every_action_and_node_is_reached_by_links_and_a_batch_may_be_named_like_an_id() {
    let site = Site::new();
    let fake = FakePbs::start(PbsFlavour::Torque6, &site.path("bin"), &[2; 210]);
    (0..420).for_each(|_| _ = fake.submit("batch", 1));
    fake.schedule();
    let [wide, held] = [2, 1].map(|cores| fake.submit("multi", cores));
    fake.state().jobs[wide].name = "2026_10".into();
    fake.state().jobs[held].state = 'H';
    fake.state().jobs[held].name = "skim7".into();
    site.write(
        "polder.toml",
        "[pbs]\ntools_dir = 'bin'\nordinary_property = 'el9'\nwide_property = 'mc'\n",
    );
    let polder = site.start("run --act --interval 1s");
    polder.await_page("queue?q=2026_10", &["&quot;2026_10&quot;", "As a job's id"]);
    polder.await_page("queue?q=skim7", &["No such job waits for room", "on hold in the queue"]);
    assert!(!get(&format!("{}/queue?q=skim8", polder.dashboard())).1.contains("on hold"));
    polder.await_page("nodes", &["1 to 200 of 210", "?from=200"]);
    polder.await_page("nodes?from=200", &["201 to 210 of 210"]);

    site.ok("drain n* --by 2h --reason firmware");
    polder.await_page("", &["Drain of 210 nodes: firmware", "n210", "Older actions"]);
    let (mut drained, mut before) = (BTreeSet::new(), Some(String::new()));
    while let Some(id) = before {
        let part = json_at(&format!("{}/v1/actions?count=64&before={id}", polder.dashboard()));
        for action in
            part["actions"].as_array().unwrap().iter().filter(|it| it["action"] == "drain")
        {
            assert!(drained.insert(action["host"].to_string()), "{action} came twice");
        }
        before = part["older"].as_i64().map(|id| id.to_string());
    }
    assert_eq!(drained.len(), 210);
    let first = get(&format!("{}/decisions", polder.dashboard())).1;
    let older = first.split("rel=\"next\" href=\"").last().unwrap().split('#').next().unwrap();
    polder.await_page(&format!("decisions{older}"), &["drain n", "Newest actions", "none older"]);
    polder.await_page("decisions?outcome=failed", &["no such action"]);
}

#[test]
fn an_observer_keeps_what_it_supposes_apart_from_what_is_real() {
    let (site, fake) = starved_farm();
    fake.state().jobs[..3].iter_mut().for_each(|job| job.state = 'C');
    let polder = site.start("run --interval 1s");
    let url = polder.dashboard();
    wait_for("some history", 30, || site.run("report --csv out.csv").code == Some(0));
    let farm = &json_at(&format!("{url}/v1/status"))["farm"];
    let figures =
        json!([farm["cores"]["held"], farm["cores"]["free"], farm["supposed_held_cores"]]);
    assert_eq!(figures, json!([0, 3, 3]));
    assert_has(
        &get(&format!("{url}/metrics")).1,
        &["polder_cores{state=\"held\"} 0\n", "polder_supposed_held_cores 3\n"],
    );
    assert_eq!(site.json("report")["total"]["core_seconds"]["held"], 0);
}

#[test]
fn bad_slow_and_oversized_requests_are_refused_and_the_loop_goes_on() {
    let (site, _fake) = starved_farm();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let error = site.error(&format!("run --listen {}", taken.local_addr().unwrap()));
    assert_has(&error, &["cannot listen on 127.0.0.1:", "in use", "--listen"]);

    let polder = site.start("run --interval 1s");
    let url = polder.dashboard();
    for (path, status) in [
        ("nothing", 404),
        ("node?name=%00", 404),
        ("history?span=x", 400),
        ("nodes?from=-1", 400),
        ("nodes?from=99", 200),
        ("decisions?before=18446744073709551615", 200),
        ("decisions?outcome=x", 400),
    ] {
        assert_eq!(get(&format!("{url}/{path}")).0, status, "{path}");
    }
    assert_eq!(client().post(format!("{url}/v1/status")).send().unwrap().status(), 405);
    assert_eq!(client().get(&url).header("Host", "rebound.test").send().unwrap().status(), 403);

    let connect = || TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    let (mut large, mut answer) = (connect(), [0; 12]);
    large.write_all(format!("GET / HTTP/1.1\r\nX: {}", "x".repeat(20_000)).as_bytes()).unwrap();
    assert!(large.read_exact(&mut answer).is_err() || &answer == b"HTTP/1.1 431");
    let slow: Vec<_> = (0..300).map(|_| connect()).collect();
    slow.iter().for_each(|mut it| it.write_all(b"GET / HT").unwrap());
    let first = site.json("status")["at"].as_i64().unwrap();
    wait_for("more cycles", 20, || site.json("status")["at"].as_i64() > Some(first + 1));
    assert_eq!(get(&format!("{url}/healthz")).0, 200);
}

#[test]
fn a_simulation_is_written_as_a_page_and_as_csv() {
    let site = Site::new();
    site.ok("simulate --scenario demo --html page.html --csv runs.csv");
    assert_has(
        &fs::read_to_string(site.path("page.html")).unwrap(),
        &["core-hours idle for holds", "<svg"],
    );
    let table = fs::read_to_string(site.path("runs.csv")).unwrap();
    assert_has(
        &table,
        &["policy,setting,waste_pct,wide_wait_mean_s,", "\nnone,default,0,", "\npolder,default,"],
    );
    assert_has(
        &site.error("simulate --scenario demo --csv missing/runs.csv"),
        &["cannot write missing/runs.csv"],
    );
}

#[test]
#[ignore = "needs Chromium and promtool: run `cargo xtask test`"]
fn live_every_page_of_the_demo_works_in_a_browser_and_its_metrics_pass_promtool() {
    live(|| {
        let site = Site::new();
        let (url, browser) = ("http://127.0.0.1:8441", Browser::start());
        let mut demo = site.start("demo --listen 8441");
        browser.open(url);
        assert_has(
            &browser.text(),
            &[
                "Acting",
                "of the farm is busy",
                "kWh saved",
                "cores asleep",
                "cores rented",
                "Budgets",
                "What polder did, and why",
            ],
        );
        browser.inspect("farm");
        browser.open(url);
        let tab_stops =
            "[...document.querySelectorAll('body *')].filter(it => it.tabIndex >= 0).length";
        assert!(browser.evaluate(tab_stops).as_u64() < Some(40));
        let readout =
            || browser.evaluate("document.querySelector('.readout').innerText").to_string();
        browser.press(".plot");
        let in_the_middle = readout();
        assert_has(&in_the_middle, &[" UTC", "busy: ", "asleep: "]);
        browser.type_into(".plot", HOME_KEY);
        assert!(readout().contains("busy: ") && readout() != in_the_middle, "{}", readout());
        browser.click(".map a");
        assert_has(&browser.text(), &["node01", "It is ", "It runs "]);
        browser.inspect("node");
        for (page, expected) in [
            ("decisions", "no waiting job needs it"),
            ("queue", "Why is this job waiting?"),
            ("shares", "who is owed it"),
            ("nodes", "node36"),
        ] {
            browser.open(&format!("{url}/{page}"));
            assert_has(&browser.text(), &[expected]);
            browser.inspect(page);
        }
        browser.submit("NODE3");
        assert_has(&browser.text(), &["All (7)", "node36"]);
        browser.open(&format!("{url}/history?span=2d"));
        assert_eq!(
            browser.evaluate("document.querySelectorAll('svg.plot').length"),
            10,
            "{}",
            browser.text()
        );
        browser.inspect("history");
        browser.open(&format!("{url}/report?span=2d"));
        assert_has(&browser.text(), &["core-hours asleep", "USD", "spent on rented machines"]);
        browser.inspect("report");

        let metrics = get(&format!("{url}/metrics")).1;
        output_of(
            Command::new("promtool")
                .args(["check", "metrics"])
                .stdin(fs::File::open(site.write("metrics", &metrics)).unwrap()),
        );
        for (name, text) in MONITORING {
            site.write(name, text);
            let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
            words
                .filter(|it| it.starts_with("polder_"))
                .for_each(|it| assert_has(&metrics, &[&format!("# TYPE {it} ")]));
        }
        output_of(
            Command::new("promtool").args(["test", "rules"]).arg(site.path("alerts_test.yml")),
        );
        assert!(demo.terminate().success());

        site.ok("simulate --scenario demo --html page.html");
        browser.open(&format!("file://{}", site.path("page.html").display()));
        browser.inspect("simulation");
    });
}

#[test]
#[ignore = "needs Chromium: run `cargo xtask test`"]
fn live_an_observer_shows_what_it_would_do_keeps_names_as_text_and_warns_of_stale_data() {
    live(|| {
        let ((site, fake), browser) = (starved_farm(), Browser::start());
        let polder = site.start("run --interval 1s");
        browser.open(&polder.dashboard());
        assert_has(
            &browser.text(),
            &["only observes", "What polder would have done", "hold 4 cores on n", "not done"],
        );
        browser.click("nav a[href=queue]");
        browser.submit("9.srv");
        assert_has(&browser.text(), &["2 of 2 nodes", "a block is being freed", MARKUP]);
        browser.inspect("why");
        browser.submit(&format!("\">{MARKUP}"));
        assert_has(&browser.text(), &["No such job waits"]);
        assert_eq!(browser.evaluate("document.images.length"), 0);

        // A warning appears above the form, which keeps its focus and what was typed.
        browser.open(&format!("{}/nodes", polder.dashboard()));
        browser.type_into("main input", "half a na");
        fake.state().is_down = true;
        browser.await_text("The data is stale");
        assert_eq!(browser.evaluate("document.activeElement.value"), "half a na");
        browser.inspect("stale");

        browser.press(".pause");
        fake.state().is_down = false;
        let fresh_at =
            || json_at(&format!("{}/v1/status", polder.dashboard()))["fresh_at"].as_i64();
        let last = fresh_at();
        wait_for("fresh data", 30, || fresh_at() > last);
        let due = fresh_at().map(|moment| moment + 3);
        wait_for("an update to be overdue", 30, || fresh_at() >= due);
        assert_has(&browser.text(), &["The data is stale", "Resume updates"]);
        browser.press(".pause");
        wait_for("the warning to go", 30, || !browser.text().contains("The data is stale"));

        drop(polder);
        browser.await_text("polder does not answer");
        assert_has(&browser.text(), &["has not been updated since", "n1"]);
    });
}
