//! An instance that truly runs its start-up script, in namespaces of its own. Powering off, or
//! being deleted, kills all its processes at once.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::state::Vm;
use crate::{Qemu, output_of};

/// Debian's own config, and what it takes to share one loopback with the pool.
const LAB_CONFIG: &str = "\
NETWORK_INTERFACE = 127.0.0.1
ENABLE_IPV6 = false
USE_SHARED_PORT = false
SEC_USE_FAMILY_SESSION = false
BASE_CGROUP =
ENABLE_KERNEL_TUNING = false
STARTER_LIST = STARTER
RUNBENCHMARKS = false
POLLING_INTERVAL = 1
";

/// Its argument is the machine's disk. With a /tmp of its own, it cannot pass for a local user. In
/// place of systemd, it runs the command of each unit that was enabled.
const BOOT: &str = r#"
mount --bind "$1/etc" /etc/condor
mount --bind "$1/units" /etc/systemd/system
mount --bind "$1/sbin" /usr/local/sbin
for folder in /run /var/lib/condor /var/spool; do mount -t tmpfs tmpfs $folder; done
mount --bind "$1/log" /var/log/condor
[ ! -d /dev/disk ] || mount -t tmpfs tmpfs /dev/disk
mkdir /run/lock /run/disk && mount --bind "$1" /run/disk && mount -t tmpfs tmpfs /tmp
install -d -o condor /var/spool/condor /var/lib/condor/execute /var/log/condor
printf '#!/bin/sh\nkill -USR1 1\n' >/usr/local/sbin/poweroff
printf '#!/bin/sh\necho "$2" >"$3/pool_password"\n' >/usr/local/sbin/gsutil
chmod +x /usr/local/sbin/poweroff /usr/local/sbin/gsutil
cd /
trap exit USR1
PATH=/usr/local/sbin:$PATH
for unit in $(ls -d /etc/systemd/system/multi-user.target.wants/* 2>/dev/null); do
  $(sed -n 's/^ExecStart=//p' $unit) &
  ! grep -q ^Type=oneshot $unit || wait $! || exit
done
touch /run/disk/booted
sh /run/disk/startup-script &
while :; do sleep 1 & wait $!; done
"#;

pub(super) enum Image {
    Namespaces { config_files: Vec<(String, String)>, is_behind_nat: bool },
    Emulated(Qemu),
}

pub(super) struct Guest(Child);

impl Image {
    pub fn new(config_files: &[(&str, &str)], is_behind_nat: bool) -> Self {
        assert!(crate::is_inside(), "a machine may only boot inside polder_lab::live");
        let owned = |(name, text): &(&str, &str)| ((*name).to_owned(), (*text).to_owned());
        Self::Namespaces { config_files: config_files.iter().map(owned).collect(), is_behind_nat }
    }

    pub fn boot(&self, vm: &Vm) -> Guest {
        let (config_files, is_behind_nat) = match self {
            Self::Namespaces { config_files, is_behind_nat } => (config_files, *is_behind_nat),
            Self::Emulated(qemu) => return Guest(qemu.boot(vm)),
        };
        let disk = vm.disk();
        let write =
            |file: &str, text: &str| fs::write(disk.join(file), text).expect("/tmp is writable");
        if !disk.exists() {
            for folder in ["log", "units", "sbin"] {
                fs::create_dir_all(disk.join(folder)).expect("/tmp is writable");
            }
            output_of(Command::new("cp").args(["-a", "/etc/condor"]).arg(disk.join("etc")));
            write(
                "etc/config.d/10-lab",
                &format!("{LAB_CONFIG}NETWORK_HOSTNAME = vm{}.cloud\n", vm.id as u16),
            );
            config_files
                .iter()
                .for_each(|(name, text)| write(&format!("etc/config.d/{name}"), text));
        }
        let _ = fs::remove_file(disk.join("booted"));
        write("startup-script", &vm.script);
        let console = File::create(disk.join("console")).expect("/tmp is writable");
        let mut command = Command::new(if is_behind_nat { "nsenter" } else { "env" });
        command
            .args(is_behind_nat.then_some("--net=/run/netns/private"))
            .args([
                "unshare",
                "--mount",
                "--pid",
                "--fork",
                "--kill-child",
                "--mount-proc",
                "sh",
                "-c",
                BOOT,
                "boot",
            ])
            .arg(&disk);
        command
            .env_remove("CONDOR_CONFIG")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(console);
        Guest(command.spawn().expect("unshare runs"))
    }
}

impl Vm {
    /// It holds `console`, `booted`, HTCondor's `log` and `etc`, and what the guest writes to `/run/disk`.
    pub fn disk(&self) -> PathBuf {
        PathBuf::from("/tmp/disks").join(&self.name)
    }
}

impl Guest {
    pub fn is_off(&mut self) -> bool {
        self.0.try_wait().expect("it is a child of ours").is_some()
    }

    /// A command that runs a script inside it.
    pub fn command(&self, script: &str) -> Command {
        let init = output_of(Command::new("pgrep").args(["-P", &self.0.id().to_string()]));
        let mut command = Command::new("nsenter");
        command.env("PATH", "/usr/local/sbin:/usr/sbin:/usr/bin");
        command.args([
            "--target",
            init.trim(),
            "--mount",
            "--pid",
            "--root",
            "--wd",
            "sh",
            "-c",
            script,
        ]);
        command
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
