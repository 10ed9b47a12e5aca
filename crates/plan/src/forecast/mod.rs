//! Run-time forecasts for each class of job, learned from history and from what the loop sees.
//!
//! Declared run times are commonly ten to a thousand times too long, so they are only an upper bound. A batch
//! that little is known of borrows from its owner's other jobs, and those from the whole farm's.

mod curve;
mod learn;
mod life_table;
mod ratio;
mod speed;
mod tail;

use std::collections::BTreeMap;

use polder_model::{JobClass, RunningJob, Seconds, Snapshot, Timestamp};
use serde::{Deserialize, Serialize};

pub(crate) use curve::{Curve, HORIZONS, LANES, Lanes, SPANS, over_time, value_at};
pub(crate) use learn::work_done;
use life_table::{BANDS, LifeTable};
pub(crate) use ratio::{ByKind, Ratio, Weights};
use tail::Tail;

/// Backfill and inheritance rely on a forecast only once it rests on this many finished jobs.
const TRUSTED_FROM: f32 = 15.0;
/// Bounds memory at about 12 kB a class. Past it, the classes not seen for longest are dropped.
const MAX_SCOPES: usize = 10_000;
/// A batch system takes some minutes to end a job at its limit.
const TIME_TO_KILL: Seconds = Seconds::minutes(5);
/// To end in each band of ages, which leaves a quarter of the jobs with each doubling.
const LEAST_CHANCE_WHEN_OLD: f32 = 0.3;
/// The position of the whole farm's record.
const FARM: usize = 0;

/// What has been learned about run times.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Forecasts {
    /// A record comes after the wider one that it borrows from.
    records: Vec<Record>,
    /// The positions of the records of each scope but the farm.
    owners: BTreeMap<JobClass, usize>,
    batches: BTreeMap<JobClass, usize>,
    learned_until: Option<Timestamp>,
    last_seen: Option<learn::RunningJobs>,
    pub(crate) speeds: ByKind,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scope {
    Farm,
    /// Every batch of this owner, group and width; the class's batch name is empty.
    Owner(JobClass),
    Batch(JobClass),
}

impl Scope {
    fn wider(&self) -> Option<Scope> {
        match self {
            Scope::Farm => None,
            Scope::Owner(_) => Some(Scope::Farm),
            Scope::Batch(class) => {
                Some(Scope::Owner(JobClass { batch: "".into(), ..class.clone() }))
            }
        }
    }
}

#[derive(Clone, Debug)]
struct Record {
    scope: Scope,
    wider: Option<usize>,
    table: LifeTable,
    tail: Tail,
    last_news: Timestamp,
    by_place: speed::ByPlace,
    /// What follows is derived from the table, and lags it a little to save work.
    evidence: f32,
    chances: [f32; BANDS],
    curve: Option<Curve>,
    unused_news: f32,
}

impl Default for Forecasts {
    fn default() -> Self {
        Stored::default().into()
    }
}

impl Forecasts {
    /// The time up to which jobs have been learned; history is needed only after it.
    pub fn learned_until(&self) -> Option<Timestamp> {
        self.learned_until
    }

    /// The mean run time of a new job of this class, if enough is known to rely on it.
    pub fn mean_run_time(&self, class: &JobClass) -> Option<Seconds> {
        let forecast = self.of_class(class);
        forecast.trusted.then(|| Seconds(forecast.curve.mean_run_time() as i64))
    }

    pub(crate) fn outlook(&self, snapshot: &Snapshot, now: Timestamp) -> Outlook<'_> {
        Outlook {
            by_class: snapshot.job_classes.iter().map(|class| self.of_class(class)).collect(),
            any_job: self.of_record(FARM),
            speeds: &self.speeds,
            now,
        }
    }

    fn of_class(&self, class: &JobClass) -> Forecast<'_> {
        let of_owner = || self.owners.get(&JobClass { batch: "".into(), ..class.clone() });
        let record = self.batches.get(class).or_else(of_owner).copied().unwrap_or(FARM);
        // The farm's jobs as a whole say too little about this owner's.
        let mut lineage = self.lineage(record).filter(|record| *record != FARM);
        let trusted = lineage.any(|record| self.records[record].evidence >= TRUSTED_FROM);
        Forecast { trusted, ..self.of_record(record) }
    }

    fn of_record(&self, record: usize) -> Forecast<'_> {
        let curve = self.lineage(record).find_map(|record| self.records[record].curve.as_ref());
        Forecast {
            curve: curve.expect("the farm's record always has a curve"),
            trusted: self.records[record].evidence >= TRUSTED_FROM,
            record: &self.records[record],
        }
    }

    fn lineage(&self, record: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(record), |record| self.records[*record].wider)
    }

    fn record_for(&mut self, scope: Scope) -> usize {
        let known = match &scope {
            Scope::Farm => self.records.first().map(|_| &FARM),
            Scope::Owner(class) => self.owners.get(class),
            Scope::Batch(class) => self.batches.get(class),
        };
        if let Some(record) = known {
            return *record;
        }
        let wider = scope.wider().map(|wider| self.record_for(wider));
        match &scope {
            Scope::Farm => None,
            Scope::Owner(class) => self.owners.insert(class.clone(), self.records.len()),
            Scope::Batch(class) => self.batches.insert(class.clone(), self.records.len()),
        };
        self.records.push(Record {
            scope,
            wider,
            table: LifeTable::default(),
            tail: Tail::default(),
            last_news: Timestamp::default(),
            by_place: Default::default(),
            evidence: 0.0,
            chances: wider.map_or([0.0; BANDS], |wider| self.records[wider].chances),
            curve: None,
            unused_news: 0.0,
        });
        self.records.len() - 1
    }

    fn tabulate(&mut self, position: usize) {
        let prior = match self.records[position].wider {
            Some(wider) => self.records[wider].chances,
            None => self.records[position].table.default_chances(),
        };
        let record = &mut self.records[position];
        record.evidence = record.table.evidence();
        record.chances = record.table.chances(&prior);
        record.curve = Some(Curve::new(&record.chances));
        record.unused_news = 0.0;
    }
}

/// The form in which forecasts are kept across restarts.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    learned_until: Option<Timestamp>,
    records: Vec<StoredRecord>,
    #[serde(default)]
    speeds: ByKind,
}

#[derive(Serialize, Deserialize)]
struct StoredRecord {
    scope: Scope,
    last_news: Timestamp,
    table: LifeTable,
    #[serde(default)]
    tail: Tail,
}

impl From<Forecasts> for Stored {
    fn from(forecasts: Forecasts) -> Self {
        let store = |Record { scope, last_news, table, tail, .. }| StoredRecord {
            scope,
            last_news,
            table,
            tail,
        };
        Stored {
            learned_until: forecasts.learned_until,
            records: forecasts.records.into_iter().map(store).collect(),
            speeds: forecasts.speeds,
        }
    }
}

impl From<Stored> for Forecasts {
    fn from(stored: Stored) -> Self {
        let mut forecasts = Forecasts {
            records: Vec::new(),
            owners: BTreeMap::new(),
            batches: BTreeMap::new(),
            learned_until: stored.learned_until,
            last_seen: None,
            speeds: stored.speeds,
        };
        forecasts.record_for(Scope::Farm);
        for stored in stored.records.into_iter().filter(|record| record.table.is_sound()) {
            let position = forecasts.record_for(stored.scope);
            forecasts.records[position].tail =
                stored.tail.if_sound().unwrap_or_else(|| Tail::of(&stored.table));
            forecasts.records[position].table = stored.table;
            forecasts.records[position].last_news = stored.last_news;
        }
        (0..forecasts.records.len()).for_each(|position| forecasts.tabulate(position));
        forecasts
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Forecast<'a> {
    pub curve: &'a Curve,
    pub trusted: bool,
    record: &'a Record,
}

impl Forecast<'_> {
    /// The time within which this share of new jobs ends.
    pub fn ended_within(&self, share: f32) -> f32 {
        self.record.tail.ended_within(share, &self.record.chances)
    }

    /// The same for a share so near to all that few classes have had enough jobs to show it. A class
    /// that is known thins out past its longest job, where otherwise it would go on as the farm's do.
    pub fn nearly_all_ended_within(&self, share: f32) -> f32 {
        let mut running = 1.0;
        let prior = self.record.chances.map(|chance| {
            let is_old = self.trusted && running < 0.5;
            running *= 1.0 - chance;
            if is_old { chance.max(LEAST_CHANCE_WHEN_OLD) } else { chance }
        });
        self.record.tail.ended_within(share, &prior)
    }
}

/// The forecasts for the jobs of one snapshot.
pub(crate) struct Outlook<'a> {
    by_class: Vec<Forecast<'a>>,
    any_job: Forecast<'a>,
    pub speeds: &'a ByKind,
    now: Timestamp,
}

impl<'a> Outlook<'a> {
    #[inline]
    pub fn of_class(&self, class: Option<u32>) -> Forecast<'a> {
        class.and_then(|class| self.by_class.get(class as usize).copied()).unwrap_or(self.any_job)
    }

    /// The chance that a running job has ended by each horizon.
    #[inline]
    pub fn ended_by(&self, job: &RunningJob) -> Lanes {
        let forecast = *self.of_class(job.class).curve.ended_by(self.now - job.started);
        match self.limit(job).map(|end| end - self.now) {
            Some(left) => std::array::from_fn(|lane| {
                if HORIZONS[lane] > left.0 as f32 { 1.0 } else { forecast[lane] }
            }),
            None => forecast,
        }
    }

    /// The same for one moment, more exactly.
    pub fn chance_to_end(&self, job: &RunningJob, by: Timestamp) -> f64 {
        if by > self.now && self.limit(job).is_some_and(|end| end <= by) {
            return 1.0;
        }
        let curve = self.of_class(job.class).curve;
        let [then, now] = [by.max(self.now), self.now].map(|at| curve.outlasting(at - job.started));
        1.0 - then / now
    }

    /// A job that is well past its limit shows that the limit is not enforced.
    #[inline]
    fn limit(&self, job: &RunningJob) -> Option<Timestamp> {
        job.ends_by.filter(|end| *end + TIME_TO_KILL > self.now)
    }

    /// Whether forecasts rest on this farm's jobs, and so are worth showing to people.
    pub fn has_history(&self) -> bool {
        self.any_job.trusted
    }
}
