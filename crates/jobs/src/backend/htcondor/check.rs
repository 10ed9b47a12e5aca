//! Tests whether the pool would let one of the portal's jobs reach another's.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{a_few, count};
use polder_process::{CallError, in_parallel};
use polder_tools::htcondor::{Call, Daemon, Fields};
use polder_tools::{Finding, SAMPLE, Severity};

use super::HtCondorBackend;
use super::setup::limit_name;

const SET_UP_WORKERS: &str = "install the output of `polder setup jobs worker --slot-users PREFIX`";

impl HtCondorBackend {
    /// Tests the policy and, for a portal, what keeps its users apart. It changes nothing.
    pub fn check(&self, insists_on_slot_users: bool) -> Vec<Finding> {
        let tests = [
            ("isolation", self.check_workers(insists_on_slot_users)),
            ("isolation", self.check_schedd()),
            ("classes", self.check_caps()),
        ];
        let findings = tests.into_iter().flat_map(|(subject, outcome)| {
            let failure = |error: CallError| {
                vec![(Severity::Fault, error.message, "see that the daemon runs and allows READ")]
            };
            outcome.unwrap_or_else(failure).into_iter().map(move |(severity, found, mend)| {
                let mend = (severity != Severity::Ok).then(|| mend.to_owned());
                Finding { severity, subject: subject.to_owned(), found, mend }
            })
        });
        findings.collect()
    }

    fn check_workers(&self, insists: bool) -> Result<Verdicts, CallError> {
        let query = self.tools.status(["-constraint", "SlotID == 1 && DynamicSlot =!= true"]);
        let wanted = ["Machine", "MyAddress", "PolderSlotUsers", "SlotID", "TotalCpus"];
        let slots = query.only(wanted.into_iter().chain(["PartitionableSlot"])).ads()?.ads;
        let (ready, plain): (Vec<_>, Vec<_>) =
            slots.iter().partition(|slot| slot.is_true("PolderSlotUsers"));
        let mut verdicts = Vec::new();
        if slots.is_empty() {
            let found = "the collector lists no worker, so no job can run".into();
            verdicts.push((Severity::Fault, found, SET_UP_WORKERS));
        } else if !plain.is_empty() {
            let names: Vec<_> = plain.iter().filter_map(|slot| slot.text("Machine")).collect();
            let (severity, outcome) = match (insists, ready.is_empty()) {
                (false, _) => (Severity::Fault, "so users' jobs there share the portal's account"),
                (true, true) => (Severity::Fault, "and no other worker has, so no job can run"),
                (true, false) => (Severity::Warning, "so the portal's jobs do not run there"),
            };
            let found = format!("no slot users on {}, {outcome}", a_few(&names));
            verdicts.push((severity, found, SET_UP_WORKERS));
        }
        let flaws = in_parallel(&ready[..ready.len().min(SAMPLE)], |slot| {
            let startd = Daemon::new(slot.text("Machine").unwrap_or_default(), slot);
            let flaws =
                self.flaws_of(&startd, slot.is_true("PartitionableSlot"), slot.amount("TotalCpus"));
            flaws.map(|flaws| (startd.name, flaws))
        });
        for outcome in flaws {
            let (name, flaws) = outcome?;
            let verdict = |flaw| (Severity::Fault, format!("on {name}, {flaw}"), SET_UP_WORKERS);
            verdicts.extend(flaws.into_iter().map(verdict));
        }
        if !ready.is_empty() && verdicts.iter().all(|verdict| verdict.0 != Severity::Fault) {
            let workers = count(ready.len(), "worker");
            verdicts.push((Severity::Ok, format!("each job has its own account on {workers}"), ""));
        }
        Ok(verdicts)
    }

    fn flaws_of(
        &self,
        startd: &Daemon,
        is_divided: bool,
        cores: u64,
    ) -> Result<Vec<&'static str>, CallError> {
        let ask =
            || Ok(self.tools.at(startd, "condor_config_val")?.args(["-startd"]).login_optional());
        let stem = if is_divided { "SLOT1_" } else { "SLOT" };
        let accounts: Vec<_> = (1..=cores.min(1024)).map(|n| format!("{stem}{n}_USER")).collect();
        let accounts = values(ask()?, &accounts)?;
        let distinct: BTreeSet<_> =
            accounts.iter().flatten().filter(|it| *it != "nobody").collect();
        let knobs =
            ["JOB_EXECDIR_PERMISSIONS", "USE_PID_NAMESPACES", "DEDICATED_EXECUTE_ACCOUNT_REGEXP"];
        let knobs = values(ask()?, &knobs)?;
        let knob = |index: usize| knobs.get(index).and_then(Option::as_deref);
        let flaws = [
            (distinct.len() < accounts.len(), "some slots share an account"),
            (knob(0).is_some_and(|it| it != "user"), "jobs can read each other's folders"),
            (knob(1) != Some("true"), "jobs can see each other's command lines"),
            (knob(2).is_none(), "a job can leave a process behind for the next to meet"),
        ];
        Ok(flaws.into_iter().filter_map(|(is_so, flaw)| is_so.then_some(flaw)).collect())
    }

    fn check_schedd(&self) -> Result<Verdicts, CallError> {
        let knobs = [
            "QUEUE_ALL_USERS_TRUSTED",
            "SEC_WRITE_AUTHENTICATION_METHODS",
            "SEC_DEFAULT_AUTHENTICATION_METHODS",
        ];
        let knobs = values(self.tools.local("condor_config_val").args(["-schedd"]), &knobs)?;
        let methods = knobs.iter().skip(1).flatten().next();
        let is_open = knobs.first().is_some_and(|it| it.as_deref() == Some("true"))
            || methods.is_some_and(|it| it.contains("claimtobe"));
        Ok(vec![match is_open {
            true => (
                Severity::Fault,
                "the schedd lets anyone act as the portal, and so enter or remove any job".into(),
                "turn QUEUE_ALL_USERS_TRUSTED off, and take CLAIMTOBE out of its methods",
            ),
            false => (Severity::Ok, "the schedd lets only a job's owner touch it".into(), ""),
        }])
    }

    fn check_caps(&self) -> Result<Verdicts, CallError> {
        let capped = self.policy.classes.iter().filter(|(_, class)| class.max_share.is_some());
        let knobs: Vec<_> = capped.map(|(name, _)| format!("{}_LIMIT", limit_name(name))).collect();
        let ask = self.tools.in_pool("condor_config_val").args(["-negotiator"]);
        Ok(vec![match knobs.is_empty() || values(ask, &knobs)?.iter().all(Option::is_some) {
            true => (Severity::Ok, "the negotiator has every cap".into(), ""),
            false => (
                Severity::Warning,
                "the negotiator does not cap long sections, so they can fill the farm".into(),
                "install the output of `polder setup jobs negotiator`",
            ),
        }])
    }
}

/// What was found, and how to mend it.
type Verdicts = Vec<(Severity, String, &'static str)>;

/// A daemon's values for these knobs, in small letters.
fn values(ask: Call, knobs: &[impl AsRef<str>]) -> Result<Vec<Option<String>>, CallError> {
    let pattern = knobs.iter().map(AsRef::as_ref).collect::<Vec<_>>().join("|");
    let dump = ask.args(["-dump", "-expand", &pattern]).text()?.to_lowercase();
    let settings = dump.lines().filter_map(|line| line.split_once('='));
    let settings: BTreeMap<_, _> = settings.map(|(knob, it)| (knob.trim(), it.trim())).collect();
    let value = |knob: &str| settings.get(&*knob.to_lowercase()).filter(|it| !it.is_empty());
    Ok(knobs.iter().map(|knob| value(knob.as_ref()).map(|it| (*it).to_owned())).collect())
}
