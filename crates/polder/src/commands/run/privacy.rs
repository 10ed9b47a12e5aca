//! Shows other accounts no more than the batch system would.

use std::process::Command;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use polder_control::Batch;
use polder_web::{Audience, Board};
use tracing::{info, warn};

use super::{Flags, Loop};
use crate::config::Config;

/// A site can change its mind without telling polder.
const ASK_EVERY: Duration = Duration::from_secs(60);

pub(super) struct Privacy {
    /// What the config says, if anything.
    is_private: Option<bool>,
    readers: Vec<u32>,
    /// When the batch system was last asked, and whether it was public.
    answer: Option<(Instant, bool)>,
}

impl Privacy {
    pub fn new(config: &Config) -> Result<Self> {
        let own = [0, rustix::process::geteuid().as_raw()].map(Ok);
        let readers = config.dashboard.readers.iter().map(|name| user_id(name)).chain(own);
        Ok(Self {
            is_private: config.private,
            readers: readers.collect::<Result<_>>()?,
            answer: None,
        })
    }

    /// Until the batch system has answered, the jobs are taken to be private.
    pub fn enforce(&self, controller: &mut Loop, board: &Board) {
        let is_everyone = self.is_private.map_or(self.answer.is_some_and(|it| it.1), |it| !it);
        board.admit(Audience { is_everyone, accounts: self.readers.clone() });
        if let Err(error) = controller.journal_mut().set_public(is_everyone) {
            warn!("cannot set who may read the journal: {error}");
        }
    }

    /// A refusal can be told from a fault only while all of the batch system answers polder.
    pub fn follow(&mut self, controller: &mut Loop, board: &Board, flags: &Flags) {
        let is_due = self.answer.is_none_or(|(at, _)| at.elapsed() >= ASK_EVERY);
        if self.is_private.is_some() || !is_due || !controller.report().sees_all_jobs() {
            return;
        }
        let is_public = controller.batch_mut().is_public();
        // A question that was cut short has no answer.
        if flags.interrupt.load(Ordering::SeqCst) {
            return;
        }
        let earlier = self.answer.replace((Instant::now(), is_public));
        if !is_public && earlier.is_none_or(|(_, was_public)| was_public) {
            info!(
                "the batch system does not show everyone all jobs, so the journal is closed to other \
                 accounts, and the dashboard to all but dashboard.readers"
            );
        }
        self.enforce(controller, board);
    }
}

/// `id` also knows the accounts of a site's directory.
fn user_id(name: &str) -> Result<u32> {
    let answer =
        Command::new("/usr/bin/id").args(["-u", "--", name]).output().context("cannot run id")?;
    let id = String::from_utf8_lossy(&answer.stdout).trim().parse().ok();
    id.with_context(|| format!("dashboard.readers: this host has no account {name:?}; correct it"))
}
