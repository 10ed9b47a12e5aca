//! Fits a trace to a farm: on how many nodes each job runs, or why it cannot.

use std::collections::BTreeMap;

use polder_model::Resources;
use rustc_hash::FxHashMap;

use crate::{Format, Problem, SkipReason, Trace, TraceError};

impl Trace {
    /// Gives each job its number of nodes, and skips those that `nodes` could not run. A node with
    /// no memory figure has no limit.
    ///
    /// A job of several nodes gets more if the farm's are smaller. One whose nodes the trace does not
    /// count gets the fewest that hold it if it `may_span` them, as all of a parallel workload's may.
    ///
    /// If no job would be left, this fails and leaves the trace as it was.
    pub fn fit_to(&mut self, nodes: &[Resources], may_span: bool) -> Result<(), TraceError> {
        let largest_node = *nodes.iter().max().ok_or(Problem::NoNodes)?;
        let mut farm = BTreeMap::<Resources, u32>::new();
        for node in nodes {
            let memory_mib = if node.memory_mib == 0 { u32::MAX } else { node.memory_mib };
            *farm.entry(Resources { memory_mib, ..*node }).or_default() += 1;
        }
        let may_span = may_span || self.format == Format::Swf;
        let mut fits = FxHashMap::default();
        for job in &self.jobs {
            fits.entry((job.size(), job.nodes)).or_insert_with(|| {
                let spans = job.nodes > 1 || (job.nodes == 0 && may_span);
                let most = if spans { job.cores.min(nodes.len() as u32) } else { 1 };
                fewest_nodes(job.size(), job.nodes.max(1), most, &farm)
            });
        }
        if fits.values().all(Result::is_err) {
            return Err(match fits.keys().min() {
                Some((narrowest_job, _)) => {
                    Problem::NothingFits { narrowest_job: *narrowest_job, largest_node }.into()
                }
                None => Problem::NoJobs(Box::new(self.skipped.clone())).into(),
            });
        }
        self.jobs.retain_mut(|job| match fits[&(job.size(), job.nodes)] {
            Ok(nodes) => {
                job.nodes = nodes;
                true
            }
            Err(reason) => {
                self.skipped.add_for_size(reason, job);
                false
            }
        });
        self.renumber_classes();
        Ok(())
    }
}

/// `farm` has the number of nodes of each size.
fn fewest_nodes(
    size: Resources,
    least: u32,
    most: u32,
    farm: &BTreeMap<Resources, u32>,
) -> Result<u32, SkipReason> {
    let fewest = |size: Resources| {
        let mut nodes = least;
        // With more nodes the parts shrink, but only these counts can make another size of node fit.
        let mut counts: Vec<u32> = farm.keys().filter_map(|node| size.parts_for(*node)).collect();
        counts.sort_unstable();
        counts.into_iter().find_map(|count| {
            nodes = nodes.max(count);
            let fitting = farm.iter().filter(|(node, _)| size.part(0, nodes).fits_in(**node));
            (nodes <= most.min(fitting.map(|(_, count)| count).sum())).then_some(nodes)
        })
    };
    fewest(size).ok_or_else(|| {
        match [Resources::new(size.cores, 0), Resources { gpus: 0, ..size }].map(fewest) {
            [None, _] => SkipReason::TooWide,
            [_, None] => SkipReason::TooMuchMemory,
            _ => SkipReason::TooManyGpus,
        }
    })
}
