//! Tests that rented workers would be let into the pool, and their jobs soon requeued.

use std::os::unix::fs::OpenOptionsExt;
use std::{fs, io::Write};

use polder_model::Seconds;
use polder_process::{Clock, SystemClock, is_open_to_all};
use polder_tools::Severity;
use polder_tools::htcondor::Tools;

use super::{Cloud, token};
use crate::htcondor::check::Report;
use crate::htcondor::schedds::Schedd;

const TOOLS: [&str; 2] = ["condor_drain", "condor_off"];
const SUBJECT: &str = "rented workers";

impl Cloud {
    pub fn check(&self, report: &mut Report, schedds: &[Schedd]) {
        let (tools, join) = (report.tools, &self.policy.join);
        for tool in TOOLS.into_iter().filter(|tool| !tools.local(tool).is_installed()) {
            report.add(Severity::Fault, SUBJECT, format!("{tool} was not found"), "install it");
        }
        if let Some(key) = join.signing_key_file.as_ref().filter(|key| is_open_to_all(key)) {
            let found =
                format!("{} is open to every user, and signs tokens for the pool", key.display());
            report.add(
                Severity::Fault,
                SUBJECT,
                found,
                "replace the key, and `chmod 600` the new one",
            );
        }
        // With an allow list, only a worker's own address would be let in.
        if join.signing_key_file.is_some() && join.allow_list.is_none() {
            match self.try_token(tools) {
                Ok(()) => report.ok(SUBJECT, "the collector accepts their tokens".into()),
                Err(cause) => {
                    let mend = "follow `polder setup cloud` on the central manager, and see that \
                                cloud.join.trust_domain is its TRUST_DOMAIN";
                    report.add(
                        Severity::Fault,
                        SUBJECT,
                        format!("their tokens do not work: {cause}"),
                        mend,
                    );
                }
            }
        }
        for schedd in schedds {
            let names = tools.at(&schedd.daemon, "condor_config_val");
            let names = names.and_then(|call| call.args(["-schedd", "JOB_TRANSFORM_NAMES"]).text());
            if !names.is_ok_and(|names| names.contains("PolderLease")) {
                let found = format!(
                    "a job of {} whose worker is preempted stays Running for its whole lease",
                    schedd.daemon.name
                );
                report.add(
                    Severity::Warning,
                    SUBJECT,
                    found,
                    "install the output of `polder setup cloud` there",
                );
            }
        }
    }

    fn try_token(&self, tools: &Tools) -> Result<(), String> {
        let now = SystemClock.now();
        let token = token::mint(&self.policy.join, "check", "check", (now, now + Seconds(60)))?;
        let write = || {
            let folder = tempfile::tempdir()?;
            let mut file = fs::File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(folder.path().join("token"))?;
            writeln!(file, "{token}").map(|()| folder)
        };
        let folder = write().map_err(|error| format!("cannot write a temporary file: {error}"))?;
        let (tokens, nowhere) = (folder.path().to_string_lossy(), "/nonexistent");
        // Root would otherwise sign itself a token with the pool's own key.
        let call = tools.in_pool("condor_ping").settings([
            ("SEC_CLIENT_AUTHENTICATION_METHODS", "IDTOKENS"),
            ("SEC_CLIENT_AUTHENTICATION", "REQUIRED"),
            ("SEC_TOKEN_DIRECTORY", &tokens),
            ("SEC_TOKEN_SYSTEM_DIRECTORY", &tokens),
            ("SEC_PASSWORD_DIRECTORY", nowhere),
            ("SEC_TOKEN_POOL_SIGNING_KEY_FILE", nowhere),
        ]);
        let levels = ["-type", "collector", "ADVERTISE_STARTD", "ADVERTISE_MASTER"];
        call.args(levels).confirm(token::DOMAIN, 2).map_err(|error| error.message)
    }
}
