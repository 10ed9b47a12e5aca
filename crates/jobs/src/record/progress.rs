//! Where each section stands, and how the batch system's events move it on. It does no I/O.

use polder_model::{Seconds, Timestamp};

use crate::backend::{Change, Event};
use serde::{Deserialize, Serialize};

use super::{Cause, Failure, Limits, Usage};
use crate::{Destination, Numbers};

/// The wrapper gives a stopped command 20 s, and then packs.
const STOP_TIME: Seconds = Seconds(45);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub format: u32,
    /// The first is the submission, and each further one is part of a retry.
    #[serde(rename = "rounds")]
    pub attempts: Vec<Attempt>,
    /// In rising order.
    pub sections: Vec<Section>,
    /// The last is the present one.
    pub destinations: Vec<Destination>,
    pub download_to: Option<String>,
    /// The key of the last retry, and what it took up.
    pub last_retry: Option<(String, Numbers)>,
    pub last_retry_fingerprint: Option<String>,
    pub ended: Option<Timestamp>,
    pub mail: Mail,
    /// Those that retries brought. The submission's own is not among them.
    #[serde(default)]
    pub versions: Vec<Version>,
    /// The most that a section is sent of other jobs' archives.
    #[serde(default)]
    pub outputs_mib: u32,
}

/// The directory, as it was packed once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub digest: String,
    pub directory: Option<String>,
    /// To hold and unpack it.
    pub disk_mib: u32,
}

/// Sections that were queued together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// A section's place here is its position in the launch.
    pub sections: Numbers,
    pub limits: Limits,
    pub destination: usize,
    pub is_launched: bool,
    /// Why the last attempt to launch it, or to remove its sections, failed.
    pub trouble: Option<String>,
    /// How much of its event log has been applied.
    pub cursor: u64,
    /// When it was last heard of, or tried.
    pub heard: Timestamp,
    /// Positions that were killed, and that the batch system has yet to be told of.
    pub to_remove: Vec<usize>,
    pub has_kills: bool,
    /// Whether nothing of it is left in the queue.
    pub is_over: bool,
    /// Of the directory, from 0 for the submission's.
    #[serde(default)]
    pub version: usize,
    /// The jobs that it followed, each with how many attempts it had when this one was launched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub followed: Vec<(u64, usize)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Section {
    pub number: u32,
    /// Only this attempt's events and output count.
    #[serde(rename = "round")]
    pub attempt: usize,
    pub phase: Phase,
    pub starts: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sites: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// Why it is held, or why it ended without an accepted output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// During a retry, that of the attempt before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Output>,
    /// It was stopped, and what its wrapper has sent is taken by this time at the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logs_due: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Waiting,
    Running,
    Held,
    /// Its wrapper has ended, and its output is yet to be delivered.
    Returned,
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    /// An index into the destinations. With none, it is still where its attempt left it.
    pub destination: Option<usize>,
    #[serde(rename = "round")]
    pub attempt: usize,
    pub is_failure: bool,
    /// Whether another file had its usual name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_renamed: bool,
    /// Whether a client has copied it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_fetched: bool,
    /// Whether it has since moved from scratch space to the job's folder, where no quota counts it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_set_aside: bool,
    pub bytes: u64,
    /// Unknown for one that went to a URL.
    pub checksum: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mail {
    #[default]
    None,
    Due {
        at: Timestamp,
        tries: u32,
        error: Option<String>,
    },
    /// Stored before the mail leaves, so that a crash cannot send it twice.
    Sending,
    Sent,
    Failed {
        error: String,
    },
}

impl Attempt {
    pub fn new(sections: Numbers, limits: Limits, destination: usize) -> Self {
        Self {
            sections,
            limits,
            destination,
            is_launched: false,
            trouble: None,
            cursor: 0,
            heard: Timestamp(0),
            to_remove: Vec::new(),
            has_kills: false,
            is_over: false,
            version: 0,
            followed: Vec::new(),
        }
    }

    pub fn position_of(&self, section: u32) -> Option<usize> {
        self.sections.as_slice().binary_search(&section).ok()
    }
}

impl Section {
    /// Whether the batch system still has it.
    pub fn is_queued(&self) -> bool {
        matches!(self.phase, Phase::Waiting | Phase::Running | Phase::Held)
    }

    fn end(&mut self, failure: Failure) {
        (self.phase, self.failure) = (Phase::Ended, Some(failure));
        self.logs_due = (self.starts > 0).then_some(Timestamp(0));
    }
}

impl Progress {
    pub fn index_of(&self, section: u32) -> Option<usize> {
        self.sections.binary_search_by_key(&section, |it| it.number).ok()
    }

    pub fn has_ended(&self) -> bool {
        self.sections
            .iter()
            .all(|section| section.phase == Phase::Ended && section.logs_due.is_none())
    }

    /// Whether no monitor is needed any more.
    pub fn is_settled(&self) -> bool {
        self.ended.is_some()
            && self.attempts.iter().all(|attempt| attempt.is_over)
            && !matches!(self.mail, Mail::Due { .. })
    }

    pub fn has_queued(&self, attempt: usize) -> bool {
        self.sections.iter().any(|section| section.attempt == attempt && section.is_queued())
    }

    pub fn apply(&mut self, attempt: usize, event: Event) {
        let (position, change) = match event {
            Event::Section(position, change) => (position, change),
            Event::Over => return self.give_up(attempt, "it left the queue without ending"),
        };
        let number = self.attempts.get(attempt).and_then(|it| it.sections.as_slice().get(position));
        let Some(index) = number.and_then(|number| self.index_of(*number)) else { return };
        let section = &mut self.sections[index];
        if section.attempt != attempt || !section.is_queued() {
            // It was killed before the batch system had made it.
            if change == Change::Queued {
                self.attempts[attempt].to_remove.push(position);
            }
            return;
        }
        match change {
            Change::Queued => {}
            Change::Started { host } => {
                (section.phase, section.host, section.failure) = (Phase::Running, Some(host), None);
                section.starts += 1;
            }
            Change::Requeued => (section.phase, section.failure) = (Phase::Waiting, None),
            Change::Held { limit, reason } => {
                (section.phase, section.failure) =
                    (Phase::Held, Some(Failure::of_hold(limit, reason)));
            }
            Change::Ended => (section.phase, section.failure) = (Phase::Returned, None),
            Change::Removed { reason } => {
                let held_for = section.failure.take();
                section.end(held_for.unwrap_or_else(|| Failure::new(Cause::Removed, reason)));
            }
        }
    }

    /// Ends what is left of an attempt that the batch system no longer has.
    pub fn give_up(&mut self, attempt: usize, reason: &str) {
        for section in self
            .sections
            .iter_mut()
            .filter(|section| section.attempt == attempt && section.is_queued())
        {
            let held_for = section.failure.take();
            section.end(held_for.unwrap_or_else(|| Failure::new(Cause::Removed, reason)));
        }
        if let Some(attempt) = self.attempts.get_mut(attempt) {
            (attempt.is_over, attempt.trouble) = (true, None);
            attempt.to_remove.clear();
        }
    }

    /// Of the archives that could not be delivered. Those that a retry will replace are left out,
    /// or they would keep it from starting.
    pub fn kept_bytes(&self) -> u64 {
        let ended = self.sections.iter().filter(|section| section.phase == Phase::Ended);
        let outputs = ended.filter_map(|section| section.output);
        outputs.filter(|output| output.destination.is_none()).map(|output| output.bytes).sum()
    }

    /// Gives those that it ended. Whatever they return later is no result.
    pub fn kill(&mut self, chosen: Option<&Numbers>, now: Timestamp) -> Numbers {
        let is_chosen =
            |it: &Section| it.is_queued() && chosen.is_none_or(|all| all.contains(it.number));
        self.withdraw(is_chosen, &Failure::new(Cause::Killed, ""), now)
    }

    /// Ends the sections that have not started.
    pub fn call_off(&mut self, failure: &Failure) {
        self.withdraw(|it| it.phase == Phase::Waiting, failure, Timestamp(0));
    }

    fn withdraw(
        &mut self,
        is_chosen: impl Fn(&Section) -> bool,
        failure: &Failure,
        now: Timestamp,
    ) -> Numbers {
        let ended = self.sections.iter_mut().filter(|section| is_chosen(section)).map(|section| {
            let was_running = section.phase == Phase::Running;
            section.end(failure.clone());
            if was_running {
                section.logs_due = Some(now + STOP_TIME);
            }
            if let Some(attempt) = self.attempts.get_mut(section.attempt) {
                attempt.to_remove.extend(attempt.position_of(section.number));
                attempt.has_kills = true;
            }
            section.number
        });
        ended.collect()
    }

    /// Makes these sections wait again, in an attempt of their own.
    pub fn requeue(&mut self, sections: Numbers, limits: Limits) {
        let attempt = self.attempts.len();
        for section in self.sections.iter_mut().filter(|section| sections.contains(section.number))
        {
            let (number, sites) = (section.number, std::mem::take(&mut section.sites));
            *section =
                Section { number, attempt, sites, output: section.output, ..Section::default() };
        }
        let new = Attempt::new(sections, limits, self.destinations.len().saturating_sub(1));
        self.attempts.push(Attempt { version: self.versions.len(), ..new });
    }
}

#[cfg(test)]
mod tests {
    use crate::backend::Overrun;

    use super::*;

    fn limits() -> Limits {
        let (wall, cpu) = (Seconds(60), Seconds(60));
        Limits {
            class: "small".into(),
            caps: None,
            cores: 1,
            memory_mib: 1,
            disk_mib: None,
            wall,
            is_wall_chosen: false,
            cpu,
        }
    }

    fn progress(sections: &str) -> Progress {
        let numbers: Numbers = sections.parse().unwrap();
        let section = |number: &u32| Section { number: *number, ..Section::default() };
        Progress {
            format: 1,
            sections: numbers.as_slice().iter().map(section).collect(),
            attempts: vec![Attempt::new(numbers, limits(), 0)],
            destinations: vec![Destination::Scratch("out".into())],
            ..Progress::default()
        }
    }

    #[test]
    fn an_old_attempt_that_ends_after_its_retry_is_not_accepted() {
        let mut job = progress("5-7");
        let seventh = job.kill(Some(&"7".parse().unwrap()), Timestamp(0));
        job.requeue(seventh, limits());
        job.apply(1, Event::Section(0, Change::Started { host: "new".into() }));
        job.apply(0, Event::Section(2, Change::Ended));
        job.apply(0, Event::Over);
        assert_eq!((job.sections[2].phase, job.sections[2].attempt), (Phase::Running, 1));
        job.apply(1, Event::Section(0, Change::Ended));
        assert_eq!(job.sections[2].phase, Phase::Returned);
    }

    #[test]
    fn a_section_killed_before_it_was_made_is_removed_once_it_is() {
        let mut job = progress("1-3");
        job.kill(Some(&"3".parse().unwrap()), Timestamp(0));
        job.attempts[0].to_remove.clear();
        (0..3).for_each(|position| job.apply(0, Event::Section(position, Change::Queued)));
        assert_eq!(job.attempts[0].to_remove, [2]);
    }

    #[test]
    fn a_removal_after_a_hold_keeps_the_cause_and_a_release_forgets_it() {
        let mut job = progress("1-2");
        for position in 0..2 {
            let held = Change::Held { limit: Some(Overrun::Disk), reason: "full".into() };
            job.apply(0, Event::Section(position, held));
        }
        job.apply(0, Event::Section(1, Change::Requeued));
        job.apply(0, Event::Section(0, Change::Removed { reason: "policy".into() }));
        job.apply(0, Event::Over);
        let causes: Vec<_> =
            job.sections.iter().map(|section| section.failure.as_ref().unwrap().cause).collect();
        assert_eq!(causes, [Cause::Disk, Cause::Removed]);
    }
}
