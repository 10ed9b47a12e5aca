//! Classes, groups, fair share and sites, by the config that `polder setup jobs` prints.

use polder_lab::{Pool, live, wait_for};

use crate::program::{Site, assert_has};

/// Each core goes back to the negotiator when its section ends.
const WORKER: &str = "CLAIM_WORKLIFE = 0";

#[test]
#[ignore = "needs HTCondor; run `cargo xtask test`"]
fn live_long_classes_are_capped_so_that_a_small_job_finds_room() {
    live(|| {
        let alice = Site::of("alice");
        let pool = Pool::start(
            &(alice.ok("setup jobs schedd") + &alice.ok("setup jobs negotiator --cores 10")),
        );
        pool.add_worker("n1", 10, WORKER);
        alice.analysis("sleep $1");
        alice.ok("job submit ana --sections 5 --cores 2 --class large -- ./run.sh 1000");
        alice.wait_until(1, "running", 3);
        alice.ok("job submit ana --sections 5 --class medium -- ./run.sh 1000");
        alice.wait_until(2, "running", 3);
        alice.ok("job submit ana --sections 2 --wait -- ./run.sh 0");
        assert_eq!(pool.count_jobs("JobStatus == 2 && PolderClass != \"small\""), 6);
        assert_has(&alice.ok("job status 1"), &["the class large has all the cores that it may"]);
    });
}

#[test]
#[ignore = "needs HTCondor; run `cargo xtask test`"]
fn live_a_group_has_first_pick_and_naming_it_never_gives_less() {
    live(|| {
        let host = Site::of("portal");
        let group = "[jobs.groups.paid]\nshare = '25%'\nmembers = ['member']";
        host.write(
            "polder.toml",
            format!("[portal]\naccount = 'portal'\nrequire_slot_users = false\n{group}"),
        );
        let pool = Pool::start(
            &(host.ok("setup jobs schedd") + &host.ok("setup jobs negotiator --cores 8")),
        );
        pool.add_worker_with_slots("n1", 8, &format!("NUM_SLOTS = 8\n{WORKER}"));
        let (_portal, url) = host.portal("portal");
        let (member, other) = (host.guest("member", &url), host.guest("other", &url));
        [&member, &other].iter().for_each(|user| user.analysis("sleep 1000"));
        assert_has(
            &other.error("job submit ana --group paid -- ./run.sh"),
            &["you are not in the group"],
        );
        let alice = Site::of("alice");
        alice.analysis("");
        alice.write("polder.toml", group.replace("member'", "alice'"));
        assert_has(
            &alice.error("job submit ana --group paid -- ./run.sh"),
            &["not a member of the group paid"],
        );

        // What the member gets of the empty farm, against a rival who asks for `rival` cores.
        let share = |options: &str, rival: u32| {
            pool.insist(&["condor_off", "-negotiator"]);
            wait_for("the negotiator to stop", 30, || {
                pool.lines(&["pgrep", "-f", "condor_negotiato[r]"]).is_empty()
            });
            let submit = |user: &Site, options: String| {
                user.json(&format!("job submit ana {options} -- ./run.sh"))["id"].clone()
            };
            let jobs = [
                submit(&other, format!("--sections {rival}")),
                submit(&member, format!("--sections 8{options}")),
            ];
            wait_for("the slots and jobs to be known", 60, || {
                pool.lines(&[
                    "condor_status",
                    "-constraint",
                    "State == \"Unclaimed\"",
                    "-af",
                    "Name",
                ])
                .len()
                    == 8
                    && pool
                        .lines(&[
                            "condor_status",
                            "-submitters",
                            "-constraint",
                            "IdleJobs > 0",
                            "-af",
                            "Name",
                        ])
                        .len()
                        == 2
            });
            pool.run(&["condor_on", "-negotiator"]);
            wait_for("the farm to fill", 90, || pool.count_jobs("JobStatus == 2") == 8);
            let got = pool.count_jobs("JobStatus == 2 && AcctGroupUser == \"member\"");
            other.ok(&format!("job kill {}", jobs[0]));
            member.ok(&format!("job kill {}", jobs[1]));
            wait_for("the queue to empty", 60, || pool.count_jobs("true") == 0);
            got
        };
        let (without, with) = (share("", 8), share(" --group paid", 8));
        assert!(without == 4 && with >= 4, "{without} without the group, and {with} with it");
        pool.run(&["condor_userprio", "-setfactor", "other@test", "1"]);
        let (without, with) = (share("", 8), share(" --group paid", 8));
        assert!(without <= 1 && with >= 2, "{without} without the group, and {with} with it");
    });
}

#[test]
#[ignore = "needs HTCondor; run `cargo xtask test`"]
fn live_a_section_flocks_to_the_site_that_holds_its_files() {
    live(|| {
        let alice = Site::of("alice");
        alice.write(
            "polder.toml",
            "[jobs.sites]\nhome = {}\naway = { collector = '127.0.0.1:9620' }",
        );
        let pool = Pool::start(&alice.ok("setup jobs schedd"));
        let away = pool.add_pool("away", 9620);
        pool.add_worker("near", 2, &alice.ok("setup jobs worker --site home"));
        pool.add_worker("far", 2, &(away + &alice.ok("setup jobs worker --site away")));
        alice.analysis("echo \"$@\"; until [ $1 = a ] || [ -e /tmp/go ]; do sleep 0.2; done");
        alice.write("list", "file,sites\nx,elsewhere\n");
        assert_has(
            &alice.error("job submit ana --split list -- ./run.sh"),
            &["this farm reaches only"],
        );
        alice.write("list", "file,sites\na,home\nb,Away\nc,home\nd,away elsewhere\n");
        alice.ok("job submit ana --sections 2 --split list -- ./run.sh {files}");
        wait_for("a look into the other pool", 120, || alice.run("job tail 1 1").stdout == "b d\n");
        std::fs::write("/tmp/go", "").unwrap();
        alice.ok("job wait 1");
        assert_eq!(alice.ok("job tail 1 2"), "a c\n");
        assert_eq!(alice.each(1, "host"), ["far.test", "near.test"]);
    });
}

#[test]
#[ignore = "needs HTCondor; run `cargo xtask test`"]
fn live_the_schedd_keeps_a_class_whatever_a_users_own_config_says() {
    live(|| {
        let (site, alice) = (Site::new(), Site::of("alice"));
        let classes = "[jobs.classes]\nsmall = { cpu = '1h', wall = '3s' }\nmedium = { cpu = '1s', wall = '1h' }";
        site.write("polder.toml", classes);
        // Without the half hours that a section is given to pack its output.
        let pool = Pool::start(&site.ok("setup jobs schedd").replace("1800", "0"));
        pool.add_worker(
            "n1",
            2,
            "STARTER_INITIAL_UPDATE_INTERVAL = 1\nSTARTER_UPDATE_INTERVAL = 1",
        );
        alice.analysis("[ $1 = busy ] || sleep 1000; exec nice sh -c 'while :; do :; done'");
        assert_has(
            &alice.error("job submit ana --class large -- ./run.sh"),
            &["the classes are small, medium"],
        );
        let id = |options| alice.json(&format!("job submit ana {options}"))["id"].clone();
        let jobs = [id("-- ./run.sh idle"), id("--class medium -- ./run.sh busy")];
        for (job, limit) in jobs.iter().zip(["over the wall time", "over the CPU time"]) {
            assert_has(&alice.incomplete(&format!("job wait {job}")), &["ran out of", limit]);
        }
    });
}

#[test]
#[ignore = "needs HTCondor; run `cargo xtask test`"]
fn live_users_with_like_names_have_accounts_of_their_own() {
    live(|| {
        let host = Site::of("portal");
        host.write("polder.toml", "[portal]\naccount = 'portal'\nrequire_slot_users = false");
        // As if the account `alice` were named `a.b@c`.
        let schedd = host.ok("setup jobs schedd").replace(", Owner, ", ", \"a.b@c\", ");
        let pool = Pool::start(&schedd);
        pool.add_worker("n1", 5, "");
        let (_portal, url) = host.portal("portal");
        for name in ["a.b", "a_b", "a@b", "A_b", "a-b"] {
            let user = host.guest(name, &url);
            user.analysis("sleep 1000");
            user.ok("job submit ana -- ./run.sh");
        }
        wait_for("each account to be charged", 90, || {
            let mut charged = pool.lines(&[
                "condor_userprio",
                "-constraint",
                "ResourcesUsed == 1",
                "-af",
                "Name",
            ]);
            charged.retain(|name| name.ends_with("@test"));
            charged.sort();
            charged == ["A_b@test", "a%b@test", "a+b@test", "a-b@test", "a_b@test"]
        });
        pool.submit("alice", "My.PolderClass = \"small\"\naccounting_group_user = a+b%c\nqueue");
    });
}
