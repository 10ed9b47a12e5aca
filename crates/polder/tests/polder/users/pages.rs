//! The portal's pages, in a browser.

use std::fs;

use polder_lab::{Pool, live};

use super::laptop;
use crate::browser::{Browser, client};
use crate::dashboard::MARKUP;
use crate::program::{Site, assert_has};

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
        user.analysis(&format!("echo 'section {MARKUP}' $1 >&2\ncase $1 in 2) exit 3 ;; 3) until [ -e /tmp/go ]; do sleep 0.2; done ;; esac"));
        user.ok("job submit ana --sections 3 -- ./run.sh {section}");
        let (browser, token) =
            (Browser::start(), |user| host.ok(&format!("portal token create {user}")));
        ["done", "failed", "running"].into_iter().for_each(|state| user.wait_until(1, state, 1));

        browser.open(&url);
        browser.submit("wrong");
        assert_has(&browser.text(), &["You are not signed in"]);
        browser.inspect("portal-sign-in");
        let alices = token("alice");
        browser.submit(alices.trim());
        assert_has(&browser.text(), &["alice", "1 ana", "1 of 3", "of the farm's 4 cores"]);
        browser.inspect("portal-jobs");
        browser.click("a[href='/jobs/1']");
        assert_has(&browser.text(), &["exit status 3", &format!("section {MARKUP} 2"), "n1.test"]);
        browser.inspect("portal-job");
        browser.click("a[href='/jobs/1/sections/3']");
        assert_has(&browser.text(), &[&format!("section {MARKUP} 3")]);
        browser.inspect("portal-log");
        fs::write("/tmp/go", "").unwrap();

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
