//! What an administrator needs nodes emptied for, and what that costs under polder or a rival.

use polder_model::{DowntimeCause, Seconds, Timestamp};
use polder_plan::{DrainRequest, RollOrder};

use crate::{Manager, Setup, SimError, simulate};

/// It begins with the counted time.
#[derive(Clone, Copy, Debug)]
pub enum Works {
    /// The whole farm must be empty for a moment, at the end of each such stretch of time.
    Downtimes { every: Seconds, notice: Seconds },
    /// Each node has a command run while it is empty.
    Roll { max: u32 },
    /// Those of the setup's `[[power.caps]]`.
    Caps,
}

#[derive(Clone, Debug, Default)]
pub struct WorksOutcome {
    /// The free cores, awake or not, that waiting jobs could have used.
    pub idle_core_hours: f64,
    /// The jobs that were running when a downtime began.
    pub overruns: u64,
    pub jobs_killed: u64,
    /// How long a roll took, if it ended.
    pub took: Option<Seconds>,
    pub most_nodes_at_once: usize,
    /// What the farm drew above its caps.
    pub kwh_over_caps: f64,
}

impl Works {
    /// When each downtime is announced, and when it is.
    pub(crate) fn downtimes(self, setup: &Setup) -> Vec<(Timestamp, Timestamp)> {
        let Self::Downtimes { every, notice } = self else { return Vec::new() };
        let moments = (1..).map(|number| setup.counted.from + every * number);
        moments.take_while(|at| *at < setup.end).map(|at| (at - notice, at)).collect()
    }

    /// The next comes last.
    pub(crate) fn requests(self, setup: &Setup) -> Vec<(Timestamp, DrainRequest)> {
        let hosts = || setup.farm.nodes().iter().map(|node| node.name.clone()).collect();
        if let Self::Roll { max } = self {
            let (command, health) = (vec!["reboot".into()], Vec::new());
            let order = RollOrder {
                max,
                by: None,
                command,
                health,
                max_failures: 1,
                timeout_s: Seconds::hours(1),
                settle_s: Seconds(0),
            };
            return vec![(setup.counted.from, DrainRequest::Roll { hosts: hosts(), order })];
        }
        let drain = |by: Timestamp| DrainRequest::Drain {
            hosts: hosts(),
            by: Some(by),
            until: Some(by + setup.scheduler.cycle),
            reason: "".into(),
        };
        self.downtimes(setup).into_iter().rev().map(|(asked, by)| (asked, drain(by))).collect()
    }
}

/// The start, end and limit of each capped stretch of the counted time.
pub(crate) fn caps(setup: &Setup) -> Vec<(Timestamp, Timestamp, f64)> {
    let power = &setup.levers.power;
    let each = power.caps.iter().flat_map(|cap| {
        let calendars = cap.during.iter().filter_map(|name| power.calendars.get(name));
        let spans = calendars
            .flat_map(|calendar| calendar.spans(setup.start, setup.end + Seconds::days(2)));
        spans.filter_map(|(from, until)| Some((from, until, cap.max_watts?)))
    });
    each.collect()
}

/// Plays `manager.works`.
pub fn play_works(setup: &Setup, manager: &Manager, seed: u64) -> Result<WorksOutcome, SimError> {
    let mut downtimes = manager.works.map(|works| works.downtimes(setup)).unwrap_or_default();
    downtimes.reverse();
    let (mut outcome, caps, hours) =
        (WorksOutcome::default(), caps(setup), setup.scheduler.cycle.0 as f64 / 3600.0);
    let measures = simulate(setup, manager, seed, &mut |moment| {
        let (site, now) = (moment.site, moment.site.now);
        if !setup.counted.contains(now) {
            return;
        }
        outcome.idle_core_hours += site.cores_kept_from_jobs() as f64 * hours;
        if let Some((_, at)) = downtimes.pop_if(|(_, at)| *at <= now) {
            let slots = site.workers.iter().flat_map(|worker| &worker.slots);
            outcome.overruns += slots
                .filter(|slot| slot.is_first && slot.started < at && slot.ends > at)
                .count() as u64;
        }
        let in_roll = site
            .workers
            .iter()
            .filter(|worker| worker.downtimes.iter().any(|it| it.cause == DowntimeCause::Roll))
            .count();
        outcome.most_nodes_at_once = outcome.most_nodes_at_once.max(in_roll);
        let rebooted = site.commands.keys().filter(|id| id.ends_with("-command")).count();
        if in_roll == 0 && rebooted == setup.farm.nodes().len() {
            outcome.took.get_or_insert(now - setup.counted.from);
        }
        if let Some((.., most)) =
            caps.iter().find(|(from, until, _)| (*from..*until).contains(&now))
        {
            outcome.kwh_over_caps += (site.meter.watts() - most).max(0.0) * hours / 1000.0;
        }
    })?;
    Ok(WorksOutcome { jobs_killed: measures.jobs_killed, ..outcome })
}
