//! Runs a site's commands, and other programs, within an order's time.

use std::process::Command;
use std::time::Duration;

use polder_model::{Seconds, SiteCommand, printable};
use polder_process::Runner;

use crate::deadline::Deadline;
use crate::details::Details;

const MAX_OUTPUT_BYTES: usize = 1 << 20;
const MAX_EXCERPT_CHARS: usize = 300;
/// The runner counts whole seconds. Without this, starting a thread would cost an order one.
const ROUNDING: Duration = Duration::from_millis(100);

pub fn prepare(site: &SiteCommand, details: &Details) -> Result<Command, String> {
    let mut command = Command::new(&site.program);
    for argument in &site.arguments {
        command.arg(details.fill(argument)?);
    }
    Ok(command)
}

/// Gives what the program printed. The error has `secret` blanked out, and no arguments.
pub fn run(
    command: &mut Command,
    deadline: &Deadline,
    secret: Option<&str>,
) -> Result<String, String> {
    let timeout = match deadline.left()?.saturating_add(ROUNDING).as_secs() {
        0 => return Err(deadline.missed()),
        seconds => Seconds(seconds.try_into().unwrap_or(i64::MAX)),
    };
    let program = command.get_program().display().to_string();
    let runner =
        Runner { timeout, max_output_bytes: MAX_OUTPUT_BYTES, stop: deadline.stop.clone() };
    let output = runner.run_guarded(command).map_err(|error| error.message)?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    if output.status.success() {
        return Ok(stdout);
    }
    let said = if output.stderr.trim().is_empty() { &stdout } else { &output.stderr };
    Err(format!("{program} failed ({}){}", output.status, quoted(said, secret)))
}

/// The end of what another program said, on one line after a colon; nothing if it said nothing.
pub fn quoted(said: &str, secret: Option<&str>) -> String {
    let said = secret.map_or_else(|| said.to_owned(), |secret| said.replace(secret, "***"));
    let line = said.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth_back(MAX_EXCERPT_CHARS) {
        Some((start, _)) => format!(": ...{}", printable(&line[start..])),
        None if line.is_empty() => line,
        None => format!(": {}", printable(&line)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_blanked_out_before_the_message_is_cut() {
        let said = format!("open  sesame{}\n\u{1b}", "é".repeat(295));
        let expected = format!(": ***{} \\u{{1b}}", "é".repeat(295));
        assert_eq!(quoted(&said, Some("open  sesame")), expected);
        assert!(quoted(&said, None).starts_with(": ...same"));
    }
}
