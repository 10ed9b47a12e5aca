//! `polder job ls`, `tail`, `top` and `debug`.

use std::io::{ErrorKind, IsTerminal, Read, stdin, stdout};

use anyhow::{Context, Result, ensure};
use polder_jobs::{Peek, SectionState};
use serde_json::json;

use super::{Session, wait};

const MAX_JSON_BYTES: u64 = 64 << 20;

pub fn run(session: &Session, job: u64, section: u32, peek: &Peek) -> Result<()> {
    let (api, output) = (session.api(), session.output);
    match peek {
        Peek::Tail { follow: true, .. } => {
            ensure!(!output.json, "--follow prints as it goes, which JSON cannot; leave one out");
            wait::until(session, api.status(job, true)?, true, |report| {
                !report
                    .sections
                    .iter()
                    .any(|it| it.number == section && it.state == SectionState::Waiting)
            })?;
        }
        Peek::Debug { interactive: true, .. } => {
            ensure!(
                stdin().is_terminal() && stdout().is_terminal(),
                "--interactive needs a terminal; use --command"
            );
        }
        _ => {}
    }
    let mut stream = api.peek(job, section, peek)?;
    if output.json {
        let mut printed = Vec::new();
        stream.content.by_ref().take(MAX_JSON_BYTES).read_to_end(&mut printed)?;
        return output.print(&json!({ "text": String::from_utf8_lossy(&printed) }), |_| "");
    }
    match std::io::copy(&mut stream.content, &mut stdout()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.map(drop).context("the connection to the section broke"),
    }
}
