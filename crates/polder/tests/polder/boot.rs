//! Rented workers that are whole emulated machines, with systemd and cloud-init, behind NAT.

use std::fs;
use std::path::Path;
use std::time::Duration;

use polder_lab::{Dialect, FakeCloud, Nat, Pool, Qemu, Slurm, Vm, wait_for, with_qemu};

use crate::cloud::{ACT, Console, set_up_for, wait_for_vm};
use crate::program::{Daemon, Site, assert_has};

const PROBE: &str = include_str!("probe.sh");
/// An emulated machine on a busy host.
const BOOT_S: u64 = 900;
const TEMPLATE: &str = "shapes = [{ cores = 1, memory = '512MiB', machine_type = 't3.micro' }]\n\
                        boot_time = '1m'\nboot_timeout = '1h'\nidle_time = '5s'";
/// Sets a guest's clock forward, also for its next boot.
const PASS_BOOT_TIMEOUT: &str = "timedatectl set-time +1h";

/// A worker that polder has ordered for one job of alice's.
struct Rented {
    polder: Daemon,
    pool: Pool,
    fake: FakeCloud,
    vm: Console,
    job: u32,
    _site: Site,
}

impl Rented {
    /// The job is a script, whose output goes to `/tmp/out`.
    fn for_job(script: &str, has_config_drive: bool, template_keys: &str) -> Self {
        let (site, nat) = (Site::service(), Nat::start());
        let template = format!("{TEMPLATE}\n{template_keys}");
        let (pool, fake) = set_up_for(Some(&nat), &site, Dialect::Ec2, "", &template);
        fake.boot_in(Qemu::behind(&nat, has_config_drive));
        fs::write("/tmp/job.sh", script).expect("/tmp is writable");
        let job = "executable = /tmp/job.sh\ntransfer_executable = true\noutput = /tmp/out\nqueue";
        let job = pool.submit("alice", job);
        let polder = site.start(ACT);
        let vm = Console(wait_for_vm(&fake, "an instance", |_| true));
        Self { polder, pool, fake, vm, job, _site: site }
    }

    fn await_start(&self) {
        let took = wait_for("the job to start", BOOT_S, || {
            assert!(!self.fake.vms().is_empty(), "the machine has ended");
            self.pool.started(self.job) == 1
        });
        println!("the job started {took:.0?} after the order");
    }

    /// Gives its output.
    fn await_finish(&self) -> String {
        wait_for("the job to finish", 300, || self.pool.count_jobs("true") == 0);
        assert_eq!(self.pool.evictions(), 0);
        fs::read_to_string("/tmp/out").expect("it came back")
    }

    fn await_end(&self, seconds: u64) {
        let took = wait_for("the machine to end", seconds, || self.fake.vms().is_empty());
        println!("the machine ended after {took:.0?}");
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        run_on(&self.vm.0, script)
    }

    /// Runs a script that takes the machine down, and waits for the next boot.
    fn take_down(&self, script: &str) {
        let ask = |script| Qemu::run_on(&self.vm.0, script, Duration::from_secs(5));
        let boot = "cat /proc/sys/kernel/random/boot_id";
        let last = self.run(boot);
        ask(script);
        let took = wait_for("the next boot", BOOT_S, || ask(boot).is_some_and(|it| it != last));
        println!("it was back {took:.0?} after: {script}");
    }

    fn console(&self) -> String {
        let console = fs::read(self.vm.0.disk().join("console")).expect("QEMU writes it");
        String::from_utf8_lossy(&console).into_owned()
    }
}

#[track_caller]
fn run_on(vm: &Vm, script: &str) -> String {
    Qemu::run_on(vm, script, Duration::from_secs(300)).expect("the guest answers")
}

#[test]
#[ignore = "needs QEMU: run `cargo xtask boot`"]
fn qemu_a_job_runs_under_condors_unit_and_finds_no_token_and_polder_closes_its_worker() {
    with_qemu(|| {
        let job = format!("{PROBE}until [ -e /run/go ]; do sleep 1; done");
        let rented = Rented::for_job(&job, false, "");
        rented.await_start();
        let master =
            "p=/proc/$(pgrep -x condor_master); cat $p/cgroup; grep 'open files' $p/limits";
        assert_has(&rented.run(master), &["/system.slice/condor.service/", " 32768 "]);
        assert_has(&rented.run("cat /proc/$(pgrep -ou nobody)/cgroup"), &["/condor.service/"]);
        assert_has(&rented.run("cloud-init status --wait"), &["status: done"]);
        // The probe does find the token where it may.
        let found = rented.run(PROBE);
        println!("root finds the token in:\n{found}");
        let places =
            ["/etc/condor/tokens.d/", "/var/lib/cloud/", "metadata service", "cloud-init query"];
        assert_has(&found, &places);
        assert!(!found.contains("journal") && !rented.console().contains("eyJ"));

        rented.run("touch /run/go");
        assert_eq!(rented.await_finish(), "probed by nobody\n");
        rented.await_end(60);
        rented.polder.await_log(&["it is idle, and no waiting job needs it"]);
        assert!(!rented.console().contains("Power down"));
    });
}

#[test]
#[ignore = "needs QEMU: run `cargo xtask boot`"]
fn qemu_with_polder_dead_a_worker_joins_runs_a_job_and_ends_itself() {
    with_qemu(|| {
        let hook = "shutdown_hook = 'sleep 20; echo the hook has run >/dev/console'";
        let mut rented = Rented::for_job("#!/bin/sh\necho done", false, hook);
        rented.polder.kill();
        rented.await_start();
        assert_eq!(rented.await_finish(), "done\n");
        rented.await_end(240);
        assert_eq!(rented.console().matches("the hook has run").count(), 1);
        assert_eq!(rented.pool.lines(&["condor_status", "-af", "Name"]), [""; 0]);
    });
}

#[test]
#[ignore = "needs QEMU: run `cargo xtask boot`"]
fn qemu_a_config_drive_is_closed_to_jobs_and_a_rebooted_worker_stays_closed_and_ends_itself() {
    with_qemu(|| {
        // Some images mount the drive.
        let hooks = "startup_hook = '''mkdir /mnt/config; usermod -aG cdrom nobody
            echo 'LABEL=config-2 /mnt/config auto ro 0 0' >>/etc/fstab; mount /mnt/config'''
            shutdown_hook = 'for n in $(seq 60); do echo hook at $n. >/dev/console; sleep 1; done'";
        let mut rented = Rented::for_job(&format!("{PROBE}sleep 3600"), true, hooks);
        rented.polder.kill();
        rented.await_start();
        let found = |file: &str| {
            let read = || rented.run(&format!("cat {file}"));
            wait_for("the probe", 300, || read().contains("probed by"));
            read()
        };
        assert_eq!(found("/var/lib/condor/execute/*/_condor_stdout"), "probed by nobody\n");
        assert_has(&rented.run("cat /run/cloud-init/instance-data.json"), &["config-disk"]);
        // What a job could leave behind.
        rented.run(&format!(
            "cat >/usr/local/bin/probe <<'END'\n{PROBE}END\n\
             echo '@reboot sh /usr/local/bin/probe >/var/tmp/found' | crontab -u nobody -"
        ));

        // This shuts it down as a cloud's notice does.
        rented.take_down("reboot");
        assert_eq!(rented.pool.count_jobs("JobStatus == 1"), 1);
        let console = rented.console();
        assert!(console.contains("hook at 3.") && !console.contains("hook at 17."));
        assert_eq!(found("/var/tmp/found"), "probed by nobody\n");
        assert_has(&rented.run(PROBE), &["config drive", "metadata service", "/var/lib/cloud/"]);
        assert_eq!(rented.run("pgrep condor_master"), "");
        Qemu::run_on(&rented.vm.0, PASS_BOOT_TIMEOUT, Duration::from_secs(30));
        rented.await_end(240);
    });
}

#[test]
#[ignore = "needs QEMU: run `cargo xtask boot`"]
fn qemu_with_polder_dead_a_worker_that_panics_and_then_hangs_still_ends_itself() {
    with_qemu(|| {
        let mut rented = Rented::for_job("#!/bin/sh\nsleep 3600", false, "");
        rented.polder.kill();
        rented.await_start();
        rented.take_down("echo c >/proc/sysrq-trigger");
        wait_for("the watchdog to be set", 120, || {
            rented.run("systemctl show -p RuntimeWatchdogUSec").contains("5min")
        });
        // It is to hang before its timer has noticed the time.
        assert_eq!(rented.run(&format!("systemctl stop polder-timer; {PASS_BOOT_TIMEOUT}")), "");
        let hang = "echo 0 >/proc/sys/kernel/panic; echo c >/proc/sysrq-trigger";
        Qemu::run_on(&rented.vm.0, hang, Duration::from_secs(5));
        rented.await_end(300 + BOOT_S);
        // The kernel prints this only if it is going to stay as it is.
        assert_eq!(rented.console().matches("end Kernel panic").count(), 1);
        assert_has(&rented.console(), &["Power down"]);
    });
}

#[test]
#[ignore = "needs QEMU: run `cargo xtask boot`"]
fn qemu_with_polder_dead_a_slurm_node_runs_a_job_under_slurmds_unit_and_ends_itself() {
    with_qemu(|| {
        let (site, nat) = (Site::new().with("POLDER_BATCH", "slurm"), Nat::start());
        let fake = FakeCloud::start(Dialect::Ec2, &site.path(""), Path::new("/"));
        fake.boot_in(Qemu::behind(&nat, false));
        let configure = |hook: &str| {
            let config = format!(
                "[cloud]\nmax_cores = 1\nmax_wait = 0\n[cloud.providers.fake]\nzones = {:?}\n{}\n\
                 [[cloud.templates]]\nname = 'w'\nprovider = 'fake'\nimage = 'ami-1'\n{TEMPLATE}\n\
                 startup_hook = {hook:?}",
                Dialect::Ec2.zones(),
                fake.provider_keys,
            );
            site.write("polder.toml", config);
        };
        configure("");
        let partition = "MessageTimeout=60\nAuthInfo=cred_expire=120\nPartitionName=main Nodes=n1,polder_rented Default=YES";
        let slurm = Slurm::start(&[1], &(site.ok("setup slurm") + partition));
        // Slurm has no broker: its controller connects to the address that a node registers from.
        slurm.run("nsenter --net=/run/netns/router nft delete table ip nat");
        slurm.run("ip route add 10.0.0.0/24 via 198.51.100.2");
        // A site would have these in its image.
        let key = slurm.run("base64 /etc/munge/munge.key");
        let config = fs::read_to_string("/etc/slurm/slurm.conf")
            .unwrap()
            .replace("Host=localhost", &format!("Host=localhost({})", Nat::OUTSIDE))
            .replace("proctrack/linuxproc", "proctrack/cgroup");
        configure(&format!(
            "echo '{key}' | base64 -d >/etc/munge/munge.key; systemctl restart munge\n\
             echo '{config}' >/etc/slurm/slurm.conf"
        ));

        let filler = slurm.submit("alice", "", 3600);
        wait_for("the farm to fill", 30, || slurm.job_state(filler) == "RUNNING");
        let job = slurm.submit("bob", "--time=5", 60);
        let mut polder = site.start(ACT);
        let vm = Console(wait_for_vm(&fake, "an instance", |_| true));
        polder.kill();
        wait_for("the job to start", BOOT_S, || {
            assert!(!fake.vms().is_empty(), "the machine has ended");
            slurm.job_state(job) == "RUNNING"
        });
        let slurmd =
            "p=/proc/$(pgrep -x slurmd); cat $p/cgroup $p/cmdline; grep 'locked mem' $p/limits";
        assert_has(
            &run_on(&vm.0, slurmd),
            &["/slurmd.service", "Feature=polder_rented", "unlimited"],
        );
        wait_for("the job to have a cgroup", 60, || {
            run_on(&vm.0, "cat /proc/$(pgrep -ou bob)/cgroup").contains(&format!("/job_{job}/"))
        });
        wait_for("the machine to end", 360, || fake.vms().is_empty());
        assert_eq!((slurm.job_state(job), slurm.casualties()), ("COMPLETED".into(), vec![]));
        assert_eq!(slurm.node_state(&vm.0.name), "");
    });
}
