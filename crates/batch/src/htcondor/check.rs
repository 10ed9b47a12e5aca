//! Tests whether polder can work on a pool, and says how to mend what stands in the way.

use std::collections::BTreeMap;

use polder_classad::Ad;
use polder_control::{BatchError, Clock, SystemClock};
use polder_model::{Barrier, Name, Seconds, Timestamp, count, printable};
use polder_process::in_parallel;

use super::ads::Fields;
use super::attributes::Wanted;
use super::cloud::Cloud;
use super::power::Power;
use super::rule::Flaw;
use super::slots::{self, MAX_CLOCK_SKEW, Worker};
use super::tools::Tools;
use super::{observe, schedds};
use crate::job_classes::JobClasses;
use crate::{Finding, Severity};

const TOOLS: [&str; 7] = [
    "condor_status",
    "condor_q",
    "condor_history",
    "condor_config_val",
    "condor_reconfig",
    "condor_vacate_job",
    "condor_ping",
];
/// The oldest series that polder has been tested against.
const OLDEST_MAJOR_VERSION: u32 = 23;
/// Workers share their config, so a few stand for all, and each costs two logins.
pub(super) const SAMPLE: usize = 16;
const NAMES_SHOWN: usize = 3;
/// A collector drops an ad after 15 minutes by default.
const OLDEST_AD: Seconds = Seconds::minutes(20);

const INSTALL_RULE: &str = "put the output of `polder setup worker` last in their config, \
                            then run `condor_restart -peaceful -startd` on them";
const PUT_RULE_LAST: &str = "put the output of `polder setup worker` after the site's own \
                             settings, and reconfigure them";

pub(super) fn check(tools: &Tools, power: Option<&Power>, cloud: Option<&Cloud>) -> Vec<Finding> {
    let mut report = Report { tools, power, cloud, findings: Vec::new() };
    report.tools();
    let can_ask = tools.local("condor_status").is_installed();
    if can_ask && let Err(error) = report.pool() {
        let mend = "check that it runs, that htcondor.collector or COLLECTOR_HOST names it, \
                    and that it allows this host to READ";
        report.add(Severity::Fault, "collector", error.message, mend);
    }
    report.findings
}

pub(super) struct Report<'a> {
    pub tools: &'a Tools,
    power: Option<&'a Power>,
    cloud: Option<&'a Cloud>,
    findings: Vec<Finding>,
}

impl Report<'_> {
    fn tools(&mut self) {
        let missing: Vec<_> =
            TOOLS.into_iter().filter(|tool| !self.tools.local(tool).is_installed()).collect();
        if !missing.is_empty() {
            let mend =
                "install HTCondor's tools, or name their folder as tools_dir under [htcondor]";
            return self.add(
                Severity::Fault,
                "tools",
                format!("not found: {}", missing.join(", ")),
                mend,
            );
        }
        let banner = match self.tools.local("condor_status").args(["-version"]).text() {
            Ok(banner) => banner,
            Err(error) => {
                let mend = "see that CONDOR_CONFIG or /etc/condor/condor_config can be read";
                return self.add(Severity::Fault, "tools", error.message, mend);
            }
        };
        let version = printable(banner.split_whitespace().nth(1).unwrap_or("of unknown version"));
        match version.split('.').next().and_then(|major| major.parse().ok()) {
            Some(OLDEST_MAJOR_VERSION..) => self.ok("tools", format!("HTCondor {version}")),
            _ => self.add(
                Severity::Warning,
                "tools",
                format!("HTCondor {version} has not been tested with polder"),
                &format!("use version {OLDEST_MAJOR_VERSION} or later"),
            ),
        }
    }

    fn pool(&mut self) -> Result<(), BatchError> {
        let now = SystemClock.now();
        let mut wanted =
            self.power.map(Power::wanted).unwrap_or_default().always(&["PolderRental"], &[]);
        let mut notices = Default::default();
        let mut ads =
            observe::read_both_sides(self.tools, &[], self.power, &[], &mut wanted, &mut notices)?
                .0
                .ads;
        ads.retain(|slot| slots::missing_attribute(slot).is_none());
        // A copy, so that what is learned here is not taken for news that the journal has had.
        let mut power = self.power.cloned();
        if let Some(power) = &mut power {
            power.survey(&mut ads, None, now, &mut notices);
        }
        let newest = ads.iter().filter_map(|slot| slot.time("LastHeardFrom")).max();
        // Rented workers have a rule of their own, and are never held.
        ads.retain(|slot| slot.get("PolderRental").is_none());
        let workers = slots::workers(ads, &mut JobClasses::default(), now);
        let cores: u64 = workers.iter().map(|it| u64::from(it.node.total.cores)).sum();
        if workers.is_empty() && power.as_ref().is_some_and(Power::has_machines) {
            self.ok("collector", "it lists no worker that is awake".into());
        } else if workers.is_empty() && self.cloud.is_some() {
            self.ok("collector", "it lists no worker of the site's own".into());
        } else if workers.is_empty() {
            let mend = "check that this is the right pool, and that its startds run";
            self.add(Severity::Fault, "collector", "it lists no worker".into(), mend);
        } else {
            let (nodes, cores) = (count(workers.len(), "node"), count(cores, "core"));
            self.ok("collector", format!("it lists {nodes} with {cores}"));
        }
        self.schedds(&wanted)?;
        self.negotiator()?;
        self.rule(&workers);
        self.rights(&workers);
        self.clocks(&workers, newest.map(|newest| newest - now));
        self.holds(&workers, now);
        self.defrag(&workers)?;
        power.map_or(Ok(()), |power| power.check(self))
    }

    fn schedds(&mut self, wanted: &Wanted) -> Result<(), BatchError> {
        let listed = schedds::list(self.tools)?;
        for name in schedds::unlisted(self.tools, &listed) {
            let mend = "start it, or give schedds under [htcondor] the names that \
                        `condor_status -schedd` shows";
            self.add(Severity::Fault, &schedds::source(name), "it is not listed".into(), mend);
        }
        if listed.is_empty() && self.tools.settings.schedds.is_empty() {
            let mend = "start one, and check that it may advertise to the collector";
            self.add(Severity::Fault, "schedds", "none is listed".into(), mend);
        }
        let gaps = in_parallel(&listed, |schedd| schedd.gap(&schedd.read(self.tools, wanted)));
        for (schedd, gap) in listed.iter().zip(gaps) {
            let subject = schedds::source(&printable(&schedd.daemon.name));
            let mend = "check that it runs and lets this user READ all jobs, raise timeout, \
                        or leave it out of schedds under [htcondor]";
            match gap {
                Some(gap) => self.add(Severity::Fault, &subject, gap.to_string(), mend),
                None => self.ok(&subject, "its queue can be read".into()),
            }
        }
        self.cloud.into_iter().for_each(|cloud| cloud.check(self, &listed));
        Ok(())
    }

    fn negotiator(&mut self) -> Result<(), BatchError> {
        match &self.daemons("-negotiator")?[..] {
            [] => {
                let found = "none is listed, so no job would be matched to a held block";
                self.add(Severity::Fault, "negotiator", found.into(), "start condor_negotiator");
            }
            names => self.ok("negotiator", format!("it runs: {}", a_few(names))),
        }
        Ok(())
    }

    fn rule(&mut self, workers: &[Worker]) {
        let mut by_flaw = BTreeMap::<_, Vec<_>>::new();
        for worker in workers.iter().filter(|worker| worker.node.fixed_slot.is_none()) {
            by_flaw.entry(worker.flaw).or_default().push(worker.node.name.clone());
        }
        // Machines are put to sleep, woken and rented without the rule.
        let has_other_work = self.power.is_some() || self.cloud.is_some();
        let has_work = by_flaw.contains_key(&None) || has_other_work;
        let severity = if has_work { Severity::Warning } else { Severity::Fault };
        let is_useless = by_flaw.is_empty() && !has_other_work;
        let static_severity = if is_useless { Severity::Fault } else { Severity::Warning };
        for (flaw, names) in by_flaw {
            let nodes = nodes(&names);
            let (found, mend) = match flaw {
                None => {
                    self.ok("workers", format!("polder's rule is on {nodes}"));
                    continue;
                }
                Some(Flaw::Missing) => ("polder's rule is missing".into(), INSTALL_RULE),
                Some(Flaw::Version(it)) => (format!("the rule is of version {it}"), INSTALL_RULE),
                Some(Flaw::NotInStart) => (
                    "START no longer includes polder's rule".into(),
                    "put the output of `polder setup worker` after the site's START, and set no \
                     STARTD.START or SLOT_TYPE_N_START that leaves out $(START)",
                ),
                Some(Flaw::NotInClaimWorklife) => {
                    ("CLAIM_WORKLIFE no longer includes polder's rule".into(), PUT_RULE_LAST)
                }
                Some(Flaw::NoRollUp) => (
                    "STARTD_PARTITIONABLE_SLOT_ATTRS has lost polder's names".into(),
                    PUT_RULE_LAST,
                ),
                Some(Flaw::RuntimeConfigOff) => {
                    ("ENABLE_RUNTIME_CONFIG is off".into(), INSTALL_RULE)
                }
            };
            self.add(severity, "workers", format!("{found} on {nodes}"), mend);
        }
        let fixed = names_of(workers, |worker| worker.node.fixed_slot.is_some());
        if !fixed.is_empty() {
            let found = format!("the slots are static, and cannot be held, on {}", nodes(&fixed));
            let mend = "give them `use FEATURE : PartitionableSlot`, if they are to run wide jobs";
            self.add(static_severity, "static slots", found, mend);
        }
    }

    fn rights(&mut self, workers: &[Worker]) {
        let ready: Vec<_> = workers.iter().filter(|it| it.node.barrier.is_none()).collect();
        // Before the rule is installed, the right itself can still be tested.
        let candidates = if ready.is_empty() {
            workers.iter().filter(|worker| worker.node.is_open()).collect()
        } else {
            ready
        };
        let step = candidates.len().div_ceil(SAMPLE).max(1);
        let sample: Vec<_> = candidates.into_iter().step_by(step).collect();
        let mut refusals = BTreeMap::<_, (Vec<_>, _)>::new();
        for (worker, outcome) in sample.iter().zip(in_parallel(&sample, |it| probe(self.tools, it)))
        {
            if let Err((refusal, error)) = outcome {
                refusals
                    .entry(refusal)
                    .or_insert((Vec::new(), error))
                    .0
                    .push(worker.node.name.clone());
            }
        }
        let tried = sample.len();
        if refusals.is_empty() && tried > 0 {
            self.ok(
                "rights",
                format!("this user is ADMINISTRATOR on {} tried", count(tried, "node")),
            );
        }
        for ((found, mend), (names, error)) in refusals {
            let found = format!("{found} on {}, of {tried} tried: {error}", nodes(&names));
            self.add(Severity::Fault, "rights", found, mend);
        }
    }

    /// `lead` is how far the newest ad's time of arrival lies ahead of this host's clock.
    fn clocks(&mut self, workers: &[Worker], lead: Option<Seconds>) {
        let mend = "run NTP on them, since a hold lapses by the worker's clock";
        let off =
            names_of(workers, |it| matches!(it.node.barrier, Some(Barrier::ClockIsOff { .. })));
        if !off.is_empty() {
            let found = format!("the clock is off by over {MAX_CLOCK_SKEW} on {}", nodes(&off));
            self.add(Severity::Warning, "clocks", found, mend);
        }
        if let Some(lead) = lead.filter(|lead| *lead > MAX_CLOCK_SKEW || *lead < OLDEST_AD * -1) {
            let by = Seconds(lead.0.saturating_abs());
            let found = format!("the clocks of this host and the collector differ by about {by}");
            self.add(Severity::Fault, "clocks", found, mend);
        }
    }

    fn holds(&mut self, workers: &[Worker], now: Timestamp) {
        let mut by_holder = BTreeMap::<_, Vec<_>>::new();
        for Worker { node, .. } in workers {
            if let Some(holder) = node.holder(now) {
                by_holder.entry(holder).or_default().push(node.name.clone());
            }
        }
        for (holder, names) in by_holder {
            let found = format!("{holder:?} holds {}", nodes(&names));
            let mend = "unless that is this polder, stop the other: each counts only its own \
                        holds against its limits";
            self.add(Severity::Warning, &format!("holds of {}", printable(holder)), found, mend);
        }
    }

    fn defrag(&mut self, workers: &[Worker]) -> Result<(), BatchError> {
        let daemons = self.daemons("-defrag")?;
        let draining = names_of(
            workers,
            |worker| matches!(&worker.node.barrier, Some(Barrier::Draining { reason }) if reason.starts_with("Defrag")),
        );
        let signs = [
            (!daemons.is_empty()).then(|| format!("is running ({})", a_few(&daemons))),
            (!draining.is_empty()).then(|| format!("is draining {}", nodes(&draining))),
        ];
        match signs.into_iter().flatten().collect::<Vec<_>>().join(" and ") {
            none if none.is_empty() => self.ok("condor_defrag", "it is not running".into()),
            signs => self.add(
                Severity::Warning,
                "condor_defrag",
                format!("it {signs}; polder leaves its drains alone, but they idle more cores"),
                "run `polder import defrag FILE`, and take DEFRAG out of DAEMON_LIST once polder acts",
            ),
        }
        Ok(())
    }

    fn daemons(&self, kind: &str) -> Result<Vec<Name>, BatchError> {
        let ads = self.tools.status([kind]).only(["Name"]).ads()?.ads;
        Ok(ads.iter().filter_map(|ad: &Ad| ad.text("Name")).collect())
    }

    pub fn ok(&mut self, subject: &str, found: String) {
        self.findings.push(Finding::fine(subject, found));
    }

    pub fn add(&mut self, severity: Severity, subject: &str, found: String, mend: &str) {
        self.findings.push(Finding { severity, ..Finding::warning(subject, found, mend) });
    }
}

/// What was refused, and how to mend that.
type Refusal = (&'static str, &'static str);

fn probe(tools: &Tools, worker: &Worker) -> Result<(), (Refusal, BatchError)> {
    const NO_RIGHT: Refusal = (
        "this user could not log in as ADMINISTRATOR",
        "add polder's identity to ALLOW_ADMINISTRATOR on the workers, and see that this host can \
         reach them; `condor_ping -verbose -type startd -name NODE ADMINISTRATOR` tells more",
    );
    const NO_RUNTIME_CONFIG: Refusal = (
        "runtime config is refused",
        "a startd reads ENABLE_RUNTIME_CONFIG only when it starts, so run `condor_restart \
         -peaceful -startd` on them; and see that STARTD.SETTABLE_ATTRS_ADMINISTRATOR still has \
         polder's names",
    );
    let ask = |tool, arguments: [&str; 3], confirmation| {
        tools.at(&worker.contact.startd, tool)?.args(arguments).confirm(confirmation, 1)
    };
    ask("condor_ping", ["-type", "startd", "ADMINISTRATOR"], "succeeded")
        .map_err(|it| (NO_RIGHT, it))?;
    if worker.node.barrier.is_some() {
        return Ok(());
    }
    // The name is never set, so unsetting it changes nothing, yet passes the same tests as a hold.
    ask("condor_config_val", ["-startd", "-runset", "PolderProbe"], "Successfully unset")
        .map_err(|error| (NO_RUNTIME_CONFIG, error))
}

fn names_of(workers: &[Worker], is_meant: impl Fn(&Worker) -> bool) -> Vec<Name> {
    workers.iter().filter(|it| is_meant(it)).map(|worker| worker.node.name.clone()).collect()
}

/// `12 nodes (n1, n2, n3, ...)`.
fn nodes(names: &[Name]) -> String {
    format!("{} ({})", count(names.len(), "node"), a_few(names))
}

pub(super) fn a_few(names: &[Name]) -> String {
    let shown = names.iter().take(NAMES_SHOWN).map(|name| printable(name));
    shown.chain((names.len() > NAMES_SHOWN).then_some("...".into())).collect::<Vec<_>>().join(", ")
}
