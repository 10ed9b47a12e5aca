//! Tests whether polder can work on a pool, and says how to mend what stands in the way.

mod rights;

use std::collections::BTreeMap;

use polder_classad::Ad;
use polder_model::{CannotHold, Name, Seconds, Timestamp, a_few, count, printable};
use polder_process::{CallError, Clock, SystemClock, in_parallel};
use polder_tools::htcondor::{Fields, Tools};
use polder_tools::{Finding, Severity};

use super::attributes::Wanted;
use super::cloud::Cloud;
use super::power::Power;
use super::rule::{self, Flaw};
use super::slots::{self, MAX_CLOCK_SKEW, Worker};
use super::{HtCondor, observe, schedds};
use crate::job_classes::JobClasses;

const TOOLS: [&str; 7] = [
    "condor_status",
    "condor_q",
    "condor_history",
    "condor_config_val",
    "condor_advertise",
    "condor_vacate_job",
    "condor_ping",
];
/// The oldest series that polder has been tested against.
const OLDEST_MAJOR_VERSION: u32 = 23;
/// A collector drops an ad after 15 minutes by default.
const OLDEST_AD: Seconds = Seconds::minutes(20);

const INSTALL_RULE: &str = "put the output of `polder setup worker` last in their config, and run `systemctl reload condor` there or `condor_reconfig -name NODE` on the central manager";
pub(super) const REPLACE_RULE: &str = "replace it with the output of this `polder setup worker`, and run `systemctl reload condor` there or `condor_reconfig -name NODE` on the central manager; \
     `condor_status -constraint 'PolderRuleVersion < 2' -af Machine` lists them all";
const PUT_RULE_LAST: &str = "put the output of `polder setup worker` after the site's own \
                             settings, and reconfigure them";

pub(super) fn check(pool: &HtCondor) -> Vec<Finding> {
    let (tools, power, cloud) = (&pool.tools, pool.power.as_ref(), pool.cloud.as_ref());
    let (places_holds, vacates) = (pool.holds.interval.is_some(), pool.vacates);
    let mut report = Report { tools, power, cloud, places_holds, vacates, findings: Vec::new() };
    report.tools();
    let can_ask = tools.local("condor_status").is_installed();
    if can_ask && let Err(error) = report.pool() {
        let mend = "check that it runs, that htcondor.collector or COLLECTOR_HOST names it, \
                    and that it allows this user to READ. If a login failed, run `condor_token_create \
                    -identity polder@DOMAIN` on the central manager, and put the token in this user's \
                    ~/.condor/tokens.d with mode 600";
        report.add(Severity::Fault, "collector", error.message, mend);
    }
    report.findings
}

pub(super) struct Report<'a> {
    pub tools: &'a Tools,
    power: Option<&'a Power>,
    cloud: Option<&'a Cloud>,
    places_holds: bool,
    vacates: bool,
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

    fn pool(&mut self) -> Result<(), CallError> {
        let now = SystemClock.now();
        let mut wanted =
            self.power.map(Power::wanted).unwrap_or_default().always(&["PolderRental"], &[]);
        let mut notices = Default::default();
        let mut ads = observe::read_both_sides(
            self.tools,
            &mut Default::default(),
            &[],
            self.power,
            &[],
            &mut wanted,
            &mut notices,
        )?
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
        let workers = slots::workers(ads, &[], &mut JobClasses::default(), now);
        let cores: u64 = workers.iter().map(|worker| u64::from(worker.node.total.cores)).sum();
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
        if self.places_holds {
            self.rule(&workers);
            self.right_to_hold(&workers);
        }
        if self.cloud.is_some() {
            self.right_to_end_rentals();
        }
        self.clocks(&workers, newest.map(|newest| newest - now));
        self.holds(&workers, now);
        self.defrag(&workers)?;
        power.map_or(Ok(()), |power| power.check(self))
    }

    fn schedds(&mut self, wanted: &Wanted) -> Result<(), CallError> {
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
        let answers = in_parallel(&listed, |schedd| schedd.read(self.tools, wanted));
        for (schedd, answer) in listed.iter().zip(answers) {
            let subject = schedds::source(&printable(&schedd.daemon.name));
            let mend = "check that it runs and lets this user READ all jobs, raise timeout, \
                        or leave it out of schedds under [htcondor]";
            match (schedd.gap(&answer), answer, &schedd.guests) {
                (Some(gap), ..) => self.add(Severity::Fault, &subject, gap.to_string(), mend),
                (None, Err(error), _) => {
                    let found = format!("its jobs flock in, but its queue cannot be read: {error}");
                    self.add(Severity::Warning, &subject, found, "ask its site to let polder READ");
                }
                (None, Ok(_), Some(_)) => self.ok(
                    &subject,
                    "it is another pool's, and only the jobs that flock in count".into(),
                ),
                (None, Ok(_), None) => {
                    self.ok(&subject, "its queue can be read".into());
                    self.rights_on_schedd(&subject, &schedd.daemon);
                }
            }
        }
        self.cloud.into_iter().for_each(|cloud| cloud.check(self, &listed));
        Ok(())
    }

    fn negotiator(&mut self) -> Result<(), CallError> {
        match &self.daemons("-negotiator")?[..] {
            [] => {
                let found = "none is listed, so no job would be matched to a held block";
                self.add(Severity::Fault, "negotiator", found.into(), "start condor_negotiator");
            }
            names => {
                self.ok("negotiator", format!("running on {}", a_few(names)));
                self.right_to_read_limits();
            }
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
                Some(Flaw::Version(..rule::VERSION)) => {
                    ("the file from an older `polder setup worker` is".into(), REPLACE_RULE)
                }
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

    /// `lead` is how far the newest ad's time of arrival lies ahead of this host's clock.
    fn clocks(&mut self, workers: &[Worker], lead: Option<Seconds>) {
        let mend = "run NTP on them, since a hold lapses by the worker's clock";
        let off =
            names_of(workers, |it| matches!(it.node.barrier, Some(CannotHold::ClockIsOff { .. })));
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

    fn defrag(&mut self, workers: &[Worker]) -> Result<(), CallError> {
        let daemons = self.daemons("-defrag")?;
        let draining = names_of(
            workers,
            |worker| matches!(&worker.node.barrier, Some(CannotHold::Draining { reason }) if reason.starts_with("Defrag")),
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

    fn daemons(&self, kind: &str) -> Result<Vec<Name>, CallError> {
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

fn names_of(workers: &[Worker], is_meant: impl Fn(&Worker) -> bool) -> Vec<Name> {
    workers
        .iter()
        .filter(|worker| is_meant(worker))
        .map(|worker| worker.node.name.clone())
        .collect()
}

/// `12 nodes (n1, n2, n3, ...)`.
pub(super) fn nodes(names: &[Name]) -> String {
    format!("{} ({})", count(names.len(), "node"), a_few(names))
}
