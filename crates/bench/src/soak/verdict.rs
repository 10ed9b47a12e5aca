//! Prints what the soak did, and fails on whatever must not be.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use polder_journal::JournalReader;

use super::daemon::{Polder, STATE};
use super::events::Events;
use super::farm::{Farm, RENTED_PREFIX};
use super::load::Load;
use super::mishaps::Mishaps;

pub fn give(
    farm: &Farm,
    polder: &Polder,
    load: &Load,
    mishaps: &Mishaps,
    released_at: Timestamp,
) -> Result<()> {
    let events = fs::read_to_string(farm.pool.host_folder("central").join("log/events"))?;
    let Events { finished, evictions } = Events::read(&events, &TimeZone::system())?;
    let journal = JournalReader::open(Path::new(STATE))?.context("polder left no journal")?;
    journal.verify()?;
    let (actions, log) = (journal.recent_actions(None, u32::MAX)?, polder.log());
    let done = |kind: &str| {
        actions
            .iter()
            .filter(|action| action.outcome == "done" && action.decision.action.kind() == kind)
            .count()
    };
    let used = [
        ("holds placed or changed", done("hold")),
        ("sleeps", done("sleep")),
        ("wakes", done("wake")),
        ("instances made", usize::try_from(farm.cloud.counts().0)?),
        ("instances deleted by polder", done("delete")),
        ("jobs done on them", finished.values().filter(|it| it.starts_with(RENTED_PREFIX)).count()),
        ("reloads", log.matches("the config has been read again").count()),
    ];
    let (excused, unexplained): (Vec<_>, Vec<_>) = evictions
        .iter()
        .partition(|eviction| mishaps.worker_kills().iter().any(|kill| eviction.is_due_to(kill)));

    let mut faults: Vec<String> = unexplained.iter().map(ToString::to_string).collect();
    faults.extend_from_slice(mishaps.faults());
    for (name, count) in used.into_iter().chain(mishaps.counts()) {
        println!("  {name:28} {count:6}");
        faults.extend((count == 0).then(|| format!("there were no {name}; try a longer soak")));
    }
    for (name, count) in [
        ("floods", load.floods),
        ("jobs submitted", load.submitted),
        ("jobs finished", finished.len()),
        ("evictions by those kills", excused.len()),
        ("other evictions", unexplained.len()),
    ] {
        println!("  {name:28} {count:6}");
    }
    println!("  {:28} {:6.1}", "polder's peak memory, MB", polder.peak_mb);

    let left = farm.in_force(released_at);
    faults.extend((!left.is_nothing()).then(|| format!("the release left {left}")));
    faults.extend((finished.len() != load.submitted).then(|| "not every job finished".to_owned()));
    // Neither ends the process.
    let is_bad = |line: &&str| line.contains("panicked at") || line.contains("old config stays");
    faults.extend(log.lines().filter(is_bad).map(|line| format!("polder logged: {line}")));
    ensure!(faults.is_empty(), "the soak found:\n  {}", faults.join("\n  "));
    println!("Passed: no hold, drain, sleeper or instance is left");
    Ok(())
}
