//! The loop on a stand-in for Torque and OpenPBS, and on output captured from real servers.

use polder_lab::{FakePbs, PbsFlavour, corpus, wait_for};
use serde_json::json;

use crate::program::{Site, assert_has, write_script};

const FLAVOURS: [PbsFlavour; 3] = [PbsFlavour::Torque2, PbsFlavour::Torque6, PbsFlavour::OpenPbs];
const ACT: &str = "run --act --interval 1s";
const HOLDS: &str =
    "[pbs]\nordinary_property = 'el9'\nwide_property = 'mc'\n[holds]\nmax_idle_cores = 4\n";

fn farm(flavour: PbsFlavour, cores: &[u32]) -> (Site, FakePbs) {
    let site = Site::new().with("USER", "root");
    let fake = FakePbs::start(flavour, &site.path("bin"), cores);
    (site, fake)
}

fn fill(fake: &FakePbs, jobs: usize) {
    (0..jobs).for_each(|_| _ = fake.submit("batch", 1));
    fake.schedule();
}

/// Ends the job that has run longest, and lets the scheduler fill its place.
fn churn(fake: &FakePbs) {
    let mut state = fake.state();
    state.jobs.iter_mut().find(|job| job.state == 'R').into_iter().for_each(|job| job.state = 'C');
    drop(state);
    fill(fake, 1);
}

fn properties(fake: &FakePbs) -> Vec<String> {
    let sorted = |mut list: Vec<String>| {
        list.sort();
        list.join(",")
    };
    fake.state().nodes.iter().map(|node| sorted(node.properties.clone())).collect()
}

fn held(fake: &FakePbs) -> usize {
    properties(fake).iter().filter(|it| !it.contains("el9")).count()
}

#[test]
fn the_server_is_found_and_read_without_a_config_even_when_its_output_is_broken() {
    for flavour in FLAVOURS {
        let (site, fake) = farm(flavour, &[4, 4]);
        assert_eq!(site.json("status")["farm"]["waiting_jobs"], 0);
        fake.submit("batch", 3);
        fill(&fake, 7);
        fake.state().jobs[7].state = '?';
        for cuts_output in [false, true] {
            fake.state().cuts_output = cuts_output;
            let status = site.json("status");
            let figures = ["/cores/busy", "/cores/free", "/waiting_jobs"]
                .map(|it| status["farm"].pointer(it));
            assert_eq!(json!(figures), json!([7, 1, 1]), "{flavour:?}: {status}");
            assert_has(&status["notices"].to_string(), &["unknown state"]);
        }
        assert_has(&site.ok("why 1.srv"), &["2 of 2 nodes", "3 cores"]);
        assert_has(&site.ok("why n1"), &["pbs.ordinary_property"]);
        let name = if flavour == PbsFlavour::OpenPbs { "OpenPBS 23.06.06" } else { "Torque 6.1.2" };
        assert_has(&site.ok("check"), &[name, "no node can be held", "0 faults"]);
        assert_has(&site.ok("init -"), &["\nbatch = \"pbs\""]);
        assert_has(&site.error("job submit . -- true"), &["only on HTCondor and Slurm"]);
        fake.state().is_down = true;
        assert_has(&site.error("plan"), &["cannot connect to server"]);
    }
}

#[test]
fn another_qstat_is_given_no_flag_but_its_version() {
    let site = Site::new();
    for tool in ["qstat", "pbsnodes"] {
        write_script(&site.path("bin").join(tool), "echo \"$@\" >>calls; echo SGE 8.1.9");
    }
    assert_has(&site.error("plan"), &["neither Torque's nor OpenPBS's", "SGE 8.1.9"]);
    assert_eq!(std::fs::read_to_string(site.path("calls")).unwrap(), "--version\n");
}

#[test]
fn a_starved_wide_job_starts_and_every_way_of_stopping_gives_the_properties_back() {
    for flavour in [PbsFlavour::Torque6, PbsFlavour::OpenPbs] {
        let (site, fake) = farm(flavour, &[4, 4, 4]);
        fake.state().nodes[2].properties = vec!["gpu".into()];
        let before = properties(&fake);
        site.write("polder.toml", HOLDS);
        assert_has(
            &site.ok("check"),
            &["2 nodes can move from el9 to mc", "only while polder acts", "0 faults"],
        );
        fill(&fake, 20);
        let wide = fake.submit("multi", 4);
        let mut polder = site.start(ACT);
        wait_for("the wide job to start", 60, || {
            churn(&fake);
            fake.state().jobs[wide].state != 'Q'
        });
        fake.state().jobs[wide].state = 'C';
        fill(&fake, 4);

        (0..2).for_each(|_| _ = fake.submit("multi", 4));
        wait_for("a hold", 30, || held(&fake) > 1);
        assert!(polder.terminate().success());
        assert_eq!(properties(&fake), before);

        let crash = || {
            let mut polder = site.start(ACT);
            wait_for("a hold", 30, || held(&fake) > 1);
            polder.kill();
        };
        crash();
        let status = site.ok("status");
        assert_has(&status, &["never", "nothing ends it while polder is stopped"]);
        assert!(!status.contains("lapse by itself"), "{status}");
        assert_has(&site.run("check").stdout, &["FAULT   nodes: polder is not acting", "release"]);
        fake.state().denies = true;
        assert_has(&site.error("release"), &["Unauthorized Request", "run this again"]);
        fake.state().denies = false;
        fake.state().is_down = true;
        assert_has(&site.error("release"), &["run this again"]);
        fake.state().is_down = false;
        site.ok("release");
        assert_eq!(properties(&fake), before);

        site.ok("resume");
        crash();
        fake.state().jobs.iter_mut().for_each(|job| job.state = 'C');
        site.write("polder.toml", format!("{HOLDS}enabled = false"));
        drop(site.start(ACT));
        assert_eq!(properties(&fake), before);
        site.write("polder.toml", format!("{HOLDS}linger = '1s'"));
        let _polder = site.start(ACT);

        // An empty node needs no hold, but it does need the property.
        let cycles = fake.state().cycles_asked_for;
        let wide = fake.submit("multi", 4);
        wait_for("the property", 30, || properties(&fake).iter().any(|it| it.contains("mc")));
        if flavour == PbsFlavour::OpenPbs {
            wait_for("a scheduling cycle to be asked for", 30, || {
                fake.state().cycles_asked_for > cycles
            });
        }
        let (qstat, aside) = (site.path("bin/qstat"), site.path("qstat"));
        std::fs::rename(&qstat, &aside).unwrap();
        site.await_output("status", &["qstat was not found"]);
        assert_ne!(properties(&fake), before, "a queue that is not seen is no empty one");
        std::fs::rename(&aside, &qstat).unwrap();
        wait_for("it to start", 30, || {
            fake.schedule();
            fake.state().jobs[wide].state == 'R'
        });
        wait_for("the property to go", 30, || properties(&fake) == before);
    }
}

#[test]
fn with_both_properties_a_hold_only_takes_the_ordinary_one_away() {
    let (site, fake) = farm(PbsFlavour::OpenPbs, &[4, 4]);
    fake.state().nodes.iter_mut().for_each(|node| node.properties.push("mc".into()));
    let before = properties(&fake);
    site.write("polder.toml", HOLDS);
    assert_has(&site.ok("check"), &["0 faults, 0 warnings"]);
    fill(&fake, 20);
    fake.submit("multi", 4);
    let mut polder = site.start(ACT);
    wait_for("a hold", 30, || held(&fake) > 0);
    assert!(properties(&fake).iter().all(|all| all.contains("mc")));
    [0, 4].into_iter().for_each(|job| fake.state().jobs[job].state = 'C');
    site.await_output("why 20.srv", &["Holds keep 1 core free for wide jobs"]);
    assert!(polder.terminate().success());
    assert_eq!(properties(&fake), before);
}

#[test]
fn a_wide_job_in_an_ordinary_queue_does_not_have_block_after_block_freed_in_vain() {
    let (site, fake) = farm(PbsFlavour::OpenPbs, &[4]);
    site.write("polder.toml", HOLDS);
    fill(&fake, 30);
    let wide = fake.submit("batch", 4) + 1;
    let polder = site.start(ACT);
    for _ in 0..2 {
        wait_for("a hold", 30, || held(&fake) == 1);
        (0..4).for_each(|_| churn(&fake));
        wait_for("the node to open", 30, || held(&fake) == 0);
        fake.schedule();
    }
    polder.await_log(&["release n1: the scheduler gave its free block to other jobs"]);
    site.await_output(
        &format!("why {wide}"),
        &["did not start them on a free block; the next try"],
    );
    assert_eq!(held(&fake), 0);
}

#[test]
fn a_job_that_is_no_longer_listed_is_found_in_the_accounting_log() {
    let (site, _fake) = farm(PbsFlavour::OpenPbs, &[4]);
    let home = site.path("pbs");
    let site = site.with("PBS_HOME", &home);
    std::fs::create_dir_all(home.join("server_priv/accounting")).unwrap();
    site.write("pbs/server_priv/accounting/99991231", "12/31/9999 10:00:00;E;71.srv;user=ann\n");
    assert_has(&site.ok("why 71.srv"), &["job 71.srv has ended"]);
    assert_has(&site.error("why 7"), &["is in no queue"]);
}

#[test]
fn an_empty_reservation_is_neither_a_job_nor_room() {
    let (site, fake) = farm(PbsFlavour::OpenPbs, &[8, 2]);
    fake.state().nodes[0].reserved = 6;
    let job = fake.submit("batch", 4) + 1;
    assert_has(&site.ok("check"), &["0 faults"]);
    let node = site.json("why n1");
    assert_eq!(
        json!([node["running_jobs"], node["free"]["cores"], node["gaps"]]),
        json!([0, 2, []])
    );
    assert_has(&site.ok(&format!("why {job}")), &["the reservation Rn1"]);
    assert_has(&site.ok("status"), &["Cores: 4 free, 6 closed."]);
}

#[test]
fn the_float_keeps_to_its_soft_and_hard_limits() {
    let (site, fake) = farm(PbsFlavour::Torque2, &[8; 5]);
    let float = "max_idle_cores = '100%'\nmax_wide_share = '100%'\nstrategy = 'float'\n\
                 float = { width = 8, max_draining = 2, max_unused_cores = 9, period = '1s' }";
    site.write("polder.toml", HOLDS.replace("max_idle_cores = 4", float));
    fill(&fake, 40);
    fake.submit("multi", 8);
    let polder = site.start(ACT);
    wait_for("two nodes to drain", 30, || held(&fake) == 2);
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(held(&fake), 2);

    let pool: Vec<_> = fake
        .state()
        .nodes
        .iter()
        .filter(|node| node.properties.contains(&"mc".into()))
        .map(|it| it.name.clone())
        .collect();
    for job in fake.state().jobs.iter_mut() {
        if job.place.as_ref().is_some_and(|(node, cores)| pool.contains(node) && cores[0] < 5) {
            job.state = 'C';
        }
    }
    wait_for("one to be handed back", 30, || polder.log().contains("release n"));
    polder.await_log(&["9 idle cores"]);
}

#[test]
fn a_node_sleeps_under_an_offline_mark_and_others_marks_and_notes_are_kept() {
    for flavour in [PbsFlavour::Torque6, PbsFlavour::OpenPbs] {
        let (site, fake) = farm(flavour, &[2, 2, 2]);
        site.write(
            "polder.toml",
            format!(
                "[power]\ntimeout = '4s'\n[[power.machines]]\nnames = ['n*']\nidle_time = '2s'\nmin_uptime = 0\nshutdown_time = 0\n\
                 wake = 'command'\nwake_command = ['/bin/rm', '{0}/{{host}}']\n\
                 sleep = 'command'\nsleep_command = ['/bin/touch', '{0}/{{host}}']\n",
                site.path("").display()
            ),
        );
        fake.submit("batch", 2);
        fake.schedule();
        fake.state().nodes[1].note = "rack 7".into();
        fake.state().nodes[2].is_offline = true;
        fake.state().nodes[2].note = "bad disk".into();
        let follow_power = || {
            fake.state()
                .nodes
                .iter_mut()
                .for_each(|node| node.is_down = site.path(&node.name).exists());
            fake.schedule();
        };
        let _polder = site.start(ACT);
        wait_for("n2 to sleep", 60, || {
            follow_power();
            site.ok("why n2").contains("is asleep")
        });
        let asleep = fake.state().nodes[1].clone();
        assert!(
            asleep.is_offline && asleep.note.starts_with("rack 7; closed by polder"),
            "{asleep:?}"
        );

        let job = fake.submit("batch", 2);
        wait_for("it to be woken for a job", 60, || {
            follow_power();
            fake.state().jobs[job].state == 'R'
        });
        let nodes = fake
            .state()
            .nodes
            .iter()
            .map(|node| (node.is_down, node.is_offline, node.note.clone()))
            .collect::<Vec<_>>();
        assert_eq!(
            json!(nodes),
            json!([[false, false, ""], [false, false, "rack 7"], [false, true, "bad disk"]])
        );

        fake.state().nodes[1].note = asleep.note;
        wait_for("a note with no mark to go", 30, || fake.state().nodes[1].note == "rack 7");
    }
}

/// A server whose tools print captured files, whatever their form.
fn captured(version: &str, nodes: &str, jobs: Option<&str>) -> Site {
    let (site, file) =
        (Site::new(), |name| format!("cat '{}'", corpus("samples/pbs").join(name).display()));
    write_script(&site.path("bin/pbsnodes"), &file(nodes));
    let jobs = jobs.map_or(":".into(), file);
    let qstat = format!(
        "case $1 in --version) echo '{version}' ;; -B) printf 'Server: s\\n    a = b\\n' ;; -Q) ;; *) {jobs} ;; esac"
    );
    write_script(&site.path("bin/qstat"), &qstat);
    site
}

#[test]
#[ignore = "needs the corpus: run `cargo xtask test`"]
fn corpus_output_of_real_servers_is_read() {
    let figures = |site: &Site| {
        let farm = &site.json("status")["farm"];
        json!(
            ["/nodes", "/cores/busy", "/cores/free", "/cores/closed", "/waiting_jobs"]
                .map(|it| farm.pointer(it))
        )
    };
    let torque = captured("Version: 6.1.2", "torque6-pbsnodes-x.xml", Some("torque6-qstat-x.xml"));
    assert_eq!(figures(&torque), json!([3, 4, 4, 0, 4]));
    let old = captured("version: 2.5.7", "torque-2012-pbsnodes-a.txt", None);
    assert_eq!(figures(&old), json!([5, 8, 8, 8, 0]));
    let openpbs =
        captured("pbs_version = 23.06.06", "openpbs23-pbsnodes.json", Some("openpbs23-qstat.json"));
    assert_eq!(figures(&openpbs), json!([1, 1, 0, 0, 0]));
    assert_has(&openpbs.ok("why 1.pbs"), &["running on pbs"]);
}
