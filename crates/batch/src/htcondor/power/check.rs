//! Tests what the power lever needs of a pool.

use std::collections::BTreeMap;

use polder_classad::{Ad, Expr};
use polder_model::{Name, SleepDriver, WakeDriver, a_few, count};
use polder_process::{CallError, in_parallel};
use polder_tools::htcondor::{Daemon, Fields, Tools};
use polder_tools::{SAMPLE, Severity};

use super::last_seen::{self, Startd};
use super::levers::{ask_startd, obstacle_to_sleep};
use super::standing::knob;
use super::{Managed, Power};
use crate::htcondor::check::Report;

/// How grave, what was found, and how to mend it.
type Fault = (Severity, &'static str, &'static str);

const NO_MAC: Fault = (
    Severity::Warning,
    "no MAC address is known, so Wake-on-LAN cannot reach them",
    "list them in a file in power.inventory_files",
);
const NO_OFFERS: Fault = (
    Severity::Warning,
    "no ad is known, so no job wakes them",
    "let them join the pool once while polder runs, or list their cores and memory in the inventory",
);
const NO_PERSONALITY: Fault = (
    Severity::Warning,
    "the ad fits no personality",
    "compare the personalities' attributes with `condor_status -long MACHINE`",
);
const UNREACHABLE: Fault = (
    Severity::Fault,
    "the startd cannot be asked",
    "see that this host can reach them and may READ; try `condor_status -direct MACHINE`",
);
const NO_RIGHT: Fault = (
    Severity::Fault,
    "this user may not drain",
    "add polder's identity to ALLOW_ADMINISTRATOR_COLLECTOR on the central manager, and run \
     `condor_reconfig` there; the collector hands the right to drain on to its administrators",
);
const NO_RIGHT_TO_HIBERNATE: Fault = (
    Severity::Fault,
    "this user may not ask the startd to hibernate",
    "give them a signing key or another way to authenticate polder, add its identity to \
     STARTD.ALLOW_ADMINISTRATOR there, and restart the startd once after installing `polder setup hibernation`",
);
const OWN_HIBERNATE: Fault = (
    Severity::Warning,
    "the site's own HIBERNATE also puts machines to sleep, with no regard to polder's spares",
    "set HIBERNATE_CHECK_INTERVAL = 0 on them, or sleep = \"site\" for their group",
);
const HIBERNATE_REPLACED: Fault = (
    Severity::Fault,
    "HIBERNATE or its check interval is no longer polder's",
    "put the output of `polder setup hibernation` after the site's own settings",
);
const NOT_WAKEABLE: Fault = (
    Severity::Warning,
    "HTCondor finds Wake-on-LAN off in the network card",
    "turn it on, and try one machine before the rest may sleep",
);
const NO_KEYBOARD: Fault = (
    Severity::Fault,
    "no slot is connected to the keyboard, so polder cannot see a person and closes nothing",
    "set SLOTS_CONNECTED_TO_KEYBOARD = 1 and SLOTS_CONNECTED_TO_CONSOLE = 1 on them; \
     for servers, set keyboard_idle = 0 for their group",
);

impl Power {
    /// Follows a survey.
    pub fn check(&self, report: &mut Report) -> Result<(), CallError> {
        self.groups(report);
        self.startds(report);
        rooster(report)?;
        self.ranking(report)
    }

    fn groups(&self, report: &mut Report) {
        let mut faults = BTreeMap::<_, Vec<_>>::new();
        for (position, group) in self.policy.machines.iter().enumerate() {
            let subject = format!("group {} of [[power.machines]]", position + 1);
            let members: Vec<_> =
                self.machines.iter().filter(|machine| machine.group == position).collect();
            if members.is_empty() {
                let mend = "compare its names with `condor_status -af Machine`; a machine belongs \
                            to the first group that names it, and one that is off must be listed \
                            in the inventory";
                report.add(Severity::Warning, &subject, "it selects no machine".into(), mend);
                continue;
            }
            let awake = members.iter().filter(|member| !member.awake.is_empty()).count();
            report
                .ok(&subject, format!("it has {}, {awake} awake", count(members.len(), "machine")));
            for machine in members {
                let found = [
                    (NO_MAC, group.wake == WakeDriver::Wol && machine.reach.mac.is_none()),
                    (
                        NO_KEYBOARD,
                        group.is_ever_closed()
                            && !machine.awake.is_empty()
                            && machine.awake.iter().all(|it| it.may_hide_person),
                    ),
                    (NO_OFFERS, machine.templates.iter().all(Option::is_none)),
                    (
                        NO_PERSONALITY,
                        machine.awake.first().is_some_and(|it| it.personality.is_none()),
                    ),
                ];
                for (fault, _) in found.into_iter().filter(|(_, is_found)| *is_found) {
                    faults.entry(fault).or_default().push(machine.name.clone());
                }
            }
        }
        for ((severity, found, mend), names) in faults {
            report.add(severity, "machines", format!("{}: {found}", machines(&names)), mend);
        }
    }

    /// Tries a few machines of each group that polder closes.
    fn startds(&self, report: &mut Report) {
        let mut sample = Vec::new();
        for (position, group) in self.policy.machines.iter().enumerate() {
            let members = self
                .machines
                .iter()
                .filter(|machine| group.is_ever_closed() && machine.group == position);
            let awake: Vec<_> =
                members.filter_map(|it| Some((it, it.awake.first()?.startds.first()?))).collect();
            sample.extend(awake.iter().step_by(awake.len().div_ceil(SAMPLE).max(1)));
        }
        if sample.is_empty() {
            return;
        }
        if !report.tools.local("condor_drain").is_installed() {
            let mend = "install it beside HTCondor's other tools; some packages put it in sbin";
            report.add(Severity::Fault, "tools", "not found: condor_drain".into(), mend);
        }
        let tools = report.tools.impatient();
        let found = in_parallel(&sample, |(machine, startd)| self.probe(&tools, machine, startd));
        let mut faults = BTreeMap::<_, Vec<_>>::new();
        for ((machine, _), found) in sample.iter().zip(found) {
            for fault in found.unwrap_or(vec![UNREACHABLE]) {
                faults.entry(fault).or_default().push(machine.name.clone());
            }
        }
        let tried = sample.len();
        if faults.keys().all(|fault| fault.0 != Severity::Fault) {
            report.ok(
                "closing",
                format!("this user may drain the {} tested", count(tried, "machine")),
            );
        }
        for ((severity, found, mend), names) in faults {
            let found = format!("{}, of {tried} tried: {found}", machines(&names));
            report.add(severity, "closing", found, mend);
        }
    }

    fn probe(
        &self,
        tools: &Tools,
        machine: &Managed,
        startd: &Startd,
    ) -> Result<Vec<Fault>, CallError> {
        let group = &self.policy.machines[machine.group];
        let slots = ask_startd(tools, &startd.daemon)?;
        let mut faults = Vec::new();
        // The startd tests the right first, and the check then keeps it from draining.
        let slot = slots.first().and_then(|slot| slot.text("Name")).unwrap_or_default();
        let drain = tools.drain(&slot, &["-reason", "polder check", "-check", "false"]);
        let is_refused = |error: &CallError| {
            !["check expression", "already"].iter().any(|it| error.message.contains(it))
        };
        faults.extend(drain.err().filter(is_refused).map(|_| NO_RIGHT));
        let is_wakeable = slots.iter().any(|slot| slot.is_true("IsWakeAble"));
        faults.extend((group.wake == WakeDriver::Wol && !is_wakeable).then_some(NOT_WAKEABLE));

        let setting =
            |name| knob(tools, &startd.daemon, "-startd", name).map(Option::unwrap_or_default);
        let (rule, interval) =
            (setting("HIBERNATE")?, number(&setting("HIBERNATE_CHECK_INTERVAL")?));
        let is_ours = rule.contains(last_seen::DRAIN_REASON);
        let is_off = ["", "0", "false", "\"none\""].contains(&&*rule.to_lowercase());
        faults.extend(match (group.sleep, slots.first().and_then(obstacle_to_sleep)) {
            (SleepDriver::Site, _) => None,
            (SleepDriver::Htcondor, Some((found, mend))) => Some((Severity::Fault, found, mend)),
            (SleepDriver::Htcondor, None) => {
                // Each request sets this anew, so to unset it changes nothing.
                let unset = tools.at(&startd.daemon, "condor_config_val")?.args([
                    "-startd",
                    "-runset",
                    "PolderSleepIdle",
                ]);
                let refusal =
                    unset.confirm("Successfully unset", 1).err().map(|_| NO_RIGHT_TO_HIBERNATE);
                (!is_ours || !(1..=10).contains(&interval))
                    .then_some(HIBERNATE_REPLACED)
                    .or(refusal)
            }
            _ => (interval > 0 && !is_ours && !is_off).then_some(OWN_HIBERNATE),
        });
        Ok(faults)
    }

    fn ranking(&self, report: &mut Report) -> Result<(), CallError> {
        let ads = report.tools.status(["-negotiator"]).only(["Name", "MyAddress"]).ads()?.ads;
        let Some(negotiator) = ads.iter().find_map(|ad| Some(Daemon::new(ad.text("Name")?, ad)))
        else {
            return Ok(());
        };
        let tools = report.tools;
        let setting =
            |name| knob(tools, &negotiator, "-negotiator", name).map(Option::unwrap_or_default);
        let templates = self.machines.iter().flat_map(|machine| machine.templates.iter().flatten());
        let has_static_slots = templates.flat_map(|it| it.iter()).any(|it| it.slots > Some(1));
        let spreading = setting("NEGOTIATOR_DEPTH_FIRST").and_then(|depth_first| {
            // HTCondor's default prefers every machine's first slot to any machine's second.
            let by_slot = setting("NEGOTIATOR_POST_JOB_RANK")?.to_lowercase().contains("- slotid");
            Ok(match number(&depth_first) {
                0 => Some("NEGOTIATOR_DEPTH_FIRST is off"),
                _ => (by_slot && has_static_slots)
                    .then_some("NEGOTIATOR_POST_JOB_RANK goes by SlotID"),
            })
        });
        let mend = "put the output of `polder setup negotiator` last in its config";
        let found = match spreading {
            Ok(None) => {
                report.ok("packing", "the negotiator fills one machine before the next".into());
                return Ok(());
            }
            Ok(Some(cause)) => {
                format!("the negotiator spreads jobs, so few machines empty: {cause}")
            }
            Err(error) => format!("the negotiator's ranking cannot be read: {error}"),
        };
        report.add(Severity::Warning, "packing", found, mend);
        Ok(())
    }
}

/// condor_rooster has no ad of its own, but its master says when it started it.
fn rooster(report: &mut Report) -> Result<(), CallError> {
    let query = report.tools.status(["-master", "-constraint", "ROOSTER_StartTime > 0"]);
    let masters = query.only(["Name"]).ads()?.ads;
    match &masters.iter().filter_map(|ad| ad.text("Name")).collect::<Vec<_>>()[..] {
        [] => report.ok("condor_rooster", "it is not running".into()),
        names => report.add(
            Severity::Warning,
            "condor_rooster",
            format!(
                "it is running ({}), and wakes machines beyond those that polder does",
                a_few(names)
            ),
            "take ROOSTER out of DAEMON_LIST once polder acts",
        ),
    }
    Ok(())
}

/// A config value that is a number or a truth; zero if it is neither.
fn number(text: &str) -> i64 {
    let value = Expr::parse(text).ok().map(|expr| expr.eval(&Ad::new(), None, 0));
    value.and_then(|it| it.as_int().or(it.as_bool().map(i64::from))).unwrap_or(0)
}

fn machines(names: &[Name]) -> String {
    format!("{} ({})", count(names.len(), "machine"), a_few(names))
}
