//! Drains, the roll and power caps, on the farm's page.

use maud::{Markup, html};
use polder_model::{Name, Seconds, Timestamp, a_few, count};
use polder_plan::{DrainStatus, DrainsStatus, RollState, RollStatus};

use super::{MAX_ROWS, node_cell};
use crate::kit::{BadQuery, Lane, Pager, Query, Unit, moment, prose, table, timeline};

/// The bars borrow the patterns of the farm's map.
const EMPTYING: (&str, &str) = ("held", "emptying");
const CLOSED: (&str, &str) = ("closed", "closed");
const ROLLING: (&str, &str) = ("busy", "nodes take turns");
const CAPPED: (&str, &str) = ("asleep", "power is capped");

pub(super) fn drains(
    status: &DrainsStatus,
    query: &Query,
    now: Timestamp,
) -> Result<Markup, BadQuery> {
    let (lost, saved) = (status.costs.capped_core_hours, status.costs.cap_saved);
    let lanes = lanes(status, now);
    Ok(html! {
        @if !lanes.is_empty() {
            h2 { "Downtimes ahead" }
            (timeline(&lanes, &[EMPTYING, CLOSED, ROLLING, CAPPED], now))
        }
        @if !status.drains.is_empty() {
            h2 { "Drains" }
            (table(&["Nodes", "Reason", "Empty by (UTC)", "Reopens (UTC)", "#Empty now", "#Idle core-hours to come"], html! {
                @for drain in &status.drains { (row(drain)) }
            }))
            (overruns(status, query, now)?)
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
    })
}

fn lanes(status: &DrainsStatus, now: Timestamp) -> Vec<Lane> {
    let drains = status.drains.iter().map(|drain| Lane {
        label: match &*drain.reason {
            "" => format!("Drain of {}", a_few(&names(drain))),
            reason => format!("Drain of {}: {reason}", count(drain.nodes.len(), "node")),
        },
        bars: vec![(EMPTYING.0, now, Some(drain.by)), (CLOSED.0, drain.by, drain.until)],
    });
    let roll = status.roll.iter().filter(|roll| roll.state == RollState::Going).map(|roll| Lane {
        label: format!("Roll, with {} to go", count(roll.turns.len() + roll.waiting.len(), "node")),
        bars: vec![(ROLLING.0, roll.began, Some(roll.ends_at))],
    });
    let caps = (!status.caps.is_empty()).then(|| Lane {
        label: "Power caps".into(),
        bars: status.caps.iter().map(|cap| (CAPPED.0, cap.from, Some(cap.until))).collect(),
    });
    drains.chain(roll).chain(caps).collect()
}

fn names(drain: &DrainStatus) -> Vec<Name> {
    drain.nodes.iter().map(|outlook| outlook.node.clone()).collect()
}

fn row(drain: &DrainStatus) -> Markup {
    let names = names(drain);
    let (few, all) = (a_few(&names), names.join(", "));
    let unaware = drain.nodes.iter().filter(|outlook| outlook.is_unaware()).count();
    html! { tr {
        td.words {
            @if few == all { (all) }
            @else { details { summary { (count(names.len(), "node")) ": " (few) } (all) } }
        }
        td.words {
            (drain.reason)
            @if unaware > 0 { " " span.failed { "not yet in force on " (count(unaware, "node")) } }
        }
        td.tight { (moment(drain.by)) }
        td.tight { (drain.until.map_or("when undrained".into(), moment)) }
        td.number { (drain.nodes.iter().filter(|outlook| outlook.running_jobs == 0).count()) }
        td.number { (Unit::Number.show(drain.nodes.iter().map(|outlook| outlook.idle_core_hours).sum())) }
    } }
}

fn overruns(status: &DrainsStatus, query: &Query, now: Timestamp) -> Result<Markup, BadQuery> {
    let jobs = Vec::from_iter(status.drains.iter().flat_map(|drain| &drain.overruns));
    // They stand in the middle of the farm's page.
    let pager = Pager::new(query, "overruns", jobs.len(), MAX_ROWS / 10)?;
    Ok(html! { @if !jobs.is_empty() {
        p.notice { (count(jobs.len(), "job")) " should run into a drain. None is killed." }
        (pager.around(table(&["Node", "Job", "Owner", "#Has run for"], html! { @for job in &jobs[pager.range.clone()] { tr {
            (node_cell(&job.node))
            td.tight { (job.job_id.as_deref().unwrap_or_default()) }
            td.words { (job.class) }
            td.number { (Seconds::about((now - job.started).0 as f64)) }
        } } })))
    } })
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
                @for (node, why) in &roll.failed { tr { (node_cell(node)) td.words { span.failed { "failed: " } (prose(why)) } } }
                @for turn in &roll.turns { tr { (node_cell(&turn.node)) td.words { (turn.describe(now)) } } }
            }))
        }
    }
}
