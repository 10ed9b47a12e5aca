//! `polder report`: the journal's history as a page, CSV or JSON.

use std::path::Path;

use anyhow::{Result, ensure};
use polder_control::MetricsBucket;
use polder_model::Seconds;
use polder_process::{Clock, SystemClock};
use serde_json::json;

use crate::config::Config;
use crate::files::{check_outputs, write_result};
use crate::output::Output;
use crate::socket;

const USUAL_PAGE: &str = "polder-report.html";

pub fn run(
    span: Seconds,
    html: Option<&Path>,
    csv: Option<&Path>,
    config: &Config,
    output: Output,
) -> Result<()> {
    let html = html.or((csv.is_none() && !output.json).then_some(Path::new(USUAL_PAGE)));
    check_outputs(&[("--html", html), ("--csv", csv)], &[], config)?;
    let journal = config.journal()?;
    // History is dated by the batch system's clock, which only a running loop knows.
    let last = journal.report()?.unwrap_or_default();
    let offset_s = if socket::is_listening(&config.state_dir) { last.clock_offset_s } else { 0 };
    let history = journal.history(span, (SystemClock.now() + Seconds(offset_s)).max(last.at))?;
    let total = MetricsBucket::sum(&history.buckets);
    ensure!(
        total.seen_s > 0 || total.spent_usd > 0.0,
        "the journal has no history of the last {span}; give a longer --span, or let `polder run` run first"
    );

    let sheet = polder_web::report(&history, &config.power, &config.cloud);
    html.map(|file| write_result(file, &sheet.page().into_string())).transpose()?;
    csv.map(|file| write_result(file, &polder_web::history_csv(&history))).transpose()?;
    output.print(&json!({ "total": total, "history": history }), |_| {
        let figures =
            sheet.figures.iter().map(|figure| format!("  {} {}\n", figure.value, figure.label));
        let files = html.iter().chain(&csv).map(|file| format!("Wrote {}.\n", file.display()));
        format!("{}\n{}", sheet.lead, figures.chain(files).collect::<String>())
    })
}
