//! Finds the jobs that have started since the last listing.

use std::collections::HashSet;

use polder_model::Name;

use super::{Job, Stage};

/// The jobs that have started and are still listed, each by its id and its task.
#[derive(Default)]
pub(super) struct Starts(Option<HashSet<(Name, Box<str>)>>);

impl Starts {
    /// The cores of each start that no earlier listing showed. The first only begins the count.
    pub fn news(&mut self, jobs: &[Job]) -> Vec<u32> {
        let (mut started, mut news) = (HashSet::new(), Vec::new());
        for job in jobs {
            let cores = match &job.stage {
                Stage::Running(run) => {
                    Some(run.places.iter().map(|(_, size)| size.cores).fold(0, u32::saturating_add))
                }
                Stage::Ended { cores } => *cores,
                _ => continue,
            };
            let key = (job.id.clone(), job.tasks.clone());
            let is_new = self.0.as_ref().is_some_and(|earlier| !earlier.contains(&key));
            news.extend(cores.filter(|_| is_new));
            // While a job is being cleaned up, Slurm may not say that it ran.
            if cores.is_some() || !is_new {
                started.insert(key);
            }
        }
        self.0 = Some(started);
        news
    }
}
