//! Reads jobs from qstat.

use std::collections::HashMap;

use polder_control::{BatchError, Clock, SystemClock};
use polder_model::NotDemandCause;

use super::records::Record;
use super::server::Flavour;
use super::{Pbs, request};
use crate::cluster::{Ask, Classifier, Job, Notices, Stage, short};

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

pub(super) fn list(pbs: &Pbs, notices: &mut Notices) -> Result<Vec<Job>, BatchError> {
    let (records, flavour, now) = (pbs.server.jobs()?, pbs.server.flavour()?, SystemClock.now());
    let queues: HashMap<&str, &Record> = pbs.queues.iter().map(|it| (&*it.name, it)).collect();
    let (mut classifier, mut allowed) = (Classifier::default(), throttles(&records));
    let mut jobs = Vec::new();
    // An array's own record stands beside those of its tasks.
    for record in records.iter().filter(|record| !id(record).ends_with("[]")) {
        let (queue, resource) = (queues.get(record.get("queue")), &pbs.settings.resource);
        let property = queue.map_or("", |queue| property_of(queue, flavour, resource));
        let needs = match flavour {
            Flavour::Torque => request::of_torque(record, property),
            Flavour::OpenPbs => request::of_openpbs(record, resource, property),
        };
        let owner = record.get("Job_Owner").split('@').next().unwrap_or_default();
        let cores = needs.as_ref().map_or(1, |it| it.request.cores);
        let class = classifier.class(owner, record.get("queue"), record.get("Job_Name"), cores);
        let not_demand =
            |cause, detail: &str| Stage::NotDemand { cause, detail: short(detail).into() };
        let (comment, places) = (record.get("comment"), request::places(record, needs.as_ref()));
        let stage = match (record.get("job_state"), needs) {
            ("C" | "F" | "X" | "M", _) => Stage::Ended,
            ("H", _) if !record.get("depend").is_empty() => {
                not_demand(NotDemandCause::Dependency, record.get("depend"))
            }
            ("H", _) => not_demand(NotDemandCause::Held, comment),
            ("W", _) => not_demand(NotDemandCause::Deferred, ""),
            ("T", _) => not_demand(NotDemandCause::Other, "it is on its way to another queue"),
            ("Q", _) if !queue.is_none_or(|it| runs_jobs(it)) => {
                not_demand(NotDemandCause::Other, "its queue starts no jobs")
            }
            ("Q", _) if comment.starts_with("Not Running") && comment.contains("limit") => {
                not_demand(NotDemandCause::Limit, comment)
            }
            ("Q", None) => {
                notices.add("some jobs' requests cannot be read; they are not counted".into());
                not_demand(NotDemandCause::Other, "its request cannot be read")
            }
            ("Q", Some(needs)) => match allowed.get_mut(array(record)) {
                Some(0) => not_demand(NotDemandCause::Limit, "its array's max_run_subjobs"),
                left => {
                    left.into_iter().for_each(|left| *left -= 1);
                    Stage::Waiting {
                        ask: Box::new(Ask { class, needs, time_limit: None }),
                        since: record.moment("etime").or(record.moment("qtime")).unwrap_or(now),
                        priority: record.get("Priority").parse().unwrap_or(0),
                    }
                }
            },
            (state, _) => {
                if !["R", "E", "S", "U"].contains(&state) {
                    notices.add(format!(
                        "jobs in the unknown state {:?} are not counted as waiting",
                        short(state)
                    ));
                }
                let started = record.moment("start_time").or(record.moment("stime")).unwrap_or(now);
                match places.is_empty() {
                    true => {
                        not_demand(NotDemandCause::Other, &format!("it is in the state {state}"))
                    }
                    false => Stage::Running { class, started, places },
                }
            }
        };
        jobs.push(Job { id: id(record).into(), tasks: "".into(), count: 1, stage });
    }
    Ok(jobs)
}

/// Without its server, as in `12` or `12[3]`.
fn id(job: &Record) -> &str {
    job.name.split('.').next().unwrap_or_default()
}

fn array(job: &Record) -> &str {
    id(job).split('[').next().unwrap_or_default()
}

/// How many more tasks each of OpenPBS's throttled arrays may start. Torque holds the rest.
fn throttles(jobs: &[Record]) -> HashMap<&str, u64> {
    let arrays = jobs.iter().filter(|job| id(job).ends_with("[]"));
    let mut allowed: HashMap<_, u64> = arrays
        .filter_map(|it| Some((array(it), it.get("max_run_subjobs").parse().ok()?)))
        .collect();
    for job in jobs.iter().filter(|job| job.get("job_state") == "R") {
        allowed.entry(array(job)).and_modify(|left| *left = left.saturating_sub(1));
    }
    allowed
}
