//! Why jobs wait.

use maud::{Markup, html};
use polder_control::Waiting;
use polder_model::is_job_id;

use super::{MAX_ROWS, number, page, search};
use crate::kit::{table, warning};
use crate::routes::{HttpError, PageRequest};

pub(crate) fn queue(visit: &PageRequest) -> Result<Markup, HttpError> {
    let (report, asked) = (&visit.shown.report, visit.text("q"));
    let is_job = is_job_id(asked);
    let wanted = if is_job { String::new() } else { asked.to_lowercase() };
    let mut groups = report.waiting_groups();
    groups.retain(|group| wanted.is_empty() || group[0].whose().to_lowercase().contains(&wanted));
    let content = html! {
        h1 { "Why is this job waiting?" }
        (search("queue", asked, "A job's id, or a user, group or batch name", "Explain"))
        @match is_job.then(|| visit.explain(asked)) {
            Some(Ok(answer)) => pre { (answer) },
            Some(Err(cause)) => (warning("That job cannot be explained.", &[cause])),
            None => {},
        }
        @if groups.is_empty() {
            p.empty { @if report.sees_all_jobs() { "No such job waits for room." } @else { "The queue cannot be seen whole, so it is not known whether such a job waits." } }
        } @else {
            (table(&["#Jobs", "What becomes of them", "Should start", "Whose", "Each needs", "Ids"], html! {
                @for group in groups.iter().take(MAX_ROWS) { @for (jobs, fate, start) in Waiting::fates(group) { tr {
                    td.number { (number(jobs)) }
                    td.words { (fate) }
                    td.tight { @if let Some(start) = start { (start) } }
                    td.words { (group[0].whose()) }
                    td.tight { (group[0].each_needs()) }
                    td.tight { (group[0].job_ids.chars().take(28).collect::<String>()) }
                } } }
            }))
        }
        @if groups.len() > MAX_ROWS { p.soft { (groups.len() - MAX_ROWS) " more groups wait; search for a name to see them." } }
        @for jobs in &report.not_demand { p.soft { "Not counted: " (jobs) "." } }
    };
    Ok(page("Queue", visit.shown, true, content))
}
