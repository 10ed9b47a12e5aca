//! What the slot ads of one host say of it: whether it is up, in use, attended or closed.

use std::net::{IpAddr, SocketAddr};

use polder_classad::Ad;
use polder_model::{Name, Reach, Seconds, Timestamp};
use polder_tools::htcondor::{Daemon, Fields};

use crate::htcondor::slots;

/// What is read of each slot beside the usual.
pub const FIELDS: [&str; 12] = [
    "Machine",
    "Absent",
    "HibernationLevel",
    "HardwareAddress",
    "KeyboardIdle",
    "ConsoleIdle",
    "DaemonStartTime",
    "DaemonLastReconfigTime",
    "JobStarts",
    "NumDynamicSlotsTime",
    "NumCODClaims",
    "ClockMin",
];

/// The owner's name follows. The workers' hibernation config looks for it too.
pub const DRAIN_REASON: &str = "polder:";

/// On Windows a startd counts its own start as a key press, and this long allows for its setup.
const OWN_KEY_PRESS: Seconds = Seconds(10);
/// What a slot that is not connected to the keyboard adds to its daemon's age by default.
const DISCONNECTED_BOOST: Seconds = Seconds::minutes(20);

/// One host in one personality.
#[derive(Clone)]
pub struct LastSeenAd {
    /// A key of the hosts.
    pub host: Name,
    /// `None` if its ads fit none that its group lists.
    pub personality: Option<usize>,
    pub is_awake: bool,
    /// The slots that count, by name. Others of this host are leftovers.
    pub slots: Vec<Name>,
    pub startds: Vec<Startd>,
    pub heard_at: Timestamp,
    pub has_jobs: bool,
    pub has_person: bool,
    pub may_hide_person: bool,
    pub is_draining: bool,
    pub closed_by: Option<Name>,
    /// Changes whenever its config may have.
    pub edition: Edition,
    pub job_starts: u64,
    pub busy_at: Option<Timestamp>,
}

#[derive(Clone)]
pub struct Startd {
    pub daemon: Daemon,
    /// By its own clock. Only the collector's copy of an ad tells.
    pub started: Option<Timestamp>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Edition {
    pub started: Option<Timestamp>,
    reconfigured: Option<Timestamp>,
    slots: usize,
}

impl LastSeenAd {
    /// `ads` are at least one, and none is of a dynamic slot. Those that do not count are removed.
    pub fn new(
        host: Name,
        personality: Option<usize>,
        ads: &mut Vec<&Ad>,
        [silent_after, keyboard_idle]: [Seconds; 2],
        now: Timestamp,
    ) -> Self {
        let heard = |slot: &Ad| heard_at(slot).unwrap_or(now);
        let newest = ads.iter().map(|slot| (heard(slot), is_offline(slot))).max();
        let (heard_at, went_offline) = newest.unwrap_or_default();
        let has_jobs = ads.iter().any(|slot| !is_offline(slot) && has_job(slot));
        let is_awake = has_jobs || (!went_offline && now - heard_at < silent_after);
        ads.retain(|slot| {
            !(is_awake && is_offline(slot)) && (has_jobs || heard_at - heard(slot) < silent_after)
        });

        let mut startds = Vec::<Startd>::new();
        for (slot, name) in ads.iter().filter_map(|ad| Some((ad, slots::startd_name(ad)?))) {
            if !startds.iter().any(|known| known.daemon.name == name) {
                let started = slot.time("DaemonStartTime");
                startds.push(Startd { daemon: Daemon::new(name, slot), started });
            }
        }
        let latest = |name| ads.iter().filter_map(|slot| slot.time(name)).max();
        let is_attended =
            |slot: &&Ad| has_person(slot, slot.time("DaemonStartTime"), keyboard_idle);
        Self {
            host,
            personality,
            is_awake,
            slots: ads.iter().filter_map(|slot| slot.text("Name")).collect(),
            startds,
            heard_at,
            has_jobs,
            has_person: ads.iter().any(is_attended),
            may_hide_person: keyboard_idle > Seconds(0)
                && !ads.iter().any(|slot| sees_keyboard(slot, slot.time("DaemonStartTime"))),
            is_draining: ads.iter().any(|slot| slots::is_draining(slot)),
            closed_by: ads.iter().find_map(|slot| closed_by(slot)),
            edition: Edition {
                started: latest("DaemonStartTime"),
                reconfigured: latest("DaemonLastReconfigTime"),
                slots: ads.len(),
            },
            job_starts: ads
                .iter()
                .map(|slot| slot.amount("JobStarts"))
                .fold(0, u64::saturating_add),
            busy_at: if has_jobs {
                Some(now)
            } else {
                ads.iter().filter_map(|slot| last_claim(slot)).max().map(|it| it.min(heard_at))
            },
        }
    }

    /// A drain or a person also changes a slot's state, so while no job has started since the
    /// last look, what was found then stands.
    pub fn follow(&mut self, earlier: &LastSeenAd) {
        let work = |it: &LastSeenAd| (it.edition.started, it.job_starts, it.has_jobs);
        self.busy_at = match work(self) == work(earlier) && !self.has_jobs {
            true => earlier.busy_at,
            false => self.busy_at.max(earlier.busy_at),
        };
    }
}

/// Saved output may leave `Machine` out.
pub fn host_of(slot: &Ad) -> Option<Name> {
    let host = slot.text("Machine").or_else(|| Some(slot.text("Name")?.rsplit('@').next()?.into()));
    host.filter(|name| !name.is_empty() && !name.contains(char::is_control))
}

pub fn heard_at(slot: &Ad) -> Option<Timestamp> {
    slot.time("LastHeardFrom").or_else(|| slot.time("MyCurrentTime"))
}

/// A collector without a persistent log does not mark a hibernating machine's ad as offline.
fn is_offline(slot: &Ad) -> bool {
    slot.is_true("Offline") || slot.is_true("Absent") || slot.amount("HibernationLevel") > 0
}

/// Also a claim that has no job yet, and a match that has no claim.
pub fn has_job(slot: &Ad) -> bool {
    let is_cut = slot.is_true("PartitionableSlot")
        && slot.int("Cpus").is_some_and(|free| Some(free) < slot.int("TotalSlotCpus"));
    is_cut
        || slots::is_dynamic(slot)
        || slot.amount("NumDynamicSlots") > 0
        || slot.amount("NumCODClaims") > 0
        || slots::is_taken(slot)
}

pub fn closed_by(slot: &Ad) -> Option<Name> {
    let reason = slot.text("DrainReason").filter(|_| slots::is_draining(slot))?;
    reason.strip_prefix(DRAIN_REASON).map(Name::from)
}

/// How long ago the last key was pressed, as the slot has it.
pub fn idle_time(slot: &Ad) -> Option<Seconds> {
    let times = ["KeyboardIdle", "ConsoleIdle"].into_iter().filter_map(|name| slot.int(name));
    times.filter(|time| *time >= 0).min().map(Seconds)
}

/// A slot that is not connected shows an idle time all the same, which is made up.
pub fn sees_keyboard(slot: &Ad, started: Option<Timestamp>) -> bool {
    let Some(idle) = idle_time(slot) else { return false };
    let lead = slot.time("MyCurrentTime").zip(started).map(|(now, started)| started - (now - idle));
    lead.is_none_or(|lead| lead.0.abs_diff(DISCONNECTED_BOOST.0) > 10)
}

/// Idle times count from the boot or from the daemon's start until a key is really pressed, so
/// only a later press is a person's.
pub fn has_person(slot: &Ad, started: Option<Timestamp>, keyboard_idle: Seconds) -> bool {
    let is_after_start = |idle: Seconds| {
        let times = slot.time("MyCurrentTime").zip(started);
        times.is_none_or(|(now, started)| now - idle > started + OWN_KEY_PRESS)
    };
    slot.text_is("State", "Owner")
        || idle_time(slot).is_some_and(|idle| idle < keyboard_idle && is_after_start(idle))
}

/// When a claim last left this slot at the latest, by the collector's clock.
fn last_claim(slot: &Ad) -> Option<Timestamp> {
    let change = slot.time("NumDynamicSlotsTime").filter(|_| slot.is_true("PartitionableSlot"));
    let change = change.or_else(|| slot.time("EnteredCurrentState"))?;
    let lag = heard_at(slot).zip(slot.time("MyCurrentTime")).map(|(ours, its)| ours - its);
    (slot.amount("JobStarts") > 0).then(|| change + lag.unwrap_or_default())
}

pub fn reach(slot: &Ad) -> Reach {
    Reach {
        mac: slot.text("HardwareAddress").and_then(|text| text.parse().ok()),
        address: slot.text("MyAddress").and_then(|text| address(&text)),
        bmc: None,
    }
}

/// From `<[2001:db8::7]:9618?addrs=[2001-db8--7]-9618+192.0.2.7-9618&...>`. Wake-on-LAN goes by
/// IPv4 subnet, so that kind is preferred.
fn address(contact: &str) -> Option<IpAddr> {
    let contact = contact.strip_prefix('<')?.strip_suffix('>')?;
    let (primary, options) = contact.split_once('?').unwrap_or((contact, ""));
    let primary = primary.parse::<SocketAddr>().ok().map(|socket| socket.ip());
    let others = options.split('&').filter_map(|option| option.strip_prefix("addrs="));
    let mut others = others.flat_map(|list| list.split('+'));
    let ipv4 = || others.find_map(|it| it.split_once('-')?.0.parse().ok());
    primary.filter(IpAddr::is_ipv4).or_else(ipv4).or(primary)
}
