//! A simulation's results as text.

use std::fmt::Write;

use polder_model::count;
use polder_sim::{Run, waste_at_wait};

use super::{duration, table};
use crate::commands::Simulation;

pub fn simulation(simulation: &Simulation) -> String {
    let mut text = String::new();
    if let Some(trace) = &simulation.trace {
        let _ = writeln!(
            text,
            "{}: {} read, {} skipped.",
            trace.format,
            count(trace.jobs_read, "job"),
            trace.jobs_skipped
        );
        text.extend(trace.skipped.iter().map(|skip| format!("  {skip}\n")));
        text.extend(trace.notes.iter().map(|note| format!("  Note: {note}\n")));
    }
    let (nodes, cores) = (count(simulation.nodes, "node"), count(simulation.cores, "core"));
    let _ = writeln!(
        text,
        "{nodes}, {cores}, {} counted, seed {}.\n",
        simulation.counted_s, simulation.seed
    );

    let runs = &simulation.runs;
    let mut shown: Vec<&Run> =
        runs.iter().filter(|run| is_standard(run) || !is_outdone(run, runs)).collect();
    let first_of_policy = |run: &Run| runs.iter().position(|it| it.policy == run.policy);
    shown.sort_by(|a, b| {
        let by_wait = b.measures.wide_wait_mean_s.total_cmp(&a.measures.wide_wait_mean_s);
        (first_of_policy(a), !is_standard(a))
            .cmp(&(first_of_policy(b), !is_standard(b)))
            .then(by_wait)
    });
    let header =
        ["Policy", "Setting", "Waste", "Wide wait: mean", "95%", "Never started", "Jobs a day"];
    text += &table(header, 2.., shown.iter().map(|run| row(run)));
    if shown.len() < runs.len() {
        let hidden = runs.len() - shown.len();
        let _ = writeln!(
            text,
            "  {hidden} settings that another of the same policy beats are left out; --json has them."
        );
    }
    text += match simulation.trace {
        Some(_) => {
            "\nWaste is the share of the farm kept idle while a job that fits it waits, above that with no manager.\n"
        }
        None => "\nWaste is the idle share of the farm above that with no manager.\n",
    };

    let default_of = |policy: &str| runs.iter().find(|run| run.policy == policy);
    if let Some((none, polder)) = default_of("none").zip(default_of("polder")) {
        text += "\nWaits by width:\n";
        text += &widths(none, polder);
        text += &verdict(polder, runs);
    }
    text
}

fn is_standard(run: &Run) -> bool {
    matches!(run.setting.as_str(), "default" | "published")
}

/// Whether another setting of the same policy is no worse in waste or wait, and better in one.
fn is_outdone(run: &Run, runs: &[Run]) -> bool {
    let point = |run: &Run| (run.waste_pct, run.measures.wide_wait_mean_s);
    let (waste, wait) = point(run);
    let mut rivals = runs.iter().filter(|other| other.policy == run.policy).map(point);
    rivals.any(|other| other.0 <= waste && other.1 <= wait && other != (waste, wait))
}

fn row(run: &Run) -> [String; 7] {
    let measures = &run.measures;
    [
        run.policy.to_owned(),
        run.setting.clone(),
        format!("{:.2}%", run.waste_pct),
        duration(measures.wide_wait_mean_s),
        duration(measures.wide_wait_p95_s),
        format!("{} of {}", measures.wide_never_started, measures.wide_jobs),
        format!("{:.0}", measures.jobs_finished_per_day),
    ]
}

fn widths(none: &Run, polder: &Run) -> String {
    let rows = polder.measures.widths.iter().map(|width| {
        let before = none.measures.widths.iter().find(|it| it.cores == width.cores);
        let [mean, p95] = before
            .map_or_else(Default::default, |it| [it.wait_mean_s, it.wait_p95_s].map(duration));
        let [polder_mean, polder_p95] = [width.wait_mean_s, width.wait_p95_s].map(duration);
        [width.cores.to_string(), width.jobs.to_string(), mean, p95, polder_mean, polder_p95]
    });
    table(["Cores", "Jobs", "No manager: mean", "95%", "polder: mean", "95%"], .., rows)
}

fn verdict(polder: &Run, runs: &[Run]) -> String {
    let mut rivals: Vec<&str> =
        runs.iter().map(|run| run.policy).filter(|it| !["none", "polder"].contains(it)).collect();
    rivals.dedup();
    if rivals.is_empty() {
        return "\nAdd --compare to see condor_defrag, RAL's script and mcfloat, each at its best."
            .to_owned();
    }
    let wait = polder.measures.wide_wait_mean_s;
    let mut text = format!(
        "\nTo match polder's mean wait of {} (waste {:.2}%):\n",
        duration(wait),
        polder.waste_pct
    );
    for rival in rivals {
        let _ = match waste_at_wait(runs.iter().filter(|run| run.policy == rival), wait) {
            Some((waste, _)) => writeln!(text, "  {rival} wastes {waste:.2}%"),
            None => writeln!(text, "  {rival} has no setting that is so quick"),
        };
    }
    text
}
