//! The portal's pages, in a browser.

use std::fs;

use polder_lab::{Pool, live};

use super::laptop;
use crate::browser::{Browser, client};
use crate::dashboard::MARKUP;
use crate::program::{Site, assert_has};

/// Prints one line of 400 kB, in colour, of which a terminal shows only the end.
const PROGRESS_BAR: &str = r"printf '%400000s\r\033[32mall events read\033[0m\n' .";

#[test]
#[ignore = "needs HTCondor and Chromium; run `cargo xtask test`"]
fn live_a_user_signs_in_and_sees_their_own_jobs_failures_and_logs() {
    live(|| {
        let host = Site::of("portal");
        host.write("polder.toml", "[portal]\naccount = 'portal'\nrequire_slot_users = false");
        let pool = Pool::start(&host.ok("setup jobs schedd"));
        pool.add_worker("n1", 4, "");
        pool.wait_for_workers(1);
        let (_portal, url) = host.portal("portal");
        let user = host.guest("alice", &url);
        user.analysis(&format!("echo 'section {MARKUP}' $1 >&2\ncase $1 in 2) exit 3 ;; 3) {PROGRESS_BAR}; until [ -e /tmp/go ]; do sleep 0.2; done ;; esac"));
        user.ok("job submit ana --sections 3 -- ./run.sh {section}");
        let (browser, token) =
            (Browser::start(), |user| host.ok(&format!("portal token create {user}")));
        ["done", "failed", "running"].into_iter().for_each(|state| user.wait_until(1, state, 1));

        browser.open(&format!("{url}/jobs/1"));
        browser.submit("wrong");
        assert_has(&browser.text(), &["You are not signed in"]);
        browser.inspect("portal-sign-in");
        let alices = token("alice");
        browser.submit(alices.trim());
        assert_has(&browser.text(), &["Job 1 (ana)"]);
        browser.click("header nav a");
        assert_has(&browser.text(), &["alice", "1 ana", "1 of 3", "of the farm's 4 cores"]);
        browser.inspect("portal-jobs");
        browser.click("a[href='/jobs/1']");
        assert_has(&browser.text(), &["exit status 3", &format!("section {MARKUP} 2"), "n1.test"]);
        browser.inspect("portal-job");
        browser.click("a[href='/jobs/1/sections/3']");
        assert_has(&browser.text(), &[&format!("section {MARKUP} 3"), "stdout\nall events read\n"]);
        browser.inspect("portal-log");
        browser.click("h1 a");
        fs::write("/tmp/go", "").unwrap();
        browser.await_text("2 of 3 sections done");
        assert_eq!(browser.evaluate("document.querySelector('.pause').hidden"), true);

        browser.click("header button");
        browser.submit(token("bob").trim());
        assert_has(&browser.text(), &["You have no jobs"]);
        browser.open(&format!("{url}/jobs/1/sections/1"));
        assert_has(&browser.text(), &["cannot be shown"]);
    });
}

#[test]
fn a_session_opens_only_the_pages_and_ends_with_sign_out_or_its_token() {
    let host = laptop();
    let (_portal, url) = host.portal("portal --listen 127.0.0.1:0");
    let (http, token) = (client(), host.ok("portal token create alice").trim().to_owned());
    let form = || http.post(format!("{url}/sign-in")).body(format!("token={token}"));
    let sign_in = || {
        let answer = form().send().unwrap();
        answer.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
    };
    let status = |path: &str, header: &str, value: &str| {
        http.get(format!("{url}{path}")).header(header, value).send().unwrap().status()
    };
    let (cookie, other) = (sign_in(), sign_in());
    let secret = cookie.strip_prefix("polder_session=").unwrap();
    assert_eq!(status("/", "Cookie", &cookie), 200);
    assert_eq!(status("/v1/jobs", "Cookie", &cookie), 401);
    assert_eq!(status("/v1/jobs", "Authorization", &format!("Bearer {secret}")), 401);
    for name in ["polder_session", "polder_token"] {
        assert_eq!(status("/", "Cookie", &format!("{name}={token}")), 401);
    }
    let forged = form().header("Sec-Fetch-Site", "same-site").send().unwrap();
    assert!(!forged.headers().contains_key("set-cookie"));

    http.post(format!("{url}/sign-out")).header("Cookie", &cookie).send().unwrap();
    assert_eq!(status("/", "Cookie", &cookie), 401);
    assert_eq!(status("/", "Cookie", &other), 200);
    assert_eq!(status("/v1/jobs", "Authorization", &format!("Bearer {token}")), 200);
    host.ok("portal token revoke alice");
    assert_eq!(status("/", "Cookie", &other), 401);
}

#[test]
fn signing_in_leads_on_only_within_the_portal_and_a_wrong_address_gives_a_page() {
    let host = laptop();
    let (_portal, url) = host.portal("portal --listen 127.0.0.1:0");
    let (http, token) = (client(), host.ok("portal token create alice").trim().to_owned());
    for (next, place) in [
        ("/jobs/7%3Fstate=failed", "/jobs/7?state=failed"),
        ("//elsewhere.test/jobs/", "/"),
        ("/jobs/../%5Celsewhere.test", "/"),
        ("/jobs/%0A", "/jobs/"),
    ] {
        let form = http.post(format!("{url}/sign-in")).body(format!("token={token}&next={next}"));
        assert_eq!(form.send().unwrap().headers()["location"], place, "{next}");
    }
    for (path, accept, status, part) in [
        ("/job/1", "text/html,*/*", 404, "no page at this address"),
        ("/jobs/one", "text/html,*/*", 400, "no page at this address"),
        ("/sign-in", "text/html,*/*", 303, ""),
        ("/job/1", "*/*", 404, "/openapi.json"),
        ("/v1/nothing", "text/html,*/*", 404, "/openapi.json"),
    ] {
        let answer = http.get(format!("{url}{path}")).header("Accept", accept).send().unwrap();
        assert_eq!(answer.status(), status, "{path}");
        assert_has(&answer.text().unwrap(), &[part]);
    }
}

#[test]
fn two_errors_with_one_exit_status_are_reported_apart() {
    let site = laptop();
    site.analysis(
        "case $1 in 2) echo 'KeyError: pt' ;; *) printf '\\033[31mcannot open\\033[0m run%s.root\\n' $1 ;; esac >&2; exit 1",
    );
    site.run("job submit ana --sections 3 -- ./run.sh {section}");
    site.wait_until(1, "failed", 3);
    assert_has(
        &site.run("job status 1").stdout,
        &[
            "sections 1,3: exit status 1\n    | cannot open run1.root",
            "section 2: exit status 1\n    | KeyError: pt",
        ],
    );
}
