//! Proves each of polder's rights by using it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use polder_classad::quote;
use polder_model::{CannotHold, Name, count, printable};
use polder_process::{Clock, SystemClock};
use polder_tools::Severity;
use polder_tools::htcondor::{Daemon, Fields};

use super::{Report, nodes};
use crate::htcondor::allowances::Knobs;
use crate::htcondor::slots::{self, Worker};
use crate::htcondor::{class, history, holds};

/// Each one that is tried logs in to the collector, and advertises its slot anew.
const MAX_PROBED: usize = 64;
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// For a worker to apply what it has fetched, and to tell the collector.
const TIME_TO_SHOW: Duration = Duration::from_secs(10);

const MEND_FETCHING: &str = "as root on one of them, run `condor_status -subsystem PolderHolds -af Name`. If that \
    is refused, give the workers' identity READ on the collector; a token with limits needs `-authz READ`. \
    Otherwise see that no later file has taken POLDER_HOLDS out of DAEMON_LIST or POLDER out of \
    STARTD_CRON_JOBLIST, and that the master was reconfigured as well as the startd";

impl Report<'_> {
    /// Sends some workers a hold that changes nothing, and waits until they show it.
    pub(super) fn right_to_hold(&mut self, workers: &[Worker]) {
        self.unholdable(workers);
        let ready: Vec<_> = workers.iter().filter(|worker| worker.node.barrier.is_none()).collect();
        let sample = ready.iter().step_by(ready.len().div_ceil(MAX_PROBED).max(1));
        let mut waiting: BTreeMap<&Name, &Name> = sample
            .filter_map(|worker| Some((&worker.contact.slot.as_ref()?.worker, &worker.node.name)))
            .collect();
        let mark = format!("check-{}-{}", SystemClock.now().0, std::process::id());
        if let Err(error) = holds::send_probe(self.tools, &mark, waiting.keys().copied()) {
            let mend = format!(
                "if this is polder's own account, then {} Give that right to no ordinary user. A token with limits needs `-authz DAEMON -authz READ`",
                self.grant("DAEMON")
            );
            return self.add(
                Severity::Fault,
                "rights",
                format!("the collector takes no holds from this user: {error}"),
                &mend,
            );
        }
        let tried = waiting.len();
        let deadline =
            Instant::now() + holds::longest_fetch_interval(workers.len()).to_std() + TIME_TO_SHOW;
        let shows_it = format!("PolderProbe =?= {}", quote(&mark));
        while !waiting.is_empty() && Instant::now() < deadline {
            std::thread::sleep(LOOK_EVERY);
            let answer = self.tools.status(["-constraint", &shows_it]).only(["PolderWorker"]).ads();
            let shown: BTreeSet<_> = answer
                .iter()
                .flat_map(|answer| &answer.ads)
                .filter_map(|slot| slot.text("PolderWorker"))
                .collect();
            waiting.retain(|worker, _| !shown.contains(*worker));
        }
        // Otherwise it expires by itself.
        let _ = holds::withdraw_probe(self.tools, &mark);
        let mut deaf: Vec<Name> = waiting.into_values().cloned().collect();
        deaf.sort();
        if deaf.is_empty() {
            let reached = (tried > 0).then(|| {
                format!("; a test hold reached the {} that it was sent to", count(tried, "node"))
            });
            self.ok(
                "rights",
                format!("the collector accepts this user's holds{}", reached.unwrap_or_default()),
            );
        } else {
            let found = format!(
                "a hold that changes nothing did not reach {}, of {tried} tried",
                nodes(&deaf)
            );
            self.add(Severity::Fault, "rights", found, MEND_FETCHING);
        }
    }

    fn unholdable(&mut self, workers: &[Worker]) {
        let causes = [
            (slots::CANNOT_FETCH, MEND_FETCHING),
            (
                slots::SHARES_NAME,
                "give each startd of the host a master, a LOCK and a STARTD_NAME of its own",
            ),
        ];
        for (cause, mend) in causes {
            let barred = workers.iter().filter_map(|worker| match &worker.node.barrier {
                Some(CannotHold::Unholdable { reason }) if reason.starts_with(cause) => {
                    Some((worker.node.name.clone(), reason))
                }
                _ => None,
            });
            let (names, reasons): (Vec<_>, Vec<_>) = barred.unzip();
            if let Some(reason) = reasons.first() {
                self.add(
                    Severity::Fault,
                    "workers",
                    format!("{} cannot be held; for the first, {reason}", nodes(&names)),
                    mend,
                );
            }
        }
    }

    pub(super) fn right_to_end_rentals(&mut self) {
        let ping = self.tools.in_pool("condor_ping").args([
            "-type",
            "collector",
            "ADMINISTRATOR",
            "ADVERTISE_STARTD",
        ]);
        if let Err(error) = ping.confirm("succeeded", 2) {
            let found =
                format!("this user may not close rented workers, or clear their ads: {error}");
            let mend = format!(
                "{} It also needs ADVERTISE_STARTD and ADVERTISE_MASTER there",
                self.grant("ADMINISTRATOR")
            );
            self.add(Severity::Fault, "rights", found, &mend);
        }
    }

    pub(super) fn right_to_read_limits(&mut self) {
        if let Err(error) = Knobs::query(self.tools).text() {
            let found = format!(
                "its concurrency limits cannot be read, so polder may hold cores for jobs past them: {error}"
            );
            self.add(
                Severity::Warning,
                "negotiator",
                found,
                "let polder's identity READ there, or raise timeout",
            );
        }
    }

    pub(super) fn rights_on_schedd(&mut self, subject: &str, schedd: &Daemon) {
        if let Err(error) =
            history::left_since(self.tools, schedd, SystemClock.now(), "false", &["Owner"])
        {
            let found = format!(
                "its history cannot be read, so run times are learned only as jobs end: {error}"
            );
            self.add(
                Severity::Warning,
                subject,
                found,
                "set HISTORY there, and let polder's identity READ",
            );
        }
        if !self.vacates {
            return;
        }
        // Only a real job could show more, and it would have to leave.
        let ping = self
            .tools
            .at(schedd, "condor_ping")
            .and_then(|call| call.args(["-type", "schedd", "WRITE"]).text());
        let listed = self
            .tools
            .at(schedd, "condor_config_val")
            .and_then(|call| call.args(["-schedd", "QUEUE_SUPER_USERS"]).text());
        let is_super_user =
            ping.ok().as_deref().and_then(identity_in).zip(listed.ok()).is_some_and(
                |(identity, listed)| {
                    let mut names = listed.split(|c: char| c == ',' || c.is_whitespace());
                    names.any(|name| name == identity || name == class::without_domain(identity))
                },
            );
        // A schedd that keeps records of its users takes nobody for a super user who has none.
        let identity = self.identity().unwrap_or_else(|| "polder's identity".into());
        let records = self
            .tools
            .at(schedd, "condor_qusers")
            .and_then(|call| call.args(["-af", "User"]).text());
        if !is_super_user
            || records.is_ok_and(|users| users.lines().all(|user| user.trim() != identity))
        {
            let mend = format!(
                "add {identity} to ALLOW_WRITE and QUEUE_SUPER_USERS there, run `condor_reconfig`, and submit one job \
                 there as this user, so that the schedd has a record of it; or set holds.fill_with_preemptable = false"
            );
            self.add(
                Severity::Fault,
                subject,
                "this user may not vacate preemptable jobs".into(),
                &mend,
            );
        }
    }

    /// How to give polder a right on the collector alone.
    fn grant(&self, level: &str) -> String {
        match self.identity() {
            Some(identity) => format!(
                "on the central manager, put `ALLOW_{level}_COLLECTOR = $(ALLOW_{level}_COLLECTOR:$(ALLOW_{level})), {identity}` \
                 last in the config, and run `condor_reconfig`."
            ),
            None => format!(
                "this user cannot log in to the collector. On the central manager, run `condor_token_create -identity \
                 polder@DOMAIN`, and put the token in this user's ~/.condor/tokens.d with mode 600. Then give that identity {level} \
                 on the collector."
            ),
        }
    }

    /// Who the collector takes this user for.
    fn identity(&self) -> Option<String> {
        let ping =
            self.tools.in_pool("condor_ping").settings([("SEC_CLIENT_AUTHENTICATION", "REQUIRED")]);
        let said = ping.args(["-type", "collector", "READ"]).text().ok()?;
        identity_in(&said).map(|identity| printable(identity).into_owned())
    }
}

fn identity_in(ping: &str) -> Option<&str> {
    let identity = ping.split_once("succeeded as ")?.1.split_whitespace().next()?;
    let is_nobody =
        ["unauthenticated", "anonymous"].iter().any(|word| identity.to_lowercase().contains(word));
    (!is_nobody).then_some(identity)
}
