//! What only scontrol tells of a waiting job. squeue shows `-n 8` and `-N 1 -n 8` alike.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use polder_formats::slurm::{amount, tres};
use polder_model::NotDemandCause;
use polder_process::{CallError, in_parallel};
use polder_tools::Tools;
use polder_tools::slurm::{Verdict, judge, pair};

use super::row::Row;

/// For more new jobs than this, one listing of all jobs costs the controller less.
const MOST_ASKED_SINGLY: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Details {
    pub most_nodes: Option<u32>,
    pub is_memory_per_cpu: bool,
    /// An option whose effect on placement polder cannot work out.
    pub oddity: Option<&'static str>,
}

#[derive(Default)]
pub(super) struct KnownDetails {
    /// By the digest of the question.
    answers: HashMap<u64, Details>,
    /// Whether some node gives a job more CPUs than it asks for.
    pub rounds_cpus_up: bool,
}

/// squeue shows `--mem` and `--mem-per-cpu` alike for such a job. They differ if it is given more.
fn has_one_cpu_a_node(row: &Row) -> bool {
    tres(row.totals, "cpu") == tres(row.totals, "node")
}

/// Whether squeue leaves open how many nodes a waiting job may have, or what its memory is for.
pub(super) fn are_needed(row: &Row) -> bool {
    let total = |name| tres(row.totals, name).and_then(amount).unwrap_or(1);
    row.state == "PENDING"
        && !matches!(judge(row.reason), Verdict::Not(NotDemandCause::Held))
        && (row.tasks.parse().unwrap_or(1) > total("node")
            || !row.per_job.is_empty()
            || amount(row.least_cpus) > amount(row.cpus_per_task).max(Some(1))
            || (["NO", "NODE"].contains(&row.sharing) && has_one_cpu_a_node(row)))
}

impl KnownDetails {
    pub fn of(&self, row: &Row) -> Option<Details> {
        self.answers.get(&self.question(row)?.0).copied()
    }

    /// A digest of what is unclear of a job, if anything is, and the job's id.
    pub fn question(&self, row: &Row) -> Option<(u64, u32)> {
        let mut hasher = DefaultHasher::new();
        if are_needed(row) {
            // Until its scheduler has tried a job, Slurm shows a guess as the most nodes. So this
            // also has what changes when it does.
            (row.id, row.tasks, row.per_job, row.submitted, row.likely_nodes).hash(&mut hasher);
            (row.eligible, row.started.is_empty(), row.reason == "None").hash(&mut hasher);
        } else if self.rounds_cpus_up && row.state == "PENDING" && has_one_cpu_a_node(row) {
            // Most of a queue may be such jobs, so one answers for all that are like it.
            (row.user, row.partitions).hash(&mut hasher);
        } else {
            return None;
        }
        (row.totals, row.least_memory).hash(&mut hasher);
        Some((hasher.finish(), row.id.parse().ok()?))
    }

    /// Asks those of these questions that are new, and forgets all others.
    pub fn update(&mut self, tools: &Tools, questions: Vec<(u64, u32)>) -> Result<(), CallError> {
        let (mut wanted, answers) = (HashMap::<_, _>::from_iter(questions), &mut self.answers);
        answers.retain(|digest, _| wanted.contains_key(digest));
        wanted.retain(|digest, _| !answers.contains_key(digest));
        if wanted.len() > MOST_ASKED_SINGLY {
            let text = tools.run("scontrol", &["-a", "-o", "show", "job"])?;
            // A job's name can pose as another job's record. That job is then asked about singly.
            let mut found = HashMap::new();
            for (id, details) in records(&text) {
                found.entry(id).and_modify(|known| *known = None).or_insert(details);
            }
            answers.extend(
                wanted.iter().filter_map(|(digest, id)| Some((*digest, (*found.get(id)?)?))),
            );
            wanted.retain(|digest, _| !answers.contains_key(digest));
        }
        let wanted = Vec::from_iter(wanted.into_iter().take(MOST_ASKED_SINGLY));
        let found = in_parallel(&wanted, |(_, id)| {
            match tools.run("scontrol", &["-a", "-o", "show", "job", &id.to_string()]) {
                Ok(text) => Ok(records(&text).find_map(|(_, details)| details)),
                Err(error) if error.message.contains("Invalid job id") => Ok(None),
                Err(error) => Err(error),
            }
        });
        for ((digest, _), details) in wanted.into_iter().zip(found) {
            answers.extend(details?.map(|details| (digest, details)));
        }
        Ok(())
    }
}

/// A job that is not pending has no details.
fn records(text: &str) -> impl Iterator<Item = (u32, Option<Details>)> {
    let text = text.strip_prefix("JobId=").unwrap_or_default();
    text.split("\nJobId=")
        .filter_map(|record| Some((record.split(' ').next()?.parse().ok()?, read(record))))
}

fn read(record: &str) -> Option<Details> {
    // The name is before this, and the command and the comment are after all that is read.
    let (_, record) = record.split_once(" JobState=PENDING ")?.1.split_once(" AllocNode:Sid=")?;
    let nodes = Some(pair(record, "NumNodes")).filter(|nodes| !nodes.is_empty())?;
    let is_set = |key| pair(record, key).trim().parse::<u32>().is_ok_and(|value| value > 0);
    let oddities =
        [(is_set("NtasksPerTRES"), "--ntasks-per-gpu"), (is_set("SegmentSize"), "--segment")];
    let has_steps = nodes.contains([',', ':']).then_some("a list or step in --nodes");
    Some(Details {
        most_nodes: nodes.split_once('-').and_then(|(_, most)| amount(most)),
        is_memory_per_cpu: !pair(record, "MinMemoryCPU").is_empty(),
        oddity: oddities.into_iter().find_map(|(is_so, what)| is_so.then_some(what)).or(has_steps),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_name_changes_no_other_jobs_record(name in r"(NumNodes=1-1|JobId=2|MinMemoryCPU=1|[ \né=]){0,6}") {
            let record = |id, name: &str, nodes| format!(
                "JobId={id} JobName={name} UserId=a(1) JobState=PENDING Reason=None AllocNode:Sid=a:1 NumNodes={nodes} MinMemoryNode=1G \n"
            );
            let text = record(1, &name, "3") + &record(3, "fit", "2-4");
            let expected = Details { most_nodes: Some(4), is_memory_per_cpu: false, oddity: None };
            prop_assert_eq!(records(&text).last(), Some((3, Some(expected))));
        }
    }
}
