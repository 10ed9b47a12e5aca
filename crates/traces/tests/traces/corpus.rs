//! Public traces and captured output, against figures counted without these readers.

use polder_lab::corpus;
use polder_traces::SkipReason::*;
use polder_traces::{Format, Problem, Trace, read_trace};

use crate::{figures, skips};

fn load(file: &str) -> Trace {
    read_trace(&corpus(file)).expect("the trace is readable")
}

#[test]
#[ignore = "needs POLDER_CORPUS"]
fn corpus_records_are_all_read_or_counted_as_skipped() {
    use Format::*;
    // Records, the widest job, the jobs with a run time of 0, and the skips.
    for (file, format, records, widest, instant, skipped) in [
        ("traces/lcg-2005.swf.gz", Swf, 188_041, 1, 521, None),
        // Two run times are negative.
        (
            "traces/metacentrum-wagap-2013.swf",
            MetacentrumSwf,
            17_900,
            256,
            0,
            Some((BadRunTime, 2, 4186)),
        ),
        // Of its 261 run times of 0, 239 have "None assigned" for their nodes.
        ("traces/xdmod-phillips.sacct", Sacct, 4285, 64, 22, Some((NeverStarted, 239, 2738))),
        ("traces/torque-20130819.acct", PbsAccounting, 234, 72, 11, None),
        ("traces/lapis-htcondor-jobs.csv", Csv, 17, 1, 1, None),
        ("ads/chtc-cream-7.4.3-history.long", HtcondorLong, 30, 1, 0, None),
        ("ads/fermilab-2017-history.long", HtcondorLong, 2, 1, 0, None),
        ("samples/htcondor/condor_history.long", HtcondorLong, 5, 8, 0, None),
        ("samples/htcondor/condor_history.json", HtcondorJson, 5, 8, 0, None),
        ("samples/slurm/jobcomp.txt", SlurmJobcomp, 7, 3, 3, Some((NeverStarted, 2, 1))),
        ("samples/slurm/sacct-c.txt", Sacct, 6, 6, 3, None),
    ] {
        let trace = load(file);
        assert_eq!(trace.format, format, "{file}");
        assert_eq!(trace.jobs.len() as u64 + trace.skipped.total(), records, "{file}");
        assert_eq!(skips(&trace), skipped.as_slice(), "{file}");
        assert_eq!(trace.jobs.iter().map(|job| job.cores).max(), Some(widest), "{file}");
        assert_eq!(trace.jobs.iter().filter(|job| job.run_time.0 == 0).count(), instant, "{file}");
    }
}

#[test]
#[ignore = "needs POLDER_CORPUS"]
fn corpus_spans_widths_and_run_times_are_as_published() {
    for (file, days, single_core_percent, median_run_time) in [
        ("traces/lcg-2005.swf.gz", "11.0", "100.0", 255),
        ("traces/metacentrum-wagap-2013.swf", "89.0", "51.9", 2370),
        ("traces/torque-20130819.acct", "4.9", "65.4", 43),
        ("traces/lapis-htcondor-jobs.csv", "2.7", "100.0", 16_803),
    ] {
        let mut jobs = load(file).jobs;
        let span = jobs[jobs.len() - 1].submitted - jobs[0].submitted;
        assert_eq!(format!("{:.1}", span.0 as f64 / 86_400.0), days, "{file}");
        let single = jobs.iter().filter(|job| job.cores == 1).count() as f64 / jobs.len() as f64;
        assert_eq!(format!("{:.1}", single * 100.0), single_core_percent, "{file}");
        jobs.sort_by_key(|job| job.run_time);
        // The published medians count the skipped records too, which moves the middle by one.
        let middle = &jobs[jobs.len() / 2 - 1..=jobs.len() / 2];
        assert!(middle.iter().any(|job| job.run_time.0 == median_run_time), "{file}: {middle:?}");
    }
}

#[test]
#[ignore = "needs POLDER_CORPUS"]
fn corpus_memory_and_both_condor_forms_agree_with_the_raw_values() {
    let long = load("samples/htcondor/condor_history.long");
    assert_eq!(figures(&long), figures(&load("samples/htcondor/condor_history.json")));
    assert_eq!(figures(&long)[3], (1_798_189_902, 21, 8, 128));
    let sacct = figures(&load("traces/xdmod-phillips.sacct"));
    assert_eq!(sacct[0], (1_482_390_912, 912_426, 12, 31_000));
    assert_eq!(sacct.iter().map(|job| job.3).max(), Some(184_000));
}

#[test]
#[ignore = "needs POLDER_CORPUS"]
fn corpus_lists_of_machines_are_named_as_such() {
    for file in [
        "traces/metacentrum-wagap-2013.swf.machines",
        "traces/lapis-htcondor-pools.csv",
        "ads/ospool-2026-status-any.long.gz",
        "ads/cms-glideins-8.0.4-status.xml",
        "samples/htcondor/condor_status.json",
        "samples/slurm/scontrol-show-nodes-oneline.txt",
        "samples/pbs/torque-2012-pbsnodes-a.txt",
        "samples/pbs/torque6-pbsnodes-x.xml",
    ] {
        let error = read_trace(&corpus(file)).unwrap_err();
        assert!(matches!(error.problem, Problem::Machines), "{error}");
    }
}

#[test]
#[ignore = "needs POLDER_CORPUS"]
fn corpus_queues_are_no_histories() {
    for file in ["ads/testpool-9.7.0-q.json", "ads/chtc-9.9.0-job.long"] {
        let message = read_trace(&corpus(file)).unwrap_err().to_string();
        assert!(message.contains("every record was skipped: still queued or running"), "{message}");
    }
}
