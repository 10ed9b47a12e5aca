//! Fitting a trace to a farm.

use polder_model::Resources;
use polder_traces::SkipReason::*;

use crate::{read, skips};

const JOBS: &str =
    "submit,runtime,cores,memory_gb\n9,60,64,1\n2,60,16,48\n3,60,4,48\n4,60,32,\n1,60,40,1\n";

#[test]
fn a_job_needs_its_cores_and_memory_on_one_node() {
    let mut trace = read(JOBS);
    trace.fit_to(&[Resources::new(32, 32_768), Resources::new(8, 65_536)], false).unwrap();
    let cores = trace.jobs.iter().map(|job| trace.classes[job.class as usize].cores);
    assert_eq!(cores.collect::<Vec<_>>(), [4, 32]);
    assert_eq!(trace.classes.len(), 2);
    assert_eq!(skips(&trace), [(TooWide, 2, 2), (TooMuchMemory, 1, 3)]);
}

#[test]
fn a_node_with_no_memory_figure_has_no_limit() {
    let mut trace = read(JOBS);
    trace.fit_to(&[Resources::new(16, 0), Resources::new(64, 1024)], false).unwrap();
    assert_eq!((trace.jobs.len(), trace.skipped.total()), (5, 0));
}

#[test]
fn a_farm_that_no_job_fits_is_an_error_and_changes_nothing() {
    let mut trace = read(JOBS);
    assert_eq!(
        trace.fit_to(&[Resources::new(1, 0), Resources::new(2, 0)], false).unwrap_err().to_string(),
        "no job fits the farm: the narrowest job needs 4 cores with 48 GiB and the largest node \
         has 2 cores. Give a farm with larger nodes"
    );
    assert!(trace.fit_to(&[], false).unwrap_err().to_string().contains("no nodes"));
    assert_eq!(trace, read(JOBS));
}

#[test]
fn a_job_spans_the_fewest_nodes_that_hold_it_where_it_may() {
    let jobs = "submit,runtime,cores,nodes,gpus\n1,60,20,,\n2,60,20,1,\n3,60,4,2,\n4,60,24,2,\n5,60,40,,\n6,60,2,1,3\n7,60,2,2,3\n";
    let farm = [Resources { gpus: 2, ..Resources::new(8, 0) }; 3];
    for (may_span, nodes, too_wide) in [(true, &[3, 2, 3, 2][..], 2), (false, &[2, 3, 2], 3)] {
        let mut trace = read(jobs);
        trace.fit_to(&farm, may_span).unwrap();
        assert_eq!(Vec::from_iter(trace.jobs.iter().map(|job| job.nodes)), nodes);
        assert_eq!(
            Vec::from_iter(skips(&trace).iter().map(|skip| (skip.0, skip.1))),
            [(TooWide, too_wide), (TooManyGpus, 1)]
        );
    }
}
