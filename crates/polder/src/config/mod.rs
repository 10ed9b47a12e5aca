//! Finds and reads `polder.toml`. Every key has a default, and an unknown key is an error.

mod batch;
mod dashboard;
mod keys;
mod power;
mod reference;
mod schema;
mod state;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf, absolute};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use polder_batch::{htcondor, pbs, slurm};
use polder_jobs::{JobsConfig, MailConfig, ScratchConfig};
use polder_model::{
    CloudPolicy, DrainPolicy, HoldPolicy, Mistake, Policy, PowerPolicy, Problem, Seconds,
};
use polder_portal::PortalConfig;
use polder_sim::{Levers, SimulateSettings};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use toml::de::DeTable;

pub use self::batch::BatchSystem;
pub use self::dashboard::{Dashboard, Listen};
pub use self::reference::reference;
pub use self::schema::schema;
use crate::files::{explain_at, explain_toml_error, read_text};
use crate::notify::NotifyConfig;

pub const LOCAL_FILE: &str = "polder.toml";
const SYSTEM_FILE: &str = "/etc/polder/polder.toml";
const SYSTEM_STATE: &str = "/var/lib/polder";

/// What `polder init` writes.
pub const TEMPLATE: &str = include_str!("polder.toml");

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "polder.toml")]
pub struct Config {
    /// The time between cycles, from 1 s to 1 h.
    #[serde(deserialize_with = "interval")]
    pub interval: Seconds,
    /// See [the state folder](#the-state-folder).
    ///
    /// Default: `/var/lib/polder` for root or if it exists; otherwise `~/.local/state/polder`.
    pub state_dir: PathBuf,
    /// The batch system. The last two are other names for `"pbs"`.
    ///
    /// Default: [the one that is found](batch-systems.md#which-one-is-used).
    pub batch: Option<BatchSystem>,
    /// Whether to keep the journal and the dashboard's pages from other accounts.
    ///
    /// Default: [unless the batch system shows all jobs to everyone](security.md#who-sees-what).
    pub private: Option<bool>,
    /// The dashboard, metrics and JSON API that `polder run` serves.
    pub dashboard: Dashboard,
    /// [Holds](holds.md) explains these.
    pub holds: HoldPolicy,
    /// [Sleeping and waking](power.md) and [power drivers](power-drivers.md) explain these.
    pub power: PowerPolicy,
    /// [Renting](cloud.md) explains these, and has an example. [Some keys differ on
    /// Slurm](slurm.md#cloud).
    pub cloud: CloudPolicy,
    /// [Drains, rolls and power caps](drains.md) explains these.
    pub drains: DrainPolicy,
    /// [Messages](operation.md#messages) for the administrator.
    pub notify: NotifyConfig,
    /// [The simulator](simulator.md#schedulers) explains these. Nothing else reads them.
    pub simulate: SimulateSettings,
    /// [HTCondor](htcondor.md) explains these.
    pub htcondor: htcondor::Settings,
    /// [Slurm](slurm.md) explains these.
    pub slurm: slurm::Settings,
    /// [Torque and OpenPBS](pbs.md) explains these.
    pub pbs: pbs::Settings,
    /// [Jobs](jobs.md) and [the portal](portal.md) explain these. Through a portal, its config
    /// applies, and a user's own gives only `portal` and `portal_ca_file`.
    pub jobs: JobsConfig,
    /// For [a job's summary](jobs.md#mail), and for `notify.mail`.
    pub mail: MailConfig,
    /// Space for users' files, which jobs can read and write.
    pub scratch: ScratchConfig,
    /// [The portal](portal.md) explains these.
    pub portal: PortalConfig,
    /// Where this user's own jobs are kept. A site's `state_dir` is not theirs to write in.
    #[serde(skip)]
    pub own_state_dir: Option<PathBuf>,
    /// Where it was read from.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    #[serde(skip)]
    pub text: String,
    #[serde(skip)]
    found_batch: OnceLock<BatchSystem>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            interval: Policy::DEFAULT_INTERVAL,
            state_dir: default_state_dir(),
            batch: None,
            private: None,
            dashboard: Dashboard::default(),
            holds: HoldPolicy::default(),
            power: PowerPolicy::default(),
            cloud: CloudPolicy::default(),
            drains: DrainPolicy::default(),
            notify: NotifyConfig::default(),
            simulate: SimulateSettings::default(),
            htcondor: htcondor::Settings::default(),
            slurm: slurm::Settings::default(),
            pbs: pbs::Settings::default(),
            jobs: JobsConfig::default(),
            mail: MailConfig::default(),
            scratch: ScratchConfig::default(),
            portal: PortalConfig::default(),
            own_state_dir: None,
            file: None,
            text: String::new(),
            found_batch: OnceLock::new(),
        }
    }
}

impl Config {
    /// Reads the named file, or else the first of the usual ones, and applies the command line.
    pub fn load(
        named: Option<&Path>,
        state_dir: Option<&Path>,
        batch: Option<BatchSystem>,
    ) -> Result<Self> {
        let file = match named {
            Some(file) => Some(file),
            None => usual_file()?,
        };
        let mut config = file.map_or_else(|| Ok(Self::default()), Self::read)?;
        if let Some(state_dir) = state_dir {
            state_dir.clone_into(&mut config.state_dir);
        }
        config.own_state_dir = state_dir.map(Path::to_owned).or_else(own_state_dir);
        config.batch = batch.or(config.batch);
        match config.candidates()[..] {
            [] => config.validate_for(BatchSystem::Htcondor)?,
            [only] => config.validate_for(only)?,
            // It is done once they have been asked.
            _ => {}
        }
        Ok(config)
    }

    fn read(file: &Path) -> Result<Self> {
        Self::parse(file, read_text(file)?)
    }

    /// It opens no file. `file` is where the text is from.
    pub fn parse(file: &Path, text: String) -> Result<Self> {
        let mut config: Self = toml::from_str(&text)
            .map_err(|error| anyhow!(explain_toml_error(file, &text, &error)))?;
        (config.file, config.text) = (Some(file.to_owned()), text);
        config.cloud.fill_defaults();
        let explain = |table: &str, mistake: Mistake| config.explain(table, mistake);
        power::validate(&config.power).map_err(|mistake| explain("power", mistake))?;
        polder_cloud::validate(&config.cloud).map_err(|mistake| explain("cloud", mistake))?;
        config.simulate.validate().map_err(|mistake| explain("simulate", mistake))?;
        config.notify.validate().map_err(|mistake| explain("notify", mistake))?;
        config.pbs.validate().map_err(|mistake| explain("pbs", mistake))?;
        config.jobs.validate().map_err(|mistake| explain("jobs", mistake))?;
        polder_jobs::check_mail(&config.mail).map_err(|mistake| explain("mail", mistake))?;
        config.portal.validate().map_err(|mistake| explain("portal", mistake))?;
        // Paths are relative to the file, so that every command finds the same journal.
        let folder = file.parent().unwrap_or(Path::new(""));
        config.state_dir = folder.join(&config.state_dir);

        power::resolve_paths(&mut config.power, folder);
        config.cloud.resolve_paths(folder);
        config.notify.resolve_paths(folder);
        config.make_absolute(&absolute(Path::new(".").join(folder))?);
        Ok(config)
    }

    pub fn levers(&self) -> Levers {
        Levers {
            holds: self.holds.clone(),
            power: self.power.clone(),
            cloud: self.cloud.clone(),
            drains: self.drains.clone(),
        }
    }

    /// Whether nothing but the defaults applies, as when the file has gone or was emptied.
    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    /// Whether the site's own file may be there, out of this account's reach.
    pub fn may_have_missed_file(&self) -> Result<()> {
        let found = self.file.as_ref().map_or(Path::new(SYSTEM_FILE).try_exists(), |_| Ok(true));
        found.map(drop).with_context(|| format!("cannot read {SYSTEM_FILE}; or give --config"))
    }

    fn explain(&self, table: &str, mistake: Mistake) -> anyhow::Error {
        let (file, text) = (self.file.as_deref().unwrap_or(Path::new(LOCAL_FILE)), &self.text);
        anyhow!(explain_at(file, text, offset_of(text, table, &mistake.place), &mistake.message))
    }

    /// These paths go into links, and to processes that work in other folders.
    fn make_absolute(&mut self, folder: &Path) {
        let Self { htcondor, slurm, pbs, jobs, mail, scratch, portal, .. } = self;
        let files = [
            &mut htcondor.tools_dir,
            &mut slurm.tools_dir,
            &mut pbs.tools_dir,
            &mut jobs.portal_ca_file,
            &mut mail.password_file,
            &mut portal.state_dir,
            &mut portal.certificate_file,
            &mut portal.key_file,
            &mut portal.keytab_file,
        ];
        let program = mail.sendmail.iter_mut().filter(|it| it.components().count() > 1);
        for path in files.into_iter().flatten().chain(program).chain(&mut scratch.volumes) {
            *path = folder.join(&path);
        }
    }

    /// The words that run this program with this config, from any folder.
    pub fn command(&self, state_dir: Option<&Path>) -> Result<Vec<String>> {
        let mut words = vec![std::env::current_exe()?];
        for (flag, path) in [("--state-dir", state_dir), ("--config", self.file.as_deref())] {
            if let Some(path) = path {
                words.extend([flag.into(), absolute(path)?]);
            }
        }
        let text = |word: &PathBuf| {
            word.to_str()
                .map(str::to_owned)
                .with_context(|| format!("{word:?} is not UTF-8; rename it"))
        };
        words.iter().map(text).collect()
    }

    /// What would make orders fail, as far as this host shows, each with its lever's name.
    pub fn problems(&self) -> impl Iterator<Item = (&'static str, Problem)> {
        let of_power = polder_power::check(&self.power).into_iter().map(|it| ("power", it));
        of_power.chain(polder_cloud::check(&self.cloud).into_iter().map(|it| ("cloud", it)))
    }
}

/// Where in the file a setting is or, for a key that was left out, where its table is.
fn offset_of(text: &str, table: &str, place: &str) -> Option<usize> {
    let document = DeTable::parse(text).ok()?;
    let mut value = document.get_ref().get(table)?;
    for step in place.split('.') {
        let inner = match step.parse::<usize>() {
            Ok(position) => value.get_ref().get(position),
            Err(_) => value.get_ref().get(step),
        };
        let Some(inner) = inner else { break };
        value = inner;
    }
    Some(value.span().start)
}

fn usual_file() -> Result<Option<&'static Path>> {
    let Ok(local) = Path::new(LOCAL_FILE).symlink_metadata() else {
        return Ok(Some(Path::new(SYSTEM_FILE)).filter(|file| file.symlink_metadata().is_ok()));
    };
    // A link that leads nowhere is an error when it is read, and no reason to take the defaults.
    let local = Path::new(LOCAL_FILE).metadata().unwrap_or(local);
    // A config names programs to run, so a stranger's must not be picked up by accident.
    ensure!(
        local.uid() == 0 || local.uid() == rustix::process::geteuid().as_raw(),
        "{LOCAL_FILE} in this folder belongs to another user; to use it anyway, give --config {LOCAL_FILE}"
    );
    Ok(Some(Path::new(LOCAL_FILE)))
}

fn default_state_dir() -> PathBuf {
    let system = PathBuf::from(SYSTEM_STATE);
    if system.exists() || rustix::process::geteuid().is_root() {
        return system;
    }
    own_state_dir().unwrap_or(system)
}

fn own_state_dir() -> Option<PathBuf> {
    let chosen =
        std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    Some(chosen.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("polder"))
}

pub fn parse_interval(text: &str) -> Result<Seconds, String> {
    checked_interval(text.parse::<Seconds>().map_err(|error| error.to_string())?)
}

fn interval<'de, D: Deserializer<'de>>(source: D) -> Result<Seconds, D::Error> {
    checked_interval(Seconds::deserialize(source)?).map_err(serde::de::Error::custom)
}

fn checked_interval(interval: Seconds) -> Result<Seconds, String> {
    if (Seconds(1)..=Seconds::hours(1)).contains(&interval) {
        Ok(interval)
    } else {
        Err("must be from 1s to 1h, since a hold outlives polder by up to 20 intervals".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    pub fn uncommented_template() -> String {
        TEMPLATE
            .lines()
            .map(|line| {
                line.strip_prefix("# ")
                    .filter(|rest| rest.contains(" = ") || rest.starts_with('['))
                    .unwrap_or(line)
            })
            .flat_map(|line| [line, "\n"])
            .collect()
    }

    #[test]
    fn every_key_of_the_template_is_accepted_once_uncommented() {
        let config: Config = toml::from_str(&uncommented_template()).unwrap();
        assert_eq!(config.interval, Policy::DEFAULT_INTERVAL);
        assert_eq!(config.holds.urgency, HoldPolicy::default().urgency);
        assert_eq!(config.holds.limits.len(), 1);
        assert!(config.holds.exclude.matches("gpu07"));
        assert!(power::validate(&config.power).is_ok() && config.power.group_of("lab-1").is_some());
        assert!(polder_cloud::validate(&config.cloud).is_ok() && config.cloud.templates.len() == 1);
        assert!(config.pbs.validate().is_ok() && config.pbs.wide_property.is_some());
        assert!(config.jobs.validate().is_ok() && config.portal.validate().is_ok());
    }
}
