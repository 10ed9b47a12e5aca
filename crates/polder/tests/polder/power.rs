//! The power lever on real HTCondor daemons. A machine is asleep when its daemons are stopped.

use std::net::UdpSocket;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::Duration;

use polder_lab::{Pool, RIGHT_TO_DRAIN, live, output_of, wait_for};

use crate::program::{Site, assert_has, write_script};

const ACT: &str = "run --act --interval 2s";

/// A config that manages every worker, and stops one as soon as it has been idle for `idle_time`.
fn sleeping_config(pool: &Pool, idle_time: &str) -> String {
    format!(
        "[power]\ntimeout = \"8s\"\nsubnets = [{{ network = \"127.0.1.0/24\" }}]\n\
         tariffs = [{{ price_per_kwh = 0.3, co2_kg_per_kwh = 0.2 }}]\n\
         [[power.machines]]\nnames = [\"*.test\"]\nsleep = \"command\"\nsleep_command = {:?}\n\
         idle_time = \"{idle_time}\"\nmin_uptime = 0\nshutdown_time = 0\nkeyboard_idle = 0\n\
         watts = {{ asleep = 3, idle = 55 }}\n",
        pool.stop_command("{host}")
    )
}

fn awake(pool: &Pool) -> Vec<String> {
    let mut machines = pool.lines(&["condor_status", "-af", "Machine"]);
    machines.sort();
    machines.dedup();
    machines
}

/// Plays the network cards: starts the worker `pcN` at a magic packet whose MAC ends in N.
/// Returns the workers that were called.
fn listen_for_magic_packets(pool: &Pool) -> Arc<Mutex<Vec<String>>> {
    let socket = UdpSocket::bind("127.0.1.255:9").expect("the port is free in this namespace");
    let called = Arc::new(Mutex::new(Vec::new()));
    let (list, start) = (called.clone(), pool.start_command("HOST", ""));
    thread::spawn(move || {
        let mut packet = [0; 200];
        while socket.recv(&mut packet).is_ok_and(|length| length == 102) {
            let mac = [0x52, 0x54, 0, 0, 0, packet[11]];
            assert_eq!(packet[..102], [&[0xff; 6][..], &mac.repeat(16)].concat());
            let worker = format!("pc{}", packet[11]);
            let arguments = start[1..].iter().map(|it| it.replace("/HOST", &format!("/{worker}")));
            output_of(Command::new(&start[0]).args(arguments));
            let mut list = list.lock().expect("no holder panicked");
            list.push(worker);
            list.dedup();
        }
    });
    called
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_an_idle_worker_is_stopped_and_a_magic_packet_wakes_it_for_its_job() {
    live(|| {
        let site = Site::service();
        let pool = Pool::start(RIGHT_TO_DRAIN);
        let licence = "HasLicence = true\nSTARTD_ATTRS = HasLicence";
        pool.add_worker("pc1", 4, &pool.network_card("52:54:00:00:00:01"));
        pool.add_worker("pc2", 4, &(pool.network_card("52:54:00:00:00:02") + licence));
        pool.wait_for_workers(2);
        let called = listen_for_magic_packets(&pool);
        site.write("polder.toml", sleeping_config(&pool, "8s"));
        assert_has(&site.run("check").stdout, &["it has 2 machines, 2 awake"]);

        let mut polder = site.start(ACT);
        wait_for("both workers to be stopped", 90, || awake(&pool).is_empty());
        // From here on, only the journal knows the machines.
        polder.kill();
        let mut polder = site.start(ACT);
        let large = pool.submit("alice", "arguments = 1\nrequest_memory = 64GB\nqueue");
        wait_for("both to count as asleep", 90, || site.ok("status").contains("2 asleep"));
        sleep(Duration::from_secs(6));
        assert_has(
            &site.ok(&format!("why {large}")),
            &["ruled out by memory", "asks for 64 GiB", "has 8 GiB"],
        );
        assert_has(&site.ok("why pc2"), &["asleep", "4 cores", "52:54:00:00:00:02"]);
        assert_eq!(*called.lock().unwrap(), [""; 0]);

        let job = pool.submit("bob", "arguments = 1\nrequirements = HasLicence\nqueue");
        let took = wait_for("the job to finish", 120, || pool.count_jobs("Owner == \"bob\"") == 0);
        println!("the job was done {took:.0?} after it was submitted to a sleeping pool");
        assert_eq!((pool.started(job), pool.evictions()), (1, 0));
        assert_eq!(*called.lock().unwrap(), ["pc2"]);

        wait_for("it to be stopped again", 90, || awake(&pool).is_empty());
        let energy = &site.json("status")["energy"];
        for figure in ["kwh", "cost", "co2_kg"] {
            let [used, always_on] = ["used", "always_on"].map(|it| energy[it][figure].as_f64());
            assert!(Some(0.0) < used && used < always_on, "{energy}");
        }

        assert!(polder.terminate().success());
        site.ok("release");
        assert_eq!(awake(&pool), ["pc1.test", "pc2.test"]);
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_job_that_lands_between_the_snapshot_and_the_power_off_finishes() {
    live(|| {
        let site = Site::service();
        let pool = Pool::start(RIGHT_TO_DRAIN);
        let card = |number| pool.network_card(&format!("52:54:00:00:00:0{number}"));
        pool.add_worker("cut", 2, &(card(1) + "CLAIM_WORKLIFE = 0"));
        let fixed = "use FEATURE : StaticSlots\nCLAIM_WORKLIFE = 0";
        pool.add_worker_with_slots("fixed", 2, &(card(2) + fixed));
        pool.wait_for_workers(2);
        // This condor_drain waits to be let go, so the jobs land after polder has made up its mind.
        let waits = "touch /tmp/waiting.$$; until [ -e /tmp/go ]; do sleep 0.1; done";
        let drain = format!("{waits}; PATH=$PATH:/usr/sbin exec condor_drain \"$@\"");
        write_script(Path::new("/tmp/tools/condor_drain"), &drain);
        pool.run(&["sh", "-c", "cp -ns /usr/bin/condor_* /usr/sbin/condor_* /tmp/tools; true"]);
        let tools = "[htcondor]\ntools_dir = \"/tmp/tools\"\ntimeout = \"5m\"\n";
        site.write("polder.toml", sleeping_config(&pool, "4s") + tools);

        let polder = site.start(ACT);
        wait_for("both to be closing", 60, || {
            pool.lines(&["sh", "-c", "ls /tmp/waiting.*"]).len() >= 2
        });
        let jobs = ["cut", "fixed"].map(|host| {
            pool.submit(
                "alice",
                &format!("arguments = 20\nrequirements = Machine == \"{host}.test\"\nqueue"),
            )
        });
        wait_for("both jobs to start", 60, || jobs.iter().all(|job| pool.started(*job) == 1));
        std::fs::write("/tmp/go", "").unwrap();

        wait_for("both jobs to finish", 90, || pool.count_jobs("true") == 0);
        assert_eq!((jobs.map(|job| pool.started(job)), pool.evictions()), ([1, 1], 0));
        polder.await_log(&["close cut.test", "close fixed.test"]);
        wait_for("both to be stopped once they are empty", 150, || awake(&pool).is_empty());
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_machine_changes_personality_for_a_waiting_job_and_back() {
    live(|| {
        let site = Site::service();
        let pool = Pool::start(RIGHT_TO_DRAIN);
        pool.add_worker("pc1", 4, "CLAIM_WORKLIFE = 0");
        pool.wait_for_workers(1);
        let personality = |system: &str| {
            let boot = format!("OpSys = \"{system}\"\nSTARTD_ATTRS = $(STARTD_ATTRS) OpSys");
            format!(
                "[[power.machines.personalities]]\nname = \"{}\"\nattributes.OpSys = \"{system}\"\n\
                 switch_command = {:?}\n",
                system.to_lowercase(),
                pool.reboot_command("{host}", &boot)
            )
        };
        let group = "[power]\ntimeout = \"10s\"\n[[power.machines]]\nnames = [\"pc1\"]\n\
                     keyboard_idle = 0\nshutdown_time = 0\nmin_personality_time = \"5s\"\n";
        site.write("polder.toml", [group, &personality("LINUX"), &personality("WINDOWS")].concat());
        let polder = site.start(ACT);

        // The second job asks for a whole machine, as the manual says to.
        let whole =
            "request_cpus = TARGET.Cpus\nrequirements = TARGET.Cpus == TARGET.TotalSlotCpus";
        for (description, system, cores) in
            [("requirements = OpSys == \"WINDOWS\"", "windows", "1"), (whole, "linux", "4")]
        {
            let job = pool.submit("alice", &format!("arguments = 1\n{description}\nqueue"));
            wait_for("the job to finish", 120, || pool.count_jobs("true") == 0);
            polder.await_log(&[&format!("switch pc1.test to {system}")]);
            let history = ["condor_history", &job.to_string(), "-af", "CpusProvisioned"];
            assert_eq!(pool.lines(&history), [cores]);
        }
        assert_eq!((polder.decisions("switch pc1.test to"), pool.evictions()), (2, 0));
    });
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_waiting_jobs_switch_listed_servers_on_through_their_bmcs() {
    live(|| {
        let site = Site::service();
        let pool = Pool::start(RIGHT_TO_DRAIN);
        let server = "{'uuid': 'only', 'name': 'fake', 'power_state': 'Off', 'nics': []}";
        let sushy =
            format!("SUSHY_EMULATOR_STATE_DIR = '/tmp'\nSUSHY_EMULATOR_FAKE_SYSTEMS = [{server}]");
        std::fs::write("/tmp/sushy.conf", sushy).unwrap();
        let emulators = "python3 -u -m pyghmi.cmd.fakebmc --port 6230 >/tmp/ipmi 2>&1 &
            python3 -u -m sushy_tools.emulator.main --fake --config /tmp/sushy.conf -i 127.0.0.1 -p 8000 >/tmp/redfish 2>&1 &";
        pool.run(&["sh", "-c", emulators]);
        wait_for("both emulators", 120, || {
            let sockets = pool.run(&["ss", "-Hlutn"]);
            sockets.contains(":6230 ") && sockets.contains(":8000 ")
        });

        site.write("secret", "password");
        site.write("servers.csv", "name,cores,bmc\nold,1,127.0.0.1:6230\nnew,1,127.0.0.1:8000\n");
        let group = |name: &str, driver: &str, key: &str| {
            format!(
                "[[power.machines]]\nnames = ['{name}']\nwake = '{driver}'\n\
                 bmc = {{ user = 'admin', password_file = 'secret', {key} }}\n"
            )
        };
        let groups =
            group("old", "ipmi", "cipher_suite = 3") + &group("new", "redfish", "tls = 'off'");
        site.write("polder.toml", format!("[power]\ninventory_files = ['servers.csv']\n{groups}"));
        let polder = site.start(ACT);
        pool.submit("alice", "arguments = 1\nqueue 2");
        for (log, order) in
            [("/tmp/ipmi", "powered on"), ("/tmp/redfish", "ComputerSystem.Reset HTTP/1.1")]
        {
            wait_for(order, 90, || std::fs::read_to_string(log).unwrap().contains(order));
        }
        polder.await_cycles(3);
        let status = site.ok("status");
        assert_has(&status, &["2 booting"]);
        assert!(!status.contains("failed"), "{status}");
    });
}
