//! The portal's pages, in a browser.

use std::fs;

use polder_lab::{Pool, live};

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

        let by_cookie = client()
            .get(format!("{url}/v1/jobs"))
            .header("Cookie", format!("polder_token={}", alices.trim()));
        assert_eq!(by_cookie.send().unwrap().status(), 401);
        browser.click("header button");
        browser.submit(token("bob").trim());
        assert_has(&browser.text(), &["You have no jobs"]);
        browser.open(&format!("{url}/jobs/1/sections/1"));
        assert_has(&browser.text(), &["cannot be shown"]);
    });
}
