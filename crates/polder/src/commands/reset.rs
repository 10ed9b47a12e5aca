//! `polder reset`: a fresh journal in place of one that is damaged or gone.

use anyhow::Result;
use polder_journal::{Lock, SqliteJournal};
use serde_json::json;

use crate::config::Config;
use crate::output::Output;

pub fn run(config: &Config, output: Output) -> Result<()> {
    let lock = Lock::acquire(&config.state_dir)?;
    let aside = SqliteJournal::reset(&lock, &config.new_owner()?)?;
    output.print(&json!({ "paused": true, "damaged_journal_in": aside }), |_| {
        let kept = aside.iter().map(|it| format!("The damaged journal is in {}.\n", it.display()));
        kept.collect::<String>()
            + "There is now an empty journal, and polder is paused. When it runs, it finds its holds \
               and machines again.\nIt has forgotten what was spent, so lower cloud.budget by that for \
               the rest of the period. Then run `polder resume`."
    })
}
