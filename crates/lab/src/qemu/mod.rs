//! An instance that is a whole emulated machine, with systemd and cloud-init, behind [`Nat`]. It gets
//! its start-up script as an OpenStack instance does. One runs at a time.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use crate::{Nat, Vm, output_of};

/// Within the root, the folder that [`MAKE_IMAGE`] fills.
pub(crate) const IMAGE: &str = "srv/guest";
pub(crate) const MAKE_IMAGE: &str = include_str!("image.sh");
/// The kernel has NVMe built in, and so needs no initrd. The last three only speed the emulation up.
const KERNEL_OPTIONS: &str = "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet systemd.show_status=1 \
    mitigations=off norandmaps init_on_alloc=0";
const METADATA: &str = "/tmp/metadata";

/// Bridges the guest to the private network, whose router serves DHCP and the metadata in `$0`.
const CONNECT: &str = r#"
ip -n private address flush dev inside
ip -n private link add lan type bridge
nsenter --net=/run/netns/private ip tuntap add guest mode tap
for port in inside guest; do ip -n private link set $port master lan up; done
ip -n private link set lan up
ip -n router address add 169.254.169.254/32 dev lo && ip -n router link set lo up
mkdir -p "$0/openstack/latest" && echo latest >"$0/openstack/index.html"
exec </dev/null >/dev/null 2>&1
nsenter --net=/run/netns/router dnsmasq --interface=inside --no-resolv --no-hosts --no-ping --leasefile-ro \
  --dhcp-range=10.0.0.2,10.0.0.2 --dhcp-ignore-clid --dhcp-authoritative --domain=cloud.test --local=/#/
nsenter --net=/run/netns/router python3 -m http.server --bind 169.254.169.254 --directory "$0" 80 &
"#;

#[derive(Clone, Copy)]
pub struct Qemu {
    has_config_drive: bool,
}

impl Qemu {
    /// Guests get a metadata service, and a config drive too if that is asked for.
    pub fn behind(_: &Nat, has_config_drive: bool) -> Self {
        output_of(Command::new("sh").args(["-ec", CONNECT, METADATA]));
        Self { has_config_drive }
    }

    /// The process ends when the guest powers off, and lasts through a reboot.
    pub(crate) fn boot(self, vm: &Vm) -> Child {
        let folder = vm.disk();
        fs::create_dir_all(&folder).expect("/tmp is writable");
        let uuid = format!("00000000-0000-4000-8000-{:012x}", vm.id as u32);
        let about = json!({ "uuid": uuid, "name": vm.name, "hostname": vm.name });
        for (file, text) in [("meta_data.json", &about.to_string()), ("user_data", &vm.script)] {
            fs::write(format!("{METADATA}/openstack/latest/{file}"), text)
                .expect("/tmp is writable");
        }
        let run =
            |line: &str| output_of(Command::new("sh").args(["-c", line]).current_dir(&folder));
        run(&format!("[ -e disk ] || qemu-img create -f qcow2 -F raw -b /{IMAGE}/disk disk"));

        let mut options = format!(
            "-accel tcg -m 1024 -nodefaults -display none -kernel /{IMAGE}/kernel \
             -drive file=disk,if=none,id=disk -device nvme,drive=disk,serial=1 \
             -nic tap,ifname=guest,script=no,downscript=no,model=virtio-net-pci \
             -device virtio-rng-pci -device i6300esb -serial stdio -serial unix:shell,server=on,wait=off"
        );
        let mut kernel_options = KERNEL_OPTIONS.to_owned();
        if self.has_config_drive {
            // With no initrd, the drive appears only after cloud-init has looked for one.
            kernel_options += " ci.ds=ConfigDrive";
            run(&format!("genisoimage -quiet -J -r -V config-2 -o config-drive {METADATA}"));
            options += " -cdrom config-drive";
        }
        let console = File::create(folder.join("console")).expect("/tmp is writable");
        Command::new("nsenter")
            .args(["--net=/run/netns/private", "qemu-system-x86_64"])
            .args(options.split_whitespace())
            .args(["-smbios", "type=1,product=OpenStack Nova"])
            .args(["-append", &kernel_options])
            .current_dir(folder)
            .stdin(Stdio::null())
            .stderr(console.try_clone().expect("it is open"))
            .stdout(console)
            .spawn()
            .expect("QEMU runs")
    }

    /// What a script prints that root runs on a guest. `None` if the guest falls silent first.
    pub fn run_on(vm: &Vm, script: &str, patience: Duration) -> Option<String> {
        static CALLS: AtomicU32 = AtomicU32::new(0);
        let mark = format!("lab-{}", CALLS.fetch_add(1, Ordering::Relaxed));
        let mut port = UnixStream::connect(vm.disk().join("shell")).ok()?;
        port.set_read_timeout(Some(patience)).ok()?;
        writeln!(port, "{mark} {}", STANDARD.encode(script)).ok()?;
        let mut lines = BufReader::new(port).lines().map_while(Result::ok);
        lines.find(|line| *line == mark)?;
        let mut printed = String::new();
        for line in lines {
            if let Some(last) = line.strip_suffix(&mark) {
                return Some(printed + last);
            }
            printed += &(line + "\n");
        }
        None
    }
}
