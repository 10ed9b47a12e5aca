//! A project's usual options, from a file in its directory. The command line outranks them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use polder_jobs::BackendKind;
use polder_model::Megabytes;
use serde::Deserialize;

use crate::cli::{Submit, units};
use crate::files::{explain_toml_error, read_text};

const FILE: &str = "polder-job.toml";

/// The keys are the options' names.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Usual {
    cores: Option<u32>,
    gpus: Option<u32>,
    memory: Option<String>,
    disk: Option<String>,
    time: Option<String>,
    class: Option<String>,
    group: Option<String>,
    image: Option<String>,
    partition: Option<String>,
    account: Option<String>,
    qos: Option<String>,
    name: Option<String>,
    mail: Option<String>,
    #[serde(alias = "max_running")]
    max_running: Option<u32>,
    #[serde(alias = "avoid_rented")]
    avoid_rented: bool,
    #[serde(alias = "avoid_spot")]
    avoid_spot: bool,
    keep: Vec<String>,
    env: BTreeMap<String, toml::Value>,
    attr: BTreeMap<String, toml::Value>,
    local: Option<Box<Usual>>,
    htcondor: Option<Box<Usual>>,
    slurm: Option<Box<Usual>>,
}

pub fn add(arguments: &mut Submit, way: BackendKind) -> Result<()> {
    let path = arguments.dir.join(FILE);
    if path.symlink_metadata().is_err() {
        return Ok(());
    }
    let text = read_text(&path)?;
    let mut usual: Usual =
        toml::from_str(&text).map_err(|error| anyhow!(explain_toml_error(&path, &text, &error)))?;
    let own = match way {
        BackendKind::Local => usual.local.take(),
        BackendKind::HtCondor => usual.htcondor.take(),
        BackendKind::Slurm => usual.slurm.take(),
    };
    let mut layers = own.map(|it| *it).into_iter().chain([usual]);
    layers.try_for_each(|layer| layer.fill(arguments)).with_context(|| path.display().to_string())
}

impl Usual {
    fn fill(self, to: &mut Submit) -> Result<()> {
        fn or<T>(chosen: &mut Option<T>, usual: Option<T>) {
            *chosen = chosen.take().or(usual);
        }
        let size = |key: &'static str, text: Option<String>| {
            text.as_deref().map(Megabytes::parse_binary).transpose().context(key)
        };
        let time = self.time.as_deref().map(units::duration).transpose();
        or(&mut to.choices.time, time.map_err(|cause| anyhow!("time: {cause}"))?);
        or(&mut to.choices.memory, size("memory", self.memory)?);
        or(&mut to.choices.disk, size("disk", self.disk)?);
        or(&mut to.choices.class, self.class);
        or(&mut to.cores, self.cores);
        or(&mut to.gpus, self.gpus);
        or(&mut to.image, self.image);
        or(&mut to.partition, self.partition);
        or(&mut to.qos, self.qos);
        or(&mut to.name, self.name);
        or(&mut to.mail, self.mail);
        or(&mut to.max_running, self.max_running);
        // Both say whom to charge.
        if to.group.is_none() && to.account.is_none() {
            (to.group, to.account) = (self.group, self.account);
        }
        to.avoid_rented |= self.avoid_rented;
        to.avoid_spot |= self.avoid_spot;
        if to.keep.is_empty() {
            to.keep = self.keep;
        }
        // Of two with one name, the later counts.
        to.env.splice(..0, pairs("env", self.env)?);
        to.attrs.splice(..0, pairs("attr", self.attr)?);
        Ok(())
    }
}

fn pairs(table: &str, values: BTreeMap<String, toml::Value>) -> Result<Vec<String>> {
    let pair = |(name, value): (String, toml::Value)| {
        ensure!(!value.is_table() && !value.is_array(), "{table}.{name} must be one value");
        Ok(format!("{name}={}", value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
    };
    values.into_iter().map(pair).collect()
}
