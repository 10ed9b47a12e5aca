//! The loop on a real OpenPBS, where one is installed.

use std::path::Path;

use polder_lab::differential::compare;
use polder_lab::{OpenPbs, wait_for, with_openpbs};
use serde_json::json;

use crate::program::{Site, assert_has};

const ACT: &str = "run --act --interval 2s";

fn site(more: &str) -> Site {
    let site = Site::new().with("USER", "root");
    let pbs = format!(
        "tools_dir = '{}'\nordinary_property = 'el9'\nwide_property = 'mc'",
        OpenPbs::TOOLS
    );
    site.write("polder.toml", format!("batch = 'pbs'\n[pbs]\n{pbs}\n{more}"));
    site
}

fn await_state(pbs: &OpenPbs, job: &str, state: &str) {
    wait_for(&format!("the state {state:?} of job {job}"), 90, || {
        pbs.attribute(job, "job_state") == state
    });
}

#[test]
#[ignore = "needs an installed OpenPBS: see docs/testing.md"]
fn real_openpbs_starts_what_polder_says_it_can_and_where() {
    with_openpbs(|| {
        let tally = compare("openpbs", Path::new(env!("CARGO_BIN_EXE_polder")), 1, 25);
        assert!(tally.disagreements.is_empty(), "{}", tally.disagreements.join("\n"));
        assert!(tally.started >= 5 && tally.waited >= 5 && tally.declined.len() <= 5, "{tally:?}");
    });
}

#[test]
#[ignore = "needs an installed OpenPBS: see docs/testing.md"]
fn real_openpbs_needs_polder_only_for_a_starved_job_and_teaches_it_run_times() {
    with_openpbs(|| {
        let (pbs, site) =
            (OpenPbs::start(&[4, 4]), site("[holds]\nmax_idle_cores = 4\nlinger = '1s'"));
        assert_has(
            &site.ok("check"),
            &["OpenPBS 2", "server_priv/accounting", "0 faults, 0 warnings"],
        );
        let unaided = pbs.submit("bob", "-q multi -l select=1:ncpus=4", 1);
        await_state(&pbs, &unaided, "");
        assert_has(&site.ok(&format!("why {unaided}")), &["has ended"]);

        // Each core has a rhythm of its own, so that no four come free at once.
        pbs.run("printf '#!/bin/sh\\nsleep $((PBS_ARRAY_INDEX %% 5 + 3))\\n' >/tmp/narrow");
        let narrow = pbs.run("setpriv --reuid alice --regid alice --init-groups qsub -f -k n -o /dev/null -e /dev/null -J 1-400 /tmp/narrow");
        wait_for("thirty to end", 90, || {
            pbs.run("cat /var/spool/pbs/server_priv/accounting/*").matches(";E;").count() > 30
        });
        let learned = site.json(&format!("why {}", narrow.trim()))["mean_run_time_s"].as_i64();
        assert!((Some(3)..Some(30)).contains(&learned), "{learned:?}");
        let wide = pbs.submit("bob", "-q multi -l select=1:ncpus=4", 2);
        let never = pbs.submit("bob", "-q multi -l select=3:ncpus=4", 2);
        site.await_output(&format!("why {wide}"), &["OpenPBS's own reason: Not Running"]);
        assert_has(
            &site.ok(&format!("why {never}")),
            &["cannot start on this farm", "too few nodes match"],
        );
        let mut polder = site.start(ACT);
        await_state(&pbs, &wide, "");
        let nodes = || pbs.run("pbsnodes -a");
        wait_for("the hold to end", 60, || !nodes().contains("polder"));
        pbs.run(&format!("qdel {never} '{}' || true", narrow.trim()));
        wait_for("the farm to empty", 90, || pbs.run("qstat").is_empty());

        // A node that the site gave only the ordinary property is lent the other, and used at once.
        pbs.qmgr("set node n1,n2 resources_available.qlist=el9");
        assert_has(&site.ok("check"), &["only while polder acts"]);
        let lent = pbs.submit("bob", "-q multi -l select=1:ncpus=4", 1);
        await_state(&pbs, &lent, "");
        assert!(polder.terminate().success());
        assert_eq!(nodes().matches("qlist = el9\n").count(), 2);
    });
}

#[test]
#[ignore = "needs an installed OpenPBS: see docs/testing.md"]
fn real_openpbs_reservation_is_no_job_and_keeps_only_its_own_node_awake() {
    with_openpbs(|| {
        let pbs = OpenPbs::start(&[4, 4]);
        pbs.run("printf '#!/bin/sh\\nkill $(cat /var/spool/mom1/mom_priv/mom.lock)\\n' >/tmp/sleep
                 printf '#!/bin/sh\\nPBS_CONF_FILE=/etc/pbs-mom1.conf setsid /opt/pbs/sbin/pbs_mom </dev/null >/dev/null 2>&1\\n' >/tmp/wake
                 chmod +x /tmp/sleep /tmp/wake");
        let site = site(
            "[power]\ntimeout = '4s'\n[[power.machines]]\nnames = ['n*']\nidle_time = '4s'\nmin_uptime = 0\nshutdown_time = '2s'\n\
             wake = 'command'\nwake_command = ['/tmp/wake', '{host}']\nsleep = 'command'\nsleep_command = ['/tmp/sleep', '{host}']",
        );
        let queue = pbs.reserve("1:ncpus=3:host=n2", 5);
        assert_has(&site.ok("check"), &["0 faults, 0 warnings"]);
        let reserved = site.json("why n2");
        assert_eq!(json!([reserved["running_jobs"], reserved["free"]["cores"]]), json!([0, 1]));
        let inside = pbs.submit("bob", &format!("-q {queue} -l select=1:ncpus=2"), 600);
        await_state(&pbs, &inside, "R");
        let reserved = site.json("why n2");
        assert_eq!(json!([reserved["running_jobs"], reserved["free"]["cores"]]), json!([1, 1]));
        pbs.run(&format!("qdel {inside}"));

        let polder = site.start(ACT);
        site.await_output("why n1", &["is asleep"]);
        let job = pbs.submit("alice", "-l select=2:ncpus=1 -l place=scatter", 1);
        await_state(&pbs, &job, "");
        assert!(!polder.log().contains("close n2"), "{}", polder.log());
    });
}
