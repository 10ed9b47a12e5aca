//! The cloud lever on real HTCondor daemons. Each instance of the fake cloud runs its start-up
//! script, and so becomes a real worker.

use std::fs;
use std::path::Path;

use polder_lab::{Dialect, FakeCloud, Nat, Pool, RIGHT_TO_DRAIN, Vm, live, wait_for};

use crate::program::{Site, assert_has};

pub const ACT: &str = "run --act --interval 2s";
const SHAPES: &str = "shapes = [{ cores = 2, memory = '2GiB' }]";

/// A pool with no worker of its own, set up as `polder setup cloud` says.
pub fn set_up(
    site: &Site,
    dialect: Dialect,
    join_keys: &str,
    template_keys: &str,
) -> (Pool, FakeCloud) {
    let template_keys = format!("boot_time = '10s'\nidle_time = '4s'\n{template_keys}");
    set_up_for(None, site, dialect, join_keys, &template_keys)
}

/// The same, with no timings in the template, and perhaps for workers behind NAT.
pub fn set_up_for(
    nat: Option<&Nat>,
    site: &Site,
    dialect: Dialect,
    join_keys: &str,
    template_keys: &str,
) -> (Pool, FakeCloud) {
    let (collector, network) =
        nat.map_or(("127.0.0.1", ""), |_| (Nat::OUTSIDE, Nat::CENTRAL_CONFIG));
    let fake = FakeCloud::start(dialect, &site.path(""), Path::new("/"));
    let config = format!(
        "[cloud]\nmax_cores = 2\nassumed_run_time = '2m'\nbudget.day = '$10'\ngrace = '10s'\n\
         [cloud.join]\ncollector = '{collector}'\ntrust_domain = 'pool.test'\nsigning_key_file = 'rented'\njob_lease = '10s'\n{join_keys}\n\
         [cloud.providers.fake]\nzones = {:?}\n{}\n\
         prices = {{ spot = {{ core = '$0.01/h', memory_gib = '$0.002/h' }}, disk_gib = '$0.05/month' }}\n\
         [[cloud.templates]]\nname = 'w'\nprovider = 'fake'\nimage = 'ami-1'\n{template_keys}\n",
        dialect.zones(),
        fake.provider_keys,
    );
    site.write("polder.toml", config);
    let make_key = "mkdir -p /tmp/pool/central; umask 077; head -c 64 /dev/urandom >$0; cp $0 /tmp/pool/central/";
    polder_lab::output_of(
        std::process::Command::new("sh").args(["-c", make_key]).arg(site.path("rented")),
    );
    polder_lab::output_of(
        std::process::Command::new("chown")
            .args(["-R", polder_lab::SERVICE_ACCOUNT])
            .arg(site.path("")),
    );
    let rights = format!(
        "{network}{RIGHT_TO_DRAIN}ALLOW_ADVERTISE_STARTD = $(ALLOW_DAEMON), polder@test\nALLOW_ADVERTISE_MASTER = $(ALLOW_ADVERTISE_STARTD)\n"
    );
    (Pool::start(&(rights + &site.ok("setup cloud"))), fake)
}

#[track_caller]
pub fn wait_for_vm(fake: &FakeCloud, what: &str, is_it: impl Fn(&Vm) -> bool) -> Vm {
    wait_for(what, 90, || fake.vms().iter().any(&is_it));
    fake.vms().into_iter().find(is_it).expect("it was there a moment ago")
}

/// Shows an instance's console and logs if the test fails.
pub struct Console(pub Vm);

impl Drop for Console {
    fn drop(&mut self) {
        for file in
            ["console", "log/MasterLog", "log/StartLog"].iter().filter(|_| std::thread::panicking())
        {
            println!(
                "{file}:\n{}",
                String::from_utf8_lossy(&fs::read(self.0.disk().join(file)).unwrap_or_default())
            );
        }
    }
}

fn rented_ads(pool: &Pool) -> Vec<String> {
    pool.lines(&[
        "condor_status",
        "-any",
        "-constraint",
        "regexp(\"polder-w-\", Name)",
        "-af",
        "Name",
    ])
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_jobs_finish_on_rented_workers_a_preempted_one_is_rerun_and_nothing_is_left() {
    live(|| {
        let site = Site::service();
        let hook = "startup_hook = \"echo \\\"it's up\\\" >/run/disk/up\"";
        let (pool, fake) = set_up(&site, Dialect::Gce, "", &format!("{SHAPES}\n{hook}"));
        fake.boot_for_real(&[]);
        assert_has(
            &site.ok("check"),
            &[
                "the collector accepts their tokens",
                "cannot delete themselves",
                "0 faults, 1 warning",
            ],
        );

        // The first run of each lasts until it is cut off.
        let script = site.write(
            "job.sh",
            "#!/bin/sh\ngrep -q '^NumShadowStarts = 1$' .job.ad && sleep 600\nsleep 3\n",
        );
        fs::copy(script, "/tmp/job.sh").unwrap();
        let job = "executable = /tmp/job.sh\ntransfer_executable = true\nbatch_name = a$(DOLLAR)INT(x)'b\nqueue 2";
        let jobs = pool.submit("alice", job);
        let at_home = pool.submit("bob", "arguments = 1\n+PolderAvoidRented = true\nqueue");
        let too_long = pool.submit("bob", "arguments = 1\n+PolderRunTime = 30 * 3600\nqueue");
        assert_has(
            &site.ok("plan"),
            &["rent polder-w-", "room for 2 jobs that the farm would not start"],
        );
        assert!(fake.vms().is_empty());

        fake.set_faults(|it| it.stocked_out = vec!["test-east1-a".into()]);
        let mut polder = site.start(ACT);
        let first = Console(wait_for_vm(&fake, "an instance", |_| true));
        assert_eq!(first.0.zone, "test-east1-b");
        polder.await_log(&["does not have enough resources"]);
        polder.kill();
        let mut log = polder.log();
        let mut polder = site.start(ACT);
        wait_for("both jobs to start", 90, || pool.started(jobs) == 2);
        site.await_output(&format!("why {}", first.0.name), &["running 2 jobs"]);
        polder.await_page("v1/nodes", &["@"]);
        let nodes = crate::browser::get(&format!("{}/v1/nodes", polder.dashboard())).1;
        let node = nodes.split('"').find(|word| word.contains('@')).expect("its node is NAME@host");
        let rented = format!("rent {}", first.0.name);
        for name in [node, &first.0.name] {
            polder.await_page(
                &format!("node?name={name}"),
                &["It is rented (", "It runs 2 jobs", &rented],
            );
        }
        polder.await_page("nodes?state=rented", &[node, "running 2 jobs"]);
        assert_eq!(fs::read_to_string(first.0.disk().join("up")).unwrap(), "it's up\n");
        site.await_output(&format!("why {at_home}"), &["they asked for no rented machine"]);
        site.await_output(&format!("why {too_long}"), &["they may run for 1d 6h"]);
        site.await_output("status", &["Rented: 1 busy; 2 cores at $0.0274 an hour", "today  "]);

        fake.set_faults(|it| it.replies_to_lose = 1);
        fake.preempt(&first.0.name);
        let second = Console(wait_for_vm(&fake, "another instance", |_| true));
        let took = wait_for("the jobs to run again", 120, || pool.started(jobs) == 4);
        println!("the preempted jobs ran again {took:.0?} after their new machine was made");
        wait_for("them to finish", 60, || pool.count_jobs("Owner == \"alice\"") == 0);
        wait_for("nothing to be left", 90, || {
            fake.vms().is_empty() && rented_ads(&pool).is_empty()
        });
        assert_eq!((fake.counts().0, pool.started(at_home), pool.started(too_long)), (2, 0, 0));
        assert_eq!(site.json("status")["cloud"]["this_month"]["preemptions"], 1);
        let spent = &site.json("cost --scale 20")["actual"];
        assert!(
            spent["total"]["core_hours"].as_f64() > Some(0.01) && spent["scale"] == 20.0,
            "{spent}"
        );

        polder.await_log(&["its cloud took it back", "it is idle, and no waiting job needs it"]);
        polder.await_page(&format!("node?name={node}"), &["not in the pool now", &rented]);
        assert!(polder.terminate().success());
        log += &polder.log();
        let token =
            second.0.script.split_whitespace().find(|word| word.starts_with("eyJ")).unwrap();
        let signature = token.rsplit('.').next().unwrap().as_bytes();
        let files = fs::read_dir(site.path("state"))
            .unwrap()
            .filter_map(|file| fs::read(file.unwrap().path()).ok());
        for text in files.chain([log.into_bytes()]) {
            assert!(!text.windows(signature.len()).any(|window| window == signature));
        }
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_with_polder_dead_a_one_shot_worker_ends_after_its_job_and_a_hung_one_at_its_lifetime() {
    live(|| {
        let site = Site::service();
        let template = "off_timer = '25s'\nlifetime = '75s'\novertime = '15s'\nboot_timeout = '45s'\n\
                        shapes = [{ cores = 1, memory = '1GiB', machine_type = 't3.micro' }]";
        let (pool, fake) = set_up(&site, Dialect::Ec2, "", template);
        fake.boot_for_real(&[]);
        let short = pool.submit("alice", "arguments = 26\n+PolderRunTime = 30\nqueue");
        let liar = pool.submit("bob", "arguments = 600\n+PolderRunTime = 20\nqueue");
        let mut polder = site.start(ACT);
        wait_for("two instances", 60, || fake.vms().len() == 2);
        // What polder's own part leaves of EC2's 16 KiB is promised to the hooks.
        assert!(fake.vms()[0].script.len() < 9 << 10, "{}", fake.vms()[0].script.len());
        let _consoles: Vec<_> = fake.vms().into_iter().map(Console).collect();
        polder.kill();
        wait_for("both jobs to start", 60, || pool.started(short) + pool.started(liar) == 2);
        let late = pool.submit("alice", "arguments = 1\n+PolderRunTime = 1\nqueue");
        wait_for("the first to end", 60, || fake.vms().len() == 1);
        assert_eq!((pool.count_jobs(&format!("ClusterId == {short}")), pool.evictions()), (0, 0));
        wait_for("the second to end", 120, || fake.vms().is_empty());
        assert_eq!(pool.started(late), 0);
        wait_for("its job to be back in the queue", 30, || pool.count_jobs("JobStatus == 1") == 2);
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_gcpm_image_joins_through_the_allow_list_and_release_lets_its_job_finish() {
    live(|| {
        let site = Site::service();
        let list = "allow_list.static_workers = ['127.0.0.1']";
        let template = format!(
            "{SHAPES}\nslot = 'whole'\ngcpm_image = {{ admin = 'a&b|c@test', owner = 'us', domain = 'test' }}"
        );
        let (pool, fake) = set_up(&site, Dialect::Commands, list, &template);
        fake.boot_for_real(&[
            ("00_config_local.config", "CONDOR_ADMIN = FIXME_ADMIN"),
            ("10_security.config", "Head = \"FIXME_HOST:FIXME_PORT in FIXME_DOMAIN\"\nPrivate = FIXME_PRIVATE_DOMAIN"),
            ("20_workernode.config", "Size = \"FIXME_OWNER FIXME_CORE FIXME_MEM\"\nSTART = FIXME_START\nSTARTD_ATTRS = Head Size"),
        ]);
        let job = pool.submit_until("alice", "/run/disk/go", "queue");
        let mut polder = site.start(ACT);
        let vm = Console(wait_for_vm(&fake, "an instance", |_| true));
        wait_for("the job to start", 90, || pool.started(job) == 1);
        assert_eq!(
            pool.lines(&["condor_status", "-af", "Head", "Size"]),
            ["127.0.0.1:9618 in test us 2 2048"]
        );
        let admin = fs::read_to_string(vm.0.disk().join("etc/config.d/00_config_local.config"));
        assert_eq!(admin.unwrap(), "CONDOR_ADMIN = a&b|c@test");
        assert_has(
            &pool.run(&["condor_config_val", "-collector", "WNS"]),
            &["condor_pool@test/10.0.0.1 "],
        );

        assert!(polder.terminate().success());
        let next = pool.submit("alice", "arguments = 1\nqueue");
        site.ok("release");
        fs::write(vm.0.disk().join("go"), "").unwrap();
        wait_for_vm(&fake, "it to power off", |vm| vm.is_stopped);
        assert_eq!((pool.count_jobs("true"), pool.started(next), pool.evictions()), (1, 0, 0));
        site.ok("release");
        assert!(fake.vms().is_empty());
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_notice_of_preemption_requeues_at_once_and_expired_credentials_delete_nothing() {
    live(|| {
        let site = Site::service();
        let (pool, fake) = set_up(
            &site,
            Dialect::Gce,
            "",
            &format!("{SHAPES}\nshutdown_hook = 'echo bye >>/run/disk/down'"),
        );
        fake.boot_for_real(&[]);
        let job = pool.submit("alice", "arguments = 600\nqueue");
        let polder = site.start(ACT);
        let vm = Console(wait_for_vm(&fake, "an instance", |_| true));
        wait_for("the job to start", 90, || pool.started(job) == 1);
        fake.set_faults(|it| it.credentials_expired = true);
        fake.give_notice(&vm.0.name);
        wait_for("the job to be requeued", 30, || pool.count_jobs("JobStatus == 1") == 1);
        wait_for_vm(&fake, "it to power off", |vm| vm.is_stopped);
        assert_eq!(fs::read_to_string(vm.0.disk().join("down")).unwrap(), "bye\n");

        polder.await_log(&["refuses the credentials"]);
        polder.await_cycles(4);
        assert_eq!(polder.log().matches("refuses the credentials").count(), 1);
        assert_has(
            &site.run("check").stdout,
            &["FAULT   provider fake: Google refuses the credentials"],
        );
        assert_eq!(fake.counts().0, 1);
        pool.run(&["condor_rm", "-all"]);
        fake.set_faults(|it| it.credentials_expired = false);
        wait_for("it to be deleted", 60, || fake.vms().is_empty());
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_behind_nat_a_worker_gets_jobs_and_is_closed_when_idle_or_retired_by_release() {
    live(|| {
        let (site, nat) = (Site::service(), Nat::start());
        // By itself an idle worker would stay for ten minutes.
        let template = "boot_time = '10m'\nidle_time = '2s'\n\
                        shapes = [{ cores = 2, memory = '2GiB', machine_type = 't3.small' }]";
        let (pool, fake) = set_up_for(Some(&nat), &site, Dialect::Ec2, "", template);
        fake.boot_behind(&nat);
        let first = pool.submit("alice", "arguments = 1\nqueue");
        let mut polder = site.start(ACT);
        let _console = Console(wait_for_vm(&fake, "an instance", |_| true));
        wait_for("the job to start", 90, || pool.started(first) == 1);
        wait_for("the worker to be closed and deleted", 60, || fake.vms().is_empty());
        polder.await_log(&["it is idle, and no waiting job needs it"]);

        let second = pool.submit("alice", "arguments = 10\nqueue");
        wait_for("the next job to start", 90, || pool.started(second) == 1);
        assert_has(&pool.run(&["condor_status", "-af", "MyAddress"]), &["<10.0.0.2:", "CCBID="]);
        assert!(polder.terminate().success());
        site.ok("release");
        wait_for("its worker to end", 60, || fake.vms().is_empty());
        assert_eq!((pool.count_jobs("true"), pool.evictions()), (0, 0));
    });
}
