//! Writes the log: each action, and each problem once rather than in every cycle.

use std::collections::BTreeSet;
use std::mem::{Discriminant, discriminant};

use polder_model::{Fate, Reason, count, printable};
use tracing::{Level, debug, error, info, warn};

use crate::Report;

/// Users can make up new function names without end; past this, notices are no longer logged.
const MAX_NOTICES: usize = 1000;

#[derive(Default)]
pub(crate) struct Announcer {
    notices: BTreeSet<String>,
    gaps: BTreeSet<String>,
    faults: BTreeSet<String>,
    obstacles: Vec<Discriminant<Fate>>,
}

impl Announcer {
    pub fn announce(&mut self, report: &Report) {
        if !tracing::enabled!(Level::ERROR) {
            return;
        }
        for notice in &report.notices {
            if self.notices.len() < MAX_NOTICES && self.notices.insert(notice.clone()) {
                warn!("{}", printable(notice));
            }
        }

        let gaps: BTreeSet<String> = report.gaps.iter().map(ToString::to_string).collect();
        for gap in gaps.difference(&self.gaps) {
            warn!("the data is stale, so nothing will be removed: {gap}");
        }
        if gaps.is_empty() && !self.gaps.is_empty() {
            info!("the data is whole again");
        }
        self.gaps = gaps;

        let would = if report.acting { "" } else { "would " };
        for decision in &report.actions {
            match decision.reason {
                Reason::Renewal => debug!("{would}{decision}"),
                _ => info!("{would}{decision}"),
            }
        }

        let faults: BTreeSet<String> = report.faults.iter().cloned().collect();
        faults.difference(&self.faults).for_each(|fault| error!("{}", printable(fault)));
        self.faults = faults;
        self.announce_obstacles(report);
    }

    /// Says when jobs begin to wait for a reason that an administrator could mend.
    fn announce_obstacles(&mut self, report: &Report) {
        let mut obstacles = Vec::new();
        for waiting in &report.waiting {
            let kind = discriminant(&waiting.fate);
            let can_be_mended = matches!(
                waiting.fate,
                Fate::NoMatch | Fate::CannotHold { .. } | Fate::BackedOff { .. }
            );
            if can_be_mended && !obstacles.contains(&kind) {
                obstacles.push(kind);
                if !self.obstacles.contains(&kind) {
                    let jobs = count(waiting.count, "job");
                    warn!(
                        "{jobs} of {} ({}) must wait: {}",
                        waiting.class, waiting.request, waiting.fate
                    );
                }
            }
        }
        self.obstacles = obstacles;
    }
}
