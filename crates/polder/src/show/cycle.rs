//! A cycle of the loop as text, for `plan`, `status` and `why`.

use std::fmt::Write;

use polder_control::{Report, Waiting};
use polder_journal::LoggedAction;
use polder_model::{ObservationFailure, Reason, count, printable};
use polder_plan::StartRange;
use polder_web::Status;

use super::{cloud, drains, duration, moment, power, section, table};
use crate::commands::FarmReadiness;

pub fn plan(report: &Report) -> String {
    let mut text = farm(report) + &power::machines(report);
    text.extend(report.cloud.as_ref().map(cloud::summary));
    text += &downtimes(report);
    if report.actions.is_empty() {
        text += if report.stale { "\nNo action is planned.\n" } else { "\nNo action is needed.\n" };
    } else {
        text += "\nActions (a plan changes nothing):\n";
        for decision in &report.actions {
            let _ = writeln!(text, "  {decision}");
        }
    }
    let untouched =
        |node: &str| report.actions.iter().all(|action| **action.action.node() != *node);
    text + &holds("Holds that stay as they are", report, untouched)
        + &waiting("Waiting jobs", report)
        + &trouble(report)
}

pub fn status(status: &Status) -> String {
    let report = &status.report;
    let paused = if report.paused { " It is paused; `polder resume` ends that." } else { "" };
    let (state, waiting_title) = match (status.running, report.acting) {
        (true, true) => {
            (format!("polder is acting; its last cycle was {} ago.", status.age_s), "Waiting jobs")
        }
        (true, false) => (
            format!(
                "polder only observes, so the actions and holds below are what it would do; its last cycle was {} ago.",
                status.age_s
            ),
            "Waiting jobs, if polder were acting",
        ),
        (false, _) => (
            "polder is not running with this state folder.".to_owned(),
            "Waiting jobs, if polder were acting",
        ),
    };
    let trouble = trouble(report);
    format!("{state}{paused}\n{trouble}{}", if trouble.is_empty() { "" } else { "\n" })
        + &farm(report)
        + &power::machines(report)
        + &report
            .cloud
            .as_ref()
            .map(|it| cloud::summary(it) + &cloud::details(it))
            .unwrap_or_default()
        + &report.energy.as_ref().map(power::energy).unwrap_or_default()
        + &downtimes(report)
        + &holds(
            if status.running && !report.acting { "Holds that it would place" } else { "Holds" },
            report,
            |_| true,
        )
        + &waiting(waiting_title, report)
        + &recent_actions(&status.recent_actions)
}

fn downtimes(report: &Report) -> String {
    let currency = report.energy.as_ref().map(|energy| &energy.currency);
    report
        .drains
        .as_ref()
        .map(|status| drains::summary(status, report.at, currency))
        .unwrap_or_default()
}

fn farm(report: &Report) -> String {
    let farm = &report.farm;
    let Some(seen_at) = report.seen_at else {
        return "Farm: unknown, as the pool has not answered.\n".into();
    };
    let jobs = |jobs: u64| match jobs {
        _ if report.gaps.is_empty() => jobs.to_string(),
        0 => "an unknown number".into(),
        _ => format!("at least {jobs}"),
    };
    let supposed = match farm.supposed_held_cores {
        0 => String::new(),
        cores => format!("; the plan would keep {cores} idle"),
    };
    let cores =
        format!("{} in the pool. Cores: {}{supposed}.", count(farm.nodes, "node"), farm.cores);
    if !report.sees_pool() {
        return format!("Farm, when last seen at {}: {cores}\n", moment(seen_at));
    }
    format!(
        "Farm: {cores} Jobs: {} running, {} waiting.\n",
        jobs(farm.running_jobs),
        jobs(farm.waiting_jobs)
    )
}

fn holds(title: &str, report: &Report, is_shown: impl Fn(&str) -> bool) -> String {
    let mut holds: Vec<_> = report.holds.iter().filter(|hold| is_shown(&hold.node)).collect();
    holds.sort_by_key(|hold| std::cmp::Reverse(hold.idle_cores));
    let rows = holds.iter().map(|hold| {
        let backfill = if hold.backfill_classes > 0 { "; short jobs backfill" } else { "" };
        let lapses = match hold.reason {
            Reason::LeftInPlace => "never".into(),
            _ => (hold.until - report.at).to_string(),
        };
        [
            printable(&hold.node).into(),
            hold.idle_cores.to_string(),
            lapses,
            format!("{}{backfill}", hold.reason),
        ]
    });
    section(title, ["Node", "Idle cores", "Lapses in", "Why"], 1..3, rows.collect())
}

fn waiting(title: &str, report: &Report) -> String {
    let rows = report.waiting_groups().into_iter().flat_map(|group| {
        let first = &group[0];
        let ids: String = printable(&first.job_ids).chars().take(28).collect();
        let row = move |(jobs, fate, start): (u64, String, Option<StartRange>)| {
            [
                jobs.to_string(),
                ids.clone(),
                first.whose(),
                first.each_needs(),
                start.map(|start| start.to_string()).unwrap_or_default(),
                fate,
            ]
        };
        Waiting::fates(group).into_iter().map(row)
    });
    let mut text = section(
        title,
        ["Jobs", "Ids", "Owner", "Each needs", "Should start", "Why they wait"],
        0..1,
        rows.collect(),
    );
    for jobs in &report.not_demand {
        let _ = writeln!(text, "Not counted: {jobs}.");
    }
    text
}

pub fn recent_actions(actions: &[LoggedAction]) -> String {
    let rows = actions.iter().map(|logged| {
        let error = logged
            .error
            .as_ref()
            .map(|error| format!(" ({})", printable(error)))
            .unwrap_or_default();
        [moment(logged.at), logged.outcome.replace('_', " "), format!("{}{error}", logged.decision)]
    });
    section("Recent actions", ["When", "Outcome", "What and why"], 0..0, rows.collect())
}

fn trouble(report: &Report) -> String {
    let mut text = doubts(&report.gaps, &report.notices);
    if let Some(fresh_at) = report.fresh_at.filter(|_| report.stale) {
        let _ = writeln!(text, "The data was last complete at {}.", moment(fresh_at));
    }
    for fault in &report.faults {
        let _ = writeln!(text, "FAULT: {}", printable(fault));
    }
    if text.is_empty() { text } else { format!("\n{text}") }
}

pub fn doubts(gaps: &[ObservationFailure], notices: &[String]) -> String {
    let gaps = gaps.iter().map(|gap| {
        format!("The data is stale, so no hold is released and no machine is stopped: {gap}\n")
    });
    gaps.chain(notices.iter().map(|notice| format!("Note: {}\n", printable(notice)))).collect()
}

pub fn readiness(farm: &FarmReadiness) -> String {
    let rows = farm.nodes.iter().map(|node| {
        [
            printable(&node.node).into(),
            format!("{} of {}", node.free_cores, node.cores),
            node.running_jobs.to_string(),
            if node.ready_in_s.0 == 0 {
                "now".to_owned()
            } else {
                duration(node.ready_in_s.0 as f64)
            },
            format!("{:.2}", node.idle_core_hours),
            node.barrier
                .as_ref()
                .map(|barrier| format!("cannot be held: {barrier}"))
                .unwrap_or_default(),
        ]
    });
    let basis = if farm.nodes.iter().all(|node| node.from_history) {
        "The forecasts rest on this pool's own jobs. Backfill would fill much of the idle time."
    } else {
        "Too few jobs have been seen to end, so each is assumed to run for about 8 more hours."
    };
    format!(
        "If a node took no more jobs, when would {} be free on it?\n\n{}\n{basis}",
        count(farm.cores, "core"),
        table(["Node", "Free cores", "Jobs", "Ready in", "Idle core-hours", ""], 1..5, rows)
    )
}
