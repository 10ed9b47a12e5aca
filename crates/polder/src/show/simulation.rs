//! A simulation's results as text.

use std::fmt::Write;

use polder_model::{System, count, printable};
use polder_sim::{Estimate, Focus, OwnerWaits, Run, Waits, WidthWaits, waste_at_wait};
use polder_web::kit::Unit::{Duration, Percent};

use super::columns::{
    RENTED, TOTAL_KWH, WAIT, WAIT_BY_CORES, WIDE_WAIT, change, further_columns, is_aside,
    main_columns, unbeaten, with_range,
};
use super::{duration, table};
use crate::commands::Simulation;

/// With more runs, those that another of the same policy beats are left out.
const RUNS_SHOWN_WHOLE: usize = 12;
const MOST_WIDTHS: usize = 16;
const MOST_OWNERS: usize = 10;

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
    }
    text.extend(simulation.notes.iter().map(|note| format!("  Note: {note}\n")));
    let _ =
        write!(text, "{}\n\n{}\n{}\n", heading(simulation), runs(simulation), method(simulation));
    let runs = &simulation.runs;
    if let Some((first, polder)) = runs.first().zip(runs.iter().find(|run| run.policy == "polder"))
    {
        text += &(widths(simulation, first, polder)
            + &owners(simulation, first, polder)
            + &differences(simulation, first, polder));
        text += &rivals(simulation, polder);
    }
    text.extend(simulation.warnings.iter().map(|warning| format!("\nWarning: {warning}\n")));
    text
}

pub(super) fn heading(simulation: &Simulation) -> String {
    let Simulation { nodes, cores, gpus, scheduler, counted_s, seed, replays, .. } = simulation;
    let replays = if *replays > 1 {
        format!(" Each figure is the mean of {replays} replays, with its range.")
    } else {
        String::new()
    };
    format!(
        "{}, {counted_s} counted, seed {seed}, {}.{replays}",
        farm(*nodes, *cores, *gpus),
        scheduler_name(*scheduler)
    )
}

pub(super) fn farm(nodes: usize, cores: u64, gpus: u64) -> String {
    let gpus = if gpus > 0 { format!(", {}", count(gpus, "GPU")) } else { String::new() };
    format!("{}, {}{gpus}", count(nodes, "node"), count(cores, "core"))
}

pub(super) fn scheduler_name(system: System) -> &'static str {
    match system {
        System::Htcondor => "HTCondor's negotiator",
        System::Slurm => "Slurm's backfill",
    }
}

pub(super) fn method(simulation: &Simulation) -> &'static str {
    match simulation.focus {
        Focus::Holds if simulation.trace.is_some() => {
            "Waste is the share of the farm kept idle while a job that fits it waits, above that with no manager."
        }
        Focus::Holds => "Waste is how much more of the farm is idle than with the scheduler alone.",
        Focus::Power => {
            "Waste is the energy spent booting or switching, or awake with neither a job nor an owner.\nOwners evict jobs when they arrive; a job is killed if the manager takes its machine away."
        }
        Focus::Cloud => {
            "The cost is that of rented machines, their egress, and the farm's electricity."
        }
    }
}

/// Each policy's standard settings, and those that no other of its own beats.
fn runs(simulation: &Simulation) -> String {
    let columns = [main_columns(simulation), further_columns(simulation.focus)].concat();
    let is_standard = |run: &Run| matches!(&*run.setting, "default" | "published");
    let mut shown: Vec<&Run> = Vec::new();
    for policy in simulation.runs.chunk_by(|a, b| a.policy == b.policy) {
        let unbeaten = unbeaten(simulation, policy);
        let is_shown = |run: &&Run| {
            is_standard(run)
                || simulation.runs.len() <= RUNS_SHOWN_WHOLE
                || unbeaten.iter().any(|best| best.setting == run.setting)
        };
        let mut best: Vec<_> = policy.iter().filter(is_shown).collect();
        best.sort_by(|a, b| {
            is_standard(b)
                .cmp(&is_standard(a))
                .then(columns[1].of(b).mean.total_cmp(&columns[1].of(a).mean))
        });
        shown.extend(best);
    }
    let cells = |run: &Run| {
        Vec::from_iter(columns.iter().map(|column| with_range(column.unit, column.of(run))))
    };
    // Two runs read better side by side, and ranges would not fit a row.
    if let [first, second] = shown[..] {
        let rows = columns.iter().zip(cells(first)).zip(cells(second));
        return table(
            ["", first.policy, second.policy],
            1..,
            rows.map(|((column, first), second)| [column.title.into(), first, second]),
        );
    }
    let header = ["Policy", "Setting"].into_iter().chain(columns.iter().map(|column| column.title));
    let mut text = table(
        header,
        2..,
        shown.iter().map(|run| [vec![run.policy.into(), run.setting.clone()], cells(run)].concat()),
    );
    if let hidden @ 1.. = simulation.runs.len() - shown.len() {
        let _ = writeln!(
            text,
            "  {hidden} settings that another of the same policy beats are left out; --json has them."
        );
    }
    text
}

/// The recorded waits, if there are any, and then those of two runs.
fn sources<'a>(
    simulation: &'a Simulation,
    first: &'a Run,
    polder: &'a Run,
) -> Vec<(&'a str, &'a Waits)> {
    let played = [first, polder].map(|run| (run.policy, &run.measures.waits));
    simulation.recorded().map(|waits| ("recorded", waits)).into_iter().chain(played).collect()
}

fn widths(simulation: &Simulation, first: &Run, polder: &Run) -> String {
    let sources = sources(simulation, first, polder);
    let mut widths: Vec<&WidthWaits> = polder.measures.waits.widths.iter().collect();
    widths.sort_by_key(|width| std::cmp::Reverse(u64::from(width.cores) * width.jobs));
    let hidden = widths.split_off(widths.len().min(MOST_WIDTHS)).len();
    widths.sort_by_key(|width| width.cores);
    let row = |width: &&WidthWaits| {
        let waits = sources.iter().map(|(_, waits)| {
            let same = waits.widths.iter().find(|other| other.cores == width.cores);
            same.map(|same| {
                with_range(Duration, Estimate::new(same.wait_mean_s, &same.range, "wait_mean_s"))
            })
            .unwrap_or_default()
        });
        [width.cores.to_string(), width.jobs.to_string()]
            .into_iter()
            .chain(waits)
            .collect::<Vec<_>>()
    };
    let all = |label: &str, figure: fn(&Waits) -> f64| {
        let means = sources.iter().map(|(_, waits)| duration(figure(waits)));
        [label.into(), polder.measures.waits.jobs.to_string()]
            .into_iter()
            .chain(means)
            .collect::<Vec<_>>()
    };
    let rows = widths.iter().map(row).chain([
        all("all", |waits| waits.wait_mean_s),
        all("by cores", |waits| waits.wait_by_cores_s),
    ]);
    let header = ["Cores", "Jobs"].into_iter().chain(sources.iter().map(|(name, _)| *name));
    format!("\nWaits by width:\n{}{}", table(header, .., rows), more(hidden, "rarer width"))
}

fn owners(simulation: &Simulation, first: &Run, polder: &Run) -> String {
    let sources = sources(simulation, first, polder);
    let mut owners: Vec<&OwnerWaits> = polder.measures.waits.owners.iter().collect();
    if owners.len() < 2 {
        return String::new();
    }
    owners.sort_by(|a, b| b.share_pct.total_cmp(&a.share_pct));
    let hidden = owners.split_off(owners.len().min(MOST_OWNERS)).len();
    let row = |owner: &&OwnerWaits| {
        let figures = sources.iter().flat_map(|(_, waits)| {
            let Some(same) = waits.owners.iter().find(|other| other.owner == owner.owner) else {
                return Default::default();
            };
            [
                with_range(Duration, Estimate::new(same.wait_mean_s, &same.range, "wait_mean_s")),
                Percent.show(same.share_pct),
            ]
        });
        [printable(&owner.owner).into_owned(), owner.jobs.to_string()]
            .into_iter()
            .chain(figures)
            .collect::<Vec<_>>()
    };
    let header =
        ["Owner", "Jobs"].into_iter().chain(sources.iter().flat_map(|(name, _)| [*name, "share"]));
    format!(
        "\nWaits by owner, and each one's share of the work done:\n{}{}",
        table(header, 1.., owners.iter().map(row)),
        more(hidden, "smaller owner")
    )
}

fn more(hidden: usize, noun: &str) -> String {
    if hidden == 0 {
        String::new()
    } else {
        format!("  --json also has {}.\n", count(hidden, noun))
    }
}

fn differences(simulation: &Simulation, first: &Run, polder: &Run) -> String {
    if simulation.replays == 1 {
        return simulation.trace.iter().map(|_| "\nOne replay proves little: small shifts in time change waits a lot. Add --replays 8.\n").collect();
    }
    let columns = [WAIT_BY_CORES, WAIT, WIDE_WAIT, TOTAL_KWH, RENTED].into_iter();
    let used = columns.filter(|column| column.of(first).mean + column.of(polder).mean > 0.0);
    let lines: String = used
        .map(|column| {
            format!(
                "  {}: {}\n",
                column.title,
                change(column.unit, column.of(first), column.of(polder))
            )
        })
        .collect();
    format!(
        "\nFrom {} to polder. Where their ranges overlap, there is no difference:\n{lines}",
        first.policy
    )
}

fn rivals(simulation: &Simulation, polder: &Run) -> String {
    if simulation.runs.len() == 2 {
        return "\nAdd --compare to see the tools that polder replaces, each at its best.\n".into();
    }
    let wait = polder.measures.waits.wide_wait_mean_s;
    let Some(waste) = polder.measures.waste_pct.filter(|_| simulation.focus == Focus::Holds) else {
        return String::new();
    };
    let mut text =
        format!("\nTo match polder's mean wide wait of {} (waste {waste:.2}%):\n", duration(wait));
    let policies = simulation.runs.chunk_by(|a, b| a.policy == b.policy);
    for runs in policies.filter(|runs| {
        !["none", "polder"].contains(&runs[0].policy) && !is_aside(simulation, runs[0].policy)
    }) {
        let _ = match waste_at_wait(runs.iter(), wait) {
            Some((waste, _)) => writeln!(text, "  {} wastes {waste:.2}%", runs[0].policy),
            None => writeln!(text, "  {} has no setting that is so quick", runs[0].policy),
        };
    }
    text
}
