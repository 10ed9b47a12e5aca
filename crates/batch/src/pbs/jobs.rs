//! Reads jobs from qstat.

use std::collections::{BTreeSet, HashMap, HashSet};

use polder_formats::slurm::time_limit;
use polder_model::{JobClass, NotDemandCause, Timestamp, short};
use polder_process::{CallError, Clock, SystemClock};

use super::records::Record;
use super::request::Site;
use super::server::Flavour;
use super::{Pbs, request};
use crate::SchedulerView;
use crate::cluster::{Ask, Classifier, Job, Needs, Notices, Run, Stage, runs_past};

/// Words in the scheduler's comment that name something other than room.
const HINDRANCES: [(&str, NotDemandCause); 9] = [
    ("limit", NotDemandCause::Limit),
    ("amount of queue resource", NotDemandCause::Limit),
    ("amount of server resource", NotDemandCause::Limit),
    ("zero shares", NotDemandCause::Limit),
    ("edicated time", NotDemandCause::Deferred),
    ("primetime", NotDemandCause::Deferred),
    ("threshold", NotDemandCause::Other),
    ("placement set", NotDemandCause::Other),
    ("provision", NotDemandCause::Other),
];

/// The property that a queue's jobs need. It is empty if there is none.
pub(super) fn property_of<'a>(queue: &'a Record, flavour: Flavour, resource: &str) -> &'a str {
    match flavour {
        Flavour::Torque => queue.get("resources_default.neednodes"),
        Flavour::OpenPbs => queue.get(&format!("default_chunk.{resource}")),
    }
}

pub(super) fn runs_jobs(queue: &Record) -> bool {
    !queue.get("queue_type").to_ascii_lowercase().starts_with('r')
        && !queue.get("started").eq_ignore_ascii_case("false")
}

/// What one record comes to.
enum Listed {
    Job {
        job: Job,
        is_running: bool,
        notice: Option<String>,
    },
    /// An array's own record stands beside those of its tasks. Only OpenPBS's has a throttle here,
    /// since Torque holds the tasks that are over it.
    Array {
        id: String,
        throttle: Option<u64>,
    },
}

pub(super) fn list(pbs: &Pbs, notices: &mut Notices) -> Result<Vec<Job>, CallError> {
    let (flavour, now) = (pbs.server.flavour()?, SystemClock.now());
    let server = (flavour == Flavour::OpenPbs).then(|| pbs.server.settings().ok()).flatten();
    let starts =
        pbs.reservations.iter().filter_map(|reservation| reservation.moment("reserve_start"));
    let reader = Reader {
        server: &server.unwrap_or_default(),
        site: &pbs.site,
        reserved_queues: pbs
            .reservations
            .iter()
            .map(|reservation| reservation.get("queue"))
            .collect(),
        reservation_starts: BTreeSet::from_iter(starts.filter(|start| *start > now))
            .into_iter()
            .collect(),
        flavour,
        queues: pbs.queues.iter().map(|queue| (&*queue.name, queue)).collect(),
        resource: &pbs.settings.resource,
        now,
    };
    let listed = pbs.server.jobs(|classifier, record| reader.read(record, classifier))?;
    let (mut jobs, mut throttles) = (Vec::with_capacity(listed.len()), HashMap::<_, u64>::new());
    let mut running = HashMap::<String, u64>::new();
    for record in listed {
        match record {
            Listed::Job { job, is_running, notice } => {
                if let Some(array) = array_of(&job).filter(|_| is_running) {
                    *running.entry(array.into()).or_default() += 1;
                }
                notice.into_iter().for_each(|notice| notices.add(notice));
                jobs.push(job);
            }
            Listed::Array { id, throttle } => throttles.extend(throttle.map(|most| (id, most))),
        }
    }
    for (array, left) in &mut throttles {
        *left = left.saturating_sub(running.get(array).copied().unwrap_or(0));
    }
    throttle(&mut jobs, throttles);
    Ok(jobs)
}

struct Reader<'a> {
    flavour: Flavour,
    server: &'a Record,
    site: &'a Site,
    reserved_queues: HashSet<&'a str>,
    reservation_starts: Vec<Timestamp>,
    queues: HashMap<&'a str, &'a Record>,
    resource: &'a str,
    now: Timestamp,
}

impl Reader<'_> {
    fn read(&self, record: &Record, classifier: &mut Classifier) -> Listed {
        // Without its server, as in `12` or `12[3]`.
        let id = record.name.split('.').next().unwrap_or_default();
        if let Some(id) = id.strip_suffix("[]") {
            let throttle = record.get("max_run_subjobs").parse().ok();
            return Listed::Array { id: id.into(), throttle };
        }
        let mut notice = None;
        let stage = self.stage(record, classifier, &mut notice);
        let job = Job { id: id.into(), tasks: "".into(), count: 1, component: None, stage };
        Listed::Job { job, is_running: record.get("job_state") == "R", notice }
    }

    fn stage(
        &self,
        record: &Record,
        classifier: &mut Classifier,
        notice: &mut Option<String>,
    ) -> Stage {
        let Self { flavour, resource, now, .. } = *self;
        let queue = self.queues.get(record.get("queue")).copied();
        let needs = match flavour {
            Flavour::Torque => request::of_torque(
                record,
                queue.map_or("", |queue| property_of(queue, flavour, resource)),
            ),
            Flavour::OpenPbs => {
                let defaults = [queue.unwrap_or(self.server), self.server];
                request::of_openpbs(record, &defaults, (self.site, resource))
            }
        };
        let owner = record.get("Job_Owner").split('@').next().unwrap_or_default();
        let class =
            class_of(classifier, [owner, record.get("queue"), record.get("Job_Name")], &needs);
        let (comment, limit) =
            (record.get("comment"), time_limit(record.get("Resource_List.walltime")));
        let is_refused = comment.starts_with("Not Running") || comment.starts_with("Can Never Run");
        let hindrance = HINDRANCES.iter().find(|(words, _)| is_refused && comment.contains(words));
        let reservation = self.reserved_queues.get(record.get("queue")).copied();
        let whose = JobClass { batch: classifier.name(record.get("Job_Name")), ..class.clone() };
        let not_demand =
            |cause, detail: &str| Stage::NotDemand { cause, detail: short(detail).into(), whose };
        match (record.get("job_state"), needs) {
            ("C" | "F" | "X" | "M", _) => {
                let cores = request::places(record, None).into_iter().map(|(_, size)| size.cores);
                Stage::Ended { cores: cores.reduce(u32::saturating_add) }
            }
            ("H", _) if !record.get("depend").is_empty() => {
                not_demand(NotDemandCause::Dependency, record.get("depend"))
            }
            ("H", _) => not_demand(NotDemandCause::Held, comment),
            ("W", _) => not_demand(NotDemandCause::Deferred, ""),
            ("T", _) => not_demand(NotDemandCause::Other, "it is on its way to another queue"),
            ("Q", _) if reservation.is_some() => {
                not_demand(NotDemandCause::Reservation, record.get("queue"))
            }
            ("Q", _) if self.server.get("scheduling") == "False" => {
                not_demand(NotDemandCause::Other, "the server's scheduling is turned off")
            }
            ("Q", _) if !queue.is_none_or(runs_jobs) => {
                not_demand(NotDemandCause::Other, "its queue starts no jobs")
            }
            ("Q", _) if hindrance.is_some() => {
                not_demand(hindrance.map_or(NotDemandCause::Other, |(_, cause)| *cause), comment)
            }
            ("Q", Err(what)) => not_demand(NotDemandCause::NotUnderstood, what),
            ("Q", Ok(needs)) => Stage::Waiting {
                ask: Box::new(Ask {
                    class,
                    needs: Needs {
                        runs_past: runs_past(&self.reservation_starts, now, limit),
                        ..needs
                    },
                    time_limit: None,
                }),
                since: record.moment("etime").or_else(|| record.moment("qtime")).unwrap_or(now),
                priority: record.get("Priority").parse().unwrap_or(0),
                name: classifier.name(record.get("Job_Name")),
                is_planned: false,
            },
            (state, needs) => {
                if !["R", "E", "S", "U"].contains(&state) {
                    *notice = Some(format!(
                        "jobs in the unknown state {:?} are not counted as waiting",
                        short(state)
                    ));
                }
                let started = record.moment("start_time").or_else(|| record.moment("stime"));
                let parts = needs.ok().map(|needs| needs.parts);
                match request::places(record, parts.as_ref()) {
                    places if places.is_empty() => {
                        not_demand(NotDemandCause::Other, &format!("it is in the state {state}"))
                    }
                    places => Stage::Running(Box::new(Run {
                        class,
                        started: started.unwrap_or(now),
                        ends_by: started.zip(limit).map(|(started, limit)| started + limit),
                        gres: parts
                            .filter(|parts| parts.count as usize == places.len())
                            .unwrap_or_default()
                            .gres,
                        places,
                        reservation: classifier.name(reservation.unwrap_or_default()),
                        ..Run::default()
                    })),
                }
            }
        }
    }
}

/// From its owner, queue and name, and the cores of each of its chunks.
pub(super) fn class_of(
    classifier: &mut Classifier,
    [owner, queue, name]: [&str; 3],
    needs: &Result<Needs, &str>,
) -> JobClass {
    classifier.class(owner, queue, name, needs.as_ref().map_or(1, |needs| needs.parts.cores))
}

pub(super) fn view_of(pbs: &Pbs, job: &Job) -> Result<SchedulerView, CallError> {
    let record = pbs.server.job(&job.id)?;
    let nodes = request::shares_of_vnodes(record.get("estimated.exec_vnode"));
    let nodes = Vec::from_iter(nodes.iter().map(|(node, _)| &**node)).join(",");
    Ok(SchedulerView {
        system: if pbs.server.flavour()? == Flavour::Torque { "Torque" } else { "OpenPBS" },
        reason: Some(short(record.get("comment"))).filter(|comment| !comment.is_empty()),
        expected_start: record.moment("estimated.start_time"),
        expected_nodes: Some(short(&nodes)).filter(|nodes| !nodes.is_empty()),
        ..SchedulerView::default()
    })
}

fn array_of(job: &Job) -> Option<&str> {
    job.id.split_once('[').map(|(array, _)| array)
}

/// `left` has, for each throttled array, how many more of its tasks may start.
fn throttle(jobs: &mut [Job], mut left: HashMap<String, u64>) {
    for job in jobs.iter_mut().filter(|job| matches!(job.stage, Stage::Waiting { .. })) {
        match array_of(job).and_then(|it| left.get_mut(it)) {
            Some(0) => job.stage = job.stage.throttled("its array's max_run_subjobs"),
            Some(left) => *left -= 1,
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_tasks_that_a_throttle_lets_start_are_waiting() {
        let now = Timestamp(0);
        let job = |id: &str, stage| Job {
            id: id.into(),
            tasks: "".into(),
            count: 1,
            component: None,
            stage,
        };
        let waiting = |id| {
            job(
                id,
                Stage::Waiting {
                    ask: Box::default(),
                    since: now,
                    priority: 0,
                    name: "".into(),
                    is_planned: false,
                },
            )
        };
        let running = job("7[3]", Stage::Running(Box::default()));
        let mut jobs = [waiting("7[1]"), waiting("7[2]"), running, waiting("8[1]"), waiting("7")];
        throttle(&mut jobs, [("7".into(), 1)].into());
        let is_waiting = jobs.map(|job| matches!(job.stage, Stage::Waiting { .. }));
        assert_eq!(is_waiting, [true, false, false, true, true]);
    }
}
