//! Every way to export a real pool's history gives the same trace.

use polder_lab::{Pool, live, wait_for};
use polder_traces::{SkipReason, read_trace};

use crate::{figures, read};

/// The columns that docs/traces.md gives for a compact export.
const COLUMNS: &str = "QDate JobStatus JobUniverse NumJobStarts LastRemoteWallClockTime \
    RemoteWallClockTime RequestCpus RequestMemory Owner AcctGroup JobBatchName";

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_history_reads_alike_in_every_form() {
    live(|| {
        let pool = Pool::start("");
        pool.add_worker("n1", 4, "");
        pool.submit("alice", "arguments = 3\nrequest_cpus = 2\nbatch_name = my fit 7\nqueue 2");
        let held = pool.submit("bob", "arguments = 3\nhold = true\nqueue");
        pool.run(&["condor_rm", &held.to_string()]);
        wait_for("three jobs in the history", 120, || {
            pool.lines(&["condor_history", "-af", "Owner"]).len() == 3
        });

        let file = read_trace(pool.run(&["condor_config_val", "HISTORY"]).trim().as_ref()).unwrap();
        assert_eq!(file.jobs.len(), 2);
        for job in &file.jobs {
            assert_eq!((job.cores, job.memory_mib), (2, 128));
            assert!((3..60).contains(&job.run_time.0), "{job:?}");
        }
        assert_eq!(file.classes[0].to_string(), r#"alice "my fit""#);

        let table = ["-af:ht"].into_iter().chain(COLUMNS.split(' ')).collect();
        for options in [vec!["-long"], vec!["-json"], vec!["-jsonl"], vec!["-xml"], table] {
            let trace = read(pool.run(&[&["condor_history", "-forwards"], &options[..]].concat()));
            assert_eq!(
                (figures(&trace), &trace.classes),
                (figures(&file), &file.classes),
                "{options:?}"
            );
            let skips: Vec<_> =
                trace.skipped.reasons().iter().map(|skip| (skip.reason, skip.count)).collect();
            assert_eq!(skips, [(SkipReason::NeverStarted, 1)], "{options:?}");
        }
    });
}
