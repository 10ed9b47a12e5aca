//! Prints results and errors, as text or as JSON.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Serialize;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::debug_fn;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` as JSON, or else what `text` makes of it.
    pub fn print<T: Serialize, D: Display>(
        self,
        value: &T,
        text: impl FnOnce(&T) -> D,
    ) -> Result<()> {
        let mut printed =
            if self.json { serde_json::to_string_pretty(value)? } else { text(value).to_string() };
        printed.truncate(printed.trim_end().len());
        match writeln!(std::io::stdout(), "{printed}") {
            // `polder status | head` is not a failure.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome.context("cannot write the output"),
        }
    }

    pub fn warn(self, warning: impl Display) {
        let _ = writeln!(std::io::stderr(), "warning: {warning}");
    }

    pub fn fail(self, error: &anyhow::Error) -> ExitCode {
        let message = format!("{error:#}");
        let _ = writeln!(std::io::stderr(), "error: {message}");
        if self.json {
            let mut json = serde_json::json!({ "error": message });
            if let Some(refusal) = error.downcast_ref::<polder_jobs::Error>() {
                json["kind"] = serde_json::json!(refusal.kind);
            }
            let _ = self.print(&json, |_| "");
        }
        ExitCode::FAILURE
    }
}

/// Sends the loop's log to standard error, at the level in `POLDER_LOG`.
pub fn start_log(Output { json }: Output) {
    let filter = EnvFilter::try_from_env("POLDER_LOG")
        .unwrap_or_else(|_| EnvFilter::new("warn,polder=info"));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        // It would report a failed write, as on a full disk, by a macro that panics.
        .log_internal_errors(false)
        .with_writer(std::io::stderr);
    if json {
        return log.json().flatten_event(true).init();
    }
    // The message says all that the other fields do.
    let only_message = debug_fn(|writer, field, value| match field.name() {
        "message" => write!(writer, "{value:?}"),
        _ => Ok(()),
    });
    log.with_ansi(std::io::stderr().is_terminal()).fmt_fields(only_message).init();
}
