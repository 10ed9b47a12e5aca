//! The `[slurm]` table of the config.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use polder_model::{Endpoint, Seconds};
use polder_process::CallError;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Config;
use crate::Tools;

/// The `[slurm]` table of the config.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The folder of `squeue` and the other tools.
    ///
    /// Default: `PATH`.
    pub tools_dir: Option<PathBuf>,
    /// For each call of a tool.
    #[serde(deserialize_with = "crate::not_zero")]
    pub timeout: Seconds,
    /// `HOST` or `HOST:PORT`, from which rented machines fetch slurm.conf if their image has none.
    pub conf_server: Option<Endpoint>,
    /// The partition for `polder job`.
    ///
    /// Default: Slurm's default.
    pub partition: Option<String>,
    /// A feature that all of the farm's own nodes have, and no rented one.
    pub own_feature: Option<String>,
    /// The most sections in one array. Lower it where users may submit fewer jobs than that.
    ///
    /// Default: Slurm's own limit.
    pub max_array_size: Option<std::num::NonZeroUsize>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tools_dir: None,
            timeout: Seconds(30),
            conf_server: None,
            partition: None,
            own_feature: None,
            max_array_size: None,
        }
    }
}

impl Settings {
    pub fn tools(&self, stop: Arc<AtomicBool>) -> Tools {
        Tools::new(self.tools_dir.clone(), self.timeout, stop)
    }

    pub fn is_installed(&self) -> bool {
        self.tools(Arc::default()).is_installed("sinfo")
    }

    /// Succeeds if a controller answers.
    pub fn ping(&self) -> Result<(), CallError> {
        Config::read(&self.tools(Arc::default())).map(drop)
    }
}
