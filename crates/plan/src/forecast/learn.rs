//! Turns finished jobs, and the differences between snapshots, into life tables.
//!
//! A snapshot in which no job has come, started or ended teaches nothing by itself. The time that
//! jobs have survived is counted at the next change, so such cycles cost little and can be skipped.

use std::collections::BTreeMap;

use polder_model::{FinishedJob, JobClass, MachineKind, Name, Node, Seconds, Snapshot, Timestamp};

use super::life_table::LifeTable;
use super::speed::ByPlace;
use super::{FARM, Forecasts, MAX_SCOPES, Scope, Stored};

/// A rented worker reports at least once a minute. A preempted one's ad lingers for longer.
const LATELY: Seconds = Seconds(70);

/// The running jobs of one snapshot.
#[derive(Clone, Debug)]
pub(super) struct RunningJobs {
    at: Timestamp,
    /// When the time that all had survived was last counted.
    counted_at: Timestamp,
    /// Sorted by name.
    nodes: Vec<NodeJobs>,
    waiting_jobs: u64,
    /// The rented workers that were alive with one job. They may end themselves the moment that it
    /// does, and to miss those ends would make every class look longer than it is.
    on_their_last_job: Vec<Name>,
}

#[derive(Clone, Debug)]
struct NodeJobs {
    name: Name,
    place: Place,
    /// Sorted.
    jobs: Vec<SeenJob>,
    /// Of the jobs' starts and records, in any order.
    checksum: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct SeenJob {
    started: Timestamp,
    record: usize,
    /// A job counts only from its first sighting, as those that ended sooner were never seen.
    counted_until: Timestamp,
}

/// What has been seen of each record, before it is added to that record and the wider ones.
type News = BTreeMap<usize, RecordNews>;

#[derive(Default)]
struct RecordNews {
    table: LifeTable,
    started: u32,
    ended: u32,
    by_place: ByPlace,
}

#[derive(Clone, Debug)]
enum Place {
    /// Of a site that rents nothing, and so needs no speeds.
    Anywhere,
    Home,
    Rented {
        kind: MachineKind,
        speed: f64,
    },
}

impl RecordNews {
    /// `add` takes two ages.
    fn note(
        &mut self,
        place: &Place,
        ages: [Seconds; 2],
        add: fn(&mut LifeTable, Seconds, Seconds),
    ) {
        let (kind, speed) = match place {
            Place::Anywhere => return add(&mut self.table, ages[0], ages[1]),
            Place::Home => (None, 1.0),
            Place::Rented { kind, speed } => (Some(kind.clone()), *speed),
        };
        add(&mut self.table, work_done(ages[0], speed), work_done(ages[1], speed));
        let (_, table) =
            self.by_place.tables.entry(kind).or_insert_with(|| (speed, LifeTable::default()));
        add(table, ages[0], ages[1]);
    }
}

impl Forecasts {
    /// Learns from jobs that ended while the loop was not watching. `snapshot` supplies the jobs
    /// that have not ended, without which every class would look too short.
    pub fn learn_history(&mut self, finished: &[FinishedJob], snapshot: &Snapshot) {
        let since = self.learned_until.unwrap_or_default();
        let mut news = News::new();
        for job in finished.iter().filter(|job| job.ended > since) {
            let news = news.entry(self.record_for(Scope::Batch(job.class.clone()))).or_default();
            news.table.ended(since - (job.ended - job.run_time), job.run_time);
            news.ended += 1;
        }
        let mut running = self.follow(None, snapshot, &mut news);
        running
            .nodes
            .iter_mut()
            .flat_map(|node| &mut node.jobs)
            .for_each(|job| job.counted_until = since);
        running.count_survival(&mut news);
        // History does not say where its jobs ran, and those that still run would look long without them.
        news.values_mut().for_each(|news| news.by_place = ByPlace::default());
        self.absorb(news, running);
    }

    /// Learns from the jobs that have ended or grown older since the last snapshot. If that was
    /// more than `longest_gap` ago, when they ended is too uncertain, and nothing is learned.
    pub fn learn(&mut self, snapshot: &Snapshot, longest_gap: Seconds) {
        let is_recent = |before: &RunningJobs| {
            (Seconds(1)..=longest_gap).contains(&(snapshot.taken_at - before.at))
        };
        let (before, mut news) = (self.last_seen.take().filter(is_recent), News::new());
        let waiting_before = before.as_ref().map(|before| before.waiting_jobs);
        let mut running = self.follow(before, snapshot, &mut news);
        let has_changed = !news.is_empty() || waiting_before != Some(running.waiting_jobs);
        if has_changed && (running.at - running.counted_at) * 3 >= longest_gap {
            running.count_survival(&mut news);
        }
        self.absorb(news, running);
    }

    /// Does all that [`Self::learn`] would with the last snapshot, taken again.
    pub fn note_unchanged(&mut self, now: Timestamp) {
        self.learned_until = Some(now);
        self.last_seen.iter_mut().for_each(|running| running.at = now);
    }

    fn follow(
        &mut self,
        before: Option<RunningJobs>,
        snapshot: &Snapshot,
        news: &mut News,
    ) -> RunningJobs {
        let now = snapshot.taken_at;
        let mut records = vec![None; snapshot.job_classes.len()];
        let mut record_of = |class: Option<u32>| match class
            .and_then(|class| records.get_mut(class as usize).zip(Some(class)))
        {
            Some((record, class)) => {
                *record.get_or_insert_with(|| self.record_of(&snapshot.job_classes[class as usize]))
            }
            None => FARM,
        };
        let (then, counted_at) =
            before.as_ref().map_or((now, now), |before| (before.at, before.counted_at));
        let halfway = then + Seconds((now - then).0 / 2);
        let (mut earlier, last_jobs) =
            before.map(|before| (before.nodes, before.on_their_last_job)).unwrap_or_default();
        for name in last_jobs
            .iter()
            .filter(|name| snapshot.gaps.is_empty() && snapshot.node(name).is_none())
        {
            if let Ok(position) = earlier.binary_search_by(|node| node.name.cmp(name)) {
                earlier[position].replace_jobs(Vec::new(), halfway, news);
            }
        }
        let vanished = earlier.iter().filter(|it| {
            matches!(it.place, Place::Rented { .. })
                && !snapshot.node(&it.name).is_some_and(Node::is_open)
        });
        for job in vanished.flat_map(|node| &node.jobs) {
            news.entry(job.record).or_default().by_place.lost += 1.0;
        }
        let mut earlier = earlier.into_iter().peekable();
        let mut nodes = Vec::with_capacity(snapshot.nodes.len());
        // Jobs on a closed node may have been evicted, which says nothing of their run time.
        let rented: BTreeMap<_, _> =
            snapshot.cloud.workers.iter().map(|it| (it.node, it)).collect();
        for (position, node) in snapshot.nodes.iter().enumerate().filter(|it| it.1.is_open()) {
            let place = match rented.get(&position) {
                Some(worker) => Place::Rented { kind: worker.kind.clone(), speed: worker.speed },
                None if snapshot.cloud.offers.is_empty() => Place::Anywhere,
                None => Place::Home,
            };
            // The jobs of a node that has vanished are unknown, not ended.
            while earlier
                .next_if(|other| other.name != node.name && other.name < node.name)
                .is_some()
            {}
            let checksum = checksum(node, &mut record_of);
            let mut jobs = || {
                let seen = node.running.iter().map(|job| SeenJob {
                    started: job.started,
                    record: record_of(job.class),
                    counted_until: now,
                });
                let mut jobs: Vec<SeenJob> = seen.collect();
                jobs.sort_unstable();
                jobs
            };
            nodes.push(match earlier.next_if(|other| other.name == node.name) {
                Some(mut known) => {
                    if known.checksum != checksum {
                        known.replace_jobs(jobs(), halfway, news);
                    }
                    NodeJobs { place, checksum, ..known }
                }
                None => NodeJobs { name: node.name.clone(), place, jobs: jobs(), checksum },
            });
        }
        let alive = snapshot.cloud.workers.iter().filter(|worker| now - worker.heard_at <= LATELY);
        let alive = alive.filter_map(|worker| snapshot.nodes.get(worker.node));
        let on_their_last_job =
            alive.filter(|node| node.running.len() == 1).map(|node| node.name.clone()).collect();
        let waiting_jobs =
            snapshot.demand.iter().fold(0, |sum, demand| demand.count.wrapping_add(sum));
        RunningJobs { at: now, counted_at, nodes, waiting_jobs, on_their_last_job }
    }

    fn record_of(&mut self, class: &JobClass) -> usize {
        self.batches
            .get(class)
            .copied()
            .unwrap_or_else(|| self.record_for(Scope::Batch(class.clone())))
    }

    fn absorb(&mut self, mut news: News, running: RunningJobs) {
        let mut changed = Vec::new();
        // Backwards, so that each record has its narrower records' news before its own turn.
        while let Some((position, own)) = news.pop_last() {
            let jobs = own.started.max(own.ended);
            let record = &mut self.records[position];
            record.by_place.absorb(own.by_place, &mut self.speeds, running.at);
            record.table.absorb(&own.table, jobs);
            record.tail.absorb(&own.table);
            record.last_news = running.at;
            // Jobs that merely grow older are news too, but slow news.
            record.unused_news += jobs as f32 + 0.003 * record.evidence.max(1.0);
            changed.push(position);
            if let Some(wider) = record.wider {
                let wider = news.entry(wider).or_default();
                wider.table.add(&own.table);
                wider.started += own.started;
                wider.ended += own.ended;
            }
        }
        for position in changed.into_iter().rev() {
            let record = &self.records[position];
            if record.curve.is_none() || record.unused_news >= 0.06 * record.evidence.max(1.0) {
                self.tabulate(position);
            }
        }
        self.learned_until = Some(running.at);
        self.last_seen = Some(running);
        if self.records.len() > MAX_SCOPES {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        let mut stored = Stored::from(std::mem::take(self));
        // A wider record is never older than its narrower ones, and the sort is stable.
        stored.records.sort_by_key(|record| std::cmp::Reverse(record.last_news));
        stored.records.truncate(MAX_SCOPES * 3 / 4);
        *self = stored.into();
    }
}

impl RunningJobs {
    fn count_survival(&mut self, news: &mut News) {
        self.counted_at = self.at;
        for node in &mut self.nodes {
            for job in node.jobs.iter_mut().filter(|job| job.counted_until < self.at) {
                let ages = [job.counted_until, self.at].map(|at| at - job.started);
                news.entry(job.record).or_default().note(&node.place, ages, LifeTable::survived);
                job.counted_until = self.at;
            }
        }
    }
}

impl NodeJobs {
    /// Those that are gone are taken to have ended at `ended_at`.
    fn replace_jobs(&mut self, mut jobs: Vec<SeenJob>, ended_at: Timestamp, news: &mut News) {
        let identity = |job: &SeenJob| (job.started, job.record);
        let mut later = jobs.iter_mut().peekable();
        for job in &self.jobs {
            while let Some(new) = later.next_if(|other| identity(other) < identity(job)) {
                news.entry(new.record).or_default().started += 1;
            }
            if let Some(same) = later.next_if(|other| identity(other) == identity(job)) {
                same.counted_until = job.counted_until;
            } else {
                let ages = [job.counted_until, ended_at].map(|at| at - job.started);
                let news = news.entry(job.record).or_default();
                news.note(&self.place, ages, LifeTable::ended);
                news.ended += 1;
            }
        }
        later.for_each(|new| news.entry(new.record).or_default().started += 1);
        self.jobs = jobs;
    }
}

fn checksum(node: &Node, record_of: &mut impl FnMut(Option<u32>) -> usize) -> u64 {
    node.running.iter().fold(0, |sum: u64, job| {
        let mixed = (job.started.0 as u64 ^ (record_of(job.class) as u64 + 1) << 40)
            .wrapping_mul(0x9E37_79B9_7F4A_7C15);
        sum.wrapping_add((mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9))
    })
}

/// Run times are learned as they would be on the farm's own cores.
#[inline]
pub(crate) fn work_done(time: Seconds, speed: f64) -> Seconds {
    if speed == 1.0 { time } else { Seconds((time.0 as f64 * speed) as i64) }
}
