//! Users' jobs and scratch space.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use polder_jobs::{Entry, JobReport, ScratchInfo, SectionReport, size_in_words};
use polder_model::{Megabytes, Timestamp, count, printable};
use polder_process::{Clock, SystemClock};

use super::{duration, table};

const MAX_COMMAND_CHARS: usize = 40;

/// It shows only on a terminal.
pub fn transfer_bar(verb: &'static str, bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(
        "{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes} {eta}",
    );
    let bar =
        ProgressBar::new(bytes).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.with_message(verb).with_finish(ProgressFinish::AndClear)
}

pub fn jobs(jobs: &[JobReport]) -> String {
    if jobs.is_empty() {
        return "You have no jobs. `polder job submit --help` shows how to make one.".into();
    }
    let row = |job: &JobReport| {
        let (counts, line) = (job.counts, job.command_line());
        let cut = if line.chars().count() > MAX_COMMAND_CHARS { "..." } else { "" };
        [
            job.id.to_string(),
            printable(&job.name).into(),
            job.state.to_string(),
            format!("{}/{}", counts.done, counts.total),
            (counts.failed + counts.missing).to_string(),
            counts.running.to_string(),
            counts.waiting.to_string(),
            duration((SystemClock.now() - Timestamp(job.submitted_at)).0 as f64),
            line.chars().take(MAX_COMMAND_CHARS).chain(cut.chars()).collect(),
        ]
    };
    let header = ["Job", "Name", "State", "Done", "Failed", "Running", "Waiting", "Age", "Command"];
    table(header, 3..8, jobs.iter().map(row))
}

pub fn job(job: &JobReport) -> String {
    if job.sections.is_empty() {
        return job.to_string();
    }
    let row = |section: &SectionReport| {
        let usage = section.usage;
        let cells = section.row.iter().map(|(column, cell)| format!("{column}={cell}"));
        [
            section.number.to_string(),
            section.state.to_string(),
            printable(section.host.as_deref().unwrap_or("")).into(),
            section.starts.to_string(),
            section.version.map(|it| it.to_string()).unwrap_or_default(),
            usage.map(|it| duration(it.wall_seconds as f64)).unwrap_or_default(),
            usage.map(|it| duration(it.cpu_seconds)).unwrap_or_default(),
            usage
                .and_then(|it| it.memory_mib)
                .map(|it| Megabytes(it).to_string())
                .unwrap_or_default(),
            section.output.iter().filter(|it| !it.is_gone).map(|it| printable(&it.name)).collect(),
            printable(&cells.collect::<Vec<_>>().join(" ")).into(),
        ]
    };
    let last = if job.sections.iter().any(|section| !section.row.is_empty()) { "Row" } else { "" };
    let header =
        ["Section", "State", "Host", "Starts", "Version", "Time", "CPU", "Memory", "Output", last];
    format!("{job}\n{}", table(header, 3..8, job.sections.iter().map(row)))
}

pub fn quota(info: &ScratchInfo) -> String {
    let free = info.quota_bytes.saturating_sub(info.used_bytes);
    let [used, quota, free] = [info.used_bytes, info.quota_bytes, free].map(size_in_words);
    format!("{used} of {quota} is used, by {}; {free} is free.", count(info.files, "file"))
}

pub fn entries(entries: &[Entry]) -> String {
    let row = |entry: &Entry| {
        let (size, end) =
            if entry.is_folder { (String::new(), "/") } else { (size_in_words(entry.bytes), "") };
        [size, Timestamp(entry.modified_at).to_string(), format!("{}{end}", printable(&entry.path))]
    };
    if entries.is_empty() {
        "It is empty.".into()
    } else {
        table(["Size", "Changed", "Path"], 0..1, entries.iter().map(row))
    }
}

pub fn scratch_users(users: &[ScratchInfo]) -> String {
    let row = |it: &ScratchInfo| {
        [
            it.user.clone(),
            size_in_words(it.used_bytes),
            size_in_words(it.quota_bytes),
            it.files.to_string(),
            it.volume.clone(),
        ]
    };
    table(["User", "Used", "Quota", "Files", "Volume"], 1..4, users.iter().map(row))
}
