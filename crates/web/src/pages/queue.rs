//! Why jobs wait.

use maud::{Markup, html};
use polder_control::{MetricsBucket, Waiting};
use polder_model::{Seconds, Snapshot, count, is_job_id};

use super::widths::widths;
use super::{MAX_ROWS, number, page, page_updated_every, search};
use crate::kit::{Pager, prose, table, warning};
use crate::routes::{HttpError, PageRequest};

pub(crate) fn queue(visit: &PageRequest) -> Result<Markup, HttpError> {
    let (PageRequest { board, shown, query, .. }, asked) = (visit, visit.query.text("q"));
    let (report, wanted) = (&shown.report, asked.to_lowercase());
    let is_wanted = |whose: String| whose.to_lowercase().contains(&wanted);
    let mut groups = report.waiting_groups();
    groups.retain(|group| is_wanted(group[0].whose()));
    let pager = Pager::new(query, "from", groups.len(), MAX_ROWS)?;
    let running = shown.cycle.as_ref().map_or(0, |cycle| running(&cycle.snapshot, is_wanted));
    let mut set_aside =
        Vec::from_iter(report.not_demand.iter().flat_map(|jobs| {
            jobs.by_class.iter().map(|(class, count)| (class, *count, jobs.cause))
        }));
    set_aside.retain(|(class, ..)| is_wanted(class.to_string()));
    set_aside.sort_by_key(|(_, count, _)| std::cmp::Reverse(*count));
    let others = Pager::new(query, "others", set_aside.len(), MAX_ROWS)?;
    // A batch's name can look like an id, so such a text is tried as both.
    let answer = is_job_id(asked).then(|| visit.explain(asked));
    let is_only_an_id =
        answer.is_some() && groups.is_empty() && set_aside.is_empty() && running == 0;
    let content = html! {
        h1 { "Why is this job waiting?" }
        (search(query, None, "A job's id, or a user, group or batch name", "Explain"))
        @match &answer {
            Some(Ok(answer)) => pre { (prose(answer)) },
            Some(Err(cause)) if is_only_an_id => (warning("That job cannot be explained.", std::slice::from_ref(cause))),
            Some(Err(cause)) => p.soft { "As a job's id: " (prose(cause)) "." },
            None => {},
        }
        @if let Some(cycle) = shown.cycle.as_ref().filter(|_| asked.is_empty()) {
            (widths(cycle, &MetricsBucket::sum(&board.history(Seconds::days(1), shown)?.buckets)))
        }
        @if !is_only_an_id {
            h2 { "Jobs that wait for room" @if !asked.is_empty() { ", with “" (asked) "” in their user, group or batch name" } }
            @if !groups.is_empty() { (pager.around(waiting(&groups[pager.range.clone()]))) }
            @else if report.sees_all_jobs() { p { "No such job waits for room." } }
            @else { p { "Part of the queue cannot be seen, so it is not known whether such a job waits." } }
            @if !asked.is_empty() && running > 0 { p { "Running: " (count(running, "such job")) "." } }
            @if !set_aside.is_empty() {
                h2 { "Jobs that more room would not start" }
                (others.around(table(&["Owner", "#Jobs", "Why"], html! { @for (class, jobs, cause) in &set_aside[others.range.clone()] { tr {
                    td.words { (class) }
                    td.number { (number(*jobs)) }
                    td.words { (cause) }
                } } })))
            }
        }
    };
    Ok(match answer {
        // Each update would ask the batch system again.
        Some(_) => page_updated_every(None, "Queue", shown, content),
        None => page("Queue", shown, content),
    })
}

fn running(snapshot: &Snapshot, is_wanted: impl Fn(String) -> bool) -> usize {
    let wanted =
        Vec::from_iter(snapshot.job_classes.iter().map(|class| is_wanted(class.to_string())));
    let classes = snapshot.nodes.iter().flat_map(|node| &node.running).filter_map(|job| job.class);
    classes.filter(|class| wanted.get(*class as usize) == Some(&true)).count()
}

fn waiting(groups: &[&[Waiting]]) -> Markup {
    table(
        &["Owner", "#Jobs", "Each needs", "Should start", "Why", "Ids"],
        html! {
            @for group in groups { @for (jobs, fate, start) in Waiting::fates(group) { tr {
                td.words { (group[0].whose()) }
                td.number { (number(jobs)) }
                td { (group[0].each_needs()) }
                td.tight { @if let Some(start) = start { (start) } }
                td.words { (prose(&fate)) }
                td { (group[0].job_ids) }
            } } }
        },
    )
}
