//! The commands that make config: `init`, `setup` and `import`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use polder_batch::htcondor;
use polder_jobs::backend::{SectionsRole, sections_config};
use polder_model::{Imported, printable};
use serde_json::json;

use crate::cli::JobsHost;
use crate::config::{BatchSystem, Config, LOCAL_FILE, TEMPLATE};
use crate::files::{MAX_CONFIG_MIB, read_bytes};
use crate::output::Output;

const UNCHOSEN: &str = "# batch = \"htcondor\"";

pub fn init(
    file: Option<&Path>,
    force: bool,
    named: Option<BatchSystem>,
    output: Output,
) -> Result<()> {
    let batch = if named.is_some() { named } else { Config::default().batch_system_if_any()? };
    let chosen = |it: BatchSystem| TEMPLATE.replace(UNCHOSEN, &format!("batch = \"{}\"", it.key()));
    let text = batch.map_or(TEMPLATE.to_owned(), chosen);
    let file = file.unwrap_or(Path::new(LOCAL_FILE));
    if file == Path::new("-") {
        return print_config(&text, output);
    }
    let write = || {
        file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let mut opened = if force { File::create(file) } else { File::create_new(file) }?;
        opened.write_all(text.as_bytes())
    };
    match write() {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!(
                "{} is already there, and was left as it is; give --force to replace it",
                file.display()
            )
        }
        outcome => outcome.with_context(|| format!("cannot write {}", file.display()))?,
    }
    output.print(&json!({ "file": file.to_string_lossy(), "batch": batch }), |_| {
        let purpose = batch.map(|it| format!(" for {it}")).unwrap_or_default();
        format!("Wrote {}{purpose}. Next: `polder check`, then `polder plan`.", file.display())
    })
}

pub fn schedd(groups: &[String], config: &Config, output: Output) -> Result<()> {
    print_config(&htcondor::schedd_config(groups, config.holds.min_cores)?, output)
}

pub fn jobs(host: &JobsHost, config: &Config, output: Output) -> Result<()> {
    let role = match host {
        JobsHost::Schedd => {
            SectionsRole::Schedd { portal_account: config.portal.account.as_deref() }
        }
        JobsHost::Negotiator { cores } => {
            let counted = || {
                config.queue().home_cores().context("cannot count the farm's cores; give --cores")
            };
            let farm_cores = cores.map_or_else(counted, Ok)?;
            ensure!(farm_cores > 0, "no worker is up; give the farm's size with --cores");
            SectionsRole::Negotiator { farm_cores }
        }
        JobsHost::Worker { slot_users, accounts, site } => {
            let is_prefix = |it: &String| {
                it.starts_with(char::is_alphabetic)
                    && it.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            };
            ensure!(
                slot_users.iter().all(is_prefix),
                "--slot-users must be letters, digits and _, as in slot"
            );
            if let Some(site) = site.as_ref().filter(|site| !config.jobs.sites.contains_key(*site))
            {
                bail!("there is no site {site:?}; add it to jobs.sites in the config");
            }
            let slot_users = slot_users.as_deref().map(|prefix| (prefix, *accounts));
            SectionsRole::Worker { site: site.as_deref(), slot_users }
        }
    };
    print_config(&sections_config(&config.jobs.policy(), &role), output)
}

pub fn import_defrag(file: &Path, output: Output) -> Result<()> {
    let imported = htcondor::import_defrag(&read_bytes(file, MAX_CONFIG_MIB)?);
    print_imported(&imported.with_context(|| file.display().to_string())?, output)
}

pub fn import_gcpm(file: &Path, output: Output) -> Result<()> {
    let imported = polder_cloud::import_gcpm(&read_bytes(file, MAX_CONFIG_MIB)?);
    print_imported(
        &imported.map_err(|cause| anyhow!("{}: {}", file.display(), printable(&cause)))?,
        output,
    )
}

fn print_imported(imported: &Imported, output: Output) -> Result<()> {
    if !output.json {
        imported.warnings.iter().for_each(|warning| output.warn(printable(warning)));
    }
    output.print(imported, |imported| imported.config.clone())
}

pub fn print_config(config: &str, output: Output) -> Result<()> {
    output.print(&json!({ "config": config }), |_| config)
}
