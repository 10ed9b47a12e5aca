//! polder shows other accounts no more than the batch system would.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use polder_lab::{Pool, Slurm, live, wait_for};

use crate::program::{Daemon, Ran, Site, assert_has};

const SECRET: &str = "unblinding";

/// All that an account can get from the dashboard, from `polder status`, and from the files.
fn seen_by(account: &str, site: &Site, polder: &Daemon) -> [String; 3] {
    fs::set_permissions(site.path(""), Permissions::from_mode(0o755)).expect("it is ours");
    let (url, program) = (polder.dashboard(), env!("CARGO_BIN_EXE_polder"));
    let pages = "'' queue nodes decisions v1/status v1/actions metrics report history.csv healthz";
    [
        format!("for page in {pages}; do curl -s {url}/$page; done"),
        format!("{program} --state-dir state --json status"),
        "cat state/journal.sqlite* | tr -cd a-z".to_owned(),
    ]
    .map(|script| {
        let mut shell = Command::new("setpriv");
        shell.args(["--reuid", account, "--regid", account, "--init-groups", "sh", "-c", &script]);
        let ran = Ran::of(shell.current_dir(site.path("")));
        ran.stdout + &ran.stderr
    })
}

fn shows_the_job(account: &str, site: &Site, polder: &Daemon) -> [bool; 3] {
    seen_by(account, site, polder).map(|text| text.contains(SECRET))
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_slurms_private_data_closes_the_pages_and_the_journal() {
    live(|| {
        let (site, slurm) = (Site::new(), Slurm::start(&[1], ""));
        site.write("polder.toml", "batch = 'slurm'\n[dashboard]\nreaders = ['portal']");
        slurm.submit("alice", &format!("--array=1-3 -J {SECRET}"), 900);
        let mut polder = site.start("run --interval 1s");
        wait_for("bob to see it", 30, || shows_the_job("bob", &site, &polder) == [true; 3]);
        polder.terminate();

        slurm.stop_controller();
        slurm.run("echo PrivateData=jobs >>/etc/slurm/slurm.conf");
        slurm.start_controller();
        let polder = site.start("run --interval 1s");
        wait_for("root to see it", 30, || shows_the_job("root", &site, &polder) == [true; 3]);
        assert_eq!(shows_the_job("portal", &site, &polder), [true, false, false]);
        assert_eq!(shows_the_job("bob", &site, &polder), [false; 3]);
        let [pages, status, _] = seen_by("bob", &site, &polder);
        assert_has(&pages, &["dashboard.readers", "polder_cores{"]);
        assert!(!pages.contains("alice"), "{pages}");
        assert_has(&status, &["only root and polder's own account"]);
        let why =
            format!("{} --batch slurm --state-dir state why n1", env!("CARGO_BIN_EXE_polder"));
        wait_for("the node to show its job", 60, || slurm.node_state("n1").starts_with("alloc"));
        let mut as_bob = Command::new("setpriv");
        as_bob.args(["--reuid", "bob", "--regid", "bob", "--init-groups", "sh", "-c", &why]);
        assert_has(&Ran::of(as_bob.current_dir(site.path(""))).stderr, &["cannot tell why"]);
    });
}

fn on_htcondor(config: &str, is_public: bool) {
    let (site, pool) = (Site::new(), Pool::start(config));
    pool.submit("alice", &format!("batch_name = {SECRET}\narguments = 1\nqueue"));
    let polder = site.start("run --interval 1s");
    wait_for("root to see it", 30, || shows_the_job("root", &site, &polder) == [true; 3]);
    // The pages are closed until the pool has answered a stranger.
    if is_public {
        wait_for("bob to see it", 90, || shows_the_job("bob", &site, &polder) == [true; 3]);
    } else {
        polder.await_log(&["does not show everyone all jobs"]);
        assert_eq!(shows_the_job("bob", &site, &polder), [false; 3]);
    }
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_pool_that_anyone_may_read_stays_open() {
    live(|| on_htcondor("", true));
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_a_schedd_that_only_some_may_read_closes_the_pages_and_the_journal() {
    let config = "SCHEDD.ALLOW_READ = root@* condor@* alice@*\nSEC_READ_AUTHENTICATION = REQUIRED";
    live(|| on_htcondor(config, false));
}
