//! Has cron restart the monitor of a local or Slurm job, where no daemon of the queue would.

use std::io::{self, Seek, Write};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use polder_model::{Seconds, shell_word};
use polder_process::{CallError, MAX_OUTPUT_BYTES, Runner, failed};

use super::JobService;
use super::monitor::SCRIPT;
use crate::files;

/// Ends each of polder's lines, before the folder that it is for.
const MARK: &str = " # polder job in ";
/// The second is for a home folder that is mounted late, and for a monitor that a logout ended.
const SCHEDULES: [&str; 2] = ["@reboot", "*/5 * * * *"];

impl JobService {
    /// Adds the job's lines to the user's crontab, or takes them out.
    pub(super) fn keep_in_crontab(&self, id: u64, is_wanted: bool) {
        let _lock = self.store.path("locks").and_then(|locks| files::lock(&locks.join(".crontab")));
        if let Err(error) = update(&self.store.folder(id).path, is_wanted) {
            tracing::warn!("job {id}: after a reboot it waits for a `polder job status`: {error}");
        }
    }
}

fn update(folder: &Path, is_wanted: bool) -> Result<(), CallError> {
    let runner =
        Runner { timeout: Seconds(10), max_output_bytes: MAX_OUTPUT_BYTES, stop: Arc::default() };
    let listed = runner.run(Command::new("crontab").arg("-l").env("LC_ALL", "C"))?;
    let said = &listed.stderr;
    // A table that could not be read must not be replaced.
    if !listed.status.success() && !said.contains("no crontab") {
        return Err(failed(said.trim()));
    }
    let old = String::from_utf8(listed.stdout).map_err(failed)?;
    let folder = folder.to_str().filter(|path| !path.contains(['%', '\n']));
    let new =
        edited(&old, folder.ok_or_else(|| failed("cron cannot name the state folder"))?, is_wanted);
    if new == old {
        return Ok(());
    }
    let write = || -> io::Result<_> {
        let mut file = tempfile::tempfile()?;
        file.write_all(new.as_bytes())?;
        file.rewind().map(|()| file)
    };
    let stored =
        runner.run_with_input(Command::new("crontab").arg("-"), write().map_err(failed)?)?;
    if stored.status.success() { Ok(()) } else { Err(failed(stored.stderr.trim())) }
}

fn edited(table: &str, folder: &str, is_wanted: bool) -> String {
    let is_spent = |line: &&str| {
        line.rsplit_once(MARK).is_some_and(|(_, its)| its == folder || !Path::new(its).exists())
    };
    let kept = table.lines().filter(|line| !is_spent(line)).map(|line| format!("{line}\n"));
    let own = SCHEDULES.iter().filter(|_| is_wanted).map(|schedule| {
        format!(
            "{schedule} (cd {} && /bin/sh {SCRIPT}) >/dev/null 2>&1{MARK}{folder}\n",
            shell_word(folder)
        )
    });
    kept.chain(own).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_jobs_lines_and_those_of_vanished_jobs_change() {
        let theirs = format!("MAILTO=me\n\n0 3 * * * backup\n@reboot x{MARK}/\n");
        let with = edited(&format!("{theirs}@reboot x{MARK}/no/such/job\n"), "/tmp", true);
        assert_eq!(with.matches("(cd '/tmp' && /bin/sh tend.sh)").count(), 2);
        assert_eq!(edited(&with, "/tmp", true), with);
        assert_eq!(edited(&with, "/tmp", false), theirs);
    }
}
