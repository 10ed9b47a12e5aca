//! The commands that make config: `init`, `setup` and `import`. None needs a pool.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use polder_batch::htcondor;
use polder_model::{Imported, printable};
use serde_json::json;

use crate::config::{Config, LOCAL_FILE, TEMPLATE};
use crate::files::{MAX_CONFIG_MIB, read_bytes};
use crate::output::Output;

pub fn init(file: Option<&Path>, force: bool, output: Output) -> Result<()> {
    let file = file.unwrap_or(Path::new(LOCAL_FILE));
    if file == Path::new("-") {
        return print_config(TEMPLATE, output);
    }
    let write = || {
        file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let mut opened = if force { File::create(file) } else { File::create_new(file) }?;
        opened.write_all(TEMPLATE.as_bytes())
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
    output.print(&json!({ "file": file.to_string_lossy() }), |_| {
        format!("Wrote {}. Next: `polder check`, then `polder plan`.", file.display())
    })
}

pub fn schedd(groups: &[String], config: &Config, output: Output) -> Result<()> {
    print_config(&htcondor::schedd_config(groups, config.holds.min_cores)?, output)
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
