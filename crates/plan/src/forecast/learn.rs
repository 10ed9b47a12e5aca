//! Turns finished jobs, and the differences between snapshots, into life tables.

use polder_model::{FinishedJob, JobClass, Name, Seconds, Snapshot, Timestamp};

use super::life_table::LifeTable;
use super::{FARM, Forecasts, MAX_SCOPES, Scope, Stored};

/// A rented worker reports at least once a minute. A preempted one's ad lingers for longer.
const LATELY: Seconds = Seconds(70);

type Start = (Timestamp, usize);

/// The running jobs of one snapshot: for each node, its speed, and their start times and records,
/// sorted.
#[derive(Clone, Debug)]
pub(super) struct RunningJobs {
    at: Timestamp,
    nodes: Vec<(Name, f64, Vec<Start>)>,
    /// The rented workers that were alive with one job. They may end themselves the moment that it
    /// does, and to miss those ends would make every class look longer than it is.
    on_their_last_job: Vec<Name>,
}

/// What has been seen of each record, before it is added to that record and the wider ones.
#[derive(Default)]
struct News(Vec<Option<RecordNews>>);

#[derive(Default)]
struct RecordNews {
    table: LifeTable,
    started: u32,
    ended: u32,
}

impl News {
    #[inline]
    fn of(&mut self, record: usize) -> &mut RecordNews {
        if record >= self.0.len() {
            self.0.resize_with(record + 1, || None);
        }
        self.0[record].get_or_insert_default()
    }
}

impl Forecasts {
    /// Learns from jobs that ended while the loop was not watching. `snapshot` supplies the jobs
    /// that have not ended, without which every class would look too short.
    pub fn learn_history(&mut self, finished: &[FinishedJob], snapshot: &Snapshot) {
        let since = self.learned_until.unwrap_or_default();
        let mut news = News::default();
        for job in finished.iter().filter(|job| job.ended > since) {
            let news = news.of(self.record_for(Scope::Batch(job.class.clone())));
            news.table.ended(since - (job.ended - job.run_time), job.run_time);
            news.ended += 1;
        }
        let running = self.running_in(snapshot);
        for (_, speed, jobs) in &running.nodes {
            for (started, record) in jobs {
                let [then, now] = [since, running.at].map(|at| work_done(at - *started, *speed));
                news.of(*record).table.survived(then, now);
            }
        }
        self.absorb(news, running);
    }

    /// Learns from the jobs that have ended or grown older since the last snapshot. If that was
    /// more than `longest_gap` ago, when they ended is too uncertain, and nothing is learned.
    pub fn learn(&mut self, snapshot: &Snapshot, longest_gap: Seconds) {
        let running = self.running_in(snapshot);
        let mut news = News::default();
        let recent =
            |before: &RunningJobs| (Seconds(1)..=longest_gap).contains(&(running.at - before.at));
        if let Some(before) = self.last_seen.take().filter(recent) {
            let mut earlier = before.nodes.iter().peekable();
            for (name, speed, jobs) in &running.nodes {
                while earlier.next_if(|(other, ..)| other < name).is_some() {}
                // The jobs of a node that has vanished are unknown, not ended.
                if let Some((_, _, earlier_jobs)) = earlier.next_if(|(other, ..)| other == name) {
                    compare(earlier_jobs, before.at, jobs, running.at, *speed, &mut news);
                }
            }
            let has_left = |name: &&Name| snapshot.gaps.is_empty() && snapshot.node(name).is_none();
            for name in before.on_their_last_job.iter().filter(has_left) {
                if let Ok(position) = before.nodes.binary_search_by(|(other, ..)| other.cmp(name)) {
                    let (_, speed, jobs) = &before.nodes[position];
                    compare(jobs, before.at, &[], running.at, *speed, &mut news);
                }
            }
        }
        self.absorb(news, running);
    }

    fn running_in(&mut self, snapshot: &Snapshot) -> RunningJobs {
        let mut records = vec![None; snapshot.job_classes.len()];
        let mut record_of = |class: Option<u32>| {
            let Some((class, record)) = class.and_then(|class| {
                let class = class as usize;
                Some((snapshot.job_classes.get(class)?, records.get_mut(class)?))
            }) else {
                return FARM;
            };
            *record.get_or_insert_with(|| self.record_for(Scope::Batch(JobClass::clone(class))))
        };
        // Jobs on a closed node may have been evicted, which says nothing of their run time.
        let nodes = snapshot.nodes.iter().zip(snapshot.speeds()).filter(|(node, _)| node.is_open());
        let nodes = nodes.map(|(node, speed)| {
            let mut jobs: Vec<_> =
                node.running.iter().map(|job| (job.started, record_of(job.class))).collect();
            jobs.sort_unstable();
            (node.name.clone(), speed, jobs)
        });
        let alive = snapshot
            .cloud
            .workers
            .iter()
            .filter(|worker| snapshot.taken_at - worker.heard_at <= LATELY);
        let alive = alive.filter_map(|worker| snapshot.nodes.get(worker.node));
        let on_their_last_job =
            alive.filter(|node| node.running.len() == 1).map(|it| it.name.clone()).collect();
        RunningJobs { at: snapshot.taken_at, nodes: nodes.collect(), on_their_last_job }
    }

    fn absorb(&mut self, mut news: News, running: RunningJobs) {
        // Backwards, so that each record has its narrower records' news before its own turn.
        for position in (0..news.0.len()).rev() {
            let Some(own) = news.0[position].take() else { continue };
            let jobs = own.started.max(own.ended);
            let record = &mut self.records[position];
            record.table.absorb(&own.table, jobs);
            record.tail.absorb(&own.table);
            record.last_news = running.at;
            // Jobs that merely grow older are news too, but slow news.
            record.unused_news += jobs as f32 + 0.003 * record.evidence.max(1.0);
            if let Some(wider) = record.wider {
                let wider = news.of(wider);
                wider.table.add(&own.table);
                wider.started += own.started;
                wider.ended += own.ended;
            }
        }
        for position in 0..self.records.len() {
            let record = &self.records[position];
            let is_new = record.curve.is_none() && record.unused_news > 0.0;
            if is_new || record.unused_news >= 0.06 * record.evidence.max(1.0) {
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

/// Run times are learned as they would be on the farm's own cores.
#[inline]
pub(crate) fn work_done(time: Seconds, speed: f64) -> Seconds {
    if speed == 1.0 { time } else { Seconds((time.0 as f64 * speed) as i64) }
}

fn compare(
    earlier: &[(Timestamp, usize)],
    then: Timestamp,
    later: &[(Timestamp, usize)],
    now: Timestamp,
    speed: f64,
    news: &mut News,
) {
    let halfway = then + Seconds((now - then).0 / 2);
    let mut later = later.iter().peekable();
    for job @ (started, record) in earlier {
        // A job counts only from its first sighting, as those that ended sooner were never seen.
        while let Some((_, record)) = later.next_if(|other| *other < job) {
            news.of(*record).started += 1;
        }
        let news = news.of(*record);
        let age = |at: Timestamp| work_done(at - *started, speed);
        if later.next_if_eq(&job).is_some() {
            news.table.survived(age(then), age(now));
        } else {
            news.table.ended(age(then), age(halfway));
            news.ended += 1;
        }
    }
    later.for_each(|(_, record)| news.of(*record).started += 1);
}
