//! Builds the Debian 13 root that holds HTCondor's daemons, which older releases do not package,
//! Slurm's, and emulators of management controllers and of EC2.

use std::fmt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::qemu;

const PACKAGES: &str = "condor,iproute2,mount,procps,ipmitool,openssl,python3-bcrypt,\
    python3-cryptography,python3-dateutil,python3-flask,python3-requests,python3-tenacity,\
    python3-webob,python3-yaml,krb5-kdc,krb5-admin-server,krb5-user,gdb,curl,ca-certificates,\
    openssh-server,openssh-client,python3-aiosmtpd,msmtp,xrootd-server,xrootd-client,\
    slurmctld,slurmd,slurm-client,munge,slurmdbd,mariadb-server-core,mariadb-client-core,\
    chromium,chromium-driver,fonts-dejavu-core,promtool,nftables,iptables,faketime";
/// From PyPI. They are pure Python and Debian supplies what they import, so the pip outside the
/// root can unpack them, with whatever index and certificates it has been told to use.
const EMULATORS: [&str; 11] = [
    "pyghmi==1.6.19",
    "sushy-tools==2.2.0",
    "moto==5.2.7",
    "boto3==1.45.8",
    "botocore==1.45.8",
    "s3transfer==0.19.5",
    "jmespath==1.1.0",
    "xmltodict==1.1.1",
    "responses==0.26.3",
    "flask-cors==6.0.5",
    GOOGLE_CLIENT,
];
/// Only for its description of Google's API.
const GOOGLE_CLIENT: &str = "google-api-python-client==2.204.1";
pub(crate) const PYTHON_PACKAGES: &str = "usr/local/lib/python3.13/dist-packages";
const ADD_USERS: &str = r#"--customize-hook=chroot "$1" sh -c "for user in alice bob portal polder \
    slot1 slot2 slot3 slot4 slot5 slot6 slot7 slot8; do useradd -m \$user; done""#;
/// slurmdbd fails at its first query with Debian 13's MariaDB client library, and works with this.
pub(crate) const OLDER_MARIADB_LIBRARY: &str = "/opt/debian-12/usr/lib/*/libmariadb.so.3";
/// Its argument is the root.
const UNPACK_OLDER_MARIADB: &str = r#"
root=$(realpath "$0") && cd "$(mktemp -d)" && mkdir -p lists/partial
sed 's/trixie/bookworm/;q' "$root/etc/apt/sources.list" >sources.list
apt="apt-get -qq -o APT::Sandbox::User=root -o Dir::Etc::SourceList=$PWD/sources.list -o Dir::Etc::SourceParts=none
    -o Dir::State::Lists=$PWD/lists -o Dir::State::Status=/dev/null -o Dir::Cache=$PWD"
$apt update
$apt download libmariadb3
dpkg-deb -x libmariadb3_*.deb "$root/opt/debian-12"
rm -r "$PWD"
"#;
const OPENSTACK_PACKAGES: &str = "condor,iproute2,mount,procps,curl,openssl,ca-certificates,\
    mariadb-server,rabbitmq-server,python3-pymysql,uwsgi-core,uwsgi-plugin-python3,python3-keystone,\
    python3-placement,python3-nova,nova-common,python3-glance,glance-common,python3-neutron,\
    neutron-common,python3-cinder,cinder-common,python3-openstackclient";
const OLDER_PACKAGES: &str = "iproute2,mount,procps,curl,ca-certificates,nftables,iptables,faketime,\
    python3,gdb,slurmctld,slurmd,slurm-client,munge,slurmdbd,mariadb-server-core,mariadb-client-core";
const QEMU_PACKAGES: &str = "condor,iproute2,mount,procps,nftables,curl,python3,\
    qemu-system-x86,qemu-utils,dnsmasq-base,genisoimage,slurmctld,slurmd,slurm-client,munge";
/// The fake clouds' machines mount over these.
const ADD_CONDORS_FOLDERS: &str = r#"--customize-hook=chroot "$1" sh -c "useradd condor && \
    mkdir -p /etc/condor/config.d /var/lib/condor /var/log/condor""#;
/// Written last, so that an interrupted build is never taken for a whole one.
const STAMP: &str = "polder-lab-packages";

/// Why this machine cannot run real daemons, and what would mend that.
#[derive(Debug)]
pub struct Unavailable(String);

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}

/// Makes sure that `root` holds OpenStack and HTCondor.
pub fn prepare_openstack_root(root: &Path) -> Result<(), Unavailable> {
    prepare(root, ("trixie", OPENSTACK_PACKAGES), &[], "", || Ok(()))
}

/// Makes sure that `root` holds HTCondor and the emulators, and that this process may enter it.
pub fn prepare_root(root: &Path) -> Result<(), Unavailable> {
    prepare(root, ("trixie", PACKAGES), &[], &EMULATORS.join(" "), || {
        add_downloads(root, &EMULATORS)
    })
}

/// The same for Debian 12, with only its Slurm 22.05.
pub fn prepare_older_root(root: &Path) -> Result<(), Unavailable> {
    prepare(root, ("bookworm", OLDER_PACKAGES), &[ADD_CONDORS_FOLDERS], GOOGLE_CLIENT, || {
        add_downloads(root, &[GOOGLE_CLIENT])
    })
}

/// The same for QEMU, the central daemons, and a worker's image.
pub fn prepare_qemu_root(root: &Path) -> Result<(), Unavailable> {
    prepare(root, ("trixie", QEMU_PACKAGES), &[], qemu::MAKE_IMAGE, || {
        let mut make = Command::new("sh");
        make.args(["-c", qemu::MAKE_IMAGE, "image"]).arg(root.join(qemu::IMAGE)).arg(ADD_USERS);
        let is_made = make.status().is_ok_and(|status| status.success());
        is_made.then_some(()).ok_or(Unavailable("cannot make the image; see above".into()))
    })
}

/// `add` puts in what is not a package. A change to `additions` outdates the root.
fn prepare(
    root: &Path,
    (release, packages): (&str, &str),
    hooks: &[&str],
    additions: &str,
    add: impl FnOnce() -> Result<(), Unavailable>,
) -> Result<(), Unavailable> {
    if !succeeds(Command::new("unshare").args(["--mount", "--net", "--pid", "--fork", "true"])) {
        return Err(Unavailable(
            "cannot make a private network namespace; run as root on Linux".into(),
        ));
    }
    let stamp = root.join(STAMP);
    let contents = format!("{packages} {ADD_USERS} {additions}");
    match std::fs::read_to_string(&stamp) {
        Ok(found) if found == contents => return Ok(()),
        Err(_) if !root.exists() => {}
        _ => {
            return Err(Unavailable(format!(
                "{} is incomplete or outdated; delete it and run again",
                root.display()
            )));
        }
    }
    if !succeeds(Command::new("mmdebstrap").arg("--version")) {
        return Err(Unavailable(
            "mmdebstrap is not installed; run `apt-get install mmdebstrap`".into(),
        ));
    }
    if !succeeds(pip().arg("--version")) {
        return Err(Unavailable("pip is not installed; run `apt-get install python3-pip`".into()));
    }
    eprintln!(
        "Installing the batch systems of Debian {release} in {} (once, a minute or two)",
        root.display()
    );
    let built = Command::new("mmdebstrap")
        .args(["--quiet", "--variant=apt", &format!("--include={packages}"), ADD_USERS])
        // To sync each of the many small files would take minutes.
        .arg("--dpkgopt=force-unsafe-io")
        .args(hooks)
        .arg(release)
        .arg(root)
        .status()
        .is_ok_and(|status| status.success());
    if !built {
        return Err(Unavailable("mmdebstrap failed; its messages are above".into()));
    }
    add()?;
    std::fs::write(&stamp, contents)
        .map_err(|error| Unavailable(format!("cannot write {}: {error}", stamp.display())))
}

fn add_downloads(root: &Path, emulators: &[&str]) -> Result<(), Unavailable> {
    let fetched = Command::new("sh").args(["-ec", UNPACK_OLDER_MARIADB]).arg(root).status();
    if !fetched.is_ok_and(|status| status.success()) {
        return Err(Unavailable("apt-get failed; its messages are above".into()));
    }
    let unpacked = pip()
        .args(["install", "--quiet", "--no-deps", "--no-compile", "--only-binary=:all:"])
        .args(["--python-version=3.13", "--target"])
        .arg(root.join(PYTHON_PACKAGES))
        .args(emulators)
        .status()
        .is_ok_and(|status| status.success());
    if !unpacked {
        return Err(Unavailable("pip failed; its messages are above".into()));
    }
    Ok(())
}

fn pip() -> Command {
    let mut command = Command::new("python3");
    command.args(["-m", "pip"]).env("PIP_ROOT_USER_ACTION", "ignore");
    command
}

fn succeeds(command: &mut Command) -> bool {
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status();
    status.is_ok_and(|status| status.success())
}
