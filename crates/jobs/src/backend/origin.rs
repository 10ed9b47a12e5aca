//! Where a job was submitted, and what it took from the environment there.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub type Variables = BTreeMap<String, String>;

/// Stored with a job, so that a later command or monitor acts as its submitter would have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub host: String,
    /// The name of the schedd, or of the Slurm cluster.
    pub queue: String,
    /// The settings by which the batch system's tools found that queue.
    pub lookup: Variables,
    /// For each submission to the queue, by the variable or config key that gave them.
    pub options: Variables,
    /// For each section.
    pub environment: Variables,
}

impl Origin {
    pub fn of_this_host() -> Self {
        Self { host: host_name(), ..Self::default() }
    }

    /// For a queue that gives a section no environment of its own. As on any worker, the section
    /// gets next to nothing of its user's.
    pub fn with_environment(self) -> Self {
        Self { environment: variables(&["PATH", "HOME", "USER"]), ..self }
    }

    pub fn is_this_host(&self) -> bool {
        self.host == host_name()
    }
}

fn host_name() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().into()
}

/// Those of this process that are set and not empty.
pub(crate) fn variables(names: &[&str]) -> Variables {
    let read = |name: &&str| Some(((*name).to_owned(), std::env::var(name).ok()?));
    names.iter().filter_map(read).filter(|(_, value)| !value.is_empty()).collect()
}
