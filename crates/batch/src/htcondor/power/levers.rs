//! Closes and reopens machines, and takes the second look. Each step asks the startd itself,
//! since the collector's ads can be minutes old.

use std::thread;
use std::time::{Duration, Instant};

use polder_classad::{Ad, quote};
use polder_model::{Action, MachineGroup, Name, Seconds, SleepDriver, short};
use polder_process::{CallError, CallResult, Clock, PeerKind, SystemClock, failed};
use polder_tools::htcondor::{Daemon, Fields, Tools};

use super::inventory::Memory;
use super::last_seen::{self, DRAIN_REASON, Startd};
use super::{Managed, Power, key_of};
use crate::htcondor::{downtimes, slots};
use crate::notices::Notices;

const FIELDS: [&str; 20] = [
    downtimes::SHOWN,
    "Name",
    "Machine",
    "State",
    "MyCurrentTime",
    "PartitionableSlot",
    "DynamicSlot",
    "Cpus",
    "TotalSlotCpus",
    "NumDynamicSlots",
    "NumCODClaims",
    "KeyboardIdle",
    "ConsoleIdle",
    "Draining",
    "DrainReason",
    "DrainingRequestId",
    "CanHibernate",
    "IsWakeAble",
    "PolderSleepState",
    "PolderSleepsWithoutWol",
];

/// An empty startd reaches the Drained state as soon as it next evaluates its policy.
const DRAINED_WITHIN: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// As in the workers' config.
const HIBERNATE_CHECK_INTERVAL: Seconds = Seconds(5);
const MAX_OWNER_BYTES: usize = 128;

/// For `condor_drain -check`.
pub const IS_EMPTY: &str = "State == \"Unclaimed\" && DynamicSlot =!= true \
    && (NumDynamicSlots ?: 0) == 0 && (NumCODClaims ?: 0) == 0";

/// What marks a drain as this installation's.
pub fn drain_reason(owner: &str) -> Result<String, CallError> {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "_-.+:/@".contains(c);
    if owner.is_empty() || owner.len() > MAX_OWNER_BYTES || !owner.chars().all(is_safe) {
        return Err(failed(format!(
            "the name {owner:?} cannot be put on a drain; use up to {MAX_OWNER_BYTES} letters, \
             digits and _-.+:/@"
        )));
    }
    Ok(format!("{DRAIN_REASON}{owner}"))
}

impl Power {
    /// Finds the machines if nothing has been observed yet, and remembers those about to close as
    /// they are now. What fails here makes their actions fail.
    pub fn prepare(&mut self, tools: &Tools, actions: &[&Action], notices: &mut Notices) {
        let now = self.surveyed_at.unwrap_or_else(|| SystemClock.now());
        if self.surveyed_at.is_none() {
            let query = tools.status(["-constraint", slots::NOT_DYNAMIC]);
            if let Ok(mut slots) = query.only(self.wanted().of_slots()).ads() {
                self.survey(&mut slots.ads, None, now, notices);
            }
        }
        let closing = actions.iter().filter(|action| matches!(action, Action::CloseMachine { .. }));
        let closing = closing.filter_map(|action| self.position_of(action.node()));
        let hosts: Vec<_> =
            closing.filter_map(|it| Some((it, self.machines[it].awake.first()?.clone()))).collect();
        let known = hosts.iter().filter(|(_, host)| host.personality.is_some());
        let known: Vec<_> = known.map(|(machine, host)| (*machine, host)).collect();
        if let Err(error) = self.fetch(tools, &known, now) {
            notices.add(format!("the whole ads of some machines cannot be read: {error}"));
        }
    }
}

/// For one call of `apply`.
pub struct Levers<'a> {
    power: &'a Power,
    tools: Tools,
    owner: &'a str,
}

/// One startd's answer.
struct Recheck<'a> {
    startd: &'a Startd,
    host: &'a str,
    slots: Vec<Ad>,
}

impl<'a> Levers<'a> {
    pub fn new(power: &'a Power, tools: &Tools, owner: &'a str) -> Self {
        Self { power, tools: tools.impatient(), owner }
    }

    pub fn carry_out(&self, action: &Action) -> CallResult {
        let name = action.node();
        let position = self.power.position_of(name);
        let position = position.ok_or_else(|| match self.power.surveyed_at {
            Some(_) => failed(format!("{name:?} is not a managed machine")),
            None => failed("the collector does not answer; run `polder check`"),
        })?;
        let machine = &self.power.machines[position];
        let current = machine.awake.first().ok_or_else(|| {
            failed(format!(
                "the pool has not heard from {name:?} lately, so it is taken to be asleep"
            ))
        })?;
        let group = &self.power.policy.machines[machine.group];
        match action {
            Action::CloseMachine { .. } if current.personality.is_none() => Err(failed(format!(
                "{name:?} has the attributes of none of its personalities; correct them in the config"
            ))),
            Action::CloseMachine { .. } => {
                if !self.power.memory_of(position, current).is_some_and(Memory::is_whole) {
                    return Err(failed(format!(
                        "the whole ad of {name:?} has not been read yet, so no job could wake it"
                    )));
                }
                self.close(machine, group)
            }
            Action::Reopen { .. } => {
                let reopen = |startd| self.reopen(&self.look(&current.host, startd)?);
                // One startd's failure must not leave the others closed.
                current.startds.iter().map(reopen).fold(Ok(()), Result::and)
            }
            Action::Sleep(_) if group.sleep == SleepDriver::Htcondor => {
                let looks = self.second_look(machine, group)?;
                let able = looks.iter().find(|look| look.obstacle_to_sleep().is_none());
                match able.or(looks.first()) {
                    Some(look) => self.hibernate(look, group),
                    None => Err(failed(format!("{name:?} has no startd"))),
                }
            }
            Action::Sleep(_) | Action::Switch(_) => self.second_look(machine, group).map(drop),
            _ => Err(failed(format!("HTCondor has no part in this: {action}"))),
        }
    }

    fn close(&self, machine: &Managed, group: &MachineGroup) -> CallResult {
        let reason = drain_reason(self.owner)?;
        let mut looks = self.look_at_all(machine)?;
        looks.iter().try_for_each(|look| look.refusal(self.owner, group))?;
        looks.retain(|look| !look.is_closed_by(self.owner));
        for (done, look) in looks.iter().enumerate() {
            if let Err(error) = self.drain(look, group, &reason) {
                // If this fails too, the next snapshot shows the machine as closed.
                for Recheck { startd, host, .. } in &looks[..done] {
                    let _ = self.look(host, startd).and_then(|look| self.reopen(&look));
                }
                return Err(error);
            }
        }
        Ok(())
    }

    /// A drain evicts whatever runs. The startd tests `-check` on every slot and begins the drain
    /// in one step, so nothing can land in between.
    fn drain(&self, look: &Recheck, group: &MachineGroup, reason: &str) -> CallResult {
        let (host, idle) = (quote(look.host), look.least_idle(group).0);
        let check =
            format!("{IS_EMPTY} && Machine == {host} && (KeyboardIdle ?: {idle}) >= {idle}");
        let arguments = ["-reason", reason, "-check", &check];
        self.tools.drain(&look.slot_name(), &arguments).map_err(|error| {
            let message = match error.message.contains("check expression") {
                true => format!("{:?} has just been taken by a job or a person", look.host),
                false => format!("{error}; run `polder check`"),
            };
            CallError { message, ..error }
        })
    }

    fn reopen(&self, look: &Recheck) -> CallResult {
        if !look.is_closed_by(self.owner) {
            return Ok(());
        }
        // With the id, a drain that has replaced ours since the look is not cancelled.
        let id = look.slots.iter().find_map(|slot| slot.text("DrainingRequestId"));
        let mut arguments = vec!["-cancel"];
        arguments.extend(id.iter().flat_map(|id| ["-request-id", id]));
        self.tools.drain(&look.slot_name(), &arguments)
    }

    fn second_look<'m>(
        &self,
        machine: &'m Managed,
        group: &MachineGroup,
    ) -> Result<Vec<Recheck<'m>>, CallError> {
        let began = Instant::now();
        loop {
            let looks = self.look_at_all(machine)?;
            for look in &looks {
                look.refusal(self.owner, group)?;
                if !look.is_closed_by(self.owner) {
                    return Err(failed(format!("{:?} is not closed", look.host)));
                }
            }
            if looks.iter().flat_map(|look| &look.slots).all(|it| it.text_is("State", "Drained")) {
                return Ok(looks);
            }
            if began.elapsed() > DRAINED_WITHIN {
                return Err(failed(format!(
                    "{:?} has not reached the Drained state",
                    machine.name
                )));
            }
            thread::sleep(LOOK_EVERY);
        }
    }

    fn hibernate(&self, look: &Recheck, group: &MachineGroup) -> CallResult {
        if let Some((cause, mend)) = look.obstacle_to_sleep() {
            return Err(failed(format!("{cause} on {:?}; {mend}", look.host)));
        }
        // By the worker's clock, however wrong that is.
        let now = look.slots[0].time("MyCurrentTime").unwrap_or_else(|| SystemClock.now());
        let until = now + self.power.policy.timeout + HIBERNATE_CHECK_INTERVAL;
        let idle = format!("PolderSleepIdle = {}", look.least_idle(group).0);
        let until = format!("PolderSleepUntil = {}", until.0);
        let call = |tool| {
            Ok(self
                .tools
                .at(&look.startd.daemon, tool)?
                .to(PeerKind::Worker, look.host)
                .args(["-startd"]))
        };
        let set = call("condor_config_val")?
            .args(["-rset", &idle, &until])
            .confirm("Successfully set", 2);
        set.map_err(|error| CallError {
            message: format!("{error}; run `polder check`"),
            ..error
        })?;
        call("condor_reconfig")?.confirm("Sent", 1)
    }

    /// A host that was closed and has handed over to another may be gone, and then its silence is
    /// no obstacle. An open one may have taken a job since its last ad.
    fn look_at_all<'m>(&self, machine: &'m Managed) -> Result<Vec<Recheck<'m>>, CallError> {
        let mut looks = Vec::new();
        for (position, host) in machine.awake.iter().enumerate() {
            for startd in &host.startds {
                // One startd can be listed under two personalities.
                if looks.iter().any(|look: &Recheck| look.startd.daemon == startd.daemon) {
                    continue;
                }
                match self.look(&host.host, startd) {
                    Ok(look) => looks.push(look),
                    Err(_) if position > 0 && !host.has_jobs && host.is_draining => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(looks)
    }

    fn look<'m>(&self, host: &'m str, startd: &'m Startd) -> Result<Recheck<'m>, CallError> {
        let slots = ask_startd(&self.tools, &startd.daemon)?;
        // Its address may have passed to another machine.
        let is_its =
            |slot: &Ad| last_seen::host_of(slot).is_some_and(|name| *key_of(&name) == *host);
        if slots.is_empty() || !slots.iter().all(is_its) {
            return Err(failed(format!(
                "the startd at the address of {host:?} shows no slot of it"
            )));
        }
        Ok(Recheck { startd, host, slots })
    }
}

impl Recheck<'_> {
    fn slot_name(&self) -> Name {
        self.slots
            .iter()
            .filter(|slot| !slots::is_dynamic(slot))
            .find_map(|slot| slot.text("Name"))
            .unwrap_or_default()
    }

    fn is_closed_by(&self, owner: &str) -> bool {
        self.slots.iter().all(|slot| last_seen::closed_by(slot).as_deref() == Some(owner))
    }

    /// Fails if the startd is not ours to close.
    fn refusal(&self, owner: &str, group: &MachineGroup) -> CallResult {
        let is_attended =
            |slot| last_seen::has_person(slot, self.startd.started, group.keyboard_idle);
        let drain = self.slots.iter().find(|slot| slots::is_draining(slot));
        let host = self.host;
        if self.slots.iter().any(last_seen::has_job) {
            Err(failed(format!("{host:?} has a job")))
        } else if self.slots.iter().any(is_attended) {
            Err(failed(format!("a person is using {host:?}")))
        } else if let Some(slot) = drain.filter(|_| !self.is_closed_by(owner)) {
            let reason = short(&slot.text("DrainReason").unwrap_or_default());
            Err(failed(format!("someone else is draining {host:?}: {reason}")))
        } else {
            Ok(())
        }
    }

    /// Nobody was there at the look, so an idle time below this is a key pressed since.
    fn least_idle(&self, group: &MachineGroup) -> Seconds {
        self.slots.iter().filter_map(last_seen::idle_time).fold(group.keyboard_idle, Seconds::min)
    }

    fn obstacle_to_sleep(&self) -> Option<(&'static str, &'static str)> {
        obstacle_to_sleep(&self.slots[0])
    }
}

/// Why this startd would ignore a request to hibernate, and how to mend that.
pub fn obstacle_to_sleep(slot: &Ad) -> Option<(&'static str, &'static str)> {
    if slot.get("PolderSleepState").is_none() {
        let mend = "put the output of `polder setup hibernation` last in the config there, then \
                    run `condor_restart -peaceful -startd`";
        Some(("polder's hibernation config is missing", mend))
    } else if !slot.is_true("CanHibernate") {
        let mend = "see HibernationSupportedStates in its ad, and HIBERNATION_PLUGIN";
        Some(("HTCondor finds no sleep state", mend))
    } else if !slot.is_true("IsWakeAble") && !slot.is_true("PolderSleepsWithoutWol") {
        let mend = "turn it on in the card, or set HIBERNATION_OVERRIDE_WOL = true";
        Some(("HTCondor finds Wake-on-LAN off", mend))
    } else {
        None
    }
}

/// What a startd itself says of its slots.
pub fn ask_startd(tools: &Tools, startd: &Daemon) -> Result<Vec<Ad>, CallError> {
    Ok(tools.direct(startd)?.only(FIELDS).ads()?.ads)
}
