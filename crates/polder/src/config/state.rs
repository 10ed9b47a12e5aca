//! The state folder that a config names.

use anyhow::{Context, Result, ensure};
use polder_journal::{FILE_NAME, JournalReader, Lock, SqliteJournal};
use rustix::fs::{Access, access};
use rustix::io::Errno;

use super::Config;

impl Config {
    /// `None` if no loop has ever run in the state folder.
    pub fn journal_if_any(&self) -> Result<Option<JournalReader>> {
        ensure!(
            access(self.state_dir.join(FILE_NAME), Access::READ_OK) != Err(Errno::ACCESS),
            "only root and polder's own account may read the journal in {}, since it names users' \
             jobs; use one of those, or ask about a job with `polder why`",
            self.state_dir.display()
        );
        Ok(JournalReader::open(&self.state_dir)?)
    }

    /// For a command that has no sense without a loop's past.
    pub fn journal(&self) -> Result<JournalReader> {
        self.journal_if_any()?.with_context(|| {
            let folder = self.state_dir.display();
            format!("polder has never run with the state folder {folder}; give the --state-dir of `polder run`")
        })
    }

    /// Takes the state folder's lock, and opens its journal for writing.
    pub fn open_journal(&self) -> Result<SqliteJournal> {
        let lock = Lock::acquire(&self.state_dir)?;
        Ok(SqliteJournal::open(lock, &self.new_owner()?)?)
    }

    /// The name of a new installation. It follows from the host, the folder and the pool, so that
    /// after the loss of its whole folder polder still knows its machines, and counts them.
    pub fn new_owner(&self) -> Result<String> {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let folder = self.state_dir.canonicalize()?;
        let joined = self.cloud.join.collector.as_ref().map(ToString::to_string);
        let pool = (
            &self.htcondor.collector,
            joined,
            self.slurm.conf_server.as_ref().map(ToString::to_string),
        );
        let mut sum = flate2::Crc::new();
        sum.update(&serde_json::to_vec(&(host, folder.to_string_lossy(), pool))?);
        Ok(format!("polder-{:08x}", sum.sum()))
    }
}
