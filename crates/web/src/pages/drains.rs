//! Drains, the roll and power caps, on the farm's page.

use maud::{Markup, html};
use polder_model::{Name, Seconds, Timestamp, a_few, count};
use polder_plan::{DrainStatus, DrainsStatus, RollState, RollStatus};

use super::MAX_ROWS;
use crate::kit::{Unit, address, moment, table};

pub(super) fn drains(status: &DrainsStatus, now: Timestamp) -> Markup {
    let (lost, saved) = (status.costs.capped_core_hours, status.costs.cap_saved);
    html! {
        @if !status.drains.is_empty() {
            h2 { "Drains" }
            (table(&["Nodes", "Reason", "Empty by (UTC)", "Reopens (UTC)", "#Empty now", "#Idle core-hours to come"], html! {
                @for drain in &status.drains { (row(drain)) }
            }))
            (overruns(status, now))
        }
        @if let Some(roll) = &status.roll { (one_roll(roll, now)) }
        @if !status.caps.is_empty() {
            h2 { "Power caps" }
            (table(&["From (UTC)", "Until (UTC)", "#Watts allowed", "#Expected at most", "#Machines closed"], html! { @for cap in &status.caps { tr {
                @for time in [cap.from, cap.until] { td.tight { (moment(time)) } }
                @for figure in [cap.max_watts, cap.expected_watts, cap.machines as f64] { td.number { (Unit::Number.show(figure)) } }
            } } }))
        }
        @if lost > 0.0 {
            p { "Caps have saved " (Unit::Number.show(saved.kwh)) " kWh, and lost " (Unit::Number.show(lost)) " core-hours." }
        }
    }
}

fn link(node: &Name) -> Markup {
    html! { td.tight { a href=(address("node", "name", node)) { (node) } } }
}

fn row(drain: &DrainStatus) -> Markup {
    let names = Vec::from_iter(drain.nodes.iter().map(|outlook| outlook.node.clone()));
    html! { tr {
        td.words { (count(names.len(), "node")) ": " (a_few(&names)) }
        td.words { (drain.reason) }
        td.tight { (moment(drain.by)) }
        td.tight { (drain.until.map_or("when undrained".into(), moment)) }
        td.number { (drain.nodes.iter().filter(|outlook| outlook.running_jobs == 0).count()) }
        td.number { (Unit::Number.show(drain.nodes.iter().map(|outlook| outlook.idle_core_hours).sum())) }
    } }
}

fn overruns(status: &DrainsStatus, now: Timestamp) -> Markup {
    let jobs = Vec::from_iter(status.drains.iter().flat_map(|drain| &drain.overruns));
    html! { @if !jobs.is_empty() {
        p.notice {
            (count(jobs.len(), "job")) " should run into a drain. None is killed."
            @if jobs.len() > MAX_ROWS { " These are the first " (MAX_ROWS) "; /v1/status has all." }
        }
        (table(&["Node", "Job", "Whose", "#Has run for"], html! { @for job in jobs.iter().take(MAX_ROWS) { tr {
            (link(&job.node))
            td.tight { (job.job_id.as_deref().unwrap_or_default()) }
            td.words { (job.class) }
            td.number { (Seconds::about((now - job.started).0 as f64)) }
        } } }))
    } }
}

fn one_roll(roll: &RollStatus, now: Timestamp) -> Markup {
    let state = match roll.state {
        RollState::Going => format!("It should end at about {} UTC.", moment(roll.ends_at)),
        RollState::Paused => "It is paused.".into(),
        RollState::Stopped => "It has stopped for its failures.".into(),
        RollState::Cancelled => "It is cancelled.".into(),
        RollState::Done => format!("It ended at {} UTC.", moment(roll.ends_at)),
    };
    html! {
        h2 { "Roll" }
        p { (roll.done) " done, " (roll.turns.len()) " under way, " (roll.waiting.len()) " waiting, " (roll.failed.len()) " failed. " (state) }
        @if !roll.turns.is_empty() || !roll.failed.is_empty() {
            (table(&["Node", "It is"], html! {
                @for (node, why) in &roll.failed { tr { (link(node)) td.words { "failed: " (why) } } }
                @for turn in &roll.turns { tr { (link(&turn.node)) td.words { (turn.describe(now)) } } }
            }))
        }
    }
}
