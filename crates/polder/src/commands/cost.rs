//! `polder cost`: what a site would cost in three ways, and what its rented machines have cost.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use polder_journal::JournalReader;
use polder_sim::cost::{Actual, Comparison, PriceFile};
use serde::Serialize;

use crate::config::Config;
use crate::files::{explain_toml_error, read_text};
use crate::output::Output;
use crate::show;

#[derive(Serialize)]
pub struct Costs {
    #[serde(flatten)]
    pub comparison: Option<Comparison>,
    /// Null if the journal has no spending.
    pub actual: Option<Actual>,
}

pub fn run(file: Option<&Path>, scale: Option<f64>, config: &Config, output: Output) -> Result<()> {
    let comparison = file.map(read_prices).transpose()?.as_ref().map(PriceFile::compare);
    let saved =
        JournalReader::open(&config.state_dir).and_then(|it| it.map(|it| it.saved()).transpose());
    let saved = match saved {
        // The comparison is for anyone, also for a user who may not read the journal.
        Err(error) if comparison.is_some() => {
            output.warn(format_args!("what was spent is left out: {error}"));
            None
        }
        saved => saved?,
    };
    let to_the_site = |mean_cores: f64| {
        let own = config
            .cloud
            .max_cores
            .filter(|cores| *cores > 0)
            .map_or(mean_cores.max(1.0), f64::from);
        comparison.as_ref().map_or(1.0, |it| it.cloud_cores / own)
    };
    let actual = saved.and_then(|it| {
        Actual::of(it.state.memory.spending(), |cores| scale.unwrap_or_else(|| to_the_site(cores)))
    });
    ensure!(
        comparison.is_some() || actual.is_some(),
        "no spending is recorded in {}; give the --state-dir of `polder run`, or a price file to compare",
        config.state_dir.display()
    );
    output.print(&Costs { comparison, actual }, show::costs)
}

fn read_prices(file: &Path) -> Result<PriceFile> {
    let text = read_text(file)?;
    toml::from_str(&text).map_err(|error| anyhow!(explain_toml_error(file, &text, &error)))
}

pub fn parse_scale(text: &str) -> Result<f64, String> {
    let scale = text.trim().parse().ok().filter(|scale| (0.001..=1e6).contains(scale));
    scale.ok_or_else(|| "must be a number from 0.001 to a million, such as 20".into())
}
