//! What the portal's pages show.

use maud::{Markup, html};
use polder_jobs::{Fault, JobReport, JobState, QueueState, Result, SectionReport, SectionState};
use polder_model::{Megabytes, Seconds, Timestamp};
use polder_web::kit::{
    BadQuery, Figure, Frame, Pager, Query, Unit, figures, moment, prose, table, warning,
};

use super::LOG_LINES;
use super::log::{Extent, Log};

const SECTIONS_ON_A_PAGE: usize = 500;
const UPDATE_S: i64 = 15;
const LINKS: &[(&str, &str)] = &[("/", "Jobs")];

fn page(title: &str, user: &str, is_changing: bool, content: Markup) -> Markup {
    let corner = html! { form method="post" action="/sign-out" { (user) button { "Sign out" } } };
    let (script, update_s) = (Some("/page.js"), is_changing.then_some(UPDATE_S));
    Frame { title, links: LINKS, corner: Some(corner), script, update_s }.around(content)
}

fn tally(value: u64, label: &str, note: &str) -> Figure {
    Figure::new(Unit::Number.show(value as f64), label, note)
}

pub struct SignInForm<'a> {
    /// The page that the user wanted.
    pub next: &'a str,
    pub has_tried: bool,
    /// A browser keeps its cookie back when it follows a link from another site, such as web mail.
    pub may_have_session: bool,
}

pub fn sign_in(form: SignInForm, cause: &str) -> Markup {
    Frame { title: "Sign in", ..Frame::default() }.around(html! {
        h1 { "Sign in" }
        @if form.has_tried { (warning("You are not signed in.", &[cause.into()])) }
        @if form.may_have_session { p { "If you are signed in already, " a href=(form.next) { "go on to the page" } "." } }
        p { "Paste the token that the administrator gave you. If this portal takes Kerberos, a browser that is set up for it needs none." }
        form method="post" action="/sign-in" {
            input type="password" name="token" placeholder="Token" aria-label="Token" required;
            input type="hidden" name="next" value=(form.next);
            button { "Sign in" }
        }
    })
}

pub fn refusal(cause: &str) -> Markup {
    Frame { title: "Not shown", links: LINKS, ..Frame::default() }
        .around(warning("This page cannot be shown.", &[cause.into()]))
}

/// `others` are those under way that are not on this page.
pub fn jobs(
    user: &str,
    jobs: &[JobReport],
    others: &[JobReport],
    pager: &Pager,
    queue: Result<QueueState>,
) -> Markup {
    let sum = |count: fn(&JobReport) -> u64| jobs.iter().chain(others).map(count).sum();
    let mut shown = vec![
        tally(sum(|it| it.counts.running), "running", "of your sections"),
        tally(sum(|it| it.counts.waiting), "waiting", "of your sections"),
    ];
    for queue in queue.iter() {
        shown.push(tally(
            queue.free_cores,
            "cores free",
            &format!("of the farm's {} cores", queue.cores),
        ));
        shown.push(tally(queue.active_jobs, "jobs under way", "of all users"));
    }
    let header = [
        "Job",
        "State",
        "#Done",
        "",
        "#Failed",
        "#Killed",
        "#Running",
        "#Waiting",
        "Submitted (UTC)",
    ];
    let is_changing = jobs.iter().chain(others).any(|job| !job.state.has_ended());
    page(
        "Jobs",
        user,
        is_changing,
        html! {
            @if let Err(error) = &queue { (warning("The batch system does not answer.", &[error.to_string()])) }
            (figures(&shown))
            @if jobs.is_empty() { p.empty { "You have no jobs. " code { "polder job submit" } " makes one." } }
            @else { (pager.around(table(&header, html! { @for job in jobs { (job_row(job)) } }))) }
        },
    )
}

fn job_row(job: &JobReport) -> Markup {
    let counts = job.counts;
    html! { tr data-key=(job.id) {
        td.name { a href={ "/jobs/" (job.id) } { (job.id) " " (job.name) } }
        td.tight.failed[job.state == JobState::Failed] { (job.state) }
        td.number { (counts.done) " of " (counts.total) }
        td { meter value=(counts.done) max=(counts.total) {} }
        @for count in [counts.failed + counts.missing, counts.killed, counts.running, counts.waiting] {
            td.number { @if count > 0 { (count) } }
        }
        td.tight { (moment(Timestamp(job.submitted_at))) }
    } }
}

pub fn job(user: &str, job: &JobReport, query: &Query) -> Result<Markup, BadQuery> {
    let (counts, state) = (job.counts, query.text("state"));
    let states = [
        (SectionState::Failed, counts.failed),
        (SectionState::Missing, counts.missing),
        (SectionState::Killed, counts.killed),
        (SectionState::Running, counts.running),
        (SectionState::Waiting, counts.waiting),
        (SectionState::Done, counts.done),
    ];
    let states =
        states.map(|(state, count)| (state.to_string(), format!("{count} {state}"), count));
    let states = states.into_iter().filter(|(name, _, count)| *count > 0 || name == state);
    let all = (String::new(), format!("All {}", counts.total));
    let choices = [all].into_iter().chain(states.map(|(state, name, _)| (state, name)));
    let is_chosen =
        |section: &&SectionReport| state.is_empty() || section.state.to_string() == state;
    let sections = Vec::from_iter(job.sections.iter().filter(is_chosen));
    let pager = Pager::new(query, "from", sections.len(), SECTIONS_ON_A_PAGE)?;
    let content = html! {
        h1 { (job.headline()) }
        p { code { (job.command_line()) } br; span.soft { "Outputs go to " (job.output) "." @if let Some(names) = job.renamed_in_words() { " They are named " (names) "." } } }
        (figures(&[
            tally(counts.done, "done", &format!("of {}", counts.total)),
            tally(counts.running, "running", ""),
            tally(counts.waiting, "waiting", ""),
            tally(counts.failed + counts.missing, "failed", if counts.missing > 0 { "or lost their output" } else { "" }),
            tally(counts.killed, "killed", ""),
        ]))
        @if let Some(why) = &job.why_waiting { p.notice { "Why sections wait: " (prose(why)) "." } }
        @if let Some(stale) = job.stale_in_words() { p.notice { "Stale: " (prose(&stale)) "." } }
        @for failure in &job.failures {
            h2 { (failure.sections.in_words().replacen('s', "S", 1)) ": " (failure.what) }
            @if let Some(first) = failure.sections.as_slice().first().filter(|_| !failure.log_tail.is_empty()) {
                p.soft { "The end of " a href={ "/jobs/" (job.id) "/sections/" (first) } { "the log of section " (first) } ":" }
                pre { (failure.log_tail.join("\n")) }
            }
            p { @if failure.fault == Fault::Farm { "This is the farm's fault, not yours. " } "Next: " (prose(&failure.next)) }
        }
        h2 { "Sections" }
        (query.choices("state", state, choices))
        @if sections.is_empty() { p.empty { "No section is in that state." } } @else {
            (pager.around(table(&["#Section", "State", "", "Host", "#Starts", "#Time", "#Memory"], html! {
                @for section in &sections[pager.range.clone()] { (section_row(job.id, section)) }
            })))
        }
    };
    Ok(page(&format!("Job {}", job.id), user, !job.state.has_ended(), content))
}

fn section_row(job: u64, section: &SectionReport) -> Markup {
    html! { tr data-key=(section.number) {
        td.number { (section.number) }
        td.tight.failed[section.state == SectionState::Failed] { (section.state) }
        td { @if section.state == SectionState::Running || section.output.is_some() { a href={ "/jobs/" (job) "/sections/" (section.number) } { "Log" } } }
        td.tight { (section.host.as_deref().unwrap_or_default()) }
        td.number { (section.starts) }
        td.number { @if let Some(usage) = section.usage { (Seconds::about(usage.wall_seconds as f64)) } }
        td.number { @if let Some(mib) = section.usage.and_then(|it| it.memory_mib) { (Megabytes(mib)) } }
    } }
}

pub fn logs(
    user: &str,
    (job, section): (u64, u32),
    query: &Query,
    lines: usize,
    logs: &[(&str, Result<Log>)],
) -> Markup {
    let choices = LOG_LINES.map(|lines| {
        (lines.to_string(), format!("Last {} lines", Unit::Number.show(lines as f64)))
    });
    let content = html! {
        h1 { "Section " (section) " of " a href={ "/jobs/" (job) } { "job " (job) } }
        (query.choices("lines", &lines.to_string(), choices))
        @for (name, log) in logs {
            h2 { (name) }
            @match log {
                Err(error) => (warning("It cannot be read.", &[error.to_string()])),
                Ok(Log { text, extent }) => {
                    @let rest = html! { code { "polder job tail " (job) " " (section) " " (name) } " shows more, and the section's output has the log." };
                    @match extent {
                        Extent::Whole if text.is_empty() => p.empty { "It is empty." },
                        Extent::Whole => {},
                        Extent::LastLines => p.notice { "Earlier lines are left out. These are the last " (lines) "." },
                        Extent::LastBytes => p.notice { "Earlier text is left out, since it is too long for a page. " (rest) },
                        Extent::BrokenOff => p.notice { "This is not its end, which could not be reached. " (rest) },
                    }
                    @if !text.is_empty() { pre { (text) } }
                },
            }
        }
        p.soft { "Colours are removed, and a progress bar shows only its last state. Reload the page for newer lines." }
    };
    // Each update would log in to the section's worker.
    page(&format!("Section {section} of job {job}"), user, false, content)
}
