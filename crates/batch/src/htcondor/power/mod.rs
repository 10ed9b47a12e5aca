//! The adapter's part of the power lever: which machines there are, what each would offer if it
//! were awake, and how one is closed before it sleeps.
//!
//! A *host* is a value of the `Machine` attribute. A machine has one, and another for each
//! personality that runs under a name of its own.

mod ad_file;
mod check;
mod fresh;
mod guess;
mod inventory;
mod last_seen;
mod levers;
mod offers;
mod record;
mod roll;
mod standing;
mod store;
mod survey;

use std::collections::BTreeMap;
use std::path::PathBuf;

use polder_model::{ListedMachine, Name, PowerPolicy, Reach, Timestamp};

use self::inventory::Memory;
use self::last_seen::LastSeenAd;
pub(super) use self::last_seen::has_job;
pub(super) use self::levers::{IS_EMPTY, Levers, ask_startd, drain_reason};
pub(super) use self::roll::value_of;
use self::store::{Store, Templates};
use super::attributes::{Wanted, is_plain};

/// The config that lets polder use HTCondor's own hibernation, to be appended to a worker's.
pub fn hibernation_config() -> String {
    include_str!("hibernation.conf").to_owned()
}

/// The config that packs jobs onto few machines, to be appended to the negotiator's.
pub fn negotiator_config() -> String {
    include_str!("negotiator.conf").to_owned()
}

/// A personality that cannot be used as it is configured.
#[derive(Debug, thiserror::Error)]
pub enum PowerError {
    #[error("{}, the ad_file of the personality {personality:?}: {cause}", path.display())]
    AdFile { personality: Name, path: PathBuf, cause: String },
    #[error(
        "the personality {personality:?} has the attribute {attribute:?}; \
         write a plain name such as OpSys"
    )]
    Attribute { personality: Name, attribute: String },
    #[error(
        "the hostname {hostname:?} of the personality {personality:?} must have {{name}} or \
         {{host}} once, as in \"{{host}}-vm.example.org\""
    )]
    Hostname { personality: Name, hostname: String },
}

#[derive(Clone)]
pub(super) struct Power {
    policy: PowerPolicy,
    listed: Vec<ListedMachine>,
    store: Store,
    /// The `ad_file`s, by group and personality.
    files: BTreeMap<(usize, usize), Templates>,
    /// By name in lower case.
    hosts: BTreeMap<Name, Host>,
    /// As of the last survey. Sorted by name.
    machines: Vec<Managed>,
    surveyed_at: Option<Timestamp>,
    guesses: guess::Guesses,
    /// The host that has news for each machine and personality.
    news: BTreeMap<(Name, Name), Name>,
    flocking: standing::Flocking,
}

#[derive(Clone, Default)]
struct Host {
    /// As it was first spelled.
    name: Name,
    reach: Reach,
    /// By the name of the personality.
    memories: BTreeMap<Name, Memory>,
    /// Whether a listed machine stands for it. It is then kept in mind even if it is not managed,
    /// or that machine would be taken for another.
    is_listed: bool,
}

#[derive(Clone, Default)]
struct Managed {
    name: Name,
    group: usize,
    /// A position in [`Power::listed`].
    listed: Option<usize>,
    /// Keys of [`Power::hosts`].
    hosts: Vec<Name>,
    reach: Reach,
    personality: usize,
    /// Its hosts that are awake, the one heard from last first. Empty if it is asleep.
    awake: Vec<LastSeenAd>,
    /// What it offers in each personality.
    templates: Vec<Option<Templates>>,
}

impl Power {
    /// `None` if the policy has no group of machines.
    pub fn new(
        policy: &PowerPolicy,
        listed: Vec<ListedMachine>,
    ) -> Result<Option<Self>, PowerError> {
        if policy.machines.is_empty() {
            return Ok(None);
        }
        let (mut store, mut files) = (Store::default(), BTreeMap::new());
        for (group, settings) in policy.machines.iter().enumerate() {
            for (position, it) in settings.personalities.iter().enumerate() {
                let personality = it.name.clone();
                if let Some(attribute) = it.attributes.keys().find(|name| !is_plain(name)) {
                    return Err(PowerError::Attribute {
                        personality,
                        attribute: attribute.clone(),
                    });
                }
                if let Some(text) = it.hostname.as_ref().filter(|it| roll::Alias::new(it).is_none())
                {
                    return Err(PowerError::Hostname { personality, hostname: text.clone() });
                }
                if let Some(path) = &it.ad_file {
                    let error =
                        |cause| PowerError::AdFile { personality, path: path.clone(), cause };
                    let templates = ad_file::read(path, it, &mut store).map_err(error)?;
                    files.insert((group, position), templates);
                }
            }
        }
        Ok(Some(Self {
            policy: policy.clone(),
            listed,
            store,
            files,
            hosts: BTreeMap::new(),
            machines: Vec::new(),
            surveyed_at: None,
            guesses: Default::default(),
            news: BTreeMap::new(),
            flocking: Default::default(),
        }))
    }

    /// What must be read of slots and jobs, whatever their expressions name.
    pub fn wanted(&self) -> Wanted {
        let personalities = self.policy.machines.iter().flat_map(|group| &group.personalities);
        let marks = personalities.flat_map(|it| it.attributes.keys().map(String::as_str));
        let of_slots: Vec<_> = last_seen::FIELDS.into_iter().chain(marks).collect();
        // Some users give each job a priority of its own, which would make a group of each.
        match self.policy.wake.min_job_priority {
            Some(_) => Wanted::default().always(&of_slots, &["FlockTo", "JobPrio"]),
            None => Wanted::default().always(&of_slots, &["FlockTo"]),
        }
    }

    pub fn has_machines(&self) -> bool {
        !self.machines.is_empty()
    }

    fn position_of(&self, machine: &str) -> Option<usize> {
        self.machines.binary_search_by(|it| (*it.name).cmp(machine)).ok()
    }

    /// Empty in a group that lists none.
    fn personality_name(&self, group: usize, personality: usize) -> Name {
        let listed = self.policy.machines[group].personalities.get(personality);
        listed.map(|it| it.name.clone()).unwrap_or_default()
    }
}

/// The key of a host or a machine.
fn key_of(name: &Name) -> Name {
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        name.to_ascii_lowercase().into()
    } else {
        name.clone()
    }
}
