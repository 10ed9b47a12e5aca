//! What the portal's pages show.

use maud::{Markup, html};
use polder_jobs::{Fault, JobReport, QueueState, Result, SectionReport, SectionState};
use polder_model::{Megabytes, Seconds, Timestamp};
use polder_web::kit::{Figure, Frame, Unit, figures, moment, table, warning};

const SECTIONS_SHOWN: usize = 500;
const REFRESH_S: i64 = 20;

fn page(title: &str, user: &str, is_changing: bool, content: Markup) -> Markup {
    let corner = html! { form method="post" action="/sign-out" { (user) button { "Sign out" } } };
    Frame {
        title,
        links: &[("/", "Jobs")],
        corner: Some(corner),
        refresh_s: is_changing.then_some(REFRESH_S),
    }
    .around(content)
}

fn tally(value: u64, label: &str, note: &str) -> Figure {
    Figure::new(Unit::Number.show(value as f64), label, note)
}

pub fn sign_in(cause: Option<&String>) -> Markup {
    Frame { title: "Sign in", ..Frame::default() }.around(html! {
        h1 { "Sign in" }
        @if let Some(cause) = cause { (warning("You are not signed in.", std::slice::from_ref(cause))) }
        p { "Paste the token that the administrator gave you. If this portal takes Kerberos, a browser that is set up for it needs none." }
        form method="post" action="/sign-in" {
            input type="password" name="token" placeholder="Token" aria-label="Token" required;
            button { "Sign in" }
        }
    })
}

pub fn refusal(cause: &str) -> Markup {
    Frame { title: "Not shown", links: &[("/", "Jobs")], ..Frame::default() }
        .around(warning("This page cannot be shown.", &[cause.into()]))
}

pub fn jobs(user: &str, jobs: &[JobReport], queue: Result<QueueState>) -> Markup {
    let sum = |count: fn(&JobReport) -> u64| jobs.iter().map(count).sum();
    let mut shown = vec![
        tally(sum(|it| it.counts.running), "running", "of your sections"),
        tally(sum(|it| it.counts.waiting), "waiting", "of your sections"),
    ];
    for queue in queue.iter() {
        shown.push(tally(
            queue.free_cores,
            "free",
            &format!("of the farm's {} cores", queue.cores),
        ));
        shown.push(tally(queue.active_jobs, "under way", "of all users' jobs"));
    }
    page(
        "Jobs",
        user,
        jobs.iter().any(|job| !job.state.has_ended()),
        html! {
            @if let Err(error) = &queue { (warning("The batch system does not answer.", &[error.to_string()])) }
            (figures(&shown))
            @if jobs.is_empty() { p.empty { "You have no jobs. " code { "polder job submit" } " makes one." } } @else {
                (table(&["Job", "State", "#Done", "", "#Failed", "#Running", "#Waiting", "Submitted (UTC)"], html! { @for job in jobs { tr {
                    @let counts = job.counts;
                    td.tight { a href={ "/jobs/" (job.id) } { (job.id) " " (job.name) } }
                    td.tight { (job.state) }
                    td.number { (counts.done) " of " (counts.total) }
                    td { meter value=(counts.done) max=(counts.total) {} }
                    @for count in [counts.failed + counts.missing, counts.running, counts.waiting] { td.number { (count) } }
                    td.tight { (moment(Timestamp(job.submitted_at))) }
                } } }))
            }
        },
    )
}

pub fn job(user: &str, job: &JobReport) -> Markup {
    let (counts, mut sections) = (job.counts, job.sections.iter().collect::<Vec<_>>());
    let left_out = sections.len().saturating_sub(SECTIONS_SHOWN);
    if left_out > 0 {
        sections.sort_by_key(|section| {
            (
                matches!(section.state, SectionState::Done | SectionState::Waiting),
                section.state != SectionState::Failed,
            )
        });
    }
    page(
        &format!("Job {}", job.id),
        user,
        !job.state.has_ended(),
        html! {
            h1 { (job.headline()) }
            p { code { (job.command_line()) } br; span.soft { "Outputs go to " (job.output) "." @if let Some(names) = job.renamed_in_words() { " They are named " (names) "." } } }
            (figures(&[
                tally(counts.done, "done", &format!("of {}", counts.total)),
                tally(counts.running, "running", ""),
                tally(counts.waiting, "waiting", ""),
                tally(counts.failed + counts.missing + counts.killed, "without an output", "failed, killed or missing"),
            ]))
            @if let Some(why) = &job.why_waiting { p.notice { "Why sections wait: " (why) "." } }
            @if let Some(stale) = job.stale_in_words() { p.notice { "Stale: " (stale) "." } }
            @for failure in &job.failures {
                h2 { @if failure.sections.as_slice().len() == 1 { "Section " } @else { "Sections " } (failure.sections) ": " (failure.what) }
                @if !failure.log_tail.is_empty() { pre { (failure.log_tail.join("\n")) } }
                p { @if failure.fault == Fault::Farm { "This is the farm's fault, not yours. " } "Next: " (failure.next) }
            }
            h2 { "Sections" }
            (table(&["#Section", "State", "", "Host", "#Starts", "#Time", "#Memory"], html! {
                @for section in sections.iter().take(SECTIONS_SHOWN) { (row(job.id, section)) }
            }))
            @if left_out > 0 { p.soft { (left_out) " more are left out. " code { "polder job status " (job.id) " --sections" } " lists them all." } }
        },
    )
}

fn row(job: u64, section: &SectionReport) -> Markup {
    html! { tr {
        td.number { (section.number) }
        td.tight { (section.state) }
        td { @if section.state == SectionState::Running || section.output.is_some() { a href={ "/jobs/" (job) "/sections/" (section.number) } { "Log" } } }
        td.tight { (section.host.as_deref().unwrap_or_default()) }
        td.number { (section.starts) }
        td.number { @if let Some(usage) = section.usage { (Seconds::about(usage.wall_seconds as f64)) } }
        td.number { @if let Some(mib) = section.usage.and_then(|it| it.memory_mib) { (Megabytes(mib)) } }
    } }
}

pub fn tail(user: &str, job: u64, section: u32, lines: u32, text: &str) -> Markup {
    page(
        &format!("Section {section} of job {job}"),
        user,
        false,
        html! {
            h1 { "Section " (section) " of " a href={ "/jobs/" (job) } { "job " (job) } }
            p.soft { "The last " (lines) " lines of its standard output and error." }
            pre { (text) }
        },
    )
}
