//! Drains, the roll and power caps as text. Times are local, with their zone.

use std::fmt::Write;

use jiff::tz::TimeZone;
use polder_formats::value::show_moment;
use polder_model::{DrainMethod, Name, Timestamp, a_few, command_line, count, printable, short};
use polder_plan::{CapStatus, DrainStatus, DrainsStatus, HostOutlook, RollState, RollStatus};

use super::{duration, section};
use crate::commands::{Drained, Rolled};

pub fn moment(moment: Timestamp) -> String {
    show_moment(moment, &TimeZone::system())
}

/// A forecast, without the seconds that it cannot know.
fn about(at: Timestamp, now: Timestamp) -> String {
    moment(if (at - now).0 > 600 { Timestamp(at.0 / 60 * 60) } else { at })
}

pub fn drained(answer: &Drained) -> String {
    let Drained { dry_run, at, drain, replaces_earlier, method, from_history } = answer;
    let mut text =
        if *dry_run { "A dry run; nothing has changed.\n".to_owned() } else { String::new() };
    text += &one_drain(drain, *at, |_| true, false);
    text.push('\n');
    let notes = [
        (*replaces_earlier, "It replaces the earlier drain of these nodes for this reason."),
        (
            !from_history,
            "Too few jobs have been seen to end, so these are guesses. A job is taken to run for about 8 more hours, or to its time limit, and a node to be empty when its slowest job has ended.",
        ),
        (
            *method == DrainMethod::Forecast && !dry_run,
            "Each worker fetches this within a minute, and then enforces it by itself. `polder status` shows those that have not.",
        ),
        (
            *method == DrainMethod::TimeLimit && drain.by > *at,
            "A maintenance reservation keeps this. A job starts on these nodes only if its time limit ends before it, so one with no limit does not.",
        ),
        (
            *method == DrainMethod::Offline && drain.by > *at,
            "Torque cannot close a node later by itself. `polder run` must be running to mark these nodes offline in time.",
        ),
        (
            *method == DrainMethod::Offline && drain.until.is_some(),
            "Torque cannot reopen a node by itself. `polder run` must be running for that.",
        ),
    ];
    text + &String::from_iter(
        notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| format!("{note}\n")),
    )
}

fn one_drain(
    drain: &DrainStatus,
    now: Timestamp,
    is_listed: impl Fn(&HostOutlook) -> bool,
    is_placed: bool,
) -> String {
    let names = Vec::from_iter(drain.nodes.iter().map(|outlook| outlook.node.clone()));
    let reason = if drain.reason.is_empty() {
        String::new()
    } else {
        format!(", for {:?}", printable(&drain.reason))
    };
    let unaware = drain.nodes.iter().filter(|outlook| outlook.is_unaware()).count();
    let closes = match drain.by > now {
        true => format!(
            "to be empty by {} (in {})",
            moment(drain.by),
            duration((drain.by - now).0 as f64)
        ),
        false => format!(
            "{}{} since {}",
            if drain.overruns.is_empty() { "" } else { "late, and " },
            if unaware > 0 { "closing" } else { "closed" },
            moment(drain.by)
        ),
    };
    let reopens = drain.until.map_or("`polder undrain`".into(), moment);
    let mut text = format!(
        "Drain of {} ({}){reason}: {closes}, until {reopens}.\n",
        count(names.len(), "node"),
        a_few(&names)
    );
    let empty =
        drain.nodes.iter().filter(|outlook| outlook.is_listed && outlook.running_jobs == 0).count();
    let idle: f64 = drain.nodes.iter().map(|outlook| outlook.idle_core_hours).sum();
    let idle =
        (drain.by > now).then(|| format!(" Expected idle until then: {idle:.1} core-hours."));
    let late =
        if drain.by > now && !drain.overruns.is_empty() { " It will likely be late." } else { "" };
    let _ =
        writeln!(text, "Empty now: {empty} of {}.{late}{}", names.len(), idle.unwrap_or_default());
    if drain.by <= now && unaware > 0 {
        let _ = writeln!(
            text,
            "Jobs may still start on {} until `polder status` says \"closed\".",
            count(unaware, "node")
        );
    }
    let mut nodes = Vec::from_iter(drain.nodes.iter().filter(|outlook| is_listed(outlook)));
    nodes.sort_by_key(|outlook| (outlook.is_in_force, std::cmp::Reverse(outlook.empty_at)));
    let rows = nodes.into_iter().map(|outlook| {
        let note = match (outlook.is_listed, outlook.is_in_force) {
            (false, _) => "asleep, or not in the pool",
            (true, false) if is_placed => "the batch system does not show this drain yet",
            _ => "",
        };
        let empty_at = outlook.empty_at.map_or("now".into(), |at| about(at, now));
        [
            printable(&outlook.node).into(),
            outlook.running_jobs.to_string(),
            format!("{:.1}", outlook.idle_core_hours),
            empty_at,
            note.into(),
        ]
    });
    text += &section(
        "Its nodes",
        ["Node", "Jobs", "Idle core-hours", "Should be empty", ""],
        1..3,
        rows.collect(),
    );
    let rows = drain.overruns.iter().map(|job| {
        let id = job.job_id.as_deref().map(short).unwrap_or_default();
        [
            printable(&job.node).into(),
            id,
            job.class.to_string(),
            duration((now - job.started).0 as f64),
            format!("{:.0}%", 100.0 * job.chance),
        ]
    });
    let title = if drain.by > now {
        "Jobs that are likely to overrun; none is killed"
    } else {
        "Jobs that still run; none is killed"
    };
    text + &section(title, ["Node", "Job", "Owner", "Has run for", "Chance"], 3..5, rows.collect())
}

pub fn rolled(Rolled { dry_run, acting, at, logs, roll }: &Rolled) -> String {
    let mut text =
        if *dry_run { "A dry run; nothing has changed.\n".to_owned() } else { String::new() };
    text += &one_roll(roll, *at, "Likely to go first");
    let _ = writeln!(
        text,
        "\nThe commands run on this host, as the loop's user. Their output goes to {}.",
        logs.display()
    );
    if !acting {
        text += "`polder run --act` is not running with this state folder. The roll begins once it runs and is not paused.\n";
    }
    text
}

fn one_roll(roll: &RollStatus, now: Timestamp, turns_title: &str) -> String {
    let advice = if roll.waiting.is_empty() { "" } else { "; a higher --max would help" };
    let late = roll
        .order
        .by
        .filter(|by| roll.ends_at > *by)
        .map(|by| format!(", which is after {}{advice}", moment(by)));
    let state = match roll.state {
        RollState::Going if roll.turns.is_empty() => "No node can have its turn: they are down, in use or closed by someone else, or polder does not act.".into(),
        RollState::Going => format!("It should end at about {}{}.", about(roll.ends_at, now), late.unwrap_or_default()),
        RollState::Paused => "It is paused; `polder roll resume` goes on.".into(),
        RollState::Stopped => "It has stopped for its failures; `polder roll resume` goes on, and `polder roll cancel` ends it.".into(),
        RollState::Cancelled => "It is cancelled.".into(),
        RollState::Done => format!("It ended at {}.", moment(roll.ends_at)),
    };
    let mut text = format!(
        "Roll of `{}`, {} at a time: {} done, {} under way, {} {}, {} failed. {state}\n",
        command_line(&roll.order.command),
        roll.order.max,
        roll.done,
        roll.turns.len(),
        roll.waiting.len(),
        if roll.state == RollState::Cancelled { "left out" } else { "waiting" },
        roll.failed.len()
    );
    let rows = roll.turns.iter().map(|turn| {
        [printable(&turn.node).into(), command_line(&turn.command), turn.describe(now)]
    });
    text += &section(turns_title, ["Node", "Its command", "It is"], 0..0, rows.collect());
    let rows =
        roll.failed.iter().map(|(node, why)| [printable(node).into(), printable(why).into()]);
    text + &section("Failed", ["Node", "Why"], 0..0, rows.collect())
}

pub fn summary(status: &DrainsStatus, now: Timestamp, currency: Option<&Name>) -> String {
    let needs_a_look = |outlook: &HostOutlook| outlook.running_jobs > 0 || !outlook.is_in_force;
    let drains = status.drains.iter().map(|drain| one_drain(drain, now, needs_a_look, true));
    let mut text = String::from_iter(
        drains
            .chain(status.roll.iter().map(|roll| one_roll(roll, now, "Under way")))
            .map(|part| format!("\n{part}")),
    );
    let rows = status.caps.iter().map(|cap| {
        let expected = if cap.fault().is_some() {
            "ignored".into()
        } else {
            format!("{:.0}", cap.expected_watts)
        };
        [
            moment(cap.from),
            moment(cap.until),
            format!("{:.0}", cap.max_watts),
            expected,
            cap.machines.to_string(),
        ]
    });
    text += &section(
        "Power caps",
        ["From", "Until", "Watts allowed", "Expected at most", "Machines closed"],
        2..5,
        rows.collect(),
    );
    if status.has_caps && status.caps.is_empty() {
        text += "\nNo power cap applies in the next 8 days. If one should, look at its calendar or table.\n";
    }
    for over in status.caps.iter().filter_map(CapStatus::overshoot) {
        let _ = writeln!(text, "Warning: {over}.");
    }
    let (lost, saved) = (status.costs.capped_core_hours, status.costs.cap_saved);
    if lost > 0.0 {
        let money =
            format!("{:.2} {}", saved.cost, currency.map_or("in cost", |currency| currency));
        let _ = writeln!(
            text,
            "Against running the waiting jobs, caps have saved {:.2} kWh, {} and {:.2} kg of CO2, and lost {lost:.1} core-hours.",
            saved.kwh, money, saved.co2_kg
        );
    }
    text
}
