//! `polder check`: tests everything that `run --act` needs, and changes nothing.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use polder_batch::Adapter;
use polder_batch::htcondor::HtCondor;
use polder_control::{Batch, Cloud, JournalError};
use polder_journal::{JournalReader, owner_in};
use polder_model::{HoldLimit, Name, Problem, Seconds, Snapshot, count};
use polder_plan::CapStatus;
use polder_portal::PortalConfig;
use polder_process::{Clock, SystemClock, is_open_to_all};
use polder_tools::{Finding, Severity};
use rustix::fs::Access;
use serde::Serialize;

use crate::config::{BatchSystem, Config};
use crate::look::Observation;
use crate::output::Output;
use crate::socket;

#[derive(Serialize)]
struct Verdict {
    ok: bool,
    findings: Vec<Finding>,
}

pub fn run(config: Result<Config>, sends_trial: bool, output: Output) -> Result<ExitCode> {
    let findings = match config {
        Err(error) => vec![fault(
            "config",
            format!("{error:#}"),
            Some("correct it, and run `polder check` again"),
        )],
        Ok(config) => {
            let source = config.file.as_ref().map(|file| format!("{} is valid", file.display()));
            let journal = JournalReader::open(&config.state_dir);
            let owner = journal.and_then(|journal| journal.map(|it| it.verify()).transpose());
            let mut findings = vec![
                Finding::fine(
                    "config",
                    source.unwrap_or_else(|| "there is no file, so the defaults apply".to_owned()),
                ),
                check_state(&config.state_dir, &owner),
            ];
            let owner = owner.ok().flatten().or_else(|| owner_in(&config.state_dir));
            let own_holds = owner.as_ref().map(|owner| format!("holds of {owner}"));
            findings.extend(config.problems().map(|(lever, problem)| of_problem(lever, problem)));
            let system = config.batch_system();
            let known = *system.as_ref().unwrap_or(&BatchSystem::Htcondor);
            findings.extend(check_providers(&config, known, owner.as_deref().unwrap_or("polder")));
            let of_pool = match system {
                Ok(system) => check_pool(&config, system, owner.as_deref()),
                Err(error) if config.candidates().is_empty() => {
                    vec![fault(
                        "tools",
                        error.to_string(),
                        Some("install them, or run polder on a host that has them"),
                    )]
                }
                Err(error) => vec![fault("batch system", error.to_string(), None)],
            };
            // The portal's account places no holds, and must not be advised to get that right.
            let is_portal = config.portal.account.is_some()
                && config.portal.account == polder_process::account_name();
            let is_relevant = |finding: &Finding| {
                Some(&finding.subject) != own_holds.as_ref()
                    && !(is_portal && ["rights", "workers"].contains(&&*finding.subject))
            };
            findings.extend(of_pool.into_iter().filter(is_relevant));
            findings.extend(check_caps(&config));
            findings.extend(check_messages(&config, sends_trial));
            findings.extend(check_portal(&config));
            findings
        }
    };
    let verdict = Verdict {
        ok: findings.iter().all(|finding| finding.severity != Severity::Fault),
        findings,
    };
    output.print(&verdict, describe)?;
    Ok(if verdict.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn check_pool(config: &Config, system: BatchSystem, owner: Option<&str>) -> Vec<Finding> {
    let (mut findings, mut pool): (_, Box<dyn Adapter>) = match config.pool(Default::default()) {
        Ok(pool) => (Vec::new(), pool),
        Err(error) => {
            let findings = vec![fault("inventory", format!("{error:#}"), None)];
            if system != BatchSystem::Htcondor {
                return findings;
            }
            (findings, Box::new(HtCondor::new(config.htcondor.clone(), Default::default())))
        }
    };
    let journal = JournalReader::open(&config.state_dir).ok().flatten();
    let saved = journal.as_ref().and_then(|journal| journal.saved().ok());
    let last = journal.and_then(|journal| journal.report().ok().flatten());
    let is_acting =
        socket::is_listening(&config.state_dir) && last.is_none_or(|it| it.acting || it.paused);
    pool.restore_inventory(saved.map(|saved| saved.inventory).unwrap_or_default());
    findings.extend(pool.check());
    findings.extend(pool.leftovers(owner, is_acting));
    if !config.holds.limits.is_empty()
        && let Ok(snapshot) = pool.observe(SystemClock.now())
    {
        findings.extend(check_limits(&config.holds.limits, &snapshot));
    }
    let offset = pool.time().map(|time| (time - SystemClock.now()).0);
    if let Some(by_s @ 60..) = offset.map(i64::saturating_abs) {
        let found =
            format!("this host's is {} off the batch system's", Seconds::about(by_s as f64));
        let mend = "set it right; polder goes by the batch system's, but tokens and clouds do not";
        findings.push(Finding::warning("clock", found, mend));
    }
    findings
}

/// What the unmanaged machines draw is known only from the pool, so this takes a look.
fn check_caps(config: &Config) -> Vec<Finding> {
    if config.power.caps.is_empty() {
        return Vec::new();
    }
    if let Err(error) = config.cap_table() {
        return vec![fault("power caps", error, None)];
    }
    // A pool that does not answer has its own finding.
    let Ok(look) = Observation::take_with(config, &Default::default(), &|_| {}) else {
        return Vec::new();
    };
    let caps = &look.cycle.plan.caps;
    vec![match caps.iter().find_map(CapStatus::fault) {
        Some(cause) => fault("power caps", cause, None),
        None if caps.is_empty() => Finding::warning(
            "power caps",
            "none applies in the next 8 days",
            "check their calendars and tables",
        ),
        None => Finding::fine(
            "power caps",
            format!("the next {} can be met", count(caps.len(), "period")),
        ),
    }]
}

fn check_messages(config: &Config, sends_trial: bool) -> Vec<Finding> {
    let mut problems = config.notify.problems(&config.mail);
    if sends_trial && problems.is_empty() {
        problems = config
            .notify
            .try_out(&config.mail)
            .unwrap_or_else(|| vec!["[notify] has neither a command nor an address".into()]);
    }
    let sent = (sends_trial && problems.is_empty())
        .then(|| Finding::fine("notify", "a trial message has been sent"));
    problems.into_iter().map(|problem| fault("notify", problem, None)).chain(sent).collect()
}

/// A limit with a misspelt name would limit nothing.
fn check_limits(limits: &[HoldLimit], snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (number, limit) in (1..).zip(limits) {
        let subject = format!("holds.limits, number {number}");
        let nodes = snapshot.nodes.iter().map(|node| &node.name);
        let mut names = nodes.chain(snapshot.machines.iter().map(|machine| &machine.name));
        if !limit.nodes.is_empty() && !names.any(|name| limit.covers_node(name)) {
            let found = "its `nodes` match no node".to_owned();
            findings.push(Finding::warning(&subject, found, "correct the patterns"));
        }
        for group in &limit.groups {
            let alone = HoldLimit { groups: vec![group.clone()], ..limit.clone() };
            if !snapshot.job_classes.iter().any(|class| alone.covers_group(&class.group)) {
                let found = format!("no job is in the group {group:?} just now");
                findings.push(Finding::warning(&subject, found, "check its spelling"));
            }
        }
    }
    findings
}

fn check_state(folder: &Path, owner: &Result<Option<Name>, JournalError>) -> Finding {
    let nearest = folder.ancestors().find(|it| it.exists()).unwrap_or(Path::new("."));
    if !nearest.is_dir() || rustix::fs::access(nearest, Access::WRITE_OK).is_err() {
        let mend = "run as the user who owns it, or choose another with state_dir or --state-dir";
        return fault("state", format!("{} cannot be written", folder.display()), Some(mend));
    }
    match owner {
        Ok(Some(owner)) => Finding::fine(
            "state",
            format!("the journal in {} is sound; its holds are named {owner}", folder.display()),
        ),
        Ok(None) => Finding::fine(
            "state",
            format!("`polder run` will start a journal in {}", folder.display()),
        ),
        Err(error) => fault("state", error.to_string(), None),
    }
}

/// Only where there is a portal: one in the config, or one that has run here.
fn check_portal(config: &Config) -> Vec<Finding> {
    let has_run = config.portal_state_dir().is_ok_and(|folder| folder.exists());
    if config.portal == PortalConfig::default() && !has_run {
        return Vec::new();
    }
    let mut findings = match config.htcondor.is_installed() {
        true => config.queue().check(config.portal.require_slot_users),
        false => {
            let found = "there is no HTCondor here, so it serves only scratch space";
            vec![Finding::warning("portal", found, "run it on a host with a schedd")]
        }
    };
    let secrets = [&config.portal.key_file, &config.portal.keytab_file, &config.mail.password_file];
    for file in secrets.into_iter().flatten().filter(|file| is_open_to_all(file)) {
        let found = format!("anyone on this host can read {}", file.display());
        findings.push(fault("portal", found, Some("let only the portal's account read it")));
    }
    for volume in config.scratch.volumes.iter().filter(|volume| !volume.is_dir()) {
        let found = format!("the volume {} is not there", volume.display());
        findings.push(fault("scratch", found, Some("mount it, or take it out of scratch.volumes")));
    }
    findings
}

/// Lists each provider's instances, which tests its credentials, and looks up what its templates name.
fn check_providers(config: &Config, system: BatchSystem, owner: &str) -> Vec<Finding> {
    let mut clouds = match config.clouds(system, Default::default()) {
        Ok(clouds) => clouds.patient(),
        Err(error) => return vec![fault("cloud", error.to_string(), None)],
    };
    clouds.begin_listing(owner, SystemClock.now());
    let mut listings: BTreeMap<_, _> = clouds.listings().into_iter().collect();
    let findings = |provider: &Name| {
        let subject = format!("provider {provider}");
        match listings.remove(provider) {
            Some(Ok(listing)) => {
                let ours = listing.instances.iter().filter(|instance| instance.is_ours).count();
                let listed = format!("it lists {} of this polder's", count(ours, "instance"));
                let problems =
                    clouds.check(provider).into_iter().map(|it| of_problem(&subject, it));
                [Finding::fine(&subject, listed)].into_iter().chain(problems).collect()
            }
            Some(Err(error)) => vec![fault(&subject, error.message, None)],
            None => {
                vec![fault(
                    &subject,
                    "it has not listed its instances".into(),
                    Some("raise its timeout"),
                )]
            }
        }
    };
    config.cloud.providers.keys().flat_map(findings).collect()
}

fn of_problem(subject: &str, Problem { is_fault, what, mend }: Problem) -> Finding {
    Finding {
        severity: if is_fault { Severity::Fault } else { Severity::Warning },
        ..fault(subject, what, Some(&*mend).filter(|mend| !mend.is_empty()))
    }
}

fn fault(subject: &str, found: String, mend: Option<&str>) -> Finding {
    Finding {
        severity: Severity::Fault,
        mend: mend.map(str::to_owned),
        ..Finding::fine(subject, found)
    }
}

fn describe(verdict: &Verdict) -> String {
    let mut text = String::new();
    for finding in &verdict.findings {
        let mark = match finding.severity {
            Severity::Ok => "ok",
            Severity::Warning => "warning",
            Severity::Fault => "FAULT",
        };
        let _ = writeln!(text, "{mark:8}{}: {}", finding.subject, finding.found);
        if let Some(mend) = &finding.mend {
            let _ = writeln!(text, "{:8}To fix: {mend}", "");
        }
    }
    let number =
        |severity| verdict.findings.iter().filter(|finding| finding.severity == severity).count();
    let _ = write!(
        text,
        "\n{}, {}.",
        count(number(Severity::Fault), "fault"),
        count(number(Severity::Warning), "warning")
    );
    text
}

#[cfg(test)]
mod tests {
    use polder_model::{JobClass, Node};

    use super::*;

    #[test]
    fn names_in_limits_that_match_nothing_are_reported() {
        let snapshot = Snapshot {
            nodes: vec![Node { name: "lab-1".into(), ..Node::default() }],
            job_classes: vec![JobClass { group: "cms.higgs".into(), ..JobClass::default() }],
            ..Snapshot::default()
        };
        let limits =
            ["groups = ['CMS']\nnodes = ['lab-*']", "groups = ['cms', 'csm']\nnodes = ['lba-*']"]
                .map(|text| toml::from_str(&format!("max_cores = 0\n{text}")).unwrap());
        let found = check_limits(&limits, &snapshot).into_iter().map(|it| it.found);
        assert_eq!(
            Vec::from_iter(found),
            ["its `nodes` match no node", "no job is in the group \"csm\" just now"]
        );
    }
}
