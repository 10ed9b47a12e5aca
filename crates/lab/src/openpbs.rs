//! A real OpenPBS on loopback, from an installation that the user provides. Core counts are
//! pretended, so its jobs should only sleep.

use std::process::Command;

use crate::{output_of, wait_for};

/// OpenPBS refuses addresses of 127.0.0.0/8, so the sandbox's loopback device gets others. Its
/// files go on a tmpfs, and the installation stays as it was.
const START_SERVER: &str = r#"
cp -a /etc /tmp/etc && mount --bind /tmp/etc /etc
mount -t tmpfs -o mode=755 tmpfs /var/spool
install -d -o postgres /run/postgresql
hostname head
ip address add 10.9.0.100/32 dev lo
printf '127.0.0.1 localhost\n10.9.0.100 head\n' >/etc/hosts
for number in $(seq 9); do
  ip address add 10.9.0.$number/32 dev lo
  echo 10.9.0.$number n$number >>/etc/hosts
done
printf 'PBS_%s\n' EXEC=/opt/pbs HOME=/var/spool/pbs SERVER=head START_SERVER=1 START_SCHED=1 START_COMM=1 \
  START_MOM=0 SCP=/bin/true >/etc/pbs.conf
/opt/pbs/libexec/pbs_habitat </dev/null >/tmp/pbs-start 2>&1
sed -i 's/^resources: "/&qlist, ngpus, rack, fpga, scratch, generation, /' /var/spool/pbs/sched_priv/sched_config
for daemon in pbs_comm pbs_sched pbs_server; do $daemon </dev/null >>/tmp/pbs-start 2>&1; done
"#;

/// For the node `n$number`. The first has the default port, as `pbsnodes -o` reaches no other.
const START_MOM: &str = r#"
home=/var/spool/mom$number port=$((15002 + (number - 1) * 100))
mkdir -p $home/mom_priv/jobs $home/mom_priv/hooks/tmp $home/mom_logs $home/aux $home/checkpoint
install -d -m 1777 $home/spool $home/undelivered $home/tmp
cp /var/spool/pbs/pbs_environment $home
printf '$clienthost head\n$usecp *:/ /\n$tmpdir %s\n' $home/tmp >$home/mom_priv/config
printf 'PBS_%s\n' EXEC=/opt/pbs HOME=$home SERVER=head START_MOM=1 MOM_NODE_NAME=n$number LEAF_NAME=n$number \
  MOM_SERVICE_PORT=$port MANAGER_SERVICE_PORT=$((port + 1)) >/etc/pbs-mom$number.conf
PBS_CONF_FILE=/etc/pbs-mom$number.conf pbs_mom </dev/null >>/tmp/pbs-start 2>&1
"#;

const SET_UP: &str = "
create resource qlist type=string_array,flag=h
create resource ngpus type=long,flag=nh
set server flatuid=true,query_other_jobs=true
create queue batch queue_type=execution,enabled=true,started=true,default_chunk.qlist=el9
create queue multi queue_type=execution,enabled=true,started=true,default_chunk.qlist=mc
set server default_queue=batch
delete queue workq
";

/// A running complex, set up as the manual says. It ends with the sandbox.
pub struct OpenPbs(());

impl OpenPbs {
    pub const TOOLS: &str = "/opt/pbs/bin";

    /// Starts nodes `n1` and on, each with these cores, 2 GiB a core, and the properties `el9` and
    /// `mc`. The queue `batch` asks for the first, and `multi` for the second.
    pub fn start(cores: &[u32]) -> Self {
        assert!(crate::is_inside(), "a server may only run inside polder_lab::with_openpbs");
        let pbs = Self(());
        pbs.run(START_SERVER);
        wait_for("pbs_server", 120, || pbs.run("qstat -B 2>&1 || true").contains("head "));
        pbs.qmgr(SET_UP);
        for (number, cores) in (1..).zip(cores) {
            pbs.run(&format!("number={number}{START_MOM}"));
            pbs.qmgr(&format!(
                "create node n{number} port={}\n\
                 set node n{number} resources_available.ncpus={cores},resources_available.mem={}gb\n\
                 set node n{number} resources_available.qlist=\"el9,mc\"",
                15002 + (number - 1) * 100,
                cores * 2
            ));
        }
        wait_for("the nodes to report", 120, || {
            pbs.run("pbsnodes -a").matches("state = free").count() == cores.len()
        });
        pbs
    }

    /// What a shell command that must succeed prints.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let path = "/opt/pbs/bin:/opt/pbs/sbin:/usr/sbin:/usr/bin:/sbin:/bin";
        output_of(Command::new("sh").args(["-ec", script]).env("PATH", path))
    }

    /// One request on each line.
    #[track_caller]
    pub fn qmgr(&self, requests: &str) {
        self.run(&format!("qmgr -a <<'END'\n{requests}\nEND"));
    }

    /// qmgr refuses this attribute, which only a node's own daemon may set.
    pub fn set_sharing(&self, number: u32, sharing: &str) {
        self.run(&format!(
            "cd /var/spool/mom{number}/mom_priv && mkdir -p config.d
             printf '$configversion 2\\nn{number}: sharing = {sharing}\\n' >config.d/sharing
             kill -HUP $(cat mom.lock)"
        ));
        wait_for("the node to report it", 60, || {
            self.run(&format!("pbsnodes -v n{number}")).contains(sharing)
        });
    }

    /// Submits a job that sleeps, and gives its number unless it is refused. The options are shell words.
    pub fn try_submit(&self, user: &str, options: &str, seconds: u32) -> Option<String> {
        let qsub =
            format!("qsub -f -k n -o /dev/null -e /dev/null {options} -- /bin/sleep {seconds}");
        let said = self.run(&format!(
            "setpriv --reuid {user} --regid {user} --init-groups {qsub} 2>&1 || true"
        ));
        said.trim().strip_suffix(".head").map(str::to_owned)
    }

    #[track_caller]
    pub fn submit(&self, user: &str, options: &str, seconds: u32) -> String {
        self.try_submit(user, options, seconds).expect("qsub takes it")
    }

    /// Empty if it is not set, or the job has left.
    pub fn attribute(&self, job: &str, name: &str) -> String {
        let listing = self.run(&format!("qstat -f -w '{job}' 2>/dev/null || true"));
        let value =
            listing.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(" = "));
        value.unwrap_or_default().into()
    }

    /// Makes a reservation for bob, and waits until it is confirmed, or running if it begins within
    /// a minute. Gives its queue.
    pub fn reserve(&self, select: &str, in_seconds: u32) -> String {
        let start = format!("$(date -d '{in_seconds} seconds' +%Y%m%d%H%M.%S)");
        let said = self.run(&format!("setpriv --reuid bob --regid bob --init-groups pbs_rsub -R {start} -D 3600 -l select={select}"));
        let state = if in_seconds < 60 { "RESV_RUNNING" } else { "RESV_CONFIRMED" };
        let queue = said.split('.').next().unwrap_or_default().to_owned();
        wait_for("the reservation", 90, || {
            self.run(&format!("pbs_rstat -f {queue}")).contains(state)
        });
        queue
    }
}

impl Drop for OpenPbs {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let show = "tail -n 5 /tmp/pbs-start /var/spool/pbs/sched_logs/*; \
                /opt/pbs/bin/pbsnodes -aSj; /opt/pbs/bin/qstat -s";
            let _ = Command::new("sh").args(["-c", show]).status();
        }
    }
}
