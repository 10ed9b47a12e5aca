//! The `[htcondor]` table of the config.

use std::path::PathBuf;
use std::sync::Arc;

use polder_model::Seconds;
use polder_process::CallError;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::Tools;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The pool's, as `HOST` or `HOST:PORT`.
    ///
    /// Default: the one in HTCondor's own config.
    #[serde(deserialize_with = "collector")]
    pub collector: Option<String>,
    /// The folder of `condor_q` and the other tools.
    ///
    /// Default: `PATH`.
    pub tools_dir: Option<PathBuf>,
    /// The schedds whose jobs count, by name.
    ///
    /// Default: all that the collector lists.
    #[serde(deserialize_with = "names")]
    pub schedds: Vec<String>,
    /// For each call of a tool.
    #[serde(deserialize_with = "crate::not_zero")]
    pub timeout: Seconds,
}

impl Default for Settings {
    fn default() -> Self {
        Self { collector: None, tools_dir: None, schedds: Vec::new(), timeout: Seconds(30) }
    }
}

impl Settings {
    pub fn is_installed(&self) -> bool {
        let tools = Tools::new(self.clone(), Arc::default());
        ["condor_status", "condor_submit"].iter().any(|tool| tools.local(tool).is_installed())
    }

    /// Succeeds if a collector answers.
    pub fn ping(&self) -> Result<(), CallError> {
        let tools = Tools::new(self.clone(), Arc::default());
        tools.status(["-collector", "-af", "Name"]).text().map(drop)
    }
}

fn collector<'de, D: Deserializer<'de>>(source: D) -> Result<Option<String>, D::Error> {
    one_name(String::deserialize(source)?, "\"cm.example.org:9618\"").map(Some)
}

fn names<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<String>, D::Error> {
    let example = "[\"ce1.example.org\", \"ce2.example.org\"]";
    Vec::deserialize(source)?.into_iter().map(|name| one_name(name, example)).collect()
}

fn one_name<E: Error>(name: String, example: &str) -> Result<String, E> {
    let separates = |c: char| c.is_whitespace() || c.is_control() || c == ',';
    if name.is_empty() || name.starts_with('-') || name.contains(separates) {
        return Err(E::custom(format!("{name:?} is not one name; write, for example, {example}")));
    }
    Ok(name)
}
