//! Compares polder with a real scheduler. A seed gives a cluster and requests. For each request,
//! `polder why` says whether and where the job can start, and the scheduler then decides.

mod openpbs;
mod slurm;

use std::path::Path;
use std::process::Command;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::output_of;

/// It holds a config for polder, and tools that show it the job before the scheduler has seen it.
const FOLDER: &str = "/tmp/differential";
/// With more, few requests would find room.
const MOST_RUNNING: usize = 5;

#[derive(Debug, Default)]
pub struct Tally {
    pub started: u32,
    pub waited: u32,
    /// Those of `waited` for which polder saw room until the scheduler had given its reason.
    pub corrected: u32,
    /// What polder said that it does not understand, for each such request.
    pub declined: Vec<String>,
    pub disagreements: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
enum Verdict {
    /// On these nodes. polder names all that it could have.
    Starts(Vec<String>),
    Waits,
    /// Not even on the empty cluster.
    Never,
    NotDemand,
    NotUnderstood,
}

trait Scheduler {
    /// Submits a random request that the scheduler does not look at yet. Gives its id and its
    /// options, unless it was refused.
    fn submit(&self, dice: &mut Dice) -> Option<(String, String)>;
    /// Lets the scheduler look at the job. With `is_patient`, its slower passes are waited for too.
    fn decide(&self, id: &str, is_patient: bool) -> Verdict;
    /// Returns once they are gone.
    fn remove(&self, ids: &[String]);
    fn describe(&self) -> String;
}

struct Dice(ChaCha8Rng);

impl Dice {
    fn chance(&mut self, percent: u32) -> bool {
        self.0.random_ratio(percent, 100)
    }

    fn up_to(&mut self, most: u32) -> u32 {
        self.0.random_range(1..=most)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(0..choices.len())]
    }

    /// One of the choices after a space, or mostly nothing.
    fn maybe(&mut self, percent: u32, choices: &[&str]) -> String {
        if self.chance(percent) { format!(" {}", self.pick(choices)) } else { String::new() }
    }
}

/// `system` is `slurm` or `openpbs`. It must be called inside a sandbox that has that.
pub fn compare(system: &str, polder: &Path, seed: u64, requests: u32) -> Tally {
    let mut dice = Dice(ChaCha8Rng::seed_from_u64(seed));
    let scheduler: Box<dyn Scheduler> = match system {
        "slurm" => Box::new(slurm::start(&mut dice)),
        _ => Box::new(openpbs::start(&mut dice)),
    };
    let (mut tally, mut running) = (Tally::default(), Vec::new());
    for _ in 0..requests {
        let (id, options) = std::iter::repeat_with(|| scheduler.submit(&mut dice))
            .take(500)
            .find_map(|submitted| submitted)
            .expect("the scheduler takes some requests");
        let (mut said, mut answer) = ask(polder, &id);
        let (saw_room, before) = (matches!(said, Verdict::Starts(_)), scheduler.describe());
        let mut decided = scheduler.decide(&id, false);
        if !matches!(decided, Verdict::Starts(_)) {
            // This is what an administrator would hear, with the scheduler's own reason to go on.
            let (later, later_answer) = ask(polder, &id);
            let is_never = later == Verdict::Never;
            if is_never {
                scheduler.remove(&std::mem::take(&mut running));
            }
            if is_never
                || matches!(later, Verdict::Starts(_))
                || later_answer["job"]["state"] == "running"
            {
                decided = scheduler.decide(&id, true);
            }
            // The scheduler's "never" may be of only one of a job's partitions. Emptying settles it.
            if later == Verdict::Waits && decided == Verdict::Never {
                scheduler.remove(&std::mem::take(&mut running));
                if matches!(scheduler.decide(&id, true), Verdict::Starts(_)) {
                    decided = Verdict::Waits;
                }
            }
            if is_never || !matches!(decided, Verdict::Starts(_)) {
                (said, answer) = (later, later_answer);
            }
        }
        match (&said, &decided) {
            (Verdict::NotUnderstood, _) => tally.declined.push(format!("{options}: {}", answer["job"]["detail"])),
            (Verdict::Starts(could), Verdict::Starts(did)) if did.iter().all(|it| could.contains(it)) => {
                tally.started += 1;
            }
            (Verdict::Waits, Verdict::Waits)
            | (Verdict::Never | Verdict::NotDemand, Verdict::Waits | Verdict::Never) => {
                tally.waited += 1;
                tally.corrected += u32::from(saw_room);
            }
            _ => tally.disagreements.push(format!(
                "seed {seed}, job {id}, {options}: polder said {said:?}, and the scheduler {decided:?}\n{} {}\n{before}",
                answer["job"], answer["scheduler"]["reason"]
            )),
        }
        let mut leaving = vec![id];
        if matches!(decided, Verdict::Starts(_)) && dice.chance(75) {
            running.append(&mut leaving);
        }
        if running.len() > MOST_RUNNING
            || (!running.is_empty() && !leaving.is_empty() && dice.chance(40))
        {
            leaving.push(running.swap_remove(dice.up_to(running.len() as u32) as usize - 1));
        }
        scheduler.remove(&leaving);
    }
    tally
}

fn ask(polder: &Path, id: &str) -> (Verdict, Value) {
    let (config, state) = (format!("{FOLDER}/polder.toml"), format!("{FOLDER}/state"));
    let said = output_of(Command::new(polder).args([
        "--json",
        "--config",
        &config,
        "--state-dir",
        &state,
        "why",
        id,
    ]));
    let answer: Value = serde_json::from_str(&said).expect("polder prints JSON");
    let names = answer["scheduler"]["nodes_with_room"].as_array().into_iter().flatten();
    let verdict =
        match (answer["job"]["cause"].as_str(), answer["waiting"][0]["fate"]["kind"].as_str()) {
            (Some("not_understood"), _) => Verdict::NotUnderstood,
            (Some(_), _) => Verdict::NotDemand,
            (_, Some("free_room")) => {
                Verdict::Starts(names.filter_map(Value::as_str).map(str::to_owned).collect())
            }
            (_, Some("no_match" | "too_few_nodes")) => Verdict::Never,
            _ => Verdict::Waits,
        };
    (verdict, answer)
}

/// A script that fills [`FOLDER`]. polder gets the `tools` from `real`, and the output of the first
/// goes through a `sed` script.
fn wrap_tools(table: &str, real: &str, tools: &[&str], edit: &str) -> String {
    let (first, others) = (tools[0], tools[1..].join(" "));
    format!(
        "mkdir {FOLDER} && cd {FOLDER}
         printf \"batch = '{table}'\\n{table}.tools_dir = '{FOLDER}'\\n\" >polder.toml
         printf '#!/bin/bash\\nset -o pipefail\\n{real}/{first} \"$@\" | sed \"{edit}\"\\n' >{first} && chmod +x {first}
         for tool in {others}; do ln -s {real}/$tool .; done"
    )
}
